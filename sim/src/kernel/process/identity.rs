//! A process's users and groups. It begins with the worker's, and a change of them is felt only inside the run.

use crate::kernel::files::Facts;
use crate::kernel::{Errno, Result};
use crate::model::NOBODY;

/// The real, the effective and the saved id.
pub(crate) type Ids = [u32; 3];

#[derive(Clone)]
pub(crate) struct Identity {
    pub users: Ids,
    pub groups: Ids,
    pub more_groups: Vec<u32>,
    /// It may use any file, as root may, whoever it is.
    pub passes_as_root: bool,
}

impl Identity {
    pub(super) fn of(facts: &Facts) -> Identity {
        let more_groups = facts.groups.clone();
        Identity { users: [facts.user; 3], groups: [facts.group; 3], more_groups, passes_as_root: false }
    }

    /// Servers refuse to run as root. So it becomes `nobody`, and can still reach what root has built or installed.
    pub fn hide_root(&mut self) {
        if self.is_root() {
            (self.users, self.groups, self.passes_as_root) = ([NOBODY; 3], [NOBODY; 3], true);
        }
    }

    /// Its user and its group.
    pub fn effective(&self) -> (u32, u32) {
        (self.users[1], self.groups[1])
    }

    pub fn is_root(&self) -> bool {
        self.users[1] == 0
    }

    pub fn may_use_group(&self, group: u32) -> bool {
        self.is_root() || self.groups[1] == group || self.more_groups.contains(&group)
    }

    /// Changes its groups, or else its users, to those that `change` makes of them. It is told whether this is root.
    pub fn change(&mut self, is_group: bool, change: impl FnOnce(Ids, bool) -> [Option<u32>; 3]) -> Result<()> {
        let (is_root, ids) = (self.is_root(), if is_group { &mut self.groups } else { &mut self.users });
        let new = change(*ids, is_root);
        if !is_root && new.iter().flatten().any(|id| !ids.contains(id)) {
            return Err(Errno::PERM);
        }
        *ids = std::array::from_fn(|at| new[at].unwrap_or(ids[at]));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn root_can_come_back_only_while_it_is_the_saved_user() {
        let mut identity = Identity::of(&Facts::default());
        identity.change(false, |_, _| [Some(7), Some(7), None]).unwrap();
        assert_eq!(identity.change(false, |_, _| [None, Some(8), None]), Err(Errno::PERM));
        identity.change(false, |_, _| [None, Some(0), None]).unwrap();
        identity.change(false, |_, _| [Some(7); 3]).unwrap();
        assert_eq!(identity.change(false, |_, _| [None, Some(0), None]), Err(Errno::PERM));
    }
}
