use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ring::digest::{SHA256, digest};

use super::releases::{ETCD_VERSION, Servers, hex, platform};
use super::*;

fn archive(folder: &str, programs: &[Program]) -> Vec<u8> {
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(
        Vec::new(),
        flate2::Compression::fast(),
    ));
    for name in programs.iter().map(|program| program.file_name()) {
        let mut header = tar::Header::new_gnu();
        header.set_size(name.len() as u64);
        tar.append_data(&mut header, format!("{folder}/{name}"), name.as_bytes())
            .unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

/// Imitates both projects' download servers, behind a redirect. Also returns the number of files
/// served.
fn servers(cache: &Path, spoil: impl FnOnce(&mut Vec<u8>)) -> (Binaries, Arc<AtomicUsize>) {
    let platform = platform().unwrap();
    let server = archive("kubernetes/server/bin", &Program::ALL[1..]);
    let mut etcd = archive("etcd-v3", &[Program::Etcd]);
    let etcd_name = format!("etcd-v{ETCD_VERSION}-{platform}.tar.gz");
    let sums = format!(
        "{}  other.zip\n{}  {etcd_name}\n",
        "0".repeat(64),
        hex(digest(&SHA256, &etcd))
    );
    spoil(&mut etcd);
    let files = HashMap::from([
        (
            format!("/k/v1.34.3/kubernetes-server-{platform}.tar.gz.sha256"),
            hex(digest(&SHA256, &server)).into_bytes(),
        ),
        (
            format!("/k/v1.34.3/kubernetes-server-{platform}.tar.gz"),
            server,
        ),
        (format!("/e/v{ETCD_VERSION}/SHA256SUMS"), sums.into_bytes()),
        (format!("/e/v{ETCD_VERSION}/{etcd_name}"), etcd),
    ]);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let served = Arc::new(AtomicUsize::new(0));
    let count = served.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let path = head[0].split(' ').nth(1).unwrap();
            let (status, body) = match path.strip_prefix("/cdn").map(|path| files.get(path)) {
                None => (format!("302 Found\r\nLocation: /cdn{path}"), &[][..]),
                Some(None) => ("404 Not Found".into(), &[][..]),
                Some(Some(file)) => ("200 OK".into(), &file[..]),
            };
            count.fetch_add(usize::from(!body.is_empty()), Ordering::SeqCst);
            write!(
                stream,
                "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                body.len()
            )
            .unwrap();
            stream.write_all(body).unwrap();
        }
    });
    let servers = Servers {
        kubernetes: format!("{origin}/k"),
        etcd: format!("{origin}/e"),
    };
    (
        Binaries {
            version: "1.34.3".into(),
            assets: None,
            cache: cache.into(),
            conda: None,
            servers,
        },
        served,
    )
}

#[tokio::test]
async fn release_archives_are_installed_once_however_many_ask() {
    let cache = tempfile::tempdir().unwrap();
    let (binaries, served) = servers(cache.path(), |_| {});
    let (etcd, kubectl) = tokio::join!(
        binaries.path(Program::Etcd),
        binaries.path(Program::Kubectl)
    );
    assert_eq!(fs::read_to_string(etcd.unwrap()).unwrap(), "etcd");
    assert_eq!(
        fs::metadata(kubectl.unwrap()).unwrap().permissions().mode() & 0o100,
        0o100
    );
    binaries.path(Program::Scheduler).await.unwrap();
    assert_eq!(served.load(Ordering::SeqCst), 4);
}

#[tokio::test]
async fn a_release_that_conda_lacks_comes_from_the_archives() {
    let cache = tempfile::tempdir().unwrap();
    let (mut binaries, _) = servers(cache.path(), |_| {});
    binaries.conda = Some("false".into());
    let etcd = binaries.path(Program::Etcd).await.unwrap();
    assert_eq!(fs::read_to_string(etcd).unwrap(), "etcd");
}

#[tokio::test]
async fn a_wrong_checksum_installs_nothing() {
    let cache = tempfile::tempdir().unwrap();
    let (binaries, _) = servers(cache.path(), |etcd| etcd.push(0));
    let error = binaries
        .path(Program::ApiServer)
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("etcd-v") && error.contains("checksum"),
        "{error}"
    );
    let left: Vec<_> = fs::read_dir(cache.path())
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .collect();
    assert_eq!(left, ["install.lock"]);
}

#[tokio::test]
async fn a_version_that_does_not_exist_is_named() {
    let cache = tempfile::tempdir().unwrap();
    let (binaries, _) = servers(cache.path(), |_| {});
    for (version, cause) in [
        ("1.99.0", "404"),
        ("1.34", "such as 1.34.3"),
        ("../../x", "not a Kubernetes version"),
    ] {
        let binaries = Binaries {
            version: version.into(),
            ..binaries.clone()
        };
        let error = binaries.path(Program::Etcd).await.unwrap_err().to_string();
        assert!(error.contains(version) && error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn kubebuilder_assets_come_first_and_the_cache_fills_their_gaps() {
    let cache = tempfile::tempdir().unwrap();
    let assets = tempfile::tempdir().unwrap();
    fs::write(assets.path().join("etcd"), "").unwrap();
    let binaries = Binaries {
        assets: Some(assets.path().into()),
        ..servers(cache.path(), |_| {}).0
    };
    assert_eq!(
        binaries.path(Program::Etcd).await.unwrap(),
        assets.path().join("etcd")
    );
    assert!(
        binaries
            .path(Program::Scheduler)
            .await
            .unwrap()
            .starts_with(cache.path())
    );
    assert!(
        binaries
            .path(Program::ApiServer)
            .await
            .unwrap_err()
            .to_string()
            .contains("KUBEBUILDER_ASSETS")
    );
}
