//! Parquet, read back with the `parquet` crate's own reader.

use std::num::NonZero;

use bytes::Bytes;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use serde_json::json;
use silversmith_engine::{
    Captures, Column, ColumnSource, Columns, Format, InMemory, Job, Layout, Outcome, Reading, Reject, Report, Schema,
    Table, Tuning,
};

fn tables(columns: Columns, schema: Option<&Schema>) -> Vec<Table> {
    let mut tables = Layout { columns, schema, ..Layout::default() }.tables("t").unwrap();
    tables.iter_mut().for_each(|table| table.format = Format::Parquet);
    tables
}

fn with_field(schema: serde_json::Value) -> Table {
    let schema = Schema::from_value(&json!({ "properties": { "v": schema } })).unwrap();
    let column = Column::new("v", ColumnSource::Path("$.v".parse().unwrap()));
    tables(Columns::Named(vec![column]), Some(&schema)).remove(0)
}

fn write(job: Job, input: &str) -> Result<Vec<Vec<u8>>, Report> {
    match job.run(input.as_bytes(), &InMemory).unwrap() {
        Outcome::Accepted(accepted) => Ok(accepted.tables),
        Outcome::Rejected(report) => Err(report),
    }
}

fn open(file: &[u8]) -> SerializedFileReader<Bytes> {
    SerializedFileReader::new(Bytes::copy_from_slice(file)).unwrap()
}

fn rows(file: &[u8]) -> Vec<Vec<Field>> {
    let reader = open(file);
    let rows = reader.get_row_iter(None).unwrap();
    rows.map(|row| row.unwrap().into_columns().into_iter().map(|cell| cell.1).collect()).collect()
}

fn lines(values: &[&str]) -> String {
    values.iter().map(|value| format!("{{\"v\":{value}}}\n")).collect()
}

fn shown(file: &[u8]) -> Vec<String> {
    let show = |field: &Field| match field {
        Field::Decimal(_) => format!("Decimal({field})"),
        _ => format!("{field:?}"),
    };
    rows(file).iter().map(|row| row.iter().map(show).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn each_schema_type_keeps_its_values() {
    let cases: [(_, &[_], &[_]); 7] = [
        (
            json!({"type": ["integer", "null"]}),
            &["-9223372036854775808", "1e3", "null"],
            &["Long(-9223372036854775808)", "Long(1000)", "Null"],
        ),
        (json!({"type": "number"}), &["0.10000000000000001", "2"], &["Double(0.1)", "Double(2.0)"]),
        (
            json!({"type": "number", "multipleOf": 0.01}),
            &["-12345678901234567890.1"],
            &["Decimal(-12345678901234567890.10)"],
        ),
        (json!({"type": "boolean"}), &["true", "False"], &["Bool(true)", "Bool(false)"]),
        (json!({"type": "string", "format": "date"}), &[r#""1969-12-31""#], &["Date(-1)"]),
        (
            json!({"type": "string", "format": "date-time"}),
            &[r#""1970-01-01T01:00:00.000002+01:00""#],
            &["TimestampMicros(2)"],
        ),
        (
            json!({}),
            &[r#""=1\n""#, r#""""#, "[1.50, 'a']"],
            &[r#"Str("=1\n")"#, r#"Str("")"#, r#"Str("[1.50,\"a\"]")"#],
        ),
    ];
    for (schema, values, expected) in cases {
        assert_eq!(shown(&write(Job::new().table(&with_field(schema)), &lines(values)).unwrap()[0]), expected);
    }
}

#[test]
fn a_value_that_its_type_would_change_names_the_type_to_declare() {
    let time = json!({"type": "string", "format": "date-time"});
    for (schema, value, remedy) in [
        (json!({"type": "integer"}), "9223372036854775808", "decimal(38,0)"),
        (json!({"type": "number"}), "12345678901234567.89", "decimal(38,2)"),
        (json!({"type": "number"}), "1e999", "text"),
        (time.clone(), r#""2024-01-01T00:00:00.123456789Z""#, "text"),
        (time, r#""2024-01-01T00:00:00""#, "datetime"),
    ] {
        let report = write(Job::new().table(&with_field(schema)), &lines(&["null", value])).unwrap_err();
        let problem = &report.errors[0];
        assert!(problem.message.contains(&format!("declare type = \"{remedy}\"")), "{problem}");
        assert_eq!((problem.line, problem.column), (Some(2), Some(6)));
    }
}

#[test]
fn with_no_schema_a_column_gets_a_type_that_holds_all_its_values() {
    let cases: [(&[_], &[_]); 7] = [
        (&["1", "null"], &["Long(1)", "Null"]),
        (&["1", "1.5"], &["Double(1.0)", "Double(1.5)"]),
        (&["9007199254740993", "1.5"], &["Decimal(9007199254740993.0)", "Decimal(1.5)"]),
        (&["9007199254740993", "1e-40"], &[r#"Str("9007199254740993")"#, r#"Str("1e-40")"#]),
        (&[r#""12""#, r#""2024-01-01""#], &[r#"Str("12")"#, r#"Str("2024-01-01")"#]),
        (&["true", "1"], &[r#"Str("true")"#, r#"Str("1")"#]),
        (&["true"], &["Bool(true)"]),
    ];
    let automatic = &tables(Columns::Automatic, None)[0];
    for (values, expected) in cases {
        let (input, tuning) = (lines(values), Tuning { chunk_bytes: 1, threads: NonZero::new(2) });
        let fitted = Job::new().tuning(tuning).fit_types(automatic, input.as_bytes()).unwrap();
        assert_eq!(shown(&write(Job::new().table(&fitted), &input).unwrap()[0]), expected);
    }
}

#[test]
fn a_file_with_no_records_has_its_columns() {
    for table in [with_field(json!({"type": "integer"})), tables(Columns::Automatic, None).remove(0)] {
        let file = open(&write(Job::new().table(&table), "[]").unwrap()[0]);
        let facts = file.metadata().file_metadata();
        assert_eq!((facts.num_rows(), facts.schema_descr().num_columns()), (0, 1));
    }
}

/// A hundred more tables make the row groups small.
#[test]
fn nested_rows_join_across_row_groups_and_no_byte_depends_on_the_chunks() {
    let line = json!({"type": "object", "properties": {"n": {"type": "integer"}, "note": {"type": "string"}}});
    let mut properties = json!({"id": {"type": "integer"}, "lines": {"type": "array", "items": line}});
    (0..130).for_each(|index| properties[format!("a{index}")] = json!({"type": "array"}));
    let schema = Schema::from_value(&json!({"type": "object", "properties": properties})).unwrap();
    let tables = tables(Columns::Nested(9), Some(&schema));
    let note = |id: usize| "x".repeat(id % 500);
    let record = |id: usize| {
        let last = if id % 7 == 3 { "1e30".to_owned() } else { id.to_string() };
        format!(r#"{{"id":{id},"lines":[{{"n":{id},"note":"{}"}},{{"n":{last}}}]}}"#, note(id)) + "\n"
    };
    let input: String = (0..2000).map(record).collect();
    let reading = Reading { reject: Reject::Record, ..Reading::default() };
    let captures = Captures::default();
    let run = |chunk_bytes, threads| {
        let job = Job::new()
            .reading(&reading)
            .captures(&captures)
            .tuning(Tuning { chunk_bytes, threads: NonZero::new(threads) });
        write(tables.iter().fold(job, Job::table), &input).unwrap()
    };
    let files = run(1 << 20, 1);
    assert!(files == run(30_000, 3));
    assert!(open(&files[1]).num_row_groups() > 1);
    assert!(open(&files[1]).metadata().row_group(0).column(3).statistics().is_some());

    let (parents, children) = (rows(&files[0]), rows(&files[1]));
    let kept: Vec<usize> = (0..2000).filter(|id| id % 7 != 3).collect();
    assert_eq!((parents.len(), children.len()), (kept.len(), 2 * kept.len()));
    for (index, ((parent, pair), id)) in parents.iter().zip(children.chunks(2)).zip(kept).enumerate() {
        assert_eq!(parent[2..4], [Field::Long(index as i64), Field::Long(id as i64)]);
        for (place, note) in [Field::Str(note(id)), Field::Null].into_iter().enumerate() {
            assert_eq!(pair[place][1..5], [parent[0].clone(), Field::Long(place as i64), parent[3].clone(), note]);
        }
    }
}

#[test]
fn rows_from_an_array_repeat_the_records_values() {
    let column = |name, path: &str| Column::new(name, ColumnSource::Path(path.parse().unwrap()));
    let table = &tables(Columns::Named(vec![column("a", "$.a"), column("b", "$.b[*]")]), None)[0];
    let file = &write(Job::new().table(table), r#"{"a":"x","b":[1,2]} {"b":[3,4]}"#).unwrap()[0];
    assert_eq!(shown(file), [r#"Str("x") Str("1")"#, r#"Str("x") Str("2")"#, r#"Null Str("3")"#, r#"Null Str("4")"#]);
}
