//! One module for each command: its arguments, its examples, and `run`.

pub mod catalog;
pub mod check;
pub mod convert;
pub mod errors;
pub mod extract;
pub mod history;
pub mod init;
pub mod invoke;
pub mod load;
pub mod merge;
pub mod publish;
pub mod replay;
pub mod run;
pub mod show;
pub mod sweep;
pub mod sync;
mod work;
