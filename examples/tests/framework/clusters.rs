//! Member clusters that come and go, on three real control planes.

use std::{
    cell::OnceCell,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use trimtab_runtime::{
    cache::Selection,
    cluster,
    election::Election,
    manager::{MemberState, Monitor},
    multicluster::{Folder, Provider, Secrets},
    serve::Server,
};

use crate::support::*;

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const SECRETS: &str = "/api/v1/namespaces/default/secrets";

/// Writes into each ConfigMap which cluster this is, and who the server takes the operator for.
async fn stamp(request: Request, client: Client) -> Result<Action, Failure> {
    let Some(map) = client.get::<ConfigMap>(&request).await? else {
        return Ok(Action::Done);
    };
    let reviews = kube::Api::<SelfSubjectReview>::all(client.kube());
    let review = reviews
        .create(&Default::default(), &Default::default())
        .await?;
    let user = json!(review)["status"]["userInfo"]["username"].take();
    let stamp = format!("{} in {}", user.as_str().unwrap(), client.cluster_name());
    let data = [("stamp".into(), stamp)].into();
    client.modify(&map, |map| map.data = Some(data)).await?;
    Ok(Action::Done)
}

fn add_members(manager: &mut Manager, provider: impl Provider) {
    let mut options = cluster::Options::default();
    let default = Selection::all().namespaces(["default"]);
    options.cache = options.cache.select_by_default(default);
    manager.add_provider(provider, options, |member| {
        let controller = member.controller("stamper").for_(kind::<ConfigMap>());
        controller.reconcile(stamp);
        Ok(())
    });
}

fn elected() -> Options {
    let mut election = Election::new(Key::new("default", "fleet"));
    election.lease_duration = Duration::from_secs(3600);
    election.renew_deadline = Duration::from_secs(60);
    election.retry_period = Duration::from_millis(500);
    let mut options = Options::default();
    options.election = Some(election);
    options
}

/// A control plane, which the operator reaches through a relay that counts its connections.
struct Member {
    name: &'static str,
    plane: ControlPlane,
    relay: String,
    connections: Arc<AtomicUsize>,
}

impl Member {
    async fn start(name: &'static str) -> Self {
        let plane = ControlPlane::builder().start().await.unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = format!("https://{}", listener.local_addr().unwrap());
        let connections = Arc::default();
        let server = plane.url().replace("https://", "");
        tokio::spawn(relay_to(server, listener, Arc::clone(&connections)));
        Self {
            name,
            plane,
            relay,
            connections,
        }
    }

    fn kubeconfig(&self, user: &str) -> Value {
        let path = self.plane.kubeconfig_for(user, &["system:masters"]);
        let text = std::fs::read(path.unwrap()).unwrap();
        let mut kubeconfig: Value = serde_json::from_slice(&text).unwrap();
        kubeconfig["clusters"][0]["cluster"]["server"] = self.relay.as_str().into();
        kubeconfig
    }

    async fn assert_reconciled_by(&self, user: &str) {
        let client = self.plane.client();
        let map = json!({"metadata": {"generateName": "map-"}});
        let map = client.create(MAPS, &map).await.unwrap();
        let path = format!("{MAPS}/{}", map["metadata"]["name"].as_str().unwrap());
        let stamp = format!("{user} in {}", self.name);
        let is_stamped = |map: &Value| map["data"]["stamp"] == *stamp;
        eventually(&stamp)
            .until(|| client.get(&path), is_stamped)
            .await;
    }

    async fn wait_for_connections(&self, count: usize) {
        let what = format!("{} has {count} connections", self.name);
        let open = || self.connections.load(Ordering::SeqCst);
        until(&what, open, |open| *open == count).await;
    }
}

async fn relay_to(server: String, listener: TcpListener, connections: Arc<AtomicUsize>) {
    while let Ok((mut near, _)) = listener.accept().await {
        let Ok(mut far) = TcpStream::connect(&server).await else {
            continue;
        };
        let connections = connections.clone();
        tokio::spawn(async move {
            connections.fetch_add(1, Ordering::SeqCst);
            let _ = tokio::io::copy_bidirectional(&mut near, &mut far).await;
            connections.fetch_sub(1, Ordering::SeqCst);
        });
    }
}

async fn put_secret(management: &ControlPlane, name: &str, kubeconfig: &Value) {
    let labels = json!({"sigs.k8s.io/multicluster-runtime-kubeconfig": "true"});
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": "default", "name": name, "labels": labels},
        "stringData": {"kubeconfig": kubeconfig.to_string()},
    });
    management.client().apply(&secret).await.unwrap();
}

async fn wait_until_ready(monitor: &Monitor, count: usize) {
    let states = || {
        let members = monitor.members().into_iter();
        Vec::from_iter(members.map(|it| format!("{:?}", it.state)))
    };
    let are_ready = |states: &Vec<String>| {
        let held = states.iter().filter(|it| it.contains("Ready"));
        held.eq(std::iter::repeat_n("Ready", count))
    };
    until(&format!("it has {count} clusters"), states, are_ready).await;
}

async fn wait_for_status(address: &str, path: &str, code: &str) {
    let get = || async {
        let mut stream = TcpStream::connect(address).await?;
        let request = format!("GET {path} HTTP/1.0\r\n\r\n");
        stream.write_all(request.as_bytes()).await?;
        let mut response = String::new();
        stream.read_to_string(&mut response).await?;
        Ok::<_, std::io::Error>(response)
    };
    let has_code = |response: &String| response.split(' ').nth(1) == Some(code);
    eventually(format!("{path} gives {code}"))
        .until(get, has_code)
        .await;
}

/// The first member is also the management cluster.
struct Fleet<'a> {
    members: &'a [Member; 3],
    /// Of the replica that runs throughout.
    monitor: Monitor,
    address: String,
}

impl Fleet<'_> {
    fn management(&self) -> &ControlPlane {
        &self.members[0].plane
    }

    async fn secrets_add_clusters_but_run_no_program(&self) {
        let trace = self.management().dir().join("the-plugin-ran");
        let mut with_plugin = self.members[0].kubeconfig("nobody");
        with_plugin["users"][0]["user"] = json!({"exec": {
            "apiVersion": "client.authentication.k8s.io/v1beta1",
            "command": "touch",
            "args": [trace],
        }});
        put_secret(self.management(), "a-plugin", &with_plugin).await;
        for member in self.members {
            put_secret(self.management(), member.name, &member.kubeconfig("old")).await;
        }

        for member in self.members {
            member.assert_reconciled_by("old").await;
        }
        let refused = self.monitor.members().remove(0);
        assert_eq!(refused.state, MemberState::Invalid);
        assert!(refused.config_error.unwrap().contains("may not have exec"));
        assert!(!trace.exists());
        wait_for_status(&self.address, "/readyz/clusters/east", "200").await;
        wait_for_status(&self.address, "/debug/journal?cluster=east", "200").await;
    }

    async fn a_second_replica_gets_its_share_and_hands_it_back(&self) {
        let config = self.management().config().await.unwrap();
        let mut manager = Manager::new(config, elected()).unwrap();
        add_members(&mut manager, Secrets::new("default"));
        let monitor = manager.monitor();
        let second = Running::manager(manager);

        wait_until_ready(&monitor, 1).await;
        wait_until_ready(&self.monitor, 2).await;
        for member in self.members {
            member.assert_reconciled_by("old").await;
        }
        second.stop().await.unwrap();
        wait_until_ready(&self.monitor, 3).await;
    }

    async fn new_credentials_are_used(&self) {
        let east = &self.members[1];
        put_secret(self.management(), "east", &east.kubeconfig("new")).await;
        east.assert_reconciled_by("new").await;
    }

    async fn a_dead_cluster_stops_no_other(&self) {
        self.members[2].plane.stop_api_server();
        wait_for_status(&self.address, "/readyz/clusters/west", "500").await;
        wait_for_status(&self.address, "/readyz", "200").await;
        self.members[0].assert_reconciled_by("old").await;
    }

    async fn a_removed_cluster_leaves_no_connection_or_series(&self) {
        let east = &self.members[1];
        east.wait_for_connections(2).await;
        assert!(self.monitor.metrics().contains("cluster=\"east\""));

        let path = format!("{SECRETS}/east");
        let client = self.management().client();
        client.delete(&path, &json!({})).await.unwrap();

        east.wait_for_connections(0).await;
        let is_gone = |page: &String| !page.contains("cluster=\"east\"");
        until("its series go", || self.monitor.metrics(), is_gone).await;
        wait_for_status(&self.address, "/readyz/clusters/east", "404").await;
    }

    async fn a_folder_adds_and_removes_a_cluster(&self) {
        let east = &self.members[1];
        let folder = east.plane.dir().join("members");
        std::fs::create_dir(&folder).unwrap();
        let config = self.management().config().await.unwrap();
        let mut manager = Manager::new(config, Options::default()).unwrap();
        add_members(&mut manager, Folder::new(&folder));
        let _operator = Running::manager(manager);

        let file = folder.join("east.yaml");
        std::fs::write(&file, east.kubeconfig("filed").to_string()).unwrap();
        east.assert_reconciled_by("filed").await;
        std::fs::remove_file(file).unwrap();
        east.wait_for_connections(0).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow: starts three control planes"]
async fn slow_three_clusters_come_and_go_under_the_generated_role() {
    let members = tokio::join!(
        Member::start("home"),
        Member::start("east"),
        Member::start("west")
    );
    let members = <[Member; 3]>::from(members);
    let fleet = OnceCell::new();
    let set_up = |manager: &mut Manager| {
        add_members(manager, Secrets::new("default"));
        let monitor = manager.monitor();
        let server = Server::bind("127.0.0.1:0")?;
        let address = server.address().to_string();
        manager.add("probes", server.health(&monitor).journal(&monitor));
        fleet.get_or_init(|| Fleet {
            members: &members,
            monitor,
            address,
        });
        Ok(())
    };
    let story = async {
        let fleet = fleet.get().unwrap();
        fleet.secrets_add_clusters_but_run_no_program().await;
        fleet
            .a_second_replica_gets_its_share_and_hands_it_back()
            .await;
        fleet.new_credentials_are_used().await;
        fleet
            .a_removed_cluster_leaves_no_connection_or_series()
            .await;
        fleet.a_folder_adds_and_removes_a_cluster().await;
        fleet.a_dead_cluster_stops_no_other().await;
        Ok(())
    };

    let unused = members[0].plane.run_under_role(elected(), set_up, story);
    assert_eq!(unused.await.unwrap(), [""; 0]);
}
