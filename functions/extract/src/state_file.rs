//! A document under `state` that overlapping runs may both want to change, so each write is conditional.

use std::sync::Arc;

use pipeline::document::{self, Document};
use pipeline::store::{Condition, Store};
use serde::{Serialize, Serializer};

use crate::error::PullError;

/// A member that makes each write differ from the last, since equal bytes have equal versions on S3.
#[derive(Default)]
pub struct Nonce;

impl Serialize for Nonce {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u32(fastrand::u32(..))
    }
}

pub struct StateFile {
    store: Arc<dyn Store>,
    key: String,
    /// What to do if the file is damaged.
    remedy: &'static str,
    /// What was last read or written.
    pub expected: Condition,
}

impl StateFile {
    /// Until the file has been read, a write replaces whatever is there.
    pub fn new(store: &Arc<dyn Store>, key: String, remedy: &'static str) -> Self {
        Self { store: Arc::clone(store), key, remedy, expected: Condition::Any }
    }

    pub async fn read<T: Document>(&mut self) -> Result<Option<T>, PullError> {
        let found = match document::read(&*self.store, &self.key).await {
            Err(pipeline::Error::Damaged { why, .. }) => return Err(self.damaged(&why)),
            found => found?,
        };
        self.expected = Condition::unchanged(found.as_ref().map(|(object, _)| object));
        Ok(found.map(|(_, document)| document))
    }

    /// Fails with [`PullError::Superseded`] if another run has written since.
    pub async fn write(&mut self, document: &impl Document) -> Result<(), PullError> {
        self.expected = self.write_if(document, self.expected.clone()).await?;
        Ok(())
    }

    /// Gives the condition for the next write.
    pub async fn write_if(&self, document: &impl Document, condition: Condition) -> Result<Condition, PullError> {
        let version = match document::write(&*self.store, &self.key, document, condition).await {
            Err(error) if error.is_conflict() => return Err(PullError::Superseded),
            written => written?,
        };
        self.store.sync(std::slice::from_ref(&self.key)).await?;
        Ok(Condition::Is(version))
    }

    pub fn damaged(&self, why: &str) -> PullError {
        PullError::Setup(format!("{} is damaged ({why}): {}", self.store.location().describe(&self.key), self.remedy))
    }
}
