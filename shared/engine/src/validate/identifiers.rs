//! Finds the local file that calls itself by the URL that a `$ref` names.

use std::collections::HashMap;

use url::Url;

use super::documents::Files;
use crate::parse::Document;

/// The folders to search. They are read once, and only if a `$ref` needs it.
#[derive(Clone, Debug)]
pub struct Identifiers {
    /// Each folder, and whether the folders inside it count too.
    folders: Vec<(String, bool)>,
    /// For each `$id`, the files that have it, and a hash of each.
    files: Option<HashMap<Url, Vec<(String, u128)>>>,
}

impl Identifiers {
    /// The schema's own folder may be a whole project's, so it is not searched in depth.
    pub fn new(own_folder: &str, listed: &[String]) -> Self {
        let listed = listed.iter().map(|folder| (format!("{}/", folder.trim_end_matches('/')), true));
        Self { folders: [(own_folder.to_owned(), false)].into_iter().chain(listed).collect(), files: None }
    }

    /// The path of the file whose `$id` is `url`.
    pub fn find(&mut self, url: &Url, files: &dyn Files) -> Result<Option<String>, String> {
        let known = match &mut self.files {
            Some(known) => known,
            unknown => unknown.insert(search(&self.folders, files)?),
        };
        let Some([(path, hash), others @ ..]) = known.get(url).map(Vec::as_slice) else { return Ok(None) };
        match others.iter().find(|(_, other)| other != hash) {
            Some((other, _)) => Err(format!("both {path} and {other} have the $id {url}, and they differ; remove one")),
            None => Ok(Some(path.clone())),
        }
    }
}

fn search(folders: &[(String, bool)], files: &dyn Files) -> Result<HashMap<Url, Vec<(String, u128)>>, String> {
    let mut known = HashMap::<_, Vec<_>>::new();
    for (folder, is_deep) in folders {
        let mut note = |name: &str, bytes: &[u8]| {
            if let Some(id) = identifier(bytes) {
                known.entry(id).or_default().push((format!("{folder}{name}"), xxhash_rust::xxh3::xxh3_128(bytes)));
            }
        };
        files
            .search(folder, *is_deep, &mut note)
            .map_err(|error| format!("cannot list the folder {folder:?}: {error}"))?;
    }
    known.values_mut().for_each(|files| files.sort());
    Ok(known)
}

fn identifier(bytes: &[u8]) -> Option<Url> {
    let document = Document::parse(crate::decode::whole_text(bytes).ok()?.into_bytes()).ok()?;
    // Draft 4 calls it `id`, as many records do too.
    let root = document.root();
    let mut id = Url::parse(&root.get("$id").or(root.get("$schema").and(root.get("id")))?.as_str()?).ok()?;
    id.set_fragment(None);
    Some(id)
}
