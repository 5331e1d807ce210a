//! The info hints of a window. They are kept and reported; only [`APART`] has an effect, as a window is made.

use super::Window;
use crate::comm::MEMORY_KINDS;
use crate::info::Info;

pub(super) const APART: &str = "alloc_shared_noncontig";

type Valid = fn(&str) -> bool;

const FLAG: Valid = |value| matches!(value, "true" | "false");
const ORDERING: Valid =
    |value| value == "none" || value.split(',').all(|order| matches!(order.trim(), "rar" | "raw" | "war" | "waw"));

/// Each key with its default.
const HINTS: [(&str, &str, Valid); 7] = [
    ("no_locks", "false", FLAG),
    ("accumulate_ordering", "rar,raw,war,waw", ORDERING),
    ("accumulate_ops", "same_op_no_op", |value| matches!(value, "same_op" | "same_op_no_op")),
    ("mpi_accumulate_granularity", "0", |value| value.parse::<usize>().is_ok()),
    ("same_size", "false", FLAG),
    ("same_disp_unit", "false", FLAG),
    (APART, "false", FLAG),
];

fn update(hints: &Info, info: &Info) {
    for (key, _, valid) in HINTS {
        if let Some(value) = info.get(key).map(|value| value.trim().to_lowercase()).filter(|value| valid(value)) {
            hints.set(key, value);
        }
    }
}

/// The hints of a window that is made with `info`.
pub(super) fn accept(info: Option<&Info>) -> Info {
    let hints = HINTS.into_iter().map(|(key, default, _)| (key, default)).chain([MEMORY_KINDS]).collect();
    info.inspect(|info| update(&hints, info));
    hints
}

impl Window {
    /// Takes over the valid hints that `info` has, and leaves the others as they are.
    pub fn set_info(&self, info: &Info) {
        update(&self.hints, info);
    }

    /// Every supported hint with its value.
    pub fn info(&self) -> Info {
        self.hints.clone()
    }
}
