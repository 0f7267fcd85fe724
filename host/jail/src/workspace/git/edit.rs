//! The changes that a jailed command may make to the config of the workspace's own repository.

use std::collections::HashSet;

use bstr::ByteSlice;

use super::config::Setting;

/// A limit is needed because each change runs Git once.
const MAX_CHANGES: usize = 256;

/// These settings run nothing, but could override the user's aliases or make their repository
/// unreadable.
const RESERVED: &str = "alias.* core.bare core.repositoryformatversion extensions.*";

pub struct Edit<'a> {
    pub removed: Vec<&'a Setting>,
    pub added: Vec<&'a Setting>,
}

impl<'a> Edit<'a> {
    /// The changes from `old` to `new` that `current` does not have yet.
    pub fn between(old: &'a [Setting], new: &'a [Setting], current: &[Setting]) -> Self {
        let [in_old, in_new, in_current] = [old, new, current].map(HashSet::<&_>::from_iter);
        let removed = old.iter().filter(|one| !in_new.contains(one) && in_current.contains(one));
        let added = new.iter().filter(|one| !in_old.contains(one) && !in_current.contains(one));
        Self { removed: removed.collect(), added: added.collect() }
    }

    /// Fails with the reason if the edit may not be applied to `current`.
    pub fn check(
        &self,
        current: &[Setting],
        is_safe_address: impl Fn(&Setting) -> bool,
    ) -> Result<(), String> {
        if self.removed.len() + self.added.len() > MAX_CHANGES {
            return Err(format!("one command may change {MAX_CHANGES} settings at most"));
        }
        let is_free = |setting: &Setting| setting.is_harmless() && !setting.is_among(RESERVED);
        let has_remote = |name: &[u8]| {
            let key = [b"remote.", name, b".url"].concat();
            current.iter().chain(self.added.iter().copied()).any(|other| other.key == key)
        };
        let may_add = |setting: &Setting| {
            if setting.is_among("remote.*.url submodule.*.url") {
                // The user's next push must go where it went before.
                !current.iter().any(|other| other.key == setting.key) && is_safe_address(setting)
            } else {
                let names_remote = setting.bytes() == b"." || has_remote(setting.bytes());
                is_free(setting)
                    || setting.is_among("branch.*.remote") && names_remote
                    || current.iter().any(|other| is_of_renamed_branch(setting, other))
            }
        };
        let may_remove = |setting: &Setting| is_free(setting) || setting.is_among("branch.*.*");
        let removed = self.removed.iter().filter(|setting| !may_remove(setting));
        match removed.chain(self.added.iter().filter(|setting| !may_add(setting))).next() {
            None => Ok(()),
            Some(Setting { key, .. }) => Err(format!(
                "{key} was not saved: from the jail, the repository's config takes only settings \
                 that cannot run a program or redirect a push. Use 'git -c' for one command, or \
                 ask the user"
            )),
        }
    }
}

/// Whether two branches have the same setting, as when Git has copied it while renaming a branch.
fn is_of_renamed_branch(one: &Setting, other: &Setting) -> bool {
    let name = |setting: &Setting| setting.key.rsplit_str(".").next().map(<[u8]>::to_vec);
    [one, other].iter().all(|setting| setting.is_among("branch.*.*"))
        && name(one) == name(other)
        && one.value == other.value
}
