//! Sharing a CPU's performance monitors: what the hardware must have, who may use them, and the
//! state that moves with a vCPU.

use crate::Profile;
use core::fmt;

/// The cycle counter's number, and its bit in the enable and overflow registers.
const CYCLE_COUNTER: usize = 31;

const PMUV3P1: u64 = 4;
const PMUV3P5: u64 = 6;
const PMUV3P8: u64 = 8;
const DEBUGV8P2: u64 = 8;

/// Why a CPU's PMU cannot be shared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unsupported {
    /// The value of `ID_AA64DFR0_EL1.PMUVer`.
    Pmu(u64),
    /// The value of `ID_AA64DFR0_EL1.DebugVer`.
    Debug(u64),
}

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Pmu(0) => write!(f, "FEAT_PMUv3p1 is needed, and this CPU has no PMU"),
            Self::Pmu(version) => write!(
                f,
                "a PMU from FEAT_PMUv3p1 to FEAT_PMUv3p8 is needed (PMUVer {PMUV3P1} to \
                 {PMUV3P8}), and this CPU has PMUVer {version}"
            ),
            Self::Debug(version) => write!(
                f,
                "FEAT_Debugv8p2 is needed (DebugVer {DEBUGV8P2} or more), and this CPU has \
                 DebugVer {version}"
            ),
        }
    }
}

impl core::error::Error for Unsupported {}

/// A PMU that can be kept from counting at EL2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(u64);

impl Version {
    /// Checks the value of `ID_AA64DFR0_EL1`.
    pub fn check(id_aa64dfr0: u64) -> Result<Self, Unsupported> {
        match (id_aa64dfr0 >> 8 & 0xf, id_aa64dfr0 & 0xf) {
            (pmu @ PMUV3P1..=PMUV3P8, DEBUGV8P2..) => Ok(Self(pmu)),
            (PMUV3P1..=PMUV3P8, debug) => Err(Unsupported::Debug(debug)),
            (pmu, _) => Err(Unsupported::Pmu(pmu)),
        }
    }

    /// Whether it has `MDCR_EL2.HCCD`, and event counters of 64 bits. If not, only `PMCR_EL0.DP`
    /// stops the cycle counter at EL2, and a guest must be kept from clearing that.
    pub fn is_v3p5(self) -> bool {
        self.0 >= PMUV3P5
    }
}

/// What a VM's configuration asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rights {
    /// It has a PMU of its own.
    pub enable_pmu_virtualization: bool,
    /// The deprecated name of that.
    pub is_vm_pmu_control_privileged: bool,
    /// It owns the platform's uncore PMU.
    pub enable_uncore_pmu_passthru: bool,
}

impl Rights {
    /// Whether the VM has a PMU, which does not depend on the profile.
    pub fn has_pmu(self) -> bool {
        self.enable_pmu_virtualization || self.is_vm_pmu_control_privileged
    }

    /// Whether it gets the uncore PMU. That sees every partition, so only development allows it.
    pub fn has_uncore(self, profile: Profile) -> bool {
        self.enable_uncore_pmu_passthru && profile.has_tracing()
    }

    /// What the integrator should be told.
    pub fn warnings(self, profile: Profile) -> impl Iterator<Item = &'static str> {
        let deprecated =
            "is_vm_pmu_control_privileged is deprecated; use enable_pmu_virtualization";
        let withheld = "enable_uncore_pmu_passthru is ignored: only dev_nsr and debug_sr allow it";
        let is_withheld = self.enable_uncore_pmu_passthru && !self.has_uncore(profile);
        [(self.is_vm_pmu_control_privileged, deprecated), (is_withheld, withheld)]
            .into_iter()
            .filter_map(|(applies, text)| applies.then_some(text))
    }
}

/// A register, named as the architecture does without `PM` and `_ELx`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    /// Control of the whole PMU.
    Cr,
    /// Enables counters.
    CntEnSet,
    /// Disables them.
    CntEnClr,
    /// Enables their overflow interrupts.
    IntEnSet,
    /// Disables those.
    IntEnClr,
    /// Sets their overflow flags.
    OvsSet,
    /// Clears those.
    OvsClr,
    /// Selects an event counter.
    Selr,
    /// What EL0 may access.
    UserEnr,
    /// The cycle count.
    Ccntr,
    /// Its filter.
    Ccfiltr,
    /// The count of the event counter that `Selr` names.
    XevCntr,
    /// Its event and filter.
    XevTyper,
}

/// A CPU's PMU, seen from EL2.
pub trait Registers {
    /// Reads a register.
    fn read(&mut self, register: Register) -> u64;
    /// Writes a register, so that the next access sees the effect.
    fn write(&mut self, register: Register, value: u64);
}

/// One vCPU's PMU, while it is not in the CPU. It starts with everything zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct State {
    event_counters: usize,
    control: u64,
    enabled: u64,
    interrupting: u64,
    overflowed: u64,
    selected: u64,
    user_access: u64,
    cycles: (u64, u64),
    /// Each count with its event and filter.
    events: [(u64, u64); CYCLE_COUNTER],
}

impl State {
    /// A PMU with the cycle counter and the first `event_counters` of the others.
    pub fn new(event_counters: usize) -> Self {
        Self { event_counters: event_counters.min(CYCLE_COUNTER), ..Self::default() }
    }

    /// Takes the state out of the CPU, and leaves nothing counting, pending or open to EL0.
    /// The counts stay behind: trap the PMU until the next [`State::restore`] overwrites them.
    #[inline]
    pub fn save(&mut self, pmu: &mut impl Registers) {
        use Register::*;
        let own = 1 << CYCLE_COUNTER | ((1 << self.event_counters) - 1);
        let mut take = |set, clear| {
            let bits = pmu.read(set) & own;
            pmu.write(clear, own);
            bits
        };
        // Counting stops first, so that no overflow comes after the flags are read.
        self.enabled = take(CntEnSet, CntEnClr);
        self.interrupting = take(IntEnSet, IntEnClr);
        self.overflowed = take(OvsSet, OvsClr);
        (self.control, self.selected) = (pmu.read(Cr), pmu.read(Selr));
        self.user_access = pmu.read(UserEnr);
        pmu.write(UserEnr, 0);
        self.cycles = (pmu.read(Ccntr), pmu.read(Ccfiltr));
        for (number, event) in (0..).zip(&mut self.events[..self.event_counters]) {
            pmu.write(Selr, number);
            *event = (pmu.read(XevCntr), pmu.read(XevTyper));
        }
    }

    /// Puts the state in a CPU whose counters are disabled, as [`State::save`] leaves them.
    #[inline]
    pub fn restore(&self, pmu: &mut impl Registers) {
        use Register::*;
        pmu.write(Cr, self.control);
        for (number, &(count, kind)) in (0..).zip(&self.events[..self.event_counters]) {
            pmu.write(Selr, number);
            pmu.write(XevTyper, kind);
            pmu.write(XevCntr, count);
        }
        pmu.write(Ccfiltr, self.cycles.1);
        pmu.write(Ccntr, self.cycles.0);
        pmu.write(Selr, self.selected);
        pmu.write(UserEnr, self.user_access);
        pmu.write(OvsSet, self.overflowed);
        pmu.write(IntEnSet, self.interrupting);
        pmu.write(CntEnSet, self.enabled);
    }

    /// Whether its overflow interrupt is raised.
    pub fn is_interrupting(&self) -> bool {
        self.control & 1 != 0 && self.interrupting & self.overflowed != 0
    }
}
