//! Scalable collectives, chosen by message size and communicator shape.
//!
//! [`ALGORITHMS`] declares each algorithm with its preconditions. A call gets the forced choice, else the first of the
//! user's [`Rules`] that fits, else the first built-in rule that does; a choice whose preconditions fail is passed
//! over. Decisions depend on [`Facts`] alone, so communicators hold no state. This crate calls the frameworks, and
//! coll-basic for the linear algorithms, and keeps the invariants of [`rmpi_coll`].

mod algorithms;
mod params;
mod rules;
mod table;

use std::collections::HashSet;
use std::fmt::Write;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use rmpi_base::Result;
use rmpi_coll::{Call, Complete, Function, Peers, Team};
use rmpi_coll_basic::{Basic, inter};
use rmpi_mca::Settings;

pub use params::{COMPONENT, UNUSED_PARAMS};
pub use rules::{Rule, Rules};
pub use table::{ALGORITHMS, Algorithm, Choice, Facts, Need};

/// The module of every communicator. The `Default` has the built-in rules only.
#[derive(Clone, Default)]
pub struct Tuned {
    forced: Vec<Choice>,
    rules: Option<Arc<Rules>>,
    reporter: Option<Arc<Reporter>>,
}

/// Says each decision once.
struct Reporter {
    print: Box<dyn Fn(&str) + Send + Sync>,
    said: Mutex<HashSet<(Function, usize, String)>>,
}

/// Where a choice came from.
#[derive(Clone, Copy)]
enum Reason<'a> {
    Forced,
    Rule(&'a Rules, &'a Rule),
}

impl Tuned {
    /// The module as the parameters describe it; reads the rules file. Verbose reports go to `print`.
    pub fn new(settings: &Settings, print: impl Fn(&str) + Send + Sync + 'static) -> Result<Self> {
        let mut tuned = Self { forced: params::reproducible(settings).collect(), ..Self::default() };
        if settings.get(&params::DYNAMIC) {
            tuned.forced.extend(params::forced(settings));
            let path = settings.get(&params::RULES_FILE);
            if !path.is_empty() {
                tuned.rules = Some(Arc::new(Rules::read(Path::new(&path))?));
            }
        }
        if settings.get(&params::VERBOSE) > 0 || settings.verbosity("coll") > 0 {
            tuned.reporter = Some(Arc::new(Reporter { print: Box::new(print), said: Mutex::default() }));
        }
        Ok(tuned)
    }

    /// The same module, with `choice` for every call of its collective that it can run.
    pub fn forcing(mut self, choice: Choice) -> Self {
        self.forced.insert(0, choice);
        self
    }

    /// The choice for a call; `None` if its collective has no algorithm but coll-basic's.
    #[inline]
    pub fn decide(&self, facts: &Facts) -> Option<Choice> {
        self.search(facts, |choice, _| choice.algorithm.unmet(facts).is_none())
    }

    /// Whether the user has forced an algorithm for the call, or has given a rule that applies to it.
    #[inline]
    pub fn is_overridden<T: Team>(&self, peers: Peers<'_, T>, call: &Call) -> bool {
        self.has_overrides() && self.overrides(&Facts::of(peers, call))
    }

    /// Whether the user has forced any algorithm or given any rules.
    #[inline]
    pub fn has_overrides(&self) -> bool {
        !self.forced.is_empty() || self.rules.is_some()
    }

    fn overrides(&self, facts: &Facts) -> bool {
        let built_in =
            |reason: Reason| matches!(reason, Reason::Rule(rules, _) if std::ptr::eq(rules, Rules::built_in()));
        self.search(facts, |choice, reason| !built_in(reason) && choice.algorithm.unmet(facts).is_none()).is_some()
    }

    /// Whether the call runs in two levels, so that [`Tuned::run_in_levels`] can take it.
    pub fn has_levels<T: Team>(&self, peers: Peers<'_, T>, call: &Call) -> bool {
        self.decide(&Facts::of(peers, call))
            .is_some_and(|choice| matches!(choice.algorithm.method, table::Method::Hierarchical))
    }

    /// Runs a call that [has levels](Tuned::has_levels), with `near` for its steps within a node.
    pub async fn run_in_levels<T: Team>(&self, near: &impl Complete, peers: Peers<'_, T>, call: &Call) -> Result<()> {
        algorithms::hierarchical::run(near, self, peers, call).await
    }

    /// The choice for a call and the reasons for it, in words.
    pub fn explain(&self, facts: &Facts) -> String {
        let mut text = String::new();
        let found = self.search(facts, |choice, reason| {
            let unmet = choice.algorithm.unmet(facts);
            let reason = match reason {
                Reason::Forced => "forced".to_owned(),
                Reason::Rule(rules, rule) => format!("{}, line {}", rules.name(), rule.line),
            };
            let _ = match unmet {
                Some(need) => write!(text, "not {choice} ({reason}), which needs {need}; "),
                None => write!(text, "{choice} ({reason})"),
            };
            unmet.is_none()
        });
        if found.is_some() { text } else { "coll-basic's algorithm, the only one".to_owned() }
    }

    /// The first choice, from the strongest source down, that `accept` takes.
    #[inline]
    fn search(&self, facts: &Facts, mut accept: impl FnMut(Choice, Reason) -> bool) -> Option<Choice> {
        let forced = self.forced.iter().find(|choice| choice.algorithm.function == facts.function);
        if forced.is_some_and(|&choice| accept(choice, Reason::Forced)) {
            return forced.copied();
        }
        self.rules.as_deref().into_iter().chain([Rules::built_in()]).find_map(|rules| {
            let choices = rules.matching(facts).map_while(|rule| Some((rule.choice?, rule)));
            choices.into_iter().find(|&(choice, rule)| accept(choice, Reason::Rule(rules, rule))).map(|found| found.0)
        })
    }

    #[cold]
    fn report(&self, reporter: &Reporter, facts: &Facts) {
        let why = self.explain(facts);
        let line = format!("{} of {} bytes on {} ranks: {why}", facts.function.name(), facts.bytes, facts.ranks);
        if reporter.said.lock().unwrap_or_else(PoisonError::into_inner).insert((facts.function, facts.ranks, why)) {
            (reporter.print)(&line);
        }
    }
}

impl Complete for Tuned {
    async fn run<T: Team>(&self, peers: Peers<'_, T>, call: &Call) -> Result<()> {
        if peers.is_inter() {
            return Box::pin(inter::run(self, peers, call)).await;
        }
        // The algorithms may count on a second rank.
        let choice = if peers.size() == 1 {
            None
        } else {
            let facts = Facts::of(peers, call);
            if let Some(reporter) = self.reporter.as_deref().filter(|_| peers.rank() == 0) {
                self.report(reporter, &facts);
            }
            self.decide(&facts)
        };
        match choice {
            Some(choice) => algorithms::run(self, peers, call, choice).await,
            None => Basic.run(peers, call).await,
        }
    }
}
