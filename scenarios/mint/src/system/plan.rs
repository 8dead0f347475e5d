//! What a save means: whether it is allowed, and which rows it writes. Pure functions.

use std::collections::BTreeMap;
use std::fmt;

use chrono::SecondsFormat;

use super::grace::Group;
use super::keys::BadValue;
use super::{Flag, Flags, Flaw, Hosting, Release, Scope, Settings, StoreError, Time};

/// The ways in which an operator saves flags.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SaveRoute {
    /// Merges into the global flags.
    Api,
    /// Replaces the global flags. `unlock` asks that omitted locked flags be deleted too.
    Page { unlock: bool },
    /// Replaces one organization's flags.
    Dialog { organization: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Save {
    pub via: SaveRoute,
    pub values: Flags,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SaveError {
    #[error("{0}: {1}")]
    Invalid(Flag, BadValue),
    #[error("{0} cannot be edited here")]
    OutOfScope(Flag),
    #[error("{0} is locked on the managed service")]
    Locked(Flag),
    #[error("{0} is about to cut over, and some pods would not hear of this change in time")]
    CutoverImminent(Flag),
    #[error("the transaction did not complete: {0}")]
    Store(#[from] StoreError),
}

/// Rows to set, or with `None` to delete. Sorted, so that writers take row locks in one order.
pub type Changes = BTreeMap<Flag, Option<String>>;

impl Save {
    pub fn scope(&self) -> Scope {
        match &self.via {
            SaveRoute::Api | SaveRoute::Page { .. } => Scope::Global,
            SaveRoute::Dialog { organization } => Scope::Organization(organization.clone()),
        }
    }

    pub(super) fn validate(&self, settings: &Settings) -> Result<(), SaveError> {
        let global = self.scope() == Scope::Global;
        let managed_page = matches!(self.via, SaveRoute::Page { .. }) && settings.hosting == Hosting::Managed;
        for (&flag, text) in &self.values {
            if flag.is_global() != global || (settings.release == Release::Previous && flag != Flag::Kind) {
                return Err(SaveError::OutOfScope(flag));
            }
            if managed_page && flag.is_locked() {
                return Err(SaveError::Locked(flag));
            }
            flag.validate(text).map_err(|error| SaveError::Invalid(flag, error))?;
        }
        Ok(())
    }

    /// The submitted values and nothing else: no stamp, no deletion.
    pub(super) fn upserts(&self) -> Changes {
        let submitted = self.values.iter().filter(|(flag, _)| !flag.is_stamp());
        submitted.map(|(&flag, text)| (flag, Some(text.clone()))).collect()
    }

    /// The rows to write over `stored`, with real changes stamped at `now`.
    pub(super) fn plan(&self, stored: &Flags, now: Time, settings: &Settings) -> Result<Changes, SaveError> {
        let mut changes = self.upserts();
        let omitted = stored.keys().filter(|flag| !flag.is_stamp() && !self.values.contains_key(flag));
        changes.extend(omitted.filter(|&&flag| self.may_delete(flag, settings)).map(|&flag| (flag, None)));

        for group in Group::ALL {
            let bare = settings.flaw == Flaw::BareUpsert
                && group.primary == Flag::Kind
                && matches!(self.via, SaveRoute::Page { .. });
            match changes.get(&group.primary) {
                Some(Some(text)) if !bare => changes.extend(stamp(&group, text, stored, now, settings)?),
                Some(None) if settings.flaw != Flaw::OrphanStamp => {
                    changes.extend([(group.previous, None), (group.flipped_at, None)]);
                }
                _ => {}
            }
        }
        if settings.flaw == Flaw::CallerStamps {
            changes.extend(self.values.iter().map(|(&flag, text)| (flag, Some(text.clone()))));
        }
        Ok(changes)
    }

    fn may_delete(&self, omitted: Flag, settings: &Settings) -> bool {
        match self.via {
            SaveRoute::Api => false,
            SaveRoute::Dialog { .. } => true,
            SaveRoute::Page { .. } if settings.flaw == Flaw::PageDeletesLocked => true,
            SaveRoute::Page { unlock } => !omitted.is_locked() || (unlock && settings.hosting == Hosting::SelfHosted),
        }
    }
}

/// The stamp to write beside `submitted`. If the value is no change there is none, so the old one stays.
fn stamp(group: &Group, submitted: &str, stored: &Flags, now: Time, settings: &Settings) -> Result<Changes, SaveError> {
    let normalize = |text: &str| (group.normalize)(text, settings.flaw);
    let current = group.read(stored, normalize);
    if normalize(submitted) == current.stored && settings.flaw != Flaw::RestampAlways {
        return Ok(Changes::new());
    }
    if let (Some(margin), Some(cutover)) = (settings.guard, current.cutover(settings.grace))
        && (now..now + margin).contains(&cutover)
    {
        return Err(SaveError::CutoverImminent(group.primary));
    }
    let previous =
        if settings.flaw == Flaw::PrevIsStored { &current.stored } else { current.in_effect(now, settings.grace) };
    let flipped_at = now.to_rfc3339_opts(SecondsFormat::Millis, true);
    Ok(Changes::from([(group.previous, Some(previous.clone())), (group.flipped_at, Some(flipped_at))]))
}

impl fmt::Display for Save {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.via {
            SaveRoute::Api => f.write_str("API save(")?,
            SaveRoute::Page { unlock: false } => f.write_str("page save(")?,
            SaveRoute::Page { unlock: true } => f.write_str("unlocked page save(")?,
            SaveRoute::Dialog { organization } => write!(f, "{organization} save(")?,
        }
        for (i, (flag, text)) in self.values.iter().enumerate() {
            let short = flag.name().trim_start_matches("runOpsMint");
            write!(f, "{}{short}={text}", if i == 0 { "" } else { "; " })?;
        }
        f.write_str(")")
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::Flag::*;
    use super::*;

    const PAGE: SaveRoute = SaveRoute::Page { unlock: false };
    const UNLOCKED: SaveRoute = SaveRoute::Page { unlock: true };

    /// A list that flipped from `a` to `a,b` at second 0.
    const FLIPPED: [(Flag, &str); 3] = [(List, "a,b"), (ListPrev, "a"), (ListFlippedAt, "1970-01-01T00:00:00.000Z")];

    fn flags(rows: &[(Flag, &str)]) -> Flags {
        rows.iter().map(|&(flag, text)| (flag, text.to_owned())).collect()
    }

    /// The flags after a save at the given second.
    fn after(
        settings: &Settings,
        stored: &[(Flag, &str)],
        (via, values): (SaveRoute, &[(Flag, &str)]),
        second: i64,
    ) -> Result<Flags, SaveError> {
        let (save, mut stored) = (Save { via, values: flags(values) }, flags(stored));
        save.validate(settings)?;
        for (flag, text) in save.plan(&stored, Time::from_timestamp(second, 0).unwrap(), settings)? {
            match text {
                Some(text) => stored.insert(flag, text),
                None => stored.remove(&flag),
            };
        }
        Ok(stored)
    }

    fn accepted() -> Settings {
        Settings::new(Flaw::None)
    }

    #[test]
    fn one_save_stamps_every_group_that_it_changes() {
        let at = "1970-01-01T00:00:05.000Z";
        let values = [(Kind, "runOpsId"), (List, "a")];
        let stamps = [(KindPrev, "cuid"), (KindFlippedAt, at), (ListPrev, ""), (ListFlippedAt, at)];
        assert_eq!(after(&accepted(), &[], (SaveRoute::Api, &values), 5), Ok(flags(&[&values[..], &stamps].concat())));
    }

    #[test]
    fn the_same_list_in_another_order_keeps_its_stamp() {
        let saved = after(&accepted(), &FLIPPED, (PAGE, &[(List, "b, a")]), 50);
        assert_eq!(saved, Ok(flags(&[(List, "b, a"), FLIPPED[1], FLIPPED[2]])));
    }

    #[test]
    fn previous_becomes_the_value_in_effect() {
        let previous = |second| after(&accepted(), &FLIPPED, (SaveRoute::Api, &[(List, "c")]), second).unwrap();
        assert_eq!(previous(89)[&ListPrev], "a");
        assert_eq!(previous(90)[&ListPrev], "a,b");
    }

    #[test]
    fn a_callers_stamp_is_discarded() {
        let forged = [(List, "a,b"), (ListPrev, "z"), (ListFlippedAt, "2099-01-01T00:00:00Z")];
        assert_eq!(after(&accepted(), &FLIPPED, (SaveRoute::Api, &forged), 5), Ok(flags(&FLIPPED)));
        assert_eq!(after(&accepted(), &FLIPPED, (UNLOCKED, &forged), 5), Ok(flags(&FLIPPED)));
    }

    #[test]
    fn the_page_deletes_an_omitted_group_whole_and_the_api_leaves_it() {
        assert_eq!(after(&accepted(), &FLIPPED, (PAGE, &[]), 5), Ok(Flags::new()));
        assert_eq!(after(&accepted(), &FLIPPED, (SaveRoute::Api, &[]), 5), Ok(flags(&FLIPPED)));
    }

    #[test]
    fn an_omitted_locked_flag_survives_unless_unlocked_and_self_hosted() {
        let survives = |via, hosting| {
            let saved = after(&Settings { hosting, ..accepted() }, &[(WorkerGroup, "w")], (via, &[]), 0);
            saved.unwrap().contains_key(&WorkerGroup)
        };
        assert!(survives(PAGE, Hosting::SelfHosted));
        assert!(survives(UNLOCKED, Hosting::Managed));
        assert!(!survives(UNLOCKED, Hosting::SelfHosted));
    }

    #[test]
    fn the_managed_service_refuses_a_page_that_contains_a_locked_flag() {
        let managed = Settings { hosting: Hosting::Managed, ..accepted() };
        for flag in [WorkerGroup, ListPrev] {
            assert_eq!(after(&managed, &[], (UNLOCKED, &[(flag, "a")]), 0), Err(SaveError::Locked(flag)));
        }
    }

    #[test]
    fn a_flag_cannot_be_saved_outside_its_scope() {
        let dialog = SaveRoute::Dialog { organization: "acme".to_owned() };
        let cases = [List, ListPrev, ListFlippedAt, Override].map(|flag| (dialog.clone(), flag));
        for (via, flag) in cases.into_iter().chain([(PAGE, OrganizationPin), (PAGE, EnvironmentPins)]) {
            assert_eq!(after(&accepted(), &[], (via, &[(flag, "a")]), 0), Err(SaveError::OutOfScope(flag)));
        }
    }

    #[test]
    fn invalid_values_are_refused_by_name() {
        let dialog = SaveRoute::Dialog { organization: "acme".to_owned() };
        for (via, flag, text, message) in [
            (SaveRoute::Api, List, "a,new", r#"runOpsMintShardSet: "new" is not a shard key"#),
            (SaveRoute::Api, Kind, "uuid", r#"runOpsMintKind: "uuid" is not"#),
            (PAGE, Override, "legacy", r#"runOpsMintShardOverride: "legacy" is not"#),
            (dialog.clone(), OrganizationPin, "A", r#"runOpsMintShard: "A" is not"#),
            (dialog.clone(), EnvironmentPins, "[]", r#"runOpsMintShardEnvPins: "[]" is not a JSON object"#),
            (dialog, EnvironmentPins, r#"{"env_1":"ab"}"#, r#"runOpsMintShardEnvPins: "ab" is not"#),
        ] {
            let error = after(&accepted(), &[], (via, &[(flag, text)]), 0).unwrap_err().to_string();
            assert!(error.starts_with(message), "{error}");
        }
    }

    #[test]
    fn the_guard_refuses_only_a_real_change_close_to_a_pending_cutover() {
        let guarded = Settings { guard: Some(Duration::from_secs(50)), ..accepted() };
        let refusal = |list, second| after(&guarded, &FLIPPED, (SaveRoute::Api, &[(List, list)]), second).err();
        assert_eq!(refusal("c", 41), Some(SaveError::CutoverImminent(List)));
        assert_eq!(refusal("a", 89), Some(SaveError::CutoverImminent(List)));
        assert_eq!([refusal("c", 40), refusal("c", 91), refusal("b,a", 80)], [None, None, None]);
    }
}
