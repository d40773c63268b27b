//! Every value arrives as it was written, or its file is rejected whole.

use serde_json::json;

use crate::database::Product;
use crate::site::{Site, assert_says, numbered};

crate::on_every_database!(
    awkward_text_arrives_unchanged,
    a_blank_line_is_a_null_row,
    other_csv_options_give_the_same_rows,
    numbers_keep_every_digit,
    types_come_from_the_schema_and_never_from_appearance,
    a_value_that_would_change_rejects_its_file,
    a_time_without_a_zone_needs_a_column_without_one,
    a_long_limit_on_text_is_kept,
    nul_is_kept_or_rejected,
    a_late_bad_row_leaves_the_earlier_version_and_replay_retries,
    a_constraint_rejects_the_file,
    a_csv_made_for_spreadsheets_is_not_loaded,
);

pub fn awkward_text_arrives_unchanged(site: &Site) {
    let long = "0123456789\\\t😀é\n".repeat(6000);
    let texts = [
        "",
        " ",
        "NULL",
        "null",
        "\\N",
        "\\.",
        "a\n\\.\nb",
        "\\",
        "C:\\new\\table\\",
        "\\\\n",
        "a\\\nb",
        "\r",
        "a\r\nb\r\n",
        "\t",
        "'",
        "''); DROP TABLE t; --",
        "\"",
        "\"\"",
        "a,b",
        "=1+1",
        "-x",
        "😀👩‍👩‍👧",
        "\u{1a}\u{8}\u{7f}",
        "\u{feff}a",
        "trailing  ",
        "?",
        ":name",
        "@P1",
        "$1",
        "007",
        "1e5",
        &long,
    ];
    let values: Vec<_> = texts.iter().map(|text| Some((*text).to_owned())).chain([None]).collect();
    let records = json!(values.iter().enumerate().map(|(id, v)| json!({"v": v, "id": id})).collect::<Vec<_>>());
    let mut expected: Vec<_> = values.into_iter().enumerate().map(|(id, v)| vec![Some(id.to_string()), v]).collect();
    expected.sort();
    site.configure(&["v", "id"], "key = [\"id\"]");
    // The second file replaces the rows of the first.
    for (second, key) in [(1, "a.json"), (2, "b.json")] {
        site.upload_and_load(key, second, records.to_string());
        assert_eq!(site.db.cells("t", &["id", "v"]), expected);
    }
}

fn a_blank_line_is_a_null_row(site: &Site) {
    site.configure(&["v"], "");
    site.upload_and_load("a.json", 1, r#"[{}, {"v": "\\."}, {"v": ""}, {"v": "last"}, {"v": null}]"#);
    assert_eq!(site.db.rows(&["v"]), ["∅", "∅", "", "\\.", "last"]);
}

fn other_csv_options_give_the_same_rows(site: &Site) {
    let options = "delimiter = \"|\"\ncrlf = true\nbom = true\nheader = false\nnull = \"NULL\"";
    site.configure_with("", options, &["id", "v"], "key = [\"id\"]");
    let records = r#"[{"id": 1}, {"id": 2, "v": "NULL"}, {"id": 3, "v": ""}, {"id": 4, "v": "a|b\r"}]"#;
    site.upload_and_load("a.json", 1, records);
    assert_eq!(site.db.rows(&["id", "v"]), ["1 ∅", "2 NULL", "3 ", "4 a|b\r"]);
}

fn numbers_keep_every_digit(site: &Site) {
    site.configure(&["a", "b", "c", "d"], r#"types = { a = "decimal(19,2)", b = "decimal(30)", c = "integer" }"#);
    let records = r#"{"a": 12345678901234567.89, "b": -123456789012345678901234567890, "c": 9223372036854775807, "d": 1.50}
                     {"a": 1.25e1, "b": 1E29, "c": 2.0, "d": 1e400}"#;
    site.upload_and_load("a.json", 1, records);
    // In SQLite, two of them are floats.
    let in_sqlite =
        ["12.5 1.0e+29 2 1e400", "12345678901234567.89 -123456789012345678901234567890 9223372036854775807 1.50"];
    let expected = [
        "12.50 100000000000000000000000000000 2 1e400",
        "12345678901234567.89 -123456789012345678901234567890 9223372036854775807 1.50",
    ];
    assert_eq!(site.db.rows(&["a", "b", "c", "d"]), if site.db.is_sqlite() { in_sqlite } else { expected });
}

fn types_come_from_the_schema_and_never_from_appearance(site: &Site) {
    let schema = json!({"$defs": {"money": {"type": "number", "multipleOf": 0.01}}, "properties": {
        "n": {"type": "integer"}, "price": {"$ref": "#/$defs/money"}, "ok": {"type": ["boolean", "null"]},
        "day": {"type": "string", "format": "date"}, "seen": {"type": "string", "format": "date-time"},
        "zip": {"type": "string"}, "tags": {"type": "array"},
    }});
    site.write("s.json", schema.to_string());
    site.configure_with("schema = \"s.json\"", "", &[], "");
    let record = r#"{"n": 123456789012345678901234567890, "price": 12345678901234567.89, "ok": true, "day": "2024-02-29",
        "seen": "2024-03-01T01:00:00.123456+02:00", "zip": "01234", "tags": [{"z": 1.10, "a": 1e400}], "ts": "1549312452.000200"}"#;
    site.upload_and_load("a.json", 1, record);
    let expected = r#"123456789012345678901234567890 12345678901234567.89 2024-02-29 01234 [{"z":1.10,"a":1e400}] 1549312452.000200"#;
    assert_eq!(site.db.rows(&["n", "price", "day", "zip", "tags", "ts"]), [expected]);
    if site.db.is_sqlite() {
        let typed = "SELECT typeof(ok) || ' ' || datetime(seen) FROM t WHERE ok";
        return assert_eq!(site.db.query(typed), [[Some("integer 2024-02-29 23:00:00".to_owned())]]);
    }
    // As text, none of these would hold.
    let (truth, utc) = site.db.pick(("true", "+00:00"), ("1", ""), ("1", "+00:00"));
    let typed =
        format!("ok = {truth} AND seen = '2024-02-29T23:00:00.123456{utc}' AND n - 1 < n AND price + 0.01 > price");
    assert_eq!(site.db.query(&format!("SELECT 'found' FROM t WHERE {typed}")).len(), 1);
}

fn a_value_that_would_change_rejects_its_file(site: &Site) {
    let seconds = site.db.pick("timestamp(0)", "datetime", "datetime2(0)");
    let columns = format!("s varchar(3), c char(3), i smallint, m decimal(5,2), f float(53), d date, w {seconds}");
    site.db.query(&format!("CREATE TABLE t ({columns})"));
    site.configure(&["s", "c", "i", "m", "f", "d", "w"], "");
    let cases = [
        ("s", "\"abcd\"", "too long"),
        ("s", "\"abc \"", "too long"),
        ("c", "\"a \"", "ends in a space"),
        ("i", "1.7", "not a whole number"),
        ("i", "32768", "range"),
        ("i", "\"\"", "not a number"),
        ("i", "\"007\"", "not a number"),
        ("m", "1.005", "3 decimal places"),
        ("m", "1000", "4 digits"),
        ("f", "9007199254740993", "rounded"),
        ("d", "\"2024-01-31T10:00:00Z\"", "not a date"),
        ("w", "\"2024-01-31T10:00:00.5Z\"", "places of a second"),
    ];
    // SQLite pads nothing.
    let cases = cases.into_iter().filter(|(column, ..)| *column != "c" || !site.db.is_sqlite());
    for (second, (column, value, why)) in (1..).zip(cases) {
        site.upload("a.json", second, format!("[{{\"i\": 1}}, {{\"{column}\": {value}}}]"));
        site.assert_rejected(&[&format!("row 2, column \"{column}\""), why]);
        assert_eq!(site.db.count("t"), 0);
    }
}

fn a_time_without_a_zone_needs_a_column_without_one(site: &Site) {
    site.configure(&["v"], r#"types = { v = "datetime" }"#);
    site.upload_and_load("a.json", 1, r#"{"v": "2024-03-31 02:30:00.123456"}"#);
    assert_says(&site.db.rows(&["v"])[0], &["2024-03-31 02:30:00.123456"]);
}

fn a_long_limit_on_text_is_kept(site: &Site) {
    site.configure(&["v"], r#"types = { v = "text(5000)" }"#);
    site.upload("a.json", 1, json!([{"v": "é".repeat(5000)}, {"v": "é".repeat(5001)}]).to_string());
    site.assert_rejected(&["row 2", "keeps 5000"]);
}

fn nul_is_kept_or_rejected(site: &Site) {
    site.configure(&["v"], "");
    site.upload("a.json", 1, r#"{"v": "a\u0000b"}"#);
    if site.db.product == Product::Postgres {
        site.assert_rejected(&["row 1, column \"v\"", "NUL"]);
    } else {
        site.load();
        assert_eq!(site.db.rows(&["v"]), ["a\0b"]);
    }
}

fn a_late_bad_row_leaves_the_earlier_version_and_replay_retries(site: &Site) {
    site.configure(&["id", "v", "filler"], r#"types = { v = "text(3)" }"#);
    site.upload_and_load("a.json", 1, numbered(0..2, "old"));
    site.upload("a.json", 2, numbered(0..9000, "new") + &numbered(9000..9001, "long"));
    site.upload("b.json", 3, numbered(7..8, "ok"));
    site.assert_rejected(&["row 9001, column \"v\"", "too long"]);
    assert_eq!(site.db.rows(&["id", "v"]), ["0 old", "1 old", "7 ok"]);
    assert_eq!(site.reports()[0]["reason"], "load");
    let shown = crate::site::text(&site.command(&["errors", "t/a.json.csv"]).output().unwrap());
    assert_says(&shown, &["row 9001", "too long"]);

    site.run(&["replay"], 1);
    let widen = site.db.pick("ALTER v TYPE text", "MODIFY v text", "ALTER COLUMN v nvarchar(max)");
    for change in if site.db.is_sqlite() { vec!["DROP v", "ADD v text"] } else { vec![widen] } {
        site.db.query(&format!("ALTER TABLE t {change}"));
    }
    site.run(&["replay"], 0);
    assert_eq!((site.db.count("t"), site.reports().len()), (9002, 0));
}

pub fn a_constraint_rejects_the_file(site: &Site) {
    site.db
        .query("CREATE TABLE t (id int NOT NULL DEFAULT 9 UNIQUE, v int DEFAULT 9, CONSTRAINT positive CHECK (v > 0))");
    site.configure(&["id", "v"], "");
    let cases = [(r#"{"id": 1}"#, "row"), (r#"{"id": 2, "v": -1}"#, "positive"), ("{}", "row 2, column \"id\"")];
    for (second, (record, why)) in (1..).zip(cases) {
        site.upload("a.json", second, format!("[{{\"id\": 1}}, {record}]"));
        site.assert_rejected(&[why]);
        assert_eq!(site.db.count("t"), 0);
    }
    site.upload_and_load("a.json", 9, r#"{"id": 1}"#);
    assert_eq!((site.db.rows(&["id", "v"]), site.reports().len()), (vec!["1 ∅".to_owned()], 0));
}

fn a_csv_made_for_spreadsheets_is_not_loaded(site: &Site) {
    site.write("silversmith.toml", "[datasets.d]\n[tables.t]\ndataset = \"d\"\n");
    site.upload("a.json", 1, r#"{"v": "=A1"}"#);
    site.configure(&[], "");
    site.assert_rejected(&["replay --from silver"]);
    site.run(&["replay", "--from", "silver"], 0);
    site.load();
    assert_eq!(site.db.rows(&["v"]), ["=A1"]);
}
