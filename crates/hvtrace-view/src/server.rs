//! HTTP on loopback, for one page. It serves no file but those built in.
//!
//! Other users of the machine, and other pages in the browser, can reach the port too. So every
//! address starts with a random token, and the `Host` must be a name of loopback: a name that a
//! stranger's DNS points here is refused.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use subtle::ConstantTimeEq;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{self, Runtime};
use tokio::sync::Semaphore;

use crate::error::{Error, Result};
use crate::{Viewer, routes};

/// Further connections are closed at once.
const MOST_CONNECTIONS: usize = 64;
const LONGEST_REQUEST: usize = 64 << 10;
/// A connection is closed if its next request takes longer than this to arrive.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long to wait after `accept` fails, as it does while no file descriptor is free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);

const HEADERS: [(&str, &str); 5] = [
    ("cache-control", "no-store"),
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];

/// A port on loopback, and the token that opens it.
pub struct Server {
    listener: TcpListener,
    runtime: Runtime,
    port: u16,
    token: Arc<str>,
}

impl Server {
    /// Listens on `port`, or on any free one if that is 0.
    pub fn bind(port: u16) -> Result<Self> {
        Self::listen(port).map_err(|cause| Error::Listen(port, cause))
    }

    fn listen(port: u16) -> io::Result<Self> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(io::Error::other)?;
        let token = format!("{:032x}", u128::from_le_bytes(random)).into();

        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, port)))?;
        Ok(Self { port: listener.local_addr()?.port(), listener, runtime, token })
    }

    /// What to open in a browser.
    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.token)
    }

    /// Answers requests for ever.
    pub fn serve(&self, viewer: &Arc<Viewer>) -> ! {
        let guard = middleware::from_fn_with_state(Arc::clone(&self.token), guard);
        let router = routes::router(Arc::clone(viewer)).layer(guard);
        let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));

        // `axum::serve` can limit neither the connections nor a request's size and time.
        self.runtime.block_on(async {
            loop {
                let Ok((stream, _)) = self.listener.accept().await else {
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                    continue;
                };
                let Ok(place) = Arc::clone(&places).try_acquire_owned() else { continue };
                let router = router.clone();
                tokio::spawn(async move {
                    // A client that has gone needs no answer.
                    let _ = converse(stream, router).await;
                    drop(place);
                });
            }
        })
    }
}

async fn converse(stream: TcpStream, router: Router) -> io::Result<()> {
    stream.set_nodelay(true)?;
    http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(LONGEST_REQUEST)
        .title_case_headers(true)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
        .await
        .map_err(io::Error::other)
}

/// Lets only the page's own requests through, and gives every answer the [`HEADERS`].
async fn guard(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    let response = if !names_loopback(&request) {
        (StatusCode::FORBIDDEN, "Open this page as 127.0.0.1 or localhost.").into_response()
    } else if !has_token(&request, &token) {
        (StatusCode::FORBIDDEN, "Open the whole address that hvtrace view printed.").into_response()
    } else {
        next.run(request).await
    };
    (HEADERS, response).into_response()
}

/// The port is not checked, because a tunnel changes it.
fn names_loopback(request: &Request) -> bool {
    let Some(host) = request.headers().get(header::HOST) else { return false };
    let Ok(authority) = Authority::try_from(host.as_bytes()) else { return false };
    let has_user = authority.as_str().contains('@');
    let names = ["127.0.0.1", "localhost", "[::1]"];
    !has_user && names.iter().any(|name| name.eq_ignore_ascii_case(authority.host()))
}

/// The time that this takes tells nothing of the token.
fn has_token(request: &Request, token: &str) -> bool {
    let parts = request.uri().path().strip_prefix('/').and_then(|path| path.split_once('/'));
    parts.is_some_and(|(given, _)| given.as_bytes().ct_eq(token.as_bytes()).into())
}
