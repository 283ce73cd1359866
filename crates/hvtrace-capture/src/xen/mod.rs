//! Recording from Xen's trace buffers, in dom0: as the live source [`Xen`], or in xentrace's own
//! format with [`Xentrace`]. `docs/reference/xen-recording.md` is the manual.

mod abi;
mod counters;
mod device;
mod domains;
mod drain;
mod error;
mod hypervisor;
mod live;
mod masks;
mod options;
mod pass;
mod probe;
mod records;
mod ring;
mod session;
mod store;
mod xentrace;

pub use counters::{DomainCounters, DomainReading};
pub use error::XenError;
pub use live::Xen;
pub use masks::{CpuChoice, EventMask, c_integer};
pub use options::Options;
pub use session::XenOptions;
pub use xentrace::{Xentrace, XentraceOptions};
