//! A pod template. Its spec is carried as the bytes that the server sent.

use bytes::Bytes;
use trimtab_api::{
    Blob, DecodeError, Map, NewMeta, Owner, Str, message,
    meta::{LABELS, METADATA},
    wire::{self, Field, Fields, Message, Wire},
};

/// Where a workload keeps its template's spec.
pub const SPEC_OF_WORKLOAD: &[u32] = &[2, 3, 2];

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Template {
    pub labels: Map,
    /// The rest of the metadata, as a message with field 1 alone.
    rest: Blob,
    pub spec: Blob,
}

message! {
    struct Images {
        2 => containers: Vec<Image>,
        20 => init_containers: Vec<Image>,
    }

    struct Image {
        2 => image: Str,
    }
}

impl Template {
    pub fn decode(template: &[u8]) -> Result<Self, DecodeError> {
        let mut metadata = Vec::new();
        wire::put_bytes(1, wire::find(template, &[1])?, &mut metadata);
        METADATA.get(&metadata)?;
        Ok(Self {
            labels: LABELS.get(&metadata)?,
            rest: Blob::new(&LABELS.set(&metadata, &Map::default())?),
            spec: Blob::new(wire::find(template, &[2])?),
        })
    }

    /// The template as the server sent it, but for changes to `labels` and `spec`.
    pub fn encode(&self) -> Vec<u8> {
        // `decode` has walked these bytes before.
        let mut template = LABELS.set(&self.rest, &self.labels).unwrap_or_default();
        wire::put_bytes(2, &self.spec, &mut template);
        template
    }

    pub fn with_labels(&self, labels: Map) -> Self {
        Self {
            labels,
            ..self.clone()
        }
    }

    /// The metadata of a pod made from the template: its labels, annotations and finalizers, and
    /// nothing else of it.
    pub fn pod_meta(&self, namespace: &Str, owner: Owner) -> NewMeta {
        let NewMeta {
            annotations,
            finalizers,
            ..
        } = METADATA.get(&self.rest).unwrap_or_default();
        // With the dash, the longest name would be too long for a prefix.
        let generate_name = if owner.name.len() < 253 {
            format!("{}-", owner.name).into()
        } else {
            owner.name.clone()
        };
        NewMeta {
            generate_name,
            namespace: namespace.clone(),
            labels: self.labels.clone(),
            annotations,
            finalizers,
            owner_references: vec![owner],
            ..NewMeta::default()
        }
    }

    /// A pod without its metadata, for
    /// [`Create::protobuf`](trimtab_runtime::plan::Create::protobuf).
    pub fn pod_fields(&self) -> Bytes {
        let mut fields = Vec::with_capacity(self.spec.len() + 8);
        wire::put_bytes(2, &self.spec, &mut fields);
        fields.into()
    }

    /// About how many bytes a pod made from it has.
    pub fn size(&self) -> usize {
        let labels = self
            .labels
            .entries()
            .iter()
            .map(|(key, value)| key.len() + value.len());
        labels.sum::<usize>() + self.rest.len() + self.spec.len()
    }

    /// Whether the two differ in meaning for sure. Different bytes alone prove nothing, since
    /// another server version may have encoded or defaulted them; labels, annotations and images
    /// are the same in every version.
    pub fn certainly_differs(&self, other: &Self) -> bool {
        let annotations =
            |template: &Self| METADATA.get(&template.rest).map(|meta| meta.annotations);
        self.labels != other.labels
            || (self.rest != other.rest && annotations(self) != annotations(other))
            || (self.spec != other.spec
                && Images::decode(&self.spec) != Images::decode(&other.spec))
    }
}

impl Wire for Template {
    fn merge<'a>(&mut self, field: Field<'a>, _: &mut Fields<'a>) -> Result<(), DecodeError> {
        *self = Self::decode(field.bytes()?)?;
        Ok(())
    }

    fn put(&self, number: u32, out: &mut Vec<u8>) {
        wire::put_bytes(number, &self.encode(), out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::views::fixtures;

    #[test]
    fn a_template_with_every_field_set_survives_byte_for_byte() {
        let (object, json) = fixtures::load("apps.v1.Deployment");
        let bytes = wire::find(&object, &[2, 3]).unwrap();
        let json = &json["spec"]["template"];
        let template = Template::decode(bytes).unwrap();
        assert_eq!(template.encode(), bytes);
        assert_eq!(
            wire::find(&template.pod_fields(), &[2]),
            wire::find(bytes, &[2])
        );
        let meta = serde_json::json!(template.pod_meta(&"a".into(), Owner::default()));
        for field in ["labels", "annotations", "finalizers"] {
            assert_eq!(meta[field], json["metadata"][field]);
        }
        assert_eq!(meta["name"], "");
        let images = Images::decode(&template.spec).unwrap();
        assert_eq!(
            [
                &images.containers[0].image,
                &images.init_containers[0].image
            ],
            [&"imageValue"; 2]
        );
    }
}
