//! A proxy through which the API server reaches this machine and nothing else.

use std::net::IpAddr;

use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpStream, UnixListener, UnixStream},
    task::JoinSet,
};

use super::files::Files;
use crate::{Result, error::Context};

const CONFIG_FILE: &str = "egress.json";
const MAX_REQUEST_BYTES: u64 = 4096;

/// It serves until it is dropped.
pub(super) struct Egress {
    /// The API server's flag that sends its connections here.
    pub flag: String,
    _task: JoinSet<()>,
}

impl Egress {
    pub fn start(files: &Files) -> Result<Self> {
        let socket = files.dir().join("egress.sock");
        let listener = UnixListener::bind(&socket).context(socket.display())?;
        // Nodes, pods and Services are the first, and webhooks with a URL the second.
        let selections = ["cluster", "controlplane"].map(|name| {
            let transport = json!({"uds": {"udsName": socket}});
            let connection = json!({"proxyProtocol": "HTTPConnect", "transport": transport});
            json!({"name": name, "connection": connection})
        });
        let config = json!({
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": selections,
        });
        files.write(CONFIG_FILE, &config.to_string())?;

        let mut task = JoinSet::new();
        task.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(tunnel(stream));
            }
        });
        Ok(Self {
            flag: files.flag("egress-selector-config-file", CONFIG_FILE),
            _task: task,
        })
    }
}

/// Answers one `CONNECT`.
async fn tunnel(mut client: UnixStream) -> std::io::Result<()> {
    // The client sends nothing more until it has the answer, so the buffer takes no data away.
    let mut lines = BufReader::new((&mut client).take(MAX_REQUEST_BYTES)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|it| !it.is_empty()) {}

    let target = request.split(' ').nth(1).unwrap_or_default();
    if !is_loopback(target) {
        let refusal = b"HTTP/1.1 403 This cluster is simulated, and nothing runs there\r\n\r\n";
        return client.write_all(refusal).await;
    }
    let Ok(mut server) = TcpStream::connect(target).await else {
        let failure = b"HTTP/1.1 502 Connection refused\r\n\r\n";
        return client.write_all(failure).await;
    };
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}

/// `target` is a host and a port.
fn is_loopback(target: &str) -> bool {
    let Some((host, _)) = target.rsplit_once(':') else {
        return false;
    };
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_reached() {
        for target in ["127.0.0.1:443", "[::1]:443", "localhost:8443"] {
            assert!(is_loopback(target), "{target}");
        }
        for target in ["172.16.0.2:10250", "localhost.example:443", "127.0.0.1", ""] {
            assert!(!is_loopback(target), "{target}");
        }
    }
}
