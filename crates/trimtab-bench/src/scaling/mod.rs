//! What one event costs trimtab at a small size of the object that it concerns, and at ten times
//! that size.

mod subjects;

use std::{
    fmt::Write,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use self::subjects::{Event, Subject};
use crate::{
    Args,
    manager::Manager,
    served::{Program, World, timed, until},
    usage,
};

const FACTOR: usize = 10;
const NODES: usize = 40;
/// A pause in the writes, after the last that was expected.
const QUIET: Duration = Duration::from_secs(1);
/// For how long the cost of doing nothing is observed.
const IDLE: Duration = Duration::from_secs(2);
/// trimtab is done with an event once it has used less than `RESTING_CPU` in one `PAUSE`.
const PAUSE: Duration = Duration::from_millis(10);
const RESTING_CPU: Duration = Duration::from_micros(300);
const MOST_PAUSES: usize = 100;

/// One row of the table: its name, and the events. Each happens to many pods before the next does,
/// so that a status that is held back still has to change.
type Row = (&'static str, &'static [Event]);

const READINESS: &[Event] = &[Event::TurnsUnready, Event::TurnsReady];
const CHURN: &[Event] = &[Event::IsCreated, Event::IsDeleted];
const CASES: [(Subject, &[Row]); 5] = [
    (
        Subject::Service,
        &[("Service: a pod's readiness", READINESS)],
    ),
    (
        Subject::Job,
        &[
            ("Indexed Job: a pod's readiness", READINESS),
            (
                "Indexed Job: a pod succeeds and is replaced",
                &[Event::Succeeds],
            ),
        ],
    ),
    (
        Subject::StatefulSet,
        &[("StatefulSet: a pod's readiness", READINESS)],
    ),
    (
        Subject::Quota,
        &[("One quota, many pods: a pod comes or goes", CHURN)],
    ),
    (
        Subject::Quotas,
        &[("Many quotas: a pod comes or goes", CHURN)],
    ),
];

/// Of one event.
struct Cost {
    milliseconds: f64,
    writes: f64,
}

pub async fn measure(args: &Args) -> Result<String> {
    let program = Program::of(args)?;
    let (pods, events) = if args.quick { (30, 20) } else { (400, 200) };
    let mut table = format!(
        "\ntrimtab on an in-memory server: the mean of {events} events, less its cost at rest. \
         The target is a ratio of 1.5.\n\n\
         | One event | Sizes | CPU, small | CPU, large | Ratio | Writes, small | Writes, large |\n\
         | --- | ---: | ---: | ---: | ---: | ---: | ---: |\n"
    );
    for (subject, rows) in CASES {
        let small = if subject == Subject::Quotas {
            pods / FACTOR
        } else {
            pods
        };
        let large = small * FACTOR;
        // Side by side, since both mostly wait, and so that a busy machine slows both alike.
        let prepare = |size| Trial::prepare(&program, subject, size);
        let prepared = async { tokio::try_join!(prepare(small), prepare(large)) };
        let trials = timed(&format!("Preparing the {subject:?}"), prepared).await?;
        for (name, kinds) in rows {
            let costs = async {
                tokio::try_join!(trials.0.cost(kinds, events), trials.1.cost(kinds, events))
            };
            let (low, high) = timed(name, costs).await?;
            writeln!(
                table,
                "| {name} | {small}, {large} | {:.3} ms | {:.3} ms | {:.2} | {:.2} | {:.2} |",
                low.milliseconds,
                high.milliseconds,
                high.milliseconds / low.milliseconds,
                low.writes,
                high.writes
            )?;
        }
    }
    Ok(table)
}

/// One subject at one size, with a world and a trimtab of its own.
struct Trial {
    manager: Manager,
    world: World,
    subject: Subject,
    pods: usize,
}

impl Trial {
    async fn prepare(program: &Program, subject: Subject, size: usize) -> Result<Self> {
        let world = World::start(NODES).await?;
        subject.create(&world, size)?;
        if subject == Subject::Service {
            // Or each pod that starts would cost the world a write of the whole Endpoints.
            until("the pods run", || {
                let pods = world.server.objects("pods");
                Ok(pods.iter().all(|pod| pod["status"]["phase"] == "Running"))
            })
            .await?;
        }
        let trial = Self {
            manager: world.run(program, false)?,
            world,
            subject,
            pods: subject.pods(size),
        };
        trial.manager.achieve(trial.reports(trial.pods, 0)).await?;
        Ok(trial)
    }

    /// Waits for the status that trimtab owes, so that doing nothing cannot score.
    async fn reports(&self, pods: usize, succeeded: usize) -> Result<()> {
        let Self { subject, world, .. } = self;
        let what = format!("the {subject:?} reports {pods} pods, and {succeeded} that succeeded");
        until(&what, || {
            Ok(subject.reported_pods(&world.server) == Some(pods)
                && subjects::succeeded(&world.server) == succeeded)
        })
        .await
    }

    async fn cost(&self, kinds: &[Event], events: usize) -> Result<Cost> {
        let measured = async {
            self.world.quiet(QUIET).await?;
            let idle = self.idle_share().await?;
            let start = Instant::now();
            let before = self.cpu()?;
            self.cause(kinds, events / kinds.len()).await?;
            self.world.quiet(QUIET).await?;
            let used = self.cpu()?.saturating_sub(before).as_secs_f64();
            let seconds = used - idle * start.elapsed().as_secs_f64();
            let requests = self.world.requests_since(start);
            let writes = requests.iter().filter(|it| it.is_write()).count();
            Ok(Cost {
                milliseconds: 1000.0 * seconds / events as f64,
                writes: writes as f64 / events as f64,
            })
        };
        self.manager.achieve(measured).await
    }

    /// The share of a core that trimtab takes while nothing happens. It is the lower of two
    /// samples, since a rare burst in one would be subtracted many times over.
    async fn idle_share(&self) -> Result<f64> {
        let mut share = f64::MAX;
        for _ in 0..2 {
            let start = Instant::now();
            let used = self.cpu_during(IDLE / 2).await?;
            share = share.min(used.div_duration_f64(start.elapsed()));
        }
        Ok(share)
    }

    /// Lets each kind of event happen to `count` pods, which are spread evenly over all.
    async fn cause(&self, kinds: &[Event], count: usize) -> Result<()> {
        let all = self.world.server.objects("pods");
        let mut pods = self.pods;
        let mut succeeded = 0;
        for &event in kinds {
            for serial in 0..count {
                let pod = all.get(serial * all.len() / count);
                let pod = pod.context("the subject has no pods")?;
                event.happen(&self.world, pod.name(), serial).await?;
                self.finish_event().await?;
                pods = pods.saturating_add_signed(event.change());
                succeeded += usize::from(event == Event::Succeeds);
            }
            self.reports(pods, succeeded).await?;
        }
        Ok(())
    }

    /// Waits until trimtab rests, or a slow one would handle several events at the cost of one.
    async fn finish_event(&self) -> Result<()> {
        sleep(PAUSE).await;
        for _ in 0..MOST_PAUSES {
            if self.cpu_during(PAUSE).await? < RESTING_CPU {
                break;
            }
        }
        Ok(())
    }

    async fn cpu_during(&self, time: Duration) -> Result<Duration> {
        let before = self.cpu()?;
        sleep(time).await;
        Ok(self.cpu()?.saturating_sub(before))
    }

    /// Never from clock ticks, of which one is more than an event costs.
    fn cpu(&self) -> Result<Duration> {
        let seconds = usage::cpu_of_threads(self.manager.process.id());
        ensure!(seconds > 0.0, "cannot read trimtab's /proc/PID/schedstat");
        Ok(Duration::from_secs_f64(seconds))
    }
}
