//! No path or template panics, and an accepted path reads back the same from the way it is printed.

#![no_main]

use engine::{Document, Path, Records, Template};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(template) = text.parse::<Template>() {
        assert_eq!(template.to_string(), text);
    }
    let Ok(path) = text.parse::<Path>() else { return };
    assert_eq!(path.to_string().parse::<Path>().as_ref(), Ok(&path));
    if let Ok(records) = Records::at(text) {
        assert_eq!(records.to_string().parse(), Ok(records));
    }
    let document = Document::parse(br#"{"a": [{"a": [1, 2]}, []], "": 0}"#.to_vec()).unwrap();
    path.first(document.root());
});
