//! Stands in for the launcher where that is not `rmpirun`. It knows only this rank, and so finds only the waits that
//! no other rank could end.

use std::sync::Mutex;

use rmpi_boot::hang::{Inquirer, Notice, Picture, Question, ROUNDS, STATUS};

use crate::life;
use crate::sync::lock;

/// The round that is to be asked about.
static NEXT: Mutex<Option<u32>> = Mutex::new(None);

pub(super) struct Alone;

fn is_hopeless(picture: &Picture) -> bool {
    picture.stuck.is_some()
        && !picture.lingers
        && picture.waits.iter().all(|wait| wait.needs.as_ref().is_some_and(Vec::is_empty))
}

impl Inquirer for Alone {
    fn notify(&self, notice: Notice) {
        let mut next = lock(&NEXT);
        *next = match notice {
            Notice::Stuck(picture) => is_hopeless(&picture).then_some(1),
            // A rank that has moved since the question has just said so, and starts anew.
            Notice::Answer(..) if next.is_some() => return,
            Notice::Answer(ROUNDS, picture) if is_hopeless(&picture) => {
                let whom = match picture.waits.iter().any(|wait| wait.is_forsaken) {
                    true => "another job, which has finalized or died",
                    false => "itself",
                };
                let calls = Vec::from_iter(picture.waits.iter().map(|wait| &*wait.call)).join(" and ");
                life::abort(STATUS.into(), &format!("deadlock: in {calls}, this process waits for {whom}"))
            }
            Notice::Answer(round, picture) => is_hopeless(&picture).then_some(round + 1),
            Notice::Moving | Notice::Left(_) => None,
        };
    }

    fn question(&self) -> Option<Question> {
        lock(&NEXT).take().map(|round| Question { round, about: Vec::new(), ruling: None })
    }
}
