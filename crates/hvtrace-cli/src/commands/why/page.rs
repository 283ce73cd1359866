//! The answer as a page: the headline, further findings, patterns, the worst delays, then who
//! delays whom.

use hvtrace_analysis::Who;
use hvtrace_analysis::why::words::{self, CauseLine};
use hvtrace_analysis::why::{CauseRow, DelayRow, Report, Side, Verdict};
use hvtrace_model::Ticks;

use crate::args;
use crate::render::{Page, Style, Table, Time, count, counted, share, shorten, width};

/// A report on its way to a page.
struct Sheet<'a> {
    report: &'a Report,
    limits: args::Report,
    time: Time,
    page: Page,
}

pub fn page(report: &Report, limits: args::Report) -> Page {
    let mut sheet = Sheet { report, limits, time: Time::at(report.hz), page: Page::default() };
    sheet.headline();
    sheet.other_findings();
    sheet.patterns();
    sheet.worst_delays();
    sheet.ranking();
    sheet.all_delays();
    sheet.blind_spots();
    sheet.page.caveats(&report.caveats);
    sheet.page
}

fn mark(alarm: bool) -> (&'static str, Style) {
    if alarm { ("ALARM ", Style::Warning) } else { ("", Style::Plain) }
}

impl Sheet<'_> {
    /// Its lines are not wrapped, so that they can be pasted into a ticket.
    fn headline(&mut self) {
        let mut style = match self.report.verdict {
            Verdict::Alarm => Style::Bad,
            Verdict::NoAlarm => Style::Good,
            Verdict::CannotTell => Style::Warning,
        };
        for line in &self.report.headline {
            self.page.styled(style, line);
            style = Style::Plain;
        }
    }

    fn other_findings(&mut self) {
        let others = self.report.findings.iter().take(self.limits.rows(4)).skip(1);
        for (index, finding) in others.enumerate() {
            if index == 0 {
                self.page.heading("Other causes");
            }
            let advice = finding.advice.as_deref().unwrap_or_default();
            self.page.paragraph(Style::Plain, format!("  {} {advice}", finding.text));
        }
    }

    fn patterns(&mut self) {
        for (index, pattern) in self.report.patterns.iter().take(self.limits.rows(5)).enumerate() {
            if index == 0 {
                self.page.heading("Patterns");
            }
            let (mark, style) = mark(pattern.alarm);
            let place = pattern.start.map(|start| format!(" See {}.", self.offset(start)));
            self.page
                .paragraph(style, format!("  {mark}{}{}", pattern.text, place.unwrap_or_default()));
        }
    }

    /// Delays that tell the same story are shown once, by the worst.
    fn worst_delays(&mut self) {
        let mut stories: Vec<(&DelayRow, u64)> = Vec::new();
        for delay in &self.report.delays {
            match stories.iter_mut().find(|(worst, _)| tell_same_story(worst, delay)) {
                Some((_, repeats)) if !self.limits.has_row_count() => *repeats += 1,
                _ => stories.push((delay, 0)),
            }
        }
        for (index, (delay, repeats)) in stories.into_iter().take(self.limits.rows(5)).enumerate() {
            if index == 0 {
                self.page.heading("Worst delays");
            } else {
                self.page.blank();
            }
            let (mark, style) = mark(delay.alarm);
            self.page.paragraph(
                style,
                format!("  {mark}At {}, {}:", self.offset(delay.start), delay.text),
            );
            self.causes(delay);
            if repeats > 0 {
                let others = counted(repeats, "more delay");
                self.page.styled(
                    Style::Faint,
                    format!("    {others} among the worst had this main cause."),
                );
            }
        }
    }

    fn causes(&mut self, delay: &DelayRow) {
        let chain = |line: &CauseLine| &delay.causes[line.first].via[..];
        let mut lines = words::cause_lines(delay);
        let room = self.limits.rows(4).max(4);
        // One more line takes no more room than the remark that it is left out.
        let rest =
            if lines.len().saturating_sub(room) > 1 { lines.split_off(room) } else { Vec::new() };

        // Causes that were reached by the same chain of waits stand together, under it.
        let chains: Vec<_> = lines.iter().map(chain).collect();
        lines.sort_by_key(|line| chains.iter().position(|&via| via == chain(line)));
        for group in lines.chunk_by(|one, other| chain(one) == chain(other)) {
            let is_alone = group.len() == lines.len();
            if let Some(heading) = chain_heading(delay, &delay.causes[group[0].first], is_alone) {
                self.page.paragraph(Style::Faint, format!("    {heading}:"));
            }
            for line in group {
                self.cause(delay, line.ticks, &line.text);
            }
        }
        if !rest.is_empty() {
            let ticks = rest.iter().map(|line| line.ticks).sum();
            self.cause(delay, ticks, &format!("{} smaller causes", rest.len()));
        }
    }

    fn cause(&mut self, delay: &DelayRow, ticks: Ticks, text: &str) {
        let part = share(ticks, delay.duration);
        self.page.line(format!("    {part:>6} {:>8}  {text}", self.time.duration(ticks)));
    }

    fn ranking(&mut self) {
        let mut table = Table::new(["", ">lost", ">of the time", "while"]).top(self.limits.rows(8));
        // The two columns of text share what the figures leave of a hundred.
        const TEXT_COLUMNS: usize = 73;
        const LONGEST_NAME: usize = 28;
        let shown = self.report.ranking.iter().take(self.limits.rows(8));
        let name_width = shown.map(|row| width(row.who.name())).max().unwrap_or(0);
        let cause_width = TEXT_COLUMNS - name_width.min(LONGEST_NAME);
        for row in &self.report.ranking {
            table.row([
                &*shorten(row.who.name(), LONGEST_NAME),
                &self.time.duration(row.cause.ticks),
                &share(row.cause.ticks, self.report.duration),
                &shorten(&row.cause.text, cause_width),
            ]);
        }
        if !table.is_empty() {
            self.page.heading("Who delays whom, over the whole trace");
            self.page.table(&table);
        }
    }

    fn all_delays(&mut self) {
        let mut table = Table::new(["", ">count", ">p50", ">p99", ">max", ">alarms"]);
        for row in &self.report.kinds {
            let [p50, p99, max] =
                [row.time.p50, row.time.p99, row.time.max].map(|it| self.time.duration(it));
            table.row([
                words::kind(row.kind),
                &count(row.time.count),
                &p50,
                &p99,
                &max,
                &count(row.alarms),
            ]);
        }
        if !table.is_empty() {
            self.page.heading("All delays");
            self.page.table(&table);
        }
    }

    /// The lesser ones take one line together. JSON says how to record each.
    fn blind_spots(&mut self) {
        let (grave, lesser): (Vec<_>, Vec<_>) =
            self.report.blind_spots.iter().partition(|spot| spot.is_grave);
        let is_in_headline = |text: &String| self.report.headline.contains(text);
        let mut lines: Vec<_> =
            grave.iter().map(|spot| spot.text.clone()).filter(|it| !is_in_headline(it)).collect();
        if !lesser.is_empty() && self.report.verdict != Verdict::NoAlarm {
            let subjects: Vec<_> = lesser.iter().map(|spot| spot.subject).collect();
            lines.push(format!("It could not have shown: {}.", subjects.join("; ")));
        }
        for (index, line) in lines.iter().enumerate() {
            if index == 0 {
                self.page.heading("What the trace lacks");
            }
            self.page.paragraph(Style::Plain, format!("  {line}"));
        }
    }

    fn offset(&self, time: Ticks) -> String {
        self.time.offset(time.saturating_sub(self.report.first))
    }
}

/// What stands above the causes that were reached by the same waits as `cause`.
fn chain_heading(delay: &DelayRow, cause: &CauseRow, is_alone: bool) -> Option<String> {
    let is_guests = delay.who.guest.is_some();
    let waited_for: Vec<_> = cause.via.iter().map(Who::name).collect();
    match waited_for[..] {
        [vcpu] if is_guests && cause.side == Side::Host => Some(format!("On the host, in {vcpu}")),
        [] if is_guests => Some("In the guest".into()),
        [] => (!is_alone).then(|| "On its own".into()),
        _ => Some(format!("While it waited for {}", waited_for.join(", and that for "))),
    }
}

/// Whether two delays are of one task and kind, and have one main cause.
fn tell_same_story(one: &DelayRow, other: &DelayRow) -> bool {
    let [ones, others] = [one, other].map(|delay| {
        let main = delay.causes.iter().max_by_key(|cause| cause.ticks)?;
        Some((main.kind, &main.name, &main.who))
    });
    one.kind == other.kind && one.who == other.who && one.alarm == other.alarm && ones == others
}
