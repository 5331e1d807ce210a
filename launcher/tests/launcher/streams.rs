//! Standard input, output and error.

use std::io::{Read, Write};
use std::process::Stdio;

use rustix::fs::{OFlags, fcntl_getfl};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use rustix::pty::{self, OpenptFlags};

use crate::{Run, job, shell};

#[test]
fn input_and_output_are_byte_exact() {
    let folder = tempfile::tempdir().unwrap();
    let mut block = vec![0; 100_000];
    fastrand::Rng::with_seed(3).fill(&mut block);
    std::fs::write(folder.path().join("block"), block).unwrap();
    for blocks in [1, 1000] {
        let script = format!(
            "data() {{ yes block | head -{blocks} | xargs cat; }}; data | cksum; data | rmpirun -n 3 sh -c 'sleep 0.1; cat' | cksum"
        );
        let outcome = shell(&script).current_dir(&folder).run();
        assert_eq!(outcome.lines()[0], outcome.lines()[1]);
    }
}

#[test]
fn a_slow_reader_holds_the_input_back() {
    let folder = tempfile::tempdir().unwrap();
    let script = "{ head -c 100M /dev/zero; touch written; } |
        rmpirun -n 1 sh -c 'head -c 80M | wc -c; sleep 0.5; ls; dd bs=4k status=none | wc -c'";
    assert_eq!(shell(script).current_dir(&folder).run().lines(), [20 << 20, 80 << 20].map(|bytes| bytes.to_string()));
}

#[test]
fn a_copy_of_one_ranks_pipe_does_not_cut_off_another() {
    let script = "if [ $R = 0 ]; then echo ready; cat; touch f; else until [ -e f ]; do sleep 0.05; done; sleep 0.1; echo late; fi";
    let folder = tempfile::tempdir().unwrap();
    let (launcher, _) = job("-n 2", script).current_dir(&folder).stdin(Stdio::piped()).start(1);
    // A rank holds such copies while it is inside `execve`.
    let process = pidfd_open(Pid::from_child(&launcher), PidfdFlags::empty());
    let copies =
        (3..32).filter_map(|number| pidfd_getfd(process.as_ref().ok()?, number, PidfdGetfdFlags::empty()).ok());
    let _readers: Vec<_> = copies.filter(|copy| fcntl_getfl(copy).unwrap() == OFlags::NONBLOCK).collect();
    assert_eq!(launcher.wait_with_output().unwrap().stdout, b"late\n");
}

#[test]
fn input_goes_to_the_chosen_rank() {
    assert_eq!(shell("echo hi | rmpirun -n 3 --stdin 2 --tag-output cat").run().lines(), ["[1,2]<stdout>: hi"]);
    assert_eq!(shell("echo hi | { rmpirun -n 3 --stdin none cat; echo left $(cat); }").run().lines(), ["left hi"]);
}

#[test]
fn lines_written_in_halves_stay_whole() {
    let script = "half=$(printf %70000s | tr ' ' $R); for i in 1 2; do printf $half; sleep 0.1; echo $half; done";
    for flags in ["-n 4", "-n 4 --tag-output"] {
        let tag = |rank| if flags.contains("tag") { format!("[1,{rank}]<stdout>: ") } else { String::new() };
        let expected: Vec<_> = (0..8).map(|line| tag(line / 2) + &(line / 2).to_string().repeat(140_000)).collect();
        assert!(job(flags, script).run().lines() == expected);
    }
}

#[test]
fn a_prompt_appears_before_its_answer() {
    let (mut launcher, _) = job("-n 1", "printf 'name? '; read -r name; echo hi $name").stdin(Stdio::piped()).start(0);
    launcher.stdout.as_mut().unwrap().read_exact(&mut [0; 6]).unwrap();
    launcher.stdin.as_mut().unwrap().write_all(b"Ada\n").unwrap();
    assert_eq!(launcher.wait_with_output().unwrap().stdout, b"hi Ada\n");
}

#[test]
fn a_terminal_is_read_and_makes_output_line_buffered() {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut user = std::fs::File::from(pty::openpt(flags).unwrap());
    pty::unlockpt(&user).unwrap();
    let terminal = || pty::ioctl_tiocgptpeer(&user, flags).unwrap();
    let mut launcher = job("-n 1", "test -t 1 && tr a-z A-Z").stdin(terminal()).stdout(terminal()).spawn().unwrap();
    user.write_all(b"typed\n\x04").unwrap();
    assert!(launcher.wait().unwrap().success());
    let mut seen = Vec::new();
    _ = user.read_to_end(&mut seen);
    assert_eq!(seen, b"typed\r\nTYPED\r\n");
}

#[test]
fn streams_stay_apart_unless_merged_and_the_cause_comes_last() {
    let script = "echo out; printf err >&2; exit 4";
    let apart = job("-n 1", script).run();
    assert!(apart.out == "out\n" && apart.err.starts_with("err\nrmpirun: rank 0"), "{apart:?}");
    assert_eq!(job("-n 1 --merge-stderr-to-stdout", "echo err >&2").run().lines(), ["err"]);
}

#[test]
fn output_that_cannot_be_written_ends_the_job() {
    assert_eq!(shell("rmpirun -n 2 yes | head -1; echo ${PIPESTATUS[0]}").run().lines(), ["141", "y"]);
    shell("rmpirun -n 2 echo lost > /dev/full").run().says(1, &["No space left"]);
}

#[test]
fn a_stalled_reader_does_not_stall_the_launcher() {
    let (mut launcher, _) = job("-n 2 --timeout 0.2", "yes").start(0);
    assert_eq!(launcher.wait().unwrap().code(), Some(110));
}
