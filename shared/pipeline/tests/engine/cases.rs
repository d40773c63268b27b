//! Every case of `tests/cases/reading.jsonl`. `check.py` beside it runs the same ones through the binary.

use base64::Engine;
use serde_json::Value;

use crate::harness::Setup;

/// Keeps key order and each number's spelling, which `Value`'s own equality would not check.
fn spelled(record: &Value) -> String {
    record.to_string()
}

#[test]
fn each_reading_case_gives_its_result() {
    let cases =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/cases/reading.jsonl")).unwrap();
    assert!(cases.lines().count() >= 100);
    for line in cases.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let input = match case["input"].as_str() {
            Some(text) => text.as_bytes().to_vec(),
            None => base64::prelude::BASE64_STANDARD.decode(case["input_base64"].as_str().unwrap()).unwrap(),
        };
        let encoding = case["encoding"].as_str().map(|label| format!("encoding = '{label}'")).unwrap_or_default();
        let name = &case["name"];
        match (Setup::new(&format!("[datasets.d]\n{encoding}")).run(&input), case["records"].as_array()) {
            (Ok(passed), Some(expected)) => {
                let documents =
                    serde_json::Deserializer::from_str(&passed.silver).into_iter::<Value>().map(Result::unwrap);
                let records =
                    documents.flat_map(|document| document.as_array().cloned().unwrap_or_else(|| vec![document]));
                let expected = expected.iter().map(|record| serde_json::from_str(record.as_str().unwrap()).unwrap());
                assert!(
                    records.map(|record| spelled(&record)).eq(expected.map(|record| spelled(&record))),
                    "{name}: {passed:?}"
                );
            }
            (Err(report), None) => {
                assert!(
                    case["refused"].as_str().unwrap().split('|').any(|reason| reason == report.reason.as_str()),
                    "{name}: {report:?}"
                );
                assert!(report.errors[0].line.is_some() && report.errors[0].column.is_some(), "{name}: {report:?}");
            }
            (result, _) => panic!("{name}: {result:?}"),
        }
    }
}
