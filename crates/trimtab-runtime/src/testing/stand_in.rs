//! Answers a fake's requests from a map of JSON objects.

use std::collections::{BTreeMap, VecDeque};

use http::{StatusCode, header};
use parking_lot::Mutex;
use serde_json::{Value, json};
use trimtab_api::{Key, Kind, Map, Selector, Time, status::Status};

use super::Recorded;
use crate::{
    client::Verb,
    record::Notice,
    transport::{
        call::Call,
        route::{Route, parameter},
    },
};

#[derive(Default)]
pub(crate) struct StandIn {
    pub(super) state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    objects: BTreeMap<(String, Key), Value>,
    version: u64,
    pub writes: Vec<Recorded>,
    pub notices: Vec<Notice>,
    pub failures: VecDeque<Status>,
}

type Answer = Result<Value, Box<Status>>;

fn refusal(code: i32, reason: &str, route: &Route) -> Box<Status> {
    let mut status = Status::new(
        code,
        reason,
        format!("{} {}: {reason}", route.kind, route.key),
    );
    status.details.name = route.key.name.to_string();
    status.into()
}

fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

impl StandIn {
    pub fn note(&self, notice: Notice) {
        self.state.lock().notices.push(notice);
    }

    pub(super) fn seed(&self, kind: &Kind, object: Value) -> Value {
        self.state.lock().store(
            kind,
            Key::new(text(&object, "namespace"), text(&object, "name")),
            object,
        )
    }

    pub(super) fn all(&self, kind: &Kind) -> Vec<Value> {
        self.state
            .lock()
            .of(kind)
            .map(|(_, object)| object.clone())
            .collect()
    }

    pub fn answer(&self, call: &Call) -> (StatusCode, Value) {
        let route = Route::parse(&call.uri)
            .ok_or_else(|| Status::new(404, "NotFound", "a fake has only objects").into());
        match route.and_then(|route| self.state.lock().answer(route, call)) {
            Ok(object) => (StatusCode::OK, object),
            Err(status) => {
                let code = u16::try_from(status.code)
                    .ok()
                    .and_then(|code| StatusCode::from_u16(code).ok());
                (
                    code.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
                    json!(status),
                )
            }
        }
    }
}

impl State {
    fn of(&self, kind: &Kind) -> impl Iterator<Item = (&Key, &Value)> + use<'_> {
        let resource = kind.to_string();
        self.objects
            .iter()
            .filter(move |((known, _), _)| *known == resource)
            .map(|((_, key), object)| (key, object))
    }

    fn answer(&mut self, mut route: Route, call: &Call) -> Answer {
        let body: Value = serde_json::from_slice(&call.body).unwrap_or_default();
        let verb = route.verb(&call.method);
        if verb == Some(Verb::Create) && route.key.name.is_empty() {
            let generated = format!("{}{:05}", text(&body, "generateName"), self.version);
            route.key.name = Some(text(&body, "name"))
                .filter(|name| !name.is_empty())
                .unwrap_or(&generated)
                .into();
        }
        let known = self
            .objects
            .get(&(route.kind.to_string(), route.key.clone()))
            .cloned();
        let Some(verb) = verb else {
            return if route.key.name.is_empty() {
                Ok(self.list(&route, call))
            } else {
                known.ok_or_else(|| refusal(404, "NotFound", &route))
            };
        };
        let resource = route.kind.to_string();
        let key = route.key.clone();
        let subresource = route.subresource.clone();
        self.writes.push(Recorded {
            verb,
            resource,
            key,
            subresource,
            body: body.clone(),
        });
        self.failures.pop_front().map_or(Ok(()), Err)?;
        let media_type = call
            .headers
            .get(header::CONTENT_TYPE)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default();
        let stale = |known: &Value| {
            !["", text(known, "resourceVersion")].contains(&text(&body, "resourceVersion"))
        };
        let object = match (verb, known) {
            (Verb::DeleteCollection, _) => return Ok(json!({"kind": "Status"})),
            (Verb::Create, Some(_)) if !route.subresource.is_empty() => return Ok(body),
            (Verb::Create, Some(_)) => return Err(refusal(409, "AlreadyExists", &route)),
            (Verb::Create, None) if route.subresource.is_empty() => body,
            (Verb::Patch, None) if media_type.contains("apply") => body,
            (_, None) => return Err(refusal(404, "NotFound", &route)),
            (_, Some(known)) if stale(&known) => return Err(refusal(409, "Conflict", &route)),
            (Verb::Update, _) => body,
            (Verb::Delete, Some(known)) => merged(
                known,
                &json!({"metadata": {"deletionTimestamp": Time::now(), "deletionGracePeriodSeconds": 0}}),
            ),
            (Verb::Patch, Some(mut known)) if media_type.contains("json-patch") => {
                let patch = serde_json::from_value::<json_patch::Patch>(body).ok();
                patch
                    .and_then(|patch| json_patch::patch(&mut known, &patch).ok())
                    .ok_or_else(|| refusal(422, "Invalid", &route))?;
                known
            }
            (_, Some(known)) => merged(known, &body),
        };
        Ok(self.store(&route.kind, route.key, object))
    }

    fn list(&self, route: &Route, call: &Call) -> Value {
        let labels: Selector = parameter(&call.uri, "labelSelector")
            .and_then(|text| text.parse().ok())
            .unwrap_or_default();
        let name = parameter(&call.uri, "fieldSelector")
            .and_then(|text| Some(text.strip_prefix("metadata.name=")?.to_owned()));
        let selected = |(key, object): &(&Key, &Value)| {
            (route.key.namespace.is_empty() || key.namespace == route.key.namespace)
                && name.as_ref().is_none_or(|name| key.name == **name)
                && labels.matches(
                    &serde_json::from_value::<Map>(object["metadata"]["labels"].clone())
                        .unwrap_or_default(),
                )
        };
        let items: Vec<_> = self
            .of(&route.kind)
            .filter(selected)
            .map(|(_, object)| object)
            .collect();
        json!({"metadata": {"resourceVersion": self.version.to_string()}, "items": items})
    }

    fn store(&mut self, kind: &Kind, key: Key, object: Value) -> Value {
        self.version += 1;
        let place = (kind.to_string(), key);
        let old = self.objects.remove(&place).unwrap_or_default();
        let uid = [text(&old, "uid"), text(&object, "uid")]
            .into_iter()
            .find(|uid| !uid.is_empty());
        let generation = old["metadata"]["generation"]
            .as_i64()
            .map(|old_one| old_one + i64::from(old["spec"] != object["spec"]));
        let stamp = json!({"metadata": {
            "name": place.1.name,
            "uid": uid.map_or_else(|| format!("fake-{}", self.version), str::to_owned),
            "generation": generation.or(object["metadata"]["generation"].as_i64()).unwrap_or(1),
            "resourceVersion": self.version.to_string(),
        }});
        let object = merged(object, &stamp);
        if text(&object, "deletionTimestamp").is_empty()
            || object["metadata"]["finalizers"][0].is_string()
        {
            self.objects.insert(place, object.clone());
        }
        object
    }
}

fn merged(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

pub(super) struct Door(pub std::sync::Arc<StandIn>);

impl trimtab_api::transport::Transport for Door {
    fn send<'a>(
        &'a self,
        request: trimtab_api::transport::Request,
        _: &'a (dyn Fn() -> bool + Sync),
    ) -> trimtab_api::transport::Exchange<'a> {
        let (head, body) = request.http.into_parts();
        let (code, body) = self.0.answer(&Call {
            method: head.method,
            uri: head.uri.to_string(),
            headers: head.headers,
            body,
            deadline: request.timeout,
        });
        let body: trimtab_api::transport::Body =
            Box::pin(futures::stream::iter([Ok(body.to_string().into())]));
        let mut response = http::Response::new(body);
        *response.status_mut() = code;
        Box::pin(async { Ok(response) })
    }
}
