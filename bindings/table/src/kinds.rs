//! The kinds of parameter.

use crate::Result;

/// What a parameter means, and so how it is declared, checked and converted.
#[derive(Clone, Debug)]
pub struct Kind {
    /// The name that function entries use.
    pub name: String,
    /// The C type in the ordinary form of a function, and in its `_c` form.
    pub c_types: [String; 2],
    /// The Rust expression that checks and converts an input.
    pub read: String,
    /// The Rust expression that converts an output.
    pub write: String,
    /// For an object whose error handler serves the calls on it, the object's Rust type.
    pub route: Option<String>,
}

/// How a value travels between C and Rust.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape<'a> {
    /// An `int`.
    Int,
    /// A 64-bit integer.
    Wide,
    /// An `int` in the ordinary form, a 64-bit integer in the `_c` form.
    Widening,
    /// A handle, with its C type less the `MPI_`.
    Handle(&'a str),
    /// An address, which the kind's own expressions read or write through.
    Pointer,
}

const HANDLES: [&str; 11] =
    ["Comm", "Datatype", "Errhandler", "File", "Group", "Info", "Message", "Op", "Request", "Session", "Win"];

/// The `X` of a handle type `MPI_X`.
pub(crate) fn handle_name(c_type: &str) -> Option<&str> {
    c_type.strip_prefix("MPI_").filter(|name| HANDLES.contains(name))
}

impl Kind {
    pub(crate) fn parse(entry: &str) -> Result<Self> {
        let columns: Vec<_> = entry.split(" | ").map(str::trim).collect();
        let [name, c_types, read, ref rest @ ..] = columns[..] else {
            return Err("a kind is `name | C type | read | write | route`".to_owned());
        };
        let (small, large) = c_types.split_once('/').unwrap_or((c_types, c_types));
        Ok(Self {
            name: name.to_owned(),
            c_types: [small.trim().to_owned(), large.trim().to_owned()],
            read: read.to_owned(),
            write: rest.first().unwrap_or(&"-").to_string(),
            route: rest.get(1).map(|route| route.to_string()),
        })
    }

    /// How values of this kind travel.
    pub fn shape(&self) -> Shape<'_> {
        let is_wide = |c_type: &str| matches!(c_type, "MPI_Aint" | "MPI_Count" | "MPI_Offset");
        let [small, large] = &self.c_types;
        match handle_name(small) {
            Some(name) => Shape::Handle(name),
            // The handles of the tool interface are pointers in every ABI.
            None if small.ends_with(['*', ']']) || is_tool_handle(small) => Shape::Pointer,
            None if is_wide(small) => Shape::Wide,
            None if is_wide(large) => Shape::Widening,
            None => Shape::Int,
        }
    }
}

fn is_tool_handle(c_type: &str) -> bool {
    c_type.starts_with("MPI_T_") && !matches!(c_type, "MPI_T_cb_safety" | "MPI_T_source_order")
}
