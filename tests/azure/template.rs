//! The Bicep files and the app's own files, held against the code and the manual.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use pipeline::RECHECK_AFTER;
use pipeline::store::Stores;
use serde_json::{Value, json};
use support::{app_file, repository, services};

/// Bicep only warns of a misspelt property, so any message is a failure.
fn compile(command: &str, file: &str) -> Value {
    let bicep = services::bicep();
    let prefix = bicep.ancestors().nth(2).unwrap();
    let output = Command::new(&bicep)
        .args([command, "--no-restore", "--stdout"])
        .arg(repository().join("infra/azure").join(file))
        .envs([("CONDA_PREFIX", prefix), ("DOTNET_ROOT", &prefix.join("lib/dotnet"))])
        .envs([("DOTNET_ROLL_FORWARD", "Major"), ("DOTNET_CLI_TELEMETRY_OPTOUT", "1")])
        .output()
        .unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

static MAIN: LazyLock<Value> = LazyLock::new(|| compile("build", "main.bicep"));

fn module(name: &str) -> &'static Value {
    &MAIN["resources"][name]["properties"]["template"]
}

fn strings(list: &Value) -> BTreeSet<String> {
    list.as_array().unwrap().iter().map(|text| text.as_str().unwrap().to_owned()).collect()
}

fn functions() -> Vec<(String, Value)> {
    let folders = fs::read_dir(repository().join("functions/azure/app")).unwrap().map(Result::unwrap);
    let names = folders.filter(|it| it.path().is_dir()).map(|it| it.file_name().into_string().unwrap());
    names.map(|name| (name.clone(), app_file(&format!("{name}/function.json"))["bindings"][0].take())).collect()
}

/// The words of `text` that start with `start`.
fn words<'a>(text: &'a str, start: &str) -> BTreeSet<&'a str> {
    let all = text.split(|it: char| !it.is_ascii_alphanumeric() && !matches!(it, '_' | '.'));
    all.filter(|word| word.len() > start.len() && word.starts_with(start)).collect()
}

#[test]
#[ignore = "needs Bicep"]
fn the_parameter_file_compiles_and_the_manual_explains_each_parameter() {
    compile("build-params", "main.bicepparam");
    let manual = fs::read_to_string(repository().join("docs/reference/azure.md")).unwrap();
    for name in MAIN["parameters"].as_object().unwrap().keys() {
        assert!(manual.contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
#[ignore = "needs Bicep"]
fn each_location_has_a_container_and_each_setting_is_read() {
    let outputs = Stores::NAMES.into_iter().filter(|&name| name != "raw").chain(["parquet"]);
    assert_eq!(strings(&MAIN["variables"]["outputs"]), outputs.map(str::to_owned).collect());

    let files = ["shared", "functions"].into_iter().flat_map(|it| walkdir::WalkDir::new(repository().join(it)));
    let files = files.map(|it| it.unwrap().into_path()).filter(|path| path.extension().is_some_and(|it| it == "rs"));
    let (code, template) = (files.map(|path| fs::read_to_string(path).unwrap()).collect::<String>(), MAIN.to_string());
    let settings = &words(&template, "SILVERSMITH_") | &words(&template, "AZURE_");
    assert!(settings.contains("SILVERSMITH_CONFIG"));
    for name in settings {
        assert!(code.contains(name), "nothing reads {name}");
    }
}

#[test]
#[ignore = "needs Bicep"]
fn each_folder_of_state_that_expires_on_aws_expires_here() {
    let aws = fs::read_to_string(repository().join("infra/template.yaml")).unwrap();
    let folders = aws.lines().filter_map(|line| line.split_once("Enabled, Prefix: ")?.1.split_once(", "));
    let folders: Vec<_> = folders.collect();
    assert!(!folders.is_empty());
    for (folder, rule) in folders {
        let list = if rule.starts_with("Noncurrent") { "rebuildable" } else { "keptCopies" };
        assert!(strings(&module("data")["variables"][list]).contains(&format!("state/{folder}")), "{folder}");
    }
}

#[test]
#[ignore = "needs Bicep"]
fn each_trigger_has_its_queue_or_schedule_and_its_alert() {
    let (template, mut queues) = (MAIN.to_string(), BTreeSet::new());
    let alerts = module("monitoring")["variables"]["alerts"].to_string();
    for (name, trigger) in functions() {
        if let Some(queue) = trigger["queueName"].as_str() {
            assert_eq!(MAIN["resources"][format!("{name}Events")]["properties"]["parameters"]["queue"]["value"], queue);
            queues.extend([queue.to_owned(), format!("{queue}-poison")]);
        }
        if let Some(schedule) = trigger["schedule"].as_str() {
            assert!(template.contains(&format!("'{}'", schedule.trim_matches('%'))), "{schedule}");
            assert!(alerts.contains(&format!("\\\"{name}\\\"")), "{name} fails unnoticed");
        }
    }
    assert_eq!(strings(&module("app")["variables"]["queues"]), queues);
    let switches: BTreeSet<_> = functions().iter().map(|(name, _)| format!("AzureWebJobs.{name}.Disabled")).collect();
    assert!(words(&template, "AzureWebJobs.").into_iter().all(|switch| switches.contains(switch)));
}

#[test]
#[ignore = "needs Bicep"]
fn the_subscription_sends_the_events_that_the_code_takes() {
    let variables = &module("ingestEvents")["variables"];
    assert_eq!(variables["eventTypes"], json!(azure::events::EVENT_TYPES));
    assert_eq!(variables["uploadStarts"], json!(azure::events::UPLOAD_STARTS));
}

#[test]
#[ignore = "needs Bicep"]
fn no_account_takes_keys_and_the_app_owns_no_data() {
    let template = MAIN.to_string();
    assert_eq!(template.matches(r#""allowSharedKeyAccess":false"#).count(), 2);
    assert!(!template.contains("listKeys"));
    let owners = MAIN["resources"].as_object().unwrap().iter().filter(|(_, it)| it.to_string().contains(").blobOwner"));
    assert_eq!(owners.map(|(name, _)| name).collect::<Vec<_>>(), ["app"]);
    assert!(!MAIN["variables"].to_string().contains(").blobOwner"));
}

#[test]
fn the_host_ends_a_call_when_the_code_expects_it_to() {
    let (host, minutes) = (app_file("host.json"), azure::FUNCTION_TIMEOUT.as_secs() / 60);
    assert_eq!(host["functionTimeout"], format!("00:{minutes:02}:00"));
    assert!(2 * azure::FUNCTION_TIMEOUT < RECHECK_AFTER);
    // Otherwise the host would poison a message that is not Base64, and drop the lines that the alerts look for.
    assert_eq!(host["extensions"]["queues"]["messageEncoding"], "none");
    assert_eq!(host["logging"]["applicationInsights"]["samplingSettings"]["isEnabled"], false);
}
