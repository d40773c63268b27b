//! Named columns: wildcards, filters, `zip`, `where`, mismatches and `_extra`. Limits on automatic ones.

use engine::{Captures, Conversion, Job, Merger, Outcome, Reading, Reason};

use crate::harness::{Buffers, Setup, configure};

fn table(settings: &str) -> Setup {
    Setup::new(&format!("[tables.t]\nfor = 'database'\n{settings}"))
}

#[test]
fn members_and_elements_give_rows_with_their_keys() {
    let setup = table("columns = { shop = '$.stock.*~', at = '$.stock.*[*]~', n = '$.stock.*[*]' }");
    let input = r#"[{"stock": {"a,b": [5, 6], "\u00e9": []}}, {"stock": []}]"#;
    assert_eq!(setup.csv(input), "shop,at,n\n\"a,b\",0,5\n\"a,b\",1,6\né,,\n,,\n");
    assert!(setup.reject(r#"{"stock": [1]}"#, Reason::Schema).message.contains("an array, not an object"));
}

#[test]
fn a_filter_picks_one_element() {
    let setup = table("columns = { v = \"$.t[?@.k == 'a'].v\", at = \"$.t[?@.k == 'a']~\" }");
    assert_eq!(setup.csv(r#"[{"t": [{"k": "b"}, {"k": "a", "v": 1}]}, {"t": [{"k": "b"}]}]"#), "v,at\n1,1\n,\n");
    let problem = setup.reject("{\"t\": [{\"k\": \"a\"},\n{\"k\": \"a\"}]}", Reason::Schema);
    assert_eq!((problem.line, problem.pointer.as_deref()), (Some(2), Some("/t/1")));
}

#[test]
fn zip_pairs_arrays_of_one_length() {
    let setup = table("zip = true\ncolumns = { id = '$.id', a = '$.a[*]', b = '$.b[*].v', c = '$.c[*]' }");
    assert_eq!(
        setup.csv(r#"[{"id": 1, "a": [1, 2], "b": [{"v": 3}, {}]}, {"id": 2}]"#),
        "id,a,b,c\n1,1,3,\n1,2,,\n2,,,\n"
    );
    assert!(setup.reject(r#"{"a": [1], "b": []}"#, Reason::Schema).message.contains("1 and 0 values"));
}

#[test]
fn the_wrong_kind_of_value_rejects_only_if_it_would_vanish() {
    let strict = table("columns = { id = '$.o.id' }");
    assert_eq!(strict.csv(r#"[{"o": null}, {"o": false}, {"o": ""}, {"o": []}, {"o": {}}]"#), "id\n\n\n\n\n\n");
    for input in [r#"{"o": "u"}"#, r#"{"o": 0}"#, r#"{"o": true}"#, r#"{"o": [{"id": 1}]}"#, "[7]"] {
        assert!(strict.reject(input, Reason::Schema).message.contains("not an object"));
    }
    table("columns = { id = '$.o[0]' }").reject(r#"{"o": {"0": 1}}"#, Reason::Schema);
    table("merge = 'all.csv'\ncolumns = { id = '$.o.id' }").reject(r#"{"o": "u"}"#, Reason::Schema);

    assert_eq!(
        table("columns = { id = '$.o.a.id', o = '$.o' }").csv(r#"{"o": {"a": 1}}"#),
        "id,o\n,\"{\"\"a\"\":1}\"\n"
    );
    assert_eq!(table("columns = { a = '$.o[0]', b = '$.o.b' }").csv(r#"{"o": [1]}"#), "a,b\n1,\n");
    table("drop_empty = true\ncolumns = { all = '$.o', each = '$.o[*]' }").reject(r#"{"o": 1}"#, Reason::Schema);

    let lenient = table("columns = { id = { path = '$.o.id', mismatch = 'null' } }").accept(r#"[{"o": "u"}, {}]"#);
    assert_eq!(lenient.stats.conversions.iter().collect::<Vec<_>>(), [(Conversion::Mismatch, 1)]);
}

#[test]
fn extra_holds_what_no_column_took() {
    let extra = |columns: &str, input: &str| {
        let csv =
            table(&format!("delimiter = '|'\nheader = false\ncolumns = {{ x = {{ meta = 'extra' }}, {columns} }}"));
        let cells = csv.csv(input).lines().map(|row| row.split('|').next().unwrap().to_owned()).collect::<Vec<_>>();
        cells.iter().map(|cell| cell.trim_matches('"').replace("\"\"", "'")).collect::<Vec<_>>()
    };
    let input = r#"[{"a": {"b": 1}}, {"a": null}, {"a": {"b": 1, "c": {}}, "n": null}, {"a": "text"}, 5, {}]"#;
    assert_eq!(extra("b = '$.a.b'", input), ["", "", "{'a':{'c':{}},'n':null}", "{'a':'text'}", "{'value':5}", ""]);
    assert_eq!(extra("b = '$.a[1]'", r#"{"a": [1, 2, 3]}"#), ["{'a':[1,null,3]}"]);
    let input = r#"[{"l": [{"s": 1, "z": 1.50}, {"s": 2}], "k": 0}, {"l": [{"s": 3}, {"z": 4}]}, {"l": 9}]"#;
    assert_eq!(
        extra("s = '$.l[*].s'", input),
        ["{'l':[{'z':1.50}],'k':0}", "{'k':0}", "", "{'l':[{'z':4}]}", "{'l':9}"]
    );
}

#[test]
fn records_that_no_table_takes_are_counted() {
    let setup = Setup::new("[tables.a]\nwhere = '$.n > 1'\n[tables.b]\nwhere = '$.n == 0'\nmerge = 'b.csv'");
    let passed = setup.accept(r#"[{"n": 0, "zero": 1}, {"n": 1}, {"n": 2}]"#);
    assert_eq!((&*passed.tables[0], passed.stats.untaken_records), ("n\n2\n", 1));
}

#[test]
fn a_separator_joins_nested_names() {
    assert_eq!(table("separator = '__'").csv(r#"{"a__b": 1, "a": {"b": 2}}"#), "a__b_2,a__b\n1,2\n");
}

fn sparse(records: usize, keys: usize) -> String {
    (0..records).map(|n| format!("{{\"m\":{{\"u{}\":{n}}}}}\n", n % keys)).collect()
}

#[test]
fn sparse_rows_have_their_values_in_place() {
    let csv = table("").csv(sparse(203, 203));
    for (n, row) in csv.lines().skip(1).enumerate() {
        assert_eq!(row, format!("{}{n}{}", ",".repeat(n), ",".repeat(202 - n)));
    }
}

#[test]
fn sparse_automatic_columns_are_limited() {
    let input = sparse(2100, 2100);
    for setup in [table(""), table("merge = 'all.csv'")] {
        let report = setup.run_tuned(input.as_bytes(), Default::default()).unwrap_err();
        assert!(report.errors[0].message.contains("the object $.m has 2100 different keys"), "{report:?}");
    }
    // The start of this file is too sparse, and the whole is not.
    let dense_end = format!("{input}{{\"all\":[{}0]}}", "0,".repeat(20_000));
    assert_eq!(table("").run_tuned(dense_end.as_bytes(), crate::harness::tuning(999, 2)).unwrap().stats.rows, 2101);
    let whole = Setup::new("[datasets.d.fields]\n'$.m' = { type = 'json' }");
    assert!(whole.csv(input).starts_with("m\n\"{\"\"u0\"\":0}\"\n"));
}

#[test]
fn a_file_that_a_merged_table_refuses_leaves_no_column() {
    let config = configure("[limits]\ncolumns = 2\n[tables.t]\nmerge = 'all.csv'", &[]).unwrap();
    let (dataset, mut csv) = (&config.datasets[0], Vec::new());
    let mut merger = Merger::new(dataset.tables[0].definition.clone());
    let files: [&[u8]; 3] = [br#"{"a": 1}"#, br#"[{"b": 1}, {"c": 1}]"#, br#"{"c": 1}"#];
    assert_eq!(files.map(|file| merger.survey(&dataset.reading, file).unwrap().is_ok()), [true, false, true]);
    merger.write_header(&mut csv).unwrap();
    assert_eq!(csv, b"a,c\n");
}

#[test]
fn one_table_can_go_to_two_outputs() {
    let commas = table("columns = { id = '$.id', n = { path = '$.n[*]', type = 'integer', round = true } }");
    let commas = &*commas.config.datasets[0].tables[0].definition;
    let mut tabs = commas.clone();
    tabs.dialect.delimiter = b'\t';
    let (reading, captures) = (Reading::default(), Captures::default());
    let job = Job { tables: vec![commas, &tabs], ..Job::new().reading(&reading).captures(&captures) };
    let Ok(Outcome::Accepted(done)) = job.run(&br#"{"id": 1, "n": [2.5, 4]}"#[..], &Buffers) else {
        panic!("it was rejected")
    };
    assert_eq!(done.tables, [b"id,n\n1,3\n1,4\n", b"id\tn\n1\t3\n1\t4\n"]);
    assert_eq!((done.stats.rows, done.stats.conversions.iter().next()), (2, Some((Conversion::Rounded, 1))));
}

#[test]
fn every_setting_that_changes_rows_changes_the_fingerprint() {
    let fingerprint = |settings| table(settings).config.datasets[0].tables[0].fingerprint();
    let mut all = [
        "",
        "separator = '_'",
        "where = '$.a'",
        "[datasets.d.fields]\n'$.a' = { drop = true }",
        "[datasets.d.fields]\n'$.a' = { null_if = [0] }",
        "columns = { a = '$.a' }",
        "columns = { a = { text = '$.a' } }",
        "columns = { a = { path = '$.a', from = 'seconds' } }",
        "columns = { a = { path = '$.a', from = 'milliseconds' } }",
    ]
    .map(fingerprint);
    assert_eq!(all[5], fingerprint("columns = { a = { path = '$.a' } }"));
    all.sort();
    assert!(all.windows(2).all(|pair| pair[0] != pair[1]));
}
