//! The process's one AWS configuration.

use std::time::Duration;

use aws_config::meta::region::RegionProviderChain;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, SdkConfig};
use aws_sdk_s3::config::StalledStreamProtectionConfig;
use tokio::sync::OnceCell;

/// Built at the first call, so that work on folders never looks for credentials.
pub async fn sdk_config() -> &'static SdkConfig {
    static CONFIG: OnceCell<SdkConfig> = OnceCell::const_new();
    CONFIG
        .get_or_init(|| {
            // By default the SDK waits for ever for a server that has accepted the connection.
            let timeouts = TimeoutConfig::builder()
                .connect_timeout(Duration::from_secs(5))
                .read_timeout(Duration::from_secs(60))
                .operation_attempt_timeout(Duration::from_secs(300));
            let stalls = StalledStreamProtectionConfig::enabled().grace_period(Duration::from_secs(30));
            let loader = aws_config::defaults(BehaviorVersion::latest())
                .region(RegionProviderChain::default_provider().or_else("us-east-1"))
                .timeout_config(timeouts.build())
                .stalled_stream_protection(stalls.build());
            Box::pin(loader.load())
        })
        .await
}
