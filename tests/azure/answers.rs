//! What Azure does and Azurite does not: discarded blocks, Data Lake directories, pending copies and its many refusals.

use std::io::Write;

use futures::TryStreamExt;
use pipeline::store::{Availability, Condition, Error, Metadata, Object, Version};

use crate::script::{Script, answer, listing, refusal};
use crate::{project, run, variables};

fn v1() -> Version {
    Version("v1".into())
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_failed_condition_is_a_conflict_whatever_the_status() {
    for (status, code, is_conflict) in [
        (412, "ConditionNotMet", true),
        (404, "BlobNotFound", true),
        (412, "LeaseIdMissing", false),
        (409, "SnapshotsPresent", false),
        (409, "BlobImmutableDueToPolicy", false),
        (404, "ContainerNotFound", false),
        (403, "AuthorizationPermissionMismatch", false),
    ] {
        let error = Script::new([refusal(status, code)]).store().delete("k", Some(&v1())).await.unwrap_err();
        assert_eq!(
            (error.is_conflict(), matches!(error, Error::Denied { .. })),
            (is_conflict, status == 403),
            "{code}"
        );
        assert!(is_conflict || error.to_string().contains(code), "{error}");
    }
    assert!(Script::new([refusal(404, "ContainerNotFound")]).store().head("k").await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_busy_server_and_a_cut_body_are_asked_again() {
    let whole = answer(206, "content-range: bytes 0-8/9\r\n", "[1, 2, 3]");
    let script = Script::new([refusal(503, "ServerBusy"), whole[..whole.len() - 3].to_owned(), whole]);
    assert_eq!(script.store().get("k").await.unwrap().unwrap().1, "[1, 2, 3]");
}

#[tokio::test(flavor = "multi_thread")]
async fn no_error_shows_the_signature() {
    let echo = answer(403, "x-ms-error-code: AuthenticationFailed\r\n", "<Error>sig=hidden</Error>");
    // An empty answer closes the connection.
    for answers in [vec![echo], vec![String::new(); 4]] {
        let store = Script::new(answers).store();
        let error = store.get("k").await.unwrap_err();
        assert!(!format!("{error} {error:?} {store:?}").contains("hidden"), "{error:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn blocks_that_a_rival_discarded_are_never_committed_as_a_success() {
    let commit = async |condition| {
        let (staged, discarded) = (answer(201, "", ""), refusal(400, "InvalidBlockList"));
        let script = Script::new([staged.clone(), staged, discarded, answer(200, "", "")]);
        let mut upload = script.store().upload("k", Metadata::new()).unwrap();
        upload.write_all(&vec![b'x'; 6 << 20]).unwrap();
        upload.commit(condition).await.unwrap_err()
    };
    assert!(commit(Condition::Absent).await.is_conflict());
    assert!(matches!(commit(Condition::Is(v1())).await, Error::Discarded { .. }));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_listing_passes_over_directories_and_keeps_every_name() {
    let first = [("<Name>day</Name>", "<ResourceType>directory</ResourceType>"), ("<Name> a &amp; b </Name>", "")];
    let last = [
        ("<Name Encoded=\"true\">a%EF%BF%BF</Name>", "<ResourceType>file</ResourceType>"),
        ("<Name>copying</Name>", "<CopyStatus>pending</CopyStatus>"),
        ("<Name>cold</Name>", "<AccessTier>Archive</AccessTier>"),
    ];
    // Azure may send an empty page in the middle.
    let script = Script::new([listing(&first, "m1"), listing(&[], "m2"), listing(&last, "")]);
    let found: Vec<_> = script.store().list("").map_ok(|it| (it.key, it.availability)).try_collect().await.unwrap();
    let expected = [
        (" a & b ", Availability::Ready),
        ("a\u{ffff}", Availability::Ready),
        ("copying", Availability::Unfinished),
        ("cold", Availability::Archived),
    ];
    assert_eq!(found, expected.map(|(key, availability)| (key.to_owned(), availability)));
}

/// A Data Lake account's listing of `k.json`, which has three bytes. `properties` and `metadata` are XML.
fn data_lake_listing(modified: jiff::Timestamp, properties: &str, metadata: &str) -> String {
    let page = format!(
        "<EnumerationResults><Blobs><Blob><Name>k.json</Name><Properties><Last-Modified>{}</Last-Modified>\
         <Etag>v1</Etag><ResourceType>file</ResourceType><Content-Length>3</Content-Length>{properties}</Properties>\
         <Metadata>{metadata}</Metadata></Blob></Blobs><NextMarker /></EnumerationResults>",
        modified.strftime("%a, %d %b %Y %H:%M:%S GMT")
    );
    answer(200, "", &page)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_recent_data_lake_file_may_be_open_unless_it_was_written_whole() {
    let now = jiff::Timestamp::now();
    for (modified, properties, metadata, may_be_open) in [
        (now, "<Content-MD5 />", "", true),
        (jiff::Timestamp::UNIX_EPOCH, "<Content-MD5 />", "", false),
        (now, "<Content-MD5>sQqNsWTgdUEFt6mb5y4/5Q==</Content-MD5>", "", false),
        (now, "<Content-MD5 />", "<silversmith_complete>true</silversmith_complete>", false),
    ] {
        let script = Script::new([data_lake_listing(modified, properties, metadata)]);
        let found: Vec<_> = script.store().list("").map_ok(|it| it.may_be_open).try_collect().await.unwrap();
        assert_eq!(found, [may_be_open], "{modified} {properties} {metadata}");
    }
}

#[test]
fn a_sweep_leaves_a_data_lake_file_that_may_be_open() {
    let script = Script::new([data_lake_listing(jiff::Timestamp::now(), "", "")]);
    let connection = format!("BlobEndpoint={}/acme;SharedAccessSignature=sig=hidden", script.endpoint);
    let environment = variables(&[("AZURE_STORAGE_CONNECTION_STRING", &connection)]);
    let text = run(&project("[storage]\nraw = 'az://lake'"), &environment, &["sweep"], 0);
    assert!(text.contains("1 still being written") && text.contains("SILVERSMITH_UNFINISHED_SECONDS"), "{text}");
    assert_eq!(script.requests().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_directory_is_no_file_and_is_never_written_over() {
    let directory = answer(200, "x-ms-resource-type: directory\r\n", "");
    let script = Script::new([directory.clone(), refusal(409, "BlobAlreadyExists"), directory]);
    assert_eq!(script.store().head("day").await.unwrap(), None);
    let error = script.store().put("day", "x".into(), Metadata::new(), Condition::Absent).await.unwrap_err();
    assert!(error.to_string().contains("a directory of this name"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_odd_name_reaches_its_own_blob_and_no_other() {
    let script = Script::new([answer(202, "", ""), answer(202, "", "")]);
    for key in ["a/../../b", "a\nb"] {
        script.store().delete(key, None).await.unwrap();
    }
    assert!(matches!(script.store().delete("..", None).await, Err(Error::Unusable { .. })));
    let paths: Vec<_> = script.requests().iter().map(|request| request.split('?').next().unwrap().to_owned()).collect();
    assert_eq!(paths, ["DELETE /acme/lake/a%2F..%2F..%2Fb", "DELETE /acme/lake/a%0Ab"]);
    for key in ["a\\b", "a./b", "a.", &"a/".repeat(62)[1..], &format!("{}x", "a/".repeat(61))] {
        assert!(!script.store().accepts(key), "{key}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_that_the_server_refuses_is_streamed() {
    let content = "x".repeat(6 << 20);
    let script = Script::new([refusal(403, "CannotVerifyCopySource"), answer(206, "", &content), answer(201, "", "")]);
    let (store, source) = (script.store(), Object::new("k", 6 << 20, v1(), jiff::Timestamp::UNIX_EPOCH));
    let mut copy = store.stage_copy(&store, &source, "copy", Metadata::new()).await.unwrap();
    assert_eq!(copy.digest().unwrap(), pipeline::store::digest(content.as_bytes()).unwrap());
    let requests = script.requests();
    assert!(requests[0].contains("x-ms-source-if-match: \"v1\"") && requests[1].contains("if-match: \"v1\""));
}

#[test]
fn an_event_does_not_take_a_newer_data_lake_file_that_may_be_open() {
    let (file, whole) = ("x-ms-resource-type: file\r\n", "x-ms-blob-content-md5: sQqNsWTgdUEFt6mb5y4/5Q==\r\n");
    for (tag, headers, is_taken) in [
        ("v0", file.to_owned(), false),
        ("v1", file.to_owned(), true),
        ("\"v1\"", file.to_owned(), true),
        ("v0", [file, whole].concat(), true),
        ("v0", format!("{file}x-ms-meta-silversmith_complete: true\r\n"), true),
        ("v0", String::new(), true),
    ] {
        let content = answer(206, &format!("{headers}content-range: bytes 0-6/7\r\n"), r#"{"a":1}"#);
        let script = Script::new([content, answer(202, "", "")]);
        let connection = format!("BlobEndpoint={}/acme;SharedAccessSignature=sig=hidden", script.endpoint);
        // The script dates every blob in 2024, which must still count as recent.
        let environment = variables(&[
            ("AZURE_STORAGE_CONNECTION_STRING", &connection),
            ("SILVERSMITH_UNFINISHED_SECONDS", "2000000000"),
        ]);
        let folder = project("[storage]\nraw = 'az://lake'");
        let event = serde_json::json!({
            "subject": "/blobServices/default/containers/lake/blobs/k.json",
            "eventType": "Microsoft.Storage.BlobCreated",
            "data": { "api": "FlushWithClose", "eTag": tag },
        });
        std::fs::write(folder.path().join("event.json"), event.to_string()).unwrap();
        let reply = run(&folder, &environment, &["invoke", "ingest", "--event", "event.json"], 0);
        assert!(
            reply.contains(if is_taken { r#""accepted": 1"# } else { r#""waiting": 1"# }),
            "{tag} {headers}: {reply}"
        );
        assert_eq!(script.requests().iter().any(|request| request.starts_with("DELETE")), is_taken);
    }
}
