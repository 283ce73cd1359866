//! Codes of all sources in one numbering, and their names.

use hvtrace_model::{Code, Source};
use serde::{Deserialize, Serialize};

use super::Machine;

/// A [`Code`] together with its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CodeId(u64);

impl CodeId {
    /// `code` of source `source`.
    #[inline]
    pub fn new(source: usize, code: Code) -> Self {
        Self((source as u64) << 48 | u64::from(code.set) << 32 | u64::from(code.value))
    }

    /// A number whose low seven bits differ between most codes that occur together.
    #[inline]
    pub fn digest(self) -> usize {
        (self.0 ^ self.0 >> 27 ^ self.0 >> 7) as usize
    }

    /// The index of its source.
    #[inline]
    pub fn source(self) -> usize {
        (self.0 >> 48) as usize
    }

    /// The code within its source.
    #[inline]
    pub fn code(self) -> Code {
        Code::new((self.0 >> 32) as u16, self.0 as u32)
    }
}

/// A code as users see it. Codes with equal names are one row of a report.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CodeName {
    /// What kind of thing it is: `exit`, `hypercall`, `irq`.
    pub kind: String,
    /// Its label, or else its kind and number.
    pub name: String,
    /// The source's own number, where it has one.
    pub number: Option<u32>,
}

impl Machine {
    /// The name of a code; `sources` are those of the trace.
    pub fn code_name(&self, sources: &[Source], id: CodeId) -> CodeName {
        let (source, code) = (sources.get(id.source()), id.code());
        let set = source.and_then(|source| source.code_sets.get(usize::from(code.set)));
        let kind = set.map_or("code", |set| &set.name);
        let learnt = self.code_names.get(&id).map(String::as_str);
        let label = learnt.or_else(|| source?.label(code));
        CodeName {
            kind: kind.into(),
            name: label.map_or_else(|| format!("{kind} {}", code.value), String::from),
            number: (!set.is_some_and(|set| set.synthetic)).then_some(code.value),
        }
    }
}
