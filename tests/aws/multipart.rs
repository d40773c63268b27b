//! Multipart uploads, which a delete of the same key swallows on AWS. moto does not, so a test deletes by hand.

use aws_sdk_s3::types::{CompletedMultipartUpload, CompletedPart};
use serde_json::json;

use crate::ingest::READING;
use crate::stack::Stack;

const KEY: &str = "a b+c.json";

async fn begin(stack: &Stack) -> String {
    let request = stack.aws.s3.create_multipart_upload().bucket(stack.bucket("raw")).key(KEY);
    request.send().await.unwrap().upload_id.unwrap()
}

async fn complete(stack: &Stack, id: &str, text: &str) {
    let (s3, raw) = (&stack.aws.s3, stack.bucket("raw"));
    let part = s3.upload_part().bucket(&raw).key(KEY).upload_id(id).part_number(1);
    let e_tag = part.body(text.as_bytes().to_vec().into()).send().await.unwrap().e_tag;
    let parts =
        CompletedMultipartUpload::builder().parts(CompletedPart::builder().part_number(1).set_e_tag(e_tag).build());
    s3.complete_multipart_upload()
        .bucket(&raw)
        .key(KEY)
        .upload_id(id)
        .multipart_upload(parts.build())
        .send()
        .await
        .unwrap();
}

async fn delete(stack: &Stack) {
    stack.aws.s3.delete_object().bucket(stack.bucket("raw")).key(KEY).send().await.unwrap();
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_delete_is_held_back_while_the_key_is_being_uploaded() {
    let (stack, newer) = (Stack::weather().await, READING.replace("Oslo", "Bergen"));
    stack.put("raw", KEY, READING).await;
    let (id, mut ingest) = (begin(&stack).await, stack.start("Ingest"));
    let reply = ingest.invoke(&stack.notification(KEY)).await.unwrap();
    assert_eq!((&reply["accepted"], &reply["waiting"]), (&json!(1), &json!(1)));
    assert_eq!(stack.keys("raw").await, [KEY]);

    complete(&stack, &id, &newer).await;
    ingest.invoke(&stack.notification(KEY)).await.unwrap();
    assert_eq!((stack.keys("raw").await, stack.text("silver", KEY).await), (vec![], newer));
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_hidden_upload_is_taken_from_its_version_once() {
    let stack = Stack::weather().await;
    complete(&stack, &begin(&stack).await, READING).await;
    delete(&stack).await;
    let mut ingest = stack.start("Ingest");
    assert_eq!(ingest.invoke(&stack.notification(KEY)).await.unwrap()["accepted"], 1);
    assert_eq!((stack.keys("raw").await, stack.text("silver", KEY).await), (vec![], READING.to_owned()));
    assert_eq!(ingest.invoke(&stack.notification(KEY)).await.unwrap()["missing"], 1);

    // A plain upload cannot be swallowed, so its owner withdrew it.
    stack.put("raw", KEY, "{").await;
    delete(&stack).await;
    assert_eq!(ingest.invoke(&stack.notification(KEY)).await.unwrap()["missing"], 1);
}
