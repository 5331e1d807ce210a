//! `mpi.h`.

use crate::{Function, Parameter, Section, Shape, Table, Vendor, join};

impl Table {
    /// The C header of this table's ABI, with prototypes for the functions that exist.
    pub fn header(&self) -> String {
        let constants: String = self.sections.iter().map(definitions).collect();
        let mut prototypes = self.symbol_declarations();
        for prefix in ["MPI", "PMPI"] {
            for chapter in &self.chapters {
                prototypes += &format!("/* {prefix}: {} */\n", chapter.name);
                prototypes.extend(chapter.functions.iter().map(|function| prototypes_of(function, prefix)));
                prototypes += "\n";
            }
        }
        if self.vendor.is_none() {
            prototypes += &self.older_conversions();
        }
        let (abi, types) = match self.vendor {
            None => ("the standard ABI", include_str!("../data/types.h.in")),
            Some(Vendor::Mpich) => ("MPICH's ABI", include_str!("../data/vendors/mpich.h.in")),
            Some(Vendor::OpenMpi) => ("Open MPI's ABI", include_str!("../data/vendors/openmpi.h.in")),
        };
        let removed = self.vendor.map_or("", |_| include_str!("../data/vendors/removed.h.in"));
        let text = include_str!("../data/mpi.h.in").replace("@ABI@", abi).replace("@TYPES@\n", types);
        text.replace("@CONSTANTS@\n", &(constants + removed)).replace("@FUNCTIONS@\n", &prototypes)
    }

    /// The `_c2f` and `_f2c` names, which MPI's API has and its standard ABI lacks. They add no symbol to a program.
    fn older_conversions(&self) -> String {
        let mut text = include_str!("../data/conversions.h.in").to_owned();
        for prefix in ["MPI", "PMPI"] {
            for function in self.chapters.iter().flat_map(|chapter| &chapter.functions) {
                if let Some(older) = function.older_name() {
                    text += &format!("#define {prefix}_{older} {prefix}_{}\n", function.name);
                }
            }
            for form in ["c2f", "f2c", "c2f08", "f082c", "f2f08", "f082f"] {
                text += &format!("#define {prefix}_Status_{form} rmpi_copy_status\n");
            }
        }
        text + "\n"
    }
}

fn definitions(section: &Section) -> String {
    let mut text = format!("/* {} */\n", section.title);
    if let Some(name) = section.c_type.strip_prefix("enum ") {
        let members = section.constants.iter().map(|constant| format!("    {} = {}", constant.name, constant.value));
        return format!("{text}typedef enum {name} {{\n{}\n}} {name};\n\n", Vec::from_iter(members).join(",\n"));
    }
    for constant in &section.constants {
        let (name, value) = (&constant.name, &constant.value);
        text += &match section.c_type.as_str() {
            "int" if value.starts_with('-') => format!("#define {name} ({value})\n"),
            c_type if c_type == "int" || constant.is_alias() => format!("#define {name} {value}\n"),
            c_type => format!("#define {name} (({c_type}){value})\n"),
        };
    }
    text + "\n"
}

fn prototypes_of(function: &Function, prefix: &str) -> String {
    let prototype = |(name, large)| {
        let parameters = function.parameters.iter().map(|parameter| declaration(parameter, large));
        let list = join(parameters.chain(function.variadic.then(|| "...".to_owned())));
        let returns = function.returns.as_deref().unwrap_or("int");
        format!("{returns} {prefix}_{name}({});\n", if list.is_empty() { "void" } else { &list })
    };
    function.forms().into_iter().map(prototype).collect()
}

fn declaration(parameter: &Parameter, large: bool) -> String {
    let (c_type, name) = (&parameter.kind.c_types[usize::from(large)], &parameter.name);
    let text = match (&parameter.length, c_type.find('[')) {
        (Some(_), _) if parameter.mode.is_indirect() => format!("{c_type} {name}[]"),
        (Some(_), _) => format!("const {c_type} {name}[]"),
        (None, Some(brackets)) => format!("{} {name}{}", c_type[..brackets].trim_end(), &c_type[brackets..]),
        _ if parameter.mode.is_indirect() && parameter.kind.shape() != Shape::Pointer => format!("{c_type} *{name}"),
        _ => format!("{c_type} {name}"),
    };
    text.replace("* ", "*")
}
