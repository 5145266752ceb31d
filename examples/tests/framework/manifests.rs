//! Generated roles, CRDs and YAML, as a real server and kubectl take them.

use clap::{CommandFactory, FromArgMatches, Parser};
use k8s_openapi::api::core::v1::Secret;
use kube::{CustomResource, CustomResourceExt};
use trimtab_runtime::{
    Config, Result,
    cache::Selection,
    conditions::{self, Condition},
    election::Election,
    flags::Flags,
    manifests::{Manifests, complete_crd, to_yaml},
    owners,
    rbac::{self, Rule, Verb},
    record::Notice,
    webhook::{Admission, Verdict, Webhooks},
};

use crate::support::*;

#[derive(
    CustomResource, Clone, Debug, serde::Deserialize, serde::Serialize, schemars::JsonSchema,
)]
#[kube(group = "roles.example.com", version = "v1", kind = "Memo", namespaced)]
#[kube(status = "MemoStatus")]
struct MemoSpec {}

#[derive(Clone, Debug, Default, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
struct MemoStatus {
    conditions: Vec<Condition>,
}

/// Runs kubectl with this text as a file's content, and gives what it printed.
async fn kubectl(t: &Test, args: &[&str], input: &str) -> String {
    let file = t.plane.dir().join(format!("{}.yaml", t.namespace));
    std::fs::write(&file, input).unwrap();
    let mut command = t.plane.kubectl().await.unwrap();
    command.args(args).stdin(std::fs::File::open(file).unwrap());
    let output = tokio::task::spawn_blocking(move || command.output());
    let output = output.await.unwrap().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

async fn create_memo(t: &Test) {
    let crd = complete_crd(Memo::crd());
    t.plane.install_crd(&crd).await.unwrap();
    t.apply(Memo::new("memo", MemoSpec {})).await;
}

async fn reconcile(request: Request, client: Client) -> Result<Action, Failure> {
    let Some(memo) = client.get::<Memo>(&request).await? else {
        return Ok(Action::Done);
    };
    let mut child = ConfigMap::default();
    child.metadata.namespace = memo.metadata.namespace.clone();
    child.metadata.name = memo.metadata.name.clone();
    owners::set_controller(&mut child, &memo)?;
    client.apply(&child).await?;
    client.record(Notice::normal(&memo, "Copied", "Made a ConfigMap"));
    let ready = conditions::new(&memo.meta, "Ready", true, "Copied", "");
    let report = |memo: &mut Memo| {
        conditions::set(&mut memo.status.get_or_insert_default().conditions, ready);
    };
    client.modify_status(&memo, report).await?;
    Ok(Action::Done)
}

fn child_rule(verbs: &[Verb]) -> Rule {
    Rule::on::<ConfigMap>(verbs.iter().copied())
}

fn status_rule() -> Rule {
    Rule::on::<Memo>([Verb::Patch]).subresource("status")
}

/// Runs the Memo controller with these rules and an election, until the Memo is ready.
async fn run_with(t: &Test, rules: Vec<Rule>) -> trimtab_testenv::Result<Vec<String>> {
    let mut options = t.options();
    options.election = Some(Election::new(t.key("lock")));
    let set_up = |manager: &mut Manager| {
        let controller = manager.controller("memo").for_(kind::<Memo>());
        let controller = rules.into_iter().fold(controller, |it, rule| it.rbac(rule));
        controller.reconcile(reconcile);
        Ok(())
    };
    let story = async {
        let is_ready = |memo: &Value| memo["status"]["conditions"][0]["status"] == "True";
        t.wait("memo/memo", is_ready).await;
        t.wait_event("Copied").await;
        t.wait_event("LeaderElection").await;
        Ok(())
    };
    t.plane.run_under_role(options, set_up, story).await
}

#[test]
fn a_test_under_the_role_names_a_missing_rule_and_reports_an_unused_one() {
    test(async |t| {
        create_memo(&t).await;
        let no_create = vec![child_rule(&[Verb::Patch]), status_rule()];
        let error = run_with(&t, no_create).await.unwrap_err().to_string();
        assert!(
            error.contains("memo: no rule allows `create configmaps"),
            "{error}"
        );

        let no_status = vec![child_rule(&[Verb::Create, Verb::Patch])];
        let error = run_with(&t, no_status).await.unwrap_err().to_string();
        let declaration = r#"`Rule::on::<Memo>([Verb::Patch]).subresource("status")`"#;
        assert!(error.contains(declaration), "{error}");

        t.delete("cm/memo").await;
        let too_many = vec![
            child_rule(&[Verb::Create, Verb::Patch, Verb::Delete]),
            status_rule(),
            Rule::on::<Secret>([Verb::Get]).allow_unused(),
        ];
        assert_eq!(
            run_with(&t, too_many).await.unwrap(),
            ["delete configmaps, declared by the controller memo"]
        );
    });
}

#[test]
fn a_watch_of_one_name_lists_no_other_for_an_apply_or_after_a_conflict() {
    test(async |t| {
        t.apply(t.map("settings", "1")).await;
        t.apply(t.map("another", "1")).await;
        let mut options = t.options();
        let only_settings = Selection::all()
            .namespaces([&*t.namespace])
            .field("metadata.name", "settings");
        let cache = options.cluster.cache;
        options.cluster.cache = cache.select(ConfigMap::kind(), only_settings);

        let log = Log::default();
        let maps = [t.map("another", "2"), t.map("child", "1")];
        let noted = log.clone();
        let write_others = move |request: Request, client: Client| {
            let [taken, child] = maps.clone();
            let log = noted.clone();
            async move {
                let settings = client.get::<ConfigMap>(&request).await?.unwrap();
                client.apply_child(&settings, &child).await?;
                log.add(client.create(&taken).await.unwrap_err().is_already_exists());
                Ok(Action::Done)
            }
        };
        let set_up = |manager: &mut Manager| {
            let controller = manager.controller("settings").for_(kind::<ConfigMap>());
            let rule = child_rule(&[Verb::Create, Verb::Patch]);
            controller.rbac(rule).reconcile(write_others);
            Ok(())
        };
        let story = async {
            log.wait("true", 1).await;
            Ok(())
        };
        let unused = t.plane.run_under_role(options, set_up, story).await;
        assert_eq!(unused.unwrap(), [""; 0]);
    });
}

#[test]
fn a_refusal_in_the_log_says_what_the_role_lacks() {
    test(async |t| {
        let mut only_watches = Manager::offline(Options::default()).unwrap();
        only_watches.add_rbac(Rule::on::<ConfigMap>([Verb::List, Verb::Watch]));
        let permissions = only_watches.permissions().unwrap();
        for object in rbac::roles(&permissions, &t.key("counter")) {
            t.plane.client().apply(&object).await.unwrap();
        }
        let user = format!("system:serviceaccount:{}:counter", t.namespace);
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_minimal"));
        command.env("KUBECONFIG", t.plane.kubeconfig_for(&user, &[]).unwrap());
        let process = t.plane.spawn("refused", &mut command).unwrap();

        let mut map = t.map("counted", "1");
        map.metadata.labels = Some([("example.com/count".into(), "true".into())].into());
        t.apply(map).await;
        let advice = "rbac=\"the code asks for `patch configmaps/";
        let wrong_count = json!({"metadata": {"annotations": {"example.com/keys": "0"}}});
        let provoke = || async {
            // Another test's counter may put it right first.
            t.patch("cm/counted", wrong_count.clone()).await;
            Ok::<_, String>(process.log_tail(100))
        };
        eventually("the advice is logged")
            .until(provoke, |log| log.contains(advice))
            .await;
    });
}

#[test]
fn conditions_are_merged_by_type_and_kubectl_shows_ready_and_age() {
    test(async |t| {
        create_memo(&t).await;
        let path = t.path("memo/memo").await + "/status";
        let status = |types: &[&str]| {
            let condition = |it: &&str| conditions::new(&Default::default(), it, true, "Set", "");
            let conditions: Vec<_> = types.iter().map(condition).collect();
            let api_version = "roles.example.com/v1";
            json!({"apiVersion": api_version, "kind": "Memo", "status": {"conditions": conditions}})
        };
        let client = t.plane.client();
        let twice = status(&["Ready", "Ready"]);
        let refusal = client.patch(&path, Patch::Merge, &twice).await.unwrap_err();
        assert!(refusal.to_string().contains("Duplicate value"), "{refusal}");

        let others = status(&["Audited"]);
        client.patch(&path, Patch::Merge, &others).await.unwrap();
        let ours = status(&["Ready"]);
        let memo = client.patch(&path, Patch::Apply, &ours).await.unwrap();
        assert_eq!(memo["status"]["conditions"].as_array().unwrap().len(), 2);

        let get = ["get", "memos.roles.example.com", "-n", &t.namespace];
        let table = kubectl(&t, &get, "").await;
        let words: Vec<_> = table.split_whitespace().collect();
        assert_eq!(words[..5], ["NAME", "READY", "AGE", "memo", "True"]);
    });
}

#[test]
fn kubectl_reads_each_string_of_the_yaml_as_it_was() {
    let words = "yes Yes NO on Off y n true null ~ 1e3 1E3 0755 0o755 0x1F 0b11 1_000 +1 .5 1. \
                 .inf .NaN 1:30 2001-01-01 << = - ? : # a: *a &a !a %a @a `a | > --- ... {} [] \
                 'a' \"a\" a,b é \u{feff} \u{85} \u{2028} \u{1b}";
    let mut texts: Vec<String> = words.split(' ').map(Into::into).collect();
    let phrases = ["", " ", " a", "a ", "a: b", "a #b", "- a", "\ta", "a\r\nb"];
    let blocks = [
        "\n",
        "a\n",
        "a\n\n",
        "\na",
        " a\n b",
        "a\n---\nb",
        "\ta\nb",
        "a\n \n",
    ];
    texts.extend(phrases.into_iter().chain(blocks).map(Into::into));
    texts.extend(["word ", "a  b ", " x", "a: # "].map(|it| it.repeat(40)));

    let as_keys = texts.iter().map(|it| (it.clone(), json!(it)));
    let spec = json!({"list": texts, "map": serde_json::Map::from_iter(as_keys), "empty": {}});
    let object = |name| {
        let metadata = json!({"name": name});
        json!({"apiVersion": "a.example.com/v1", "kind": "A", "metadata": metadata, "spec": spec})
    };
    test(async |t| {
        let yaml = to_yaml(&[object("first"), object("second")]).unwrap();
        let convert = ["label", "--local", "-f", "-", "-o", "json", "a=b"];
        let printed = kubectl(&t, &convert, &yaml).await;
        let objects = serde_json::Deserializer::from_str(&printed).into_iter::<Value>();
        let specs: Vec<_> = objects.map(|it| it.unwrap()["spec"].take()).collect();
        assert_eq!(specs, [spec.clone(), spec.clone()]);
    });
}

/// No object of this kind is ever made, so the API server never calls the Service.
#[derive(
    CustomResource, Clone, Debug, serde::Deserialize, serde::Serialize, schemars::JsonSchema,
)]
#[kube(
    group = "roles.example.com",
    version = "v1",
    kind = "Draft",
    namespaced
)]
struct DraftSpec {}

#[test]
fn an_operator_gets_ready_with_the_arguments_and_rights_of_its_manifests() {
    test(async |t| {
        let allow = |_: Admission<Draft>| std::future::ready(Verdict::allow());
        let webhooks = Webhooks::new().validating(allow);
        let manifests = Manifests::new("drafts")
            .namespace(&t.namespace)
            .image("drafts:1")
            .args([format!("--namespaces={}", t.namespace)])
            .crds([Draft::crd()])
            .webhooks(&webhooks);
        let set_up = |manager: &mut Manager, flags: &Flags| -> Result<(), Failure> {
            let controller = manager.controller("draft").for_(kind::<Draft>());
            controller.reconcile(Log::default().reconciler());
            Ok(flags.serve_webhooks(manager, &webhooks, manifests.rotator())?)
        };
        let objects =
            manifests.objects(Flags::command(), Default::default(), |manager, matches| {
                set_up(manager, &Flags::from_arg_matches(matches)?)
            });
        let restricted = "pod-security.kubernetes.io/enforce=restricted";
        kubectl(&t, &["label", "namespace", &t.namespace, restricted], "").await;
        let yaml = to_yaml(&objects.unwrap()).unwrap();
        kubectl(&t, &["apply", "-f", "-"], &yaml).await;

        let has_its_pods = |deployment: &Value| deployment["status"]["replicas"] == 2;
        let deployment = t.wait("deploy/drafts", has_its_pods).await;
        let pod = &deployment["spec"]["template"]["spec"];
        let args = pod["containers"][0]["args"].as_array().unwrap();
        let home = format!("--leader-election-namespace={}", t.namespace);
        let outside_a_pod = [
            "--health-probe-bind-address=0",
            "--metrics-bind-address=0",
            "--webhook-bind-address=127.0.0.1:0",
            &home,
        ];
        let args = args.iter().filter_map(Value::as_str).chain(outside_a_pod);
        let flags = Flags::try_parse_from(["drafts"].into_iter().chain(args)).unwrap();
        let account = pod["serviceAccountName"].as_str().unwrap();
        let user = format!("system:serviceaccount:{}:{account}", t.namespace);
        let kubeconfig = t.plane.kubeconfig_for(&user, &[]).unwrap();
        let config = Config::from_kubeconfig(kubeconfig).await.unwrap();
        let mut manager = flags.manager(config, Default::default()).unwrap();
        set_up(&mut manager, &flags).unwrap();
        let monitor = manager.monitor();
        let operator = Running::manager(manager);

        t.wait("lease/drafts", |it| {
            it["spec"]["holderIdentity"].is_string()
        })
        .await;
        let failing = || {
            let checks = monitor.readiness().into_iter();
            Vec::from_iter(checks.filter_map(|check| check.failure))
        };
        until("it is ready", failing, Vec::is_empty).await;
        operator.stop().await.unwrap();
    });
}
