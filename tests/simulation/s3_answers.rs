//! Answers that S3 documents and its stand-ins never give, from a server that follows a script.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use aws::S3;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::{BehaviorVersion, Credentials, Region};
use pipeline::store::{Condition, Error, Metadata, Store, Stores, Version};
use pipeline::{BatchOptions, Pipeline, Status};

use crate::fixture::config_with_schema;

/// Stands for an answer that never comes, on a connection that stays open.
const HELD: &str = "";

/// Gives one answer to each request, and is silent once it has none left. Some requests are not scripted: a
/// look into error or for multipart uploads finds nothing, and the test of conditions meets the server's `flaw`.
struct Script {
    stores: Stores,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Script {
    fn new(answers: Vec<String>) -> Self {
        Self::ignoring("nothing", answers)
    }

    /// `flaw` is a method and the condition that is ignored on it.
    fn ignoring(flaw: &'static str, answers: Vec<String>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let config = aws_sdk_s3::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::from_static("us-east-1"))
            .credentials_provider(Credentials::new("testing", "testing", None, None, "tests"))
            .retry_config(RetryConfig::standard().with_initial_backoff(Duration::from_millis(1)))
            .endpoint_url(format!("http://{}", listener.local_addr().unwrap()));
        let client = aws_sdk_s3::Client::from_conf(config.build());
        let stores = Stores::NAMES.map(|name| Arc::new(S3::with_client(client.clone(), name, "")) as Arc<dyn Store>);
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&requests);
        std::thread::spawn(move || {
            let (mut answers, mut held) = (answers.into_iter().peekable(), Vec::new());
            while answers.peek().is_some() {
                let mut connection = BufReader::new(listener.accept().unwrap().0);
                let request = read_request(&mut connection);
                let is_probe = request.contains("/state/.silversmith-probe-");
                let words: Vec<_> = request.split([' ', ':']).collect();
                let answer = match words[..] {
                    [method, _, condition, ..] if is_probe && flaw != format!("{method} {condition}") => {
                        refusal(412, "PreconditionFailed")
                    }
                    _ if is_probe => ok(""),
                    ["HEAD", path] if path.starts_with("/error/") => answer(404, "", ""),
                    ["GET", "/raw/?uploads"] => ok("<ListMultipartUploadsResult></ListMultipartUploadsResult>"),
                    _ => answers.next().unwrap(),
                };
                seen.lock().unwrap().extend((!is_probe).then_some(request));
                connection.get_mut().write_all(answer.as_bytes()).unwrap();
                if answer == HELD {
                    held.push(connection);
                }
            }
            loop {
                std::thread::park();
            }
        });
        Self { stores: stores.into(), requests }
    }

    fn pipeline(&self) -> Pipeline {
        Pipeline::new(config_with_schema("", ""), self.stores.clone(), pipeline::Platform::default()).unwrap()
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

/// The method, the path and any condition.
fn read_request(connection: &mut impl BufRead) -> String {
    let head: Vec<_> = connection.lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    std::io::copy(&mut connection.take(length.unwrap_or(0)), &mut std::io::sink()).unwrap();
    let start = head[0].split(' ').take(2).map(|word| word.split('&').next().unwrap());
    let start = start.map(|word| if word == "/raw/?uploads" { word } else { word.split('?').next().unwrap() });
    start.chain(head.iter().map(String::as_str).filter(|line| line.starts_with("if-"))).collect::<Vec<_>>().join(" ")
}

fn answer(status: u16, e_tag: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} X\r\nconnection: close\r\netag: \"{e_tag}\"\r\ncontent-length: {}\r\n\
         last-modified: Mon, 06 May 2024 07:08:09 GMT\r\n\r\n{body}",
        body.len()
    )
}

fn ok(body: &str) -> String {
    answer(200, "v1", body)
}

fn refusal(status: u16, code: &str) -> String {
    answer(status, "", &format!("<Error><Code>{code}</Code><Message>scripted</Message></Error>"))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_small_file_with_a_new_key_costs_five_requests() {
    let script = Script::new(vec![ok(r#"{"a":1}"#), ok(""), ok(""), answer(204, "", "")]);
    assert_eq!(script.pipeline().ingest("k").await.unwrap().status, Status::Accepted);
    let expected = [
        "GET /raw/k",
        "PUT /silver/k if-none-match: *",
        "PUT /csv/records/k.csv if-none-match: *",
        // Shared by all the files that are done at this moment.
        "GET /raw/?uploads",
        "DELETE /raw/k if-match: \"v1\"",
    ];
    let mut requests = script.requests();
    let look = requests.iter().position(|request| request == "HEAD /error/k").unwrap();
    requests.remove(look);
    assert_eq!(requests, expected);
    assert!((1..=3).contains(&look), "the look for an old error follows the read and precedes the delete");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_look_for_an_old_error_does_not_wait_for_the_writes() {
    // The write of silver is never answered, so the last answer is never asked for.
    let script = Script::new(vec![ok(r#"{"a":1}"#), HELD.to_owned(), ok("")]);
    let looked = async {
        while script.requests().len() < 3 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    let pipeline = script.pipeline();
    tokio::select! {
        outcome = pipeline.ingest("k") => panic!("it ended with {outcome:?}"),
        looked = tokio::time::timeout(Duration::from_secs(30), looked) => looked.unwrap(),
    }
    let mut requests = script.requests();
    requests.sort();
    assert_eq!(requests, ["GET /raw/k", "HEAD /error/k", "PUT /silver/k if-none-match: *"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_collision_or_a_slow_down_is_tried_again() {
    let collision = refusal(409, "ConditionalRequestConflict");
    let script = Script::new(vec![collision.clone(), refusal(503, "SlowDown"), ok(""), collision, answer(204, "", "")]);
    let version = script.stores.silver.put("k", "x".into(), Metadata::new(), Condition::Absent).await.unwrap();
    script.stores.silver.delete("k", Some(&version)).await.unwrap();
    assert_eq!(script.requests().len(), 5);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_denial_is_not_a_missing_file() {
    let script = Script::new(vec![refusal(403, "AccessDenied"), answer(403, "", "")]);
    assert!(script.pipeline().ingest("k").await.unwrap_err().to_string().contains("s3://raw/k was denied"));
    assert!(matches!(script.stores.silver.head("k").await, Err(Error::Denied { .. })));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_that_is_cut_off_is_fetched_again_and_never_rejected() {
    let whole = ok("[1, 2, 3]");
    let cut = whole[..whole.len() - 3].to_owned();
    let script = Script::new(vec![cut.clone(), whole]);
    assert_eq!(script.stores.raw.get("k").await.unwrap().unwrap().1, "[1, 2, 3]");

    let script = Script::new(vec![cut; 5]);
    assert!(script.pipeline().ingest("k").await.is_err());
    assert_eq!(script.requests(), ["GET /raw/k"; 5]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_multipart_upload_counts_only_once_it_can_be_seen() {
    let completed = ok("<CompleteMultipartUploadResult><ETag>\"v2\"</ETag></CompleteMultipartUploadResult>");
    let commit = async |ending: &[String]| {
        let begun = ok("<InitiateMultipartUploadResult><UploadId>id</UploadId></InitiateMultipartUploadResult>");
        let script = Script::new([&[begun, ok(""), ok("")], ending].concat());
        let mut upload = script.stores.silver.upload("k", Metadata::new()).unwrap();
        upload.write_all(&vec![b'x'; 6 << 20]).unwrap();
        upload.commit(Condition::Absent).await
    };
    assert_eq!(commit(&[completed.clone(), answer(200, "v2", "")]).await.unwrap(), Version("v2".into()));
    assert!(commit(&[completed, answer(200, "another", "")]).await.unwrap_err().is_conflict());
    assert!(commit(&[refusal(200, "PreconditionFailed")]).await.unwrap_err().is_conflict());
    for failure in [refusal(200, "InvalidPart"), refusal(409, "ConditionalRequestConflict")] {
        assert!(matches!(commit(&[failure]).await, Err(Error::Failed { .. })));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sweep_ends_at_its_deadline_although_the_server_is_silent() {
    let entry = "<Key>k</Key><Size>1</Size><ETag>\"v1\"</ETag><LastModified>2024-05-06T07:08:09Z</LastModified>";
    let script = Script::new(vec![ok(&format!("<ListBucketResult><Contents>{entry}</Contents></ListBucketResult>"))]);
    let options = BatchOptions { deadline: Some(Instant::now() + Duration::from_secs(1)), ..BatchOptions::default() };
    let summary = script.pipeline().sweep(&options).await.unwrap();
    assert!(summary.stopped && summary.files() == 0 && summary.failed == 0, "{summary:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_ignores_a_condition_is_refused_before_any_file_is_touched() {
    for (flaw, named) in [
        ("DELETE if-match", "If-Match on a delete"),
        ("PUT if-match", "If-Match on a write"),
        ("PUT if-none-match", "If-None-Match on a write"),
    ] {
        let script = Script::ignoring(flaw, vec![ok("{}")]);
        let pipeline = script.pipeline();
        for error in
            [pipeline.ingest("k").await.unwrap_err(), pipeline.sweep(&BatchOptions::default()).await.unwrap_err()]
        {
            assert!(error.to_string().contains(named) && error.to_string().contains("keep_raw"), "{error}");
        }
        assert_eq!(script.requests(), [""; 0]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_archived_object_is_counted_and_left() {
    let entry = |key: &str, more: &str| {
        format!(
            "<Contents><Key>{key}</Key><Size>1</Size><ETag>v1</ETag>\
             <LastModified>2024-05-06T07:08:09Z</LastModified>{more}</Contents>"
        )
    };
    let restoring = "<StorageClass>DEEP_ARCHIVE</StorageClass>\
        <RestoreStatus><IsRestoreInProgress>true</IsRestoreInProgress></RestoreStatus>";
    // A listing does not show that Intelligent-Tiering has archived an object.
    let entries = entry("deep", restoring) + &entry("tiered", "<StorageClass>INTELLIGENT_TIERING</StorageClass>");
    let listing = |entries: &str| ok(&format!("<ListBucketResult>{entries}</ListBucketResult>"));
    let script = Script::new(
        [vec![listing(&entries), refusal(403, "InvalidObjectState"), ok("")], vec![listing(""); 4]].concat(),
    );
    let summary = script.pipeline().sweep(&BatchOptions::default()).await.unwrap();
    assert_eq!((summary.archived, summary.failed, summary.files()), (2, 0, 0), "{summary:?}");
}
