//! Random JSON values, and the ways in which programs print them.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn text() -> impl Strategy<Value = String> {
    let awkward = [
        "'", "\"", "\\", "\n", "\r", "\t", ",", "|", " ", "u", "{", "]", "//", "é", "\u{a0}", "🎉", "”", "\\.", "=",
        "\0", "\u{feff}",
    ];
    let piece = prop_oneof![3 => "[a-z0-9]{1,9}", 4 => prop::sample::select(awkward.to_vec()).prop_map(str::to_owned), 1 => any::<char>().prop_map(String::from)];
    prop::collection::vec(piece, 0..7).prop_map(|pieces| pieces.concat())
}

pub fn value() -> impl Strategy<Value = Value> {
    let number = "-?(0|[1-9][0-9]{0,25})(\\.[0-9]{1,20})?(e[+-][0-9]{1,3})?"
        .prop_map(|digits| serde_json::from_str(&digits).unwrap());
    let leaf = prop_oneof![1 => Just(Value::Null), 1 => any::<bool>().prop_map(Value::from), 3 => number, 5 => text().prop_map(Value::from)];
    leaf.prop_recursive(3, 24, 5, |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from), object_of(inner)]
    })
}

fn object_of(values: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    prop::collection::vec((prop_oneof!["[a-c]", text()], values), 0..6).prop_map(Value::from_iter)
}

pub fn records() -> impl Strategy<Value = Vec<Value>> {
    prop::collection::vec(object_of(value()), 1..8)
}

pub fn damaged(text: &str, edits: &[(prop::sample::Index, u8, bool)]) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    for (place, byte, inserts) in edits {
        let at = place.index(bytes.len().max(1));
        bytes.splice(at..(at + usize::from(!inserts)).min(bytes.len()), inserts.then_some(*byte));
    }
    bytes
}

pub fn edits() -> impl Strategy<Value = Vec<(prop::sample::Index, u8, bool)>> {
    let byte = prop::sample::select(b"\"'\\{}[](),:/*# \n\r0-eLux\xc3\0".to_vec());
    prop::collection::vec((any::<prop::sample::Index>(), byte, any::<bool>()), 1..3)
}

pub fn lines(records: &[Value], print: impl Fn(&Value) -> String) -> String {
    records.iter().map(|record| print(record) + "\n").collect()
}

/// As Python's `repr` prints it; `legacy` as Python 2 printed Unicode strings and long integers.
pub fn python(value: &Value, legacy: bool) -> String {
    let joined = |items: Vec<String>| items.join(", ");
    match value {
        Value::Null => "None".to_owned(),
        Value::Bool(true) => "True".to_owned(),
        Value::Bool(false) => "False".to_owned(),
        Value::Number(number) if legacy && !number.as_str().contains(['.', 'e']) => format!("{number}L"),
        Value::Number(number) if legacy => format!("Decimal('{number}')"),
        Value::Number(number) => number.to_string(),
        Value::String(text) => python_string(text, legacy),
        Value::Array(items) => {
            let text = joined(items.iter().map(|item| python(item, legacy)).collect());
            match (legacy, items.len()) {
                (true, 1) => format!("({text},)"),
                (true, _) => format!("({text})"),
                _ => format!("[{text}]"),
            }
        }
        Value::Object(members) => {
            let member =
                |(key, value): (&String, _)| format!("{}: {}", python_string(key, legacy), python(value, legacy));
            format!("{{{}}}", joined(members.iter().map(member).collect()))
        }
    }
}

fn python_string(text: &str, legacy: bool) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let mut out = if legacy { format!("u{quote}") } else { quote.to_string() };
    for c in text.chars() {
        let is_printable =
            c.is_ascii_graphic() || c == ' ' || !legacy && !c.is_control() && !c.is_whitespace() && c != '\u{feff}';
        match (c, c as u32) {
            ('\\' | '\n' | '\r' | '\t', _) => out.extend(c.escape_default()),
            _ if c == quote => out.extend(['\\', c]),
            _ if is_printable => out.push(c),
            (_, code @ ..0x100) => out += &format!("\\x{code:02x}"),
            (_, code @ ..0x10000) => out += &format!("\\u{code:04x}"),
            (_, code) => out += &format!("\\U{code:08x}"),
        }
    }
    out + &quote.to_string()
}
