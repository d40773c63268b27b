//! Where records are: keyed by id, below wildcards or under a header, and the envelope values around them.

use engine::Reason;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::harness::{Setup, configure};
use crate::values::seeded;

fn setup(dataset: &str, columns: &str) -> Setup {
    let table = if columns.is_empty() { String::new() } else { format!("tables.t.columns = {{ {columns} }}\n") };
    Setup::new(&format!("{table}[datasets.d]\n{dataset}"))
}

#[test]
fn members_are_records_with_their_keys() {
    let input = r#"{"k1": {"n": 1}, 'a,\u00e9': {"n": 2}, 3: {"n": 3}}"#;
    let passed = setup("records = '$.*'", "").accept(input);
    assert_eq!(passed.tables, ["_key,n\nk1,1\n\"a,é\",2\n3,3\n"]);
    assert_eq!(passed.silver, "{\"k1\":{\"n\":1},\"a,\\u00e9\":{\"n\":2},\"3\":{\"n\":3}}\n");

    let many: Vec<_> = (0..12_000).map(|n| format!("\"k{n}\":{n}")).collect();
    let csv = setup("records = '$.*'", "id = '$~', n = '$'").csv(format!("{{{}}}", many.join(",")));
    assert!(csv.lines().count() == 12_001 && csv.ends_with("\nk11999,11999\n"));
}

#[test]
fn a_key_may_come_again_only_in_another_object() {
    let keyed = setup("records = '$.*.*'", "day = { envelope = '$.*~' }, id = '$~'");
    assert_eq!(keyed.csv(r#"{"mon": {"a": 1, "b": 2}, "tue": {"a": 3}}"#), "day,id\nmon,a\nmon,b\ntue,a\n");
    let problem = keyed.reject("{\"mon\": {\"a\": 1, \"b\": 2,\n \"\\u0061\": 3}}", Reason::Syntax);
    assert_eq!((problem.line, problem.column), (Some(2), Some(2)));
    keyed.reject(r#"{"mon": {"a": 1}, "mon": {"b": 2}}"#, Reason::Syntax);
}

#[test]
fn records_lie_below_a_wildcard() {
    let input = r#"{"entry": [{"url": "a", "resource": {"n": 1}}, {"resource": [{"n": 2}, {"n": 3}], "url": "b"},
        {"resource": {"n": 4}}], "id": "B"}"#;
    let columns = "n = '$.n', at = '$~', url = { envelope = '$.entry[*].url' }, id = { envelope = '$.id' }";
    assert_eq!(
        setup("records = '$.entry[*].resource'", columns).csv(input),
        "n,at,url,id\n1,0,a,B\n2,1,b,B\n3,1,b,B\n4,2,,B\n"
    );
    let lines = setup("records = '$.entry[*].resource'\nsilver = 'lines'", "").accept(input);
    assert_eq!(lines.silver, "{\"n\":1}\n{\"n\":2}\n{\"n\":3}\n{\"n\":4}\n");
}

#[test]
fn an_item_without_its_record_is_rejected_and_leaves_silver_whole() {
    let input = r#"{"edges": [{"node": null}, {"node": {"n": 1}, "c": 1}, {"c": 2}, 7]}"#;
    assert_eq!(setup("records = '$.edges[*].node'", "").run(input).unwrap_err().total_errors, 3);
    let passed = setup("records = '$.edges[*].node'\nreject = 'record'", "").accept(input);
    assert_eq!(passed.silver, "{\"edges\":[{\"node\":{\"n\":1},\"c\":1}]}\n");
}

#[test]
fn envelope_values_come_from_their_own_document_however_far_away() {
    let columns =
        "n = '$', a = { envelope = '$.a' }, z = { envelope = '$.z.name' }, page = { envelope = '$.pages[*].no' }";
    let page = |no: usize, size: usize| format!("{{\"items\": [{}], \"no\": {no}}}", vec!["7"; size].join(", "));
    let document = |name: &str, size| {
        format!(
            "{{\"a\": \"{name}\", \"pages\": [{}, {}, {}], \"z\": {{'name': '{name}'}}}}\n",
            page(1, size),
            page(2, 0),
            page(3, 2)
        )
    };
    let rows =
        |name: &str, size| format!("7,{name},{name},1\n").repeat(size) + &format!("7,{name},{name},3\n").repeat(2);
    let input =
        [document("x", 1), document("y", 3000), "{\"pages\": [{\"items\": [8]}]}\n".to_owned(), document("w", 900)]
            .concat();
    let expected = format!("n,a,z,page\n{}{}8,,,\n{}", rows("x", 1), rows("y", 3000), rows("w", 900));
    for reject in ["file", "record"] {
        assert_eq!(
            setup(&format!("records = '$.pages[*].items[*]'\nreject = '{reject}'"), columns).csv(&input),
            expected
        );
    }
}

#[test]
fn an_envelope_value_drops_nothing_in_silence() {
    let city =
        setup("records = '$[1][*]'", "n = '$', city = { envelope = '$[0].city.name' }, total = { envelope = '$[3]' }");
    assert_eq!(city.csv(r#"[{"city": {"name": "Oslo"}}, [1], null, 5]"#), "n,city,total\n1,Oslo,5\n");
    assert!(city.reject(r#"[{"city": "Oslo"}, [1]]"#, Reason::Schema).message.contains("a string"));
    city.reject(r#"[{}, [1, 2, 3], null, "#, Reason::Truncated);
}

#[test]
fn an_index_counts_within_its_array_or_among_documents() {
    let columns = "i = '$~', n = '$.n'";
    assert_eq!(setup("", columns).csv("{\"n\": 7}\n{\"n\": 8}\n"), "i,n\n0,7\n1,8\n");
    assert_eq!(setup("", columns).csv("[{\"n\": 7}, {\"n\": 8}]\n[{\"n\": 9}]"), "i,n\n0,7\n1,8\n0,9\n");
    let outer = setup("records = '$[*][*]'", "row = { envelope = '$[*]~' }, at = '$~'");
    assert_eq!(outer.csv("[[5, 5], [], [5]]"), "row,at\n0,0\n0,1\n2,0\n");
}

#[test]
fn rows_take_their_names_from_a_header_or_the_envelope() {
    for (settings, input) in [
        ("names = 'first'", r#"[["item", "q\"ty"], ["bolt", {"a": [4]}]]"#),
        ("names = 'first'\nrecords = '$'\nreject = 'record'", "['item', 'q\"ty']\n['bolt', {a: [4]}]\n"),
        (
            "names = '$.columns'\nrecords = '$.data'",
            r#"{"data": [["bolt", {"a": [4]}]], "columns": ["item", "q\"ty"]}"#,
        ),
        (
            "names = '$.f[*].name'\nrecords = '$.data'",
            r#"{"f": [{"name": "item"}, {"name": "q\"ty"}], "data": [["bolt", {"a": [4]}]]}"#,
        ),
    ] {
        let (dataset, expected) = (setup(settings, ""), "item,\"q\"\"ty.a\"\nbolt,[4]\n");
        assert_eq!(dataset.csv(input), expected);
        assert_eq!(dataset.csv(dataset.accept(input).silver), expected);
        let lines = setup(&format!("{settings}\nsilver = 'lines'"), "").accept(input);
        assert_eq!(lines.silver, "{\"item\":\"bolt\",\"q\\\"ty\":{\"a\":[4]}}\n");
    }
}

#[test]
fn rows_that_do_not_fit_their_names_are_rejected_at_their_place() {
    let first = setup("names = 'first'", "");
    for input in
        [r#"[["a", "b"], [1]]"#, r#"[["a"], [1, 2]]"#, r#"[["a", "a"], [1, 2]]"#, r#"[{"a": 1}]"#, "[\"a\"]\n[1]"]
    {
        first.reject(input, Reason::Schema);
    }
    setup("names = '$.c'\nrecords = '$.d'", "").reject(r#"{"d": [[1]]}"#, Reason::Schema);
    setup("names = 'first'\nrecords = '$'\nreject = 'record'", "")
        .reject("[\"a\" 1]\n[\"x\"]\n[\"y\"]\n[\"z\"]\n", Reason::Syntax);

    let checked = Setup::with_schema(r#"{"properties": {"b": {"type": "null"}}}"#, "names = 'first'");
    let problem = checked.reject("[[\"a\", \"b\"],\n [1, \"x\"]]", Reason::Schema);
    assert_eq!((problem.line, problem.column, problem.pointer.as_deref()), (Some(2), Some(6), Some("/b")));
}

#[test]
fn settings_under_which_silver_could_not_rebuild_a_table_are_refused() {
    let envelope = |path: &str| format!("tables.t.columns.a = {{ envelope = '{path}' }}");
    for (dataset, table, cause) in [
        ("records = '$.*', silver = 'lines'", String::new(), "silver = \"lines\""),
        ("records = '$.d', silver = 'lines'", envelope("$.a"), "silver = \"lines\""),
        ("reject = 'record'", "tables.t.columns.a = '$~'".to_owned(), "reject = \"record\""),
        ("records = '$.d', reject = 'record'", envelope("$.d[*]~"), "reject = \"record\""),
        ("", envelope("$.a"), "`records` must say"),
        ("records = '$.d'", envelope("$.d[0].a"), "into them"),
        ("records = '$.d'", envelope("$.a[*]"), "many values"),
        ("names = '$.a'", String::new(), "`records` must say"),
    ] {
        let error = configure(&format!("datasets.d = {{ {dataset} }}\n{table}"), &[]).unwrap_err().to_string();
        assert!(error.contains(cause), "{dataset} {table}: {error}");
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    /// Each group has its rows, and a number that comes before them, after them, or not at all.
    #[test]
    fn every_record_gets_the_values_of_its_own_group(
        documents in vec(vec((0..3_u8, 0..60_usize), 0..5), 1..4),
        reject in select(&["file", "record"][..]),
    ) {
        let (mut input, mut expected) = (String::new(), "day,group,no,key,n\n".to_owned());
        for (day, groups) in documents.iter().enumerate() {
            let mut members = Vec::new();
            for (group, &(order, size)) in groups.iter().enumerate() {
                let rows: Vec<_> = (0..size).map(|n| format!("'k{n}': {{'row': {{'n': {n}}}}}")).collect();
                let (rows, no) = (format!("'rows': {{{}}}", rows.join(", ")), format!("'no': {group}"));
                let (inside, no) = match order {
                    0 => (rows, String::new()),
                    1 => (format!("{no}, {rows}"), group.to_string()),
                    _ => (format!("{rows}, {no}"), group.to_string()),
                };
                members.push(format!("'g{group}': {{{inside}}}"));
                expected.extend((0..size).map(|n| format!("{day},g{group},{no},k{n},{n}\n")));
            }
            input += &format!("{{'groups': {{{}}}, 'day': {day}}}\n", members.join(", "));
        }
        let columns = "day = { envelope = '$.day' }, group = { envelope = '$.groups.*~' }, \
            no = { envelope = '$.groups.*.no' }, key = '$~', n = '$.n'";
        let dataset = setup(&format!("records = '$.groups.*.rows.*.row'\nreject = '{reject}'"), columns);
        let passed = dataset.accept(&input);
        prop_assert_eq!(&passed.tables[0], &expected);
        prop_assert_eq!(dataset.csv(passed.silver), expected);
    }
}
