//! How a component declares a parameter.

use crate::value::{Shape, Value, words};

/// A parameter whose default has the type `T`: `bool`, an integer, `&str`, a [`List`] or an [`Enum`].
#[derive(Debug)]
pub struct Param<T> {
    name: &'static str,
    default: T,
    help: &'static str,
    aliases: &'static [&'static str],
    range: Option<(i64, i64)>,
    choices: &'static [(&'static str, i64)],
}

impl<T: Kind> Param<T> {
    /// A parameter. `name` is in lower case, and `help` is made of whole sentences.
    pub const fn new(name: &'static str, default: T, help: &'static str) -> Self {
        Self { name, default, help, aliases: &[], range: None, choices: &[] }
    }

    /// Other full names of the parameter.
    pub const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// Limits an integer to `min..=max`.
    pub const fn range(self, min: i64, max: i64) -> Self {
        Self { range: Some((min, max)), ..self }
    }

    /// Limits an integer to these numbers, which may also be given by name.
    pub const fn choices(self, choices: &'static [(&'static str, i64)]) -> Self {
        Self { choices, ..self }
    }

    /// The parameter's name.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    pub(crate) fn read(&self, value: Option<&Value>) -> T::Output {
        let read = value.and_then(T::decode).or_else(|| T::decode(&self.default.encode()));
        read.expect("a kind decodes what it encodes")
    }
}

/// All that is known of a parameter, whatever its type.
#[derive(Clone, Debug)]
pub struct Spec {
    /// Its name.
    pub name: String,
    /// Its other names.
    pub aliases: Vec<String>,
    /// The framework that it belongs to, if any.
    pub framework: Option<&'static str>,
    /// The component that it belongs to, if any.
    pub component: Option<&'static str>,
    /// The values that it accepts.
    pub shape: Shape,
    /// Its value unless set.
    pub default: Value,
    /// What it does.
    pub help: String,
}

impl Spec {
    /// A parameter without aliases or an owner.
    pub fn new(name: String, shape: Shape, default: Value, help: String) -> Self {
        Self { name, aliases: Vec::new(), framework: None, component: None, shape, default, help }
    }

    /// Whether `name` is its name or an alias.
    pub fn is_called(&self, name: &str) -> bool {
        self.name == name || self.aliases.iter().any(|alias| alias == name)
    }
}

/// A [`Param`] of any type.
pub trait AnyParam: Sync {
    /// Describes it.
    fn spec(&self) -> Spec;
}

impl AnyParam for Spec {
    fn spec(&self) -> Spec {
        self.clone()
    }
}

impl<T: Kind> AnyParam for Param<T> {
    fn spec(&self) -> Spec {
        let shape = match (T::shape(), self.range) {
            (Shape::Int(..), _) if !self.choices.is_empty() => Shape::Choice(self.choices.to_vec()),
            (Shape::Int(least, most), Some((min, max))) => Shape::Int(min.max(least), max.min(most)),
            (shape, _) => shape,
        };
        let aliases = self.aliases.iter().map(|&alias| alias.to_owned()).collect();
        Spec { aliases, ..Spec::new(self.name.to_owned(), shape, self.default.encode(), self.help.to_owned()) }
    }
}

/// A type that a parameter's default can have.
pub trait Kind: Copy + Sync {
    /// What reading the parameter gives: the type itself, but `String` for `&str` and `Vec<String>` for [`List`].
    type Output;
    /// The values of the type.
    fn shape() -> Shape;
    /// Erases the type.
    fn encode(self) -> Value;
    /// Restores the type.
    fn decode(value: &Value) -> Option<Self::Output>;
}

/// The default of a comma list, as written.
#[derive(Clone, Copy, Debug)]
pub struct List(pub &'static str);

/// A Rust enum that can be a parameter.
pub trait Enum: Copy + PartialEq + Sync + 'static {
    /// Every variant with its name. Its number is its position.
    const CHOICES: &'static [(&'static str, Self)];
}

impl<E: Enum> Kind for E {
    type Output = E;

    fn shape() -> Shape {
        Shape::Choice(E::CHOICES.iter().map(|choice| choice.0).zip(0..).collect())
    }

    fn encode(self) -> Value {
        Value::Int(E::CHOICES.iter().take_while(|choice| choice.1 != self).count() as i64)
    }

    fn decode(value: &Value) -> Option<E> {
        Some(E::CHOICES.get(usize::decode(value)?)?.1)
    }
}

impl Kind for bool {
    type Output = bool;

    fn shape() -> Shape {
        Shape::Bool
    }

    fn encode(self) -> Value {
        Value::Bool(self)
    }

    fn decode(value: &Value) -> Option<bool> {
        Some(*value == Value::Bool(true))
    }
}

impl Kind for &'static str {
    type Output = String;

    fn shape() -> Shape {
        Shape::Text
    }

    fn encode(self) -> Value {
        Value::Text(self.to_owned())
    }

    fn decode(value: &Value) -> Option<String> {
        Some(Shape::Text.show(value))
    }
}

impl Kind for List {
    type Output = Vec<String>;

    fn shape() -> Shape {
        Shape::List
    }

    fn encode(self) -> Value {
        self.0.encode()
    }

    fn decode(value: &Value) -> Option<Vec<String>> {
        Some(words(&Shape::List.show(value)).map(str::to_owned).collect())
    }
}

fn saturate(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

macro_rules! integers {
    ($($int:ty),*) => {$(
        impl Kind for $int {
            type Output = $int;

            fn shape() -> Shape {
                Shape::Int(saturate(<$int>::MIN), saturate(<$int>::MAX))
            }

            fn encode(self) -> Value {
                Value::Int(saturate(self))
            }

            fn decode(value: &Value) -> Option<$int> {
                if let Value::Int(number) = *value { number.try_into().ok() } else { None }
            }
        }
    )*};
}

integers!(i32, i64, u32, u64, usize);
