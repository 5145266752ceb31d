//! Adds lines to a file that its user may have edited. Nothing that is there is changed.
//!
//! A line goes right below its marker. There it fits whatever the user has put after it.

use anyhow::{Result, bail, ensure};

/// Adds `code` as a line of its own below the comment ``// `trimtab new` adds <what> here.``
pub fn add_line(text: &str, what: &str, code: &str) -> Result<String> {
    insert(text, what, code, false)
}

/// As [`add_line`], for a declaration such as `pub mod shop;`.
pub fn add_module(text: &str, visibility: &str, name: &str) -> Result<String> {
    let declares = |line: &str| {
        let code = line.split("//").next().unwrap_or_default();
        let words: Vec<_> = code.split([' ', '\t', ';', '{']).collect();
        words.windows(2).any(|pair| pair == ["mod", name])
    };
    ensure!(
        !text.lines().any(declares),
        "it has a module `{name}` already"
    );
    // Among other modules it would have to go where the user's settings of rustfmt sort it.
    insert(text, "modules", &format!("{visibility}mod {name};"), true)
}

fn insert(text: &str, what: &str, code: &str, stands_apart: bool) -> Result<String> {
    let marker = format!("// `trimtab new` adds {what} here.");
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let is_marker = |at: &usize| lines[*at].trim_start_matches('\u{feff}').trim() == marker;
    let found: Vec<_> = (0..lines.len()).filter(is_marker).collect();
    let at = match found[..] {
        [at] => at,
        [] => bail!("it lacks the comment {marker:?}; put that line back where {what} belong"),
        _ => bail!("it has the comment {marker:?} more than once; keep one"),
    };

    let newline = if lines[0].ends_with("\r\n") {
        "\r\n"
    } else {
        "\n"
    };
    let indentation = lines[at].chars().take_while(|c| matches!(c, ' ' | '\t'));
    let (above, below) = lines.split_at(at + 1);
    let mut edited = above.concat();
    if !edited.ends_with('\n') {
        edited += newline;
    }
    edited.extend(indentation);
    edited += code;
    edited += newline;
    if stands_apart && below.first().is_some_and(|line| !line.trim().is_empty()) {
        edited += newline;
    }
    Ok(edited + &below.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `M` stands for the marker.
    fn added(text: &str) -> Result<String> {
        let marker = "// `trimtab new` adds modules here.";
        let edited = add_module(&text.replace('M', marker), "", "b")?;
        Ok(edited.replace(marker, "M"))
    }

    #[test]
    fn a_line_is_added_in_the_files_own_manner() {
        for (before, after) in [
            ("M\n", "M\nmod b;\n"),
            ("M", "M\nmod b;\n"),
            ("M\n\nfn f() {}\n", "M\nmod b;\n\nfn f() {}\n"),
            ("M\nmod a;\n", "M\nmod b;\n\nmod a;\n"),
            ("M \r\nmod a;\r\n", "M \r\nmod b;\r\n\r\nmod a;\r\n"),
            ("\u{feff}M\n", "\u{feff}M\nmod b;\n"),
            ("// mod b;\n\tM\n", "// mod b;\n\tM\n\tmod b;\n"),
        ] {
            assert_eq!(added(before).unwrap(), after);
        }
    }

    #[test]
    fn a_file_without_one_clear_place_is_refused() {
        for (text, reason) in [
            ("", "lacks the comment"),
            ("// M\n", "lacks the comment"),
            ("M\nM\n", "more than once"),
            ("M\npub(crate) mod b {}\n", "has a module `b`"),
        ] {
            let error = added(text).unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }
}
