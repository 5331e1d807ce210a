//! `rmpi-perf`: benchmarks with the flags, columns and method of OSU's.

mod memory;
mod options;
mod pairs;
mod report;
mod timing;

use clap::Parser;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Parser)]
struct Cli {
    name: String,
    #[command(flatten)]
    options: options::Options,
}

fn main() {
    let cli = Cli::parse();
    rmpi::run(|world| {
        let benchmark = pairs::BENCHMARKS.iter().find(|it| it.name == cli.name).ok_or("no such benchmark")?;
        if let Some(need) = benchmark.objection(world.size()) {
            return Err(format!("{} needs {need}", cli.name).into());
        }
        benchmark.run(world, &cli.options)
    });
}
