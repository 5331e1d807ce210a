//! The components that are built in or loaded, and the parameters of the runtime itself.

use std::sync::{LazyLock, OnceLock};

use rmpi_base::Result;
use rmpi_mca::{Component, Param, Registry, Settings};
use rmpi_plugin::host::{self, Plugin};

use crate::engine::LANES;
use crate::{check, dynamic, foreign, profile};

pub(crate) static YIELD_WHEN_IDLE: Param<bool> = Param::new(
    "mpi_yield_when_idle",
    false,
    "Makes a waiting rank give up its core at once, as it always does on a node with more ranks than CPUs.",
);

pub(crate) static LANE_COUNT: Param<usize> = Param::new(
    "mpi_lanes",
    0,
    "How many independent sets of queues and transports the communicators are spread over. 0 means one for each CPU \
     of a rank at MPI_THREAD_MULTIPLE, and otherwise one. The job uses the least number that any rank asks for.",
)
.range(0, LANES as _);

pub(crate) static DEADLOCK_DETECTION: Param<bool> = Param::new(
    "mpi_deadlock_detection",
    true,
    "Lets rmpirun end a job whose ranks can never go on. Turn it off to attach a debugger to such a job.",
);

static BUILT_IN: LazyLock<Registry> = LazyLock::new(|| Registry {
    params: vec![
        &host::PATH,
        &YIELD_WHEN_IDLE,
        &LANE_COUNT,
        &DEADLOCK_DETECTION,
        &check::ENABLED,
        &check::FATAL,
        &check::PATIENCE,
        &profile::ENABLED,
        &profile::FILE,
        &dynamic::CONNECT_TIMEOUT,
        &dynamic::INTERFACES,
        &dynamic::NAME_FOLDER,
        &dynamic::UNIX_SOCKETS,
        &rmpi_boot_rmpirun::params::DEGREE,
        &rmpi_boot_rmpirun::params::TIMEOUT,
    ],
    foreign_components: foreign::COMPONENTS,
    foreign_params: foreign::PARAMS,
    ..Registry::new(&[
        &rmpi_boot_rmpirun::params::SSH,
        &rmpi_boot_rmpirun::params::SLURM,
        &rmpi_btl_self::COMPONENT,
        &rmpi_btl_sm::COMPONENT,
        &rmpi_btl_ofi::COMPONENT,
        &rmpi_pml_ob1::COMPONENT,
        &rmpi_coll_basic::COMPONENT,
        &rmpi_coll_tuned::COMPONENT,
        &rmpi_coll_sm::COMPONENT,
        &rmpi_osc_sm::COMPONENT,
        &rmpi_osc_rdma::COMPONENT,
    ])
});

static WITH_LOADED: OnceLock<Result<(Registry, Vec<Plugin>)>> = OnceLock::new();

/// The values of the parameters, as `read` finds them. The first call loads the components that they name.
pub fn settings(read: impl Fn(&Registry) -> Result<Settings>) -> Result<Settings> {
    let loaded = WITH_LOADED.get_or_init(|| {
        let mut registry = BUILT_IN.clone();
        host::load(&mut registry, &read).map(|plugins| (registry, plugins))
    });
    read(&loaded.as_ref().map_err(Clone::clone)?.0)
}

/// Every component and parameter: those that are built in, and after [`settings`] those that were loaded.
pub fn registry() -> &'static Registry {
    match WITH_LOADED.get() {
        Some(Ok((registry, _))) => registry,
        _ => &BUILT_IN,
    }
}

/// The shared library of `component`, unless it is built in.
pub fn plugin(component: &Component) -> Option<&'static Plugin> {
    WITH_LOADED.get()?.as_ref().ok()?.1.iter().find(|plugin| plugin.component == component)
}
