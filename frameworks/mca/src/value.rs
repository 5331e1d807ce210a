//! The values that parameters take, and their written forms.

use std::fmt;

/// A parameter's value, whatever its Rust type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// Of [`Shape::Bool`].
    Bool(bool),
    /// Of [`Shape::Int`], [`Shape::Choice`] and [`Shape::Verbosity`].
    Int(i64),
    /// Of [`Shape::Text`] and [`Shape::List`].
    Text(String),
}

/// The values that a parameter accepts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    /// True or false.
    Bool,
    /// A whole number between two inclusive bounds, with C's prefixes and the suffixes k, m and g.
    Int(i64, i64),
    /// One of these, by name or number. A number may have several names; the first is shown.
    Choice(Vec<(&'static str, i64)>),
    /// A number, or the name of a level.
    Verbosity,
    /// Any text.
    Text,
    /// Words between commas.
    List,
}

const TRUE: &[&str] = &["true", "t", "yes", "y", "on", "enabled"];
const FALSE: &[&str] = &["false", "f", "no", "n", "off", "disabled"];
const LEVELS: &[(&str, i64)] = &[
    ("none", -1),
    ("error", 0),
    ("component", 10),
    ("warn", 20),
    ("info", 40),
    ("trace", 60),
    ("debug", 80),
    ("max", 100),
];

impl Shape {
    /// The value that `text` stands for, or a clause that says what was expected.
    pub fn parse(&self, text: &str) -> Result<Value, String> {
        let word = text.trim().to_ascii_lowercase();
        let number = integer(&word);
        let named = |names: &[(&str, i64)]| names.iter().find(|it| it.0.eq_ignore_ascii_case(&word)).map(|it| it.1);
        let (value, names) = match self {
            Shape::Text | Shape::List => return Ok(Value::Text(text.to_owned())),
            Shape::Bool if TRUE.contains(&&*word) => return Ok(Value::Bool(true)),
            Shape::Bool if FALSE.contains(&&*word) => return Ok(Value::Bool(false)),
            Shape::Bool => (number.map(|n| Value::Bool(n != 0)), &[("true", 1), ("false", 0)][..]),
            Shape::Int(min, max) => (number.filter(|n| (min..=max).contains(&n)).map(Value::Int), &[][..]),
            Shape::Verbosity => (named(LEVELS).or(number).map(Value::Int), LEVELS),
            Shape::Choice(names) => {
                (named(names).or(number.filter(|&n| names.iter().any(|it| it.1 == n))).map(Value::Int), &names[..])
            }
        };
        value.ok_or_else(|| format!("expected {self}{}", crate::suggestion(&word, names.iter().map(|it| it.0))))
    }

    /// `value` as a user would write it.
    pub fn show(&self, value: &Value) -> String {
        match (self, value) {
            (Shape::Choice(names), Value::Int(n)) => {
                names.iter().find(|it| it.1 == *n).map_or_else(|| n.to_string(), |it| it.0.to_owned())
            }
            (_, Value::Int(n)) => n.to_string(),
            (_, Value::Bool(on)) => on.to_string(),
            (_, Value::Text(text)) => text.clone(),
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |names: &[(&str, i64)]| {
            names.iter().map(|(name, number)| format!("{name} ({number})")).collect::<Vec<_>>().join(", ")
        };
        match self {
            Shape::Bool => f.write_str("true or false"),
            Shape::Int(min, max) if *min <= i32::MIN.into() && *max >= i32::MAX.into() => f.write_str("a whole number"),
            Shape::Int(min, i64::MAX) => write!(f, "a whole number from {min}"),
            Shape::Int(min, max) => write!(f, "a whole number from {min} to {max}"),
            Shape::Choice(names) => write!(f, "one of {}", list(names)),
            Shape::Verbosity => write!(f, "a number or one of {}", list(LEVELS)),
            Shape::Text => f.write_str("text"),
            Shape::List => f.write_str("a comma list"),
        }
    }
}

/// Reads a lower-case integer as C does, with a suffix in powers of 1024.
fn integer(word: &str) -> Option<i64> {
    let (sign, word) = word.strip_prefix('-').map_or((1, word), |rest| (-1, rest));
    let suffixed = |(letter, shift)| {
        let bare = word.strip_suffix("ib").or(word.strip_suffix('b')).unwrap_or(word);
        Some((bare.strip_suffix(letter)?.trim_end(), 1i64 << shift))
    };
    let (digits, scale) = [('k', 10), ('m', 20), ('g', 30)].into_iter().find_map(suffixed).unwrap_or((word, 1));
    let (digits, radix) = match digits.strip_prefix("0x") {
        Some(hex) => (hex, 16),
        None => (digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    i64::try_from(u64::from_str_radix(digits, radix).ok()?).ok()?.checked_mul(sign * scale)
}

/// The words of a comma list.
pub(crate) fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|word| !word.is_empty())
}
