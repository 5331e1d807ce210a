//! The environment that ranks inherit, which also carries the parameters to them.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;

use rmpi_base::Result;
use rmpi_mca::{ENV_PREFIX, Settings};

use super::options::Options;
use crate::say;

pub type Environment = BTreeMap<OsString, OsString>;

/// Checks the parameters as the ranks will see them, and returns what all programs of the job inherit.
///
/// # Safety
/// No other thread may be running.
pub unsafe fn prepare(options: &Options) -> Result<Environment> {
    for (name, value) in &options.environment {
        // SAFETY: the caller is the only thread.
        unsafe { env::set_var(name, value) };
    }
    let registry = rmpi_runtime::registry();
    let flags: Vec<_> = options.params.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    let settings = Settings::load_with(registry, &flags)?;
    options.warnings.iter().chain(settings.warnings()).for_each(|warning| say("rmpirun: warning", warning));

    let mut environment: Environment = env::vars_os().collect();
    let specs = if flags.is_empty() { Vec::new() } else { registry.specs() };
    for (name, value) in flags {
        let name = name.trim().to_ascii_lowercase();
        let spec = specs.iter().find(|spec| spec.is_called(&name));
        // Left in place, a variable under another of the parameter's names could outrank the flag.
        environment.retain(|variable, _| {
            let other = variable.to_str().and_then(|variable| variable.strip_prefix(ENV_PREFIX));
            !other.zip(spec).is_some_and(|(other, spec)| spec.is_called(&other.to_ascii_lowercase()))
        });
        environment.insert(format!("{ENV_PREFIX}{name}").into(), value.into());
    }
    Ok(environment)
}
