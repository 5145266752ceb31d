//! Replicas share and renew a certificate, on the in-memory server.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::api::core::v1::ConfigMap;
use rustls::pki_types::{ServerName, UnixTime};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use trimtab_api::Time;
use trimtab_world::{Connection, Fault, Server, simulate};

use super::*;
use crate::{
    Config,
    manager::Monitor,
    pki::Trust,
    test_cluster::pass,
    webhook::{Admission, Verdict},
};

const SECRET_FOLDER: &str = "/api/v1/namespaces/system/secrets";
const SECRET: &str = "/api/v1/namespaces/system/secrets/certificate";
const CONFIGURATIONS: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
const HOUR: Duration = Duration::from_secs(3600);

fn webhooks() -> Webhooks {
    Webhooks::new().validating(async |_: Admission<ConfigMap>| Verdict::allow())
}

fn rotator(service: &str) -> CertificateRotator {
    let endpoint = Endpoint::service("system", service, 443);
    CertificateRotator::new(Key::new("system", "certificate"), "hello", &endpoint).validity(HOUR)
}

fn manifest() -> Value {
    let endpoint = Endpoint::service("system", "hello", 443);
    webhooks().configurations("hello", &endpoint).remove(0)
}

struct World(Server);

impl World {
    /// With the webhook's configuration.
    fn new() -> Self {
        let server = Server::permissive();
        server.create(CONFIGURATIONS, &manifest()).unwrap();
        Self(server)
    }

    fn start(&self, rotator: CertificateRotator) -> Replica {
        let connection = self.0.connect("replica");
        let config = Config::from_transport(connection.clone());
        let mut manager = Manager::new(config, Default::default()).unwrap();
        let certificate = rotator.add_to(&mut manager, &webhooks()).unwrap();
        let monitor = manager.monitor();
        let mut task = JoinSet::new();
        task.spawn(manager.run_until(std::future::pending()));
        Replica {
            connection,
            certificate,
            monitor,
            _task: task,
        }
    }

    fn configuration(&self) -> Value {
        self.0.get(&format!("{CONFIGURATIONS}/hello")).unwrap()
    }

    fn change_configuration(&self, patch: &Value) {
        let path = format!("{CONFIGURATIONS}/hello");
        self.0.patch(&path, patch).unwrap();
    }

    fn bundle(&self) -> String {
        let bundle = &self.configuration()["webhooks"][0]["clientConfig"]["caBundle"];
        String::from_utf8(
            STANDARD
                .decode(bundle.as_str().unwrap_or_default())
                .unwrap(),
        )
        .unwrap()
    }

    /// Lets minutes pass in which no call may fail, even from an API server that is half a minute
    /// behind. Gives the number of certificates that were served.
    async fn serve_for(&self, minutes: u32, replicas: &[Replica]) -> usize {
        let mut served = BTreeSet::new();
        // Verifying is slow, and readiness tells of an expiry.
        let mut verified = BTreeSet::new();
        for _ in 0..2 * minutes {
            let earlier = self.bundle();
            pass(30).await;
            for replica in replicas {
                for bundle in [earlier.clone(), self.bundle()] {
                    let is_known = !verified.insert((replica.served(), bundle.clone()));
                    assert!(is_known || replica.is_trusted_by(&bundle));
                }
                assert_eq!(replica.unreadiness(), None);
                served.insert(replica.served());
            }
        }
        served.len()
    }
}

struct Replica {
    connection: Connection,
    certificate: Certificate,
    monitor: Monitor,
    _task: JoinSet<Result<()>>,
}

impl Replica {
    fn served(&self) -> Vec<u8> {
        self.certificate.current().cert[0].to_vec()
    }

    fn is_trusted_by(&self, bundle: &str) -> bool {
        let name = ServerName::try_from("hello.system.svc").unwrap();
        let now = UnixTime::since_unix_epoch(Time::now().since(Time::from_unix(0)));
        let certificate = self.served().into();
        Trust::from_pem(bundle.as_bytes())
            .is_ok_and(|trust| trust.verify_server(&certificate, &[], &name, now).is_ok())
    }

    fn unreadiness(&self) -> Option<String> {
        let mut checks = self.monitor.readiness().into_iter();
        checks.find_map(|check| check.failure)
    }
}

#[test]
fn replicas_that_start_together_agree_on_one_certificate_and_fall_silent() {
    for seed in 1..=3 {
        simulate(seed, async {
            let world = World::new();
            let replicas = [(); 3].map(|()| world.start(rotator("hello")));
            assert!(replicas[0].unreadiness().is_some());
            pass(5).await;
            let version = world.0.version();
            assert_eq!(world.serve_for(5, &replicas).await, 1);
            assert_eq!(world.0.version(), version);
        });
    }
}

#[test]
fn no_call_fails_over_two_renewals_even_if_requests_do() {
    for seed in 1..=2 {
        simulate(seed, async {
            let world = World::new();
            let replicas = [(); 2].map(|()| world.start(rotator("hello")));
            pass(5).await;
            for replica in &replicas {
                replica.connection.script(|_| match fastrand::u8(..12) {
                    0 => Some(Fault::Refuse(500)),
                    1 => Some(Fault::LoseReply),
                    2 => Some(Fault::LandLate(Duration::from_secs(20))),
                    _ => None,
                });
            }
            assert_eq!(world.serve_for(105, &replicas).await, 3);
            assert_eq!(world.bundle().matches("BEGIN").count(), 1);
        });
    }
}

#[test]
fn a_deleted_secret_is_replaced_without_a_failed_call_and_its_key_loses_trust() {
    simulate(1, async {
        let world = World::new();
        let replicas = [(); 2].map(|()| world.start(rotator("hello")));
        pass(5).await;
        let old_bundle = world.bundle();
        world.0.delete(SECRET, &Value::Null).unwrap();
        assert_eq!(world.serve_for(16, &replicas).await, 2);
        assert!(!world.bundle().contains(&old_bundle));
    });
}

#[test]
fn a_bundle_that_is_wiped_comes_back_and_another_servers_webhook_is_left_alone() {
    simulate(1, async {
        let world = World::new();
        let replica = world.start(rotator("hello"));
        pass(5).await;
        let foreign = json!({"name": "other", "clientConfig": {"url": "https://other.invalid"}});
        world.change_configuration(&json!({"webhooks": [manifest()["webhooks"][0], foreign]}));
        pass(1).await;
        assert!(replica.is_trusted_by(&world.bundle()));
        assert_eq!(world.configuration()["webhooks"][1], foreign);
    });
}

#[test]
fn what_is_somebody_elses_is_never_written() {
    simulate(1, async {
        let world = World::new();
        let secret = json!({"metadata": {"namespace": "system", "name": "certificate"}});
        world.0.create(SECRET_FOLDER, &secret).unwrap();
        let annotate = |value: Value| {
            let annotations = json!({"cert-manager.io/inject-ca-from": value});
            world.change_configuration(&json!({"metadata": {"annotations": annotations}}));
        };
        annotate("system/hello".into());
        let version = world.0.version();
        let replica = world.start(rotator("hello"));
        pass(60).await;
        assert!(replica.unreadiness().unwrap().contains("is left alone"));
        assert_eq!(world.0.version(), version);

        world.0.delete(SECRET, &Value::Null).unwrap();
        pass(60).await;
        assert!(replica.unreadiness().unwrap().contains("cert-manager"));
        assert_eq!(world.bundle(), "");

        annotate(Value::Null);
        pass(1).await;
        assert_eq!(world.serve_for(1, &[replica]).await, 1);
    });
}

#[test]
fn a_damaged_secret_of_its_own_is_mended() {
    simulate(1, async {
        let world = World::new();
        let mut replica = world.start(rotator("hello"));
        for field in ["tls.crt", "tls.key", "ca.crt"] {
            pass(5).await;
            drop(replica);
            let damage = json!({"data": {field: STANDARD.encode("damaged")}});
            world.0.patch(SECRET, &damage).unwrap();
            replica = world.start(rotator("hello"));
            pass(5).await;
            assert!(replica.is_trusted_by(&world.bundle()), "{field}");
        }
    });
}

#[test]
fn a_replica_is_ready_without_the_api_server_until_its_certificate_expires() {
    simulate(1, async {
        let world = World::new();
        let replica = world.start(rotator("hello"));
        pass(5).await;
        world.0.set_down(true);
        pass(3500).await;
        assert_eq!(replica.unreadiness(), None);
        pass(100).await;
        assert!(replica.unreadiness().unwrap().contains("expired"));

        world.0.set_down(false);
        pass(15).await;
        assert_eq!(world.serve_for(1, &[replica]).await, 1);
    });
}

#[test]
fn a_new_replica_serves_the_old_certificate_while_its_renewal_is_refused() {
    simulate(1, async {
        let world = World::new();
        let first = world.start(rotator("hello"));
        pass(5).await;
        drop(first);
        pass(2500).await;

        let second = world.start(rotator("hello"));
        second.connection.script(|request| {
            let is_renewal = request.resource == "secrets" && request.is_write();
            is_renewal.then_some(Fault::Refuse(403))
        });
        world.change_configuration(&manifest());
        pass(5).await;
        let replicas = [second];
        assert_eq!(world.serve_for(1, &replicas).await, 1);

        replicas[0].connection.heal();
        assert_eq!(world.serve_for(6, &replicas).await, 2);
    });
}

#[test]
fn replicas_behind_different_services_do_not_fight() {
    simulate(1, async {
        let world = World::new();
        let old = world.start(rotator("hello"));
        pass(5).await;
        let _new = world.start(rotator("renamed"));
        pass(5).await;
        let version = world.0.version();
        world.serve_for(10, &[old]).await;
        assert_eq!(world.0.version(), version);
    });
}

#[test]
fn it_asks_for_its_own_objects_by_name_and_refuses_bad_settings() {
    let mut manager = Manager::offline(Default::default()).unwrap();
    rotator("hello").add_to(&mut manager, &webhooks()).unwrap();
    let permissions = manager.permissions().unwrap();
    let unnamed = permissions.iter().filter(|it| it.name.is_none());
    let unnamed: Vec<_> = unnamed.map(ToString::to_string).collect();
    assert_eq!(unnamed, ["create secrets -n system"]);
    assert_eq!(permissions.len(), 9);

    for (rotator, cause) in [
        (rotator("hello").validity(Duration::ZERO), "validity"),
        (rotator("hello").validity(Duration::MAX), "validity"),
        (rotator("no good"), "no DNS name"),
    ] {
        let error = rotator.add_to(&mut manager, &webhooks()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
