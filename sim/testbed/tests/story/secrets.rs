//! Secrets stay out of all that a failure leaves behind.

use rerace_testbed::driver;
use rerace_testbed::driver::Ran;

#[test]
fn no_report_has_a_secret_and_no_fingerprint_depends_on_one() {
    let driver = driver!();
    let run = |arguments: &str, token| Ran::of(driver.command(arguments).env("API_TOKEN", token)).exits(1);
    let swept = run("sweep secret --seeds 0..1 --save-dir out --html-dir out --junit out/junit.xml", "made-up-token");
    let mut texts = vec![swept.says("*** was refused").out.clone()];
    let mut paths = vec![driver.folder().join("out")];
    while let Some(path) = paths.pop() {
        paths.extend(path.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()));
        texts.extend(std::fs::read_to_string(path));
    }
    assert_eq!(texts.len(), 4);
    // Some of these split the messages.
    texts.extend(
        (0..12).map(|seed| run(&format!("replay secret/everywhere --seed {seed} --trace"), "made-up-token").out),
    );
    assert!(texts[4].contains("LOGIN ***") && texts[4].contains("AUTH ***"), "{}", texts[4]);
    texts
        .iter()
        .for_each(|text| assert!(["made-up", "up-token", "hunter2"].iter().all(|it| !text.contains(it)), "{text}"));

    let fingerprint =
        |token| run("replay secret/everywhere --seed 0 --json", token).json()["runs"][0]["fingerprint"].take();
    assert!(fingerprint("made-up-token").is_string() && fingerprint("made-up-token") == fingerprint("another-token"));
}
