//! The repairing parser: text to a flat tape of spans, read through [`Value`].
//!
//! One parser reads strict and damaged input. Nothing is copied or converted on the way: a number stays the digits
//! that were written, and a string is unescaped only when somebody asks for its text.

mod blank;
mod builder;
mod canonical;
mod causes;
mod copy;
mod document;
mod escape;
mod fault;
mod guess;
mod key;
mod parser;
mod scalar;
pub(crate) mod scan;
mod string;
mod tape;
mod typed;
mod wrapper;
mod write;

pub(crate) use builder::TapeBuilder;
pub(crate) use canonical::Numbers;
pub(crate) use copy::NamedArray;
pub use document::Document;
pub(crate) use key::{Name, conflict};
pub(crate) use parser::{Failed, Parsed, Parser};
pub(crate) use tape::{Children, Key, Node, Tape};
pub use tape::{Kind, Value};
pub(crate) use wrapper::Wrapper;
