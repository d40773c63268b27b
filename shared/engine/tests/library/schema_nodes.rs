use serde_json::{Value, json};
use silversmith_engine::types::ColumnType;
use silversmith_engine::{Schema, Structure};

fn schema(value: Value) -> Schema {
    Schema::from_value(&value).unwrap()
}

#[test]
fn a_type_holds_all_that_the_schema_allows() {
    let decimal = |scale| Some(ColumnType::Decimal { precision: None, scale });
    let step = |size: &str| json!({"type": "number", "multipleOf": size.parse::<Value>().unwrap()});
    for (field, expected) in [
        (json!({"type": "integer", "minimum": 0}), decimal(Some(0))),
        (json!({"type": "integer", "minimum": 0, "maximum": 9}), Some(ColumnType::Integer)),
        (json!({"type": ["number", "null"], "multipleOf": 0.01}), decimal(Some(2))),
        (step("1"), Some(ColumnType::Decimal { precision: Some(38), scale: Some(0) })),
        (json!({"oneOf": [step("0.1"), step("0.001")]}), decimal(Some(3))),
        (json!({"oneOf": [step("0.1"), {"type": "number"}]}), decimal(None)),
        (json!({"anyOf": [{"allOf": [{"type": "boolean"}]}, {"type": "null"}]}), Some(ColumnType::Boolean)),
        (json!({"anyOf": [{"type": "boolean"}, {"type": "string"}]}), None),
        (json!({"anyOf": [{"type": "string", "format": "date"}, {"type": "string"}]}), None),
        (json!({"type": ["integer", "string"]}), None),
        (json!({"format": "date"}), None),
    ] {
        let schema = schema(json!({"properties": {"a b": {"properties": {"~/": field}}}}));
        assert_eq!(schema.record().member("a b").member("~/").column_type(), expected, "{field}");
    }
}

#[test]
fn properties_come_in_order_from_every_branch() {
    let schema = schema(json!({
        "properties": {"id": {"type": "string"}},
        "allOf": [{"$ref": "#/$defs/stock"}],
        "oneOf": [{"properties": {"tags": {"type": "array"}}}, {"properties": {"any": {"type": ["array", "string"]}}}],
        "$defs": {"stock": {"properties": {
            "stock": {"type": "object", "additionalProperties": {"type": "boolean"}},
            "note": {},
        }}},
    }));
    let properties = schema.record().properties();
    let found: Vec<_> = properties.iter().map(|(name, node)| (*name, node.structure())).collect();
    use Structure::*;
    assert_eq!(found, [("id", Scalar), ("stock", Map), ("note", Unknown), ("tags", Array), ("any", Mixed)]);
    assert_eq!(properties[1].1.values().column_type(), Some(ColumnType::Boolean));
    assert_eq!(properties[3].1.column_type(), None, "the other branch lets `tags` be anything");
}

#[test]
fn recursion_is_followed_and_recognised() {
    let schema = schema(json!({"properties": {"ok": {"type": "boolean"}, "replies": {"items": {"$ref": "#"}}}}));
    let replies = schema.record().member("replies");
    assert!(replies.items().repeats(&schema.record()) && !replies.repeats(&schema.record()));
    assert_eq!(replies.items().member("replies").items().member("ok").column_type(), Some(ColumnType::Boolean));
}
