//! Writes a `trace.dat` of an Intel host, in any byte order, word size and version.

use std::io::Write;

pub const PAGE: usize = 4096;
pub const ENTRY: u16 = 10;
pub const EXIT: u16 = 11;
pub const PRINT: u16 = 5;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub version: u8,
    pub big_endian: bool,
    pub long: usize,
    pub zlib: bool,
}

/// Bytes in the shape's byte order.
pub struct Out(pub Vec<u8>, Shape);

impl Out {
    fn number(&mut self, size: usize, value: u64) -> &mut Self {
        match self.1.big_endian {
            true => self.bytes(&value.to_be_bytes()[8 - size..]),
            false => self.bytes(&value.to_le_bytes()[..size]),
        }
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn sized(&mut self, size: usize, bytes: &[u8]) -> &mut Self {
        self.number(size, bytes.len() as u64).bytes(bytes)
    }

    fn align(&mut self) -> u64 {
        self.0.resize(self.0.len().next_multiple_of(PAGE), 0);
        self.0.len() as u64
    }

    fn header(&mut self, kind: u64, delta: u64) -> &mut Self {
        self.number(4, if self.1.big_endian { kind << 27 | delta } else { delta << 5 | kind })
    }

    /// An event of thread `tid`, whose own fields are 32-bit `words` and then `text`.
    pub fn event(mut self, delta: u64, id: u16, tid: u64, words: &[u64], text: &str) -> Self {
        let mut payload = self.1.out();
        payload.number(2, id.into()).number(2, 0).number(4, tid);
        words.iter().for_each(|&word| _ = payload.number(4, word));
        let mut payload = std::mem::take(&mut payload.bytes(text.as_bytes()).0);
        payload.resize((payload.len() + usize::from(!text.is_empty())).next_multiple_of(4), 0);
        match payload.len() as u64 {
            short @ ..=112 => self.header(short / 4, delta),
            long => self.header(0, delta).number(4, long + 4),
        };
        self.bytes(&payload);
        self
    }

    /// Type 30 adds `time`, and type 31 sets it.
    pub fn time(mut self, kind: u64, time: u64) -> Self {
        self.header(kind, time & ((1 << 27) - 1)).number(4, time >> 27);
        self
    }

    pub fn discarded(mut self, delta: u64) -> Self {
        self.header(29, delta).number(4, 12).number(8, u64::MAX);
        self
    }

    /// The page of these events, after a loss of some size or of an unknown one.
    pub fn page(self, time: u64, lost: Option<Option<u64>>) -> Vec<u8> {
        let flags = lost.map_or(0, |count| u64::MAX << 31 | u64::from(count.is_some()) << 30);
        let mut page = self.1.out();
        page.number(8, time).number(self.1.long, flags | self.0.len() as u64).bytes(&self.0);
        page.number(self.1.long, lost.flatten().unwrap_or(0)).align();
        page.0
    }
}

fn format(name: &str, id: u16, fields: &[(&str, usize)], print: &str) -> Vec<u8> {
    let common = [
        ("unsigned short common_type", 2),
        ("unsigned char common_flags", 1),
        ("unsigned char common_preempt_count", 1),
        ("int common_pid", 4),
    ];
    let (mut text, mut offset) = (format!("name: {name}\nID: {id}\nformat:\n"), 0);
    for group in [&common[..], fields] {
        for (field, size) in group {
            text += &format!("\tfield:{field};\toffset:{offset};\tsize:{size};\tsigned:0;\n");
            offset += size;
        }
        text += "\n";
    }
    format!("{text}print fmt: {print}\n").into_bytes()
}

impl Shape {
    pub fn all() -> Vec<Self> {
        let versions = [(6, false), (7, false), (7, true)];
        let machines = [(false, 8), (false, 4), (true, 8), (true, 4)];
        let of = |(version, zlib)| {
            machines.map(|(big_endian, long)| Self { version, big_endian, long, zlib })
        };
        versions.into_iter().flat_map(of).collect()
    }

    pub fn out(self) -> Out {
        Out(Vec::new(), self)
    }

    /// The sections that describe the kernel, with their version 7 ids, in version 6's order.
    fn metadata(self) -> [(u64, Vec<u8>); 6] {
        let (long, start) = (self.long, 8 + self.long);
        let page = format!(
            "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n\
             \tfield: local_t commit;\toffset:8;\tsize:{long};\tsigned:1;\n\
             \tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n\
             \tfield: char data;\toffset:{start};\tsize:{};\tsigned:0;\n",
            PAGE - start
        );
        let print = format("print", PRINT, &[("char buf[]", 0)], "\"%s\", REC->buf");
        let entry = format("kvm_entry", ENTRY, &[("u32 vcpu_id", 4)], "\"vcpu %u\", REC->vcpu_id");
        let exit = format(
            "kvm_exit",
            EXIT,
            &[("u32 exit_reason", 4), ("u32 guest_rip", 4), ("u32 isa", 4)],
            "\"reason %s rip 0x%x\", (REC->isa == 1) ? __print_symbolic(REC->exit_reason & 0xffff, \
             { 12, \"HLT\" }, { 0x20 + 1, \"INVALID_STATE\" }, { 90, \"FROM_\" \"THE_FUTURE\" }) : \
             __print_symbolic(REC->exit_reason, { 12, \"other\" }), REC->guest_rip",
        );
        let mut parts = [16, 17, 18, 19, 20, 21].map(|id| (id, self.out()));
        parts[0]
            .1
            .bytes(b"header_page\0")
            .sized(8, page.as_bytes())
            .bytes(b"header_event\0")
            .sized(8, b"#\n");
        parts[1].1.number(4, 1).sized(8, &print);
        parts[2].1.number(4, 1).bytes(b"kvm\0").number(4, 2).sized(8, &entry).sized(8, &exit);
        parts[3].1.number(4, 0);
        parts[4].1.number(4, 0);
        parts[5].1.sized(8, b"70 fc_vcpu 3\n71 long gone\n");
        parts.map(|(id, part)| (id, part.0))
    }

    fn pack(self, plain: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(plain).unwrap();
        let (packed, mut out) = (encoder.finish().unwrap(), self.out());
        out.number(4, packed.len() as u64).number(4, plain.len() as u64).bytes(&packed);
        out.0
    }

    /// A file with these pages for each CPU, and these options besides an unknown one.
    pub fn file(self, cpus: &[Vec<u8>], options: &[(u64, &[u8])]) -> Vec<u8> {
        let (mut file, mut list) = (self.out(), self.out());
        file.bytes(b"\x17\x08\x44tracing").bytes(&[
            b'0' + self.version,
            0,
            self.big_endian.into(),
            self.long as u8,
        ]);
        file.number(4, PAGE as u64);
        for &(id, data) in [(999, &b"unknown"[..])].iter().chain(options) {
            list.number(2, id).sized(4, data);
        }
        if self.version == 7 {
            return self.finish_v7(file, list, cpus);
        }
        self.metadata().iter().for_each(|(_, part)| _ = file.bytes(part));
        file.number(4, cpus.len() as u64)
            .bytes(b"options  \0")
            .bytes(&list.0)
            .number(2, 0)
            .bytes(b"flyrecord\0");
        let mut offset = (file.0.len() + 16 * cpus.len()).next_multiple_of(PAGE);
        for pages in cpus {
            file.number(8, offset as u64).number(8, pages.len() as u64);
            offset += pages.len();
        }
        file.align();
        [file.0, cpus.concat()].concat()
    }

    fn finish_v7(self, mut file: Out, mut options: Out, cpus: &[Vec<u8>]) -> Vec<u8> {
        let pointer = file.bytes(if self.zlib { b"zlib\0v\0" } else { b"none\0v\0" }).0.len();
        file.number(8, 0);
        let section = |file: &mut Out, id, packed: bool, data: &[u8]| {
            let at = file.0.len() as u64;
            file.number(2, id).number(2, packed.into()).number(4, 0).sized(8, data);
            at
        };
        for (id, part) in self.metadata() {
            let at =
                section(&mut file, id, self.zlib, &if self.zlib { self.pack(&part) } else { part });
            options.number(2, id).number(4, 8).number(8, at);
        }
        let (mut buffer, start) = (self.out(), section(&mut file, 3, self.zlib, &[]));
        buffer
            .number(8, start)
            .bytes(b"\0mono\0")
            .number(4, PAGE as u64)
            .number(4, cpus.len() as u64);
        for (cpu, pages) in (0..).zip(cpus) {
            let (offset, mut data) = (file.align(), pages.clone());
            if self.zlib {
                file.number(4, (pages.len() / PAGE) as u64);
                data = pages.chunks(PAGE).flat_map(|page| self.pack(page)).collect();
            }
            file.bytes(&data);
            buffer.number(4, cpu).number(8, offset).number(8, data.len() as u64);
        }
        options.number(2, 8).number(4, 4).number(4, cpus.len() as u64);
        options.number(2, 3).sized(4, &buffer.0).number(2, 0).number(4, 8).number(8, 0);
        let end = section(&mut file, 0, false, &options.0);
        section(&mut file, 15, false, b"section\0");
        for (at, value) in [(pointer, end), (start as usize + 8, end - start - 16)] {
            file.0[at..at + 8].copy_from_slice(&self.out().number(8, value).0);
        }
        file.0
    }
}
