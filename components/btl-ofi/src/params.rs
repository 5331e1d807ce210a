//! The component and its parameters.

use rmpi_mca::{Component, List, Param};

pub(crate) static LIBRARY: Param<&str> =
    Param::new("btl_ofi_library", libfabric_sys::SONAME, "The name or path of the libfabric library.");

pub(crate) static PROVIDER_INCLUDE: Param<List> =
    Param::new("btl_ofi_provider_include", List(""), "The libfabric providers to try, in this order.")
        .aliases(&["opal_common_ofi_provider_include", "mtl_ofi_provider_include"]);

pub(crate) static PROVIDER_EXCLUDE: Param<List> =
    Param::new("btl_ofi_provider_exclude", List(""), "The libfabric providers to leave out.")
        .aliases(&["opal_common_ofi_provider_exclude", "mtl_ofi_provider_exclude"]);

pub(crate) static IF_INCLUDE: Param<List> =
    Param::new("btl_ofi_if_include", List(""), "The interfaces, devices or CIDR ranges to try, in this order.");

pub(crate) static IF_EXCLUDE: Param<List> =
    Param::new("btl_ofi_if_exclude", List(""), "The interfaces, devices or CIDR ranges to leave out.");

pub(crate) static TCP_IF_INCLUDE: Param<List> =
    Param::new("btl_ofi_tcp_if_include", List(""), "Like btl_ofi_if_include, but RDMA devices are not affected.")
        .aliases(&["btl_tcp_if_include"]);

pub(crate) static TCP_IF_EXCLUDE: Param<List> =
    Param::new("btl_ofi_tcp_if_exclude", List(""), "Like btl_ofi_if_exclude, but RDMA devices are not affected.")
        .aliases(&["btl_tcp_if_exclude"]);

pub(crate) static RAILS: Param<usize> = Param::new(
    "btl_ofi_rails",
    0,
    "The most devices over which a rank stripes long messages. 0 shares a node's devices among its ranks.",
)
.range(0, crate::wire::MAX_RAILS as i64);

pub(crate) static EAGER_LIMIT: Param<usize> = Param::new(
    "btl_ofi_eager_limit",
    0,
    "The longest message, in bytes, that is sent before its receive is posted. 0 chooses by provider.",
)
.range(0, 16 << 20)
.aliases(&["btl_tcp_eager_limit"]);

pub(crate) static TIMEOUT: Param<u64> =
    Param::new("btl_ofi_timeout", 300, "The seconds after which a silent peer fails the job. 0 waits for ever.")
        .range(0, 1 << 30);

/// The libfabric transport.
pub static COMPONENT: Component =
    Component::new("btl", "ofi", 20, "Reaches any rank through libfabric, by RDMA or TCP.").params(&[
        &LIBRARY,
        &PROVIDER_INCLUDE,
        &PROVIDER_EXCLUDE,
        &IF_INCLUDE,
        &IF_EXCLUDE,
        &TCP_IF_INCLUDE,
        &TCP_IF_EXCLUDE,
        &RAILS,
        &EAGER_LIMIT,
        &TIMEOUT,
    ]);
