//! `check`.

use crate::sandbox::Sandbox;

#[test]
fn a_sound_example_passes_and_stays_as_it_was() {
    let sandbox = Sandbox::example("weather");
    let before = sandbox.contents("");
    sandbox.run("check").exits(0).prints(
        "\
ok       configuration: ./silversmith.toml, 1 dataset, 1 table
ok       dataset weather: its schema is valid
ok       raw: raw
ok       silver: data/silver does not exist yet, and can be created
ok       error: data/error does not exist yet, and can be created
ok       csv: data/csv does not exist yet, and can be created
ok       state: data/state does not exist yet, and can be created
ok       table weather: every column is filled by some record

0 errors, 0 warnings
",
    );
    assert_eq!(sandbox.contents(""), before);
    assert!(!sandbox.path("data").exists());
}

#[test]
fn every_mistake_in_the_configuration_is_reported_at_once() {
    let configuration =
        "[datasets.d]\nschema = 'gone.json'\nencoding = 'klingon'\n[tables.t]\ncolumns = { a = '$.a[' }";
    let findings = Sandbox::with(&[("silversmith.toml", configuration)]).run("check --json").exits(2).json();
    let errors = findings["findings"].as_array().unwrap().iter().filter(|finding| finding["level"] == "error");
    let lines = errors.map(|finding| &finding["message"].as_str().unwrap()[2..21]);
    assert_eq!(lines.collect::<Vec<_>>(), ["silversmith.toml:2:", "silversmith.toml:3:", "silversmith.toml:5:"]);
}

#[test]
fn every_problem_with_storage_is_reported_at_once() {
    let configuration = "[storage]\nraw = 'in'\nsilver = 'in/silver'\ncsv = 'in/csv'\nerror = 'a file'";
    let ran = Sandbox::with(&[("silversmith.toml", configuration), ("a file", "")]).run("check").exits(2);
    ran.mentions("silver (in/silver) lies inside raw")
        .mentions("csv (in/csv) lies inside raw")
        .mentions("error    error: a file")
        .mentions("3 errors");
}

#[test]
fn likely_typos_are_pointed_out() {
    let sandbox = Sandbox::example("weather");
    sandbox.edit("weather.schema.json", "\"required\": [\"temp\"]", "\"requried\": [\"temp\"]");
    sandbox.edit("silversmith.toml", "$.main.humidity", "$.main.humidty");
    sandbox.edit("silversmith.toml", "$.daylight", "$.pollen");
    sandbox.edit("silversmith.toml", "[tables.weather]", "[datasets.late]\nmatch = 'late/*'\n[tables.weather]");
    sandbox
        .run("check")
        .exits(0)
        .mentions("\"requried\" at /properties/main of its schema checks nothing; did you mean \"required\"?")
        .mentions(
            "the column humidity ($.main.humidty) is empty in 6 records of 4 files; did you mean $.main.humidity?\n",
        )
        .mentions("the column daylight ($.pollen) is empty in 6 records of 4 files\n")
        .mentions("dataset late: gets no file, since weather comes first")
        .mentions("0 errors, 4 warnings");
    sandbox.run("run raw").mentions("Warning   in the table weather, no record filled humidity, daylight\n");
}

#[test]
fn an_unknown_setting_is_reported_at_its_line() {
    let sandbox = Sandbox::with(&[("silversmith.toml", "[datasets.d]\nencodng = 'latin1'")]);
    sandbox.run("check").exits(2).mentions("silversmith.toml:2:1: unknown field `encodng`").mentions("1 error");
}

#[test]
fn csvs_from_before_merge_are_pointed_out() {
    let sandbox = Sandbox::with(&[("silversmith.toml", "[tables.t]\n"), ("in/a.json", r#"{"a": 1}"#)]);
    sandbox.run("run in").exits(0);
    sandbox.write("silversmith.toml", "[tables.t]\nmerge = 't/all.csv'");
    sandbox.run("merge").exits(0);
    sandbox.run("check").exits(0).mentions("data/csv/t/a.json.csv and its like date from before `merge`");
    std::fs::remove_file(sandbox.path("data/csv/t/a.json.csv")).unwrap();
    sandbox.run("check").exits(0).mentions("0 warnings");
}
