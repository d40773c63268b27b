//! What holds for any input. `Setup::run` also checks that no result depends on chunk size or thread count.

use std::collections::BTreeSet;

use engine::Reason;
use proptest::prelude::*;
use serde_json::Value;

use crate::harness::Setup;
use crate::values::{damaged, edits, lines, python, records, seeded, value};

fn documents(silver: &str) -> Vec<Value> {
    serde_json::Deserializer::from_str(silver).into_iter().map(Result::unwrap).collect()
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn valid_json_is_copied_unchanged(records in records()) {
        let array = Value::from(records.clone());
        for input in [lines(&records, Value::to_string), array.to_string(), format!("{array:#}")] {
            let passed = Setup::new("").accept(&input);
            prop_assert!(passed.is_copied);
            prop_assert_eq!((passed.stats.records, passed.stats.repairs.total()), (records.len() as u64, 0));
        }
    }

    #[test]
    fn rewritten_json_is_what_serde_json_writes(records in records()) {
        let pretty = format!("\u{feff}{}", lines(&records, |record| format!("{record:#}")));
        prop_assert_eq!(Setup::new("").accept(pretty).silver, lines(&records, Value::to_string));

        let envelope = serde_json::json!({"before": records[0], "page": {"data": records}, "after": 1});
        let setup = Setup::new("[datasets.d]\nrecords = '$.page.data[*]'");
        prop_assert_eq!(setup.accept(format!("\u{feff}{envelope:#}")).silver, format!("{envelope}\n"));
        let setup = Setup::new("[datasets.d]\nrecords = '$.page.data[*]'\nsilver = 'lines'");
        prop_assert_eq!(setup.accept(envelope.to_string()).silver, lines(&records, Value::to_string));
    }

    #[test]
    fn what_python_prints_comes_back_equal(records in records(), legacy: bool) {
        let input = lines(&records, |record| python(record, legacy));
        match Setup::new("").run(&input) {
            Ok(passed) => prop_assert_eq!(lines(&documents(&passed.silver), Value::to_string), lines(&records, Value::to_string)),
            // Python 2 prints some Latin-1 text exactly as it prints UTF-8 bytes.
            Err(report) => prop_assert!(legacy && report.errors[0].message.contains("UTF-8 character"), "{input}: {report:?}"),
        }
    }

    #[test]
    fn damage_is_refused_or_gives_strict_json(records in records(), edits in edits(), form in 0..4) {
        let array = Value::from(records.clone());
        let text = match form {
            0 => lines(&records, Value::to_string),
            1 => format!("{array:#}"),
            2 => python(&array, true),
            _ => lines(&records, |record| python(record, false)),
        };
        let input = damaged(&text, &edits);
        for reject in ["file", "record"] {
            if let Ok(passed) = Setup::new(&format!("[datasets.d]\nreject = '{reject}'")).run(&input) {
                let again = Setup::new("").accept(&passed.silver);
                prop_assert!(again.is_copied && !documents(&passed.silver).is_empty());
                prop_assert_eq!(again.tables, passed.tables);
            }
        }
    }

    #[test]
    fn a_cut_array_is_truncated(records in records(), cut: prop::sample::Index, legacy: bool) {
        let array = Value::from(records);
        let text = if legacy { python(&array, false) } else { format!("{array:#}") };
        Setup::new("").reject(&text.as_bytes()[..1 + cut.index(text.len() - 1)], Reason::Truncated);
    }

    #[test]
    fn a_damaged_line_leaves_its_neighbours_alone(records in records(), victim in records(), edits in edits(), place: prop::sample::Index) {
        let clean = lines(&[&records[..], &records[..]].concat(), Value::to_string);
        let mut line = damaged(&victim[0].to_string(), &edits);
        line.retain(|byte| byte.is_ascii() && *byte != b'\n');
        let mut input: Vec<&str> = clean.lines().collect();
        let place = 1 + place.index(input.len());
        input.insert(place, str::from_utf8(&line).unwrap());

        let passed = Setup::new("[datasets.d]\nreject = 'record'").accept(input.join("\n"));
        let silver: Vec<&str> = passed.silver.lines().collect();
        prop_assert_eq!(&silver[..place], &input[..place]);
        prop_assert!(silver.ends_with(&input[place + 1..]));
        prop_assert_eq!(silver.len() as u64 + passed.stats.rejected_records, input.len() as u64 - u64::from(silver.len() < input.len() && passed.set_aside.is_none()));
    }

    #[test]
    fn csv_reads_back_to_the_same_cells(rows in prop::collection::vec((value(), value()), 1..8), delimiter in prop::sample::select(vec![',', '|', '\t', ' ']), quoted: bool) {
        let records: Vec<Value> = rows.iter().map(|(a, b)| serde_json::json!({"a": a, "b": b})).collect();
        let setup = Setup::new(&format!("[tables.t]\nfor = 'database'\ndelimiter = '{delimiter}'\ncolumns = {{ a = '$.a', b = '$.b' }}"));
        let csv = setup.csv(lines(&records, |record| if quoted { python(record, false) } else { format!("{record:#}") }));
        let mut reader = csv::ReaderBuilder::new().delimiter(delimiter as u8).from_reader(csv.as_bytes());
        let read: Vec<_> = reader.records().map(Result::unwrap).collect();
        prop_assert_eq!(read.len(), rows.len());
        for (cell, value) in read.iter().flatten().zip(rows.iter().flat_map(|(a, b)| [a, b])) {
            match value {
                Value::Null => prop_assert_eq!(cell, ""),
                Value::String(text) => prop_assert_eq!(cell, text),
                Value::Number(number) => prop_assert_eq!(cell, number.as_str()),
                _ => prop_assert_eq!(serde_json::from_str::<Value>(cell).unwrap().to_string(), value.to_string()),
            }
        }
    }

    #[test]
    fn the_validator_sees_each_number_s_own_value(numbers in prop::collection::vec("-?(0|[1-9][0-9]{0,9})(\\.[0-9]{1,7})?([eE][+-]?[0-9])?|[0-9]\\.?[0-9]", 40)) {
        use jsonschema::json::{JsonNumber, Node};
        for text in numbers.iter().filter(|text| text.parse::<serde_json::Number>().is_ok()) {
            let document = engine::Document::parse(format!("[{text},9]").into_bytes()).unwrap();
            let number = Node::as_number(&document.root().at(0).unwrap()).unwrap();
            prop_assert_eq!((number.as_f64(), number.as_i64(), number.as_u64()), (text.parse().ok(), text.parse().ok(), text.parse().ok()), "{}", text);
        }
    }

    #[test]
    fn limits_and_multiples_are_judged_as_the_library_judges_them(
        keyword in prop::sample::select(vec!["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"]),
        neighbour in prop::sample::select(vec![r#""type": "number""#, r#""type": "integer""#, r#""maximum": 15"#, r#""minimum": 1"#]),
        operand in "0\\.0{0,3}[15]|[15]\\.[05](0{20}1)?|[15]e-?1",
        numbers in prop::collection::vec("-?[015](0{0,20}[05])?(\\.[05]{1,3}(0{19}1)?)?(e-?1)?|null", 30),
    ) {
        prop_assume!(!neighbour.contains(keyword));
        let schema = format!(r#"{{"properties": {{"n": {{"type": "array", "items": {{{neighbour}, "{keyword}": {operand}}}}}}}}}"#);
        let (setup, library) = (Setup::with_schema(&schema, ""), jsonschema::validator_for(&schema.parse().unwrap()).unwrap());
        let numbers = numbers.iter().chain([&operand]).filter(|number| number.parse::<Value>().is_ok());
        for record in numbers.map(|number| format!(r#"{{"n": [{number}]}}"#)) {
            let problems = setup.run_tuned(record.as_bytes(), Default::default()).err().into_iter().flat_map(|report| report.errors);
            let ours: BTreeSet<_> = problems.map(|problem| (problem.keyword.unwrap(), problem.message)).collect();
            let record = record.parse().unwrap();
            prop_assert_eq!(ours, library.iter_errors(&record).map(|error| (error.kind().keyword().to_owned(), error.to_string())).collect());
        }
    }

    #[test]
    fn a_length_counts_characters(text in crate::values::text(), least in 0..12_usize, most in 0..40_usize) {
        let setup = Setup::with_schema(&format!(r#"{{"properties": {{"a": {{"minLength": {least}, "maxLength": {most}}}}}}}"#), "");
        let verdict = setup.run_tuned(serde_json::json!({"a": text}).to_string().as_bytes(), Default::default());
        prop_assert_eq!(verdict.is_ok(), (least..=most).contains(&text.chars().count()));
    }

    #[test]
    fn a_printed_path_reads_back(names in prop::collection::vec(crate::values::text(), 0..4), index: i64) {
        use engine::{Path, Step};
        let path = Path::new(names.into_iter().map(Step::Name).chain([Step::Index(index), Step::Each]).collect());
        prop_assert_eq!(path.to_string().parse::<Path>().unwrap(), path);
    }
}
