//! Clusters from a folder of kubeconfig files.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    time::Duration,
};

use super::provider::{Clusters, Provider, hash_of};
use crate::{Config, Error, Failure, transport::member_config::MAX_KUBECONFIG};

/// A list of what counts, since an editor's copy would have its cluster reconciled twice.
const EXTENSIONS: [&str; 5] = ["kubeconfig", "yaml", "yml", "conf", "json"];
const POLL: Duration = Duration::from_secs(2);
/// How soon a change is read a second time.
const CONFIRM: Duration = Duration::from_millis(500);

/// A cluster for each file in a folder that ends in `.kubeconfig`, `.yaml`, `.yml`, `.conf` or
/// `.json`, under the rest of its name. Hidden files are left out.
///
/// The folder is read every 2 s. A change counts once two reads agree, so a file may be written in
/// place. The files are trusted as the operator's own: they may run plugins and name other files.
#[derive(Debug, Clone)]
pub struct Folder(PathBuf);

impl Folder {
    /// The files directly in this folder, which may be a mounted Secret or a projected volume.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }
}

impl Provider for Folder {
    async fn run(&self, clusters: Clusters) -> Result<(), Failure> {
        let unreadable = |error| format!("cannot read the folder {:?}: {error}", self.0);
        let folder = std::path::absolute(&self.0).map_err(unreadable)?;
        let mut reader = Reader::new(folder, clusters);
        loop {
            let poll = move || (reader.poll(), reader);
            let pause;
            (pause, reader) = tokio::task::spawn_blocking(poll).await?;
            tokio::time::sleep(pause.map_err(unreadable)?).await;
        }
    }
}

/// A cluster's file and its text, or why there is none.
type Contents = Result<(PathBuf, Vec<u8>), String>;

pub(super) struct Reader {
    folder: PathBuf,
    clusters: Clusters,
    /// The hash of each cluster's contents at the last read.
    before: Option<BTreeMap<String, u64>>,
    /// The hash with which each was inserted. One that could not be used is tried at each read,
    /// since a file that it names may have appeared.
    inserted: BTreeMap<String, u64>,
    ignored: BTreeSet<String>,
}

impl Reader {
    pub fn new(folder: PathBuf, clusters: Clusters) -> Self {
        Self {
            folder,
            clusters,
            before: None,
            inserted: BTreeMap::new(),
            ignored: BTreeSet::new(),
        }
    }

    /// Applies what is the same as at the last read, and says when to read again. It blocks.
    pub fn poll(&mut self) -> io::Result<Duration> {
        let files = self.read_folder()?;
        let hash = |(name, contents): (&String, &Contents)| (name.clone(), hash_of(contents));
        let now: BTreeMap<_, _> = files.iter().map(hash).collect();
        let Some(before) = self.before.replace(now.clone()) else {
            return Ok(CONFIRM);
        };
        let is_there = |name: &str| now.contains_key(name) || before.contains_key(name);
        self.clusters.retain(is_there);
        self.inserted.retain(|name, _| is_there(name));
        for ((name, contents), hash) in files.into_iter().zip(now.values()) {
            if before.get(&name) == Some(hash) && self.inserted.get(&name) != Some(hash) {
                self.insert(name, *hash, contents);
            }
        }
        Ok(if now == before { POLL } else { CONFIRM })
    }

    fn insert(&mut self, name: String, hash: u64, contents: Contents) {
        let config = match contents {
            Ok((path, text)) => Config::from_member_file(&text, &path),
            Err(cause) => Err(Error::config(cause)),
        };
        let is_usable = config.is_ok();
        self.clusters.insert(&name, hash, config);
        if is_usable {
            self.inserted.insert(name, hash);
        } else {
            self.inserted.remove(&name);
        }
    }

    fn read_folder(&mut self) -> io::Result<BTreeMap<String, Contents>> {
        let mut files = BTreeMap::new();
        let mut ignored = BTreeSet::new();
        for entry in std::fs::read_dir(&self.folder)? {
            let entry = entry?;
            let file_name = entry.file_name().to_string_lossy().into_owned();
            // A projected volume keeps its versions in hidden folders, and links each file there.
            if file_name.starts_with('.') {
                continue;
            }
            let Some(name) = cluster_name(&file_name) else {
                ignored.insert(file_name);
                continue;
            };
            let path = entry.path();
            let contents = match read_file(&path) {
                _ if files.contains_key(name) => Err("two files have its name".into()),
                Ok(text) => Ok((path, text)),
                Err(error) => Err(format!("cannot read {path:?}: {error}")),
            };
            files.insert(name.to_owned(), contents);
        }
        for file in ignored.difference(&self.ignored) {
            let endings = EXTENSIONS.join(", .");
            tracing::info!(file, "Ignoring a file that ends in none of .{endings}");
        }
        self.ignored = ignored;
        Ok(files)
    }
}

fn cluster_name(file_name: &str) -> Option<&str> {
    let (name, extension) = file_name.rsplit_once('.')?;
    let mut known = EXTENSIONS.iter();
    known
        .any(|known| known.eq_ignore_ascii_case(extension))
        .then_some(name)
}

/// Reads at most one byte more than a kubeconfig may have.
fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    // To open a pipe would wait for a writer.
    if !std::fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut text = Vec::new();
    let mut file = File::open(path)?.take(MAX_KUBECONFIG as u64 + 1);
    file.read_to_end(&mut text)?;
    Ok(text)
}
