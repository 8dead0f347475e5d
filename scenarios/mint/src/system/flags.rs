//! The catalogue of flags: their names, valid values, locks, and the pages that may edit them.

use std::collections::BTreeMap;
use std::fmt;

use super::keys::{BadValue, environment_pins};
use super::{Flaw, MintKind, ShardList, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flag {
    Kind,
    KindPrev,
    KindFlippedAt,
    List,
    ListPrev,
    ListFlippedAt,
    Override,
    OrganizationPin,
    EnvironmentPins,
    /// Stands for the locked flags that have nothing to do with minting.
    WorkerGroup,
    /// Stands for the unlocked ones.
    Banner,
}

/// The flags of one scope, as stored: any value may be malformed.
pub type Flags = BTreeMap<Flag, String>;

/// Whom a stored flag applies to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Global,
    Organization(String),
}

/// Every stored flag.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tables(pub BTreeMap<Scope, Flags>);

impl Tables {
    pub fn of(&self, scope: &Scope) -> &Flags {
        static NONE: Flags = Flags::new();
        self.0.get(scope).unwrap_or(&NONE)
    }

    pub fn global(&self) -> &Flags {
        self.of(&Scope::Global)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hosting {
    SelfHosted,
    Managed,
}

impl Flag {
    pub const ALL: [Flag; 11] = [
        Flag::Kind,
        Flag::KindPrev,
        Flag::KindFlippedAt,
        Flag::List,
        Flag::ListPrev,
        Flag::ListFlippedAt,
        Flag::Override,
        Flag::OrganizationPin,
        Flag::EnvironmentPins,
        Flag::WorkerGroup,
        Flag::Banner,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Flag::Kind => "runOpsMintKind",
            Flag::KindPrev => "runOpsMintKindPrev",
            Flag::KindFlippedAt => "runOpsMintKindFlippedAt",
            Flag::List => "runOpsMintShardSet",
            Flag::ListPrev => "runOpsMintShardSetPrev",
            Flag::ListFlippedAt => "runOpsMintShardSetFlippedAt",
            Flag::Override => "runOpsMintShardOverride",
            Flag::OrganizationPin => "runOpsMintShard",
            Flag::EnvironmentPins => "runOpsMintShardEnvPins",
            Flag::WorkerGroup => "defaultWorkerGroup",
            Flag::Banner => "maintenanceBanner",
        }
    }

    pub fn is_stamp(self) -> bool {
        matches!(self, Flag::KindPrev | Flag::KindFlippedAt | Flag::ListPrev | Flag::ListFlippedAt)
    }

    pub fn is_locked(self) -> bool {
        self.is_stamp() || self == Flag::WorkerGroup
    }

    pub fn is_global(self) -> bool {
        !matches!(self, Flag::OrganizationPin | Flag::EnvironmentPins)
    }

    /// Whether a caller may store `text` in this flag.
    pub fn validate(self, text: &str) -> Result<(), BadValue> {
        match self {
            Flag::Kind => text.parse::<MintKind>().map(drop),
            Flag::List => ShardList::parse(text, Flaw::None).map(drop),
            Flag::Override | Flag::OrganizationPin => text.parse::<Target>().map(drop),
            Flag::EnvironmentPins => environment_pins(text)?.into_values().try_for_each(|pin| pin.map(drop)),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// An admin page. Each shows every flag.
#[derive(Clone, Copy, Debug)]
pub enum Page {
    Global { unlock: bool },
    Organization,
}

/// One line of an admin page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub flag: Flag,
    pub value: Option<String>,
    pub editable: bool,
}

impl Page {
    /// What the page shows, given the stored flags of its scope.
    pub fn fields(self, stored: &Flags, hosting: Hosting) -> [Field; 11] {
        Flag::ALL.map(|flag| {
            let editable = match self {
                Page::Global { unlock } => {
                    let unlocked = !flag.is_locked() || (unlock && hosting == Hosting::SelfHosted);
                    flag.is_global() && !flag.is_stamp() && unlocked
                }
                Page::Organization => !flag.is_global(),
            };
            Field { flag, value: stored.get(&flag).cloned(), editable }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Flag::*;
    use super::*;

    fn editable(page: Page, hosting: Hosting) -> Vec<Flag> {
        page.fields(&Flags::new(), hosting).iter().filter(|field| field.editable).map(|field| field.flag).collect()
    }

    #[test]
    fn each_page_edits_only_its_own_scope() {
        assert_eq!(editable(Page::Global { unlock: false }, Hosting::SelfHosted), [Kind, List, Override, Banner]);
        assert_eq!(editable(Page::Organization, Hosting::SelfHosted), [OrganizationPin, EnvironmentPins]);
    }

    #[test]
    fn unlocking_works_only_when_self_hosted() {
        assert!(editable(Page::Global { unlock: true }, Hosting::SelfHosted).contains(&WorkerGroup));
        assert!(!editable(Page::Global { unlock: true }, Hosting::Managed).contains(&WorkerGroup));
    }

    #[test]
    fn a_flag_that_cannot_be_edited_is_still_shown() {
        let stored = Flags::from([(ListPrev, "a".to_owned())]);
        let fields = Page::Global { unlock: true }.fields(&stored, Hosting::SelfHosted);
        assert!(fields.contains(&Field { flag: ListPrev, value: Some("a".to_owned()), editable: false }));
        assert!(fields.contains(&Field { flag: OrganizationPin, value: None, editable: false }));
    }
}
