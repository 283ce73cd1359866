//! Version 6: one sequence, with each CPU's pages at its end.

use super::contents::{Area, BUFFER, Contents, LATENCY, TRACE_CLOCK};
use super::scanner::{Scan, Scanner};

/// Each is read by itself, and all might point to one long list of options.
const INSTANCE_LIMIT: usize = 64;

/// Reads the formats of events, and the strings that they point to.
pub(super) fn read_formats(scanner: &mut Scanner, contents: &mut Contents) -> Scan<()> {
    contents.read_headers(scanner)?;
    contents.read_system("ftrace", scanner)?;
    contents.read_systems(scanner)?;
    let symbols = scanner.number(4)?;
    scanner.skip(symbols);
    contents.strings = scanner.text(4)?;
    Ok(())
}

pub(super) fn read(scanner: &mut Scanner, contents: &mut Contents) -> Scan<()> {
    read_formats(scanner, contents)?;
    contents.thread_names = scanner.text(8)?;
    let cpus = scanner.number(4)?;
    for (name, offset) in read_instance("", cpus, scanner, contents)? {
        read_instance(&name, cpus, &mut scanner.at(offset), contents)?;
    }
    Ok(())
}

/// Reads options and a table of CPUs. Returns the other instances that the options point to.
fn read_instance(
    name: &str,
    cpus: u64,
    scanner: &mut Scanner,
    contents: &mut Contents,
) -> Scan<Vec<(String, u64)>> {
    let (mut others, mut names_clock) = (Vec::new(), contents.clocks.contains_key(""));
    loop {
        let at = scanner.offset();
        match scanner.bytes(10)? {
            b"flyrecord\0" => break,
            b"latency  \0" => return Err(LATENCY.into()),
            b"options  \0" => {}
            _ => return Err(format!("neither options nor pages are announced at offset {at}")),
        }
        while let id @ 1.. = scanner.number(2)? {
            let size = scanner.number(4)?;
            let bytes = scanner.bytes(size)?.to_vec();
            let mut data = scanner.within(bytes);
            names_clock |= id == TRACE_CLOCK;
            if id == BUFFER {
                if others.len() == INSTANCE_LIMIT {
                    return Err(format!("it has over {INSTANCE_LIMIT} instances"));
                }
                let offset = data.number(8)?;
                others.push((data.string()?, offset));
            } else {
                contents.take_option(id, &mut data, size)?;
            }
        }
    }
    for cpu in 0..cpus as u32 {
        let (offset, size, page_bytes) =
            (scanner.number(8)?, scanner.number(8)?, contents.layout.page_bytes);
        contents.add_area(Area {
            instance: name.into(),
            cpu,
            offset,
            size,
            page_bytes,
            packing: None,
        })?;
    }
    // Some versions of trace-cmd announce a clock here and write none.
    if names_clock
        && let Some(clock) =
            scanner.text(8).ok().filter(|text| text.len() < 1024 && text.contains('['))
    {
        contents.clocks.insert(name.into(), clock);
    }
    Ok(others)
}
