//! Small programs that the tests run on each engine.

use std::process::ExitCode;

use rerace::{Scenario, Sim, always};

/// Fails in about half of the seeds. Each has a check of its own, so that a sweep reports and saves every one.
async fn select(sim: Sim) {
    let first = tokio::select! { () = async {} => true, () = async {} => false };
    always!(&format!("first-wins-{}", sim.seed()), first);
}

#[cfg(feature = "turmoil")]
fn hosted() -> Vec<Scenario> {
    use rerace::ms;

    fn client<F: Future<Output = ()> + 'static>(name: &str, body: fn(Sim) -> F) -> Scenario {
        Scenario::blocking(format!("turmoil/{name}"), move |scenario| {
            let mut sim = turmoil::Builder::new().build();
            sim.client("client", async move {
                body(scenario).await;
                Ok(())
            });
            rerace::turmoil::run(&mut sim)
        })
    }
    vec![
        client("select", select),
        client("spawned-panic", |_| async {
            tokio::spawn(async { panic!("in a spawned task") });
            tokio::time::sleep(ms(10)).await;
        }),
        Scenario::blocking("turmoil/bounce", |_| {
            let mut sim = turmoil::Builder::new().build();
            sim.host("server", std::future::pending);
            rerace::turmoil::step(&mut sim)?;
            sim.crash("server");
            sim.bounce("server");
            turmoil::Result::Ok(())
        }),
    ]
}

#[cfg(not(feature = "turmoil"))]
fn hosted() -> Vec<Scenario> {
    vec![
        Scenario::blocking("no-runtime", |_| {}),
        Scenario::new("rerace-node", |sim| async move { sim.node("a").run(async {}).await }),
    ]
}

fn main() -> ExitCode {
    let mut scenarios = hosted();
    scenarios.push(Scenario::new("select", select));
    rerace::main(scenarios)
}
