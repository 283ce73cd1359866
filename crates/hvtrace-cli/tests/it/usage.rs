//! What all commands share: help, errors, exit statuses.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::FromRawFd;
use std::ptr::{null, null_mut};

use crate::support::{command, hvtrace};

#[test]
fn help_lists_commands_and_examples() {
    let help = hvtrace(["--help"]).text();
    assert!(help.contains("\n  info ") && help.contains("Examples:"), "{help}");
    assert!(hvtrace(["info", "-h"]).text().starts_with("Say what a trace holds"));
}

#[test]
fn help_groups_every_command_by_task_with_the_stand_ins_last() {
    let help = hvtrace(["--help"]).text();
    let place = |name: &str| help.find(&format!("\n  {name} ")).expect(name);
    let stand_ins = help.find("\nStand-ins").expect("their heading");
    for command in hvtrace_cli::command().get_subcommands() {
        let name = command.get_name();
        let is_stand_in = ["xentrace", "eventlib_dump", "eventlib_format", "traceprinter"];
        assert_eq!(place(name) > stand_ins, is_stand_in.contains(&name), "{name}");
    }
    assert!(help.contains("\nRecord:\n  record ") && place("why") < place("print"), "{help}");
}

#[test]
fn a_missing_file_is_named() {
    assert!(hvtrace(["info", "no-such-file"]).error().contains("no-such-file"));
}

#[test]
fn a_terminal_gets_colour_unless_no_color_is_set() {
    let first_line = |no_color: &str| {
        let (mut near, mut far) = (0, 0);
        // SAFETY: the two descriptors are written to valid places, and nothing else owns them.
        let (near, far) = unsafe {
            assert_eq!(libc::openpty(&mut near, &mut far, null_mut(), null(), null()), 0);
            (File::from_raw_fd(near), File::from_raw_fd(far))
        };
        let mut boot = command();
        boot.args(["boot", "--top", "1", "samples/boot/two-cpus.bin"]).stdout(far);
        assert!(boot.env("TERM", "xterm").env("NO_COLOR", no_color).status().unwrap().success());
        BufReader::new(near).lines().next().unwrap().unwrap()
    };
    assert!(first_line("").starts_with("\x1b[1m13 checkpoints"));
    assert!(first_line("1").starts_with("13 checkpoints"));
}

#[cfg(feature = "view")]
#[test]
fn the_viewer_starts_the_program_that_browser_names() {
    for (browser, advice) in [("true", "the page opens"), ("no-such-browser", "open that")] {
        let mut view = command();
        view.args(["view", "samples/boot/two-cpus.bin"]).env("BROWSER", browser);
        assert!(crate::live::Running::start(&mut view).message("note: ").starts_with(advice));
    }
}

#[test]
fn no_output_replaces_an_input_through_a_link() {
    let folder = tempfile::tempdir().unwrap();
    let [rules, link] = ["rules", "link"].map(|it| format!("{}/{it}", folder.path().display()));
    std::fs::write(&rules, "[[rule]]\nrequire = 'lost_events == 0'").unwrap();
    std::fs::hard_link(&rules, &link).unwrap();
    let error =
        hvtrace(["check", "samples/faults/kvm-quiet.hvt", &rules, "--junit", &link]).error();
    assert!(error.contains("the output is the input"), "{error}");
}

#[test]
fn each_command_has_a_man_page_with_its_flags_and_examples() {
    let folder = tempfile::tempdir().unwrap();
    let pages = folder.path().join("man/man1");
    hvtrace(["man", pages.to_str().unwrap()]).text();
    let page = |name: &str| std::fs::read_to_string(pages.join(name)).unwrap().replace("\\-", "-");
    let index = page("hvtrace.1");
    for command in hvtrace_cli::command().get_subcommands() {
        let page = page(&format!("hvtrace-{command}.1"));
        assert!(index.contains(&format!("hvtrace-{command}(1)")) && page.contains(".SH EXAMPLES"));
        for flag in command.get_arguments().filter_map(clap::Arg::get_long) {
            assert!(page.contains(&format!("--{flag}")), "{command} --{flag}");
        }
    }
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let script = hvtrace(["completions", "bash"]).text();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("script"), script).unwrap();
    let complete = |line: &str| {
        let program = r#"source ./script; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            _hvtrace hvtrace "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}""#;
        let mut bash = std::process::Command::new("bash");
        bash.current_dir(folder.path()).args(["-c", program, "bash"]).args(line.split(' '));
        crate::support::Outcome::of(&mut bash).text()
    };
    assert_eq!(complete("hvtrace summ"), "summary\n");
    assert_eq!(complete("hvtrace why --thres"), "--threshold\n");
    assert_eq!(complete("hvtrace why --kind wake"), "wake_latency\n");
}
