//! The names of Open MPI's that people paste into command lines, and what rmpi makes of them.

use rmpi_mca::{ForeignComponent, ForeignParam};

const fn replaced(
    framework: &'static str,
    names: &'static [&'static str],
    becomes: &'static [&'static str],
) -> ForeignComponent {
    ForeignComponent { framework, names, becomes, implies: &[], absence_implies: &[], notice: true }
}

pub(crate) static COMPONENTS: &[ForeignComponent] = &[
    ForeignComponent {
        implies: &[("btl_ofi_provider_include", "tcp")],
        absence_implies: &[("btl_ofi_provider_exclude", "tcp")],
        notice: false,
        ..replaced("btl", &["tcp"], &["ofi"])
    },
    replaced("btl", &["openib", "uct", "usnic", "ugni", "portals4"], &["ofi"]),
    replaced("btl", &["smcuda"], &["sm"]),
    replaced("plm", &["tm", "lsf", "pals", "alps"], &["ssh"]),
    ForeignComponent { notice: false, ..replaced("plm", &["isolated"], &["ssh"]) },
    replaced("pml", &["ucx", "cm", "yalla", "monitoring"], &["ob1"]),
    replaced("coll", &["hcoll", "ucc", "han", "adapt", "xhc", "acoll", "ml"], &["tuned"]),
    replaced("coll", &["cuda", "accelerator", "sync", "ftagree", "monitoring"], &["basic"]),
    replaced("osc", &["ucx", "portals4", "monitoring"], &["sm", "rdma"]),
    // These only fill Open MPI's gaps, and basic has none.
    ForeignComponent { notice: false, ..replaced("coll", &["self", "libnbc", "inter"], &["basic"]) },
];

const fn ignored(names: &'static [&'static str], notice: &'static str) -> ForeignParam {
    ForeignParam { names, notice: Some(notice) }
}

/// A parameter that rmpi has itself is never looked up here.
pub(crate) static PARAMS: &[ForeignParam] = &[
    ignored(&["mtl", "mtl_*", "pml_cm_*"], "rmpi reaches every fabric through btl ofi"),
    ignored(&["pml_ucx_*", "osc_ucx_*", "opal_common_ucx_*", "btl_uct_*"], "rmpi does not use UCX"),
    ignored(&["io"], "rmpi has no such framework to choose from"),
    ignored(&["btl_openib_*", "btl_tcp_*"], "see `rmpi-info --param btl ofi`"),
    ignored(&["plm_*", "ras", "orte_default_hostfile"], "see `rmpirun --help` and `rmpi-info --param plm all`"),
    ignored(&["hwloc_base_binding_policy", "rmaps_base_mapping_policy"], "give rmpirun --bind-to or --map-by"),
    ignored(&["mpi_show_mca_params"], "rmpi-info shows the values and their sources"),
    // What these turn off or allow, rmpi never does or always allows.
    ForeignParam {
        names: &[
            "btl_base_warn_component_unused",
            "coll_hcoll_enable",
            "mca_base_component_show_load_errors",
            "mpi_param_check",
            "mpi_warn_on_fork",
            "oob_tcp_*",
            "opal_base_help_aggregate",
            "opal_warn_on_missing_libcuda",
            "orte_base_help_aggregate",
            "rmaps_base_oversubscribe",
        ],
        notice: None,
    },
];
