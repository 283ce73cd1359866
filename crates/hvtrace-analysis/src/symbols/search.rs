//! Finds the symbols of a build on this machine. Nothing is taken on the strength of its path: the
//! trace may come from another machine, whose files have the same names.

use std::fs;
use std::path::{Path, PathBuf};

use hvtrace_model::{CodeFile, CodeFileKind};

use super::SymbolFile;
use super::elf::Layout;

/// A kernel with all its debug information has about 1 GB.
const MOST_FILE_BYTES: u64 = 8 << 30;
const BUILD_ID_BYTES: usize = 20;
/// `GNU` and a NUL, the name of the note that has a build id.
const GNU_IN_HEX: &str = "474e5500";

/// Where to look.
pub struct Search {
    /// perf's cache of the files that it has recorded, which `perf archive` fills too.
    pub cache: Option<PathBuf>,
    /// What absolute paths start from.
    pub root: PathBuf,
}

/// What was found of one build. A stripped program has the layout, and its debug file the symbols.
#[derive(Default)]
pub(super) struct Found {
    pub symbols: Option<SymbolFile>,
    pub layout: Layout,
}

impl Search {
    /// In `~/.debug`, `/usr/lib/debug`, the recorded path, and the running kernel.
    pub fn of_this_machine() -> Self {
        Self { cache: std::env::home_dir().map(|home| home.join(".debug")), root: "/".into() }
    }

    pub(super) fn find(&self, file: &CodeFile) -> Found {
        let mut found = Found::default();
        // The id becomes part of a path.
        let is_sound = |id: &&str| id.len() > 2 && id.bytes().all(|it| it.is_ascii_hexdigit());
        let Some(id) = file.build_id.as_deref().filter(is_sound) else { return found };
        let (folder, rest) = id.split_at(2);
        let cached = self.cache.as_ref().map(|it| it.join(".build-id").join(folder).join(rest));
        let in_cache = |name| cached.as_ref().map(|folder| folder.join(name));

        if let CodeFileKind::Kernel { .. } = file.kind {
            let running = self.is_running_kernel(id).then(|| self.root.join("proc/kallsyms"));
            let mut maps = [running, in_cache("kallsyms")].into_iter().flatten();
            found.symbols = maps.find_map(|path| parse(&path, &read(&path)?));
        }
        let debug_file = self.root.join(format!("usr/lib/debug/.build-id/{folder}/{rest}.debug"));
        let recorded = file.path.strip_prefix('/').map(|path| self.root.join(path));
        let places = [in_cache("debug"), Some(debug_file), in_cache("elf"), recorded];
        for path in places.into_iter().flatten() {
            let has_layout = !found.layout.segments.is_empty();
            if found.symbols.is_some() && (has_layout || file.kind != CodeFileKind::Program) {
                break;
            }
            let Some(bytes) = read_elf(&path) else { continue };
            let layout = Layout::of(&bytes);
            if layout.is_build(id) {
                found.symbols = found.symbols.or_else(|| parse(&path, &bytes));
                found.layout = if has_layout { found.layout } else { layout };
            }
        }
        found
    }

    /// The running kernel shows its ELF notes, of which one is its build id.
    fn is_running_kernel(&self, id: &str) -> bool {
        let notes = fs::read(self.root.join("sys/kernel/notes")).unwrap_or_default();
        let notes: String = notes.iter().map(|byte| format!("{byte:02x}")).collect();
        id.len() == 2 * BUILD_ID_BYTES && notes.contains(&format!("{GNU_IN_HEX}{id}"))
    }
}

fn parse(path: &Path, bytes: &[u8]) -> Option<SymbolFile> {
    SymbolFile::parse(&path.display().to_string(), bytes).ok()
}

fn read(path: &Path) -> Option<Vec<u8>> {
    fs::read(path).ok()
}

/// A trace may name any path, so devices, pipes and the endless files of `/proc` are left alone.
fn read_elf(path: &Path) -> Option<Vec<u8>> {
    let facts = fs::metadata(path).ok()?;
    if !facts.is_file() || !(1..=MOST_FILE_BYTES).contains(&facts.len()) {
        return None;
    }
    let mut magic = [0; 4];
    std::io::Read::read_exact(&mut fs::File::open(path).ok()?, &mut magic).ok()?;
    if magic == *b"\x7fELF" { read(path) } else { None }
}
