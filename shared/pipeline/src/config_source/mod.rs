//! Finds the configuration, in a folder or in a cloud, and turns it into a [`Pipeline`].

mod files;
mod reload;
mod upload;

use std::sync::Arc;
use std::{env, fmt, io};

use futures::FutureExt;

use crate::config::load::DatabaseUrl;
use crate::config::{Config, ConfigError, Overrides};
use crate::context::Pipeline;
use crate::platform::Platform;
use crate::secret::{ExposeSecret, SecretRef};
use crate::store::{self, Location, Stores};
use files::{FileAddress, RecordedFiles};
pub use reload::Reloader;
pub use upload::Published;

const KEEP_RAW: &str = "SILVERSMITH_KEEP_RAW";
const DEFAULT_FILE: &str = "silversmith.toml";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "there is no configuration at {place}; `silversmith init` writes one, and `silversmith publish` uploads it"
    )]
    Missing { place: String },
    #[error("nothing says where the files are: set SILVERSMITH_CONFIG, or SILVERSMITH_RAW and the other locations")]
    Unconfigured,
    #[error("cannot read {place}")]
    Unreadable { place: String, source: io::Error },
    #[error("{path} lies outside the configuration's folder, so it cannot be published with it; move it inside")]
    Outside { path: String },
    #[error("{place} would be published onto itself; name the edited configuration with --config")]
    OntoItself { place: String },
    #[error("the table {table:?} loads into SQLite, a file on this machine; functions need a database server's URL")]
    LocalDatabase { table: String },
    #[error("{name} must be a whole number of seconds")]
    NotSeconds { name: &'static str },
    #[error("{name} must be true or false")]
    NotBoolean { name: &'static str },
    #[error(transparent)]
    Invalid(#[from] ConfigError),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Layout(#[from] crate::error::Error),
}

/// Where the configuration is.
#[derive(Clone, Debug)]
pub struct ConfigSource {
    /// What its paths are relative to.
    pub base: Location,
    /// Its name in `base`. Without one, the defaults apply.
    pub file: Option<String>,
    pub platform: Platform,
}

impl ConfigSource {
    /// The file that `flag` names, else `SILVERSMITH_CONFIG`, else `silversmith.toml` in the current folder, if any.
    pub fn find(flag: Option<&str>, platform: Platform) -> Result<Self, Error> {
        // A dead link counts as present: running on the defaults instead would skip the user's schemas.
        let here = || std::fs::symlink_metadata(DEFAULT_FILE).is_ok().then(|| DEFAULT_FILE.to_owned());
        match flag.map(str::to_owned).or_else(|| variable("SILVERSMITH_CONFIG")).or_else(here) {
            Some(named) => {
                let (base, file) = Location::parse_file(&named)?;
                Ok(Self { base, file: Some(file), platform })
            }
            None => Ok(Self { base: Location::parse(".")?, file: None, platform }),
        }
    }

    pub fn config(&self, overrides: &Overrides) -> Result<Config, Error> {
        self.parse(overrides, &RecordedFiles::new(&self.base, &self.platform))
    }

    /// As [`Self::config`], for reading all of `input`: the configuration, its schemas and its SQLite files are no
    /// data, if they lie there.
    pub fn config_for_input(&self, overrides: &Overrides, input: &Location) -> Result<Config, Error> {
        let files = RecordedFiles::new(&self.base, &self.platform);
        let mut config = self.parse(overrides, &files)?;
        let mut own: Vec<String> = files.into_files().into_iter().map(|file| file.path).collect();
        for load in config.tables().filter_map(|(_, table)| table.load.as_ref()) {
            if let DatabaseUrl::Sqlite(path) = &load.url {
                own.extend(["", "-journal", "-wal", "-shm"].map(|suffix| format!("{path}{suffix}")));
            }
        }
        for path in own {
            let (folder, name) = self.base.resolve_file(&path)?;
            config.ignored_keys.extend(input.prefix_of(&folder).map(|prefix| prefix + &name));
        }
        Ok(config)
    }

    pub fn pipeline(&self, overrides: &Overrides) -> Result<Pipeline, Error> {
        self.open(self.config(overrides)?)
    }

    /// Raw, silver, error, csv and state. `SILVERSMITH_RAW` and its like win over the file.
    pub fn locations(&self, config: &Config) -> Result<[Location; 5], Error> {
        let locate = |name, written| self.locate(name, written);
        let storage = &config.storage;
        Ok([
            locate("SILVERSMITH_RAW", &storage.raw)?,
            locate("SILVERSMITH_SILVER", &storage.silver)?,
            locate("SILVERSMITH_ERROR", &storage.error)?,
            locate("SILVERSMITH_CSV", &storage.csv)?,
            locate("SILVERSMITH_STATE", &storage.state)?,
        ])
    }

    pub fn stores(&self, config: &Config) -> Result<Stores, Error> {
        let parquet = || self.platform.open(&self.locate("SILVERSMITH_PARQUET", &config.storage.parquet)?);
        let parquet = config.uses_parquet().then(parquet).transpose()?;
        Ok(Stores { parquet, ..self.platform.open_stores(self.locations(config)?)? })
    }

    fn locate(&self, name: &str, written: &str) -> store::Result<Location> {
        variable(name).map_or_else(|| self.base.resolve(written), |given| Location::parse(&given))
    }

    /// A file that the configuration names.
    pub fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        FileAddress::resolve(&self.base, path, &self.platform)?.read_blocking()
    }

    /// The configuration file is the first that `files` records.
    fn parse(&self, overrides: &Overrides, files: &RecordedFiles) -> Result<Config, Error> {
        let place = self.to_string();
        let text = match self.file.as_deref().map(|file| files.read_and_record(file)) {
            None => Vec::new(),
            Some(Ok(text)) => text,
            Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => return Err(Error::Missing { place }),
            Some(Err(source)) => return Err(Error::Unreadable { place, source }),
        };
        let mut config = Config::parse(&place, &text, overrides, files)?;
        config.folder = self.base.clone();
        // Either is enough: a stack's default must not empty a bucket that the configuration says to keep.
        config.keep_raw |= variable(KEEP_RAW)
            .map_or(Ok(false), |text| text.to_lowercase().parse())
            .map_err(|_| Error::NotBoolean { name: KEEP_RAW })?;
        // A missing secret fails only the work that hashes: `extract` and `errors` have no need of it.
        for (reference, key) in &config.hash_keys {
            let reading = self.platform.secret(reference);
            let secret = match reference {
                SecretRef::Env(_) => reading.now_or_never().expect("the environment is read at once"),
                _ => files::wait_for(reading),
            };
            key.supply(secret.as_ref().map(|secret| secret.expose_secret().as_bytes()).map_err(ToString::to_string));
        }
        Ok(config)
    }

    fn open(&self, config: Config) -> Result<Pipeline, Error> {
        let stores = self.stores(&config)?;
        Ok(Pipeline::new(Arc::new(config), stores, self.platform.clone())?)
    }
}

impl fmt::Display for ConfigSource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => formatter.write_str(&self.base.describe(file)),
            None => formatter.write_str("the default configuration"),
        }
    }
}

/// An empty variable counts as unset, as it does in a shell.
fn variable(name: &str) -> Option<String> {
    env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}
