//! The fields that files had, and those among them that were new. A batch compares them with the known ones at its end.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use engine::infer::{NewField, Shape, Shapes};
use serde::Serialize;

use crate::store::Readers;

/// The fields of some files of one dataset.
#[derive(Clone, Debug)]
pub struct SeenFields {
    pub shapes: Shapes,
    /// Who may read all of those files.
    pub readers: Readers,
}

/// [`SeenFields`] by dataset.
#[derive(Clone, Debug, Default)]
pub struct SeenByDataset(pub(crate) BTreeMap<String, SeenFields>);

impl SeenByDataset {
    pub(crate) fn of_file(dataset: &str, key: &str, mut shapes: Shapes, readers: Readers) -> Self {
        shapes.set_file(key);
        let seen = (shapes.count() > 0).then(|| (dataset.to_owned(), SeenFields { shapes, readers }));
        Self(seen.into_iter().collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn add(&mut self, other: &Self) {
        for (dataset, more) in &other.0 {
            match self.0.get_mut(dataset) {
                Some(seen) => {
                    seen.shapes.absorb(&more.shapes);
                    seen.readers = seen.readers.and(more.readers);
                }
                None => drop(self.0.insert(dataset.clone(), more.clone())),
            }
        }
    }
}

/// The fields that a batch was the first to bring.
#[derive(Clone, Debug, Default, Serialize)]
pub struct NewFields {
    pub datasets: BTreeMap<String, DatasetNews>,
    /// Why datasets could not be watched.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
}

impl NewFields {
    pub fn count(&self) -> u64 {
        self.datasets.values().map(|news| news.count).sum()
    }
}

/// One dataset's new fields.
#[derive(Clone, Debug, Serialize)]
pub struct DatasetNews {
    pub count: u64,
    /// The first few.
    pub fields: Vec<NewField>,
}

/// Each dataset's known fields, as this process last saw them in `state`.
#[derive(Default)]
pub(crate) struct KnownFields(pub Mutex<HashMap<String, Shape>>);
