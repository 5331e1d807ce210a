//! Arrays of small items, such as structs, with no decision for each item or field.

use super::{Node, blocks};

/// About the packed bytes that are moved field by field before going on, so that they stay in the first-level cache.
const TILE: usize = 1024;

/// The body of a loop that has few runs.
#[derive(Debug)]
pub(super) struct Record {
    /// The fewest items for which [`transfer`](Self::transfer) pays.
    pub least: usize,
    size: usize,
    stride: isize,
    /// The displacement and length of each run.
    runs: Box<[(isize, usize)]>,
    #[cfg(target_arch = "x86_64")]
    windows: Option<super::masked::Windows>,
}

impl Record {
    /// The record for items of `body` that are `stride` apart, unless a plain loop does as well.
    pub fn new(body: &Node, stride: isize) -> Option<Self> {
        if body.size > TILE / 2 || !body.has_few_runs() {
            return None;
        }
        let mut runs = Vec::new();
        body.runs(0, 0, body.size, &mut |at, len| {
            runs.push((at, len));
            true
        });
        let record = Self {
            least: if runs.len() == 1 { 32 } else { 2 },
            size: body.size,
            stride,
            #[cfg(target_arch = "x86_64")]
            windows: super::masked::Windows::new(&runs, stride),
            runs: runs.into(),
        };
        #[cfg(target_arch = "x86_64")]
        if record.windows.is_some() {
            return Some(record);
        }
        (record.runs.len() > 1).then_some(record)
    }

    /// Moves `count` whole items. The direction and the conditions of safety are those of [`copy`](super::copy).
    #[inline(never)]
    pub unsafe fn transfer<const PACK: bool>(&self, user: *mut u8, count: usize, packed: *mut u8) {
        let mut done = 0;
        #[cfg(target_arch = "x86_64")]
        if let Some(windows) = &self.windows {
            // SAFETY: the caller's promise; windows exist only where the processor has their instructions.
            done = unsafe { windows.transfer::<PACK>(user, count, packed) };
        }
        while done < count {
            let now = (count - done).min((TILE / self.size).max(16));
            let user = user.wrapping_offset(self.stride.wrapping_mul(done as isize));
            let mut packed = packed.wrapping_add(done * self.size);
            for &(at, len) in &self.runs {
                // SAFETY: one run of each of `now` of the caller's items.
                unsafe { blocks::strided::<PACK>(user.wrapping_offset(at), self.stride, packed, self.size, len, now) };
                packed = packed.wrapping_add(len);
            }
            done += now;
        }
    }
}
