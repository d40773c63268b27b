//! The SDK's HTTP client, which by itself loads every certificate authority before it does anything else.
//!
//! Here they load on another thread while the SDK sets itself up, and not at all for plain HTTP.

use std::env;

use aws_config::BehaviorVersion;
use aws_sdk_s3::config::ConfigBag;
use aws_smithy_runtime::client::defaults::default_http_client_plugin_v2;
use aws_smithy_runtime_api::client::http::{
    HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpClient, SharedHttpConnector,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_runtime_api::client::runtime_components::{RuntimeComponents, RuntimeComponentsBuilder};
use aws_smithy_runtime_api::client::runtime_plugin::RuntimePlugin;

const PLAIN: &str = "http://";
const ENDPOINT_VARIABLES: [&str; 2] = ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"];
const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];

#[derive(Clone, Debug)]
pub struct Transport {
    usual: SharedHttpClient,
    /// For `http://`. With a proxy there is none, since the way to that may be encrypted.
    plain: Option<SharedHttpClient>,
}

impl Transport {
    pub fn new(behavior: BehaviorVersion) -> Self {
        let plugin = default_http_client_plugin_v2(behavior).expect("the SDK is built with its HTTPS client");
        let usual = plugin.runtime_components(&RuntimeComponentsBuilder::new("transport")).http_client();
        let usual = usual.expect("the plugin provides it");
        let has_proxy = PROXY_VARIABLES.iter().any(|name| env::var_os(name).is_some());
        let plain = (!has_proxy).then(|| aws_smithy_http_client::Builder::new().build_http());
        if !ENDPOINT_VARIABLES.iter().any(|name| env::var(name).is_ok_and(|url| url.starts_with(PLAIN))) {
            // The client loads the authorities when it is asked to check a configuration.
            let (client, nothing) = (usual.clone(), RuntimeComponentsBuilder::new("transport"));
            tokio::task::spawn_blocking(move || client.validate_base_client_config(&nothing, &ConfigBag::base()).ok());
        }
        Self { usual, plain }
    }
}

impl HttpClient for Transport {
    fn http_connector(&self, settings: &HttpConnectorSettings, components: &RuntimeComponents) -> SharedHttpConnector {
        SharedHttpConnector::new(ByScheme(self.clone(), settings.clone(), components.clone()))
    }
}

#[derive(Debug)]
struct ByScheme(Transport, HttpConnectorSettings, RuntimeComponents);

impl HttpConnector for ByScheme {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let Self(Transport { usual, plain }, settings, components) = self;
        let client = plain.as_ref().filter(|_| request.uri().starts_with(PLAIN)).unwrap_or(usual);
        client.http_connector(settings, components).call(request)
    }
}
