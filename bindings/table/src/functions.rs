//! The functions and their parameters.

use crate::{Kind, Result};

/// One MPI procedure, with its `_c` form if it has one.
#[derive(Debug)]
pub struct Function {
    /// The name, less `MPI_`.
    pub name: String,
    /// The parameters, in C's order.
    pub parameters: Vec<Parameter>,
    /// The path of the body, within the chapter's module.
    pub body: String,
    /// Rust expressions that the body takes before the converted arguments.
    pub leading: Option<String>,
    /// The C type of the result, for the few functions that return no error code. Their arguments are not converted.
    pub returns: Option<String>,
    /// Whether its checks are compiled into it, for speed.
    pub hot: bool,
    /// Whether it works before initialisation and after finalisation.
    pub anytime: bool,
    /// Whether C declares it with `...`.
    pub variadic: bool,
}

/// One parameter of a function.
#[derive(Debug)]
pub struct Parameter {
    /// The standard's name.
    pub name: String,
    /// Its direction.
    pub mode: Mode,
    /// What it means.
    pub kind: Kind,
    /// The other parameters and constants that its conversion needs.
    pub needs: Vec<Reference>,
    /// For an array, where its length comes from.
    pub length: Option<Length>,
    /// Whether a null handle, or a null address for an output, is allowed.
    pub nullable: bool,
}

/// How a parameter reaches the body, or comes from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// An input.
    In,
    /// An input that is checked only if the body asks for it.
    Lazy,
    /// An input that is passed on unchecked.
    Raw,
    /// An input that C passes by address.
    Ref,
    /// A handle that C passes by address, and that becomes null when the call succeeds.
    Free,
    /// An output.
    Out,
    /// An output that the body may leave untouched.
    Maybe,
    /// An input and an output.
    Inout,
}

/// A mention of another parameter, or of a constant if in capitals.
#[derive(Debug)]
pub struct Reference {
    /// The name.
    pub name: String,
    /// Whether the body gets that parameter too.
    pub shared: bool,
}

/// The length of an array.
#[derive(Debug)]
pub enum Length {
    /// The value of a parameter.
    Given(Reference),
    /// Something that only the body knows.
    Open,
}

impl Mode {
    /// Whether the caller's value is read.
    pub fn is_input(self) -> bool {
        !matches!(self, Self::Out | Self::Maybe)
    }

    /// Whether the body returns a value for it.
    pub fn is_output(self) -> bool {
        matches!(self, Self::Out | Self::Maybe | Self::Inout)
    }

    /// Whether C passes the address of the value.
    pub fn is_indirect(self) -> bool {
        !matches!(self, Self::In | Self::Lazy | Self::Raw)
    }
}

impl Function {
    /// The entries that `entry` stands for: itself, or the three forms of a collective.
    pub(crate) fn spell_out(entry: &str) -> Vec<String> {
        let Some((entry, body)) = entry.strip_prefix("collective ").and_then(|entry| entry.split_once(" = ")) else {
            return vec![entry.to_owned()];
        };
        let ((name, list, flags), (body, leading, _)) = (enclosed(entry, '(', ')'), enclosed(body, '(', ')'));
        let (list, leading, lower) = (list.unwrap_or_default(), leading.unwrap_or_default(), name.to_lowercase());
        let call = |form: &str| format!("{body}::<{form}>({leading})").replace("()", "");
        vec![
            format!("{name}({list}) {flags} = {}", call("Blocking")),
            format!("I{lower}({list}, out request) = {}", call("Nonblocking")),
            // The communicator comes last, and its need keeps the hints, none of which is used, from the body.
            format!("{name}_init({list}(info), info?, out request) = {}", call("Persistent")),
        ]
    }

    pub(crate) fn parse(entry: &str, kinds: &[Kind]) -> Result<Self> {
        let (entry, body) = entry.split_once(" = ").map_or((entry, None), |(entry, body)| (entry, Some(body.trim())));
        let (name, Some(list), flags) = enclosed(entry, '(', ')') else {
            return Err("a function is `Name(parameters) flags = body`".to_owned());
        };
        let (flags, returns) = flags.split_once("->").map_or((flags, None), |(flags, c_type)| (flags, Some(c_type)));
        let flags: Vec<_> = flags.split_whitespace().collect();
        if let Some(unknown) = flags.iter().find(|flag| !["hot", "anytime", "variadic"].contains(flag)) {
            return Err(format!("`{unknown}` is no flag"));
        }
        let default_body = name.to_lowercase();
        let (body, leading, _) = enclosed(body.unwrap_or(&default_body), '(', ')');
        let function = Self {
            name: name.to_owned(),
            parameters: split(list).map(|text| Parameter::parse(text, kinds)).collect::<Result<_>>()?,
            body: body.to_owned(),
            leading: leading.map(str::to_owned),
            returns: returns.map(|c_type| c_type.trim().to_owned()),
            hot: flags.contains(&"hot"),
            anytime: flags.contains(&"anytime"),
            variadic: flags.contains(&"variadic"),
        };
        let is_unknown = |need: &&Reference| !need.is_constant() && function.parameter(&need.name).is_none();
        if let Some(unknown) = function.parameters.iter().flat_map(Parameter::references).find(is_unknown) {
            return Err(format!("{name} has no parameter `{}`", unknown.name));
        }
        Ok(function)
    }

    /// The parameter called `name`.
    pub fn parameter(&self, name: &str) -> Option<&Parameter> {
        self.parameters.iter().find(|parameter| parameter.name == name)
    }

    /// The C names less `MPI_`, each with whether it is the `_c` form.
    pub fn forms(&self) -> Vec<(String, bool)> {
        let mut forms = vec![(self.name.clone(), false)];
        if self.parameters.iter().any(|parameter| parameter.kind.c_types[0] != parameter.kind.c_types[1]) {
            forms.push((format!("{}_c", self.name), true));
        }
        forms
    }

    /// Whether the body takes `parameter`, which it does not when the value is part of another argument.
    pub fn passes(&self, parameter: &Parameter) -> bool {
        let mut references = self.parameters.iter().flat_map(Parameter::references);
        parameter.mode.is_input() && !references.any(|need| need.name == parameter.name && !need.shared)
    }
}

impl Parameter {
    fn parse(text: &str, kinds: &[Kind]) -> Result<Self> {
        let (mode, text) = match text.split_once(' ') {
            Some(("lazy", rest)) => (Mode::Lazy, rest),
            Some(("raw", rest)) => (Mode::Raw, rest),
            Some(("ref", rest)) => (Mode::Ref, rest),
            Some(("free", rest)) => (Mode::Free, rest),
            Some(("out", rest)) => (Mode::Out, rest),
            Some(("maybe", rest)) => (Mode::Maybe, rest),
            Some(("inout", rest)) => (Mode::Inout, rest),
            _ => (Mode::In, text),
        };
        let (name, text) = text.split_once(':').map_or((None, text), |(name, rest)| (Some(name), rest));
        let (text, nullable) = text.strip_suffix('?').map_or((text, false), |rest| (rest, true));
        let (text, length, _) = enclosed(text, '[', ']');
        let (kind, needs, _) = enclosed(text, '(', ')');
        Ok(Self {
            name: name.unwrap_or(kind).trim().to_owned(),
            mode,
            kind: kinds.iter().rfind(|known| known.name == kind).ok_or(format!("`{kind}` is no kind"))?.clone(),
            needs: split(needs.unwrap_or_default()).map(Reference::parse).collect(),
            length: length
                .map(|name| if name.is_empty() { Length::Open } else { Length::Given(Reference::parse(name)) }),
            nullable,
        })
    }

    /// All that it mentions, its length included.
    pub fn references(&self) -> impl Iterator<Item = &Reference> {
        self.needs.iter().chain(match &self.length {
            Some(Length::Given(length)) => Some(length),
            _ => None,
        })
    }

    /// Whether the body gets a function that converts it, in place of its value.
    pub fn is_deferred(&self) -> bool {
        self.mode == Mode::Lazy || self.mode == Mode::In && matches!(self.length, Some(Length::Open))
    }
}

impl Reference {
    fn parse(text: &str) -> Self {
        Self { name: text.trim_start_matches('&').to_owned(), shared: text.starts_with('&') }
    }

    /// Whether it names a constant.
    pub fn is_constant(&self) -> bool {
        self.name.starts_with(char::is_uppercase)
    }
}

/// What stands before the first `open`, between it and the last `close`, and after that.
fn enclosed(text: &str, open: char, close: char) -> (&str, Option<&str>, &str) {
    match text.split_once(open).and_then(|(before, rest)| Some((before, rest.rsplit_once(close)?))) {
        Some((before, (inside, after))) => (before.trim(), Some(inside), after),
        None => (text.trim(), None, ""),
    }
}

/// The items of a list, split at the commas outside parentheses.
fn split(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let is_separator = move |character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        character == ',' && depth == 0
    };
    list.split(is_separator).map(str::trim).filter(|item| !item.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENTRY: &str = "Get(buf: int(n, &m, MAX), n: int, m: int, out all: int[&m]?) hot = get::<A>(large)";

    fn parse(entry: &str) -> Result<Function> {
        Function::parse(entry, &[Kind::parse("int | int / MPI_Count | $")?])
    }

    #[test]
    fn an_entry_says_what_the_body_takes() {
        let get = parse(ENTRY).unwrap();
        assert_eq!(Vec::from_iter(get.parameters.iter().map(|each| get.passes(each))), [true, false, true, false]);
        assert_eq!(get.forms(), [("Get".to_owned(), false), ("Get_c".to_owned(), true)]);
        assert!(get.hot && get.body == "get::<A>" && get.parameters[3].nullable);
    }

    #[test]
    fn mistakes_are_named_and_never_panic() {
        assert_eq!(parse("Get(a: int[b])").unwrap_err(), "Get has no parameter `b`");
        assert_eq!(parse("Get(a: float)").unwrap_err(), "`float` is no kind");
        for (start, end) in (0..ENTRY.len()).flat_map(|start| (start..ENTRY.len()).map(move |end| (start, end))) {
            let _ = parse(&[&ENTRY[..start], &ENTRY[end..]].concat());
        }
    }
}
