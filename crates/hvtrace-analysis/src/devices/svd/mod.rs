//! Register names from CMSIS-SVD files. `xml` parses a file, and `unfold` lists its registers.

#![cfg_attr(not(feature = "svd"), allow(dead_code))]

#[cfg(feature = "svd")]
mod unfold;
#[cfg(feature = "svd")]
mod xml;

use std::collections::BTreeMap;
use std::sync::Arc;

use hvtrace_model::{Bus, RegisterPlace};

/// Arrays multiply, so a small file can describe any number of registers and fields.
const MAX_ELEMENTS: usize = 1 << 21;
/// Of clusters within clusters, and of one `derivedFrom` after another.
const MAX_DEPTH: usize = 32;
const MAX_REGISTER_BYTES: u64 = 16;

/// Why an SVD file cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SvdError(String);

type Result<T> = std::result::Result<T, SvdError>;

#[derive(Clone, Debug)]
struct BitField {
    name: String,
    shift: u32,
    width: u32,
}

#[derive(Clone, Debug)]
struct Described {
    name: String,
    bytes: u64,
    /// The one direction in which it may be used: `true` is writing.
    only: Option<bool>,
    fields: Arc<[BitField]>,
}

/// The registers of any number of SVD files.
#[derive(Clone, Debug, Default)]
pub struct RegisterNames {
    by_address: BTreeMap<u64, Vec<Described>>,
    /// Each peripheral's base, by its name in lower case.
    bases: BTreeMap<String, u64>,
}

/// A register, and how far into it an access begins.
#[derive(Clone, Copy, Debug)]
pub struct Register<'a> {
    described: &'a Described,
    offset: u64,
}

impl Register<'_> {
    /// `UART0.DR`, or `UART0.DR+1` for an access that begins inside it.
    pub fn name(&self) -> String {
        match self.offset {
            0 => self.described.name.clone(),
            offset => format!("{}+{offset}", self.described.name),
        }
    }

    /// The fields that are not zero in a little-endian `value`: `TXE MODE=2`.
    pub fn fields(&self, value: u64) -> String {
        let value = u128::from(value) << (8 * self.offset);
        let set = self.described.fields.iter().filter_map(|BitField { name, shift, width }| {
            match value.checked_shr(*shift)? & ((1 << width) - 1) {
                0 => None,
                _ if *width == 1 => Some(name.clone()),
                bits @ ..10 => Some(format!("{name}={bits}")),
                bits => Some(format!("{name}={bits:#x}")),
            }
        });
        set.collect::<Vec<_>>().join(" ")
    }
}

impl RegisterNames {
    /// Adds the registers of one file.
    #[cfg(feature = "svd")]
    pub fn add_svd(&mut self, text: &str) -> Result<()> {
        unfold::add_registers(&xml::parse(text)?, self)
    }

    /// Refuses the file, since this build has no parser for it.
    #[cfg(not(feature = "svd"))]
    pub fn add_svd(&mut self, _text: &str) -> Result<()> {
        Err(SvdError("SVD files are left out of the static hvtrace; use the full one".into()))
    }

    /// The register at a place. If `device` has a peripheral's name, offsets count from that
    /// peripheral, so that a PCI BAR may lie anywhere.
    pub fn find(
        &self,
        device: &str,
        bus: Bus,
        place: RegisterPlace,
        write: bool,
    ) -> Option<Register<'_>> {
        if bus == Bus::Config || self.by_address.is_empty() {
            return None;
        }
        let base = self.bases.get(&device.to_lowercase());
        let moved = base.zip(place.within).and_then(|(base, (_, offset))| base.checked_add(offset));
        let address = moved.or(place.address)?;
        let near = self.by_address.range(address.saturating_sub(MAX_REGISTER_BYTES - 1)..=address);
        let all = near.rev().flat_map(|(start, all)| {
            all.iter().map(move |described| Register { described, offset: address - start })
        });
        all.filter(|it| it.offset < it.described.bytes)
            .min_by_key(|it| it.described.only == Some(!write))
    }
}
