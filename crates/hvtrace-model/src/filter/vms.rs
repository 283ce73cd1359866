//! `--vm`: VMs or processes, by id or by name.

use std::fmt;
use std::str::FromStr;

use super::{FilterError, Glob};
use crate::units::parse_integer;

/// VMs, written as `3,web*`. The default has all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VmSelector {
    ids: Vec<u32>,
    names: Vec<Glob>,
}

impl VmSelector {
    /// The one VM with this id.
    pub fn id(id: u32) -> Self {
        Self { ids: vec![id], ..Self::default() }
    }

    /// The name, if it is just one name and no pattern.
    pub fn only_name(&self) -> Option<&str> {
        match &self.names[..] {
            [glob] if self.ids.is_empty() => glob.literal(),
            _ => None,
        }
    }

    /// Whether it restricts nothing.
    pub fn is_all(&self) -> bool {
        self.ids.is_empty() && self.names.is_empty()
    }

    /// Whether the VM or process with this id and name is selected.
    pub fn matches(&self, id: u32, name: Option<&str>) -> bool {
        self.is_all() || self.ids.contains(&id) || name.is_some_and(|name| self.matches_name(name))
    }

    /// Whether one of its names or patterns matches this one.
    pub fn matches_name(&self, name: &str) -> bool {
        self.names.iter().any(|glob| glob.matches(name))
    }
}

impl FromStr for VmSelector {
    type Err = FilterError;

    fn from_str(text: &str) -> Result<Self, FilterError> {
        let mut selector = Self::default();
        for item in text.split(',').map(str::trim) {
            match parse_integer(item).and_then(|id| id.try_into().ok()) {
                Some(id) => selector.ids.push(id),
                None if !item.is_empty() => selector.names.push(Glob::new(item)),
                None => return Err(FilterError("expected ids or names, such as 3,web*".into())),
            }
        }
        Ok(selector)
    }
}

impl fmt::Display for VmSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items =
            self.ids.iter().map(u32::to_string).chain(self.names.iter().map(Glob::to_string));
        f.write_str(&items.collect::<Vec<_>>().join(","))
    }
}
