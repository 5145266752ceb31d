//! SIGKILL between two writes.

use super::*;

#[test]
#[ignore = "long: starts three dozen managers"]
fn long_a_kill_after_every_single_write_breaks_no_bound_and_loses_no_count() {
    if upstream_differs("it exceeds maxSurge in some runs") {
        return;
    }
    let t = Test::own_cluster().start();
    let proxy = proxy(&t);
    let mut manager = start_behind(&t, &proxy, &[]);
    t.script(|pod| {
        if pod.runs_to_completion() {
            PodState::Exited(0)
        } else {
            PodState::Ready
        }
    });
    t.create(bounded_deployment());
    t.create(stateful_set("db", 2));
    t.wait_ready_pods(6);
    t.wait_quiet();
    let history = t.record("pods");
    let is_done = || {
        let db = t.list("pods?labelSelector=app=db");
        has_rolled_out(&t, "app:2").is_ok()
            && count(&db, |pod| pod.image() == "app:2" && pod.is_ready()) == 2
            && t.get("job/work").condition("Complete")["status"] == "True"
    };

    manager.kill();
    t.set_image("deployment/web", "app:2");
    t.set_image("sts/db", "app:2");
    t.create(job("work").with(json!({"spec": {"parallelism": 2, "completions": 3}})));
    let mut lives = 0;
    while !is_done() {
        lives += 1;
        assert!(
            lives < 300,
            "managers that get one write each make no progress"
        );
        // One write is carried out, and the manager hears of none.
        let namespace = t.namespace.clone();
        let mut written = false;
        let faults = InjectedFaults::by(&proxy, move |request| {
            let counts = request.is_write()
                && request.namespace == namespace
                && request.resource != "events";
            if !counts {
                None
            } else if std::mem::replace(&mut written, true) {
                Some(Fault::Refuse(503))
            } else {
                Some(Fault::LoseReply)
            }
        });
        let landed = || {
            t.writes()
                .iter()
                .filter(|write| write.resource != "events")
                .count()
        };
        let before = landed();
        manager = start_behind(&t, &proxy, &[]);
        t.wait_until("one more write", || {
            faults.count() > 0 && landed() > before || is_done()
        });
        manager.kill();
    }

    eprintln!("{lives} kills");
    assert!(lives > 20, "only {lives} kills");
    assert_within_bounds(&history);
    let made =
        ["web", "db", "work"].map(|app| count(&history.created(), |pod| pod.label("app") == app));
    assert_eq!(made, [4, 2, 3]);
    history.always("one of db is ready", |pods| {
        pods.iter()
            .any(|it| it.label("app") == "db" && it.is_ready())
    });
    t.get("job/work")
        .assert_has(json!({"status": {"succeeded": 3, "failed": 0}}));
    assert_eq!(
        (
            t.list("replicasets").len(),
            t.list("controllerrevisions").len()
        ),
        (2, 2)
    );
}
