//! A schema file and the local files that its `$ref`s reach. Nothing is ever fetched from the web.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use jsonschema::{Retrieve, Uri, Validator};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde_json::{Map, Value};
use url::Url;

use super::adapter::Tape;
use super::identifiers::Identifiers;
use super::keywords::{Options, with_all_formats};
use super::rewrite::{is_early_openapi, rewrite};
use super::shortcut::with_shortcuts;
use crate::parse::Document;

/// Reads a schema, and the files that it refers to.
pub trait Files: Sync {
    /// `path` is absolute, or relative to wherever the first schema's path is.
    fn read(&self, path: &str) -> std::io::Result<Vec<u8>>;

    /// Shows `visit` each JSON file in `folder` that could be a schema: its path from there, and its bytes. `folder`
    /// is empty or ends in a slash. With `is_deep`, the folders inside it are searched too.
    ///
    /// A `$ref` finds a file by its `$id` this way, and then [reads](Self::read) it. By default there are no files.
    fn search(&self, _folder: &str, _is_deep: bool, _visit: &mut dyn FnMut(&str, &[u8])) -> std::io::Result<()> {
        Ok(())
    }
}

/// The schema's folder as the validator sees it. The levels give `../` somewhere to go.
const FOLDER: &str = "json-schema:///_/_/_/_/_/_/_/_/";

pub const UNSAFE_IN_URI: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');
const UNSAFE_IN_POINTER: &AsciiSet = &UNSAFE_IN_URI.add(b'%').add(b'#').add(b'\\');

#[derive(Clone, Debug)]
pub struct Documents {
    /// The schema itself, with the fragment that its path had.
    pub root: Url,
    /// What the root calls itself, which relative `$ref`s are resolved against.
    id: Option<Url>,
    loaded: Arc<HashMap<Url, Value>>,
    /// Each URL that a loaded file has, and the folder of that file.
    bases: Vec<(Url, String)>,
    identifiers: Identifiers,
    /// Each pattern as the validator has it, and as it was written.
    patterns: HashMap<String, String>,
}

/// Hands out what is loaded, and notes what is not.
struct Retriever {
    loaded: Arc<HashMap<Url, Value>>,
    missing: Arc<Mutex<Vec<Url>>>,
}

impl Retrieve for Retriever {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        let url = without_fragment(&Url::parse(uri.as_str())?);
        self.loaded.get(&url).cloned().ok_or_else(|| {
            self.missing.lock().expect("no holder panics").push(url);
            "no local file has this $id, and a $ref reaches only local files, never the web. Put the file with that $id \
             beside the schema, or list its folder in the dataset's schema_folders"
                .into()
        })
    }
}

fn without_fragment(url: &Url) -> Url {
    let mut url = url.clone();
    url.set_fragment(None);
    url
}

fn read(path: &str, files: &dyn Files) -> Result<Value, String> {
    let bytes = files.read(path).map_err(|error| format!("cannot read {path}: {error}"))?;
    let text = crate::decode::whole_text(&bytes).map_err(|cause| format!("{path}: {cause}"))?;
    let document = Document::parse(text.into_bytes()).map_err(|report| {
        if path.ends_with(".yaml") || path.ends_with(".yml") {
            format!("{path} is YAML, which is not read: save it as JSON")
        } else {
            format!("{path}, {}", report.errors[0])
        }
    })?;
    Ok(document.root().to_serde())
}

/// A path's folder with its last slash, and its file name.
fn split_path(path: &str) -> (&str, &str) {
    path.split_at(path.rfind(['/', '\\']).map_or(0, |at| at + 1))
}

/// The file that a schema's path names, and the JSON Pointer that may follow it.
pub fn split_pointer(path: &str) -> (&str, Option<&str>) {
    path.find("#/").map_or((path, None), |at| (&path[..at], Some(&path[at + 1..])))
}

/// What `schema` calls itself, if it was found at `url`.
fn own_id(schema: &Value, url: &Url) -> Option<Url> {
    ["$id", "id"].iter().find_map(|keyword| url.join(schema.get(keyword)?.as_str()?).ok())
}

impl Documents {
    /// `path` may end in a fragment, as in `page.schema.json#/properties/value`. A `$ref` may find files in `folders`.
    pub fn open(path: &str, folders: &[String], files: &dyn Files) -> Result<Self, String> {
        let (file, _) = split_pointer(path);
        let (folder, name) = split_path(file);
        let mut root = Url::parse(FOLDER).expect("the constant is a URL");
        root.path_segments_mut().expect("the constant has a path").pop_if_empty().push(name);
        let schema = read(file, files)?;
        let mut documents = Self {
            id: own_id(&schema, &root),
            root: root.clone(),
            loaded: Arc::default(),
            bases: Vec::new(),
            identifiers: Identifiers::new(folder, folders),
            patterns: HashMap::new(),
        };
        documents.add(root, file, schema);
        Ok(documents.pointed_at(path))
    }

    /// The same files, with the part that `path` points at for their root.
    pub fn pointed_at(mut self, path: &str) -> Self {
        let fragment = split_pointer(path).1.map(|pointer| utf8_percent_encode(pointer, UNSAFE_IN_URI).to_string());
        self.root.set_fragment(fragment.as_deref());
        self
    }

    fn add(&mut self, url: Url, path: &str, mut schema: Value) {
        let in_openapi = self.all().any(is_early_openapi);
        rewrite(&mut schema, in_openapi, &mut self.patterns);
        let urls = [Some(url.clone()), own_id(&schema, &url)].into_iter().flatten();
        self.bases.extend(urls.map(|url| (url, split_path(path).0.to_owned())));
        Arc::make_mut(&mut self.loaded).insert(url, schema);
    }

    /// `message` with `pattern` spelled as its author wrote it.
    pub fn as_written(&self, pattern: Option<&str>, message: String) -> String {
        let Some((pattern, written)) = pattern.and_then(|pattern| self.patterns.get_key_value(pattern)) else {
            return message;
        };
        // A failed match shows the pattern as it is, and an invalid pattern is shown as JSON.
        let plain = |text: &str| format!("\"{text}\"");
        let spell = if message.contains(&plain(pattern)) { plain } else { |text: &str| Value::from(text).to_string() };
        message.replace(&spell(pattern), &spell(written))
    }

    pub fn root_file(&self) -> &Value {
        &self.loaded[&without_fragment(&self.root)]
    }

    pub fn all(&self) -> impl Iterator<Item = &Value> {
        self.loaded.values()
    }

    /// Whether any object in any document has a member by this key that passes `test`.
    pub fn have(&self, key: &str, test: fn(&Value) -> bool) -> bool {
        self.all().any(|document| has_member(document, key, test))
    }

    /// Compiles the part at `target`, loading the files that turn out to be needed.
    pub fn compile(&mut self, target: &Url, files: &dyn Files) -> Result<Validator<Tape>, String> {
        let file = without_fragment(&self.root);
        if let Some(validator) = self.compile_alone(target) {
            return Ok(validator);
        }
        let (base, schema) = if *target == file {
            (file.as_str(), self.root_file().clone())
        } else {
            let mut reference = Map::from_iter([("$ref".to_owned(), target.as_str().into())]);
            reference.extend(self.root_file().get("$schema").map(|draft| ("$schema".to_owned(), draft.clone())));
            (FOLDER, reference.into())
        };
        loop {
            let missing = Arc::default();
            let retriever = Retriever { loaded: self.loaded.clone(), missing: Arc::clone(&missing) };
            let options = self.options(|key, test| self.have(key, test)).with_base_uri(base);
            let error = match options.with_retriever(retriever).build(&schema) {
                Ok(validator) => return Ok(validator),
                Err(error) => error,
            };
            let missing = std::mem::take(&mut *missing.lock().expect("no holder panics"));
            let Some((path, url)) = self.first_local(missing, files)? else {
                let cause = self.as_written(error.instance().as_str(), error.to_string()).replace(FOLDER, "");
                return Err(match error.instance_path().as_str() {
                    "" => cause,
                    place if self.root_file().get("$schema").is_none() => {
                        format!("at {place}: {cause} (read as draft 2020-12, since it names no $schema)")
                    }
                    place => format!("at {place}: {cause}"),
                });
            };
            let referred = read(&path, files).map_err(|why| match files.read(&path) {
                Err(_) if !url.as_str().starts_with("json-schema:") => {
                    format!("{why}, and no file beside the schema or in the dataset's schema_folders has the $id {url}")
                }
                _ => why,
            })?;
            self.add(url, &path, referred);
        }
    }

    fn options<'a>(&self, has: impl Fn(&str, fn(&Value) -> bool) -> bool) -> Options<'a> {
        let options = jsonschema::options_for::<Tape>().should_validate_formats(true);
        with_shortcuts(with_all_formats(options, self.root_file()), has)
    }

    /// A definition that refers to nothing needs none of the others, of which a file may have hundreds, each for a
    /// table. With `None`, the whole file must be compiled, if only to explain an error.
    fn compile_alone(&self, target: &Url) -> Option<Validator<Tape>> {
        let is_definition = target.fragment()?.strip_prefix("/$defs/").is_some_and(|name| !name.contains('/'));
        let part =
            self.get(target).filter(|_| is_definition && without_fragment(target) == without_fragment(&self.root))?;
        let has = |key: &str, test| has_member(part, key, test);
        if ["$ref", "$dynamicRef", "$recursiveRef", "$schema"].iter().any(|keyword| has(keyword, |_| true)) {
            return None;
        }
        let mut alone = part.as_object()?.clone();
        alone.extend(self.root_file().get("$schema").map(|draft| ("$schema".to_owned(), draft.clone())));
        self.options(has).build(&alone.into()).ok()
    }

    /// The first of `urls` that a local file stands for, and that file's path. If the file that a URL names by its
    /// path cannot be read, and none has it as its `$id`, that path is still given, so that reading it says why.
    fn first_local(&mut self, urls: Vec<Url>, files: &dyn Files) -> Result<Option<(String, Url)>, String> {
        for url in urls {
            let by_path = self.paths_of(&url);
            let path = match by_path.iter().find(|path| files.read(path).is_ok()) {
                Some(path) => Some(path.clone()),
                None => self.identifiers.find(&url, files)?.or(by_path.into_iter().next()),
            };
            if let Some(path) = path {
                return Ok(Some((path, url)));
            }
        }
        Ok(None)
    }

    /// The files that `url` could mean, if it is written relative to a file that is loaded.
    fn paths_of(&self, url: &Url) -> Vec<String> {
        let mut paths = Vec::new();
        for (base, folder) in &self.bases {
            let relative = base.join(".").ok().and_then(|base| base.make_relative(url));
            let path =
                relative.and_then(|path| Some(format!("{folder}{}", percent_decode_str(&path).decode_utf8().ok()?)));
            paths.extend(path.filter(|path| !paths.contains(path)));
        }
        paths
    }

    /// The subschema at `url`, if a JSON Pointer leads to it.
    pub fn get(&self, url: &Url) -> Option<&Value> {
        let file = without_fragment(url);
        let is_root = self.id.as_ref().is_some_and(|id| without_fragment(id) == file);
        let document = if is_root { self.root_file() } else { self.loaded.get(&file)? };
        document.pointer(&percent_decode_str(url.fragment().unwrap_or_default()).decode_utf8().ok()?)
    }

    /// The subschema under `keys` in the one at `url`.
    pub fn child(&self, url: &Url, keys: &[&str]) -> Option<Url> {
        let pointer: String = keys.iter().map(|key| format!("/{}", pointer_token(key))).collect();
        let mut child = url.clone();
        child.set_fragment(Some(&format!(
            "{}{}",
            url.fragment().unwrap_or_default(),
            utf8_percent_encode(&pointer, UNSAFE_IN_POINTER)
        )));
        self.get(&child).map(|_| child)
    }

    /// How `schema = "..."` names the subschema at `url`.
    pub fn setting_for(&self, url: &Url) -> Option<String> {
        let is_own_id = self.id.as_ref().is_some_and(|id| without_fragment(id) == without_fragment(url));
        Some(format!(
            "{}#{}",
            self.paths_of(&without_fragment(if is_own_id { &self.root } else { url })).first()?,
            url.fragment()?
        ))
    }

    /// Where a `$ref` in the subschema at `from` leads.
    pub fn resolve(&self, from: &Url, reference: &str) -> Option<Url> {
        [Some(from), self.id.as_ref()].into_iter().flatten().find_map(|base| {
            let mut target = base.join(reference).ok()?;
            if let Some(anchor) =
                target.fragment().filter(|fragment| !fragment.is_empty() && !fragment.starts_with('/'))
            {
                let file = without_fragment(&target);
                target = self.child(&file, &find_anchor(self.get(&file)?, anchor)?)?;
            }
            self.get(&target).map(|_| target)
        })
    }
}

pub fn pointer_token(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// The keys that lead to the subschema that calls itself `anchor`.
fn find_anchor<'a>(schema: &'a Value, anchor: &str) -> Option<Vec<&'a str>> {
    let is_called = |keyword| schema[keyword].as_str().is_some_and(|name| name.trim_start_matches('#') == anchor);
    if ["$anchor", "$id", "id"].into_iter().any(is_called) {
        return Some(Vec::new());
    }
    schema.as_object()?.iter().find_map(|(key, inner)| Some([vec![key.as_str()], find_anchor(inner, anchor)?].concat()))
}

fn has_member(value: &Value, key: &str, test: fn(&Value) -> bool) -> bool {
    let members = value.as_object().into_iter().flat_map(|members| members.values());
    let mut inner = members.chain(value.as_array().into_iter().flatten());
    value.get(key).is_some_and(test) || inner.any(|inner| has_member(inner, key, test))
}
