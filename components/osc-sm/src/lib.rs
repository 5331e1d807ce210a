//! One-sided communication among the ranks of a node.
//!
//! The ranks of a window that share a node map one [`Segment`]. It holds each one's [`Seat`] and the memory that the
//! window allocates, so accesses are loads and stores and synchronisation needs no message. The program's own memory is
//! reached through [`Private`]. Nothing here waits for the target to call MPI.

mod private;
mod regions;
mod segment;

use rmpi_mca::Component;

pub use private::Private;
pub use regions::{Attached, Regions};
pub use segment::{Packing, Plan, Seat, Segment};

/// The component, under the name of its counterpart in Open MPI.
pub static COMPONENT: Component =
    Component::new("osc", "sm", 100, "Windows within a node, by loads, stores and cross-memory attach.");
