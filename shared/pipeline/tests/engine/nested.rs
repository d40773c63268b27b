//! Tables from a schema.

use std::collections::HashSet;

use engine::types::ColumnType;
use serde_json::{Value, json};

use crate::harness::{Setup, configure};

fn nested(schema: &Value, settings: &str) -> Setup {
    Setup::with_schema(&schema.to_string(), &format!("[tables.t]\nfor = 'database'\n{settings}"))
}

fn object(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

fn array(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

/// Each table's name and CSV, with `H` for the hash in an id and `'` for a doubled quote.
fn tables(setup: &Setup, input: &str) -> String {
    let (hash, csvs) = (regex::Regex::new("[a-z2-7]{13}-").unwrap(), setup.accept(input).tables);
    let named = setup.config.datasets[0].tables.iter().zip(csvs);
    named.map(|(table, csv)| format!("{}: {}", table.name, hash.replace_all(&csv, "H").replace("\"\"", "'"))).collect()
}

#[test]
fn a_schema_gives_every_file_one_header() {
    let schema = object(json!({
        "id": {"type": "integer"}, "ID": {"type": "string"}, "_extra": {"type": "boolean"},
        "to": object(json!({"city": {"type": "string"}})), "tags": array(json!({})), "any": {"type": ["string", "integer"]},
    }));
    let (setup, header) = (nested(&schema, "columns = 'schema'"), "t: id_2,ID,_extra_2,to.city,tags,any,_extra\n");
    assert_eq!(tables(&setup, "[]"), header);
    let input = r#"[{"any": "7", "tags": [1], "to": {"zip": 1}}, {"any": 7, "id": 1}]"#;
    assert_eq!(tables(&setup, input), format!("{header},,,,[1],'\"7'\",\"{{'to':{{'zip':1}}}}\"\n1,,,,,7,\n"));
}

#[test]
fn arrays_and_keyed_objects_get_child_tables() {
    let line = object(json!({"sku": {"type": "string"}, "grid": array(array(json!({"type": "number"})))}));
    let stock = json!({"type": "object", "additionalProperties": object(json!({"n": {"type": "integer"}}))});
    let setup = nested(&object(json!({"lines": array(line), "at": object(json!({"stock": stock}))})), "nested = true");
    let input =
        r#"{"lines": []} {"lines": [{"sku": "a", "new": 1}, {"grid": [[1.50, 2]]}], "at": {"stock": {"x": {"n": 3}}}}"#;
    let expected = "t: _id,_source,_index,_extra\nH0,file.json,0,\nH1,file.json,1,\n\
        t__lines: _id,_parent_id,_index,sku,_extra\nH1-2,H1,0,a,\"{'new':1}\"\nH1-5,H1,1,,\n\
        t__lines__grid: _id,_parent_id,_index,_extra\nH1-7,H1-5,0,\n\
        t__lines__grid__value: _id,_parent_id,_index,value\nH1-8,H1-7,0,1.50\nH1-9,H1-7,1,2\n\
        t__at__stock: _id,_parent_id,_key,n,_extra\nH1-12,H1,x,3,\n";
    assert_eq!(tables(&setup, input), expected);
    let family = setup.config.datasets[0].tables[2].family.clone().unwrap();
    assert_eq!((&*family.root, family.parent.as_deref()), ("t", Some("t__lines")));
}

#[test]
fn a_recursive_schema_becomes_json_where_it_comes_round() {
    let schema =
        object(json!({"id": {"type": "integer"}, "replies": array(json!({"$ref": "#"})), "up": {"$ref": "#"}}));
    let input = r#"{"id": 1, "replies": [{"id": 2, "replies": [{"id": 3}]}]}"#;
    let made = tables(&nested(&schema, "nested = true"), input);
    assert!(
        made.contains("t__replies: _id,_parent_id,_index,id,replies,up,_extra\nH0-3,H0,0,2,\"[{'id':3}]\",,\n"),
        "{made}"
    );
}

#[test]
fn a_depth_stops_the_nesting() {
    let schema = object(json!({"a": array(array(json!({"type": "integer"})))}));
    assert!(tables(&nested(&schema, "nested = 1"), r#"{"a": [[1]]}"#).ends_with("value\nH0-2,H0,0,[1]\n"));
}

#[test]
fn child_tables_have_safe_and_distinct_names() {
    let (list, long) = (array(json!({})), "x".repeat(300));
    let schema = object(json!({
        "a__b": list, "a": object(json!({"b": list})), "../up": list, "Own": list, &long: list, long.clone() + "y": list,
    }));
    let setup = nested(&schema, "nested = true\nmerge = 'all.csv'\n[tables.t__own]");
    let all = &setup.config.datasets[0].tables;
    let names: Vec<_> = all.iter().map(|table| table.name.as_str()).collect();
    assert_eq!(names[..5], ["t", "t__a__b_2", "t__a__b", "t_____up", "t__Own_2"]);
    assert!(names[5] != names[6] && names[5].len() <= 120);
    assert_eq!(all[2].merge.as_ref().unwrap().to_string(), "all__a__b.csv");
}

#[test]
fn ids_are_unique_and_the_same_from_silver() {
    let schema = object(json!({"n": array(json!({"type": "integer"}))})).to_string();
    let setup = |key| Setup { key, ..Setup::with_schema(&schema, "reject = 'record'\n[tables.t]\nnested = true") };
    let passed = setup("a").accept("{'n': [1, 1], 's': 'é'}\n{'n': ['bad']}\n{ \"n\": [1,1], \"s\": \"é\" }");
    assert_eq!(setup("a").accept(&passed.silver).tables, passed.tables);

    let others = [setup("b").accept(&passed.silver), setup("a").accept(r#"{"n": [2]}"#)];
    let csvs = others.iter().chain([&passed]).flat_map(|passed| &passed.tables);
    let ids: Vec<_> = csvs.flat_map(|csv| csv.lines().skip(1)).map(|row| row.split(',').next()).collect();
    assert_eq!((ids.len(), ids.iter().collect::<HashSet<_>>().len()), (14, 14));
}

#[test]
fn fields_shape_the_columns_of_a_schema() {
    let item = object(json!({"sku": {"type": "string"}}));
    let schema = object(json!({
        "ssn": {"type": "string"}, "ts": {"type": "integer"}, "item": {"anyOf": [item, array(item.clone())]},
        "body": {"type": "string", "contentSchema": item},
    }));
    let fields = "'$.ssn' = { drop = true }\n'$.ts' = { from = 'seconds' }\n'$.item' = { from = 'one-or-many' }";
    let setup =
        nested(&schema, &format!("nested = true\n[datasets.d.fields]\n{fields}\n'$.body' = {{ from = 'json' }}"));
    let made = tables(&setup, r#"{"ssn": "1", "ts": 0, "item": {"sku": "a"}, "body": "{\"sku\": \"b\"}"}"#);
    let expected = "t: _id,_source,_index,ts,body.sku,_extra\nH0,file.json,0,1970-01-01T00:00:00Z,b,\n\
        t__item: _id,_parent_id,_index,sku,_extra\nH0-3,H0,0,a,\n";
    assert_eq!(made, expected);
    assert_eq!(setup.config.datasets[0].tables[0].column_type("ts"), Some(ColumnType::Timestamp));
}

#[test]
fn a_table_checks_its_own_part_of_a_schema() {
    let schema = json!({"$defs": {"a": object(json!({"v": {"type": "boolean"}}))}}).to_string();
    let toml = "[tables.t]\nwhere = '$.a'\nschema = 's.json#/$defs/a'\ncolumns = 'schema'";
    let setup = Setup::with_files(toml, &[("s.json", &schema)]);
    assert_eq!(tables(&setup, r#"[{"a": 1, "v": true}, {"v": 5}]"#), "t: v,_extra\ntrue,\"{'a':1}\"\n");
    assert_eq!(setup.reject(r#"{"a": 1, "v": 5}"#, engine::Reason::Schema).pointer.as_deref(), Some("/v"));
    assert!(configure("[tables.t]\nnested = true", &[]).unwrap_err().to_string().contains("need one"));
}
