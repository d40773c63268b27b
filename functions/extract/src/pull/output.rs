//! The file in raw that a pull is writing. It is invisible until it is committed.

use std::io::Write;
use std::sync::Arc;

use pipeline::document::pulls::{PulledFile, new_key};
use pipeline::store::{self, Condition, Metadata, Store, Upload};

use crate::paging::Page;

/// Small enough for one `ingest` invocation, and little to fetch again after a crash.
const FULL_BYTES: u64 = 128 << 20;

pub struct Output {
    store: Arc<dyn Store>,
    key: String,
    upload: Box<dyn Upload>,
    records: u64,
}

impl Output {
    pub fn create(store: &Arc<dyn Store>, api: &str) -> Result<Self, store::Error> {
        let key = new_key(api);
        let upload = store.upload(&key, Metadata::new())?;
        Ok(Self { store: Arc::clone(store), key, upload, records: 0 })
    }

    pub fn append(&mut self, page: &Page) -> Result<(), store::Error> {
        for run in page.records.chunk_by(|record, next| record.line.end == next.line.start) {
            self.upload.write_all(&page.lines[run[0].line.start..run[run.len() - 1].line.end])?;
        }
        self.records += page.records.len() as u64;
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.upload.size() >= FULL_BYTES
    }

    pub fn file(&self) -> PulledFile {
        PulledFile { key: self.key.clone(), records: self.records }
    }

    /// Makes the file durable, and gives its size.
    pub async fn commit(mut self) -> Result<u64, store::Error> {
        let size = self.upload.size();
        self.upload.commit(Condition::Absent).await?;
        self.store.sync(std::slice::from_ref(&self.key)).await?;
        Ok(size)
    }
}
