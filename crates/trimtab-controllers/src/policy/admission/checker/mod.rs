//! Gives each part of an expression its type, and finds the parts that do not fit.
//!
//! The API server has already checked the expression, with `object`, `oldObject` and `params` of
//! any type. So a name or function that is unknown here is one of a newer release, and no mistake.

mod calls;
mod literals;
mod macros;

use cel::{
    IdedExpr,
    common::ast::{Expr, LiteralValue, SourceInfo},
    parser::Parser,
};
use trimtab_api::collections::HashMap;

use super::{
    inference::Inference,
    library::{GLOBAL, Library},
    types::{BOOL, INT, NULL, STRING, Type},
};

/// The nesting that the API server's parser allows.
const MAX_NESTING: u16 = 250;
/// The work that inference may do for each byte of an expression.
const STEPS_PER_BYTE: usize = 200;
/// Each step may allocate, so padding must not buy steps without end.
const MAX_STEPS: usize = 1_000_000;

pub struct Expression {
    root: IdedExpr,
    source: SourceInfo,
}

/// What the expressions of a policy can refer to, when it is applied to one kind.
pub struct Scope<'a> {
    pub library: &'a Library,
    pub object: Type<'a>,
    pub params: Type<'a>,
    pub variables: HashMap<&'a str, Type<'a>>,
}

pub struct Mistake {
    /// In bytes, from the start of the expression.
    pub offset: usize,
    pub message: String,
}

impl Expression {
    /// `None` if the parser refuses the text. It needs a deep stack, as does all that follows.
    pub fn parse(text: &str) -> Option<Self> {
        let parser = Parser::new()
            .max_recursion_depth(MAX_NESTING)
            .error_recovery_limit(0)
            .enable_optional_syntax(true)
            .enable_ident_escape_syntax(true);
        let (root, source) = parser.parse_with_source_info(text).ok()?;
        Some(Self { root, source })
    }

    /// The expression's type, or its mistakes. One that is too intricate may have any type.
    pub fn check<'a>(&self, scope: &Scope<'a>) -> Result<Type<'a>, Vec<Mistake>> {
        let mut checker = Checker {
            scope,
            source: &self.source,
            inference: Inference::new(MAX_STEPS.min(self.source.source.len() * STEPS_PER_BYTE)),
            locals: Vec::new(),
            mistakes: Vec::new(),
            literal_mistakes: Vec::new(),
            allows_mixed_literals: false,
        };
        let found = checker.check(&self.root);
        if checker.inference.has_given_up() {
            Ok(Type::Dyn)
        } else if !checker.mistakes.is_empty() {
            Err(checker.mistakes)
        } else if !checker.literal_mistakes.is_empty() {
            Err(checker.literal_mistakes)
        } else {
            Ok(found)
        }
    }
}

struct Checker<'e, 'a> {
    scope: &'e Scope<'a>,
    source: &'e SourceInfo,
    inference: Inference<'a>,
    /// The names that macros have bound, the innermost last.
    locals: Vec<(&'e str, Type<'a>)>,
    mistakes: Vec<Mistake>,
    /// Upstream reports these only for an expression that has no other mistake.
    literal_mistakes: Vec<Mistake>,
    allows_mixed_literals: bool,
}

impl<'e, 'a> Checker<'e, 'a> {
    fn check(&mut self, part: &'e IdedExpr) -> Type<'a> {
        let found = match &part.expr {
            Expr::Literal(value) => type_of_constant(value),
            Expr::Ident(name) => self.name(name),
            Expr::Select(select) => {
                let operand = self.check(&select.operand);
                let field = self.field(part, &operand, &select.field);
                if select.test { BOOL } else { field }
            }
            Expr::Call(call) => self.call(part, call),
            Expr::List(list) => self.list(list).0,
            Expr::Map(map) => self.map(map),
            Expr::Comprehension(comprehension) => self.comprehension(comprehension),
            Expr::Struct(_) | Expr::Unspecified => Type::Dyn,
        };
        self.inference.resolve(&found)
    }

    fn name(&self, name: &str) -> Type<'a> {
        if let Some((_, local)) = self.locals.iter().rfind(|(local, _)| *local == name) {
            return local.clone();
        }
        match name {
            "object" | "oldObject" => self.scope.object.clone(),
            "params" => self.scope.params.clone(),
            _ => self.scope.library.field(GLOBAL, name).unwrap_or(Type::Dyn),
        }
    }

    /// A field of an optional is optional too.
    fn field(&mut self, part: &IdedExpr, operand: &Type<'a>, name: &str) -> Type<'a> {
        match operand.inside_optional() {
            Some(inside) => Type::optional(self.plain_field(part, inside, name)),
            None => self.plain_field(part, operand, name),
        }
    }

    fn plain_field(&mut self, part: &IdedExpr, operand: &Type<'a>, name: &str) -> Type<'a> {
        if let Some([_, value]) = operand.arguments_of("map") {
            return value.clone();
        }
        let known = match operand {
            Type::Object(object) => object.field(name).or_else(|| {
                self.report(part, format!("undefined field '{name}'"));
                Some(Type::Error)
            }),
            Type::Named("kubernetes.variables") => self.scope.variables.get(name).cloned(),
            Type::Named(owner) if !operand.is_scalar() => self.scope.library.field(owner, name),
            _ if operand.is_unknown() => None,
            _ => {
                let message = format!("type '{operand}' does not support field selection");
                self.report(part, message);
                None
            }
        };
        known.unwrap_or(Type::Dyn)
    }

    /// Says whether `found`, the type of `part`, fits.
    fn expect(&mut self, part: &IdedExpr, found: &Type<'a>, expected: &Type<'a>) -> bool {
        let fits = self.inference.fits(found, expected);
        if !fits {
            self.report(part, mismatch(expected, found));
        }
        fits
    }

    fn report(&mut self, part: &IdedExpr, message: String) {
        self.mistakes.push(self.mistake(part, message));
    }

    fn mistake(&self, part: &IdedExpr, message: String) -> Mistake {
        let (start, _) = self.source.offset_for(part.id).unwrap_or_default();
        Mistake {
            offset: start as usize,
            message,
        }
    }
}

fn mismatch(expected: &Type<'_>, found: &Type<'_>) -> String {
    format!("expected type '{expected}' but found '{found}'")
}

fn type_of_constant(value: &LiteralValue) -> Type<'static> {
    match value {
        LiteralValue::Boolean(_) => BOOL,
        LiteralValue::Bytes(_) => Type::Named("bytes"),
        LiteralValue::Double(_) => Type::Named("double"),
        LiteralValue::Int(_) => INT,
        LiteralValue::Null => NULL,
        LiteralValue::String(_) => STRING,
        LiteralValue::UInt(_) => Type::Named("uint"),
    }
}

fn string_constant(part: &IdedExpr) -> Option<&str> {
    match &part.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}
