//! Seed files as they are written, and as people edit and damage them.

use std::fs;
use std::path::Path;
use std::time::Duration;

use proptest::prelude::{any, prop, prop_assert, prop_assert_eq, prop_oneof, proptest};
use proptest::strategy::{Just, Strategy as _};

use super::read::parse;
use super::*;
use crate::api::Scenario;
use crate::model::{Key, Value, seeded};

/// Every later release must read this file as it stands.
const FORMAT_1: &str = include_str!("format-1.toml");

fn choice(node: &str, label: &str, occurrence: u64, value: Value) -> Choice {
    Choice {
        key: Key { node: node.into(), label: label.into(), occurrence },
        class: read::class_in_format_1(label),
        value,
        step: 0,
        floor: None,
    }
}

fn sample() -> SeedFile {
    SeedFile {
        release: None,
        scenario: "lease/takeover-race".into(),
        params: [("flaw".into(), "check-then-commit".into()), ("provider".into(), "sqlite".into())].into(),
        seed: 21,
        strategy: Strategy::Deadline,
        expect: Expect::Fail,
        check: "consumed-once".into(),
        message: "m1 was delivered to \"b\"\nafter a's ack".into(),
        place: None,
        fingerprint: 0xc0_ffee_1234_5678,
        has_hidden_ties: false,
        has_random_addresses: false,
        build: None,
        cargo: Vec::new(),
        choices: Some(vec![
            choice("a", "hold before COMMIT", 2, Value::Name("after".into())),
            choice("main", "messages", 0, Value::Number(3)),
            choice("b", "net latency", 7, Value::Duration(Duration::from_micros(1_000_500))),
            choice("b", "preempt at wake", 40, Value::Yes),
        ]),
    }
}

/// Reads the text from a file named `x.toml`.
fn load(text: &str) -> Result<Stored, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("x.toml"), text).unwrap();
    let stored = Stored::load(&folder.path().join("x.toml"));
    stored.map_err(|error| error[error.find("x.toml").unwrap()..].to_owned())
}

#[test]
fn format_1_is_read_whole() {
    assert_eq!(load(FORMAT_1).unwrap().file, sample());
}

#[test]
fn formats_2_and_3_are_read_whole_and_the_last_is_written() {
    let mut file = sample();
    // The class is in the file, so a scenario's label may begin like one of the simulator's.
    let own = Choice { class: Class::Scenario, ..choice("a", "net profit", 0, Value::Yes) };
    let atomic =
        Choice { class: Class::Atomic, ..choice("a", "preempt a.1 before Mutex::lock in b::c", 1, Value::Yes) };
    file.choices.as_mut().unwrap().splice(3.., [own, atomic]);
    assert_eq!(load(include_str!("format-2.toml")).unwrap().file, file);
    let (text, file) = (include_str!("format-3.toml"), SeedFile { release: Some("0.1.1".into()), ..file });
    assert_eq!(load(text).unwrap().file, file);
    assert_eq!(file.to_string(), text.replace("\r\n", "\n"));
}

#[test]
fn edits_that_change_no_meaning_read_the_same() {
    let text = sample().to_string();
    let tables = text
        .replace("choices = [\n", "")
        .replace("  { ", "[[choices]]\n")
        .replace(" },\n", "\n")
        .replace("\n]\n", "\n");
    let (head, tail) = tables.split_once("[[choices]]").unwrap();
    for edited in [
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
        text.replace("seed = 21", "\n# why\nseed=0x15 # hex"),
        text.replace("seed = 21", "seed = '0X15'"),
        text.replace("format = 3\n", "") + "format = 3",
        text.replace("occurrence = 0, ", "").replace("1s 500us", "1000.5ms"),
        format!("{head}[[choices]]{}", tail.replace(", ", "\n")),
    ] {
        assert_eq!(load(&edited).unwrap().file, sample(), "{edited}");
    }
    for seed in ["18446744073709551615", "0xffff_ffff_ffff_ffff", "\"18446744073709551615\""] {
        assert_eq!(load(&text.replace("seed = 21", &format!("seed = {seed}"))).unwrap().file.seed, u64::MAX);
    }
}

/// What `shrink` would write in place of this text.
fn rewritten(text: &str, new: &SeedFile) -> String {
    load(text).unwrap().rewritten(Path::new("x.toml"), new).text().to_owned()
}

#[test]
fn a_rewrite_keeps_comments_with_their_keys_and_choices() {
    let commented = |file: &SeedFile| {
        let text = file.to_string().replace("format =", "\n# Found on Monday.\nformat =");
        text.replace("expect = \"fail\"", "# Pinned.\n# Twice.\nexpect = \"fail\" # until the fix")
            .replace("build_specific", "# About the choices.\nbuild_specific")
            .replace("choices = [", "choices = [ # in order")
            .replace("\"hold\" },", "\"hold\" }, # the race")
            .replace("  { node = \"main\"", "  # Any number does.\n  { node = \"main\"")
            .replace("\"preemption\" },", "\"preemption\" }, # luck")
            .replace("\n]\n", "\n  # No more.\n] # closed\n# The end.\n")
    };
    assert_eq!(rewritten(&commented(&sample()), &sample()), commented(&sample()));
    let mut shorter = SeedFile { seed: 22, ..sample() };
    shorter.choices.as_mut().unwrap().truncate(2);
    let expected = commented(&shorter).replace("choices = [", "# About the choices.\nchoices = [");
    assert_eq!(rewritten(&commented(&sample()), &shorter), expected);
}

#[test]
fn a_rewrite_of_any_layout_keeps_its_comments_and_puts_the_list_last() {
    let text = "\
        seed = 0xffff_ffff_ffff_ffff # large\nformat = 1\nscenario = 'a'\nexpect = 'pass'\ncheck = 'c'\n\
        fingerprint = '0'\n# one\n[[choices]]\nnode = 'a' # two\nlabel = 'b'\nyes = true\n\
        [params] # three\n# four\nflaw = 'none'\n";
    let text = rewritten(text, &load(text).unwrap().file);
    for part in ["615\" # large\n", "# three\n# four\nparams = {", "  # one\n  # two\n  { node"] {
        assert!(text.contains(part), "{part} is not in\n{text}");
    }
    assert!(text.ends_with("yes = true },\n]\n"), "{text}");
}

#[test]
fn every_string_is_written_on_one_line() {
    let awkward = "'a'\n\"b\"\\\t\u{7f}";
    let file = SeedFile { params: [(awkward.into(), String::new())].into(), choices: Some(Vec::new()), ..sample() };
    assert!(file.to_string().contains(r#"params = { "'a'\n\"b\"\\\t\u007f" = "" }"#), "{file}");
    let file = SeedFile { params: Params::new(), ..file }.to_string();
    assert!(file.contains("params = {}\n") && file.ends_with("\nchoices = []\n"), "{file}");
}

#[test]
fn damage_is_named_with_its_line() {
    let text = sample().to_string();
    for (from, to, place, cause) in [
        ("format = 3", "format = 4\nnew_key = 1", 2, "format 4 is newer than format 3"),
        ("format = 3\n", "", 1, "not a seed file"),
        ("seed = 21", "<<<<<<< HEAD\nseed = 21\n=======\nseed = 22\n>>>>>>> other", 5, "merge conflict"),
        ("seed = 21", "seed = -1", 5, "a whole number from 0 to"),
        ("seed = 21", "seed = 18446744073709551616", 5, "a whole number from 0 to"),
        ("seed = 21", "seed =\u{a0}21", 5, "no-break space"),
        ("seed = 21", "sede = 21", 5, "unknown field `sede`"),
        ("expect = \"fail\"", "expect = \"red\"", 7, "expected `pass` or `fail`"),
        ("00c0ffee", "tea", 10, "hexadecimal"),
        ("number = 3", "number = 3, yes = true", 14, "exactly one of"),
        ("1s 500us", "soon", 15, "not a duration"),
        ("preempt at wake\", occurrence = 40", "net latency\", occurrence = 7", 16, "an earlier choice has the same"),
        ("\n]\n", "\n", 16, "cut short"),
    ] {
        let error = load(&text.replace(from, to)).unwrap_err();
        assert!(error.starts_with(&format!("x.toml:{place}: ")) && error.contains(cause), "{to}: {error}");
    }
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let text = sample().to_string();
    for length in 0..text.trim_end().len() {
        let (_, cause) = parse(&text[..length]).map(drop).expect_err(&text[..length]);
        assert!(cause.contains("cut short"), "{}\n{cause}", &text[..length]);
    }
}

#[test]
fn names_that_the_binary_lacks_are_named_with_their_line() {
    let stored = load(FORMAT_1).unwrap();
    let resolve = |scenario: Scenario| stored.request(&scenario).map(|request| request.params.len());
    let named = |name: &str| Scenario::blocking(name, |_| ()).param("flaw", ["none", "check-then-commit"]);
    assert!(stored.at_scenario("unknown").ends_with(":3: unknown"));
    let error = resolve(named("lease/takeover-race")).unwrap_err();
    assert!(error.contains(r#":4: lease/takeover-race has no parameter "provider""#), "{error}");
    assert_eq!(resolve(named("lease/takeover-race").param("provider", ["sqlite"]).param("newer", ["x"])), Ok(3));
}

#[test]
fn saving_never_overwrites_another_failure_or_an_edit() {
    let folder = tempfile::tempdir().unwrap();
    let name = |file: &SeedFile| save(folder.path(), file).unwrap().strip_prefix(folder.path()).unwrap().to_owned();
    let first = Path::new("lease/takeover-race/consumed-once-21.toml");
    assert_eq!(name(&sample()), first);
    assert_eq!(name(&SeedFile { expect: Expect::Pass, ..sample() }), first);
    assert_eq!(name(&SeedFile { params: Params::new(), ..sample() }), first.with_file_name("consumed-once-21-2.toml"));
    assert_eq!(Stored::load(&folder.path().join(first)).unwrap().file, sample());
    let climbing = SeedFile { scenario: "/../x".into(), check: "../a b".into(), ..sample() };
    assert_eq!(name(&climbing), Path::new("_/_./x/_._a_b-21.toml"));
}

#[test]
fn names_outside_ascii_have_folders_of_their_own_and_their_old_ones_are_still_read() {
    let folders = |name: &str| Vec::from_iter(folders_of(Path::new(""), name).map(|it| it.display().to_string()));
    assert_eq!(folders("a/支付"), ["a/支付", "a/__"]);
    assert_eq!(folders("a/退\u{202e}"), ["a/退_202e", "a/__"]);
    assert!(folders(&"支".repeat(200))[0].len() < 230);
}

#[test]
fn a_provisional_file_takes_with_it_only_the_folders_that_were_made_for_it() {
    let folder = tempfile::tempdir().unwrap();
    let provisional = Provisional::save(&folder.path().join("seeds"), &sample()).unwrap();
    assert_eq!(Stored::load(&list(folder.path(), true).unwrap()[0]).unwrap().file, sample());
    assert!(Provisional::save(&folder.path().join("seeds"), &sample()).is_none());
    provisional.withdraw();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn the_longest_list_that_is_written_can_be_read() {
    let long = |count| Vec::from_iter((0..count).map(|at| choice("a", &"x".repeat(1 << 16), at, Value::Yes)));
    assert!(SeedFile::has_room_for(&long(110)) && !SeedFile::has_room_for(&long(128)));
    assert!(
        load(&SeedFile { choices: Some(long(128)), ..sample() }.to_string()).unwrap_err().contains("limit of 8 MiB")
    );
}

fn any_file() -> impl proptest::strategy::Strategy<Value = SeedFile> {
    let text = || prop::collection::vec(any::<char>(), 0..8).prop_map(String::from_iter);
    let value = prop_oneof![
        Just(Value::Yes),
        any::<u64>().prop_map(Value::Number),
        any::<Duration>().prop_map(Value::Duration),
        text().prop_map(Value::Name),
    ];
    let choices = prop::collection::btree_map((text(), text(), any::<u64>()), value, 0..4).prop_map(|all| {
        Vec::from_iter(
            all.into_iter().map(|((node, label, occurrence), value)| choice(&node, &label, occurrence, value)),
        )
    });
    let params = prop::collection::btree_map(text(), text(), 0..3);
    (text(), params, any::<(u64, u64)>(), text(), text(), prop::option::of(choices)).prop_map(
        |(scenario, params, (seed, fingerprint), check, message, choices)| SeedFile {
            scenario,
            params,
            seed,
            fingerprint,
            check,
            message,
            choices,
            ..sample()
        },
    )
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_file_survives_the_round_trip(file in any_file()) {
        prop_assert_eq!(parse(&file.to_string()).map(|(file, _)| file), Ok(file));
    }

    #[test]
    fn any_edit_is_read_faithfully_or_refused_at_a_line(at in 0..FORMAT_1.len(), cut in 0..9_usize, typed in "[ -~\n]{0,4}") {
        let text = format!("{}{typed}{}", &FORMAT_1[..at], FORMAT_1.get(at + cut..).unwrap_or(""));
        match parse(&text) {
            Ok((file, _)) => {
                let again = write::document(&file, &comments::Comments::of(&text, &file)).to_string();
                prop_assert_eq!(again.matches('#').count(), text.matches('#').count(), "{}", text);
                prop_assert_eq!(parse(&again).map(|(file, _)| file), Ok(file));
            }
            Err((line, cause)) => prop_assert!((1..=text.lines().count()).contains(&line) && !cause.is_empty()),
        }
    }
}

#[test]
fn a_place_and_a_build_are_read_back() {
    let (place, build) = (Some("src/a.rs:7:9".into()), Some("0123".into()));
    let file = SeedFile { place, build, has_hidden_ties: true, ..sample() };
    let file = SeedFile { choices: Some(Vec::new()), ..file };
    assert_eq!(load(&file.to_string()).unwrap().file, file);
}

#[test]
fn sweeps_that_save_one_run_at_once_leave_one_file() {
    for _ in 0..20 {
        let (folder, start) = (tempfile::tempdir().unwrap(), std::sync::Barrier::new(4));
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    start.wait();
                    save(folder.path(), &sample()).unwrap()
                });
            }
        });
        assert_eq!(list(folder.path(), true).unwrap().len(), 1);
    }
}
