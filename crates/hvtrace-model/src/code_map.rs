//! Which files hold the code that a host's profiler sampled. Names are looked up later, since the
//! machine that reads a trace may have symbols that the one which recorded it lacked.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The threads and the files behind one source's samples.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CodeMap {
    /// What [`crate::Sample::space`] indexes.
    pub spaces: Vec<CodeSpace>,
    /// What [`Mapping::file`] indexes.
    pub files: Vec<CodeFile>,
}

/// The addresses of one program, as the threads of one name saw them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CodeSpace {
    /// The name of those threads.
    pub thread_name: String,
    /// They are vCPUs, and the addresses are their guest's.
    pub is_guest: bool,
    /// By their first address. Those that no sample touches are left out.
    pub mappings: BTreeMap<u64, Mapping>,
}

/// A part of a file in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mapping {
    /// Its size in bytes.
    pub length: u64,
    /// The index of its file.
    pub file: u32,
    /// The offset of its first byte in that file. A kernel's offsets are its addresses.
    pub offset: u64,
}

/// A program, a library, a kernel or one of its modules.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CodeFile {
    /// Where it was on the machine that recorded it.
    pub path: String,
    /// How it was loaded.
    pub kind: CodeFileKind,
    /// In lower-case hexadecimal.
    pub build_id: Option<String>,
    /// The functions that the trace itself names, by the very offsets that were sampled.
    pub names: BTreeMap<u64, String>,
}

/// See [`CodeFile::kind`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum CodeFileKind {
    /// A program or a library.
    #[default]
    Program,
    /// A kernel. It moves at each boot, so the trace says where one symbol was.
    Kernel { symbol: String, address: u64 },
    /// A kernel's module.
    Module { name: String },
}

impl CodeMap {
    /// The file at `address` in `space`, and the offset in it.
    pub fn locate(&self, space: &CodeSpace, address: u64) -> Option<(&CodeFile, u64)> {
        let (start, mapping) = Mapping::at(&space.mappings, address)?;
        let file = self.files.get(mapping.file as usize)?;
        Some((file, mapping.offset.wrapping_add(address - start)))
    }
}

impl Mapping {
    /// The one of `mappings` that holds `address`, with its first address.
    pub fn at(mappings: &BTreeMap<u64, Self>, address: u64) -> Option<(u64, Self)> {
        let (&start, &mapping) = mappings.range(..=address).next_back()?;
        (address - start < mapping.length).then_some((start, mapping))
    }
}

impl CodeFile {
    /// The last part of its path.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}
