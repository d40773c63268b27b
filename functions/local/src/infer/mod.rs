//! What sample records say about a table.
#![allow(dead_code)]

mod columns;
mod shape;

pub use columns::likely_meant;
pub use shape::Shape;
