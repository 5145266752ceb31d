//! ResourceQuotas. A full one is a fault only while it refuses a workload.

use serde_json::Value;
use trimtab_api::quantity::Quantity;

use super::{Judge, Judged, assessment::Assessment, control_plane::awaits_controller};
use crate::diagnosis::{finding::Cause, kinds, object::Object};

fn quantity(value: &Value) -> Option<Quantity> {
    value.as_str()?.parse().ok()
}

pub fn quota(judge: &Judge<'_>, quota: &Object) -> Judged {
    let mut used_up = Vec::new();
    for (resource, hard) in quota.field("/spec/hard").as_object().into_iter().flatten() {
        if quantity(hard) != quantity(&quota.field("/status/hard")[resource]) {
            return Ok(awaits_controller(judge, quota, "count its usage", quota.touched()).into());
        }
        let used = quantity(&quota.field("/status/used")[resource]);
        if let Some((used, hard)) = used.zip(quantity(hard)).filter(|(used, hard)| used >= hard) {
            used_up.push(format!("{resource} ({used} of {hard})"));
        }
    }

    // Each list is asked for before any gap is passed on, so that all are read at once.
    let lists = kinds::WORKLOADS.map(|kind| judge.list(kind, quota.namespace()));
    let mut refused = None;
    let mut causes = Vec::new();
    for workloads in lists {
        for workload in workloads? {
            for cause in &judge.assess(workload).causes {
                if cause.object == quota.reference {
                    refused.get_or_insert(&workload.reference);
                    causes.push(Cause {
                        via: Vec::new(),
                        ..cause.clone()
                    });
                }
            }
        }
    }
    let summary = match (refused, used_up.join(", ")) {
        (Some(workload), _) => format!("it refuses what {workload} needs"),
        (None, full) if full.is_empty() => "it has room".to_owned(),
        (None, full) => format!("it is used up for {full}, but no workload waits for more"),
    };
    Ok(Assessment::new(summary, causes))
}
