//! A container of its own on Azurite, reached with an account SAS and without the product's code.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, Method, Response};
use serde_json::{Value, json};

pub struct Azurite {
    pub account: String,
    pub container: String,
    pub endpoint: String,
    /// For this container alone.
    pub sas: String,
    account_sas: String,
    http: Client,
}

impl Azurite {
    pub async fn new() -> Self {
        let connection = crate::services::azurite();
        let field = |name: &str| connection.split(';').find_map(|pair| pair.strip_prefix(name)).unwrap().to_owned();
        let (account, expiry, version) = (field("AccountName="), "2999-01-01T00:00:00Z", "2020-12-06");
        let mac = Hmac::<sha2::Sha256>::new_from_slice(&BASE64_STANDARD.decode(field("AccountKey=")).unwrap()).unwrap();
        let signed = |query: &str, text: String| {
            let signature = BASE64_STANDARD.encode(mac.clone().chain_update(text).finalize().into_bytes());
            format!("sv={version}&se={expiry}&{query}&sig={}", utf8_percent_encode(&signature, NON_ALPHANUMERIC))
        };
        let container = crate::unique("test");
        let for_container =
            format!("racwdl\n\n{expiry}\n/blob/{account}/{container}\n\n\n\n{version}\nc\n\n\n\n\n\n\n");
        let for_account = format!("{account}\nrwdlac\nb\nsco\n\n{expiry}\n\n\n{version}\n\n");
        let azurite = Self {
            account,
            container,
            endpoint: field("BlobEndpoint="),
            sas: signed("sr=c&sp=racwdl", for_container),
            account_sas: signed("ss=b&srt=sco&sp=rwdlac", for_account),
            http: Client::builder().no_proxy().no_gzip().build().unwrap(),
        };
        azurite.send(Method::PUT, "", "restype=container", &[], Vec::new()).await.error_for_status().unwrap();
        azurite
    }

    /// Azurite slows down with every blob that it holds, so a test that made thousands removes them.
    pub async fn remove(self) {
        self.send(Method::DELETE, "", "restype=container", &[], Vec::new()).await.error_for_status().unwrap();
    }

    /// The account's key, and each location as a prefix in the container.
    pub fn environment(&self) -> Vec<(String, String)> {
        let location = |name: &str| (format!("SILVERSMITH_{}", name.to_uppercase()), self.url(name));
        let key = ("AZURE_STORAGE_CONNECTION_STRING".to_owned(), crate::services::azurite());
        pipeline::store::Stores::NAMES.into_iter().map(location).chain([key]).collect()
    }

    pub fn url(&self, name: &str) -> String {
        format!("az://{}/{name}", self.container)
    }

    /// What Event Grid puts on a queue for a new blob.
    pub fn event(&self, name: &str) -> Value {
        json!({
            "topic": format!("/subscriptions/0/resourceGroups/g/providers/Microsoft.Storage/storageAccounts/{}", self.account),
            "subject": format!("/blobServices/default/containers/{}/blobs/{name}", self.container),
            "eventType": "Microsoft.Storage.BlobCreated",
            "data": { "api": "PutBlob" },
        })
    }

    pub async fn put(&self, name: &str, content: impl Into<Vec<u8>>) {
        self.put_with(name, "", &[("x-ms-blob-type", "BlockBlob")], content).await;
    }

    /// Any of the many operations that are a PUT.
    pub async fn put_with(&self, name: &str, query: &str, headers: &[(&str, &str)], content: impl Into<Vec<u8>>) {
        self.send(Method::PUT, name, query, headers, content.into()).await.error_for_status().unwrap();
    }

    pub async fn text(&self, name: &str) -> String {
        self.get(name, "").await
    }

    /// Any of the many operations that are a GET.
    pub async fn get(&self, name: &str, query: &str) -> String {
        self.send(Method::GET, name, query, &[], Vec::new()).await.error_for_status().unwrap().text().await.unwrap()
    }

    /// The names under `prefix`, which must not need escaping in XML.
    pub async fn names(&self, prefix: &str) -> Vec<String> {
        let between = |text: &str, start, end| -> Vec<String> {
            text.split(start).skip(1).map(|rest: &str| rest.split(end).next().unwrap().to_owned()).collect()
        };
        let (mut names, mut marker) = (Vec::new(), String::new());
        loop {
            let query = format!("restype=container&comp=list&prefix={prefix}&marker={marker}");
            let page = self.send(Method::GET, "", &query, &[], Vec::new()).await.text().await.unwrap();
            names.extend(between(&page, "<Name>", "</Name>"));
            marker = between(&page, "<NextMarker>", "</NextMarker>").concat();
            if marker.is_empty() {
                return names;
            }
        }
    }

    async fn send(&self, method: Method, name: &str, query: &str, headers: &[(&str, &str)], body: Vec<u8>) -> Response {
        let path = format!("{}/{}", self.container, utf8_percent_encode(name, NON_ALPHANUMERIC));
        let url = format!("{}/{}?{}&{query}", self.endpoint, path.trim_end_matches('/'), self.account_sas);
        let request = self.http.request(method, url).header("content-length", body.len()).body(body);
        headers.iter().fold(request, |request, &(name, value)| request.header(name, value)).send().await.unwrap()
    }
}
