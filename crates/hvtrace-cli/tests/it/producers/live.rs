//! Recording a board: through its memory, and through its line.

use std::io::{Read, Write};
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Board, CREATE, ENTER, LEAVE, SCHEMA};

/// VM 2 entered CPU 1 long ago and never exits. VM 1, on CPU 0, goes on while `record` runs.
fn record_from_now(prepare: impl FnOnce(&mut Board)) -> Board {
    let mut board = Board::new(2, SCHEMA, |_| {});
    board.cpus[1].write(CREATE, || 110, [2], [b"quiet"]);
    board.log(1, 120, ENTER, 2);
    prepare(&mut board);
    board.log(0, 5_000_000, ENTER, 1);

    let mut recorder = crate::support::command();
    recorder
        .current_dir(&board.folder)
        .args("record --pool memory --from-now -o out.hvt".split(' '));
    let mut recorder = recorder.spawn().unwrap();
    // The file names the source once the recorder has attached and flushed.
    let has_attached = || {
        let bytes = std::fs::read(board.folder.path().join("out.hvt")).unwrap_or_default();
        !bytes.is_empty() && board.run("print out.hvt").stdout.contains("enter")
    };
    let started = Instant::now();
    while !has_attached() {
        assert!(started.elapsed() < Duration::from_secs(120), "the recorder stores nothing");
        std::thread::sleep(Duration::from_millis(50));
    }
    board.log(0, 5_001_000, LEAVE, 1);
    board.pool.close();
    assert!(recorder.wait().unwrap().success());
    board
}

#[test]
fn a_recording_starts_with_each_cpus_last_state_and_names() {
    let board = record_from_now(|_| {});
    let summary = board.run("summary --json out.hvt").json();
    let cpus = &summary["cpus"];
    assert_eq!(
        json!([cpus[0]["guest"], cpus[1]["guest"], cpus[1]["unknown"]]),
        json!([1000, 1000, 0])
    );
    let text = board.run("summary out.hvt").text();
    assert!(text.contains("quiet (VM 2)") && text.contains("none lost"), "{text}");
}

#[test]
fn a_state_from_before_its_events_were_masked_is_not_trusted() {
    let board = record_from_now(|board| {
        board.pool.set_mask(0, 200);
        board.pool.set_mask(u64::MAX, 300);
    });
    assert_eq!(board.run("summary --json out.hvt").json()["cpus"][1]["guest"], 0);
}

#[test]
fn eventlib_dump_works_on_plain_pools() {
    let board = Board::new(2, SCHEMA, |_| {});
    (0..10).for_each(|n| board.step(n as usize % 2, 200, n));
    assert_eq!(board.run("eventlib_dump --pool memory -L").text(), "board 0\n");
    assert_eq!(board.run("eventlib_dump --pool memory -s 0x2 -g").text(), "0x2\n");
    assert_eq!(board.pool.switches().mask(), 2);
    board.run("eventlib_dump --pool memory -m 0 -o events.bin").text();
    assert_eq!(board.events("events.bin").len(), 10);
}

/// What the Cortex-M3 of `examples/boards` sent.
fn saved_line() -> Vec<u8> {
    let packed = include_bytes!("../../../../../samples/pool/stream-1.zst");
    let mut line = Vec::new();
    ruzstd::decoding::StreamingDecoder::new(&packed[..]).unwrap().read_to_end(&mut line).unwrap();
    line
}

#[test]
fn a_stream_is_recorded_from_a_socket_until_its_pool_is_closed() {
    let board = Board::new(1, SCHEMA, |_| {});
    let listener = UnixListener::bind(board.folder.path().join("uart")).unwrap();
    let sender = std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        socket.write_all(&saved_line()).unwrap();
        socket
    });
    board.run("record --stream uart -o out.hvt").text();
    drop(sender.join().unwrap());

    board.write("line", saved_line());
    assert!(board.events("out.hvt") == board.events("line"));
    let info = board.run("info --json --strict out.hvt").json();
    assert_eq!(info["events"].as_u64().unwrap() + info["lost"].as_u64().unwrap(), 3002);
}

#[test]
fn a_line_without_frames_asks_about_the_baud_rate() {
    let board = Board::new(1, SCHEMA, |_| {});
    board.write("line", saved_line().iter().map(|byte| byte >> 1).collect::<Vec<_>>());
    let outcome = board.run("record --stream line -o out.hvt");
    assert!(outcome.stderr.contains("is the baud rate right?"), "{}", outcome.stderr);
    let message = board.run("record --stream line --groups none -o other.hvt").error();
    assert!(message.contains("only its producer can change"), "{message}");
}
