//! Values that a platform file may spell in several ways.

use hvtrace::kernel::ev::groups;
use hvtrace_arm::{Profile, group};
use hypervisor_abi::pct::Kind;
use serde::de::{Deserialize, Deserializer, Error};
use toml::Value;

fn parse<'de, D: Deserializer<'de>, T>(
    input: D,
    expected: &str,
    convert: impl FnOnce(&Value) -> Option<T>,
) -> Result<T, D::Error> {
    convert(&Value::deserialize(input)?)
        .ok_or_else(|| D::Error::custom(format!("expected {expected}")))
}

pub fn size<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    parse(input, r#"a number of bytes, or a size such as "64K", "8M" or "1G""#, |value| match value
    {
        Value::Integer(bytes) => u64::try_from(*bytes).ok(),
        Value::String(text) => {
            let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
            let shift = match unit.trim() {
                "K" | "KB" | "KiB" => 10,
                "M" | "MB" | "MiB" => 20,
                "G" | "GB" | "GiB" => 30,
                _ => return None,
            };
            number.parse::<u64>().ok()?.checked_mul(1 << shift)
        }
        _ => None,
    })
}

pub fn mask<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    const GROUPS: [(&str, u64); 13] = [
        ("core", group::CORE),
        ("sched", group::SCHED),
        ("irq", group::IRQ),
        ("trap", group::TRAP),
        ("vm_profile", group::VM_PROFILE),
        ("rist", group::RIST),
        ("thread_event", group::THREAD_EVENT),
        ("device_io", hvtrace_device::ev::groups::device_io.mask()),
        ("device_irq", hvtrace_device::ev::groups::device_irq.mask()),
        ("call", groups::call.mask()),
        ("process", groups::process.mask()),
        ("thread", groups::thread.mask()),
        ("message", groups::message.mask()),
    ];
    let names = GROUPS.map(|(name, _)| name).join(", ");
    let expected = format!(r#"a number, "all", "0x..." or a list of groups ({names})"#);
    parse(input, &expected, |value| match value {
        // TOML's integers are signed, so -1 is every bit.
        Value::Integer(bits) => Some(*bits as u64),
        Value::String(text) if text == "all" => Some(!0),
        Value::String(text) => u64::from_str_radix(text.strip_prefix("0x")?, 16).ok(),
        Value::Array(names) => names.iter().try_fold(0, |mask, name| {
            Some(mask | GROUPS.iter().find(|group| name.as_str() == Some(group.0))?.1)
        }),
        _ => None,
    })
}

pub fn flag<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    parse(input, "true, false, or a number that is not zero to enable", |value| {
        value.as_bool().or(value.as_integer().map(|number| number != 0))
    })
}

pub fn profile<'de, D: Deserializer<'de>>(input: D) -> Result<Profile, D::Error> {
    let names: Vec<_> = Profile::ALL.iter().map(|profile| profile.name()).collect();
    let expected = format!("one of {}", names.join(", "));
    parse(input, &expected, |value| Profile::from_name(value.as_str()?))
}

pub fn kind<'de, D: Deserializer<'de>>(input: D) -> Result<Kind, D::Error> {
    parse(input, "one of vm, sidekick, process, secure", |value| match value.as_str()? {
        "vm" => Some(Kind::Vm),
        "sidekick" => Some(Kind::Sidekick),
        "process" => Some(Kind::Process),
        "secure" => Some(Kind::Secure),
        _ => None,
    })
}
