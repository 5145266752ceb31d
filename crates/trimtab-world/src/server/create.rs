//! Making an object.

use std::sync::Arc;

use serde_json::Value;
use trimtab_api::{Kind, Meta, Raw, Time};

use super::{
    call::{Call, Writer},
    events,
    state::{State, finish, receive},
    webhooks::Review,
};
use crate::{
    Error, Object, Result,
    fields::{self, Manager},
    json::{remove, set_default, text, timestamp},
    kinds::{admission, quota, random_suffix, strategy, validation},
    resources::Resource,
    store::name_of,
};

const QUOTAS: Kind = Kind::namespaced("v1", "ResourceQuota", "resourcequotas");
/// With its suffix, a generated name fits a label's value.
const LONGEST_PREFIX: usize = 58;

impl State {
    pub(super) fn answer_create(
        &mut self,
        resource: &Resource,
        call: &Call<'_>,
    ) -> Result<Arc<Object>> {
        let body = call.body()?;
        call.check_fields(resource, &body)?;
        if call.is_for_new_events {
            events::check(resource, &body)?;
        }
        self.create(resource, &call.info.namespace, body, call.writer())
    }

    /// The steps have a real server's order, so a full quota refuses before a taken name does.
    pub(super) fn create(
        &mut self,
        resource: &Resource,
        namespace: &str,
        body: Value,
        writer: Writer<'_>,
    ) -> Result<Arc<Object>> {
        if resource.is_always_empty {
            return Err(Error::not_modelled(format!(
                "the effects of {}",
                resource.id
            )));
        }
        let mut object = receive(resource, namespace, body)?;
        let connection = writer.author.trim_end_matches(" (late)");
        if self.tracked_authors.iter().any(|it| it == connection) {
            let managed = fields::after_update(resource, None, &object, writer.manager);
            object["metadata"]["managedFields"] = managed;
        }
        admission::admit(resource, &mut object, &self.store, self.admission.as_mut())?;
        let review = Review {
            resource,
            old: None,
            writer,
        };
        if self.mutate(review, &mut object)? {
            object = receive(resource, namespace, object)?;
        }
        let metadata = &mut object["metadata"];
        if metadata["resourceVersion"].is_string() && !resource.is_permissive {
            return Err(Error::new(
                500,
                "",
                "resourceVersion should not be set on objects to be created",
            ));
        }
        for field in [
            "deletionTimestamp",
            "deletionGracePeriodSeconds",
            "resourceVersion",
        ] {
            remove(metadata, field);
        }
        if let Some(prefix) = metadata["generateName"].as_str() {
            let generated =
                prefix.chars().take(LONGEST_PREFIX).collect::<String>() + &random_suffix();
            set_default(&mut metadata["name"], generated);
        }
        if resource.is_permissive {
            set_default(&mut metadata["name"], random_suffix());
        } else {
            remove(metadata, "uid");
        }
        set_default(&mut metadata["uid"], new_uid());
        metadata["creationTimestamp"] = timestamp(Time::now());
        metadata["generation"] = i64::from(resource.counts_generations).into();
        strategy::prepare_create(resource, &mut object, &self.store)?;
        let object = finish(resource, object)?;
        validation::check_create(resource, &object)?;
        self.validate(review, Some(&object))?;

        if let Some(admission) = &mut self.admission {
            admission.confirm(&resource.kind, &object)?;
        } else {
            for charged in quota::charge(resource, &object, &self.store)? {
                let quotas = self.resource(&QUOTAS)?;
                self.put(&quotas, Object::new(charged, quotas.message), writer);
            }
        }
        if let Some(known) = self.store.get(&resource.id, namespace, object.name()) {
            return Err(Error::already_exists(
                &resource.kind,
                object.name(),
                known.is_deleting(),
            ));
        }
        Ok(self.put(resource, object, writer))
    }

    /// See [`Server::load`](crate::Server::load).
    pub(super) fn load(&mut self, kind: &Kind, object: Value) -> Result<Arc<Object>> {
        let resource = self.resource(kind)?;
        let namespace = text(&object["metadata"]["namespace"]).to_owned();
        let mut object = receive(&resource, &namespace, object)?;
        if let Some(old) =
            self.store
                .get(&resource.id, &namespace, text(&object["metadata"]["name"]))
        {
            let generation = strategy::next_generation(&resource, "", old, &object);
            object["metadata"]["generation"] = generation.into();
            object["metadata"]["uid"] = old.uid().into();
        }
        set_default(&mut object["metadata"]["uid"], new_uid());
        set_default(
            &mut object["metadata"]["generation"],
            i64::from(resource.counts_generations),
        );
        // A real server sets both together, and clients know by the second when an object is removed.
        if object["metadata"]["deletionTimestamp"].is_string() && resource.rules() != "namespaces" {
            set_default(&mut object["metadata"]["deletionGracePeriodSeconds"], 0);
        }
        let writer = Writer {
            author: &"admin".into(),
            manager: Manager::named("admin"),
            is_dry_run: false,
        };
        Ok(self.put(&resource, finish(&resource, object)?, writer))
    }

    /// See [`Server::load_protobuf`](crate::Server::load_protobuf).
    pub(super) fn load_protobuf(&mut self, kind: &Kind, encoded: Vec<u8>) -> Result<()> {
        let resource = self.resource(kind)?;
        let message = resource
            .message
            .ok_or_else(|| Error::not_modelled(format!("{} in protobuf", resource.id)))?;
        Meta::decode(Raw::Protobuf(&encoded), |_| false).map_err(Error::bad_request)?;
        let object = Object::from_protobuf(&resource.kind, message, encoded);
        let name = name_of(&object);
        self.store
            .commit(&resource.id, name, Some(object), &"admin".into());
        self.store.compact();
        Ok(())
    }
}

fn new_uid() -> String {
    let digits = format!("{:032x}", fastrand::u128(..));
    [0..8, 8..12, 12..16, 16..20, 20..32]
        .map(|part| &digits[part])
        .join("-")
}
