//! Tests whether a server obeys conditions. Some, such as MinIO, accept `If-Match` on a delete and ignore it.

use pipeline::store::{Condition, Metadata, Result, Store, Version};

/// The first condition that the server of `store` ignores, if any. It writes one small object, and deletes it again.
pub async fn first_ignored(store: &dyn Store) -> Result<Option<&'static str>> {
    let (key, other) = (&format!(".silversmith-probe-{:016x}", fastrand::u64(..)), Version("0".repeat(32)));
    let write = |condition| store.put(key, "{}".into(), Metadata::new(), condition);
    write(Condition::Any).await?;
    let ignored = async {
        Ok(if went_ahead(write(Condition::Absent).await)? {
            Some("If-None-Match on a write")
        } else if went_ahead(write(Condition::Is(other.clone())).await)? {
            Some("If-Match on a write")
        } else {
            went_ahead(store.delete(key, Some(&other)).await)?.then_some("If-Match on a delete")
        })
    };
    let ignored = ignored.await;
    store.delete(key, None).await?;
    ignored
}

fn went_ahead<T>(result: Result<T>) -> Result<bool> {
    match result {
        Err(error) if error.is_conflict() => Ok(false),
        other => other.map(|_| true),
    }
}
