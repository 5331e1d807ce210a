//! The small procedures that the vendors' headers and modules make programs call.

use crate::model::HANDLES;

/// The types for which Open MPI has an `MPI_SIZEOF` of each rank, with their sizes.
const OPEN_MPI_SIZES: &str = "character:1 logical:4 int8:1 int16:2 int32:4 int64:8 real32:4 real64:8 real128:16 \
    complex32:8 complex64:16 complex128:32";
/// The same in MPICH's module `mpi`, which has one for scalars and one for vectors.
const MPICH_SIZES: &str = "ch:1 l:4 i:4 i1:1 i2:2 i8:8 r:4 d:8 cx:8";
/// The same in its `mpi_f08`.
const MPICH_F08_SIZES: &str = "character:1 logical:4 xint8:1 xint16:2 xint32:4 xint64:8 xreal32:4 xreal64:8 \
    xreal128:16 xcomplex32:8 xcomplex64:16 xcomplex128:32";

/// Their code.
pub fn exports() -> String {
    let mut code = String::new();
    let mut export = |name: String, rest: &str| code += &format!("#[unsafe(no_mangle)] extern \"C\" fn {name}{rest}\n");

    let ranks = Vec::from_iter((1..=15).map(|rank| format!("_r{rank}_")).chain(["_scalar_".to_owned()]));
    for (start, sizes, ends) in [
        ("mpi_sizeof_", OPEN_MPI_SIZES, ranks),
        ("__mpi_sizeofs_MOD_mpi_sizeof_", MPICH_SIZES, vec![String::new(), "v".to_owned()]),
        ("__mpi_f08_types_MOD_mpi_sizeof_", MPICH_F08_SIZES, vec![String::new()]),
    ] {
        for (name, size) in sizes.split(' ').filter_map(|pair| pair.split_once(':')) {
            let rest = format!("(_: A, size: A, ierror: A) {{ sized({size}, size, ierror) }}");
            ends.iter().for_each(|end| export(format!("{start}{name}{end}"), &rest));
        }
    }

    // Comparisons of handles, with each other and with integers.
    for kind in HANDLES.map(str::to_lowercase) {
        for (word, short, operator) in [("eq", "eq", "=="), ("neq", "ne", "!=")] {
            let rest = format!("(a: &i32, b: &i32) -> i32 {{ (*a {operator} *b) as i32 }}");
            export(format!("__mpi_constants_MOD_{kind}{word}"), &rest);
            export(format!("__mpi_types_MOD_ompi_{kind}_op_{short}"), &rest);
            export(format!("__mpi_f08_types_MOD_ompi_{kind}_op_{short}"), &rest);
            for form in [word.to_owned(), format!("f08_{word}_f"), format!("f_{word}_f08")] {
                export(format!("__mpi_f08_types_MOD_mpi_{kind}_{form}"), &rest);
            }
        }
    }
    code
}
