//! The page, in a real browser.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::html;
use crate::model::{EventKind, Outcome, Request};
use crate::report::story::sample::{Sample, leases, race, storm, takeover};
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
        needed_faults: Vec::new(),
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
    browse_at(page, "1280,900", "", script)
}

/// Like [`browse`], in a window of this size and with this fragment in the address.
fn browse_at(page: &str, size: &str, fragment: &str, script: &str) -> Result<(), String> {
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
        .args([
            "--headless",
            "--disable-gpu",
            &format!("--window-size={size}"),
            "--enable-logging=stderr",
            "--dump-dom",
        ])
        .args(["--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"])
        .arg(format!("file://{}{fragment}", file.display()))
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
        for (const text of ["ack(t1) -> ok", "held before", "lease end, due at", "token t2", "consumed-once fails", "25%", "100%"]) {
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
        press("End");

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

fn page_of(outcome: &Outcome) -> String {
    html(&request("sample"), outcome, None)
}

#[test]
#[ignore = "needs Chromium"]
fn the_address_carries_the_step_and_the_view_and_the_controls_agree_with_it() {
    const FRAGMENT: &str = "#step=11&level=all&axis=time&theme=dark&search=select&hide=a";
    let page = page_of(&takeover(0));
    let chooses = r##"
        for (const key of "3t") press(key);
        one("#theme").click();
        one("#nodes [value=a]").click();
        type("#11");
        type("select");
        press("Home");
        for (const key of "jjj") press(key);
    "##;
    browse(&page, &format!("{chooses}; expect(location.hash, '{FRAGMENT}')")).unwrap();
    let finds = r##"
        const agrees = () => {
            expect(selected(), "Step 11 ");
            expect([...document.querySelectorAll("[aria-pressed=true]")].map((it) => it.textContent), "All steps,Time");
            expect(document.documentElement.style.colorScheme, "dark");
            expect([one("#search").value, one("#nodes [value=a]").checked, one("#nodes [value=b]").checked], "select,false,true");
            expect(textOf("#count"), "5 found · 22 of 34");
        };
        agrees();
        // As a browser does on Back, when it restores a form as it remembers it.
        Object.assign(one("#search"), { value: "stale" });
        Object.assign(one("#nodes [value=a]"), { checked: true });
        dispatchEvent(new PageTransitionEvent("pageshow"));
        agrees();
        history.replaceState(null, "", "#step=x&level=none&hide=nobody");
        dispatchEvent(new HashChangeEvent("hashchange"));
        expect(selected(), "failure");
    "##;
    browse_at(&page, "1280,900", FRAGMENT, finds).unwrap();
}

#[test]
#[ignore = "needs Chromium"]
fn a_chosen_step_stays_through_levels_searches_and_filters() {
    let script = r##"
        press("3");
        press("Home");
        press("j");
        press("j");
        for (const key of "13") { press(key); expect(selected(), "Step 2 · sql"); }
        press("1");
        type("#14");
        type("");
        expect(selected(), "Step 14 · sql");
        one("#nodes [value=b]").click();
        expect(selected().includes("Step 14"), false);
        one("#nodes [value=b]").click();
        expect(selected(), "Step 14 · sql");
    "##;
    browse(&page_of(&takeover(0)), script).unwrap();
}

#[test]
#[ignore = "needs Chromium"]
fn a_search_finds_what_a_row_shows_and_gives_the_keys_back() {
    let script = r##"
        for (const text of ["ack(t1) begins", "5.004 s: lease"]) { type(text); expect(textOf("#count"), "1 found"); }
        type("2.006");
        expect(textOf("#count"), "4 found");

        press("/");
        one("#search").focus();
        type("select *");
        press("Enter", document.activeElement);
        const first = selected();
        press("n", document.activeElement);
        expect([selected() !== first, one("#search").value], "true,select *");

        one("#search").focus();
        press("Escape", document.activeElement);
        expect([one("#search").value === "", textOf("#count").includes("found"), document.activeElement.id], "true,false,list");
    "##;
    browse(&page_of(&takeover(0)), script).unwrap();
}

#[test]
#[ignore = "needs Chromium"]
fn a_storm_keeps_its_axis_and_its_bars_apart() {
    let script = r##"
        const bars = () => [...scene.lanes.values()].flatMap((lane) => lane.bars);
        const bar = (text) => bars().find(({ event }) => event.text === text);
        for (const name of ["step", "main", "n11"]) expect(labelsInSight(() => press("2")).includes(name), true);
        expect([bar("reply lost").start === bar("reply lost").end, bar("cut off").open], "true,true");

        expect(labelsInSight(() => wheel(5000)).filter((text) => text === "step" || text === "main"), "step");
        expect(labelsInSight(draw).includes("main"), false);
        expect(labelsInSight(() => wheel(-5000)).includes("main"), true);

        for (const axis of "tt") {
            press(axis);
            const length = scene.to - scene.from;
            wheel(-600, true);
            expect(scene.to - scene.from < length / 4, true);
            const overlaps = (row) => row.filter((bar, index) => index && bar.start < row[index - 1].end).length;
            expect([...scene.lanes.values()].flatMap((lane) => lane.rows).some(overlaps), false);
        }

        type("ping");
        expect(textOf("[aria-selected=true]"), "never arrived");
        expect(textOf("#details"), "it was lost");
    "##;
    browse_at(&page_of(&storm()), "1280,720", "", script).unwrap();
}

#[test]
#[ignore = "needs Chromium"]
fn a_narrow_window_shows_the_selected_row_the_details_and_the_filter() {
    let script = r##"
        press("3");
        expect(["[aria-selected=true]", "#details h2", "summary"].map(isInSight), "true,true,true");
        one("#filters").open = true;
        expect(["#nodes legend", "#kinds legend"].map(isInSight), "true,true");
    "##;
    browse_at(&page_of(&storm()), "640,720", "", script).unwrap();
}

#[test]
#[ignore = "needs Chromium"]
fn a_log_line_shows_its_message_without_colour_codes() {
    let mut run = Sample::default();
    let spans = format!("\x1b[1mturn\x1b[0m{{instance={}}}", "x".repeat(200));
    run.add(
        "a",
        EventKind::Output,
        &format!("\x1b[2m2031-01-01T00:00:00Z\x1b[0m \x1b[33m WARN\x1b[0m {spans}: app: no lease"),
    );
    let script = r##"
        press("Home");
        expect(textOf("[aria-selected=true]"), "WARN turn: app: no lease");
        expect(textOf("#details"), "2031-01-01T00:00:00Z  WARN turn{instance=xxx");
    "##;
    browse(&page_of(&run.failed("panic", "overflow")), script).unwrap();
}

#[test]
#[ignore = "needs Chromium"]
fn an_arrow_leads_to_its_other_end_and_shows_with_either() {
    let script = r##"
        expect(scene.lines.length, 0);
        type("mine");
        expect(selected(), "Step 28 · send");
        type("");
        const click = () => {
            const [{ x0, y0, x1, y1, isChosen }] = scene.lines;
            expect(isChosen, true);
            const along = [0.3, 0.4, 0.5, 0.6, 0.7, 0.8].map((part) => [x0 + part * (x1 - x0), y0 + part * (y1 - y0)]);
            const isFree = ([x, y]) => !scene.targets.some((it) => x > it.left - 2 && x < it.right + 2 && y > it.top - 2 && y < it.bottom + 2);
            clickAt(...along.find(isFree));
        };
        click();
        expect(selected(), "Step 30 · receive");
        click();
        expect(selected(), "Step 28 · send");
    "##;
    browse(&page_of(&takeover(0)), script).unwrap();
}

#[test]
#[ignore = "needs Chromium"]
fn a_node_opens_into_its_threads_and_tasks_with_their_source_lines() {
    let script = r##"
        const lanes = () => `[${[...scene.lanes.keys()]}]`;
        expect(labels(() => press("3")).map(({ text }) => text), "a.1 is stopped, part 0 (bank.rs:10)");
        expect(lanes(), "[a.1,a.2,a task 7,main]");
        type("paid");
        expect(textOf("#details"), "a, thread a.2, task 7");
        expect(textOf("#details"), "/nowhere/bank.rs:42 in pay");
        press("o");
        expect([lanes(), location.hash.endsWith("open=")], "[a,main],true");
        clickAt(20, scene.lanes.get("a").top + 8);
        expect(lanes(), "[a.1,a.2,a task 7,main]");
    "##;
    browse(&page_of(&race(2)), script).unwrap();
}

#[test]
#[ignore = "needs Chromium"]
fn zooming_keeps_the_selected_step_in_view_and_the_wheel_turns_both_ways() {
    let script = r##"
        press("2");
        type("call 2.5");
        for (let times = 0; times < 9; times++) press("n");
        type("");
        for (const key of "+++0+-") { press(key); expect(`${key} ${isSelectionInSight()}`, "true"); }
        press("0");
        wheel(-900, true);
        const length = scene.to - scene.from;
        wheel(300);
        expect([timeline.scrollHeight > timeline.clientHeight, scene.to - scene.from > 2 * length], "true,true");
    "##;
    browse_at(&page_of(&storm()), "1280,720", "", script).unwrap();
}

#[test]
#[ignore = "needs Chromium"]
fn the_address_carries_the_zoom() {
    let page = page_of(&takeover(0));
    let script = r##"
        dispatchEvent(new PageTransitionEvent("pageshow"));
        expect([scene.from, scene.to, location.hash.endsWith("zoom=4_12")], "4,12,true");
        press("0");
        expect(location.hash.includes("zoom"), false);
        press("+");
        expect(location.hash, "zoom=");
    "##;
    browse_at(&page, "1280,720", "#step=30&level=all&zoom=4_12", script).unwrap();
}

#[test]
#[ignore = "needs Chromium"]
fn a_race_opens_at_its_source_lines_which_a_search_finds_and_its_pane_scrolls_and_grows() {
    let script = r##"
        expect([textOf(".key"), textOf(".key + .key")], "bank.rs:10 in pay,a.1 is stopped, part 1");
        expect([".key", ".key + .key"].map(isInSight), "true,true");
        const [pane, height] = [one("aside"), one("aside").clientHeight];
        press("ArrowDown", pane);
        expect([pane.scrollTop > 0, selected()], "true,Step 3 · failure");
        one("#splitter").dispatchEvent(new PointerEvent("pointermove", { buttons: 1, clientY: timeline.offsetTop + 60 }));
        expect(pane.clientHeight > height, true);
        for (const text of ["bank.rs:13", "a task 7", "thread a.2", "panic fails"]) {
            type(text);
            expect(`${text} ${view.matches.size > 0}`, "true");
        }
    "##;
    browse_at(&page_of(&race(4)), "1280,720", "", script).unwrap();
}

#[test]
#[ignore = "needs Chromium"]
fn the_story_of_a_passing_run_has_its_crashes_in_a_colour_of_their_own() {
    let mut run = Sample::default();
    for round in 0..40 {
        let (crash, pause) = (run.crash("a"), run.add("b", EventKind::Fault, "paused"));
        run.answer(crash, "a", EventKind::Heal, "restarted");
        run.answer(pause, "b", EventKind::Heal, "resumed");
        run.call("a", &format!("ack(t{round})"), EventKind::End, "ok");
    }
    let script = r##"
        press("1");
        expect(view.shown.filter((event) => event.isCrash).length, 40);
        press("2");
        press("Home");
        expect(new Set([".row.crash", ".row.fault"].map((row) => getComputedStyle(one(row).lastChild).color)).size, 2);
    "##;
    browse(&page_of(&run.passed()), script).unwrap();
}

#[test]
#[ignore = "needs Chromium"]
fn an_effect_links_to_the_operation_that_caused_it() {
    let mut run = Sample::default();
    let arrival = run.add("a", EventKind::Begin, "rollout 2's wait");
    run.answer(arrival, "a", EventKind::Note, "rollout 1 is displaced");
    let script =
        r##"type("displaced"); one("#details .link").click(); expect(textOf("#details"), "rollout 2's wait")"##;
    browse(&page_of(&run.passed()), script).unwrap();
}
