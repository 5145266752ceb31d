//! What becomes of an error: its line in the log, and its source.

use std::{error::Error as _, io, sync::Arc};

use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::Mutex;
use tracing::{Dispatch, subscriber::NoSubscriber};
use trimtab_api::status::Status;
use trimtab_world::{Fault, Server, simulate};

use crate::{
    Action, Config, Error, Failure, Manager, kind,
    test_cluster::{MAPS, named, pass},
};

#[derive(Debug, thiserror::Error)]
#[error("cannot export")]
struct Export(#[source] Error);

#[derive(Clone, Default)]
struct Lines(Arc<Mutex<Vec<u8>>>);

impl io::Write for Lines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The errors that are logged within ten seconds, if each of so many objects fails in this way.
fn logged(objects: usize, failure: fn() -> Failure) -> Vec<String> {
    // With only one subscriber, tracing lets another test's thread switch our lines off.
    let _second = Dispatch::new(NoSubscriber::new());
    let lines = Lines::default();
    let writer = lines.clone();
    let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone());
    let _logging = tracing::subscriber::set_default(subscriber.finish());
    simulate(1, async {
        let server = Server::new();
        for number in 0..objects {
            server
                .create(MAPS, &named(&format!("map-{number}")))
                .unwrap();
        }
        let config = Config::from_transport(server.connect("test"));
        let mut manager = Manager::new(config, Default::default()).unwrap();
        manager
            .controller("failing")
            .for_(kind::<ConfigMap>())
            .reconcile(move |_, _| std::future::ready(Err(failure())));
        manager.run_until(pass(10)).await.unwrap();
    });
    let text = String::from_utf8_lossy(&lines.0.lock()).into_owned();
    let errors = text.lines().filter(|line| line.contains("ERROR"));
    errors.map(str::to_owned).collect()
}

fn conflict(cause: &str) -> Error {
    let status = serde_json::json!({
        "code": 409,
        "message": "a conflict",
        "details": {"causes": [{"reason": cause}]},
    });
    serde_json::from_value::<Status>(status).unwrap().into()
}

#[test]
fn a_terminal_error_is_logged_for_every_object_that_has_it() {
    let lines = logged(60, || Failure::terminal("the same"));
    for number in 0..60 {
        let key = format!("default/map-{number}}}");
        assert_eq!(lines.iter().filter(|it| it.contains(&key)).count(), 1);
    }
}

#[test]
fn a_conflict_is_logged_with_its_chain_unless_a_retry_mends_it() {
    assert_eq!(logged(1, || Export(conflict("")).into()), [""; 0]);
    for lines in [
        logged(1, || Failure::terminal(Export(conflict("")))),
        logged(1, || Export(conflict("FieldManagerConflict")).into()),
    ] {
        assert_eq!(lines.len(), 1);
        assert!(lines[0].contains("cannot export: a conflict"), "{lines:?}");
    }
}

#[test]
fn the_managers_error_leads_back_to_the_servers_answer() {
    simulate(1, async {
        let connection = Server::new().connect("test");
        connection.script(|_| Some(Fault::Refuse(403)));
        let config = Config::from_transport(connection);
        let mut manager = Manager::new(config, Default::default()).unwrap();
        manager
            .controller("denied")
            .for_(kind::<ConfigMap>())
            .reconcile(|_, _| std::future::ready(Ok(Action::Done)));

        let error = manager.run_until(pass(600)).await.unwrap_err();

        let chain = std::iter::successors(error.source(), |&error| error.source());
        let chain: Vec<_> = chain.filter_map(|it| it.downcast_ref::<Error>()).collect();
        assert!(
            matches!(chain[..], [Error::NotSynced { .. }, Error::Api(_)]),
            "{chain:?}"
        );
    });
}
