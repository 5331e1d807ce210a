//! Copies from and to memory that a peer has exposed, which involve no message.

use rmpi_base::{Peer, Result};
use rmpi_btl::{Btl, Copied, Direction, Key, Transfer};
use rmpi_datatype::Buffer;

use crate::Pml;
use crate::request::{RequestId, Stage};

impl<T: Btl> Pml<T> {
    /// Starts a copy between `local` and the region with `key` at `offset`. It ends like a send. `None` means that the
    /// transport refuses it, or that `local` is not contiguous.
    pub fn start_copy(
        &mut self,
        peer: Peer,
        direction: Direction,
        local: &Buffer,
        (key, offset): (Key, usize),
        owner: u32,
    ) -> Result<Option<RequestId>> {
        let Some(base) = local.contiguous() else { return Ok(None) };
        let (id, _) = self.state.new_request(Buffer::empty(), Stage::Copying, owner)?;
        let transfer = Transfer { direction, local: base, key, offset, len: local.len(), token: id.index().into() };
        // SAFETY: the buffer stays valid for as long as it is used.
        let copied = unsafe { self.btl.copy(peer, transfer)? };
        if copied != Copied::Later {
            self.state.complete(id.index(), Stage::Sent);
        }
        if copied == Copied::Refused {
            self.take(id);
            return Ok(None);
        }
        Ok(Some(id))
    }
}
