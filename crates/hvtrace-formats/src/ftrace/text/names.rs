//! Turns what a text spells out back into the kernel's numbers: exit reasons, thread states, block
//! devices and the like.

use std::sync::Arc;

use foldhash::HashMap;
use hvtrace_model::{CodeSet, EventType, Kind, Source};

use super::pattern::{Data, Datum, number};
use crate::ftrace::source::{set_isa, set_kind, task_states};
use crate::linux::codes::{FIRST_NAMED_EXIT, Isa, NAMED_ISA, Set, code_sets};

/// The letters of today's kernels, from bit 0 up. The next bit means preempted.
const STATES: &[u8] = b"SDTtXZPI";
/// The letters that trace-cmd's plugin gave to those bits until 2023, whatever the kernel.
const OLD_PLUGIN_STATES: &[u8] = b"SDTtZXxW";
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

/// The two fields of an x86 exit that its name stands for.
#[derive(Clone, Copy)]
struct X86Reason {
    /// 0 if the name does not tell.
    isa: u64,
    code: u64,
}

pub(super) struct Names {
    sets: Vec<CodeSet>,
    x86_reasons: HashMap<Vec<u8>, X86Reason>,
    isa: Option<Isa>,
    /// The letters that trace-cmd's plugin is taken to use, until one of them shows otherwise.
    plugin_states: &'static [u8],
}

impl Names {
    pub fn new() -> Self {
        let sets = code_sets();
        Self { x86_reasons: x86_reasons(&sets), sets, isa: None, plugin_states: OLD_PLUGIN_STATES }
    }

    /// Replaces the names among an event's fields with numbers.
    pub fn resolve(&mut self, event: &[u8], data: &mut Data<'_>) {
        match event {
            b"sched_switch" => self.resolve_state(data),
            b"kvm_exit" => {
                self.resolve_x86_exit(b"exit_reason", data);
                self.resolve_arm_exit(data);
            }
            b"kvm_nested_vmexit_inject" => self.resolve_x86_exit(b"exit_code", data),
            b"kvm_guest_exit" => self.resolve_name(Set::PowerExit, b"trap", data),
            b"kvm_userspace_exit" => replace_number(data, b"error", b"errno", i64::wrapping_neg),
            b"kvm_apic_accept_irq" | b"kvm_apicv_accept_irq" => {
                replace_number(data, b"mode", b"dm", |mode| mode << 8);
            }
            _ if event.starts_with(b"block_rq_") => join_device_number(data),
            _ => {}
        }
    }

    fn resolve_state(&mut self, data: &mut Data<'_>) {
        for (key, datum) in data.iter_mut() {
            let Datum::Text(letters) = *datum else { continue };
            let table = match *key {
                b"prev_state" => STATES,
                b"plugin_state" => {
                    // Two letters are only in the plugin's old table, and two only in its new one.
                    match letters.first() {
                        Some(b'I' | b'P') => self.plugin_states = STATES,
                        Some(b'x' | b'W') => self.plugin_states = OLD_PLUGIN_STATES,
                        _ => {}
                    }
                    self.plugin_states
                }
                _ => continue,
            };
            *key = b"prev_state";
            *datum = Datum::Number(state_bits(letters, table) as i64);
        }
    }

    fn resolve_x86_exit(&mut self, key: &[u8], data: &mut Data<'_>) {
        if let Some(datum) = find(data, key)
            && let Datum::Text(name) = *datum
        {
            let reason = self.x86_reason(name);
            *datum = Datum::Number(reason.code as i64);
            data.push((b"isa", Datum::Number(reason.isa as i64)));
        }
        if self.isa.is_none()
            && let Some(&mut Datum::Number(isa)) = find(data, b"isa")
        {
            self.isa = Isa::of_field(isa as u64);
        }
    }

    fn x86_reason(&mut self, name: &[u8]) -> X86Reason {
        if let Some(&known) = self.x86_reasons.get(name) {
            return known;
        }
        let (bare, flags) = split_vmx_flags(name);
        let digits = bare.strip_prefix(b"UNKNOWN (").and_then(|rest| rest.strip_suffix(b")"));
        match (number(digits.unwrap_or(bare)), self.x86_reasons.get(bare)) {
            (Some(Datum::Hex(code)), _) => X86Reason { isa: 0, code: code | flags },
            (Some(Datum::Number(code)), _) => X86Reason { isa: 0, code: code as u64 },
            (_, Some(&known)) if known.isa == Isa::Vmx as u64 => {
                X86Reason { code: known.code | flags, ..known }
            }
            _ => self.number_new_exit(name),
        }
    }

    /// Gives a number of our own to an exit that is newer than our tables.
    fn number_new_exit(&mut self, name: &[u8]) -> X86Reason {
        let count = self.sets[Set::NamedExit as usize].labels.len();
        let reason = X86Reason { isa: NAMED_ISA, code: FIRST_NAMED_EXIT + count as u64 };
        if count < NAMED_LIMIT {
            self.learn(Set::NamedExit, reason.code, name);
            self.x86_reasons.insert(name.to_vec(), reason);
        }
        reason
    }

    /// arm64 prints the exception class both as a number and by name.
    fn resolve_arm_exit(&mut self, data: &mut Data<'_>) {
        let Some(datum) = find(data, b"esr_ec") else { return };
        if let Datum::Hex(class) = *datum {
            *datum = Datum::Number(class as i64);
            if let Some(&mut Datum::Text(name)) = find(data, b"class") {
                self.learn(Set::ArmTrap, class, name);
            }
        }
        data.retain(|&(key, _)| key != b"class");
        self.resolve_name(Set::ArmExit, b"ret", data);
    }

    /// Replaces a name from `set` with its number. A new name gets one of our own.
    fn resolve_name(&mut self, set: Set, key: &[u8], data: &mut Data<'_>) {
        let Some(datum) = find(data, key) else { return };
        let Datum::Text(name) = *datum else { return };
        let labels = &self.sets[set as usize].labels;
        let known = labels.iter().find(|(_, label)| label.as_bytes() == name);
        let code = match (known, number(name)) {
            (Some((&code, _)), _) | (_, Some(Datum::Hex(code))) => code,
            _ => FIRST_NAMED_EXIT + labels.len() as u64,
        };
        self.learn(set, code, name);
        *datum = Datum::Number(code as i64);
    }

    fn learn(&mut self, set: Set, code: u64, name: &[u8]) {
        let labels = &mut self.sets[set as usize].labels;
        if !labels.contains_key(&code) && labels.len() < NAMED_LIMIT && number(name).is_none() {
            Arc::make_mut(labels).insert(code, String::from_utf8_lossy(name).into_owned());
        }
    }

    /// Adds `events` to the source, with the labels that a stored format would have given them.
    pub fn finish(self, events: Vec<EventType>, source: &mut Source) {
        let labelled_fields = self.labelled_fields();
        for mut event in events {
            for (name_start, field, kind) in &labelled_fields {
                let is_number = event.field(field).is_some_and(|old| old.kind != Kind::Text);
                if is_number && event.name.starts_with(name_start) {
                    set_kind(&mut event, field, kind.clone());
                }
            }
            source.schema.add(event);
        }
        source.code_sets = self.sets;
        if let Some(isa) = self.isa {
            set_isa(source, isa);
        }
    }

    /// How an event's name starts, one of its fields, and that field's labels.
    fn labelled_fields(&self) -> [(&'static str, &'static str, Kind); 10] {
        let of_set = |set: Set| Kind::Enum(Arc::clone(&self.sets[set as usize].labels));
        let letters = (0..).zip(STATES).map(|(bit, &letter)| (1 << bit, char::from(letter).into()));
        [
            ("sched_switch", "prev_state", task_states(letters.collect())),
            ("kvm_exit", "ret", of_set(Set::ArmExit)),
            ("kvm_exit", "esr_ec", of_set(Set::ArmTrap)),
            ("kvm_exit", "exit_reason", of_set(Set::NamedExit)),
            ("kvm_guest_exit", "trap", of_set(Set::PowerExit)),
            ("kvm_s390_sie_exit", "icptcode", of_set(Set::S390Exit)),
            ("kvm_userspace_exit", "reason", of_set(Set::UserSpaceExit)),
            ("kvm_mmio", "type", Kind::labelled((0..).zip(["unsatisfied-read", "read", "write"]))),
            ("kvm_fpu", "load", Kind::labelled((0..).zip(["unload", "load"]))),
            ("softirq_", "vec", of_set(Set::Softirq)),
        ]
    }
}

/// A VMX reason is followed by its flags: one by name, and any others as a number.
fn split_vmx_flags(mut name: &[u8]) -> (&[u8], u64) {
    let mut flags = 0;
    while let Some(space) = memchr::memrchr(b' ', name) {
        flags |= match (&name[space + 1..], number(&name[space + 1..])) {
            (b"FAILED_VMENTRY", _) => FAILED_ENTRY,
            (_, Some(Datum::Hex(bits))) => bits,
            _ => break,
        };
        name = &name[..space];
    }
    (name, flags)
}

/// Every name that the kernel or trace-cmd's plugin has for an x86 exit.
fn x86_reasons(sets: &[CodeSet]) -> HashMap<Vec<u8>, X86Reason> {
    let mut reasons = HashMap::default();
    let mut add = |name: String, isa: Isa, code: u64| {
        reasons.insert(name.into_bytes(), X86Reason { isa: isa as u64, code });
    };
    for (&code, name) in sets[Set::VmxExit as usize].labels.iter() {
        add(name.clone(), Isa::Vmx, code);
    }
    // What INTERRUPT_WINDOW was called before 5.6.
    add("PENDING_INTERRUPT".into(), Isa::Vmx, 7);
    for (&code, name) in sets[Set::SvmExit as usize].labels.iter() {
        add(name.clone(), Isa::Svm, code);
        let plugin_name = match name.strip_suffix(" excp") {
            Some(exception) => format!("EXIT_EXCP_{exception}"),
            None => format!("EXIT_{}", name.to_uppercase()),
        };
        add(plugin_name, Isa::Svm, code);
    }
    for (name, code) in PLUGIN_SVM_NAMES {
        add(format!("EXIT_{name}"), Isa::Svm, code);
    }
    reasons
}

fn find<'d, 'a>(data: &'d mut Data<'a>, key: &[u8]) -> Option<&'d mut Datum<'a>> {
    data.iter_mut().find(|field| field.0 == key).map(|field| &mut field.1)
}

/// Replaces a number as it is printed with the field that it was printed from.
fn replace_number(data: &mut Data<'_>, printed: &[u8], field: &'static [u8], undo: fn(i64) -> i64) {
    for (key, datum) in data.iter_mut().filter(|(key, _)| *key == printed) {
        if let Datum::Number(value) = *datum {
            *key = field;
            *datum = Datum::Number(undo(value));
        }
    }
}

/// Turns a leading `major,minor` into the kernel's `dev`.
fn join_device_number(data: &mut Data<'_>) {
    if let [(b"major", Datum::Number(major)), (b"minor", Datum::Number(minor)), ..] = data[..] {
        data.remove(0);
        data[0] = (b"dev", Datum::Number(major << 20 | minor));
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
