//! `hvtrace mask`.

use anyhow::{Result, ensure};
use hvtrace_capture::Provider;
use serde_json::json;

use crate::args::{RemoteArgs, SourceArgs, SwitchArgs};
use crate::render::{Page, Table};
use crate::{Status, output};

/// Show or change which groups and events a provider logs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hvtrace mask my-vmm                      # what is on
  hvtrace mask my-vmm --groups sched,irq   # only these groups
  hvtrace mask my-vmm --groups +7 --events -timer_tick
  hvtrace mask --pool qemu.ram --groups 0x1f
  hvtrace mask --pool qemu.ram --tasks 7,9/2 --logging on

The change stays. `hvtrace record --groups ...` makes one that ends with the recording.")]
pub struct Args {
    /// Write JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    switches: SwitchArgs,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub fn run(args: Args) -> Result<Status> {
    let (sources, filter) = (args.sources.sources(), args.switches.filter());
    ensure!(
        filter.is_empty() || !sources.is_empty(),
        "name the provider whose mask is to change, or '*' for all"
    );
    let providers = args.remote.list(&sources, &filter)?;
    ensure!(
        !providers.is_empty(),
        "no such provider is running; `hvtrace list` shows those that are"
    );
    if args.json {
        output::print_json(&json!({ "providers": providers }))?;
    } else {
        let mut page = Page::default();
        providers.iter().for_each(|provider| add_switches(&mut page, provider, false));
        page.print()?;
    }
    Ok(Status::Done)
}

/// A provider's groups, with every event or else only those that are switched off.
pub(super) fn add_switches(page: &mut Page, provider: &Provider, every_event: bool) {
    let pid = provider.pid.map(|pid| format!(" (pid {pid})")).unwrap_or_default();
    let stopped = if provider.logging == Some(false) { ", logging off" } else { "" };
    let tasks = match provider.tasks.join(",") {
        all if all.is_empty() => all,
        some => format!(", tasks {some}"),
    };
    page.heading(format_args!(
        "{}{pid}: {}, mask {:#x}{tasks}{stopped}",
        provider.name, provider.state, provider.mask
    ));
    let state = |enabled| if enabled { "on" } else { "off" };
    let mut table = Table::new([">Bit", "Group", "Event", "State"]);
    for group in &provider.groups {
        table.row([&group.number.to_string(), &group.name, "", state(group.enabled)]);
        let events = provider.events.iter().filter(|it| it.group.as_ref() == Some(&group.name));
        for event in events.filter(|event| every_event || !event.enabled) {
            let is_held_off = event.enabled && !group.enabled;
            let state = if is_held_off { "off with its group" } else { state(event.enabled) };
            table.row(["", "", &event.name, state]);
        }
    }
    page.table(&table);
}
