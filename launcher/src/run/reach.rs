//! How the other hosts are reached, and what they are told.

use std::env;
use std::ffi::OsString;
use std::path::{self, PathBuf};
use std::time::Duration;

use rmpi_base::{Result, bail, error};
use rmpi_boot_rmpirun::params::{AGENT, ARGUMENTS, DEGREE, FLAT, SLURM, TIMEOUT};
use rmpi_mca::Settings;

use super::environment::Environment;
use super::options::Options;
use crate::hosts::Host;
use crate::tree::{Agent, Setup};

pub fn setup(options: &Options, settings: &Settings, environment: Environment, hosts: &[Host]) -> Result<Setup> {
    let failed = |cause| error!(Other, "cannot prepare the job for other hosts: {cause}");
    let daemon =
        options.prefix.as_ref().map_or_else(env::current_exe, |prefix| path::absolute(prefix.join("bin/rmpirun")));
    Ok(Setup {
        words: options.words.clone(),
        environment,
        exported: options.exported.clone(),
        directory: env::current_dir().map_err(failed)?.into(),
        secret: rmpi_boot::random().map_err(failed)?,
        window: options.style.window,
        agent: agent(settings, daemon.map_err(failed)?.into())?,
        degree: if settings.get(&FLAT) { hosts.len() } else { settings.get(&DEGREE) },
        patience: Duration::from_secs(settings.get(&TIMEOUT)),
        first: 0,
        hosts: hosts.iter().map(|host| host.address.clone()).collect(),
    })
}

fn agent(settings: &Settings, daemon: OsString) -> Result<Agent> {
    let job = env::var("SLURM_JOB_ID").or_else(|_| env::var("SLURM_JOBID")).ok();
    let Some(chosen) = settings.select("plm").into_iter().find(|it| it.name != SLURM.name || job.is_some()) else {
        bail!(Arg, "plm is slurm, and this is not a Slurm allocation");
    };
    let slurm_job = job.filter(|_| chosen.name == SLURM.name);
    let (line, more) = if slurm_job.is_some() {
        ("srun".to_owned(), String::new())
    } else {
        (settings.get(&AGENT), settings.get(&ARGUMENTS))
    };
    // As in Open MPI, ` : ` separates alternatives.
    let found = line.split(" : ").find_map(|alternative| {
        let mut words = alternative.split_whitespace();
        let program = locate(words.next()?)?;
        Some([program.into()].into_iter().chain(words.chain(more.split_whitespace()).map(OsString::from)).collect())
    });
    match found {
        Some(words) => Ok(Agent { words, slurm_job, daemon }),
        None => bail!(
            Arg,
            "other hosts are reached with `{line}`, which was not found; see the parameters plm and plm_ssh_agent"
        ),
    }
}

/// A daemon may have another `PATH` and directory, so it is given the whole path.
fn locate(name: &str) -> Option<PathBuf> {
    let folders = if name.contains('/') { ".".into() } else { env::var_os("PATH")? };
    path::absolute(env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| path.is_file())?).ok()
}
