//! A stand-in for the Azure Functions host. It starts the real handler, and calls it as the app's own files say.

use std::ffi::OsStr;
use std::fs;
use std::net::TcpListener;
use std::process::Child;
use std::time::Duration;

use reqwest::Client;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

pub struct FunctionsHost {
    process: Child,
    address: String,
    log: NamedTempFile,
    http: Client,
}

/// A JSON file of `functions/azure/app`.
pub fn app_file(path: &str) -> Value {
    serde_json::from_slice(&fs::read(crate::repository().join("functions/azure/app").join(path)).unwrap()).unwrap()
}

/// The name of the function's binding of this type.
fn binding(function: &str, kind: &str) -> String {
    let bindings = app_file(&format!("{function}/function.json"))["bindings"].take();
    let found = bindings.as_array().unwrap().iter().find(|binding| binding["type"] == kind);
    found.unwrap_or_else(|| panic!("{function} has no {kind}"))["name"].as_str().unwrap().to_owned()
}

impl FunctionsHost {
    pub async fn start(environment: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>) -> Self {
        let (mut command, log) = (crate::command("azure-handler"), NamedTempFile::new().unwrap());
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        command.envs(environment).env("FUNCTIONS_CUSTOMHANDLER_PORT", port.to_string());
        let process = command.stdout(log.as_file().try_clone().unwrap()).spawn().unwrap();
        let http = Client::builder().no_proxy().build().unwrap();
        let mut host = Self { process, address: format!("http://127.0.0.1:{port}"), log, http };
        while host.http.get(&host.address).send().await.is_err() {
            assert!(host.process.try_wait().unwrap().is_none(), "the handler ended:\n{}", host.logs());
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        host
    }

    /// Delivers a queue message until it succeeds. An error is that of the last attempt: the message is poison.
    pub async fn deliver(&self, function: &str, message: &str) -> Result<(), String> {
        let attempts = app_file("host.json")["extensions"]["queues"]["maxDequeueCount"].as_u64().unwrap();
        // The host serialises whatever is not an object twice.
        let data = json!({ binding(function, "queueTrigger"): json!(message).to_string() });
        let mut result = Ok(());
        for attempt in 1..=attempts {
            result = self.call(function, &data, json!({ "DequeueCount": attempt.to_string() })).await.map(drop);
            if result.is_ok() {
                break;
            }
        }
        result
    }

    pub async fn timer(&self, function: &str) -> Result<(), String> {
        let data = json!({ binding(function, "timerTrigger"): { "ScheduleStatus": null, "IsPastDue": false } });
        self.call(function, &data, json!({})).await.map(drop)
    }

    /// The status and body that a client gets for `POST /api/step/STEP`.
    pub async fn step(&self, step: &str, body: &str) -> (u64, Value) {
        let request = json!({ "Method": "POST", "Params": { "step": step }, "Query": {}, "Headers": {}, "Body": body });
        let data = json!({ binding("step", "httpTrigger"): request });
        let outputs = self.call("step", &data, json!({ "step": json!(step).to_string() })).await.unwrap();
        let response = &outputs[binding("step", "http")];
        assert_eq!(response["headers"]["Content-Type"], "application/json");
        (response["statusCode"].as_u64().unwrap(), serde_json::from_str(response["body"].as_str().unwrap()).unwrap())
    }

    /// What the handler has written to standard output.
    pub fn logs(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    async fn call(&self, function: &str, data: &Value, metadata: Value) -> Result<Value, String> {
        let request = (self.http.post(format!("{}/{function}", self.address)))
            .header("X-Azure-Functions-InvocationId", crate::unique("invocation-"))
            .body(json!({ "Data": data, "Metadata": metadata }).to_string());
        let response = request.send().await.map_err(|error| error.to_string())?;
        assert_eq!(response.headers()["content-type"], "application/json");
        let (is_success, text) = (response.status().is_success(), response.text().await.unwrap());
        if is_success { Ok(serde_json::from_str::<Value>(&text).unwrap()["Outputs"].take()) } else { Err(text) }
    }
}

impl Drop for FunctionsHost {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
