//! A report in the forms that CI systems read: JUnit XML, and GitHub's annotations and step summary.

use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::Report;
use super::lines::{extent, title};
use crate::report::text;
use crate::runner::Status;
use crate::runner::sweep::Problem;

/// What the problems of the whole report are listed under.
const WHOLE: &str = "the sweep";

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

    /// One workflow command for each problem.
    pub fn annotations(&self) -> Vec<String> {
        let data = |words: &str| printable(words).replace('%', "%25").replace('\n', "%0A");
        let property = |words: &str| data(words).replace(':', "%3A").replace(',', "%2C");
        let annotate = |(subject, problem): (String, Problem)| {
            let file = problem.file.map_or(String::new(), |file| format!("file={},", property(&file)));
            format!(
                "::error {file}title={}::{}",
                property(&format!("{subject}: {}", problem.title)),
                data(&problem.text)
            )
        };
        self.all_problems().map(annotate).collect()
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
            let (title, verdict) = (html(&title(it)), verdict(it.status()));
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
