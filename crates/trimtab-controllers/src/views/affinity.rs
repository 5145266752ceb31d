//! Which nodes a pod's spec asks for.

use trimtab_api::{Meta, Str, message, string_enum, wire::Path};

/// A pod spec's required node affinity.
pub const REQUIRED_NODES: Path<Option<NodeSelector>> =
    Path::new("affinity.nodeAffinity.required", &[18, 1, 1]);
const NAME_FIELD: &str = "metadata.name";

string_enum! {
    pub enum Operator { In, NotIn, Exists, DoesNotExist, Gt, Lt }
}

message! {
    pub struct NodeSelector {
        1 => pub terms: Vec<Term>,
    }

    pub struct Term {
        1 => pub labels: Vec<Requirement>,
        2 => pub fields: Vec<Requirement>,
    }

    pub struct Requirement {
        1 => pub key: Str,
        2 => pub operator: Operator,
        3 => pub values: Vec<Str>,
    }
}

impl NodeSelector {
    /// Matches one node, by its name.
    pub fn only(node: &Str) -> Self {
        let name = Requirement {
            key: NAME_FIELD.into(),
            operator: Operator::In,
            values: vec![node.clone()],
        };
        Self {
            terms: vec![Term {
                labels: Vec::new(),
                fields: vec![name],
            }],
        }
    }

    /// The node that it names, as [`only`](Self::only) does.
    pub fn named_node(&self) -> Option<&Str> {
        let mut fields = self.terms.iter().flat_map(|term| &term.fields);
        let name =
            fields.find(|field| field.key == NAME_FIELD && field.operator == Operator::In)?;
        match &name.values[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    /// Whether any term matches the node. An empty term matches none.
    pub fn matches(&self, node: &Meta) -> bool {
        self.terms.iter().any(|term| term.matches(node))
    }
}

impl Term {
    fn matches(&self, node: &Meta) -> bool {
        let label_matches = |wanted: &Requirement| wanted.matches(node.labels().get(&wanted.key));
        let field_matches = |wanted: &Requirement| {
            let value = (wanted.key == NAME_FIELD).then(|| node.name());
            wanted.matches(value)
        };
        *self != Self::default()
            && self.labels.iter().all(label_matches)
            && self.fields.iter().all(field_matches)
    }
}

impl Requirement {
    fn matches(&self, value: Option<&Str>) -> bool {
        let number = |text: Option<&Str>| text?.parse::<i64>().ok();
        let numbers = || number(value).zip(number(self.values.first()));
        match self.operator {
            Operator::In => value.is_some_and(|value| self.values.contains(value)),
            Operator::NotIn => value.is_none_or(|value| !self.values.contains(value)),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
            Operator::Unset | Operator::Other => false,
        }
    }
}
