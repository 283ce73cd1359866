use hvtrace_arm::Profile;
use hvtrace_arm::pmu::{Register, Registers, Rights, State, Unsupported, Version};
use std::collections::BTreeMap;

/// The registers that are not zero, by name and by the selected counter.
#[derive(Clone, Debug, Default, PartialEq)]
struct Pmu(BTreeMap<(u8, u64), u64>);

impl Pmu {
    fn key(&mut self, register: Register) -> (u8, u64) {
        let is_selected = matches!(register, Register::XevCntr | Register::XevTyper);
        (register as u8, if is_selected { self.read(Register::Selr) } else { 0 })
    }
}

impl Registers for Pmu {
    fn read(&mut self, register: Register) -> u64 {
        let key = self.key(register);
        self.0.get(&key).copied().unwrap_or(0)
    }

    fn write(&mut self, register: Register, value: u64) {
        use Register::*;
        let (register, value) = match register {
            CntEnSet | IntEnSet | OvsSet => (register, self.read(register) | value),
            CntEnClr => (CntEnSet, self.read(CntEnSet) & !value),
            IntEnClr => (IntEnSet, self.read(IntEnSet) & !value),
            OvsClr => (OvsSet, self.read(OvsSet) & !value),
            _ => (register, value),
        };
        let key = self.key(register);
        self.0.insert(key, value);
        self.0.retain(|_, value| *value != 0);
    }
}

#[test]
fn a_vcpu_finds_its_own_state_and_none_of_anothers() {
    use Register::*;
    let mut pmu = Pmu::default();
    // The hypervisor's own counter.
    pmu.write(CntEnSet, 1 << 4);
    let fresh = pmu.clone();
    for number in 0..4 {
        pmu.write(Selr, number);
        pmu.write(XevCntr, 100 + number);
        pmu.write(XevTyper, 8);
    }
    for register in [Cr, CntEnSet, IntEnSet, OvsSet, Selr, UserEnr, Ccntr, Ccfiltr] {
        pmu.write(register, if register == Selr { 1 } else { 1 << 31 | 1 });
    }
    let (used, mut first, mut second) = (pmu.clone(), State::new(4), State::new(4));

    first.save(&mut pmu);
    assert_eq!([CntEnSet, IntEnSet, OvsSet, UserEnr].map(|it| pmu.read(it)), [1 << 4, 0, 0, 0]);
    second.restore(&mut pmu);
    assert_eq!(pmu, fresh);
    second.save(&mut pmu);
    first.restore(&mut pmu);
    assert_eq!(pmu, used);
    assert!(first.is_interrupting() && !second.is_interrupting());
}

#[test]
fn the_pmu_must_be_from_v3p1_to_v3p8_with_debug_v8p2() {
    let check = |pmu: u64, debug| Version::check(pmu << 8 | debug).map(Version::is_v3p5);
    assert_eq!([4, 5, 6, 8].map(|pmu| check(pmu, 8)), [false, false, true, true].map(Ok));
    for pmu in [0, 1, 9, 15] {
        assert_eq!(check(pmu, 9), Err(Unsupported::Pmu(pmu)));
    }
    assert_eq!(check(6, 7), Err(Unsupported::Debug(7)));
}

#[test]
fn only_development_profiles_pass_the_uncore_pmu_through() {
    let mut rights = Rights::default();
    rights.enable_uncore_pmu_passthru = true;
    for &profile in Profile::ALL {
        let allowed = matches!(profile, Profile::DevNsr | Profile::DebugSr);
        assert_eq!(rights.has_uncore(profile), allowed);
        assert_eq!(rights.warnings(profile).count(), usize::from(!allowed));
    }
}
