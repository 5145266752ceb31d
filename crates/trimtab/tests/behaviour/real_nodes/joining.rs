//! From `kubeadm join` to a node with certificates and a pod range.

use std::collections::HashSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use trimtab_testenv::real_nodes::Node;

use super::cluster::{Kubeadm, must};
use crate::support::*;

const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
const CLIENT_CERTIFICATE: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";

/// Waits until the kubelet of this node uses a certificate that the cluster issued, and returns the
/// request for it.
fn wait_issued(t: &Test, node: &Node) -> Value {
    t.until("the kubelet has an issued certificate", || {
        let read = format!("sed '/END CERTIFICATE/q' {CLIENT_CERTIFICATE}");
        let in_use = node.run(&read).map_err(|error| error.to_string())?;
        let encoded = BASE64_STANDARD.encode(&in_use);
        let mut requests = t.list("csr").into_iter();
        let request = requests.find(|it| it["status"]["certificate"] == encoded);
        request.ok_or(in_use)
    })
}

/// The workers have joined: kubeadm has checked the manager's signature of `cluster-info`.
pub fn a_token_leads_to_certificates_and_a_pod_range(cluster: &Kubeadm, t: &Test) {
    for worker in &cluster.workers {
        let request = wait_issued(t, worker);
        let user = request.text("/spec/username");
        assert!(user.starts_with("system:bootstrap:"), "{user}");
        request.assert_has(json!({
            "spec": {"signerName": CLIENT_SIGNER},
            "status": {"conditions": [{"type": "Approved", "reason": "AutoApproved"}]},
        }));

        // The API server accepts only a kubelet whose serving certificate the cluster's CA signed.
        let health = format!(
            "kubectl get --raw /api/v1/nodes/{}/proxy/healthz",
            worker.name()
        );
        assert_eq!(cluster.run(&format!("retry {health}; {health}")), "ok");
    }

    let nodes = t.list("nodes");
    let ranges: HashSet<_> = nodes.iter().map(|it| it.text("/spec/podCIDR")).collect();
    let expected = ["10.244.0.0/24", "10.244.1.0/24", "10.244.2.0/24"];
    assert_eq!(ranges, expected.into());
}

/// A kubelet whose only certificate is the one in its kubeconfig rotates it at once, and not months
/// from now.
pub fn a_kubelet_rotates_its_certificate(cluster: &Kubeadm, t: &Test) {
    let worker = &cluster.workers[1];
    let first = wait_issued(t, worker);

    must(worker.kill_kubelet());
    must(worker.run(
        "kubectl --kubeconfig=/etc/kubernetes/kubelet.conf config view --flatten >embedded
         mv embedded /etc/kubernetes/kubelet.conf
         rm /var/lib/kubelet/pki/kubelet-client-*",
    ));
    must(worker.start_kubelet());

    let second = wait_issued(t, worker);
    assert_ne!(second.name(), first.name());
    let user = format!("system:node:{}", worker.name());
    second.assert_has(json!({"spec": {"signerName": CLIENT_SIGNER, "username": user}}));
    let who = worker.run(&format!(
        "kubectl --server=https://198.18.0.10:6443 \\
             --certificate-authority=/etc/kubernetes/pki/ca.crt \\
             --client-certificate={CLIENT_CERTIFICATE} --client-key={CLIENT_CERTIFICATE} \\
             auth whoami --output=jsonpath={{.status.userInfo.username}}"
    ));
    assert_eq!(must(who), user);
}
