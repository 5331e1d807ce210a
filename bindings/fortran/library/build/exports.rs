//! The exported symbols: shims that collect their arguments and hand them to `call`.

use crate::model::Procedure;

/// The code of module `exports`.
pub fn exports(procedures: &[Procedure]) -> String {
    procedures.iter().map(shims).collect()
}

fn shims(procedure: &Procedure) -> String {
    let Procedure { name, dummies, .. } = procedure;
    let conversions = Vec::from_iter(dummies.iter().map(|dummy| &*dummy.conversion));
    let mut code =
        format!("static {name}: Procedure = Procedure::new(c\"PMPI_{name}\", &[{}]);\n", conversions.join(", "));

    // The same steps as `Procedure::run`, unrolled so that each compiles to what its argument needs. Entering an
    // argument twice does no harm, so an unusual call starts again there.
    let mut run = "Procedure::run".to_owned();
    if procedure.hot {
        let steps = |step: &str| {
            String::from_iter(
                conversions.iter().zip(0..).map(|(argument, at)| format!("call.{step}({at}, {argument});")),
            )
        };
        run = format!("run_{name}");
        code += &format!(
            "#[inline(never)] fn {run}(procedure: &Procedure, how: How, given: &[A; {}]) {{\n\
             let mut near = MaybeUninit::uninit(); let call = Call::new(how, given, &mut near); {}\n\
             if !call.is_plain() {{ return procedure.run(how, given) }}\n\
             let code = call.invoke_as_is(procedure, {count}); {} finish(given[{count}], code) }}\n",
            dummies.len() + 1 + dummies.iter().filter(|dummy| dummy.is_text()).count(),
            steps("enter"),
            steps("leave"),
            count = dummies.len(),
        );
    }

    let own = dummies.iter().zip(0..).map(|(dummy, at)| dummy.declarations.as_ref().map(|_| format!("a{at}")));
    let lengths = dummies.iter().filter(|dummy| dummy.is_text()).zip(0..).map(|(_, at)| Some(format!("l{at}")));
    let all = Vec::from_iter(own.chain([Some("ierror".to_owned())]).chain(lengths));
    let parameters = Vec::from_iter(all.iter().flatten().map(|name| format!("{name}: A"))).join(", ");
    let given = Vec::from_iter(all.iter().map(|name| name.as_deref().unwrap_or("A::NULL"))).join(", ");
    for (symbol, is_f08) in symbols(procedure) {
        let form = if is_f08 { "_F08" } else { "" };
        for (start, how) in [("", "MPI"), ("p", "PMPI")] {
            code += &format!(
                "#[unsafe(no_mangle)] extern \"C\" fn {start}{symbol}({parameters}) {{ \
                 {run}(&{name}, How::{how}{form}, &[{given}]) }}\n"
            );
        }
    }
    code
}

/// Its linker names, less those with a `p` in front, and whether each takes arguments as rmpi's `mpi_f08` passes them.
fn symbols(procedure: &Procedure) -> Vec<(String, bool)> {
    let name = &procedure.name;
    let all = [
        (procedure.in_mpi, format!("mpi_{name}_"), false),
        (procedure.has_pointer_form(), format!("mpi_{name}_cptr_"), false),
        (procedure.generic.is_some(), format!("mpi_{}_", procedure.f08_name()), true),
        // Open MPI's `mpi_f08` passes buffers without descriptors, and has a C name for one procedure.
        (procedure.in_mpi && procedure.takes_buffers(), format!("mpi_{name}_f08_"), false),
        (name == "Buffer_detach", "ompi_buffer_detach_f08".to_owned(), true),
    ];
    all.into_iter().filter(|(exists, ..)| *exists).map(|(_, symbol, is_f08)| (symbol.to_lowercase(), is_f08)).collect()
}
