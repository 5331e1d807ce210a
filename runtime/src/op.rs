//! Reduction operations as programs hold them.

use std::sync::Arc;

use rmpi_base::{Result, bail};
use rmpi_coll::Reduction;
use rmpi_datatype::{Datatype, Operation};

use crate::handle::Handle;

/// Sets `inout[i] = input[i] op inout[i]`, given `input`, `inout`, the count and the id of the datatype's handle.
pub type OpFn = dyn Fn(*const u8, *mut u8, usize, u32) + Send + Sync;

/// What an `MPI_Op` names.
pub enum Op {
    /// One of the standard's.
    Predefined(Operation),
    /// One of the program's.
    User {
        /// Whether its operands may be swapped.
        commutative: bool,
        /// The largest count that `function` takes.
        most: usize,
        /// What it computes.
        function: Arc<OpFn>,
    },
}

crate::object!(Op, "operation", Op, |id| Op::operation_of(id).map(Op::Predefined));

impl Op {
    /// The handle of a predefined operation.
    pub const fn handle_of(operation: Operation) -> Handle<Op> {
        Handle::predefined(operation as u32 + 1)
    }

    /// The predefined operation whose handle has this id.
    #[inline(always)]
    pub fn operation_of(id: u32) -> Option<Operation> {
        Operation::ALL.get((id as usize).wrapping_sub(1)).copied()
    }

    /// Ends the handle. Reductions in flight go on.
    pub fn free(handle: Handle<Op>) -> Result<()> {
        if handle.is_predefined() {
            bail!(Op, "a predefined operation cannot be freed");
        }
        handle.remove().map(drop)
    }

    /// Whether its operands may be swapped.
    pub fn commutative(&self) -> bool {
        match self {
            Self::Predefined(operation) => !matches!(operation, Operation::Replace | Operation::NoOp),
            Self::User { commutative, .. } => *commutative,
        }
    }

    /// The operation on items of `datatype`, whose handle has the id `datatype_id`.
    pub fn bind(&self, datatype: &Datatype, datatype_id: u32) -> Result<Reduction> {
        let (most, function) = match self {
            Self::Predefined(operation) => return Reduction::predefined(*operation, datatype),
            Self::User { most, function, .. } => (*most, function.clone()),
        };
        let extent = datatype.extent();
        let in_pieces = move |input: *const u8, inout: *mut u8, count: usize| {
            for first in (0..count).step_by(most) {
                let (at, count) = ((first as isize).wrapping_mul(extent), most.min(count - first));
                function(input.wrapping_offset(at), inout.wrapping_offset(at), count, datatype_id);
            }
        };
        Ok(Reduction::user(datatype, self.commutative(), Box::new(in_pieces)))
    }
}
