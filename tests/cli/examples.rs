//! The examples, as their comments and the manual tell users to run them.

use serde_json::Value;

use crate::sandbox::Sandbox;

const WEATHER_HEADER: &str = "city,time,lon,lat,temp,humidity,gust,sky,daylight\n";

#[test]
fn weather_sorts_five_files_and_leaves_them_as_they_were() {
    let sandbox = Sandbox::example("weather");
    let raw = sandbox.contents("raw");
    sandbox.run("run raw --out out").exits(1).warns("").prints(
        "\
Files     3 accepted, 2 rejected
Records   5 from 1.92 KiB, 5 rows written
Repaired  single quotes (16), True/False/None (2)
Rejected  schema (1), truncated (1)
  cut-off.json: line 5, column 25: the file ends inside the string that starts here: it was cut off
  invalid.json: line 5, column 38: 140 is greater than the maximum of 100 (at /main/humidity)
Output    out
Details   silversmith errors cut-off.json --out out
",
    );
    assert_eq!(sandbox.contents("raw"), raw);
    assert_eq!(sandbox.names("out/silver"), ["clean.json", "single-quoted.json", "utf-16.json"]);
    assert_eq!(sandbox.contents("out/silver")["clean.json"], raw["clean.json"]);
    for rejected in ["cut-off.json", "invalid.json"] {
        assert_eq!(sandbox.contents("out/error")[rejected], raw[rejected]);
    }
    let rows = |name: &str| sandbox.read(&format!("out/csv/weather/{name}.json.csv")).replacen(WEATHER_HEADER, "", 1);
    assert_eq!(
        ["clean", "single-quoted", "utf-16"].map(rows).concat(),
        "Sydney,1700000000,151.2070,-33.8679,21.50,64,9.3,clear sky,true
Lagos,1700000060,3.3947,6.4541,27.10,88,,\"light rain, then thunder\",false
St. John's,1700000120,-52.7093,47.5649,-1.5,93,,light snow,false
São Paulo,1700000180,-46.6361,-23.5475,24.8,71,4.1,nuvens dispersas,false
東京,1700000240,139.6917,35.6895,11.2,55,,曇りがち,true
"
    );
}

#[test]
fn every_sample_event_works_with_invoke_on_weather() {
    let mut moved = 0;
    for entry in std::fs::read_dir(support::repository().join("events")).unwrap() {
        let path = entry.unwrap().path();
        let (sandbox, event) = (Sandbox::example("weather"), path.to_str().unwrap());
        if event.ends_with("/schedule.json") {
            assert_eq!(sandbox.run_args(&["invoke", "sweep", "--event", event]).exits(1).json()["accepted"], 3);
            assert_eq!(sandbox.run_args(&["invoke", "merge", "--event", event]).exits(0).json()["failed"], 0);
        } else if event.ends_with(".json") {
            let function = if event.contains("/load") { "load" } else { "ingest" };
            assert!(sandbox.run_args(&["invoke", function, "--event", event]).exits(0).json().is_object());
            let taken = sandbox.names("data/silver").len();
            assert_eq!(taken == 0, function == "load" || event.ends_with("/s3-test.json"), "{event}");
            assert_eq!(sandbox.names("raw").len(), 5 - taken, "{event}");
            moved += taken;
        }
    }
    assert!(moved >= 7);
}

const SLACK_COLUMNS: [(&str, &str); 16] = [
    ("MessageType", "/type"),
    ("MessageSubType", "/subtype"),
    ("MessageTS", "/ts"),
    ("user", "/user"),
    ("MessageText", "/text"),
    ("attachments", "/attachments"),
    ("FileID", "/files/0/id"),
    ("filesTxt", "/files"),
    ("BotID", "/bot_id"),
    ("Username", "/username"),
    ("ThreadTS", "/thread_ts"),
    ("ReplyCount", "/reply_count"),
    ("ReplyUsersCount", "/reply_users_count"),
    ("LatestReply", "/latest_reply"),
    ("ReplyUsers", "/reply_users"),
    ("Replies", "/replies"),
];

pub const SLACK_THREADS: [&str; 3] = ["general", "project lumen", "random"];

/// Compares a conversation's CSV, read by the `csv` crate, with its files, read by `serde_json`.
pub fn assert_equals_slack_export(thread: &str, csv: &[u8]) {
    let mut reader = csv::ReaderBuilder::new().delimiter(b'|').from_reader(csv);
    let names: Vec<&str> = ["ThreadID"].into_iter().chain(SLACK_COLUMNS.map(|(name, _)| name)).collect();
    assert_eq!(reader.headers().unwrap(), names);
    let rows: Vec<csv::StringRecord> = reader.records().map(Result::unwrap).collect();

    let days = Sandbox::example("slack").contents(&format!("raw/{thread}"));
    let messages: Vec<Value> =
        days.values().flat_map(|day| serde_json::from_slice::<Vec<Value>>(day).unwrap()).collect();
    assert!(!messages.is_empty());
    assert_eq!(rows.len(), messages.len());
    for (row, message) in rows.iter().zip(&messages) {
        assert_eq!(&row[0], thread);
        for (cell, (name, pointer)) in row.iter().skip(1).zip(SLACK_COLUMNS) {
            match message.pointer(pointer) {
                None => assert_eq!(cell, "", "{name}"),
                Some(Value::String(text)) => assert_eq!(cell, text, "{name}"),
                Some(other) => assert_eq!(&serde_json::from_str::<Value>(cell).unwrap(), other, "{name}"),
            }
        }
    }
}

#[test]
fn slack_equals_its_export_cell_for_cell() {
    let sandbox = Sandbox::example("slack");
    sandbox.run("run raw").exits(0).prints(
        "\
Files     5 accepted, 2 ignored
Records   8 from 2.83 KiB
Merged    3 outputs written from 5 files (8 rows)
Output    data
",
    );
    let csvs = sandbox.contents("data/csv");
    assert_eq!(sandbox.names("data/csv"), SLACK_THREADS.map(|thread| format!("Messages/{thread}.csv")));
    for thread in SLACK_THREADS {
        assert_equals_slack_export(thread, &csvs[&format!("Messages/{thread}.csv")]);
    }
    let awkward = "|1549312452.000200|U01AAAAAA|\"Release notes: <https://example.com/notes|version 2.0> 🎉\nPlease read the \"\"Breaking";
    assert!(sandbox.read("data/csv/Messages/general.csv").contains(awkward));
}

#[test]
fn orders_are_cross_applied_through_two_levels() {
    let sandbox = Sandbox::example("orders");
    sandbox.run("run samples").exits(0);
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let mut expected = vec![["order_id", "sku", "code", "amount"].map(str::to_owned)];
    let mut lines = 0;
    for order in sandbox.read("samples/orders/day-1.jsonl").lines() {
        let order: Value = serde_json::from_str(order).unwrap();
        lines += order["lines"].as_array().unwrap().len().max(1);
        for line in order["lines"].as_array().unwrap() {
            for discount in line["discounts"].as_array().into_iter().flatten() {
                expected.push([&order["id"], &line["sku"], &discount["code"], &discount["amount"]].map(text));
            }
        }
    }
    let rows = |table: &str| -> Vec<Vec<String>> {
        let path = sandbox.path(&format!("data/csv/{table}/orders/day-1.jsonl.csv"));
        let reader = csv::ReaderBuilder::new().has_headers(false).from_path(path).unwrap();
        reader.into_deserialize().map(Result::unwrap).collect()
    };
    assert_eq!(rows("line_discounts"), expected);
    assert_eq!(
        rows("line_discounts")[2..4],
        [["1002", "SHELF-24\"", "SPRING", "12.00"], ["1002", "SHELF-24\"", "LOYAL", "3.50"]]
    );
    assert_eq!(rows("order_lines").len(), 1 + lines);
}
