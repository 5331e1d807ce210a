//! The profile as one HTML file that needs nothing else. Its script draws everything from the data.

use serde_json::json;

use super::summary::{Kind, Rank, Summary};
use super::text::size_class;

const PAGE: &str = include_str!("page.html");
const SCRIPT: &str = include_str!("page.js");

pub(super) fn write(summary: &Summary, command: &str) -> String {
    let totals = summary.totals();
    let micros = |seconds: f64| (seconds * 1e6).round() as u64;
    let by_rank = |name| {
        Vec::from_iter(summary.ranks.iter().map(|rank| micros(rank.functions.get(name).map_or(0.0, |it| it.seconds))))
    };
    let cells = summary.cells.iter().flat_map(|(&(kind, row, column), volume)| {
        [kind as u64, row.into(), column.into(), volume.bytes, volume.messages]
    });
    let pairs =
        summary.pairs.iter().map(|(kind, from, to, volume)| (*kind as u8, from, to, volume.bytes, volume.messages));
    let data = json!({
        "format": 1,
        "command": command,
        "kinds": Kind::NAMES,
        "hosts": Vec::from_iter(summary.ranks.iter().map(|rank| &rank.host)),
        "run": summary.spread(|rank| rank.seconds),
        "inside": summary.spread(Rank::in_mpi),
        "outside": summary.spread(Rank::outside),
        "functions": totals,
        "outsideMicros": Vec::from_iter(summary.ranks.iter().map(|rank| micros(rank.outside()))),
        "functionMicros": Vec::from_iter(totals.iter().map(|total| by_rank(total.name))),
        "sizes": Vec::from_iter(summary.sizes.rows().map(|(limit, counts)| (size_class(limit), counts))),
        "group": summary.group,
        "cells": Vec::from_iter(cells),
        "pairs": Vec::from_iter(pairs),
    });
    // Without a `<`, no text can end the element that holds the data.
    let data = data.to_string().replace('<', "\\u003c");
    format!("{PAGE}<script type=\"application/json\" id=\"data\">{data}</script>\n<script>\n{SCRIPT}</script>\n")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::{Books, Load};
    use super::*;

    #[test]
    fn a_large_job_gives_a_small_page_that_loses_no_byte() {
        const SIZE: u32 = 4096;
        let ranks = (0..SIZE).map(|rank| {
            let mut books = Books::default();
            for (step, bytes) in [(1, 800), (16, 9000), (256, 70_000)] {
                for to in [rank + step, rank + SIZE - step] {
                    let parts = vec![(rmpi_base::Peer(to % SIZE), bytes)];
                    books.carry((0, "MPI_Send"), &Load { kind: Kind::Message, bytes, parts });
                }
            }
            let line = books.line((0, "MPI_Send"));
            (line.calls, line.time) = (6, Duration::from_millis(u64::from(500 + rank % 700)));
            Summary::of_rank(rank, SIZE, format!("n{}", rank / 64), Duration::from_secs(4), books)
        });
        let summary = ranks.reduce(|mut all, next| (all.merge(next), all).1).unwrap();
        let sent: u64 = summary.cells.values().map(|volume| volume.bytes).sum();
        assert_eq!((sent, summary.group, summary.pairs.len()), (2 * 79_800 * u64::from(SIZE), 8, 10));
        assert!(write(&summary, "solver").len() < 200_000);
        assert!(super::super::text::write(&summary, "solver").lines().count() < 20);
    }
}
