//! Which permissions a recorded request needs, and whether a role of the template grants them.

use percent_encoding::percent_decode_str;
use serde_json::Value;
use support::Request;

const ACCOUNT: &str = "us-east-1:123456789012";

/// Pairs of action and resource, after "Required permissions for Amazon S3 API operations" and its like.
pub fn needs(request: &Request) -> Vec<(&'static str, String)> {
    if request.service == "s3" {
        return s3_needs(request);
    }
    let body: Value = serde_json::from_str(&request.body).unwrap();
    let queue = || format!("arn:aws:sqs:{ACCOUNT}:{}", body["QueueUrl"].as_str().unwrap().rsplit('/').next().unwrap());
    vec![match request.headers["x-amz-target"].as_str() {
        "AmazonSQS.SendMessageBatch" => ("sqs:SendMessage", queue()),
        "AmazonSQS.GetQueueAttributes" => ("sqs:GetQueueAttributes", queue()),
        "secretsmanager.GetSecretValue" => {
            ("secretsmanager:GetSecretValue", body["SecretId"].as_str().unwrap().to_owned())
        }
        other => panic!("say here which permission {other} needs"),
    }]
}

fn s3_needs(request: &Request) -> Vec<(&'static str, String)> {
    let path = &request.path[1..];
    let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
    let (bucket, object) = (format!("arn:aws:s3:::{bucket}"), format!("arn:aws:s3:::{path}"));
    let has = |parameter| request.query.contains_key(parameter);
    let known = ["x-id", "uploads", "uploadId", "partNumber"];
    assert!(key.is_empty() || request.query.keys().all(|name| known.contains(&name.as_str())), "unknown: {request:?}");
    let mut needs = match request.method.as_str() {
        "GET" if key.is_empty() && has("list-type") => vec![("s3:ListBucket", bucket)],
        "GET" if key.is_empty() && has("uploads") => vec![("s3:ListBucketMultipartUploads", bucket)],
        "GET" if key.is_empty() && has("versions") => vec![("s3:ListBucketVersions", bucket)],
        _ if key.is_empty() => panic!("say here which permission this needs: {request:?}"),
        // Without ListBucket a missing key is 403, which reads as an outage.
        "GET" | "HEAD" => vec![("s3:GetObject", object.clone()), ("s3:ListBucket", bucket)],
        "DELETE" if has("uploadId") => vec![("s3:AbortMultipartUpload", object.clone())],
        "DELETE" => vec![("s3:DeleteObject", object.clone())],
        _ => vec![("s3:PutObject", object.clone())],
    };
    if request.headers.contains_key("if-match") {
        needs.push(("s3:GetObject", object));
    }
    if let Some(source) = request.headers.get("x-amz-copy-source") {
        let source = percent_decode_str(source.trim_start_matches('/')).decode_utf8().unwrap();
        let (action, source) = match source.split_once("?versionId=") {
            Some((source, _)) => ("s3:GetObjectVersion", source),
            None => ("s3:GetObject", &*source),
        };
        needs.push((action, format!("arn:aws:s3:::{source}")));
    }
    needs
}

/// `resources` is the resolved template, and `function` a logical id in it.
pub fn allows(resources: &Value, function: &str, action: &str, resource: &str) -> bool {
    let role_arn = resources[function]["Properties"]["Role"].as_str().unwrap();
    let role = &named(resources, role_arn).unwrap()["Properties"];
    let managed = one_or_many(&role["ManagedPolicyArns"]).filter_map(|name| named(resources, name));
    let policies = role["Policies"].as_array().unwrap().iter().chain(managed.map(|policy| &policy["Properties"]));
    policies.flat_map(|policy| policy["PolicyDocument"]["Statement"].as_array().unwrap()).any(|statement| {
        assert!(statement["Effect"] == "Allow" && statement["Condition"].is_null(), "not understood: {statement}");
        one_or_many(&statement["Action"]).any(|pattern| matches(pattern, action))
            && one_or_many(&statement["Resource"]).any(|pattern| matches(pattern, resource))
    })
}

/// The logical id of the resource with this name or ARN: `render.py` ends each with it, in lower case.
pub fn logical_id<'a>(resources: &'a Value, name: &str) -> Option<&'a str> {
    let id = name.rsplit('-').next().unwrap();
    resources.as_object().unwrap().keys().map(String::as_str).find(|key| key.eq_ignore_ascii_case(id))
}

pub fn named<'a>(resources: &'a Value, name: &str) -> Option<&'a Value> {
    logical_id(resources, name).map(|id| &resources[id])
}

fn one_or_many(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str)
}

fn matches(pattern: &str, text: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == text, |prefix| text.starts_with(prefix))
}
