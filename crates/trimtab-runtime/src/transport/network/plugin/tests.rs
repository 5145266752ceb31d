use tempfile::TempDir;

use super::*;

const VERSION: &str = "client.authentication.k8s.io/v1";
/// Prints a token that is the number of the run, with the further fields in `$MORE`.
const ANSWER: &str = r#"printf '{"apiVersion": "%s", "status": {"token": "%s"%s}}' \
    "$VERSION" $(wc -l <runs) "$MORE""#;

/// A plugin that counts its runs in a file of `folder`, and then runs `script` there.
fn config(folder: &TempDir, script: &str, more: &str) -> ExecConfig {
    let script = format!("cd \"$0\"; echo >>runs; {script}");
    let config = json!({
        "apiVersion": VERSION,
        "command": "sh",
        "args": ["-c", script, folder.path()],
        "env": [{"name": "VERSION", "value": VERSION}, {"name": "MORE", "value": more}],
        "interactiveMode": "Never",
    });
    serde_json::from_value(config).unwrap()
}

async fn token(plugin: &Arc<Plugin>) -> HeaderValue {
    plugin.credential().await.unwrap().header.clone().unwrap()
}

#[tokio::test]
async fn all_clients_share_one_run_until_its_credential_is_refused() {
    let folder = TempDir::new().unwrap();
    let one = Plugin::shared(&config(&folder, ANSWER, ""));
    let other = Plugin::shared(&config(&folder, ANSWER, ""));

    let (first, same) = tokio::join!(one.credential(), token(&other));
    assert_eq!(same, "Bearer 1");
    assert_eq!(token(&one).await, "Bearer 1");

    let first = first.unwrap();
    one.reject(&first);
    assert_eq!(token(&other).await, "Bearer 2");
    other.reject(&first);
    assert_eq!(token(&one).await, "Bearer 2");
}

#[tokio::test]
async fn a_plugin_runs_again_once_its_credential_has_expired() {
    for (year, second) in [(2001, "Bearer 2"), (2999, "Bearer 1")] {
        let folder = TempDir::new().unwrap();
        let expiry = format!(r#", "expirationTimestamp": "{year}-01-01T02:00:00.5+02:00""#);
        let plugin = Plugin::shared(&config(&folder, ANSWER, &expiry));
        assert_eq!(token(&plugin).await, "Bearer 1");
        assert_eq!(token(&plugin).await, second);
    }
}

/// The test has one thread, so it could not open the gate if the plugin held that thread.
#[tokio::test]
async fn a_run_holds_up_no_other_task_and_outlives_its_caller() {
    let folder = TempDir::new().unwrap();
    let script = format!("until [ -e gate ]; do sleep 0.01; done; {ANSWER}");
    let plugin = Plugin::shared(&config(&folder, &script, ""));

    assert!(plugin.credential().now_or_never().is_none());
    while !folder.path().join("runs").exists() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    std::fs::write(folder.path().join("gate"), "").unwrap();
    assert_eq!(token(&plugin).await, "Bearer 1");
}

#[tokio::test(start_paused = true)]
async fn a_plugin_that_hangs_is_given_up_and_gets_longer_the_next_time() {
    let folder = TempDir::new().unwrap();
    let plugin = Plugin::shared(&config(&folder, "exec sleep 600", ""));
    for seconds in [30, 60] {
        let error = plugin.credential().await.unwrap_err();
        assert!(error.ends_with(&format!("within {seconds} s")), "{error}");
        assert_eq!(*plugin.credential().await.unwrap_err(), *error);
        tokio::time::advance(RETRY_AFTER).await;
    }
}

#[tokio::test]
async fn a_failure_names_its_cause_and_no_secret() {
    let folder = TempDir::new().unwrap();
    let half = r#", "clientKeyData": "hunter2""#;
    for (script, more, cause) in [
        ("echo hunter2; exit 3", "", "exit status: 3"),
        ("echo hunter2", "", "did not print an ExecCredential"),
        ("exec yes hunter2 2>&-", "", "printed more than"),
        ("echo 'status: {token: hunter2}'", "", "the apiVersion"),
        ("echo apiVersion: $VERSION", "", "neither a token nor"),
        (ANSWER, half, "only one of a certificate and its key"),
    ] {
        let plugin = Plugin::shared(&config(&folder, script, more));
        let error = plugin.credential().await.unwrap_err();
        assert!(error.contains(cause), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}
