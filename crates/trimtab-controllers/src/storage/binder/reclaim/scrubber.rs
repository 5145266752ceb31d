//! The recycler pod, which empties an NFS or a hostPath volume.

use std::{fs::File, io::Read, path::Path};

use serde::Deserialize;
use serde_json::{Value, json};
use trimtab_api::{DecodeError, Key, Map, NewMeta, Str, wire::Message};
use trimtab_runtime::{Error, Result, plan::Create, view::Object};

use crate::{
    features::Features,
    options::{Recycler, VolumeBinder},
    views::{
        pod::Pod,
        volume::{Plugin, Volume},
        volume_claim::storage,
        volume_source::{HostPath, Nfs},
    },
};

const NAME_PREFIX: &str = "recycler-for-";
const GIBIBYTE: i64 = 1 << 30;
const SCRUB: &str = "test -e /scrub && find /scrub -mindepth 1 -delete && \
    test -z \"$(ls -A /scrub)\" || exit 1";

/// The recycler pods of both plugins.
pub struct Scrubbers {
    nfs: Scrubber,
    host_path: Scrubber,
}

/// How one plugin's recycler pods are made.
pub struct Scrubber {
    meta: NewMeta,
    /// It has at least one volume.
    spec: Value,
    options: Recycler,
}

#[derive(Deserialize)]
struct Template {
    kind: Option<String>,
    metadata: Option<TemplateMeta>,
    #[serde(default)]
    spec: Value,
}

#[derive(Default, Deserialize)]
struct TemplateMeta {
    namespace: Option<Str>,
    labels: Option<Map>,
    annotations: Option<Map>,
    finalizers: Option<Vec<Str>>,
}

/// The volume that a pod is for, if it has the name of a recycler pod.
pub fn volume_of(pod: &Object<Pod>) -> Option<Key> {
    pod.meta.name().strip_prefix(NAME_PREFIX).map(Key::cluster)
}

impl Scrubbers {
    /// Reads the templates that the flags name.
    pub fn load(options: &VolumeBinder, features: &Features) -> Result<Self> {
        Ok(Self {
            nfs: Scrubber::load("nfs", &options.nfs_recycler, features)?,
            host_path: Scrubber::load("hostpath", &options.host_path_recycler, features)?,
        })
    }

    pub(super) fn of(&self, plugin: Plugin) -> Option<&Scrubber> {
        match plugin {
            Plugin::Nfs => Some(&self.nfs),
            Plugin::HostPath => Some(&self.host_path),
            _ => None,
        }
    }

    /// Where the recycler pod of a volume can be.
    pub(super) fn pod_keys(&self, volume: &str) -> impl Iterator<Item = Key> {
        [&self.nfs, &self.host_path]
            .map(|scrubber| scrubber.pod_key(volume))
            .into_iter()
    }
}

impl Scrubber {
    fn load(plugin: &str, options: &Recycler, features: &Features) -> Result<Self> {
        let template = match &options.pod_template_file {
            None => default_template(features),
            Some(path) => read(path).map_err(|cause| {
                let flag = format!("--pv-recycler-pod-template-filepath-{plugin}");
                Error::config(format!("{flag} {}: {cause}", path.display()))
            })?,
        };
        let meta = template.metadata.unwrap_or_default();
        let namespace = meta.namespace.filter(|it| !it.is_empty());
        Ok(Self {
            meta: NewMeta {
                namespace: namespace.unwrap_or_else(|| "default".into()),
                labels: meta.labels.unwrap_or_default(),
                annotations: meta.annotations.unwrap_or_default(),
                finalizers: meta.finalizers.unwrap_or_default(),
                ..NewMeta::default()
            },
            spec: template.spec,
            options: options.clone(),
        })
    }

    pub fn pod_key(&self, volume: &str) -> Key {
        Key::new(&self.meta.namespace, format!("{NAME_PREFIX}{volume}"))
    }

    /// The template, with `volume` as its first volume and a deadline that suits its size.
    pub fn pod(&self, volume: &Object<Volume>) -> Result<Create, DecodeError> {
        let mut spec = self.spec.clone();
        let name = spec["volumes"][0]["name"].take();
        spec["volumes"][0] = if volume.plugin == Plugin::Nfs {
            let Nfs { server, path } = Nfs::decode(&volume.source)?;
            json!({"name": name, "nfs": {"server": server, "path": path}})
        } else {
            let HostPath { path } = HostPath::decode(&volume.source)?;
            json!({"name": name, "hostPath": {"path": path}})
        };
        let gibibytes = storage(&volume.spec.capacity).value() / GIBIBYTE;
        let timeout = gibibytes.saturating_mul(self.options.seconds_per_gibibyte);
        spec["activeDeadlineSeconds"] = timeout.max(self.options.minimum_seconds).into();
        let meta = NewMeta {
            name: self.pod_key(volume.meta.name()).name,
            ..self.meta.clone()
        };
        Ok(Create::json(Pod::KIND, meta, json!({"spec": spec})))
    }
}

/// The image is upstream's, so that a cluster which mirrors its images has it.
fn default_template(features: &Features) -> Template {
    let tag = if features.newer_recycler_image {
        "bookworm-v1.0.6"
    } else {
        "bookworm-v1.0.4"
    };
    let spec = json!({
        "restartPolicy": "Never",
        "volumes": [{"name": "vol"}],
        "containers": [{
            "name": "pv-recycler",
            "image": format!("registry.k8s.io/build-image/debian-base:{tag}"),
            "command": ["/bin/sh"],
            "args": ["-c", SCRUB],
            "volumeMounts": [{"name": "vol", "mountPath": "/scrub"}],
        }],
    });
    Template {
        kind: None,
        metadata: None,
        spec,
    }
}

fn read(path: &Path) -> Result<Template, String> {
    parse(File::open(path).map_err(|error| error.to_string())?)
}

/// Reads the first document of a file in YAML or JSON.
fn parse(mut file: impl Read) -> Result<Template, String> {
    // Upstream reads YAML 1.1, where `no` is false and `0644` is octal.
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        strict_booleans: false,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        with_snippet: false,
    };
    let template: Template = serde_saphyr::read_with_options(&mut file, options)
        .next()
        .ok_or("the file is empty")?
        .map_err(|error| format!("it is not a pod in YAML or JSON: {error}"))?;
    if let Some(kind) = template.kind.as_ref().filter(|kind| *kind != "Pod") {
        return Err(format!("its kind is {kind:?}, and must be Pod"));
    }
    if !template.spec["volumes"][0].is_object() {
        return Err("the pod needs an entry in spec.volumes, for the volume to scrub".into());
    }
    Ok(template)
}

#[cfg(test)]
mod tests {
    use super::*;

    const YAML: &str = "# Scrubs.\nkind: Pod\nmetadata:\n  namespace: storage\n  labels:\nspec:\n  \
        hostNetwork: yes\n  volumes:\n  - name: vol\n";
    const JSON: &str = "{\n\t\"metadata\": {\"namespace\": \"storage\"},\n\t\"spec\": {\n\t\t\
        \"hostNetwork\": true,\n\t\t\"volumes\": [{\"name\": \"vol\"}]\n\t}\n}";

    #[test]
    fn a_template_reads_the_same_however_it_was_saved() {
        for text in [YAML, JSON] {
            let marked = format!("\u{feff}{text}");
            let utf_16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
            for file in [
                text.into(),
                text.replace('\n', "\r\n").into_bytes(),
                format!("---\n{text}\n---\n").into_bytes(),
                marked.into_bytes(),
                utf_16,
            ] {
                let file: Vec<u8> = file;
                let template = parse(&file[..]).unwrap_or_else(|why| panic!("{why}: {file:?}"));
                assert_eq!(template.metadata.unwrap().namespace.unwrap(), "storage");
                assert_eq!(
                    template.spec,
                    json!({"hostNetwork": true, "volumes": [{"name": "vol"}]})
                );
            }
        }
    }

    #[test]
    fn a_template_that_cannot_serve_is_refused_with_the_cause() {
        for (text, cause) in [
            ("", "is empty"),
            ("# Later.\n", "is empty"),
            ("spec: [", "not a pod in YAML or JSON"),
            ("- 1", "not a pod in YAML or JSON"),
            ("kind: Job", "must be Pod"),
            ("kind: Pod", "spec.volumes"),
            ("spec: {volumes: []}", "spec.volumes"),
            ("spec: {volumes: [vol]}", "spec.volumes"),
        ] {
            let error = parse(text.as_bytes()).err().unwrap();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
