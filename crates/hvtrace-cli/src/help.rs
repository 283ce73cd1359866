//! The list of commands in `hvtrace --help`, grouped by task. clap itself makes only one list.

use std::fmt::Write;

/// A task, and the commands for it.
pub struct Group {
    pub title: &'static str,
    pub commands: &'static [&'static str],
}

/// Has `program` list its commands as `groups`. A name that this build lacks is passed over.
pub fn grouped(program: clap::Command, groups: &[Group]) -> clap::Command {
    let heading = *program.get_styles().get_header();
    let literal = *program.get_styles().get_literal();
    let names = program.get_subcommands().map(clap::Command::get_name);
    let width = names.map(str::len).max().unwrap_or(0);

    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n\n");
    for group in groups {
        let _ = writeln!(template, "{heading}{}:{heading:#}", group.title);
        for command in group.commands.iter().filter_map(|name| program.find_subcommand(name)) {
            let name = command.get_name();
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(template, "  {literal}{name:width$}{literal:#}  {about}");
        }
        template.push('\n');
    }
    let _ = write!(template, "{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    program.help_template(template)
}
