//! Finds the stuck ranks that wait only for each other.

use std::collections::{BTreeMap, BTreeSet};

use rmpi_boot::hang::{Goal, Picture};

/// Such a rank gives the others nothing more, whoever it waits for.
pub fn finalizes(picture: &Picture) -> bool {
    picture.waits.iter().all(|wait| wait.goal == Goal::Finalize)
}

/// The largest set of `stuck` ranks none of which needs a rank outside it, ascending, unless they all just finalize.
pub fn find(stuck: &BTreeMap<u32, Picture>) -> Option<Vec<u32>> {
    let (mut knot, mut waiters) = (BTreeSet::new(), BTreeMap::<_, Vec<u32>>::new());
    for (&rank, picture) in stuck {
        if finalizes(picture) || picture.waits.iter().all(|wait| wait.needs.is_some()) {
            knot.insert(rank);
            let runs = picture.waits.iter().flat_map(|wait| &wait.needs).flatten();
            runs.for_each(|run| waiters.entry((run.start, run.end)).or_default().push(rank));
        }
    }
    loop {
        let members = Vec::from_iter(knot.iter().copied());
        let below = |rank| members.partition_point(|&member| member < rank) as u32;
        let open =
            waiters.extract_if(.., |&(start, end), _| below(end).wrapping_sub(below(start)) != end.wrapping_sub(start));
        let mut freed = Vec::from_iter(open.flat_map(|(_, ranks)| ranks));
        if freed.is_empty() {
            return members.iter().any(|rank| !finalizes(&stuck[rank])).then_some(members);
        }
        // A pipeline unravels here, and not by one pass for each of its ranks.
        while let Some(rank) = freed.pop() {
            knot.remove(&rank);
            freed.extend(waiters.remove(&(rank, rank + 1)).into_iter().flatten());
        }
    }
}
