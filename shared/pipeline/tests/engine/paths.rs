//! The path language by itself: what it selects, how conditions compare, and where mistakes are reported.

use engine::{Condition, Document, Obstacle, Path, Selected};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use silversmith_pipeline::config::{Config, Overrides};

use crate::harness::Memory;
use crate::values::seeded;

const RECORD: &str = r#"{"type": "sale", "sum": 19.90, "big": 9007199254740993, "off": false, "none": null,
    "tags": [{"Key": "team", "Value": "x"}, {"Key": "env", "Value": "d\u0065v"}], "wanted": "env",
    "stock": {"oslo": 1, "lima": 2}, "copy": {"lima": 2.0, "oslo": 1}, "list": [3, 4, 4], "empty": []}"#;

fn record() -> Document {
    Document::parse(RECORD.into()).unwrap()
}

fn selected(path: &str) -> String {
    let (record, mut text) = (record(), Vec::new());
    match path.parse::<Path>().unwrap().select(record.root()) {
        Ok(found) => found.iter().for_each(|found: &Selected| found.write_compact(&mut text)),
        Err(Obstacle::WrongKind(_)) => text.extend(b"wrong kind"),
        Err(Obstacle::Several(_)) => text.extend(b"several"),
    }
    String::from_utf8(text).unwrap()
}

#[test]
fn a_path_selects_one_value_or_says_why_it_cannot() {
    for (path, expected) in [
        ("$.stock.lima", "2"),
        ("$.stock.lima~", "\"lima\""),
        ("$.list[-1]~", "2"),
        ("$.tags[?@.Key == 'team'].Value", "\"x\""),
        ("$.tags[?(@.Key == $.wanted)]~", "1"),
        ("$.stock[?@ > 1]~", "\"lima\""),
        ("$.stock[?@~ == 'oslo']", "1"),
        ("$.tags[?@.Key == 'nope'].Value", ""),
        ("$.list[?@ == 4]", "several"),
        ("$.type.id", "wrong kind"),
        ("$.stock[0]", "wrong kind"),
        ("$.sum[?@.a]", "wrong kind"),
        ("$.off.id", ""),
        ("$.empty.id", ""),
    ] {
        assert_eq!(selected(path), expected, "{path}");
    }
    let (record, all) = (record(), |path: &str, root| path.parse::<Path>().unwrap().all(root).len());
    assert_eq!(
        ["$.stock.*", "$.stock[*]", "$.tags[*].Key", "$.list[?@ == 4]"].map(|path| all(path, record.root())),
        [2, 0, 2, 2]
    );
}

#[test]
fn conditions_compare_as_rfc_9535_does_with_exact_numbers() {
    let passing = [
        "$.type == 'sale' && $.sum > 0",
        "$.sum == 1.99e1 && $.sum >= 19.9 && $.sum < 19.900000000000000001 && -0 == 0.0 && -2 < -1.5",
        "$.big > 9007199254740992 && $.big != 9007199254740992",
        "$.off && $.none && !$.absent && $.off == false && $.none == null",
        "$.absent != null && $.absent == $.missing && $.absent <= $.missing && $.type.id != 1",
        "$.type < 'salf' && $.type != 1 && $.off <= false && 'z' < 'é'",
        "$.stock == $.copy && $.stock != $.list",
        "$.tags[?@.Key == 'env'].Value == \"dev\" && $.list[?@ == 4] && $.tags[*].Key",
        "$.sum == 0 && $.sum == 1 || $.type == 'sale'",
        "!($.sum == 0 || !($.list[0] == 3))",
    ];
    let failing = [
        "$.sum == '19.90'",
        "$.type > 1",
        "$.absent < 1",
        "$.off < true",
        "$.empty[*]",
        "$.sum == 0 && ($.off || $.none)",
    ];
    let record = record();
    for (text, expected) in passing.iter().map(|text| (text, true)).chain(failing.iter().map(|text| (text, false))) {
        let condition: Condition = text.parse().unwrap();
        assert_eq!(condition.holds(record.root(), None).unwrap(), expected, "{text}");
        assert_eq!(condition.to_string().parse(), Ok(condition), "{text}");
    }
    let several: Condition = "$.list[?@ == 4] == 4".parse().unwrap();
    assert!(matches!(several.holds(record.root(), None), Err(Obstacle::Several(_))));
    let by_key: Condition = "$~ == 'sale'".parse().unwrap();
    assert!(by_key.uses_record_key() && by_key.holds(record.root(), record.root().get("type")).unwrap());
}

#[test]
fn a_mistake_is_found_at_its_character() {
    // The mistake is where the ^ stands.
    let paths = ["^id", "$.^.a", "$.a[^:2]", "$.a[1^,2]", "$.a~^.b", "$.a ^b", "$[^'a]", "$.a[?@.b ^= 1]", "$.a[?@.b^"];
    let conditions = [
        "^type == 'a'",
        "$.a == ^sale",
        "^@.a",
        "$.a == 1 ^and $.b",
        "^!$.a == 1",
        "1 == ^$.a[*]",
        "^true",
        "($.a^",
        "$.a == ^01",
        "^length($.a) > 1",
        "$.a &&^",
    ];
    for marked in paths {
        assert_eq!(
            marked.replace('^', "").parse::<Path>().unwrap_err().offset(),
            marked.find('^').unwrap(),
            "{marked}"
        );
    }
    for marked in conditions {
        let error = marked.replace('^', "").parse::<Condition>().unwrap_err();
        assert_eq!(error.offset(), marked.find('^').unwrap(), "{marked}");
    }
    assert!("(".repeat(100_000).parse::<Condition>().unwrap_err().to_string().contains("32 deep"));
}

#[test]
fn the_caret_stands_under_the_mistake_in_a_file_and_in_a_flag() {
    let after_caret = |toml: &str, records: Option<&str>| {
        let overrides = Overrides { records: records.map(str::to_owned), ..Overrides::default() };
        let error = Config::parse("c.toml", toml.as_bytes(), &overrides, &Memory(&[])).unwrap_err();
        let excerpt = error.problems[0].excerpt.clone().unwrap();
        excerpt.text[excerpt.caret..].to_owned()
    };
    assert_eq!(after_caret(r#"datasets.d.records = "$[\"\u00e9é\"][-1]""#, None), "[-1]\"");
    assert_eq!(after_caret("datasets.d.records = '''\n$.a b'''", None), "b'''");
    assert_eq!(after_caret("[apis.a]\nurl = 'https://a.example'\nrecords = '$.a b'", None), "b'");
    // A line that might hold a secret is not shown, so its path is shown alone.
    assert_eq!(after_caret("datasets.d.records = '$.keys b'", None), "b");
    assert_eq!(after_caret("", Some("$.a..b")), ".b");
}

const TOKENS: [&str; 24] = [
    "$",
    "@",
    ".a",
    ".list",
    ".*",
    "[*]",
    "[-1]",
    "['é\\'']",
    "[?",
    "]",
    "~",
    "(",
    ")",
    "!",
    " && ",
    " || ",
    " == ",
    "<=",
    "4",
    "-1.5e3",
    "'x'",
    "null",
    "$.list[?@",
    " ",
];

proptest! {
    #![proptest_config(seeded(20_000))]

    #[test]
    fn any_text_is_a_mistake_with_a_place_or_prints_as_it_parses(tokens in vec(select(&TOKENS[..]), 0..7)) {
        let text = format!("${}", tokens.concat());
        match text.parse::<Path>() {
            Ok(path) => prop_assert_eq!(path.to_string().parse(), Ok(path)),
            Err(error) => prop_assert!(text.is_char_boundary(error.offset())),
        }
        match text.parse::<Condition>() {
            Ok(condition) => {
                let (record, opposite) = (record(), format!("!({condition})").parse::<Condition>().unwrap());
                let holds = |condition: &Condition| condition.holds(record.root(), None).ok();
                prop_assert_eq!(holds(&opposite), holds(&condition).map(|holds| !holds));
                prop_assert_eq!(condition.to_string().parse(), Ok(condition));
            }
            Err(error) => prop_assert!(text.is_char_boundary(error.offset())),
        }
    }
}
