//! Finds the plain paths of fields, such as `object.spec.replicas`, in a CEL expression that the
//! server has parsed.

#[derive(Debug, PartialEq)]
pub struct FieldPath<'a> {
    pub root: &'a str,
    pub fields: Vec<PathField<'a>>,
}

#[derive(Debug, PartialEq)]
pub struct PathField<'a> {
    pub name: &'a str,
    /// The offset that CEL reports an error in this field at.
    pub at: usize,
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// Words, strings and single characters, with their offsets.
fn tokens(expression: &str) -> Vec<(usize, &str)> {
    let mut tokens = Vec::new();
    let mut at = 0;
    while let Some(first) = expression[at..].chars().next() {
        let rest = &expression[at..];
        let is_comment = rest.starts_with("//");
        let length = if is_comment {
            rest.find('\n').unwrap_or(rest.len())
        } else if matches!(first, '"' | '\'') {
            let is_raw = expression[..at].ends_with(['r', 'R']);
            string_length(rest, is_raw)
        } else if is_word(first) {
            rest.find(|it| !is_word(it)).unwrap_or(rest.len())
        } else {
            first.len_utf8()
        };
        if !is_comment && !first.is_whitespace() {
            tokens.push((at, &rest[..length]));
        }
        at += length;
    }
    tokens
}

fn string_length(text: &str, is_raw: bool) -> usize {
    let quote = text
        .get(..3)
        .filter(|start| ["'''", r#"""""#].contains(start))
        .unwrap_or(&text[..1]);
    let mut rest = text.char_indices().skip(quote.len());
    while let Some((at, character)) = rest.next() {
        if text[at..].starts_with(quote) {
            return at + quote.len();
        } else if character == '\\' && !is_raw {
            rest.next();
        }
    }
    text.len()
}

/// The paths that begin with one of `roots`. A root that a macro may bind anew is left out.
pub fn find<'a>(expression: &'a str, roots: &[&str]) -> Vec<FieldPath<'a>> {
    let tokens = tokens(expression);
    let text = |index: usize| tokens.get(index).map_or("", |(_, text)| *text);
    let may_be_bound = |root| {
        tokens
            .windows(2)
            .any(|pair| pair[0].1 == root && pair[1].1 == ",")
    };
    let roots: Vec<_> = roots
        .iter()
        .copied()
        .filter(|root| !may_be_bound(*root))
        .collect();
    let path_at = |start: usize| {
        let before = |back| start.checked_sub(back).map_or("", text);
        let is_member = before(1) == "." || (before(2) == "." && before(1) == "?");
        if !roots.contains(&text(start)) || is_member {
            return None;
        }
        let is_field = |dot: &usize| {
            text(*dot) == "." && text(dot + 1).starts_with(is_word) && text(dot + 2) != "("
        };
        let dots = (start + 1..).step_by(2).take_while(is_field);
        let mut fields: Vec<_> = dots
            .map(|dot| PathField {
                name: text(dot + 1),
                at: tokens[dot].0,
            })
            .collect();
        let after = text(start + 1 + 2 * fields.len());
        // CEL reports an error in `has(object.field)` at the opening parenthesis.
        if before(2) == "has" && before(1) == "(" && after == ")" {
            fields.last_mut()?.at = tokens[start - 1].0;
        }
        Some(FieldPath {
            root: text(start),
            fields,
        })
    };
    (0..tokens.len()).filter_map(path_at).collect()
}
