//! `reject = "record"`: good records go on, and the report names the others.

use engine::{LISTED_PROBLEMS, Reason};

use crate::harness::Setup;

fn setup() -> Setup {
    Setup::with_schema(r#"{"required": ["n"]}"#, "reject = 'record'")
}

#[test]
fn bad_lines_are_reported_with_their_places() {
    let passed = setup()
        .accept("{'n': 'cut\n{'n': 1}\r\n\n{\"m\": 2}\n{'n': 3} oops\n{'n': 4}\n{'n': 5, /* open\n{'n': 6}\n{'n':");
    assert_eq!(passed.silver, "{\"n\":1}\n{\"n\":4}\n{\"n\":6}\n");
    assert_eq!(passed.tables, ["n\n1\n4\n6\n"]);
    assert_eq!((passed.stats.records, passed.stats.rejected_records), (3, 5));
    let report = passed.set_aside.unwrap();
    let places: Vec<_> = report.errors.iter().map(|problem| (problem.line.unwrap(), problem.record.unwrap())).collect();
    assert_eq!((report.reason, places), (Reason::Syntax, vec![(1, 1), (4, 3), (5, 4), (7, 6), (9, 8)]));
}

#[test]
fn schema_failures_leave_an_array_an_array() {
    assert_eq!(setup().accept("[{}, {\"n\": 1}, {}, {\"n\": 2}, {}]").silver, "[{\"n\":1},{\"n\":2}]\n");
}

#[test]
fn a_damaged_line_of_several_records_gives_none_of_them() {
    assert_eq!(setup().accept("[{\"n\": 1}]\n[{\"n\": 2}, {\"n\": ]\n[{\"n\": 3}]\n").tables, ["n\n1\n3\n"]);
}

#[test]
fn a_syntax_error_in_any_other_file_rejects_it_whole() {
    setup().reject("[\n{\"n\": 1},\n{\"n\": 2},\n{\"n\": 3}\n", Reason::Truncated);
    setup().reject("[{\"n\": 1}\n{\"n\": 2}\n{\"n\": 3}\n]", Reason::Syntax);
    setup().reject("{\"n\": 1, \"all\": [\n{\"n\": 2}\n{\"n\": 3}\n]}", Reason::Syntax);
    setup().reject("{\"n\":\n{\"n\": 2}\n", Reason::Truncated);
}

#[test]
fn a_whole_document_or_comment_may_span_lines() {
    for rest in [
        "{\n  \"n\": 2\n}",
        "{\"n\": 2, \"o\": [\n{\"n\": 8},\n{\"n\": 9}\n]}",
        "{'n': 2,\n 'o': 3}",
        "/*\n{\"n\": 9}\n*/\n{\"n\": 2}",
    ] {
        let whole = setup().accept(format!("{{\"n\": 1}}\n{rest}"));
        assert_eq!((whole.stats.records, whole.set_aside), (2, None), "{rest}");
        let damaged = setup().accept(format!("{{\"n\": 1}}\n{rest}\n{{\"n\":\n{{\"n\": 3}}\n{{\"n\": 4}}\n"));
        assert_eq!((damaged.stats.records, damaged.stats.rejected_records), (4, 1), "{rest}");
    }
}

#[test]
fn the_inside_of_a_damaged_document_is_no_record() {
    let passed = setup().accept("{\"n\": 1}\n{\"n\": \"see\n[{'n': 8}]\n\"}\n{\"n\": 2}");
    assert_eq!((passed.tables, passed.stats.rejected_records), (vec!["n\n1\n2\n".to_owned()], 3));
    setup().reject("{\"n\": 1}\n{\n  \"n\": oops,\n  \"o\": [\n    {\"n\": 9}\n  ]\n}", Reason::Syntax);
}

#[test]
fn nothing_nested_in_a_damaged_document_is_a_record_however_it_is_indented() {
    for document in [
        "{\n  \"n\" 2,\n  \"o\": [\n    {\n      \"n\": 77\n    }\n  ]\n}",
        "{\n\"n\" 2,\n\"o\": [\n{\n\"n\": 77\n}\n]\n}",
        "{\n\"n\" 2,\n\"o\": [\n{\"n\": 77}",
        "{\"n\" 2, \"o\": [\n{\"n\": 77}\n]}",
        "{\"n\": 2, \"o\": [\n{\"n\": 77}\n{\"n\": 78}\n]}",
        "{\"n\": 2, \"o\": [\n{\"n\": 77},\n{\"n\": 78},\n{\"n\"",
        "{\"n\": 2, \"o\":\n{\"n\": 77}\n, \"p\" 1}",
        "{\"n\": 2, \"o\": [\n{\"n\": 77}\n{\"n\" 78\n]}",
        "\"o\": [\n{\"n\": 77}\n]}",
        "    {\"n\": 77}\n  ]\n}",
    ] {
        setup().reject(format!("{{\"n\": 1}}\n{document}\n{{\"n\": 3}}\n"), Reason::Syntax);
    }
}

#[test]
fn damage_that_encloses_no_record_spares_the_other_lines() {
    let damage =
        ["{\n  \"n\" 2,\n  \"o\": 1\n}", "{\"n\": [", "{\"n\": 1}}", "retrying [1/3", "[7] {\"n\": 9}", "\0\0"];
    let input: String = damage.iter().map(|damage| format!("{{\"n\": 1}}\n{{\"n\": 1}}\n{damage}\n")).collect();
    assert_eq!(setup().accept(input).tables, [format!("n\n{}", "1\n".repeat(12))]);
}

#[test]
fn a_file_with_no_good_record_is_rejected() {
    setup().reject("{}\n{}\n", Reason::Schema);
}

#[test]
fn the_list_is_capped_and_its_total_is_not() {
    let input = format!("{{\"n\": 0}}\n{}", "{}\n".repeat(250));
    let whole_file = Setup::with_schema(r#"{"required": ["n"]}"#, "");
    for report in [setup().accept(&input).set_aside.unwrap(), whole_file.run(&input).unwrap_err()] {
        assert_eq!((report.errors.len(), report.total_errors), (LISTED_PROBLEMS, 250));
        assert_eq!(report.errors[99].record, Some(101));
    }
}
