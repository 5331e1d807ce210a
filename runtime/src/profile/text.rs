//! The profile as it is printed. It fits a screen however many ranks there are.

use super::summary::{Kind, Rank, Spread, Summary};

/// How many functions are shown.
const FUNCTIONS: usize = 12;
/// In a job of up to so many ranks, each has a line.
const RANKS: usize = 16;

pub(super) fn write(summary: &Summary, program: &str) -> String {
    let (size, run) = (summary.ranks.len(), summary.spread(|rank| rank.seconds).mean);
    let (inside, outside) = (summary.spread(Rank::in_mpi), summary.spread(Rank::outside));
    let mut text = format!(
        "rmpi: profile of {}: {size} rank{}, {}, {} in MPI\n  imbalance: rank {} computes {} longer than the mean\n",
        program.replace(char::is_control, "?"),
        if size == 1 { "" } else { "s" },
        seconds(run),
        share(inside.mean, run),
        outside.most.1,
        share(outside.most.0 - outside.mean, outside.mean),
    );

    let row = |name: &str, calls: String, bytes: String, time: &Spread| {
        let of_rank = |(time, rank)| format!("{} ({rank})", seconds(time));
        vec![
            name.into(),
            share(time.mean, run),
            seconds(time.mean),
            of_rank(time.least),
            of_rank(time.most),
            calls,
            bytes,
        ]
    };
    let (totals, none) = (summary.totals(), String::new);
    let mut rows = vec![row("outside MPI", none(), none(), &outside), row("in MPI", none(), none(), &inside)];
    rows.extend(totals.iter().take(FUNCTIONS).map(|total| {
        let sent = if total.bytes > 0 { bytes(total.bytes) } else { none() };
        row(total.name, total.calls.to_string(), sent, &total.time)
    }));
    text += &table(&["time", "share", "mean", "least (rank)", "most (rank)", "calls", "data"], &rows);

    if size <= RANKS {
        let row = |(number, rank): (usize, &Rank)| {
            let costliest = rank.functions.iter().max_by(|one, other| one.1.seconds.total_cmp(&other.1.seconds));
            let (inside, name) = (rank.in_mpi(), costliest.map_or(none(), |(name, _)| name.clone()));
            vec![number.to_string(), seconds(rank.outside()), seconds(inside), share(inside, rank.seconds), name]
        };
        let rows: Vec<_> = summary.ranks.iter().enumerate().map(row).collect();
        text += &table(&["rank", "outside MPI", "in MPI", "share", "mostly in"], &rows);
    }

    let kinds: Vec<_> =
        (0..Kind::NAMES.len()).filter(|&kind| summary.sizes.rows().any(|row| row.1[kind] > 0)).collect();
    let row = |(limit, counts): (u64, [u64; 4])| {
        [size_class(limit)].into_iter().chain(kinds.iter().map(|&kind| counts[kind].to_string())).collect()
    };
    if !kinds.is_empty() {
        let heads: Vec<_> = ["calls by size"].into_iter().chain(kinds.iter().map(|&kind| Kind::NAMES[kind])).collect();
        text += &table(&heads, &Vec::from_iter(summary.sizes.rows().map(row)));
    }
    text + "\n"
}

/// The first column is set left, and the others right.
fn table(heads: &[&str], rows: &[Vec<String>]) -> String {
    let heads = Vec::from_iter(heads.iter().map(|&head| head.to_owned()));
    let lines = || [&heads].into_iter().chain(rows);
    let widths: Vec<_> = (0..heads.len()).map(|at| lines().map(|row| row[at].len()).max().unwrap_or(0)).collect();
    let line = |row: &Vec<String>| {
        let rest = row.iter().zip(&widths).skip(1).map(|(cell, &width)| format!("  {cell:>width$}"));
        format!("  {:1$}{2}", row[0], widths[0], String::from_iter(rest)).trim_end().to_owned() + "\n"
    };
    format!("\n{}", String::from_iter(lines().map(line)))
}

fn share(part: f64, whole: f64) -> String {
    format!("{:.1}%", if whole > 0.0 { 100.0 * part / whole } else { 0.0 })
}

/// Three digits, or more before the point.
fn rounded(value: f64) -> String {
    format!("{value:.*}", usize::from(value < 99.95) + usize::from(value < 9.995))
}

fn seconds(time: f64) -> String {
    match time {
        ..=0.0 => "0".into(),
        ..1e-3 => rounded(time * 1e6) + " us",
        ..1.0 => rounded(time * 1e3) + " ms",
        _ => rounded(time) + " s",
    }
}

fn bytes(count: u64) -> String {
    let power = count.checked_ilog(1024).unwrap_or(0);
    let (unit, name) = (1024u64.pow(power), ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize]);
    let number =
        if count.is_multiple_of(unit) { (count / unit).to_string() } else { rounded(count as f64 / unit as f64) };
    format!("{number} {name}")
}

/// The name of the class of sizes below `limit`.
pub(super) fn size_class(limit: u64) -> String {
    if limit == 1 { "empty".into() } else { format!("{} to < {}", bytes(limit / 4), bytes(limit)) }
}
