//! Where `tests/services/services.py` put each server. A test that calls one of these is `#[ignore]`d.

use std::path::PathBuf;

fn setting(name: &str) -> String {
    let name = format!("SILVERSMITH_TEST_{name}");
    std::env::var(&name).unwrap_or_else(|_| panic!("{name} is not set: run `make test`, or see docs/development.md"))
}

pub fn moto() -> String {
    setting("MOTO")
}

pub fn seaweedfs() -> String {
    setting("SEAWEEDFS")
}

pub fn seaweedfs_over_tls() -> String {
    setting("SEAWEEDFS_TLS")
}

/// A connection string with a made-up key.
pub fn azurite() -> String {
    setting("AZURITE")
}

pub fn bicep() -> PathBuf {
    setting("BICEP").into()
}

pub fn postgres() -> String {
    setting("POSTGRES")
}

pub fn mysql() -> String {
    setting("MYSQL")
}

/// Never started here: whoever has a server gives its URL.
pub fn sqlserver() -> String {
    setting("SQLSERVER")
}

/// The private CA that signed both databases' certificate.
pub fn ca() -> PathBuf {
    setting("CA").into()
}

/// The folder with `python`, `cfn-lint` and the other pinned tools.
pub fn tools() -> PathBuf {
    setting("TOOLS").into()
}

/// The folder with `psql` and `mysql`.
pub fn programs() -> PathBuf {
    setting("PROGRAMS").into()
}
