//! Sample sort: the ranks agree on splitters, send each key to the rank whose range holds it, and sort what arrives.

use rmpi::prelude::*;

/// Returns this rank's part of all keys. Every key of a rank is at most every key of the next.
fn sort(world: &Comm, mut keys: Vec<u64>) -> rmpi::Result<Vec<u64>> {
    let ranks = world.size();
    keys.sort_unstable();
    let own: Vec<u64> = keys.iter().copied().step_by(keys.len().div_ceil(ranks).max(1)).collect();
    let mut samples = world.all_gather_values(&own)?.concat();
    samples.sort_unstable();

    let start = |rank: usize| match samples.get(rank * samples.len() / ranks) {
        Some(splitter) => keys.partition_point(|key| key < splitter),
        None => keys.len(),
    };
    let send_counts: Vec<_> = (0..ranks).map(|rank| start(rank + 1) - start(rank)).collect();
    let mut recv_counts = vec![0; ranks];
    world.all_to_all(&send_counts, &mut recv_counts)?;

    let mut arrived = vec![0; recv_counts.iter().sum()];
    world.all_to_all_v(&keys, &send_counts, &mut arrived, &recv_counts)?;
    arrived.sort();
    Ok(arrived)
}

fn random_keys(seed: usize, count: usize) -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    (0..count).map(|_| random.u64(..1_000_000)).collect()
}

fn main() {
    rmpi::run(|world| {
        let part = sort(world, random_keys(world.rank(), 100_000))?;
        if let (Some(first), Some(last)) = (part.first(), part.last()) {
            println!("rank {} holds {} keys, from {first} to {last}", world.rank(), part.len());
        }
        Ok(())
    });
}

#[rmpi::test(ranks = [1, 4])]
fn the_parts_in_rank_order_are_sorted(world: &Comm) -> rmpi::Result<()> {
    let keys_of = |rank| random_keys(rank, 5000 * rank);
    let mut expected: Vec<_> = (0..world.size()).flat_map(keys_of).collect();
    expected.sort_unstable();
    assert_eq!(world.all_gather_values(&sort(world, keys_of(world.rank()))?)?.concat(), expected);
    Ok(())
}
