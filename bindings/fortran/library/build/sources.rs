//! `mpif.h`, and the source of the modules.

use rmpi_table::{Constant, Table};

use crate::model::{HANDLES, Procedure};

const PREFIXES: [&str; 2] = ["MPI", "PMPI"];

/// `mpif.h`.
pub fn header(table: &Table) -> String {
    fill(include_str!("../data/mpif.h.in"), table)
}

/// The source of `mpi` and `mpi_f08`.
pub fn modules(table: &Table, procedures: &[Procedure]) -> String {
    let (mut types, mut comparisons) = (String::new(), String::new());
    for kind in HANDLES {
        types += &format!("  TYPE, BIND(C) :: MPI_{kind}\n    INTEGER(C_INT) :: MPI_VAL\n  END TYPE\n");
        for (operator, word) in [("==", "same"), ("/=", "other")] {
            let name = format!("{word}_{kind}");
            types += &format!(
                "  PRIVATE :: {name}\n  INTERFACE OPERATOR({operator})\n    MODULE PROCEDURE {name}\n  END INTERFACE\n"
            );
            comparisons += &format!(
                "  ELEMENTAL LOGICAL FUNCTION {name}(a, b)\n    TYPE(MPI_{kind}), INTENT(IN) :: a, b\n    \
                 {name} = a%MPI_VAL {operator} b%MPI_VAL\n  END FUNCTION\n"
            );
        }
    }
    let typed = handles(table).map(|(c_type, constant)| {
        let value = if constant.is_alias() { value(constant) } else { format!("{c_type}({})", value(constant)) };
        format!("  TYPE({c_type}), PARAMETER :: {} = {value}\n", constant.name)
    });
    let untabled = PREFIXES.map(|prefix| include_str!("../data/untabled.f90.in").replace("@MPI@", prefix));
    let each = |interface: fn(&Procedure, &str) -> String| {
        String::from_iter(procedures.iter().flat_map(|procedure| PREFIXES.map(|prefix| interface(procedure, prefix))))
    };
    fill(include_str!("../data/modules.f90.in"), table)
        .replace("@TYPES@\n", &types)
        .replace("@COMPARISONS@\n", &comparisons)
        .replace("@UNTABLED@\n", &untabled.concat())
        .replace("@F08_HANDLES@\n", &String::from_iter(typed))
        .replace("@INTERFACES@\n", &each(mpi_interface))
        .replace("@F08_INTERFACES@\n", &each(f08_interface))
}

/// Fills in what all three forms have, in lines that suit fixed and free form.
fn fill(template: &str, table: &Table) -> String {
    let integer = |name: &str, value: &str| format!("      INTEGER, PARAMETER :: {name} = {value}\n");
    let kinds = [("ADDRESS", 8), ("COUNT", 8), ("OFFSET", 8), ("INTEGER", 4)];
    let mut constants =
        String::from_iter(kinds.map(|(name, kind)| integer(&format!("MPI_{name}_KIND"), &kind.to_string())));
    constants += "      LOGICAL, PARAMETER :: MPI_SUBARRAYS_SUPPORTED = .FALSE.\n";
    for section in &table.sections {
        for constant in section.constants.iter().filter(|constant| !constant.name.starts_with("MPI_T_")) {
            let (name, value) = (&constant.name, value(constant));
            constants += &match (&*section.c_type, name.strip_prefix("MPI_F_")) {
                ("int", Some("STATUS_SIZE")) => integer("MPI_STATUS_SIZE", &value),
                ("int", Some(field)) => integer(&format!("MPI_{field}"), &format!("{value} + 1")),
                // Fortran's strings have no terminator.
                ("int", _) if name.starts_with("MPI_MAX_") => integer(name, &format!("{value} - 1")),
                ("int", _) => integer(name, &value),
                ("MPI_Offset", _) => format!("      INTEGER(8), PARAMETER :: {name} = {value}\n"),
                _ => continue,
            };
        }
    }
    let handles = String::from_iter(handles(table).map(|(_, constant)| integer(&constant.name, &value(constant))));
    let sentinels = include_str!("../data/sentinels.in");
    template.replace("@CONSTANTS@\n", &constants).replace("@HANDLES@\n", &handles).replace("@SENTINELS@\n", sentinels)
}

/// The predefined handles, each with its C type.
fn handles(table: &Table) -> impl Iterator<Item = (&str, &Constant)> {
    let is_handle = |c_type: &str| c_type.strip_prefix("MPI_").is_some_and(|kind| HANDLES.contains(&kind));
    let sections = table.sections.iter().filter(move |section| is_handle(&section.c_type));
    sections.flat_map(|section| section.constants.iter().map(|constant| (&*section.c_type, constant)))
}

fn value(constant: &Constant) -> String {
    let hexadecimal = constant.value.strip_prefix("0x").and_then(|digits| i64::from_str_radix(digits, 16).ok());
    hexadecimal.map_or_else(|| constant.value.clone(), |number| number.to_string())
}

fn mpi_interface(procedure: &Procedure, prefix: &str) -> String {
    if !procedure.in_mpi {
        return String::new();
    }
    let name = format!("{prefix}_{}", procedure.name);
    let plain = subroutine(procedure, &name, |_| false);
    if procedure.has_pointer_form() {
        let pointer = subroutine(procedure, &format!("{name}_cptr"), |dummy| dummy == "baseptr");
        return format!("  INTERFACE {name}\n{plain}{pointer}  END INTERFACE\n");
    }
    format!("  INTERFACE\n{plain}  END INTERFACE\n")
}

fn f08_interface(procedure: &Procedure, prefix: &str) -> String {
    let Some(generic) = &procedure.generic else { return String::new() };
    let body = subroutine(procedure, &format!("{prefix}_{}", procedure.f08_name()), |_| true);
    format!("  INTERFACE {prefix}_{generic}\n{body}  END INTERFACE\n")
}

/// An interface body. `is_f08` says which arguments are declared as in `mpi_f08`.
fn subroutine(procedure: &Procedure, name: &str, is_f08: fn(&str) -> bool) -> String {
    let (mut list, mut lines) = (String::new(), String::new());
    let has_blocks = procedure.dummies.iter().any(|dummy| dummy.name.ends_with("displs"));
    for dummy in &procedure.dummies {
        let Some(declarations) = &dummy.declarations else { continue };
        let declaration = &declarations[usize::from(is_f08(&dummy.name))];
        list += &format!("{}, &\n        ", dummy.name);
        // A scalar is a buffer too. And programs written for MPICH, which has no interfaces for the collectives with
        // lists of blocks, pass a scalar for a list that does not count, or a list for one datatype.
        let is_loose =
            has_blocks && !is_f08(&dummy.name) && (declaration.ends_with("(*)") || dummy.name.ends_with("type"));
        if declaration.contains("DIMENSION(*)") || is_loose {
            lines += &format!("      !GCC$ ATTRIBUTES NO_ARG_CHECK :: {}\n", dummy.name);
        }
        lines += &format!("      {declaration}\n");
    }
    let optional = if is_f08("ierror") { ", OPTIONAL" } else { "" };
    format!(
        "    SUBROUTINE {name}({list}ierror)\n      IMPORT\n{lines}      \
         INTEGER{optional}, INTENT(OUT) :: ierror\n    END SUBROUTINE\n"
    )
}
