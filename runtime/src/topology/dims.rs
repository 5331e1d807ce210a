//! The most even factorisation of a number of processes.

use rmpi_base::{Result, bail};

/// Fills the zeros of `dims`, in descending order, so that the product of all is `nodes`. The filled ones have the
/// least difference between the largest and the smallest; among such, the smallest are as large as can be.
pub fn balance(nodes: i32, dims: &mut [i32]) -> Result<()> {
    if nodes <= 0 {
        bail!(Arg, "argument nnodes: {nodes} is not positive");
    }
    let mut rest = nodes;
    for (at, &size) in dims.iter().enumerate().filter(|given| *given.1 != 0) {
        if size < 0 {
            bail!(Dims, "argument dims: element {at}: {size} is negative");
        } else if rest % size != 0 {
            bail!(Dims, "argument dims: element {at}: with {size}, the given sizes do not divide {nodes} processes");
        }
        rest /= size;
    }
    let free = dims.iter().filter(|&&size| size == 0).count();
    if free == 0 && rest != 1 {
        bail!(Dims, "argument dims: the given sizes make {} processes, not {nodes}", nodes / rest);
    }
    let mut factors = Search::run(rest as u32, free).into_iter();
    dims.iter_mut().filter(|size| **size == 0).for_each(|size| *size = factors.next().unwrap_or(1) as i32);
    Ok(())
}

/// A walk over the descending factorisations in lexical order, which skips those that are less even than the best so far.
struct Search {
    /// In ascending order, each as often as it divides the number.
    primes: Vec<u32>,
    /// In ascending order.
    divisors: Vec<u32>,
    chosen: Vec<u32>,
    best: Vec<u32>,
    best_spread: u32,
}

impl Search {
    /// The best `count` factors of `number`. Trailing ones may be left out.
    fn run(number: u32, count: usize) -> Vec<u32> {
        let primes = prime_factors(number);
        if count >= primes.len() {
            return primes.into_iter().rev().collect();
        }
        let mut divisors = vec![1];
        for equal in primes.chunk_by(u32::eq) {
            let powers = (0..=equal.len() as u32).map(|exponent| equal[0].pow(exponent));
            divisors = powers.flat_map(|power| divisors.iter().map(move |divisor| divisor * power)).collect();
        }
        divisors.sort_unstable();
        let mut search = Self { primes, divisors, chosen: Vec::new(), best: Vec::new(), best_spread: u32::MAX };
        search.extend(number, count as u32);
        search.best
    }

    /// Tries the ways to split `rest` into `count` further factors.
    fn extend(&mut self, rest: u32, count: u32) {
        if count == 0 {
            let spread = self.chosen[0] - self.chosen[self.chosen.len() - 1];
            if spread.cmp(&self.best_spread).then(self.best.iter().rev().cmp(self.chosen.iter().rev())).is_lt() {
                (self.best_spread, self.best) = (spread, self.chosen.clone());
            }
            return;
        }
        let largest_prime = self.primes.iter().rfind(|&&prime| rest.is_multiple_of(prime)).copied().unwrap_or(1);
        let too_small = |&factor: &u32| factor < largest_prime || factor.saturating_pow(count) < rest;
        for at in self.divisors.partition_point(too_small)..self.divisors.len() {
            let factor = self.divisors[at];
            // To match the best, every factor must reach this floor.
            let floor = self.chosen.first().unwrap_or(&factor).saturating_sub(self.best_spread).max(1);
            let too_large = floor.saturating_pow(count - 1).saturating_mul(factor) > rest;
            if too_large || self.chosen.last().is_some_and(|&last| factor > last) {
                break;
            }
            if factor >= floor && rest.is_multiple_of(factor) {
                self.chosen.push(factor);
                self.extend(rest / factor, count - 1);
                self.chosen.pop();
            }
        }
    }
}

fn prime_factors(mut number: u32) -> Vec<u32> {
    let (mut primes, mut candidate) = (Vec::new(), 2);
    while candidate * candidate <= number {
        if number.is_multiple_of(candidate) {
            primes.push(candidate);
            number /= candidate;
        } else {
            candidate += 1;
        }
    }
    primes.extend((number > 1).then_some(number));
    primes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn factorisations(number: i32, count: usize, most: i32) -> Vec<Vec<i32>> {
        if count == 0 {
            return Vec::from_iter((number == 1).then(Vec::new));
        }
        let with = |first| {
            factorisations(number / first, count - 1, first).into_iter().map(move |rest| [vec![first], rest].concat())
        };
        (1..=most.min(number)).filter(|first| number % first == 0).flat_map(with).collect()
    }

    fn balanced(nodes: i32, count: usize) -> Vec<i32> {
        let mut dims = vec![0; count];
        balance(nodes, &mut dims).unwrap();
        dims
    }

    #[test]
    fn equals_the_best_of_all_factorisations() {
        for (nodes, count) in (1..=1500).flat_map(|nodes| (1..=6).map(move |count| (nodes, count))) {
            let evenness =
                |dims: &Vec<i32>| (dims[count - 1] - dims[0], dims.iter().rev().copied().collect::<Vec<_>>());
            let best = factorisations(nodes, count, nodes).into_iter().max_by_key(evenness);
            assert_eq!(Some(balanced(nodes, count)), best);
        }
    }

    #[test]
    fn takes_the_largest_numbers() {
        for nodes in [i32::MAX, 1 << 30, 2_095_133_040, 1_396_755_360, 1_816_214_400, 1_019_215_872] {
            for count in (1..33).chain([100_000]) {
                let dims = balanced(nodes, count);
                assert!(dims.iter().product::<i32>() == nodes && dims.iter().rev().is_sorted());
            }
        }
    }
}
