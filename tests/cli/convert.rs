//! `convert`, and how the program behaves in a pipeline.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::sandbox::{Ran, Sandbox};

const GOOD: (&str, &str) = ("good.json", r#"[{"id": 1, "a": {"b": 1.50}}, {"id": 2, "tags": ["x"]}]"#);
const CSV: &str = "id,a.b,tags\n1,1.50,\n2,,\"[\"\"x\"\"]\"\n";

/// Long enough that many rows are written before the damage is met.
fn damaged_at_the_end() -> String {
    "{\"id\": 1234567890}\n".repeat(60_000) + "{\"id\": 01}\n"
}

#[test]
fn a_clean_file_gives_its_csv_and_nothing_else() {
    let sandbox = Sandbox::with(&[GOOD]);
    sandbox.run("convert good.json").exits(0).prints(CSV).warns("");
    sandbox.run("convert good.json -o out.csv").exits(0).prints("").warns("");
    assert_eq!(sandbox.read("out.csv"), CSV);
    assert_eq!(sandbox.names(""), ["good.json", "out.csv"]);
    let permissions = |name| fs::metadata(sandbox.path(name)).unwrap().permissions();
    assert_eq!(permissions("out.csv"), permissions("good.json"));
}

#[test]
fn flags_stand_in_for_a_configuration() {
    let sandbox = Sandbox::with(&[("schema.json", r#"{"required": ["id"]}"#)]);
    sandbox.write("page.json", b"{\"data\": [{\"id\": \"=caf\xe9\", \"lines\": [{\"sku\": 1}, {\"sku\": 2}]}]}");
    let flags = "--schema schema.json --encoding windows-1252 --records $.data[*] --delimiter ; --for database";
    let columns = "--column id=$.id --column sku=$.lines[*].sku";
    sandbox
        .run(&format!("convert page.json {flags} {columns}"))
        .exits(0)
        .prints("id;sku\n=café;1\n=café;2\n")
        .warns("");
}

#[test]
fn changes_are_counted_on_standard_error() {
    let sandbox = Sandbox::with(&[("a.json", "{'f': '=1+A1', 'n': NaN}")]);
    sandbox.run("convert a.json").exits(0).prints("f,n\n'=1+A1,\n").warns(
        "\
Repaired  single quotes (3), NaN to null (1)
Marked    1 cell with ' so that a spreadsheet runs no formula (--for database marks none)
",
    );
}

#[test]
fn standard_input_can_be_read_twice() {
    let input = "{\"id\": 1234567890}\n".repeat(60_000) + "{\"late\": true}\n";
    let csv = format!("id,late\n{},true\n", "1234567890,\n".repeat(60_000));
    assert!(Sandbox::with(&[]).run_with_input("convert -", &input).exits(0).stdout == csv);
}

#[test]
fn a_rejected_file_writes_nothing() {
    let sandbox = Sandbox::with(&[("bad.json", &damaged_at_the_end()), ("out.csv", "earlier")]);
    sandbox.run("convert bad.json").exits(1).prints("").warns(
        "\
error[syntax]: a number has a leading zero, so it could be a code or octal; put it in quotes
     --> bad.json:60001:8
60001 | {\"id\": 01}
      |        ^

Rejected  no table was written
",
    );
    sandbox.run("convert bad.json -o out.csv").exits(1);
    sandbox.run("convert bad.json -o new.csv").exits(1);
    assert_eq!(sandbox.read("out.csv"), "earlier");
    assert_eq!(sandbox.names(""), ["bad.json", "out.csv"]);
}

#[test]
fn with_reject_record_the_good_rows_come_out() {
    let sandbox = Sandbox::with(&[
        ("silversmith.toml", "[datasets.d]\nreject = 'record'"),
        ("a.jsonl", "{\"id\": 1}\n{\"id\": }\n{\"id\": 3}\n"),
    ]);
    sandbox.run("convert a.jsonl").exits(1).prints("id\n1\n3\n").mentions("a.jsonl:2:8").mentions("1 record, left out");
}

#[test]
fn output_goes_through_devices_and_links() {
    let sandbox = Sandbox::with(&[GOOD, ("real.csv", "earlier"), ("log", "first\n")]);
    sandbox.run("convert good.json -o /dev/null").exits(0).prints("");
    symlink("real.csv", sandbox.path("link.csv")).unwrap();
    sandbox.run("convert good.json -o link.csv").exits(0);
    assert_eq!(sandbox.read("real.csv"), CSV);
    let log = File::options().append(true).open(sandbox.path("log")).unwrap();
    Ran::of(sandbox.command(&["convert", "good.json", "-o", "/dev/stdout"]).stdout(log)).exits(0);
    assert_eq!(sandbox.read("log"), format!("first\n{CSV}"));
}

#[test]
fn output_stays_private_and_never_replaces_the_input() {
    let sandbox = Sandbox::with(&[GOOD, ("private.csv", "")]);
    fs::set_permissions(sandbox.path("private.csv"), Permissions::from_mode(0o600)).unwrap();
    sandbox.run("convert good.json -o private.csv").exits(0);
    assert_eq!(fs::metadata(sandbox.path("private.csv")).unwrap().permissions().mode() & 0o777, 0o600);
    sandbox
        .run("convert good.json -o ./good.json")
        .exits(2)
        .warns("error: the CSV would replace good.json, which it is made from\n");
    assert_eq!(sandbox.read("good.json"), GOOD.1);
}

#[test]
fn what_cannot_be_done_says_why() {
    let sandbox = Sandbox::with(&[GOOD]);
    sandbox.run("convert gone.json").exits(2).mentions("cannot read gone.json: No such file");
    sandbox.run("convert .").exits(2).mentions("it is a folder");
    sandbox.run("convert good.json -o gone/out.csv").exits(2).mentions("cannot write gone/out.csv: No such file");
    sandbox.run("convert good.json --schema gone.json").exits(2).prints("").mentions("gone.json");
    sandbox.run("convert good.json --column id").exits(2).mentions("NAME=PATH");
    sandbox
        .run("convert good.json --table t")
        .exits(2)
        .warns("error: there is no table \"t\"; the tables are: records\n");
}

#[test]
fn the_table_and_captures_come_from_the_path_or_are_asked_for() {
    let configuration = "
        datasets.chat.match = 'chat/{thread}/*'
        datasets.orders.match = 'orders/**'
        tables.messages = { dataset = 'chat', columns = { thread = '{thread}', id = '$.id' } }
        tables.heads = { dataset = 'orders', columns = { head = '$.id' } }
        tables.lines = { dataset = 'orders', columns = { line = '$.id' } }";
    let record = r#"{"id": 7}"#;
    let sandbox =
        Sandbox::with(&[("silversmith.toml", configuration), ("x/chat/news/1", record), ("orders/1", record)]);
    sandbox.run("convert x/chat/news/1").exits(0).prints("thread,id\nnews,7\n");
    sandbox.run("convert orders/1").exits(2).mentions("error: choose a table with --table: heads, lines\n");
    sandbox.run("convert orders/1 --table lines").exits(0).prints("line\n7\n");
    sandbox.run_with_input("convert - --table messages", record).exits(2).mentions("give one with --key");
    sandbox.run_with_input("convert - --key chat/sport/1", record).exits(0).prints("thread,id\nsport,7\n");
}

#[test]
fn the_json_summary_keeps_clear_of_the_csv() {
    let sandbox = Sandbox::with(&[GOOD]);
    assert_eq!(sandbox.run("convert good.json --json -o out.csv").exits(0).json()["stats"]["rows"], 2);
    sandbox.run("convert good.json --json").exits(0).prints(CSV).mentions("\"accepted\": true");
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let sandbox = Sandbox::with(&[GOOD]);
    for args in [
        &["convert", "good.json"][..],
        &["run", "good.json"],
        &["check", "--json"],
        &["completions", "bash"],
        &["--help"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        Ran::of(sandbox.command(args).stdout(writer)).exits(0).warns("");
    }
}

#[test]
fn colour_is_for_those_who_want_it() {
    let sandbox = Sandbox::with(&[("bad.json", "{")]);
    let has_colour = |variables: &[&str]| {
        let mut command = sandbox.command(&["convert", "bad.json"]);
        Ran::of(command.envs(variables.iter().map(|name| (name, "1")))).stderr.contains('\u{1b}')
    };
    assert_eq!([&[][..], &["CLICOLOR_FORCE"], &["CLICOLOR_FORCE", "NO_COLOR"]].map(has_colour), [false, true, false]);
}

#[test]
fn completions_know_the_commands_and_their_options() {
    for shell in ["bash", "zsh", "fish"] {
        Sandbox::with(&[]).run_args(&["completions", shell]).exits(0).mentions("replay").mentions("dry-run");
    }
}
