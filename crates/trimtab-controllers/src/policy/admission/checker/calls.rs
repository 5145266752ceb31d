//! Operators, functions and methods.

use std::iter::zip;

use cel::{
    IdedExpr,
    common::ast::{
        CallExpr, Expr,
        operators::{LOGICAL_AND, LOGICAL_OR, OPT_SELECT},
    },
};

use super::{Checker, string_constant};
use crate::policy::admission::types::{BOOL, Type, joined};

impl<'e, 'a> Checker<'e, 'a> {
    pub(super) fn call(&mut self, part: &IdedExpr, call: &'e CallExpr) -> Type<'a> {
        let name = call.func_name.as_str();
        let Some(receiver) = &call.target else {
            return self.function(part, name, &call.args);
        };
        // `sets.contains(a, b)` only looks like a call of a method.
        if let Expr::Ident(prefix) = &receiver.expr {
            let qualified = format!("{prefix}.{name}");
            if !self.scope.library.overloads(&qualified).is_empty() {
                return self.function(part, &qualified, &call.args);
            }
        }
        if name == "format" {
            return self.format(part, receiver, &call.args);
        }
        if let Some(found) = self.library_macro(part, name, receiver, &call.args) {
            return found;
        }
        let mut arguments = self.check_all(&call.args);
        arguments.insert(0, self.check(receiver));
        self.apply(part, &format!(".{name}"), &arguments)
    }

    fn function(&mut self, part: &IdedExpr, name: &str, operands: &'e [IdedExpr]) -> Type<'a> {
        let arguments = self.check_all(operands);
        match (name, &arguments[..], operands) {
            (LOGICAL_AND | LOGICAL_OR, ..) => {
                let mut result = BOOL;
                for (operand, found) in zip(operands, &arguments) {
                    if !self.expect(operand, found, &BOOL) {
                        result = Type::Error;
                    }
                }
                result
            }
            (OPT_SELECT, [operand, _], [_, field]) => {
                let inside = operand.inside_optional().unwrap_or(operand);
                let field = string_constant(field).unwrap_or_default();
                Type::optional(self.plain_field(part, inside, field))
            }
            _ => self.apply(part, name, &arguments),
        }
    }

    pub(super) fn check_all(&mut self, parts: &'e [IdedExpr]) -> Vec<Type<'a>> {
        parts.iter().map(|part| self.check(part)).collect()
    }

    /// The result of the overloads that fit. If they disagree, it may be of any type.
    pub(super) fn apply(
        &mut self,
        part: &IdedExpr,
        function: &str,
        arguments: &[Type<'a>],
    ) -> Type<'a> {
        let library = self.scope.library;
        let overloads = library.overloads(function).iter();
        let mut overloads = overloads
            .filter(|overload| overload.parameters.len() == arguments.len())
            .peekable();
        if overloads.peek().is_none() {
            return Type::Dyn;
        }
        let mut agreed = None;
        for overload in overloads {
            let fresh = [(); 2].map(|()| self.inference.new_parameter());
            let parameters = overload.parameters.iter();
            let parameters: Vec<_> = parameters.map(|it| instantiate(it, &fresh)).collect();
            if !self.inference.all_fit(arguments, &parameters) {
                continue;
            }
            let result = instantiate(&overload.result, &fresh);
            let result = self.inference.resolve(&result);
            agreed = match agreed {
                Some(earlier) if earlier != result => Some(Type::Dyn),
                _ => Some(result),
            };
        }
        agreed.unwrap_or_else(|| {
            self.report(part, no_overload(function, arguments));
            Type::Error
        })
    }
}

/// A type of a signature, with parameters that no other call shares.
fn instantiate<'a>(declared: &Type<'a>, fresh: &[Type<'a>; 2]) -> Type<'a> {
    match declared {
        Type::Parameter(number) => fresh[*number].clone(),
        Type::Generic(name, arguments) => {
            let arguments = arguments.iter().map(|it| instantiate(it, fresh));
            Type::Generic(name, arguments.collect())
        }
        _ => declared.clone(),
    }
}

fn no_overload(function: &str, arguments: &[Type<'_>]) -> String {
    let (name, signature) = match (function.strip_prefix('.'), arguments) {
        (Some(method), [receiver, rest @ ..]) => (method, format!("{receiver}.({})", joined(rest))),
        _ => (function, format!("({})", joined(arguments))),
    };
    format!("found no matching overload for '{name}' applied to '{signature}'")
}
