//! What the fuzzer calls: requests without a socket, and index files without a cache.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use axum::body::Body;
use axum::http::Request;
use hvtrace_model::Trace;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;

use crate::index::Index;
use crate::{Viewer, routes};

/// Answers a request for each line of `bytes`, which is an address without its token.
pub fn answer(viewer: &Arc<Viewer>, bytes: &[u8]) {
    let service = TowerToHyperService::new(routes::router(Arc::clone(viewer)));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    for address in bytes.split(|&byte| byte == b'\n') {
        if let Ok(request) = Request::get([b"/token", address].concat()).body(Body::empty()) {
            _ = runtime.block_on(service.call(request));
        }
    }
}

/// Indexes a trace and draws it. Returns the index's file.
pub fn index(trace: &Trace) -> Vec<u8> {
    let file = scratch_file();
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
    let file = scratch_file();
    file.write_all_at(bytes, 0).unwrap();
    Index::load(file).iter().for_each(draw);
}

fn scratch_file() -> File {
    tempfile::tempfile().unwrap()
}

fn draw(index: &Index) {
    let duration = index.layout.duration;
    let overview = (64 - duration.leading_zeros()).saturating_sub(4);
    for layer in 0..index.layout.layers.len() {
        _ = index.slice(layer, &(0..duration), overview);
        _ = index.slice(layer, &(duration / 2..duration / 2 + 16), 0);
    }
}
