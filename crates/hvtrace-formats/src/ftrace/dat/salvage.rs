//! Finds each CPU's pages in a version 7 file that has lost its list of them.

use super::scanner::{Scan, Scanner};

/// The offset and size of each CPU's data between the scanner and `end`, in the file's order.
pub(super) fn runs(
    mut scanner: Scanner,
    end: u64,
    page_bytes: u64,
    packed: bool,
) -> Vec<(u64, u64)> {
    let mut runs = Vec::new();
    let step = if packed { packed_run } else { plain_page };
    let mut latest = u64::MAX;
    loop {
        // Each CPU starts on a page of the file.
        let at = scanner.offset();
        scanner.skip((page_bytes - at % page_bytes) % page_bytes);
        // An error is the end of the file, which the caller reports.
        if scanner.offset() >= end
            || step(&mut scanner, page_bytes, &mut latest, &mut runs).is_err()
        {
            return runs;
        }
    }
}

/// A count of chunks, each of which gives its size.
fn packed_run(scanner: &mut Scanner, _: u64, _: &mut u64, runs: &mut Vec<(u64, u64)>) -> Scan<()> {
    let (offset, chunks) = (scanner.offset(), scanner.number(4)?);
    let mut size = 0;
    let outcome = (0..chunks).try_for_each(|_| {
        let packed = scanner.number(4)?;
        scanner.skip(4 + packed);
        size += 8 + packed;
        Ok(())
    });
    runs.push((offset, size));
    outcome
}

/// Where time steps back from one page to the next, another CPU begins.
fn plain_page(
    scanner: &mut Scanner,
    page_bytes: u64,
    latest: &mut u64,
    runs: &mut Vec<(u64, u64)>,
) -> Scan<()> {
    let (offset, time) = (scanner.offset(), scanner.number(8)?);
    match runs.last_mut().filter(|_| time >= *latest) {
        Some((_, size)) => *size += page_bytes,
        None => runs.push((offset, page_bytes)),
    }
    *latest = time;
    Ok(())
}
