//! Readiness under real RBAC.

use trimtab_runtime::{Config, rbac};
use trimtab_testenv::FaultProxy;

use crate::support::*;

#[test]
#[ignore = "it waits out the time for which a denial is put down to a restart"]
fn long_a_watch_whose_role_is_taken_away_fails_readiness_until_it_is_back() {
    test(async |t| {
        let account = format!("system:serviceaccount:{}:operator", t.namespace);
        let proxy = FaultProxy::start(t.plane).await.unwrap();
        let kubeconfig = t.plane.kubeconfig_for(&account, &[]).unwrap();
        let config = Config::from_kubeconfig(proxy.kubeconfig(&kubeconfig).unwrap()).await;
        let mut manager = Manager::new(config.unwrap(), t.options()).unwrap();
        let log = Log::default();
        let controller = manager.controller("maps").for_(kind::<ConfigMap>());
        controller.reconcile(log.reconciler());
        let roles = rbac::roles(&manager.permissions().unwrap(), &t.key("operator"));
        for object in &roles {
            t.apply(object).await;
        }
        let monitor = manager.monitor();
        let _operator = Running::manager(manager);
        t.apply(t.map("first", "")).await;
        log.wait("first", 1).await;

        let mut without_watch = roles[0].clone();
        let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]});
        without_watch["rules"] = json!([rule]);
        t.apply(without_watch).await;
        let failures = || {
            let checks = monitor.readiness().into_iter();
            checks.filter_map(|it| it.failure).collect::<String>()
        };
        // The server checks a watch's right only when it opens.
        let after_a_cut = || {
            proxy.cut_watches();
            failures()
        };
        let names_the_rule = |it: &String| it.contains("resources: [configmaps]");
        until("it is unready", after_a_cut, names_the_rule).await;

        t.apply(&roles[0]).await;
        until("it is ready again", failures, String::is_empty).await;
    });
}
