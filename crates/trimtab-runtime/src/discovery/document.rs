//! The aggregated discovery documents at `/api` and `/apis`.

use serde::Deserialize;
use trimtab_api::{DecodeError, Kind, Str};

use super::{Catalog, Resource, Subresource};
use crate::view::from_json;

#[derive(Deserialize)]
pub(super) struct Document {
    kind: Str,
    items: Option<Vec<Group>>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Group {
    metadata: Named,
    versions: Vec<Version>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Named {
    name: Str,
    kind: Str,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Version {
    version: Str,
    resources: Vec<Entry>,
    freshness: Str,
}

/// A resource or a subresource.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    #[serde(alias = "subresource")]
    resource: Str,
    response_kind: Option<Named>,
    scope: Str,
    singular_resource: Str,
    verbs: Option<Vec<Str>>,
    short_names: Vec<Str>,
    subresources: Vec<Entry>,
}

impl Document {
    pub fn read(json: &[u8]) -> Result<Self, DecodeError> {
        let document: Self = from_json(json)?;
        match document.kind.as_str() {
            "APIGroupDiscoveryList" => Ok(document),
            _ => Err(DecodeError::new(
                "the server has no aggregated discovery, which came with Kubernetes 1.30",
            )),
        }
    }

    pub fn add_to(self, catalog: &mut Catalog) {
        for Group { metadata, versions } in self.items.unwrap_or_default() {
            for Version {
                version,
                resources,
                freshness,
            } in versions
            {
                let api_version = format!("{}/{version}", metadata.name)
                    .trim_start_matches('/')
                    .to_owned();
                if freshness == "Stale" {
                    catalog.failed.push(api_version.into());
                    continue;
                }
                for it in resources
                    .into_iter()
                    .filter_map(|entry| entry.resource(&api_version))
                {
                    catalog.push(it);
                }
            }
        }
    }
}

impl Entry {
    /// An entry without a kind only carries subresources, as those of the metrics APIs do.
    fn resource(self, api_version: &str) -> Option<Resource> {
        let name = self
            .response_kind
            .map(|response| response.kind)
            .filter(|kind| !kind.is_empty())?;
        let subresource = |entry: Entry| Subresource {
            name: entry.resource,
            verbs: entry.verbs.unwrap_or_default().into(),
        };
        let namespaced = self.scope == "Namespaced";
        Some(Resource {
            kind: Kind::new(
                api_version.to_owned(),
                name.to_string(),
                self.resource.to_string(),
                namespaced,
            ),
            singular: self.singular_resource,
            short_names: self.short_names.into(),
            verbs: self.verbs.unwrap_or_default().into(),
            subresources: self.subresources.into_iter().map(subresource).collect(),
            preferred: false,
        })
    }
}

impl Catalog {
    /// The catalog that these aggregated discovery documents describe, as for a test of a planner.
    pub fn from_documents<'a>(
        documents: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<Self, DecodeError> {
        let mut catalog = Self::default();
        for document in documents {
            Document::read(document)?.add_to(&mut catalog);
        }
        Ok(catalog)
    }
}
