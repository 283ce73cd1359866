//! A source's own numbers, their names, and what they stand for.

use serde::de::value::StrDeserializer;
use serde::{Deserialize, Serialize};

use crate::Labels;

/// A source's own number for an exit reason, a call, an interrupt or a cause of waiting.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Code {
    /// Which of [`crate::Source::code_sets`] names it.
    pub set: u16,
    /// The number.
    pub value: u32,
    #[serde(skip)]
    spare: SpareByte,
}

/// Fills a byte of padding, so that the compiler can store `None` there. An `Option<Code>` then
/// takes 8 bytes, which keeps an activity small.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
enum SpareByte {
    #[default]
    Unused,
}

impl Code {
    /// `value`, named by code set `set`.
    #[inline]
    pub const fn new(set: u16, value: u32) -> Self {
        Self { set, value, spare: SpareByte::Unused }
    }
}

impl std::fmt::Debug for Code {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Code").field("set", &self.set).field("value", &self.value).finish()
    }
}

/// One numbering, such as SVM's exit reasons or Xen's hypercalls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CodeSet {
    /// What one of them is called: `exit`, `hypercall`, `irq`, `vector`.
    pub name: String,
    /// The names of the values that have one.
    pub labels: Labels,
    /// The numbers are ours, not the producer's, and mean nothing to users.
    pub synthetic: bool,
    /// A value that has no name is shown in hexadecimal.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hex: bool,
}

impl CodeSet {
    /// A set of the producer's own numbers.
    pub fn new(name: &str, labels: Labels) -> Self {
        Self { name: name.into(), labels, ..Self::default() }
    }
}

/// What a code stands for. A reader declares it, so that no analysis has to read a label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CodeClass {
    /// An exit, or a call, in which the guest asks to rest until its next interrupt.
    Halt,
    /// An exit for a call to the hypervisor. The guest may have asked to sleep in it.
    Hypercall,
    /// An exit for a port or for device memory.
    DeviceAccess,
    /// An exit for guest memory that was not mapped.
    MemoryFault,
    /// An exit that a physical interrupt or timer forced, wherever the guest happened to be.
    Interrupt,
    /// A detail of an exit: the guest locked two cache lines at once, which the host punishes.
    SplitLock,
    /// A detail of an exit: a signal sent the vCPU back to its VMM.
    Signalled,
    /// An exit, or a detail of one: the guest powers off or resets.
    PowerOff,
    /// An exit, or a detail of one: an error from which the vCPU does not go on.
    Fatal,
    /// A finer state: the task waits for a lock.
    LockWait,
    /// A finer state: the task waits in the kernel, and no signal can end the wait.
    Uninterruptible,
    /// A finer state: the task is stopped or paused. Or a signal that stops it.
    Paused,
    /// A finer state: the task has work, and a limit on its CPU time holds it. Or what imposes that.
    Throttled,
    /// An interrupt handler that runs in a thread, and can lose its CPU to another.
    SoftInterrupt,
}

impl CodeClass {
    /// The words by which a label is classed where nothing is declared. The first class wins.
    const WORDS: [(Self, &[&str]); 5] = [
        (Self::Halt, &["hlt", "halt", "wfi", "wfe", "wfx", "mwait", "idle"]),
        (Self::LockWait, &["mutex", "rwlock", "lock"]),
        (Self::DeviceAccess, &["io", "ioio"]),
        (Self::MemoryFault, &["npf", "ept"]),
        (Self::Hypercall, &["hypercall", "hvc", "hvc64", "smc", "smc64", "vmcall", "vmmcall"]),
    ];

    /// The class that a producer's schema calls `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::deserialize(StrDeserializer::<serde::de::value::Error>::new(name)).ok()
    }

    /// The class that one of the documented words in `label` gives.
    pub fn from_label(label: &str) -> Option<Self> {
        let label = label.to_ascii_lowercase();
        let words: Vec<&str> =
            label.split(|letter: char| !letter.is_ascii_alphanumeric()).collect();
        let fitting =
            Self::WORDS.iter().find(|(_, known)| known.iter().any(|it| words.contains(it)));
        fitting.map(|&(class, _)| class)
    }
}

/// A producer's word on what some of its codes stand for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClassDeclaration {
    /// The [`CodeSet::name`] of the codes.
    pub kind: String,
    /// Which of them.
    pub code: CodeChoice,
    /// `None` takes away a class that the code's name would give it.
    pub class: Option<CodeClass>,
}

/// See [`ClassDeclaration::code`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CodeChoice {
    /// The one with this value.
    Number(u32),
    /// Those with this label.
    Name(String),
}

impl ClassDeclaration {
    /// The codes that it speaks of, among a source's `sets`.
    pub(crate) fn codes(&self, sets: &[CodeSet]) -> Vec<Code> {
        let mut codes = Vec::new();
        for (index, set) in (0..=u16::MAX).zip(sets).filter(|(_, set)| set.name == self.kind) {
            match &self.code {
                CodeChoice::Number(_) if set.synthetic => {}
                CodeChoice::Number(value) => codes.push(Code::new(index, *value)),
                CodeChoice::Name(name) => {
                    let named = set.labels.iter().filter(|(_, label)| *label == name);
                    codes.extend(named.map(|(&value, _)| Code::new(index, value as u32)));
                }
            }
        }
        codes
    }
}
