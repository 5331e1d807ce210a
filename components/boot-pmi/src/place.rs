//! Where the launcher has put this process.

use std::io;

use rmpi_boot::{Locality, sysfs};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Place {
    pub cpus: Vec<u32>,
    /// The CPUs that a quota pays for, if they are fewer.
    pub quota: Option<usize>,
    pub locality: Locality,
}

impl Place {
    pub fn of_this_process() -> io::Result<Self> {
        let cpus = sysfs::allowed_cpus()?;
        let quota = Some(rmpi_boot::usable_cpus()).filter(|&usable| usable < cpus.len());
        Ok(Self { locality: sysfs::locate(&cpus), quota, cpus })
    }
}
