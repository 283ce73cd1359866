//! Which of a command's sources are the pools of the hypervisor below.

use super::hypervisor::Hypervisor;
use crate::pool::Pools;
use crate::{LiveSource, Result, Sources};

/// Adds the pools that `wanted` names; all of them if it names nothing. Returns the providers that
/// are left for processes.
pub(crate) fn add_below(
    wanted: &Sources,
    sources: &mut Vec<Box<dyn LiveSource>>,
) -> Result<Vec<String>> {
    let mut providers = wanted.providers.clone();
    if !wanted.mempools.is_empty() {
        sources.push(Box::new(Hypervisor::required()?.choose(&wanted.mempools)?));
    } else if wanted.is_empty() {
        // Nobody asked for the hypervisor, so a user who may not reach it still gets the processes.
        let mut processes = Pools::of_processes(&[]);
        if let Ok(Some(hypervisor)) = Hypervisor::below() {
            let has_processes = processes.list().is_ok_and(|all| !all.is_empty());
            if hypervisor.pools().is_ok() || !has_processes {
                sources.push(Box::new(hypervisor));
                sources.extend(has_processes.then(|| Box::new(processes) as _));
            }
        }
    } else if let (false, Ok(Some(hypervisor))) = (providers.is_empty(), Hypervisor::below()) {
        let names: Vec<_> = providers.extract_if(.., |name| hypervisor.has(name)).collect();
        if !names.is_empty() {
            sources.push(Box::new(hypervisor.choose(&names)?));
        }
    }
    Ok(providers)
}
