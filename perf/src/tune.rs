//! Measures the algorithms of each collective on this job's ranks, and writes rules where one beats the default.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use rmpi::prelude::*;
use rmpi::tuning::{Algorithm, Choice, Facts, Function, Rule, Rules};

use crate::Result;
use crate::collective::{self, Runnable, Style};
use crate::options::{self, Memory, Sizes};
use crate::report::print;

/// An algorithm gets a rule if it takes at most this share of the default's time. A smaller gain may be noise.
const WORTHWHILE: f64 = 0.9;
/// Each algorithm is timed this often, in turn with the others, and its best time counts.
const TRIALS: u32 = 3;
const FEWEST_CALLS: usize = 3;
const MOST_CALLS: usize = 1000;

#[derive(Args)]
pub struct Tune {
    /// The collectives to tune; by default, all that have a choice of algorithms
    #[arg(value_name = "COLLECTIVE", value_parser = tunable)]
    functions: Vec<Function>,
    /// The rules file to write
    #[arg(short, long, value_name = "FILE", default_value = "rmpi.rules")]
    output: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    /// The message sizes in bytes, doubling from MIN to MAX
    #[arg(short = 'm', long, value_name = "[MIN:]MAX", value_parser = Sizes::parse)]
    message_size: Option<Sizes>,
    /// The milliseconds to spend on one algorithm at one size
    #[arg(short, long, value_name = "MS", default_value_t = 15)]
    time: u32,
}

/// Rules cannot tell the sizes of the other collectives apart, as their ranks share none.
fn is_tunable(function: &Function) -> bool {
    use Function::*;
    Algorithm::of(*function).next().is_some() && !matches!(function, Alltoallv | Alltoallw | Gatherv | Scatterv)
}

fn tunable(word: &str) -> std::result::Result<Function, String> {
    Some(options::function(word)?).filter(is_tunable).ok_or_else(|| "it has no choice of algorithms by size".into())
}

/// The best algorithm at one size.
struct Finding {
    facts: Facts,
    /// `None` if no algorithm is clearly better than the default.
    choice: Option<Choice>,
    gain: f64,
}

impl Tune {
    /// Why the job cannot tune, before it has spent any time. All ranks get the same answer.
    pub fn objection(&self, world: &Comm) -> Result<Option<String>> {
        if world.size() < 2 {
            return Ok(Some("tune needs at least 2 ranks; try `rmpirun -n 2 rmpi-perf tune`".into()));
        }
        let (name, draft) = (self.output.display(), self.draft());
        let look = || match self.output.exists() {
            true if !self.force => Some(format!("{name} exists; pass --force to replace it")),
            true if !self.output.is_file() => Some(format!("{name} is not a plain file")),
            _ => {
                let tried = fs::File::create_new(&draft).and_then(|_| fs::remove_file(&draft));
                tried.err().map(|cause| format!("cannot write {name}: {cause}"))
            }
        };
        Ok(world.broadcast_value((world.rank() == 0).then(look), 0)?)
    }

    /// Where the rules are written first, so that a failure leaves an older file whole.
    fn draft(&self) -> PathBuf {
        self.output.with_added_extension(format!("{}.new", std::process::id()))
    }

    pub fn run(&self, world: &Comm) -> Result<()> {
        let wanted = |function: &Function| self.functions.is_empty() || self.functions.contains(function);
        let functions = Function::ALL.iter().copied().filter(is_tunable).filter(wanted);
        let plan: Vec<_> = functions.map(|it| (it, collective::sizes(it, world.size(), self.message_size))).collect();
        let speaks = world.rank() == 0;
        let target = if speaks { ProgressDrawTarget::stdout_with_hz(4) } else { ProgressDrawTarget::hidden() };
        let bar = ProgressBar::with_draw_target(Some(plan.iter().map(|step| step.1.len() as u64).sum()), target);
        bar.set_style(ProgressStyle::with_template("{bar:40} {percent:>3}% {msg}")?);

        let mut rules = Vec::new();
        for (done, (function, sizes)) in plan.iter().enumerate() {
            let mut findings = Vec::new();
            for &size in sizes {
                bar.set_message(format!("{} of {size} bytes", function.name()));
                findings.push(self.contest(world, *function, size)?);
                bar.inc(1);
            }
            rules.extend(rules_of(&findings));
            if speaks {
                let line = format!("[{:>2}/{}] {}: {}\n", done + 1, plan.len(), function.name(), summary(&findings));
                bar.suspend(|| print(&line))?;
            }
        }
        bar.finish_and_clear();
        if speaks { self.write(&rules) } else { Ok(()) }
    }

    fn contest(&self, world: &Comm, function: Function, size: usize) -> Result<Finding> {
        let mut case = collective::case(world, function, Style::Blocking, size, Memory::Heap)?;
        let facts = case.facts(world)?;
        let choices = Choice::candidates(&facts);
        let forced = choices.iter().map(|&choice| world.with_algorithm(choice)).collect::<rmpi::Result<Vec<_>>>()?;
        let times = self.race(world, &forced.iter().collect::<Vec<_>>(), &mut *case)?;
        let mut finding = Finding { facts, choice: None, gain: 1.0 };
        // The best of many was probably lucky too, so it meets the default in a race of its own.
        if let Some(best) = (0..times.len()).min_by(|&one, &other| times[one].total_cmp(&times[other])) {
            let times = self.race(world, &[&forced[best], world], &mut *case)?;
            if times[0] <= WORTHWHILE * times[1] {
                (finding.choice, finding.gain) = (Some(choices[best]), times[1] / times[0]);
            }
        }
        Ok(finding)
    }

    /// The seconds that a call takes on each of `comms`.
    fn race(&self, world: &Comm, comms: &[&Comm], case: &mut dyn Runnable) -> Result<Vec<f64>> {
        let mut times = comms.iter().map(|comm| time(world, comm, case, FEWEST_CALLS)).collect::<Result<Vec<_>>>()?;
        let trial = f64::from(self.time) / 1e3 / f64::from(TRIALS);
        let calls: Vec<_> =
            times.iter().map(|time| ((trial / time) as usize).clamp(FEWEST_CALLS, MOST_CALLS)).collect();
        times.fill(f64::INFINITY);
        for _ in 0..TRIALS {
            for ((comm, best), &calls) in comms.iter().zip(&mut times).zip(&calls) {
                *best = best.min(time(world, comm, case, calls)?);
            }
        }
        Ok(times)
    }

    fn write(&self, rules: &[Rule]) -> Result<()> {
        let (name, draft) = (self.output.display(), self.draft());
        let written = fs::write(&draft, Rules::write(rules)).and_then(|()| fs::rename(&draft, &self.output));
        written.map_err(|cause| format!("cannot write {name}: {cause}"))?;
        let plural = if rules.len() == 1 { "" } else { "s" };
        print(&format!(
            "Wrote {} rule{plural}. Use with: --mca coll_tuned_dynamic_rules_filename {name}\n",
            rules.len()
        ))
    }
}

/// The slowest rank's median seconds for a call on `comm`, the same on all ranks.
fn time(world: &Comm, comm: &Comm, case: &mut dyn Runnable, calls: usize) -> Result<f64> {
    let once = |_| {
        world.barrier()?;
        let start = Instant::now();
        case.run(comm).map(|()| start.elapsed())
    };
    let mut times = (0..calls).map(once).collect::<rmpi::Result<Vec<_>>>()?;
    Ok(world.all_reduce_one(times.select_nth_unstable(calls / 2).1.as_secs_f64(), Max)?)
}

/// A rule for each run of sizes with the same winner. A finding holds up to twice its size, and no further.
fn rules_of(findings: &[Finding]) -> impl Iterator<Item = Rule> {
    findings.chunk_by(|one, next| one.choice == next.choice).filter(|run| run[0].choice.is_some()).map(|run| {
        let (Finding { facts, choice, .. }, last) = (&run[0], run[run.len() - 1].facts.bytes);
        let (ranks, bytes) = (facts.ranks..=facts.ranks, facts.bytes..=(2 * last).saturating_sub(1));
        Rule { function: facts.function, ranks, layout: Some(facts.layout), bytes, choice: *choice, line: 0 }
    })
}

fn summary(findings: &[Finding]) -> String {
    let gain = findings.iter().map(|finding| finding.gain).fold(1.0, f64::max);
    match findings.iter().filter(|finding| finding.choice.is_some()).count() {
        0 => "the default is as good as any".into(),
        won => format!("up to {gain:.1} times as fast as the default, at {won} of {} sizes", findings.len()),
    }
}

#[cfg(test)]
mod tests {
    use rmpi::tuning::Layout;

    use super::*;

    #[test]
    fn rules_cover_only_the_sizes_that_were_won() {
        let (function, layout) = (Function::Bcast, Layout::SingleNode);
        let finding = |(bytes, name)| Finding {
            facts: Facts { function, ranks: 4, layout, consecutive: true, bytes, unit: 1, commutative: true },
            choice: Algorithm::find(function, name).map(Choice::new),
            gain: 2.0,
        };
        let findings = [(1, ""), (2, "binomial"), (4, "binomial"), (8, "chain"), (16, "")].map(finding);
        let text = Rules::write(&rules_of(&findings).collect::<Vec<_>>());
        let read = Rules::parse("tuned", &text).unwrap();
        let brief = |rule: &Rule| (rule.ranks.clone(), rule.bytes.clone(), rule.choice.unwrap().algorithm.name());
        let rules: Vec<_> = read.of(function).iter().map(brief).collect();
        assert_eq!(rules, [(4..=4, 2..=7, "binomial"), (4..=4, 8..=15, "chain")]);
    }
}
