//! The environment that ranks inherit, which also carries the parameters to them.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;

use rmpi_base::Result;
use rmpi_mca::{Assignment, ENV_PREFIX, Settings};

use super::options::Options;
use super::tune;
use crate::say;

pub type Environment = BTreeMap<OsString, OsString>;

const OF_THE_HOST: &[&str] = &[
    "HOST",
    "HOSTNAME",
    "DISPLAY",
    "XAUTHORITY",
    "SSH_*",
    "XDG_RUNTIME_DIR",
    "XDG_SESSION_*",
    "DBUS_SESSION_BUS_ADDRESS",
    "KRB5CCNAME",
    "SLURMD_NODENAME",
    "SLURM_CPUS_ON_NODE",
    "SLURM_GPUS_ON_NODE",
    "SLURM_TOPOLOGY_ADDR",
];

/// Under Slurm, these name the devices that the job has on one node.
const OF_THE_NODE: &[&str] = &["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"];

/// Checks the parameters as the ranks will see them, and returns them and what all programs of the job inherit.
/// This completes [`Options::exported`].
///
/// # Safety
/// No other thread may be running.
pub unsafe fn prepare(options: &mut Options) -> Result<(Settings, Environment)> {
    let tuning = tune::read(&options.tune)?;
    let tuned = tuning.variables.into_iter().rev().map(|(name, value)| (name.into(), value.map(OsString::from)));
    for (name, value) in tuned.chain(options.environment.iter().cloned().map(|(name, value)| (name, Some(value)))) {
        if let Some(value) = value {
            // SAFETY: the caller is the only thread.
            unsafe { env::set_var(&name, value) };
        }
        options.exported.push(name);
    }
    let flags: Vec<_> = options.params.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    let settings = rmpi_runtime::settings(|registry| Settings::load_tuned(registry, &flags, tuning.params.clone()))?;
    options.warnings.iter().chain(settings.warnings()).for_each(|warning| say("rmpirun: warning", warning));

    let mut environment: Environment = env::vars_os().collect();
    environment.extend(crate::drop_in::variable(options.apps.iter().flat_map(|app| &app.command))?);
    let specs =
        if flags.is_empty() && tuning.params.is_empty() { Vec::new() } else { rmpi_runtime::registry().specs() };
    let is_in_force = |it: &&Assignment| {
        specs.iter().any(|spec| spec.is_called(&it.name) && *settings.source(&spec.name) == it.source)
    };
    let tuned = tuning.params.iter().rev().filter(is_in_force).map(|it| (it.name.as_str(), it.text.as_str()));
    for (name, value) in tuned.chain(flags) {
        let name = name.trim().to_ascii_lowercase();
        let spec = specs.iter().find(|spec| spec.is_called(&name));
        // Left in place, a variable under another of the parameter's names could outrank the flag.
        environment.retain(|variable, _| {
            let other = variable.to_str().and_then(|variable| variable.strip_prefix(ENV_PREFIX));
            !other.zip(spec).is_some_and(|(other, spec)| spec.is_called(&other.to_ascii_lowercase()))
        });
        environment.insert(format!("{ENV_PREFIX}{name}").into(), value.into());
    }
    Ok((settings, environment))
}

/// `environment` with this host's own values of the variables that describe a host, unless they are `exported`.
pub fn localize(mut environment: Environment, exported: &[OsString]) -> Environment {
    let matches = |pattern: &[u8], name: &OsString| {
        let name = name.as_encoded_bytes();
        pattern.strip_suffix(b"*").map_or(name == pattern, |prefix| name.starts_with(prefix))
    };
    let devices = if env::var_os("SLURMD_NODENAME").is_some() { OF_THE_NODE } else { &[] };
    let is_own = |name: &OsString| {
        OF_THE_HOST.iter().chain(devices).any(|pattern| matches(pattern.as_bytes(), name))
            && !exported.iter().any(|pattern| matches(pattern.as_encoded_bytes(), name))
    };
    environment.retain(|name, _| !is_own(name));
    environment.extend(env::vars_os().filter(|(name, _)| is_own(name)));
    environment
}
