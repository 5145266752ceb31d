//! `trimtab whatif`. `campaign` compares its forecasts with what then really happens.

mod answers;
mod campaign;
mod input;
mod losses;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::NamedTempFile;

use super::{Ran, run};
use crate::support::*;

/// Runs `trimtab whatif` in the test's namespace, with the words of `line`.
fn whatif_as(t: &Test, kubeconfig: &Path, line: &str) -> Ran {
    let mut command = Command::new(trimtab_binary());
    command.arg("whatif").args(line.split_whitespace());
    run(command
        .args(["-n", &t.namespace])
        .env("KUBECONFIG", kubeconfig))
}

fn whatif(t: &Test, line: &str) -> Ran {
    whatif_as(t, t.plane().kubeconfig(), line)
}

fn file_with(text: &str) -> NamedTempFile {
    let mut file = NamedTempFile::with_suffix(".yaml").expect("a temporary file");
    file.write_all(text.as_bytes())
        .expect("the file is written");
    file
}

/// A file with these objects, and the words that apply it.
fn applying(objects: &[Value]) -> (NamedTempFile, String) {
    let documents: Vec<_> = objects.iter().map(|it| format!("---\n{it:#}\n")).collect();
    let file = file_with(&documents.concat());
    let line = format!("apply -f {}", file.path().display());
    (file, line)
}

/// The kubeconfig of a new user, whose requests the audit log has. `binding` is `RoleBinding` or
/// `ClusterRoleBinding`.
fn user_with_role(t: &Test, user: &str, binding: &str, role: &str) -> PathBuf {
    let group = "rbac.authorization.k8s.io";
    t.create(object(&format!("{group}/v1"), binding, user).with(json!({
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": role},
        "subjects": [{"apiGroup": group, "kind": "User", "name": user}],
    })));
    t.wait_until("the role is in force", || {
        t.try_kubectl(&["auth", "can-i", "list", "pods", "--as", user])
            .status
            .success()
    });
    t.plane().kubeconfig_for(user, &[]).expect("a kubeconfig")
}

/// A StatefulSet's template for claims of a class.
fn claim_template(class: &str) -> Value {
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": class,
        "resources": {"requests": {"storage": "1Gi"}},
    });
    json!({"metadata": {"name": "data"}, "spec": spec})
}

/// The volume that a provisioner would make for a claim.
fn volume_for(claim: &Value, policy: &str) -> Value {
    object("v1", "PersistentVolume", &format!("pvc-{}", claim.uid())).with(json!({
        "metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": "disks.example.com"}},
        "spec": {
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": claim["spec"]["storageClassName"],
            "persistentVolumeReclaimPolicy": policy,
            "hostPath": {"path": "/simulated"},
            "claimRef": {
                "namespace": claim["metadata"]["namespace"],
                "name": claim.name(),
                "uid": claim.uid(),
            },
        },
    }))
}
