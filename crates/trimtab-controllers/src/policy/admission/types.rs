//! CEL's types, and those that a schema gives.

use std::{fmt, rc::Rc};

use super::schema::{Schema, Shape};

/// A list or map that is nested deeper in a schema has elements of any type. A schema may refer to
/// itself.
const MAX_SCHEMA_NESTING: usize = 16;

pub const BOOL: Type<'static> = Type::Named("bool");
pub const INT: Type<'static> = Type::Named("int");
pub const NULL: Type<'static> = Type::Named("null");
pub const STRING: Type<'static> = Type::Named("string");

#[derive(Clone, PartialEq)]
pub enum Type<'a> {
    /// Known only when the expression runs.
    Dyn,
    /// Of an expression with a mistake. It fits anywhere, so that one mistake is reported once.
    Error,
    /// Still to be inferred, as that of the elements of `[]` is.
    Parameter(usize),
    /// A scalar, or a type of one of the libraries.
    Named(&'static str),
    /// `list`, `map`, `optional_type` or `type`, with its arguments.
    Generic(&'static str, Rc<[Type<'a>]>),
    Object(Rc<Object<'a>>),
}

/// A part of a resource. As for upstream, two of them have one type only at the same path.
pub struct Object<'a> {
    path: String,
    schema: Schema<'a>,
}

impl PartialEq for Object<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
    }
}

impl<'a> Object<'a> {
    /// `None` if the object certainly lacks the field.
    pub fn field(&self, name: &str) -> Option<Type<'a>> {
        match self.schema.field(name) {
            Some(schema) => Some(Type::of(schema, format!("{}.{name}", self.path))),
            None => self.schema.is_open().then_some(Type::Dyn),
        }
    }
}

impl<'a> Type<'a> {
    pub fn list(element: Self) -> Self {
        Self::Generic("list", [element].into())
    }

    pub fn map(key: Self, value: Self) -> Self {
        Self::Generic("map", [key, value].into())
    }

    pub fn optional(value: Self) -> Self {
        Self::Generic("optional_type", [value].into())
    }

    /// The type of the value at `path`, which begins with the name of its kind.
    pub fn of(schema: Schema<'a>, path: String) -> Self {
        Self::nested(schema, path, 0)
    }

    fn nested(schema: Schema<'a>, path: String, depth: usize) -> Self {
        match schema.shape() {
            _ if depth > MAX_SCHEMA_NESTING => Self::Dyn,
            Shape::Unknown => Self::Dyn,
            Shape::Scalar(name) => Self::Named(name),
            Shape::List(items) => Self::list(Self::nested(items, path + ".@idx", depth + 1)),
            Shape::Map(values) => {
                Self::map(STRING, Self::nested(values, path + ".@elem", depth + 1))
            }
            Shape::Object => Self::Object(Rc::new(Object { path, schema })),
        }
    }

    /// The arguments of this type, if it is the generic type `name`.
    pub fn arguments_of(&self, name: &str) -> Option<&[Self]> {
        match self {
            Self::Generic(own, arguments) if *own == name => Some(arguments),
            _ => None,
        }
    }

    /// The type of the value inside, if this is an optional.
    pub fn inside_optional(&self) -> Option<&Self> {
        self.arguments_of("optional_type")?.first()
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Dyn | Self::Error | Self::Parameter(_))
    }

    pub fn is_scalar(&self) -> bool {
        // The libraries' types have qualified names.
        matches!(self, Self::Named(name) if !name.contains('.'))
    }

    /// Whether a value of this type may be compared with `null`.
    pub fn is_nullable(&self) -> bool {
        match self {
            Self::Named("null" | "duration" | "timestamp") => true,
            Self::Generic(..) => self.inside_optional().is_some(),
            _ => !self.is_scalar(),
        }
    }

    /// Whether `test` holds for this type or for one inside it.
    pub fn has_part(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        match self {
            _ if test(self) => true,
            Self::Generic(_, arguments) => arguments.iter().any(|it| it.has_part(test)),
            _ => false,
        }
    }

    /// The type that a policy's variable gets from an expression of this type. Upstream keeps only
    /// scalars, lists and maps.
    pub fn of_variable(&self) -> Self {
        match self {
            Self::Generic(name @ ("list" | "map"), arguments) => {
                Self::Generic(name, arguments.iter().map(Self::of_variable).collect())
            }
            _ if self.is_scalar() => self.clone(),
            _ => Self::Dyn,
        }
    }
}

impl fmt::Display for Type<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dyn | Self::Parameter(_) => f.write_str("dyn"),
            Self::Error => f.write_str("!error!"),
            Self::Named(name) => f.write_str(name),
            Self::Generic(name, arguments) => write!(f, "{name}({})", joined(arguments)),
            Self::Object(object) => f.write_str(&object.path),
        }
    }
}

pub fn joined(types: &[Type<'_>]) -> String {
    let names: Vec<_> = types.iter().map(Type::to_string).collect();
    names.join(", ")
}
