//! Uploads a checked configuration, with every file that it needs, to where the functions read it.

use serde::Serialize;

use super::files::RecordedFiles;
use super::{ConfigSource, DEFAULT_FILE, Error};
use crate::config::Overrides;
use crate::config::load::{DatabaseUrl, Load};
use crate::store::{Condition, Location, Metadata};

#[derive(Debug, Serialize)]
pub struct Published {
    /// The value for `SILVERSMITH_CONFIG`.
    pub configuration: String,
    /// Everything that was written, in order.
    pub files: Vec<String>,
}

impl ConfigSource {
    /// `destination` is a folder or prefix, or the configuration's own new name if it ends in `.toml`.
    pub async fn publish(&self, destination: &str, dry_run: bool) -> Result<Published, Error> {
        let recorded = RecordedFiles::new(&self.base, &self.platform);
        let config = self.parse(&Overrides::default(), &recorded)?;
        let mut files = recorded.into_files().into_iter();
        let configuration = files.next().ok_or_else(|| Error::Missing { place: DEFAULT_FILE.to_owned() })?;
        let (base, name) = if destination.ends_with(".toml") {
            Location::parse_file(destination)?
        } else {
            (Location::parse(destination)?, DEFAULT_FILE.to_owned())
        };
        // With SILVERSMITH_CONFIG set to a stack's, this would report success and leave the user's edits behind.
        if base.describe(&name) == self.to_string() {
            return Err(Error::OntoItself { place: self.to_string() });
        }
        let is_local = |load: &Load| matches!(load.url, DatabaseUrl::Sqlite(_));
        if !matches!(base, Location::Folder(_))
            && let Some((_, table)) = config.tables().find(|(_, table)| table.load.as_ref().is_some_and(is_local))
        {
            return Err(Error::LocalDatabase { table: table.name.clone() });
        }

        let mut uploads = Vec::new();
        for file in files {
            // A file that is named by its URL stays where it is. Functions may read only their configuration's bucket.
            if let Some(bucket) = bucket_of(&file.path) {
                if bucket_of(&base.to_string()).is_some_and(|own| own != bucket) {
                    return Err(Error::Outside { path: file.path });
                }
                continue;
            }
            match base.resolve_file(&file.path) {
                Ok((folder, key)) if base.contains(&folder) && self.holds(&file.path) => {
                    uploads.push((folder, key, file.bytes));
                }
                _ => return Err(Error::Outside { path: file.path }),
            }
        }
        // Last, so that no function reads a configuration whose schemas have yet to arrive.
        uploads.push((base.clone(), name.clone(), configuration.bytes));

        let mut published = Published { configuration: base.describe(&name), files: Vec::new() };
        for (folder, key, bytes) in uploads {
            if !dry_run {
                self.platform.open(&folder)?.put(&key, bytes.into(), Metadata::new(), Condition::Any).await?;
            }
            published.files.push(folder.describe(&key));
        }
        Ok(published)
    }

    fn holds(&self, path: &str) -> bool {
        self.base.resolve_file(path).is_ok_and(|(folder, _)| self.base.contains(&folder))
    }
}

/// The bucket or container of a URL.
fn bucket_of(url: &str) -> Option<&str> {
    url.split_once("://")?.1.split('/').next()
}
