//! Turns the names in a text back into the kernel's numbers: exit reasons and thread states.

use std::sync::Arc;

use foldhash::HashMap;
use hvtrace_model::{CodeSet, EventType, Kind, Source};

use super::pattern::{Data, Datum, number};
use crate::ftrace::Isa;
use crate::ftrace::source::{set_isa, set_kind, task_states};
use crate::linux::codes::{FIRST_NAMED_EXIT, NAMED_ISA, Set, code_sets};

/// The letters of today's kernels, from bit 0 up. The next bit means preempted.
const STATES: &[u8] = b"SDTtXZPI";
/// The letters that trace-cmd's plugin gives to those bits, whatever the kernel.
const PLUGIN_STATES: &[u8] = b"SDTtZXxW";
const FAILED_ENTRY: u64 = 1 << 31;
/// The most exit names without a number that get a row each.
const NAMED_LIMIT: usize = 1024;

/// Where the plugin's name for an SVM exit is not `EXIT_` and the kernel's in capitals.
const PLUGIN_SVM_NAMES: [(&str, u64); 13] = [
    ("INTR", 0x60),
    ("IDTR_READ", 0x66),
    ("GDTR_READ", 0x67),
    ("LDTR_READ", 0x68),
    ("TR_READ", 0x69),
    ("IDTR_WRITE", 0x6a),
    ("GDTR_WRITE", 0x6b),
    ("LDTR_WRITE", 0x6c),
    ("TR_WRITE", 0x6d),
    ("IOIO", 0x7b),
    ("VMMCALL", 0x81),
    ("MWAIT_COND", 0x8c),
    ("ERR", 0xffff_ffff),
];

const USER_SPACE_EXITS: [(u64, &str); 9] = [
    (2, "KVM_EXIT_IO"),
    (3, "KVM_EXIT_HYPERCALL"),
    (5, "KVM_EXIT_HLT"),
    (6, "KVM_EXIT_MMIO"),
    (7, "KVM_EXIT_IRQ_WINDOW_OPEN"),
    (8, "KVM_EXIT_SHUTDOWN"),
    (10, "KVM_EXIT_INTR"),
    (17, "KVM_EXIT_INTERNAL_ERROR"),
    (24, "KVM_EXIT_SYSTEM_EVENT"),
];

pub(super) struct Names {
    sets: Vec<CodeSet>,
    /// Each x86 name's `isa` and `exit_reason`.
    exits: HashMap<Vec<u8>, (u64, u64)>,
    isa: Option<Isa>,
}

impl Names {
    pub fn new() -> Self {
        let (sets, mut exits) = (code_sets(), HashMap::default());
        let mut add =
            |name: String, isa: Isa, code| exits.insert(name.into_bytes(), (isa as u64, code));
        for (&code, name) in sets[Set::VmxExit as usize].labels.iter() {
            add(name.clone(), Isa::Vmx, code);
        }
        add("PENDING_INTERRUPT".into(), Isa::Vmx, 7);
        for (&code, name) in sets[Set::SvmExit as usize].labels.iter() {
            add(name.clone(), Isa::Svm, code);
            let exception = name.strip_suffix(" excp").map(|vector| format!("EXCP_{vector}"));
            add(
                format!("EXIT_{}", exception.unwrap_or_else(|| name.to_uppercase())),
                Isa::Svm,
                code,
            );
        }
        for (name, code) in PLUGIN_SVM_NAMES {
            add(format!("EXIT_{name}"), Isa::Svm, code);
        }
        Self { sets, exits, isa: None }
    }

    /// Replaces the names among an event's fields with numbers.
    pub fn resolve(&mut self, event: &[u8], data: &mut Data<'_>) {
        if event != b"kvm_exit" && event != b"sched_switch" {
            return;
        }
        let (mut isa, mut class) = (None, None);
        for (key, datum) in data.iter_mut() {
            let value = match (*key, *datum) {
                (b"prev_state", Datum::Text(letters)) => state_bits(letters, STATES),
                (b"plugin_state", Datum::Text(letters)) => {
                    *key = b"prev_state";
                    state_bits(letters, PLUGIN_STATES)
                }
                (b"exit_reason", Datum::Text(name)) => {
                    let (stated, code) = self.x86_exit(name);
                    isa = Some(stated);
                    code
                }
                (b"ret", Datum::Text(name)) => self.arm_exit(name),
                (b"isa", Datum::Number(isa)) => {
                    self.isa = self.isa.or(Isa::of_field(isa as u64));
                    continue;
                }
                (b"esr_ec", Datum::Hex(number)) => *class.insert(number),
                (b"class", Datum::Text(name)) => {
                    class.into_iter().for_each(|class| self.learn(Set::ArmTrap, class, name));
                    continue;
                }
                _ => continue,
            };
            *datum = Datum::Number(value as i64);
        }
        data.retain(|&(key, _)| key != b"class");
        if let Some(isa) = isa {
            self.isa = self.isa.or(Isa::of_field(isa));
            data.push((b"isa", Datum::Number(isa as i64)));
        }
    }

    /// An `isa`, 0 if the name does not tell, and a reason.
    fn x86_exit(&mut self, name: &[u8]) -> (u64, u64) {
        if let Some(&known) = self.exits.get(name) {
            return known;
        }
        let failed = name.strip_suffix(b" FAILED_VMENTRY");
        let bare = failed.unwrap_or(name);
        let digits = bare.strip_prefix(b"UNKNOWN (").and_then(|rest| rest.strip_suffix(b")"));
        let flags = if failed.is_some() { FAILED_ENTRY } else { 0 };
        match (number(digits.unwrap_or(bare)), self.exits.get(bare)) {
            (Some(Datum::Hex(code)), _) => (0, code | flags),
            (Some(Datum::Number(code)), _) => (0, code as u64),
            (_, Some(&(isa @ 1, code))) => (isa, code | flags),
            _ => {
                let count = self.sets[Set::NamedExit as usize].labels.len();
                let code = FIRST_NAMED_EXIT + count as u64;
                if count < NAMED_LIMIT {
                    self.learn(Set::NamedExit, code, name);
                    self.exits.insert(name.to_vec(), (NAMED_ISA, code));
                }
                (NAMED_ISA, code)
            }
        }
    }

    fn arm_exit(&mut self, name: &[u8]) -> u64 {
        let labels = &self.sets[Set::ArmExit as usize].labels;
        let known = labels.iter().find(|(_, label)| label.as_bytes() == name);
        match (known, number(name)) {
            (Some((&code, _)), _) | (_, Some(Datum::Hex(code))) => code,
            _ => {
                let code = FIRST_NAMED_EXIT + labels.len() as u64;
                self.learn(Set::ArmExit, code, name);
                code
            }
        }
    }

    fn learn(&mut self, set: Set, code: u64, name: &[u8]) {
        let labels = &mut self.sets[set as usize].labels;
        if !labels.contains_key(&code) && labels.len() < NAMED_LIMIT && number(name).is_none() {
            Arc::make_mut(labels).insert(code, String::from_utf8_lossy(name).into_owned());
        }
    }

    /// Adds `events` to the source, with the labels that a stored format would have given them.
    pub fn finish(self, events: Vec<EventType>, source: &mut Source) {
        let set = |set: Set| Kind::Enum(Arc::clone(&self.sets[set as usize].labels));
        let letters = (0..).zip(STATES).map(|(bit, &letter)| (1 << bit, char::from(letter).into()));
        let labelled = [
            ("sched_switch", "prev_state", task_states(letters.collect())),
            ("kvm_exit", "ret", set(Set::ArmExit)),
            ("kvm_exit", "esr_ec", set(Set::ArmTrap)),
            ("kvm_exit", "exit_reason", set(Set::NamedExit)),
            ("kvm_userspace_exit", "reason", Kind::labelled(USER_SPACE_EXITS)),
            ("kvm_mmio", "type", Kind::labelled((0..).zip(["unsatisfied-read", "read", "write"]))),
            ("kvm_fpu", "load", Kind::labelled((0..).zip(["unload", "load"]))),
            ("softirq_", "vec", set(Set::Softirq)),
        ];
        for mut event in events {
            for (start, field, kind) in &labelled {
                if event.name.starts_with(start)
                    && event.field(field).is_some_and(|old| old.kind != Kind::Text)
                {
                    set_kind(&mut event, field, kind.clone());
                }
            }
            source.schema.add(event);
        }
        source.code_sets = self.sets;
        self.isa.into_iter().for_each(|isa| set_isa(source, isa));
    }
}

/// The bits of a state such as `R+`, `S` or `D|K`.
fn state_bits(letters: &[u8], table: &[u8]) -> u64 {
    let position = |letter| table.iter().position(|&known| known == letter);
    match *letters {
        [b'R', b'+'] => 1 << table.len(),
        [] | [b'R', ..] => 0,
        // Old kernels write `x` for a dead thread; any other letter is some way of sleeping.
        [letter, ..] => {
            1 << position(letter).or(position(letter.to_ascii_uppercase())).unwrap_or(0)
        }
    }
}
