//! Tells which buffers another core can read without slowing their owner.
//!
//! Reading a buffer that was just written takes its lines out of the owner's cache. When the owner next writes it, each
//! line must be won back from the other core, which costs more than a single copy saves. That does not happen
//! to a buffer that is not being rewritten. The verdict guides speed alone.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hasher};

use rustc_hash::FxBuildHasher;

const SAMPLES: usize = 8;
const BUFFERS: usize = 4096;

/// A fingerprint of each recently sent buffer, by address.
#[derive(Default)]
pub(crate) struct Fingerprints(BTreeMap<usize, u64>);

impl Fingerprints {
    /// Whether the buffer seems unchanged since it was last asked about.
    ///
    /// # Safety
    /// `len` bytes at `base` are readable.
    pub unsafe fn is_steady(&mut self, base: *const u8, len: usize) -> bool {
        let Some(last) = len.checked_sub(8) else { return true };
        let mut hasher = FxBuildHasher.build_hasher();
        for sample in 0..SAMPLES {
            // SAFETY: the word is within the buffer. A volatile read gives some value even for bytes never written.
            hasher.write(&unsafe { base.add(last / (SAMPLES - 1) * sample).cast::<[u8; 8]>().read_volatile() });
        }
        if self.0.len() == BUFFERS {
            self.0.clear();
        }
        self.0.insert(base.addr(), hasher.finish()) == Some(hasher.finish())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_steady_from_its_second_unchanged_use() {
        let (mut fingerprints, mut buffer) = (Fingerprints::default(), vec![0u8; 100_000]);
        let verdicts = [1, 1, 1, 2, 3, 3].map(|value| {
            buffer.fill(value);
            // SAFETY: it is the vector's own range.
            unsafe { fingerprints.is_steady(buffer.as_ptr(), buffer.len()) }
        });
        assert_eq!(verdicts, [false, true, true, false, false, true]);
    }
}
