//! Walks a view's type and a kind's schema side by side, and notes where they disagree.

use serde_json::{Map, Value, json};

use super::{
    probe::{Step, Struct, Subject, Wanted},
    schema::{Object, Property, Scalar, Schema, Shape},
};

/// Far beyond any real object. It ends the walk of a type and a schema that are both recursive.
const MAX_DEPTH: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Findings {
    /// Names that the schema lacks, which a newer one may have.
    pub unknown_names: Vec<String>,
    /// Mistakes that no newer schema can mend.
    pub mistakes: Vec<String>,
    /// Whether the view would take fields that the schema lacks, if a server sent any.
    pub reads_beyond_schema: bool,
}

/// `may_lack` has the paths that need not be in the schema.
pub(super) fn check(subject: Subject, schema: Schema<'_>, may_lack: &[&str]) -> Findings {
    let mut walk = Walk {
        subject,
        may_lack,
        steps: Vec::new(),
        enclosing: Vec::new(),
        findings: Findings::default(),
    };
    walk.value(schema);
    walk.findings
}

struct Walk<'a> {
    subject: Subject,
    may_lack: &'a [&'a str],
    /// The way to the current value.
    steps: Vec<Step<'a>>,
    /// The structs on that way.
    enclosing: Vec<&'static str>,
    findings: Findings,
}

impl<'a> Walk<'a> {
    /// Checks the current value. Gives the least that a server would send for it.
    fn value(&mut self, schema: Schema<'a>) -> Value {
        let mut shape = schema.shape();
        if let Shape::Object(object) = &mut shape
            && self.steps.is_empty()
        {
            object.add_metadata();
        }
        let sample = shape.samples().1.swap_remove(0);
        let wanted = self.subject.wanted_at(&self.steps);
        let Some(wanted) = wanted.filter(|it| !self.is_recursive(it)) else {
            self.findings.reads_beyond_schema = true;
            return sample;
        };
        match (wanted, &shape) {
            (Wanted::Nothing, _) | (_, Shape::Any) => {}
            (Wanted::Struct(of), Shape::Object(object)) => return self.fields(of, object),
            (Wanted::Struct(of), Shape::Map(values)) => {
                return self.fields(of, &entries_as_object(of.keys, *values));
            }
            (Wanted::Enum(variants), Shape::Object(object)) => {
                return self.variants(variants, object);
            }
            (Wanted::Enum([first, ..]), Shape::Scalar(Scalar::Text | Scalar::PlainText)) => {
                return json!(first);
            }
            (Wanted::List, Shape::List(items)) => drop(self.part(Step::Item, *items)),
            (Wanted::Map, Shape::Map(values)) => {
                if let Some(key) = self.map_key() {
                    self.part(Step::Entry(key), *values);
                }
            }
            (Wanted::Map, Shape::Object(object)) => {
                self.findings.reads_beyond_schema = true;
                if self.map_key().is_some() {
                    for property in &object.properties {
                        self.part(Step::Field(property.key), property.schema);
                    }
                }
            }
            _ => {
                self.findings.reads_beyond_schema |= shape.holds_objects();
                self.try_samples(&shape);
            }
        }
        sample
    }

    fn is_recursive(&self, wanted: &Wanted) -> bool {
        let is_repeated =
            matches!(wanted, Wanted::Struct(of) if self.enclosing.contains(&of.type_name));
        is_repeated || self.steps.len() > MAX_DEPTH
    }

    fn part(&mut self, step: Step<'a>, schema: Schema<'a>) -> Value {
        self.steps.push(step);
        let sample = self.value(schema);
        self.steps.pop();
        sample
    }

    fn fields(&mut self, of: Struct, object: &Object<'a>) -> Value {
        // The author cannot take a field out of such a type, whose release may not be the schema's.
        let is_generated = of.type_name.starts_with("k8s_openapi::")
            && match object.name {
                Some(name) => name == of.name,
                None => of.keys.iter().any(|key| object.property(key).is_some()),
            };
        self.enclosing.push(of.type_name);
        let mut least = Map::new();
        for key in of.keys {
            match object.property(key) {
                Some(property) => {
                    let sample = self.part(Step::Field(key), property.schema);
                    if property.is_always_present {
                        least.insert((*key).into(), sample);
                    }
                }
                None if is_generated => self.findings.reads_beyond_schema |= !names_kind(key),
                None => self.unknown_name(key, object),
            }
        }
        self.enclosing.pop();

        let least = Value::Object(least);
        let refusal = self.subject.refusal_at(&self.steps, &least);
        let refused = refusal.as_ref().and_then(|error| error.outermost_key());
        if let Some(key) = refused
            && object.property(key).is_some_and(|it| !it.is_always_present)
            && !is_generated
        {
            self.findings.mistakes.push(format!(
                "{} may be absent, and its type has no zero: use an Option or a default",
                self.path_to(Some(key))
            ));
        }
        least
    }

    /// An enum stands for an object that has one of several fields.
    fn variants(&mut self, variants: &'static [&'static str], object: &Object<'a>) -> Value {
        self.findings.reads_beyond_schema = true;
        let mut least = json!({});
        for name in variants {
            match object.property(name) {
                Some(property) => {
                    least = json!({*name: self.part(Step::Field(name), property.schema)})
                }
                None => self.unknown_name(name, object),
            }
        }
        least
    }

    /// A key that the current map would take, unless its type is no map of strings.
    fn map_key(&mut self) -> Option<&'static str> {
        let steps = [&self.steps[..], &[Step::EntryKey]].concat();
        let mistake = match self.subject.wanted_at(&steps)? {
            Wanted::Enum(variants) => return variants.first().copied(),
            Wanted::Text | Wanted::Any | Wanted::Nothing => return Some("1"),
            Wanted::Identifier => "uses #[serde(flatten)], which hides its names: list the fields",
            _ => "has strings as its keys, which the view's type does not take",
        };
        let path = self.path_to(None);
        self.findings.mistakes.push(format!("{path} {mistake}"));
        None
    }

    /// A type may be narrower than the schema, as an `IpAddr` is, and refuse a made-up value. So
    /// only a refusal of the JSON type counts, unless the sample is as good as any real value.
    fn try_samples(&mut self, shape: &Shape<'a>) {
        let refusal_of = |sample: &Value| self.subject.refusal_at(&self.steps, sample);
        let takes = |scalar| refusal_of(&Shape::Scalar(scalar).samples().1[0]).is_none();
        let is_conclusive = || match shape {
            Shape::Scalar(Scalar::Bool | Scalar::Time | Scalar::Quantity) => true,
            Shape::Scalar(Scalar::PlainText) => takes(Scalar::Time) || takes(Scalar::Bytes),
            _ => false,
        };
        let (name, samples) = shape.samples();
        let mut refusals = samples.iter().filter_map(refusal_of);
        if let Some(error) = refusals.find(|error| error.is_wrong_type() || is_conclusive()) {
            let path = self.path_to(None);
            let mistake =
                format!("{path} is {name}, which the view's type does not take ({error})");
            self.findings.mistakes.push(mistake);
        }
    }

    fn unknown_name(&mut self, key: &str, object: &Object<'a>) {
        let path = self.path_to(Some(key));
        if self.steps.is_empty() && names_kind(key) {
            let mistake = format!("{path} is not sent with every object: use Typed::kind");
            return self.findings.mistakes.push(mistake);
        }
        self.findings.reads_beyond_schema = true;
        if object.is_open || self.may_lack.contains(&path.as_str()) {
            return;
        }
        let mut names: Vec<_> = object.properties.iter().map(|it| it.key).collect();
        names.sort_unstable();
        let letters = |name: &str| name.replace(['_', '-'], "").to_lowercase();
        let hint = match names.iter().find(|name| letters(name) == letters(key)) {
            Some(name) => format!(" (rename it to {name:?})"),
            None => String::new(),
        };
        self.findings.unknown_names.push(format!(
            "{path} does not exist{hint}: {} has {}",
            self.path_to(None),
            names.join(", ").escape_debug()
        ));
    }

    /// Such as `spec.containers.image`, for the current value or for a field of it.
    fn path_to(&self, field: Option<&str>) -> String {
        let keys = self.steps.iter().filter_map(|step| match step {
            Step::Field(key) => Some(*key),
            Step::Entry(_) | Step::EntryKey => Some("*"),
            Step::Item => None,
        });
        let keys: Vec<_> = keys.chain(field).collect();
        if keys.is_empty() {
            "the object".into()
        } else {
            keys.join(".").escape_debug().to_string()
        }
    }
}

fn names_kind(key: &str) -> bool {
    matches!(key, "apiVersion" | "kind")
}

/// A struct may pick entries from a map, as `cpu` from the requests.
fn entries_as_object<'a>(keys: &[&'a str], values: Schema<'a>) -> Object<'a> {
    let entry = |key: &&'a str| Property {
        key,
        schema: values,
        is_always_present: false,
    };
    Object {
        name: None,
        properties: keys.iter().map(entry).collect(),
        is_open: true,
    }
}
