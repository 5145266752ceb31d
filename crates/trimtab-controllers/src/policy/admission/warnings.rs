//! Checks all expressions of a policy against its kinds, and words the warnings as upstream does.

use std::{collections::BTreeMap, io, thread};

use bytes::Bytes;
use serde_json::{Value, json};
use trimtab_api::Kind;

use super::{
    checker::{Expression, Mistake, Scope},
    library::Library,
    schema::OpenApiDocument,
    types::Type,
};
use crate::views::admission_policy::Spec;

/// Enough for the deepest expression that the parser takes, even in a debug build. Only the pages
/// that are touched take memory, and only until the check ends.
const STACK_SIZE: usize = 64 << 20;
/// The mistakes that are shown for one expression and kind.
const MAX_MISTAKES: usize = 100;
/// A longer line is not shown under its mistake.
const MAX_LINE: usize = 16_384;
/// The bytes of all warnings and expressions together. By default etcd stores 1.5 MiB of an object.
const MAX_TEXT: usize = 1400 << 10;

/// All that the check of one policy needs.
pub struct TypeCheck {
    pub spec: Spec,
    pub kinds: Vec<Kind>,
    pub params: Option<Kind>,
    /// OpenAPI documents as JSON, by API version.
    pub documents: BTreeMap<String, Bytes>,
}

impl TypeCheck {
    /// The status's `expressionWarnings`. It blocks until they are known.
    pub fn run(&self) -> io::Result<Vec<Value>> {
        thread::scope(|scope| {
            let thread = thread::Builder::new().stack_size(STACK_SIZE);
            let checking = thread.spawn_scoped(scope, || self.warnings())?;
            // Should the parser panic, the policy goes unchecked. Trying again would not help.
            Ok(checking.join().unwrap_or_default())
        })
    }

    fn warnings(&self) -> Vec<Value> {
        let mut documents = BTreeMap::new();
        for (api_version, json) in &self.documents {
            if let Ok(document) = serde_json::from_slice::<OpenApiDocument>(json) {
                documents.insert(api_version.as_str(), document);
            }
        }
        let type_of = |kind: &Kind| {
            let schema = documents.get(kind.api_version())?.schema_of(kind)?;
            Some(Type::of(schema, kind.name().to_owned()))
        };
        let library = Library::load();
        let params = self.params.as_ref().and_then(type_of).unwrap_or(Type::Dyn);
        let mut scopes = Vec::new();
        for kind in &self.kinds {
            // A kind without a schema goes unchecked.
            let Some(object) = type_of(kind) else {
                continue;
            };
            let scope = Scope {
                library: &library,
                object,
                params: params.clone(),
                variables: Default::default(),
            };
            scopes.push((kind, scope));
        }
        if scopes.is_empty() {
            return Vec::new();
        }
        self.declare_variables(&mut scopes);
        self.check_validations(&scopes)
    }

    /// A variable's mistakes are not reported, as with upstream. They leave it of any type.
    fn declare_variables<'a>(&'a self, scopes: &mut [(&Kind, Scope<'a>)]) {
        for variable in &self.spec.variables {
            let Some(expression) = Expression::parse(&variable.expression) else {
                continue;
            };
            for (_, scope) in scopes.iter_mut() {
                if let Ok(found) = expression.check(scope) {
                    scope.variables.insert(&variable.name, found.of_variable());
                }
            }
        }
    }

    fn size_of_expressions(&self) -> usize {
        let validations = self.spec.validations.iter();
        let validations = validations.map(|it| it.expression.len() + it.message_expression.len());
        let variables = self.spec.variables.iter().map(|it| it.expression.len());
        validations.chain(variables).sum()
    }

    fn check_validations(&self, scopes: &[(&Kind, Scope<'_>)]) -> Vec<Value> {
        let mut warnings = Vec::new();
        let mut room = MAX_TEXT.saturating_sub(self.size_of_expressions());
        for (index, validation) in self.spec.validations.iter().enumerate() {
            for (field, text) in [
                ("expression", &validation.expression),
                ("messageExpression", &validation.message_expression),
            ] {
                let Some(mut warning) = warning(text, scopes) else {
                    continue;
                };
                let is_last = warning.len() > room;
                if is_last {
                    warning.truncate(warning.floor_char_boundary(room));
                    warning.push_str("\nFurther warnings were truncated\n");
                }
                room = room.saturating_sub(warning.len());
                let field = format!("spec.validations[{index}].{field}");
                warnings.push(json!({"fieldRef": field, "warning": warning}));
                if is_last {
                    return warnings;
                }
            }
        }
        warnings
    }
}

/// The mistakes of one expression, kind by kind.
fn warning(text: &str, scopes: &[(&Kind, Scope<'_>)]) -> Option<String> {
    if text.is_empty() {
        return None;
    }
    let expression = Expression::parse(text)?;
    let mut paragraphs = Vec::new();
    for (kind, scope) in scopes {
        if let Err(mistakes) = expression.check(scope) {
            let (group, version, name) = (kind.group(), kind.version(), kind.name());
            let mistakes = show_all(text, mistakes);
            paragraphs.push(format!("{group}/{version}, Kind={name}: {mistakes}\n"));
        }
    }
    (!paragraphs.is_empty()).then(|| paragraphs.join("\n"))
}

fn show_all(text: &str, mut mistakes: Vec<Mistake>) -> String {
    let left_out = mistakes.len().saturating_sub(MAX_MISTAKES);
    mistakes.truncate(MAX_MISTAKES);
    mistakes.sort_by_key(|mistake| mistake.offset);
    let mut shown: Vec<_> = mistakes.iter().map(|it| show(text, it)).collect();
    if left_out > 0 {
        shown.push(format!("{left_out} more errors were truncated"));
    }
    shown.join("\n")
}

/// The mistake's position and message, its line, and a caret under it.
fn show(text: &str, Mistake { offset, message }: &Mistake) -> String {
    let (before, after) = text.split_at(text.floor_char_boundary(*offset));
    let start = before.rsplit('\n').next().unwrap_or_default();
    let end = after.split('\n').next().unwrap_or_default();
    let row = before.split('\n').count();
    let column = start.chars().count() + 1;
    let heading = format!("ERROR: <input>:{row}:{column}: {message}");
    if start.len() + end.len() > MAX_LINE {
        return heading;
    }
    let line = [start, end].concat().replace('\t', " ");
    let dots: String = start
        .chars()
        .map(|it| if it.is_ascii() { '.' } else { '\u{ff0e}' })
        .collect();
    format!("{heading}\n | {line}\n | {dots}^")
}
