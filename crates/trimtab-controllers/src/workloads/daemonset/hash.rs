//! The hash in a DaemonSet's revision name. It is made to be the same as upstream's. Upstream
//! hashes a debug dump of its Go `PodTemplateSpec` struct, with every field's name and type, so the
//! same dump is made here from the template's JSON and a table of those types.

mod quantity;

use std::fmt::Write;

use serde_json::Value;
use trimtab_api::{collections::HashMap, gojson, hash::template_hash};

use crate::features::Features;

/// The types of 1.34.
const TYPES: &str = include_str!("hash/types.txt");
const ROOT: &str = "v1.PodTemplateSpec";
const ZERO_TIME: &str = "{Time:(time.Time){wall:(uint64)0 ext:(int64)0 loc:(*time.Location)<nil>}}";

/// How one release's types differ from [`TYPES`]. The dump shows unset fields too, so each release
/// gives the same template another hash.
#[derive(Debug, Clone, Copy)]
pub struct TypeChanges([Option<&'static str>; 4]);

impl TypeChanges {
    pub fn of(features: &Features) -> Self {
        Self([
            (!features.template_fields_of_1_34).then_some(include_str!("hash/before_1_34.txt")),
            features
                .template_fields_of_1_35
                .then_some(include_str!("hash/since_1_35.txt")),
            features
                .template_fields_of_1_36
                .then_some(include_str!("hash/since_1_36.txt")),
            features
                .template_fields_of_1_37
                .then_some(include_str!("hash/since_1_37.txt")),
        ])
    }
}

/// The template's hash, given the collision count. It is upstream's, unless the template holds
/// something that the release has no field for, or a time: then it is a hash of the JSON, which is
/// as stable.
pub fn hasher(
    template: &Value,
    changes: TypeChanges,
) -> impl Fn(Option<i32>) -> String + Send + Sync + use<> {
    let bytes =
        dump(template, changes).map_or_else(|| gojson::to_vec(template), String::into_bytes);
    move |collision_count| template_hash(&bytes, collision_count)
}

fn dump(template: &Value, changes: TypeChanges) -> Option<String> {
    let mut dump = Dump {
        structs: &structs(changes),
        out: format!("({ROOT})"),
    };
    dump.value(ROOT, template)?;
    Some(dump.out)
}

/// A field of a Go struct: one line of [`TYPES`].
struct Field {
    name: &'static str,
    /// `-` for a struct whose fields JSON shows among its parent's.
    key: &'static str,
    go_type: &'static str,
    /// How its value is printed: `text`, `number`, `bool` or a struct's name, after `*` for a
    /// pointer, `[]` for a slice or `{}` for a map.
    shape: &'static str,
}

fn structs(changes: TypeChanges) -> HashMap<&'static str, Vec<Field>> {
    let mut structs = HashMap::<_, Vec<Field>>::default();
    let mut current = "";
    let tables = std::iter::once(TYPES).chain(changes.0.into_iter().flatten());
    for line in tables
        .flat_map(str::lines)
        .filter(|line| !line.starts_with('#'))
    {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [name, key, go_type, shape] => structs.entry(current).or_default().push(Field {
                name,
                key,
                go_type,
                shape,
            }),
            ["-", removed] => {
                let fields = structs.entry(current).or_default();
                fields.retain(|field| field.name != removed);
            }
            _ => current = line,
        }
    }
    structs
}

/// Prints JSON as Go prints the struct. Its methods give `None` for what they cannot print so.
struct Dump<'a> {
    structs: &'a HashMap<&'static str, Vec<Field>>,
    out: String,
}

impl Dump<'_> {
    fn value(&mut self, shape: &str, value: &Value) -> Option<()> {
        if value.is_null() && shape.starts_with(['*', '[', '{']) {
            return self.out.write_str("<nil>").ok();
        }
        if let Some(item) = shape.strip_prefix("[]") {
            return self.joined(["[", "]"], value.as_array()?, |dump, value| {
                dump.value(item, value)
            });
        }
        if let Some(item) = shape.strip_prefix("{}") {
            let mut entries = Vec::from_iter(value.as_object()?);
            entries.sort_unstable_by_key(|(key, _)| *key);
            return self.joined(["map[", "]"], entries, |dump, (key, value)| {
                write!(dump.out, "{key}:").ok()?;
                dump.value(item, value)
            });
        }
        let text = value.as_str().unwrap_or_default();
        let number = value.as_i64().unwrap_or_default();
        match shape.trim_start_matches('*') {
            "text" => self.out.write_str(text),
            "number" => write!(self.out, "{number}"),
            "bool" => write!(self.out, "{}", value == true),
            "v1.Time" if value.is_null() => self.out.write_str(ZERO_TIME),
            "resource.Quantity" => self
                .out
                .write_str(&quantity::dump(value.as_str().unwrap_or("0"))?),
            "intstr.IntOrString" => {
                let is_text = u8::from(value.is_string());
                write!(
                    self.out,
                    "{{Type:(intstr.Type){is_text} IntVal:(int32){number} StrVal:(string){text}}}"
                )
            }
            name => {
                let all_known = value
                    .as_object()
                    .into_iter()
                    .flatten()
                    .all(|(key, _)| self.knows(name, key));
                if !all_known {
                    return None;
                }
                return self.fields(name, value);
            }
        }
        .ok()
    }

    fn fields(&mut self, name: &str, value: &Value) -> Option<()> {
        self.joined(["{", "}"], self.structs.get(name)?, |dump, field| {
            write!(dump.out, "{}:({})", field.name, field.go_type).ok()?;
            if field.key == "-" {
                dump.fields(field.shape, value)
            } else {
                dump.value(field.shape, &value[field.key])
            }
        })
    }

    fn knows(&self, name: &str, key: &str) -> bool {
        let mut fields = self.structs.get(name).into_iter().flatten();
        fields.any(|field| {
            if field.key == "-" {
                self.knows(field.shape, key)
            } else {
                field.key == key
            }
        })
    }

    fn joined<T>(
        &mut self,
        [open, close]: [&str; 2],
        items: impl IntoIterator<Item = T>,
        mut each: impl FnMut(&mut Self, T) -> Option<()>,
    ) -> Option<()> {
        self.out.push_str(open);
        for (at, item) in items.into_iter().enumerate() {
            if at > 0 {
                self.out.push(' ');
            }
            each(self, item)?;
        }
        self.out.write_str(close).ok()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn release(minor: u16) -> TypeChanges {
        TypeChanges::of(&Features::of(minor))
    }

    fn template() -> Value {
        json!({"metadata": {"labels": {"app": "agent"}}, "spec": {
            "containers": [{
                "name": "app", "image": "app:1", "imagePullPolicy": "IfNotPresent", "resources": {},
                "terminationMessagePath": "/dev/termination-log",
                "terminationMessagePolicy": "File",
            }],
            "dnsPolicy": "ClusterFirst", "restartPolicy": "Always",
            "schedulerName": "default-scheduler",
            "securityContext": {}, "terminationGracePeriodSeconds": 30,
        }})
    }

    #[test]
    fn hashes_are_those_of_kube_controller_manager_1_34_3() {
        assert_eq!(
            [None, Some(1)].map(hasher(&template(), release(34))),
            ["6966bddccb", "56b496df7c"]
        );
    }

    #[test]
    fn a_field_of_a_later_release_still_changes_the_hash() {
        let hash = |value: i32| {
            let mut template = template();
            template["spec"]["containers"][0]["novelty"] = value.into();
            hasher(&template, release(37))(None)
        };
        assert_eq!(hash(1), hash(1));
        assert_ne!(hash(1), hash(2));
    }

    #[test]
    fn the_table_knows_every_field_of_a_pod_spec() {
        let (_, set) = crate::views::fixtures::load("apps.v1.DaemonSet");
        let mut spec = set["spec"]["template"]["spec"].clone();
        spec["volumes"][0]["ephemeral"]["volumeClaimTemplate"]["metadata"] = json!({});
        for minor in 34..=37 {
            assert!(dump(&json!({"spec": spec}), release(minor)).is_some());
        }
    }

    #[test]
    fn each_release_dumps_the_fields_that_it_has_and_no_other() {
        let volume = json!({"emptyDir": {"mode": 448}});
        for (spec, printed, releases) in [
            (
                json!({"hostnameOverride": "h"}),
                "HostnameOverride:(*string)h",
                34..=37,
            ),
            (
                json!({"workloadRef": {"name": "w", "podGroup": "g"}}),
                "WorkloadRef:(*v1.WorkloadReference){Name:(string)w PodGroup:(string)g ",
                35..=35,
            ),
            (
                json!({"schedulingGroup": {"podGroupName": "g"}}),
                "<nil> SchedulingGroup:(*v1.PodSchedulingGroup){PodGroupName:(*string)g}",
                36..=37,
            ),
            (
                json!({"evictionResponders": [{"name": "r", "priority": 1}]}),
                "([]v1.EvictionResponder)[{Name:(string)r Priority:(*int32)1}]}}",
                37..=37,
            ),
            (
                json!({"volumes": [volume]}),
                "<nil> Mode:(*int32)448}",
                37..=37,
            ),
        ] {
            for minor in 33..=37 {
                let dump = dump(&json!({"spec": spec}), release(minor));
                let expected = releases.contains(&minor).then_some(true);
                assert_eq!(
                    dump.map(|it| it.contains(printed)),
                    expected,
                    "1.{minor}: {spec}"
                );
            }
        }
    }
}
