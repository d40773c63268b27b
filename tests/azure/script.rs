//! A server on loopback that gives one scripted answer to each request.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use pipeline::store::Store;

pub struct Script {
    pub endpoint: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Script {
    /// Once the answers are used up, the port is closed.
    pub fn new(answers: impl IntoIterator<Item = String>) -> Self {
        let (listener, answers) = (TcpListener::bind("127.0.0.1:0").unwrap(), Vec::from_iter(answers));
        let script = Self { endpoint: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = Arc::clone(&script.requests);
        std::thread::spawn(move || {
            for (answer, connection) in answers.into_iter().zip(listener.incoming()) {
                let mut connection = BufReader::new(connection.unwrap());
                let head: Vec<_> =
                    (&mut connection).lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
                let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                std::io::copy(&mut (&mut connection).take(length.unwrap_or(0)), &mut std::io::sink()).unwrap();
                requests.lock().unwrap().push(head.join("\n"));
                connection.get_mut().write_all(answer.as_bytes()).unwrap();
            }
        });
        script
    }

    pub fn store(&self) -> Arc<dyn Store> {
        crate::open(&format!("BlobEndpoint={}/acme;SharedAccessSignature=sig=hidden", self.endpoint), "az://lake")
    }

    /// Each request's first line and headers.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

/// `headers` is empty, or lines that each end in CRLF.
pub fn answer(status: u16, headers: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} X\r\nconnection: close\r\netag: \"v1\"\r\nlast-modified: Mon, 06 May 2024 07:08:09 GMT\r\n\
         {headers}content-length: {}\r\n\r\n{body}",
        body.len()
    )
}

pub fn refusal(status: u16, code: &str) -> String {
    answer(status, &format!("x-ms-error-code: {code}\r\n"), "")
}

/// A page of entries, each a name and the properties that set it apart.
pub fn listing(entries: &[(&str, &str)], next: &str) -> String {
    let entry = |&(name, properties): &(&str, &str)| {
        format!(
            "<Blob>{name}<Properties><Last-Modified>Mon, 06 May 2024 07:08:09 GMT</Last-Modified><Etag>v1</Etag>\
             <Content-Length>0</Content-Length><Content-MD5 />{properties}</Properties><Metadata /><OrMetadata /></Blob>"
        )
    };
    let entries: String = entries.iter().map(entry).collect();
    let page =
        format!("<EnumerationResults><Blobs>{entries}</Blobs><NextMarker>{next}</NextMarker></EnumerationResults>");
    answer(200, "", &format!("\u{feff}<?xml version=\"1.0\" encoding=\"utf-8\"?>{page}"))
}
