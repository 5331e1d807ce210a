//! Making a window. Whatever fails on one rank after the first exchange fails on all.

use std::sync::{Arc, Mutex};

use bytemuck::{Pod, Zeroable};
use rmpi_base::{Rank, Result, Tag, bail, error};
use rmpi_btl::Key;
use rmpi_osc_rdma::RDMA_FROM;
use rmpi_osc_sm::{Packing, Plan, Private, Segment};
use rmpi_shm::{Address, Mapping, Methods, Node, Reach};

use super::{Epoch, Extent, Flavor, Part, QUIET_CALLS, Route, Target, Window, hints};
use crate::comm::Comm;
use crate::engine::Engine;
use crate::errors::ErrhandlerSlot;
use crate::handle::Handle;
use crate::info::Info;
use crate::memory::least_alignment;

/// The alignment that a segment gives to memories that lie apart.
const ALIGNED: usize = 256;

/// What one rank brings to a new window.
#[derive(Clone, Copy, Debug)]
pub enum Memory {
    /// So many bytes of the program's.
    Given(*mut u8, usize),
    /// So many new bytes.
    Allocated(usize),
    /// So many new bytes, which all ranks can load and store.
    Shared(usize),
    /// Nothing yet.
    Dynamic,
}

/// What each rank tells the others first.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Offer {
    size: usize,
    unit: usize,
    /// The bytes to allocate, which leave room to align the base.
    room: usize,
    address: [u64; 3],
    tag: u32,
    flavor: u8,
    has_address: u8,
    wants_apart: u8,
    uses_sm: u8,
}

/// What each rank tells the others last.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Receipt {
    /// The bytes between the start of its room and its base.
    shift: usize,
    keys: [[u64; 3]; 2],
    has_keys: u32,
    ready: u32,
}

/// A window in the making.
struct Draft {
    comm: Arc<Comm>,
    node: &'static Node,
    memory: Memory,
    alignment: usize,
    allows_messages: bool,
    offers: Vec<Offer>,
    /// The ranks that share the segment, with their positions on the node.
    members: Vec<(Rank, usize)>,
    reach: Reach,
    mappings: Vec<Mapping>,
}

impl Window {
    /// Makes a window together with the other ranks of `parent`. `unit` is the bytes of one step of a displacement.
    ///
    /// # Safety
    /// Given memory stays valid until the window is freed, and the program keeps MPI's rules for touching it.
    pub unsafe fn new(parent: &Comm, memory: Memory, unit: usize, info: Option<&Info>) -> Result<Arc<Window>> {
        parent.require_intra()?;
        match memory {
            _ if unit == 0 => bail!(Disp, "argument disp_unit: 0 is not positive"),
            Memory::Given(base, size @ 1..) if base.is_null() => {
                bail!(Base, "argument base: the pointer is null, but size is {size}")
            }
            _ => {}
        }
        let alignment = least_alignment(info)?;
        let comm = parent.child(parent.next_context(), parent.group().clone(), None)?;
        let made = Self::build(parent, comm.clone(), memory, (unit, alignment), hints::accept(info));
        made.or_else(|failure| comm.free().and(Err(failure)))
    }

    fn build(
        parent: &Comm,
        comm: Arc<Comm>,
        memory: Memory,
        (unit, alignment): (usize, usize),
        hints: Info,
    ) -> Result<Arc<Window>> {
        let apart = hints.flag(hints::APART) == Some(true);
        let mut draft = Draft::survey(parent, comm, memory, unit, alignment, apart)?;
        let settled = draft.segment(parent).and_then(|segment| draft.settle(segment));
        let own = settled.as_ref().map_or(Receipt::zeroed(), |(_, _, receipt)| *receipt);
        let receipts = parent.allgather_values(&[own]);
        let (part, mut targets, _) = settled?;
        let receipts = receipts.and_then(|receipts| match receipts.iter().position(|receipt| receipt.ready == 0) {
            Some(rank) => Err(error!(Other, "rank {rank} could not set the window up")),
            None => Ok(receipts),
        });
        let (receipts, lane) = (receipts.inspect_err(|_| part.close())?, draft.comm.lane);
        let common_shift = draft.anchor().map(|anchor| receipts[anchor].shift);
        for ((target, receipt), peer) in targets.iter_mut().zip(receipts).zip(parent.group().peers()) {
            match &mut target.route {
                Route::Mapped => {
                    target.extent.base = target.extent.base.wrapping_add(common_shift.unwrap_or(receipt.shift))
                }
                Route::Far(keys) if receipt.has_keys != 0 && lane.lock().btl().is_far(peer) => {
                    *keys = Some(receipt.keys.map(Key));
                }
                _ => {}
            }
        }
        let rdma_from = Engine::get()?.settings().get(&RDMA_FROM);
        let window = |handle| Window {
            targets: targets.into(),
            epoch: Epoch::default(),
            busy: false.into(),
            calls: Default::default(),
            quiet_calls: if part.is_open() { 0 } else { QUIET_CALLS },
            seat: part.seat,
            part,
            flavor: memory.flavor(),
            handle,
            books: Mutex::default(),
            origin: Mutex::default(),
            private: Mutex::new(Private::new(draft.node, draft.reach)),
            rdma_from,
            hints,
            _mappings: draft.mappings,
            errhandler: ErrhandlerSlot::default(),
            attributes: Default::default(),
            name: Default::default(),
            cells: Default::default(),
        };
        Handle::new_with(|handle| Arc::new(window(handle)))?.get()
    }
}

impl Memory {
    fn flavor(self) -> Flavor {
        match self {
            Self::Given(..) => Flavor::Create,
            Self::Allocated(_) => Flavor::Allocate,
            Self::Shared(_) => Flavor::Shared,
            Self::Dynamic => Flavor::Dynamic,
        }
    }
}

impl Draft {
    /// Learns what the other ranks bring, and which of them are near.
    fn survey(
        parent: &Comm,
        comm: Arc<Comm>,
        memory: Memory,
        unit: usize,
        alignment: usize,
        apart: bool,
    ) -> Result<Self> {
        let engine = Engine::get()?;
        let (node, selected) = (engine.node(), engine.settings().select("osc"));
        let mut reach = Reach::new(Methods::new(engine.settings()), node);
        let slack = if alignment > ALIGNED { alignment } else { 0 };
        let (size, room, address) = match memory {
            Memory::Given(base, size) => (size, 0, reach.name(base, size)),
            Memory::Dynamic => (0, 0, reach.name(std::ptr::null(), 0)),
            Memory::Allocated(size) | Memory::Shared(size) => (size, size.saturating_add(slack), None),
        };
        let prefers_sm = selected.first().is_some_and(|component| component.name == "sm");
        let offers = parent.allgather_values(&[Offer {
            size,
            unit,
            room,
            address: address.unwrap_or_default().words(),
            tag: comm.handle().id(),
            flavor: memory.flavor() as u8,
            has_address: address.is_some().into(),
            wants_apart: apart.into(),
            uses_sm: (prefers_sm && comm.lane.lock().btl().sm.is_some()).into(),
        }])?;
        if let Some(rank) = offers.iter().position(|offer| offer.flavor != memory.flavor() as u8) {
            bail!(RmaFlavor, "rank {rank} is making another kind of window");
        }
        let shared = memory.flavor() == Flavor::Shared;
        let sm = shared || offers.iter().all(|offer| offer.uses_sm != 0);
        let ranks = (0..).map(Rank).zip(comm.group().peers()).filter(|&(rank, _)| sm || rank == comm.rank());
        let members: Vec<_> = ranks.filter_map(|(rank, peer)| Some((rank, node.job().local_index(peer)?))).collect();
        if shared && members.len() < offers.len() {
            bail!(RmaShared, "argument comm: only {} of its {} ranks are on this node", members.len(), offers.len());
        }
        let allows_messages = selected.iter().any(|component| component.name == "rdma");
        let alignment = if room > size { alignment } else { 1 };
        Ok(Self { comm, node, memory, alignment, allows_messages, offers, members, reach, mappings: Vec::new() })
    }

    /// If each rank's memory starts where the one before ends: the first rank that has any, whose alignment moves all.
    fn anchor(&self) -> Option<usize> {
        let touch = self.memory.flavor() == Flavor::Shared && self.offers.iter().all(|offer| offer.wants_apart == 0);
        touch.then(|| self.offers.iter().position(|offer| offer.size > 0).unwrap_or(0))
    }

    /// The first member allocates the segment, and the others map it.
    fn segment(&self, parent: &Comm) -> Result<Segment> {
        let offers = self.members.iter().map(|(rank, _)| &self.offers[rank.index()]);
        let (sizes, packing): (Vec<_>, _) = match self.anchor().map(|anchor| &self.offers[anchor]) {
            Some(anchor) => {
                (offers.map(|offer| offer.size).collect(), Packing::Contiguous { spare: anchor.room - anchor.size })
            }
            None => (offers.map(|offer| offer.room).collect(), Packing::Apart),
        };
        let plan = Plan::new(self.offers.len(), &sizes, packing);
        let first = self.members[0].0;
        let block = plan.as_ref().ok().filter(|_| first == self.comm.rank()).map(|plan| plan.allocate(self.node));
        let extent = block.iter().flatten().map(|block| block.extent()).next();
        let extents = parent.allgather_values(&[extent.map_or([0; 2], |extent| [extent.offset, extent.len as u64])])?;
        let plan = plan?;
        match (block, extents[first.index()]) {
            (Some(block), _) => Ok(Segment::own(plan, block?)),
            (None, [0, _]) => {
                bail!(NoMem, "rank {first} cannot allocate the window's {} bytes", sizes.iter().sum::<usize>())
            }
            (None, [offset, len]) => Segment::join(plan, self.node, rmpi_shm::Extent { offset, len: len as usize }),
        }
    }

    /// Picks the route to each target, and starts to serve this rank's part if any rank may send it messages.
    fn settle(&mut self, segment: Segment) -> Result<(Arc<Part>, Vec<Target>, Receipt)> {
        let far = |offer: &Offer| Target {
            extent: Extent { base: std::ptr::null_mut(), size: offer.size, unit: offer.unit },
            mapped: 0,
            epoch: Epoch::default(),
            route: Route::Far(None),
            tag: Tag(offer.tag),
            near: None,
        };
        let (mut targets, me) = (self.offers.iter().map(far).collect::<Vec<_>>(), self.comm.rank());
        for (member, &(rank, index)) in self.members.iter().enumerate() {
            let (target, offer) = (&mut targets[rank.index()], &self.offers[rank.index()]);
            // SAFETY: the part keeps the segment, and the window keeps the part.
            target.near = Some((unsafe { segment.seat(member) }, &self.node.desk(index).doorbell));
            let address = (offer.has_address != 0).then(|| Address::from_words(offer.address));
            let base = match (self.memory, address.and_then(Address::block)) {
                (Memory::Shared(_), _) if offer.size == 0 && offer.wants_apart != 0 => std::ptr::null_mut(),
                (Memory::Allocated(_) | Memory::Shared(_), _) => segment.memory(member),
                (Memory::Given(base, _), _) if rank == me => base,
                (Memory::Dynamic, _) if rank == me => std::ptr::null_mut(),
                (Memory::Given(..), _) if offer.size == 0 => std::ptr::null_mut(),
                (_, Some((block, at))) => self.mappings.push_mut(self.node.map(block)?).base().wrapping_add(at),
                (_, None) => {
                    let address = address.filter(|&address| self.reach.allowed(index, address));
                    target.route = address.map_or(Route::Far(None), |address| Route::Private(index, address));
                    continue;
                }
            };
            (target.route, target.extent.base, target.mapped) = (Route::Mapped, base, offer.size);
        }
        if let Some(rank) = targets.iter().position(|target| matches!(target.route, Route::Far(_)))
            && !self.allows_messages
        {
            bail!(Other, "osc sm does not reach the memory of rank {rank}; add rdma to the parameter osc");
        }
        let Target { extent, near, .. } = targets[me.index()];
        let shift = extent.base.addr().wrapping_neg() % self.alignment;
        let part = Arc::new(Part {
            comm: self.comm.clone(),
            node: self.node,
            memory: (self.memory.flavor() != Flavor::Dynamic).then(|| (extent.base.wrapping_add(shift), extent.size)),
            seat: near.expect("a rank is a member of its own segment").0,
            doorbells: self.members.iter().map(|&(_, index)| &self.node.desk(index).doorbell).collect(),
            attached: Mutex::default(),
            regions: Mutex::default(),
            server: Mutex::default(),
            exposed: Mutex::default(),
            _segment: segment,
        });
        let is_private = match self.memory {
            Memory::Given(_, size) => size > 0 && !Address::from_words(self.offers[me.index()].address).is_shared(),
            memory => memory.flavor() == Flavor::Dynamic,
        };
        let serves = self.members.len() < targets.len() || (is_private && targets.len() > 1);
        let keys = if serves { part.open() } else { None };
        let has_keys = keys.is_some().into();
        Ok((part, targets, Receipt { shift, keys: keys.unwrap_or_default().map(|key| key.0), has_keys, ready: 1 }))
    }
}
