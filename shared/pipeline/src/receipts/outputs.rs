//! The outputs that exist, from listings, by which a deleted one is noticed without a request for each file.

use std::collections::{BTreeSet, HashMap};

use engine::Format;
use futures::future::{try_join_all, try_join3};
use futures::stream::{BoxStream, TryStreamExt};

use super::Receipt;
use crate::blocking::in_parallel;
use crate::config::{Config, Route};
use crate::error::Result;
use crate::names::{odd_name, report_name};
use crate::outcome::Status;
use crate::store::{self, Object, Stores};
use crate::table_names::possible_names;

/// Sizes, by key.
type Sizes = HashMap<String, u64>;

pub struct OutputListing {
    silver: Sizes,
    error: Sizes,
    tables: Sizes,
}

impl OutputListing {
    pub async fn read(config: &Config, stores: &Stores) -> Result<Self> {
        let folders: BTreeSet<_> =
            config.per_file_tables().map(|table| (format!("{}/", table.name), table.format.extension())).collect();
        let listings = folders.iter().map(|(folder, extension)| sizes(stores.holding_table(extension).list(folder)));
        let tables = try_join_all(listings.collect::<Vec<_>>());
        let (silver, error, tables) =
            try_join3(sizes(stores.silver.list("")), sizes(stores.error.list("")), tables).await?;
        Ok(Self { silver, error, tables: tables.into_iter().flatten().collect() })
    }

    pub fn has_all(&self, config: &Config, receipt: &Receipt) -> bool {
        let key = receipt.output_key();
        let Some(silver) = size(&self.silver, key, str::to_owned) else {
            return receipt.status == Status::Rejected && size(&self.error, key, report_name).is_some();
        };
        let Route::Dataset(dataset, _) = config.route(key) else { return true };
        let tables: Option<u64> =
            dataset.per_file_tables().map(|table| self.size_in(&table.name, table.format, key)).sum();
        // `run` does not sync, so a power cut can leave an output short. After a replay, the sizes are not known.
        tables.is_some_and(|tables| receipt.status != Status::Accepted || silver + tables == receipt.output_bytes)
    }

    pub fn has_any(&self, receipt: &Receipt) -> bool {
        let key = receipt.output_key();
        size(&self.silver, key, str::to_owned).or_else(|| size(&self.error, key, report_name)).is_some()
    }

    /// Whether the key has rows in a table that does not take it any more, since another dataset matches it now.
    pub fn has_leftovers(&self, config: &Config, key: &str) -> bool {
        let Route::Dataset(dataset, _) = config.route(key) else { return false };
        let is_own = |name: &str, format| dataset.per_file_tables().any(|own| own.name == name && own.format == format);
        config.per_file_tables().any(|table| {
            table
                .possible_formats()
                .any(|format| !is_own(&table.name, format) && self.size_in(&table.name, format, key).is_some())
        })
    }

    fn size_in(&self, table: &str, format: Format, key: &str) -> Option<u64> {
        possible_names(table, format, key).iter().find_map(|name| self.tables.get(name)).copied()
    }
}

/// The size of the key's output, under its usual name or its odd one.
fn size(sizes: &Sizes, key: &str, name: impl Fn(&str) -> String) -> Option<u64> {
    sizes.get(&name(key)).or_else(|| sizes.get(&name(&odd_name(key)))).copied()
}

fn sizes(listing: BoxStream<'static, store::Result<Object>>) -> impl Future<Output = store::Result<Sizes>> {
    in_parallel(listing.map_ok(|object| (object.key, object.size)).try_collect())
}
