//! Splits arguments into flags and values by the rules of Go's pflag.

use super::{Flag, FlagError, Values, invalid};

/// The flags' values, and the arguments that are not flags.
pub(super) fn read<'a, 'f>(
    args: &'a [String],
    flags: impl Iterator<Item = &'f Flag>,
) -> Result<(Values, Vec<&'a str>), FlagError> {
    let flags: Vec<&Flag> = flags.collect();
    let mut values = Values::defaults(&flags)?;
    let mut arguments = Vec::new();
    let mut args = args.iter().map(String::as_str);
    while let Some(arg) = args.next() {
        let mut value_of = |flag: &Flag, attached: Option<&'a str>| match attached {
            Some(value) => Ok(value),
            None if flag.kind.needs_value() => args
                .next()
                .ok_or_else(|| invalid(flag.name, "needs a value")),
            None => Ok("true"),
        };
        if arg == "--" {
            arguments.extend(args.by_ref());
        } else if let Some(long) = arg.strip_prefix("--") {
            let (name, attached) = long
                .split_once('=')
                .map_or((long, None), |(name, value)| (name, Some(value)));
            let name = name.replace('_', "-");
            let flag = flags
                .iter()
                .find(|flag| flag.name == name)
                .ok_or_else(|| unknown(arg, &flags))?;
            values.set(flag, value_of(flag, attached)?)?;
        } else if let Some(letters) = arg.strip_prefix('-').filter(|letters| !letters.is_empty()) {
            for (at, letter) in letters.char_indices() {
                let flag = flags
                    .iter()
                    .find(|flag| flag.short == Some(letter))
                    .ok_or_else(|| unknown(arg, &flags))?;
                let rest = &letters[at + letter.len_utf8()..];
                let attached = match rest.strip_prefix('=') {
                    Some(value) if !value.is_empty() => Some(value),
                    _ => Some(rest).filter(|rest| flag.kind.needs_value() && !rest.is_empty()),
                };
                values.set(flag, value_of(flag, attached)?)?;
                if attached.is_some() {
                    break;
                }
            }
        } else {
            arguments.push(arg);
        }
    }
    Ok((values, arguments))
}

fn unknown(arg: &str, flags: &[&Flag]) -> FlagError {
    // The value is left out: that of a mistaken flag may be a secret.
    let given = arg.split_once('=').map_or(arg, |(name, _)| name);
    let suggestion = closest(
        given.trim_start_matches('-'),
        flags.iter().map(|flag| flag.name),
    );
    FlagError::Unknown {
        given: given.to_owned(),
        suggestion,
    }
}

/// The name that `given` is most likely a slip for.
pub(super) fn closest<'a>(given: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let allowed = (given.len() / 3).min(4);
    let near = names.filter(|name| name.len().abs_diff(given.len()) <= allowed);
    near.map(|name| (edit_distance(given, name), name))
        .min()
        .filter(|(edits, _)| *edits <= allowed)
        .map(|best| best.1)
}

fn edit_distance(a: &str, b: &str) -> usize {
    let mut row: Vec<usize> = (0..=b.len()).collect();
    for (i, x) in a.bytes().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], i + 1);
        for (j, y) in b.bytes().enumerate() {
            let best = (diagonal + usize::from(!x.eq_ignore_ascii_case(&y)))
                .min(row[j].min(row[j + 1]) + 1);
            diagonal = std::mem::replace(&mut row[j + 1], best);
        }
    }
    row[b.len()]
}
