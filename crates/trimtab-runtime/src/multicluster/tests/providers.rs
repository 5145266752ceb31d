//! What the providers make of Secrets and files. No cluster is run here.

use std::{fs, os::unix::fs::symlink, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use trimtab_world::{Fault, simulate};

use super::*;
use crate::{
    multicluster::{Provider, Secrets, folder::Reader},
    test_cluster::cluster_on,
};

const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const LABEL: &str = "sigs.k8s.io/multicluster-runtime-kubeconfig";

fn kubeconfig(host: &str) -> String {
    format!(
        "clusters:\n- name: k\n  cluster:\n    server: https://{host}.example\n    \
         insecure-skip-tls-verify: true\ncontexts:\n- name: c\n  context: {{cluster: k, user: u}}\n\
         current-context: c\nusers:\n- name: u\n  user:\n    token: s3cret\n"
    )
}

/// Each as `NAME=HOST`, with `!` if its latest configuration is bad.
fn summary(clusters: &Clusters) -> Vec<String> {
    let known = clusters.known().read();
    let mut summary = Vec::new();
    for (name, entry) in &known.entries {
        let server = entry.usable.as_ref().map(|it| it.config.server());
        let host = server.unwrap_or_default().replace("https://", "");
        let mark = if entry.error.is_some() { "!" } else { "" };
        summary.push(format!("{name}={}{mark}", host.replace(".example", "")));
        assert!(!format!("{:?}", entry.error).contains("s3cret"));
    }
    summary
}

fn secret(name: &str, text: &str) -> Value {
    let data = json!({"kubeconfig": BASE64_STANDARD.encode(text)});
    json!({"metadata": {"name": name, "labels": {LABEL: "true"}}, "data": data})
}

#[test]
fn secrets_add_change_and_remove_clusters_and_a_failed_read_removes_none() {
    simulate(1, async {
        let server = Server::new();
        let connection = server.connect("operator");
        let clusters = Clusters::new(cluster_on(&connection));
        let patch = |name, patch| server.patch(&format!("{SECRETS}/{name}"), &patch).unwrap();
        let with_file = kubeconfig("sly").replace("token:", "tokenFile:");
        for (name, text) in [
            ("east", kubeconfig("east")),
            ("west", kubeconfig("west")),
            ("north", kubeconfig("north")),
            ("sly", with_file),
        ] {
            server.create(SECRETS, &secret(name, &text)).unwrap();
        }
        let empty = json!({"metadata": {"name": "empty", "labels": {LABEL: "true"}}});
        server.create(SECRETS, &empty).unwrap();
        server.create(SECRETS, &named("unlabelled")).unwrap();
        connection.script(|_| Some(Fault::Refuse(403)));
        let followed = clusters.clone();
        tokio::spawn(async move { followed.follow(&Secrets::new("default")).await });
        pass(1).await;
        assert!(clusters.readiness().unwrap_err().contains("the Secrets"));

        connection.heal();
        pass(5).await;
        let all = ["east=east", "empty=!", "north=north", "sly=!", "west=west"];
        assert_eq!(summary(&clusters), all);

        let generation = clusters.known().read().generation;
        patch("east", json!({"metadata": {"annotations": {"a": "b"}}}));
        pass(1).await;
        connection.script(|_| Some(Fault::Refuse(403)));
        connection.cut_watches();
        let path = format!("{SECRETS}/sly");
        server.delete(&path, &Value::Null).unwrap();
        pass(100).await;
        assert_eq!(clusters.known().read().generation, generation);
        assert!(clusters.is_provider_failing() && clusters.readiness().is_ok());

        connection.heal();
        pass(31).await;
        patch("east", secret("east", &kubeconfig("moved")));
        patch("west", secret("west", "token: [s3cret"));
        patch("north", json!({"metadata": {"labels": null}}));
        pass(1).await;
        assert_eq!(summary(&clusters), ["east=moved", "empty=!", "west=west!"]);
        assert!(!clusters.is_provider_failing());
    });
}

#[test]
fn a_broken_watch_keeps_no_secret_from_being_read_and_fails_only_once_it_is_denied_for_good() {
    simulate(1, async {
        let server = Server::new();
        let connection = server.connect("operator");
        let clusters = Clusters::new(cluster_on(&connection));
        for index in 0..20 {
            let secret = secret(&format!("east-{index}"), &kubeconfig("east"));
            server.create(SECRETS, &secret).unwrap();
        }
        connection.script(|it| (it.verb == "watch").then_some(Fault::Refuse(403)));
        let run = || {
            let clusters = clusters.clone();
            tokio::spawn(async move { Secrets::new("default").run(clusters).await })
        };
        let denied = run();
        pass(1).await;
        assert_eq!(summary(&clusters).len(), 20);
        pass(60).await;
        assert!(denied.is_finished() && denied.await.unwrap().is_err());

        connection.heal();
        let running = run();
        pass(5).await;
        connection.cut_watches();
        let west = secret("west", &kubeconfig("west"));
        server.create(SECRETS, &west).unwrap();
        pass(5).await;
        assert_eq!(summary(&clusters).len(), 21);
        assert!(!running.is_finished());
    });
}

struct Watched {
    folder: tempfile::TempDir,
    clusters: Clusters,
    reader: Reader,
}

impl Watched {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let clusters = Clusters::new(cluster_on(&Server::new().connect("operator")));
        Self {
            reader: Reader::new(folder.path().into(), clusters.clone()),
            folder,
            clusters,
        }
    }

    fn write(&self, file: &str, text: &str) {
        let path = self.folder.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn remove(&self, file: &str) {
        fs::remove_file(self.folder.path().join(file)).unwrap();
    }

    fn link(&self, file: &str, target: &str) {
        let temporary = self.folder.path().join("..data_tmp");
        symlink(Path::new(target), &temporary).unwrap();
        fs::rename(temporary, self.folder.path().join(file)).unwrap();
    }

    fn after(&mut self, reads: usize) -> Vec<String> {
        for _ in 0..reads {
            self.reader.poll().unwrap();
        }
        summary(&self.clusters)
    }
}

#[test]
fn of_a_folder_only_kubeconfigs_count_and_a_bad_one_stops_no_other() {
    let mut t = Watched::new();
    let leftovers = "east.yaml~ .east.yaml.swp #east.yaml# .#east.yaml ._east.yaml east.yaml.bak \
                     east.yaml.orig east.yaml___jb_tmp___ 4913 README.md old/east.yaml";
    let files = "east.yaml West.Prod.KUBECONFIG twice.yaml twice.yml folder.yaml/file";
    for file in leftovers.split_whitespace().chain(files.split(' ')) {
        t.write(file, &kubeconfig("good"));
    }
    t.write("east (1).yaml", &kubeconfig("copy"));
    t.write("empty.yaml", "");
    t.write("huge.yaml", &"#".repeat(2 << 20));
    t.link("dangling.yaml", "nothing");

    let expected = [
        "West.Prod=good",
        "dangling=!",
        "east=good",
        "east (1)=!",
        "empty=!",
        "folder=!",
        "huge=!",
        "twice=!",
    ];
    assert_eq!(t.after(2), expected);
}

#[test]
fn a_file_that_is_being_written_or_replaced_changes_nothing() {
    let mut t = Watched::new();
    t.write("east.yaml", &kubeconfig("old"));
    assert_eq!(t.after(2), ["east=old"]);
    t.remove("east.yaml");
    assert_eq!(t.after(1), ["east=old"]);

    let text = kubeconfig("new");
    for length in 0..=text.len() {
        t.write("east.yaml", &text[..length]);
        assert_eq!(t.after(1), ["east=old"]);
    }
    assert_eq!(t.after(1), ["east=new"]);

    t.write("east.yaml", text.split("users:").next().unwrap());
    assert_eq!(t.after(2), ["east=new!"]);
    t.write("east.yaml", &text);
    assert_eq!(t.after(2), ["east=new"]);
    t.remove("east.yaml");
    assert_eq!(t.after(2), NONE);
}

#[test]
fn a_projected_volume_is_followed_and_a_missing_folder_removes_nothing() {
    let mut t = Watched::new();
    let with_file = kubeconfig("west").replace("token: s3cret", "tokenFile: token");
    t.write("..2030_01/east.yaml", &kubeconfig("east"));
    t.write("..2030_02/west.yaml", &with_file);
    t.link("..data", "..2030_01");
    t.link("east.yaml", "..data/east.yaml");
    assert_eq!(t.after(2), ["east=east"]);

    t.link("..data", "..2030_02");
    assert_eq!(t.after(1), ["east=east"]);
    t.link("west.yaml", "..data/west.yaml");
    t.remove("east.yaml");
    assert_eq!(t.after(2), ["west=!"]);
    t.write("token", "s3cret");
    assert_eq!(t.after(1), ["west=west"]);

    fs::remove_dir_all(t.folder.path()).unwrap();
    for _ in 0..3 {
        t.reader.poll().unwrap_err();
    }
    assert_eq!(summary(&t.clusters), ["west=west"]);
}

#[test]
fn a_provider_that_panics_is_run_again_and_its_clusters_stay() {
    simulate(1, async {
        let clusters = Clusters::new(cluster_on(&Server::new().connect("operator")));
        let provider = |clusters: Clusters| async move {
            let is_first_run = summary(&clusters).is_empty();
            let name = if is_first_run { "east" } else { "west" };
            clusters.insert(name, (), Config::from_server("https://a.example"));
            assert!(!is_first_run, "a bug");
            Ok(())
        };
        clusters.clone().follow(&provider).await;
        assert_eq!(summary(&clusters), ["east=a", "west=a"]);
    });
}
