//! Storage and the safe move: what every back end must do, and that no crash, race or odd key loses an upload.

mod archives;
mod behaviour;
mod fixture;
mod odd_keys;
mod outputs;
mod processes;
mod s3_answers;
mod seeded;
mod sweeping;
