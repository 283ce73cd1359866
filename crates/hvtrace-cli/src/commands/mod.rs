//! One module for each command, with its `Args` and `fn run(Args) -> anyhow::Result<Status>`.
//! The comment on `Args` is the command's help.

mod agent;
#[cfg(feature = "analyses")]
mod boot;
#[cfg(feature = "analyses")]
mod check;
#[cfg(feature = "manual")]
mod completions;
#[cfg(feature = "analyses")]
mod concurrency;
#[cfg(feature = "analyses")]
mod convert;
#[cfg(feature = "analyses")]
mod devices;
#[cfg(feature = "analyses")]
mod diff;
mod eventlib_dump;
mod eventlib_format;
#[cfg(feature = "analyses")]
mod exits;
mod info;
#[cfg(feature = "analyses")]
mod intervals;
mod list;
#[cfg(feature = "manual")]
mod man;
mod mask;
#[cfg(feature = "analyses")]
mod print;
#[cfg(feature = "analyses")]
mod profile;
mod record;
mod summary;
#[cfg(feature = "analyses")]
mod threads;
mod top;
#[cfg(feature = "analyses")]
mod traceprinter;
#[cfg(feature = "view")]
mod view;
#[cfg(feature = "analyses")]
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
    "agent" => Agent(agent),
    "info" => Info(info),
    #[cfg(feature = "analyses")]
    "print" => Print(print),
    "summary" => Summary(summary),
    #[cfg(feature = "analyses")]
    "threads" => Threads(threads),
    #[cfg(feature = "analyses")]
    "exits" => Exits(exits),
    #[cfg(feature = "analyses")]
    "devices" => Devices(devices),
    #[cfg(feature = "analyses")]
    "intervals" => Intervals(intervals),
    #[cfg(feature = "analyses")]
    "concurrency" => Concurrency(concurrency),
    #[cfg(feature = "analyses")]
    "profile" => Profile(profile),
    #[cfg(feature = "analyses")]
    "why" => Why(why),
    #[cfg(feature = "analyses")]
    "boot" => Boot(boot),
    #[cfg(feature = "analyses")]
    "diff" => Diff(diff),
    #[cfg(feature = "analyses")]
    "check" => Check(check),
    #[cfg(feature = "view")]
    "view" => View(view),
    #[cfg(feature = "analyses")]
    "convert" => Convert(convert),
    "xentrace" => Xentrace(xentrace),
    "eventlib_dump" => EventlibDump(eventlib_dump),
    "eventlib_format" => EventlibFormat(eventlib_format),
    #[cfg(feature = "analyses")]
    "traceprinter" => Traceprinter(traceprinter),
    #[cfg(feature = "manual")]
    "man" => Man(man),
    #[cfg(feature = "manual")]
    "completions" => Completions(completions),
}
