//! Every command's flags, as clap defines them.

// A smaller build has fewer.
#![cfg(feature = "default")]

use clap::{Arg, ArgAction};

use super::Listing;

fn facts(arg: &Arg) -> Vec<String> {
    let kind = match arg.get_action() {
        ArgAction::Set | ArgAction::Append => "value",
        _ => "switch",
    };
    let flags = [
        (kind, true),
        ("optional", !arg.is_required_set()),
        ("repeats", matches!(arg.get_action(), ArgAction::Append | ArgAction::Count)),
        ("commas", arg.get_value_delimiter() == Some(',')),
        ("hyphen", arg.is_allow_hyphen_values_set()),
        ("after--", arg.is_last_set()),
    ];
    let mut facts = Vec::from_iter(flags.iter().filter(|it| it.1).map(|it| it.0.to_owned()));
    let shorts =
        arg.get_short().into_iter().chain(arg.get_all_short_aliases().into_iter().flatten());
    facts.extend(shorts.filter(|_| arg.get_long().is_some()).map(|short| format!("-{short}")));
    facts.extend(arg.get_all_aliases().into_iter().flatten().map(|long| format!("--{long}")));
    if kind == "value" {
        facts.extend(arg.get_default_values().iter().map(|it| format!("default={}", it.display())));
        for choice in arg.get_possible_values() {
            facts.extend(choice.get_name_and_aliases().map(|name| format!("={name}")));
        }
    }
    facts
}

#[test]
fn flags_are_as_promised() {
    let (mut hvtrace, mut listing) = (hvtrace_cli::command(), Listing::default());
    hvtrace.build();
    for command in hvtrace.get_subcommands().chain([&hvtrace]) {
        for arg in command.get_arguments().filter(|arg| !arg.is_hide_set()) {
            let name = match (arg.get_long(), arg.get_short()) {
                (Some(long), _) => format!("--{long}"),
                (_, Some(short)) => format!("-{short}"),
                _ => format!("#{}", arg.get_index().unwrap()),
            };
            facts(arg).into_iter().for_each(|fact| listing.add(&format!("{command} {name}"), fact));
        }
    }
    listing.assert_is_promised("flags.txt");
}
