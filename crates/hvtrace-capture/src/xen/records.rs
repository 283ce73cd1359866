//! Just enough of a record's header to count records and to cut between them.

/// The id and word count of the record with which xentrace opens a window.
const WINDOW: u32 = 0x2001_f003;
pub const WINDOW_HEADER: usize = 12;

/// Says that `bytes` of records from `cpu` follow.
pub fn window_header(cpu: u32, bytes: usize) -> [u8; WINDOW_HEADER] {
    let words = [WINDOW, cpu, bytes as u32].map(u32::to_ne_bytes);
    std::array::from_fn(|at| words[at / 4][at % 4])
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    bytes.as_chunks().0.get(index).copied().map(u32::from_ne_bytes)
}

/// The CPU and the records of each window.
pub fn windows(mut bytes: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    std::iter::from_fn(move || {
        let (cpu, length) = (word(bytes, 1)?, word(bytes, 2)?);
        let (records, rest) = bytes[WINDOW_HEADER..].split_at_checked(length as usize)?;
        bytes = rest;
        Some((cpu, records))
    })
}

/// Each record: a header, a time if its top bit is set, then up to seven words.
pub fn records(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let header = word(bytes, 0)? as usize;
        let (record, rest) =
            bytes.split_at_checked(4 + 8 * (header >> 31) + 4 * (header >> 28 & 7))?;
        bytes = rest;
        Some(record)
    })
}

/// A record's time, if it has one.
pub fn time(record: &[u8]) -> Option<u64> {
    (word(record, 0)? >> 31 == 1)
        .then_some(u64::from(word(record, 2)?) << 32 | u64::from(word(record, 1)?))
}

/// Cuts records into runs of `limit` bytes at most.
pub fn runs(mut bytes: &[u8], limit: usize) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let ends = records(bytes).scan(0, |end, record| {
            *end += record.len();
            Some(*end)
        });
        let cut =
            if bytes.len() > limit { ends.take_while(|&end| end <= limit).last() } else { None };
        let run;
        (run, bytes) = bytes.split_at(cut.unwrap_or(bytes.len()));
        (!run.is_empty()).then_some(run)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_end_between_records_and_leave_nothing_out() {
        let words = [0x9008_1002, 5, 6, 0x78, 0x0008_1001, 0x2002_800a, 1, 2, 0x7000_0000];
        let bytes = words.map(u32::to_ne_bytes).concat();
        assert_eq!(runs(&bytes, 20).map(<[u8]>::len).collect::<Vec<_>>(), [20, 16]);
        assert_eq!(runs(&bytes, 16).map(<[u8]>::len).collect::<Vec<_>>(), [16, 16, 4]);
        assert_eq!(records(&bytes).map(time).collect::<Vec<_>>(), [Some(6 << 32 | 5), None, None]);
    }
}
