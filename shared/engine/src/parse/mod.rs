//! The repairing parser: text to a flat tape of spans, read through [`Value`].
//!
//! One parser reads strict and damaged input. Nothing is copied or converted on the way: a number stays the digits
//! that were written, and a string is unescaped only when somebody asks for its text.

mod blank;
mod canonical;
mod document;
mod escape;
mod fault;
mod guess;
mod key;
mod lines;
mod parser;
mod records;
mod scalar;
pub(crate) mod scan;
mod string;
mod tape;
mod typed;
mod walker;
mod write;

pub(crate) use canonical::Numbers;
pub use document::Document;
pub(crate) use fault::Fault;
pub(crate) use key::Name;
pub(crate) use parser::Parser;
pub use records::{Records, SilverForm};
pub(crate) use tape::{Children, Node, Tape};
pub use tape::{Kind, Value};
pub(crate) use walker::{Consumer, Cursor, Shape, Stop, Walker};
