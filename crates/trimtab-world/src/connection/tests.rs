use std::time::Duration;

use futures::StreamExt;
use http::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use trimtab_api::transport::Body;

use crate::{Connection, Fault, Server, nodes::NodeClient, server::JSON, simulate};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const LATER: Duration = Duration::from_secs(10);

fn map(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

#[test]
fn each_fault_does_to_a_write_what_it_says() {
    // The code that the client sees, and whether the object exists then and later.
    for (fault, expected) in [
        (None, (None, true, true)),
        (Some(Fault::Refuse(429)), (Some(429), false, false)),
        (Some(Fault::LoseReply), (Some(503), true, true)),
        (Some(Fault::ReplaceReply(504)), (Some(504), true, true)),
        (Some(Fault::Delay(LATER)), (None, true, true)),
        (Some(Fault::LandLate(LATER)), (Some(504), false, true)),
    ] {
        let seen = simulate(1, async {
            let server = Server::new();
            let exists = || !server.objects("configmaps").is_empty();
            let connection = server.connect("client");
            let fault = fault.clone();
            connection.script(move |_| fault.clone());
            let answer = connection
                .request::<Value>(Method::POST, MAPS, JSON, &map("a"))
                .await;
            let existed = exists();
            sleep(LATER).await;
            (answer.err().map(|error| error.code()), existed, exists())
        });
        assert_eq!(seen, expected, "{fault:?}");
    }
}

async fn watch(connection: &Connection, from: u64) -> Body {
    let path = format!("{MAPS}?watch=true&resourceVersion={from}&allowWatchBookmarks=true");
    let response = connection
        .open(Method::GET, &path, JSON, &Value::Null)
        .await;
    response.unwrap().into_body()
}

/// The type of the next event, or how the watch ended.
async fn next(events: &mut Body) -> String {
    match events.next().await {
        Some(Ok(event)) => serde_json::from_slice::<Value>(&event).unwrap()["type"]
            .as_str()
            .unwrap()
            .into(),
        Some(Err(_)) => "broken".into(),
        None => "ended".into(),
    }
}

#[test]
fn a_watch_that_is_held_back_loses_nothing_unless_it_is_cut() {
    simulate(1, async {
        let server = Server::new();
        let connection = server.connect("client");
        let mut events = watch(&connection, server.version()).await;

        connection.lag_watches("configmaps", Duration::MAX);
        server.create(MAPS, &map("a")).unwrap();
        assert!(timeout(LATER * 7, next(&mut events)).await.is_err());
        connection.heal();
        assert_eq!(next(&mut events).await, "ADDED");
        assert_eq!(next(&mut events).await, "BOOKMARK");

        connection.lag_watches("", LATER);
        server.create(MAPS, &map("b")).unwrap();
        connection.cut_watches();
        assert_eq!(next(&mut events).await, "broken");
    });
}

#[test]
fn a_silent_connection_fails_only_when_its_pings_do() {
    simulate(1, async {
        let server = Server::new();
        let connection = server.connect("client");
        let mut events = watch(&connection, server.version()).await;
        let began = Instant::now();

        connection.silence_connections();
        server.create(MAPS, &map("a")).unwrap();

        assert_eq!(next(&mut events).await, "broken");
        assert_eq!(began.elapsed().as_secs(), 20);
    });
}

#[test]
fn a_restart_breaks_a_watch_and_forgets_what_it_missed() {
    simulate(1, async {
        let server = Server::new();
        let connection = server.connect("client");
        let position = server.version();
        let mut events = watch(&connection, position).await;

        server.set_down(true);
        server.create(MAPS, &map("a")).unwrap();
        server.set_down(false);

        assert_eq!(next(&mut events).await, "broken");
        let mut resumed = watch(&connection, position).await;
        assert_eq!(next(&mut resumed).await, "ERROR");
        assert_eq!(next(&mut resumed).await, "ended");
    });
}
