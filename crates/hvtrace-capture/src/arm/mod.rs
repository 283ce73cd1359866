//! The pools of a hypervisor built on `hvtrace-arm`, from inside a Linux guest or through the
//! machine's memory.
//!
//! Its pools are read-only and share one mask, which only the hypervisor may change: a guest asks
//! through the control page, and the host through the mailbox. The host can also post finer
//! filters to the kernel's pool itself, if that has a mailbox.

mod choice;
mod error;
mod guest;
mod host;
mod hypervisor;
mod link;
mod mapping;
mod paced;
mod plain;

pub(crate) use choice::add_below;
pub use error::ArmError;
pub use hypervisor::Hypervisor;
