//! Those who are not simulated, and may have a say: autoscalers, schedules and webhooks.

use std::collections::BTreeSet;

use serde_json::Value;
use trimtab_api::Kind;
use trimtab_runtime::internal::Listing;

use super::{
    change::Step,
    forecast::Forecast,
    kinds::{AUTOSCALER, CRON_JOB},
    objects::Item,
    remote::Remote,
};
use crate::json::{items, text};

const WEBHOOKS: Kind = Kind::cluster(
    "admissionregistration.k8s.io/v1",
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
);

pub async fn add(steps: &[Step], remote: &Remote, forecast: &mut Forecast) {
    let mut scaled = Vec::new();
    for step in steps {
        let Step::Put { old, new, .. } = step else {
            continue;
        };
        if new.kind.same_resource(&CRON_JOB) {
            forecast
                .notes
                .add(new.id(), "its future runs are not simulated");
        } else if new.kind.same_resource(&AUTOSCALER) {
            forecast.notes.add(
                new.id(),
                "how it will scale depends on metrics, and is not simulated",
            );
        }
        let replicas = |item: &Item| item.json["spec"]["replicas"].as_i64();
        // An autoscaler leaves a workload without replicas alone.
        if old
            .as_ref()
            .is_some_and(|old| replicas(old) != replicas(new))
            && replicas(new) != Some(0)
        {
            scaled.push(new);
        }
    }
    add_autoscalers(&scaled, remote, forecast).await;
    add_webhooks(steps, remote, forecast).await;
}

async fn add_autoscalers(scaled: &[&Item], remote: &Remote, forecast: &mut Forecast) {
    for namespace in scaled
        .iter()
        .map(|it| it.namespace())
        .collect::<BTreeSet<_>>()
    {
        let listing = Listing {
            namespace: namespace.into(),
            ..Listing::default()
        };
        let autoscalers = remote
            .list_whole(&AUTOSCALER, &listing)
            .await
            .unwrap_or_else(|unread| {
                let why = format!(
                    "{}, so it is unknown whether one would undo this",
                    unread.cause()
                );
                forecast.not_evaluated.add(unread.id, why);
                Vec::new()
            });
        for autoscaler in autoscalers {
            let spec = &autoscaler.json["spec"];
            let target = &spec["scaleTargetRef"];
            let is_target = |it: &&&Item| {
                it.namespace() == namespace
                    && target["kind"] == it.kind.name()
                    && target["name"] == it.name()
            };
            if let Some(workload) = scaled.iter().find(is_target) {
                let why = format!(
                    "it will scale {} again, to between {} and {} pods as its metrics say",
                    workload.id(),
                    spec["minReplicas"],
                    spec["maxReplicas"]
                );
                forecast.not_evaluated.add(autoscaler.id(), why);
            }
        }
    }
}

/// Dry runs cover the command's own writes, and new pods and claims. They cannot cover the deletes
/// that would follow.
async fn add_webhooks(steps: &[Step], remote: &Remote, forecast: &mut Forecast) {
    let commanded: BTreeSet<_> = steps.iter().map(|it| it.subject().id()).collect();
    let followers = forecast
        .deleted
        .iter()
        .filter(|it| !commanded.contains(&it.id));
    let kinds: BTreeSet<_> = followers.map(|it| it.id.kind.as_str()).collect();
    let resources = remote
        .catalog
        .preferred()
        .filter(|it| kinds.contains(it.kind.name()));
    let mut writes: Vec<_> = resources.map(|it| ("DELETE", it.kind.plural())).collect();
    if steps.iter().any(|it| {
        matches!(
            it,
            Step::Drain {
                uses_eviction: true,
                ..
            }
        )
    }) {
        writes.push(("CREATE", "pods/eviction"));
    }
    if writes.is_empty() {
        return;
    }
    // Few users may read these, and the forecast is no less sure without them.
    let all = remote.list_whole(&WEBHOOKS, &Listing::default()).await;
    for configuration in all.unwrap_or_default() {
        let webhooks = items(&configuration.json, "/webhooks");
        let rules: Vec<_> = webhooks.iter().flat_map(|it| items(it, "/rules")).collect();
        if writes
            .iter()
            .any(|write| rules.iter().any(|rule| covers(rule, *write)))
        {
            let why =
                "it was not asked about the deletes and evictions that follow, and may refuse some";
            forecast.notes.add(configuration.id(), why);
        }
    }
}

fn covers(rule: &Value, (operation, resource): (&str, &str)) -> bool {
    let wildcards: &[&str] = if resource.contains('/') {
        &["*/*", "pods/*"]
    } else {
        &["*", "*/*"]
    };
    let names = |list: &str| items(rule, list).iter().map(|it| text(it, ""));
    names("/operations").any(|it| it == operation || it == "*")
        && names("/resources").any(|it| it == resource || wildcards.contains(&it))
}
