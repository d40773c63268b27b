//! No path, condition or template panics, and one that is accepted reads back the same from the way it is printed.

#![no_main]

use engine::{Condition, Document, Path, Records, Template};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(template) = text.parse::<Template>() {
        assert_eq!(template.to_string(), text);
    }
    let document = Document::parse(br#"{"a": [{"a": [1, 2.5e1]}, [], "a", null], "": 0}"#.to_vec()).unwrap();
    let root = document.root();
    match text.parse::<Condition>() {
        Err(error) => assert!(text.is_char_boundary(error.offset())),
        Ok(condition) => {
            assert_eq!(condition.to_string().parse().as_ref(), Ok(&condition));
            if let Ok(opposite) = format!("!({text})").parse::<Condition>() {
                assert_eq!(opposite.holds(root, None).ok(), condition.holds(root, None).ok().map(|holds| !holds));
            }
        }
    }
    match text.parse::<Path>() {
        Err(error) => assert!(text.is_char_boundary(error.offset())),
        Ok(path) => {
            assert_eq!(path.to_string().parse().as_ref(), Ok(&path));
            assert_eq!(path.first(root).is_some(), !path.all(root).is_empty());
            drop(path.select(root));
        }
    }
    if let Ok(records) = Records::at(text) {
        assert_eq!(records.to_string().parse(), Ok(records));
    }
});
