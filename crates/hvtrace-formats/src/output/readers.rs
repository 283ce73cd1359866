//! Who besides its owner may read an output.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

const GROUP_READS: u32 = 0o040;
const OTHERS_READ: u32 = 0o004;

/// Those who can read every input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Readers {
    Everyone,
    Group(u32),
    OnlyOwner,
}

impl Readers {
    /// Those of `self` who can read `input` too.
    pub fn narrowed_to(self, input: &Metadata) -> Self {
        if input.mode() & GROUP_READS == 0 {
            return Self::OnlyOwner;
        }
        if input.mode() & OTHERS_READ != 0 {
            return self;
        }
        match self {
            Self::Everyone => Self::Group(input.gid()),
            Self::Group(group) if group == input.gid() => self,
            Self::Group(_) | Self::OnlyOwner => Self::OnlyOwner,
        }
    }

    /// The permissions that an output may have if it belongs to `group`.
    pub fn mask(self, group: u32) -> u32 {
        match self {
            Self::Everyone => 0o777,
            Self::Group(readers) if readers == group => 0o770,
            Self::Group(_) | Self::OnlyOwner => 0o700,
        }
    }

    /// The most that [`Readers::mask`] gives for any group.
    pub fn widest_mask(self) -> u32 {
        match self {
            Self::Group(group) => self.mask(group),
            Self::Everyone | Self::OnlyOwner => self.mask(0),
        }
    }

    /// The narrower mode that `output` needs, if its present one lets others in.
    pub fn correction(self, output: &Metadata) -> Option<u32> {
        let mode = output.mode() & 0o777;
        let allowed = mode & self.mask(output.gid());
        (allowed != mode).then_some(allowed)
    }
}
