//! `/flagz` and `/statusz`: pages for people, which from 1.35 can also be had as objects.

use std::{collections::BTreeMap, future::ready, sync::LazyLock};

use http::{HeaderValue, header};
use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Value, json};
use trimtab_controllers::features::{Features, Release};
use trimtab_runtime::serve::{self, Request, Response, Server, StatusCode};

use super::accept::{self, Form};
use crate::{
    flags::Settings,
    version::{self, COMPONENT},
};

const WARNING: &str = "Warning: This endpoint is not meant to be machine parseable, has no \
    formatting compatibility guarantees and is for debugging purposes only.";

/// When the port was first opened, which is at the start of the process.
static STARTED: LazyLock<Timestamp> = LazyLock::new(Timestamp::now);

/// What a page says, in each form.
struct Page {
    kind: &'static str,
    title: &'static str,
    text: String,
    /// The object's fields, apart from those that every object has.
    fields: Value,
}

/// Adds the pages whose gates are on.
pub fn add(mut server: Server, settings: &Settings, release: Release) -> Server {
    let features = Features::resolve(release, &settings.features.switches);
    let started = *STARTED;
    let mut paths = vec![
        "/configz", "/debug", "/healthz", "/livez", "/metrics", "/readyz",
    ];
    if features.flagz {
        paths.insert(2, "/flagz");
        let values = settings.values.clone();
        server = server.route("/flagz", move |request| {
            ready(answer(&request, features, flagz(&values.shown(), features)))
        });
    }
    if features.statusz {
        server = server.route("/statusz", move |request| {
            let page = statusz(started, Timestamp::now(), release, &paths);
            ready(answer(&request, features, page))
        });
    }
    server
}

fn flagz(flags: &BTreeMap<&str, String>, features: Features) -> Page {
    let line = |(name, value): (&&str, &String)| format!("{name}={value}\n");
    Page {
        kind: "Flagz",
        title: if features.structured_pages {
            "flagz"
        } else {
            "flags"
        },
        text: flags.iter().map(line).collect(),
        fields: json!({"flags": flags}),
    }
}

fn statusz(started: Timestamp, now: Timestamp, release: Release, paths: &[&str]) -> Page {
    let up = now.duration_since(started).as_secs().max(0);
    let date = started.to_zoned(TimeZone::UTC);
    let binary = version::binary();
    let lines = [
        format!("Started: {}", date.strftime("%a %b %e %H:%M:%S UTC %Y")),
        format!(
            "Up: {} hr {:02} min {:02} sec",
            up / 3600,
            up / 60 % 60,
            up % 60
        ),
        format!("Binary version: {binary}"),
        format!("Emulation version: {release}"),
        format!("Paths: {}", paths.join(" ")),
    ];
    Page {
        kind: "Statusz",
        title: "statusz",
        text: lines.join("\n") + "\n",
        fields: json!({
            "startTime": format!("{started:.0}"),
            "uptimeSeconds": up,
            "goVersion": "",
            "binaryVersion": binary,
            "emulationVersion": release.to_string(),
            "paths": paths,
        }),
    }
}

fn answer(request: &Request, features: Features, page: Page) -> Response {
    let versions: &[&str] = match (features.structured_pages, features.beta_pages) {
        (false, _) => &[],
        (true, false) => &["v1alpha1"],
        (true, true) => &["v1alpha1", "v1beta1"],
    };
    let accepted = request.headers().get(header::ACCEPT);
    let accepted = accepted.and_then(|it| it.to_str().ok()).unwrap_or_default();
    let (version, media_type) = match accept::choose(accepted, page.kind, versions) {
        Some(Form::Json(version)) => (version, "application/json"),
        Some(Form::Yaml(version)) => (version, "application/yaml"),
        Some(Form::Text) => {
            let text = format!("\n{COMPONENT} {}\n{WARNING}\n\n{}", page.title, page.text);
            return serve::text(StatusCode::OK, text);
        }
        None => return refusal(page.kind, versions),
    };
    let mut object = page.fields;
    object["apiVersion"] = json!(format!("{}/{version}", accept::GROUP));
    object["kind"] = json!(page.kind);
    object["metadata"] = json!({"name": COMPONENT});
    // JSON is also YAML.
    let mut response = serve::json(StatusCode::OK, &object);
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    if versions.last() != Some(&version) {
        let warning = r#"299 - "This version is deprecated. Ask for v1beta1.""#;
        headers.insert(header::WARNING, HeaderValue::from_static(warning));
    }
    response
}

fn refusal(kind: &str, versions: &[&str]) -> Response {
    let mut text = "media type not acceptable, must be: text/plain".to_owned();
    if let Some(version) = versions.last() {
        let group = accept::GROUP;
        text += &format!(" or application/json;g={group};v={version};as={kind}");
    }
    serve::text(StatusCode::NOT_ACCEPTABLE, text + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(minor: u16, accepted: &str) -> Response {
        let started: Timestamp = "2026-03-01T08:00:00.5Z".parse().unwrap();
        let now = "2026-03-02T09:02:04Z".parse().unwrap();
        let page = statusz(started, now, Release::latest_of(minor), &["/healthz"]);
        let request = http::Request::get("/statusz").header("accept", accepted);
        let request = request.body(Default::default()).unwrap();
        answer(&request, Features::of(minor), page)
    }

    #[test]
    fn the_text_says_since_when_the_program_runs() {
        let text = String::from_utf8(status(34, "*/*").body().to_vec()).unwrap();
        let times = "\n\nStarted: Sun Mar  1 08:00:00 UTC 2026\nUp: 25 hr 02 min 03 sec\n";
        assert!(text.contains(times), "{text}");
    }

    #[test]
    fn each_release_has_its_own_versions_of_the_objects() {
        for (minor, version, code, is_deprecated) in [
            (34, "v1alpha1", 406, false),
            (35, "v1alpha1", 200, false),
            (35, "v1beta1", 406, false),
            (36, "v1alpha1", 200, true),
            (37, "v1beta1", 200, false),
        ] {
            let accepted = format!("application/json;g=config.k8s.io;v={version};as=Statusz");
            let response = status(minor, &accepted);
            assert_eq!(response.status().as_u16(), code, "{minor} {version}");
            assert_eq!(response.headers().contains_key("warning"), is_deprecated);
            if let Ok(object) = serde_json::from_slice::<Value>(response.body()) {
                assert_eq!(object["apiVersion"], format!("config.k8s.io/{version}"));
                assert_eq!(object["startTime"], "2026-03-01T08:00:00Z");
            }
        }
    }
}
