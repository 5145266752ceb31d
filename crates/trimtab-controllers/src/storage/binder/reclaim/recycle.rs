//! The `Recycle` policy: a pod empties the volume, which is then offered again.
//!
//! Anybody may make a pod with the recycler pod's name, and one may be left from an earlier
//! release of the volume. So only the success of a pod that this leader has made counts. Any other
//! is deleted, and the work starts again.

use std::time::Duration;

use trimtab_api::{
    DecodeError, Kind, Str, Time, Uid, message,
    wire::{Message, Path},
};
use trimtab_runtime::{
    client::Verb,
    internal::{PlanExt, ReadExt},
    plan::{Delete, Plan, Read, Step, Write},
    record::Notice,
    view::{Format, Ref},
};

use super::{
    scrubber::{Scrubber, Scrubbers},
    snapshot::{Snapshot, confirm_release},
};
use crate::{
    options::VolumeBinder,
    storage::{
        REQUEST_TIMEOUT,
        binder::bind::{fail, failure, unbind},
    },
    views::{
        pod::{Phase, Pod},
        volume::{self, Volume},
    },
};

const FAILED: &str = "VolumeFailedRecycle";
const EVENT: Kind = Kind::namespaced("v1", "Event", "events");
/// How often a running pod's events are passed on to its volume.
const EVENT_PERIOD: Duration = Duration::from_secs(10);
const POD_MESSAGE: Path<Str> = Path::new("status.message", &[3, 3]);

message! {
    struct Event {
        4 => message: Str,
        9 => kind: Str,
    }
}

/// How far recycling has come. The default starts it anew.
#[derive(Debug, Default, PartialEq)]
pub struct Recycling {
    stage: Stage,
    /// Until when a create of unknown outcome may still make a pod.
    uncertain_until: Option<Time>,
}

#[derive(Debug, Default, PartialEq)]
enum Stage {
    #[default]
    Unstarted,
    Running {
        pod: Uid,
        /// The pod's events that the volume has been told of.
        relayed: Vec<Uid>,
    },
    Failed {
        cause: String,
        retry_at: Time,
    },
    Scrubbed,
}

/// Stops the scrubbing of a volume that is no longer to be recycled. Says whether it has stopped.
pub fn call_off(snapshot: &Snapshot, recycling: &mut Recycling, plan: &mut Plan) -> bool {
    // The volume may have changed while the pod's create was under way.
    note_create(snapshot, recycling, plan);
    if let Some(pod) = own_pod(snapshot, recycling).filter(|pod| !pod.meta.is_deleting()) {
        plan.write(delete(pod, "its volume is no longer to be recycled"));
        return false;
    }
    *recycling = Recycling::default();
    true
}

fn own_pod<'a>(snapshot: &'a Snapshot, recycling: &Recycling) -> Option<&'a Ref<Pod>> {
    let Stage::Running { pod: uid, .. } = &recycling.stage else {
        return None;
    };
    let mut pods = snapshot.recycler_pods.iter();
    pods.find(|pod| pod.meta.uid() == uid)
}

/// Takes in how the create of the pod ended, if this plan follows one. Gives its error.
fn note_create(snapshot: &Snapshot, recycling: &mut Recycling, plan: &Plan) -> Option<String> {
    let outcome = plan.outcomes().iter().find(|it| it.verb == Verb::Create)?;
    let mut pods = snapshot.recycler_pods.iter();
    match (
        &outcome.result,
        pods.find(|it| it.meta.key() == outcome.key),
    ) {
        (Ok(()), Some(pod)) if !matches!(recycling.stage, Stage::Scrubbed) => {
            recycling.stage = Stage::Running {
                pod: pod.meta.uid().clone(),
                relayed: Vec::new(),
            };
        }
        (Err(error), _) if error.is_outcome_unknown() => {
            recycling.uncertain_until = Some(plan.now() + REQUEST_TIMEOUT);
        }
        _ => {}
    }
    outcome.failure().map(ToString::to_string)
}

fn delete(pod: &Ref<Pod>, reason: &str) -> Write {
    Delete::of(Pod::KIND, &pod.meta).because(reason)
}

/// One volume that is to be recycled.
pub struct Scrubbing<'a> {
    pub volume: &'a Ref<Volume>,
    pub snapshot: &'a Snapshot,
    pub scrubbers: &'a Scrubbers,
    pub options: &'a VolumeBinder,
}

impl Scrubbing<'_> {
    pub fn decide(&self, recycling: &mut Recycling, plan: &mut Plan) -> Result<(), DecodeError> {
        let Some(scrubber) = self.scrubbers.of(self.volume.plugin) else {
            let message = "No recycler plugin found for the volume!";
            fail(self.volume, FAILED, message, plan);
            return Ok(());
        };
        if let Some(error) = note_create(self.snapshot, recycling, plan) {
            let cause = format!("unexpected error creating recycler pod:  {error}");
            self.report(&cause, plan);
            return Ok(());
        }
        self.follow_pod(recycling, plan);

        let key = scrubber.pod_key(self.volume.meta.name());
        let mut pods = self.snapshot.recycler_pods.iter();
        let pod = pods.find(|pod| pod.meta.key() == key);
        match &recycling.stage {
            Stage::Running { .. } => {
                plan.wait(format!("the pod {key} to scrub it"), [(Pod::KIND, key)]);
            }
            Stage::Scrubbed => self.finish(pod, recycling.uncertain_until, plan)?,
            Stage::Unstarted => self.start(scrubber, pod, plan)?,
            Stage::Failed { cause, retry_at } => {
                self.report(cause, plan);
                if pod.is_some() || plan.now() >= *retry_at {
                    self.start(scrubber, pod, plan)?;
                } else {
                    plan.wait(format!("another try at recycling: {cause}"), []);
                    plan.wake_at(*retry_at);
                }
            }
        }
        Ok(())
    }

    /// Moves on from `Running` once the pod has ended.
    fn follow_pod(&self, recycling: &mut Recycling, plan: &mut Plan) {
        let pod = own_pod(self.snapshot, recycling);
        let Stage::Running { relayed, .. } = &mut recycling.stage else {
            return;
        };
        let cause = match pod.map(|pod| (pod, pod.phase)) {
            None => "recycler pod was deleted".into(),
            Some((_, Phase::Succeeded)) => {
                recycling.stage = Stage::Scrubbed;
                return;
            }
            Some((pod, Phase::Failed)) => match why_it_failed(pod, plan) {
                Some(cause) => cause,
                None => return,
            },
            Some((pod, _)) => {
                self.relay_events(pod, relayed, plan);
                return;
            }
        };
        // Upstream's first retry comes at once too, since it has just changed the volume's phase.
        let has_failed_before = self.volume.phase == volume::Phase::Failed;
        let pause = if has_failed_before {
            self.options.retry_period()
        } else {
            Duration::ZERO
        };
        recycling.stage = Stage::Failed {
            cause: format!("failed to recycle volume: {cause}"),
            retry_at: plan.now() + pause,
        };
    }

    /// Tells the volume of its pod's events, which is where a mount that fails shows.
    fn relay_events(&self, pod: &Ref<Pod>, relayed: &mut Vec<Uid>, plan: &mut Plan) {
        plan.wake_in(EVENT_PERIOD);
        if plan.is_follow_up() {
            return;
        }
        let read = Read::list(EVENT, pod.meta.namespace())
            .field("involvedObject.uid", &pod.meta.uid().to_string())
            .format(Format::Protobuf)
            .as_cache();
        let Some(answer) = plan.read(read) else {
            return;
        };
        for live in answer.objects().unwrap_or_default() {
            if !relayed.contains(live.meta.uid())
                && let Ok(event) = Event::decode(live.bytes())
            {
                relayed.push(live.meta.uid().clone());
                let message = format!("Recycler pod: {}", event.message);
                let mut notice = Notice::normal(self.volume, "RecyclerPod", message);
                notice.warning = event.kind == "Warning";
                plan.notice(notice);
            }
        }
    }

    /// Makes the pod, once the one that has its name is gone.
    fn start(
        &self,
        scrubber: &Scrubber,
        in_the_way: Option<&Ref<Pod>>,
        plan: &mut Plan,
    ) -> Result<(), DecodeError> {
        // With a new claim of the same name, the pods that name it use another volume.
        if !self.snapshot.users.is_empty() && !self.snapshot.has_namesake {
            self.wait_for_users(plan);
        } else if let Some(pod) = in_the_way {
            if !pod.meta.is_deleting() {
                plan.write(delete(pod, "recycling its volume starts again"));
            }
            let key = pod.meta.key();
            plan.wait(format!("the old pod {key} to go"), [(Pod::KIND, key)]);
        } else if confirm_release(self.volume, plan) {
            let reason = format!("the volume {} is to be recycled", self.volume.meta.name());
            let create = scrubber.pod(self.volume)?.because(reason);
            plan.write(create.destructive_if(true));
        }
        Ok(())
    }

    fn wait_for_users(&self, plan: &mut Plan) {
        let mut keys: Vec<_> = self.snapshot.users.iter().map(|it| it.meta.key()).collect();
        keys.sort();
        let names: Vec<_> = keys.iter().map(ToString::to_string).collect();
        let message = format!("Volume is used by pods: {}", names.join(","));
        plan.notice(Notice::normal(self.volume, FAILED, message));
        let pods = keys.into_iter().map(|key| (Pod::KIND, key));
        plan.wait("the pods that still use it to end", pods);
        plan.wake_in(self.options.retry_period());
    }

    /// Deletes the pod and frees the volume.
    fn finish(
        &self,
        pod: Option<&Ref<Pod>>,
        uncertain_until: Option<Time>,
        plan: &mut Plan,
    ) -> Result<(), DecodeError> {
        // A create that lands late would scrub the next claim's data. While the finished pod is
        // there, its name keeps such a create out.
        if let Some(deadline) = uncertain_until.max(plan.predecessor_deadline())
            && deadline > plan.now()
        {
            plan.wait("an earlier create of its recycler pod to time out", []);
            plan.wake_at(deadline);
            return Ok(());
        }
        let reason = "the volume has been scrubbed";
        let pod = pod.filter(|pod| !pod.meta.is_deleting());
        let recycled = Notice::normal(self.volume, "VolumeRecycled", "Volume recycled");
        let free = unbind(self.volume)?.because(reason).on_success(recycled);
        let writes = pod.map(|pod| delete(pod, reason)).into_iter().chain([free]);
        plan.write(Step::sequence(writes));
        Ok(())
    }

    fn report(&self, cause: &str, plan: &mut Plan) {
        if let Some(write) = failure(self.volume, FAILED, &format!("Recycle failed: {cause}")) {
            plan.status(write);
        }
    }
}

/// The pod's own message, which the cache does not keep. `None` until it has been read.
fn why_it_failed(pod: &Ref<Pod>, plan: &mut Plan) -> Option<String> {
    let answer = plan.read(Read::get(Pod::KIND, pod.meta.key()).format(Format::Protobuf))?;
    let live = answer.object().ok().flatten();
    let message = live.and_then(|pod| POD_MESSAGE.get(pod.bytes()).ok());
    Some(match message.filter(|message| !message.is_empty()) {
        Some(message) => message.to_string(),
        None => "pod failed, pod.Status.Message unknown".into(),
    })
}
