//! Enum parameters, picking a value, `fail!`, and waiting for a condition.

use rerace::{Named, Scenario, Sim, Sweep, fail, ms, secs};

rerace::named! {
    enum Colour {
        Red = "red",
        /// A variant may have documentation.
        DarkBlue = "dark-blue",
    }
}

#[test]
fn an_enums_names_are_its_parameters_values() {
    assert_eq!(Vec::from_iter(Option::<Colour>::named().map(|(name, _)| name)), ["none", "red", "dark-blue"]);
    assert_eq!((Colour::DarkBlue.name(), Colour::from_name("green")), ("dark-blue", None));

    let body = |sim: Sim| -> () { fail!("seen", "{:?}", sim.param_as::<Option<Colour>>("colour")) };
    let scenario = Scenario::blocking("colour", body).param_of::<Option<Colour>>("colour");
    let report = Sweep::new(scenario).set("colour", "dark-blue").seeds(0..1).run().unwrap();
    assert_eq!((&*report.failures[0].check, &*report.failures[0].message), ("seen", "Some(DarkBlue)"));
}

#[test]
fn each_value_is_picked_by_some_seed() {
    let body = |sim: Sim| -> () { fail!(sim.pick_value("size", &[("small", "s"), ("large", "l")]), "picked") };
    let report = Sweep::new(Scenario::blocking("sizes", body)).seeds(0..40).run().unwrap();
    let mut picked = Vec::from_iter(report.failures.iter().map(|failure| &*failure.check));
    picked.sort_unstable();
    assert_eq!(picked, ["l", "s"]);
}

#[test]
#[should_panic(expected = "no-overdraft: the balance is -1")]
fn outside_a_simulation_a_failure_is_a_panic() {
    fail!("no-overdraft", "the balance is {}", -1);
}

#[rerace::test(seeds = 3)]
async fn a_wait_ends_with_its_condition_or_at_its_limit(sim: Sim) {
    assert!(sim.wait_until(secs(10), secs(2), async || sim.now() > secs(3)).await);
    assert_eq!(sim.now().as_secs(), 4);
    assert!(sim.wait_until(secs(5), secs(2), async || sim.now() >= secs(9)).await, "the last try is at the limit");
    assert!(!sim.wait_until(secs(5), secs(2), async || false).await);
    assert_eq!(sim.now().as_secs(), 14);
    assert!(!sim.wait_until(secs(5), secs(1), std::future::pending).await);
    assert_eq!(sim.now().as_secs(), 20);
}

#[rerace::test(seeds = 3)]
fn a_plain_thread_can_wait_too(sim: Sim) {
    assert!(sim.block_until(secs(10), ms(300), || sim.now() > secs(1)));
    assert!(!sim.block_until(secs(1), ms(300), || false));
    assert_eq!(sim.now(), ms(2200));
}
