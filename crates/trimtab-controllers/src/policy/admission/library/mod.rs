//! The functions and names that CEL and Kubernetes give an expression.
//!
//! They are kept as text and read for each policy, so they take no memory in between.

use trimtab_api::collections::HashMap;

use super::types::Type;

/// The owner of the names that need no owner.
pub const GLOBAL: &str = "global";

/// One signature of a function. Its type parameters are numbered 0 and 1.
pub struct Overload {
    pub parameters: Vec<Type<'static>>,
    pub result: Type<'static>,
}

#[derive(Default)]
pub struct Library {
    /// A method's name has a dot in front.
    functions: HashMap<&'static str, Vec<Overload>>,
    fields: HashMap<&'static str, HashMap<&'static str, Type<'static>>>,
}

impl Library {
    pub fn load() -> Self {
        let mut library = Self::default();
        for [names, signature, choices] in rows(include_str!("functions.txt")) {
            // A row without a T has no choices, and splitting that gives one empty choice.
            for choice in choices.split(' ') {
                for name in names.split(' ') {
                    let overloads = library.functions.entry(name).or_default();
                    overloads.push(overload(signature, choice));
                }
            }
        }
        for [owner, names, mut of] in rows(include_str!("fields.txt")) {
            let of = take_type(&mut of, "");
            let fields = library.fields.entry(owner).or_default();
            fields.extend(names.split(' ').map(|name| (name, of.clone())));
        }
        library
    }

    pub fn overloads(&self, function: &str) -> &[Overload] {
        self.functions.get(function).map_or(&[], Vec::as_slice)
    }

    pub fn field(&self, owner: &str, name: &str) -> Option<Type<'static>> {
        self.fields.get(owner)?.get(name).cloned()
    }
}

fn rows(table: &'static str) -> impl Iterator<Item = [&'static str; 3]> {
    let is_row = |line: &&str| !line.is_empty() && !line.starts_with('#');
    table.lines().filter(is_row).map(|line| {
        let mut cells = line.split(" : ");
        std::array::from_fn(|_| cells.next().unwrap_or_default())
    })
}

fn overload(signature: &'static str, choice: &'static str) -> Overload {
    let (parameters, result) = signature.split_once("-> ").unwrap_or_default();
    let read = |mut text| take_type(&mut text, choice);
    Overload {
        parameters: parameters.split_whitespace().map(read).collect(),
        result: read(result),
    }
}

/// Takes a type such as `map(A,list(T))` off the front of `text`, with `choice` in the place of T.
fn take_type(text: &mut &'static str, mut choice: &'static str) -> Type<'static> {
    let (name, rest) = text.split_at(text.find(['(', ',', ')']).unwrap_or(text.len()));
    *text = rest;
    if text.starts_with('(') {
        let mut arguments = Vec::new();
        while let Some(rest) = text.strip_prefix(['(', ',']) {
            *text = rest;
            arguments.push(take_type(text, choice));
        }
        *text = text.strip_prefix(')').unwrap_or(text);
        return Type::Generic(name, arguments.into());
    }
    match name {
        "T" => take_type(&mut choice, ""),
        "A" => Type::Parameter(0),
        "B" => Type::Parameter(1),
        "dyn" => Type::Dyn,
        _ => Type::Named(name),
    }
}
