//! The workspace's programs, freshly built, in an environment that cannot reach a real cloud account.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use serde_json::Value;

const DUMMY_AWS: [(&str, &str); 7] = [
    ("AWS_ACCESS_KEY_ID", "testing"),
    ("AWS_SECRET_ACCESS_KEY", "testing"),
    ("AWS_REGION", "us-east-1"),
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("AWS_CONFIG_FILE", "/dev/null"),
    ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    // Nothing can listen on port 0.
    ("AWS_ENDPOINT_URL", "http://127.0.0.1:0"),
];

/// Builds the program once per test process, unless `SILVERSMITH_TEST_BINARIES` names a folder that holds it.
pub fn binary(name: &str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    if let Some(folder) = env::var_os("SILVERSMITH_TEST_BINARIES") {
        return crate::repository().join(folder).join(name);
    }
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    built.entry(name.to_owned()).or_insert_with(|| build(name)).clone()
}

pub fn command(name: &str) -> Command {
    let mut command = Command::new(binary(name));
    remove_variables(&mut command, &["AWS_", "AZURE_", "IDENTITY_", "SILVERSMITH_"]);
    command.envs(DUMMY_AWS);
    command
}

fn build(name: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(crate::repository()).args(["build", "--message-format=json-render-diagnostics", "--bin", name]);
    if !cfg!(debug_assertions) {
        cargo.arg("--release");
    }
    // Cargo sets these for the test, and build scripts that watch them would run again.
    remove_variables(&mut cargo, &["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_", "CARGO_CRATE_", "OUT_DIR"]);
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{name} does not build:\n{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .find_map(|message| message.unwrap()["executable"].as_str().map(PathBuf::from))
        .expect("cargo names the program that it built")
}

fn remove_variables(command: &mut Command, prefixes: &[&str]) {
    for (name, _) in env::vars_os() {
        if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
}
