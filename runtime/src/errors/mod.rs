//! Error codes and error handlers.

mod code;
mod handler;

pub use code::{Code, SENTENCES};
pub use handler::{Action, Errhandler, ErrhandlerSlot, HandlerFn};
