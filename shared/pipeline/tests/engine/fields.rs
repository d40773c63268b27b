//! The settings of fields and columns: types, conversions, hashing and dropping.

use engine::{Conversion, Reason};

use crate::harness::{Setup, configure};
use crate::values::{lines, python, records, seeded};

fn fields(settings: &str) -> Setup {
    let setup = Setup::new(&format!("[datasets.d.fields]\n{settings}"));
    setup.config.hash_keys.values().for_each(|key| key.supply(Ok(b"Jefe")));
    setup
}

/// The cell that a value becomes, or the message that rejects it. A field and a column must agree.
fn cell(settings: &str, value: &str) -> Result<String, String> {
    let table = "[tables.t]\nfor = 'database'\nheader = false";
    let [by_field, by_column] = [
        fields(&format!("'$.v' = {{ {settings} }}\n{table}")),
        fields(&format!("{table}\ncolumns = {{ v = {{ path = '$.v', {settings} }} }}")),
    ]
    .map(|setup| {
        let result = setup.run(format!("{{\"v\": {value}}}")).map_err(|report| report.errors[0].message.clone());
        result.map(|passed| passed.tables[0].trim_end().to_owned())
    });
    assert_eq!(by_field.as_ref().ok(), by_column.as_ref().ok(), "{settings}: {value}");
    by_field
}

#[test]
fn values_are_converted_exactly() {
    for (settings, value, expected) in [
        ("from = 'seconds'", "\"1549312452.000200\"", "2019-02-04T20:34:12.000200Z"),
        ("from = 'seconds'", "-0.25", "1969-12-31T23:59:59.75Z"),
        ("from = 'seconds'", "1.5e9", "2017-07-14T02:40:00Z"),
        ("from = 'seconds', round = true", "1.1234567", "1970-01-01T00:00:01.123456Z"),
        ("from = 'seconds', type = 'date'", "86400", "1970-01-02"),
        ("from = 'milliseconds', type = 'datetime'", "1000", "1970-01-01T00:00:01.000"),
        ("from = 'microseconds'", "null", ""),
        ("from = '%d/%m/%Y', type = 'date'", "\"03/04/1990\"", "1990-04-03"),
        ("from = '%Y%m%d', type = 'date'", "19900403", "1990-04-03"),
        (
            "from = '%d/%b/%Y:%T%.f %z', type = 'timestamp'",
            "\"01/Mar/2024:01:00:00.50 +0200\"",
            "2024-02-29T23:00:00.50Z",
        ),
        ("from = '%Y%m%dT%H%M%SZ', type = 'timestamp'", "\"20240301T016059Z\"", "!"),
        ("from = '%Y%m%dT%H%M%SZ', type = 'timestamp'", "\"19600301T015959Z\"", "1960-03-01T01:59:59Z"),
        ("from = '%d.%m.%Y %T', type = 'datetime'", "\"31.12.2016 23:59:60\"", "!"),
        ("from = '%d.%m.%Y %H:%M', type = 'date'", "\"31.12.2016 23:59\"", "!"),
        ("from = 'text', type = 'decimal(5,2)'", "\"19.90\"", "19.90"),
        ("from = 'text', type = 'boolean'", "\"true\"", "true"),
        ("from = 'text', type = 'integer'", "7", "7"),
        ("from = 'text', type = 'integer'", "\"007\"", "!"),
        ("from = 'text', type = 'integer', null_if = ['n/a', -1]", "-1.0", ""),
        ("type = 'decimal(5,2)', round = true", "1.005", "1.01"),
        ("type = 'decimal(5,2)'", "1.005", "!"),
        ("type = 'integer'", "\"7\"", "!"),
        ("type = 'boolean'", "1", "!"),
        ("type = 'text(2)'", "\"abc\"", "!"),
        ("type = 'datetime'", "\"2024-01-31T09:30\"", "2024-01-31T09:30"),
        ("type = 'timestamp'", "\"2024-01-31T09:30\"", "!"),
        ("from = 'seconds'", "1767225600123", "!"),
        ("from = 'seconds'", "1e999999999", "!"),
        ("type = 'json'", "\"a\\n\"", "\"\"\"a\\n\"\"\""),
        ("from = 'json'", "\"[1.50, True]\"", "\"[1.50,true]\""),
        ("from = 'json'", "\"[1\"", "!"),
        ("from = 'one-or-many'", "5", "[5]"),
        // The second case of RFC 4231.
        (
            "hash = { env = 'K' }",
            "\"what do ya want for nothing?\"",
            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843",
        ),
    ] {
        assert_eq!(cell(settings, value).as_deref().unwrap_or("!"), expected, "{settings}: {value}");
    }
}

#[test]
fn a_misfit_is_reported_at_its_line_in_the_upload() {
    let rules = "'$.drop' = { drop = true }\n'$.l' = { from = 'one-or-many' }\n'$.m' = { from = 'json' }";
    let input = "{'drop': [1, 2],\n 'l': {'a': 1,\n  'n': 'x'},\n 'm': '{\"n\": \"y\"}'}";
    for (settings, line, pointer) in [
        ("'$.l[*].n' = { type = 'integer' }", 3, "/l/n"),
        ("'$.m.n' = { type = 'integer' }", 4, "/m"),
        ("[tables.t.columns]\nn = { path = '$.l[*].n', type = 'integer' }", 3, "/l/n"),
        ("[tables.t.columns]\nn = '$.m.n.deeper'", 4, "/m"),
    ] {
        let problem = fields(&format!("{rules}\n{settings}")).reject(input, Reason::Schema);
        assert_eq!((problem.line, problem.pointer.as_deref()), (Some(line), Some(pointer)), "{problem}");
    }
}

#[test]
fn a_hidden_field_reaches_no_cell() {
    let tables = "[tables.all]\n[tables.t.columns]\nwhole = '$'\n[tables.x.columns]\nx = { meta = 'extra' }";
    let rules = "'$.p[*].ssn' = { drop = true }\n'$.m' = { from = 'json' }\n'$.m.*' = { hash = { env = 'K' } }";
    let setup = fields(&format!("{rules}\n'$.m.id' = {{ type = 'text' }}\n{tables}"));
    let input = r#"{"p": [{"ssn": "SECRET", "n": "\u00e9"}], "m": "{\"id\": \"SECRET\"}"}"#;
    let passed = setup.accept(input);
    assert!(passed.tables.iter().all(|csv| !csv.contains("SECRET") && csv.contains("\\u00e9")), "{passed:?}");
    assert_eq!(passed.silver, input);
    assert!(setup.reject(r#"{"p": {"ssn": "SECRET"}}"#, Reason::Schema).message.contains("must stay hidden"));
}

#[test]
fn only_the_conversions_of_accepted_records_are_counted() {
    let setup = Setup::new(
        "[datasets.d]\nreject = 'record'\nfields = { '$.t' = { from = 'seconds', null_if = [0] } }\n\
         [tables.t.columns]\nid = { path = '$.id', from = 'text', type = 'integer' }\nn = '$.n[*]'",
    );
    let passed = setup.accept("{\"t\": 1, \"id\": \"1\", \"n\": [1, 2]}\n{\"t\": 0}\n{\"t\": 2, \"id\": \"x\"}");
    let counts: Vec<_> = passed.stats.conversions.iter().collect();
    assert_eq!(counts, [(Conversion::Time, 1), (Conversion::FromText, 1), (Conversion::NullIf, 1)]);
}

#[test]
fn keys_and_captures_can_be_converted() {
    let columns = "day = { text = '{day}', from = '%Y%m%d', type = 'date' }\nat = { path = '$.*~', from = 'seconds' }";
    let setup = Setup::new(&format!("[datasets.d]\nmatch = '{{day}}.json'\n[tables.t.columns]\n{columns}"));
    let setup = Setup { key: "20240131.json", ..setup };
    assert_eq!(setup.csv(r#"{"60": 1}"#), "day,at\n2024-01-31,1970-01-01T00:01:00Z\n");
}

#[test]
fn settings_that_do_not_go_together_are_refused() {
    for (settings, cause) in [
        ("from = 'minutes'", "none of them"),
        ("from = '%d/%m/%Y'", "needs type"),
        ("from = '%d/%m', type = 'date'", "whole date"),
        ("from = '%F %R', type = 'timestamp'", "would be a guess"),
        ("from = '%F %I:%M', type = 'datetime'", "no %p"),
        ("from = 'seconds', type = 'integer'", "needs type"),
        ("round = true", "precision"),
        ("drop = true, type = 'text'", "dropped"),
        ("path = '$.b'", "settings of a column"),
        ("hash = 'pepper'", "not written here"),
    ] {
        let error = configure(&format!("[datasets.d.fields]\n'$.a' = {{ {settings} }}"), &[]).unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains(":2:"), "{settings}: {error}");
    }
}

#[test]
fn a_field_that_no_record_has_is_pointed_out() {
    let setup = fields("'$.snn' = { drop = true }\n'$.a[*]' = { type = 'integer' }\n[tables.t.columns]\nx = '$.x'");
    assert_eq!(setup.accept(r#"[{"ssn": 1}, {"a": [1]}]"#).unfilled, [["x", "the field $.snn"]]);
}

proptest::proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn rules_that_change_nothing_leave_every_cell_as_it_was(records in records()) {
        let tables = "[tables.all]\n[tables.t.columns]\nwhole = '$'\n[tables.x.columns]\nx = { meta = 'extra' }";
        let rules = ["$.*", "$.*.*", "$.*[*]", "$.*[-1].*"].map(|path| format!("'{path}' = {{ null_if = ['never'] }}\n"));
        let input = lines(&records, |record| python(record, false));
        proptest::prop_assert_eq!(fields(&(rules.concat() + tables)).accept(&input).tables, fields(tables).accept(&input).tables);
    }
}
