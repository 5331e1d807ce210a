//! The exported `MPI_` and `PMPI_` functions of a library: shims that widen their arguments and call the entry.
//!
//! A shim tests one flag. Unless that says that MPI is active and nothing watches it, the call takes a detour.

use crate::entries::{raw_type, return_type};
use crate::{Function, Shape, Table, join};

impl Table {
    /// The exported functions for the ABI type `abi`, in a module that defines the type `RawHandle`. A file handle is
    /// a pointer in every ABI.
    pub fn exports(&self, abi: &str) -> String {
        let mut code = format!(
            "#[unsafe(export_name = \"rmpi_fortran_support_1\")]\n\
             static FORTRAN: rmpi_c::fortran::Support = rmpi_c::fortran::support::<{abi}>();\n"
        );
        for chapter in &self.chapters {
            for function in &chapter.functions {
                let entry = format!("rmpi_c::entry::{}::{}::<{abi}>", chapter.name, function.name);
                code.extend(
                    function.forms().into_iter().map(|(name, large)| shims(function, &entry, abi, &name, large)),
                );
            }
        }
        code
    }
}

fn shims(function: &Function, entry: &str, abi: &str, name: &str, large: bool) -> String {
    let (mut declarations, mut names, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
    for (parameter, index) in function.parameters.iter().zip(0..) {
        let c_type = match (raw_type(parameter), parameter.kind.shape()) {
            ("i64", Shape::Widening) if !large => "i32",
            ("usize", shape) if shape != Shape::Handle("File") => "RawHandle",
            (same, _) => same,
        };
        declarations.push(format!("p{index}: {c_type}"));
        names.push(format!("p{index}"));
        arguments.push(format!("p{index} as _"));
    }
    if function.returns.is_none() {
        arguments.insert(0, large.to_string());
    }
    let returns = match return_type(function) {
        "usize" if function.returns.as_deref() != Some("MPI_File") => "RawHandle",
        same => same,
    };
    let signature = format!("({}) -> {returns}", join(declarations));
    let mut call = format!("{entry}({}) as _", join(arguments));
    let mut code = String::new();
    let mut define = |inline: &str, name: String, body: &str| {
        code += &format!("#[inline({inline})] unsafe extern \"C\" fn {name}{signature} {{ unsafe {{ {body} }} }}\n");
        format!("{name}({})", names.join(", "))
    };
    if function.hot {
        // One copy of the inlined code serves both names. A profiler must not see one name call the other.
        call = define("never", name.to_owned(), &call);
    }
    if function.returns.is_none() {
        let words = join(names.iter().map(|name| format!("{name} as usize")));
        let table = format!("&rmpi_c::watch::functions::{}", function.name);
        let detour = format!("rmpi_c::watch::detour::<{abi}>({table}, {large}, &[{words}], &|| {call})");
        let detour = define("never", format!("detour_{name}"), &detour);
        call = format!("if rmpi_c::watch::is_plain() {{ {call} }} else {{ {detour} }}");
    }
    for prefix in ["MPI", "PMPI"] {
        code += &format!(
            "#[unsafe(no_mangle)] unsafe extern \"C\" fn {prefix}_{name}{signature} {{ unsafe {{ {call} }} }}\n"
        );
    }
    code
}
