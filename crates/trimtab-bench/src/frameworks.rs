//! One controller written in four ways. It caches every pod, and reconciles each twenty times by
//! asking for a requeue. A reconcile reads its pod from the cache and writes nothing, so the
//! framework is all that is measured.

use std::{
    collections::HashMap,
    process::Command,
    sync::{Arc, Mutex, OnceLock},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_runtime::{WatchStreamExt, controller, reflector, watcher};
use trimtab_runtime::{Action, Client, Config, Manager, Request, kind, view::Typed};

use crate::{cluster::Cluster, pod_view::PodView, step, usage};

const ROUNDS: u32 = 20;
const WORKERS: u16 = 4;

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Framework {
    /// kube-rs, with `Pod` less its managed fields
    KubeRs,
    /// trimtab-runtime, with the same
    Whole,
    /// trimtab-runtime, with a view that names its fields
    Named,
    /// trimtab-runtime, with the built-in controllers' view
    View,
}

pub async fn compare(cluster: &Cluster) -> Result<String> {
    let mut table =
        "\n| Framework | Peak memory | Time to sync | CPU to sync | Reconciles a second |\n"
            .to_owned();
    table += "| --- | ---: | ---: | ---: | ---: |\n";
    for framework in Framework::value_variants()
        .iter()
        .filter_map(ValueEnum::to_possible_value)
    {
        let name = framework
            .get_help()
            .map(ToString::to_string)
            .unwrap_or_default();
        let _step = step(&name, 0);
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(["--framework", framework.get_name()])
            .env("KUBECONFIG", cluster.plane.kubeconfig());
        let process = cluster.plane.spawn("framework", &mut command)?;
        ensure!(
            process.wait(Duration::from_secs(3600)).await?.success(),
            "{name}: {}",
            process.log_tail(10)
        );
        table += &format!("| {name} | {} |\n", process.log_tail(1).trim());
    }
    Ok(table)
}

struct Reconciles {
    start: Instant,
    /// The time and the CPU at the first reconcile.
    synced: OnceLock<(Instant, f64)>,
    /// The reconciles by pod, and how many pods have had all of theirs.
    counts: Mutex<(HashMap<String, u32>, usize)>,
}

impl Reconciles {
    /// Says whether the pod is due again. After the last reconcile of all, it prints the figures
    /// and exits.
    fn count(&self, pod: &str, pods: impl Fn() -> usize) -> bool {
        let usage = || usage::of(std::process::id()).expect("this process runs");
        let (synced, cpu) = *self.synced.get_or_init(|| (Instant::now(), usage().cpu));
        let (counts, finished) = &mut *self.counts.lock().expect("no reconcile panics");
        let count = *counts
            .entry(pod.into())
            .and_modify(|count| *count += 1)
            .or_insert(1);
        *finished += usize::from(count == ROUNDS);
        if *finished == counts.len() && *finished >= pods() {
            let rate = counts.values().sum::<u32>() as f64 / synced.elapsed().as_secs_f64();
            let time = (synced - self.start).as_secs_f64();
            println!(
                "{:.1} MiB | {time:.2} s | {cpu:.2} s | {rate:.0}",
                usage().peak_memory
            );
            std::process::exit(0);
        }
        count < ROUNDS
    }
}

pub async fn contend(framework: Framework) -> Result<()> {
    let reconciles = Arc::new(Reconciles {
        start: Instant::now(),
        synced: OnceLock::new(),
        counts: Mutex::default(),
    });
    match framework {
        Framework::KubeRs => kube_rs(reconciles).await,
        Framework::Whole => ours::<Pod>(reconciles).await,
        Framework::Named => ours::<PodView>(reconciles).await,
        Framework::View => ours::<trimtab_controllers::views::pod::Pod>(reconciles).await,
    }
}

async fn kube_rs(reconciles: Arc<Reconciles>) -> Result<()> {
    let (store, writer) = reflector::store::<Pod>();
    let pods = watcher(
        kube::Api::all(kube::Client::try_default().await?),
        watcher::Config::default(),
    );
    let pods = pods
        .modify(|pod: &mut Pod| pod.managed_fields_mut().clear())
        .reflect(writer)
        .applied_objects();
    let cached = store.clone();
    let reconcile = move |pod: Arc<Pod>, reconciles: Arc<Reconciles>| {
        let again = reconciles.count(&pod.name_any(), || cached.len());
        let action = if again {
            controller::Action::requeue(Duration::ZERO)
        } else {
            controller::Action::await_change()
        };
        std::future::ready(Ok::<_, std::convert::Infallible>(action))
    };
    let run = kube_runtime::applier(
        move |pod, reconciles| Box::pin(reconcile(pod, reconciles)),
        |_, _, _| controller::Action::await_change(),
        reconciles,
        store,
        controller::trigger_self(pods, ()),
        controller::Config::default().concurrency(WORKERS),
    );
    run.for_each(async |_| {}).await;
    Ok(())
}

async fn ours<V: Typed>(reconciles: Arc<Reconciles>) -> Result<()> {
    let mut manager = Manager::new(Config::infer().await?, Default::default())?;
    let cached = manager.cluster().cache().informer::<V>();
    let reconcile = move |request: Request, client: Client| {
        let reconciles = reconciles.clone();
        let cached = cached.clone();
        async move {
            let again = client
                .get::<V>(&request)
                .await?
                .is_some_and(|pod| reconciles.count(pod.meta.name(), || cached.len()));
            Ok(if again {
                Action::RequeueAfter(Duration::ZERO)
            } else {
                Action::Done
            })
        }
    };
    manager
        .controller("pods")
        .for_(kind::<V>())
        .workers(WORKERS.into())
        .reconcile(reconcile);
    Ok(manager.run().await?)
}
