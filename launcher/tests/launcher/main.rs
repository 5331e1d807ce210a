//! The launcher's programs, run as users run them.

mod binding;
mod endings;
mod files;
mod hosts;
mod parameters;
mod protocol;
mod rank;
mod starting;
mod streams;
mod wrappers;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

const RMPIRUN: &str = env!("CARGO_BIN_EXE_rmpirun");

/// `program`, out of reach of this machine's parameter files, with a time limit for any job that it starts.
fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("RMPI_MCA_mca_base_param_files", "none").env("MPIEXEC_TIMEOUT", "60").env("RMPIRUN", RMPIRUN);
    command.env("RANK_PROGRAM", std::env::current_exe().unwrap()).stdin(Stdio::null());
    command
}

fn rmpirun(words: &str) -> Command {
    let mut command = command(RMPIRUN);
    command.args(words.split_whitespace());
    command
}

/// A job whose ranks run `script` in a shell. There `$R` is the rank, and `rank STEPS` a program that speaks the
/// protocol.
fn job(flags: &str, script: &str) -> Command {
    let mut command = rmpirun(flags);
    command.args(["sh", "-c", &format!("R=$OMPI_COMM_WORLD_RANK; {RANK_FUNCTION}; {script}")]);
    command
}

const RANK_FUNCTION: &str = r#"rank() { RANK_STEPS="$*" "$RANK_PROGRAM"; }"#;

/// `script` in a shell that knows `rmpirun` and `rank`.
fn shell(script: &str) -> Command {
    let mut command = command("bash");
    command.args(["-c", &format!(r#"rmpirun() {{ "$RMPIRUN" "$@"; }}; {RANK_FUNCTION}; {script}"#)]);
    command
}

#[derive(Debug)]
struct Outcome {
    status: i32,
    out: String,
    err: String,
}

trait Run {
    fn run(&mut self) -> Outcome;

    /// Starts it, and returns once it has printed `count` lines.
    fn start(&mut self, count: usize) -> (Child, Vec<String>);
}

impl Run for Command {
    fn run(&mut self) -> Outcome {
        let output = self.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { status: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) }
    }

    fn start(&mut self, count: usize) -> (Child, Vec<String>) {
        let mut child = self.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().take(count).map(Result::unwrap).collect();
        (child, lines)
    }
}

impl Outcome {
    /// The sorted output of a quiet success.
    #[track_caller]
    fn lines(&self) -> Vec<&str> {
        assert_eq!((self.status, self.err.as_str()), (0, ""), "{self:?}");
        let mut lines: Vec<_> = self.out.lines().collect();
        lines.sort_unstable();
        lines
    }

    /// Checks the status, and that standard error is one line with all of `parts`.
    #[track_caller]
    fn says(&self, status: i32, parts: &[&str]) {
        let said = self.err.lines().count() == 1 && parts.iter().all(|part| self.err.contains(part));
        assert!(self.status == status && said, "expected {status} and {parts:?}: {self:?}");
    }
}
