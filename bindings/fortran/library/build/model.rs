//! The Fortran form of each C function.

use rmpi_table::{Function, Length, Mode, Parameter, Table};

/// The types of handle, less `MPI_`.
pub const HANDLES: [&str; 11] =
    ["Comm", "Datatype", "Errhandler", "File", "Group", "Info", "Message", "Op", "Request", "Session", "Win"];

/// One C function, ordinary or `_c`.
pub struct Procedure {
    /// The C name less `MPI_`.
    pub name: String,
    /// One for each of C's parameters.
    pub dummies: Vec<Dummy>,
    pub hot: bool,
    /// Whether `mpif.h` and the module `mpi` have it.
    pub in_mpi: bool,
    /// Its generic name in `mpi_f08`, if that has it.
    pub generic: Option<String>,
}

/// One parameter.
pub struct Dummy {
    pub name: String,
    /// The Rust expression of its `Argument`.
    pub conversion: String,
    /// Its declarations in `mpi` and in `mpi_f08`, unless Fortran leaves it out.
    pub declarations: Option<[String; 2]>,
}

impl Dummy {
    fn is_declared(&self, start: &str) -> bool {
        self.declarations.as_ref().is_some_and(|[_, f08]| f08.starts_with(start))
    }

    /// Whether the compiler passes its length after the last argument.
    pub fn is_text(&self) -> bool {
        self.is_declared("CHARACTER")
    }
}

impl Procedure {
    /// Its specific name in `mpi_f08`, as the standard gives it.
    pub fn f08_name(&self) -> String {
        format!("{}_f08{}", self.name, if self.takes_buffers() { "ts" } else { "" })
    }

    pub fn takes_buffers(&self) -> bool {
        self.dummies.iter().any(|dummy| dummy.is_declared("TYPE(*)"))
    }

    /// Whether the module `mpi` has a second form of it, for a `TYPE(C_PTR)`.
    pub fn has_pointer_form(&self) -> bool {
        self.in_mpi && self.dummies.iter().any(|dummy| dummy.name == "baseptr")
    }

    /// What generic resolution sees. Addresses and counts are of one kind, and procedures all look alike.
    fn outline(&self) -> Vec<String> {
        let declarations = self.dummies.iter().filter_map(|dummy| dummy.declarations.as_ref());
        let data = declarations.filter(|[_, f08]| !f08.starts_with("PROCEDURE"));
        data.map(|[_, f08]| f08.replace("MPI_COUNT_KIND", "MPI_ADDRESS_KIND")).collect()
    }
}

/// All procedures that derive from the table. One with a parameter that has no Fortran form is left out, with a warning.
pub fn procedures(table: &Table) -> Vec<Procedure> {
    // `src/untabled.rs` has those that return a value, or no error code.
    let is_regular = |function: &&Function| function.returns.is_none() && !function.variadic;
    let is_c_only = |function: &Function| {
        function.name.starts_with("T_")
            || ["_c2f", "_f2c", "_f082", "_f2f08"].iter().any(|it| function.name.contains(it))
    };
    let functions = table.chapters.iter().flat_map(|chapter| &chapter.functions).filter(is_regular);
    let mut procedures: Vec<Procedure> = Vec::new();
    for function in functions.filter(|function| !is_c_only(function)) {
        for (name, large) in function.forms() {
            let dummies = match dummies(function, large) {
                Ok(dummies) => dummies,
                Err(parameter) => {
                    println!("cargo::warning=MPI_{name} has no Fortran form: add {parameter} to data/arguments.txt");
                    continue;
                }
            };
            let base = name.strip_suffix("_c").unwrap_or(&name).to_owned();
            let is_deprecated = base.starts_with("Attr_") || base.starts_with("Keyval_");
            let generic = (!is_deprecated).then(|| base.clone());
            let mut procedure = Procedure { in_mpi: name == base, name, dummies, hot: function.hot && !large, generic };
            if procedures.iter().any(|other| other.name == base && other.outline() == procedure.outline()) {
                // It differs from the ordinary form in a callback, and so has its own name, or not at all.
                if !procedure.dummies.iter().any(|dummy| dummy.is_declared("PROCEDURE")) {
                    continue;
                }
                procedure.generic = Some(procedure.name.clone());
            }
            procedures.push(procedure);
        }
    }
    procedures
}

/// The error is the name of a parameter that has no Fortran form.
fn dummies(function: &Function, large: bool) -> Result<Vec<Dummy>, &str> {
    let mut dummies: Vec<Dummy> = Vec::new();
    for parameter in &function.parameters {
        let c_type = &parameter.kind.c_types[usize::from(large)];
        let form = listed(function, parameter).or_else(|| derived(function, parameter, c_type));
        let (mut conversion, declarations) = form.ok_or(&*parameter.name)?;

        let length = function.parameters.len() + 1 + dummies.iter().filter(|dummy| dummy.is_text()).count();
        conversion = conversion.replace("{#}", &length.to_string()).replace("{large}", &large.to_string());
        for (position, other) in function.parameters.iter().enumerate() {
            conversion = conversion.replace(&format!("{{{}}}", other.name), &position.to_string());
        }
        if conversion.contains('{') {
            return Err(&parameter.name);
        }
        // C avoids the standard's name, which is that of a function in <strings.h>.
        let name = if parameter.name == "indx" { "index" } else { &parameter.name };
        let fill = |text: String| text.replace('$', name).replace('@', c_type.trim_end_matches([' ', '*']));
        dummies.push(Dummy {
            name: name.to_owned(),
            conversion,
            declarations: declarations.map(|both| both.map(fill)),
        });
    }
    Ok(dummies)
}

/// A conversion and the declarations, as `data/arguments.txt` writes them.
type Form = (String, Option<[String; 2]>);

fn listed(function: &Function, parameter: &Parameter) -> Option<Form> {
    let matches = |pattern: &str, text: &str| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(_), Some(_)) => text.contains(pattern.trim_matches('*')),
        (Some(end), None) => text.ends_with(end),
        (None, Some(start)) if !start.ends_with(' ') => text.starts_with(start),
        _ => text == pattern,
    };
    include_str!("../data/arguments.txt").lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let [functions, selector, conversion, ref declarations @ ..] =
            Vec::from_iter(line.split('|').map(str::trim))[..]
        else {
            return None;
        };
        let is_selected = selector == parameter.name || matches(selector, &parameter.kind.c_types[0]);
        let both = declarations.first().zip(declarations.last()).map(|(mpi, f08)| [mpi.to_string(), f08.to_string()]);
        (matches(functions, &function.name) && is_selected).then(|| (conversion.to_owned(), both))
    })
}

/// The form of an integer, a handle or a buffer.
fn derived(function: &Function, parameter: &Parameter, c_type: &str) -> Option<Form> {
    let base = c_type.trim_start_matches("const ");
    if base == "void *" {
        return (!parameter.mode.is_output()).then(|| buffer(function, parameter, base == c_type));
    }
    let is_array = parameter.length.is_some() || base.ends_with("[]") || parameter.name.starts_with("array_of_");
    let by_address = is_array || parameter.mode.is_indirect() || base.ends_with('*');
    let is_constant = base != c_type || !base.ends_with(['*', ']']) && !parameter.mode.is_indirect();
    let intent = match parameter.mode {
        _ if is_constant => ", INTENT(IN)",
        Mode::Ref if function.name == "Cancel" => ", INTENT(IN)",
        Mode::Out if !is_array => ", INTENT(OUT)",
        _ => "",
    };
    let declare = |name: &str| format!("{name}{intent} :: ${}", if is_array { "(*)" } else { "" });
    let base = ["[]", "*"].iter().find_map(|end| base.strip_suffix(end)).unwrap_or(base).trim_end();

    if let Some(kind) = base.strip_prefix("MPI_").filter(|name| HANDLES.contains(name)) {
        let flow = if parameter.mode.is_input() { "In" } else { "Out" };
        let length = match &parameter.length {
            Some(Length::Given(length)) => Some(length),
            _ => parameter.needs.first(),
        };
        let conversion = match (is_array, by_address) {
            (true, _) => format!("Handles({kind}, {flow}, Count({{{}}}))", length?.name),
            (false, true) => format!("Handles({kind}, {flow}, One)"),
            (false, false) => format!("Handle({kind})"),
        };
        return Some((conversion, Some([declare("INTEGER"), declare(&format!("TYPE({base})"))])));
    }
    let declaration = declare(match base {
        "int" if parameter.kind.name.starts_with("flag") || parameter.name == "flag" => "LOGICAL",
        "int" => "INTEGER",
        "MPI_Aint" => "INTEGER(MPI_ADDRESS_KIND)",
        "MPI_Count" => "INTEGER(MPI_COUNT_KIND)",
        "MPI_Offset" => "INTEGER(MPI_OFFSET_KIND)",
        _ => return None,
    });
    let conversion = match (by_address, base) {
        (true, "int") if is_array => "Integers",
        (true, _) => "Pointer",
        (false, "int") => "Integer",
        (false, _) => "Wide",
    };
    Some((conversion.to_owned(), Some([declaration.clone(), declaration])))
}

fn buffer(function: &Function, parameter: &Parameter, is_written: bool) -> Form {
    let has = |c_type: &str| function.parameters.iter().any(|other| other.kind.c_types[0] == c_type);
    let outlives_call = has("MPI_Request")
        || has("MPI_Win")
        || ["_begin", "attach", "Free_mem"].iter().any(|part| function.name.contains(part));
    // One message of a count and a datatype, which is not an operand of a collective reduction.
    let is_message = ["sendbuf", "recvbuf", "send_one", "recv_one", "read_data", "write_data"]
        .contains(&&*parameter.kind.name)
        && (has("MPI_Win") || !has("MPI_Op"));
    let usage = match &parameter.needs[..] {
        _ if !outlives_call => if is_written { "Written" } else { "Read" }.to_owned(),
        [count, datatype] if is_message => format!("Typed({{{}}}, {{{}}})", count.name, datatype.name),
        _ => "Kept".to_owned(),
    };
    let intent = if is_written { "" } else { ", INTENT(IN)" };
    let asynchronous = if outlives_call { ", ASYNCHRONOUS" } else { "" };
    let declare = |shape| format!("TYPE(*), DIMENSION({shape}){intent}{asynchronous} :: $");
    (format!("Buffer({usage})"), Some(["*", ".."].map(declare)))
}
