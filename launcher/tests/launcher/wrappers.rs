//! The compiler wrappers, in an installation with a stand-in library.

use crate::{Run, shell};

const INSTALL: &str = r#"
    mkdir -p "$ROOT"/{bin,include,lib}; cp "$RMPICC" "$RMPICXX" "$ROOT/bin"; PATH="$ROOT/bin:$PATH"
    echo 'int answer(void);' > "$ROOT/include/mpi.h"
    echo 'int answer(void) { return 42; }' | cc -xc - -shared -fPIC -Wl,-soname,libmpi_abi.so.1 -o "$ROOT/lib/libmpi_abi.so.1"
    ln -s libmpi_abi.so.1 "$ROOT/lib/libmpi_abi.so"
    printf '#include <mpi.h>\nint main(void) { return answer(); }\n' > a.c"#;

fn installed(name: &str, script: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap().join(name);
    let outcome = shell(&format!("{INSTALL}\n{script}"))
        .envs([("RMPICC", env!("CARGO_BIN_EXE_rmpicc")), ("RMPICXX", env!("CARGO_BIN_EXE_rmpicxx"))])
        .env("ROOT", &root)
        .env_remove("LD_LIBRARY_PATH")
        .current_dir(&folder)
        .run();
    assert_eq!(outcome.err, "");
    outcome.out.replace(root.to_str().unwrap(), "ROOT").lines().map(String::from).collect()
}

#[test]
fn programs_build_and_run_under_any_prefix() {
    let script = r#"rmpicc -c a.c && rmpicc a.o -o 'my a' && ./'my a'; echo $?
        eval "$(rmpicc -show a.c -o shown)" && ./shown; echo $?; rmpicc -v 2>&-; echo $?"#;
    for name in ["plain", "odd, $name"] {
        assert_eq!(installed(name, script), ["42", "42", "0"]);
    }
}

#[test]
fn questions_from_build_systems_are_answered() {
    let link = "-LROOT/lib -Wl,-rpath,ROOT/lib -lmpi_abi";
    let (questions, answers): (Vec<_>, Vec<_>) = [
        ("rmpicc -show", format!("cc -IROOT/include {link}")),
        ("rmpicxx -link_info", format!("c++ -IROOT/include {link}")),
        ("rmpicc -compile-info", "cc -IROOT/include".into()),
        ("rmpicc --showme:compile", "-IROOT/include".into()),
        ("rmpicc -showme:link", link.into()),
        ("rmpicc --showme:version", format!("rmpicc: rmpi {} (Language: C)", env!("CARGO_PKG_VERSION"))),
        ("MPICH_CC=no OMPI_CC='echo cc' rmpicc -c a.c", "cc -IROOT/include -c a.c".into()),
        ("OMPI_CXX=no RMPI_CXX=echo rmpicxx -o show a.cc", format!("-IROOT/include -o show a.cc {link}")),
        ("rm $ROOT/include/mpi.h; rmpicc a.c 2>&1 | grep -c 'mpi.h and'", "1".into()),
    ]
    .into_iter()
    .unzip();
    assert_eq!(installed("plain", &questions.join("\n")), answers);
}
