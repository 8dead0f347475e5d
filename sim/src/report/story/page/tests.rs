//! The page, in a real browser.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::html;
use crate::model::{Outcome, Request};
use crate::report::story::sample::{Sample, leases, takeover};
use crate::report::story::wording::KINDS;
use crate::runner::explain::{Chance, Decision, Explanation};

const HOSTILE: &str = "</script><img src=x onerror=console.error(1)><!--<script>/* scripts */\x1b[2J";

fn request(scenario: &str) -> Request {
    Request { scenario: scenario.to_owned(), seed: u64::MAX, ..Request::default() }
}

fn explained(outcome: &Outcome, choice: &str, passing: Outcome) -> Explanation {
    let (node, choice, inside) = ("a".to_owned(), choice.to_owned(), Some("ack(t1)".to_owned()));
    Explanation {
        continuations: 32,
        chances: vec![Chance { step: 0, failed: 8 }, Chance { step: 7, failed: 32 }],
        decisions: vec![Decision { step: 6, node, choice, inside, failed_before: 8, failed_after: 32 }],
        decided_at: Some(6),
        certain_from: Some(7),
        parts_at: Some(6),
        outcome: outcome.clone(),
        passing: Some(passing),
    }
}

fn hostile_page() -> String {
    let sample = || {
        let mut run = Sample::default();
        KINDS[..KINDS.len() - 1].iter().for_each(|&(_, kind)| _ = run.add(HOSTILE, kind, HOSTILE));
        run
    };
    let outcome = sample().failed(HOSTILE, HOSTILE);
    let mut passing = sample().passed();
    passing.events.remove(6);
    let request = Request { params: [(HOSTILE.to_owned(), HOSTILE.to_owned())].into(), ..request(HOSTILE) };
    html(&request, &outcome, Some(&explained(&outcome, HOSTILE, passing)))
}

/// Opens the page and runs the script in it. Fails with the console's messages if there are any, which there are for
/// an uncaught error and for a request, since the page's security policy refuses every one.
fn browse(page: &str, script: &str) -> Result<(), String> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("page.html");
    let driver = include_str!("drive.js");
    fs::write(&file, format!("{page}<script>{driver}\nonload = () => {{ {script}; finish(); }};</script>")).unwrap();
    let mut chromium = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    if file.metadata().unwrap().uid() == 0 {
        // Chromium's sandbox does not work for root.
        const NOBODY: u32 = 65534;
        std::os::unix::fs::chown(folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
        chromium.uid(NOBODY).gid(NOBODY);
    }
    let output = chromium
        .args(["--headless", "--disable-gpu", "--window-size=1280,900", "--enable-logging=stderr", "--dump-dom"])
        .args(["--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"])
        .arg(&file)
        .current_dir(folder.path())
        .envs(["HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "TMPDIR"].map(|name| (name, folder.path())))
        .output()
        .expect("cannot start Chromium; install it, or name it in CHROMIUM");
    let log = String::from_utf8_lossy(&output.stderr);
    let console: Vec<&str> = log.lines().filter(|line| line.contains(":CONSOLE")).collect();
    if !console.is_empty() {
        return Err(console.join("\n"));
    }
    if String::from_utf8_lossy(&output.stdout).contains("script finished") { Ok(()) } else { Err(log.into_owned()) }
}

#[test]
fn text_from_the_run_adds_no_markup() {
    let (page, empty) = (hostile_page(), html(&request(""), &Outcome::default(), None));
    assert_eq!(page.matches('<').count(), empty.matches('<').count());
    assert!(page.contains("onerror") && !page.contains('\x1b'));
}

#[test]
#[ignore = "needs Chromium"]
fn an_error_or_a_request_fails_a_browser_test() {
    let page = html(&request("empty"), &Outcome::default(), None);
    browse(&page, "for (const key of ['t', 'j', '+', 'l', 'n']) press(key); expect(textOf('h1'), 'PASS')").unwrap();
    let errors = browse(&format!("{page}<img src='beside.png'>"), "expect(textOf('h1'), 'FAIL')").unwrap_err();
    assert!(errors.contains("beside.png") && errors.contains("expected FAIL"), "{errors}");
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_answers_to_keys_clicks_and_searches() {
    let outcome = takeover(0);
    let explanation = explained(&outcome, "hold before INSERT", takeover(1));
    let script = r##"
        const texts = (action) => labels(action).map((label) => label.text);
        const find = (action, text) => labels(action).findLast((label) => label.text.startsWith(text));
        expect(textOf("h1"), "seed 18446744073709551615");
        expect(textOf("#decided"), "step 6 on a, inside ack(t1): hold before INSERT");
        for (const text of ["ack(t1) -> ok", "held before", "lease end", "token t2", "consumed-once fails", "25%", "100%"]) {
            expect(texts(() => press("1")), text);
        }

        press("ArrowRight");
        expect(textOf("#details"), "Step 7 · fault");
        press("l");
        expect(textOf("#details"), "released");
        clickLabel(find(() => press("0"), "fetch -> m1, token t2"));
        expect(textOf("#details"), "Step 25 · begin");

        expect(texts(() => one("[data-axis=time]").click()), "1 s");
        expect(texts(() => press("+")), "4.5 s");
        expect(texts(() => press("0")).includes("4.5 s"), false);
        press("t");

        type("select *");
        expect(textOf("#count"), "6 found");
        expect(textOf("#details"), "Step 26 · sql");
        press("Enter", one("#search"));
        expect(textOf("#details"), "Step 2 · sql");
        type("#30");
        expect(textOf("#details"), "sentstep 28");
        type("");

        press("3");
        expect(textOf("#count"), "34 of 34");
        one("#nodes [value=b]").click();
        expect(textOf("#count"), "13 of 34");
        one("#kinds [value=sql]").click();
        expect(textOf("#count"), "11 of 34");

        const looks = () => [getComputedStyle(document.body).color, one("canvas").toDataURL()];
        const light = looks();
        one("#theme").click();
        expect(looks().every((look, index) => look !== light[index]), true);
    "##;
    browse(&html(&request("lease/takeover-race"), &outcome, Some(&explanation)), script).unwrap();
}

#[test]
#[ignore = "needs Chromium"]
fn a_lease_is_a_bar_until_it_is_renewed_given_up_or_over() {
    let script = r##"
        const bars = () => [...scene.lanes.values()].flatMap((lane) => lane.bars).filter((bar) => bar.event.kind === "lease");
        const spans = () => `[${bars().map((bar) => `${bar.label}: ${bar.start}..${bar.end}`).join(", ")}]`;
        press("t");
        expect(spans(), "[lease t1 until 6.000 s: 1..2, lease t1 until 7.000 s: 2..3]");
        expect(labels(() => press("2")).map((label) => label.text), "lease t0 until");
        expect(spans(), "lease t0 until 0.500 s: 0..0.5");
    "##;
    browse(&html(&request("leases"), &leases(), None), script).unwrap();
}

#[test]
#[ignore = "needs Chromium"]
fn markup_in_events_stays_text() {
    let script = r##"
        press("3");
        press("End");
        for (const part of ["h1", "#rule", "#decided", "#nodes", "#rows", "#details", "#passing"]) {
            expect(textOf(part), "<img src=x onerror=");
            expect(textOf(part), "\\u{1b}[2J");
        }
        expect(one("img"), null);
    "##;
    browse(&hostile_page(), script).unwrap();
}

#[test]
#[ignore = "needs Chromium"]
fn a_long_trace_draws_no_more_than_a_screenful() {
    let script = r##"
        expect(labels(() => press("3")).length < 200, true);
        expect(textOf("#count"), "100,534 of 100,534");
        expect(document.querySelectorAll("*").length < 500, true);
        type("held before");
        expect(textOf("[aria-selected=true]"), "held before INSERT");
        for (let times = 0; times < 12; times++) press("+");
        expect(labels(() => press("j")).map((label) => label.text), "held before INSERT");
    "##;
    browse(&html(&request("long"), &takeover(12_500), None), script).unwrap();
}
