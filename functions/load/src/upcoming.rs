//! What the pipeline does not record yet.

pub fn order(provenance: &pipeline::Provenance) -> String {
    format!("{:.9}", provenance.uploaded)
}
