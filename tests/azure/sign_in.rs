//! Each way to sign in. Tokens come from a mock on loopback or a mock `az`, and go to a scripted server.

use std::os::unix::fs::PermissionsExt;

use support::Azurite;

use crate::script::{Script, answer};
use crate::{project, run, variables};

/// Converts one blob, and returns what the storage server was sent.
fn convert_with(more: &[(&str, &str)]) -> Vec<String> {
    let blob = answer(200, "", r#"{"a":1}"#);
    let storage = Script::new(vec![blob; 8]);
    let endpoint = format!("{}/acme", storage.endpoint);
    let environment = variables(&[&[("AZURE_STORAGE_SERVICE_ENDPOINT", endpoint.as_str())], more].concat());
    assert!(run(&project(""), &environment, &["convert", "az://lake/k.json"], 0).starts_with("a\n1\n"));
    storage.requests()
}

#[test]
fn a_managed_identity_is_asked_once_for_a_token_for_storage() {
    let token = r#"{"access_token":"made-up","expires_on":"32503680000","resource":"r","token_type":"Bearer"}"#;
    let identity = Script::new([answer(200, "", token)]);
    let requests = convert_with(&[
        ("IDENTITY_ENDPOINT", &identity.endpoint),
        ("IDENTITY_HEADER", "proof"),
        ("AZURE_CLIENT_ID", "the-app"),
    ]);
    assert!(requests.iter().all(|request| request.contains("authorization: Bearer made-up")), "{requests:?}");
    let asked = identity.requests().concat();
    for expected in ["storage.azure.com", "client_id=the-app", "x-identity-header: proof"] {
        assert!(asked.contains(expected), "{asked}");
    }
}

#[test]
fn with_nothing_configured_only_the_azure_cli_is_asked() {
    let programs = tempfile::tempdir().unwrap();
    let path = ("PATH", programs.path().to_str().unwrap());
    let storage = Script::new([answer(200, "", "")]);
    let environment = variables(&[("AZURE_STORAGE_SERVICE_ENDPOINT", &storage.endpoint), path]);
    assert!(run(&project(""), &environment, &["convert", "az://lake/k.json"], 2).contains("sign in with `az login`"));
    assert_eq!(storage.requests(), [""; 0]);

    let token = r#"{"accessToken":"from-az","expires_on":32503680000,"tokenType":"Bearer"}"#;
    std::fs::write(programs.path().join("az"), format!("#!/bin/sh\necho '{token}'\n")).unwrap();
    std::fs::set_permissions(programs.path().join("az"), PermissionsExt::from_mode(0o755)).unwrap();
    assert!(convert_with(&[path])[0].contains("authorization: Bearer from-az"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Azurite"]
async fn a_sas_works_and_a_wrong_key_is_named() {
    let azurite = Azurite::new().await;
    azurite.put("in/a b+c.json", r#"{"a":1}"#).await;
    let account =
        [("AZURE_STORAGE_ACCOUNT", azurite.account.as_str()), ("AZURE_STORAGE_SERVICE_ENDPOINT", &azurite.endpoint)];
    let with = |name, value| [variables(&account), variables(&[(name, value)])].concat();
    let arguments = ["run", &azurite.url("in"), "--out", &azurite.url("out")];
    assert!(run(&project(""), &with("AZURE_STORAGE_KEY", "d3Jvbmc="), &arguments, 2).contains("check the key"));
    run(&project(""), &with("AZURE_STORAGE_SAS_TOKEN", &azurite.sas), &arguments, 0);
    assert_eq!(azurite.text("out/csv/records/a b+c.json.csv").await, "a\n1\n");
}
