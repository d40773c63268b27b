//! Which silver files belong in which merged CSV, from one listing.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::TryStreamExt;
use jiff::Timestamp;
use pipeline::config::{Dataset, Route, Table};
use pipeline::store::{Object, Readers, Restriction, Store, Version};
use pipeline::{Pipeline, Provenance, is_odd_name};
use xxhash_rust::xxh3::Xxh3;

use crate::Error;

const ODD_PREFIX: &str = "_odd/";

/// The groups by their CSV's key.
pub type Plan = BTreeMap<String, Group>;

pub struct Group {
    /// The table's `merge` with the captures filled in. It is the CSV's key, unless the store cannot use it.
    pub name: String,
    pub dataset: Arc<Dataset>,
    pub table: Arc<Table>,
    /// In key order.
    pub members: Vec<Arc<Member>>,
    /// Another table that merges into the same CSV.
    pub rival: Option<String>,
}

pub struct Member {
    /// The key under which the file was uploaded.
    pub key: String,
    odd_name: Option<String>,
    pub version: Version,
    pub modified: Timestamp,
    pub size: u64,
    pub readers: Readers,
}

impl Member {
    pub fn stored_as(&self) -> &str {
        self.odd_name.as_deref().unwrap_or(&self.key)
    }
}

impl Group {
    pub fn empty(name: String, dataset: &Arc<Dataset>, table: &Arc<Table>) -> Self {
        Self { name, dataset: dataset.clone(), table: table.clone(), members: Vec::new(), rival: None }
    }

    /// The store for this group's CSV, which only those may read who may read all of its files.
    pub fn destination(&self, pipeline: &Pipeline) -> Arc<dyn Store> {
        let (stores, store) = (&pipeline.stores, pipeline.stores.holding_table(&self.name));
        let restricted = self.members.first().and_then(|first| {
            let readers = self.members.iter().map(|member| member.readers).fold(Readers::Anyone, Readers::and);
            let all = Object { readers, ..Object::new(first.stored_as(), 0, first.version.clone(), first.modified) };
            store.restricted(Restriction::Like(stores.silver.location(), &all))
        });
        restricted.unwrap_or_else(|| Arc::clone(store))
    }

    pub fn bytes(&self) -> u64 {
        self.members.iter().map(|member| member.size).sum()
    }

    /// A hash of all in the configuration that decides the CSV's content.
    pub fn definition(&self) -> String {
        let mut hash = Hash::default();
        hash.add(&self.table.name);
        hash.add(self.table.fingerprint());
        hash.add(self.table.merge.as_ref().map(ToString::to_string).unwrap_or_default());
        hash.add(self.dataset.pattern.to_string());
        hash.add([u8::from(self.table.load.is_some())]);
        hash.finish()
    }

    /// A hash of all that decides the CSV's content.
    pub fn fingerprint(&self) -> String {
        let mut hash = Hash::default();
        hash.add(self.definition());
        for member in &self.members {
            hash.add(&member.key);
            hash.add(&member.version.0);
            // On S3, equal bytes have equal versions even when their metadata says to read them differently.
            hash.add(member.modified.as_nanosecond().to_le_bytes());
        }
        hash.finish()
    }
}

pub fn merged_tables(pipeline: &Pipeline) -> impl Iterator<Item = (&Arc<Dataset>, &Arc<Table>)> {
    pipeline.config.tables().filter(|(_, table)| table.merge.is_some())
}

pub async fn plan(pipeline: &Pipeline) -> Result<Plan, Error> {
    let mut by_name = Plan::new();
    for prefix in prefixes(pipeline) {
        let mut listing = pipeline.stores.silver.list(&prefix);
        while let Some(object) = listing.try_next().await? {
            if let Some(member) = member(pipeline, object).await? {
                assign(pipeline, Arc::new(member), &mut by_name);
            }
        }
    }
    let by_key = by_name.into_iter().map(|(name, mut group)| {
        group.members.sort_by(|a, b| a.key.cmp(&b.key));
        (pipeline.stores.merged_key(&group.table, &name), group)
    });
    Ok(by_key.collect())
}

/// The parts of silver that can hold a merged table's files, none inside another.
fn prefixes(pipeline: &Pipeline) -> Vec<String> {
    let mut prefixes: Vec<String> =
        merged_tables(pipeline).map(|(dataset, _)| dataset.pattern.literal_prefix().to_owned()).collect();
    if !prefixes.is_empty() {
        prefixes.push(ODD_PREFIX.to_owned());
    }
    prefixes.sort();
    prefixes.dedup_by(|later, earlier| later.starts_with(earlier.as_str()));
    prefixes
}

async fn member(pipeline: &Pipeline, listed: Object) -> Result<Option<Member>, Error> {
    let Object { key, version, modified, size, readers, .. } = listed;
    if key.ends_with('/') {
        return Ok(None);
    }
    let mut member = Member { key, odd_name: None, version, modified, size, readers };
    if is_odd_name(&member.key) {
        let Some(object) = pipeline.stores.silver.head(&member.key).await? else { return Ok(None) };
        member.odd_name =
            Some(std::mem::replace(&mut member.key, Provenance::recover(&pipeline.stores, &object).await?.key));
    }
    Ok(Some(member))
}

fn assign(pipeline: &Pipeline, member: Arc<Member>, groups: &mut Plan) {
    let Route::Dataset(dataset, captures) = pipeline.config.route(&member.key) else { return };
    for table in &dataset.tables {
        let Some(name) = table.merged_name(&captures) else { continue };
        let group = groups.entry(name).or_insert_with_key(|name| Group::empty(name.clone(), &dataset, table));
        if group.table.name == table.name {
            group.members.push(member.clone());
        } else {
            group.rival = Some(table.name.clone());
        }
    }
}

#[derive(Default)]
struct Hash(Xxh3);

impl Hash {
    /// Each part goes in with its length, so that no two lists of parts give the same bytes.
    fn add(&mut self, part: impl AsRef<[u8]>) {
        self.0.update(&(part.as_ref().len() as u64).to_le_bytes());
        self.0.update(part.as_ref());
    }

    fn finish(&self) -> String {
        format!("{:032x}", self.0.digest128())
    }
}
