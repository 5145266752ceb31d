//! The OCI image layout, as a tar archive. It holds no time, owner or order of this machine, so the
//! same files give the same bytes.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};

use ring::digest;
use serde_json::{Value, json};
use tar::EntryType;

const MEDIA_TYPE: &str = "application/vnd.oci.image";

pub enum Entry {
    File(Vec<u8>),
    Program(Vec<u8>),
    Link(String),
    Folder,
    /// One that every user may write to.
    SharedFolder,
}

/// The entries of a tar archive, by their relative paths.
#[derive(Default)]
pub struct Tree(BTreeMap<PathBuf, Entry>);

impl Tree {
    /// Adds the entry and the folders above it. A library's path may hold a `..`.
    pub fn add(&mut self, path: &str, entry: Entry) {
        let mut place = PathBuf::new();
        for part in Path::new(path).components() {
            if !place.as_os_str().is_empty() {
                self.0.entry(place.clone()).or_insert(Entry::Folder);
            }
            match part {
                Component::Normal(name) => place.push(name),
                Component::ParentDir => _ = place.pop(),
                _ => {}
            }
        }
        self.0.insert(place, entry);
    }

    /// Stores content under its digest, and returns its OCI descriptor.
    fn add_blob(&mut self, media_type: &str, content: Vec<u8>) -> Value {
        let sum = digest::digest(&digest::SHA256, &content);
        let sum: String = sum.as_ref().iter().map(|it| format!("{it:02x}")).collect();
        let descriptor = json!({
            "mediaType": format!("{MEDIA_TYPE}.{media_type}"),
            "digest": format!("sha256:{sum}"),
            "size": content.len(),
        });
        self.add(&blob_path(&descriptor), Entry::File(content));
        descriptor
    }

    fn add_json(&mut self, path: &str, value: &Value) {
        self.add(path, Entry::File(value.to_string().into()));
    }

    fn into_tar(self) -> io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(Vec::new());
        for (path, entry) in &self.0 {
            let (kind, mode, content): (_, _, &[u8]) = match entry {
                Entry::File(bytes) => (EntryType::Regular, 0o644, bytes),
                Entry::Program(bytes) => (EntryType::Regular, 0o755, bytes),
                Entry::Link(_) => (EntryType::Symlink, 0o777, &[]),
                Entry::Folder => (EntryType::Directory, 0o755, &[]),
                Entry::SharedFolder => (EntryType::Directory, 0o1777, &[]),
            };
            let mut header = tar::Header::new_ustar();
            header.set_entry_type(kind);
            header.set_mode(mode);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(0);
            header.set_size(content.len() as u64);
            match entry {
                Entry::Link(target) => archive.append_link(&mut header, path, target)?,
                _ => archive.append_data(&mut header, path, content)?,
            }
        }
        archive.into_inner()
    }
}

fn digest_of(descriptor: &Value) -> &str {
    descriptor["digest"].as_str().unwrap_or_default()
}

fn blob_path(descriptor: &Value) -> String {
    format!("blobs/{}", digest_of(descriptor).replace(':', "/"))
}

/// An image of one layer.
pub struct Image<'a> {
    /// `HOST/NAME:VERSION`
    pub name: &'a str,
    pub version: &'a str,
    pub architecture: &'a str,
    /// How a container runs: `Entrypoint`, `Env` and the like.
    pub config: Value,
    pub files: Tree,
}

impl Image<'_> {
    /// The archive, and the digest of the image's manifest.
    pub fn pack(self) -> io::Result<(Vec<u8>, String)> {
        let mut layout = Tree::default();
        let layer = layout.add_blob("layer.v1.tar", self.files.into_tar()?);
        let config = json!({
            "architecture": self.architecture,
            "os": "linux",
            "config": self.config,
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
        });
        let config = layout.add_blob("config.v1+json", config.to_string().into());
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": format!("{MEDIA_TYPE}.manifest.v1+json"),
            "config": config,
            "layers": [layer],
        });
        let mut manifest = layout.add_blob("manifest.v1+json", manifest.to_string().into());
        manifest["annotations"] = json!({
            "io.containerd.image.name": self.name,
            "org.opencontainers.image.ref.name": self.version,
        });
        let index = json!({"schemaVersion": 2, "manifests": [manifest]});
        layout.add_json("index.json", &index);
        layout.add_json("oci-layout", &json!({"imageLayoutVersion": "1.0.0"}));
        // Docker's own table of contents, for tools that read no OCI layout.
        let contents = json!([{
            "Config": blob_path(&config),
            "RepoTags": [self.name],
            "Layers": [blob_path(&layer)],
        }]);
        layout.add_json("manifest.json", &contents);
        Ok((layout.into_tar()?, digest_of(&manifest).into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_brings_its_folders_and_stays_inside_the_tree() {
        let mut tree = Tree::default();
        tree.add("opt/bin/../lib/libz.so", Entry::Program(Vec::new()));
        tree.add("../above", Entry::File(Vec::new()));
        let paths: Vec<_> = tree.0.keys().filter_map(|path| path.to_str()).collect();
        assert_eq!(
            paths,
            ["above", "opt", "opt/bin", "opt/lib", "opt/lib/libz.so"]
        );
    }
}
