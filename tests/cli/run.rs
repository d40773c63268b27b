//! `run`, `sweep` and `invoke` on folders.

use serde_json::json;

use crate::sandbox::Sandbox;

#[test]
fn run_skips_hidden_files_and_its_own_output() {
    let sandbox = Sandbox::with(&[("a.json", r#"{"a": 1}"#), (".DS_Store", "junk"), (".git/HEAD", "junk")]);
    for taken_as in ["accepted", "unchanged"] {
        let summary = sandbox.run("run . --json").exits(0).json();
        assert_eq!([&summary[taken_as], &summary["unfinished"]], [1, 2]);
    }
    assert_eq!([sandbox.names("data/csv"), sandbox.names("data/silver")], [["records/a.json.csv"], ["a.json"]]);
}

#[test]
fn run_takes_neither_its_configuration_nor_a_schema_for_data() {
    let sandbox = Sandbox::with(&[
        ("a.json", r#"{"a": 1}"#),
        ("silversmith.toml", "datasets.d.schema = 'schemas/s.json'"),
        ("schemas/s.json", r#"{"type": "object"}"#),
    ]);
    sandbox.run("run .").exits(0);
    assert_eq!(sandbox.names("data/silver"), ["a.json"]);
}

#[test]
fn a_dry_run_judges_and_changes_nothing() {
    let sandbox = Sandbox::example("weather");
    let before = sandbox.contents("");
    for command in ["run raw --dry-run", "sweep --dry-run"] {
        sandbox.run(command).exits(1).mentions("3 accepted, 2 rejected").mentions("nothing was written or moved");
        assert_eq!(sandbox.contents(""), before);
    }
    assert!(!sandbox.path("data").exists());
}

#[test]
fn sweep_empties_raw_and_reports_to_scripts() {
    let sandbox = Sandbox::example("weather");
    assert_eq!(sandbox.run("sweep cl --json").exits(0).json()["accepted"], 1);
    let summary = sandbox.run("sweep --json").exits(1).warns("").json();
    assert_eq!((&summary["accepted"], &summary["reasons"]), (&json!(2), &json!({"schema": 1, "truncated": 1})));
    assert_eq!(sandbox.names("raw"), [""; 0]);
    assert_eq!(sandbox.names("data/silver").len(), 3);
    sandbox.run("sweep").exits(0).prints("From      raw\nFiles     none\n");
}

#[test]
fn a_broken_configuration_is_shown_with_a_caret_and_moves_nothing() {
    let sandbox =
        Sandbox::with(&[("silversmith.toml", "[datasets.d]\nshema = \"s.json\"\n"), ("data/raw/a.json", "{}")]);
    sandbox
        .run("sweep")
        .exits(2)
        .prints("")
        .mentions("error: unknown field `shema`")
        .mentions(" --> ./silversmith.toml:2:1\n2 | shema = \"s.json\"\n  | ^\n");
    assert_eq!(sandbox.names("data"), ["raw/a.json"]);
}

#[test]
fn a_credential_in_the_configuration_is_not_echoed() {
    let configuration = "[tables.t]\nload = { url = \"postgres://me:hunter2@db/x\" }";
    let ran =
        Sandbox::with(&[("silversmith.toml", configuration)]).run("sweep").exits(2).mentions("silversmith.toml:2:");
    assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
}

#[test]
fn a_missing_input_or_event_is_an_error() {
    let sandbox = Sandbox::with(&[("event.json", "{")]);
    sandbox.run("run gone").exits(2).mentions("gone: No such file");
    sandbox.run("invoke ingest --event event.json").exits(2).mentions("cannot read the event event.json");
    sandbox.run_with_input("invoke ingest --event -", "{\"what\": 1}").exits(2).prints("");
    assert_eq!(sandbox.names(""), ["event.json"]);
}

#[test]
fn names_and_contents_cannot_steer_the_terminal() {
    let sandbox = Sandbox::with(&[("in/a\u{1b}]0;x\u{7}.json", "{\"a\": \u{1b}]0;x\u{7}}")]);
    for args in [&["run", "in"][..], &["errors"], &["errors", "a\u{1b}]0;x\u{7}.json"], &["init", "in"]] {
        let ran = crate::sandbox::Ran::of(sandbox.command(args).env("CLICOLOR_FORCE", "1")).mentions(r"\u{1b}]0;x");
        assert!(!(ran.stdout + &ran.stderr).contains("\u{1b}]"), "{args:?}");
    }
}

#[test]
fn logs_name_files_and_never_quote_them() {
    let sandbox =
        Sandbox::with(&[("a.json", r#"{"a": "confidential"}"#), ("s", r#"{"properties": {"a": {"maxLength": 1}}}"#)]);
    let ran = sandbox.run("run a.json --schema s --verbose").exits(1);
    assert!(ran.stderr.contains("a.json") && !ran.stderr.contains("confidential"), "{}", ran.stderr);
}

#[test]
fn a_typo_in_the_schema_is_shown_by_every_command_that_relies_on_it() {
    let sandbox = Sandbox::with(&[
        ("silversmith.toml", "datasets.d.schema = 's.json'"),
        ("s.json", r#"{"type": "object", "requried": ["id"]}"#),
        ("a.json", "{}"),
    ]);
    for command in ["run a.json", "convert a.json", "sweep", "replay"] {
        sandbox.run(command).exits(0).mentions(
            "Warning   dataset d: \"requried\" at the root of its schema checks nothing; did you mean \"required\"?\n",
        );
    }
}

#[test]
fn lines_that_are_arrays_get_a_hint() {
    let rows = "[1, \"a\"]\n".repeat(5000);
    let sandbox = Sandbox::with(&[("rows", &rows), ("list", "[\n1,\n[2],\n[3]\n]"), ("pages", "[{}]\n[{}]\n")]);
    for command in ["run rows", "convert rows", "init rows --config new.toml"] {
        sandbox.run(command).exits(0).mentions("the lines of rows are arrays").mentions("--records '$'");
    }
    for input in ["list", "pages", "rows --records $"] {
        sandbox.run(&format!("convert {input}")).exits(0).warns("");
    }
    let csv = format!("id,name\n{}", "1,a\n".repeat(5000));
    sandbox.run("convert rows --records $ --column id=$[0] --column name=$[1]").exits(0).prints(&csv);
}

#[test]
fn an_input_one_folder_too_deep_is_explained() {
    let sandbox = Sandbox::example("slack");
    sandbox
        .run("run raw/general")
        .exits(1)
        .mentions("no key fits {thread}/*.json; a key is a file's path below the input");
}
