//! The component's parameters, under Open MPI's names.

use rmpi_coll::Function;
use rmpi_mca::{AnyParam, Component, ForeignParam, Param, Settings};

use crate::table::{Algorithm, Choice, FORCED, Method};

pub(crate) static DYNAMIC: Param<bool> = Param::new(
    "coll_tuned_use_dynamic_rules",
    true,
    "Whether the rules file and forced algorithms apply. If not, only the built-in rules do.",
);
pub(crate) static RULES_FILE: Param<&str> = Param::new(
    "coll_tuned_dynamic_rules_filename",
    "",
    "A rules file, in rmpi's format or one of Open MPI's. Every rank must read the same rules.",
);
static REPRODUCIBLE: Param<bool> = Param::new(
    "coll_tuned_reproducible",
    false,
    "Makes the bits of a reduction independent of placement, transport, count and form, at some cost in speed.",
);
pub(crate) static VERBOSE: Param<i32> =
    Param::new("coll_tuned_verbose", 0, "Above 0, rank 0 of a communicator says which algorithm runs, and why.");

const SEGMENT: &str = "The bytes in a segment of the forced algorithm; 0 does not cut the message.";
const RADIX: &str = "The radix of the forced k-nomial tree; 0 takes coll_tuned_init_tree_fanout.";
const CHAINS: &str = "The number of forced chains; 0 takes coll_tuned_init_chain_fanout.";

static TREE_FANOUT: Param<u32> = Param::new("coll_tuned_init_tree_fanout", 4, "The radix of a forced k-nomial tree.");
static CHAIN_FANOUT: Param<u32> = Param::new("coll_tuned_init_chain_fanout", 4, "The number of forced chains.");
static ALLREDUCE_SEGMENT: Param<usize> = Param::new("coll_tuned_allreduce_algorithm_segmentsize", 0, SEGMENT);
static BCAST_SEGMENT: Param<usize> = Param::new("coll_tuned_bcast_algorithm_segmentsize", 0, SEGMENT);
static BCAST_RADIX: Param<u32> = Param::new("coll_tuned_bcast_algorithm_knomial_radix", 0, RADIX);
static BCAST_CHAINS: Param<u32> = Param::new("coll_tuned_bcast_algorithm_chain_fanout", 0, CHAINS);
static REDUCE_SEGMENT: Param<usize> = Param::new("coll_tuned_reduce_algorithm_segmentsize", 0, SEGMENT);
static REDUCE_RADIX: Param<u32> = Param::new("coll_tuned_reduce_algorithm_tree_fanout", 0, RADIX);
static REDUCE_CHAINS: Param<u32> = Param::new("coll_tuned_reduce_algorithm_chain_fanout", 0, CHAINS);
static ALLTOALL_REQUESTS: Param<u32> = Param::new(
    "coll_tuned_alltoall_algorithm_max_requests",
    0,
    "The partners that a forced linear_sync has at a time; 0 means 32.",
);

const SETTINGS: [&dyn AnyParam; 14] = [
    &DYNAMIC,
    &RULES_FILE,
    &REPRODUCIBLE,
    &VERBOSE,
    &TREE_FANOUT,
    &CHAIN_FANOUT,
    &ALLREDUCE_SEGMENT,
    &BCAST_SEGMENT,
    &BCAST_RADIX,
    &BCAST_CHAINS,
    &REDUCE_SEGMENT,
    &REDUCE_RADIX,
    &REDUCE_CHAINS,
    &ALLTOALL_REQUESTS,
];

static PARAMS: [&dyn AnyParam; SETTINGS.len() + FORCED.len()] = {
    let mut all = [SETTINGS[0]; _];
    let mut index = 0;
    while index < all.len() {
        all[index] = if index < SETTINGS.len() { SETTINGS[index] } else { &FORCED[index - SETTINGS.len()].1 };
        index += 1;
    }
    all
};

/// This component, for selection.
pub static COMPONENT: Component =
    Component::new("coll", "tuned", 30, "Scalable algorithms, chosen by message size and communicator shape.")
        .params(&PARAMS);

/// Open MPI's other settings of single algorithms, which none of rmpi's has a use for.
pub const UNUSED_PARAMS: ForeignParam = ForeignParam {
    names: &[
        "coll_tuned_allgather_algorithm_*",
        "coll_tuned_allgatherv_algorithm_*",
        "coll_tuned_allreduce_algorithm_tree_fanout",
        "coll_tuned_allreduce_algorithm_chain_fanout",
        "coll_tuned_alltoall_algorithm_segmentsize",
        "coll_tuned_alltoall_algorithm_tree_fanout",
        "coll_tuned_alltoall_algorithm_chain_fanout",
        "coll_tuned_bcast_algorithm_tree_fanout",
        "coll_tuned_gather_algorithm_*",
        "coll_tuned_reduce_algorithm_max_requests",
        "coll_tuned_reduce_scatter_algorithm_*",
        "coll_tuned_reduce_scatter_block_algorithm_*",
        "coll_tuned_scatter_algorithm_*",
    ],
    notice: Some("none of rmpi's algorithms for this collective has such a setting"),
};

/// If they are asked for, the algorithms whose order of operands follows from the ranks alone, and that need nothing.
pub(crate) fn reproducible(settings: &Settings) -> impl Iterator<Item = Choice> {
    const FIXED: &[(Function, &str)] = &[
        (Function::Allreduce, "recursive_doubling"),
        (Function::Reduce, "binomial"),
        (Function::ReduceScatter, "butterfly"),
        (Function::ReduceScatterBlock, "butterfly"),
        (Function::Scan, "recursive_doubling"),
        (Function::Exscan, "recursive_doubling"),
    ];
    let wanted = if settings.get(&REPRODUCIBLE) { FIXED } else { &[] };
    wanted.iter().filter_map(|&(function, name)| Algorithm::find(function, name).map(Choice::new))
}

/// The choices that the parameters force.
pub(crate) fn forced(settings: &Settings) -> impl Iterator<Item = Choice> {
    FORCED.iter().filter_map(|(function, param)| {
        let number = Some(settings.get(param)).filter(|&number| number != 0)?;
        let mut choice = Choice::new(Algorithm::find(*function, &number.to_string())?);
        let fanout = |own, common| Some(settings.get(own)).filter(|&own| own > 0).unwrap_or(settings.get(common));
        choice.fanout = match (function, choice.algorithm.method) {
            (Function::Bcast, Method::Knomial) => fanout(&BCAST_RADIX, &TREE_FANOUT),
            (Function::Bcast, Method::Chain) => fanout(&BCAST_CHAINS, &CHAIN_FANOUT),
            (Function::Reduce, Method::Knomial) => fanout(&REDUCE_RADIX, &TREE_FANOUT),
            (Function::Reduce, Method::Chain) => fanout(&REDUCE_CHAINS, &CHAIN_FANOUT),
            _ => 0,
        };
        match function {
            Function::Allreduce => choice.segment = settings.get(&ALLREDUCE_SEGMENT),
            Function::Bcast => choice.segment = settings.get(&BCAST_SEGMENT),
            Function::Reduce => choice.segment = settings.get(&REDUCE_SEGMENT),
            Function::Alltoall => choice.requests = settings.get(&ALLTOALL_REQUESTS),
            _ => {}
        }
        Some(choice)
    })
}
