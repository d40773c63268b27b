//! The engine, from bytes to silver and CSV, in memory.

mod cases;
mod columns;
mod configuration;
mod fields;
mod habits;
mod harness;
mod inputs;
mod limits;
mod nested;
mod paths;
mod properties;
mod reading;
mod records;
mod schemas;
mod set_aside;
mod tables;
mod values;
