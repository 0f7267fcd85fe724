//! The path of keys to one value of the config.

use std::ops::Deref;

/// Keys and array indices, from the top.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct KeyPath(Vec<String>);

impl KeyPath {
    pub fn join<const N: usize>(&self, steps: [&str; N]) -> Self {
        Self(self.iter().cloned().chain(steps.map(String::from)).collect())
    }

    /// Whether the path is in a tenant's own config.
    pub fn is_tenants(&self) -> bool {
        self.first().is_some_and(|step| step == super::TENANTS_OWN)
    }

    /// Each item of the list that this path leads to, with its own path.
    pub fn items(self, list: &[String]) -> impl Iterator<Item = (Self, &str)> {
        list.iter().enumerate().map(move |(index, item)| (self.join([&index.to_string()]), &**item))
    }
}

impl<const N: usize> From<[&str; N]> for KeyPath {
    fn from(steps: [&str; N]) -> Self {
        Self::default().join(steps)
    }
}

impl Deref for KeyPath {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}
