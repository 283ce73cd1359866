//! Dumps of physical memory in which a pool's pages lie apart.

use super::{Board, SCHEMA};

const PAGE: usize = 4096;

/// A board whose CPUs have logged different amounts; CPU 0 has overwritten its ring.
fn busy_board(cpus: u32, chunk_bytes: u32, comment_lines: usize) -> Board {
    let comments = (0..comment_lines).map(|line| format!("# line {line} of a long schema\n"));
    let schema = comments.collect::<String>() + SCHEMA;
    let board = Board::new(cpus, &schema, |config| config.geometry.chunk_bytes = chunk_bytes);
    for n in 0..chunk_bytes {
        board.step(if n % 4 == 0 { (n / 4 % cpus) as usize } else { 0 }, 100 + u64::from(n), n);
    }
    board
}

/// Writes the file `dump`, in which page `n` of the pool is page `place(n)`. The others belong to
/// guests, and hold text, zeros or noise.
fn scatter(board: &Board, place: impl Fn(usize) -> usize) {
    let pool = std::fs::read(&board.path).unwrap();
    let pages = (0..pool.len() / PAGE).map(&place).max().unwrap() + 9;
    let guest_byte = |at: usize| match at / PAGE % 3 {
        0 => b"a guest's text\n"[at % 15],
        1 => 0,
        _ => (at.wrapping_mul(2_654_435_761) >> 13) as u8,
    };
    let mut dump: Vec<u8> = (0..pages * PAGE).map(guest_byte).collect();
    for (page, bytes) in pool.chunks(PAGE).enumerate() {
        dump[place(page) * PAGE..][..PAGE].copy_from_slice(bytes);
    }
    board.write("dump", dump);
}

/// The pool has the first `own` of every `all` colours.
fn colouring(own: usize, all: usize) -> impl Fn(usize) -> usize {
    move |page| 5 + page / own * all + page % own
}

#[test]
fn a_coloured_pool_is_read_whole() {
    // The schema, the descriptors and the chunks each take one page or several.
    for (cpus, chunk_bytes, comment_lines) in
        [(4, 4096, 0), (3, 1024, 400), (70, 512, 0), (2, 9984, 130)]
    {
        let board = busy_board(cpus, chunk_bytes, comment_lines);
        let expected = board.run("print --json --marks --strict memory").text();
        for (own, all) in [(1, 4), (3, 8)] {
            scatter(&board, colouring(own, all));
            let outcome = board.run("print --json --marks --strict dump");
            assert!(outcome.stderr.contains("gathered from scattered pages"), "{}", outcome.stderr);
            let text = outcome.text();
            let lines = text.lines().filter(|line| !line.contains("scattered_pool"));
            let difference = lines.zip(expected.lines()).find(|(found, wanted)| found != wanted);
            assert_eq!(text.lines().count(), expected.lines().count() + 1);
            assert_eq!(difference, None, "{cpus} CPUs, {chunk_bytes} bytes, {own} of {all}");
        }
    }
}

#[test]
fn pages_in_any_order_are_read_whole_if_chunks_fit_a_page() {
    let board = busy_board(4, 4096, 400);
    scatter(&board, |page| (page * 37 + 60) % 101);
    assert!(board.events("dump") == board.events("memory"));
}

#[test]
fn pages_that_the_dump_lacks_are_never_none_lost() {
    let board = Board::new(1, SCHEMA, |_| {});
    (0..500).for_each(|n| board.step(0, 100 + u64::from(n), n));
    let mut dump = std::fs::read(&board.path).unwrap();
    dump[2 * PAGE..].fill(0);
    board.write("dump", dump);
    let info = board.run("info --json dump").json();
    assert!(info["events"].as_u64() < Some(200) && info["unsized_losses"] == 1, "{info:#}");
    assert!(!board.run("summary dump").text().contains("none lost"));
}

#[test]
fn a_damaged_pool_takes_no_chunk_from_its_neighbour() {
    let board = Board::new(1, SCHEMA, |_| {});
    (0..500).for_each(|n| board.step(0, 100 + u64::from(n), n));
    let neighbour = std::fs::read(&board.path).unwrap();
    let mut damaged = neighbour.clone();
    damaged[2 * PAGE..3 * PAGE].fill(0);
    board.write("dump", [damaged, neighbour].concat());
    let info = board.run("info --json dump@0").json();
    let [read, lost] = ["events", "lost"].map(|key| info[key].as_u64().unwrap());
    assert!(lost > 50 && read + lost == 500, "{info:#}");
}

#[test]
fn nothing_is_written_to_a_live_pool_in_scattered_pages() {
    let board = busy_board(2, 4096, 0);
    scatter(&board, colouring(1, 4));
    let before = std::fs::read(board.folder.path().join("dump")).unwrap();
    let message = board.run("mask --pool dump --groups none").error();
    assert!(message.contains("scattered pages"), "{message}");
    assert!(std::fs::read(board.folder.path().join("dump")).unwrap() == before);
}
