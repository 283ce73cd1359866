//! What the page can ask, and at which address.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use hvtrace_session::Watch;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::{Viewer, page};

/// Every address starts with a token, which the server checks.
pub fn router(viewer: Arc<Viewer>) -> Router {
    Router::new()
        .route("/{token}/", file("text/html; charset=utf-8", page::HTML))
        .route("/{token}/viewer.js", file("text/javascript; charset=utf-8", page::SCRIPT))
        .route("/{token}/viewer.css", file("text/css; charset=utf-8", page::STYLE))
        .route("/{token}/progress", get(progress))
        .route("/{token}/layout", get(layout))
        .route("/{token}/overview", get(overview))
        .route("/{token}/slices", question(Viewer::slices))
        .route("/{token}/heat", question(Viewer::heat))
        .route("/{token}/gaps", question(Viewer::gaps))
        .route("/{token}/events", question(Viewer::events))
        .route("/{token}/statistics", question(Viewer::statistics))
        .route("/{token}/profile", question(Viewer::profile))
        .route("/{token}/boot", question(Viewer::boot))
        .route("/{token}/explain", question(Viewer::explain))
        .fallback(async || Error::NotFound)
        .with_state(viewer)
}

fn file(media_type: &'static str, text: &'static str) -> MethodRouter<Arc<Viewer>> {
    get(async move || ([(CONTENT_TYPE, media_type)], text))
}

async fn progress(State(viewer): State<Arc<Viewer>>) -> Result<JsonText> {
    JsonText::of(&viewer.progress())
}

async fn layout(State(viewer): State<Arc<Viewer>>) -> Result<JsonText> {
    in_background(move |_| JsonText::of(&viewer.index()?.layout)).await
}

async fn overview(State(viewer): State<Arc<Viewer>>) -> Result<JsonText> {
    in_background(move |_| viewer.overview().cloned().map(JsonText)).await
}

/// A route that gives its parameters to `answer`, and sends the result as JSON.
fn question<P, A>(answer: fn(&Viewer, P, &Watch) -> Result<A>) -> MethodRouter<Arc<Viewer>>
where
    P: DeserializeOwned + Send + 'static,
    A: Serialize + 'static,
{
    get(move |State(viewer): State<Arc<Viewer>>, Query(parameters): Query<P>| {
        in_background(move |watch| JsonText::of(&answer(&viewer, parameters, watch)?))
    })
}

/// Runs `work` on a thread of its own, because it may wait for the index or read the whole trace.
///
/// A browser closes the connection of a request that it no longer wants. That drops this future,
/// which cancels the [`Watch`].
async fn in_background(
    work: impl FnOnce(&Watch) -> Result<JsonText> + Send + 'static,
) -> Result<JsonText> {
    let watch = Watch::default();
    let _waiting = watch.cancel_on_drop();
    let outcome = tokio::task::spawn_blocking(move || work(&watch)).await;
    outcome.map_err(|cause| Error::Unavailable(cause.to_string()))?
}

/// JSON that is already written, so that the server's one thread only has to send it.
struct JsonText(Vec<u8>);

impl JsonText {
    fn of(value: &impl Serialize) -> Result<Self> {
        Ok(Self(serde_json::to_vec(value)?))
    }
}

impl IntoResponse for JsonText {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, "application/json")], self.0).into_response()
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::Changed(_) => StatusCode::CONFLICT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, self.to_string()).into_response()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn work_is_cancelled_once_its_request_is_dropped() {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let (started, has_started) = tokio::sync::oneshot::channel();
        let (finish, may_finish) = mpsc::channel::<()>();
        runtime.block_on(async {
            let request = tokio::spawn(in_background(move |watch| {
                assert!(started.send(watch.clone()).is_ok());
                let _ = may_finish.recv();
                JsonText::of(&())
            }));
            let watch = has_started.await.unwrap();
            assert!(!watch.is_cancelled());
            request.abort();
            assert!(request.await.is_err());
            assert!(watch.is_cancelled());
        });
        drop(finish);
    }
}
