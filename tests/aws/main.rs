//! The real function binaries behind a Lambda Runtime API, wired to moto as `infra/template.yaml` says.

mod chain;
mod configuration;
mod ingest;
mod limit;
mod merge;
mod multipart;
mod policy;
mod race;
mod samples;
mod stack;
mod sweep;
mod template;
