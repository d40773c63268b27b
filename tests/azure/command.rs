//! The command line on Azure locations, and on the samples in `events/azure`.

use std::fs;

use support::{Azurite, repository, services};

use crate::{project, run, variables};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Azurite"]
async fn every_spelling_works_for_inputs_outputs_and_the_configuration() {
    let azurite = Azurite::new().await;
    let (account, container) = (&azurite.account, &azurite.container);
    let https = format!("https://{account}.blob.core.windows.net/{container}");
    let abfss = format!("abfss://{container}@{account}.dfs.core.windows.net");
    let environment = variables(&[("AZURE_STORAGE_CONNECTION_STRING", &services::azurite())]);
    azurite.put("my raw/good.json", "{'a': 1}").await;
    azurite.put("my raw/bad.json", r#"{"b": 1}"#).await;
    let folder = project(&format!(
        "[storage]\nraw = '{https}/my%20raw'\nsilver = '{abfss}/silver'\ncsv = '{}'\nerror = '../error'\nstate = '../state'\n\
         [datasets.d]\nschema = 'schema.json'\n[tables.t]\ndataset = 'd'\n",
        azurite.url("csv")
    ));
    fs::write(folder.path().join("schema.json"), r#"{"required": ["a"]}"#).unwrap();
    let run = |arguments: &[&str], status| run(&folder, &environment, arguments, status);

    assert!(run(&["convert", &format!("{https}/my%20raw/good.json")], 0).contains("a\n1\n"));
    run(&["run", &format!("{abfss}/my raw"), "--out", "local"], 1);
    assert_eq!(fs::read_to_string(folder.path().join("local/csv/t/good.json.csv")).unwrap(), "a\n1\n");

    run(&["publish", &azurite.url("config")], 0);
    let configuration = format!("{abfss}/config/silversmith.toml");
    run(&["sweep", "--config", &configuration], 1);
    assert_eq!(azurite.text("csv/t/good.json.csv").await, "a\n1\n");
    assert_eq!(azurite.names("error/").await, ["error/bad.json", "error/bad.json.error.json"]);
    assert_eq!(azurite.names("my").await, [""; 0]);

    azurite.put("config/schema.json", "{}").await;
    run(&["replay", "--config", &configuration], 0);
    assert_eq!(azurite.text("csv/t/bad.json.csv").await, "b\n1\n");
}

#[test]
fn a_location_with_no_account_says_what_to_set() {
    assert!(run(&project(""), &[], &["run", "az://lake/in"], 2).contains("set AZURE_STORAGE_ACCOUNT"));
}

#[test]
fn each_sample_does_what_its_name_says() {
    let mut samples: Vec<_> =
        fs::read_dir(repository().join("events/azure")).unwrap().map(|it| it.unwrap().path()).collect();
    samples.sort();
    let left_in_raw = samples.iter().map(|sample| {
        let folder = tempfile::tempdir().unwrap();
        support::copy_folder(repository().join("examples/weather"), &folder);
        let name = sample.file_stem().unwrap().to_str().unwrap();
        let (function, status) = if name == "timer" { ("sweep", 1) } else { ("ingest", 0) };
        run(&folder, &[], &["invoke", function, "--event", sample.to_str().unwrap()], status);
        format!("{name}: {}", fs::read_dir(folder.path().join("raw")).unwrap().count())
    });
    let expected = ["cloud-event: 4", "data-lake-create: 5", "event-grid: 4", "queue: 4", "timer: 0"];
    assert_eq!(left_in_raw.collect::<Vec<_>>(), expected);
}
