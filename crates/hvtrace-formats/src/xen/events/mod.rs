//! The schema of Xen's events.

mod layout;
mod tables;

use hvtrace_model::{EventType, Field, Kind, Location, RunState, Schema};

pub(super) use tables::{HYPERCALLS, PV_EVENTS};

use super::id;
use super::source::{Release, Variant};
use layout::{Layouts, Widths};

/// The name of the class whose mask bit `id` has.
fn class(id: u32) -> &'static str {
    let classes = ["gen", "sched", "dom0op", "hvm", "mem", "pv", "shadow", "hw"];
    classes.get((id >> 16).trailing_zeros() as usize).unwrap_or(&"guest")
}

fn constant(name: &str, value: u32, kind: Kind) -> Field {
    Field::new(name, Location::Constant(value.into()), kind)
}

pub(super) fn schema(variant: &Variant) -> Schema {
    let layouts = Layouts::new(variant);
    let event = |id, name, layout: &str, widths| {
        EventType::new(id, name, class(id), layouts.fields(layout, widths))
    };
    let mut events = Vec::new();
    for &(id, name, layout) in tables::PLAIN.iter().chain(tables::TWO_WIDTHS) {
        if variant.release == Release::V3_1 && class(id) == "hvm" {
            let old = tables::XEN_3_1.iter().find(|old| old.0 == id).map_or(layout, |old| old.1);
            events.push(event(id, name, &format!("vcpu:u16 domain:u16 {old}"), Widths::NARROW));
        } else {
            events.push(event(id, name, layout, Widths::NARROW));
        }
        for &(_, length, layout) in tables::EARLIER.iter().filter(|earlier| earlier.0 == id) {
            // Fixed records all have one size, which says nothing of their layout.
            let earlier =
                EventType { length: Some(length), ..event(id, name, layout, Widths::NARROW) };
            events.extend((!variant.fixed).then_some(earlier));
        }
        for old in id::OLD_SCHED.filter(|&old| id::modern_sched(old) == id) {
            let earlier = tables::EARLIER.iter().find(|earlier| earlier.0 == id);
            events.push(event(
                old,
                name,
                earlier.map_or(layout, |earlier| earlier.2),
                Widths::NARROW,
            ));
        }
    }
    for &(id, name, layout) in tables::TWO_WIDTHS {
        events.push(event(id | id::WIDE, name, layout, Widths::WIDE));
    }
    for &(id, name, layout) in tables::SHADOW {
        for (extra, widths) in (0..).zip([Widths::NARROW, Widths::PAE, Widths::WIDE]) {
            let mut shadow = event(id | extra << 8, name, layout, widths);
            shadow.fields.push(constant("levels", 2 + extra, Kind::Unsigned));
            events.push(shadow);
        }
    }
    let states = Kind::labelled((0..4).zip(RunState::ALL.map(RunState::name)));
    for (from, to) in (0..16).map(|pair| (pair / 4, pair % 4)) {
        let id = id::RUNSTATE_CHANGE | from << 8 | to << 4;
        let mut change = event(id, "sched_runstate_change", "vcpu:u16 domain:u16", Widths::NARROW);
        change.fields.push(constant("from", from, states.clone()));
        change.fields.push(constant("to", to, states.clone()));
        events.push(change);
    }

    let mut schema = Schema::default();
    for mut event in events {
        domain_first(&mut event.fields);
        if event.id >> 12 == id::VMENTRY >> 12 {
            let mut nested = EventType { id: event.id | id::NESTED, ..event.clone() };
            nested.fields.push(constant("nested", 1, Kind::Bool));
            schema.add(nested);
        }
        schema.add(event);
    }
    schema
}

/// Xen packs the vCPU before its domain, but people read them the other way round.
fn domain_first(fields: &mut [Field]) {
    if let Some(at) =
        fields.windows(2).position(|two| two[0].name == "vcpu" && two[1].name == "domain")
    {
        fields.swap(at, at + 1);
    }
}
