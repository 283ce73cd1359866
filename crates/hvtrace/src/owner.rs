//! Who writes a ring.

use crate::Name;
use crate::region::{put_words, words_of};

/// Who writes a ring. Each chunk repeats it, because threads hand rings on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Owner {
    /// Nobody: the ring is free, or the pool is damaged.
    None,
    /// A physical CPU, at one level of nesting.
    Cpu {
        /// The CPU's number.
        cpu: u32,
        /// By convention 0 for tasks, 1 for interrupts and 2 for NMIs.
        level: u8,
    },
    /// A thread of the producing process.
    Thread {
        /// The kernel's id for the thread.
        tid: u32,
        /// Its name when it first logged.
        name: Name<16>,
    },
}

impl Owner {
    pub(crate) const WORDS: usize = 6;

    /// A CPU at a level of nesting.
    pub const fn cpu(cpu: u32, level: u8) -> Self {
        Self::Cpu { cpu, level }
    }

    /// A thread. Its name is cut to 16 bytes.
    pub fn thread(tid: u32, name: &str) -> Self {
        Self::Thread { tid, name: Name::new(name) }
    }

    pub(crate) fn encode(self) -> [u32; Self::WORDS] {
        match self {
            Self::None => [0; Self::WORDS],
            Self::Cpu { cpu, level } => [1 | u32::from(level) << 8, cpu, 0, 0, 0, 0],
            Self::Thread { tid, name } => {
                let [a, b, c, d] = words_of(&name.0);
                [2, tid, a, b, c, d]
            }
        }
    }

    pub(crate) fn decode([kind, id, name @ ..]: [u32; Self::WORDS]) -> Self {
        match kind & 0xff {
            1 => Self::cpu(id, (kind >> 8) as u8),
            2 => {
                let mut bytes = [0; 16];
                put_words(&mut bytes, &name);
                Self::Thread { tid: id, name: Name::from_bytes(&bytes) }
            }
            _ => Self::None,
        }
    }
}
