//! A ValidatingAdmissionPolicy, as far as its expressions are type-checked.

use trimtab_api::{DecodeError, Raw, Str, message, wire::Path};
use trimtab_runtime::view::{Format, View};

use super::kind;

const SPEC: Path<Spec> = Path::new("spec", &[2]);
const OBSERVED_GENERATION: Path<i64> = Path::new("status.observedGeneration", &[3, 1]);

#[derive(Debug, Clone)]
pub struct AdmissionPolicy {
    pub spec: Spec,
    pub observed_generation: i64,
}

kind!(
    AdmissionPolicy,
    cluster,
    "admissionregistration.k8s.io/v1",
    "ValidatingAdmissionPolicy",
    "validatingadmissionpolicies"
);

message! {
    pub struct Spec {
        1 => pub param_kind: Option<ParamKind>,
        2 => pub constraints: Constraints,
        3 => pub validations: Vec<Validation>,
        7 => pub variables: Vec<Variable>,
    }

    pub struct Variable {
        1 => pub name: String,
        2 => pub expression: String,
    }

    pub struct ParamKind {
        1 => pub api_version: Str,
        2 => pub kind: Str,
    }

    pub struct Constraints {
        3 => pub resource_rules: Vec<NamedRule>,
    }

    pub struct NamedRule {
        2 => pub with_operations: RuleWithOperations,
    }

    pub struct RuleWithOperations {
        2 => pub rule: Rule,
    }

    pub struct Rule {
        1 => pub groups: Vec<Str>,
        2 => pub versions: Vec<Str>,
        3 => pub resources: Vec<Str>,
    }

    pub struct Validation {
        1 => pub expression: String,
        4 => pub message_expression: String,
    }
}

impl View for AdmissionPolicy {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let object = object.protobuf()?;
        Ok(Self {
            spec: SPEC.get(object)?,
            observed_generation: OBSERVED_GENERATION.get(object)?,
        })
    }

    fn keeps_annotation(_: &str) -> bool {
        false
    }
}
