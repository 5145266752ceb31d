use crate::support::*;

#[test]
fn every_namespace_keeps_a_default_account() {
    let t = Test::new();
    let first = t.get("serviceaccount/default");
    assert_eq!(
        t.create(pod("web", "web"))["spec"]["serviceAccountName"],
        "default"
    );

    t.delete("serviceaccount/default");
    t.wait("serviceaccount/default", "made anew", |account| {
        account.uid() != first.uid()
    });

    for namespace in ["default", "kube-system", "kube-public", "kube-node-lease"] {
        t.in_namespace(namespace)
            .wait_for("serviceaccount/default", json!({}));
    }
}

#[test]
fn edits_to_the_default_account_stand_and_other_accounts_are_not_restored() {
    let t = Test::new();
    let edited = t.patch(
        "serviceaccount/default",
        json!({"imagePullSecrets": [{"name": "registry"}]}),
    );
    t.create(object("v1", "ServiceAccount", "other"));
    t.delete("serviceaccount/other");
    t.patch(
        &format!("namespace/{}", t.namespace),
        json!({"metadata": {"labels": {"touched": "yes"}}}),
    );

    t.another_namespace();
    t.wait_quiet();
    assert_eq!(t.list("serviceaccounts"), [edited]);
}
