//! What depends on the release and its gates, and what goes into the controller's own metrics.

use super::*;
use crate::{
    conditions::{FALSE, TRUE},
    policy::autoscaler::{
        decision::zero::SCALED_TO_ZERO,
        metrics::{Action, Computation},
    },
};

/// Each pod is to take this much of a queue that is 20 long.
fn queue_with_share(share: &str) -> Spec {
    let source = NamedSource {
        metric: Identifier {
            name: "queue".into(),
            ..Identifier::default()
        },
        target: Target {
            average_value: share.parse().ok(),
            ..Target::default()
        },
    };
    Spec {
        metrics: vec![Metric {
            kind: MetricKind::External,
            external: Box::new(source),
            ..Metric::default()
        }],
        ..cpu_at_half()
    }
}

fn with_minimum(min: i32, spec: Spec) -> Spec {
    Spec {
        min_replicas: Some(min),
        ..spec
    }
}

fn autoscaler(spec: Spec, scaled_to_zero: Option<&str>) -> Ref<Autoscaler> {
    let condition = scaled_to_zero.map(|status| Condition {
        kind: SCALED_TO_ZERO.into(),
        status: status.into(),
        ..Condition::default()
    });
    let status = Status {
        conditions: Vec::from_iter(condition),
        ..Status::default()
    };
    let object = TestObject::new("web").with(SPEC, spec);
    object.with(STATUS, status).view()
}

fn planned(features: Features, autoscaler: &Ref<Autoscaler>, pods: &[PodCase]) -> Plan {
    let mut memory = Memory::default();
    let mut report = Report::default();
    run_with(
        features,
        autoscaler,
        &mut memory,
        &mut report,
        pods.len() as i32,
        pods,
    )
}

fn status_of(plan: &Plan) -> Status {
    plan.statuses()[0].field(STATUS).unwrap()
}

fn zero_condition(plan: &Plan) -> Option<Str> {
    let conditions = status_of(plan).conditions;
    conditions.find(SCALED_TO_ZERO).map(|it| it.status.clone())
}

fn without_scale_to_zero() -> Features {
    Features {
        autoscaler_scale_to_zero: false,
        ..Features::of(37)
    }
}

#[test]
fn an_own_tolerance_replaces_the_flag_in_its_direction_only() {
    for (release, up, down, used, expected) in [
        (35, Some("0.01"), None, 52, 11),
        (34, Some("0.01"), None, 52, 10),
        (35, None, Some("0.01"), 52, 10),
        (35, Some("0.5"), None, 70, 10),
        (35, Some("0.5"), None, 40, 8),
        (35, None, Some("0.3"), 40, 10),
        (34, None, Some("0.3"), 40, 8),
        (35, Some("0"), None, 51, 11),
    ] {
        let mut behavior = behaving(Select::Max, &[(PolicyKind::Pods, 9)], 0).behavior;
        let rules = behavior.as_mut().unwrap();
        rules.up.tolerance = up.map(|it| it.parse().unwrap());
        rules.down.tolerance = down.map(|it| it.parse().unwrap());
        let spec = Spec {
            behavior,
            ..cpu_at_half()
        };
        let plan = planned(
            Features::of(release),
            &autoscaler(spec, None),
            &[Ready(used); 10],
        );
        assert_eq!(
            planned_size(&plan, 10),
            expected,
            "1.{release} {up:?} {down:?} {used}"
        );
    }
}

#[test]
fn a_target_at_zero_is_woken_unless_a_user_has_paused_it() {
    let queue = || queue_with_share("10");
    let [old, new] = [35, 37].map(Features::of);
    for (case, features, min, spec, condition, expected) in [
        ("by the minimum", old, 0, queue(), None, 2),
        ("paused by the minimum", old, 1, queue(), Some(TRUE), 0),
        ("by the condition", new, 0, queue(), Some(TRUE), 2),
        ("never scaled", new, 0, queue(), None, 0),
        ("paused by hand", new, 0, queue(), Some(FALSE), 0),
        (
            "no metric without pods",
            new,
            0,
            cpu_at_half(),
            Some(TRUE),
            0,
        ),
        ("above a raised minimum", new, 1, queue(), Some(TRUE), 2),
        ("a minimum beyond the rate", new, 9, queue(), Some(TRUE), 9),
        (
            "a minimum needs no metric",
            new,
            3,
            cpu_at_half(),
            Some(TRUE),
            3,
        ),
        (
            "gate off",
            without_scale_to_zero(),
            0,
            queue(),
            Some(TRUE),
            0,
        ),
    ] {
        let plan = planned(
            features,
            &autoscaler(with_minimum(min, spec), condition),
            &[],
        );
        assert_eq!(planned_size(&plan, 0), expected, "{case}");
        if expected == 0 {
            let conditions = status_of(&plan).conditions;
            assert_eq!(
                conditions.find(ACTIVE).unwrap().reason,
                "ScalingDisabled",
                "{case}"
            );
        }
    }
}

#[test]
fn each_rescale_says_whether_it_went_to_zero() {
    for (features, used, before, expected) in [
        (Features::of(37), 0, None, Some(TRUE)),
        (Features::of(37), 100, Some(TRUE), Some(FALSE)),
        (Features::of(35), 0, None, None),
        (without_scale_to_zero(), 100, Some(TRUE), None),
    ] {
        let autoscaler = autoscaler(with_minimum(0, cpu_at_half()), before);
        let mut memory = Memory::default();
        let mut report = Report::default();
        let first = run_with(
            features,
            &autoscaler,
            &mut memory,
            &mut report,
            1,
            &[Ready(used)],
        );
        let outcome = first.writes()[0].outcome(Ok(()));

        let plan = follow_up(features, &autoscaler, &mut memory, outcome);

        assert_eq!(
            zero_condition(&plan).as_deref(),
            expected,
            "{used} {before:?}"
        );
    }
}

#[test]
fn a_scale_to_zero_is_not_taken_for_a_pause_if_its_reply_or_its_status_was_lost() {
    let features = Features::of(37);
    for (result, expected) in [
        (Ok(()), 2),
        (Err(Error::NoAnswer("lost".into())), 2),
        (Err(Error::Invalid("no".into())), 0),
    ] {
        let idle = autoscaler(with_minimum(0, cpu_at_half()), None);
        let mut memory = Memory::default();
        let mut report = Report::default();
        let first = run_with(features, &idle, &mut memory, &mut report, 1, &[Ready(0)]);
        follow_up(
            features,
            &idle,
            &mut memory,
            first.writes()[0].outcome(result),
        );

        let busy = autoscaler(with_minimum(0, queue_with_share("10")), None);
        let plan = run_with(features, &busy, &mut memory, &mut report, 0, &[]);

        assert_eq!(planned_size(&plan, 0), expected);
    }
}

#[test]
fn the_status_names_the_generation_from_1_37_on() {
    for (release, expected) in [(36, None), (37, Some(1))] {
        let autoscaler = autoscaler(cpu_at_half(), None);
        let plan = planned(Features::of(release), &autoscaler, &[Ready(50)]);
        assert_eq!(status_of(&plan).observed_generation, expected);
    }
}

#[test]
fn each_metric_is_reported_once_with_its_own_result() {
    let mut spec = cpu_at_half();
    spec.metrics.push(Metric {
        kind: MetricKind::Unset,
        ..Metric::default()
    });
    let autoscaler = autoscaler(spec, None);
    let mut memory = Memory::default();
    let mut report = Report::default();

    for _ in 0..2 {
        run_with(
            Features::default(),
            &autoscaler,
            &mut memory,
            &mut report,
            1,
            &[Ready(100)],
        );
    }

    let expected = [
        (MetricKind::Resource, Action::ScaleUp, ErrorKind::None),
        (MetricKind::Unset, Action::None, ErrorKind::Spec),
    ];
    let expected = expected.map(|(metric, action, error)| Computation {
        metric,
        action,
        error,
    });
    assert_eq!(report.computations, expected);
    assert_eq!(report.error, ErrorKind::Spec);
}

#[test]
fn a_target_that_a_user_has_woken_no_longer_counts_as_scaled_to_zero() {
    let plan = planned(
        Features::of(37),
        &autoscaler(cpu_at_half(), Some(TRUE)),
        &[Ready(50); 2],
    );
    assert_eq!(planned_size(&plan, 2), 2);
    assert_eq!(zero_condition(&plan), Some(FALSE.into()));
}

#[test]
fn a_target_that_an_earlier_release_scaled_to_zero_is_woken() {
    let active = Condition {
        kind: ACTIVE.into(),
        status: TRUE.into(),
        ..Condition::default()
    };
    let status = Status {
        conditions: vec![active],
        ..Status::default()
    };
    let spec = with_minimum(0, queue_with_share("10"));
    let autoscaler = TestObject::new("web")
        .with(SPEC, spec)
        .with(STATUS, status)
        .view();
    assert_eq!(
        planned_size(&planned(Features::of(37), &autoscaler, &[]), 0),
        2
    );
}
