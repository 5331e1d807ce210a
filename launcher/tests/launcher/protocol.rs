//! Who becomes which rank, and what ranks can tell each other.

use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::process::Stdio;

use rmpi_boot_rmpirun::wire::VERSION;

use crate::{Run, job, shell};

#[test]
fn ranks_share_values_and_memory_over_repeated_sessions() {
    for size in [1, 3, 64] {
        let outcome = job(&format!("-n {size}"), "rank init exchange=a finalize init overlap finalize hello").run();
        let mut expected: Vec<_> = (0..size).map(|rank| format!("{rank} of {size} in app 0")).collect();
        expected.sort();
        assert_eq!(outcome.lines(), expected);
    }
}

#[test]
fn each_program_has_its_number() {
    let outcome = shell(r#"rmpirun -x RANK_STEPS=hello -n 2 "$RANK_PROGRAM" : "$RANK_PROGRAM""#).run();
    assert_eq!(outcome.lines(), ["0 of 3 in app 0", "1 of 3 in app 0", "2 of 3 in app 1"]);
}

#[test]
fn a_program_without_a_launcher_is_a_job_of_one() {
    assert_eq!(shell("rank init exchange=a hello finalize").run().lines(), ["0 of 1 in app 0"]);
    shell("rank init abort=256").run().says(1, &["rank 0 on", "gave up"]);
}

#[test]
fn a_task_of_another_launcher_is_never_rank_0_of_1() {
    shell("SLURM_NTASKS=2 SLURM_PROCID=0 rank hello").run().says(1, &["--mpi=pmix", "rmpirun"]);
    shell("PMI_SIZE=4 PMI_RANK=0 rank hello").run().says(1, &["mpiexec", "rmpirun"]);
    assert_eq!(job("-n 2", "rank hello").env("SLURM_STEP_NUM_TASKS", "8").run().lines().len(), 2);
}

#[test]
fn a_wrapper_may_close_descriptors_and_run_programs_in_turn() {
    let script =
        "exec 0<&- 3<&- 4<&- 5<&- 6<&- 7<&- 8<&- 9<&-; for i in 1 2 3; do rank init exchange=a finalize pid; done";
    assert_eq!(job("-n 3", script).run().lines().len(), 9);
}

#[test]
fn a_child_of_a_rank_is_not_the_rank_and_inherits_no_descriptor() {
    let child = r#"RANK_STEPS="init hello finalize" "$RANK_PROGRAM"; ! ls -l /proc/$$/fd | grep -e socket -e memfd"#;
    let outcome = job("-n 2", "rank init child=CHILD exchange=a finalize").env("CHILD", child).run();
    outcome.says(0, &["a job of its own"]);
    assert_eq!(outcome.out, "0 of 1 in app 0\n".repeat(2));
}

#[test]
fn stray_calls_do_no_harm() {
    let (mut launcher, lines) = job("-n 1", "echo $RMPI_JOB; cat; rank init finalize").stdin(Stdio::piped()).start(1);
    let address = SocketAddr::from_abstract_name(lines[0].split(':').next().unwrap()).unwrap();
    let _silent = UnixStream::connect_addr(&address).unwrap();
    for frame in
        [&b"GET / HTTP/1.0\r\n"[..], &[1, 0, 0, 0, 99], &[2, 0, 0, 0, 2, 0], &[3, 0, 0, 0, 0, VERSION as u8, 77]]
    {
        let mut socket = UnixStream::connect_addr(&address).unwrap();
        socket.write_all(frame).unwrap();
        assert_eq!(socket.read(&mut [0]).unwrap(), 0);
    }
    assert!(launcher.wait().unwrap().success());
}

#[test]
fn a_process_outside_the_pid_namespace_is_known_as_the_users_own() {
    if !shell("unshare -rpf true").output().unwrap().status.success() {
        return;
    }
    let script = r#""$RMPIRUN" -n 1 sleep 100 2>/dev/null &
        until rmpirun --status $! &>/dev/null; do kill -0 $! || exit; done
        unshare -rpf "$RMPIRUN" --status $!; kill $!; wait"#;
    let outcome = shell(script).run();
    assert!(outcome.out.contains("rank 0: not in MPI yet"), "{outcome:?}");
}
