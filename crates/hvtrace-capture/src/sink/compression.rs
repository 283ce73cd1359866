//! The choice of codec, as a plan stores it.

use hvtrace_formats::hvt::Codec;
use serde::{Deserialize, Serialize};

/// How a recording is compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    /// Not at all: capture costs a copy.
    #[default]
    None,
    /// Quickly.
    Lz4,
    /// Well. A build without zstd uses LZ4.
    Zstd,
}

impl std::str::FromStr for Compression {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Ok(match name.parse()? {
            Codec::None => Self::None,
            Codec::Lz4 => Self::Lz4,
            Codec::Zstd => Self::Zstd,
        })
    }
}

impl From<Compression> for Codec {
    fn from(compression: Compression) -> Self {
        match compression {
            Compression::None => Self::None,
            Compression::Lz4 => Self::Lz4,
            Compression::Zstd => Self::Zstd,
        }
    }
}
