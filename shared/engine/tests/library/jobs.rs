use std::io::{self, Read};

use serde_json::json;
use silversmith_engine::{
    Discard, InFolder, InMemory, Job, Reading, Reason, Records, Reject, Schema, SetupError, Silver, SilverForm, Source,
    Table,
};

#[test]
fn one_job_gives_silver_and_every_table() {
    let (all, ids) = (Table::new("all", None).unwrap(), Table::from_paths("ids", [("id", "$.id")]).unwrap());
    let job = Job::new().silver(SilverForm::Lines).table(&all).table(&ids);
    let accepted = job.run(&b"[{id: 1.50, 'to': {'city': None}},]"[..], &InMemory).unwrap().into_result().unwrap();
    assert_eq!(accepted.tables, [&b"id,to.city\n1.50,\n"[..], b"id\n1.50\n"]);
    assert!(
        matches!(accepted.silver, Some(Silver::Written(json)) if json == b"{\"id\":1.50,\"to\":{\"city\":null}}\n")
    );
}

#[test]
fn a_reading_opens_an_envelope_and_sets_single_records_aside() {
    let reading = Reading { records: Records::at("$.data[*]").unwrap(), reject: Reject::Record, ..Reading::default() };
    let (schema, table) = (Schema::from_value(&json!({"required": ["id"]})).unwrap(), Table::new("t", None).unwrap());
    let job = Job::new().reading(&reading).schema(&schema).table(&table);
    let accepted = job.run(&br#"{"data": [{"id": 1}, {}]}"#[..], &InMemory).unwrap().into_result().unwrap();
    assert_eq!(accepted.tables[0], b"id\n1\n");
    assert_eq!(accepted.set_aside.unwrap().errors[0].record, Some(2));
}

#[test]
fn a_rejected_file_leaves_nothing_in_the_folder() {
    let (folder, table) = (tempfile::tempdir().unwrap(), Table::new("t", None).unwrap());
    let input = "{\"id\": 1}\n".repeat(60_000) + "{\"id\":";
    let outcome = Job::new().table(&table).run(input.as_bytes(), &InFolder(folder.path().into())).unwrap();
    let report = outcome.into_result().err().unwrap();
    assert_eq!(report.reason, Reason::Truncated);
    assert!(report.to_string().starts_with("line 60001, column "), "{report}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_failing_source_is_an_error_and_no_rejection() {
    struct Offline;
    impl Source for Offline {
        fn open(&self) -> io::Result<Box<dyn Read + Send + '_>> {
            Err(io::ErrorKind::TimedOut.into())
        }
    }
    assert_eq!(Job::new().run(&Offline, &Discard).err().unwrap().kind(), io::ErrorKind::TimedOut);
}

#[test]
fn mistakes_in_the_setup_say_what_they_are_in() {
    assert!(matches!(Schema::from_value(&json!({"type": "text"})), Err(SetupError::Schema(_))));
    assert!(matches!(Schema::from_value(&json!({"$ref": "other.json"})), Err(SetupError::Schema(_))));
    assert!(matches!(Table::from_paths("t", [("a", "$.a[")]), Err(SetupError::Path(_))));
    assert!(matches!(Table::from_paths("t", [("a", "$.a[*]"), ("b", "$.b[*]")]), Err(SetupError::Table(_))));
}
