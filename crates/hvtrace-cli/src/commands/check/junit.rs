//! Results in the XML that CI systems show: a test case for each rule.

use hvtrace_analysis::check::{Outcome, Report, Verdict};

use crate::render::escape;

/// XML 1.0 cannot hold control characters at all, so they are spelled out first.
fn text(raw: &str) -> String {
    let markup = [
        ('&', "&amp;"),
        ('<', "&lt;"),
        ('>', "&gt;"),
        ('"', "&quot;"),
        ('\u{fffe}', "?"),
        ('\u{ffff}', "?"),
    ];
    markup.iter().fold(escape(raw).into_owned(), |text, (sign, entity)| text.replace(*sign, entity))
}

fn suite_of(suite: &str, counts: &str, cases: &str) -> String {
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  \
         <testsuite name=\"{suite}\" {counts}>\n{cases}  </testsuite>\n</testsuites>\n"
    )
}

fn case(suite: &str, name: &str, result: &str) -> String {
    format!(
        "    <testcase classname=\"{suite}\" name=\"{name}\">\n      {result}\n    </testcase>\n"
    )
}

/// For a run that gave no verdicts.
pub fn error(suite: &str, message: &str) -> String {
    let (suite, result) = (text(suite), format!(r#"<error message="{}"/>"#, text(message)));
    suite_of(&suite, r#"tests="1" failures="0" errors="1""#, &case(&suite, "check", &result))
}

pub fn document(
    suite: &str,
    report: &Report,
    details: fn(&Report, &Outcome) -> Vec<String>,
) -> String {
    let (suite, tests) = (text(suite), report.rules.len());
    let failures = report.rules.iter().filter(|rule| rule.verdict != Verdict::Passed).count();
    let mut cases = String::new();
    for rule in &report.rules {
        let details: Vec<_> = details(report, rule).iter().map(|line| text(line)).collect();
        let (message, body) = (details.first().cloned().unwrap_or_default(), details.join("\n"));
        let failure =
            |kind| format!(r#"<failure type="{kind}" message="{message}">{body}</failure>"#);
        let result = match rule.verdict {
            Verdict::Passed => format!("<system-out>{body}</system-out>"),
            Verdict::Failed => failure("failed"),
            Verdict::Undecided => failure("undecided"),
            Verdict::MatchesNothing => failure("matches_nothing"),
        };
        cases += &case(&suite, &text(&rule.name), &result);
    }
    suite_of(&suite, &format!(r#"tests="{tests}" failures="{failures}" errors="0""#), &cases)
}
