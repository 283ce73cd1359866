//! Names for addresses: from ELF with DWARF, `System.map` or `/proc/kallsyms`.

mod elf;
mod host;
mod search;
mod table;

use std::cell::Cell;

use hvtrace_model::VmSelector;

pub use host::{HOST, HostSymbols};
pub use search::Search;
use table::Table;

/// Why a file gives no symbols.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}: {cause}")]
pub struct SymbolError {
    /// Its path.
    pub file: String,
    /// What is wrong, and what to do.
    pub cause: String,
}

/// One of the functions at an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Demangled.
    pub function: String,
    /// The source file, if there is debug information.
    pub file: Option<String>,
    /// The line in it, or 0.
    pub line: u32,
}

/// The symbols of one program.
pub struct SymbolFile {
    name: String,
    table: Table,
    dwarf: Option<elf::Dwarf>,
    layout: elf::Layout,
    /// Added to the file's addresses, wrapping, it gives the guest's.
    offset: u64,
    /// Some VM that it was given for has been met.
    is_claimed: Cell<bool>,
    is_used: Cell<bool>,
}

impl SymbolFile {
    /// Reads the bytes of an ELF file, or the text of a map.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, SymbolError> {
        let error = |cause: String| SymbolError { file: name.into(), cause };
        let with = |table| Self {
            name: name.into(),
            table,
            dwarf: None,
            layout: elf::Layout::default(),
            offset: 0,
            is_claimed: Cell::new(false),
            is_used: Cell::new(false),
        };
        if !bytes.starts_with(b"\x7fELF") {
            return Table::of_text(bytes).map(with).map_err(error);
        }
        let (table, dwarf) = elf::read(bytes).map_err(error)?;
        Ok(Self { dwarf, layout: elf::Layout::of(bytes), ..with(table) })
    }

    /// Says that the guest's addresses are `offset` more than the file's, wrapping.
    pub fn with_offset(self, offset: u64) -> Self {
        Self { offset, ..self }
    }

    /// Sets the offset so that `symbol` is at `address`.
    pub fn with_symbol_at(self, symbol: &str, address: u64) -> Result<Self, SymbolError> {
        match self.table.address_of(symbol) {
            Some(own) => Ok(self.with_offset(address.wrapping_sub(own))),
            None => {
                Err(SymbolError { file: self.name, cause: format!("it has no symbol `{symbol}`") })
            }
        }
    }

    /// The function at a guest's address, then those inlined there, outermost first.
    pub fn look_up(&self, address: u64) -> Vec<Frame> {
        self.look_up_own(address.wrapping_sub(self.offset))
    }

    /// As [`SymbolFile::look_up`], for an address as the file has it.
    fn look_up_own(&self, address: u64) -> Vec<Frame> {
        let symbol = self.table.name_at(address);
        if let frames @ [_, ..] =
            &self.dwarf.as_ref().map_or(vec![], |it| it.frames(address, symbol))[..]
        {
            return frames.to_vec();
        }
        let frame = |name| Frame { function: demangle(name), file: None, line: 0 };
        symbol.map(frame).into_iter().collect()
    }
}

fn demangle(name: &str) -> String {
    addr2line::demangle_auto(name.into(), None).into()
}

/// The files of every VM, and of their host.
#[derive(Default)]
pub struct Symbols {
    files: Vec<(VmSelector, SymbolFile)>,
    search: Option<Search>,
}

impl Symbols {
    /// Adds a file for some VMs. Where files overlap, the first wins.
    pub fn add(&mut self, vms: VmSelector, file: SymbolFile) {
        self.files.push((vms, file));
    }

    /// Lets the host's files be found by their build ids, too.
    pub fn search(&mut self, search: Search) {
        self.search = Some(search);
    }

    /// The symbols of the host. A file that was given for all serves it only where there are no
    /// guests, unless its build id shows it to be the host's.
    pub fn of_host(&self, has_guests: bool) -> HostSymbols<'_> {
        let own = if has_guests { self.named(None, HOST) } else { self.of(None, Some(HOST)) };
        let all = self.files.iter().map(|(_, file)| file).collect();
        HostSymbols::new(own.0, all, self.search.as_ref())
    }

    /// The files of one VM: its own, then those that were given for all.
    pub fn of(&self, id: Option<u32>, name: Option<&str>) -> Scope<'_> {
        let mut files: Vec<_> = self.files.iter().collect();
        files.retain(|(vms, _)| vms.matches(id.unwrap_or(u32::MAX), name));
        files.sort_by_key(|(vms, _)| vms.is_all());
        Scope::claim(files.into_iter().map(|(_, file)| file))
    }

    /// Only the files that were given for this id or name.
    pub fn named(&self, id: Option<u32>, name: &str) -> Scope<'_> {
        let own = self
            .files
            .iter()
            .filter(|(vms, _)| !vms.is_all() && vms.matches(id.unwrap_or(u32::MAX), Some(name)));
        Scope::claim(own.map(|(_, file)| file))
    }

    /// The VMs that files were given for, but that nobody has asked about so far.
    pub fn unmatched(&self) -> impl Iterator<Item = &VmSelector> {
        let unclaimed =
            self.files.iter().filter(|(vms, file)| !vms.is_all() && !file.is_claimed.get());
        unclaimed.map(|(vms, _)| vms)
    }

    /// The files that have named no address so far.
    pub fn unused(&self) -> impl Iterator<Item = &str> {
        self.files
            .iter()
            .filter(|(_, file)| !file.is_used.get())
            .map(|(_, file)| file.name.as_str())
    }
}

/// The files that may name one VM's addresses.
#[derive(Default)]
pub struct Scope<'a>(Vec<&'a SymbolFile>);

impl<'a> Scope<'a> {
    fn claim(files: impl Iterator<Item = &'a SymbolFile>) -> Self {
        Self(files.inspect(|file| file.is_claimed.set(true)).collect())
    }

    /// As [`SymbolFile::look_up`]; empty if no file knows the address.
    pub fn look_up(&self, address: u64) -> Vec<Frame> {
        // Arm's pointer authentication signs a return address in its top bits, all but bit 55.
        let unsigned =
            if address >> 55 & 1 == 0 { address << 16 >> 16 } else { address | !0 << 48 };
        for address in [address].into_iter().chain((unsigned != address).then_some(unsigned)) {
            for file in &self.0 {
                let frames = file.look_up(address);
                if !frames.is_empty() {
                    file.is_used.set(true);
                    return frames;
                }
            }
        }
        Vec::new()
    }
}
