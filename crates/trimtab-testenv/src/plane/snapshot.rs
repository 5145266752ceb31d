//! Taking etcd back to an earlier state, as an administrator does after a disaster.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{ControlPlane, start};
use crate::error::Context;
use crate::{Result, Signal};

/// etcd's data at one moment. It lies in the control plane's folder, and goes with it.
#[derive(Debug, Clone)]
pub struct Snapshot(PathBuf);

impl ControlPlane {
    /// Copies etcd's data. Requests wait meanwhile, and no watch ends.
    pub fn snapshot(&self) -> Result<Snapshot> {
        static SERIAL: AtomicUsize = AtomicUsize::new(1);
        let path = self.dir().join(format!(
            "snapshot-{}",
            SERIAL.fetch_add(1, Ordering::Relaxed)
        ));
        let etcd = self.etcd.lock();
        if let Some(etcd) = etcd.as_ref() {
            etcd.signal(Signal::Stop);
        }
        let copied = copy_folder(&self.etcd_settings.data_dir, &path);
        if let Some(etcd) = etcd.as_ref() {
            etcd.signal(Signal::Continue);
        }
        copied.context("cannot copy etcd's data")?;
        Ok(Snapshot(path))
    }

    /// Stops the API server and etcd, and starts both again on the snapshot's data. Resource
    /// versions go back with it.
    pub async fn restore(&self, snapshot: &Snapshot) -> Result<()> {
        self.stop_api_server();
        self.etcd.lock().take();
        let data_dir = &self.etcd_settings.data_dir;
        std::fs::remove_dir_all(data_dir).context("cannot remove etcd's data")?;
        copy_folder(&snapshot.0, data_dir).context("cannot copy the snapshot")?;
        let etcd = start::etcd(&self.etcd_settings, &self.files).await?;
        *self.etcd.lock() = Some(etcd);
        self.restart_api_server().await
    }
}

fn copy_folder(from: &Path, to: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(to)?;
    for entry in std::fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_folder(&entry.path(), &target)?;
        } else if target.extension().is_none_or(|it| it != "tmp") {
            std::fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}
