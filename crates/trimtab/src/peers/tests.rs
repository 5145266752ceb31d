use proptest::prelude::*;

use super::{role::usual_lease, *};

const OWN_LEASE: &str = "--leader-elect-resource-name=trimtab";
const KUBEADM: &str = "--controllers=*,bootstrapsigner,tokencleaner";

fn role(line: &str) -> Role {
    Role::new(&flags::settings_of(line), Release::NEWEST)
}

fn pod(node: &str, line: &str) -> ManagerPod {
    ManagerPod {
        name: format!("manager-{node}"),
        node: node.into(),
        role: role(line),
        is_local: true,
        is_running: true,
        is_trimtab: false,
    }
}

fn held(name: &str, host: &str, announced: Option<Controllers>) -> Held {
    Held {
        key: Key::new("kube-system", name),
        holder: format!("{host}_1234"),
        announced,
    }
}

fn upstream_on(host: &str) -> Held {
    held(&usual_lease().name, host, None)
}

fn own(line: &str, leases: &[Held], pods: &[ManagerPod]) -> Controllers {
    let sighting = Sighting {
        leases: leases.to_vec(),
        pods: pods.to_vec(),
    };
    let set_apart = role::set_apart(&flags::settings_of(line));
    divide(&role(line), &set_apart, &sighting).own
}

fn only(names: &str) -> Controllers {
    role(&format!("--controllers={names}")).controllers
}

#[test]
fn beside_a_hidden_manager_only_what_the_command_line_sets_apart_runs() {
    for (flags, expected) in [
        ("", only("")),
        (KUBEADM, only("")),
        ("--controllers=*,-route", only("")),
        ("--controllers=job", only("job")),
        (
            "--controllers=*,tokencleaner --controllers=job",
            only("job"),
        ),
        ("--controllers=*,-ttl --controllers=job", only("job")),
        ("--controllers=*,-ttl,tokencleaner,job", only("job")),
        ("--controllers=*,-job", only("*,-job")),
        ("--controllers=* --controllers=-job", only("*,-job")),
    ] {
        for election in [OWN_LEASE, "--leader-elect=false"] {
            let line = format!("{election} {flags}");
            assert_eq!(own(&line, &[upstream_on("a")], &[]), expected, "{line}");
        }
    }
}

#[test]
fn replicas_of_one_lease_and_holders_of_unrelated_ones_are_no_peers() {
    let leases = [upstream_on("a"), held("kube-scheduler", "a", None)];
    assert_eq!(own("", &leases, &[pod("a", "")]), only("*"));
    assert_eq!(own(OWN_LEASE, &[], &[pod("a", "")]), only("*"));
}

#[test]
fn the_command_line_of_the_holders_pod_decides() {
    let pods = [
        pod("a", "--controllers=*,-job,-ttl"),
        pod("b", "--controllers=*,-job,-cronjob"),
    ];
    let beside = |host| own(OWN_LEASE, &[upstream_on(host)], &pods);
    assert_eq!(beside("a"), only("job,ttl"));
    assert_eq!(beside("b"), only("job,cronjob"));
    assert_eq!(beside("unknown"), only("job,ttl,cronjob"));

    let storage = "--leader-elect-resource-name=storage --controllers=attachdetach";
    let leases = [held("storage", "a", None)];
    assert_eq!(
        own(OWN_LEASE, &leases, &[pod("a", storage)]),
        only("*,-attachdetach")
    );
}

#[test]
fn a_controller_that_the_other_selects_but_cannot_run_is_not_left_to_it() {
    let line = format!("{OWN_LEASE} --allocate-node-cidrs --cluster-cidr=10.0.0.0/16");
    let own = own(&line, &[upstream_on("a")], &[pod("a", "")]);
    assert_eq!(own, ["node-ipam-controller"].into());
}

#[test]
fn a_pod_without_an_election_counts_while_it_runs_and_manages_this_cluster() {
    let running = pod("a", "--leader-elect=false --controllers=job");
    let stopped = ManagerPod {
        is_running: false,
        ..running.clone()
    };
    let hosted = ManagerPod {
        is_local: false,
        ..running.clone()
    };
    assert_eq!(own(OWN_LEASE, &[], &[running]), only("*,-job"));
    assert_eq!(own(OWN_LEASE, &[], &[stopped, hosted]), only("*"));
}

#[test]
fn nothing_takes_a_controller_from_the_manager_with_the_usual_lease() {
    let leases = [
        held("stray", "worker", Some(only("*"))),
        held("kube-scheduler", "a", None),
    ];
    let pods = [
        pod("worker", "--leader-elect=false"),
        pod("worker", "--leader-elect-resource-name=kube-scheduler"),
    ];
    assert_eq!(own("", &leases, &pods), only("*"));
}

#[test]
fn of_two_pods_without_an_election_one_gives_way_and_neither_to_itself() {
    let first = "--leader-elect=false --controllers=job,ttl";
    let second = "--leader-elect=false --controllers=job,cronjob";
    let mut pods = [pod("a", first), pod("b", second)];
    assert_eq!(own(first, &[], &pods), only("job,ttl"));
    assert_eq!(own(second, &[], &pods), only("cronjob"));
    pods[0].is_trimtab = true;
    assert_eq!(own(first, &[], &pods), only("ttl"));
}

proptest! {
    #[test]
    fn trimtabs_come_to_run_each_controller_once(
        lists in prop::collection::vec(prop::sample::subsequence(vec!["job", "ttl", "cronjob"], 1..=3), 3),
        turns in prop::collection::vec(0..3usize, 0..6),
    ) {
        let line = |index: usize| {
            format!("--leader-elect-resource-name=l{index} --controllers={}", lists[index].join(","))
        };
        // At worst all begin at once, and each announces all that it selects.
        let begun = |index| held(&format!("l{index}"), "a", Some(role(&line(index)).controllers));
        let mut leases: Vec<_> = (0..3).map(begun).collect();
        let announced = |leases: &[Held]| -> Vec<_> {
            leases.iter().flat_map(|it| it.announced.clone().unwrap()).collect()
        };
        let wanted = Controllers::from_iter(announced(&leases));
        for index in turns.into_iter().chain(0..3) {
            leases[index].announced = Some(own(&line(index), &leases, &[]));
            prop_assert_eq!(&Controllers::from_iter(announced(&leases)), &wanted);
        }
        prop_assert_eq!(announced(&leases).len(), wanted.len());
    }
}
