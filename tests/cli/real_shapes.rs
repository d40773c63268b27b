//! Invented data in the shapes of well-known sources goes from `init` into SQLite with no editing. Every value must
//! arrive once, in the CSVs and in the database, and no row may lack its parent.

use std::collections::{BTreeMap, HashSet};

use fastrand::Rng;
use rusqlite::types::ValueRef;
use serde_json::{Map, Value, json};

use crate::sandbox::Sandbox;

const LONG_NAME: &str = "theNameOfThisParameterIsFarLongerThanAnyDatabaseWouldAllowForAColumnOrATable";

/// Makes values that differ from all the others, so that a lost or repeated one shows.
struct Maker {
    rng: Rng,
    made: u64,
}

impl Maker {
    fn new() -> Self {
        Self { rng: Rng::with_seed(1), made: 1000 }
    }

    fn number(&mut self) -> u64 {
        self.made += 1;
        self.made
    }

    fn text(&mut self) -> String {
        format!("{} {}", self.rng.choice(["word", "=é,\"q\"\n", "@名前", "it's"]).unwrap(), self.number())
    }

    fn time(&mut self) -> String {
        jiff::Timestamp::from_second(1_700_000_000 + self.number() as i64).unwrap().to_string()
    }

    fn id(&mut self) -> String {
        format!("U0{:07}X", self.number())
    }

    fn list(&mut self, most: usize, mut element: impl FnMut(&mut Self) -> Value) -> Value {
        (0..self.rng.usize(..=most)).map(|_| element(self)).collect()
    }
}

/// How often each value occurs, in one spelling for JSON, CSV and SQLite.
#[derive(Debug, Default, PartialEq)]
struct Census(BTreeMap<String, u32>);

impl Census {
    fn add(&mut self, value: &Value) {
        match value {
            Value::Null => {}
            Value::Array(elements) => elements.iter().for_each(|element| self.add(element)),
            Value::Object(members) => members.values().for_each(|member| self.add(member)),
            Value::String(text) => self.add_text(text),
            scalar => self.add_text(&scalar.to_string()),
        }
    }

    fn add_text(&mut self, text: &str) {
        let instant = text.parse::<jiff::Timestamp>().or_else(|_| format!("{text}Z").parse());
        let spelling = match text {
            "" => return,
            "true" => "1".to_owned(),
            "false" => "0".to_owned(),
            _ => instant.map_or_else(|_| text.to_owned(), |instant| instant.to_string()),
        };
        *self.0.entry(spelling).or_default() += 1;
    }

    /// Counts the values of tables, given with their headers, and checks their links.
    fn of_tables(tables: Vec<Vec<Vec<String>>>) -> Self {
        let (mut census, mut ids, mut parents) = (Self::default(), HashSet::new(), HashSet::new());
        for table in &tables {
            for (column, cell) in table[1..].iter().flat_map(|row| table[0].iter().zip(row)) {
                match column.as_str() {
                    "_id" => assert!(ids.insert(cell), "two rows have the id {cell}"),
                    "_parent_id" => drop(parents.insert(cell)),
                    "_source" | "_index" | "_key" | "_file" => {}
                    _ if cell.starts_with(['{', '[', '"']) => census.add(&cell.parse().unwrap()),
                    _ => census.add_text(cell),
                }
            }
        }
        assert!(!parents.is_empty() && parents.is_subset(&ids), "rows lack their parents");
        census
    }

    #[track_caller]
    fn assert_same(&self, found: &Self, place: &str) {
        let all = self.0.keys().chain(found.0.keys());
        let wrong: Vec<_> =
            all.map(|it| (it, self.0.get(it), found.0.get(it))).filter(|(_, a, b)| a != b).take(9).collect();
        assert!(wrong.is_empty(), "value, times sent, times in {place}: {wrong:?}");
    }
}

fn csv_tables(sandbox: &Sandbox) -> Vec<Vec<Vec<String>>> {
    let read = |bytes: Vec<u8>| {
        let rows = csv::ReaderBuilder::new().has_headers(false).from_reader(&bytes[..]).into_records();
        rows.map(|row| row.unwrap().iter().map(str::to_owned).collect()).collect()
    };
    sandbox.contents("data/csv").into_values().map(read).collect()
}

/// The header and the rows.
fn query(sandbox: &Sandbox, sql: &str) -> Vec<Vec<String>> {
    let database = rusqlite::Connection::open(sandbox.path("x.db")).unwrap();
    let mut statement = database.prepare(sql).unwrap();
    let header: Vec<String> = statement.column_names().map(str::to_owned).collect();
    let text = |cell: ValueRef| match cell {
        ValueRef::Null => String::new(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => number.to_string(),
        other => other.as_str().unwrap().to_owned(),
    };
    let width = header.len();
    let rows = statement.query_map([], |row| (0..width).map(|at| row.get_ref(at).map(text)).collect()).unwrap();
    [header].into_iter().chain(rows.map(Result::unwrap)).collect()
}

/// `files` has each file's key, text and records. `init` sees the first `samples` of them. Returns the tables' names.
fn assert_all_arrives(files: &[(String, String, Value)], samples: usize, options: &str) -> (Sandbox, Vec<String>) {
    let sandbox = Sandbox::with(&[]);
    let write = |(key, text, _): &(String, String, Value)| sandbox.write(&format!("in/{key}"), text);
    files[..samples].iter().for_each(write);
    sandbox.run(format!("init in --nested --into sqlite:x.db {options}").trim_end()).exits(0);
    files[samples..].iter().for_each(write);
    sandbox.run("run in --load").exits(0);

    let mut sent = Census::default();
    files.iter().for_each(|(.., records)| sent.add(records));
    sent.assert_same(&Census::of_tables(csv_tables(&sandbox)), "CSV");
    let listing = "select name from sqlite_schema where type = 'table' and name not like '%silversmith%'";
    let names = query(&sandbox, listing)[1..].concat();
    let tables = names.iter().map(|name| query(&sandbox, &format!("select * from \"{}\"", name.replace('"', "\"\""))));
    sent.assert_same(&Census::of_tables(tables.collect()), "SQLite");
    (sandbox, names)
}

#[track_caller]
fn assert_has(tables: &[String], wanted: &[&str]) {
    assert!(wanted.iter().all(|name| tables.iter().any(|table| table == name)), "{tables:?}");
}

fn audit_event(make: &mut Maker) -> Value {
    // Each of 120 calls has parameters of its own.
    let call = make.rng.u32(..120);
    let mut parameters = Map::new();
    for suffix in ["Name", "name", "x-amz-acl"] {
        parameters.insert(format!("call{call}{suffix}"), json!(make.text()));
    }
    parameters.insert(format!("{LONG_NAME}{call}"), json!(make.number()));
    parameters
        .insert("filter".into(), if call.is_multiple_of(2) { json!(make.text()) } else { json!({"on": make.text()}) });
    if call.is_multiple_of(10) {
        let tags = make.list(3, |make| json!({"key": make.text(), "aws:value": make.text()}));
        parameters.insert(format!("{LONG_NAME}Set{}", call % 20), json!({"items": tags}));
    }
    let session = json!({"attributes": {"mfaAuthenticated": "false", "creationDate": make.time()}});
    let mut event = json!({
        "eventVersion": "1.08", "eventTime": make.time(), "eventID": make.id(), "readOnly": make.rng.bool(),
        "userIdentity": {"type": "AssumedRole", "arn": make.text(), "sessionContext": session},
        "requestParameters": (!call.is_multiple_of(7)).then_some(parameters), "responseElements": null,
    });
    if call.is_multiple_of(3) {
        event["resources"] = make.list(2, |make| json!({"ARN": make.text(), "accountId": "012345678901"}));
    }
    event
}

#[test]
fn cloudtrail() {
    let make = &mut Maker::new();
    let file = |number| {
        let mut records: Value = (0..100).map(|_| audit_event(make)).collect();
        if number >= 2 {
            records[0]["userIdentity"] = json!({"type": "AWSService", "invokedBy": make.text()});
            records[1]["responseElements"] = json!({"credentials": {"expiration": make.text()}});
            records[2]["errorCode"] = json!(make.text());
            // These fields had another type in every sample.
            records[3]["requestParameters"] = json!("HIDDEN_DUE_TO_SECURITY_REASONS");
            records[4]["requestParameters"] = json!({"call1Name": [make.text()], "call2Name": make.number()});
            records[5]["resources"] = json!([{"ARN": {"id": make.text()}}, {"accountId": make.number()}]);
            records[6]["resources"] = json!([{"ARN": make.text()}, make.text()]);
            records[7]["eventTime"] = json!("Jan 1, 2026 1:00:00 PM");
        }
        (format!("2026/01/0{number}.json"), json!({"Records": records}).to_string(), records)
    };
    let files: Vec<_> = (0..4).map(file).collect();
    let (sandbox, tables) = assert_all_arrives(&files, 2, "--name trail --records $.Records[*]");
    assert_has(&tables, &["trail", "trail__resources"]);
    assert!(query(&sandbox, "select * from trail limit 0")[0].len() > 300);
    sandbox.run("init in --config other/x.toml").exits(0).mentions("--records '$.Records[*]'");
}

fn code_event(make: &mut Maker, kind: &str) -> Value {
    let user = |make: &mut Maker| json!({"id": make.number(), "login": make.text(), "site_admin": false});
    let payload = match kind {
        "PushEvent" => json!({"ref": make.text(), "commits": make.list(3, |make| {
            json!({"sha": make.id(), "author": {"name": make.text()}, "distinct": true})
        })}),
        "IssuesEvent" => json!({"action": "opened", "issue": {
            "user": user(make), "assignees": make.list(2, user), "closed_at": make.rng.bool().then(|| make.time()),
            "labels": make.list(2, |make| json!({"name": make.text()})),
            "reactions": {"+1": make.number(), "-1": make.number(), "total_count": make.number()},
            "_links": {"self": {"href": make.text()}},
        }}),
        _ => json!({"ref": null, "pages": make.list(2, |make| json!(make.text()))}),
    };
    json!({"id": make.number().to_string(), "type": kind, "actor": user(make), "payload": payload, "created_at": make.time()})
}

#[test]
fn github_events_in_one_family_or_split_by_type() {
    let make = &mut Maker::new();
    let kinds = ["PushEvent", "IssuesEvent", "CreateEvent", "GollumEvent"];
    let file = |hour: usize| {
        let records: Vec<Value> = (0..60).map(|place| code_event(make, kinds[place % (3 + hour)])).collect();
        (format!("2026-01-01-{hour}.json"), records.iter().map(|it| format!("{it}\n")).collect(), records.into())
    };
    let files: Vec<_> = (0..2).map(file).collect();
    let (_, tables) = assert_all_arrives(&files, 1, "--name events");
    assert_has(&tables, &["events__payload__commits", "events__payload__issue__labels"]);
    let (sandbox, tables) = assert_all_arrives(&files, 1, "--name events --split-by $.type");
    assert_has(&tables, &["PushEvent__payload__commits", "IssuesEvent", "CreateEvent"]);
    assert_eq!(query(&sandbox, "select count(*) from events_other")[1], ["15"]);
}

fn extension(make: &mut Maker, depth: u32) -> Value {
    match depth {
        0 => json!({"url": make.text(), "valueDecimal": format!("{}.25", make.number()).parse::<Value>().unwrap()}),
        _ => json!({"url": make.text(), "extension": [extension(make, depth - 1), extension(make, 0)]}),
    }
}

fn health_resource(make: &mut Maker, place: usize) -> Value {
    let concept =
        |make: &mut Maker| json!({"coding": [{"system": make.text(), "code": make.id()}], "text": make.text()});
    match place % 4 {
        0 => json!({
            "resourceType": "Patient", "id": make.id(), "birthDate": "1990-04-03", "_birthDate": {"id": make.id()},
            "name": [{"family": make.text(), "given": make.list(2, |make| json!(make.text()))}],
            "extension": [extension(make, 3)], "meta": {"lastUpdated": "2026-01-01T10:00:00.123456789+02:00"},
        }),
        1 => json!({"resourceType": "Organization", "id": make.id(), "name": make.text(), "type": [concept(make)]}),
        2 => json!({
            "resourceType": "Observation", "id": make.id(), "code": concept(make), "issued": "2026-01-01T10:00:00.25-05:00",
            "valueQuantity": {"value": "12345678901234567.891".parse::<Value>().unwrap()},
        }),
        _ => json!({
            "resourceType": "ExplanationOfBenefit", "id": make.id(), "type": concept(make),
            "item": make.list(3, |make| json!({"adjudication": make.list(2, |make| json!({"category": concept(make)}))})),
        }),
    }
}

#[test]
fn fhir_bundles_split_by_resource_type() {
    let make = &mut Maker::new();
    let file = |number| {
        let resources: Vec<Value> = (0..24).map(|place| health_resource(make, place)).collect();
        let entries: Value = resources.iter().map(|it| json!({"fullUrl": "urn:uuid:1", "resource": it})).collect();
        let bundle = json!({"resourceType": "Bundle", "id": "b", "type": "collection", "entry": entries});
        (format!("bundle {number}.json"), format!("{bundle:#}"), resources.into())
    };
    let files: Vec<_> = (0..3).map(file).collect();
    let (sandbox, tables) = assert_all_arrives(&files, 2, "--records $.entry[*].resource --split-by $.resourceType");
    assert_has(&tables, &["Patient__name__given", "ExplanationOfBenefit__item__adjudication__category__coding"]);
    assert_eq!(query(&sandbox, "select count(name) from Organization")[1], ["18"]);
    sandbox.run("init in --config other/x.toml").exits(0).mentions("--records '$.entry[*].resource'");
}

fn chat_message(make: &mut Maker) -> Value {
    let mut message = json!({"type": "message", "user": make.id(), "ts": format!("{}.000200", make.number())});
    let span = |make: &mut Maker| json!({"type": "text", "text": make.text(), "style": {"bold": true}});
    let section = |make: &mut Maker| json!({"style": "bullet", "elements": make.list(3, span)});
    let file = |make: &mut Maker| {
        let shares: Value = (0..2).map(|_| (make.id(), json!([{"ts": make.text()}]))).collect();
        json!({"thumb_360": make.text(), "thumb_1024": make.text(), "shares": {"public": shares}})
    };
    match make.rng.u8(..4) {
        0 => message["reactions"] = make.list(2, |make| json!({"name": "+1", "users": [make.id()], "count": 1})),
        1 => message["blocks"] = json!([{"elements": make.list(2, section), "text": {"text": make.text()}}]),
        2 => message["blocks"] = json!([{"text": make.text()}]),
        _ => message["files"] = make.list(2, file),
    }
    message
}

#[test]
fn slack_export_with_its_list_of_users() {
    let make = &mut Maker::new();
    let user = |make: &mut Maker| {
        let fields: Value = (0..2).map(|_| (make.id(), json!({"value": make.text(), "alt": ""}))).collect();
        json!({"id": make.id(), "tz_offset": -18000, "profile": {"image_24": make.text(), "fields": fields}})
    };
    let mut files = vec![("users.json".to_owned(), (0..9).map(|_| user(make)).collect::<Value>())];
    for key in ["general/2026-01-01.json", "général ✓/2026-01-01.json", "general/2026-01-02.json"] {
        files.push((key.to_owned(), (0..40).map(|_| chat_message(make)).collect()));
    }
    let files: Vec<_> = files.into_iter().map(|(key, records)| (key, format!("{records:#}"), records)).collect();
    let (sandbox, tables) = assert_all_arrives(&files, 3, "--name chat");
    assert_has(&tables, &["chat__reactions__users", "chat__blocks__elements__elements", "chat__files__shares__public"]);
    assert_eq!(query(&sandbox, "select count(distinct _key) from chat__profile__fields")[1], ["18"]);
}
