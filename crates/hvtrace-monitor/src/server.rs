//! Serves `/metrics` over HTTP, on a thread of its own.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task;

use crate::error::Error;
use crate::monitor::Monitor;

/// Past this many, a new connection ends the oldest. So slow clients cannot lock Prometheus out.
const MOST_CONNECTIONS: usize = 32;
/// For the request and its answer together.
const CONNECTION_TIME: Duration = Duration::from_secs(60);
/// A listener that is out of descriptors fails at once, over and over.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

const TEXT_FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// A running server. Dropping it ends it.
pub struct Server {
    address: SocketAddr,
    site: Arc<Site>,
    /// The thread ends when the sender is dropped.
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

struct Site {
    monitor: Monitor,
    /// Relaxed everywhere: it guards no other data.
    was_scraped: AtomicBool,
}

impl Server {
    /// Starts listening. Port 0 is any that is free.
    pub fn start(address: SocketAddr, monitor: &Monitor) -> Result<Self, Error> {
        Self::try_start(address, monitor).map_err(|cause| Error::Listen { address, cause })
    }

    fn try_start(address: SocketAddr, monitor: &Monitor) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind(address))?;
        let address = listener.local_addr()?;
        let site = Arc::new(Site { monitor: monitor.clone(), was_scraped: AtomicBool::new(false) });
        runtime.spawn(accept(listener, Arc::clone(&site)));

        let (sender, stopped) = oneshot::channel();
        let thread = thread::Builder::new().name("hvtrace-http".into()).spawn(move || {
            let _ = runtime.block_on(stopped);
        })?;
        Ok(Self { address, site, running: Some((sender, thread)) })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Whether a client has received the metrics.
    pub fn was_scraped(&self) -> bool {
        self.site.was_scraped.load(Ordering::Relaxed)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.running.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

async fn accept(listener: TcpListener, site: Arc<Site>) {
    let mut connections = VecDeque::<task::JoinHandle<_>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() == MOST_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        let connection = serve(stream, Arc::clone(&site));
        connections.push_back(task::spawn(tokio::time::timeout(CONNECTION_TIME, connection)));
    }
}

async fn serve(stream: TcpStream, site: Arc<Site>) {
    // Relaxed: only this task uses it.
    let is_scrape = AtomicBool::new(false);
    let service = service_fn(|request| {
        let response = answer(&request, &site.monitor);
        let has_metrics = request.method() == Method::GET && response.status() == StatusCode::OK;
        is_scrape.store(has_metrics, Ordering::Relaxed);
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let mut http = http1::Builder::new();
    // A client such as `nc` closes its own side as soon as it has asked.
    http.keep_alive(false).half_close(true);
    let served = http.serve_connection(TokioIo::new(stream), service).await;
    if served.is_ok() && is_scrape.load(Ordering::Relaxed) {
        site.was_scraped.store(true, Ordering::Relaxed);
    }
}

fn answer<B>(request: &Request<B>, monitor: &Monitor) -> Response<String> {
    let (status, body) = match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/metrics") => (StatusCode::OK, monitor.metrics()),
        (_, "/metrics") => (StatusCode::METHOD_NOT_ALLOWED, "Use GET.\n".into()),
        _ => (StatusCode::NOT_FOUND, "hvtrace's metrics are at /metrics.\n".into()),
    };
    let response = Response::builder().status(status).header(CONTENT_TYPE, TEXT_FORMAT).body(body);
    response.expect("the status and the header are valid")
}
