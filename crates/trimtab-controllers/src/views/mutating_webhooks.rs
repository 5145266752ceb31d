//! A MutatingWebhookConfiguration, as far as it says which new pods it is shown.

use trimtab_api::{DecodeError, Raw, Selector, Str, message, wire::Path};
use trimtab_runtime::view::{Format, View};

use super::kind;

const WEBHOOKS: Path<Vec<Webhook>> = Path::new("webhooks", &[2]);

#[derive(Debug, Clone)]
pub struct MutatingWebhooks {
    /// The webhooks that have a rule for the creation of pods.
    pub for_pods: Vec<Webhook>,
}

kind!(
    MutatingWebhooks,
    cluster,
    "admissionregistration.k8s.io/v1",
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations"
);

message! {
    pub struct Webhook {
        3 => pub rules: Vec<Rule>,
        5 => pub namespace_selector: Selector,
        11 => pub object_selector: Selector,
    }

    pub struct Rule {
        1 => pub operations: Vec<Str>,
        2 => pub targets: Targets,
    }

    pub struct Targets {
        1 => pub groups: Vec<Str>,
        3 => pub resources: Vec<Str>,
    }
}

impl Rule {
    fn covers_new_pods(&self) -> bool {
        let has = |list: &[Str], wanted: &[&str]| {
            list.iter()
                .any(|it| it == "*" || wanted.contains(&it.as_str()))
        };
        has(&self.operations, &["CREATE"])
            && has(&self.targets.groups, &[""])
            && has(&self.targets.resources, &["pods", "pods/*", "*/*"])
    }
}

impl View for MutatingWebhooks {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let mut for_pods = WEBHOOKS.get(object.protobuf()?)?;
        for_pods.retain(|webhook| webhook.rules.iter().any(Rule::covers_new_pods));
        Ok(Self { for_pods })
    }

    fn keeps_annotation(_: &str) -> bool {
        false
    }
}
