//! ELF symbol tables, and DWARF's inlined functions and lines.

use std::io::Read;
use std::sync::Arc;

use addr2line::Context;
use gimli::{EndianArcSlice, RunTimeEndian};
use object::{
    CompressionFormat, Object, ObjectKind, ObjectSection, ObjectSegment, ObjectSymbol, SectionKind,
    SymbolKind,
};

use super::table::{Symbol, Table};
use super::{Frame, demangle};

/// Inlined functions beyond this many at one address are dropped, innermost first.
const DEEPEST: usize = 64;

pub(super) struct Dwarf(Context<EndianArcSlice<RunTimeEndian>>);

/// Which build an ELF file is, and how it is loaded.
#[derive(Clone, Default)]
pub(super) struct Layout {
    /// In lower-case hexadecimal.
    pub build_id: Option<String>,
    /// Empty in a file that has only debug information, whose offsets are not the program's.
    pub segments: Vec<Segment>,
}

#[derive(Clone)]
pub(super) struct Segment {
    offset: u64,
    size: u64,
    address: u64,
}

impl Layout {
    /// It is empty if `bytes` are no ELF file.
    pub fn of(bytes: &[u8]) -> Self {
        let Ok(file) = object::File::parse(bytes) else { return Self::default() };
        let build_id = file.build_id().ok().flatten();
        let build_id = build_id.map(|id| id.iter().map(|byte| format!("{byte:02x}")).collect());
        let mut segments = Vec::new();
        if file.section_by_name(".text").is_none_or(|text| text.file_range().is_some()) {
            for segment in file.segments() {
                let (offset, size) = segment.file_range();
                segments.push(Segment { offset, size, address: segment.address() });
            }
        }
        Self { build_id, segments }
    }

    /// The address that symbols give to the byte at `offset` in the file.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| {
            let within = offset.checked_sub(segment.offset).filter(|&it| it < segment.size)?;
            segment.address.checked_add(within)
        })
    }

    /// Whether this is the build `id`. Old versions of perf pad a short id with zeros.
    pub fn is_build(&self, id: &str) -> bool {
        let padding = self.build_id.as_deref().and_then(|own| id.strip_prefix(own));
        padding.is_some_and(|padding| padding.bytes().all(|digit| digit == b'0'))
    }
}

pub(super) fn read(bytes: &[u8]) -> Result<(Table, Option<Dwarf>), String> {
    let file = object::File::parse(bytes).map_err(|cause| format!("damaged ELF: {cause}"))?;
    if file.kind() == ObjectKind::Relocatable {
        return Err("it is not linked, so it has no addresses; for a module use kallsyms".into());
    }
    let mut symbols = Vec::new();
    for symbol in file.symbols().chain(file.dynamic_symbols()) {
        let section = symbol.section_index().and_then(|index| file.section_by_index(index).ok());
        let (Some(section), Ok(name)) = (section, symbol.name()) else { continue };
        let (address, is_code) = (symbol.address(), section.kind() == SectionKind::Text);
        if matches!(symbol.kind(), SymbolKind::Section | SymbolKind::File | SymbolKind::Tls) {
            continue;
        }
        // Assembly often has no size, but it ends with its section.
        let rest = section.address().saturating_add(section.size()).saturating_sub(address);
        let (name, is_weak) = (name.into(), symbol.is_weak());
        symbols.push(Symbol {
            address,
            size: symbol.size(),
            name,
            is_code: is_code && rest > 0,
            is_weak,
        });
    }
    let has_code = symbols.iter().any(|symbol| symbol.is_code);
    for section in file.sections().filter(|section| section.kind() == SectionKind::Text) {
        let (address, name) = (section.address().saturating_add(section.size()), "_etext".into());
        symbols.push(Symbol { address, size: 0, name, is_code: false, is_weak: true });
    }
    let dwarf = file.section_by_name(".debug_info").map(|_| Dwarf::load(&file)).transpose()?;
    if !has_code && dwarf.is_none() {
        return Err("it has been stripped of its symbols; give the unstripped file".into());
    }
    Ok((Table::new(symbols), dwarf))
}

fn section_bytes(file: &object::File<'_>, name: &str) -> Result<Arc<[u8]>, String> {
    let Some(section) = file.section_by_name(name) else { return Ok(Arc::default()) };
    let damaged = |cause: &dyn std::fmt::Display| format!("cannot read {name}: {cause}");
    let packed = section.compressed_data().map_err(|cause| damaged(&cause))?;
    let reader: Box<dyn Read> = match packed.format {
        CompressionFormat::None => return Ok(packed.data.into()),
        CompressionFormat::Zlib => Box::new(flate2::read::ZlibDecoder::new(packed.data)),
        _ => return Err(damaged(&"run `objcopy --decompress-debug-sections` on the file")),
    };
    let mut bytes = Vec::new();
    reader
        .take(packed.uncompressed_size)
        .read_to_end(&mut bytes)
        .map_err(|cause| damaged(&cause))?;
    Ok(bytes.into())
}

impl Dwarf {
    fn load(file: &object::File<'_>) -> Result<Self, String> {
        let order =
            if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        let sections = gimli::Dwarf::load(|id| {
            section_bytes(file, id.name()).map(|bytes| EndianArcSlice::new(bytes, order))
        })?;
        let advice = "`strip --strip-debug` leaves the plain symbols";
        Context::from_dwarf(sections)
            .map(Self)
            .map_err(|cause| format!("damaged DWARF: {cause}; {advice}"))
    }

    /// Outermost first. `symbol` names a function that DWARF has lines for but no name.
    pub fn frames(&self, address: u64, symbol: Option<&str>) -> Vec<Frame> {
        let mut frames = Vec::new();
        let Ok(mut found) = self.0.find_frames(address).skip_all_loads() else { return frames };
        while let Ok(Some(frame)) = found.next() {
            let own = frame.function.as_ref().and_then(|name| name.raw_name().ok());
            let Some(name) = own.as_deref().or(symbol) else { continue };
            let (file, line) = frame.location.map_or((None, None), |at| (at.file, at.line));
            let (function, file) = (demangle(name), file.map(String::from));
            frames.push(Frame { function, file, line: line.unwrap_or(0) });
        }
        frames.reverse();
        frames.truncate(DEEPEST);
        frames
    }
}
