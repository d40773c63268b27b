//! `merge` through the command line, on folders.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const CONFIGURATION: &str = r#"
[datasets.chat]
match = "{thread}/*"

[tables.messages]
merge = "Messages/{thread}.csv"
columns = { thread = "{thread}", n = "$.n" }
"#;

fn merged_chat() -> Sandbox {
    let sandbox = Sandbox::with(&[
        ("silversmith.toml", CONFIGURATION),
        ("in/a/2.json", r#"[{"n": 2, "x": "late"}, {"n": 3}]"#),
        ("in/a/1.json", "{'n': 1}"),
        ("in/a/3.json", "[]"),
        ("in/b/1.json", r#"{"n": 4}"#),
    ]);
    sandbox.run("run in").exits(0);
    sandbox
}

/// Written, unchanged and removed.
fn counts(sandbox: &Sandbox, command: &str) -> Value {
    let summary = sandbox.run(&format!("{command} --json")).exits(0).json();
    json!([summary["written"], summary["unchanged"], summary["removed"]])
}

#[test]
fn files_join_in_key_order_under_one_header() {
    let sandbox = merged_chat();
    assert_eq!(sandbox.names("data/csv"), ["Messages/a.csv", "Messages/b.csv"]);
    assert_eq!(sandbox.read("data/csv/Messages/a.csv"), "thread,n\na,1\na,2\na,3\n");
    assert_eq!(sandbox.read("data/csv/Messages/b.csv"), "thread,n\nb,4\n");
}

#[test]
fn only_what_changed_is_rebuilt() {
    let sandbox = merged_chat();
    let inode = || fs::metadata(sandbox.path("data/csv/Messages/a.csv")).unwrap().ino();
    let before = inode();
    sandbox.run("merge").exits(0).prints("Merged    2 up to date\n");
    sandbox.write("in/b/0.json", r#"{"n": 0}"#);
    sandbox.run("run in").exits(0).mentions("Merged    1 output written from 2 files (2 rows), 1 up to date\n");
    assert_eq!(sandbox.read("data/csv/Messages/b.csv"), "thread,n\nb,0\nb,4\n");
    assert_eq!(inode(), before);

    fs::remove_file(sandbox.path("data/csv/Messages/b.csv")).unwrap();
    assert_eq!(counts(&sandbox, "merge"), json!([1, 1, 0]));
}

#[test]
fn a_changed_table_is_rebuilt_with_its_csv_options() {
    let sandbox = merged_chat();
    sandbox.edit(
        "silversmith.toml",
        "\"$.n\" }",
        "\"$.n\", x = \"$.x\" }\ncrlf = true\nbom = true\nnull = 'NULL'\nheader = false",
    );
    let before = sandbox.contents("data");
    assert_eq!(counts(&sandbox, "merge --dry-run"), json!([2, 0, 0]));
    assert_eq!(sandbox.contents("data"), before);
    assert_eq!(counts(&sandbox, "merge"), json!([2, 0, 0]));
    assert_eq!(sandbox.read("data/csv/Messages/a.csv"), "\u{feff}a,1,NULL\r\na,2,late\r\na,3,NULL\r\n");
}

#[test]
fn automatic_columns_come_from_every_file() {
    let sandbox = merged_chat();
    sandbox.edit("silversmith.toml", "columns =", "# columns =");
    sandbox.run("merge").exits(0);
    assert_eq!(sandbox.read("data/csv/Messages/a.csv"), "n,x\n1,\n2,late\n3,\n");
}

#[test]
fn silver_is_read_in_the_form_in_which_it_was_written() {
    let configuration =
        "[datasets.d]\nrecords = '$.data[*]'\n#silver\n[tables.t]\nmerge = 'all.csv'\ncolumns = { v = '$' }";
    let sandbox = Sandbox::with(&[("silversmith.toml", configuration)]);
    let run = |name: &str, text: &str| {
        sandbox.write(name, text);
        sandbox.run_args(&["run", name]).exits(0);
    };
    run("1.json", r#"{"data": [1, [2]]}"#);
    sandbox.edit("silversmith.toml", "#silver", "silver = 'lines'");
    run("2.json", r#"{"data": [[3], [4]]}"#);
    assert_eq!(sandbox.read("data/silver/2.json"), "[3]\n[4]\n");
    sandbox.edit("silversmith.toml", "records = '$.data[*]'\nsilver = 'lines'", "");
    run("3.json", "[5]");
    assert_eq!(sandbox.read("data/csv/all.csv"), "v\n1\n[2]\n[3]\n[4]\n5\n");
}

#[test]
fn a_group_that_lost_its_files_loses_its_csv() {
    let sandbox = merged_chat();
    fs::remove_dir_all(sandbox.path("data/silver/b")).unwrap();
    assert_eq!(counts(&sandbox, "merge --dry-run"), json!([0, 1, 1]));
    assert_eq!(sandbox.names("data/csv").len(), 2);
    sandbox.run("merge").exits(0).prints("Merged    1 up to date, 1 removed, as no file merges there now\n");
    assert_eq!(sandbox.names("data/csv"), ["Messages/a.csv"]);
    assert_eq!(counts(&sandbox, "merge"), json!([0, 1, 0]));
}

#[test]
fn a_loaded_group_that_lost_its_files_is_emptied() {
    let sandbox = merged_chat();
    sandbox.edit("silversmith.toml", "columns =", "load = { url = { env = 'DB' } }\ncolumns =");
    fs::remove_dir_all(sandbox.path("data/silver/b")).unwrap();
    assert_eq!(counts(&sandbox, "merge"), json!([2, 0, 0]));
    assert_eq!(sandbox.read("data/csv/Messages/b.csv"), "thread,n\n");
    assert_eq!(counts(&sandbox, "merge"), json!([0, 2, 0]));
}

#[test]
fn groups_that_move_leave_no_copy_behind() {
    let sandbox = merged_chat();
    sandbox.write("data/csv/Messages/notes.csv", "somebody's own");
    sandbox.edit("silversmith.toml", "Messages/{thread}.csv", "all.csv");
    assert_eq!(counts(&sandbox, "merge"), json!([1, 0, 2]));
    assert_eq!(sandbox.names("data/csv"), ["Messages/notes.csv", "all.csv"]);
    assert_eq!(sandbox.read("data/csv/all.csv"), "thread,n\na,1\na,2\na,3\nb,4\n");
}

#[test]
fn the_csvs_of_a_table_that_is_no_longer_merged_are_named_until_they_are_gone() {
    let sandbox = merged_chat();
    sandbox.edit("silversmith.toml", "merge =", "# merge =");
    fs::remove_file(sandbox.path("data/csv/Messages/b.csv")).unwrap();
    assert_eq!(sandbox.run("merge --json").exits(0).json()["abandoned"], json!(["Messages/a.csv"]));
    fs::remove_file(sandbox.path("data/csv/Messages/a.csv")).unwrap();
    sandbox.run("merge").exits(0).prints("Merged    nothing: no table has `merge`\n");
    assert_eq!(sandbox.names("data/state/merge"), [""; 0]);
}

#[test]
fn a_damaged_silver_file_is_left_out_and_named_until_it_is_gone() {
    let sandbox = merged_chat();
    sandbox.write("data/silver/a/0.json", "[{\"n\": 5}, {");
    sandbox.write("data/silver/a/4.json", "{\"n\": 6}");
    sandbox.run("run in").exits(1).mentions("Left out  1 file in silver").mentions("a/0.json: line 1");
    assert_eq!(sandbox.read("data/csv/Messages/a.csv"), "thread,n\na,1\na,2\na,3\na,6\n");
    sandbox.run("merge").exits(1).mentions("2 up to date").mentions("a/0.json: truncated");
    sandbox.write("in/a/5.json", "{\"n\": 7}");
    sandbox.run("run in").exits(0).mentions("Left out  1 file");
    fs::remove_file(sandbox.path("data/silver/a/0.json")).unwrap();
    assert_eq!(sandbox.run("merge --json").exits(0).json()["left_out"], 0);
}

#[test]
fn a_file_with_too_many_columns_is_merged_once_the_limit_is_raised() {
    let sandbox = Sandbox::with(&[
        ("silversmith.toml", "limits.columns = 2\ntables.t.merge = 'all.csv'"),
        ("data/silver/1.json", r#"{"a": 1}"#),
        ("data/silver/2.json", r#"{"b": 2, "c": 3}"#),
    ]);
    sandbox.run("merge").exits(1).mentions("2.json");
    assert_eq!(sandbox.read("data/csv/all.csv"), "a\n1\n");
    sandbox.edit("silversmith.toml", "= 2", "= 3");
    sandbox.run("merge").exits(0);
    assert_eq!(sandbox.read("data/csv/all.csv"), "a,b,c\n1,,\n,2,3\n");
}

#[test]
fn a_group_of_which_no_file_fits_keeps_its_csv() {
    let sandbox = merged_chat();
    sandbox.write("data/silver/b/1.json", "[{");
    sandbox.run("merge").exits(2).mentions("Messages/b.csv: none of its files can be merged");
    assert_eq!(sandbox.read("data/csv/Messages/b.csv"), "thread,n\nb,4\n");
}

#[test]
fn a_merged_csv_does_not_replace_that_of_another_table() {
    let sandbox = Sandbox::with(&[
        ("silversmith.toml", "datasets.d.match = '{g}/*'\ntables.u = {}\ntables.t.merge = '{g}/u/1.json.csv'"),
        ("in/u/1.json", r#"{"n": 1}"#),
        ("in/u/2.json", r#"{"n": 2}"#),
    ]);
    sandbox.run("run in").exits(2).mentions("it is a CSV of the table \"u\"");
    assert_eq!(sandbox.read("data/csv/u/u/1.json.csv"), "n\n1\n");
}

#[test]
fn two_tables_cannot_share_a_csv() {
    let sandbox = merged_chat();
    sandbox.write("silversmith.toml", format!("{CONFIGURATION}[tables.other]\nmerge = 'Messages/a.csv'"));
    sandbox.run("merge").exits(2).mentions("the tables \"messages\" and \"other\" both merge into it");
    assert_eq!(sandbox.read("data/csv/Messages/a.csv"), "thread,n\na,1\na,2\na,3\n");
}

#[test]
fn files_and_groups_with_odd_names_are_merged_too() {
    let sandbox = merged_chat();
    sandbox.write("in/a/0\n.json", r#"{"n": 0}"#);
    sandbox.write("in/c\td/1.json", r#"{"n": 9}"#);
    sandbox.run("run in").exits(0);
    assert_eq!(sandbox.read("data/csv/Messages/a.csv"), "thread,n\na,0\na,1\na,2\na,3\n");
    assert_eq!(sandbox.contents("data/csv/_odd").into_values().collect::<Vec<_>>(), [b"thread,n\nc\td,9\n"]);
}

#[test]
fn a_note_from_a_newer_version_is_an_error() {
    let sandbox = merged_chat();
    sandbox.write("data/state/merge/x.json", r#"{"format": 2, "other": "fields"}"#);
    sandbox.run("merge").exits(2).mentions("has format 2");
}

#[test]
fn merge_keeps_to_the_options_of_the_run() {
    let sandbox = merged_chat();
    sandbox.write("gone.json", "{}");
    sandbox.run("run in --delimiter ; --schema gone.json").exits(0);
    fs::remove_file(sandbox.path("gone.json")).unwrap();
    sandbox.run("merge").exits(0).prints("Options   --delimiter ';', as in the last run\nMerged    2 up to date\n");
    assert_eq!(sandbox.read("data/csv/Messages/b.csv"), "thread;n\nb;4\n");
}
