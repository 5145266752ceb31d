//! Decides whether types fit each other, and learns what their parameters stand for.

use std::iter::zip;

use super::types::{NULL, Type};

/// No policy that a person wrote has a type that is nested deeper.
const MAX_DEPTH: usize = 64;

pub struct Inference<'a> {
    /// What each parameter stands for so far.
    bindings: Vec<Option<Type<'a>>>,
    /// The earlier bindings of the parameters that the present attempt has changed.
    undo: Vec<(usize, Option<Type<'a>>)>,
    /// A short expression can double the size of a type many times over, so the work is limited.
    steps_left: usize,
}

impl<'a> Inference<'a> {
    pub fn new(steps: usize) -> Self {
        Self {
            bindings: Vec::new(),
            undo: Vec::new(),
            steps_left: steps,
        }
    }

    /// Whether the limit on work was reached. No answer means anything from then on.
    pub fn has_given_up(&self) -> bool {
        self.steps_left == 0
    }

    pub fn new_parameter(&mut self) -> Type<'a> {
        self.bindings.push(None);
        Type::Parameter(self.bindings.len() - 1)
    }

    /// Whether each of `found` fits its place in `expected`. If not, nothing is learnt.
    pub fn all_fit(&mut self, found: &[Type<'a>], expected: &[Type<'a>]) -> bool {
        let fit = self.unify_all(found, expected, 0);
        while let Some((parameter, earlier)) = self.undo.pop() {
            if !fit {
                self.bindings[parameter] = earlier;
            }
        }
        fit
    }

    pub fn fits(&mut self, found: &Type<'a>, expected: &Type<'a>) -> bool {
        self.all_fit(std::slice::from_ref(found), std::slice::from_ref(expected))
    }

    /// The type of a collection that has elements of both types.
    pub fn common(&mut self, one: Type<'a>, other: Type<'a>) -> Type<'a> {
        if !self.fits(&one, &other) {
            Type::Dyn
        } else if is_as_general(&one, &other) {
            one
        } else {
            other
        }
    }

    /// The type with all that is known of its parameters filled in.
    pub fn resolve(&mut self, of: &Type<'a>) -> Type<'a> {
        self.resolve_at(of, 0)
    }

    fn resolve_at(&mut self, of: &Type<'a>, depth: usize) -> Type<'a> {
        if !self.step(depth) {
            return Type::Dyn;
        }
        match of {
            Type::Parameter(parameter) => match self.bindings[*parameter].clone() {
                Some(bound) => self.resolve_at(&bound, depth + 1),
                None => of.clone(),
            },
            Type::Generic(name, arguments) => {
                let resolved = arguments.iter().map(|it| self.resolve_at(it, depth + 1));
                Type::Generic(name, resolved.collect())
            }
            _ => of.clone(),
        }
    }

    fn step(&mut self, depth: usize) -> bool {
        self.steps_left = match depth {
            0..MAX_DEPTH => self.steps_left.saturating_sub(1),
            _ => 0,
        };
        !self.has_given_up()
    }

    fn unify_all(&mut self, found: &[Type<'a>], expected: &[Type<'a>], depth: usize) -> bool {
        found.len() == expected.len()
            && zip(found, expected).all(|(found, expected)| self.unify(found, expected, depth))
    }

    fn unify(&mut self, found: &Type<'a>, expected: &Type<'a>, depth: usize) -> bool {
        if !self.step(depth) {
            return true;
        }
        match (found, expected) {
            (other, Type::Parameter(parameter)) | (Type::Parameter(parameter), other) => {
                self.bind(*parameter, other, depth + 1)
            }
            _ if found.is_unknown() || expected.is_unknown() => true,
            _ if *found == NULL => expected.is_nullable(),
            _ if *expected == NULL => found.is_nullable(),
            (Type::Generic("type", _), Type::Generic("type", _)) => true,
            (Type::Generic(name, arguments), _) => expected
                .arguments_of(name)
                .is_some_and(|expected| self.unify_all(arguments, expected, depth + 1)),
            _ => found == expected,
        }
    }

    /// Lets a parameter stand for `to` as well as for what it stood for before.
    fn bind(&mut self, parameter: usize, to: &Type<'a>, depth: usize) -> bool {
        let itself = Type::Parameter(parameter);
        let to = self.resolve_at(to, depth);
        if to == itself {
            return true;
        }
        match self.bindings[parameter].clone() {
            None if to.has_part(&|part| *part == itself) => return false,
            None => {}
            Some(bound) if !self.unify(&to, &bound, depth) => return false,
            Some(bound) if !is_as_general(&to, &bound) => return true,
            Some(_) => {}
        }
        let earlier = self.bindings[parameter].replace(to);
        self.undo.push((parameter, earlier));
        true
    }
}

/// Whether `one` allows every value that `other` does.
fn is_as_general<'a>(one: &Type<'a>, other: &Type<'a>) -> bool {
    match one {
        Type::Dyn | Type::Parameter(_) => true,
        Type::Generic(name, arguments) => other
            .arguments_of(name)
            .is_some_and(|others| zip(&**arguments, others).all(|(a, b)| is_as_general(a, b))),
        _ => one == other,
    }
}
