//! A folder with a configuration of one API, `shop`, and ways to pull it and to see what arrived.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use extract::{Options, Pulled, Status};
use pipeline::config::Overrides;
use pipeline::config_source::ConfigSource;
use pipeline::document::pulls::CompletePull;
use serde_json::Value;
use tempfile::TempDir;

use crate::server::Server;

/// In the environment of every command, as `SHOP_SECRET`.
pub const SECRET: &str = "s3cret/with+odd=signs";

pub struct Project {
    folder: TempDir,
    origin: String,
}

impl Project {
    pub fn new(server: &Server, settings: &str) -> Self {
        let project = Self { folder: TempDir::new().unwrap(), origin: server.origin.clone() };
        project.configure(settings);
        project
    }

    /// `ORIGIN` stands for the server's. There are no retries unless the settings ask for some.
    pub fn configure(&self, settings: &str) {
        let retries = if settings.contains("retries") { "" } else { "retries = 0\n" };
        let text = format!("[apis.shop]\nurl = 'ORIGIN/v1/orders'\n{retries}{settings}\n");
        fs::write(self.path("silversmith.toml"), text.replace("ORIGIN", &self.origin)).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn pull(&self) -> Pulled {
        self.pull_with(&Options::default())
    }

    pub fn pull_with(&self, options: &Options) -> Pulled {
        self.pull_all(options).remove(0)
    }

    /// `shop` first, then the other APIs.
    pub fn pull_all(&self, options: &Options) -> Vec<Pulled> {
        runtime().block_on(extract::run(&self.pipeline(), options)).unwrap().apis
    }

    fn pipeline(&self) -> pipeline::Pipeline {
        let origin = ConfigSource::find(self.path("silversmith.toml").to_str(), pipeline::Platform::default()).unwrap();
        origin.pipeline(&Overrides::default()).unwrap()
    }

    #[track_caller]
    pub fn complete(&self) -> Pulled {
        let pulled = self.pull();
        assert_eq!(pulled.status, Status::Complete, "{pulled:?}");
        pulled
    }

    /// Gives the error, having checked that the pull left nothing behind.
    #[track_caller]
    pub fn fails(&self, cause: &str) -> String {
        let before = (self.raw(), self.watermark());
        let pulled = self.pull();
        assert_eq!(pulled.status, Status::Failed, "{pulled:?}");
        let error = pulled.error.unwrap();
        assert!(error.contains(cause), "{error:?} does not say {cause:?}");
        assert_eq!((self.raw(), self.watermark()), before);
        error
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = support::command("silversmith");
        command.args(arguments).current_dir(self.folder.path()).env("SHOP_SECRET", SECRET);
        command
    }

    /// Checks the exit status, and gives all that was printed.
    #[track_caller]
    pub fn run(&self, arguments: &[&str], status: i32) -> String {
        printed(&self.command(arguments).output().unwrap(), status)
    }

    pub fn files(&self) -> Vec<PathBuf> {
        files(self.path("data/raw/shop"))
    }

    pub fn raw(&self) -> String {
        self.files().iter().map(|file| fs::read_to_string(file).unwrap()).collect()
    }

    pub fn records(&self) -> Vec<Value> {
        self.raw().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The lines that an API has put in raw, sorted, with repeats.
    pub fn lines_of(&self, api: &str) -> Vec<String> {
        let is_committed = |file: &PathBuf| file.extension().is_some_and(|extension| extension == "jsonl");
        let files = files(self.path("data/raw").join(api)).into_iter().filter(is_committed);
        let text: String = files.map(|file| fs::read_to_string(file).unwrap()).collect();
        let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
        lines.sort();
        lines
    }

    /// What a snapshot `load` would be told, newest first.
    pub fn complete_pulls(&self, api: &str) -> Vec<CompletePull> {
        let pipeline = self.pipeline();
        runtime().block_on(pipeline::document::pulls::complete(&pipeline.config, &*pipeline.stores.state, api)).unwrap()
    }

    /// Sorted, with repeats.
    pub fn ids(&self) -> Vec<u64> {
        let mut ids: Vec<u64> = self.records().iter().map(|record| record["id"].as_u64().unwrap()).collect();
        ids.sort_unstable();
        ids
    }

    pub fn state(&self) -> String {
        fs::read_to_string(self.path("data/state/extract/shop.json")).unwrap_or_default()
    }

    pub fn watermark(&self) -> Value {
        serde_json::from_str::<Value>(&self.state()).unwrap_or_default()["watermark"]["value"].clone()
    }
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

pub fn files(folder: PathBuf) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

#[track_caller]
pub fn printed(output: &Output, status: i32) -> String {
    let text = String::from_utf8_lossy(&[&output.stdout[..], &output.stderr[..]].concat()).into_owned();
    assert_eq!(output.status.code(), Some(status), "{text}");
    text
}

pub fn up_to(last: u64) -> Vec<u64> {
    (1..=last).collect()
}
