//! A collective access: the ranks compare their ranges, then each goes ahead alone or all aggregate.

use bytemuck::{Pod, Zeroable};
use rmpi_base::Result;

use super::access::Access;
use super::hints::Policy;
use super::together::{agree, allgather};
use super::two_phase::Windows;
use super::{Direction, File};
use crate::request::Status;
use crate::sync::lock;

/// Within a node, pieces of this size cost less to read or write where they are than to pass on.
const LARGE_PIECE: usize = 32 << 10;
/// Within a node, ranks may read this much in vain, together, before passing data on is quicker.
const SLIGHT_WASTE: usize = 256 << 10;
/// The least that an aggregator is given, unless the hints ask for less.
const LEAST_WINDOW: usize = 64 << 10;

/// What a rank is about to access, and its hints. Those of rank 0 count.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Claim {
    low: usize,
    high: usize,
    bytes: usize,
    /// The mean size of its first runs.
    piece: usize,
    /// Whether it cannot take part in an exchange.
    alone: usize,
    policy: usize,
    window: usize,
    aggregators: usize,
}

impl File {
    /// The caller has the turn. A rank whose `access` was refused takes part with no data.
    pub(super) async fn collectively(&self, direction: Direction, access: Result<Access>) -> Result<Status> {
        let claims = allgather(&self.comm, self.claim(direction, access.as_ref().ok())).await?;
        let windows = plan(claims, direction, self.comm.nodes().is_none());
        let moved = match (&windows, &access) {
            (Some(windows), _) => self.in_two_phases(direction, access.as_ref().ok(), windows).await,
            (None, Ok(access)) => self.independently(direction, access),
            (None, Err(_)) => Ok(0),
        };
        let status = access.and_then(|access| access.finish(moved?));
        // A rank that has read alone has nothing to learn from the others.
        if direction == Direction::Read && windows.is_none() { status } else { agree(&self.comm, status, None).await }
    }

    fn claim(&self, direction: Direction, access: Option<&Access>) -> Claim {
        let hints = *lock(&self.hints);
        let (policy, window, aggregators) = (hints.policy(direction) as usize, hints.window, hints.aggregators);
        let nothing = Claim { policy, window, aggregators, ..Claim::zeroed() };
        let Some(Access { view, indices, .. }) = access.filter(|access| !access.indices.is_empty()) else {
            return nothing;
        };
        let (span, sample) = (view.map.span(indices), view.map.sample(indices.clone()));
        let alone = usize::from(self.is_atomic() || !view.map.ascends(indices));
        Claim {
            low: span.start,
            high: span.end,
            bytes: indices.len(),
            piece: sample.bytes / sample.runs,
            alone,
            ..nothing
        }
    }
}

/// How the file is shared out among aggregators, or `None` if each rank does better alone.
fn plan(mut claims: Vec<Claim>, direction: Direction, one_node: bool) -> Option<Windows> {
    let Claim { policy, window, aggregators, .. } = claims[0];
    claims.retain(|claim| claim.bytes > 0);
    claims.sort_unstable_by_key(|claim| claim.low);
    let (low, high) = (claims.first()?.low, claims.iter().map(|claim| claim.high).max()?);
    let total = |measure: fn(&Claim) -> usize| claims.iter().map(measure).fold(0, usize::saturating_add);
    let (bytes, spans) = (total(|claim| claim.bytes), total(|claim| claim.high - claim.low));

    let interleaved = claims.array_windows().any(|[one, next]| next.low < one.high);
    let coarse = claims.iter().all(|claim| claim.piece >= if one_node { LARGE_PIECE } else { window });
    let sieves_well =
        direction == Direction::Read && one_node && spans.saturating_sub(bytes) <= bytes.max(SLIGHT_WASTE);
    let wanted = policy == Policy::Always as usize
        || (policy == Policy::Automatic as usize && interleaved && !coarse && !sieves_well);
    (wanted && total(|claim| claim.alone) == 0).then(|| {
        let len = (high - low).div_ceil(aggregators).next_multiple_of(LEAST_WINDOW).min(window);
        Windows { first: low - low % len, len, aggregators, budget: window }
    })
}
