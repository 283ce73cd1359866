//! traceprinter's text. The 8.0 lines have the form of public listings by QNX's own tool.

use hvtrace_formats::qnx::Listing;

use super::builder::Arg::{Double, Text, Word};
use super::builder::{Kev, READY, RUNNING, id, words};
use super::open;

const T: u64 = 0x12_0000_0abc;

/// The lines after the first buffer's own events.
fn list(kev: &mut Kev, listing: &Listing) -> Vec<String> {
    let mut text = Vec::new();
    listing.write(&open(&kev.finish()), &mut text).unwrap();
    let text = String::from_utf8(text).unwrap();
    let lines = text.lines().skip_while(|line| !line.contains("KERNEL EVENTS")).skip(3);
    lines.map(|line| line.replacen("t:0x1200000abc CPU:00 ", "", 1)).collect()
}

#[test]
fn release_8() {
    let mut kev = Kev::new(8, 1);
    kev.event(0, T, RUNNING, &words([9, 1, 10, 2])).event(0, T, id(3, 7), &words([0x8001_0000]));
    kev.event(0, T, id(2, 52 + 512), &[Word(4), Double(2)]).event(0, T, id(2, 52 + 128), &[]);
    kev.event(
        0,
        T,
        id(2, 15 + 512),
        &[Word(15), Double(1), Double(48), Text("ok"), Text("\x01......")],
    );
    kev.event(0, T, id(2, 77 + 128), &words([u32::MAX, 16])).event(0, T, id(2, 83 + 128), &[]);
    kev.event(0, T, id(5, 18), &words([9, 0, 1, 0x11])).event(0, T, id(5, 16 + 512), &words([1]));
    kev.event(0, T, id(5, 29), &words([9, 2, 4, u32::MAX, 0x1000_0008, 254]));
    kev.event(0, T, id(6, 100), &[Text("bbbbbbb")]).event(
        0,
        T,
        id(6, 100),
        &words([0x6262_6262; 2]),
    );
    kev.event(0, T, id(4, 320), &[Word(9), Word(1), Text("a\x1b[2J\nb")]);
    let expected = [
        "",
        "THREAD          :THRUNNING          pid:9 tid:1 priority:10 policy:2",
        "INTERRUPT       :INT_DELIVER       intr_id:0x80010000(2147549184)",
        "KER_CALL        :THREAD_CTL/52     ",
        "                       cmd:0x00000004",
        "                    data_p:0x0000000000000002",
        "KER_EXIT        :THREAD_CTL/52      ret_val:0x00000000 empty:0x00000000",
        "KER_CALL        :MSG_REPLYV/15     ",
        "                     rcvid:0x0000000f",
        "                    sparts:1",
        "                    status:0x0000000000000030",
        "                   smsg[0]:\"ok\" (0x01006b6f 0x2e2e2e2e 0x00002e2e)",
        "KER_EXIT        :SYNC_RWLOCK/77     ret_val:-1, errno:16",
        "KER_EXIT        :SYNC_CONDVAR_SIG/83 ret_val:0 empty:0x00000000",
        "SYSTEM          :TIMER              pid:9 tid:0 timer_id:1 flags:0x00000011 ACTIVE TARGET_PROCESS",
        "SYSTEM          :IPI_64             ipicmd = 0x000001,  RESCHED",
        "SYSTEM          :IST_ATTACH        pid:9 tid:2 intr_id:0x4(4) flags:0x10000008 EVENT ist_prio:254",
        "USREVENT        :EVENT:100          STR:\"bbbbbbb\", d0:0x62626262 d1:0x00626262",
        "USREVENT        :EVENT:100         , d0:0x62626262 d1:0x62626262",
        "PROCESS         :PROCTHREAD_NAME   ",
        "                       pid:9",
        "                       tid:1",
        "                      name:a\\u{1b}[2J\\nb",
        "CONTROL         :BUFFER_END         cookie1 = e6e6e6e6, cookie2 = e6e6e6e6",
        "",
    ];
    assert_eq!(list(&mut kev, &Listing::default()), expected);
}

#[test]
fn release_6_on_one_line() {
    let mut kev = Kev::new(6, 1);
    kev.event(0, T, READY, &words([9, 1])).event(0, T, id(3, 1), &words([68, 0x1000]));
    kev.event(0, T, id(3, 4), &words([18, 4, 0x4000_0005, 0, 0x15_0002]));
    kev.event(0, T, id(2, 11), &words([3, 0x41])).event(
        0,
        T,
        id(4, 192),
        &[Word(1), Word(9), Text("bin/sh")],
    );
    kev.event(0, T, id(6, 3), &[Text("a longer string")]).event(0, T, id(6, 0), &words([0, 1]));
    let expected = [
        "THREAD  :THREADY       pid:9 tid:1 ",
        "INT_ENTR:0x00000044 (68)       IP:0x00001000",
        "INT_HANDLER_EXIT:0x00000012 (18) SIGEVENT:PULSE 0x40000005:21 0x2:0",
        "KER_CALL:MSG_SENDV/11 coid:0x00000003 msg:\"A\" (0x00000041)",
        "PROCESS :PROCCREATE_NAME ppid:1 pid:9 name:bin/sh",
        "USREVENT:EVENT:3 STR:\"a longer string\"",
        "USREVENT:EVENT:0, d0:0x00000000 d1:0x00000001",
    ];
    let listing = Listing { one_line: true, ..Listing::default() };
    assert_eq!(
        list(&mut kev, &listing),
        expected.map(|line| format!("t:0x00000abc CPU:00 {line}"))
    );
}

#[test]
fn a_prefix_raw_words_and_losses() {
    let mut kev = Kev::new(7, 2);
    kev.event(1, T, id(4, 24), &words([9, 1]))
        .write_buffer(1)
        .event(1, T + 5, READY, &[])
        .take_buffer(1);
    kev.event(1, T + 42_000, id(4, 25), &words([9, 1]));
    let prefix = Some("%03e %4t%% %-2C|%c %Z.%z".parse().unwrap());
    let lines = list(&mut kev, &Listing { prefix, raw_words: true, one_line: true });
    assert_eq!(
        lines[1],
        "002    0% 1 |1200000abc THREAD.THCREATE pid:9 tid:1 words:(0x00000009 0x00000001)"
    );
    assert_eq!(lines[2], "TRACEPARSER: CPU:01 lost some events");
    assert!(lines[6].starts_with("005   42% "), "{lines:?}");
}
