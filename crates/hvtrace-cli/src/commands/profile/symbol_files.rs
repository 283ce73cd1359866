//! `--symbols [VM=]FILE[@OFFSET]`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hvtrace_analysis::symbols::{Search, SymbolFile, Symbols};
use hvtrace_formats::Input;
use hvtrace_model::VmSelector;

/// A kernel with all its debug information has about 1 GB, and its map 20 MB.
const MOST_ELF_MIB: u64 = 8 << 10;
const MOST_MAP_MIB: u64 = 256;

/// The symbols, and the files that they come from.
pub fn load(arguments: &[String]) -> Result<(Symbols, Vec<PathBuf>)> {
    let (mut symbols, mut paths) = (Symbols::default(), Vec::new());
    symbols.search(Search::of_this_machine());
    for argument in arguments {
        let (vms, path, file) = load_one(argument).context("--symbols")?;
        symbols.add(vms, file);
        paths.push(path.into());
    }
    Ok((symbols, paths))
}

fn load_one(argument: &str) -> Result<(VmSelector, &Path, SymbolFile)> {
    // A file's own name may hold `=` or `@`.
    let exists = |path: &str| Path::new(path).exists();
    let (vms, rest) = match argument.split_once('=') {
        Some((vms, rest)) if !vms.contains(['@', '/']) && !exists(argument) => (vms.parse()?, rest),
        _ => (VmSelector::default(), argument),
    };
    let Some((path, place)) = rest.rsplit_once('@').filter(|_| !exists(rest)) else {
        return Ok((vms, rest.as_ref(), open(rest)?));
    };
    let file = open(path)?;
    let bad = || format!("`{place}` is no offset: write 0x1000, -0x1000 or SYMBOL=0xADDRESS");
    let file = match place.split_once('=') {
        // Such an address is usually pasted from kallsyms, which has no `0x`.
        Some((symbol, address)) => {
            let address = u64::from_str_radix(address.trim_start_matches("0x"), 16);
            file.with_symbol_at(symbol, address.ok().with_context(bad)?)?
        }
        None => file.with_offset(offset(place).with_context(bad)?),
    };
    Ok((vms, path.as_ref(), file))
}

fn open(path: &str) -> Result<SymbolFile> {
    let input = Input::open(path)?;
    let is_elf = input.head().starts_with(b"\x7fELF");
    let bytes = if is_elf { input.bytes(MOST_ELF_MIB) } else { input.text(MOST_MAP_MIB) };
    Ok(SymbolFile::parse(input.name(), &bytes?)?)
}

fn offset(text: &str) -> Option<u64> {
    let digits = text.trim_start_matches(['+', '-']);
    let size = digits
        .strip_prefix("0x")
        .map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
    size.ok().map(|size| if text.starts_with('-') { size.wrapping_neg() } else { size })
}
