//! What operators can do: use the API, the global page and the organization dialog of a web server, or edit rows by hand.

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use rerace::{Node, note, operation, secs, sometimes};
use tokio::time::{sleep, timeout};

use super::ORGANIZATIONS;
use super::plane::ControlPlane;
use super::wire::Wire;
use crate::check::{Check, Writer};
use crate::system::{
    self, Flag, FlagStore, Flags, LockId, Page, Release, Save, SaveError, SaveRoute, Scope, Settings, StoreError,
};

/// Longer than any queue of stalled writers.
const SAVE_TIME_LIMIT: Duration = Duration::from_secs(1200);
const ATTEMPTS: usize = 3;

/// Flags to set, or with `None` to leave out of a form.
pub type Edit = Vec<(Flag, Option<String>)>;

pub struct Admin {
    plane: Arc<ControlPlane>,
    settings: Settings,
    requests: Cell<u64>,
}

/// One web server.
#[derive(Clone, Copy)]
pub struct Server<'a> {
    admin: &'a Admin,
    name: &'static str,
    release: Release,
}

impl Admin {
    const SERVERS: [&str; 3] = ["web-1", "web-2", "web-3"];

    pub(super) fn new(plane: &Arc<ControlPlane>, settings: Settings) -> Self {
        Admin { plane: Arc::clone(plane), settings, requests: Cell::new(0) }
    }

    /// Nothing bounds a web server's skew, since nothing should read its clock.
    pub(super) fn skew_clocks(&self) {
        for name in Self::SERVERS {
            if let Some(skew) = self.plane.delay("web server's clock is behind", 0.7, secs(60)..=secs(180)) {
                self.plane.sim.node(name).clock_behind(skew).keep();
            }
        }
    }

    pub fn servers(&self) -> [Server<'_>; 3] {
        Self::SERVERS.map(|name| Server { admin: self, name, release: Release::Current })
    }

    pub fn previous_release(&self) -> Server<'_> {
        Server { admin: self, name: "web-old", release: Release::Previous }
    }

    /// The global flags as they are stored now.
    pub fn stored(&self) -> Flags {
        self.plane.stored().global().clone()
    }

    /// Lets a seeded time pass, at the start of which someone may garble a stored value.
    pub async fn wait(&self, label: &str, range: RangeInclusive<Duration>) {
        let waited = sleep(self.plane.sim.duration(label, range));
        if self.plane.fault("a stored value is garbled", 0.05) {
            self.garble().await;
        }
        waited.await;
    }

    pub(super) async fn install(&self, flags: &[(Flag, &str)]) -> Result<(), StoreError> {
        let unrelated = [(Flag::WorkerGroup, "east")];
        let values = flags.iter().chain(&unrelated).map(|&(flag, text)| (flag, text.to_owned())).collect();
        self.edit_by_hand(Save { via: SaveRoute::Api, values }).await
    }

    async fn garble(&self) {
        const GARBAGE: [(Flag, &str); 7] = [
            (Flag::List, "a,legacy"),
            (Flag::ListPrev, "A"),
            (Flag::ListFlippedAt, "yesterday"),
            (Flag::Kind, "uuid"),
            (Flag::Override, "ab"),
            (Flag::OrganizationPin, "none"),
            (Flag::EnvironmentPins, "{\"env"),
        ];
        let (flag, text) = GARBAGE[self.plane.sim.pick("garbled flag", &GARBAGE.map(|(flag, _)| flag.name()))];
        let via = if flag.is_global() {
            SaveRoute::Api
        } else {
            SaveRoute::Dialog { organization: ORGANIZATIONS[0].to_owned() }
        };
        note!("someone sets {flag} to {text:?} by hand");
        if let Err(error) = self.edit_by_hand(Save { via, values: [(flag, text.to_owned())].into() }).await {
            note!("the edit by hand fails: {error}");
        }
    }

    /// Writes rows as they are. It overwrites a stamp but does not make one up.
    async fn edit_by_hand(&self, save: Save) -> Result<(), StoreError> {
        let (wire, scope) = (self.wire(Writer::Hand, save.clone()), save.scope());
        let mut session = wire.begin().await?;
        session.lock(LockId::Old).await?;
        session.lock(LockId::New).await?;
        let stored = session.read().await?;
        for (&flag, text) in &save.values {
            if !flag.is_stamp() || stored.global().contains_key(&flag) {
                session.write(&scope, flag, Some(text)).await?;
            }
        }
        session.commit().await
    }

    fn wire(&self, writer: Writer, save: Save) -> Wire {
        let request = self.requests.replace(self.requests.get() + 1);
        Wire { plane: Arc::clone(&self.plane), request, writer, save }
    }
}

impl Server<'_> {
    /// Sends the flags that the edit sets to the API.
    pub async fn api(self, edit: Edit) {
        let values = edit.into_iter().filter_map(|(flag, text)| Some((flag, text?))).collect();
        self.submit(Save { via: SaveRoute::Api, values }).await;
    }

    /// Opens the global page, leaves it open for a while, makes the edit and saves the whole form.
    pub async fn page(self, edit: Edit, open_for: Duration) {
        let plane = &self.admin.plane;
        let unlock = self.release == Release::Current && plane.sim.chance("page is unlocked", 0.2);
        let loaded = self.admin.stored();
        let mut values = self.form(Page::Global { unlock }, &loaded, &edit);
        if self.release == Release::Previous {
            values.retain(|&flag, _| flag == Flag::Kind);
        }
        sleep(open_for).await;

        let newer = self.admin.stored();
        if self.submit(Save { via: SaveRoute::Page { unlock }, values }).await {
            let now = self.admin.stored();
            let undone = |flag: &Flag| {
                let untouched = edit.iter().all(|(edited, _)| edited != flag);
                untouched && newer.get(flag) != loaded.get(flag) && now.get(flag) == loaded.get(flag)
            };
            let reverted = [Flag::Kind, Flag::List, Flag::Override].iter().any(undone);
            sometimes!("weak spot 5: a stale page undid another operator's change", reverted);
        }
    }

    /// Makes the edit in an organization's dialog.
    pub async fn dialog(self, organization: &str, edit: Edit) {
        let organization = organization.to_owned();
        let loaded = self.admin.plane.stored().of(&Scope::Organization(organization.clone())).clone();
        let values = self.form(Page::Organization, &loaded, &edit);
        self.submit(Save { via: SaveRoute::Dialog { organization }, values }).await;
    }

    fn form(self, page: Page, loaded: &Flags, edit: &Edit) -> Flags {
        let fields = page.fields(loaded, self.admin.settings.hosting).into_iter().filter(|field| field.editable);
        let mut form: Flags = fields.filter_map(|field| Some((field.flag, field.value?))).collect();
        for (flag, text) in edit {
            match text {
                Some(text) => form.insert(*flag, text.clone()),
                None => form.remove(flag),
            };
        }
        form
    }

    /// Saves, and tries again while the outcome is unknown. Returns whether the save was confirmed.
    async fn submit(self, save: Save) -> bool {
        let (judge, wire) = (&self.admin.plane.judge, self.admin.wire(Writer::Server(self.release), save.clone()));
        let (node, request) = (self.admin.plane.sim.node(self.name), wire.request);
        let unseen = |how| judge.rule([Check::WritesEndVisibly.broken(format!("{save} {how}"))]);
        for _ in 0..ATTEMPTS {
            match timeout(SAVE_TIME_LIMIT, self.attempt(&node, wire.clone())).await {
                Ok(Ok(())) => {
                    let committed = judge.checker().committed(request);
                    if !committed {
                        unseen("was confirmed but never committed".to_owned());
                    }
                    return true;
                }
                Ok(Err(SaveError::Store(StoreError::Disconnected))) => continue,
                Ok(Err(SaveError::Store(StoreError::Deadlock(detail)))) => {
                    judge.rule([Check::WritersNeverDeadlock.broken(format!("{save} was aborted: {detail}"))]);
                }
                // No fault of ours has any other outcome, so this is a bug in a store.
                Ok(Err(SaveError::Store(error))) => panic!("{save} failed: {error}"),
                Ok(Err(SaveError::CutoverImminent(_))) => sometimes!("the guard refused a late change"),
                Ok(Err(_)) => sometimes!("an invalid save was refused"),
                Err(_) => unseen(format!("neither committed nor failed in {SAVE_TIME_LIMIT:?}")),
            }
            break;
        }
        false
    }

    async fn attempt(self, node: &Node, wire: Wire) -> Result<(), SaveError> {
        let mut settings = Settings { release: self.release, ..self.admin.settings.clone() };
        if self.release == Release::Previous {
            settings.guard = None;
        }
        let serve = async move {
            let saving = operation(&wire.save);
            let outcome = system::save(&wire, &wire.save, &settings).await;
            match &outcome {
                Ok(()) => saving.end("ok"),
                Err(error) => saving.end(error),
            }
            outcome
        };
        node.run(serve).await
    }
}
