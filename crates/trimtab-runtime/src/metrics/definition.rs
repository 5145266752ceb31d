//! What a metric is declared as, and the mistakes that would spoil the whole page for a scraper.

use super::process;

const HISTOGRAM_SUFFIXES: [&str; 3] = ["_bucket", "_count", "_sum"];

#[derive(Debug, PartialEq)]
pub(super) enum Type {
    Counter,
    Gauge,
    /// With the upper bounds of its buckets.
    Histogram(Box<[f64]>),
}

#[derive(Debug, PartialEq)]
pub(super) struct Definition {
    /// As it is exposed, so a counter's ends in `_total`.
    pub name: Box<str>,
    pub help: Box<str>,
    pub labels: Box<[&'static str]>,
    pub r#type: Type,
}

impl Definition {
    pub fn new(name: &str, help: &str, labels: &[&'static str], r#type: Type) -> Self {
        let name = match r#type {
            Type::Counter => format!("{}_total", name.trim_end_matches("_total")).into(),
            Type::Gauge | Type::Histogram(_) => name.into(),
        };
        let help = help.trim_end_matches('.');
        let help = help.replace('\\', "\\\\").replace('\n', "\\n") + ".";
        Self {
            name,
            help: help.into(),
            labels: labels.into(),
            r#type,
        }
    }

    /// The name that the encoder is given, which adds a counter's suffix itself.
    pub fn stem(&self) -> &str {
        match self.r#type {
            Type::Counter => self.name.trim_end_matches("_total"),
            Type::Gauge | Type::Histogram(_) => &self.name,
        }
    }

    /// Says what is wrong with it.
    pub fn validate(&self) -> Result<(), String> {
        if !is_name(self.stem(), &['_', ':']) {
            let rule = "letters, digits, _ and :, and cannot begin with a digit";
            return Err(format!("its name must be made of {rule}"));
        }
        if process::NAMES.iter().any(|name| self.exposes(name)) {
            return Err("the process's own metrics have that name".into());
        }
        for (index, label) in self.labels.iter().enumerate() {
            if !is_name(label, &['_']) || label.starts_with("__") {
                let rule = "letters, digits and _, and cannot begin with a digit or __";
                return Err(format!("its label {label:?} must be made of {rule}"));
            }
            if self.labels[..index].contains(label) {
                return Err(format!("it has the label {label:?} twice"));
            }
        }
        if let Type::Histogram(bounds) = &self.r#type {
            if self.labels.contains(&"le") {
                return Err("a histogram needs the label \"le\" for its buckets".into());
            }
            if !bounds.is_sorted_by(|lower, upper| lower < upper) {
                return Err(format!("its buckets {bounds:?} must rise"));
            }
        }
        Ok(())
    }

    /// Whether the two would have lines of the same name.
    pub fn clashes_with(&self, other: &Self) -> bool {
        self.exposes(&other.name) || other.exposes(&self.name)
    }

    fn exposes(&self, name: &str) -> bool {
        let is_histogram = matches!(self.r#type, Type::Histogram(_));
        name.strip_prefix(&*self.name).is_some_and(|suffix| {
            suffix.is_empty() || is_histogram && HISTOGRAM_SUFFIXES.contains(&suffix)
        })
    }
}

fn is_name(text: &str, signs: &[char]) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || signs.contains(&c);
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_allowed)
}
