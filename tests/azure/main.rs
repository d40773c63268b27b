//! Azure: the store on Azurite and on scripted answers, the real handler under a stand-in host, and the Bicep files.

mod answers;
mod blobs;
mod command;
mod handler;
mod race;
mod script;
mod sign_in;
mod template;

use std::fs;
use std::sync::Arc;

use pipeline::platform::Connector;
use pipeline::store::{Location, Store};
use tempfile::TempDir;

fn open(connection_string: &str, location: &str) -> Arc<dyn Store> {
    let settings = [("AZURE_STORAGE_CONNECTION_STRING", connection_string)].into_iter().collect();
    azure::Containers::new(settings).open(&Location::parse(location).unwrap()).unwrap()
}

/// A folder that holds only this configuration.
fn project(toml: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("silversmith.toml"), toml).unwrap();
    folder
}

/// What the command printed on standard output and standard error, once it has ended with `status`.
fn run(folder: &TempDir, environment: &[(String, String)], arguments: &[&str], status: i32) -> String {
    let mut command = support::command("silversmith");
    let output = command.args(arguments).envs(environment.to_vec()).current_dir(folder).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{arguments:?}: {text}");
    text
}

fn variables(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
}
