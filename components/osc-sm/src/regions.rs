//! The memory attached to a dynamic window, listed where every rank of the node can check an access against it.
//!
//! The list holds the start and end of each region, in order. It is read and changed under the right to update.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;

use rmpi_base::{Result, bail, error};
use rmpi_osc::Place;
use rmpi_shm::{Block, Extent, Mapping, Node};

use crate::Seat;

type Region = [usize; 2];

/// The owner's side of the list.
#[derive(Default)]
pub struct Attached {
    list: Option<Block>,
    /// The regions without bytes, which no access can meet.
    empty: Vec<usize>,
}

/// A reader's side of one list.
#[derive(Default)]
pub struct Regions(Option<(Extent, Mapping)>);

impl Attached {
    /// Adds `len` bytes at `start`.
    pub fn attach(&mut self, node: &'static Node, seat: Seat, start: usize, len: usize) -> Result<()> {
        if len == 0 {
            self.empty.push(start);
            return Ok(());
        }
        let end = start.checked_add(len).filter(|_| start != 0);
        let end = end.ok_or_else(|| error!(RmaAttach, "argument base: there are no {len} bytes at {start:#x}"))?;
        let [offset, room, count] = &seat.notes.regions;
        let _updating = seat.control.update();
        let old = count.load(Relaxed);
        if (old + 1) * size_of::<Region>() > room.load(Relaxed) {
            let block = node.allocate(2 * room.load(Relaxed))?;
            // SAFETY: the new block is longer than the list.
            unsafe { block.base().cast::<Region>().copy_from(self.first(old).as_ptr(), old) };
            offset.store(block.extent().offset as usize, Relaxed);
            room.store(block.extent().len, Relaxed);
            self.list = Some(block);
        }
        let list = self.first(old + 1);
        let at = list[..old].partition_point(|region| region[1] <= start);
        if let Some([other, other_end]) = list[..old].get(at).filter(|region| region[0] < end) {
            let other_len = other_end - other;
            bail!(RmaAttach, "argument base: {len} bytes at {start:#x} overlap the {other_len} attached at {other:#x}");
        }
        list.copy_within(at..old, at + 1);
        list[at] = [start, end];
        count.store(old + 1, Relaxed);
        Ok(())
    }

    /// Removes the region that starts at `start`.
    pub fn detach(&mut self, seat: Seat, start: usize) -> Result<()> {
        if let Some(at) = self.empty.iter().position(|&empty| empty == start) {
            self.empty.swap_remove(at);
            return Ok(());
        }
        let (_updating, count) = (seat.control.update(), &seat.notes.regions[2]);
        let list = self.first(count.load(Relaxed));
        let Ok(at) = list.binary_search_by_key(&start, |region| region[0]) else {
            bail!(Base, "argument base: no region of the window starts at {start:#x}");
        };
        list.copy_within(at + 1.., at);
        count.store(list.len() - 1, Relaxed);
        Ok(())
    }

    fn first(&mut self, count: usize) -> &mut [Region] {
        let Some(block) = &self.list else { return &mut [] };
        assert!(count * size_of::<Region>() <= block.extent().len);
        // SAFETY: the block has room, and its readers wait for the right to update, which the caller holds.
        unsafe { std::slice::from_raw_parts_mut(block.base().cast(), count) }
    }
}

impl Regions {
    /// Whether the owner of `seat` has attached every byte of `place`.
    pub fn hold(&mut self, node: &Node, seat: Seat, place: Place<'_>) -> Result<bool> {
        let _updating = seat.control.update();
        let [offset, len, count] = seat.notes.regions.each_ref().map(|word| word.load(Relaxed));
        let Some((start, span)) = place.span().filter(|_| count > 0) else { return Ok(false) };
        let extent = Extent { offset: offset as u64, len };
        let mapping = match &mut self.0 {
            Some((mapped, mapping)) if *mapped == extent => mapping,
            stale => &mut stale.insert((extent, node.map(extent)?)).1,
        };
        // SAFETY: the owner has written as many, and changes them only with the right to update.
        let list: &[Region] = unsafe { std::slice::from_raw_parts(mapping.base().cast(), count) };
        let check = |at: *mut u8, len| match covers(list, at.addr(), len) {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        };
        // SAFETY: the buffer serves only to compute addresses.
        Ok(covers(list, start, span) || unsafe { place.buffer(std::ptr::null_mut()) }.runs(check).is_continue())
    }
}

/// The bytes may go on from one region into a neighbour that touches it.
fn covers(list: &[Region], start: usize, len: usize) -> bool {
    let mut reached = start;
    for region in &list[list.partition_point(|region| region[1] <= start)..] {
        if region[0] > reached || reached >= start + len {
            break;
        }
        reached = region[1];
    }
    reached >= start + len
}
