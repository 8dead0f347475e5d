//! The three scenarios: a rollout under faults, overlapping releases with lost runs, and contention for runners.

use rerace::{Scenario, Sim, secs};
use tokio::time::sleep;

use crate::account::Account;
use crate::fleet::{AWKWARD_NAME, Suite};
use crate::github::{Faults, Merge};
use crate::history::{Bot, Cause, RepositoryState, minutes};
use crate::system::Variant;
use crate::system::trigger::Event;
use crate::{checks, measures, weak_spots};

/// The `rollout/` scenarios.
pub fn scenarios() -> Vec<Scenario> {
    let with_parameters = |scenario: Scenario| {
        scenario.param_of::<Variant>("flaw").param("check", ["all"].into_iter().chain(checks::names()).chain(["none"]))
    };
    vec![
        with_parameters(Scenario::new("rollout/faults", faults))
            .param("retry-after", ["ignore", "honour"])
            .about("Rollouts while the API, the runners, the bots and the fleet misbehave"),
        with_parameters(Scenario::new("rollout/overlap", overlap))
            .about("A burst of releases, some of whose Release runs are lost"),
        with_parameters(Scenario::new("rollout/contention", contention))
            .about("One release and people's pull requests compete for 20 runners"),
    ]
}

async fn faults(sim: Sim) {
    let mut account = Account::open(&sim, sim.param("retry-after") == "honour").await;
    add_uneven_fleet(&sim, &mut account);
    let github = account.github.clone();
    let bad_day = if sim.chance("bots and checks have a bad day", 0.25) { 5.0 } else { 1.0 };
    github.set_faults(Faults {
        call_fails: sim.pick_value("calls fail", &[("seldom", 0.02), ("often", 0.1), ("very often", 0.35)]),
        run_id_withheld: 0.1,
        quota_runs_out: 0.01,
        throttled: 0.02,
        repository_leaves: 0.01,
        runner_dies: 0.02,
        bot_fails: 0.04,
        bot_hangs: 0.05 * bad_day,
        weekly_run_collides: 0.3,
        checks_misbehave: 0.15 * bad_day,
        release_run_lost: 0.05,
        release_run_fails_after_publishing: 0.02,
    });
    account.start_hourly_release_runs();
    github.merge(Merge::Release);
    for _ in 0..12 {
        sleep(sim.duration("pause", secs(70)..=minutes(15))).await;
        disturb(&sim, &account);
    }
    account.settle().await;
    account.catch_up().await;
    github.merge(Merge::Release);
    account.settle().await;

    let history = &github.world().history;
    weak_spots::count_under_faults(history);
    measures::measure_failures(history);
}

/// The five consumers, behind enough archived repositories to push them onto a second page, and some newcomers.
fn add_uneven_fleet(sim: &Sim, account: &mut Account) {
    let archived = sim.pick_value("archived repositories", &[("0", 0), ("97", 97), ("130", 130)]);
    for number in 0..archived {
        let standing = RepositoryState { archived: true, ..RepositoryState::WORKING };
        account.github.create_repository(&format!("acme/attic-{number}"), true, Suite::small(), standing);
    }
    account.add_consumers();
    let small = Suite::small;
    for (name, probability, suite, standing) in [
        ("acme/docs", 0.3, small(), RepositoryState { bot: Bot::Unknown, ..RepositoryState::WORKING }),
        ("acme/dormant", 0.2, small(), RepositoryState { bot: Bot::Disabled, ..RepositoryState::WORKING }),
        ("acme/joiner", 0.3, small(), RepositoryState { installed: false, ..RepositoryState::WORKING }),
        // Its checks take two pages.
        ("acme/monorepo", 0.05, Suite::new(120, 10, 30), RepositoryState::WORKING),
        (AWKWARD_NAME, 0.2, small(), RepositoryState::WORKING),
    ] {
        if sim.chance(&format!("{} exists", name.escape_debug()), probability) {
            account.consumers.push(account.github.create_repository(name, true, suite, standing));
        }
    }
}

/// Lets the seed pick one of the named actions. The first is the quiet one.
fn one_of<const N: usize>(sim: &Sim, label: &str, actions: [(&str, &dyn Fn()); N]) {
    sim.pick_value(label, &actions)();
}

fn disturb(sim: &Sim, account: &Account) {
    let github = &account.github;
    let change =
        |change: fn(&mut RepositoryState)| github.change_repository(account.pick_consumer("the change is to"), change);
    let change_the_fleet = || {
        one_of(
            sim,
            "the change is",
            [
                ("installed and repaired", &|| change(|it| *it = RepositoryState::WORKING)),
                ("uninstalled", &|| change(|it| it.installed = false)),
                ("archived", &|| change(|it| it.archived = true)),
                ("bot disabled", &|| change(|it| it.bot = Bot::Disabled)),
                ("bot deleted", &|| change(|it| it.bot = Bot::Deleted)),
                ("bot unregistered", &|| change(|it| it.bot = Bot::Unknown)),
            ],
        );
    };
    one_of(
        sim,
        "next",
        [
            ("nothing", &|| {}),
            ("a release", &|| github.merge(Merge::Release)),
            ("an ordinary merge", &|| github.merge(Merge::Ordinary)),
            ("a weekly run", &|| github.run_weekly_bot(account.pick_consumer("the weekly run is in"))),
            ("a person's pull request", &|| github.open_persons_pull()),
            ("a change to the fleet", &change_the_fleet),
            ("the quota is drained", &|| github.drain_quota(sim.number("requests left", 0..20) as u32)),
            ("the secondary rate limit", &|| github.throttle()),
        ],
    );
}

async fn overlap(sim: Sim) {
    let mut account = Account::open(&sim, false).await;
    account.add_consumers();
    let github = account.github.clone();
    github.set_faults(Faults {
        release_run_lost: 0.2,
        release_run_fails_after_publishing: 0.08,
        bot_fails: 0.1,
        ..Faults::default()
    });
    account.start_hourly_release_runs();
    let longest_pause = sim.pick_value("the burst is", &[("tight", minutes(2)), ("loose", minutes(8))]);
    for _ in 0..6 {
        if sim.chance("a release is merged", 0.6) {
            github.merge(Merge::Release);
        } else {
            one_of(
                &sim,
                "next",
                [
                    ("nothing", &|| {}),
                    ("an ordinary merge", &|| github.merge(Merge::Ordinary)),
                    ("a pre-release", &|| github.merge(Merge::Prerelease)),
                    ("a manual Release run", &|| github.start_release_run(Cause::Manual)),
                    ("a manual Release run on a branch", &|| github.start_release_run(Cause::ManualOnBranch)),
                    ("a manual rollout", &|| github.start_rollout(Event::Manual)),
                ],
            );
        }
        sleep(sim.duration("pause", secs(5)..=longest_pause)).await;
    }
    // Long enough for an hourly run to finish what was lost.
    sleep(minutes(60)).await;
    account.settle().await;
    account.catch_up().await;
    weak_spots::count_under_overlap(&github.world().history);
}

async fn contention(sim: Sim) {
    let mut account = Account::open(&sim, false).await;
    account.add_consumers();
    account.github.merge(Merge::Release);
    // The same arrivals whatever the design, over a time that covers the slowest.
    while sim.now() < minutes(45) {
        sleep(sim.duration("the next person comes after", minutes(1)..=minutes(5))).await;
        account.github.open_persons_pull();
    }
    sleep(minutes(60)).await;
    account.settle().await;

    let history = &account.github.world().history;
    weak_spots::count_under_contention(history);
    measures::measure_contention(history);
}

#[cfg(test)]
mod tests {
    fn sweep(index: usize) {
        super::scenarios().swap_remove(index).seeds(20).test();
    }

    #[test]
    fn the_accepted_design_passes_under_faults() {
        sweep(0);
    }

    #[test]
    fn the_accepted_design_passes_with_overlapping_releases() {
        sweep(1);
    }

    #[test]
    fn the_accepted_design_passes_under_contention() {
        sweep(2);
    }
}
