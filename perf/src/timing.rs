//! Times over all ranks.

use rmpi::prelude::*;

use crate::Result;
use crate::options::Options;
use crate::report::ITERATIONS;

/// The mean, least and greatest of one figure of each rank.
pub struct Spread {
    pub mean: f64,
    pub least: f64,
    pub most: f64,
}

impl Spread {
    pub fn of(world: &Comm, figure: f64) -> Result<Self> {
        Ok(Self {
            mean: world.all_reduce_one(figure, Sum)? / world.size() as f64,
            least: world.all_reduce_one(figure, Min)?,
            most: world.all_reduce_one(figure, Max)?,
        })
    }

    /// The headings of what `-f` adds to a latency.
    pub fn headings(options: &Options) -> &'static [&'static str] {
        if options.full { &["Min Latency(us)", "Max Latency(us)", ITERATIONS] } else { &[] }
    }

    /// The values under those headings.
    pub fn extras(&self, options: &Options, iterations: u32) -> Vec<f64> {
        if options.full { vec![self.least, self.most, iterations.into()] } else { Vec::new() }
    }
}
