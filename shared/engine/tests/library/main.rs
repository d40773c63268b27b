//! The engine as a library, used only through its public face.

mod inference;
mod jobs;
mod schema_nodes;
mod types;
