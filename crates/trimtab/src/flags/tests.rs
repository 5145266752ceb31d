use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use trimtab_controllers::{
    features::{GATES, LACKING_GATES, Release, Stage},
    options::Options,
};

use super::{settings_of as settings, *};

fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(str::to_owned).collect()
}

#[test]
fn no_flags_give_the_defaults_of_upstream() {
    let settings = settings("");
    assert_eq!(settings.options, Options::default());
    assert_eq!(
        (settings.connection.qps, settings.connection.burst),
        (Some(20.0), 30)
    );
    assert_eq!(settings.values.list("controllers"), ["*"]);
    assert!(settings.notes.is_empty());
    // The 143 in upstream's help, its two hidden ones, and --kube-api-adaptive.
    assert!(all().count() >= 146);
    assert_eq!(
        all().count(),
        all()
            .map(|flag| flag.name)
            .collect::<std::collections::BTreeSet<_>>()
            .len()
    );
}

#[test]
fn the_command_line_of_kubeadm_is_accepted() {
    let settings = settings(
        "--allocate-node-cidrs=true
         --authentication-kubeconfig=/etc/kubernetes/controller-manager.conf
         --authorization-kubeconfig=/etc/kubernetes/controller-manager.conf
         --bind-address=127.0.0.1 --client-ca-file=/etc/kubernetes/pki/ca.crt
         --cluster-cidr=10.244.0.0/16 --cluster-name=kubernetes
         --cluster-signing-cert-file=/etc/kubernetes/pki/ca.crt
         --cluster-signing-key-file=/etc/kubernetes/pki/ca.key
         --controllers=*,bootstrapsigner,tokencleaner
         --kubeconfig=/etc/kubernetes/controller-manager.conf --leader-elect=true
         --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
         --root-ca-file=/etc/kubernetes/pki/ca.crt
         --service-account-private-key-file=/etc/kubernetes/pki/sa.key
         --service-cluster-ip-range=10.96.0.0/12 --use-service-account-credentials=true",
    );
    assert_eq!(
        settings.values.list("controllers"),
        ["*", "bootstrapsigner", "tokencleaner"]
    );
    assert_eq!(
        settings.serving.unwrap().address.to_string(),
        "127.0.0.1:10257"
    );
    assert_eq!(
        settings.options.node_ipam.cluster_cidrs,
        ["10.244.0.0/16".parse().unwrap()]
    );
    assert!(
        settings
            .options
            .signing
            .kubelet_client
            .unwrap()
            .key_file
            .ends_with("ca.key")
    );
    assert_eq!(
        settings.notes,
        ["--cluster-name has no effect: cloud controllers run in the provider's own manager"]
    );
}

#[test]
fn spellings_that_pflag_takes_as_equal_are_equal() {
    for (a, b) in [
        ("-v 2", "--v=2"),
        ("-v2", "-v=2"),
        ("-v=9 --v 2 --", "-v=2"),
        ("--leader_elect=F", "--leader-elect=false"),
        ("--kube-api-adaptive", "--kube-api-adaptive=1"),
        ("--master --help", "--master=--help"),
        ("--concurrent-gc-syncs=010", "--concurrent-gc-syncs=+0x8"),
        ("--concurrent-gc-syncs=1_0", "--concurrent-gc-syncs 10"),
        (
            "--cluster-name=a --min-compatibility-version -b,c",
            "--cluster-name a --min-compatibility-version=\"-b\",c",
        ),
        ("--node-monitor-period=1m30s", "--node-monitor-period=1.5m"),
        ("--bind-address=", ""),
    ] {
        assert_eq!(settings(a), settings(b), "{a}");
    }
    assert_eq!(
        settings(r#"--requestheader-allowed-names="a,""b""#)
            .values
            .list("requestheader-allowed-names"),
        [r#"a,"b"#]
    );
    let repeated = settings("--controllers=job --controllers -ttl,*").values;
    assert_eq!(repeated.list("controllers"), ["job", "-ttl", "*"]);
    assert_eq!(repeated.last_use("controllers"), ["-ttl", "*"]);
    assert!(matches!(
        parse(&words("word --version -hv2")),
        Ok(Parsed::Help)
    ));
    assert!(matches!(
        parse(&words("--version=raw --cloud-provider=x")),
        Ok(Parsed::Version { raw: true })
    ));
    assert!(matches!(parse(&[String::new()]), Ok(Parsed::Run(_))));
}

#[test]
fn a_refusal_names_the_flag_and_the_cause() {
    for (line, message) in [
        (
            "--kubeconfg=secret",
            "unknown flag \"--kubeconfg\"; did you mean --kubeconfig?",
        ),
        ("-kubeconfig=x", "did you mean --kubeconfig?"),
        ("--zzz", "see --help"),
        ("--leader-elect false", "unexpected argument \"false\""),
        ("--master", "--master: needs a value"),
        ("--leader-elect=yes", "\"yes\" is not true or false"),
        ("-v -1", "is not a level"),
        ("--node-monitor-period=5", "is not a duration"),
        ("--horizontal-pod-autoscaler-sync-period=-5s", "above zero"),
        (
            "--legacy-service-account-token-clean-up-period=0s",
            "above zero",
        ),
        (
            "--cidr-allocator-type=CloudAllocator",
            "must be RangeAllocator",
        ),
        ("--kube-api-burst=-1", "must be at least 0"),
        ("--concurrent-job-syncs=0", "must be at least 1, not 0"),
        (
            "--concurrent-service-endpoint-syncs=51",
            "must be from 1 to 50",
        ),
        ("--secure-port=65536", "must be from 0 to 65535"),
        (
            "--leader-elect-lease-duration=10s",
            "must be above --leader-elect-renew-deadline",
        ),
        ("--leader-elect-retry-period=9s", "1.2 times"),
        ("--tls-cert-file=a", "needs --tls-private-key-file"),
        ("--allocate-node-cidrs", "needs --cluster-cidr"),
        (
            "--allocate-node-cidrs --cluster-cidr=10.0.0.0/25",
            "a /24 does not fit in 10.0.0.0/25",
        ),
        (
            "--allocate-node-cidrs --cluster-cidr=fd00::/32",
            "more than 16 bits",
        ),
        (
            "--allocate-node-cidrs --cluster-cidr=10.0.0.0/16,10.1.0.0/16",
            "one range of each IP family",
        ),
        (
            "--allocate-node-cidrs --cluster-cidr=10.0.0.0/16,fd00::/56 --node-cidr-mask-size=25",
            "single-stack",
        ),
        ("--cloud-provider=aws", "must be empty or external"),
        ("--emulated-version=new", "not a version such as 1.35"),
        (
            "--emulated-version=1.35 --feature-gates=JobManagedBy=false",
            "locked to true in 1.35",
        ),
        (
            "--feature-gates=jobmanagedby=true",
            "did you mean JobManagedBy?",
        ),
        ("--feature-gates=WatchList", "needs =true or =false"),
        (
            "--feature-gates=kube:WatchList=true,JobManagedBy=true",
            "before every gate or before none",
        ),
        ("--feature-gates=SidecarContainers=false", "locked to true"),
        (
            "--feature-gates=AllAlpha=true --emulated-version=1.37",
            "StatefulSetRecreateStrategy, which gives",
        ),
    ] {
        let error = parse(&words(line)).expect_err(line).to_string();
        assert!(error.contains(message), "{line}: {error}");
    }
}

#[test]
fn gates_that_change_no_controller_only_leave_a_note() {
    let line = "--emulated-version=kube=1.34
                --feature-gates=kube:JobManagedBy=false,kube:NodeLogQuery=true,
                --feature-gates=kube:JobManagedBy=true,kube:AllAlpha=false";
    assert_eq!(
        settings(line).notes,
        ["feature gate NodeLogQuery=true has no effect: it changes no controller"]
    );
}

#[test]
fn every_gate_but_a_locked_or_lacking_one_can_be_set_either_way() {
    for name in gates::names() {
        assert_eq!(gates::names().filter(|it| *it == name).count(), 1, "{name}");
        let is_taken = |on| parse(&[format!("--feature-gates={name}={on}")]).is_ok();
        let is_lacking = LACKING_GATES.iter().any(|(gate, _)| gate.name == name);
        let is_locked = other_gates::LOCKED_ON.split(' ').any(|it| it == name);
        assert_eq!(is_taken(true), !is_lacking, "{name}");
        assert_eq!(is_taken(false), !is_locked, "{name}");
    }
    settings("--feature-gates=AllBeta=false");
    settings("--feature-gates=AllAlpha=true");
    assert!(settings("--emulated-version=1.32").notes[0].contains("counts as 1.33"));
}

#[test]
fn no_flag_is_silently_ignored() {
    let effect = |line: &str| match parse(&words(line)) {
        Ok(Parsed::Run(settings)) => Some(Settings {
            values: Values::default(),
            ..*settings
        }),
        _ => None,
    };
    for flag in all() {
        let value = match flag.kind {
            FlagType::Bool | FlagType::Version if flag.default == "false" => "true",
            FlagType::Bool => "false",
            FlagType::Duration => "7s",
            FlagType::Ip => "::1",
            _ => "7",
        };
        let line = format!("--{}={value}", flag.name);
        assert_ne!(effect(&line), effect(""), "{line}");
        assert!(help(&[]).contains(&format!("--{}", flag.name)));
    }
}

#[test]
fn a_subcommand_adds_flags_of_its_own() {
    let extra = [
        Flag::new("output", FlagType::Text, "text", "Format").short('o'),
        Flag::new("wait", FlagType::Duration, "1s", ""),
    ];
    let Ok(Parsed::Run(settings)) = parse_with(&words("-ojson -v=3"), &extra) else {
        panic!("refused")
    };
    assert_eq!(
        (settings.values.text("output"), settings.logging.v),
        ("json", 3)
    );
    assert_eq!(settings.values.duration("wait"), Ok(Duration::from_secs(1)));
    assert!(help(&extra).contains("-o, --output TEXT"));
}

#[test]
fn configz_shows_the_values_in_force_without_passwords() {
    let body =
        settings("--master=https://me:hunter2@localhost --node-monitor-period=90s").configz();
    assert_eq!(body["trimtab"]["node-monitor-period"], "1m30s");
    assert_eq!(body["trimtab"]["concurrent-gc-syncs"], 20);
    assert!(!body.to_string().contains("hunter2"));
}

fn flag_table() -> String {
    let row = |flag: &Flag| {
        let default = if flag.default.is_empty() {
            String::new()
        } else {
            format!("`{}`", flag.default)
        };
        let support = match flag.support {
            Support::Honoured => format!("Honoured. {}", flag.help.replace('*', "`*`")),
            Support::NoEffect(reason) => format!("No effect: {reason}"),
        };
        format!("| `--{}` | {default} | {support}. |\n", flag.name)
    };
    format!(
        "| Flag | Default | In trimtab |\n| --- | --- | --- |\n{}",
        String::from_iter(all().map(row))
    )
}

fn gate_table() -> String {
    let mut table = "| Gate |".to_owned();
    for release in Release::all() {
        table += &format!(" {release} |");
    }
    table += &format!("\n|{}\n", " --- |".repeat(1 + Release::all().count()));
    let mut gates = GATES.to_vec();
    gates.sort_by_key(|gate| gate.name);
    for gate in gates {
        table += &format!("| `{}` |", gate.name);
        for release in Release::all() {
            table += match gate.period_in(release).map(|it| (it.stage, it.default)) {
                None => " |",
                Some((Stage::Alpha, _)) => " alpha |",
                Some((Stage::Locked, _)) => " locked |",
                Some((_, true)) => " on |",
                Some((_, false)) => " off |",
            };
        }
        table.push('\n');
    }
    table
}

fn other_gate_table() -> String {
    let list = |names: &str| format!("`{}`", names.replace(' ', "`, `"));
    let mut table = "| Gates | If changed |\n| --- | --- |\n".to_owned();
    for (gate, effect) in LACKING_GATES {
        table += &format!(
            "| `{}` | Stops the start. It is alpha, and {effect}. |\n",
            gate.name
        );
    }
    for (names, outcome) in [
        (
            list(other_gates::LOCKED_ON),
            "Refused, as upstream does: they are locked",
        ),
        (
            list(other_gates::ALWAYS_ON),
            "No effect: each guards against a fault, as trimtab always does",
        ),
        (
            "Any other of these releases".into(),
            "No effect: it changes no controller",
        ),
    ] {
        table += &format!("| {names} | {outcome}. |\n");
    }
    table
}

#[test]
fn the_flags_page_lists_every_flag_and_gate() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/flags.md");
    let page = std::fs::read_to_string(path).unwrap();
    let mut wanted = page.clone();
    for (name, table) in [
        ("flags", flag_table()),
        ("gates", gate_table()),
        ("other gates", other_gate_table()),
    ] {
        let start = format!("<!-- begin {name} -->\n");
        let end = format!("<!-- end {name} -->");
        wanted.replace_range(
            wanted.find(&start).unwrap() + start.len()..wanted.find(&end).unwrap(),
            &table,
        );
    }
    if std::env::var_os("TRIMTAB_REWRITE_DOCS").is_some() {
        std::fs::write(path, wanted).unwrap();
    } else {
        assert!(
            page == wanted,
            "docs/flags.md is stale; run this test with TRIMTAB_REWRITE_DOCS=1"
        );
    }
}

fn argument() -> impl Strategy<Value = String> {
    let value =
        "(?s).{0,4}|[-+0-9_x.]{1,20}(h|s)?|[a\",:=*\n]{0,6}|(10.0.0.0|fd00::)/[0-9]{1,3}|true";
    let flag = prop::sample::select(all().map(|flag| flag.name).collect::<Vec<_>>());
    let long_flag = (flag, value).prop_map(|(flag, value)| format!("--{flag}={value}"));
    prop_oneof![4 => long_flag, 1 => "-{0,3}[vhé=2]{0,4}"]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn any_arguments_give_settings_or_one_clean_line(args in vec(argument(), 0..3)) {
        if let Err(error) = parse(&args) {
            prop_assert!(!error.to_string().contains(char::is_control), "{error:?}");
        }
    }
}
