//! `rmpi-perf`: benchmarks with the flags, columns and method of OSU's, and the tools around them.
//!
//! It communicates through crate `rmpi` alone, so it measures what a program gets. Only rank 0 prints, and data is
//! written and checked outside the timed parts.

mod catalog;
mod chart;
mod collective;
mod files;
mod memory;
mod one_sided;
mod options;
mod pairs;
mod report;
mod simulate;
mod timing;
mod tune;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use rmpi::Comm;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The exit status after a mistake in the command.
const MISUSED: u8 = 2;

/// Measures MPI operations: rmpirun -n 2 rmpi-perf latency
#[derive(Parser)]
#[command(version, arg_required_else_help = true, args_conflicts_with_subcommands = true)]
#[command(subcommand_negates_reqs = true)]
struct Cli {
    /// latency, bw, bibw, mbw_mr, multi_lat, put_latency, a collective such as allreduce, iallreduce or allreduce_persistent, or all
    #[arg(value_name = "BENCHMARK", required = true)]
    names: Vec<String>,
    #[command(flatten)]
    options: options::Options,
    #[command(subcommand)]
    tool: Option<Tool>,
}

#[derive(Subcommand)]
enum Tool {
    /// Name every benchmark
    List,
    /// Measure the algorithms of collectives, and write rules that choose the fastest
    Tune(tune::Tune),
    /// Predict what a collective would cost at a given number of ranks, on a simulated network
    Simulate(simulate::Simulate),
    /// Draw the output of --json, of one run or of several side by side, as SVG
    Chart(chart::Chart),
    /// Write the man pages and shell completions below a folder
    #[command(hide = true)]
    Pages { share: PathBuf },
}

/// Says once what is wrong with the command, which all ranks have found alike.
fn refuse(world: &Comm, cause: impl std::fmt::Display) -> u8 {
    if world.rank() == 0 {
        eprintln!("rmpi-perf: {cause}");
    }
    MISUSED
}

/// Runs a tool that needs no other rank.
fn alone(world: &Comm, tool: impl FnOnce() -> Result<()>) -> u8 {
    if world.rank() == 0 { tool().map_or_else(|cause| refuse(world, cause), |()| 0) } else { 0 }
}

fn run(world: &Comm) -> Result<u8> {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(answer) => {
            alone(world, || Ok(answer.print()?));
            return Ok(if answer.use_stderr() { MISUSED } else { 0 });
        }
    };
    Ok(match cli.tool {
        Some(Tool::List) => alone(world, || report::print(&catalog::list())),
        Some(Tool::Simulate(simulate)) => alone(world, || simulate.run()),
        Some(Tool::Chart(chart)) => alone(world, || chart.run()),
        Some(Tool::Pages { share }) => alone(world, || Ok(rmpi_pages::write(Cli::command(), &share)?)),
        Some(Tool::Tune(tune)) => match tune.objection(world)? {
            Some(cause) => refuse(world, cause),
            None => tune.run(world).map(|()| 0)?,
        },
        None => match catalog::select(&cli.names, world.size()) {
            Ok(benchmarks) => benchmarks.iter().try_for_each(|it| it.run(world, &cli.options)).map(|()| 0)?,
            Err(cause) => refuse(world, cause),
        },
    })
}

fn main() -> ExitCode {
    rmpi::run(run).into()
}
