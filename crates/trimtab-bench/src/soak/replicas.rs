//! Two replicas. The first runs throughout, so that its memory tells something; the other is killed
//! again and again.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use tokio::time::sleep;
use trimtab_testenv::{ControlPlane, Signal};

use super::faults::Link;
use super::log;
use crate::manager::{Contender, Manager};

const LEASE: &str =
    "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager";

pub struct Replicas<'a> {
    plane: &'a ControlPlane,
    contender: &'a Contender,
    pub long_lived: Manager,
    other: RefCell<Option<Manager>>,
    /// The long-lived replica's, and the other's.
    pub links: [Link; 2],
    kills: Cell<u32>,
    stops: Cell<u32>,
}

/// In MiB.
#[derive(Default)]
pub struct Memory {
    resident: f64,
    /// Without the program's own file, whose pages the kernel takes back as it likes, which would
    /// hide growth.
    pub own: f64,
}

impl std::fmt::Display for Memory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "RSS {:.1} MiB ({:.1} anonymous)",
            self.resident, self.own
        )
    }
}

async fn launch(plane: &ControlPlane, contender: &Contender, link: &Link) -> Result<Manager> {
    let kubeconfig = format!(
        "--kubeconfig={}",
        link.proxy.kubeconfig(plane.manager_kubeconfig())?.display()
    );
    // Sixteen ranges, so that each is soon given out again.
    let flags = [
        &kubeconfig,
        "--leader-elect=true",
        "--allocate-node-cidrs=true",
        "--cluster-cidr=10.244.0.0/20",
    ];
    contender.start(plane, &flags).await
}

/// Only a leader keeps writing to the Lease.
async fn until_it_leads(link: &Link) -> Result<()> {
    let writes = || link.state.lock().lease_writes;
    let before = writes();
    for _ in 0..300 {
        sleep(Duration::from_secs(1)).await;
        if writes() >= before + 3 {
            return Ok(());
        }
    }
    bail!("a replica did not take the Lease within 5 minutes")
}

impl<'a> Replicas<'a> {
    pub async fn start(plane: &'a ControlPlane, contender: &'a Contender) -> Result<Self> {
        let links = [Link::start(plane).await?, Link::start(plane).await?];
        let long_lived = launch(plane, contender, &links[0]).await?;
        long_lived.achieve(until_it_leads(&links[0])).await?;
        let other = RefCell::new(Some(launch(plane, contender, &links[1]).await?));
        Ok(Self {
            plane,
            contender,
            long_lived,
            other,
            links,
            kills: 0.into(),
            stops: 0.into(),
        })
    }

    /// The long-lived replica's.
    pub fn memory(&self) -> Result<Memory> {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.long_lived.process.id()))?;
        let own = status
            .lines()
            .find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());
        let own = own
            .context("the long-lived replica has ended")?
            .parse::<f64>()?
            / 1024.0;
        Ok(Memory {
            resident: self.long_lived.usage()?.memory,
            own,
        })
    }

    pub fn writes(&self) -> u64 {
        self.links.iter().map(|link| link.state.lock().writes).sum()
    }

    pub async fn fail_over(&self, mut rng: Rng) -> Result<()> {
        for (signal, count) in [
            (Signal::Kill, &self.kills),
            (Signal::Terminate, &self.stops),
        ]
        .into_iter()
        .cycle()
        {
            sleep(Duration::from_secs(rng.u64(30..180))).await;
            log("The long-lived replica cannot renew the Lease");
            self.links[0].state.lock().lease_blocked = true;
            until_it_leads(&self.links[1]).await?;
            sleep(Duration::from_secs(rng.u64(5..40))).await;
            self.links[0].state.lock().lease_blocked = false;
            log(format_args!("{signal:?} for the other, which leads"));
            if let Some(other) = self.other.take() {
                other.process.signal(signal);
                other.process.wait(Duration::from_secs(90)).await?;
            }
            count.set(count.get() + 1);
            until_it_leads(&self.links[0]).await?;
            self.other.replace(Some(
                launch(self.plane, self.contender, &self.links[1]).await?,
            ));
        }
        Ok(())
    }

    pub async fn summary(&self) -> Result<String> {
        let changes = &self.plane.client().get(LEASE).await?["spec"]["leaseTransitions"];
        Ok(format!(
            "{changes} changes of leader, {} by SIGKILL and {} by SIGTERM",
            self.kills.get(),
            self.stops.get()
        ))
    }
}
