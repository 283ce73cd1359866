//! Counts chosen events of any trace by the task that ran: `who_logs TRACE [EVENTS]`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hvtrace_parser::{Error, Item, Parser};

fn main() {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().unwrap_or("-".into());
    match report(&path, arguments.next().as_deref().unwrap_or("*")) {
        Ok(text) => print!("{text}"),
        Err(error) => {
            eprintln!("error: {error}");
            std::process::exit(2);
        }
    }
}

pub fn report(path: &str, events: &str) -> Result<String, Error> {
    let parser = Parser::open(path)?;
    let mut counts = BTreeMap::<String, u64>::new();
    for item in parser.select(events, None)? {
        let line = match item {
            Item::Event(event) => {
                let who = event.task.as_ref().map_or("someone", |task| &task.label);
                format!("{} by {who}", event.name())
            }
            Item::Loss(loss) => format!("gaps on CPU {}", loss.cpu),
            _ => continue,
        };
        *counts.entry(line).or_default() += 1;
    }
    parser.problems().iter().for_each(|problem| eprintln!("warning: {problem}"));
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, count)| Reverse(count));
    Ok(counts.iter().map(|(line, count)| format!("{count:>8} {}\n", line.escape_debug())).collect())
}
