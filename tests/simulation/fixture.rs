//! Five fresh locations on any back end, and short ways to fill and read them.

use std::io;
use std::sync::Arc;

use aws::S3;
use engine::Files;
use futures::TryStreamExt;
use pipeline::Pipeline;
use pipeline::config::{Config, Overrides};
use pipeline::platform::Connector;
use pipeline::store::{Condition, Location, Metadata, Object, Store, Stores};
use serde_json::Value;
use support::{Aws, Azurite};
use tempfile::TempDir;

/// Declares each `async fn(Site)` as one test for each back end.
macro_rules! on_every_back_end {
    ($($test:ident),+ $(,)?) => {
        $crate::fixture::on!(memory: $($test),+);
        $crate::fixture::on!(folder: $($test),+);
        $crate::fixture::on!(#[ignore = "needs moto"] moto: $($test),+);
        $crate::fixture::on!(#[ignore = "needs SeaweedFS"] seaweedfs: $($test),+);
        $crate::fixture::on!(#[ignore = "needs Azurite"] azurite: $($test),+);
    };
}

macro_rules! on {
    (@one [$($ignore:meta)?] $back_end:ident $test:ident) => {
        #[tokio::test(flavor = "multi_thread")]
        $(#[$ignore])?
        async fn $test() {
            super::$test($crate::fixture::Site::$back_end().await).await;
        }
    };
    (#[$ignore:meta] $back_end:ident: $($test:ident),+) => {
        mod $back_end { $($crate::fixture::on!(@one [$ignore] $back_end $test);)+ }
    };
    ($back_end:ident: $($test:ident),+) => {
        mod $back_end { $($crate::fixture::on!(@one [] $back_end $test);)+ }
    };
}

pub(crate) use {on, on_every_back_end};

pub struct Site {
    pub stores: Stores,
    pub folder: Option<TempDir>,
    /// The server, and the bucket that holds all five locations.
    pub server: Option<(Aws, String)>,
    /// moto ignores conditions on multipart uploads.
    pub honours_all_conditions: bool,
}

impl Site {
    pub async fn memory() -> Self {
        Self { stores: Stores::in_memory(), folder: None, server: None, honours_all_conditions: true }
    }

    pub async fn folder() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let stores = pipeline::Platform::default()
            .open_stores(Stores::NAMES.map(|name| Location::Folder(folder.path().join(name))))
            .unwrap();
        Self { stores, folder: Some(folder), server: None, honours_all_conditions: true }
    }

    pub async fn moto() -> Self {
        Self { honours_all_conditions: false, ..Self::on(Aws::moto().await).await }
    }

    pub async fn seaweedfs() -> Self {
        Self::on(Aws::seaweedfs().await).await
    }

    /// Empty uploads count as finished, as they do elsewhere. tests/azure has the rule by which they wait.
    pub async fn azurite() -> Self {
        let azurite = Azurite::new().await;
        let no_wait = ("SILVERSMITH_UNFINISHED_SECONDS".to_owned(), "0".to_owned());
        let containers = azure::Containers::new(azurite.environment().into_iter().chain([no_wait]).collect());
        let open = |name| containers.open(&Location::parse(&azurite.url(name)).unwrap()).unwrap();
        Self { stores: Stores::NAMES.map(open).into(), folder: None, server: None, honours_all_conditions: true }
    }

    async fn on(aws: Aws) -> Self {
        let bucket = aws.bucket("store").await;
        let open = |name| Arc::new(S3::with_client(aws.s3.clone(), &bucket, &format!("{name}/"))) as Arc<dyn Store>;
        let stores = Stores::NAMES.map(open).into();
        Self { stores, folder: None, server: Some((aws, bucket)), honours_all_conditions: true }
    }

    pub fn pipeline(&self, toml: &str) -> Pipeline {
        self.pipeline_with_schema(toml, "{}")
    }

    pub fn pipeline_with_schema(&self, toml: &str, schema: &str) -> Pipeline {
        Pipeline::new(config_with_schema(toml, schema), self.stores.clone(), pipeline::Platform::default()).unwrap()
    }

    pub async fn upload(&self, key: &str, content: impl AsRef<[u8]>) {
        put(&self.stores.raw, key, content).await;
    }

    pub async fn report(&self, name: &str) -> Value {
        serde_json::from_str(&text(&self.stores.error, &format!("{name}.error.json")).await.unwrap()).unwrap()
    }

    /// The contents under `state/replaced/`, sorted.
    pub async fn replaced(&self) -> Vec<String> {
        let mut contents = Vec::new();
        for object in list(&self.stores.state, "replaced/").await {
            contents.extend(text(&self.stores.state, &object.key).await);
        }
        contents.sort();
        contents
    }
}

/// Every file that the configuration names holds `schema`.
pub fn config_with_schema(toml: &str, schema: &str) -> Arc<Config> {
    struct Only<'a>(&'a str);
    impl Files for Only<'_> {
        fn read(&self, _: &str) -> io::Result<Vec<u8>> {
            Ok(self.0.into())
        }
    }
    Arc::new(Config::parse("silversmith.toml", toml.as_bytes(), &Overrides::default(), &Only(schema)).unwrap())
}

pub async fn put(store: &Arc<dyn Store>, key: &str, content: impl AsRef<[u8]>) -> Object {
    store.put(key, content.as_ref().to_vec().into(), Metadata::new(), Condition::Any).await.unwrap();
    store.head(key).await.unwrap().unwrap()
}

pub async fn text(store: &Arc<dyn Store>, key: &str) -> Option<String> {
    store.get(key).await.unwrap().map(|(_, bytes)| String::from_utf8(bytes.into()).unwrap())
}

pub async fn list(store: &Arc<dyn Store>, prefix: &str) -> Vec<Object> {
    store.list(prefix).try_collect().await.unwrap()
}

pub async fn keys(store: &Arc<dyn Store>) -> Vec<String> {
    list(store, "").await.into_iter().map(|object| object.key).collect()
}

/// JSON Lines of at least `bytes`, in which no two lines are equal. Long strings keep it quick to parse.
pub fn lines(bytes: usize, mark: &str) -> String {
    let padding = "x".repeat(2_000);
    (0..bytes / 2_000 + 1).map(|number| format!("{{\"id\":\"{mark}{number}\",\"pad\":\"{padding}\"}}\n")).collect()
}
