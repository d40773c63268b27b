//! The `silversmith` command: each case writes a few files, runs the real program, and compares what comes out.

mod archives;
mod check;
mod convert;
mod errors;
mod examples;
mod init;
mod merge;
mod merge_races;
mod real_shapes;
mod rebuild;
mod released;
mod run;
mod s3;
mod sandbox;
mod saved_forms;
