//! Jobs on several hosts. The stub for ssh gives each rank its host in `$HOSTNAME`.

use std::fs;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::endings::await_state;
use crate::{Run, job, rmpirun, shell};

pub const STUB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/launcher/stub-ssh");
/// A tree of three levels, with this machine in the middle of the list.
const TREE: &str = "--mca plm_degree 2 -H a:2,b,c:3,d,localhost:2,e,f,g,h,i,j";

trait Remote {
    fn remote(&mut self) -> &mut Command;
}

impl Remote for Command {
    fn remote(&mut self) -> &mut Command {
        self.env("RMPI_MCA_plm_rsh_agent", STUB).env("HOSTNAME", "here")
    }
}

fn map(command: &mut Command) -> String {
    let outcome = command.run();
    outcome.lines();
    outcome.out.trim().replace('\n', "; ")
}

fn signal(pid: &str, signal: Signal) {
    kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), signal).unwrap();
}

#[test]
fn ranks_are_mapped_as_asked() {
    for (flags, expected) in [
        ("-H a,b,a", "a: 0-1; b: 2"),
        ("-H a,b -n 5", "a: 0-2; b: 3-4"),
        ("-H a:3,b:2,c:2 -n 4", "a: 0-2; b: 3"),
        ("-H a:3,b:1,c:2 --map-by node", "a: 0,3,5; b: 1; c: 2,4"),
        ("-H a:3,b:3 -n 4 --map-by node --rank-by slot", "a: 0-1; b: 2-3"),
        ("-H a:3,b:3 -n 4 --rank-by node", "a: 0,2-3; b: 1"),
        ("-H a:8,b:8 -N 2", "a: 0-1; b: 2-3"),
        ("-H a,b --map-by ppr:3:node", "a: 0-2; b: 3-5"),
        ("-H a:1,b:2 -n 5 --oversubscribe", "a: 0-1; b: 2-4"),
        ("-H localhost,a --nolocal", "a: 0"),
        ("-H b -n 1 true : -H a,b -n 4", "b: 0,3-4; a: 1-2"),
    ] {
        assert_eq!(map(&mut rmpirun(&format!("--dry-run {flags} true"))), expected, "{flags}");
    }
    rmpirun("-H a:1,b:1 -n 3 true").run().says(2, &["only 2", "--oversubscribe"]);
}

#[test]
fn a_map_of_100_000_hosts_is_made_at_once() {
    let outcome = shell("rmpirun --dry-run --map-by node -f <(seq -f 'n%g:8' 100000) true | tail -1").run();
    assert!(outcome.lines()[0].starts_with("n100000: 99999,199999,"));
}

#[test]
fn an_allocation_gives_the_hosts_and_lists_only_narrow_it() {
    let slurm = |flags: &str| {
        let mut command = rmpirun(&format!("--dry-run {flags} true"));
        command.env("SLURM_JOB_NODELIST", "n[08-10]").env("SLURM_TASKS_PER_NODE", "2(x2),1");
        command
    };
    assert_eq!(map(&mut slurm("")), "n08: 0-1; n09: 2-3; n10: 4");
    assert_eq!(map(&mut slurm("-H n10:9,n08")), "n10: 0; n08: 1-2");
    slurm("-H n11").run().says(2, &["n11", "allocation"]);
    slurm("-n 6").run().says(2, &["only 5"]);
    assert_eq!(map(&mut shell(r"PBS_NODEFILE=/dev/stdin rmpirun --dry-run true <<<$'a\nb\na'")), "a: 0-1; b: 2");
}

#[test]
fn narrowing_keeps_users_ports_and_limits() {
    let run = |text: &str, flags: &str| {
        let command = format!("rmpirun --mca plm ssh -f <(printf '{text}') {flags} printenv HOSTNAME");
        shell(&command).remote().env("SLURM_JOB_NODELIST", "a,b").env("SLURM_TASKS_PER_NODE", "2(x2)").run()
    };
    assert_eq!(run(r"u@a:1\nb user=v", "").lines(), ["u@a", "v@b", "v@b"]);
    assert_eq!(run(r"u@a:1\nu@b:1", "-H a,v@b").lines(), ["u@a", "v@b"]);
    assert_eq!(run(r"a port=2222\nb", "-H a --dry-run").lines(), ["a: 0-1"]);
    run(r"a port=2222\na port=2223", "-H a").says(2, &["host a is not in the hostfile"]);
    run("a slots=1 max_slots=2", "-n 3 --oversubscribe").says(2, &["max_slots"]);
}

#[test]
fn hostfiles_keep_hosts_apart_and_name_a_bad_line() {
    let folder = tempfile::tempdir().unwrap();
    let run = |text: &str, flags: &str| {
        fs::write(folder.path().join("hosts"), text).unwrap();
        let script = "echo $R $HOSTNAME $OMPI_COMM_WORLD_LOCAL_RANK/$OMPI_COMM_WORLD_LOCAL_SIZE $OMPI_COMM_WORLD_SIZE";
        job(&format!("--hostfile hosts {flags}"), script).remote().current_dir(&folder).run()
    };
    let outcome = run("w.a.test slots=2\r\nu@w.b.test:2\r\nx\r\n^x", "");
    assert_eq!(outcome.lines(), ["0 w.a.test 0/2 4", "1 w.a.test 1/2 4", "2 u@w.b.test 0/2 4", "3 u@w.b.test 1/2 4"]);
    let cores = job("", "echo").run().lines().len();
    assert_eq!(run("a\nchatters\n", "").lines().len(), 2 * cores);
    assert_eq!(run("a\nb\nc\n", "-n 3 --mca plm_degree 2").lines().len(), 3);
    run("a\nb slots 2\n", "").says(2, &["hosts:2", "slots=4"]);
    run("a slots=1 max_slots=2\n", "-n 3 --oversubscribe").says(2, &["max_slots"]);
}

#[test]
fn every_ordinary_spelling_of_a_host_reaches_the_remote_shell() {
    let text = r"# mine\r\na:2 # two\r\nb slots=2\r\n\r\nu@c:1\n[2001:db8::1]:1\n192.0.2.1 d slots=1\n[::1]:1\nb\ne:1";
    let outcome = shell(&format!("rmpirun -f <(printf '{text}') printenv HOSTNAME")).remote().run();
    assert_eq!(outcome.lines().join(" "), "192.0.2.1 2001:db8::1 a a b b b e here u@c");
}

#[test]
fn values_votes_and_memory_cross_the_tree() {
    for flags in [TREE, &format!("{TREE} --map-by node")] {
        let script = "for i in 1 2; do rank init exchange=a overlap finalize hello; done";
        assert_eq!(job(flags, script).remote().run().lines().len(), 30);
    }
    let outcome =
        shell(r#"rmpirun -x RANK_STEPS=hello -H a:2,b:1 "$RANK_PROGRAM" : -n 2 "$RANK_PROGRAM""#).remote().run();
    assert_eq!(outcome.lines(), ["0 of 3 in app 0", "1 of 3 in app 1", "2 of 3 in app 1"]);
}

#[test]
fn environment_directory_and_arguments_arrive_intact_from_any_prefix() {
    let folder = tempfile::Builder::new().prefix("it's $odd ").tempdir().unwrap();
    let (path, odd) = (folder.path().canonicalize().unwrap(), "a \"b\" 'c'\n$d=* \\");
    let script = r#"cp "$RMPIRUN" . && ./rmpirun -H localhost,far sh -c 'printf %s\\n "$ODD$1$(pwd -P)" | cksum' - "$ODD"
        printf %s\\n "$ODD$ODD$(pwd -P)" | cksum"#;
    let outcome = shell(script).remote().env("ODD", odd).current_dir(path).run();
    assert_eq!(outcome.lines(), [outcome.lines()[0]; 3]);
    assert_eq!(job("-H localhost,far", "echo $HOSTNAME").remote().run().lines(), ["far", "here"]);
    assert_eq!(job("-H localhost,far -x HOSTNAME", "echo $HOSTNAME").remote().run().lines(), ["here"; 2]);
    job("-H a,b --wdir /no/such", "true").remote().run().says(2, &["host ", "/no/such"]);
    rmpirun("-H far -n 1 no-such-program").remote().run().says(127, &["no-such-program on far"]);
}

#[test]
fn named_variables_reach_hosts_that_lack_them() {
    for (flags, expected) in [
        ("", ["[:7]", "[]"]),
        ("-x DISPLAY", ["[:7]"; 2]),
        ("-genv DISPLAY :8", ["[:8]"; 2]),
        ("--tune <(echo -x DISPLAY)", ["[:7]"; 2]),
        ("--tune <(echo -x DISPLAY=:9)", ["[:9]"; 2]),
    ] {
        let script = format!(r#"DISPLAY=:7 rmpirun -H localhost,far {flags} sh -c 'echo "[$DISPLAY]"'"#);
        assert_eq!(shell(&script).remote().run().lines(), expected, "{flags}");
    }
}

#[test]
fn asking_for_the_status_before_the_start_loses_no_host() {
    let script = r#""$RMPIRUN" -H localhost,a,waits printenv OMPI_COMM_WORLD_RANK &
        until rmpirun --status $! 2>/dev/null; do kill -0 $! || exit; done; touch gate; wait $!"#;
    let folder = tempfile::tempdir().unwrap();
    let outcome = shell(script).remote().current_dir(&folder).run();
    assert!(
        matches!(outcome.lines()[..], ["0", "1", "2", told] if told.contains("no rank has started")),
        "{outcome:?}"
    );
}

#[test]
fn input_and_output_cross_the_tree_unchanged() {
    let script = format!("seq 1000000 | rmpirun {TREE} --stdin 14 sh -c 'sleep 0.1; cat' | cmp - <(seq 1000000)");
    shell(&script).remote().run().lines();
    let outcome = job(TREE, "yes $R$R$R | head -30000; echo $R >&2").remote().run();
    let mut lines: Vec<_> = outcome.out.lines().collect();
    lines.sort_unstable();
    assert!(lines.chunk_by(|a, b| a == b).map(<[_]>::len).eq([30_000; 15]));
    assert_eq!(outcome.err.lines().count(), 15);
    let outcome = shell("rmpirun -H a,b yes | head -1; exit ${PIPESTATUS[0]}").remote().run();
    assert_eq!((outcome.status, &*outcome.out, &*outcome.err), (141, "y\n", ""));
}

#[test]
fn a_failing_rank_is_named_with_its_host() {
    let run =
        |script: &str| job(TREE, &format!("if [ $R = 6 ]; then {script}; else rank init finalize; fi")).remote().run();
    run("exit 3").says(3, &["rank 6 on d", "status 3"]);
    run("rank abort=42").says(42, &["rank 6 on d", "gave up"]);
    run("true").says(1, &["rank 6 on d", "without calling MPI_Init", "waits for it"]);
    job("-H a,b --timeout 0.3", "sleep 100").remote().run().says(110, &["time limit"]);
}

#[test]
fn a_host_that_cannot_be_started_is_named_with_its_words() {
    for hosts in ["refuses,hangs", "a,refuses,b,c"] {
        let outcome = job(&format!("--mca plm_degree 2 -H {hosts}"), "echo started").remote().run();
        outcome.says(255, &["host refuses", "stub-ssh refuses exec", "Permission denied"]);
        assert_eq!(outcome.out, "");
    }
    job("-H a --prefix /no/such", "true").remote().run().says(255, &["host a", "/no/such/bin/rmpirun", "127"]);
    let outcome = job("-H hangs --mca plm_timeout 1", "true").remote().run();
    outcome.says(255, &["host hangs did not answer within 1 s", "connecting as"]);
    await_state(&[outcome.err.split_whitespace().last().unwrap().to_owned()], "Z");
}

#[test]
fn a_host_that_dies_or_falls_silent_ends_the_job() {
    // The parent of a rank is its keeper, whose parent is the daemon. Host a has started b.
    let script = "echo $HOSTNAME $(cut -d' ' -f4 /proc/$PPID/stat) $$; exec sleep 100";
    for (how, words) in [(Signal::KILL, "host a was lost"), (Signal::STOP, "host a has been silent")] {
        let (launcher, mut lines) = job("-H a,b,c --mca plm_degree 2 --mca plm_timeout 3", script).remote().start(3);
        lines.sort();
        signal(lines[0].split(' ').nth(1).unwrap(), how);
        let outcome = launcher.wait_with_output().unwrap();
        assert!(
            outcome.status.code() == Some(255) && String::from_utf8_lossy(&outcome.stderr).contains(words),
            "{outcome:?}"
        );
        await_state(&lines.iter().flat_map(|line| line.split(' ').skip(1)).map(String::from).collect::<Vec<_>>(), "Z");
    }
}

#[test]
fn signals_reach_every_host_even_while_nobody_reads_the_output() {
    let script = "trap 'exit 0' USR1; echo $$; while :; do sleep 100 & wait; done";
    let (mut launcher, pids) = job(TREE, script).remote().start(15);
    for (sent, states) in [(Signal::TSTP, "T"), (Signal::CONT, "RS"), (Signal::USR1, "Z")] {
        signal(&launcher.id().to_string(), sent);
        await_state(&[&pids[..], &[launcher.id().to_string()]].concat(), states);
    }
    assert!(launcher.wait().unwrap().success());
    for sent in [Signal::INT, Signal::KILL] {
        // The flood starts only now, or one rank's could hold up the other's first line.
        let script = "trap 'exec yes >&2' USR1; echo $$; while :; do sleep 0.1; done";
        let (mut launcher, pids) = job("-H localhost,a", script).remote().start(2);
        pids.iter().for_each(|pid| signal(pid, Signal::USR1));
        std::thread::sleep(std::time::Duration::from_millis(500));
        signal(&launcher.id().to_string(), sent);
        await_state(&pids, "Z");
        assert_eq!(launcher.wait().unwrap().code(), (sent == Signal::INT).then_some(130));
    }
}
