//! A thread's parser expects the keys and layout that it has seen. That must never change a result.

use engine::Reason;
use proptest::prelude::*;
use serde_json::Value;

use crate::harness::{Setup, tuning};
use crate::values::{damaged, edits, lines, python, records, seeded};

/// Asserts that `input` reads the same after `earlier` as on a thread that has read nothing.
fn assert_unprejudiced(settings: &str, earlier: &str, input: &[u8]) {
    let (setup, whole) = (Setup::new(&format!("[datasets.d]\n{settings}")), tuning(1 << 16, 1));
    let fresh = std::thread::scope(|scope| scope.spawn(|| setup.run_tuned(input, whole)).join().unwrap());
    Setup::new("").run_tuned(earlier.as_bytes(), whole).ok();
    assert_eq!(setup.run_tuned(input, whole), fresh, "{} after {earlier}", String::from_utf8_lossy(input));
}

#[test]
fn near_misses_of_a_known_layout_are_read_for_themselves() {
    let long = "k".repeat(40);
    let records = [
        r#"{"a":1,"b":2}"#.to_owned(),
        r#"{"a":1{"a":2}"#.to_owned(),
        r#"{,"b":2}"#.to_owned(),
        r#"{"a": 1, "b": 2}"#.to_owned(),
        r#"{"a":  1, "b": /* c */ 2}"#.to_owned(),
        "{\"a\":1,\n\"b\":2}".to_owned(),
        "{'a':1,'b':2}".to_owned(),
        "{u'a':1,u'b':2}".to_owned(),
        "{a:1,b:2}".to_owned(),
        "{'a':1,/**/'b':2}".to_owned(),
        "{\"a\":1,\u{a0}\"b\":2}".to_owned(),
        r#"{"\u0061":1,"b":2}"#.to_owned(),
        format!(r#"{{"{long}a":1}}"#),
        format!(r#"{{"{long}b":1}}"#),
        format!(r#"{{"{long}{long}":1}}"#),
    ];
    for (earlier, record) in records.iter().flat_map(|earlier| records.iter().map(move |record| (earlier, record))) {
        let (earlier, nested) = (format!("{earlier}\n{{\"n\":[{earlier}]}}"), format!("{{\"n\":[{record}]}}"));
        for settings in ["", "reject = 'record'"] {
            assert_unprejudiced(settings, &earlier, format!("{{}}\n{record}\n{{}}").as_bytes());
            assert_unprejudiced(settings, &earlier, nested.as_bytes());
        }
    }
}

#[test]
fn a_repeated_key_is_found_whatever_lies_between() {
    let many: String = (0..5000).map(|number| format!("\"k{number}\":0,")).collect();
    for between in ["", r#""a2":{"a":{"a":1}},"#, r#""n":{"n":{"a":1}},"#, &many] {
        for (open, close) in [("", ""), (r#"{"n":"#, "}")] {
            let record = |last| format!("{open}{{\"a\":1,{between}\"\\u0061\":{last}}}{close}\n");
            assert_eq!(Setup::new("").accept(record(1).repeat(2)).stats.repairs.total(), 2);
            assert_eq!(Setup::new("").reject(record(1) + &record(2), Reason::Syntax).line, Some(2));
        }
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn damage_reads_the_same_after_the_undamaged_text(records in records(), edits in edits(), form in 0..4, by_line: bool) {
        let text = match form {
            0 => lines(&records, Value::to_string),
            1 => lines(&records, |record| format!("{record:#}")),
            form => lines(&records, |record| python(record, form == 2)),
        };
        assert_unprejudiced(if by_line { "reject = 'record'" } else { "" }, &text, &damaged(&text, &edits));
    }
}
