//! The loop of a custom handler: an HTTP server on loopback, which the Functions host calls for each invocation.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use engine::STACK_BYTES;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use pipeline::config_source::{self, Reloader};
use pipeline::store::BoxError;
use pipeline::{Deadline, Pipeline, Platform, describe, logging};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Handle};

use crate::metrics::LogMetrics;
use crate::{Containers, Settings};

/// `functionTimeout` in host.json. The host sends no deadline, and restarts the process when a call takes longer.
pub const FUNCTION_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// A queue message has at most 64 KB.
const LARGEST_CALL: usize = 4 << 20;

/// One invocation.
pub struct Call {
    /// The name of the folder that holds its function.json.
    pub function: String,
    pub invocation: Value,
    pub deadline: Deadline,
    /// An invalid configuration fails each call instead of the start, so that the first good upload takes effect.
    pub pipeline: Result<Pipeline, config_source::Error>,
}

/// Answers calls with `handler`, many at once, until the host ends the process. `handler` gives the output bindings.
pub fn serve(handler: impl AsyncFn(Call) -> Result<Value, BoxError> + Send + Sync + 'static) -> ExitCode {
    logging::start("SILVERSMITH_LOG_LEVEL", &[]);
    let Some(port) = std::env::var("FUNCTIONS_CUSTOMHANDLER_PORT").ok().and_then(|port| port.parse().ok()) else {
        tracing::error!("this program runs under the Azure Functions host; elsewhere, use `silversmith invoke`");
        return ExitCode::from(2);
    };
    let runtime = Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build();
    let Err(error) = runtime.and_then(|runtime| runtime.block_on(listen(port, handler)));
    tracing::error!(%error, "the handler stopped");
    ExitCode::FAILURE
}

async fn listen(
    port: u16,
    handler: impl AsyncFn(Call) -> Result<Value, BoxError> + Send + Sync + 'static,
) -> std::io::Result<Infallible> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    let platform = Platform {
        connectors: vec![Arc::new(Containers::new(Settings::from_environment()))],
        metrics: Some(Arc::new(LogMetrics)),
        ..Platform::default()
    };
    let shared = Arc::new((Reloader::start(platform), handler));
    loop {
        let (connection, shared) = (listener.accept().await?.0, Arc::clone(&shared));
        let service = service_fn(move |request| {
            let (shared, runtime) = (Arc::clone(&shared), Handle::current());
            // On a thread of its own, a call may block or panic without holding up the others.
            tokio::task::spawn_blocking(move || runtime.block_on(respond(request, &shared.0, &shared.1)))
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(connection), service));
    }
}

async fn respond(
    request: Request<Incoming>,
    reloader: &Reloader,
    handler: &impl AsyncFn(Call) -> Result<Value, BoxError>,
) -> Response<Full<Bytes>> {
    // The host asks for / until the handler listens.
    if request.method() != Method::POST {
        return reply(StatusCode::OK, &json!({}));
    }
    let deadline = Deadline::with_margin(FUNCTION_TIMEOUT);
    let function = request.uri().path().trim_start_matches('/').to_owned();
    let id = request.headers().get("x-azure-functions-invocationid").and_then(|id| id.to_str().ok());
    let _span = tracing::error_span!("invocation", function, id).entered();
    let outputs = async {
        let body = Limited::new(request.into_body(), LARGEST_CALL).collect().await?.to_bytes();
        let invocation = serde_json::from_slice(&body)?;
        handler(Call { function, invocation, deadline, pipeline: reloader.current().await }).await
    };
    match outputs.await {
        Ok(outputs) => reply(StatusCode::OK, &json!({ "Outputs": outputs, "Logs": [], "ReturnValue": null })),
        Err(error) => {
            let error = describe(&*error);
            tracing::error!(error, "the invocation failed");
            reply(StatusCode::INTERNAL_SERVER_ERROR, &json!({ "error": error }))
        }
    }
}

fn reply(status: StatusCode, body: &Value) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(body.to_string()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
