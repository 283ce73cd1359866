//! Why a pool could not be made, opened or changed.

use core::fmt;

/// Why a pool could not be made, opened or changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The memory does not start with a pool's magic.
    NotAPool,
    /// The pool has a format version that this crate does not know.
    Version(u32),
    /// The named part of the pool does not match its checksum.
    Checksum(&'static str),
    /// A parameter is out of range.
    Invalid {
        /// Which parameter.
        what: &'static str,
        /// Its value.
        value: u64,
        /// What it has to be.
        expected: &'static str,
    },
    /// The memory or buffer is too small.
    TooSmall {
        /// Bytes needed.
        needed: usize,
        /// Bytes given.
        available: usize,
    },
    /// The schema is malformed or contradicts itself.
    Schema(SchemaError),
    /// The operation writes to the pool, which is mapped read-only.
    ReadOnly,
    /// The producer takes no mask changes through the pool.
    Locked,
    /// Only a kernel's pool can be stopped, or filtered by task.
    NoKernel,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotAPool => f.write_str("no hvtrace pool starts here"),
            Self::Version(version) => {
                write!(f, "the pool has format version {version}; use a newer hvtrace")
            }
            Self::Checksum(part) => write!(f, "the pool's {part} is damaged (wrong checksum)"),
            Self::Invalid { what, value, expected } => {
                write!(f, "{what} is {value}, but must be {expected}")
            }
            Self::TooSmall { needed, available } => {
                write!(f, "{needed} bytes are needed, but there are only {available}")
            }
            Self::Schema(error) => error.fmt(f),
            Self::ReadOnly => f.write_str("the pool is mapped read-only"),
            Self::NoKernel => {
                f.write_str("only a kernel's pool can be stopped, or filtered by task")
            }
            Self::Locked => f.write_str("the producer takes no mask changes through its pool"),
        }
    }
}

impl core::error::Error for Error {}

impl From<SchemaError> for Error {
    fn from(error: SchemaError) -> Self {
        Self::Schema(error)
    }
}

/// What is wrong with a schema, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SchemaError {
    /// Which of the parts of [`Config::schema`](crate::Config::schema), from 1.
    pub part: usize,
    /// The line in that part, from 1.
    pub line: usize,
    /// What is wrong.
    pub cause: &'static str,
}

impl fmt::Display for SchemaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {} of schema part {}: {}", self.line, self.part, self.cause)
    }
}

impl core::error::Error for SchemaError {}
