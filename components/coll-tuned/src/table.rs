//! The one table of algorithms, from which parameters, rules files, candidates and the test matrix take their names.

use std::fmt;

use rmpi_coll::{Call, Function, Layout, Peers, Team};
use rmpi_mca::Param;

/// The pattern of an algorithm. With a collective, it names the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    /// What coll-basic does.
    Linear,
    /// Two other collectives, each by its own rules.
    Composed,
    Hierarchical,
    Direct,
    Pairwise,
    Windowed,
    Ring,
    Bruck,
    RecursiveDoubling,
    RecursiveHalving,
    Butterfly,
    Rabenseifner,
    Chain,
    Pipeline,
    Binary,
    Binomial,
    Knomial,
}

/// A precondition of an algorithm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// The number of ranks is a power of two.
    PowerOfTwo,
    /// The operation is commutative.
    Commutative,
    /// There are several nodes, and some hold several ranks.
    Nodes,
    /// The operation is commutative, or each node holds consecutive ranks.
    OrderKept,
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PowerOfTwo => "a power of two ranks",
            Self::Commutative => "a commutative operation",
            Self::Nodes => "several nodes, some with several ranks",
            Self::OrderKept => "a commutative operation, or consecutive ranks on each node",
        })
    }
}

/// All that a decision may depend on. Every rank of a call has the same facts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Facts {
    /// The collective.
    pub function: Function,
    /// The number of ranks.
    pub ranks: usize,
    /// How they are spread over nodes.
    pub layout: Layout,
    /// Whether each node holds consecutive ranks.
    pub consecutive: bool,
    /// [`Call::bytes`].
    pub bytes: usize,
    /// The bytes of a reduction's smallest operand, or 1.
    pub unit: usize,
    /// False only for a reduction whose operation is not commutative.
    pub commutative: bool,
}

impl Facts {
    /// The facts of a call on an intracommunicator.
    #[inline]
    pub fn of<T: Team>(peers: Peers<'_, T>, call: &Call) -> Self {
        let (unit, commutative) = call.reduction().map_or((1, true), |op| (op.unit(), op.commutative()));
        Self {
            function: call.function(),
            ranks: peers.size(),
            layout: peers.layout(),
            consecutive: peers.nodes().is_none_or(|nodes| nodes.consecutive()),
            bytes: call.bytes(peers.rank(), peers.size()),
            unit,
            commutative,
        }
    }
}

/// One algorithm for one collective.
#[derive(Debug, PartialEq, Eq)]
pub struct Algorithm {
    /// The collective.
    pub function: Function,
    /// Its name and number, then those of the Open MPI algorithms that it stands in for. rmpi's own start at 100.
    pub names: &'static [(&'static str, i64)],
    /// Its preconditions.
    pub needs: &'static [Need],
    pub(crate) method: Method,
}

impl Algorithm {
    /// The algorithms for `function`; none if coll-basic's is the only one.
    pub fn of(function: Function) -> impl Iterator<Item = &'static Algorithm> {
        ALGORITHMS.iter().filter(move |algorithm| algorithm.function == function)
    }

    /// The algorithm with this name, in any case, or this number.
    pub fn find(function: Function, word: &str) -> Option<&'static Algorithm> {
        let is = |&(name, number): &(&str, i64)| name.eq_ignore_ascii_case(word) || word.parse() == Ok(number);
        Self::of(function).find(|algorithm| algorithm.names.iter().any(is))
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.names[0].0
    }

    /// The first precondition that does not hold.
    #[inline]
    pub fn unmet(&self, facts: &Facts) -> Option<Need> {
        self.needs.iter().copied().find(|need| !match need {
            Need::PowerOfTwo => facts.ranks.is_power_of_two(),
            Need::Commutative => facts.commutative,
            Need::Nodes => facts.layout == Layout::Mixed,
            Need::OrderKept => facts.commutative || facts.consecutive,
        })
    }

    /// Whether [`Choice::segment`] has an effect.
    fn segmented(&self) -> bool {
        use Method::*;
        match self.function {
            Function::Bcast | Function::Reduce => matches!(self.method, Chain | Pipeline | Binary | Binomial | Knomial),
            function => function == Function::Allreduce && self.method == Ring,
        }
    }
}

/// An algorithm with its settings. Zero leaves a setting at its default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    /// The algorithm.
    pub algorithm: &'static Algorithm,
    /// The radix of a k-nomial tree, or the number of chains; 4 by default.
    pub fanout: u32,
    /// The partners that a windowed alltoall has at a time; 32 by default.
    pub requests: u32,
    /// The bytes in a segment; by default the message is not cut.
    pub segment: usize,
}

impl Choice {
    /// `algorithm` with default settings.
    pub const fn new(algorithm: &'static Algorithm) -> Self {
        Self { algorithm, fanout: 0, requests: 0, segment: 0 }
    }

    /// The choices worth measuring: every algorithm that can run, whole and in segments of a few sizes.
    pub fn candidates(facts: &Facts) -> Vec<Self> {
        let usable = Algorithm::of(facts.function).filter(|algorithm| algorithm.unmet(facts).is_none());
        let with_segments = |algorithm: &'static Algorithm| {
            let cuts = move |&segment: &usize| segment == 0 || algorithm.segmented() && segment < facts.bytes;
            [0, 16 << 10, 128 << 10]
                .into_iter()
                .filter(cuts)
                .map(move |segment| Self { segment, ..Self::new(algorithm) })
        };
        usable.flat_map(with_segments).collect()
    }

    pub(crate) fn branches(&self) -> usize {
        if self.fanout == 0 { 4 } else { self.fanout as usize }
    }

    pub(crate) fn window(&self) -> usize {
        if self.requests == 0 { 32 } else { self.requests as usize }
    }
}

/// As in a rules file.
impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.algorithm.name())?;
        let settings =
            [("fanout", self.fanout as usize), ("segment", self.segment), ("requests", self.requests as usize)];
        settings.iter().filter(|setting| setting.1 > 0).try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}

macro_rules! algorithms {
    ($($function:ident $lower:literal { $($($number:literal $name:literal)|+ => $method:ident $($need:ident)*,)* })*) => {
        /// Every algorithm.
        pub static ALGORITHMS: &[Algorithm] = &[$($(Algorithm {
            function: Function::$function,
            names: &[$(($name, $number)),+],
            needs: &[$(Need::$need),*],
            method: Method::$method,
        },)*)*];

        /// The parameter that forces each collective's algorithm.
        pub(crate) static FORCED: [(Function, Param<i64>); [$($lower),*].len()] = [$((
            Function::$function,
            Param::new(
                concat!("coll_tuned_", $lower, "_algorithm"),
                0,
                concat!("The algorithm of every ", $lower, " that it can run; with ignore, the rules decide."),
            )
            .choices(&[("ignore", 0), $($(($name, $number),)+)*]),
        ),)*];
    };
}

algorithms! {
    Allgather "allgather" {
        1 "linear" => Composed,
        2 "bruck" | 2 "bruck-k-fanout" | 7 "sparbit" => Bruck,
        3 "recursive_doubling" => RecursiveDoubling PowerOfTwo,
        4 "ring" | 5 "neighbor" => Ring,
        8 "direct-messaging" | 6 "two_proc" => Direct,
        100 "hierarchical" => Hierarchical Nodes,
    }
    Allgatherv "allgatherv" {
        1 "default" => Composed,
        2 "bruck" | 6 "sparbit" => Bruck,
        3 "ring" | 4 "neighbor" => Ring,
        100 "hierarchical" => Hierarchical Nodes,
        101 "direct-messaging" | 5 "two_proc" => Direct,
    }
    Allreduce "allreduce" {
        1 "basic_linear" => Linear,
        2 "nonoverlapping" => Composed,
        3 "recursive_doubling" => RecursiveDoubling,
        4 "ring" | 5 "segmented_ring" => Ring Commutative,
        6 "rabenseifner" => Rabenseifner,
        7 "allgather_reduce" => Direct,
        100 "hierarchical" => Hierarchical Nodes OrderKept,
    }
    Alltoall "alltoall" {
        1 "linear" => Linear,
        2 "pairwise" | 5 "two_proc" => Pairwise,
        3 "modified_bruck" => Bruck,
        4 "linear_sync" => Windowed,
    }
    Alltoallv "alltoallv" {
        1 "basic_linear" => Linear,
        2 "pairwise" => Pairwise,
        101 "linear_sync" => Windowed,
    }
    Alltoallw "alltoallw" {
        102 "basic_linear" => Linear,
        103 "pairwise" => Pairwise,
        101 "linear_sync" => Windowed,
    }
    Barrier "barrier" {
        1 "linear" => Linear,
        2 "double_ring" => Ring,
        4 "bruck" | 3 "recursive_doubling" | 5 "two_proc" => Bruck,
        6 "tree" => Binomial,
        100 "hierarchical" => Hierarchical Nodes,
    }
    Bcast "bcast" {
        1 "basic_linear" => Linear,
        2 "chain" => Chain,
        3 "pipeline" => Pipeline,
        5 "binary_tree" | 4 "split_binary_tree" => Binary,
        6 "binomial" => Binomial,
        7 "knomial" => Knomial,
        8 "scatter_allgather" => Bruck,
        9 "scatter_allgather_ring" => Ring,
        100 "hierarchical" => Hierarchical Nodes,
    }
    Exscan "exscan" {
        1 "linear" => Linear,
        2 "recursive_doubling" => RecursiveDoubling,
    }
    Gather "gather" {
        1 "basic_linear" | 3 "linear_sync" => Linear,
        2 "binomial" => Binomial,
    }
    Reduce "reduce" {
        1 "linear" => Linear,
        2 "chain" => Chain,
        3 "pipeline" => Pipeline,
        4 "binary" | 6 "in-order_binary" => Binary,
        5 "binomial" => Binomial,
        7 "rabenseifner" => Rabenseifner Commutative,
        8 "knomial" => Knomial,
        100 "hierarchical" => Hierarchical Nodes OrderKept,
    }
    ReduceScatter "reduce_scatter" {
        1 "non-overlapping" => Composed,
        2 "recursive_halving" => RecursiveHalving Commutative,
        3 "ring" => Ring Commutative,
        4 "butterfly" => Butterfly,
    }
    ReduceScatterBlock "reduce_scatter_block" {
        1 "basic_linear" => Composed,
        3 "recursive_halving" => RecursiveHalving Commutative,
        4 "butterfly" | 2 "recursive_doubling" => Butterfly,
        101 "ring" => Ring Commutative,
    }
    Scan "scan" {
        1 "linear" => Linear,
        2 "recursive_doubling" => RecursiveDoubling,
    }
    Scatter "scatter" {
        1 "basic_linear" | 3 "linear_nb" => Linear,
        2 "binomial" => Binomial,
    }
}
