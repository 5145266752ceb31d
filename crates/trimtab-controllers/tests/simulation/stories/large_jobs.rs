//! Jobs with so many pods that the controller follows their changes, and does not read them all.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use fastrand::Rng;
use serde_json::json;
use trimtab_world::{
    Object,
    chance::{Mishap, pick},
    nodes::PodState,
    simulate,
};

use super::{manifests::*, scenario::*};
use crate::support::{condition, int, is_active, owner, text};

const PARALLELISM: usize = 40;
const COMPLETIONS: usize = 60;

async fn start_job(mode: &str) -> Scenario {
    let t = Scenario::start(2).await;
    let spec = json!({
        "completionMode": mode,
        "parallelism": PARALLELISM,
        "completions": COMPLETIONS,
        "backoffLimit": 100,
    });
    t.create(JOBS, &job("work", spec));
    pass(10).await;
    t
}

fn active_pods(t: &Scenario) -> Vec<Arc<Object>> {
    let mut pods = t.list("pods");
    pods.retain(|pod| is_active(pod) && !owner(pod).is_empty());
    pods
}

/// Has a fifth of the requests for pods and Jobs fail, in every way.
fn disturb(t: &Scenario, mut rng: Rng) {
    use Mishap::*;
    t.connection().script(move |request| {
        if !matches!(request.resource.as_str(), "pods" | "jobs") || rng.u8(..5) > 0 {
            return None;
        }
        let ways = [
            Refuse(410),
            Refuse(500),
            LoseReply,
            ReplaceReply,
            Delay,
            LandLate,
        ];
        pick(&mut rng, &ways).strike(request, Duration::from_secs(4), &mut rng)
    });
}

#[test]
fn a_large_job_counts_each_pod_once_whatever_fails() {
    for (seed, mode) in [(1, "Indexed"), (2, "NonIndexed")] {
        simulate(seed, async move {
            let t = start_job(mode).await;
            let mut rng = Rng::with_seed(seed);
            disturb(&t, rng.fork());

            let mut failures = 0;
            for round in 0..8 {
                let mut pods = active_pods(&t);
                rng.shuffle(&mut pods);
                let states = [1, 0, 0, 0].map(PodState::Exited);
                for (pod, state) in pods.iter().zip(states) {
                    t.cluster
                        .nodes
                        .set("default", pod.name(), state)
                        .await
                        .unwrap();
                }
                t.delete("pods", pods[4].name());
                failures += 2;
                match round {
                    2 => t.connection().lag_watches("pods", Duration::from_secs(7)),
                    4 => t.connection().cut_watches(),
                    _ => {}
                }
                pass(3).await;
            }
            t.connection().heal();
            t.cluster.nodes.script("default", |_| PodState::Exited(0));

            pass(150).await;
            let job = t.get(JOBS, "work");
            assert!(condition(&job, "Complete").is_some(), "{}", job["status"]);
            let counts = ["succeeded", "failed"].map(|field| int(&job["status"][field]) as usize);
            assert_eq!(counts, [COMPLETIONS, failures], "{mode}");
            assert_eq!(
                t.pod_creations("work").len(),
                COMPLETIONS + failures,
                "{mode}"
            );
        });
    }
}

#[test]
fn a_large_job_follows_a_release_an_adoption_and_a_new_size() {
    simulate(1, async {
        let t = start_job("Indexed").await;
        let assert_runs = |count: usize| {
            let pods = active_pods(&t);
            let indexes = BTreeSet::from_iter(pods.iter().map(|pod| {
                text(&pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"])
                    .parse::<usize>()
                    .unwrap()
            }));
            assert_eq!((pods.len(), indexes), (count, (0..count).collect()));
            assert_eq!(t.get(JOBS, "work")["status"]["ready"], count);
        };
        let pod = active_pods(&t).remove(0);
        let set_label = |value: &str| {
            let labels = json!({"batch.kubernetes.io/controller-uid": value});
            t.patch("pods", pod.name(), &json!({"metadata": {"labels": labels}}));
        };

        set_label("nobody");
        pass(5).await;
        assert_eq!(owner(&t.get("pods", pod.name())), "");
        assert_runs(PARALLELISM);

        // Its index now has two pods, of which one goes.
        set_label(owner(&pod));
        pass(5).await;
        assert_eq!(t.list("pods").len(), PARALLELISM);
        assert_runs(PARALLELISM);

        // Across the size from which changes are followed, and back.
        for size in [36, 10, 45] {
            let spec = json!({"parallelism": size, "completions": size});
            t.patch(JOBS, "work", &json!({"spec": spec}));
            pass(15).await;
            assert_runs(size);
        }
    });
}
