//! How two groups that may never have met become an intercommunicator, given a line between their leaders.

use std::sync::Arc;

use bytemuck::Zeroable;
use rmpi_base::{Class, Error, Rank, Result, bail};

use super::directory::{Card, introduce, watch_jobs};
use crate::comm::{Comm, Context, Scaffold};
use crate::errors::ErrhandlerSlot;

/// The outcome of `work` on the `leader`, on every member.
pub(super) fn share(scaffold: &Scaffold, leader: Rank, work: impl FnOnce() -> Result<Vec<u32>>) -> Result<Vec<u32>> {
    let own = (scaffold.0.rank() == leader).then(|| match work() {
        Ok(words) => [words, vec![u32::MAX]].concat(),
        Err(failure) => failure.to_string().chars().map(u32::from).chain([failure.class() as u32]).collect(),
    });
    let mut words = scaffold.spread(leader, own.unwrap_or_default())?;
    match words.pop().and_then(|class| Class::ALL.get(class as usize)) {
        Some(&class) => Err(Error::new(class, String::from_iter(words.into_iter().filter_map(char::from_u32)))),
        None => Ok(words),
    }
}

/// Terms are a context and the cards of a group.
fn read_terms(words: &[u32]) -> Option<(Context, Vec<Card>)> {
    let (&context, cards) = words.split_first_chunk()?;
    let cards = bytemuck::cast_slice(cards).chunks(size_of::<Card>()).map(bytemuck::try_pod_read_unaligned);
    Some((Context::from_words(context), cards.collect::<Result<Vec<_>, _>>().ok().filter(|cards| !cards.is_empty())?))
}

/// Makes an intercommunicator between the members of `scaffold` and those of another. Only the `leader` runs `talk`,
/// which gives words to the other leader and returns that one's. If it fails, all members do.
pub(crate) fn acquaint(
    (scaffold, leader): (&Scaffold, Rank),
    errhandler: ErrhandlerSlot,
    mut talk: impl FnMut(&[u32]) -> Result<Vec<u32>>,
) -> Result<Arc<Comm>> {
    let mut round = |network| {
        let own = Card::own(network);
        let mut cards = scaffold.0.allgather_values(&[own.clone().unwrap_or(Card::zeroed())])?;
        let terms = share(scaffold, leader, || {
            let proposal = Context::unique(scaffold.0.own_peer()).words();
            let mut terms = talk(&[&proposal, bytemuck::cast_slice(&cards)].concat())?;
            terms.first_chunk_mut().into_iter().for_each(|context| *context = proposal.min(*context));
            Ok(terms)
        })?;
        let Some((context, remote)) = read_terms(&terms) else {
            bail!(Other, "the other side did not make the matching call");
        };
        own?;
        cards.extend(remote);
        if !cards.iter().all(Card::is_valid) {
            bail!(Other, "another process could not listen for other jobs");
        }
        Ok((context, cards))
    };
    // Both sides see all cards, so they agree on whether a second round has to bring network addresses.
    let (mut context, mut cards) = round(false)?;
    if cards.iter().any(|card| card.address.host != cards[0].address.host) {
        (context, cards) = round(true)?;
    }
    let (local, remote) = cards.split_at(scaffold.0.size() as usize);
    introduce(local)?;
    let comm = Comm::between(context, scaffold.0.group(), introduce(remote)?, errhandler)?;
    // Nobody may end before its watchers have called.
    watch_jobs(&cards)?;
    comm.barrier()?;
    Ok(comm)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_are_a_context_and_whole_cards() {
        let (mut random, per_card) = (fastrand::Rng::with_seed(1), size_of::<Card>() / 4);
        for len in 0..400usize {
            let words = Vec::from_iter((0..len).map(|_| random.u32(..)));
            let expected = (len > 2 && (len - 2).is_multiple_of(per_card)).then_some(len / per_card);
            assert_eq!(read_terms(&words).map(|(_, cards)| cards.len()), expected);
        }
    }
}
