//! A sorted symbol table, and the text that `nm`, `System.map` and `/proc/kallsyms` share.

/// How far a symbol of unknown size may reach. It keeps a kernel's last function from claiming its
/// modules' addresses.
const FURTHEST: u64 = 256 << 10;

pub(super) struct Symbol {
    pub address: u64,
    /// 0 if it is not known.
    pub size: u64,
    pub name: String,
    /// Others only end the function before them.
    pub is_code: bool,
    pub is_weak: bool,
}

pub(super) struct Table(Vec<Symbol>);

impl Table {
    pub fn new(mut symbols: Vec<Symbol>) -> Self {
        // Arm's mapping symbols and the assembler's labels lie inside functions.
        symbols.retain(|it| {
            !it.name.is_empty() && !it.name.starts_with('$') && !it.name.starts_with(".L")
        });
        // Of the names of one address, the last is the one that people know.
        symbols.sort_by_cached_key(|it| {
            let underscores = it.name.bytes().take_while(|&byte| byte == b'_').count();
            (it.address, it.is_code, it.size > 0, !it.is_weak, usize::MAX - underscores)
        });
        Self(symbols)
    }

    pub fn of_text(bytes: &[u8]) -> Result<Self, String> {
        let symbols: Vec<_> =
            String::from_utf8_lossy(bytes).lines().filter_map(parse_line).collect();
        if !symbols.iter().any(|symbol| symbol.is_code) {
            return Err(
                "it is not an ELF file, and has no line like `ffff800008010000 T _stext`".into()
            );
        } else if symbols.iter().all(|symbol| symbol.address == 0) {
            return Err("every address is zero; read /proc/kallsyms as root".into());
        }
        Ok(Self::new(symbols))
    }

    pub fn name_at(&self, address: u64) -> Option<&str> {
        let symbol = self.0[..self.0.partition_point(|it| it.address <= address)].last()?;
        let reach = if symbol.size == 0 { FURTHEST } else { symbol.size };
        let is_end = matches!(symbol.name.as_str(), "_etext" | "_einittext" | "_end");
        (symbol.is_code && !is_end && address - symbol.address < reach).then_some(&symbol.name)
    }

    pub fn address_of(&self, name: &str) -> Option<u64> {
        self.0.iter().find(|symbol| symbol.name == name).map(|symbol| symbol.address)
    }
}

/// `ADDRESS [SIZE] TYPE NAME [[MODULE]]`. `nm -l` adds a tab and a source position.
fn parse_line(line: &str) -> Option<Symbol> {
    fn word(text: &str) -> Option<(&str, &str)> {
        text.trim_start().split_once(char::is_whitespace)
    }
    let hex = |digits: &str| u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok();
    let (address, rest) = word(line)?;
    let (size, (kind, name)) = match word(rest)? {
        (size, rest) if size.len() > 1 => (hex(size)?, word(rest)?),
        kind_and_name => (0, kind_and_name),
    };
    let name = match name.trim_start().split_once('\t') {
        Some((name, after)) if !after.starts_with('[') => name,
        _ => name,
    };
    // Absolute symbols are numbers, not places.
    (kind.len() == 1 && !matches!(kind, "a" | "A")).then_some(Symbol {
        address: hex(address)?,
        size,
        name: name.split_whitespace().collect::<Vec<_>>().join(" "),
        is_code: matches!(kind, "t" | "T" | "w" | "W" | "i"),
        is_weak: matches!(kind, "w" | "W"),
    })
}
