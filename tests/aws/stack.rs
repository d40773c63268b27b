//! A stand-in for CloudFormation and Lambda: creates the template's buckets and queues on moto, starts its functions
//! with its environment, feeds them from its queues, and holds every request that they make against their roles.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Output};
use std::time::Duration;

use aws_sdk_s3::types::{
    BucketVersioningStatus, Event, NotificationConfiguration, QueueConfiguration, VersioningConfiguration,
};
use serde_json::{Value, json};
use support::{Aws, Function, Request, repository, services};
use tempfile::TempDir;

use crate::policy;

pub fn render(arguments: &[&str]) -> String {
    let script = repository().join("tests/aws/render.py");
    let output = Command::new(services::tools().join("python")).arg(script).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn of_type<'a>(resources: &'a Value, kind: &'a str) -> impl Iterator<Item = (&'a str, &'a Value)> {
    let all = resources.as_object().unwrap().iter();
    all.filter(move |(_, resource)| resource["Type"] == kind).map(|(id, body)| (id.as_str(), &body["Properties"]))
}

pub struct Stack {
    pub aws: Aws,
    pub name: String,
    pub resources: Value,
}

impl Stack {
    /// `parameters` are written `Name=value`.
    pub async fn create(parameters: &[&str]) -> Self {
        let aws = Aws::moto().await;
        let name = support::unique("stack");
        let resolved = render(&[&["resolved"], parameters].concat());
        let resolved = resolved.replace("stack-name", &name).replace("http://endpoint", &aws.endpoint);
        let stack = Self { aws, name, resources: serde_json::from_str(&resolved).unwrap() };
        for (id, _) in of_type(&stack.resources, "AWS::SQS::Queue") {
            stack.aws.sqs.create_queue().queue_name(stack.physical(id)).send().await.unwrap();
        }
        for (id, properties) in of_type(&stack.resources, "AWS::S3::Bucket") {
            stack.create_bucket(&stack.physical(id), properties).await;
        }
        stack
    }

    /// A stack with the configuration of `examples/weather`.
    pub async fn weather() -> Self {
        let stack = Self::create(&[]).await;
        stack.publish(&repository().join("examples/weather/silversmith.toml"));
        stack
    }

    async fn create_bucket(&self, name: &str, properties: &Value) {
        let s3 = &self.aws.s3;
        s3.create_bucket().bucket(name).send().await.unwrap();
        let status = BucketVersioningStatus::from(properties["VersioningConfiguration"]["Status"].as_str().unwrap());
        let versioning = VersioningConfiguration::builder().status(status).build();
        s3.put_bucket_versioning().bucket(name).versioning_configuration(versioning).send().await.unwrap();
        if let Some(target) = properties.pointer("/NotificationConfiguration/QueueConfigurations/0") {
            let queue = QueueConfiguration::builder()
                .queue_arn(target["Queue"].as_str().unwrap())
                .events(Event::from(target["Event"].as_str().unwrap()));
            let all = NotificationConfiguration::builder().queue_configurations(queue.build().unwrap()).build();
            let request = s3.put_bucket_notification_configuration().bucket(name).notification_configuration(all);
            request.send().await.unwrap();
        }
    }

    fn physical(&self, id: &str) -> String {
        format!("{}-{}", self.name, id.to_lowercase())
    }

    /// `location` is `raw`, `silver` and so on, or `config`.
    pub fn bucket(&self, location: &str) -> String {
        self.physical(&format!("{location}Bucket"))
    }

    pub fn queue_url(&self, id: &str) -> String {
        format!("{}/123456789012/{}", self.aws.endpoint, self.physical(id))
    }

    pub async fn put(&self, location: &str, key: &str, body: impl Into<Vec<u8>>) {
        self.aws.put(&self.bucket(location), key, body).await;
    }

    pub async fn text(&self, location: &str, key: &str) -> String {
        let bytes = self.aws.get(&self.bucket(location), key).await;
        String::from_utf8(bytes.unwrap_or_else(|| panic!("{location} has no {key}"))).unwrap()
    }

    pub async fn keys(&self, location: &str) -> Vec<String> {
        self.aws.keys(&self.bucket(location), "").await
    }

    /// Uploads the files under `folder` into raw.
    pub async fn upload(&self, folder: &Path) {
        for entry in walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap) {
            if entry.file_type().is_file() {
                let key = entry.path().strip_prefix(folder).unwrap().to_str().unwrap();
                self.put("raw", key, std::fs::read(entry.path()).unwrap()).await;
            }
        }
    }

    /// The event that S3 would send directly for this key of raw.
    pub fn notification(&self, key: &str) -> Value {
        aws::events::notification(&self.bucket("raw"), key)
    }

    pub fn try_publish(&self, configuration: &Path) -> Output {
        let mut command = support::command("silversmith");
        command.arg("publish").arg(format!("s3://{}", self.bucket("config"))).arg("--config").arg(configuration);
        command.envs(self.aws.environment()).output().unwrap()
    }

    pub fn publish(&self, configuration: &Path) {
        let output = self.try_publish(configuration);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// The first file is the configuration.
    pub fn publish_files(&self, files: &[(&str, &str)]) {
        self.publish(&folder_with(files).path().join(files[0].0));
    }

    pub fn start(&self, id: &str) -> Deployed<'_> {
        self.start_with(id, &[])
    }

    pub fn start_with(&self, id: &str, more: &[(&str, &str)]) -> Deployed<'_> {
        let variables = &self.resources[id]["Properties"]["Environment"]["Variables"];
        let mut environment: BTreeMap<String, String> = serde_json::from_value(variables.clone()).unwrap();
        environment.extend(self.aws.environment().map(|(name, value)| (name.to_owned(), value)));
        environment.extend(more.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        let function = Function::start(&id.to_lowercase(), environment);
        Deployed { stack: self, id: id.to_owned(), function, requests: Vec::new() }
    }

    /// Takes up to `limit` waiting messages off a queue, in the form that Lambda gives them to a function.
    pub async fn receive(&self, queue: &str, limit: i32) -> Vec<Value> {
        let request = self.aws.sqs.receive_message().queue_url(self.queue_url(queue)).max_number_of_messages(limit);
        let received = request.visibility_timeout(5400).send().await.unwrap();
        let messages = received.messages().iter();
        messages
            .map(|it| json!({ "messageId": it.message_id(), "body": it.body(), "eventSource": "aws:sqs" }))
            .collect()
    }
}

pub fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

pub struct Deployed<'a> {
    stack: &'a Stack,
    id: String,
    pub function: Function,
    /// Those of the latest invocation.
    pub requests: Vec<Request>,
}

impl Deployed<'_> {
    pub async fn invoke(&mut self, event: &Value) -> Result<Value, Value> {
        let timeout = self.stack.resources[&self.id]["Properties"]["Timeout"].as_u64().unwrap();
        self.invoke_within(event, Duration::from_secs(timeout)).await
    }

    pub async fn invoke_within(&mut self, event: &Value, timeout: Duration) -> Result<Value, Value> {
        let result = self.function.invoke_within(event, timeout);
        self.requests = self.function.take_requests().await;
        for (action, resource) in self.requests.iter().flat_map(policy::needs) {
            let allowed = policy::allows(&self.stack.resources, &self.id, action, &resource);
            assert!(allowed, "the role of {} does not allow {action} on {resource}", self.id);
        }
        result
    }

    pub async fn tick(&mut self) -> Result<Value, Value> {
        self.invoke(&crate::samples::sample("schedule")).await
    }

    /// Feeds the function from its queue until that is empty. Gives the bodies of the messages that failed.
    pub async fn drain(&mut self) -> Vec<String> {
        let (stack, name) = (self.stack, self.stack.physical(&self.id));
        let mut mappings = of_type(&stack.resources, "AWS::Lambda::EventSourceMapping");
        let (_, mapping) = mappings.find(|(_, mapping)| mapping["FunctionName"] == name).unwrap();
        let queue = policy::logical_id(&stack.resources, mapping["EventSourceArn"].as_str().unwrap()).unwrap();
        let mut failed = Vec::new();
        loop {
            let messages = stack.receive(queue, mapping["BatchSize"].as_i64().unwrap() as i32).await;
            if messages.is_empty() {
                return failed;
            }
            let reply = self.invoke(&json!({ "Records": messages })).await.unwrap();
            for failure in reply["batchItemFailures"].as_array().unwrap() {
                let message = messages.iter().find(|message| message["messageId"] == failure["itemIdentifier"]);
                failed.push(message.unwrap()["body"].as_str().unwrap().to_owned());
            }
        }
    }

    /// Feeds the function from its queue, and expects every message to succeed.
    pub async fn drain_cleanly(&mut self) {
        let failed = self.drain().await;
        assert!(failed.is_empty(), "{failed:?}\n{}", self.function.logs());
    }

    /// Every line must be JSON.
    pub fn log_lines(&self) -> Vec<Value> {
        let parse = |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        self.function.logs().lines().map(parse).collect()
    }

    /// The sum that CloudWatch would show for a metric of the stack, or of one reason for rejection.
    pub fn metric(&self, name: &str, reason: Option<&str>) -> u64 {
        let dimensions = if reason.is_some() { json!([["Stack", "Reason"]]) } else { json!([["Stack"]]) };
        let declares = |line: &&Value| {
            let directive = &line["_aws"]["CloudWatchMetrics"][0];
            line["_aws"]["Timestamp"].is_u64()
                && directive["Namespace"] == "silversmith"
                && directive["Dimensions"] == dimensions
                && directive["Metrics"].as_array().unwrap().iter().any(|metric| metric["Name"] == name)
                && line["Stack"] == self.stack.name
                && line["Reason"].as_str() == reason
        };
        self.log_lines().iter().filter(declares).map(|line| line[name].as_u64().unwrap()).sum()
    }
}
