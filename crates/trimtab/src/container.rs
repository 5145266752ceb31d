//! The manager's container in a pod: its command line, environment and mounts.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use serde_json::Value;

use crate::json::{items, text};

const PROGRAMS: [&str; 2] = ["kube-controller-manager", "trimtab"];

/// Variables can be made to double each other, so what a container's words expand to is limited.
const MAX_EXPANDED_BYTES: usize = 256 << 10;

/// A container that runs upstream or trimtab.
#[derive(Debug)]
pub struct Container<'a> {
    pub pod: &'a Value,
    /// Its entry in `spec.containers`.
    pub spec: &'a Value,
    /// The program that starts the manager, such as kOps' `/go-runner`.
    pub wrapper: Option<String>,
    /// What follows the manager's name on the command line.
    pub args: Vec<String>,
    /// The variables whose values the pod shows.
    pub env: BTreeMap<String, String>,
}

/// Where a path of the container comes from.
#[derive(Debug, PartialEq, Eq)]
pub enum Source {
    Host {
        path: PathBuf,
        read_only: bool,
    },
    /// A volume that is no `hostPath`, by its name.
    Volume(String),
    Image,
}

impl<'a> Container<'a> {
    pub fn find(pod: &'a Value) -> Option<Self> {
        let mut containers = items(pod, "/spec/containers").iter();
        containers.find_map(|spec| Self::read(pod, spec))
    }

    fn read(pod: &'a Value, spec: &'a Value) -> Option<Self> {
        let mut room = MAX_EXPANDED_BYTES;
        let env = environment(pod, spec, &mut room)?;
        let command = items(spec, "/command");
        let words = command.iter().chain(items(spec, "/args"));
        let words = words.map(|word| expand(&scalar(word), &env, &mut room));
        let mut words: Vec<_> = words.collect::<Option<_>>()?;
        let is_manager = |word: &String| !word.starts_with('-') && is_program(word);
        let has_only_flags = words.first().is_none_or(|word| word.starts_with('-'));
        let (wrapper, args) = if command.is_empty() && has_only_flags {
            // The image's entry point gets the arguments.
            image_program(text(spec, "/image"))?;
            (None, words)
        } else {
            let position = words.iter().position(is_manager)?;
            let args = words.split_off(position + 1);
            (words.into_iter().take(position).next(), args)
        };
        Some(Self {
            pod,
            spec,
            wrapper,
            args,
            env,
        })
    }

    /// As far as its name tells.
    pub fn has_trimtabs_image(&self) -> bool {
        image_program(text(self.spec, "/image")) == Some("trimtab")
    }

    /// A field of the container's security context, or else of the pod's.
    pub fn security(&self, field: &str) -> &'a Value {
        match &self.spec["securityContext"][field] {
            Value::Null => &self.pod["spec"]["securityContext"][field],
            own => own,
        }
    }

    /// The innermost mount that holds the path decides.
    pub fn source_of(&self, path: &Path) -> Source {
        let path = absolute(Path::new(text(self.spec, "/workingDir")).join(path));
        let holding = items(self.spec, "/volumeMounts")
            .iter()
            .filter_map(|mount| {
                let rest = path.strip_prefix(text(mount, "/mountPath")).ok()?;
                Some((mount, rest))
            });
        let Some((mount, rest)) = holding.min_by_key(|(_, rest)| rest.components().count()) else {
            return Source::Image;
        };
        let mut volumes = items(self.pod, "/spec/volumes").iter();
        let volume = volumes.find(|volume| volume["name"] == mount["name"]);
        match volume.map_or("", |volume| text(volume, "/hostPath/path")) {
            "" => Source::Volume(text(mount, "/name").to_owned()),
            root => Source::Host {
                path: absolute(Path::new(root).join(text(mount, "/subPath")).join(rest)),
                read_only: mount["readOnly"] == true,
            },
        }
    }
}

fn is_program(word: &str) -> bool {
    PROGRAMS.contains(&word.rsplit('/').next().unwrap_or_default())
}

fn image_program(image: &str) -> Option<&'static str> {
    let name = image.rsplit('/').next().unwrap_or_default();
    PROGRAMS.into_iter().rfind(|it| name.contains(it))
}

/// From the root, without `.`, `..` or a slash at the end.
fn absolute(path: PathBuf) -> PathBuf {
    let mut clean = PathBuf::from("/");
    for component in path.components() {
        match component {
            Component::Normal(name) => clean.push(name),
            Component::ParentDir => _ = clean.pop(),
            _ => {}
        }
    }
    clean
}

fn scalar(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn environment(
    pod: &Value,
    container: &Value,
    room: &mut usize,
) -> Option<BTreeMap<String, String>> {
    let mut env = BTreeMap::new();
    for variable in items(container, "/env") {
        let value = match text(variable, "/valueFrom/fieldRef/fieldPath") {
            "" if !variable["valueFrom"].is_null() => continue,
            "" => expand(text(variable, "/value"), &env, room)?,
            // A manifest has no address yet, and any will do to read the flags.
            "status.podIP" | "status.hostIP" => "127.0.0.1".to_owned(),
            field => {
                let value = text(pod, &format!("/{}", field.replace('.', "/")));
                *room = room.checked_sub(value.len())?;
                value.to_owned()
            }
        };
        env.insert(text(variable, "/name").to_owned(), value);
    }
    Some(env)
}

/// Replaces `$(NAME)` as the kubelet does: an unknown name stays, and `$$` is one `$`. The
/// values are taken out of `room`, and it gives `None` if that is too small.
fn expand(word: &str, env: &BTreeMap<String, String>, room: &mut usize) -> Option<String> {
    let mut expanded = String::new();
    let mut rest = word;
    while let Some((before, after)) = rest.split_once('$') {
        expanded += before;
        let reference = after.strip_prefix('(').and_then(|it| it.split_once(')'));
        match reference.and_then(|(name, after)| Some((env.get(name)?, after))) {
            Some((value, after)) => {
                *room = room.checked_sub(value.len())?;
                expanded += value;
                rest = after;
            }
            None => {
                expanded.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
            }
        }
    }
    Some(expanded + rest)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_flags_are_found_wherever_a_distribution_puts_them() {
        let env = json!([{"name": "A", "value": "2"}, {"name": "B", "value": "$(A)"}]);
        for (container, expected) in [
            (
                json!({"command": ["kube-controller-manager", "-v=1"], "args": ["-h"]}),
                Some("-v=1 -h"),
            ),
            (
                json!({"command": ["/go-runner"],
                    "args": ["--log-file=/x/trimtab", "/bin/kube-controller-manager", "-v=1"]}),
                Some("-v=1"),
            ),
            (
                json!({"image": "x/trimtab:1", "args": ["--cluster-name", "trimtab"]}),
                Some("--cluster-name trimtab"),
            ),
            (
                json!({"command": ["trimtab", "-v=$(B)", "$$(A)$(C)$"], "env": env}),
                Some("-v=2 $(A)$(C)$"),
            ),
            (json!({"image": "trimtab/sidecar", "args": ["-v=1"]}), None),
            (
                json!({"command": ["sh", "-c", "kube-controller-manager -v=1"]}),
                None,
            ),
        ] {
            let pod = json!({"spec": {"containers": [{"image": "proxy"}, container]}});
            let args = Container::find(&pod).map(|it| it.args.join(" "));
            assert_eq!(args.as_deref(), expected, "{pod}");
        }
    }

    #[test]
    fn variables_that_double_each_other_are_refused() {
        let mut env = vec![json!({"name": "V", "value": "x"})];
        env.resize(60, json!({"name": "V", "value": "$(V)$(V)"}));
        let pod = json!({"spec": {"containers": [{"command": ["trimtab"], "env": env}]}});
        assert!(Container::find(&pod).is_none());
    }

    #[test]
    fn a_path_leads_through_the_innermost_mount() {
        let pod = json!({"spec": {
            "containers": [{"command": ["trimtab"], "workingDir": "/etc", "volumeMounts": [
                {"name": "all", "mountPath": "/etc/k/"},
                {"name": "all", "mountPath": "/etc/k/conf", "subPath": "kcm.conf"},
                {"name": "keys", "mountPath": "/etc/k/keys"},
            ]}],
            "volumes": [{"name": "all", "hostPath": {"path": "/srv"}}, {"name": "keys"}],
        }});
        let source = |path| Container::find(&pod).unwrap().source_of(Path::new(path));
        let host = |path: &str| Source::Host {
            path: path.into(),
            read_only: false,
        };
        assert_eq!(source("k/keys/../ca.crt"), host("/srv/ca.crt"));
        assert_eq!(source("/etc/k/conf"), host("/srv/kcm.conf"));
        assert_eq!(source("/etc/k/keys/a"), Source::Volume("keys".into()));
        assert_eq!(source("/etc/kk"), Source::Image);
    }
}
