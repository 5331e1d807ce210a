//! How `rmpirun` reaches other hosts. The names are Open MPI's.

use rmpi_mca::{Component, Param};

/// The remote shell.
pub static AGENT: Param<&str> =
    Param::new("plm_ssh_agent", "ssh", "The remote shell and its options. It is given a host and a command.");

/// More options for it.
pub static ARGUMENTS: Param<&str> = Param::new("plm_ssh_args", "", "More options for the remote shell.");

/// Whether `rmpirun` starts all daemons itself.
pub static FLAT: Param<bool> = Param::new(
    "plm_ssh_no_tree_spawn",
    false,
    "Makes rmpirun log in to every host itself, for hosts that cannot log in to each other.",
);

/// The width of the tree.
pub static DEGREE: Param<usize> =
    Param::new("plm_degree", 32, "How many other hosts rmpirun and each of its daemons start.")
        .range(2, 1 << 20)
        .aliases(&["routed_radix"]);

/// The patience with a host.
pub static TIMEOUT: Param<u64> =
    Param::new("plm_timeout", 60, "Seconds until a host that does not answer fails the job, at its start or later.")
        .range(1, 1 << 24);

/// Daemons are started by a remote shell.
pub static SSH: Component = Component::new("plm", "ssh", 10, "Reaches other hosts through a remote shell.")
    .params(&[&AGENT, &ARGUMENTS, &FLAT])
    .aliases(&["rsh"]);

/// Daemons are started by `srun`.
pub static SLURM: Component =
    Component::new("plm", "slurm", 75, "Reaches the hosts of a Slurm allocation through srun.");
