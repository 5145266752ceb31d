//! A reconcile that fails does not pass a test in silence.

use std::time::Duration;

use trimtab_testenv::allow_failure;

use crate::support::*;

/// Each reconcile does what its ConfigMap is named for. It returns once `name` has had `times`.
async fn operator(t: &Test, name: &str, times: usize) -> Running {
    let log = Log::default();
    let seen = log.clone();
    let reconcile = move |request: Request, _| {
        let count = seen.add(&request.name);
        async move {
            match &*request.name {
                "lasting" => Err("out of cheese".into()),
                "passing" if count <= 6 => Err("not yet".into()),
                "panic" if count == 1 => panic!("on purpose"),
                _ => Ok(Action::Done),
            }
        }
    };
    let mut manager = t.manager().await;
    let controller = manager.controller("moody").for_(kind::<ConfigMap>());
    controller.reconcile(reconcile);
    let running = Running::manager(manager);
    t.apply(t.map(name, "")).await;
    log.wait(name, times).await;
    running
}

#[test]
#[should_panic(expected = "/lasting is still failing: out of cheese")]
fn an_error_that_lasts_fails_the_test() {
    test(async |t| drop(operator(&t, "lasting", 2).await));
}

#[test]
#[should_panic(expected = "/lasting failed: out of cheese")]
fn a_failed_wait_shows_the_reconciles_errors() {
    test(async |t| {
        let _operator = operator(&t, "lasting", 2).await;
        eventually("there is a child")
            .within(Duration::from_millis(50))
            .until(|| t.get("cm/child"), |_| true)
            .await;
    });
}

#[test]
fn a_panic_is_reported_by_stop_even_if_the_retry_went_well() {
    test(async |t| {
        let error = operator(&t, "panic", 2).await.stop().await.unwrap_err();
        assert!(
            error.to_string().contains("/panic panicked: on purpose"),
            "{error}"
        );
    });
}

#[test]
fn an_error_that_passes_or_is_allowed_is_no_failure() {
    test(async |t| {
        operator(&t, "passing", 4).await.stop().await.unwrap();
        allow_failure("cheese");
        operator(&t, "lasting", 4).await.stop().await.unwrap();
    });
}
