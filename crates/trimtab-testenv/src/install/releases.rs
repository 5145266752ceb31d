//! Installs from the archives that the Kubernetes and etcd projects publish.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use http::{Request, Response, Uri, header};
use http_body_util::BodyExt;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kube::client::Body;
use ring::digest;

use super::Program;
use crate::error::Context;
use crate::{Error, Result};

/// The release that kubeadm 1.34 deploys.
pub const ETCD_VERSION: &str = "3.6.5";

/// The URLs under which the two projects publish their releases.
#[derive(Debug, Clone)]
pub struct Servers {
    pub kubernetes: String,
    pub etcd: String,
}

impl Default for Servers {
    fn default() -> Self {
        Self {
            kubernetes: "https://dl.k8s.io/release".into(),
            etcd: "https://github.com/etcd-io/etcd/releases/download".into(),
        }
    }
}

pub fn platform() -> Result<&'static str> {
    match (std::env::consts::OS, std::env::consts::ARCH) {
        ("linux", "x86_64") => Ok("linux-amd64"),
        ("linux", "aarch64") => Ok("linux-arm64"),
        ("linux", "s390x") => Ok("linux-s390x"),
        (os, arch) => Err(Error::Other(format!(
            "Kubernetes publishes no servers for {os} on {arch}: \
             install micromamba, or set KUBEBUILDER_ASSETS"
        ))),
    }
}

impl Servers {
    pub async fn install(&self, version: &str, work: &Path, into: &Path) -> Result<()> {
        let platform = platform()?;

        let folder = format!("{}/v{version}", self.kubernetes);
        let archive = format!("kubernetes-server-{platform}.tar.gz");
        install_archive(&folder, &archive, &format!("{archive}.sha256"), work, into).await?;

        let folder = format!("{}/v{ETCD_VERSION}", self.etcd);
        let archive = format!("etcd-v{ETCD_VERSION}-{platform}.tar.gz");
        install_archive(&folder, &archive, "SHA256SUMS", work, into).await
    }
}

/// Downloads the archive `name` from the URL `folder`, checks it against the file `sums` beside it,
/// and unpacks it.
async fn install_archive(
    folder: &str,
    name: &str,
    sums: &str,
    work: &Path,
    into: &Path,
) -> Result<()> {
    let sums_url = format!("{folder}/{sums}");
    let sums = open(&sums_url).await?.into_body();
    let sums = sums.collect_bytes().await.context(&sums_url)?;
    let expected = checksum_of(name, &String::from_utf8_lossy(&sums))
        .ok_or_else(|| Error::Other(format!("{sums_url} has no checksum for {name}")))?;

    let url = format!("{folder}/{name}");
    let archive = work.join(name);
    let actual = download(&url, name, &archive).await?;
    if actual != expected {
        return Err(Error::Other(format!(
            "{url} has the SHA-256 checksum {actual}, but should have {expected}"
        )));
    }

    let into = into.to_owned();
    let unpacking = tokio::task::spawn_blocking(move || unpack(&archive, &into));
    let unpacked = unpacking.await.context(name)?;
    unpacked.context(format_args!("cannot unpack {name}"))
}

/// Reads a bare checksum, or the output of `sha256sum`.
fn checksum_of(name: &str, sums: &str) -> Option<String> {
    for line in sums.lines() {
        let mut words = line.split_whitespace();
        let sum = words.next().unwrap_or_default();
        let file = words.next().map(|file| file.trim_start_matches('*'));
        if sum.len() == 64 && file.is_none_or(|file| file == name) {
            return Some(sum.to_ascii_lowercase());
        }
    }
    None
}

pub fn hex(digest: digest::Digest) -> String {
    digest
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

async fn download(url: &str, name: &str, to: &Path) -> Result<String> {
    let response = open(url).await?;
    let length = response
        .headers()
        .get(header::CONTENT_LENGTH)
        .and_then(|length| length.to_str().ok()?.parse().ok());
    let style = ProgressStyle::with_template("{msg} {bar:30} {bytes}/{total_bytes}")
        .context("progress bar")?;
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar
        .with_style(style)
        .with_message(name.to_owned())
        .with_finish(ProgressFinish::AndClear);
    let mut file = File::create(to).context(to.display())?;
    let mut sum = digest::Context::new(&digest::SHA256);
    let mut body = response.into_body();
    while let Some(frame) = body.frame().await {
        let bytes = frame
            .context(format_args!("the download of {url} broke off"))?
            .into_data()
            .unwrap_or_default();
        sum.update(&bytes);
        file.write_all(&bytes).context(to.display())?;
        bar.inc(bytes.len() as u64);
    }
    Ok(hex(sum.finish()))
}

async fn open(url: &str) -> Result<Response<Body>> {
    let what = format!(
        "cannot download {url} (KUBEBUILDER_ASSETS can name a folder with the programs instead)"
    );
    let mut next = url.to_owned();
    for _ in 0..10 {
        let uri: Uri = next.parse().context(&what)?;
        let host = uri.authority().map_or("", |host| host.as_str());
        let origin = format!("{}://{host}", uri.scheme_str().unwrap_or("https"));
        // Given no CA, kube's client is a plain HTTPS client that trusts the system's roots.
        let mut config = kube::Config::new(origin.parse().context(&what)?);
        config.read_timeout = Some(Duration::from_secs(60));
        let client = kube::Client::try_from(config).context(&what)?;
        let request = Request::get(uri.path_and_query().map_or("/", |path| path.as_str()));
        let request = request
            .header(header::USER_AGENT, "trimtab-testenv")
            .body(Body::from(Vec::new()));
        let response = client.send(request.context(&what)?).await.context(&what)?;
        let location = response
            .headers()
            .get(header::LOCATION)
            .and_then(|to| to.to_str().ok());
        let status = response.status();
        next = match location {
            _ if status.is_success() => return Ok(response),
            Some(to) if status.is_redirection() => {
                redirect_target(&origin, to).ok_or_else(|| {
                    Error::Other(format!("{what}: redirected to {to:?}, which is not HTTPS"))
                })?
            }
            _ => return Err(Error::Other(format!("{what}: {status}"))),
        };
    }
    Err(Error::Other(format!("{what}: too many redirects")))
}

/// `None` unless the redirect stays on its host or uses HTTPS.
fn redirect_target(origin: &str, location: &str) -> Option<String> {
    if location.starts_with('/') {
        Some(format!("{origin}{location}"))
    } else if location.starts_with("https://") {
        Some(location.into())
    } else {
        None
    }
}

/// Takes the programs by file name alone, so no path in the archive decides where anything is
/// written.
fn unpack(archive: &Path, into: &Path) -> io::Result<()> {
    let unzipped = flate2::read::GzDecoder::new(File::open(archive)?);
    for entry in tar::Archive::new(unzipped).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let name = Program::ALL
            .map(Program::file_name)
            .into_iter()
            .find(|name| path.ends_with(name));
        if let Some(name) = name
            && entry.header().entry_type().is_file()
        {
            let mut file = OpenOptions::new()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o755)
                .open(into.join(name))?;
            io::copy(&mut entry, &mut file)?;
        }
    }
    Ok(())
}
