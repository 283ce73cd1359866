//! What the codes of all sources stand for, and their names.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use hvtrace_model::{CodeClass, Source};
use serde::{Deserialize, Serialize};

use crate::ids::CodeId;

/// A code as users see it. Codes with equal names are one row of a report.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CodeName {
    /// What kind of thing it is: `exit`, `hypercall`, `irq`.
    pub kind: String,
    /// Its label, or else its kind and number.
    pub name: String,
    /// The source's own number, where it has one.
    pub number: Option<u32>,
    /// Whether `name` is a label, and not made from its kind and number.
    pub is_label: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Codes {
    classes: Arc<HashMap<CodeId, CodeClass>>,
    /// By source and set, the numberings in which some code is a halt.
    sets_with_halts: HashSet<(usize, u16)>,
    /// A bit for the [digest](CodeId::digest) of each halt. It spares most exits a look-up.
    halt_digests: u128,
    /// Names that events have given, such as those of interrupt handlers.
    learnt_names: HashMap<CodeId, String>,
}

#[inline]
fn digest_bit(code: CodeId) -> u128 {
    1 << (code.digest() % u128::BITS as usize)
}

impl Codes {
    pub fn declare(&mut self, sources: &[Source]) {
        let mut classes = HashMap::default();
        for (index, source) in sources.iter().enumerate() {
            for (&code, &class) in &source.classes {
                classes.insert(CodeId::new(index, code), class);
                if class == CodeClass::Halt {
                    self.sets_with_halts.insert((index, code.set));
                    self.halt_digests |= digest_bit(CodeId::new(index, code));
                }
            }
        }
        self.classes = Arc::new(classes);
    }

    pub fn learn_name(&mut self, code: CodeId, name: &str) {
        self.learnt_names.insert(code, name.into());
    }

    #[inline]
    pub fn class(&self, code: Option<CodeId>) -> Option<CodeClass> {
        self.classes.get(&code?).copied()
    }

    #[inline]
    pub fn is_halt(&self, code: Option<CodeId>) -> bool {
        code.is_some_and(|code| self.halt_digests & digest_bit(code) != 0)
            && self.class(code) == Some(CodeClass::Halt)
    }

    /// Whether a halt would have been recognised in the numbering of `reason`.
    pub fn knows_halts_among(&self, reason: Option<CodeId>) -> bool {
        reason.is_some_and(|id| self.sets_with_halts.contains(&(id.source(), id.code().set)))
    }

    pub fn name(&self, sources: &[Source], id: CodeId) -> CodeName {
        let code = id.code();
        let source = sources.get(id.source());
        let set = source.and_then(|source| source.code_sets.get(usize::from(code.set)));
        let kind = set.map_or("code", |set| &set.name);
        let learnt = self.learnt_names.get(&id).map(String::as_str);
        let label = learnt.or_else(|| source?.label(code));
        let name = match label {
            Some(label) => label.into(),
            None if set.is_some_and(|set| set.hex) => format!("{kind} {:#x}", code.value),
            None => format!("{kind} {}", code.value),
        };
        let is_synthetic = set.is_some_and(|set| set.synthetic);
        let number = (!is_synthetic).then_some(code.value);
        CodeName { kind: kind.into(), name, number, is_label: label.is_some() }
    }
}
