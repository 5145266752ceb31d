//! Lists and maps that are written out. Kubernetes wants all their elements to be of one type,
//! except in a call of `format`, where they have to suit the clauses of the format.

use std::{iter::zip, mem::replace};

use cel::{
    IdedExpr,
    common::ast::{EntryExpr, Expr, ListExpr, MapExpr},
};

use super::{Checker, mismatch, string_constant};
use crate::policy::admission::types::Type;

/// An element, a key or a value, with its type.
type Member<'e, 'a> = (&'e IdedExpr, Type<'a>);

impl<'e, 'a> Checker<'e, 'a> {
    /// The list's type, and its elements.
    pub(super) fn list(&mut self, list: &'e ListExpr) -> (Type<'a>, Vec<Member<'e, 'a>>) {
        let is_optional = |index| list.optional_indices.binary_search(&index).is_ok();
        let elements = list.elements.iter().enumerate();
        let elements: Vec<_> = elements
            .map(|(index, element)| self.member(element, is_optional(index)))
            .collect();
        (Type::list(self.common_type(&elements, 1)), elements)
    }

    pub(super) fn map(&mut self, map: &'e MapExpr) -> Type<'a> {
        let mut keys = Vec::new();
        let mut values = Vec::new();
        for entry in &map.entries {
            if let EntryExpr::MapEntry(entry) = &entry.expr {
                keys.push(self.member(&entry.key, false));
                values.push(self.member(&entry.value, entry.optional));
            }
        }
        let key = self.common_type(&keys, usize::MAX);
        Type::map(key, self.common_type(&values, usize::MAX))
    }

    /// An optional member, as in `[?a]`, adds the value inside it if there is one.
    fn member(&mut self, part: &'e IdedExpr, is_optional: bool) -> Member<'e, 'a> {
        let found = self.check(part);
        if !is_optional || found.is_unknown() {
            return (part, found);
        }
        if let Some(inside) = found.inside_optional() {
            return (part, inside.clone());
        }
        self.report(part, mismatch(&Type::optional(found.clone()), &found));
        (part, found)
    }

    /// Reports up to `most` members whose type is not that of the first.
    fn common_type(&mut self, members: &[Member<'e, 'a>], most: usize) -> Type<'a> {
        let Some(((_, first), others)) = members.split_first() else {
            return self.inference.new_parameter();
        };
        let is_known = |of: &Type<'a>| !of.has_part(&Type::is_unknown);
        if !self.allows_mixed_literals && is_known(first) {
            let differing = others.iter().filter(|(_, it)| is_known(it) && it != first);
            for (part, found) in differing.take(most) {
                let mistake = self.mistake(part, mismatch(first, found));
                self.literal_mistakes.push(mistake);
            }
        }
        others.iter().fold(first.clone(), |common, (_, found)| {
            self.inference.common(common, found.clone())
        })
    }

    /// A call such as `'%d pods'.format([count])`.
    pub(super) fn format(
        &mut self,
        part: &IdedExpr,
        receiver: &'e IdedExpr,
        operands: &'e [IdedExpr],
    ) -> Type<'a> {
        let outer = replace(&mut self.allows_mixed_literals, true);
        let mut arguments = vec![self.check(receiver)];
        if let [operand] = operands
            && let Expr::List(list) = &operand.expr
            && let Some(format) = string_constant(receiver)
        {
            let (list, values) = self.list(list);
            arguments.push(list);
            let unsuited = zip(clauses(format), &values)
                .find_map(|(clause, (value, found))| Some((value, objection(clause, found)?)));
            if let Some((value, message)) = unsuited {
                self.literal_mistakes.push(self.mistake(value, message));
            }
        } else {
            arguments.extend(self.check_all(operands));
        }
        self.allows_mixed_literals = outer;
        self.apply(part, ".format", &arguments)
    }
}

/// The letters of a format's clauses: `d` and `f` for `%d of %.2f%%`.
fn clauses(format: &str) -> impl Iterator<Item = char> {
    let mut rest = format.chars();
    let letters = std::iter::from_fn(move || {
        rest.find(|it| *it == '%')?;
        rest.find(|it| *it != '.' && !it.is_ascii_digit())
    });
    letters.filter(|letter| *letter != '%')
}

/// Why a clause cannot format a value of this type, in upstream's words.
fn objection(clause: char, found: &Type<'_>) -> Option<String> {
    let name = match found {
        _ if found.is_unknown() => return None,
        Type::Named("timestamp") => "google.protobuf.Timestamp".to_owned(),
        Type::Named("duration") => "google.protobuf.Duration".to_owned(),
        Type::Generic(name, _) => (*name).to_owned(),
        _ => found.to_string(),
    };
    let rule = match (clause, name.as_str()) {
        ('s', "list" | "map" | "type")
        | ('d' | 'o' | 'b' | 'x' | 'X', "int" | "uint")
        | ('f' | 'e', "double" | "string")
        | ('x' | 'X', "string" | "bytes")
        | ('b', "bool") => return None,
        ('s', _) if found.is_scalar() => return None,
        ('s', _) => {
            "string clause can only be used on strings, bools, bytes, ints, doubles, maps, lists, \
             types, durations, and timestamps"
        }
        ('d', _) => "decimal clause can only be used on integers",
        ('o', _) => "octal clause can only be used on integers",
        ('f', _) => "fixed-point clause can only be used on doubles",
        ('e', _) => "scientific clause can only be used on doubles",
        ('b', _) => "only integers and bools can be formatted as binary",
        ('x' | 'X', _) => "only integers, byte buffers, and strings can be formatted as hex",
        _ => return None,
    };
    Some(format!("error during formatting: {rule}, was given {name}"))
}
