//! The names of the kernel's functions.

use std::ops::Range;

/// No function is longer. An address that far past a symbol is in a module that was loaded later.
const LONGEST_FUNCTION: u64 = 64 << 10;

pub(super) struct Symbols {
    kallsyms: String,
    /// Where each function starts, in order, and where its name is in `kallsyms`.
    functions: Vec<(u64, Range<usize>)>,
}

impl Symbols {
    /// Takes the text of `/proc/kallsyms`. `None` if the kernel hides its addresses.
    pub fn parse(kallsyms: String) -> Option<Self> {
        let mut functions = Vec::new();
        let mut line_start = 0;
        for line in kallsyms.split_inclusive('\n') {
            if let Some((address, name)) = function_in(line) {
                functions.push((address, line_start + name.start..line_start + name.end));
            }
            line_start += line.len();
        }
        functions.sort_by_key(|(address, _)| *address);
        (!functions.is_empty()).then_some(Self { kallsyms, functions })
    }

    /// The function that a return address lies in.
    pub fn caller(&self, address: u64) -> Option<&str> {
        // A call may be its function's last instruction, so an address equal to a start is not in it.
        let earlier = self.functions.partition_point(|(start, _)| *start < address);
        let (start, name) = self.functions[..earlier].last()?;
        (address - start <= LONGEST_FUNCTION).then(|| &self.kallsyms[name.clone()])
    }
}

/// The address in a line such as `ffffffffc0a01000 t kvm_vcpu_block\t[kvm]`, and its name's place.
fn function_in(line: &str) -> Option<(u64, Range<usize>)> {
    let (address, rest) = line.split_once(' ')?;
    let (kind, rest) = rest.split_once(' ')?;
    if !matches!(kind, "t" | "T" | "w" | "W") {
        return None;
    }
    let address = u64::from_str_radix(address, 16).ok().filter(|&address| address != 0)?;
    let start = line.len() - rest.len();
    let name = rest.split(['\t', '\n']).next()?;
    // The linker marks the bounds of sections, at the address of a function that has its own name.
    let is_marker = name.ends_with("text_start") || name.ends_with("text_end");
    (!is_marker).then(|| (address, start..start + name.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_return_address_names_the_function_that_called() {
        let text = "9000 t in_module\t[kvm]\n1000 T first\n1100 t second\n1180 d data\n";
        let symbols = Symbols::parse(text.into()).unwrap();
        assert_eq!(symbols.caller(0x1000), None);
        assert_eq!(symbols.caller(0x1100), Some("first"));
        assert_eq!(symbols.caller(0x1190), Some("second"));
        assert_eq!(symbols.caller(0x9001), Some("in_module"));
        assert_eq!(symbols.caller(0x90_0000), None);
    }

    #[test]
    fn the_start_of_a_section_does_not_name_its_first_function() {
        let text = "1000 t __schedule\n1000 T __sched_text_start\n";
        assert_eq!(Symbols::parse(text.into()).unwrap().caller(0x1001), Some("__schedule"));
    }

    #[test]
    fn hidden_addresses_name_nothing() {
        assert!(Symbols::parse("0000 T first\n0000 t second\n".into()).is_none());
    }
}
