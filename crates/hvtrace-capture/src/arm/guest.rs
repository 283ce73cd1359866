//! From a Linux guest, with no kernel module: the device tree leads to the directory and the control
//! page, and `/dev/mem` maps them.

use std::fs::{self, File};
use std::sync::Arc;

use hvtrace_arm::control::ControlPage;
use hvtrace_arm::{DEVICE_TREE_COMPATIBLE, DEVICE_TREE_NODE, Descriptor, Directory, PoolKind};

use super::error::ArmError;
use super::link::{Found, Link};
use super::mapping::{MappedPage, Memory};
use crate::pool::PoolAccess;
use crate::{Cannot, Result};

const DEVICE_TREE: &str = "/sys/firmware/devicetree/base";
const PHYSICAL_MEMORY: &str = "/dev/mem";

struct Guest {
    memory: Memory,
    control: MappedPage,
}

pub(super) fn open() -> Result<Option<Found>> {
    let is_ours = |node: &fs::DirEntry| {
        let lists_us = |text: String| text.split('\0').any(|it| it == DEVICE_TREE_COMPATIBLE);
        node.file_name().to_string_lossy().split('@').next() == Some(DEVICE_TREE_NODE)
            && fs::read_to_string(node.path().join("compatible")).is_ok_and(lists_us)
    };
    let Some(node) = fs::read_dir(DEVICE_TREE).into_iter().flatten().flatten().find(is_ours) else {
        return Ok(None);
    };
    let path = node.path().join("reg");
    let cells = fs::read(&path).cannot(format_args!("read {}", path.display()))?;
    let ([directory, _, control, _], []) = cells.as_chunks() else {
        return Err(ArmError::BadDeviceTree(path).into());
    };
    let file = File::options().read(true).write(true).open(PHYSICAL_MEMORY);
    let file = file.cannot(format_args!(
        "open {PHYSICAL_MEMORY}, through which root reaches the hypervisor"
    ))?;
    let memory = Memory { file, name: PHYSICAL_MEMORY.into() };
    let page = memory.page(u64::from_be_bytes(*directory), false)?;
    let directory = Directory::open(page.words()).ok_or(ArmError::NoDirectory)?;
    let control = memory.page(u64::from_be_bytes(*control), true)?;
    Ok(Some(Found {
        link: Arc::new(Guest { memory, control }),
        pools: directory.pools().collect(),
    }))
}

impl Link for Guest {
    fn map(&self, pool: &Descriptor) -> Result<Arc<dyn PoolAccess>> {
        self.memory.pool(pool.address, pool.size, true)
    }

    fn mask(&self, pool: u32, _: PoolKind) -> Result<u64> {
        Ok(ControlPage(self.control.words()).mask(pool).map_err(ArmError::CannotReadMask)?)
    }

    fn set_mask(&self, pool: u32, mask: u64) -> Result<()> {
        let changed = ControlPage(self.control.words()).set_mask(pool, mask);
        Ok(changed.map_err(ArmError::CannotChangeMask)?)
    }
}
