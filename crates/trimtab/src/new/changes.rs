//! The files that a command makes and edits. Either all are written, or none.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

/// Changes to a project, which are checked as they are added and written by
/// [`commit`](Self::commit).
pub struct Changes {
    root: PathBuf,
    files: Vec<File>,
}

struct File {
    /// As it is shown: from the project's root.
    name: String,
    path: PathBuf,
    /// `None` for a new file.
    before: Option<String>,
    after: String,
}

/// What has been done, and is taken back after a failure.
enum Done<'a> {
    MadeFolder(&'a Path),
    MadeFile(&'a Path),
    Edited { path: &'a Path, before: &'a str },
}

impl Changes {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            files: Vec::new(),
        }
    }

    /// Adds a file that must not exist yet, not even as a broken link.
    pub fn create(&mut self, name: &str, text: String) -> Result<()> {
        let path = self.root.join(name);
        ensure!(
            path.symlink_metadata().is_err(),
            "{} exists already",
            path.display()
        );
        self.files.push(File {
            name: name.into(),
            path,
            before: None,
            after: text,
        });
        Ok(())
    }

    /// Changes a file that exists, or that is among these changes.
    pub fn edit(&mut self, name: &str, edit: impl FnOnce(&str) -> Result<String>) -> Result<()> {
        let failure = format!("cannot add to {}", self.root.join(name).display());
        let known = self.files.iter().position(|file| file.name == name);
        let position = match known {
            Some(position) => position,
            None => {
                self.files.push(self.read(name).context(failure.clone())?);
                self.files.len() - 1
            }
        };
        let file = &mut self.files[position];
        file.after = edit(&file.after).context(failure)?;
        Ok(())
    }

    fn read(&self, name: &str) -> Result<File> {
        // A link stays one, and the file behind it is edited.
        let path = self.root.join(name).canonicalize()?;
        let metadata = path.metadata()?;
        ensure!(metadata.is_file(), "it is not a file");
        ensure!(!metadata.permissions().readonly(), "it is read-only");
        let text = fs::read_to_string(&path)?;
        Ok(File {
            name: name.into(),
            path,
            before: Some(text.clone()),
            after: text,
        })
    }

    /// A line for each file, such as `new     src/api/shop.rs`.
    pub fn summary(&self) -> String {
        let line = |file: &File| match file.before {
            None => format!("  new     {}\n", file.name),
            Some(_) => format!("  edited  {}\n", file.name),
        };
        self.files.iter().map(line).collect()
    }

    pub fn commit(&self) -> Result<()> {
        let mut done = Vec::new();
        let written = self.files.iter().try_for_each(|file| {
            let failure = || format!("cannot write {}", file.path.display());
            file.write(&mut done).with_context(failure)
        });
        let Err(error) = written else { return Ok(()) };
        let undone: Vec<_> = done.iter().rev().map(Done::undo).collect();
        if let Some(Err(cause)) = undone.into_iter().find(Result::is_err) {
            bail!("{error:#}; and not all that was written could be taken back: {cause}");
        }
        Err(error)
    }
}

impl File {
    fn write<'a>(&'a self, done: &mut Vec<Done<'a>>) -> io::Result<()> {
        let path = self.path.as_path();
        if let Some(before) = &self.before {
            replace(path, &self.after)?;
            done.push(Done::Edited { path, before });
            return Ok(());
        }
        let folders: Vec<_> = path.ancestors().skip(1).collect();
        for folder in folders.into_iter().rev() {
            if !folder.as_os_str().is_empty() && !folder.exists() {
                fs::create_dir(folder)?;
                done.push(Done::MadeFolder(folder));
            }
        }
        let mut file = fs::File::create_new(path)?;
        done.push(Done::MadeFile(path));
        file.write_all(self.after.as_bytes())
    }
}

impl Done<'_> {
    fn undo(&self) -> io::Result<()> {
        match self {
            Self::MadeFolder(path) => fs::remove_dir(path),
            Self::MadeFile(path) => fs::remove_file(path),
            Self::Edited { path, before } => replace(path, before),
        }
    }
}

/// Writes beside the file and renames, so that a full disk cannot leave half of it.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let mut copy = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    copy.write_all(text.as_bytes())?;
    let permissions = path.metadata()?.permissions();
    copy.as_file().set_permissions(permissions)?;
    copy.as_file().sync_all()?;
    copy.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_fails_takes_back_those_before_it() {
        let root = tempfile::tempdir().unwrap();
        let path = |name| root.path().join(name);
        fs::write(path("mine.rs"), "mine").unwrap();
        let mut changes = Changes::new(root.path());
        changes.create("a/b/new.rs", "new".into()).unwrap();
        changes.edit("mine.rs", |_| Ok("edited".into())).unwrap();
        changes.create("late.rs", "new".into()).unwrap();
        fs::write(path("late.rs"), "somebody was quicker").unwrap();

        let error = changes.commit().unwrap_err();

        assert!(error.to_string().contains("late.rs"), "{error}");
        let read = |name| fs::read_to_string(path(name)).unwrap();
        assert_eq!(read("mine.rs"), "mine");
        assert_eq!(read("late.rs"), "somebody was quicker");
        assert_eq!(fs::read_dir(&root).unwrap().count(), 2);
    }
}
