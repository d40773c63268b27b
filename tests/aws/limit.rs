//! A file that no invocation can finish.

use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::stack::Stack;

/// Another address for `endpoint`, where a connection receives 2.9 MB a second at most: slow on any machine,
/// but quick enough that the wait for one range does not count as an outage.
async fn throttled(endpoint: &str) -> String {
    let server = endpoint.trim_start_matches("http://").to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut from_client, mut to_client) = client.into_split();
            let (mut from_server, mut to_server) = TcpStream::connect(&server).await.unwrap().into_split();
            tokio::spawn(async move { tokio::io::copy(&mut from_client, &mut to_server).await });
            tokio::spawn(async move {
                let mut buffer = vec![0; 64 << 10];
                while let Ok(count @ 1..) = from_server.read(&mut buffer).await
                    && to_client.write_all(&buffer[..count]).await.is_ok()
                {
                    tokio::time::sleep(Duration::from_nanos(350 * count as u64)).await;
                }
            });
        }
    });
    address
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs moto"]
async fn it_is_set_aside_with_a_hint_instead_of_being_retried_for_ever() {
    let stack = Stack::create(&[]).await;
    stack.publish_files(&[("silversmith.toml", "[datasets.all]\n[tables.n]\ndataset = 'all'\ncolumns.n = '$.n'")]);
    let lines = format!("{{\"n\":1,\"text\":\"{}\"}}\n", "x".repeat(100_000)).repeat(1_200);
    stack.put("raw", "huge.jsonl", lines.clone()).await;
    let mut ingest = stack.start_with("Ingest", &[("AWS_ENDPOINT_URL", &throttled(&stack.aws.endpoint).await)]);

    // As many deliveries as the queue makes.
    let mut failures = 0;
    while ingest.invoke_within(&stack.notification("huge.jsonl"), Duration::from_secs(15)).await.is_err() {
        failures += 1;
        assert!(failures < 5, "{}", ingest.function.logs());
    }
    assert!(failures > 0, "one slow attempt may be a bad moment");

    let report: Value = serde_json::from_str(&stack.text("error", "huge.jsonl.error.json").await).unwrap();
    assert_eq!(report["reason"], "limit");
    assert!(report["errors"][0]["message"].as_str().unwrap().contains("command line"), "{report}");
    assert!(stack.text("error", "huge.jsonl").await == lines);
    for location in ["raw", "silver", "csv"] {
        assert_eq!(stack.keys(location).await, [""; 0]);
    }
}
