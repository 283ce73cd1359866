//! `hvtrace list`.

use anyhow::Result;
use hvtrace_capture::{Filter, Provider, pool};
use serde_json::json;

use crate::args::{RemoteArgs, SourceArgs};
use crate::render::{Page, Style, Table, bytes, counted};
use crate::{Status, output};

/// List the providers that can be recorded
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hvtrace list
  hvtrace list my-vmm --verbose      # its groups and events
  hvtrace list --remove-stale        # free the pools of producers that have died
  hvtrace list --remote ssh://board")]
pub struct Args {
    /// Show each provider's groups and events
    #[arg(short, long)]
    verbose: bool,

    /// Write JSON
    #[arg(long)]
    json: bool,

    /// First remove the pools of processes that have ended or crashed
    #[arg(long, conflicts_with_all = ["remote", "pools"])]
    remove_stale: bool,

    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    remote: RemoteArgs,
}

pub fn run(args: Args) -> Result<Status> {
    let sources = args.sources.sources();
    if args.remove_stale {
        let removed = pool::remove_stale(&sources.providers)?.len();
        output::note(format_args!("removed {}", counted(removed as u64, "stale pool")));
    }
    let providers = args.remote.list(&sources, &Filter::default())?;
    if args.json {
        output::print_json(&json!({ "providers": providers }))?;
    } else if providers.is_empty() {
        output::note("no provider is running");
    } else {
        page(&providers, args.verbose).print()?;
    }
    Ok(Status::Done)
}

fn page(providers: &[Provider], verbose: bool) -> Page {
    let mut page = Page::default();
    let mut table =
        Table::new(["Provider", ">PID", "State", "Policy", "Rings", "Groups on", "Where"]);
    for provider in providers {
        let on = provider.groups.iter().filter(|group| group.enabled).count();
        let known = |text: String| if provider.rings > 0 { text } else { String::new() };
        table.row([
            provider.name.clone(),
            provider.pid.map(|pid| pid.to_string()).unwrap_or_default(),
            provider.state.clone(),
            provider.policy.clone(),
            known(format!("{} x {}", provider.rings, bytes(provider.ring_bytes))),
            known(format!("{on} of {}", provider.groups.len())),
            provider.location.clone(),
        ]);
    }
    page.table(&table);
    for provider in providers.iter().filter(|_| verbose) {
        super::mask::add_switches(&mut page, provider, true);
    }
    if providers.iter().any(|provider| matches!(provider.state.as_str(), "crashed" | "ended")) {
        page.blank();
        let advice = "A dead producer's pool is a trace: give its path to any reading command. \
                      `hvtrace list --remove-stale` frees its memory.";
        page.paragraph(Style::Plain, advice);
    }
    page
}
