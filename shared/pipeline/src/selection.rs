//! Which files `run` takes from its input.

use std::collections::HashMap;
use std::future::ready;
use std::io;
use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use crate::error::{Error, Result};
use crate::names::RECEIPT_INDEX;
use crate::platform::Platform;
use crate::provenance::is_recorded;
use crate::store::{self, Location, Object, Store};

/// The folders that a run writes below its `--out`.
const OUTPUT_FOLDERS: [&str; 5] = ["silver", "error", "csv", "parquet", "state"];

/// The files that `run` takes.
pub enum Selection {
    One(String),
    /// All but the outputs of earlier runs, and the files under these prefixes, which this run writes to.
    AllBut(Vec<String>),
}

impl Selection {
    pub async fn of(input: &str, outputs: &[Location], platform: &Platform) -> Result<(Arc<dyn Store>, Self)> {
        let whole = Location::parse(input)?;
        let single = match &whole {
            Location::Folder(path) => {
                let status = std::fs::metadata(path).map_err(|error| store::Error::io(input, error))?;
                if !status.is_dir() && !status.is_file() {
                    return Err(Error::Layout(format!("{input} is neither a regular file nor a folder")));
                }
                status.is_file().then(|| Location::parse_file(input)).transpose()?
            }
            _ => match Location::parse_file(input) {
                Ok((folder, name)) => platform.open(&folder)?.head(&name).await?.map(|_| (folder, name)),
                Err(_) => None,
            },
        };
        let (raw, selection) = match single {
            Some((folder, name)) => (folder, Self::One(name)),
            None => {
                let inside = outputs.iter().filter_map(|output| whole.prefix_of(output));
                let skipped = inside.filter(|prefix| !prefix.is_empty()).collect();
                (whole, Self::AllBut(skipped))
            }
        };
        if let Some(output) = outputs.iter().find(|output| output.contains(&raw)) {
            return Err(Error::Layout(format!(
                "{input} lies inside {output}, which would be written; choose another --out"
            )));
        }
        let raw = platform.open(&raw)?;
        let is_remote_prefix = raw.capabilities().is_remote && matches!(selection, Self::AllBut(_));
        if is_remote_prefix && raw.list("").try_next().await?.is_none() {
            return Err(
                store::Error::io(input, io::Error::new(io::ErrorKind::NotFound, "no such object or prefix")).into()
            );
        }
        if let Self::AllBut(own) = &selection {
            refuse_users_files(&raw, own).await?;
        }
        Ok((raw, selection))
    }

    pub fn list(self: Arc<Self>, raw: &Arc<dyn Store>, prefix: &str) -> BoxStream<'static, store::Result<Object>> {
        match &*self {
            Self::One(key) => {
                let (raw, key) = (Arc::clone(raw), key.clone());
                stream::once(async move { raw.head(&key).await }).try_filter_map(|found| ready(Ok(found))).boxed()
            }
            Self::AllBut(own) => {
                let filter = OutputFilter { raw: Arc::clone(raw), own: own.clone(), is_output: HashMap::new() };
                let next = |(mut listing, mut filter): (BoxStream<'static, store::Result<Object>>, OutputFilter)| async {
                    loop {
                        match listing.next().await? {
                            Ok(object) if filter.is_output(&object.key).await => {}
                            listed => return Some((listed, (listing, filter))),
                        }
                    }
                };
                stream::unfold((raw.list(prefix), filter), next).boxed()
            }
        }
    }
}

/// The folders that a run writes to are not read, so JSON that a user keeps there would be left out without a word.
async fn refuse_users_files(raw: &Arc<dyn Store>, own: &[String]) -> Result<()> {
    // State has JSON of our own, which carries no metadata.
    for prefix in own.iter().filter(|prefix| !prefix.ends_with("state/")) {
        let parent = &prefix[..prefix.trim_end_matches('/').rfind('/').map_or(0, |slash| slash + 1)];
        if holds_outputs(raw, parent).await {
            break;
        }
        let is_json = |file: &Object| ready(file.key.to_ascii_lowercase().contains("json"));
        if let Some(file) = raw.list(prefix).try_filter(is_json).try_next().await? {
            let (file, folder) = (raw.location().describe(&file.key), raw.location().describe(prefix));
            return Err(Error::Layout(format!(
                "{file} would not be read, since the outputs go to {folder}; choose another --out"
            )));
        }
    }
    Ok(())
}

/// Tells what silversmith wrote from a user's own folders, which may have the same names.
struct OutputFilter {
    raw: Arc<dyn Store>,
    own: Vec<String>,
    /// By prefix, whether a run or a sweep has written its outputs there.
    is_output: HashMap<String, bool>,
}

impl OutputFilter {
    async fn is_output(&mut self, key: &str) -> bool {
        if self.own.iter().any(|prefix| key.starts_with(prefix)) {
            return true;
        }
        let mut start = 0;
        while let Some((folder, _)) = key[start..].split_once('/') {
            let parent = &key[..start];
            if OUTPUT_FOLDERS.contains(&folder) {
                if !self.is_output.contains_key(parent) {
                    let is_output = holds_outputs(&self.raw, parent).await;
                    self.is_output.insert(parent.to_owned(), is_output);
                }
                if self.is_output[parent] {
                    return true;
                }
            }
            start += folder.len() + 1;
        }
        false
    }
}

/// By the receipts of a run, or else by the metadata of the first file in one of the folders.
async fn holds_outputs(raw: &Arc<dyn Store>, parent: &str) -> bool {
    if matches!(raw.head(&format!("{parent}state/{RECEIPT_INDEX}")).await, Ok(Some(_))) {
        return true;
    }
    for folder in OUTPUT_FOLDERS {
        if let Ok(Some(first)) = raw.list(&format!("{parent}{folder}/")).try_next().await
            && matches!(raw.head(&first.key).await, Ok(Some(first)) if is_recorded(&first))
        {
            return true;
        }
    }
    false
}
