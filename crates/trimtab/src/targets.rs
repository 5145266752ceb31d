//! kubectl's ways of naming objects.

use anyhow::{Result, bail, ensure};

use crate::diagnosis::Target;

/// No target stands for every kind.
pub fn parse(words: &[String]) -> Result<Vec<Target>> {
    let target = |kind: &str, name: Option<&str>| Target {
        kind: kind.into(),
        name: name.map(String::from),
    };
    let mut targets = Vec::new();
    match words {
        [] => {}
        [only] if only == "all" => {}
        [first, ..] if first.contains('/') => {
            for word in words {
                match word.split_once('/') {
                    Some((kind, name)) if !kind.is_empty() && !name.is_empty() => {
                        targets.push(target(kind, Some(name)));
                    }
                    _ => bail!("{word:?} is not KIND/NAME, such as deploy/web"),
                }
            }
        }
        [kinds, names @ ..] => {
            for kind in kinds.split(',') {
                ensure!(!kind.is_empty(), "{kinds:?} is not a kind, such as deploy");
                if names.is_empty() {
                    targets.push(target(kind, None));
                }
                for name in names {
                    ensure!(
                        !name.is_empty() && !name.contains('/'),
                        "{name:?} is not a name: write either deploy web or deploy/web"
                    );
                    targets.push(target(kind, Some(name)));
                }
            }
        }
    }
    Ok(targets)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> Option<String> {
        let words: Vec<_> = line.split_whitespace().map(String::from).collect();
        let show = |it: Target| format!("{}:{} ", it.kind, it.name.unwrap_or_default());
        Some(parse(&words).ok()?.into_iter().map(show).collect())
    }

    #[test]
    fn objects_are_named_as_for_kubectl_get() {
        for (line, expected) in [
            ("", Some("")),
            ("all", Some("")),
            ("deploy", Some("deploy: ")),
            ("deploy,sts", Some("deploy: sts: ")),
            ("deploy web api", Some("deploy:web deploy:api ")),
            ("deploy,svc web", Some("deploy:web svc:web ")),
            ("deploy/web svc/api", Some("deploy:web svc:api ")),
            ("deploy/web api", None),
            ("deploy svc/api", None),
            ("deploy/", None),
            ("/web", None),
            ("deploy,", None),
        ] {
            assert_eq!(parsed(line).as_deref(), expected, "{line}");
        }
    }
}
