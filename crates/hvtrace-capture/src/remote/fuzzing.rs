//! What the fuzzer calls: both sides' parsers, with no agent and no live source behind them.

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::Key;
use super::link::{Link, Received};
use super::protocol::{Reply, Request};
use super::wire::{MAX_PAYLOAD, Wire, frame};
use crate::{Filter, Plan, Provider};

/// It fits a socket's buffer, so that one thread can write it all and then read it.
const MOST_BYTES: usize = 100_000;

/// Reads a session. The bits of the first byte choose the side, a shared line and a key. Of the
/// lines after it, one that starts with a kind's digit becomes a frame; others are sent as they are.
pub fn converse(script: &[u8]) {
    let Some((&choice, script)) = script.split_first() else { return };
    let mut sent = Vec::new();
    for line in script.split(|&byte| byte == b'\n') {
        match line {
            [kind @ b'1'..=b'4', payload @ ..] if payload.len() <= MAX_PAYLOAD => {
                frame(kind - b'0', payload, &mut sent);
            }
            _ => sent.extend(line),
        }
    }
    let (mut near, far) = UnixStream::pair().unwrap();
    near.write_all(&sent[..sent.len().min(MOST_BYTES)]).unwrap();
    near.shutdown(Shutdown::Write).unwrap();

    let patience = Duration::from_secs(60);
    let mut link = Link::new(Wire::duplex(far, patience).unwrap());
    link.wire.skips_noise = choice & 2 != 0;
    if link.accept((choice & 4 != 0).then_some(&Key([7; 32])), patience).is_err() {
        return;
    }
    let mut providers = Vec::new();
    loop {
        // Requests and replies take turns, so that a filter meets the providers of a reply.
        if choice & 1 != 0 {
            match link.receive(patience) {
                Ok(Received::Message(Reply::Providers(listed))) => providers = listed,
                Ok(_) => {}
                Err(_) => return,
            }
        }
        match link.receive(patience) {
            Ok(Received::Message(Request::List { filter, .. })) => apply(&filter, &providers),
            Ok(Received::Message(Request::Record { plan, .. })) => weigh(&plan, &providers),
            Ok(_) => {}
            Err(_) => return,
        }
    }
}

/// Works out all that a plan decides before a source is opened.
pub fn weigh(plan: &Plan, providers: &[Provider]) {
    if plan.check().is_ok() {
        assert!(plan.buffer_bytes() <= 1 << 30 && !plan.flush_period().is_zero());
        apply(&plan.filter, providers);
    }
}

fn apply(filter: &Filter, providers: &[Provider]) {
    _ = filter.check(providers);
    _ = filter.tasks(&hvtrace::Tasks::new(&[]).unwrap(), &[]);
    for provider in providers {
        filter.mask(provider);
        provider.events.iter().for_each(|event| _ = filter.enables(event));
    }
}
