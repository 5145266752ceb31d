//! What a project that exists has already.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context, Result, bail, ensure};

use super::{names::Resource, parts::TESTS};

pub struct Project {
    kinds: Vec<Declared>,
    /// Whether its user has kept the tests, to which a new kind's are added.
    pub has_tests: bool,
}

/// A custom resource, as its `#[kube]` attributes declare it.
struct Declared {
    /// Its file under `src/api`, without the extension.
    module: String,
    group: String,
    kind: String,
    version: String,
}

impl Project {
    pub fn read(root: &Path) -> Result<Self> {
        let name = root.display();
        ensure!(
            root.join("Cargo.toml").is_file(),
            "{name} has no Cargo.toml; run this in a project of `trimtab new`, or name its folder"
        );
        let folder = root.join("src/api");
        ensure!(
            folder.is_dir(),
            "{name} has no folder src/api, so it is not laid out as `trimtab new` does it today; \
             make a new project, and copy the files that you need from there"
        );
        let mut kinds = Vec::new();
        let failure = |path: &Path| format!("cannot read {}", path.display());
        for entry in folder.read_dir().with_context(|| failure(&folder))? {
            let path = entry.with_context(|| failure(&folder))?.path();
            let name = path.file_name().and_then(|name| name.to_str());
            let module = name.and_then(|name| name.strip_suffix(".rs"));
            // An editor leaves hidden files and broken links beside those that are open.
            if let Some(module) = module.filter(|it| !it.starts_with('.') && path.is_file()) {
                let code = std::fs::read_to_string(&path).with_context(|| failure(&path))?;
                kinds.extend(Declared::read(module, &code));
            }
        }
        let has_tests = root.join(TESTS).exists();
        Ok(Self { kinds, has_tests })
    }

    pub fn only_group(&self) -> Result<&str> {
        let groups: BTreeSet<_> = self.kinds.iter().map(|it| it.group.as_str()).collect();
        match Vec::from_iter(groups)[..] {
            [group] => Ok(group),
            _ => bail!("say which API group the kind is in, with --group"),
        }
    }

    /// Kinds that differ only in case would be the same resource.
    pub fn check_lacks(&self, kind: &str) -> Result<()> {
        let is_same = |known: &&Declared| known.kind.eq_ignore_ascii_case(kind);
        match self.kinds.iter().find(is_same) {
            Some(Declared { kind, module, .. }) => {
                bail!("--kind: src/api/{module}.rs has {kind} already")
            }
            None => Ok(()),
        }
    }

    pub fn resource(&self, kind: &str) -> Result<Resource<'_>> {
        let mut found = self.kinds.iter().filter(|known| known.kind == kind);
        let Some(declared) = found.next() else {
            let known: BTreeSet<_> = self.kinds.iter().map(|it| it.kind.as_str()).collect();
            bail!("--kind: src/api has no {kind:?}, only {known:?}; `--add kind` adds one");
        };
        ensure!(
            found.next().is_none(),
            "--kind: several files in src/api declare {kind}, so add its webhook by hand"
        );
        let mut resource = Resource::new(&declared.group, &declared.kind, &declared.version)?;
        resource.module.clone_from(&declared.module);
        Ok(resource)
    }
}

impl Declared {
    /// The first one in a file, however its attributes are split and wrapped.
    fn read(module: &str, code: &str) -> Option<Self> {
        let is_comment = |line: &&str| line.trim_start().starts_with("//");
        let lines = code.lines().filter(|line| !is_comment(line));
        let code: String = lines.flat_map(str::split_whitespace).collect();
        let (_, attributes) = code.split_once("#[kube")?;
        let value = |key: &str| {
            let starts = ['(', ','].map(|before| format!("{before}{key}=\""));
            let rests = starts.iter().filter_map(|it| attributes.split_once(it));
            let (_, rest) = rests.min_by_key(|(before, _)| before.len())?;
            Some(rest.split_once('"')?.0.to_owned())
        };
        Some(Self {
            module: module.into(),
            group: value("group")?,
            kind: value("kind")?,
            version: value("version")?,
        })
    }
}
