//! Infers the processor's vendor, and roughly Xen's release, from the exits in a trace.

use super::id::{self, NESTED, WIDE};
use super::record::word;
use super::source::{Release, Variant, Vendor};
use crate::{BadOption, Input, OpenOptions, Result};

/// The lead in telling exits that ends the search. One alone could be damage.
const CONVINCING: u32 = 16;

#[derive(Default)]
pub(super) struct Evidence {
    /// Exits with the id that both vendors have used.
    shared_id: u32,
    /// Exits with the id that is AMD's alone.
    svm_id: u32,
    /// Exits whose reason only one vendor gives.
    amd: u32,
    intel: u32,
    /// Fixed records of exits that start with a vCPU.
    of_3_1: u32,
}

/// Whether any word of `bytes` looks like the header of an exit. It vectorises, so that a trace
/// without exits is searched as fast as it is read.
pub(super) fn may_hold_exits(bytes: &[u8]) -> bool {
    let mask = 0x0fff_ffff & !(WIDE | NESTED | 1);
    let words = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    words.fold(false, |found, word| found | (word & mask == id::VMEXIT))
}

impl Evidence {
    /// Weighs an event.
    pub fn add(&mut self, id: u32, payload: &[u8]) {
        match (id & !(WIDE | NESTED), word(payload, 0)) {
            (id::SVM_EXIT, _) => self.svm_id += 1,
            (id::VMEXIT, Some(reason)) => {
                self.shared_id = self.shared_id.saturating_add(1);
                match reason {
                    _ if id & NESTED != 0 => self.amd += 1,
                    0x60..=0xff | 0x400..=0x4ff => self.amd += 1,
                    // On SVM these access a control register that exists, a debug register, or are
                    // exceptions. Xen leaves reads of debug registers 8 to 15 alone.
                    0 | 3 | 4 | 8 | 16 | 19 | 20 | 24 | 32..=39 | 48..=55 | 64..=95 => {}
                    _ => self.intel += 1,
                }
            }
            _ => {}
        }
    }

    /// Weighs an event from a fixed record.
    pub fn add_fixed(&mut self, id: u32, payload: &[u8]) {
        let domain = word(payload, 0).unwrap_or(0) >> 16;
        if id == id::VMEXIT && (1..super::IDLE_DOMAIN).contains(&domain) {
            self.of_3_1 = self.of_3_1.saturating_add(1);
            self.add(id, &payload[8..]);
        } else {
            self.add(id, payload);
        }
    }

    pub fn is_convincing(&self) -> bool {
        (self.amd + self.svm_id).abs_diff(self.intel) >= CONVINCING
    }

    /// Decides, unless the user has, and says what was only inferred.
    pub fn conclude(&self, input: &Input, options: &OpenOptions, fixed: bool) -> Result<Variant> {
        let inferred = match (self.amd + self.svm_id).cmp(&self.intel) {
            std::cmp::Ordering::Greater => Some(Vendor::Amd),
            std::cmp::Ordering::Less => Some(Vendor::Intel),
            std::cmp::Ordering::Equal => None,
        };
        let given = match options.get("vendor") {
            Some(name) => Some(Vendor::from_name(name).ok_or(BadOption::Vendor(name.into()))?),
            None => None,
        };
        let note = |text: String| input.diagnostics().note("vendor", || text);
        match (given, inferred) {
            (Some(given), Some(inferred)) if given != inferred => note(format!(
                "the given vendor, {}, is used, but the exit reasons look like {}",
                given.name(),
                inferred.name()
            )),
            (None, Some(vendor)) if self.shared_id > self.svm_id => note(format!(
                "the CPU vendor, {}, is inferred from the exit reasons",
                vendor.name()
            )),
            (None, None) if self.shared_id > 0 => {
                note("the exit reasons fit both AMD and Intel, so they keep their numbers".into())
            }
            _ => {}
        }
        let release = match inferred {
            _ if self.of_3_1 > self.shared_id / 2 => Release::V3_1,
            Some(Vendor::Amd) if self.svm_id > self.shared_id => Release::Since4_18,
            _ => Release::Unknown,
        };
        Ok(Variant { vendor: given.or(inferred), release, fixed })
    }
}
