//! Remembers which files were accepted in part, for snapshots: loading one would delete its rejected records' rows.
//!
//! The report in error says so too, but a person may delete it, and a later rejected upload replaces it.

use super::attempt::Attempt;
use crate::config::Route;
use crate::config::load::Mode;
use crate::context::Pipeline;
use crate::error::Result;
use crate::names::hash;
use crate::note::Note;

fn note_name(key: &str) -> String {
    format!("partial/{}.json", hash(key))
}

impl Pipeline {
    /// Whether the key's tables lack records that were rejected.
    pub async fn is_partly_accepted(&self, key: &str) -> Result<bool> {
        Ok(self.error_store().rejection(key).await?.is_some_and(|report| report.partial)
            || self.stores.state.head(&note_name(key)).await?.is_some())
    }
}

impl Attempt {
    fn feeds_snapshot(&self) -> bool {
        let Route::Dataset(dataset, _) = self.pipeline.config.route(&self.provenance.key) else { return false };
        dataset.tables.iter().filter_map(|table| table.load.as_ref()).any(|load| load.mode == Mode::Snapshot)
    }

    /// Before the tables are written.
    pub async fn note_partial(&mut self) -> Result<()> {
        if self.feeds_snapshot() {
            let name = note_name(&self.provenance.key);
            Note::write(&self.pipeline.stores, &name, &self.provenance.key, String::new()).await?;
            self.written.state.push(name);
        }
        Ok(())
    }

    /// After the tables of a whole upload were written.
    pub async fn clear_partial(&self) -> Result<()> {
        let (stores, name) = (&self.pipeline.stores, note_name(&self.provenance.key));
        if self.feeds_snapshot()
            && let Some(note) = stores.state.head(&name).await?
        {
            self.written.sync(stores).await?;
            self.confirm_newest().await?;
            stores.state.delete(&name, Some(&note.version)).await?;
        }
        Ok(())
    }
}
