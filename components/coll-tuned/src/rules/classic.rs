//! Open MPI's classic format: counted lists of numbers, in which the nearest entry at or below a size applies.

use std::collections::VecDeque;

use rmpi_coll::Function;

use super::{Fault, Rule, choice, lines, tune};

struct Words<'a> {
    rest: VecDeque<(usize, &'a str)>,
    /// The line of the word taken last.
    line: usize,
}

impl<'a> Words<'a> {
    fn word(&mut self, what: &str) -> Result<&'a str, Fault> {
        let word;
        (self.line, word) =
            self.rest.pop_front().ok_or((self.line, format!("the file ends where {what} should be")))?;
        Ok(word)
    }

    /// As C reads it, with `0x` or `0` in front for another base.
    fn number(&mut self, what: &str) -> Result<usize, Fault> {
        let word = self.word(what)?;
        let number = match word.to_ascii_lowercase().strip_prefix("0x") {
            Some(digits) => usize::from_str_radix(digits, 16),
            None => usize::from_str_radix(word, if word.starts_with('0') { 8 } else { 10 }),
        };
        number.map_err(|_| (self.line, format!("expected {what}, a whole number, but found {word:?}")))
    }

    /// A number above the one before it.
    fn threshold(&mut self, what: &str, before: &mut Option<usize>) -> Result<usize, Fault> {
        let number = self.number(what)?;
        match before.replace(number) {
            Some(before) if before >= number => {
                Err((self.line, format!("sizes must ascend: {number} follows {before}")))
            }
            _ => Ok(number),
        }
    }
}

pub(super) fn parse(text: &str) -> Result<Vec<Rule>, Fault> {
    let rest = lines(text).flat_map(|(line, text)| text.split_whitespace().map(move |word| (line, word))).collect();
    let mut words = Words { rest, line: 1 };
    let mut has_requests = false;
    if let Some((line, word)) = words.rest.front().map(|&(line, word)| (line, word.to_ascii_lowercase()))
        && let Some(version) = word.strip_prefix("rule-file-version-")
    {
        if !["1", "2"].contains(&version) {
            return Err((line, format!("the classic format has versions 1 and 2, not {version}")));
        }
        has_requests = version == "2";
        words.word("the version")?;
    }
    let mut rules = Vec::new();
    for _ in 0..words.number("\"rmpi-rules 1\", a JSON object, or the number of collectives")? {
        let id = words.number("a collective's number")?;
        let &function = Function::ALL.get(id).ok_or((words.line, format!("no collective has the number {id}")))?;
        let mut last_ranks = None;
        for _ in 0..words.number("the number of communicator sizes")? {
            let ranks = words.threshold("a communicator size", &mut last_ranks)?..=usize::MAX;
            let rest = Rule { function, ranks, layout: None, bytes: 0..=usize::MAX, choice: None, line: words.line };
            rules.push(rest.clone());
            let mut last_bytes = None;
            for _ in 0..words.number("the number of message sizes")? {
                let bytes = words.threshold("a message size", &mut last_bytes)?..=usize::MAX;
                let algorithm = choice(function, words.word("an algorithm")?).map_err(|cause| (words.line, cause))?;
                let (line, fanout, segment) = (words.line, words.number("a fan-out")?, words.number("a segment size")?);
                let more = has_requests && words.rest.front().is_some_and(|next| next.0 == words.line);
                let requests = if more { words.number("a request limit")? } else { 0 };
                rules.push(Rule { bytes, choice: tune(algorithm, fanout, segment, requests), line, ..rest.clone() });
            }
        }
    }
    if let Some((line, word)) = words.rest.front() {
        return Err((*line, format!("{word:?} follows the last rule: a count above it is too small")));
    }
    // With the largest thresholds first, the first rule that fits is the nearest.
    rules.reverse();
    Ok(rules)
}
