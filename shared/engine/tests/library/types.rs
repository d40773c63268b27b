use silversmith_engine::types::{ColumnType, Moment, Number, TypedValue};

fn column(name: &str) -> ColumnType {
    name.parse().unwrap()
}

#[test]
fn a_type_takes_only_what_it_holds_exactly() {
    let cases: [(&str, &[&str], &[&str]); 10] = [
        ("text(2)", &["😀😀", ""], &["abc"]),
        ("integer", &["-9223372036854775808", "1.0", "12e2", "0e999999999"], &["9223372036854775808", "1.5", "007"]),
        ("decimal(4,2)", &["99.99", "1.500", "-5e-2", "0"], &["100", "0.001", "1e999999999", "NaN", "1.", "+1"]),
        ("decimal", &["12345678901234567890.0123456789"], &["", "1e"]),
        ("double", &["0.1", "0.10000000000000001", "1e300", "-0.0"], &["9007199254740993", "1e400", "5e-324"]),
        ("boolean", &["true", "0"], &["True", "2"]),
        ("date", &["2024-02-29"], &["2023-02-29", "0000-01-01", "2024-02-29T10:00:00Z"]),
        ("timestamp", &["2024-03-01T01:00Z", "2024-03-01 01:00:00.1234560+0530"], &["2024-03-01T01:00:00"]),
        ("datetime", &["2024-03-01T01:00", "2024-03-01"], &["2024-03-01T01:00+01", "2024-03-01T01:00.5"]),
        ("json", &["{\"a\": [1]}", "12"], &["{", "a"]),
    ];
    for (name, taken, refused) in cases {
        assert_eq!(column(name).to_string(), name);
        taken.iter().for_each(|text| assert!(column(name).read(text).is_ok(), "{name} refused {text}"));
        refused.iter().for_each(|text| assert!(column(name).read(text).is_err(), "{name} took {text}"));
    }
    assert_eq!(column("integer").read("-1.2e3"), Ok(TypedValue::Integer(-1200)));
}

#[test]
fn rounding_drops_only_digits_beyond_the_type() {
    for (name, text, rounded) in [
        ("decimal(9,2)", "9.995", Some("10")),
        ("decimal(9,2)", "-0.005", Some("-0.01")),
        ("decimal(9,2)", "-0.004", Some("0")),
        ("decimal(9,2)", "1e-999999999", Some("0")),
        ("decimal(9,2)", "1.500", None),
        ("integer", "12.5", Some("13")),
        ("double", "9007199254740993", Some("9007199254740992.0")),
        ("double", "1e400", None),
        ("timestamp", "2024-01-01T00:00:59.999999999Z", Some("2024-01-01T00:00:59.999999Z")),
        ("timestamp", "2024-01-01T00:00:59.999999000Z", None),
    ] {
        assert_eq!(column(name).rounded(text).as_deref(), rounded, "{text}");
    }
}

#[test]
fn numbers_and_moments_become_integers() {
    let number = |text| Number::parse(text).unwrap();
    assert_eq!(number("-12345678901234567890.12").to_scaled(3), Some(-12_345_678_901_234_567_890_120));
    assert_eq!((number("-1.25").to_scaled(1), number("-1.25").floor_scaled(1)), (None, Some(-13)));
    assert!(["-1e3", "-2.5", "-2", "0", "1e-9", "0.25", "9", "10", "10.5"].map(number).is_sorted_by(|a, b| a < b));
    assert_eq!(number("1e39").to_scaled(0), None);
    assert_eq!(Moment::parse("1970-01-01T00:59:59.25+01:00").unwrap().microseconds(), -750_000);
}
