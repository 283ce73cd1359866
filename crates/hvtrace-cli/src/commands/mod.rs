//! One module for each command, with its `Args` and `fn run(Args) -> anyhow::Result<Status>`.
//! The comment on `Args` is the command's help.

mod agent;
mod boot;
mod check;
mod completions;
mod concurrency;
mod convert;
mod devices;
mod diff;
mod eventlib_dump;
mod eventlib_format;
mod exits;
mod info;
mod intervals;
mod list;
mod man;
mod mask;
mod monitor;
mod print;
mod profile;
mod record;
mod schema;
mod summary;
mod threads;
mod top;
mod traceprinter;
#[cfg(feature = "view")]
mod view;
mod why;
mod xentrace;

use crate::help::Group;

/// Takes the commands in groups. One that names `$definition` after its module is also given a
/// function that returns the whole command line's definition.
macro_rules! commands {
    ($definition:ident; $($title:literal {
        $($(#[cfg($condition:meta)])? $name:literal => $variant:ident($module:ident $(, $extra:ident)?),)*
    })*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($($(#[cfg($condition)])? #[command(name = $name)] $variant(Box<$module::Args>),)*)*
        }

        /// The commands, as `--help` lists them.
        pub const GROUPS: &[Group] = &[$(Group { title: $title, commands: &[$($name),*] }),*];

        /// The commands that this build was made without.
        pub const LEFT_OUT: &[&str] = &[$($($(#[cfg(not($condition))] $name,)?)*)*];

        impl Command {
            /// The flags of the command called `name`. Building those of all commands would take
            /// longer than the rest of a recorder's start.
            pub fn flags_of(name: &str) -> Option<clap::Command> {
                match name {
                    $($($(#[cfg($condition)])? $name => {
                        Some(<$module::Args as clap::Args>::augment_args(clap::Command::new($name)))
                    })*)*
                    _ => None,
                }
            }

            pub fn run(self, $definition: fn() -> clap::Command) -> anyhow::Result<crate::Status> {
                match self {
                    $($($(#[cfg($condition)])?
                    Self::$variant(args) => $module::run(*args $(, $extra)?),)*)*
                }
            }
        }
    };
}

commands! {
    definition;
    "Record" {
        "record" => Record(record),
        "list" => List(list),
        "mask" => Mask(mask),
        "agent" => Agent(agent),
    }
    "Watch a running machine" {
        "top" => Top(top),
        "monitor" => Monitor(monitor),
    }
    "Find out why a VM was late, and where the time went" {
        "why" => Why(why),
        "summary" => Summary(summary),
        "threads" => Threads(threads),
        "exits" => Exits(exits),
        "devices" => Devices(devices),
        "profile" => Profile(profile),
        "intervals" => Intervals(intervals),
        "concurrency" => Concurrency(concurrency),
        "boot" => Boot(boot),
    }
    "Look at a trace" {
        #[cfg(feature = "view")]
        "view" => View(view),
        "info" => Info(info),
        "print" => Print(print),
        "convert" => Convert(convert),
    }
    "Compare runs, and hold them to budgets" {
        "diff" => Diff(diff),
        "check" => Check(check),
    }
    "Set up" {
        "schema" => Schema(schema),
        "man" => Man(man, definition),
        "completions" => Completions(completions, definition),
    }
    "Stand-ins for other tools, with those tools' flags" {
        "xentrace" => Xentrace(xentrace),
        "eventlib_dump" => EventlibDump(eventlib_dump),
        "eventlib_format" => EventlibFormat(eventlib_format),
        "traceprinter" => Traceprinter(traceprinter),
    }
}
