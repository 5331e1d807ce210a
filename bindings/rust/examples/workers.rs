//! Rank 0 hands out numbers to factor, each to whichever worker asks next.

use std::collections::BTreeMap;

use rmpi::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
enum Report {
    Ready,
    Factored { number: u64, factors: Vec<u64> },
}

fn factor(mut number: u64) -> Vec<u64> {
    let mut factors = Vec::new();
    while number > 1 {
        let least = (2..=number.isqrt()).find(|&divisor| number.is_multiple_of(divisor)).unwrap_or(number);
        factors.push(least);
        number /= least;
    }
    factors
}

/// The factors of all `numbers`, on rank 0.
fn factor_all(world: &Comm, mut numbers: impl Iterator<Item = u64>) -> rmpi::Result<BTreeMap<u64, Vec<u64>>> {
    let mut found = BTreeMap::new();
    if world.rank() > 0 {
        world.send_value(&Report::Ready, 0, 0)?;
        while let (Some(number), _) = world.recv_value(0, 0)? {
            world.send_value(&Report::Factored { number, factors: factor(number) }, 0, 0)?;
        }
        return Ok(found);
    }
    let mut workers = world.size() - 1;
    while workers > 0 {
        let (report, status) = world.recv_value(Source::Any, 0)?;
        if let Report::Factored { number, factors } = report {
            found.insert(number, factors);
        }
        let next = numbers.next();
        world.send_value(&next, status.source, 0)?;
        workers -= usize::from(next.is_none());
    }
    // Something is left only if there were no workers.
    found.extend(numbers.map(|number| (number, factor(number))));
    Ok(found)
}

fn main() {
    rmpi::run(|world| {
        for (number, factors) in factor_all(world, (1..=12).map(|step| (1 << 40) + step))? {
            println!("{number}: {factors:?}");
        }
        Ok(())
    });
}

#[rmpi::test(ranks = [1, 4])]
fn every_number_is_factored_once(world: &Comm) -> rmpi::Result<()> {
    let found = factor_all(world, 2..500)?;
    if world.rank() == 0 {
        assert_eq!(found[&360], [2, 2, 2, 3, 3, 5]);
        assert!(found.values().map(|factors| factors.iter().product::<u64>()).eq(2..500));
    }
    Ok(())
}
