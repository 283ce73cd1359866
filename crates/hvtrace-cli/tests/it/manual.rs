//! Keeps the manual true: its links lead somewhere, and its commands print what it shows.
//!
//! `HVTRACE_OVERWRITE=1` writes today's output into the pages. Then check their prose.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::support::hvtrace;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn pages(patterns: &[&str]) -> Vec<PathBuf> {
    let matches = |pattern| glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(ROOT)));
    patterns.iter().flat_map(|pattern| matches(pattern).unwrap()).map(Result::unwrap).collect()
}

/// What a terminal shows for one command. `status` is that of the command before, and then its own.
fn run(command: &str, status: &mut i32) -> String {
    if let Some((command, lines)) = command.split_once(" | head -") {
        let output = run(command, status);
        return output.split_inclusive('\n').take(lines.parse().unwrap()).collect();
    }
    let words = shlex::split(command).unwrap();
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["cat", file] => fs::read_to_string(Path::new(ROOT).join(file)).unwrap(),
        ["echo", "$?"] => format!("{status}\n"),
        ["hvtrace", ref arguments @ ..] => {
            let outcome = hvtrace(arguments);
            assert!(outcome.status != 2, "`{command}` failed: {}", outcome.stderr);
            *status = outcome.status;
            outcome.stdout + &outcome.stderr
        }
        _ => panic!("cannot run `{command}`"),
    }
}

/// The block that the commands in `block` give today.
fn replay(block: &str) -> String {
    let mut today = String::from("console\n");
    let mut status = 0;
    for command in block.lines().filter_map(|line| line.strip_prefix("$ ")) {
        today += &format!("$ {command}\n{}", run(command, &mut status));
    }
    today
}

#[test]
fn the_guides_show_what_their_commands_print() {
    let overwrites = std::env::var_os("HVTRACE_OVERWRITE").is_some();
    let mut blocks = 0;
    for page in pages(&["README.md", "docs/start/*.md", "docs/guides/*.md"]) {
        let text = fs::read_to_string(&page).unwrap();
        let mut parts: Vec<String> = text.split("```").map(String::from).collect();
        for part in parts.iter_mut().filter(|part| part.starts_with("console\n")) {
            let today = replay(part);
            assert!(*part == today || overwrites, "{page:?} has\n{part}\nbut today it is\n{today}");
            *part = today;
            blocks += 1;
        }
        if parts.join("```") != text {
            fs::write(page, parts.join("```")).unwrap();
        }
    }
    assert!(blocks >= 20);
}

/// The anchors of a page's headings, as GitHub makes them.
fn anchors(text: &str) -> BTreeSet<String> {
    let mut anchors = BTreeSet::new();
    let mut heading = String::new();
    for event in Parser::new(text) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(words) | Event::Code(words) => heading += &words,
            Event::End(TagEnd::Heading(_)) => {
                heading.retain(|letter| letter.is_alphanumeric() || " -_".contains(letter));
                anchors.insert(heading.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    anchors
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { page.to_owned() } else { page.with_file_name(path) };
    if anchor.is_empty() {
        return target.exists();
    }
    fs::read_to_string(target).is_ok_and(|text| anchors(&text).contains(anchor))
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    let patterns = [
        "*.md",
        "docs/**/*.md",
        "samples/**/*.md",
        "hypervisor/*.md",
        "crates/*/*.md",
        "python/*.md",
    ];
    let mut checked = 0;
    let mut broken = Vec::new();
    for page in pages(&patterns) {
        let text = fs::read_to_string(&page).unwrap();
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
                && !dest_url.contains("://")
            {
                checked += 1;
                if !leads_somewhere(&page, &dest_url) {
                    broken.push(format!("{:?}: {dest_url}", page.strip_prefix(ROOT).unwrap()));
                }
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    assert!(checked > 100);
}
