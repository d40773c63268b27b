//! What a release stored opens in this version, and no work is done twice. `tests/released` has the fixtures.

use support::services;

fn carries_on_from(storage: &str) {
    let mut command = std::process::Command::new(services::tools().join("python"));
    command.arg(support::repository().join("tests/released/released.py"));
    let output = command.arg("check").arg(support::binary("silversmith")).arg(storage).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "needs the servers of `make test`"]
fn in_a_folder() {
    carries_on_from("folder");
}

#[test]
#[ignore = "needs the servers of `make test`"]
fn in_a_bucket() {
    carries_on_from("bucket");
}
