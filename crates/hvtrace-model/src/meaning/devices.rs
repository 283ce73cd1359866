//! The meanings of emulated devices' events, and of the data that they carry.

use super::roles::{Getter, Roles, optional, required};
use super::vocabulary::{Compiled, rule};
use crate::{Access, Activity, Bus, DeviceAction, DeviceActivity, Event, Level, Piece, Topic};

/// From here up a vCPU's number means none: it is -1, in a field of any width and sign.
const NO_VCPU: u64 = 0xffff;

pub(super) fn devices(roles: &mut Roles<'_>) -> Compiled {
    let Some(action) = action(roles)? else { return transfers(roles) };
    roles.shows(Topic::Devices);
    let role = if roles.call.has("id") { "id" } else { "device" };
    let device = required("device", roles.code(role, "device"))?;
    let (vcpu, duration) = (roles.number("vcpu")?, roles.number("duration")?);
    Ok(Some(vec![rule(move |event| {
        Some(Activity::Device(Box::new(DeviceActivity {
            device: device(event)?,
            vcpu: optional(&vcpu, event).filter(|&vcpu| vcpu < NO_VCPU).map(|vcpu| vcpu as u32),
            ticks: optional(&duration, event).filter(|&ticks| ticks > 0),
            action: action(event)?,
        })))
    })]))
}

fn number(roles: &mut Roles<'_>, role: &str) -> Result<Getter<u64>, String> {
    required(role, roles.number(role)?)
}

fn bus(roles: &mut Roles<'_>) -> Result<Option<Getter<Bus>>, String> {
    roles.choice("space", |name| {
        Bus::ALL.into_iter().find(|it| name.eq_ignore_ascii_case(it.name()))
    })
}

fn action(roles: &mut Roles<'_>) -> Result<Option<Getter<DeviceAction>>, String> {
    Ok(Some(match roles.call.name {
        "device" => {
            let name = roles.text("name");
            Box::new(move |event| Some(DeviceAction::Named(optional(&name, event))))
        }
        "device_end" => Box::new(|_| Some(DeviceAction::Ended)),
        "device_switch" => {
            let on = number(roles, "on")?;
            Box::new(move |event| Some(DeviceAction::Switched(on(event)? != 0)))
        }
        "device_region" => {
            let (bus, region) = (required("space", bus(roles)?)?, number(roles, "region")?);
            let (length, bar, name) =
                (number(roles, "length")?, roles.number("bar")?, roles.text("name"));
            Box::new(move |event| {
                Some(DeviceAction::Region {
                    bus: bus(event)?,
                    region: region(event)?,
                    length: length(event)?,
                    bar: optional(&bar, event).filter(|&bar| bar < 0xff).map(|bar| bar as u8),
                    name: optional(&name, event),
                    absolute: false,
                })
            })
        }
        "device_map" => {
            let (bus, region) = (required("space", bus(roles)?)?, number(roles, "region")?);
            let (address, length) = (number(roles, "address")?, roles.number("length")?);
            Box::new(move |event| {
                let (bus, region, length) = (bus(event)?, region(event)?, optional(&length, event));
                Some(DeviceAction::Mapped { bus, region, address: address(event)?, length })
            })
        }
        "device_unmap" => {
            let (bus, region) = (bus(roles)?, number(roles, "region")?);
            Box::new(move |event| {
                Some(DeviceAction::Unmapped { bus: optional(&bus, event), region: region(event)? })
            })
        }
        "device_read" | "device_write" => access(roles)?,
        "device_irq" => {
            let (line, level) = (number(roles, "line")?, roles.number("level")?);
            Box::new(move |event| {
                let level = optional(&level, event).map_or(Level::Pulse, Level::from_number);
                Some(DeviceAction::Irq { line: line(event)? as u32, level })
            })
        }
        "device_msi" => {
            let (address, value) = (number(roles, "address")?, number(roles, "value")?);
            Box::new(move |event| {
                Some(DeviceAction::Msi { address: address(event)?, value: value(event)? as u32 })
            })
        }
        "device_dma" => {
            let (address, length) = (number(roles, "address")?, number(roles, "length")?);
            let write = number(roles, "write")?;
            Box::new(move |event| {
                let (address, length) = (address(event)?, length(event)?);
                Some(DeviceAction::Dma { address, length, write: write(event)? != 0 })
            })
        }
        _ => return Ok(None),
    }))
}

fn access(roles: &mut Roles<'_>) -> Result<Getter<DeviceAction>, String> {
    let write = roles.call.name == "device_write";
    let (bus, address) = (required("space", bus(roles)?)?, number(roles, "address")?);
    let (size, value) = (roles.number("size")?, roles.number("value")?);
    let (count, requested) = (roles.number("count")?, roles.number("requested")?);
    Ok(Box::new(move |event| {
        let small = |getter| optional(getter, event).map(|n: u64| n.try_into().unwrap_or(u32::MAX));
        let size = small(&size);
        Some(DeviceAction::Access(Access {
            bus: bus(event)?,
            region: None,
            address: address(event)?,
            write,
            size,
            value: optional(&value, event).map(|raw| Access::trim(raw, size)),
            count: small(&count),
            requested: small(&requested),
        }))
    }))
}

fn transfers(roles: &mut Roles<'_>) -> Compiled {
    type Make = fn(u64, u64, Vec<u8>) -> Piece;
    let (role, make): (_, Make) = match roles.call.name {
        "transfer" => ("length", |id, length, data| Piece::First { id, length, data }),
        "transfer_data" => ("offset", |id, offset, data| Piece::Next { id, offset, data }),
        _ => return Ok(None),
    };
    let (id, position) = (number(roles, "id")?, number(roles, role)?);
    let name = required("data", roles.call.take("data").and_then(|data| data.text()))?;
    let field = roles.event.field(name).cloned();
    let field = field.ok_or_else(|| format!("the event has no field `{name}`"))?;
    let big_endian = roles.source.schema.big_endian;
    Ok(Some(vec![rule(move |event: &Event<'_>| {
        let data = field.bytes(event.payload, big_endian).unwrap_or_default().to_vec();
        Some(Activity::Transfer(Box::new(make(id(event)?, position(event)?, data))))
    })]))
}
