//! Label selectors.

use std::fmt;

use serde::Deserialize;

use crate::{DecodeError, List, Map, Str, message, string_enum};

string_enum! {
    /// How a [`Requirement`] compares a label.
    pub enum Operator {
        /// The label has one of the values.
        In,
        /// The label is absent or has none of the values.
        NotIn,
        /// The label is present.
        Exists,
        /// The label is absent.
        DoesNotExist,
        /// The label is an integer above the value.
        Gt,
        /// The label is an integer below the value.
        Lt,
    }
}

impl<'de> Deserialize<'de> for Operator {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::parse)
    }
}

message! {
    /// One condition on a label. Node selector requirements have this form too.
    #[derive(Eq, Hash, Deserialize)]
    #[serde(default)]
    #[non_exhaustive]
    pub struct Requirement {
        /// The label's key.
        1 => pub key: Str,
        /// The comparison.
        2 => pub operator: Operator,
        /// The values to compare with.
        3 => pub values: Vec<Str>,
    }

    /// A label selector. The empty one selects everything.
    #[derive(Eq, Hash)]
    #[non_exhaustive]
    pub struct Selector {
        /// Labels that must be present with these values.
        1 => pub match_labels: Map,
        /// Further conditions, all of which must hold.
        2 => pub match_expressions: List<Requirement>,
    }
}

impl Requirement {
    /// A condition on the label `key`.
    pub fn new<V: Into<Str>>(
        key: impl Into<Str>,
        operator: Operator,
        values: impl IntoIterator<Item = V>,
    ) -> Self {
        Self {
            key: key.into(),
            operator,
            values: values.into_iter().map(Into::into).collect(),
        }
    }

    /// Whether `labels` meet the condition. An unknown operator is met by nothing.
    pub fn matches(&self, labels: &Map) -> bool {
        let value = labels.get(&self.key);
        let compared = || match self.values.as_slice() {
            [bound] => Some(value?.parse::<i64>().ok()?.cmp(&bound.parse().ok()?)),
            _ => None,
        };
        match self.operator {
            Operator::In => value.is_some_and(|value| self.values.contains(value)),
            Operator::NotIn => !value.is_some_and(|value| self.values.contains(value)),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => compared().is_some_and(|order| order.is_gt()),
            Operator::Lt => compared().is_some_and(|order| order.is_lt()),
            Operator::Unset | Operator::Other => false,
        }
    }

    fn validate(&self) -> Result<(), DecodeError> {
        let count_fits = match self.operator {
            Operator::In | Operator::NotIn => !self.values.is_empty(),
            Operator::Exists | Operator::DoesNotExist => self.values.is_empty(),
            Operator::Gt | Operator::Lt => self.values.len() == 1,
            Operator::Unset | Operator::Other => false,
        };
        if !count_fits {
            return Err(DecodeError::new(format!(
                "the operator on label {:?} does not fit its values",
                self.key
            )));
        }
        validate_label(&self.key, &self.values)
    }
}

fn validate_label(key: &str, values: &[Str]) -> Result<(), DecodeError> {
    let word = |text: &str, limit| {
        text.len() <= limit
            && text
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
            && text.trim_matches(['-', '_', '.']) == text
    };
    let (prefix, name) = key.split_once('/').unwrap_or(("k8s", key));
    if prefix.is_empty() || name.is_empty() || !word(prefix, 253) || !word(name, 63) {
        return Err(DecodeError::new(format!(
            "{key:?} is not a valid label key"
        )));
    }
    match values.iter().find(|value| !word(value, 63)) {
        Some(value) => Err(DecodeError::new(format!(
            "{value:?} is not a valid label value"
        ))),
        None => Ok(()),
    }
}

impl Selector {
    /// Whether it selects everything.
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// Whether an object with `labels` is selected.
    pub fn matches(&self, labels: &Map) -> bool {
        labels.contains_all(&self.match_labels)
            && self
                .match_expressions
                .iter()
                .all(|term| term.matches(labels))
    }

    /// The selector as a `labelSelector` parameter. It fails on a key or value that could be read
    /// as syntax.
    pub fn to_query(&self) -> Result<String, DecodeError> {
        for (key, value) in self.match_labels.entries() {
            validate_label(key, std::slice::from_ref(value))?;
        }
        for requirement in self.match_expressions.iter() {
            requirement.validate()?;
        }
        Ok(self.to_string())
    }
}

impl From<Map> for Selector {
    fn from(match_labels: Map) -> Self {
        Self {
            match_labels,
            match_expressions: List::default(),
        }
    }
}

impl<'de> Deserialize<'de> for Selector {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Json {
            #[serde(default)]
            match_labels: Map,
            match_expressions: Option<Vec<Requirement>>,
        }
        let Json {
            match_labels,
            match_expressions,
        } = Json::deserialize(deserializer)?;
        Ok(Self {
            match_labels,
            match_expressions: match_expressions.unwrap_or_default().into(),
        })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self
            .match_labels
            .entries()
            .iter()
            .map(|(key, value)| format!("{key}={value}"));
        let expressions = self.match_expressions.iter().map(
            |Requirement {
                 key,
                 operator,
                 values,
             }| {
                let values = values.join(",");
                match operator {
                    Operator::In => format!("{key} in ({values})"),
                    Operator::NotIn => format!("{key} notin ({values})"),
                    Operator::Exists => key.to_string(),
                    Operator::DoesNotExist => format!("!{key}"),
                    Operator::Gt => format!("{key}>{values}"),
                    Operator::Lt => format!("{key}<{values}"),
                    Operator::Unset | Operator::Other => format!("{key} ? ({values})"),
                }
            },
        );
        f.write_str(&labels.chain(expressions).collect::<Vec<_>>().join(","))
    }
}

/// Reads kubectl's syntax: `app=web,tier in (a,b),!legacy`.
impl std::str::FromStr for Selector {
    type Err = DecodeError;

    fn from_str(text: &str) -> Result<Self, DecodeError> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let terms = text.split(|character| {
            in_set = (in_set || character == '(') && character != ')';
            character == ',' && !in_set
        });
        let mut labels = Map::default();
        let mut expressions = Vec::new();
        for term in terms {
            let term = parse_term(term.trim())
                .map_err(|error| error.within(&format!("selector {text:?}")))?;
            match term.values.as_slice() {
                [value] if term.operator == Operator::In && labels.get(&term.key).is_none() => {
                    labels = labels.with(&term.key, value);
                }
                _ => expressions.push(term),
            }
        }
        Ok(Self {
            match_labels: labels,
            match_expressions: expressions.into(),
        })
    }
}

fn parse_term(term: &str) -> Result<Requirement, DecodeError> {
    let set = term.strip_suffix(')').and_then(|term| term.split_once('('));
    let requirement = match set {
        Some((head, values)) => parse_set(head, values)?,
        None => parse_comparison(term),
    };
    requirement.validate()?;
    Ok(requirement)
}

/// `head` is what stands before the parentheses, and `values` what is within.
fn parse_set(head: &str, values: &str) -> Result<Requirement, DecodeError> {
    let values = values.split(',').map(str::trim);
    let words: Vec<_> = head.split_whitespace().collect();
    match words[..] {
        [key, "in"] => Ok(Requirement::new(key, Operator::In, values)),
        [key, "notin"] => Ok(Requirement::new(key, Operator::NotIn, values)),
        _ => Err(DecodeError::new(format!(
            "expected `KEY in` or `KEY notin`, found {head:?}"
        ))),
    }
}

fn parse_comparison(term: &str) -> Requirement {
    use Operator::{DoesNotExist, Exists, Gt, In, Lt, NotIn};
    for (sign, operator) in [("!=", NotIn), ("==", In), ("=", In), (">", Gt), ("<", Lt)] {
        if let Some((key, value)) = term.split_once(sign) {
            return Requirement::new(key.trim(), operator, [value.trim()]);
        }
    }
    match term.strip_prefix('!') {
        Some(key) => Requirement::new::<Str>(key.trim(), DoesNotExist, []),
        None => Requirement::new::<Str>(term, Exists, []),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_operator_selects_as_kubectl_does() {
        let labels = Map::from_iter([("app", "web"), ("n", "5"), ("empty", "")]);
        for (text, expected) in [
            ("", true),
            ("app=web, n==5", true),
            ("app=web,app=db", false),
            ("app!=web", false),
            ("other!=web", true),
            ("app in (db, web),n", true),
            ("app notin (db,web)", false),
            ("!app", false),
            ("empty=", true),
            ("other=", false),
            ("n>4,n<6", true),
            ("app>4", false),
        ] {
            assert_eq!(
                text.parse::<Selector>().unwrap().matches(&labels),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in [
            "a b",
            "a in b",
            "a in (b",
            "=b",
            "a=b,",
            "a=b c",
            "a/b/c",
            "a maybe (b)",
        ] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_value_cannot_add_a_term_to_a_query() {
        let selector = Selector::from(Map::from_iter([("app", "web,secret=1")]));
        assert_eq!(
            selector.to_query().unwrap_err().to_string(),
            r#""web,secret=1" is not a valid label value"#
        );
    }

    proptest! {
        #[test]
        fn a_parsed_selector_prints_as_itself(text in "([ab]|!|=|,|\\(|\\)| in | notin |>| |é){0,12}") {
            if let Ok(selector) = text.parse::<Selector>() {
                prop_assert_eq!(selector.to_query()?.parse(), Ok(selector));
            }
        }
    }
}
