//! The command that starts a daemon on another host.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::Address;

/// The only argument of a daemon.
pub const DAEMON_FLAG: &str = "--daemon";

/// One task that sees all of the job's CPUs on its node. The ranks' variables come with the setup.
const SRUN_OPTIONS: &[&str] =
    &["--nodes=1", "--ntasks=1", "--overlap", "--whole", "--cpu-bind=none", "--mpi=none", "--chdir=/", "--quiet"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agent {
    /// The program and its first arguments.
    pub words: Vec<OsString>,
    /// The Slurm job, if the program is `srun`. Otherwise it is a remote shell.
    pub slurm_job: Option<String>,
    /// `rmpirun` on the other hosts.
    pub daemon: OsString,
}

impl Agent {
    pub fn command(&self, host: &Address) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]);
        if let Some(job) = &self.slurm_job {
            // srun reads these as options, and they describe the allocation or another step.
            for (name, _) in env::vars_os() {
                let text = name.to_string_lossy();
                if (text.starts_with("SLURM_") || text.starts_with("SRUN_")) && !text.starts_with("SLURM_CONF") {
                    command.env_remove(name);
                }
            }
            command.args(SRUN_OPTIONS).args([format!("--jobid={job}"), format!("--nodelist={}", host.name)]);
            command.arg(&self.daemon);
        } else {
            command.args(host.port.iter().flat_map(|port| ["-p".to_owned(), port.to_string()]));
            command.arg(host.user.as_ref().map_or(host.name.clone(), |user| format!("{user}@{}", host.name)));
            command.arg("exec").arg(quote(self.daemon.as_bytes()));
        }
        command.arg(DAEMON_FLAG);
        command
    }
}

/// `word` as any shell reads it back.
fn quote(word: &[u8]) -> OsString {
    let parts: Vec<_> = word.split(|&byte| byte == b'\'').collect();
    OsString::from_vec([&b"'"[..], &parts.join(&b"'\\''"[..]), b"'"].concat())
}
