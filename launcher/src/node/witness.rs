//! What a node keeps of one rank for the search for deadlocks.

use rmpi_boot::hang::{Notice, Question};
use rustix::process::Pid;

/// A rank that computes does not read its socket, so it is sent one question at a time.
#[derive(Clone, Default)]
pub struct Witness {
    is_asked: bool,
    next: Option<Question>,
    /// Its [`Notice::Left`], while that holds.
    pub left: Option<i64>,
}

impl Witness {
    /// Returns the question if it can be sent now.
    pub fn ask(&mut self, question: Question) -> Option<Question> {
        self.next = Some(question);
        self.next.take_if(|_| !std::mem::replace(&mut self.is_asked, true))
    }

    /// Returns a question that can be sent now.
    pub fn hear(&mut self, notice: &Notice) -> Option<Question> {
        match notice {
            Notice::Answer(..) => {
                self.is_asked = self.next.is_some();
                return self.next.take();
            }
            Notice::Left(balance) => self.left = Some(*balance),
            Notice::Stuck(_) | Notice::Moving => {}
        }
        None
    }
}

/// Whether a signal or a debugger has stopped the process.
pub fn is_stopped(pid: Pid) -> bool {
    let stat = std::fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).unwrap_or_default();
    matches!(stat.rsplit(|&byte| byte == b')').next(), Some([b' ', b'T' | b't', ..]))
}
