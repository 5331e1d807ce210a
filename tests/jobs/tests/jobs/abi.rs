//! The vendors' ABIs, profiling libraries, and how ranks come to load rmpi's libraries.

use std::path::Path;
use std::process::Command;

use rmpi_tests::{built, fail, rmpirun, succeed};
use tempfile::{TempDir, tempdir};

/// Runs a script in `folder`. `build FILE FLAG...` compiles one of the test programs with `rmpicc`.
fn shell(folder: &TempDir, script: &str) -> String {
    let build = r#"build() { "$BUILT/rmpicc" -Wall -Wextra -Werror "$SOURCES/$@"; }"#;
    let mut shell = Command::new("sh");
    shell.arg("-ec").arg(format!("{build}\n{script}")).current_dir(folder);
    succeed(shell.env("BUILT", built("")).env("SOURCES", Path::new(env!("CARGO_MANIFEST_DIR")).join("c")))
}

fn job(folder: &TempDir, ranks: usize, words: &[&str]) -> Command {
    let mut command = rmpirun(ranks);
    command.args(words).current_dir(folder);
    command
}

/// A folder with a stand-in for a vendor's library in `file`, and with the program `opener`.
fn with_vendor(file: &str) -> TempDir {
    let folder = tempdir().unwrap();
    let source = "int PMPI_Init, MPIR_Dup_fn;";
    shell(
        &folder,
        &format!(r#"echo '{source}' | cc -xc - -shared -o {file}; cc "$SOURCES/abi_opener.c" -o opener -ldl"#),
    );
    folder
}

#[test]
fn old_names_conversions_and_callbacks_work_in_each_abi_that_has_them() {
    let folder = tempdir().unwrap();
    // The last two copy Open MPI's objects into the program, and the one before does not.
    let openmpi = ["--abi openmpi -fPIC", "--abi=openmpi -fPIE -pie", "--abi OpenMPI -fno-PIE -no-pie"];
    for flags in ["", "--abi mpich"].into_iter().chain(openmpi) {
        shell(&folder, &format!("build abi.c {flags} -o program"));
        assert_eq!(succeed(&mut job(&folder, 3, &["./program", "all"])), "3 ranks\n", "{flags}");
    }
    assert!(fail(Command::new(built("rmpicc")).args(["--abi", "lam"])).1.contains("\"lam\""));
}

#[test]
fn one_binary_of_the_standard_abi_runs_on_either_of_two_libraries() {
    let script = r#"echo 'int puts(const char *); void exit(int); int MPI_Init_thread() { puts("other"); exit(0); }' >other.c
        build abi_ring.c -c -o ring.o; build abi_ring.c -o ours
        nm -u ring.o | awk '/MPI_/ && !/Init_thread/ { print "void " $2 "(void) {}" }' >>other.c
        cc other.c -shared -fPIC -Wl,-soname,libmpi_abi.so.1 -o libmpi_abi.so.1; cc ring.o libmpi_abi.so.1 -o theirs
        LD_LIBRARY_PATH=. ./ours; LD_LIBRARY_PATH=. ./theirs"#;
    let folder = tempdir().unwrap();
    assert_eq!(shell(&folder, script), "other\nother\n");
    for program in ["./ours", "./theirs"] {
        let mut job = job(&folder, 2, &[program, "ring"]);
        assert_eq!(succeed(job.env("LD_LIBRARY_PATH", built("")).env("RMPI_DROP_IN", "no")), "");
    }
    assert_eq!(succeed(job(&folder, 2, &["./theirs", "ring"]).env("LD_LIBRARY_PATH", ".")), "");
}

#[test]
fn a_profiling_library_sees_each_call_once() {
    let folder = tempdir().unwrap();
    for abi in ["standard", "mpich", "openmpi"] {
        let script = "build abi_profiler.c -shared -fPIC -o libprofiler.so; build abi_ring.c -o plain
            build abi_ring.c ./libprofiler.so -o linked";
        shell(&folder, &format!("export RMPI_ABI={abi}; {script}"));
        for words in [&["-x", "LD_PRELOAD=./libprofiler.so", "./plain", "ring"][..], &["./linked", "ring"]] {
            let counts = succeed(&mut job(&folder, 2, words));
            assert_eq!(counts, "rank 1, send 1, irecv 1, wait 1, barrier 1\n".repeat(2), "{abi}");
        }
    }
}

#[test]
fn ranks_load_rmpi_against_an_rpath_and_through_a_script() {
    let folder = with_vendor("libmpi.so.12");
    let script = r#"build abi_ring.c --abi mpich -c -o ring.o
        cc ring.o "$BUILT/rmpi/libmpi.so.12" -Wl,--disable-new-dtags,-rpath,"$PWD" -o pinned
        cc ring.o "$BUILT/rmpi/libmpi.so.12" -o loose"#;
    shell(&folder, script);
    succeed(job(&folder, 2, &["sh", "-c", "LD_LIBRARY_PATH=. ./pinned ring"]).env("RMPI_DROP_IN", "audit"));
    succeed(job(&folder, 2, &["./loose", "ring"]).env("RMPI_DROP_IN", "path"));
    assert!(fail(job(&folder, 2, &["./pinned", "ring"]).env("RMPI_DROP_IN", "no")).1.contains("undefined symbol"));
}

#[test]
fn a_library_that_is_opened_later_is_replaced_if_it_exists() {
    let folder = with_vendor("libmpi.so.40.30.4");
    shell(&folder, "ln -s libmpi.so.40.30.4 libmpi.so; echo 'int other;' | cc -xc - -shared -o libmpiP.so");
    let words = ["./opener", "./libmpi.so.12", "./libmpi.so", "libmpich.so.12", "./libmpiP.so"];
    let expected = "missing\nopenmpi\nmpich\nother\n";
    assert_eq!(succeed(job(&folder, 1, &words).env("RMPI_DROP_IN", "audit")), expected);
    let without_rmpirun = format!(r#"eval "$(RMPI_DROP_IN=audit "$BUILT/rmpi-info" --env)"; {}"#, words.join(" "));
    assert_eq!(shell(&folder, &without_rmpirun), expected);
}

#[test]
fn another_mpi_is_reported() {
    let folder = with_vendor("libmpi-bundled.so.12");
    let (_, report) = fail(job(&folder, 2, &["./opener", "./libmpi-bundled.so.12"]).env("RMPI_DROP_IN", "audit"));
    assert!(report.contains("libmpi-bundled.so.12 is another MPI"), "{report}");

    shell(&folder, r#"echo 'char name[] = "MPII_Init_thread"; int main(void) {}' | cc -xc - -o static"#);
    assert!(fail(&mut job(&folder, 2, &["./static"])).1.contains("has MPICH linked into it"));
    succeed(job(&folder, 2, &["./static"]).env("RMPI_DROP_IN", "no"));
}

#[test]
fn scripts_get_mpichs_variables() {
    let script = "[ $PMI_RANK = 0 ] || echo $PMI_RANK $PMI_SIZE $MPI_LOCALRANKID $MPI_LOCALNRANKS";
    assert_eq!(succeed(rmpirun(2).args(["sh", "-c", script])), "1 2 1 2\n");
}

#[test]
fn a_program_without_mpi_loads_nothing_but_the_audit_library() {
    let maps = succeed(rmpirun(1).args(["cat", "/proc/self/maps"]).env("RMPI_DROP_IN", "audit"));
    assert!(maps.contains("librmpi_audit.so") && !maps.contains("mpich") && !maps.contains("libmpi"), "{maps}");
    let needs = succeed(Command::new("readelf").arg("-d").arg(built("rmpi/librmpi_audit.so")));
    assert!(!cfg!(target_arch = "x86_64") || !needs.contains("NEEDED"), "{needs}");
}
