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

macro_rules! commands {
    ($($(#[cfg($condition:meta)])? $name:literal => $variant:ident($module:ident),)*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($(#[cfg($condition)])? #[command(name = $name)] $variant(Box<$module::Args>),)*
        }

        /// The commands that this build was made without.
        pub const LEFT_OUT: &[&str] = &[$($(#[cfg(not($condition))] $name,)?)*];

        impl Command {
            /// The flags of the command called `name`. Building those of all commands would take
            /// longer than the rest of a recorder's start.
            pub fn flags_of(name: &str) -> Option<clap::Command> {
                match name {
                    $($(#[cfg($condition)])? $name => {
                        Some(<$module::Args as clap::Args>::augment_args(clap::Command::new($name)))
                    })*
                    _ => None,
                }
            }

            pub fn run(self) -> anyhow::Result<crate::Status> {
                match self {
                    $($(#[cfg($condition)])? Self::$variant(args) => $module::run(*args),)*
                }
            }
        }
    };
}

// In the order of `--help`: capture, then reading, other tools' names, and the manual.
commands! {
    "list" => List(list),
    "mask" => Mask(mask),
    "record" => Record(record),
    "top" => Top(top),
    "monitor" => Monitor(monitor),
    "agent" => Agent(agent),
    "info" => Info(info),
    "print" => Print(print),
    "summary" => Summary(summary),
    "threads" => Threads(threads),
    "exits" => Exits(exits),
    "devices" => Devices(devices),
    "intervals" => Intervals(intervals),
    "concurrency" => Concurrency(concurrency),
    "profile" => Profile(profile),
    "why" => Why(why),
    "boot" => Boot(boot),
    "diff" => Diff(diff),
    "check" => Check(check),
    #[cfg(feature = "view")]
    "view" => View(view),
    "convert" => Convert(convert),
    "schema" => Schema(schema),
    "xentrace" => Xentrace(xentrace),
    "eventlib_dump" => EventlibDump(eventlib_dump),
    "eventlib_format" => EventlibFormat(eventlib_format),
    "traceprinter" => Traceprinter(traceprinter),
    "man" => Man(man),
    "completions" => Completions(completions),
}
