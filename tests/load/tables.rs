//! Creating tables, adding columns and naming them, and what `check` and `--print-ddl` say of it.

use serde_json::{Map, Value, json};

use crate::site::{Site, assert_says, notes};

crate::on_every_database!(
    hostile_names_stay_distinct_and_are_found_again,
    new_columns_are_added_and_none_is_dropped,
    automatic_columns_fill_a_table_of_ones_own,
    a_dropped_or_emptied_table_is_loaded_afresh,
    a_renamed_table_gets_no_row_twice,
    merged_csvs_go_to_their_own_tables,
    printed_ddl_is_all_that_a_load_needs,
    check_compares_the_columns_and_changes_nothing,
    check_finds_a_missing_schema,
    a_table_that_is_renamed_in_the_configuration_gets_no_row_twice,
    two_tables_may_share_one_in_the_database,
    types_that_differ_from_the_table_are_reported,
    a_newer_ledger_is_refused,
);

fn hostile_names_stay_distinct_and_are_found_again(site: &Site) {
    let long = "é".repeat(130);
    let names = [
        "a",
        "A",
        "a ",
        " a",
        "á",
        "σ",
        "ς",
        "Σ",
        "i",
        "İ",
        "select",
        "x\"; DROP TABLE t; --",
        "`",
        "]",
        "'",
        "?",
        ":p",
        "a\\",
        "%s",
        "a\nb",
        "a\0b",
        "😀",
        "😁",
        "xmin",
        "DB_ROW_ID",
        "!hidden!_dropped_v1_p1_a",
        "DB_TRX_ID2",
        "DB_ROLL_PTR2",
        "_file",
        "_FILE",
        "_silversmith_record",
        "1",
        &format!("{long}1"),
        &format!("{long}2"),
    ];
    let record = |order: &mut dyn Iterator<Item = usize>| {
        let fields = order.map(|place| (names[place].to_owned(), json!(place)));
        Value::Object(fields.chain([("id".to_owned(), json!("key"))]).collect::<Map<_, _>>()).to_string()
    };
    for (table, load) in [("t", ""), ("keyed", "table = \"keyed\", key = [\"id\"]")] {
        site.clear_files();
        site.configure(&[], load);
        site.upload_and_load("a.json", 1, record(&mut (0..names.len()).step_by(2)));
        site.upload_and_load("a.json", 2, record(&mut (0..names.len())));
        let columns = site.db.columns(table);
        let columns: Vec<_> =
            columns.iter().map(String::as_str).filter(|name| !["_file", "id"].contains(name)).collect();
        let before = site.db.cells(table, &columns);
        let mut values: Vec<usize> = before[0].iter().map(|cell| cell.as_ref().unwrap().parse().unwrap()).collect();
        values.sort_unstable();
        assert_eq!(values, Vec::from_iter(0..names.len()));
        site.upload_and_load("a.json", 3, record(&mut (0..names.len()).rev()));
        assert_eq!(site.db.cells(table, &columns), before);
    }
}

fn new_columns_are_added_and_none_is_dropped(site: &Site) {
    site.configure(&[], "key = [\"id\"]");
    site.upload_and_load("0.json", 0, "[]");
    site.upload_and_load("a.json", 1, r#"{"id": 1, "a": "x"} {"id": 2, "a": "y"}"#);
    site.upload("b.json", 2, r#"{"b": {"c": "z"}, "id": 2}"#);
    assert_says(&notes(&site.load()), &["added the column \"b.c\""]);
    assert_eq!(site.db.columns("t"), ["id", "a", "b.c"]);
    assert_eq!(site.db.rows(&["id", "a", "b.c"]), ["1 x ∅", "2 ∅ z"]);
}

fn automatic_columns_fill_a_table_of_ones_own(site: &Site) {
    site.db.query("CREATE TABLE t (id int PRIMARY KEY, fullname varchar(9) DEFAULT 'default', note varchar(9))");
    site.configure(&[], "key = \"ID\"");
    site.upload_and_load("a.json", 1, r#"{"ID": 1, "fullName": "a"} {"ID": 2, "fullName": "b"}"#);
    site.db.query("UPDATE t SET note = 'mine'");
    // The very name of the column is now another field's.
    site.upload_and_load("b.json", 2, r#"{"ID": 2, "fullname": "other"} {"ID": 3}"#);
    let columns = site.db.columns("t");
    assert_eq!(columns.len(), 4);
    assert_eq!(site.db.rows(&["id", "fullname", "note", &columns[3]]), ["1 a mine ∅", "2 ∅ mine other", "3 ∅ ∅ ∅"]);
}

fn a_table_that_is_renamed_in_the_configuration_gets_no_row_twice(site: &Site) {
    let configure = |name: &str, table: &str| {
        site.write(
            "silversmith.toml",
            format!("[tables.{name}]\nload = {{ url = {{ env = 'DB' }}, table = '{table}' }}"),
        );
        site.run(&["replay", "--from", "silver"], 0);
    };
    site.configure(&[], "");
    site.upload_and_load("a.json", 1, r#"{"v": 1}"#);
    site.upload_and_load("b.json", 1, r#"{"v": 2}"#);
    configure("second", "t");
    site.upload("b.json", 2, r#"{"v": 3}"#);
    assert_says(&notes(&site.load()), &["former name, \"t\""]);
    assert_eq!(site.db.rows(&["v", "_file"]), ["1 second/a.json.csv", "3 second/b.json.csv"]);

    // In the database and in the configuration at once.
    let rename = "ALTER TABLE t RENAME TO u";
    site.db.query(site.db.pick(rename, rename, "EXEC sp_rename 't', 'u'"));
    configure("u", "u");
    site.load();
    assert_eq!(site.db.count("u"), 2);
}

fn two_tables_may_share_one_in_the_database(site: &Site) {
    let other = "[tables.u]\nload = { url = { env = 'DB' }, table = 't' }\ncolumns = { v = '$.w' }";
    site.configure_with(other, "", &["v"], "");
    site.upload("a.json", 1, r#"{"v": 1, "w": 2}"#);
    site.load();
    assert_eq!((site.db.rows(&["v"]), &site.load()["unchanged"]), (vec!["1".into(), "2".into()], &json!(2)));
}

fn types_that_differ_from_the_table_are_reported(site: &Site) {
    let types = r#"a = "integer", b = "decimal(9,2)", c = "timestamp", d = "text(5)", e = "json", f = "boolean""#;
    let columns = ["a", "b", "c", "d", "e", "f", "v"];
    site.configure(&columns, &format!("types = {{ {types} }}"));
    site.upload_and_load("a.json", 1, r#"{"v": 1}"#);
    assert_eq!(notes(&site.load()), "");
    site.configure(&columns, &format!("types = {{ {}, v = \"integer\" }}", types.replace("9,2", "9,3")));
    for said in [notes(&site.load()), site.run(&["check"], 0)] {
        assert_says(&said, &["makes \"v\" integer", "makes \"b\" decimal"]);
    }
}

fn check_finds_a_missing_schema(site: &Site) {
    site.configure(&["v"], "schema = \"missing\"");
    if site.db.is_sqlite() {
        return assert_says(&site.run(&["check"], 2), &["no schemas"]);
    }
    assert_says(&site.run(&["check"], 2), &["\"missing\" does not exist"]);
    site.configure(&["v"], &format!("schema = {:?}", site.db.pick("public", &site.db.url.path()[1..], "dbo")));
    assert_says(&site.run(&["check"], 0), &["will create"]);
}

fn a_dropped_or_emptied_table_is_loaded_afresh(site: &Site) {
    site.configure(&["id", "v"], "key = [\"id\"]");
    site.upload_and_load("b.json", 1, r#"{"id": 1, "v": "old"} {"id": 2, "v": "old"}"#);
    site.upload_and_load("a.json", 2, r#"{"id": 1, "v": "new"}"#);
    for statement in ["DROP TABLE t", "DELETE FROM t"] {
        site.db.query(statement);
        let summary = site.load();
        assert_says(&notes(&summary), &["emptied or dropped"]);
        assert_eq!((&summary["loaded"], &summary["superseded"]), (&json!(2), &json!(1)));
        assert_eq!(site.db.rows(&["id", "v"]), ["1 new", "2 old"]);
    }
}

fn a_renamed_table_gets_no_row_twice(site: &Site) {
    site.configure(&["v"], "table = \"before\"");
    site.upload_and_load("a.json", 1, r#"{"v": 1}"#);
    site.upload_and_load("b.json", 1, r#"{"v": 2}"#);
    let rename = "ALTER TABLE \"before\" RENAME TO t";
    site.db.query(site.db.pick(rename, rename, "EXEC sp_rename 'before', 't'"));
    site.configure(&["v"], "");
    site.load();
    assert_eq!(site.db.rows(&["v"]), ["1", "2"]);
}

fn merged_csvs_go_to_their_own_tables(site: &Site) {
    let other = "[tables.u]\ndataset = \"d\"\nmerge = \"all/{group}-u.csv\"\nload = { url = { env = \"DB\" } }";
    let dataset = format!("match = \"{{group}}/*\"\n{other}");
    site.configure_with(&dataset, "merge = \"all/{group}.csv\"", &["id", "v"], "key = [\"id\"]");
    site.upload("g/1.json", 1, r#"{"id": 1, "v": "old"}"#);
    site.load();
    site.upload("g/2.json", 2, r#"{"id": 1, "v": "new"}"#);
    assert_eq!(site.load()["loaded"], 2);
    assert_eq!(site.db.rows(&["id", "v"]), ["1 new"]);
    assert_eq!(site.db.count("u"), 2);
}

fn printed_ddl_is_all_that_a_load_needs(site: &Site) {
    let statements = || {
        let printed: Value = serde_json::from_str(&site.run(&["load", "--print-ddl", "--json"], 0)).unwrap();
        serde_json::from_value::<Vec<String>>(printed["tables"][0]["statements"].clone()).unwrap()
    };
    site.configure(&[], "key = [\"id\"]");
    site.upload("a.json", 1, r#"{"id": 1, "a": 2}"#);
    let creating = statements();
    assert!(site.db.columns("t").is_empty() && site.db.columns("_silversmith_files").is_empty());
    creating.iter().for_each(|statement| drop(site.db.query(statement)));
    assert_eq!(statements(), Vec::<String>::new());
    site.load();
    site.upload("b.json", 2, r#"{"id": 1, "b": 3}"#);
    let adding = statements();
    assert!(adding.len() == 1 && adding[0].starts_with("ALTER TABLE"), "{adding:?}");
    assert_says(&site.run(&["load", "--print-ddl"], 0), &[&format!("{};\n", adding[0])]);
}

fn check_compares_the_columns_and_changes_nothing(site: &Site) {
    site.configure(&["id", "v", "more"], r#"key = ["id"], types = { v = "decimal" }"#);
    assert_says(&site.run(&["check"], 0), &["will create"]);
    site.db.query("CREATE TABLE t (id int, v int, needed int NOT NULL, note int)");
    let expected = ["add the column \"more\"", "not every decimal", "\"needed\" is NOT NULL", "2 of the 3", "no index"];
    let said = site.run(&["check"], 2);
    assert_says(&said, &expected);
    assert_says(&said, &["\"note\" is not in the CSV, and cannot keep its value"]);
    assert_eq!(site.db.columns("t"), ["id", "v", "needed", "note"]);
    assert!(site.db.columns("_silversmith_files").is_empty());
}

fn a_newer_ledger_is_refused(site: &Site) {
    site.configure(&["v"], "");
    site.upload_and_load("a.json", 1, r#"{"v": 1}"#);
    site.db.query("UPDATE _silversmith_tables SET format_version = 2");
    site.assert_fails(&["format 2", "upgrade"]);
}
