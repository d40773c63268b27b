//! An archive gives what its folder gives. tests/cases/archives.toml has the odd and the damaged ones.

use std::fs::File;
use std::io::Write;

use crate::sandbox::Sandbox;

#[test]
fn the_slack_example_as_a_zip_gives_the_same_tables_as_the_folder() {
    let sandbox = Sandbox::example("slack");
    let mut zip = zip::ZipWriter::new(File::create(sandbox.path("export.zip")).unwrap());
    for (name, content) in sandbox.contents("raw").into_iter().rev() {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(&content).unwrap();
    }
    zip.finish().unwrap();

    let from_folder = sandbox.run("run raw --out folder --json").json();
    let from_zip = sandbox.run("run export.zip --out zip --json").json();
    assert_eq!(from_zip["stats"], from_folder["stats"]);
    assert!(!sandbox.names("folder/csv").is_empty());
    for output in ["csv", "silver"] {
        assert_eq!(sandbox.contents(&format!("zip/{output}")), sandbox.contents(&format!("folder/{output}")));
    }
}
