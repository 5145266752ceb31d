//! `drain`: which pods kubectl evicts, which it leaves, and which make it give up.

use anyhow::Result;
use serde_json::Value;
use trimtab_runtime::internal::Listing;

use super::{Step, targets};
use crate::{
    json::items,
    text::counted,
    whatif::{
        args::Drain,
        forecast::Forecast,
        kinds::{self, DAEMON_SET, POD},
        objects,
        remote::Remote,
    },
};

const MIRROR: &str = "kubernetes.io/config.mirror";

enum Treatment {
    Evicted,
    /// It is a static pod's mirror.
    Left,
    LeftAsDaemon,
    /// kubectl then evicts no pod of the node.
    Refused(&'static str),
}

pub async fn steps(args: &Drain, remote: &Remote, forecast: &mut Forecast) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    for node in targets::nodes(&args.nodes, remote).await? {
        let listing = Listing {
            labels: args.pod_selector.clone().unwrap_or_default(),
            node: node.name().into(),
            ..Listing::default()
        };
        let mut pods = Vec::new();
        let mut refused = 0;
        for pod in remote.list(&POD, &listing).await? {
            match treatment(&pod.json, args) {
                Treatment::Evicted => pods.push(pod),
                Treatment::LeftAsDaemon if args.ignore_daemonsets.is_none() => {
                    let why = "kubectl needs --ignore-daemonsets here, which is taken as given";
                    forecast.notes.add(node.id(), why);
                }
                Treatment::Left | Treatment::LeftAsDaemon => {}
                Treatment::Refused(why) => {
                    refused += 1;
                    forecast.stuck.add(pod.id(), why);
                }
            }
        }
        if refused > 0 {
            let why = format!(
                "kubectl refuses {}, and then evicts none",
                counted(refused, "pod")
            );
            forecast.stuck.add(node.id(), why);
        }
        steps.push(Step::Drain {
            node,
            pods,
            is_refused: refused > 0,
            uses_eviction: !args.disable_eviction,
        });
    }
    Ok(steps)
}

fn treatment(pod: &Value, args: &Drain) -> Treatment {
    let controller = objects::controller(pod);
    let is_daemon = controller.is_some_and(|it| kinds::is(it, &DAEMON_SET));
    let has_scratch = items(pod, "/spec/volumes")
        .iter()
        .any(|it| it["emptyDir"].is_object());
    if !pod["metadata"]["annotations"][MIRROR].is_null() {
        Treatment::Left
    } else if objects::has_ended(pod) {
        Treatment::Evicted
    } else if is_daemon && args.ignore_daemonsets == Some(false) {
        Treatment::Refused("it belongs to a DaemonSet, so the drain needs --ignore-daemonsets")
    } else if is_daemon {
        Treatment::LeftAsDaemon
    } else if controller.is_none() && !args.force {
        Treatment::Refused("it has no owner to replace it, so the drain needs --force")
    } else if has_scratch && !args.delete_emptydir_data {
        Treatment::Refused("it would lose its emptyDir, so the drain needs --delete-emptydir-data")
    } else {
        Treatment::Evicted
    }
}
