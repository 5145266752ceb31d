use std::sync::Arc;

use futures::FutureExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Responder, review::typed};
use crate::{Failure, client::Whole, json::to_value, view::Typed};

type ToHub<Hub> = Box<dyn Fn(&Value) -> Result<Hub, Failure> + Send + Sync>;
type FromHub<Hub> = Box<dyn Fn(Hub) -> Result<Value, Failure> + Send + Sync>;

/// How the versions of a custom resource turn into each other: each by way of one of them, the hub.
///
/// Metadata is carried over. Of a converted object's own, only labels and annotations are taken,
/// and only if it has a name; so leave it empty, or start from the original's. An annotation is the
/// usual place for what a version lacks.
#[must_use]
pub struct Conversion<Hub> {
    versions: Vec<Version<Hub>>,
}

struct Version<Hub> {
    api_version: String,
    to_hub: ToHub<Hub>,
    from_hub: FromHub<Hub>,
}

impl<Hub: Whole> Default for Conversion<Hub> {
    fn default() -> Self {
        Self::new()
    }
}

impl<Hub: Whole> Conversion<Hub> {
    /// The hub alone.
    pub fn new() -> Self {
        Self {
            versions: Vec::new(),
        }
        .version::<Hub>(Ok, Ok)
    }

    /// Adds a version.
    pub fn version<K: Whole>(
        mut self,
        to_hub: fn(K) -> Result<Hub, Failure>,
        from_hub: fn(Hub) -> Result<K, Failure>,
    ) -> Self {
        self.versions.push(Version {
            api_version: <K as Typed>::kind().api_version().into(),
            to_hub: Box::new(move |object| to_hub(typed(object)?)),
            from_hub: Box::new(move |hub| Ok(to_value(&from_hub(hub)?)?)),
        });
        self
    }

    fn convert(&self, object: &Value, wanted: &str) -> Result<Value, Failure> {
        let find = |api_version: &str| {
            let known = self
                .versions
                .iter()
                .find(|known| known.api_version == api_version);
            known.ok_or_else(|| format!("there is no conversion for {api_version:?}"))
        };
        let source = find(object["apiVersion"].as_str().unwrap_or_default())?;
        let mut hub = (source.to_hub)(object)?;
        if hub.meta().name.is_none() {
            *hub.meta_mut() = typed(&object["metadata"])?;
        }
        let halfway = to_value(hub.meta())?;
        let target = find(wanted)?;
        let mut converted = (target.from_hub)(hub)?;
        let edited = if converted["metadata"]["name"].is_string() {
            &converted["metadata"]
        } else {
            &halfway
        };
        let mut metadata = object["metadata"].as_object().cloned().unwrap_or_default();
        for field in ["labels", "annotations"] {
            metadata.remove(field);
            if let Some(value) = edited.get(field) {
                metadata.insert(field.into(), value.clone());
            }
        }
        let fields = converted
            .as_object_mut()
            .ok_or("the converted object is no JSON object")?;
        fields.insert("apiVersion".into(), wanted.into());
        fields.insert("kind".into(), object["kind"].clone());
        fields.insert("metadata".into(), metadata.into());
        Ok(converted)
    }

    pub(super) fn into_responder(self) -> Responder {
        #[derive(Deserialize)]
        struct ReviewRequest {
            #[serde(rename = "desiredAPIVersion")]
            wanted: String,
            objects: Vec<Value>,
        }
        Arc::new(move |request| {
            let answer =
                typed::<ReviewRequest>(&request).map(|ReviewRequest { wanted, objects }| {
                    let convert = |object: &Value| {
                        self.convert(object, &wanted).map_err(|failure| {
                            format!("cannot convert {}: {failure}", object["metadata"]["name"])
                        })
                    };
                    match objects.iter().map(convert).collect::<Result<Vec<_>, _>>() {
                        Ok(converted) => {
                            json!({"result": {"status": "Success"}, "convertedObjects": converted})
                        }
                        Err(message) => {
                            json!({"result": {"status": "Failure", "message": message}})
                        }
                    }
                });
            std::future::ready(answer).boxed()
        })
    }
}
