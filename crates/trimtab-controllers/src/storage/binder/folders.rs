//! The folders of hostPath volumes. They are on the manager's own machine, so they serve only a
//! cluster of one node.
//!
//! A planner asks for this work as a supplied read. The executor does that on another thread, and a
//! preview does not do it at all.

use std::{
    fs::{self, DirBuilder},
    io::{self, ErrorKind},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use trimtab_api::Str;
use trimtab_runtime::{
    Error,
    internal::ReadExt,
    plan::{Plan, Read},
};

use crate::options::VolumeBinder;

/// Where provisioned volumes are.
pub const PROVISIONED: &str = "/tmp/hostpath_pv";
/// It lets every container use a folder.
const SHARED_SELINUX_LABEL: &str = "system_u:object_r:container_file_t:s0";

/// Asks for a folder to be made. `None` until that has been tried.
pub fn make(path: &Str, options: &VolumeBinder, plan: &mut Plan) -> Option<Result<(), String>> {
    let what = format!("the folder {path} to be made");
    ask_for(what, path, make_folder, options, plan)
}

/// Asks for a folder to be deleted with all that is in it. `None` until that has been tried.
pub fn delete(path: &Str, options: &VolumeBinder, plan: &mut Plan) -> Option<Result<(), String>> {
    if !is_deletable(path) {
        let limit = "host_path deleter only supports /tmp/.+";
        return Some(Err(format!("{limit} but received provided {path}")));
    }
    let what = format!("the folder {path} to be deleted");
    ask_for(what, path, delete_folder, options, plan)
}

fn ask_for(
    what: String,
    path: &Str,
    work: fn(&Path) -> io::Result<()>,
    options: &VolumeBinder,
    plan: &mut Plan,
) -> Option<Result<(), String>> {
    if !options.uses_host_files {
        return Some(Ok(()));
    }
    let path = path.clone();
    let read = Read::supplied(what, move || match work(Path::new(path.as_str())) {
        Ok(()) => Ok(Vec::new()),
        Err(error) => Err(Error::invalid(format!("{path}: {error}"))),
    });
    let answer = plan.read(read)?;
    Some(answer.objects().map(drop).map_err(Error::to_string))
}

/// Upstream's limit is that the path has `/tmp/` in it, and then something more. That alone would
/// let `/tmp//` and `/tmp/../etc` through.
fn is_deletable(path: &str) -> bool {
    let is_plain = path.starts_with('/') && path.split('/').all(|it| it != "." && it != "..");
    let below_tmp = path.split_once("/tmp/").map_or("", |(_, rest)| rest);
    is_plain && !below_tmp.trim_matches('/').is_empty() && !below_tmp.starts_with('\n')
}

fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o750).create(path)?;
    if Path::new("/sys/fs/selinux/enforce").exists() {
        let label = SHARED_SELINUX_LABEL.as_bytes();
        let flags = rustix::fs::XattrFlags::empty();
        rustix::fs::setxattr(path, "security.selinux", label, flags)?;
    }
    Ok(())
}

fn delete_folder(path: &Path) -> io::Result<()> {
    let deleted = resolve(path).and_then(|real| {
        // A symbolic link is removed, and what it points at stays.
        if fs::symlink_metadata(&real)?.is_dir() {
            fs::remove_dir_all(&real)
        } else {
            fs::remove_file(&real)
        }
    });
    match deleted {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// The path with the links before its last part resolved, if those keep it within the limit. It has
/// no slash at its end, which would make the system follow a link there.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(ErrorKind::InvalidInput.into());
    };
    let real = parent.canonicalize()?.join(name);
    // `/tmp` may itself be a link.
    let is_below = |tmp: PathBuf| real.parent().is_some_and(|it| it.starts_with(tmp));
    if real.to_str().is_some_and(is_deletable) || fs::canonicalize("/tmp").is_ok_and(is_below) {
        return Ok(real);
    }
    Err(io::Error::other(format!(
        "a symbolic link leads to {}, which is outside /tmp",
        real.display()
    )))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn only_a_plain_path_below_a_tmp_folder_may_be_deleted() {
        for path in ["/tmp/a", "/tmp/a/b/", "/tmp//a", "/var/tmp/a", "/tmp/.a"] {
            assert!(is_deletable(path), "{path}");
        }
        for path in [
            "",
            "/",
            "/data",
            "/tmp",
            "/tmp/",
            "/tmp//",
            "/tmpfs/a",
            "tmp/a",
            "a/tmp/b",
            "/tmp/.",
            "/tmp/a/./",
            "/tmp/..",
            "/tmp/../a",
        ] {
            assert!(!is_deletable(path), "{path}");
        }
    }

    #[test]
    fn a_folder_is_made_and_deleted_and_no_link_is_followed() {
        let root = tempfile::tempdir_in("/tmp").unwrap();
        let at = |name: &str| root.path().join(name);
        for name in ["volume/inner", "precious"] {
            make_folder(&at(name)).unwrap();
        }
        let mode = fs::metadata(at("precious")).unwrap().permissions().mode();
        assert_eq!(mode & 0o027, 0);
        fs::write(at("precious/data"), "").unwrap();
        fs::write(at("file"), "").unwrap();
        for link in ["volume/inner/link", "link", "slashed"] {
            symlink(at("precious"), at(link)).unwrap();
        }

        for name in ["volume", "link", "slashed/", "file", "absent", "absent/too"] {
            delete_folder(&at(name)).unwrap();
        }

        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
        assert!(at("precious/data").exists());
    }

    #[test]
    fn a_link_that_leads_out_of_tmp_is_refused() {
        let root = tempfile::tempdir_in("/tmp").unwrap();
        symlink("/", root.path().join("link")).unwrap();

        let error = resolve(&root.path().join("link/no-such-folder")).unwrap_err();

        assert!(error.to_string().contains("outside /tmp"), "{error}");
    }
}
