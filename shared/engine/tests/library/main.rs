//! The engine as a library, used only through its public face.

mod inference;
mod jobs;
mod parquet;
mod schema_nodes;
mod types;
