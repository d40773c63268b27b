//! Rows and cells.

use engine::{Captures, Merger, Reading, Reason};

use crate::harness::Setup;

const ORDERS: &str = r#"[
    {"id": 1, "lines": [{"sku": "a", "tags": ["x", "y"]}, {"sku": "b", "tags": []}], "note": "=1"},
    {"id": 2, "lines": []}, {"id": 3, "lines": null}, {"id": 4}]"#;
const CROSS_APPLY: &str =
    "[tables.t]\ncolumns = { tag = '$.lines[*].tags[*]', id = '$.id', sku = '$.lines[*].sku', note = '$.note' }\n";

#[test]
fn arrays_become_rows_with_the_outer_values_repeated() {
    let passed = Setup::new(CROSS_APPLY).accept(ORDERS);
    assert_eq!(passed.tables, ["tag,id,sku,note\nx,1,a,'=1\ny,1,a,'=1\n,1,b,'=1\n,2,,\n,3,,\n,4,,\n"]);
    assert_eq!((passed.stats.rows, passed.stats.marked_cells), (6, 3));
    assert_eq!(
        Setup::new(&format!("{CROSS_APPLY}drop_empty = true")).csv(ORDERS),
        "tag,id,sku,note\nx,1,a,'=1\ny,1,a,'=1\n"
    );
}

#[test]
fn a_value_that_is_no_array_is_not_dropped_in_silence() {
    let input = "{\"id\": 1, \"lines\": [{\"sku\": \"a\"}, {\"tags\": \"x\"}]}\n{\"id\": 2}";
    let problem = Setup::new(CROSS_APPLY).reject(input, Reason::Schema);
    assert!(problem.message.contains("$.lines[*].tags[*], but that is a string"), "{problem}");
    Setup::new(&format!("{CROSS_APPLY}merge = 'all.csv'")).reject(input, Reason::Schema);
    let by_record = Setup::new(&format!("[datasets.d]\nreject = 'record'\n[tables.all]\n{CROSS_APPLY}"));
    assert_eq!(by_record.accept(input).tables, ["id\n2\n", "tag,id,sku,note\n,2,,\n"]);
}

#[test]
fn indexes_captures_and_unfilled_columns() {
    let columns =
        "columns = { t = '{thread}!', first = '$.a[0]', last = '$.a[-1].b', odd = \"$['x.y']\", typo = '$.tpyo' }";
    let setup = Setup {
        key: "chat/a,b/1.json",
        ..Setup::new(&format!("[datasets.d]\nmatch = 'chat/{{thread}}/*.json'\n[tables.t]\n{columns}"))
    };
    let passed = setup.accept(r#"{"a": [1.50, {"b": true}], "x.y": {"k": [1, "\u00e9"]}}"#);
    assert_eq!(passed.tables, ["t,first,last,odd,typo\n\"a,b!\",1.50,true,\"{\"\"k\"\":[1,\"\"\\u00e9\"\"]}\",\n"]);
    assert_eq!(passed.unfilled, [["typo"]]);
}

#[test]
fn null_and_empty_text_stay_apart() {
    let input = r#"[{"a": null}, {"a": ""}, {"a": "\\."}, {"a": "NULL"}, {"a": -1}]"#;
    let csv = |options: &str| Setup::new(&format!("[tables.t]\ncolumns = {{ a = '$.a' }}\n{options}")).csv(input);
    assert_eq!(csv("for = 'database'"), "a\n\n\"\"\n\"\\.\"\nNULL\n-1\n");
    assert_eq!(csv(""), "a\n\"\"\n\"\"\n\"\\.\"\nNULL\n-1\n");
    assert_eq!(
        csv("null = 'NULL'\nheader = false\ncrlf = true\nbom = true"),
        "\u{feff}NULL\r\n\"\"\r\n\"\\.\"\r\n\"NULL\"\r\n-1\r\n"
    );
    assert_eq!(csv("null = '-1'"), "a\n-1\n\"\"\n\"\\.\"\nNULL\n\"-1\"\n");
}

#[test]
fn text_is_told_from_a_null_text_of_any_length() {
    for length in [1, 31, 32, 33, 63, 64] {
        let (null, other) = ("n".repeat(length), "o".repeat(length));
        let setup = Setup::new(&format!("[tables.t]\nnull = '{null}'"));
        let csv = setup.csv(format!(r#"{{"a":null,"b":"{null}","c":"{other}"}}"#));
        assert_eq!(csv, format!("a,b,c\n{null},\"{null}\",{other}\n"));
    }
}

#[test]
fn text_that_starts_like_a_bom_is_quoted() {
    let csv = Setup::new("").csv("{\"a\":\"\u{feff}x\",\"b\":\"\\ufeffx\",\"c\":\"\u{ff46}x\"}");
    assert_eq!(csv, "a,b,c\n\"\u{feff}x\",\"\u{feff}x\",\u{ff46}x\n");
}

#[test]
fn cells_of_every_length_are_quoted_alike() {
    let setup = Setup::new("[tables.t]\nheader = false\ncolumns = { a = '$.a', b = '$.b', again = '$.a', c = '$.c' }");
    for length in 0..70 {
        let text = "x".repeat(length);
        let input = format!(r#"{{"a":"{text}y","b":"{text},","c":["{text}","\"{text}\u0022",{{"{text}":True}}]}}"#);
        let json = format!(r#""[""{text}"",""\""{text}\u0022"",{{""{text}"":true}}]""#);
        assert_eq!(setup.csv(input), format!("{text}y,\"{text},\",{text}y,{json}\n"));
    }
}

#[test]
fn spreadsheets_get_formulas_as_text() {
    let input = r#"[{"=h": "=1+1"}, {"=h": "+1 (555) 010-9.9"}, {"=h": "\u0040x"}, {"=h": "\t1"}, {"=h": -1e5}, {"=h": "-a,b"}]"#;
    let passed = Setup::new("").accept(input);
    assert_eq!(passed.tables, ["'=h\n'=1+1\n+1 (555) 010-9.9\n'@x\n'\t1\n-1e5\n\"'-a,b\"\n"]);
    assert_eq!(passed.stats.marked_cells, 5);
    assert_eq!(
        Setup::new("[tables.t]\nfor = 'database'").csv(input),
        "=h\n=1+1\n+1 (555) 010-9.9\n@x\n\t1\n-1e5\n\"-a,b\"\n"
    );
}

#[test]
fn automatic_columns_have_every_field_of_every_record() {
    let csv = |input| Setup::new("").csv(input);
    assert_eq!(
        csv(r#"[{"a": 1}, {"b": {"c": [1], "d": {}}, "a": 2}, {}, "oak", {"value": 3}]"#),
        "a,b.c,b.d,value_2,value\n1,,,,\n2,[1],{},,\n,,,,\n,,,oak,\n,,,,3\n"
    );
    assert_eq!(csv(r#"{"a.b": 1, "a": {"b": 2}, "a.b_2": 3, "": 4}"#), "a.b_3,a.b,a.b_2,\"\"\n1,2,3,4\n");
    assert_eq!(csv("[{}, {}]"), "value\n\"\"\n\"\"\n");
    assert_eq!(csv(r#"{"a": {"b": 2}, "a.b": 1}"#), "a.b,a.b_2\n2,1\n");
    assert_eq!(csv("[]"), "");
    assert_eq!(Setup::new("[tables.t]\ncolumns = { a = '$.a' }").csv("[]"), "a\n");
}

#[test]
fn a_keyed_table_numbers_its_records() {
    let setup = Setup::new(
        "[tables.t]\ncolumns = { id = '$.id', sku = '$.lines[*].sku' }\nload = { url = { env = 'DB' }, key = ['id'] }",
    );
    assert_eq!(setup.csv(ORDERS), "id,sku,_record\n1,a,1\n1,b,1\n2,,2\n3,,3\n4,,4\n");
}

#[test]
fn merged_files_share_one_header_and_one_count() {
    let setup = Setup::new("[tables.t]\nmerge = 'all.csv'\nload = { url = { env = 'DB' }, key = ['a'] }");
    let files: [&[u8]; 3] = [br#"[{"a": 1}, {"a": 2}]"#, b"[]", br#"{"_record": "x", "a": 3}"#];
    let (mut merger, mut csv) = (Merger::new(setup.config.datasets[0].tables[0].definition.clone()), Vec::new());
    for file in files {
        merger.survey(&Reading::default(), file).unwrap().unwrap();
    }
    merger.write_header(&mut csv).unwrap();
    for file in files {
        merger.append(&Reading::default(), &Captures::default(), file, &mut csv).unwrap().unwrap();
    }
    assert_eq!(String::from_utf8(csv).unwrap(), "a,_record_2,_record\n1,,1\n2,,2\n3,x,3\n");
    assert!(merger.append(&Reading::default(), &Captures::default(), &b"{\"new\": 1}"[..], &mut Vec::new()).is_err());
}
