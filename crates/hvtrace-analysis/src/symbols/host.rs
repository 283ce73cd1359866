//! Names for a host's addresses, by the files that its processes and its kernel had mapped.

use foldhash::HashMap;
use hvtrace_model::{CodeFile, CodeFileKind, CodeMap, CodeSpace};

use super::search::{Found, Search};
use super::{Frame, SymbolFile};

/// The name under which the host's files are given, and its samples shown.
pub const HOST: &str = "host";

/// The symbols of each file that the host mapped. They are looked for when first needed.
#[derive(Default)]
pub struct HostSymbols<'a> {
    /// The files that were given for the host.
    own: Vec<&'a SymbolFile>,
    /// Those that were given for anything.
    all: Vec<&'a SymbolFile>,
    search: Option<&'a Search>,
    /// By path and build id.
    matches: HashMap<(&'a str, Option<&'a str>), Match<'a>>,
}

/// The symbols for one mapped file.
struct Match<'a> {
    given: Option<&'a SymbolFile>,
    found: Found,
    /// For a kernel: how far it lay above the addresses of its symbols, wrapping.
    shift: Option<u64>,
}

impl Match<'_> {
    fn symbols(&self) -> Option<&SymbolFile> {
        self.given.or(self.found.symbols.as_ref())
    }

    fn look_up(&self, address: Option<u64>) -> Vec<Frame> {
        let Some((symbols, address)) = self.symbols().zip(address) else { return Vec::new() };
        let frames = symbols.look_up_own(address);
        symbols.is_used.update(|is_used| is_used || !frames.is_empty());
        frames
    }

    fn address_of(&self, offset: u64) -> Option<u64> {
        let by_given = self.given.and_then(|given| given.layout.address_of(offset));
        by_given.or_else(|| self.found.layout.address_of(offset))
    }
}

impl<'a> HostSymbols<'a> {
    pub(super) fn new(
        own: Vec<&'a SymbolFile>,
        all: Vec<&'a SymbolFile>,
        search: Option<&'a Search>,
    ) -> Self {
        Self { own, all, search, matches: HashMap::default() }
    }

    /// As [`SymbolFile::look_up`], for an address in `space`.
    pub fn look_up(&mut self, code: &'a CodeMap, space: &CodeSpace, address: u64) -> Vec<Frame> {
        let Some((file, offset)) = code.locate(space, address) else {
            // perf lists only the modules whose files it finds.
            return self.look_up_beside_kernel(code, address);
        };
        match &file.kind {
            CodeFileKind::Program => {
                let matched = self.match_for(file);
                matched.look_up(matched.address_of(offset))
            }
            CodeFileKind::Kernel { .. } => {
                let matched = self.match_for(file);
                matched.look_up(matched.shift.map(|shift| address.wrapping_sub(shift)))
            }
            CodeFileKind::Module { name } => {
                let mut frames = self.look_up_beside_kernel(code, address);
                frames.retain(|frame| frame.function.ends_with(&format!(" [{name}]")));
                frames
            }
        }
    }

    /// Modules do not move with their kernel, so only the symbols of the same boot can name them.
    fn look_up_beside_kernel(&mut self, code: &'a CodeMap, address: u64) -> Vec<Frame> {
        let is_kernel = |file: &&CodeFile| matches!(file.kind, CodeFileKind::Kernel { .. });
        let Some(kernel) = code.files.iter().find(is_kernel) else { return Vec::new() };
        let matched = self.match_for(kernel);
        matched.look_up(Some(address).filter(|_| matched.shift == Some(0)))
    }

    fn match_for(&mut self, file: &'a CodeFile) -> &Match<'a> {
        self.matches.entry((file.path.as_str(), file.build_id.as_deref())).or_insert_with(|| {
            let given = given_for(file, &self.own, &self.all);
            let needs_layout = |given: &SymbolFile| {
                file.kind == CodeFileKind::Program && given.layout.segments.is_empty()
            };
            let search = self.search.filter(|_| given.is_none_or(needs_layout));
            let found = search.map(|search| search.find(file)).unwrap_or_default();
            let mut matched = Match { given, found, shift: None };
            matched.shift = matched.symbols().and_then(|symbols| kernel_shift(file, symbols));
            matched
        })
    }
}

fn kernel_shift(file: &CodeFile, symbols: &SymbolFile) -> Option<u64> {
    let CodeFileKind::Kernel { symbol, address } = &file.kind else { return None };
    Some(address.wrapping_sub(symbols.table.address_of(symbol)?))
}

/// The file with the same build id. Where either has none, a kernel's file is one that has its
/// symbol, and a program's is one that has its name.
fn given_for<'a>(
    file: &CodeFile,
    own: &[&'a SymbolFile],
    all: &[&'a SymbolFile],
) -> Option<&'a SymbolFile> {
    if let Some(id) = &file.build_id
        && let Some(same_build) = all.iter().find(|given| given.layout.is_build(id))
    {
        return Some(same_build);
    }
    own.iter().copied().find(|given| {
        let is_other_build = file.build_id.is_some() && given.layout.build_id.is_some();
        let has_same_name = given.name.rsplit('/').next() == Some(file.name());
        !is_other_build && (has_same_name || kernel_shift(file, given).is_some())
    })
}
