//! The meanings that a producer may declare, each compiled to a rule. `docs/reference/activities.md` lists them.

use super::devices::devices;
use super::roles::{Getter, Roles, optional, required};
use super::samples::samples;
use crate::{
    Activities, Activity, AddressSpace, Description, Event, GroupInfo, MessageStep, RunState,
    TaskInfo, TaskKind, Topic, VirqTarget,
};

/// Appends what an event means. It stops early if the payload lacks a field.
pub(super) type Rule = Box<dyn Fn(&Event<'_>, &mut Activities) -> Option<()> + Send + Sync>;

/// A rule that gives one activity.
pub(super) fn rule(make: impl Fn(&Event<'_>) -> Option<Activity> + Send + Sync + 'static) -> Rule {
    Box::new(move |event, out| make(event).map(|activity| out.push((event.time, activity))))
}

fn mapped<T: 'static>(getter: Getter<T>, make: fn(T) -> Activity) -> Rule {
    rule(move |event| getter(event).map(make))
}

pub(super) type Compiled = Result<Option<Vec<Rule>>, String>;

pub(super) fn compile(roles: &mut Roles<'_>) -> Result<Vec<Rule>, String> {
    for family in
        [exits, scheduling, tasks, interrupts, calls, messages, samples, devices, annotations]
    {
        if let Some(rules) = family(roles)? {
            return Ok(rules);
        }
    }
    Err(format!("there is no activity called `{}`", roles.call.name))
}

fn exits(roles: &mut Roles<'_>) -> Compiled {
    let mut rules = Vec::new();
    if matches!(roles.call.name, "guest_entry" | "guest_exit") {
        roles.shows(Topic::Exits);
        if let Some(task) = roles.task("")? {
            roles.shows(Topic::Scheduling);
            rules.push(mapped(task, Activity::Running));
        }
    }
    rules.push(match roles.call.name {
        "guest_entry" => rule(|_| Some(Activity::GuestEntry)),
        "guest_exit" => {
            let (reason, pc) = (roles.code("reason", "exit"), roles.number("pc")?);
            rule(move |event| {
                let pc = optional(&pc, event).unwrap_or(0);
                Some(Activity::GuestExit { reason: optional(&reason, event), pc })
            })
        }
        "exit_reason" => {
            mapped(required("reason", roles.code("reason", "exit"))?, Activity::ExitReason)
        }
        "exit_detail" => {
            mapped(required("code", roles.code("code", "exit"))?, Activity::ExitDetail)
        }
        "exit_access" => {
            let space = required("space", roles.choice("space", address_space)?)?;
            let (address, write) =
                (required("address", roles.number("address")?)?, roles.number("write")?);
            rule(move |event| {
                let write = optional(&write, event).map(|write| write != 0);
                Some(Activity::ExitAccess { space: space(event)?, address: address(event)?, write })
            })
        }
        _ => return Ok(None),
    });
    Ok(Some(rules))
}

fn address_space(name: &str) -> Option<AddressSpace> {
    Some(match name {
        "port" => AddressSpace::Port,
        "mmio" => AddressSpace::Mmio,
        "memory" => AddressSpace::Memory,
        "register" => AddressSpace::Register,
        _ => return None,
    })
}

fn scheduling(roles: &mut Roles<'_>) -> Compiled {
    let (rules, topic) = match roles.call.name {
        "running" => {
            (vec![mapped(required("vcpu", roles.task("")?)?, Activity::Running)], Topic::Scheduling)
        }
        "wake" => {
            (vec![mapped(required("vcpu", roles.task("")?)?, Activity::Wake)], Topic::Wakeups)
        }
        "switch_begin" => return Ok(Some(vec![rule(|_| Some(Activity::SwitchBegin))])),
        "switch_end" => return Ok(Some(vec![rule(|_| Some(Activity::SwitchEnd))])),
        "switch" => (switch(roles)?, Topic::Scheduling),
        "state" => {
            let task = required("vcpu", roles.task("")?)?;
            let (from, to) = (roles.state("from")?, required("to", roles.state("to")?)?);
            let why = roles.code("why", "state");
            roles.shows(Topic::Wakeups);
            let change = rule(move |event| {
                let (from, (to, finer)) = (optional(&from, event).map(|from| from.0), to(event)?);
                let why = optional(&why, event).or(finer);
                Some(Activity::State { task: task(event)?, from, to, why })
            });
            (vec![change], Topic::Scheduling)
        }
        _ => return Ok(None),
    };
    roles.shows(topic);
    Ok(Some(rules))
}

/// The old task leaves the CPU, if anything is said of it, and the new one takes it.
fn switch(roles: &mut Roles<'_>) -> Result<Vec<Rule>, String> {
    let old_task = roles.task("from_")?;
    let old_state = roles.state("from_state")?;
    let mut rules = Vec::new();
    if old_task.is_some() || old_state.is_some() {
        rules.push(rule(move |event| {
            let (to, why) = optional(&old_state, event).unwrap_or((RunState::Unknown, None));
            let to = if to == RunState::Running { RunState::Runnable } else { to };
            Some(match &old_task {
                Some(task) => {
                    Activity::State { task: task(event)?, from: Some(RunState::Running), to, why }
                }
                None => Activity::Leave { to, why },
            })
        }));
    }
    let arrives = |task| Activity::State { task, from: None, to: RunState::Running, why: None };
    rules.push(mapped(required("vcpu", roles.task("")?)?, arrives));
    Ok(rules)
}

fn tasks(roles: &mut Roles<'_>) -> Compiled {
    let describe = |description| Some(Activity::Describe(Box::new(description)));
    Ok(Some(vec![match roles.call.name {
        "vm" | "process" => {
            let id = required("id", roles.number("id")?)?;
            let implied = (roles.call.name == "process").then_some(TaskKind::Thread);
            let (name, kind) = (roles.text("name"), roles.choice("kind", TaskKind::from_name)?);
            rule(move |event| {
                let (name, kind) = (optional(&name, event), optional(&kind, event).or(implied));
                describe(Description::Group(GroupInfo { id: id(event)? as u32, name, kind }))
            })
        }
        "task" => {
            let task = required("vcpu", roles.task("")?)?;
            let (name, kind) = (roles.text("name"), roles.choice("kind", TaskKind::from_name)?);
            rule(move |event| {
                let (name, kind) = (optional(&name, event), optional(&kind, event));
                describe(Description::Task(TaskInfo { name, kind, ..TaskInfo::new(task(event)?) }))
            })
        }
        "task_end" => mapped(required("vcpu", roles.task("")?)?, Activity::TaskEnded),
        "vm_end" | "process_end" => {
            mapped(required("id", roles.number("id")?)?, |id| Activity::GroupEnded(id as u32))
        }
        "priority" => {
            let task = required("vcpu", roles.task("")?)?;
            let value = required("value", roles.number("value")?)?;
            rule(move |event| {
                Some(Activity::Priority { task: task(event)?, priority: value(event)? as i32 })
            })
        }
        _ => return Ok(None),
    }]))
}

fn interrupts(roles: &mut Roles<'_>) -> Compiled {
    let (set, topic) = match roles.call.name {
        "irq" | "irq_begin" | "irq_end" => ("irq", Topic::Interrupts),
        "virq_inject" | "virq_taken" => ("virq", Topic::VirtualInterrupts),
        _ => return Ok(None),
    };
    roles.shows(topic);
    let irq = required("irq", roles.code("irq", set))?;
    Ok(Some(vec![match roles.call.name {
        "irq" => mapped(irq, |irq| Activity::Irq { irq, ticks: None }),
        "irq_begin" => mapped(irq, Activity::IrqBegin),
        "irq_end" => mapped(irq, Activity::IrqEnd),
        "virq_taken" => mapped(irq, Activity::VirqTaken),
        _ => {
            let target = roles.task("")?;
            rule(move |event| {
                let target = optional(&target, event).map_or(VirqTarget::Running, VirqTarget::Task);
                Some(Activity::VirqInjected { irq: irq(event)?, target })
            })
        }
    }]))
}

fn calls(roles: &mut Roles<'_>) -> Compiled {
    let make = match roles.call.name {
        "call" => Activity::Call,
        "call_begin" => Activity::CallBegin,
        "call_end" => return Ok(Some(vec![rule(|_| Some(Activity::CallEnd))])),
        _ => return Ok(None),
    };
    roles.shows(Topic::Calls);
    let set = roles.call.take("kind").and_then(|kind| kind.text()).unwrap_or("hypercall");
    Ok(Some(vec![mapped(required("code", roles.code("code", set))?, make)]))
}

fn messages(roles: &mut Roles<'_>) -> Compiled {
    let step = match roles.call.name {
        "message_send" => MessageStep::Send,
        "message_notify" => MessageStep::Notify,
        "message_receive" => MessageStep::Receive,
        "message_reply" => MessageStep::Reply,
        _ => return Ok(None),
    };
    roles.shows(Topic::Messages);
    let (token, peer) = (roles.number("token")?, roles.task("")?);
    Ok(Some(vec![rule(move |event| {
        let token = optional(&token, event).unwrap_or(0) as u32;
        Some(Activity::Message { step, token, peer: optional(&peer, event) })
    })]))
}

fn annotations(roles: &mut Roles<'_>) -> Compiled {
    let own_name = roles.event.name.clone();
    let make = match roles.call.name {
        "marker" => Activity::Marker,
        "span_begin" => Activity::SpanBegin,
        "span_end" => return Ok(Some(vec![rule(|_| Some(Activity::SpanEnd))])),
        "counter" => {
            roles.shows(Topic::Counters);
            let (value, of_task) =
                (required("value", roles.number("value")?)?, roles.number("of_task")?);
            let name = roles.code("name", "counter").unwrap_or_else(|| {
                let code = roles.literal_code("counter", own_name);
                Box::new(move |_| Some(code))
            });
            return Ok(Some(vec![rule(move |event| {
                let of_task = optional(&of_task, event).is_some_and(|flag| flag != 0);
                Some(Activity::Counter { name: name(event)?, of_task, value: value(event)? as i64 })
            })]));
        }
        _ => return Ok(None),
    };
    roles.shows(Topic::Markers);
    let name = roles.text("name");
    Ok(Some(vec![rule(move |event| {
        Some(make(Box::new(optional(&name, event).unwrap_or_else(|| own_name.clone()))))
    })]))
}
