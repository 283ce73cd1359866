//! Records Linux, with or without its KVM, through a tracefs instance of its own.
//!
//! | Files | Job |
//! |---|---|
//! | `kernel`, `options`, `events`, `sizing` | The live source, and what it records into how much memory |
//! | `instance`, `probes`, `stacks`, `janitor`, `waiting` | What is set up in the kernel, and removed |
//! | `drain`, `buffer` | Moving the pages |
//! | `inventory`, `vms`, `cgroups`, `cpus`, `hardware`, `watch` | What is stored about the host |
//! | `tracefs`, `proc`, `btf`, `symbols` | The kernel's files |

mod btf;
mod buffer;
mod cgroups;
mod cpus;
mod drain;
mod error;
mod events;
mod hardware;
mod instance;
mod inventory;
mod janitor;
mod kernel;
mod options;
mod probes;
mod proc;
mod sizing;
mod stacks;
mod symbols;
mod tracefs;
mod vms;
mod waiting;
mod watch;

pub use cpus::has_isolated_cpus;
pub use error::KernelError;
pub use kernel::Kernel;
pub use options::{LinuxOptions, Options};
pub use waiting::on_long_wait;
