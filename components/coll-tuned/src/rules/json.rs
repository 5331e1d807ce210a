//! Open MPI's JSON format. Values stay slices of the text until they are needed, so each knows its line.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde_json::value::RawValue;

use super::{Fault, Rule, bounds, choice, function, layout, tune};

struct Document<'a> {
    text: &'a str,
    newlines: Vec<usize>,
}

/// An object's members, by lower-case key.
struct Object<'a> {
    line: usize,
    members: BTreeMap<String, &'a RawValue>,
}

impl<'a> Document<'a> {
    fn line(&self, value: &RawValue) -> usize {
        let offset = value.get().as_ptr().addr() - self.text.as_ptr().addr();
        1 + self.newlines.partition_point(|&newline| newline < offset)
    }

    /// An object with no keys but these; with none given, any.
    fn object(&self, value: &'a RawValue, keys: &[&str]) -> Result<Object<'a>, Fault> {
        let line = self.line(value);
        let members: BTreeMap<String, &RawValue> =
            serde_json::from_str(value.get()).map_err(|_| (line, "expected an object, in { }".to_owned()))?;
        let members: BTreeMap<_, _> = members.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect();
        match members.iter().find(|(key, _)| !keys.is_empty() && !keys.contains(&key.as_str())) {
            Some((key, value)) => Err((self.line(value), format!("unknown key {key:?}: expected {}", keys.join(", ")))),
            None => Ok(Object { line, members }),
        }
    }

    fn array(&self, value: &'a RawValue) -> Result<Vec<&'a RawValue>, Fault> {
        serde_json::from_str(value.get()).map_err(|_| (self.line(value), "expected a list, in [ ]".to_owned()))
    }

    /// Reads a member that is a string or a number, and is `default` if absent.
    fn scalar<T>(
        &self,
        object: &Object,
        key: &str,
        default: &str,
        read: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T, Fault> {
        let member = object.members.get(key);
        let word = member.map_or(default, |value| value.get().trim_matches('"'));
        read(word).map_err(|cause| (member.map_or(object.line, |value| self.line(value)), format!("{key}: {cause}")))
    }

    fn range(&self, object: &Object, [least, most]: [&str; 2]) -> Result<RangeInclusive<usize>, Fault> {
        let (least, most) = (self.scalar(object, least, "0", number)?, self.scalar(object, most, "inf", number)?);
        bounds(least, most).map_err(|cause| (object.line, cause))
    }
}

impl<'a> Object<'a> {
    fn required(&self, key: &str) -> Result<&'a RawValue, Fault> {
        self.members.get(key).copied().ok_or_else(|| (self.line, format!("this object has no {key:?}")))
    }
}

fn number(word: &str) -> Result<usize, String> {
    if word.eq_ignore_ascii_case("inf") {
        return Ok(usize::MAX);
    }
    word.parse().map_err(|_| "expected a whole number or \"inf\"".to_owned())
}

pub(super) fn parse(text: &str) -> Result<Vec<Rule>, Fault> {
    let document = Document { text, newlines: text.match_indices('\n').map(|(at, _)| at).collect() };
    let top = serde_json::from_str(text).map_err(|cause| (cause.line(), format!("not valid JSON: {cause}")))?;
    let top = document.object(top, &[])?;
    for (key, value) in [("rule_file_version", "3"), ("module", "tuned")] {
        let check = |word: &str| word.eq_ignore_ascii_case(value).then_some(()).ok_or(format!("expected {value}"));
        document.scalar(&top, key, value, check)?;
    }
    let mut rules = Vec::new();
    for (name, entries) in document.object(top.required("collectives")?, &[])?.members {
        let function = function(&name).map_err(|cause| (document.line(entries), cause))?;
        for entry in document.array(entries)? {
            let entry =
                document.object(entry, &["comm_size_min", "comm_size_max", "comm_rank_distribution", "rules"])?;
            let ranks = document.range(&entry, ["comm_size_min", "comm_size_max"])?;
            let layout = document.scalar(&entry, "comm_rank_distribution", "any", layout)?;
            let rest = Rule { function, ranks, layout, bytes: 0..=usize::MAX, choice: None, line: entry.line };
            for rule in document.array(entry.required("rules")?)? {
                let keys = ["msg_size_min", "msg_size_max", "alg", "faninout", "seg_size", "reqs"];
                let rule = document.object(rule, &keys)?;
                let setting = |key| document.scalar(&rule, key, "0", number);
                let algorithm = document.scalar(&rule, "alg", "0", |word| choice(function, word))?;
                let choice = tune(algorithm, setting("faninout")?, setting("seg_size")?, setting("reqs")?);
                let bytes = document.range(&rule, ["msg_size_min", "msg_size_max"])?;
                rules.push(Rule { bytes, choice, line: rule.line, ..rest.clone() });
            }
            // The first entry that fits a communicator is the only one tried.
            rules.push(rest);
        }
    }
    Ok(rules)
}
