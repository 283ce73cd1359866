//! What the integrator chooses: profile, pool sizes, boot masks and each VM's rights.

use crate::PAGE_BYTES;
use core::fmt;

/// The most pool memory that one physical CPU may have.
pub const MAX_LOG_SIZE_PER_CPU: u64 = 8 << 20;
/// The least that leaves room for a pool's schema and a useful ring.
pub const MIN_LOG_SIZE_PER_CPU: u64 = 64 << 10;

/// A build profile. `Sr` is safety-relevant, `Nsr` is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Profile {
    /// For development. It has tracing.
    DevNsr,
    /// For debugging a safety build. It has tracing.
    DebugSr,
    /// For production, with safety.
    ProdSr,
    /// For production, without safety.
    ProdNsr,
    /// For testing a safety build.
    TestSr,
    /// For testing any other.
    TestNsr,
}

impl Profile {
    /// Every profile.
    pub const ALL: &[Self] =
        &[Self::DevNsr, Self::DebugSr, Self::ProdSr, Self::ProdNsr, Self::TestSr, Self::TestNsr];

    /// The name used in configuration files.
    pub const fn name(self) -> &'static str {
        match self {
            Self::DevNsr => "dev_nsr",
            Self::DebugSr => "debug_sr",
            Self::ProdSr => "prod_sr",
            Self::ProdNsr => "prod_nsr",
            Self::TestSr => "test_sr",
            Self::TestNsr => "test_nsr",
        }
    }

    /// The profile called `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|profile| profile.name() == name)
    }

    /// Whether an image of this profile contains tracing.
    pub const fn has_tracing(self) -> bool {
        matches!(self, Self::DevNsr | Self::DebugSr)
    }
}

/// The platform's trace settings. A size of zero means no such pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TraceConfig {
    /// Bytes of the kernel's pool, for all CPUs together.
    pub log_size: u64,
    /// The groups logged from boot until someone changes the mask.
    pub trace_mask: u64,
    /// Bytes of the secure pool.
    pub secure_log_size: u64,
    /// The groups logged in the secure pool. It cannot change after boot.
    pub secure_trace_mask: u64,
}

impl TraceConfig {
    /// A kernel's pool, and no secure one.
    pub const fn new(log_size: u64, trace_mask: u64) -> Self {
        Self { log_size, trace_mask, secure_log_size: 0, secure_trace_mask: 0 }
    }

    /// The same with a secure pool.
    pub const fn with_secure(self, secure_log_size: u64, secure_trace_mask: u64) -> Self {
        Self { secure_log_size, secure_trace_mask, ..self }
    }

    /// Checks the sizes for a machine of `cpus` physical CPUs. Being `const`, it can fail a build.
    pub const fn check(&self, cpus: u64) -> Result<(), ConfigError> {
        match Self::check_size("log_size", self.log_size, cpus) {
            Ok(()) => Self::check_size("secure_log_size", self.secure_log_size, cpus),
            error => error,
        }
    }

    /// Checks the size of any pool that `cpus` CPUs write, blaming `field`.
    pub const fn check_size(field: &'static str, size: u64, cpus: u64) -> Result<(), ConfigError> {
        let min = MIN_LOG_SIZE_PER_CPU.saturating_mul(cpus);
        let max = MAX_LOG_SIZE_PER_CPU.saturating_mul(cpus);
        if size == 0 || (min <= size && size <= max && size.is_multiple_of(PAGE_BYTES as u64)) {
            Ok(())
        } else {
            Err(ConfigError { field, size, min, max })
        }
    }
}

/// A pool size that is out of range, or is not whole pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConfigError {
    /// The field at fault.
    pub field: &'static str,
    /// Its value.
    pub size: u64,
    /// The least allowed on this machine, apart from zero.
    pub min: u64,
    /// The most allowed on this machine.
    pub max: u64,
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { field, size, min, max } = *self;
        write!(f, "{field} is {size} bytes; it must be ")?;
        if size > max {
            write!(f, "at most {max} (8 MB for each CPU)")
        } else if size < min {
            write!(f, "0 or at least {min} (64 KB for each CPU)")
        } else {
            write!(f, "a multiple of {PAGE_BYTES}")
        }
    }
}

impl core::error::Error for ConfigError {}

/// One VM's rights, of which the default is none. No right implies another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Permissions {
    /// The pools are mapped read-only in the VM, and listed in its directory.
    pub log_access: bool,
    /// The VM may read and change the event mask.
    pub can_access_trace_mask: bool,
}

impl Permissions {
    /// The host, or a debugger, has every right.
    pub const HOST: Self = Self { log_access: true, can_access_trace_mask: true };
}
