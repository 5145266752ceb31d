//! Finds the files that the flags name on the host, and checks that the pod could read them.

use std::{
    fs::Metadata,
    io::{ErrorKind, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use serde_json::Value;
use tempfile::NamedTempFile;
use trimtab_controllers::options::KeyPair;

use super::verdict::Verdict;
use crate::{
    container::{Container, Source},
    flags::Settings,
    json::items,
    manifest,
};

const TOPIC: &str = "files";
/// The user and group of trimtab's image.
const IMAGE_USER: u64 = 65532;

/// The list of a kubeconfig, and the fields of its entries that name a file.
const KUBECONFIG_FILES: [(&str, &str, &[&str]); 2] = [
    ("clusters", "cluster", &["certificate-authority"]),
    (
        "users",
        "user",
        &["client-certificate", "client-key", "tokenFile"],
    ),
];

pub struct Files<'a> {
    container: &'a Container<'a>,
    verdict: &'a mut Verdict,
    /// The paths in the container that were looked at.
    seen: Vec<PathBuf>,
    /// The files on the host that the pod's user may not read.
    closed: Vec<String>,
    /// Kubeconfigs whose paths had to be changed to the host's.
    copies: Vec<NamedTempFile>,
}

/// Changes the paths in `settings` to the host's. They hold until the result is dropped.
pub fn locate(
    container: &Container<'_>,
    settings: &mut Settings,
    verdict: &mut Verdict,
) -> Result<Vec<NamedTempFile>> {
    let problems = verdict.problems();
    let mut files = Files {
        container,
        verdict,
        seen: Vec::new(),
        closed: Vec::new(),
        copies: Vec::new(),
    };
    files.kubeconfig(&mut settings.connection.kubeconfig)?;
    files.optional(&mut settings.migration_file)?;
    files.of_controllers(settings)?;
    files.of_port(settings)?;
    files.report_closed();
    if files.verdict.problems() == problems {
        let text = format!("{} mounted from the host", files.seen.len());
        files.verdict.ok(TOPIC, text);
    }
    Ok(files.copies)
}

impl Files<'_> {
    /// A controller that is turned off reads no file.
    fn of_controllers(&mut self, settings: &mut Settings) -> Result<()> {
        let runs = |name| settings.selection.enabled.contains(&name);
        let options = &mut settings.options;
        let signs_tokens =
            runs("serviceaccount-token-controller") && options.tokens.private_key_file.is_some();
        if signs_tokens {
            self.optional(&mut options.tokens.private_key_file)?;
        }
        if signs_tokens
            || runs("root-ca-certificate-publisher-controller")
            || runs("kube-apiserver-serving-clustertrustbundle-publisher-controller")
        {
            self.optional(&mut options.root_ca_file)?;
        }
        if runs("persistentvolume-binder-controller") {
            let binder = &mut options.volume_binder;
            self.optional(&mut binder.nfs_recycler.pod_template_file)?;
            self.optional(&mut binder.host_path_recycler.pod_template_file)?;
        }
        if runs("certificatesigningrequest-signing-controller") {
            let signing = &mut options.signing;
            let pairs = [
                &mut signing.kubelet_serving,
                &mut signing.kubelet_client,
                &mut signing.kube_apiserver_client,
                &mut signing.legacy_unknown,
            ];
            for pair in pairs.into_iter().flatten() {
                self.pair(pair)?;
            }
        }
        Ok(())
    }

    fn of_port(&mut self, settings: &mut Settings) -> Result<()> {
        let Some(serving) = &mut settings.serving else {
            return Ok(());
        };
        let named = serving.sni_certificates.iter_mut().map(|it| &mut it.files);
        for pair in named.chain(&mut serving.certificate) {
            self.pair(pair)?;
        }
        let authentication = &mut serving.authentication;
        self.optional(&mut authentication.client_ca_file)?;
        self.optional(&mut authentication.request_header.client_ca_file)?;
        self.kubeconfig(&mut authentication.kubeconfig)?;
        self.kubeconfig(&mut serving.authorization.kubeconfig)?;
        // Taking it away keeps the check from writing a certificate there.
        if let Some(folder) = serving.cert_dir.take()
            && serving.certificate.is_none()
            && !self.can_keep_certificate(&folder)
        {
            let problem = format!("--cert-dir {} is read-only in the pod", folder.display());
            self.verdict.fail(TOPIC, problem, "leave that flag out");
        }
        Ok(())
    }

    fn can_keep_certificate(&self, folder: &Path) -> bool {
        match self.container.source_of(folder) {
            Source::Host { path, read_only } => {
                !read_only || path.join("kube-controller-manager.crt").exists()
            }
            Source::Volume(_) => true,
            Source::Image => *self.container.security("readOnlyRootFilesystem") != true,
        }
    }

    fn pair(&mut self, pair: &mut KeyPair) -> Result<()> {
        self.file(&mut pair.cert_file)?;
        self.file(&mut pair.key_file)
    }

    fn optional(&mut self, path: &mut Option<PathBuf>) -> Result<()> {
        path.as_mut().map_or(Ok(()), |path| self.file(path))
    }

    fn file(&mut self, path: &mut PathBuf) -> Result<()> {
        let is_new = !self.seen.contains(path);
        if is_new {
            self.seen.push(path.clone());
        }
        let shown = path.display().to_string();
        match self.container.source_of(path) {
            Source::Host { path: on_host, .. } => {
                if is_new {
                    self.open(&on_host)?;
                }
                *path = on_host;
            }
            Source::Volume(name) => bail!(
                "{shown} is in the volume {name:?}, which is no hostPath, so it cannot be checked \
                 from here; run `trimtab plan` with the pod's flags where that file is"
            ),
            Source::Image if is_new => self.verdict.fail(
                TOPIC,
                format!("{shown} is not mounted into the pod"),
                "add a hostPath volume for it",
            ),
            Source::Image => {}
        }
        Ok(())
    }

    fn open(&mut self, path: &Path) -> Result<()> {
        let shown = path.display();
        match std::fs::File::open(path).and_then(|file| file.metadata()) {
            Ok(file) if self.may_read(&file) => {}
            Ok(_) => self.closed.push(shown.to_string()),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                bail!("you may not read {shown}; run the check as root")
            }
            Err(error) => self.verdict.fail(
                TOPIC,
                format!("cannot read {shown} on this host: {error}"),
                "run the check on the pod's node, or correct the path",
            ),
        }
        Ok(())
    }

    fn may_read(&self, file: &Metadata) -> bool {
        let id = |field| self.container.security(field).as_u64();
        let user = id("runAsUser").unwrap_or(IMAGE_USER);
        let group = id("runAsGroup").unwrap_or(IMAGE_USER);
        let capabilities = self.container.security("capabilities");
        let lists = |list, name: &str| items(capabilities, list).iter().any(|it| it == name);
        let overrides = lists("/add", "DAC_OVERRIDE")
            || !(lists("/drop", "ALL") || lists("/drop", "DAC_OVERRIDE"));
        let further_groups = items(self.container.security("supplementalGroups"), "");
        let bit = if user == u64::from(file.uid()) {
            0o400
        } else if group == u64::from(file.gid())
            || further_groups.iter().any(|it| *it == file.gid())
        {
            0o040
        } else {
            0o004
        };
        (user == 0 && overrides) || file.mode() & bit != 0
    }

    fn report_closed(&mut self) {
        if self.closed.is_empty() {
            return;
        }
        let files = self.closed.join(", ");
        let has_user = !self.container.security("runAsUser").is_null();
        if has_user || self.container.has_trimtabs_image() {
            let problem = format!("the pod's user may not read {files}");
            let next_step = "set the container's securityContext.runAsUser to their owner";
            self.verdict.fail(TOPIC, problem, next_step);
        } else {
            let note = format!(
                "trimtab's image does not run as root, so it will need the runAsUser that the \
                 kubeadm patch sets, to read {files}"
            );
            self.verdict.note(TOPIC, note);
        }
    }

    /// Also follows the files that the kubeconfig names.
    fn kubeconfig(&mut self, path: &mut Option<PathBuf>) -> Result<()> {
        let Some(path) = path else { return Ok(()) };
        let folder = path.parent().unwrap_or(Path::new("")).to_owned();
        self.file(path)?;
        // Loading it later names what is wrong with it.
        let Ok(mut config) = manifest::read_document(path) else {
            return Ok(());
        };
        let host_folder = path.parent().unwrap_or(Path::new("")).to_owned();
        let mut has_moved = false;
        for field in files_in_use(&mut config) {
            let named = PathBuf::from(field.as_str().unwrap_or_default());
            let mut file = folder.join(&named);
            self.file(&mut file)?;
            has_moved |= file != host_folder.join(named);
            *field = file.to_string_lossy().into();
        }
        if has_moved {
            // Only its owner may read such a file.
            let mut copy = NamedTempFile::new()?;
            copy.write_all(config.to_string().as_bytes())?;
            *path = copy.path().to_owned();
            self.copies.push(copy);
        }
        Ok(())
    }
}

/// The fields that name a file, in the cluster and the user of the current context.
fn files_in_use(config: &mut Value) -> Vec<&mut Value> {
    let mut contexts = items(config, "/contexts").iter();
    let current = contexts.find(|it| it["name"] == config["current-context"]);
    let context = current.map(|it| it["context"].clone()).unwrap_or_default();
    let mut files = Vec::new();
    for (name, list) in config.as_object_mut().into_iter().flatten() {
        let Some((_, entry, fields)) = KUBECONFIG_FILES.iter().find(|it| it.0 == name) else {
            continue;
        };
        let mut entries = list.as_array_mut().into_iter().flatten();
        let used = entries.find(|it| it["name"] == context[*entry]);
        let used = used.and_then(|it| it.get_mut(*entry)?.as_object_mut());
        for (field, value) in used.into_iter().flatten() {
            if fields.contains(&field.as_str()) && value.as_str().is_some_and(|it| !it.is_empty()) {
                files.push(value);
            }
        }
    }
    files
}
