//! A folder with a configuration, beside a database, used as a person would use them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, SystemTime};

use serde_json::Value;
use tempfile::TempDir;

use crate::database::{Database, Product};

pub struct Site {
    pub db: Database,
    folder: TempDir,
}

pub fn text(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

impl Site {
    pub fn new(product: Product) -> Self {
        Self { db: Database::create(product), folder: TempDir::new().unwrap() }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// One table `t`, with these further settings in its `load`. With no columns, they are automatic.
    pub fn configure(&self, columns: &[&str], load: &str) {
        self.configure_with("", "", columns, load);
    }

    /// A column is `name`, for `$.name`, or `name=PATH`.
    pub fn configure_with(&self, dataset: &str, table: &str, columns: &[&str], load: &str) {
        let column = |column: &&str| match column.split_once('=') {
            Some((name, path)) => format!("{name} = \"{path}\"\n"),
            None => format!("{column} = \"$.{column}\"\n"),
        };
        let columns: String = columns.iter().map(column).collect();
        let heading = if columns.is_empty() { "" } else { "[tables.t.columns]" };
        let comma = if load.is_empty() { "" } else { "," };
        let load = format!("load = {{ url = {{ env = \"DB\" }}{comma} {load} }}");
        let toml =
            format!("[datasets.d]\n{dataset}\n[tables.t]\ndataset = \"d\"\n{table}\n{load}\n{heading}\n{columns}");
        self.write("silversmith.toml", toml);
    }

    #[track_caller]
    pub fn upload(&self, key: &str, second: u64, json: impl AsRef<[u8]>) {
        self.write_upload(key, second, json);
        self.ingest();
    }

    /// Starts again with no uploads and no outputs. The database stays as it is.
    pub fn clear_files(&self) {
        for folder in ["in", "data"] {
            let _ = fs::remove_dir_all(self.path(folder));
        }
    }

    /// Ingests files in one run. Their order is that of their keys.
    #[track_caller]
    pub fn upload_all(&self, files: impl IntoIterator<Item = (String, String)>) {
        for (key, json) in files {
            self.write_upload(&key, 0, json);
        }
        self.ingest();
    }

    /// Puts a file among the uploads, as if it had been written at this second of some past day.
    pub fn write_upload(&self, key: &str, second: u64, json: impl AsRef<[u8]>) {
        let name = format!("in/{key}");
        self.write(&name, json);
        let uploaded = SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000 + second);
        File::options().write(true).open(self.path(&name)).unwrap().set_modified(uploaded).unwrap();
    }

    #[track_caller]
    pub fn ingest(&self) {
        self.run(&["run", "in", "--out", "data"], 0);
    }

    /// Loads while the CSVs of all but these uploads to `t` are out of sight, as if those had not landed yet.
    #[track_caller]
    pub fn load_only(&self, uploads: &[&str]) -> Value {
        fs::rename(self.path("data/csv/t"), self.path("hidden")).unwrap();
        fs::create_dir(self.path("data/csv/t")).unwrap();
        let shift = |from: &str, to: &str| {
            for key in uploads {
                fs::rename(self.path(format!("{from}/{key}.csv")), self.path(format!("{to}/{key}.csv"))).unwrap();
            }
        };
        shift("hidden", "data/csv/t");
        let summary = self.load();
        shift("data/csv/t", "hidden");
        fs::rename(self.path("hidden"), self.path("data/csv/t")).unwrap();
        summary
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = support::command("silversmith");
        command.current_dir(self.folder.path()).env("DB", self.db.url.as_str()).args(args);
        command
    }

    #[track_caller]
    pub fn run(&self, args: &[&str], status: i32) -> String {
        let output = self.command(args).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{args:?}: {}", text(&output));
        text(&output)
    }

    #[track_caller]
    pub fn load_with_status(&self, status: i32) -> Value {
        let output = self.command(&["load", "--json"]).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{}", text(&output));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    #[track_caller]
    pub fn load(&self) -> Value {
        self.load_with_status(0)
    }

    #[track_caller]
    pub fn upload_and_load(&self, key: &str, second: u64, json: impl AsRef<[u8]>) {
        self.upload(key, second, json);
        assert_eq!(self.load()["loaded"], 1);
    }

    /// Loads, and expects one file to be rejected with all these words.
    #[track_caller]
    pub fn assert_rejected(&self, words: &[&str]) {
        let summary = self.load_with_status(1);
        assert_eq!(summary["rejected"], 1);
        assert_says(summary["rejections"][0]["message"].as_str().unwrap(), words);
    }

    /// Loads, and expects that the work cannot be done, which puts nothing in error.
    #[track_caller]
    pub fn assert_fails(&self, words: &[&str]) {
        assert_says(self.load_with_status(2)["failures"][0]["message"].as_str().unwrap(), words);
        assert_eq!(self.reports(), Vec::<Value>::new());
    }

    pub fn reports(&self) -> Vec<Value> {
        let files = walkdir::WalkDir::new(self.path("data/error")).into_iter().flatten();
        let reports = files.filter(|file| file.file_name().to_string_lossy().ends_with(".error.json"));
        reports.map(|file| serde_json::from_slice(&fs::read(file.path()).unwrap()).unwrap()).collect()
    }
}

/// What a load's summary says of its tables.
pub fn notes(summary: &Value) -> String {
    summary["notes"].as_array().unwrap().iter().map(|note| format!("{}\n", note["message"].as_str().unwrap())).collect()
}

#[track_caller]
pub fn assert_says(message: &str, words: &[&str]) {
    for word in words {
        assert!(message.contains(word), "no {word:?} in: {message}");
    }
}

/// JSON Lines of `{"id": N, "v": …}`, with enough text that a few thousand fill several batches.
pub fn numbered(ids: std::ops::Range<usize>, value: &str) -> String {
    ids.map(|id| format!("{{\"id\":{id},\"v\":\"{value}\",\"filler\":\"{}\"}}\n", "x".repeat(200))).collect()
}
