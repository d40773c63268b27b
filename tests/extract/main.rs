//! `extract` against real HTTP servers on loopback.

mod auth;
mod children;
mod command;
mod configuration;
mod delta;
mod endings;
mod example;
mod interrupted;
mod lambda;
mod paging;
mod project;
mod proof;
mod recipes;
mod resume;
mod server;
mod shifting;
mod shop;
mod tokens;
mod transport;
