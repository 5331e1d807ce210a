//! rmpi's format: a version line, then one rule a line.

use std::ops::RangeInclusive;

use super::{Fault, LAYOUTS, Rule, bounds, choice, function, layout, lines, tune};

pub(super) const HEADER: &str = "rmpi-rules";
const VERSION: &str = "1";

pub(super) fn parse(text: &str) -> Result<Vec<Rule>, Fault> {
    let mut lines = lines(text);
    let (line, header) = lines.next().unwrap_or_default();
    if !header.split_whitespace().skip(1).eq([VERSION]) {
        return Err((line, format!("expected \"{HEADER} {VERSION}\", the only version that this rmpi reads")));
    }
    lines.map(|(line, text)| rule(line, text).map_err(|cause| (line, cause))).collect()
}

fn rule(line: usize, text: &str) -> Result<Rule, String> {
    let words: Vec<_> = text.split_whitespace().collect();
    let [name, ranks, spread, bytes, algorithm, settings @ ..] = &words[..] else {
        return Err(
            "expected collective, ranks, layout, bytes and algorithm, as in \"bcast 2-16 any 8K- binomial\"".into()
        );
    };
    let (mut fanout, mut segment, mut requests) = (0, 0, 0);
    for setting in settings {
        match setting.to_ascii_lowercase().split_once('=') {
            Some(("fanout", value)) => fanout = number(value)?,
            Some(("segment", value)) => segment = number(value)?,
            Some(("requests", value)) => requests = number(value)?,
            _ => return Err(format!("{setting:?} is not a setting: expected fanout=N, segment=N or requests=N")),
        }
    }
    let function = function(name)?;
    let choice = tune(choice(function, algorithm)?, fanout, segment, requests);
    Ok(Rule { function, ranks: range(ranks)?, layout: layout(spread)?, bytes: range(bytes)?, choice, line })
}

/// `any`, `N`, `N-` or `N-M`.
fn range(word: &str) -> Result<RangeInclusive<usize>, String> {
    match word.split_once('-') {
        None if word.eq_ignore_ascii_case("any") => Ok(0..=usize::MAX),
        None => number(word).map(|number| number..=number),
        Some((least, "")) => Ok(number(least)?..=usize::MAX),
        Some((least, most)) => bounds(number(least)?, number(most)?),
    }
}

fn number(word: &str) -> Result<usize, String> {
    let scaled = |(suffix, shift): ([char; 2], u32)| Some((word.strip_suffix(suffix)?, 1 << shift));
    let suffixes = [(['k', 'K'], 10), (['m', 'M'], 20), (['g', 'G'], 30)];
    let (digits, scale) = suffixes.into_iter().find_map(scaled).unwrap_or((word, 1));
    let value = digits.parse::<usize>().ok().and_then(|value| value.checked_mul(scale));
    value.ok_or_else(|| format!("{word:?} is not a whole number, such as 512 or 8K"))
}

pub(super) fn write(rules: &[Rule]) -> String {
    let range = |range: &RangeInclusive<usize>| match (*range.start(), *range.end()) {
        (0, usize::MAX) => "any".to_owned(),
        (least, usize::MAX) => format!("{least}-"),
        (least, most) if least == most => least.to_string(),
        (least, most) => format!("{least}-{most}"),
    };
    let row = |name: &str, ranks: &str, layout: &str, bytes: &str, choice: &str| {
        format!("{name:<20} {ranks:<9} {layout:<12} {bytes:<17} {choice}\n")
    };
    let mut text = format!("{HEADER} {VERSION}\n") + &row("# collective", "ranks", "layout", "bytes", "algorithm");
    for rule in rules {
        let layout = LAYOUTS.iter().find(|layout| layout.1 == rule.layout).map_or("any", |layout| layout.0);
        let choice = rule.choice.map_or("ignore".to_owned(), |choice| choice.to_string());
        text += &row(rule.function.name(), &range(&rule.ranks), layout, &range(&rule.bytes), &choice);
    }
    text
}
