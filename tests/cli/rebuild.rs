//! Random nested records go through `init --nested` and `run`, and are put together again from the tables.

use std::collections::HashMap;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::sandbox::Sandbox;

const SEEDS: u64 = 40;
const NAMES: [&str; 16] = [
    "id",
    "ID",
    "a",
    "b",
    "a.b",
    "a__b",
    "value",
    "_id",
    "_index",
    "_extra",
    "",
    "名前",
    "it's \"x\"",
    "line\nbreak",
    "*",
    "../up",
];
const STRINGS: [&str; 8] = ["plain", "12", "true", "a,\"b\"\n", "=1+1", "[not json", "😀\u{7f}", " \\ "];
const NUMBERS: [&str; 6] = ["0", "-7", "19.90", "1e-7", "12345678901234567890123", "0.10000000000000000001"];

/// What the values in one place of the records look like.
enum Form {
    Text,
    Number,
    Flag,
    Time,
    Object(Vec<(&'static str, Form)>),
    KeyedById(Box<Form>),
    Array(Box<Form>),
    Either(Box<[Form; 2]>),
}

impl Form {
    fn object(rng: &mut Rng, depth: u32) -> Self {
        let count = rng.usize(1..6);
        Self::Object(rng.choose_multiple(NAMES, count).into_iter().map(|name| (name, Self::any(rng, depth))).collect())
    }

    fn any(rng: &mut Rng, depth: u32) -> Self {
        match rng.u32(..if depth == 0 { 4 } else { 12 }) {
            0 => Self::Text,
            1 => Self::Number,
            2 => Self::Flag,
            3 => Self::Time,
            4..7 => Self::object(rng, depth - 1),
            7..10 => Self::Array(Self::any(rng, depth - 1).into()),
            10 => Self::KeyedById(Self::any(rng, depth - 1).into()),
            _ => Self::Either([Self::any(rng, depth - 1), Self::any(rng, depth - 1)].into()),
        }
    }

    fn value(&self, rng: &mut Rng) -> Value {
        let inner = |form: &Self, rng: &mut Rng| if rng.u8(..10) == 0 { Value::Null } else { form.value(rng) };
        match self {
            Self::Text => json!(rng.choice(STRINGS)),
            Self::Number => rng.choice(NUMBERS).unwrap().parse().unwrap(),
            Self::Flag => json!(rng.bool()),
            Self::Time => json!(format!("2026-01-0{}T10:00:00.120+02:00", rng.u8(1..10))),
            Self::Object(fields) => {
                let present: Vec<_> = fields.iter().filter(|_| rng.u8(..5) > 0).collect();
                present.into_iter().map(|(name, form)| (*name, inner(form, rng))).collect()
            }
            Self::KeyedById(form) => (0..rng.u8(..4)).map(|_| (rng.u32(..).to_string(), inner(form, rng))).collect(),
            Self::Array(form) => (0..rng.u8(..4)).map(|_| inner(form, rng)).collect(),
            Self::Either(forms) => forms[rng.usize(..2)].value(rng),
        }
    }
}

/// Gives objects fields that no sample had. In one that is keyed by id, they would have to look like the others.
fn add_unseen_fields(value: &mut Value, schema: &Value, rng: &mut Rng) {
    match value {
        Value::Array(elements) => elements.iter_mut().for_each(|it| add_unseen_fields(it, &schema["items"], rng)),
        Value::Object(members) => {
            let keyed = schema.get("additionalProperties");
            for (name, member) in members.iter_mut() {
                add_unseen_fields(member, keyed.unwrap_or(&schema["properties"][name]), rng);
            }
            if keyed.is_none() && rng.bool() {
                members.insert(format!("unseen{}", rng.u8(..3)), Form::any(rng, 2).value(rng));
            }
        }
        _ => {}
    }
}

/// Tables do not tell null, absent and empty apart.
fn without_empties(value: Value) -> Value {
    match value {
        Value::Array(elements) if !elements.is_empty() => elements.into_iter().map(without_empties).collect(),
        Value::Object(members) => {
            let members = members.into_iter().map(|(name, member)| (name, without_empties(member)));
            let kept: Map<_, _> = members.filter(|(_, member)| !member.is_null()).collect();
            if kept.is_empty() { Value::Null } else { kept.into() }
        }
        Value::Array(_) => Value::Null,
        scalar => scalar,
    }
}

fn merge(into: &mut Value, more: Value) {
    match (into, more) {
        (_, Value::Null) => {}
        (Value::Object(members), Value::Object(more)) => {
            more.into_iter().for_each(|(name, member)| merge(members.entry(name).or_insert(Value::Null), member));
        }
        (into @ Value::Null, more) => *into = more,
        (into, more) => panic!("one place has both {into} and {more}"),
    }
}

type Rows = Vec<csv::StringRecord>;
/// By the `_id` of their parent (or by `_source`), each row's `_index` or `_key`, and its value.
type Values = HashMap<String, Vec<(String, Value)>>;

/// Where the schema says that a value went.
enum Part {
    Text,
    Json,
    ChildTable { values: Values, is_keyed: bool },
}

/// Columns and child tables come in the schema's order, so no name is needed to find them.
fn parts(schema: &Value, tables: &mut impl Iterator<Item = Rows>) -> Vec<(Vec<String>, Part)> {
    let types: Vec<&Value> = match &schema["type"] {
        Value::Array(types) => types.iter().filter(|name| *name != "null").collect(),
        one => vec![one],
    };
    let only = if let [only] = types[..] { only.as_str() } else { None };
    let part = match (only, schema.get("properties"), schema.get("additionalProperties")) {
        (Some("object"), Some(Value::Object(fields)), _) => {
            let mut all = Vec::new();
            for (name, field) in fields {
                let below = parts(field, tables).into_iter();
                all.extend(below.map(|(keys, part)| ([vec![name.clone()], keys].concat(), part)));
            }
            return all;
        }
        (Some("object"), _, Some(values)) => Part::ChildTable { values: rebuild(values, tables), is_keyed: true },
        (Some("array"), ..) => Part::ChildTable { values: rebuild(&schema["items"], tables), is_keyed: false },
        (Some("string"), ..) => Part::Text,
        _ => Part::Json,
    };
    vec![(Vec::new(), part)]
}

/// The values of the next table, with those of its descendants inside them.
fn rebuild(schema: &Value, tables: &mut impl Iterator<Item = Rows>) -> Values {
    let rows = tables.next().expect("a table is missing");
    let mut parts = parts(schema, tables);
    let json = |cell: &str| if cell.is_empty() { Value::Null } else { cell.parse().unwrap() };
    let mut values = Values::new();
    for row in &rows {
        let (mut cells, mut value) = (row.iter().skip(3), Value::Null);
        for (keys, part) in &mut parts {
            let inner = match part {
                Part::Text => json!(cells.next().filter(|cell| !cell.is_empty())),
                Part::Json => json(cells.next().unwrap()),
                Part::ChildTable { values, is_keyed: true } => values.remove(&row[0]).into_iter().flatten().collect(),
                Part::ChildTable { values, .. } => in_order(values.remove(&row[0]).unwrap_or_default()),
            };
            merge(&mut value, without_empties(keys.iter().rev().fold(inner, |inner, key| json!({key: inner}))));
        }
        cells.for_each(|extra| merge(&mut value, without_empties(json(extra))));
        values.entry(row[1].to_owned()).or_default().push((row[2].to_owned(), value));
    }
    for (keys, part) in parts {
        assert!(!matches!(part, Part::ChildTable { values, .. } if !values.is_empty()), "{keys:?} has orphan rows");
    }
    values
}

fn in_order(rows: Vec<(String, Value)>) -> Value {
    assert!(rows.iter().enumerate().all(|(place, (index, _))| *index == place.to_string()));
    rows.into_iter().map(|(_, value)| value).collect()
}

#[test]
fn records_are_rebuilt_from_their_tables_even_with_fields_that_init_never_saw() {
    let (mut child_tables, mut extras) = (0, 0);
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let form = Form::object(rng, 4);
        let samples: Value = (0..rng.usize(3..12)).map(|_| form.value(rng)).collect();
        let sandbox = Sandbox::with(&[("in/a.json", &samples.to_string())]);
        let written = sandbox.run("init in --nested --json").exits(0).json();
        let schema: Value = sandbox.read("records.schema.json").parse().unwrap();

        let mut later = samples.clone();
        add_unseen_fields(&mut later, &json!({"items": schema}), rng);
        sandbox.write("in/b.json", later.to_string());
        sandbox.run("run in --for database").exits(0);

        let names: Vec<&str> =
            written["tables"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect();
        let rows = |name: &str, file: &str| -> Rows {
            let path = sandbox.path(&format!("data/csv/{name}/{file}.csv"));
            csv::Reader::from_path(path).unwrap().records().map(Result::unwrap).collect()
        };
        let mut tables = names.iter().map(|name| [rows(name, "a.json"), rows(name, "b.json")].concat());
        let mut rebuilt = rebuild(&schema, &mut tables);
        assert!(tables.next().is_none(), "seed {seed}: a table is left over");
        for (file, records) in [("a.json", samples), ("b.json", later)] {
            let found = without_empties(in_order(rebuilt.remove(file).unwrap()));
            assert_eq!(found, without_empties(records), "seed {seed}, {file}");
        }
        child_tables += names.len() as u64 - 1;
        extras += u64::from(sandbox.read("data/csv/records/b.json.csv").contains("unseen"));
    }
    assert!(child_tables > SEEDS && extras > SEEDS / 2, "the records are too plain to show anything");
}
