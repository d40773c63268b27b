use std::num::NonZero;

use serde_json::{Value, json};
use silversmith_engine::infer::{Observe, SchemaOptions, Shape, Shapes};
use silversmith_engine::{Discard, Job, Tuning};

fn shapes(job: Job, input: &str) -> Shapes {
    job.observe(Observe::Values).run(input.as_bytes(), &Discard).unwrap().into_result().unwrap().shapes
}

fn schema(mut shapes: Shapes, options: SchemaOptions) -> Value {
    shapes.records.settle();
    shapes.records.schema(options).into()
}

fn lines(count: usize, record: impl Fn(usize) -> Value) -> String {
    (0..count).map(|number| format!("{}\n", record(number))).collect()
}

#[test]
fn threads_and_chunks_change_no_schema() {
    let input = lines(
        3000,
        |n| json!({"n": n, format!("sparse_{}", n / 100): [n % 7 == 0], "by_id": {format!("{n}"): {"at": "2026-01-01"}}}),
    );
    let with = |chunk_bytes, threads| {
        let job = Job::new().tuning(Tuning { chunk_bytes, threads: NonZero::new(threads) });
        schema(shapes(job, &input), SchemaOptions { strict: true, ..SchemaOptions::default() })
    };
    let whole = with(1 << 20, 1);
    assert_eq!(whole["required"], json!(["n", "by_id"]));
    assert_eq!(whole["properties"]["by_id"]["additionalProperties"]["properties"]["at"]["format"], "date");
    assert_eq!(with(500, 4).to_string(), whole.to_string());
}

#[test]
fn numbers_that_no_double_holds_get_a_step_when_asked() {
    let input = r#"{"price": 12345678901234567.89, "big": 123456789012345678901, "id": 9007199254740993, "x": 0.1}"#;
    let made = schema(shapes(Job::new(), input), SchemaOptions { exact_numbers: true, ..SchemaOptions::default() });
    let expected = r#"{"price":{"type":"number","multipleOf":0.01},"big":{"type":"number","multipleOf":1},"id":{"type":"integer"},"x":{"type":"number"}}"#;
    assert_eq!(made["properties"].to_string(), expected);
}

#[test]
fn the_widest_object_of_too_wide_a_table_is_taken_for_keyed() {
    let fields = |count: usize| (0..count).map(|n| (format!("field_{n}"), n)).collect::<Value>();
    let input = lines(2, |_| json!({"request": {"wide": fields(900), "id": 1}, "narrow": fields(200)}));
    let made = schema(shapes(Job::new(), &input), SchemaOptions::default());
    assert_eq!(made["properties"]["request"]["properties"]["wide"]["additionalProperties"], json!({"type": "integer"}));
    assert_eq!(made["properties"]["narrow"]["properties"].as_object().unwrap().len(), 200);
}

#[test]
fn endless_fields_take_bounded_memory_and_that_is_told() {
    let object = |n: usize| (0..300).map(|m| (format!("f{n}_{m}"), m)).collect::<Value>();
    let found = shapes(Job::new(), &lines(200, |n| json!({format!("g_{n}"): object(n)})));
    assert!(found.is_cut_short() && found.records.places() <= 50_001);
}

#[test]
fn a_stored_shape_knows_its_fields_again() {
    let file = |key: &str, input: &str| {
        let mut found = shapes(Job::new(), input);
        found.set_file(key);
        found
    };
    let mut known = Shape::default();
    known.learn(file("a", r#"{"a long name": [{"\u00e9": 1}]}"#));
    let mut known: Shape = serde_json::from_str(&serde_json::to_string(&known).unwrap()).unwrap();

    let mut later = file("c", r#"{"a long name": [{"é": 1, "b": 2}]}"#);
    later.absorb(&file("b", r#"{"a long name": [{"b": 2}, {"b": 3}]}"#));
    let found: Vec<_> = known.learn(later.clone()).into_iter().map(|it| (it.path, it.count, it.first_file)).collect();
    assert_eq!(found, [("$['a long name'][*].b".to_owned(), 3, "b".to_owned())]);
    assert_eq!(known.learn(later), []);
}
