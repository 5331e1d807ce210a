//! Starts the ranks of `#[rmpi::test]` functions. List it under `[dev-dependencies]`; only the attribute calls it.
//!
//! The test program plays three parts. As `cargo test` starts it, it starts itself as `rmpirun`, which starts it once
//! for each rank with the name of one test. It is also the launcher of jobs that a test spawns.

use std::env;
use std::error::Error;
use std::process::{self, Command, ExitCode, Stdio};

use rmpi::Comm;
use rmpi_runtime::dynamic;

/// Set for the process that is to be the launcher.
const AS_LAUNCHER: &str = "RMPI_TEST_AS_LAUNCHER";
/// Set for the ranks.
const AS_RANK: &str = "RMPI_TEST_AS_RANK";
/// A rank's last line. Without it, a job whose ranks found no test to run would pass.
const PASSED: &str = "rmpi-test: this rank has passed\n";

/// Runs before `main`, which belongs to the test harness. The launcher needs a process without other threads.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = become_launcher;

extern "C" fn become_launcher() {
    if [AS_LAUNCHER, rmpi_boot::SPAWN_VARIABLE].iter().any(|name| env::var_os(name).is_some()) {
        // SAFETY: `main` has not begun, so there is no other thread.
        let status = unsafe {
            env::remove_var(AS_LAUNCHER);
            rmpi_launcher::run::main()
        };
        process::exit((status != ExitCode::SUCCESS).into());
    }
}

/// What a test function may return.
pub trait Outcome {
    /// Why the test failed, if it did.
    fn into_result(self) -> Result<(), Box<dyn Error>>;
}

impl Outcome for () {
    fn into_result(self) -> Result<(), Box<dyn Error>> {
        Ok(())
    }
}

impl<E: Into<Box<dyn Error>>> Outcome for Result<(), E> {
    fn into_result(self) -> Result<(), Box<dyn Error>> {
        self.map_err(Into::into)
    }
}

/// Runs the test `name` of `module` as one job for each of the numbers of `ranks`, each within `timeout` seconds.
/// Panics with a job's output if it fails.
pub fn run<O: Outcome>(module: &str, name: &str, ranks: &[usize], timeout: u64, test: fn(&Comm) -> O) {
    let program = env::current_exe().expect("the test program has a path");
    if env::var_os(AS_RANK).is_some() {
        dynamic::OWN_LAUNCHER.get_or_init(|| program);
        let is_spawned = rmpi::run(|world| {
            let is_spawned = dynamic::parent().is_some();
            test(world).into_result().map(|()| is_spawned)
        });
        if !is_spawned {
            print!("{PASSED}");
        }
        process::exit(0);
    }
    // The harness leaves the crate out of a test's name.
    let name = module.split("::").skip(1).chain([name]).collect::<Vec<_>>().join("::");
    for &ranks in ranks {
        let mut job = Command::new(&program);
        job.env(AS_LAUNCHER, "1").env(AS_RANK, "1").stdin(Stdio::null());
        job.args(["-n", &ranks.to_string(), "--timeout", &timeout.to_string()]).arg(&program);
        job.args([&name, "--exact", "--include-ignored", "--nocapture", "--quiet", "--test-threads=1"]);
        let ended = job.output().unwrap_or_else(|cause| panic!("cannot start {}: {cause}", program.display()));
        let [out, err] = [&ended.stdout, &ended.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        print!("{}", out.replace(PASSED, "").replace("\nrunning 1 test\n", ""));
        assert!(ended.status.success(), "the job of {ranks} ranks failed:\n{err}");
        eprint!("{err}");
        assert!(out.matches(PASSED).count() == ranks, "not all {ranks} ranks ran {name} to its end");
    }
}
