//! A broken rule as a line of the log, and as a report.

use std::path::Path;

use hvtrace_analysis::why::Report;
use hvtrace_monitor::{Breach, Reporter};

use crate::commands::why::page;
use crate::render::{Page, Style, Time};
use crate::{args, output};

pub struct Words;

impl Reporter for Words {
    fn report(&self, breaches: &[Breach], host: &Report) -> String {
        let of_breaches = breaches.iter().map(|breach| section(&sentence(breach), &breach.report));
        let mut sections: Vec<_> = of_breaches.collect();
        sections.push(section("All VMs", host));
        sections.join("\n")
    }

    fn announce(&self, breach: &Breach, report: Option<&Path>) {
        let place = report.map(|path| format!("; see {}", path.display())).unwrap_or_default();
        // The names of threads come from their owners, who must not be able to start a new line.
        output::warning(crate::render::escape(&format!("{}{place}", sentence(breach))));
    }
}

fn sentence(breach: &Breach) -> String {
    let rule = &breach.outcome.name;
    let Some((victim, cause)) = breach.cause() else {
        return format!("rule {rule:?} broke, and the window shows no delay to explain it");
    };
    let lost = Time::at(breach.report.hz).spelled(cause.ticks);
    format!("rule {rule:?} broke: {} lost {lost} while {}", victim.name(), cause.text)
}

fn section(title: &str, report: &Report) -> String {
    let mut heading = Page::default();
    heading.styled(Style::Strong, format!("== {title}"));
    heading.blank();
    heading.text(false) + &page::page(report, args::Report::default()).text(false)
}
