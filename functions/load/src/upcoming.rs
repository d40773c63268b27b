//! What the pipeline does not record yet.

pub fn order(provenance: &pipeline::Provenance) -> String {
    format!("{:.9}", provenance.uploaded)
}

pub const ID_COLUMN: &str = "_id";
pub const PARENT_ID_COLUMN: &str = "_parent_id";
