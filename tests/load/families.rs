//! A nested table and its children load as a whole.

use std::fs;

use serde_json::{Value, json};

use crate::site::{Site, assert_says, notes};

crate::on_every_database!(
    a_file_replaces_its_whole_family,
    a_key_replaces_the_whole_family_and_an_outdated_record_brings_no_children,
    a_parent_is_never_loaded_beside_another_versions_children,
    a_refused_child_keeps_the_whole_upload_out,
    a_family_is_made_whole_after_one_table_is_dropped_or_emptied,
    a_merged_family_loads_as_a_whole,
    a_group_whose_name_is_too_long_for_a_file_loads_too,
    names_too_long_for_the_database_stay_apart,
    a_field_of_varying_shape_arrives_as_json,
);

pub fn schema() -> String {
    let line = json!({"type": "object", "properties": {"sku": {"type": "string"}, "off": {"type": "array", "items": {"type": "string"}}}});
    let version = json!({"type": "integer", "format": "int64"});
    json!({"type": "object", "properties": {"id": {"type": "string"}, "n": version, "lines": {"type": "array", "items": line}}}).to_string()
}

fn configure(site: &Site, table: &str, load: &str) {
    site.write("s.json", schema());
    site.configure_with("schema = 's.json'", &format!("nested = true\n{table}"), &[], load);
}

/// An order in which each line has one discount, named after it.
pub fn order(id: &str, version: u8, skus: &[&str]) -> String {
    let lines: Vec<_> = skus.iter().map(|sku| json!({"sku": sku, "off": [format!("{sku}%")]})).collect();
    format!("{}\n", json!({"id": id, "n": version, "lines": lines}))
}

/// Each order's id with each of its lines and discounts. No row may be left out of that.
#[track_caller]
pub fn joined(site: &Site) -> Vec<String> {
    let rows = site.db.query(
        "SELECT t.id, l.sku, d.value FROM t LEFT JOIN t__lines l ON l._parent_id = t._id \
         LEFT JOIN t__lines__off d ON d._parent_id = l._id",
    );
    let lines = rows.iter().filter(|row| row[1].is_some()).count();
    assert_eq!([site.db.count("t__lines"), site.db.count("t__lines__off")], [lines; 2], "{rows:?}");
    let mut rows: Vec<_> =
        rows.into_iter().map(|row| row.into_iter().flatten().collect::<Vec<_>>().join(" ")).collect();
    rows.sort();
    rows
}

fn a_file_replaces_its_whole_family(site: &Site) {
    configure(site, "", "");
    site.upload("a.json", 1, order("1", 1, &["a", "b"]) + &order("2", 1, &[]));
    site.upload("b.json", 1, order("1", 1, &["c"]));
    let summary = site.load();
    assert_eq!([&summary["loaded"], &summary["rows"]], [2, 9]);
    site.upload_and_load("a.json", 2, order("1", 1, &["b"]));
    assert_eq!(joined(site), ["1 b b%", "1 c c%"]);
    assert_eq!(site.load()["unchanged"], 2);
    // With nothing left to print, the indexes are there too.
    let ddl: Value = serde_json::from_str(&site.run(&["load", "--print-ddl", "--json"], 0)).unwrap();
    assert_eq!([0, 1, 2].map(|table| &ddl["tables"][table]["statements"]), [&json!([]); 3]);
    assert_says(
        &site.run(&["load", "--print-ddl", "--dialect", "sqlite"], 0),
        &["ON \"t__lines__off\" (\"_parent_id\")"],
    );
}

fn a_key_replaces_the_whole_family_and_an_outdated_record_brings_no_children(site: &Site) {
    configure(site, "", "key = 'id', version = 'n'");
    site.upload_and_load("a.json", 1, order("1", 5, &["a", "b"]) + &order("2", 5, &["kept"]));
    site.upload("b.json", 2, order("1", 6, &["lost"]) + &order("2", 4, &["outdated"]) + &order("1", 6, &["c"]));
    let summary = site.load();
    assert_eq!(["rows", "outdated", "superseded"].map(|name| &summary[name]), [3, 1, 1]);
    assert_eq!(joined(site), ["1 c c%", "2 kept kept%"]);

    // A record stays when its file comes again without it, and is not confused with the one now in its place.
    site.upload_and_load("b.json", 3, order("3", 1, &["x"]) + &order("4", 1, &["y"]) + &order("5", 1, &[]));
    // With a unique index, the parent is updated in place.
    site.db.query(&format!("CREATE UNIQUE INDEX one ON t ({})", site.db.pick("id", "id(9)", "id")));
    site.upload_and_load("c.json", 4, order("4", 2, &["z"]));
    assert_eq!(joined(site), ["1 c c%", "2 kept kept%", "3 x x%", "4 z z%", "5"]);
}

fn a_parent_is_never_loaded_beside_another_versions_children(site: &Site) {
    configure(site, "", "");
    site.upload_and_load("a.json", 1, order("1", 1, &["old"]));
    let child = site.path("data/csv/t__lines__off/a.json.csv");
    fs::hard_link(&child, site.path("old.csv")).unwrap();
    site.upload("a.json", 2, order("1", 2, &["new"]));
    fs::rename(&child, site.path("new.csv")).unwrap();
    for _missing_then_old in 0..2 {
        assert_says(site.load_with_status(2)["waits"][0]["message"].as_str().unwrap(), &["t__lines__off/a.json.csv"]);
        assert_eq!(joined(site), ["1 old old%"]);
        let _ = fs::rename(site.path("old.csv"), &child);
    }
    fs::rename(site.path("new.csv"), &child).unwrap();
    site.load();
    assert_eq!(joined(site), ["1 new new%"]);
}

fn a_refused_child_keeps_the_whole_upload_out(site: &Site) {
    site.db.query("CREATE TABLE t__lines__off (_id varchar(48), _parent_id varchar(48), _index int, value varchar(4))");
    configure(site, "", "");
    site.upload_and_load("a.json", 1, order("1", 1, &["old"]));
    site.upload("a.json", 2, order("1", 2, &["new", "long"]));
    site.upload("b.json", 2, order("2", 2, &["ok"]));
    site.assert_rejected(&["t__lines__off/a.json.csv: row 2, column \"value\""]);
    assert_eq!(joined(site), ["1 old old%", "2 ok ok%"]);
}

fn a_family_is_made_whole_after_one_table_is_dropped_or_emptied(site: &Site) {
    configure(site, "", "key = 'id'");
    site.upload_and_load("a.json", 1, order("1", 1, &["old"]) + &order("2", 1, &["b"]));
    site.upload_and_load("b.json", 2, order("1", 1, &["a"]));
    for statement in ["DROP TABLE t", "DELETE FROM t__lines", "DROP TABLE t__lines__off"] {
        site.db.query(statement);
        assert_says(&notes(&site.load()), &["emptied or dropped"]);
        assert_eq!(joined(site), ["1 a a%", "2 b b%"], "{statement}");
        assert_eq!(site.load()["unchanged"], 2);
    }
}

fn a_merged_family_loads_as_a_whole(site: &Site) {
    for (load, expected) in
        [("", &["1 new new%", "1 old old%", "2 c c%"][..]), ("key = 'id'", &["1 new new%", "2 c c%"])]
    {
        configure(site, "merge = 'all.csv'", load);
        site.upload_and_load("z.json", 1, order("1", 1, &["old"]) + &order("2", 1, &["b"]));
        site.upload_and_load("z.json", 2, order("1", 1, &["old"]) + &order("2", 1, &["c"]));
        site.upload_and_load("a.json", 3, order("1", 1, &["new"]));
        assert_eq!(joined(site), expected);
        site.db.query("DROP TABLE t");
        site.clear_files();
    }
}

fn a_group_whose_name_is_too_long_for_a_file_loads_too(site: &Site) {
    site.write("s.json", schema());
    site.configure_with(
        "schema = 's.json'\nmatch = '{group}/*'",
        "nested = true\nmerge = 'all/{group}{group}.csv'",
        &[],
        "",
    );
    site.upload_and_load(&format!("{}/a.json", "g".repeat(200)), 1, order("1", 1, &["a"]));
    assert_eq!(joined(site), ["1 a a%"]);
}

fn a_field_of_varying_shape_arrives_as_json(site: &Site) {
    configure(site, "", "");
    site.write(
        "s.json",
        json!({"type": "object", "properties": {"v": {"type": ["string", "number", "array"]}}}).to_string(),
    );
    site.upload_and_load("a.json", 1, r#"{"v": "12"} {"v": 12} {"v": [12]}"#);
    assert_eq!(site.db.rows(&["v"]), ["\"12\"", "12", "[12]"]);
}

fn names_too_long_for_the_database_stay_apart(site: &Site) {
    let [one, two] = [1, 2].map(|end| format!("{}{end}", "long".repeat(25)));
    let list = json!({"type": "array", "items": {"type": "object", "properties": {&one: {"type": "string"}, &two: {"type": "string"}}}});
    configure(site, "", "");
    site.write("s.json", json!({"type": "object", "properties": {&one: list, &two: list}}).to_string());
    for second in [1, 2] {
        let element = json!({&one: "x", &two: second.to_string()});
        site.upload("a.json", second, json!({&one: [element], &two: [element, element]}).to_string());
        assert_eq!(site.load()["rows"], 4);
    }
    let tables = site.db.query("SELECT table_name FROM _silversmith_tables WHERE table_name <> 't'");
    let mut contents: Vec<_> = (tables.into_iter().flatten().flatten())
        .map(|table| {
            site.db.cells(&table, &site.db.columns(&table)[3..5].iter().map(String::as_str).collect::<Vec<_>>())
        })
        .collect();
    contents.sort();
    let row = vec![Some("x".to_owned()), Some("2".to_owned())];
    assert_eq!(contents, [vec![row.clone()], vec![row.clone(), row]]);
}
