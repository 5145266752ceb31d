//! The macros, which bind names: `list.all(x, x > 0)`.
//!
//! The parser turns CEL's own into comprehensions, and leaves those of the libraries as calls.

use cel::{
    IdedExpr,
    common::ast::{ComprehensionExpr, Expr, operators::CONDITIONAL},
};

use super::Checker;
use crate::policy::admission::types::{BOOL, INT, Type};

impl<'e, 'a> Checker<'e, 'a> {
    pub(super) fn comprehension(&mut self, comprehension: &'e ComprehensionExpr) -> Type<'a> {
        let (element, _) = self.range(&comprehension.iter_range);
        let accumulator = self.check(&comprehension.accu_init);
        let bound = [
            (comprehension.accu_var.as_str(), accumulator.clone()),
            (comprehension.iter_var.as_str(), element),
        ];
        let step = self.check_with(&bound, &comprehension.loop_step);
        self.expect(&comprehension.loop_step, &step, &accumulator);
        self.check_with(&bound[..1], &comprehension.result)
    }

    /// `None` if the call is no macro.
    pub(super) fn library_macro(
        &mut self,
        part: &IdedExpr,
        name: &str,
        receiver: &'e IdedExpr,
        arguments: &'e [IdedExpr],
    ) -> Option<Type<'a>> {
        match (name, arguments) {
            ("optMap" | "optFlatMap", [variable, body]) => {
                let variable = name_of(variable)?;
                let optional = [self.check(receiver)];
                self.apply(part, ".hasValue", &optional);
                let value = self.apply(part, ".value", &optional);
                let mut mapped = self.check_with(&[(variable, value)], body);
                if name == "optMap" {
                    mapped = Type::optional(mapped);
                }
                let none = Type::optional(self.inference.new_parameter());
                Some(self.apply(part, CONDITIONAL, &[BOOL, mapped, none]))
            }
            ("sortBy", [variable, key]) => {
                let variable = name_of(variable)?;
                let list = self.check(receiver);
                let (element, _) = self.elements(receiver, &list);
                let keys = Type::list(self.check_with(&[(variable, element)], key));
                Some(self.apply(part, ".@sortByAssociatedKeys", &[list, keys]))
            }
            (
                "all" | "exists" | "existsOne" | "exists_one" | "transformList" | "transformMap"
                | "transformMapEntry",
                [first, second, filters @ .., body],
            ) => {
                let (first, second) = (name_of(first)?, name_of(second)?);
                let (_, [key, value]) = self.range(receiver);
                let bound = [(first, key), (second, value)];
                let filter = filters.first().map(|it| self.check_with(&bound, it));
                let result = self.two_variable_macro(part, name, &bound, body);
                if let Some(filter) = filter {
                    let branches = [filter, result.clone(), result.clone()];
                    self.apply(part, CONDITIONAL, &branches);
                }
                Some(result)
            }
            _ => None,
        }
    }

    fn two_variable_macro(
        &mut self,
        part: &IdedExpr,
        name: &str,
        bound: &[(&'e str, Type<'a>); 2],
        body: &'e IdedExpr,
    ) -> Type<'a> {
        let found = self.check_with(bound, body);
        let [(_, key), _] = bound;
        match name {
            "transformList" => Type::list(found),
            "transformMap" => Type::map(key.clone(), found),
            "transformMapEntry" if found.arguments_of("map").is_some() => found,
            "transformMapEntry" => Type::map(Type::Dyn, Type::Dyn),
            "all" | "exists" => {
                self.expect(body, &found, &BOOL);
                BOOL
            }
            // It counts the elements for which the body holds.
            _ => {
                self.apply(part, CONDITIONAL, &[found, INT, INT]);
                BOOL
            }
        }
    }

    fn range(&mut self, range: &'e IdedExpr) -> (Type<'a>, [Type<'a>; 2]) {
        let found = self.check(range);
        self.elements(range, &found)
    }

    /// What a macro with one variable binds it to, and what a macro with two binds them to.
    fn elements(&mut self, range: &IdedExpr, found: &Type<'a>) -> (Type<'a>, [Type<'a>; 2]) {
        if let Some([element]) = found.arguments_of("list") {
            return (element.clone(), [INT, element.clone()]);
        }
        if let Some([key, value]) = found.arguments_of("map") {
            return (key.clone(), [key.clone(), value.clone()]);
        }
        if found.is_unknown() {
            return (Type::Dyn, [Type::Dyn, Type::Dyn]);
        }
        let message = format!(
            "expression of type '{found}' cannot be range of a comprehension (must be list, map, \
             or dynamic)"
        );
        self.report(range, message);
        (Type::Error, [Type::Error, Type::Error])
    }

    fn check_with(&mut self, bound: &[(&'e str, Type<'a>)], body: &'e IdedExpr) -> Type<'a> {
        let outer = self.locals.len();
        self.locals.extend_from_slice(bound);
        let found = self.check(body);
        self.locals.truncate(outer);
        found
    }
}

fn name_of(variable: &IdedExpr) -> Option<&str> {
    match &variable.expr {
        Expr::Ident(name) => Some(name),
        _ => None,
    }
}
