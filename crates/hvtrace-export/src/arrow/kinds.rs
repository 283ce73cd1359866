//! The kinds of interval.

use std::str::FromStr;

/// What an interval measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum IntervalKind {
    /// A CPU does one thing.
    Cpu,
    /// A task is in one run state.
    State,
    /// From a wake-up to a CPU.
    WakeLatency,
    /// From losing a CPU to getting one back.
    Preemption,
    /// From a guest exit to the next entry.
    Exit,
    /// A hypercall, a kernel call or a trap.
    Call,
    /// A physical interrupt.
    Interrupt,
    /// From an injection to its delivery.
    VirtualInterrupt,
}

impl IntervalKind {
    /// Every kind.
    pub const ALL: [Self; 8] = [
        Self::Cpu,
        Self::State,
        Self::WakeLatency,
        Self::Preemption,
        Self::Exit,
        Self::Call,
        Self::Interrupt,
        Self::VirtualInterrupt,
    ];

    /// As the column `kind` has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::State => "state",
            Self::WakeLatency => "wake_latency",
            Self::Preemption => "preemption",
            Self::Exit => "exit",
            Self::Call => "call",
            Self::Interrupt => "interrupt",
            Self::VirtualInterrupt => "virtual_interrupt",
        }
    }
}

impl FromStr for IntervalKind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|kind| kind.name() == text).ok_or_else(|| {
            format!(
                "no interval is a `{text}`; there are: {}",
                Self::ALL.map(Self::name).join(", ")
            )
        })
    }
}
