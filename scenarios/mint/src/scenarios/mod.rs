//! The scenarios. Each is what operators do to a serving fleet; the faults and the checks are the same in all.

mod edits;

use anyhow::Result;
use futures::FutureExt;
use futures::future::{join, join_all};
use rerace::{Scenario, Sim, ms, secs};

use self::edits::{any_edit, other_kind, save_by_either_route, set};
use crate::system::Flag::{EnvironmentPins, Kind, List, OrganizationPin, Override};
use crate::system::{Release, Settings};
use crate::world::{ORGANIZATIONS, Start, with_parameters};

/// The scenarios under `mint/`.
pub fn scenarios() -> Vec<Scenario> {
    let unguarded = [
        Scenario::new("mint/cutover", cutover).about("one operator changes the list and the mint kind of a fleet"),
        Scenario::new("mint/canary-drain", canary_drain).about("sharding starts behind pins, then a shard is drained"),
        Scenario::new("mint/operators", operators).about("three operators save at once, by page and by API"),
        Scenario::new("mint/rolling-deploy", rolling_deploy)
            .about("two releases write and serve side by side for hours"),
    ];
    let late_flip =
        Scenario::new("mint/late-flip", late_flip).about("a second flip just before a cutover; fails with guard=off");
    let unguarded = unguarded.into_iter().map(|scenario| with_parameters(scenario, ["off", "on"]));
    unguarded.chain([with_parameters(late_flip, ["on", "off"])]).collect()
}

async fn cutover(sim: Sim) -> Result<()> {
    let (mut fleet, admin) = Start::with(&[(Kind, "runOpsId"), (List, "a,b,c")]).up(&sim).await?;
    let [web, ..] = admin.servers();
    let changes = async {
        save_by_either_route(&sim, web, set(List, "a,b,c,d"), secs(0)).await;
        for _ in 0..sim.number("further changes", 0..4) {
            admin.wait("next change", secs(5)..=secs(130)).await;
            save_by_either_route(&sim, web, any_edit(&sim, &admin.stored()), secs(0)).await;
        }
    };
    fleet.serve_while(changes).await;
    fleet.converge().await;
    Ok(())
}

async fn canary_drain(sim: Sim) -> Result<()> {
    let (mut fleet, admin) = Start::with(&[(Kind, "runOpsId")]).up(&sim).await?;
    let ([web, ..], [canary, other]) = (admin.servers(), ORGANIZATIONS);
    let environments = fleet.environments();
    let pins = serde_json::json!({ &*environments[0]: "c", &*environments[1]: "a" }).to_string();
    let rollout = async {
        // One organization stays behind but for two of its environments, while the other is hashed.
        web.dialog(canary, [set(OrganizationPin, "new"), set(EnvironmentPins, &pins)].concat()).await;
        save_by_either_route(&sim, web, set(List, "a,b,c"), secs(0)).await;
        admin.wait("canary runs for", secs(100)..=secs(130)).await;
        match sim.pick("after the canary", &["nothing", "release the pin", "pin to c", "override to c", "hold back"]) {
            0 => {}
            1 => web.dialog(canary, vec![(OrganizationPin, None)]).await,
            2 => web.dialog(other, set(OrganizationPin, "c")).await,
            3 => save_by_either_route(&sim, web, set(Override, "c"), secs(0)).await,
            _ => save_by_either_route(&sim, web, set(Override, "new"), secs(0)).await,
        }
        admin.wait("drain begins after", secs(1)..=secs(40)).await;
        save_by_either_route(&sim, web, set(List, "a,b"), secs(0)).await;
        if sim.chance("the list is deleted mid-drain", 0.3) {
            admin.wait("deletion after", secs(1)..=secs(60)).await;
            web.page(vec![(List, None)], secs(0)).await;
        }
    };
    fleet.serve_while(rollout).await;
    fleet.serve_until_settled().await;
    fleet.serve_while(admin.wait("stale pins stay for", secs(40)..=secs(60))).await;
    if sim.chance("and for another hour", 0.3) {
        fleet.pass_idle_time(secs(3600)).await;
    }
    fleet.converge().await;
    Ok(())
}

async fn operators(sim: Sim) -> Result<()> {
    let (mut fleet, admin) = Start::with(&[(Kind, "runOpsId"), (List, "a,b,c,d")]).up(&sim).await?;
    let bursts = async {
        for _ in 0..sim.number("bursts", 1..4) {
            let saves = admin.servers().map(async |web| {
                admin.wait("operator starts after", ms(0)..=ms(30)).await;
                let left_open = sim.chance("page is left open", 0.3);
                let open_for = if left_open { sim.duration("page is open for", secs(1)..=secs(30)) } else { secs(0) };
                save_by_either_route(&sim, web, any_edit(&sim, &admin.stored()), open_for).await;
            });
            join_all(saves).await;
            admin.wait("next burst", secs(1)..=secs(90)).await;
        }
    };
    fleet.serve_while(bursts).await;
    fleet.converge().await;
    Ok(())
}

async fn rolling_deploy(sim: Sim) -> Result<()> {
    let (mut fleet, admin) = Start { release: Release::Previous, ..Start::with(&[(Kind, "cuid")]) }.up(&sim).await?;
    let ([web, ..], old) = (admin.servers(), admin.previous_release());
    let step = || sim.duration("time to replace a pod", secs(40 * 60)..=secs(80 * 60));

    // The deploy that brings the resolver. No list is set yet, and both releases write the mint kind.
    let contended_at = sim.number("pods replaced before the mint kind is changed", 1..fleet.size() as u64) as usize;
    for pod in 0..fleet.size() {
        if pod == contended_at {
            fleet.warm_up().await;
            let flip = other_kind(&admin.stored());
            let by_old = async {
                admin.wait("previous release saves after", ms(0)..=ms(60)).await;
                save_by_either_route(&sim, old, flip.clone(), secs(0)).await;
            };
            let by_new = save_by_either_route(&sim, web, flip.clone(), secs(0));
            fleet.serve_while(join(by_old, by_new).map(drop)).await;
            fleet.serve_until_settled().await;
        }
        fleet.redeploy(pod);
        fleet.pass_idle_time(step()).await;
    }

    // Sharding is switched on, and then the next deploy goes out.
    fleet.warm_up().await;
    fleet
        .serve_while(save_by_either_route(&sim, web, [set(Kind, "runOpsId"), set(List, "a,b")].concat(), secs(0)))
        .await;
    fleet.serve_until_settled().await;
    for pod in 0..fleet.size() {
        fleet.pass_idle_time(step()).await;
        fleet.redeploy(pod);
    }
    fleet.converge().await;
    Ok(())
}

async fn late_flip(sim: Sim) -> Result<()> {
    let (mut fleet, admin) = Start { strict: true, ..Start::with(&[(Kind, "runOpsId"), (List, "a")]) }.up(&sim).await?;
    let [web, ..] = admin.servers();
    let flips = async {
        web.api(set(List, "b")).await;
        // The quiet choice is the latest: ten seconds before the cutover.
        let earlier = sim.duration("second flip comes earlier by", secs(0)..=secs(60));
        tokio::time::sleep(Settings::GRACE - secs(10) - earlier).await;
        web.api(set(List, sim.pick_value("second flip", &[("onward", "c"), ("back", "a")]))).await;
    };
    fleet.serve_while(flips).await;
    fleet.converge().await;
    Ok(())
}
