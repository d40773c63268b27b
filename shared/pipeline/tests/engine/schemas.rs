//! Validation in place.

use engine::{Document, Reason, Records, Schema, Tape};
use serde_json::Value;

use crate::harness::{Memory, Setup, configure};

fn schema_error(schema: &str, settings: &str) -> String {
    configure(&format!("[datasets.d]\nschema = 's.json'\n{settings}"), &[("s.json", schema)]).unwrap_err().to_string()
}

#[test]
fn the_adapter_meets_the_validator_s_contract() {
    use jsonschema::json::conformance;
    let document = Document::parse(conformance::document().to_string().into_bytes()).unwrap();
    conformance::assert_conformance::<Tape>(&document.root());
}

#[test]
fn a_failure_names_its_record_pointer_keyword_and_place() {
    let setup = Setup::with_schema(r#"{"properties": {"a/b": {"items": {"type": "integer"}}}}"#, "");
    let problem = setup.reject("[{},\n {'a/b': [1.0, 'two']}]", Reason::Schema);
    assert_eq!((problem.record, problem.line, problem.column), (Some(2), Some(2), Some(16)));
    assert_eq!((problem.pointer.as_deref(), problem.keyword.as_deref()), (Some("/a~1b/1"), Some("type")));
    assert_eq!(problem.message, "\"two\" is not of type \"integer\"");
    let long = setup.reject(format!("{{'a/b': ['{}']}}", "x".repeat(5000)), Reason::Schema).message;
    assert!(long.len() < 200 && long.ends_with("is not of type \"integer\""), "{long}");
}

#[test]
fn numbers_and_formats_are_judged_exactly() {
    for (schema, good, bad) in [
        (r#"{"multipleOf": 0.01}"#, "19.99", "19.991"),
        (r#"{"exclusiveMinimum": 0.5}"#, "0.50000000000000000001", "0.5"),
        (r#"{"multipleOf": 3}"#, "3e999999999", "1e999999999"),
        (r#"{"maximum": 9007199254740992}"#, "9007199254740992.0", "9007199254740993"),
        (r#"{"maximum": 0.3}"#, "0.3", "0.30000000000000000001"),
        (r#"{"exclusiveMinimum": 0}"#, "1e-400", "-0"),
        (r#"{"minimum": 0}"#, "-0", "-1e-400"),
        (r#"{"enum": [0, 1.50]}"#, "-0", "1.51"),
        (r#"{"const": 100000000000000000001}"#, "1.00000000000000000001e20", "100000000000000000002"),
        (r#"{"type": "integer"}"#, "1.0e2", "1.00000000000000000001"),
        (r#"{"uniqueItems": true}"#, "[1, 10, {\"a\": 1}]", "[{\"a\": 1.0, \"b\": 2}, {\"b\": 2, \"a\": 10e-1}]"),
        (r#"{"format": "date"}"#, "\"2031-02-28\"", "\"2031-02-29\""),
        (r#"{"maxLength": 1}"#, "'\\U0001f600'", "'ab'"),
    ] {
        let setup = Setup::with_schema(&format!("{{\"properties\": {{\"v\": {schema}}}}}"), "");
        setup.accept(format!("{{\"v\": {good}}}"));
        setup.reject(format!("{{\"v\": {bad}}}"), Reason::Schema);
    }
}

#[test]
fn a_schema_of_the_whole_list_checks_each_record() {
    for schema in [
        r#"{"type": "array", "items": {"required": ["n"]}}"#,
        r#"{"items": {"required": ["n"]}}"#,
        r#"{"type": ["array", "object"], "items": {"required": ["n"]}}"#,
        r#"{"anyOf": [{"type": "null"}, {"allOf": [{"items": {"required": ["n"]}}]}]}"#,
        r##"{"$ref": "#all", "$defs": {"a list": {"$anchor": "all", "items": {"required": ["n"]}}}}"##,
        r##"{"$ref": "#/$defs/List<One>", "$defs": {"List<One>": {"items": {"required": ["n"]}}}}"##,
        r##"{"$schema": "http://json-schema.org/draft-04/schema#", "$ref": "#/definitions/All",
            "definitions": {"All": {"type": "array", "items": {"$ref": "#/definitions/One"}}, "One": {"required": ["n"]}}}"##,
        r##"{"$id": "https://example.com/all.json", "type": "array", "items": {"$ref": "#/$defs/one"}, "$defs": {"one": {"required": ["n"]}}}"##,
    ] {
        let setup = Setup::with_schema(schema, "");
        setup.accept("[{\"n\": 1}]");
        assert_eq!(setup.reject("[{\"n\": 1}, {}]", Reason::Schema).record, Some(2), "{schema}");
    }
}

#[test]
fn the_list_s_own_rules_hold_or_are_refused() {
    let setup = Setup::with_schema(r#"{"type": "array", "minItems": 2, "maxItems": 3, "uniqueItems": true}"#, "");
    setup.accept("[1, 2]");
    for (input, keyword) in [("[1]", "minItems"), ("[1, 2, 3, 4]", "maxItems"), ("[1, 2, 1.0]", "uniqueItems")] {
        assert_eq!(setup.reject(input, Reason::Schema).keyword.as_deref(), Some(keyword));
    }
    assert!(schema_error(r#"{"type": "array", "contains": {}}"#, "").contains("one record at a time"));
}

#[test]
fn a_schema_of_the_envelope_is_an_error_with_a_way_out() {
    let envelope = r#"{"properties": {"value": {"type": "array", "items": {"required": ["n"]}}}}"#;
    assert!(schema_error(envelope, "records = '$.value[*]'").contains("schema = \"s.json#/properties/value\""));
    let setup = Setup::with_files(
        "[datasets.d]\nschema = 's.json#/properties/value'\nrecords = '$.value[*]'",
        &[("s.json", envelope)],
    );
    setup.reject("{\"value\": [{}]}", Reason::Schema);
}

#[test]
fn references_reach_files_and_never_the_web() {
    let files = [
        (
            "my schemas/s.json",
            "\u{feff}{\"$id\": \"https://example.com/v1/s.json\", \"properties\": {\"a\": {\"$ref\": \"parts/a.json\"}}}",
        ),
        ("my schemas/parts/a.json", r#"{"$ref": "../b%20c.json#/$defs/b"}"#),
        ("my schemas/b c.json", r#"{"$defs": {"b": {"type": "null"}}}"#),
    ];
    let setup = Setup::with_files("[datasets.d]\nschema = 'my schemas/s.json'", &files);
    setup.accept("{\"a\": null}");
    setup.reject("{\"a\": 1}", Reason::Schema);
    assert!(schema_error(r#"{"$ref": "https://example.com/s.json"}"#, "").contains("never the web"));
    assert!(schema_error(r#"{"$ref": "file:///etc/s.json"}"#, "").contains("never the web"));
    assert!(schema_error(r#"{"$ref": "gone.json"}"#, "").contains("cannot read gone.json"));
}

#[test]
fn an_invalid_schema_says_where() {
    assert!(schema_error(r#"{"properties": {"a": {"type": "text"}}}"#, "").contains("/properties/a/type"));
    assert!(schema_error("{\n\"type\" 1}", "").contains("s.json, line 2, column 8"));
}

#[test]
fn likely_typos_are_pointed_out() {
    let schema = r#"{"requried": [], "x-note": 1, "properties": {"tpye": {"minlength": 1, "format": "datetime"}}}"#;
    let found = Setup::with_schema(schema, "").config.datasets[0].schema.as_ref().unwrap().suspicious_keywords();
    let meant: Vec<_> = found.iter().filter_map(|typo| typo.advice.split('"').nth(1)).collect();
    assert_eq!(meant, ["required", "minLength", "date-time"]);
}

#[test]
fn a_keyword_is_pointed_out_exactly_where_its_draft_ignores_it() {
    let drafts = [
        "http://json-schema.org/draft-04/schema#",
        "http://json-schema.org/draft-06/schema#",
        "http://json-schema.org/draft-07/schema#",
        "https://json-schema.org/draft/2019-09/schema",
        "https://json-schema.org/draft/2020-12/schema",
    ];
    for (keywords, breach) in [
        (r#""const": 1"#, "2"),
        (r#""contains": {"type": "null"}"#, "[1]"),
        (r#""propertyNames": {"maxLength": 1}"#, r#"{"bb": 1}"#),
        (r#""if": {}, "then": {"type": "null"}"#, "1"),
        (r#""dependentRequired": {"b": ["c"]}"#, r#"{"b": 1}"#),
        (r#""dependencies": {"b": ["c"]}"#, r#"{"b": 1}"#),
        (r#""unevaluatedProperties": false"#, r#"{"b": 1}"#),
        (r#""prefixItems": [{"type": "null"}]"#, "[1]"),
        (r##""$ref": "#/definitions/any", "maximum": 0"##, "1"),
    ] {
        for draft in drafts {
            let schema = format!(
                r#"{{"$schema": "{draft}", "definitions": {{"any": {{}}}}, "properties": {{"a": {{{keywords}}}}}}}"#
            );
            let setup = Setup::with_schema(&schema, "");
            let is_pointed_out = !setup.config.datasets[0].schema.as_ref().unwrap().suspicious_keywords().is_empty();
            assert_eq!(is_pointed_out, setup.run(format!(r#"{{"a": {breach}}}"#)).is_ok(), "{schema}");
        }
    }
}

#[test]
fn nullable_is_honoured_in_openapi_3_0_and_pointed_out_elsewhere() {
    let schemas = r##""components": {"schemas": {"default": {"type": "object", "required": ["id"]}, "Order": {"properties": {
        "note": {"type": "string", "nullable": true}, "state": {"type": "string", "enum": ["open"], "nullable": true},
        "buyer": {"allOf": [{"$ref": "#/components/schemas/default"}], "nullable": true}, "id": {"type": "integer"}}}}}"##;
    let setup = |version: &str| {
        let document = format!(r#"{{"openapi": "{version}", {schemas}}}"#);
        assert!(schema_error(&document, "").contains("#/components/schemas/default"));
        Setup::with_files("datasets.d.schema = 'api.json#/components/schemas/Order'", &[("api.json", &document)])
    };
    let pointed_out = |setup: &Setup| setup.config.datasets[0].schema.as_ref().unwrap().suspicious_keywords().len();
    let (early, late) = (setup("3.0.3"), setup("3.1.0"));
    early.accept(r#"{"note": null, "state": null, "buyer": null} {"note": "a", "state": "open", "buyer": {"id": 1}}"#);
    for record in [r#"{"id": null}"#, r#"{"state": "lost"}"#, r#"{"buyer": {}}"#] {
        early.reject(record, Reason::Schema);
    }
    late.reject(r#"{"note": null}"#, Reason::Schema);
    assert_eq!((pointed_out(&early), pointed_out(&late)), (0, 3));
}

#[test]
fn patterns_are_read_as_javascript_reads_them() {
    for (pattern, matching, other) in [
        (r"^[\w-.]+$", "a-b.c", "a,b"),
        (r"^[.-\d]+$", "1-.", "/"),
        (r"^{[a-z]{2,3}}]x{,1}$", "{ab}]x{,1}", "{ab}]x"),
        (r"^\<a\>\_\e\-\ $", "<a>_e- ", "a"),
        (r"^a.b$", "aéb", "a\rb"),
        (r"caf\b", "café", "cafe"),
        (r"^[^][]?$", "\n", "ab"),
        (r"^[\ud83d\ude00-\ud83d\ude4f]\p{L}\u00e9$", "😁ßé", "aßé"),
        (r"^(?<q>['x])(?!a).\k<q>$", "'b'", "'a'"),
    ] {
        let schema = serde_json::json!({"properties": {"a": {"pattern": pattern}, "b": {"patternProperties": {pattern: false}}}});
        let setup = Setup::with_schema(&schema.to_string(), "");
        setup.accept(serde_json::json!({"a": matching, "b": {other: 1}}).to_string());
        setup.reject(serde_json::json!({"b": {matching: 1}}).to_string(), Reason::Schema);
        let problem = setup.reject(serde_json::json!({"a": other}).to_string(), Reason::Schema);
        assert!(problem.message.contains(pattern), "{problem}");
    }
}

#[test]
fn a_failed_date_time_says_what_it_lacks() {
    let setup = Setup::with_schema(r#"{"properties": {"t": {"format": "date-time"}}}"#, "");
    for (text, cause) in [
        ("2026-01-01T09:00:00+0100", ": it lacks a colon in its offset"),
        ("2026-01-01T09:00:00.5", ": it lacks a time zone"),
        ("2026-01-01 09:00Z", "a T between the date and the time, and seconds"),
        ("2026-01-01", "a time of day"),
        ("01/02/2026", "start with a date"),
        ("2026-02-30T09:00:00Z", "no such date"),
    ] {
        let problem = setup.reject(format!(r#"{{"t": "{text}"}}"#), Reason::Schema);
        assert!(problem.message.contains(cause), "{problem}");
    }
}

/// The suite is the work of json-schema-org, and is not part of this project.
#[test]
#[ignore = "needs SILVERSMITH_TEST_SCHEMA_SUITE: a folder with the drafts of the JSON Schema Test Suite"]
fn public_suite_verdicts_are_ours() {
    let suite = std::env::var("SILVERSMITH_TEST_SCHEMA_SUITE").expect("SILVERSMITH_TEST_SCHEMA_SUITE is set");
    let mut agreed = 0;
    for entry in walkdir::WalkDir::new(suite)
        .into_iter()
        .map(Result::unwrap)
        .filter(|entry| entry.path().extension() == Some("json".as_ref()))
    {
        let path = entry.path().display().to_string();
        let groups = Document::parse(std::fs::read(&path).unwrap()).unwrap();
        for group in groups.root().elements() {
            let mut schema = group.get("schema").unwrap().to_serde();
            if let (Value::Object(keywords), true) = (&mut schema, path.contains("draft7")) {
                keywords.entry("$schema").or_insert("http://json-schema.org/draft-07/schema#".into());
            }
            let text = schema.to_string();
            let schema = match Schema::load("s.json", &Records::at("$").unwrap(), &Memory(&[("s.json", &text)])) {
                Err(_) if text.contains("localhost:1234") => continue,
                schema => schema.unwrap_or_else(|error| panic!("{path}: {error}")),
            };
            for test in group.get("tests").unwrap().elements() {
                let description = test.get("description").unwrap().as_str().unwrap();
                if !description.contains("only an annotation by default") {
                    let (data, is_valid) = (test.get("data").unwrap(), test.get("valid").unwrap().as_bool().unwrap());
                    assert_eq!(schema.accepts(data), is_valid, "{path}: {description}: {text}");
                    agreed += 1;
                }
            }
        }
    }
    println!("{agreed} verdicts agree");
    assert!(agreed > 0);
}

#[test]
fn an_envelope_is_recognised_through_references_and_choices() {
    let envelope = r##"{"allOf": [{"$ref": "#/$defs/Page"}], "$defs": {"Page": {"properties": {"value":
        {"anyOf": [{"type": "array", "items": {"required": ["n"]}}, {"type": "null"}]}}}}}"##;
    let setting = "schema = \"s.json#/$defs/Page/properties/value\"";
    assert!(schema_error(envelope, "records = '$.value'").contains(setting));
    let setup = Setup::with_files(&format!("[datasets.d]\n{setting}\nrecords = '$.value'"), &[("s.json", envelope)]);
    setup.reject("{\"value\": [{}]}", Reason::Schema);
}

#[test]
fn a_sample_is_no_schema() {
    assert!(schema_error(r#"{"id": 1, "name": "Ann"}"#, "").contains("no keyword that checks anything"));
    assert!(schema_error(r#"{"requried": ["a"]}"#, "").contains("did you mean \"required\""));
}

#[test]
fn later_formats_are_checked_under_earlier_drafts() {
    let setup = Setup::with_schema(r#"{"$schema": "http://json-schema.org/draft-07/schema#", "format": "uuid"}"#, "");
    setup.accept("['5f1c0a7e-9b2d-4c3a-a1e0-4d6b7c8f9012']");
    setup.reject("['nope']", Reason::Schema);
}

#[test]
fn an_optional_object_fails_with_its_own_cause() {
    let schema = r#"{"properties": {"a": {"anyOf": [{"type": "object", "properties": {"b": {"minimum": 1}}}, {"type": "null"}]}}}"#;
    let problem = Setup::with_schema(schema, "").reject("{'a': {'b': 0}}", Reason::Schema);
    assert_eq!((problem.pointer.as_deref(), problem.keyword.as_deref()), (Some("/a/b"), Some("minimum")));
}

#[test]
fn a_huge_record_gets_only_its_first_error() {
    let setup = Setup::with_schema(r#"{"properties": {"a": {"items": {"type": "string"}}}}"#, "");
    let input = format!("{{\"a\": [{}]}}", "1,".repeat(30_000));
    let report = setup.run_tuned(input.as_bytes(), Default::default()).unwrap_err();
    assert_eq!((report.total_errors, report.errors[0].pointer.as_deref()), (1, Some("/a/0")));
}

#[test]
fn a_huge_key_is_not_repeated_in_error_after_error() {
    let setup = Setup::with_schema(r#"{"additionalProperties": {"items": {"type": "string"}}}"#, "");
    let report = |length| setup.run(format!(r#"{{"{}": [1, 2, 3]}}"#, "k".repeat(length))).unwrap_err();
    assert_eq!(report(4000).errors[2].pointer, Some(format!("/{}/2", "k".repeat(4000))));
    let huge = report(100_000);
    assert_eq!((huge.errors.len(), huge.errors[0].column), (1, Some(100_007)));
    assert_eq!(huge.errors[0].pointer, Some(format!("/{}…", "k".repeat(4095))));
}

#[test]
fn draft_4_makes_a_fractional_limit_exclusive_with_a_boolean() {
    let draft = r#""$schema": "http://json-schema.org/draft-04/schema#""#;
    let schema = format!(r#"{{{draft}, "properties": {{"n": {{"minimum": 0.5, "exclusiveMinimum": true}}}}}}"#);
    Setup::with_schema(&schema, "").accept(r#"{"n": 0.51}"#);
    Setup::with_schema(&schema, "").reject(r#"{"n": 0.5}"#, Reason::Schema);
}

#[test]
fn a_fractional_limit_leaves_the_built_in_schemas_as_strict_as_they_are() {
    for draft in ["draft-04/schema#", "draft-07/schema#"] {
        let properties = format!(r#"{{"n": {{"minimum": 0.5}}, "s": {{"$ref": "http://json-schema.org/{draft}"}}}}"#);
        let setup = Setup::with_schema(&format!(r#"{{"properties": {properties}}}"#), "");
        setup.accept(r#"{"n": 0.5, "s": {"multipleOf": 1}}"#);
        let problem = setup.reject(r#"{"s": {"multipleOf": 0}}"#, Reason::Schema);
        assert_eq!(problem.message, "0 is less than or equal to the minimum of 0");
    }
}
