//! The pods: the triggers that reach them, their faults, and their deploys.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rerace::{Fault, Node, Task, ms, note, secs};
use tokio::time::{Instant, sleep};

use super::plane::ControlPlane;
use crate::check::{Answer, MAX_SKEW};
use crate::system::{Flag, Pod, Release, Settings};

pub const ORGANIZATIONS: [&str; 2] = ["acme", "globex"];
const PODS: [&str; 4] = ["pod-1", "pod-2", "pod-3", "pod-4"];
const ENVIRONMENTS: usize = 8;

// The time between triggers. Each goes to every pod, so these are also the resolution at which a split is seen.
const AT_A_CUTOVER: Duration = Duration::from_millis(100);
const WHILE_CHANGING: Duration = Duration::from_secs(2);
const WHILE_STEADY: Duration = Duration::from_secs(5);
const IN_A_LULL: Duration = Duration::from_secs(600);

/// One run of a pod's process.
struct Process {
    pod: Pod,
    life: u64,
    release: Release,
}

/// What a node runs when it starts.
#[derive(Clone)]
struct Deployment {
    settings: Settings,
    list: String,
}

struct Member {
    name: &'static str,
    node: Node,
    deployment: Arc<Mutex<Deployment>>,
    /// Empty from a crash until the restart.
    process: Arc<Mutex<Option<Arc<Process>>>>,
    /// A pause or a crash, and when it is to end.
    outage: Option<(Fault, Duration)>,
    skew: Option<Fault>,
}

pub struct Fleet {
    plane: Arc<ControlPlane>,
    members: Vec<Member>,
    environments: [Arc<str>; ENVIRONMENTS],
    triggers: usize,
}

impl Member {
    fn start(name: &'static str, plane: &Arc<ControlPlane>, deployment: Deployment, lives: &Arc<AtomicU64>) -> Self {
        let (deployment, process) = (Arc::new(Mutex::new(deployment)), Arc::new(Mutex::new(None)));
        let shared = (Arc::clone(plane), Arc::clone(&deployment), Arc::clone(&process), Arc::clone(lives));
        let node = plane.sim.node(name).start(move || {
            let (plane, deployment, process, lives) = shared.clone();
            async move {
                let Deployment { settings, list } = deployment.lock().unwrap().clone();
                let (life, release) = (lives.fetch_add(1, Ordering::Relaxed), settings.release);
                let started = Process { pod: Pod::start(settings, plane, list), life, release };
                *process.lock().unwrap() = Some(Arc::new(started));
            }
        });
        Member { name, node, deployment, process, outage: None, skew: None }
    }

    fn crash(&mut self) -> Fault {
        self.outage = None;
        let fault = self.node.crash();
        self.process.lock().unwrap().take();
        fault
    }

    fn step_clock(&mut self, plane: &ControlPlane) {
        self.skew = None;
        let skew = plane.sim.duration("pod's clock is off by", ms(1)..=MAX_SKEW - ms(2));
        let behind = plane.sim.chance("pod's clock is behind", 0.5);
        self.skew = Some(if behind { self.node.clock_behind(skew) } else { self.node.clock_ahead(skew) });
    }
}

impl Fleet {
    pub(super) fn deploy(plane: &Arc<ControlPlane>, settings: Settings) -> Self {
        let (deployment, lives) = (Deployment { settings, list: stored_list(plane) }, Arc::default());
        let mut members = Vec::from(PODS.map(|name| Member::start(name, plane, deployment.clone(), &lives)));
        for member in &mut members {
            if plane.fault("pod's clock is skewed", 0.8) {
                member.step_clock(plane);
            }
        }
        let first = plane.sim.number("first environment", 0..10_000) as usize;
        let environments = std::array::from_fn(|i| format!("env_{}", first + i).into());
        Fleet { plane: Arc::clone(plane), members, environments, triggers: 0 }
    }

    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// The environments of the first organization.
    pub fn environments(&self) -> Vec<Arc<str>> {
        self.environments.iter().step_by(ORGANIZATIONS.len()).cloned().collect()
    }

    /// Brings the pods into the traffic one by one, so that their caches expire at different times.
    pub async fn warm_up(&mut self) {
        for joined in 1..=self.members.len() {
            sleep(self.plane.sim.duration("next pod's first trigger", secs(6)..=secs(9))).await;
            self.trigger(joined);
        }
    }

    /// Sends steady traffic until `work` is done.
    pub async fn serve_while(&mut self, work: impl Future<Output = ()>) {
        let traffic = async {
            loop {
                sleep(self.gap()).await;
                self.round().await;
            }
        };
        tokio::select! {
            biased;
            () = work => {}
            () = traffic => {}
        }
    }

    /// Sends steady traffic until every change so far should have taken hold.
    pub async fn serve_until_settled(&mut self) {
        let converged_by = self.plane.judge.checker().converged_by();
        self.serve_while(sleep(self.plane.until(converged_by) + WHILE_CHANGING)).await;
    }

    /// Lets a long time pass with few triggers.
    pub async fn pass_idle_time(&mut self, length: Duration) {
        for _ in 0..length.as_secs() / IN_A_LULL.as_secs() {
            self.round().await;
            sleep(IN_A_LULL).await;
        }
        sleep(secs(length.as_secs() % IN_A_LULL.as_secs())).await;
    }

    /// Replaces a pod with one of the current release.
    pub fn redeploy(&mut self, index: usize) {
        let member = &mut self.members[index];
        note!("the deploy replaces {}", member.name);
        let down = member.crash();
        let list = stored_list(&self.plane);
        let mut deployment = member.deployment.lock().unwrap();
        (deployment.settings.release, deployment.list) = (Release::Current, list);
        drop(deployment);
        down.heal();
    }

    /// Stops the faults, waits exactly as long as the design asks, and demands that every pod serves what is stored.
    pub async fn converge(mut self) {
        let plane = Arc::clone(&self.plane);
        let converged_by = plane.judge.checker().converged_by();
        let faulty = plane.sim.duration("faults go on for", secs(0)..=secs(90));
        self.serve_while(sleep(faulty)).await;

        plane.allow_faults(false);
        self.members.iter_mut().for_each(|member| member.outage = None);
        // A slow read that began before now may take a cache lifetime to time out.
        self.serve_while(sleep(plane.until(converged_by).max(Settings::CACHE_LIFETIME) + ms(1))).await;
        for member in &self.members {
            let answered = self.send(member, true).expect("every pod is up");
            answered.await.expect("no pod crashes any more");
        }
        // One more moment, so that a split that has only just ended is measured.
        self.serve_while(sleep(WHILE_STEADY * 2 + AT_A_CUTOVER)).await;
        plane.judge.close();
    }

    /// The time until the next trigger: short where there is something to see.
    fn gap(&self) -> Duration {
        let (checker, now) = (self.plane.judge.checker(), self.plane.now());
        let margin = MAX_SKEW + AT_A_CUTOVER;
        let usual = if now < checker.converged_by() { WHILE_CHANGING } else { WHILE_STEADY };
        let ahead = checker.cutovers().iter().filter(|&&cutover| now < cutover + margin);
        ahead.map(|&cutover| self.plane.until(cutover - margin).max(AT_A_CUTOVER)).fold(usual, Duration::min)
    }

    async fn round(&mut self) {
        let plane = Arc::clone(&self.plane);
        for member in &mut self.members {
            member.outage.take_if(|(_, until)| *until <= plane.sim.now());
        }
        self.trigger(self.members.len());
        if !plane.fault("a pod has trouble", 0.04) {
            return;
        }
        // Sometimes early enough to catch a read in flight.
        sleep(plane.sim.duration("trouble begins after", ms(1)..=ms(20))).await;
        let member = &mut self.members[plane.sim.pick("troubled pod", &PODS)];
        if member.outage.is_some() {
            return;
        }
        let outage = match plane.sim.pick("trouble", &["clock step", "pause", "crash"]) {
            0 => return member.step_clock(&plane),
            1 => member.node.pause(),
            _ => member.crash(),
        };
        member.outage = Some((outage, plane.sim.now() + plane.sim.duration("outage", ms(10)..=secs(45))));
    }

    /// Sends the next environment's trigger to the first `count` pods.
    fn trigger(&mut self, count: usize) {
        self.triggers += 1;
        for member in &self.members[..count] {
            self.send(member, false);
        }
    }

    /// Has a pod answer a trigger, unless it is down. A paused pod answers when it resumes.
    fn send(&self, member: &Member, converged: bool) -> Option<Task<()>> {
        let process = member.process.lock().unwrap().clone()?;
        let (plane, pod) = (Arc::clone(&self.plane), member.name);
        let organization = ORGANIZATIONS[self.triggers % ORGANIZATIONS.len()];
        let environment = Arc::clone(&self.environments[self.triggers % ENVIRONMENTS]);
        Some(member.node.spawn(async move {
            let decision = process.pod.mint(organization, &environment).await;
            let answer = Answer {
                pod,
                life: process.life,
                release: process.release,
                organization,
                environment: &environment,
                decision: &decision,
                time: plane.now(),
                instant: Instant::now(),
            };
            let mut checker = plane.judge.checker();
            let mut found = checker.answer(&answer);
            found.extend(converged.then(|| checker.last_answer(&answer)).flatten());
            drop(checker);
            plane.judge.rule(found);
        }))
    }
}

fn stored_list(plane: &ControlPlane) -> String {
    plane.stored().global().get(&Flag::List).cloned().unwrap_or_default()
}
