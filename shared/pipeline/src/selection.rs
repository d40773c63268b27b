//! Which files `run` takes from its input.

use std::future::ready;
use std::io;
use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use crate::error::{Error, Result};
use crate::platform::Platform;
use crate::store::{self, Location, Object, Store};

/// The files that `run` takes.
pub enum Selection {
    One(String),
    /// All but hidden files and those under these prefixes.
    AllBut(Vec<String>),
}

impl Selection {
    pub async fn of(
        input: &str,
        out: &Location,
        outputs: &[Location],
        platform: &Platform,
    ) -> Result<(Arc<dyn Store>, Self)> {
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
                let inside = outputs.iter().chain([out]).filter_map(|output| whole.prefix_of(output));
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
        Ok((raw, selection))
    }

    pub fn list(self: Arc<Self>, raw: &Arc<dyn Store>, prefix: &str) -> BoxStream<'static, store::Result<Object>> {
        match &*self {
            Self::One(key) => {
                let (raw, key) = (Arc::clone(raw), key.clone());
                stream::once(async move { raw.head(&key).await }).try_filter_map(|found| ready(Ok(found))).boxed()
            }
            Self::AllBut(_) => raw.list(prefix).try_filter(move |object| ready(self.takes(&object.key))).boxed(),
        }
    }

    fn takes(&self, key: &str) -> bool {
        let is_hidden = key.split('/').any(|name| name.starts_with('.') && !matches!(name, "." | ".."));
        !is_hidden && !matches!(self, Self::AllBut(skipped) if skipped.iter().any(|prefix| key.starts_with(prefix)))
    }
}
