//! What one more member cluster costs, and that it is all given back.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use tokio::{sync::mpsc, time::sleep};
use trimtab_runtime::{
    Action, Client, Config, Failure, Key, Manager, Request,
    election::Election,
    kind,
    manager::{MemberState, Monitor, Options},
    multicluster::Clusters,
};
use trimtab_testenv::{ControlPlane, eventually};
use trimtab_world::Server;

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const MEMBERS: usize = 100;

/// Writes once in each reconcile, so that a member has both its connections.
async fn touch(request: Request, client: Client) -> Result<Action, Failure> {
    if request.namespace == "default" {
        let patch = kube::api::Patch::Merge(json!({"data": {"seen": "yes"}}));
        client.patch::<ConfigMap>(&request, &patch).await?;
    }
    Ok(Action::Done)
}

/// Runs a manager whose members each have one controller, of ConfigMaps.
async fn start(config: Config, options: Options) -> (Clusters, Monitor) {
    let mut manager = Manager::new(config, options).unwrap();
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let provider = move |clusters: Clusters| {
        sender.send(clusters).unwrap();
        async { Ok(()) }
    };
    manager.add_provider(provider, Default::default(), |member| {
        let controller = member.controller("touch").for_(kind::<ConfigMap>());
        controller.reconcile(touch);
        Ok(())
    });
    let monitor = manager.monitor();
    tokio::spawn(manager.run_until(std::future::pending()));
    (receiver.recv().await.unwrap(), monitor)
}

fn ready(monitor: &Monitor) -> usize {
    let members = monitor.members().into_iter();
    members.filter(|it| it.state == MemberState::Ready).count()
}

#[test]
fn removed_clusters_give_their_memory_back() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let management = Config::from_transport(Server::new().connect("operator"));
    let (clusters, monitor) = runtime.block_on(start(management, Options::default()));
    // Each server lives only as long as its member's connection.
    let add_and_remove = async |round: usize| {
        for index in 0..MEMBERS {
            let server = Server::new();
            let map = json!({"metadata": {"name": "a"}});
            server.create(MAPS, &map).unwrap();
            let config = Config::from_transport(server.connect("operator"));
            clusters.insert(&format!("cluster-{round}-{index}"), (), Ok(config));
        }
        sleep(Duration::from_secs(1)).await;
        assert_eq!(ready(&monitor), MEMBERS);
        monitor.metrics();
        clusters.retain(|_| false);
        sleep(Duration::from_secs(1)).await;
        monitor.metrics();
    };

    // The first round also pays for what a process sets up once.
    runtime.block_on(add_and_remove(0));
    let second = allocation_counter::measure(|| runtime.block_on(add_and_remove(1)));

    // The process's hash tables may still grow, but anything kept for each cluster would be 100
    // allocations.
    println!("{second:?}");
    assert!(second.count_current < 50);
    assert!(second.bytes_current < second.bytes_max as i64 / 20);
}

/// The figures of this process, and its requests in each minute at rest.
async fn figures(monitor: &Monitor) -> [(&'static str, f64); 6] {
    let requests = || {
        let mut sums = [0.0; 2];
        for line in monitor.metrics().lines() {
            if let Some(rest) = line.strip_prefix("rest_client_requests_total") {
                let count: f64 = rest.rsplit(' ').next().unwrap().parse().unwrap();
                sums[usize::from(rest.contains("cluster="))] += count;
            }
        }
        sums
    };
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let memory = status.lines().find_map(|it| it.strip_prefix("RssAnon:"));
    let memory = memory.unwrap().trim().trim_end_matches(" kB");
    let before = requests();
    sleep(Duration::from_secs(60)).await;
    let after = requests();

    let files = std::fs::read_dir("/proc/self/fd").unwrap();
    let files = files.filter_map(|file| std::fs::read_link(file.ok()?.path()).ok());
    let sockets = files.filter(|it| it.to_string_lossy().starts_with("socket:"));
    let tasks = tokio::runtime::Handle::current()
        .metrics()
        .num_alive_tasks();
    [
        ("KiB of private memory", memory.parse().unwrap()),
        ("tasks", tasks as f64),
        ("connections", sockets.count() as f64),
        ("lines of metrics", monitor.metrics().lines().count() as f64),
        ("requests a minute to the management", after[0] - before[0]),
        ("requests a minute to the member", after[1] - before[1]),
    ]
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "long: counts the requests of two minutes, and must run alone"]
async fn long_the_cost_of_one_more_cluster() {
    let plane = ControlPlane::builder().start().await.unwrap();
    let map = json!({"metadata": {"name": "a"}});
    plane.client().create(MAPS, &map).await.unwrap();
    let config = plane.config().await.unwrap();
    let mut options = Options::default();
    options.election = Some(Election::new(Key::new("default", "fleet")));
    let (clusters, monitor) = start(config.clone(), options).await;

    let mut measured = Vec::new();
    for members in [10, 10 + MEMBERS] {
        for index in 0..members {
            clusters.insert(&format!("cluster-{index}"), (), Ok(config.clone()));
        }
        let count = || async { Ok::<_, String>(ready(&monitor)) };
        let all_are_ready = eventually("all are ready").within(Duration::from_secs(120));
        all_are_ready.until(count, |count| *count == members).await;
        sleep(Duration::from_secs(5)).await;
        measured.push(figures(&monitor).await);
    }

    for ((what, few), (_, many)) in measured[0].into_iter().zip(measured[1]) {
        let each = (many - few) / MEMBERS as f64;
        println!("{each:8.1} {what}");
        let limit = match what {
            "KiB of private memory" => 1024.0,
            "connections" => 2.5,
            "requests a minute to the member" => 1.0,
            _ => continue,
        };
        assert!(each < limit, "{what}");
    }
}
