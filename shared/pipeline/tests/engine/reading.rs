//! Forms of files, encodings, repairs and refusals beyond those in the cases.

use engine::{Reading, Reason, Repair};

use crate::harness::{Setup, gzip};

#[test]
fn repairs_are_counted_by_kind() {
    let passed = Setup::new("").accept("{'a': (1L, NaN), b: True, \"c\": \"it\\'s\", # why\n 'a': (1L, nan),}");
    assert_eq!(passed.silver, "{\"a\":[1,null],\"b\":true,\"c\":\"it's\"}\n");
    let expected = [
        (Repair::SingleQuotes, 2),
        (Repair::Escape, 1),
        (Repair::LongSuffix, 2),
        (Repair::Tuple, 2),
        (Repair::PythonConstant, 1),
        (Repair::Nan, 2),
        (Repair::BareKey, 1),
        (Repair::TrailingComma, 1),
        (Repair::Comment, 1),
        (Repair::RepeatedKey, 1),
    ];
    assert_eq!(passed.stats.repairs.iter().collect::<Vec<_>>(), expected);
}

#[test]
fn repairs_with_one_reading() {
    for (input, silver) in [
        ("{‘a’: ‘the cooper’s yard’}", r#"{"a":"the cooper’s yard"}"#),
        ("{“a”: “say \"hi\" twice”}", r#"{"a":"say \"hi\" twice"}"#),
        ("{'a': 'l'été'}", r#"{"a":"l'été"}"#),
        ("{'a': 'Lou's'}", r#"{"a":"Lou's"}"#),
        ("{größe: 1, -3: 2, 7L: 3}", r#"{"größe":1,"-3":2,"7":3}"#),
        ("{'a': Decimal('1E+3'), 'b': Decimal(\"NaN\"), 'c': ()}", r#"{"a":1E+3,"b":null,"c":[]}"#),
        ("{'a': 1, # it's the users' id, or 'b',\n 'c': 2// split on \",\"\n}", r#"{"a":1,"c":2}"#),
        ("({'a': 1},)", r#"[{"a":1}]"#),
        ("{\"a\": \"x\r\n\ty\"}", r#"{"a":"x\r\n\ty"}"#),
        ("{\"a\": 1 // old Mac\r, \"b\": 2}", r#"{"a":1,"b":2}"#),
        (
            "{'o': {'x': 1, 'y': '\\x41'}, \"o\": {\"y\": \"A\", \"x\": 1}, 'z': [0]}",
            r#"{"o":{"x":1,"y":"A"},"z":[0]}"#,
        ),
    ] {
        assert_eq!(Setup::new("").accept(input).silver.trim_end(), silver);
    }
}

#[test]
fn refusals_name_their_place_and_cause() {
    for (input, column, cause) in [
        ("{'a': (7)}", 9, "a tuple needs a comma"),
        ("({'a': 1})", 10, "a tuple needs a comma"),
        ("{'é': 1, 'é': 1.0}", 10, "repeated with another value"),
        ("{True: 1}", 2, "put it in quotes"),
        ("{1.5: 1}", 2, "whole"),
        ("{'a': b'x'}", 7, "Python bytes"),
        ("{'a': -inf}", 7, "Infinity"),
        ("{'a': .5}", 7, "expected a value"),
        ("{'a': 5.}", 9, "expected a digit"),
        ("{'a': 1.5L}", 10, "expected a comma"),
        ("{'a': undefined}", 7, "is not a value"),
        ("{'a': {1, 2}}", 9, "colon"),
        ("{'a': 'x\u{1}'}", 9, "U+0001"),
        ("{“a”: “x\", \"b\": \"y”}", 9, "typographic"),
        ("{'a': 'dogs' bowls\n'}", 12, "could end the string"),
        ("{'a': 1}}", 9, "another object or array"),
        (",{'a': 1}", 1, "a JSON object or array"),
        ("{\"id: null,\n url\": \"\"}", 2, "a quote is probably missing"),
        ("{'id: 1,\r url': 2}", 2, "a quote is probably missing"),
        ("[1767225600] {\"id\": 1}", 1, "prefix"),
        ("[2026-01-01 09:00:00] app.INFO: {\"id\": 1} []", 1, "prefix"),
        ("[\"INFO\"] {\"id\": 1}", 10, "prefix"),
        ("[7], [{}]", 6, "prefix"),
        ("{\"id\": 1} [7]", 11, "suffix"),
        ("09:00 INFO {\"id\": 1}", 1, "prefix"),
        ("<134>Jan 1 host {\"id\": 1}", 1, "prefix"),
        ("\"{\\\"id\\\": 1}\"", 1, "encoded twice"),
        ("{\"id\": 1}\0\0\0", 10, "NUL bytes"),
        ("{\"id\": \"a\0\0", 10, "NUL bytes"),
        ("{\"id\": \"a\\\nb\"}", 10, "ends in a backslash"),
        ("{\"id\": 1, \\\r\n\"b\": 2}", 11, "ends in a backslash"),
        ("[\"#a, \"#b\", \"#c\"\n]", 8, "could be a comment"),
        ("{\"a\": 1, #text\": \"x\",\n\"b\": 2}", 10, "could be a comment"),
        ("{\"a\": \"pipe 3/4\" #40 steel\"\n}", 18, "could be a comment"),
        ("{\"u\": \"see \"//cdn.x/y\" now\"\n}", 13, "could be a comment"),
        ("[12#34\n]", 4, "could be a comment"),
        ("{\"p\": \"C:\\temp\\xfer\"}", 15, "Windows path"),
        ("{'a': 'one ' 'string'}", 14, "pprint"),
        ("42", 1, "a JSON object or array"),
    ] {
        let problem = Setup::new("").reject(input, Reason::Syntax);
        assert!(problem.message.contains(cause), "{input}: {problem}");
        assert_eq!((problem.line, problem.column), (Some(1), Some(column)), "{input}: {problem}");
    }
}

#[test]
fn silver_is_copied_only_when_it_is_already_right() {
    let setup = Setup::new("");
    for input in ["{\"a\": 1}\r\n{\"a\": 2}\r\n", "\n[\n {\"a\": 1}\n]\n\n", "[1]\n[2]"] {
        assert!(setup.accept(input).is_copied, "{input}");
    }
    for input in [
        "{\"a\":1}\n\n{\"a\":2}",
        "{\"a\":1} {\"a\":2}",
        "{\"a\":1}\n{\n\"a\":2}",
        "{\"a\":1}\r{\"a\":2}",
        "{\"a\":1}\n{\"a\":2}\n\n",
    ] {
        assert_eq!(setup.accept(input).silver, "{\"a\":1}\n{\"a\":2}\n", "{input}");
    }
}

#[test]
fn a_late_repair_rewrites_all_of_silver_and_keeps_it_gzipped() {
    let clean = "{\"n\":1}\n".repeat(400);
    let passed = Setup::new("").accept(gzip(format!("{clean}{{'n': 2}}").as_bytes()));
    assert!(passed.is_gzip && !passed.is_copied);
    assert_eq!(passed.silver, format!("{clean}{{\"n\":2}}\n"));
    assert!(Setup::new("").accept(gzip(clean.as_bytes())).is_copied);
}

#[test]
fn damaged_gzip_is_refused() {
    let mut packed = gzip(b"{\"n\": 1}");
    let checksum = packed.len() - 8;
    packed[checksum] ^= 1;
    assert!(Setup::new("").reject(packed, Reason::Encoding).message.contains("gzip"));
}

#[test]
fn silver_lines_hold_one_record_each() {
    let setup = Setup::new("[datasets.d]\nsilver = 'lines'");
    assert_eq!(setup.accept("[[1, 2], \"oak\", {\"a\": 1}]").silver, "[1,2]\n\"oak\"\n{\"a\":1}\n");
    assert_eq!(setup.accept("[]").silver, "");
    let reading = Reading { records: setup.config.datasets[0].silver_records(), ..Reading::default() };
    for (silver, count) in [("[1,2]\n\"oak\"\n7\n", 3), ("", 0)] {
        let mut seen = 0;
        engine::for_each_record(&reading, silver.as_bytes(), |_| seen += 1).unwrap().unwrap();
        assert_eq!(seen, count);
    }
}

#[test]
fn envelopes_stream_to_any_depth() {
    let setup = Setup::new("[datasets.d]\nrecords = '$.pages[*].parts[1].items'");
    let page = |n| format!("{{'parts': [0, {{'items': [{{'n': {n}}}], 'x': 1, 'x': 1}}, 2]}}");
    let passed = setup.accept(format!("{{'pages': [{}, {}]}}", page(1), page(2)));
    assert_eq!(passed.tables, ["n\n1\n2\n"]);
    assert!(passed.silver.starts_with(r#"{"pages":[{"parts":[0,{"items":[{"n":1}],"x":1},2]},"#));
}

#[test]
fn an_envelope_without_its_array_is_rejected() {
    let setup = Setup::new("[datasets.d]\nrecords = '$.value[*]'");
    for input in ["{\"error\": \"quota\"}", "{\"value\": null}", "{\"value\": {}}", "[]", "{\"value\": []}\n{}"] {
        assert!(setup.reject(input, Reason::Schema).message.contains("no array of records at $.value[*]"), "{input}");
    }
    setup.reject("{\"value\": [1], \"value\": [2]}", Reason::Syntax);
    setup.reject("{\"value\": [1], \"next\": \"ht", Reason::Truncated);
}

#[test]
fn encodings_are_named_and_never_guessed() {
    let default = Setup::new("");
    let problem = default.reject(b"[1,\n\"Le caf\xe9 du march\xe9 est ferm\xe9\"]", Reason::Encoding);
    assert!(problem.message.contains("encoding = \"windows-1252\""), "{problem}");
    assert_eq!((problem.line, problem.column), (Some(2), Some(8)));
    assert!(default.reject(b"{\0\"\0a\0\"\0", Reason::Encoding).message.contains("utf-16le"));
    assert!(default.reject(b"\xff\xfe\0\0{\0\0\0", Reason::Encoding).message.contains("UTF-32"));
    assert!(default.reject(b"\xff\x06\0\0sNaPpY\x01", Reason::Encoding).message.contains("Snappy"));
    assert!(default.reject(b"\0\0\0\x09\0\0\0\x0b\x09 {\"id\":1}\n", Reason::Encoding).message.contains("Snappy"));
    default.reject(b"\xff\xfe[\0]", Reason::Truncated);
    default.reject(b"[\"\xe2\x82", Reason::Truncated);

    let latin = Setup::new("[datasets.d]\nencoding = 'latin-1'");
    assert_eq!(latin.accept(b"[\"\xe9\", \"\xc3\xa9\"]").silver, "[\"é\",\"Ã©\"]\n");
    assert_eq!(latin.accept(b"[\"\xc3\xa9\", \"\xe9\"]").silver, "[\"Ã©\",\"é\"]\n");
    assert!(latin.accept("[\"e\"]").is_copied);
    assert!(latin.reject("[\"é\"]", Reason::Encoding).message.contains(r#""Ã©" would be "é""#));
    assert_eq!(latin.accept("\u{feff}[\"é\"]").silver, "[\"é\"]\n");
}

#[test]
fn the_first_listed_encoding_that_reads_the_whole_file_wins() {
    let setup = Setup::new("[datasets.d]\nencoding = ['utf-8', 'shift_jis', 'windows-1252']");
    let padding = " ".repeat(70_000);
    assert!(setup.accept(format!("[\"é\",{padding}1]")).is_copied);
    assert_eq!(setup.accept(b"[\"\x95\x5c\"]").silver, "[\"表\"]\n");
    let late = [b"[\"\xc3\xa9\",", padding.as_bytes(), b"\"\xe9\"]"].concat();
    assert_eq!(setup.accept(late).silver, "[\"Ã©\",\"é\"]\n");
    let by_line = Setup::new("[datasets.d]\nencoding = ['utf-8', 'windows-1252']\nreject = 'record'");
    by_line.reject(b"{\"a\": \"\xc3\xa9\"}\n{\"a\": \"\xc3", Reason::Truncated);
}

#[test]
fn a_strict_feed_allows_only_the_repairs_that_it_lists() {
    let some = Setup::new("[datasets.d]\nrepairs = ['comment', 'trailing_comma']");
    assert_eq!(some.accept("[1, /* two */ 2,]").silver, "[1,2]\n");
    let problem = some.reject("[{\"a\": 1}, // next\n{\"a\": [2,], 'b': None}]", Reason::Syntax);
    assert!(problem.message.contains("single_quotes"), "{problem}");
    assert_eq!((problem.line, problem.column), (Some(2), Some(13)));

    let none = Setup::new("[datasets.d]\nrepairs = false");
    for input in ["[1,]", "(1, 2)", "{} # end", "cb({})", "{\"a\": 1, \"a\": 1}", "{'a': 1}\n{'a': 1}", "[NaN]"] {
        assert!(none.reject(input, Reason::Syntax).message.contains("`repairs`"), "{input}");
    }
    let passed =
        Setup::new("[datasets.d]\nrepairs = false\nreject = 'record'").accept("{\"a\": 1}\n{'a': 2}\n{\"a\": 3}");
    assert_eq!((passed.tables[0].as_str(), passed.stats.repairs.total()), ("a\n1\n3\n", 0));
}

#[test]
fn each_repair_can_be_located() {
    let text = "{'a': 1}\n{'a': None, \"é\": [1,]}\n".repeat(30_000);
    let located = engine::locate_repairs(&Reading::default(), text.as_bytes(), 100_000).unwrap();
    let places: Vec<_> = located.iter().map(|(repair, at)| (*repair, at.line, at.column)).collect();
    let (quotes, constant, comma) = (Repair::SingleQuotes, Repair::PythonConstant, Repair::TrailingComma);
    assert_eq!(places[..4], [(quotes, 1, 2), (quotes, 2, 2), (constant, 2, 7), (comma, 2, 21)]);
    assert_eq!((places.len(), places[99_999]), (100_000, (comma, 50_000, 21)));
}

#[test]
fn an_excerpt_points_at_its_place() {
    let text = format!("[\r\n{}é!{}\r\n]", "a".repeat(300), "b".repeat(300));
    let excerpt = engine::excerpt(&Reading::default(), &gzip(text.as_bytes())[..], 2, 302).unwrap().unwrap();
    assert_eq!(
        excerpt.text.split_at(excerpt.caret),
        (&*format!("{}é", "a".repeat(99)), &*format!("!{}", "b".repeat(100)))
    );
    assert_eq!(engine::excerpt(&Reading::default(), text.as_bytes(), 4, 1).unwrap(), None);
}

#[test]
fn a_failing_source_is_an_error_and_no_rejection() {
    use std::io::{self, Read};

    struct Outage(Vec<u8>);
    struct Reset;
    impl Read for Reset {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }
    impl engine::Source for Outage {
        fn open(&self) -> io::Result<Box<dyn Read + Send + '_>> {
            Ok(Box::new(self.0.chain(Reset)))
        }
    }
    let text = "{\"n\": 1}\n".repeat(100_000);
    for start in [Vec::new(), b"[1".to_vec(), text.clone().into_bytes(), gzip(text.as_bytes())[..200].to_vec()] {
        let error = engine::for_each_record(&Reading::default(), &Outage(start), |_| {}).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::UnexpectedEof);
    }
}
