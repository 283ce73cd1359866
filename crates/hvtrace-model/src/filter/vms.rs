//! `--vm` and `--thread`: VMs, processes and threads, by id or by name.

use std::fmt;
use std::str::FromStr;

use super::{FilterError, Glob};
use crate::units::parse_integer;

/// VMs, written as `3,web*`, and perhaps only some of their threads. The default has all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VmSelector {
    vms: IdsOrNames,
    threads: IdsOrNames,
}

impl VmSelector {
    /// The one VM with this id.
    pub fn id(id: u32) -> Self {
        Self { vms: IdsOrNames { ids: vec![id], names: Vec::new() }, ..Self::default() }
    }

    /// The same VMs, with only the threads in `list`, which is written as VMs are.
    pub fn with_threads(self, list: &str) -> Result<Self, FilterError> {
        Ok(Self { threads: list.parse()?, ..self })
    }

    /// The VM's name, if it is just one name and no pattern.
    pub fn only_name(&self) -> Option<&str> {
        match &self.vms.names[..] {
            [glob] if self.vms.ids.is_empty() => glob.literal(),
            _ => None,
        }
    }

    /// Whether it restricts nothing.
    pub fn is_all(&self) -> bool {
        self.vms.is_all() && self.threads.is_all()
    }

    /// Whether it takes only some threads of a VM.
    pub fn names_threads(&self) -> bool {
        !self.threads.is_all()
    }

    /// Whether the VM or process with this id and name is selected, whole or in part.
    pub fn matches(&self, id: u32, name: Option<&str>) -> bool {
        self.vms.has(Some(id), name)
    }

    /// As [`VmSelector::matches`], for a VM whose id is not known.
    pub fn matches_name(&self, name: &str) -> bool {
        self.vms.has(None, Some(name))
    }

    /// Whether the thread with this id and name is selected, provided that its VM is.
    pub fn takes_thread(&self, id: Option<u32>, name: Option<&str>) -> bool {
        self.threads.has(id, name)
    }
}

impl FromStr for VmSelector {
    type Err = FilterError;

    fn from_str(text: &str) -> Result<Self, FilterError> {
        Ok(Self { vms: text.parse()?, ..Self::default() })
    }
}

/// The VMs, as they were written.
impl fmt::Display for VmSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids = self.vms.ids.iter().map(u32::to_string);
        let names = self.vms.names.iter().map(Glob::to_string);
        f.write_str(&ids.chain(names).collect::<Vec<_>>().join(","))
    }
}

/// With neither, it has everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct IdsOrNames {
    ids: Vec<u32>,
    names: Vec<Glob>,
}

impl IdsOrNames {
    fn is_all(&self) -> bool {
        self.ids.is_empty() && self.names.is_empty()
    }

    fn has(&self, id: Option<u32>, name: Option<&str>) -> bool {
        self.is_all()
            || id.is_some_and(|id| self.ids.contains(&id))
            || name.is_some_and(|name| self.names.iter().any(|glob| glob.matches(name)))
    }
}

impl FromStr for IdsOrNames {
    type Err = FilterError;

    fn from_str(text: &str) -> Result<Self, FilterError> {
        let mut list = Self::default();
        for item in text.split(',').map(str::trim) {
            match parse_integer(item).and_then(|id| id.try_into().ok()) {
                Some(id) => list.ids.push(id),
                None if !item.is_empty() => list.names.push(Glob::new(item)),
                None => return Err(FilterError("expected ids or names, such as 3,web*".into())),
            }
        }
        Ok(list)
    }
}
