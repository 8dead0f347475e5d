//! A report in the forms that CI systems read: JUnit XML, and GitHub's annotations and step summary.

use std::path::{self, Path};
use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::Report;
use super::lines::{extent, title};
use crate::report::text;
use crate::runner::Status;
use crate::runner::sweep::Problem;
use crate::runner::words::truncate;

/// What the problems of the whole report are listed under.
const WHOLE: &str = "the sweep";
/// GitHub shows this many errors of a step, and 4,096 characters of each.
const MOST_ANNOTATIONS: usize = 10;
const ANNOTATION_BYTES: usize = 4000;

/// Someone else's text with its lines kept, and nothing in it that XML forbids.
fn printable(words: &str) -> String {
    let lines: Vec<_> = words.lines().map(text::line).collect();
    lines.join("\n").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

impl Report {
    /// One test case for each scenario.
    pub fn junit(&self) -> String {
        let mut suite = TestSuite::new("rerace");
        for summary in &self.scenarios {
            let mut case = case(&title(summary), &summary.problems());
            if summary.was_not_begun() {
                case.status = TestCaseStatus::skipped();
            }
            case.set_time(Duration::try_from_secs_f64(summary.cpu_s.min(1e9)).unwrap_or_default());
            case.set_system_out(extent(summary));
            suite.add_test_case(case);
        }
        let problems = self.problems();
        suite.add_test_cases((!problems.is_empty()).then(|| case(WHOLE, &problems)));
        let mut report = quick_junit::Report::new("rerace");
        report.add_test_suite(suite);
        report.to_string().expect("writing to memory does not fail")
    }

    /// One workflow command for each problem, as far as GitHub shows them. It takes a file's path from `checkout`.
    pub fn annotations(&self, checkout: Option<&Path>) -> Vec<String> {
        let data = |words: &str| printable(words).replace('%', "%25").replace('\n', "%0A");
        let property = |words: &str| data(words).replace(':', "%3A").replace(',', "%2C");
        let within = |file: &str| Some(path::absolute(file).ok()?.strip_prefix(checkout?).ok()?.display().to_string());
        let annotate = |(subject, Problem { title, text, file, .. }): (String, Problem)| {
            let file = file.map_or(String::new(), |file| format!("file={},", property(&within(&file).unwrap_or(file))));
            // The last line has the command that replays it.
            let text = printable(&text);
            let text = match text.rsplit_once('\n').filter(|_| text.len() > ANNOTATION_BYTES) {
                Some((rest, last)) => {
                    format!("{}\n{last}", truncate(rest, ANNOTATION_BYTES.saturating_sub(last.len())))
                }
                None => text,
            };
            format!("::error {file}title={}::{}", property(&format!("{subject}: {title}")), data(&text))
        };
        let mut lines = Vec::from_iter(self.all_problems().map(annotate));
        if lines.len() > MOST_ANNOTATIONS {
            let rest = lines.drain(MOST_ANNOTATIONS - 1..).count();
            lines.push(format!("::error title=rerace::{rest} more problems are in the log and in the step's summary"));
        }
        lines
    }

    /// Markdown. Everyone else's text is inside HTML blocks, where Markdown has no effect.
    pub fn step_summary(&self) -> String {
        let html = |words: &str| {
            let escaped = printable(words).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            escaped.replace('\n', "&#10;")
        };
        let verdict = |status| if status == Status::Passed { "passed" } else { "failed" };
        let mut out = format!("### rerace: {}\n\n", verdict(self.status()));
        for (subject, Problem { title, text, .. }) in self.all_problems() {
            out += &format!("<p><b>{}</b>: {}</p><pre>{}</pre>\n\n", html(&subject), html(&title), html(&text));
        }
        out += "<table>\n<tr><th>Scenario</th><th>Result</th><th>Ran</th></tr>\n";
        for it in &self.scenarios {
            let (title, verdict) =
                (html(&title(it)), if it.was_not_begun() { "not run" } else { verdict(it.status()) });
            out += &format!("<tr><td>{title}</td><td>{verdict}</td><td>{}</td></tr>\n", extent(it));
        }
        out + "</table>\n\n"
    }

    fn all_problems(&self) -> impl Iterator<Item = (String, Problem)> {
        let of_scenarios =
            self.scenarios.iter().flat_map(|it| it.problems().into_iter().map(|problem| (title(it), problem)));
        of_scenarios.chain(self.problems().into_iter().map(|problem| (WHOLE.to_owned(), problem)))
    }
}

fn case(name: &str, problems: &[Problem]) -> TestCase {
    let mut status = match Status::worst(problems.iter().map(|problem| problem.status)) {
        Status::Passed => TestCaseStatus::success(),
        Status::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Status::BadInput | Status::Untrusted => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    let told: Vec<_> =
        problems.iter().map(|problem| printable(&format!("{}: {}", problem.title, problem.text))).collect();
    if let Some(first) = problems.first() {
        status.set_type(printable(&first.title)).set_message(told[0].lines().next().unwrap_or_default());
        status.set_description(told.join("\n\n"));
    }
    let mut case = TestCase::new(printable(name), status);
    case.set_classname("rerace");
    case
}
