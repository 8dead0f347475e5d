//! Small scenarios for testing the runner. Their `edit` parameters stand for changes to the code under test.

use std::sync::{Arc, Mutex};

use rerace::{Scenario, Sim, always, measure, ms, note, point, secs, sometimes};

/// Every scenario under `runner/`.
pub fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::blocking("runner/declared", |sim| dice::play(&sim, sim.param("edit") == "none"))
            .seeds(50)
            .param("edit", ["none", "fixed"])
            .known_failure_when("edit", "none", "no-rich-five")
            .known_failure_when("edit", "fixed", "no-rich-five"),
        Scenario::blocking("runner/dice", |sim| dice::play(&sim, sim.param("flaw") == "loaded"))
            .about("Rolls a die")
            .param("flaw", ["none", "loaded"])
            .covers(concat!(module_path!(), "::dice")),
        Scenario::new("runner/lease", lease)
            .param("edit", ["none", "unrelated", "renamed", "moved", "fixed", "rewritten"]),
        Scenario::blocking("runner/leaky", leaky),
        Scenario::blocking("runner/endless", |_| (0..u64::MAX).for_each(|lap| note!("lap {lap}"))).max_steps(250_000),
        Scenario::blocking("runner/two-panics", |sim| {
            let amount = sim.number("amount", 0..1_000_000);
            assert!(amount >= 10, "too little");
            assert!(amount < 500, "too much");
        }),
        Scenario::blocking("runner/unsupported", |sim| {
            if sim.number("noise", 0..1000) > 0 {
                sim.unsupported(format_args!("teleport"));
            }
        }),
    ]
}

mod dice {
    use super::*;

    /// A loaded die breaks two rules, one of them rarely.
    pub fn play(sim: &Sim, loaded: bool) {
        let noise: u64 = (0..20).map(|_| sim.number("noise", 0..100)).sum();
        let (roll, stake) = (sim.number("roll", 0..6), sim.number("stake", 0..1000));
        note!("rolled {roll} for {stake}");
        measure("noise", noise as f64);
        sometimes!("rolled a one", roll == 1);
        sometimes!("rolled a seven", roll == 7);
        if roll == 8 {
            sometimes!("the die is lost");
        }
        always!("no-rich-five", !(loaded && roll == 5 && stake >= 100), "won {stake} on a five");
        always!("no-late-two", !(loaded && roll == 2 && sim.seed() >= 50), "a two in a late game");
    }
}

/// `a` checks that it owns a lease and then commits. `b` takes the lease over when it ends.
async fn lease(sim: Sim) {
    let (a, b, edit) = (sim.node("a"), sim.node("b"), sim.param("edit").to_owned());
    if edit == "unrelated" {
        tracing::info!("an added log line");
        sim.number("an added choice", 0..10);
        sim.node("idle").start(|| tokio::time::sleep(secs(3600)));
    }
    let delay = sim.duration("delay", ms(0)..=ms(900));
    let owner = Arc::new(Mutex::new("a"));
    let _hold = a.hold_across(&sim.deadline("lease end", secs(5)));
    let taken = owner.clone();
    let takeover = b.spawn(async move {
        tokio::time::sleep(secs(5)).await;
        *taken.lock().unwrap() = "b";
        note!("takes the lease over");
    });
    a.run(async move {
        tokio::time::sleep(delay).await;
        let owns = || *owner.lock().unwrap() == "a";
        if edit == "moved" {
            point("commit");
        }
        if owns() {
            point(if matches!(&*edit, "renamed" | "rewritten") { "the commit" } else { "commit" });
            if !matches!(&*edit, "fixed" | "rewritten") {
                always!("fenced", owns(), "a committed after b took the lease over");
            }
        }
    })
    .await;
    takeover.await.unwrap();
}

/// Fails in every run, but reads the processor's time-stamp counter first.
fn leaky(_: Sim) {
    note!("the same in every run");
    #[cfg(target_arch = "x86_64")]
    {
        // SAFETY: every x86-64 processor has the instruction.
        let ticks = unsafe { std::arch::x86_64::_rdtsc() };
        note!("the counter reads {ticks}");
    }
    always!("doomed", false);
}
