//! The command line, and the conditions in which a job must start.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::{Run, job, rmpirun, shell};

#[test]
fn flags_of_other_launchers_work() {
    for flags in [
        "-np 3 --allow-run-as-root --oversubscribe",
        "--np=3 --map-by :OVERSUBSCRIBE --bind-to none",
        "-c 3 --map-by slot --bind-to core:overload-allowed",
        "-ppn 3 -bind-to socket -genvall",
        "--host localhost:3",
        "-H localhost,localhost -n 3 --oversubscribe --",
        "--map-by ppr:3:node",
    ] {
        let script = "echo $R $OMPI_COMM_WORLD_LOCAL_RANK $OMPI_COMM_WORLD_SIZE";
        assert_eq!(job(flags, script).run().lines(), ["0 0 3", "1 1 3", "2 2 3"], "{flags}");
    }
}

#[test]
fn bad_command_lines_are_explained() {
    for (line, status, part) in [
        ("", 2, "no program"),
        ("-n 2 true :", 2, "no program"),
        ("-n", 2, "-n needs N"),
        ("-n 0 true", 2, "from 1 to"),
        ("-n 99999999999 true", 2, "from 1 to"),
        ("--tag-ouptut true", 2, "did you mean --tag-output?"),
        ("--bind-to cores true", 2, "did you mean core?"),
        ("--timeout soon true", 2, "seconds"),
        ("-n 2 --stdin 2 true", 2, "no rank 2"),
        ("-H localhost:2 -n 3 true", 2, "--oversubscribe"),
        ("-H elsewhere.test --mca plm_rsh_agent no-such-shell true", 2, "no-such-shell"),
        ("--cpu-set 99999 true", 2, "--cpu-set"),
        ("--wdir /no/such/folder true", 2, "/no/such/folder"),
        ("-n 1 echo early : no-such-program", 127, "no-such-program"),
        ("-n 2 /dev/null", 126, "Permission denied"),
    ] {
        let outcome = rmpirun(line).run();
        outcome.says(status, &[part]);
        assert_eq!(outcome.out, "");
    }
}

#[test]
fn variables_and_arguments_arrive_unchanged() {
    let odd = "a \"b\" 'c'\n$d=*";
    let outcome =
        rmpirun("-n 1 -x").args([&format!("ODD={odd}"), "sh", "-c", r#"printf %s "$ODD$1""#, "-n", odd]).run();
    assert_eq!(outcome.out, odd.repeat(2));
    let outcome = rmpirun("-genv A 1 -env B 2 printenv A B : -env B=3 -x A=4 printenv A B").run();
    assert_eq!(outcome.lines(), ["1", "2", "3", "4"]);
    assert_eq!(
        job("-n 1", "echo ${HWLOC_PLUGINS_PATH-unset}").env_remove("HWLOC_PLUGINS_PATH").run().lines(),
        ["unset"]
    );
}

#[test]
fn programs_are_found_in_the_working_directory_and_beside_the_launcher() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().canonicalize().unwrap();
    // A shell writes the scripts: a file that this process had open could be busy in another test's child.
    shell(r"printf '#!/bin/sh\npwd\n' > here; printf '#!/bin/sh\r\n' > dos").current_dir(&path).run().lines();
    for name in ["here", "dos"] {
        fs::set_permissions(path.join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    assert_eq!(rmpirun("-n 1 here : -wdir / ./here").current_dir(&path).run().lines(), ["/", path.to_str().unwrap()]);
    rmpirun("-n 1 dos").current_dir(&path).run().says(126, &["CRLF"]);
    assert!(rmpirun("-n 1 rmpi-info --version").run().lines()[0].starts_with("rmpi-info"));
}

#[test]
fn neither_path_nor_tmpdir_nor_home_matters() {
    for folder in ["/proc", &format!("/{}", "long".repeat(50))] {
        let outcome = rmpirun("-n 2 -x")
            .args(["RANK_STEPS=init hello finalize".into(), std::env::current_exe().unwrap()])
            .env_remove("RMPI_MCA_mca_base_param_files")
            .envs(["PATH", "TMPDIR", "HOME"].map(|name| (name, folder)))
            .run();
        assert_eq!(outcome.lines().len(), 2);
    }
}

#[test]
fn many_ranks_raise_only_the_launchers_descriptor_limit() {
    assert_eq!(shell("ulimit -Sn 64; rmpirun -n 100 sh -c 'ulimit -Sn'").run().lines(), ["64"; 100]);
    shell("ulimit -n 64; rmpirun -n 100 true").run().says(1, &["ulimit -Hn", "100 ranks"]);
}

#[test]
fn ranks_start_with_the_callers_signals() {
    let outcome =
        shell("for run in env 'rmpirun -n 1'; do $run grep -e SigBlk -e SigIgn /proc/self/status; done").run();
    let lines = outcome.lines();
    assert_eq!((lines[0], lines[2]), (lines[1], lines[3]));
}
