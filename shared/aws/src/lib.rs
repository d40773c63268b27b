//! silversmith on AWS: S3 as a store, Secrets Manager, the ingest queue, events, metrics and the Lambda loop.

pub mod events;
mod metrics;
mod notification;
mod queue;
mod s3;
mod sdk;
mod secrets;
mod serve;

use std::sync::Arc;

use pipeline::Platform;

pub use queue::ingest_queue;
pub use s3::S3;
pub use sdk::sdk_config;
pub use serve::serve;

/// S3 and Secrets Manager. No client is built before one is used.
pub fn platform() -> Platform {
    Platform {
        connectors: vec![Arc::new(s3::Buckets { gets_events: false })],
        secrets: Some(Arc::new(secrets::SecretsManager)),
        metrics: None,
    }
}
