//! `init`, and that `run` accepts what it wrote.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

fn schema(sandbox: &Sandbox) -> Value {
    let mut schema: Value = serde_json::from_str(&sandbox.read("records.schema.json")).unwrap();
    schema.as_object_mut().unwrap().remove("$schema").unwrap();
    schema
}

#[test]
fn messy_samples_give_a_schema_and_a_configuration_that_run_as_they_are() {
    let sandbox = Sandbox::with(&[
        (
            "in/1.json",
            r#"[{"id": 1, "zip": "01234", "day": "2024-01-02", "price": 2, "note": null, "to": {"city": "Pune"}}]"#,
        ),
        ("in/2.json", "{'id': 2, 'zip': '7', 'price': 2.50, 'to': None, 'lines': [{'sku': 'A', 'tags': ['x']}],}"),
    ]);
    sandbox.run("init in").exits(0).prints(
        "\
Read      2 records in 2 files
Wrote     records.schema.json, and silversmith.toml with 8 columns
Arrays    $.lines[*], $.lines[*].tags[*] could become rows: use --nested, or see the end of silversmith.toml
Next      silversmith run in
",
    );
    let line = json!({"type": "object", "properties": {
        "sku": {"type": ["string", "null"]}, "tags": {"type": ["array", "null"], "items": {"type": "string"}}}});
    assert_eq!(
        schema(&sandbox),
        json!({"type": "object", "required": ["id", "zip", "price", "to"], "properties": {
            "id": {"type": "integer"}, "zip": {"type": "string"}, "day": {"type": ["string", "null"], "format": "date"},
            "price": {"type": "number"}, "note": {},
            "to": {"type": ["object", "null"], "properties": {"city": {"type": ["string", "null"]}}},
            "lines": {"type": ["array", "null"], "items": line}}})
    );
    sandbox.run("run in").exits(0);
    assert_eq!(
        sandbox.read("data/csv/records/1.json.csv"),
        "id,zip,day,price,note,to.city,lines,_extra\n1,01234,2024-01-02,2,,Pune,,\n"
    );

    sandbox.edit("silversmith.toml", "# \"lines.", "\"lines.");
    sandbox.edit("silversmith.toml", "# merge =", "merge =");
    sandbox.run("run in").exits(0);
    assert!(sandbox.read("data/csv/records.csv").ends_with(",A,\"[\"\"x\"\"]\",x\n"));
}

#[test]
fn any_shape_of_record_is_accepted_and_fully_in_the_table() {
    let by_user: Vec<String> = (0..1100).map(|user| format!("\"u{user}\":1")).collect();
    let by_user = format!("{{{}}}", by_user.join(","));
    let quoted = format!("users,_extra\n\"{}\",\n", by_user.replace('"', "\"\""));
    let cases = [
        ("[1, \"a\", null]", "value\n1\na\n"),
        ("[[1], [2]]", "value\n[1]\n[2]\n"),
        ("[{}]", "value\n{}\n"),
        (r#"[{"a": {"b": 1}}, {"a": 2}]"#, "a,_extra\n\"{\"\"b\"\":1}\",\n2,\n"),
        (r#"{"a.b": 1, "a": {"b": 2}, "a.b_2": 3}"#, "a.b_3,a.b,a.b_2,_extra\n1,2,3,\n"),
        (
            r#"{"it's \"x\"\\": 1, "": 2, "名\n前": 3, "$ref": 4, "*": 5}"#,
            "\"it's \"\"x\"\"\\\",\"\",\"名\n前\",$ref,*,_extra\n1,2,3,4,5,\n",
        ),
        (&format!("{{\"users\": {by_user}}}"), &quoted),
    ];
    for (sample, csv) in cases {
        let sandbox = Sandbox::with(&[("a.json", sample)]);
        sandbox.run("init a.json").exits(0);
        sandbox.run("run a.json").exits(0);
        let written = sandbox.read("data/csv/records/a.json.csv");
        assert!(written.starts_with(csv), "{sample}: {written}");
    }
}

#[test]
fn an_envelope_is_pointed_out_and_can_be_opened() {
    let page = r#"{"tags": ["a", "b"], "next": null, "data": [{"id": 1, "data": [{"x": 1}]}]}"#;
    Sandbox::with(&[("page.json", page)]).run("init page.json").exits(0).mentions("--records '$.data[*]'");
    let sandbox = Sandbox::with(&[("page.json", page)]);
    sandbox.run("init page.json --records $.data[*] --name orders --config conf/shop.toml").exits(0);
    sandbox.run("run page.json --config conf/shop.toml").exits(0);
    assert_eq!(sandbox.names("conf"), ["orders.schema.json", "shop.toml"]);
    assert_eq!(sandbox.read("data/csv/orders/page.json.csv"), "id,data,_extra\n1,\"[{\"\"x\"\":1}]\",\n");
}

#[test]
fn what_it_writes_among_the_samples_is_not_taken_for_data() {
    let sandbox = Sandbox::with(&[("a.json", r#"{"a": 1}"#)]);
    sandbox.run("init .").exits(0);
    sandbox.run("run .").exits(0).mentions("1 accepted, 2 ignored");
}

#[test]
fn a_bad_sample_is_named_and_leaves_no_trace() {
    let sandbox = Sandbox::with(&[("in/a.json", r#"{"a": 1}"#), ("in/cut.json", r#"[{"b": 1}, {"#)]);
    sandbox.run("init in/cut.json").exits(2).mentions("no record could be read from in/cut.json; cut.json: line 1");
    assert_eq!(sandbox.names("").len(), 2);
    sandbox.run("init in").exits(1).mentions("  cut.json: line 1");
    assert_eq!(schema(&sandbox)["properties"], json!({"a": {"type": "integer"}}));
}

#[test]
fn nothing_is_overwritten() {
    for existing in ["silversmith.toml", "records.schema.json"] {
        let sandbox = Sandbox::with(&[("a.json", "{}"), (existing, "mine")]);
        sandbox
            .run("init a.json")
            .exits(2)
            .warns(&format!("error: {existing} exists already, and init overwrites nothing\n"));
        assert_eq!((sandbox.read(existing).as_str(), sandbox.names("").len()), ("mine", 2));
    }
}

#[test]
fn files_of_another_kind_are_pointed_out_and_can_be_ignored() {
    let sandbox = Sandbox::example("slack");
    sandbox.run("init raw --config a/all.toml").exits(0).mentions("with --ignore channels.json --ignore users.json\n");
    let ran =
        sandbox.run("init raw --config b/chat.toml --ignore users.json --ignore chan*.json --json").exits(0).json();
    assert_eq!((&ran["files"], &ran["warnings"]), (&json!(5), &json!([])));
    sandbox.run("run raw --config b/chat.toml").exits(0).mentions("5 accepted, 2 ignored");
}

#[test]
fn run_accepts_the_samples_wherever_their_records_are() {
    let cases = [
        ("$", "[1, \"a\"]\n[2, \"b\"]", 2),
        ("$", "[{\"a\": 1}, {\"a\": 2}]", 1),
        ("$", "{\"a\": 1}\n{\"a\": 2}", 2),
        ("$[*]", "[[1], [2], [3]]", 3),
        ("$.a", "{\"a\": [[1], [2], [3]]}", 3),
        ("$[*].a[*]", "[{\"a\": [{\"a\": [1]}]}, {\"a\": [{\"a\": []}]}]", 2),
    ];
    for (records, sample, count) in cases {
        let sandbox = Sandbox::with(&[("a.json", sample)]);
        sandbox.run(&format!("init a.json --records {records}")).exits(0);
        assert_eq!(sandbox.run("run a.json --json").exits(0).json()["stats"]["records"], count, "{records} {sample}");
    }
}
