//! What the fuzzer calls: requests without a socket, and index files without a cache.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use hvtrace_model::Trace;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::Viewer;
use crate::index::Index;
use crate::pass::Wanted;
use crate::query::Query;
use crate::server::{is_loopback, read_request};

/// Answers the HTTP requests in `bytes`, whose addresses have no token.
pub fn answer(viewer: &Viewer, mut bytes: &[u8]) {
    let (mut unread, wanted): (_, Wanted) = (Vec::new(), Arc::new(|| true));
    while let Ok(Some(request)) = read_request(&mut bytes, &mut unread) {
        is_loopback(&request.host);
        let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
        viewer.route(path.trim_start_matches('/'), &Query::parse(query), &wanted);
    }
}

/// Indexes a trace and draws it. Returns the index's file.
pub fn index(trace: &Trace) -> Vec<u8> {
    let file = in_memory();
    let index = Index::build(trace, file.try_clone().unwrap()).unwrap();
    draw(&index);
    index.save().unwrap();
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    assert!(Index::load(file).is_some(), "an index does not load as it was saved");
    bytes
}

/// Loads and draws an index's file, after correcting its checksum.
pub fn load(bytes: &mut [u8]) {
    if let Some((body, trailer)) = bytes.split_last_chunk_mut::<24>() {
        let leaves_at = u64::from_le_bytes(trailer.as_chunks().0[0]) as usize;
        let checksum = crc32fast::hash(body.get(leaves_at..).unwrap_or_default());
        trailer[16..].copy_from_slice(&u64::from(checksum).to_le_bytes());
    }
    let file = in_memory();
    file.write_all_at(bytes, 0).unwrap();
    Index::load(file).iter().for_each(draw);
}

fn in_memory() -> File {
    memfd_create("index", MemfdFlags::CLOEXEC).unwrap().into()
}

fn draw(index: &Index) {
    let duration = index.layout.duration;
    let overview = (64 - duration.leading_zeros()).saturating_sub(4);
    for layer in 0..index.layout.layers.len() {
        _ = index.slice(layer, &(0..duration), overview);
        _ = index.slice(layer, &(duration / 2..duration / 2 + 16), 0);
    }
}
