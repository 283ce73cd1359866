//! A request that begins on one thread and ends on another, as a future's does:
//!
//! ```sh
//! hvtrace record -o worker.hvt -- target/debug/examples/worker
//! ```

use std::time::Duration;
use std::{io, thread};

use tracing::{debug_span, info_span, warn};
use tracing_subscriber::{filter::LevelFilter, prelude::*};

fn main() -> io::Result<()> {
    let (layer, _session) = hvtrace_tracing::start("worker")?;
    tracing_subscriber::registry().with(layer.gate(LevelFilter::OFF)).init();

    let request = info_span!("request", sector = 8);
    request.in_scope(|| debug_span!("parse").in_scope(|| thread::sleep(Duration::from_millis(1))));
    let disk = thread::Builder::new().name("disk".into()).spawn(move || {
        let _entered = request.enter();
        thread::sleep(Duration::from_millis(5));
        warn!(retries = 2, "the disk is slow");
    })?;
    disk.join().map_err(|_| io::Error::other("the disk's thread panicked"))
}
