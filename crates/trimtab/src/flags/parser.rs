//! Splits arguments into flags and values by the rules of pflag, the library that upstream uses.

use super::{Flag, FlagError, Values, invalid};

/// The flags' values, and the arguments that are not flags.
pub(super) fn read<'a>(
    args: &'a [String],
    flags: &[Flag],
) -> Result<(Values, Vec<&'a str>), FlagError> {
    let mut parser = Parser {
        flags,
        rest: args.iter(),
        values: Values::defaults(flags)?,
    };
    let mut arguments = Vec::new();
    while let Some(arg) = parser.rest.next() {
        if arg == "--" {
            arguments.extend(parser.rest.by_ref().map(String::as_str));
        } else if arg.starts_with("--") {
            parser.long_flag(arg)?;
        } else if arg.starts_with('-') && arg != "-" {
            parser.short_flags(arg)?;
        } else {
            arguments.push(arg.as_str());
        }
    }
    Ok((parser.values, arguments))
}

struct Parser<'a, 'f> {
    flags: &'f [Flag],
    /// The arguments that are yet to be read.
    rest: std::slice::Iter<'a, String>,
    values: Values,
}

impl Parser<'_, '_> {
    /// Reads `--name` or `--name=value`.
    fn long_flag(&mut self, arg: &str) -> Result<(), FlagError> {
        let (name, attached) = split_at_first(&arg[2..], '=');
        let name = name.replace('_', "-");
        let Some(flag) = self.flags.iter().find(|flag| flag.name == name) else {
            return Err(unknown(arg, self.flags));
        };
        self.set(flag, attached)
    }

    /// Reads one or more letters, of which the last may have a value: `-h`, `-hv2` or `-v=2`.
    fn short_flags(&mut self, arg: &str) -> Result<(), FlagError> {
        let mut letters = arg[1..].chars();
        while let Some(letter) = letters.next() {
            let Some(flag) = self.flags.iter().find(|flag| flag.short == Some(letter)) else {
                return Err(unknown(arg, self.flags));
            };
            let rest = letters.as_str();
            if let Some(value) = rest.strip_prefix('=')
                && !value.is_empty()
            {
                return self.set(flag, Some(value));
            }
            if flag.kind.needs_value() && !rest.is_empty() {
                return self.set(flag, Some(rest));
            }
            self.set(flag, None)?;
        }
        Ok(())
    }

    /// A flag that needs a value, and has none attached, takes the next argument.
    fn set(&mut self, flag: &Flag, attached: Option<&str>) -> Result<(), FlagError> {
        let value = match attached {
            Some(value) => value,
            None if flag.kind.needs_value() => match self.rest.next() {
                Some(next) => next.as_str(),
                None => return Err(invalid(flag.name, "needs a value")),
            },
            None => "true",
        };
        self.values.set(flag, value)
    }
}

/// What comes before the first `separator`, and what follows it if there is one.
pub(super) fn split_at_first(text: &str, separator: char) -> (&str, Option<&str>) {
    match text.split_once(separator) {
        Some((before, after)) => (before, Some(after)),
        None => (text, None),
    }
}

fn unknown(arg: &str, flags: &[Flag]) -> FlagError {
    // The value is left out: that of a mistaken flag may be a secret.
    let (given, _) = split_at_first(arg, '=');
    let names = flags.iter().map(|flag| flag.name);
    FlagError::Unknown {
        given: given.to_owned(),
        suggestion: closest(given.trim_start_matches('-'), names),
    }
}

/// The name that `given` is most likely a typing mistake for.
pub(super) fn closest<'a>(given: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let max_edits = (given.len() / 3).min(4);
    let (edits, name) = names
        .filter(|name| name.len().abs_diff(given.len()) <= max_edits)
        .map(|name| (edit_distance(given, name), name))
        .min()?;
    if edits <= max_edits { Some(name) } else { None }
}

/// The Levenshtein distance, ignoring case.
fn edit_distance(a: &str, b: &str) -> usize {
    let mut above: Vec<usize> = (0..=b.len()).collect();
    for (i, x) in a.bytes().enumerate() {
        let mut row = vec![i + 1];
        for (j, y) in b.bytes().enumerate() {
            let substitution = above[j] + usize::from(!x.eq_ignore_ascii_case(&y));
            let insertion = row[j] + 1;
            let deletion = above[j + 1] + 1;
            row.push(substitution.min(insertion).min(deletion));
        }
        above = row;
    }
    above[b.len()]
}
