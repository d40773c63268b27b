//! The promises for folders, with real processes that are killed, race, and run out of disk.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use tempfile::TempDir;

use crate::archives::{tar, zip};
use crate::fixture::lines;

const CONFIG: &str = "[storage]\nraw = 'raw'\nsilver = 'silver'\nerror = 'error'\ncsv = 'csv'\nstate = 'state'\n\
    parquet = 'parquet'\n[datasets.all]\n[tables.ids]\ndataset = 'all'\ncolumns = { id = '$.id' }";

type Tree = BTreeMap<String, String>;

struct Project(TempDir);

impl Project {
    fn new() -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.write("silversmith.toml", CONFIG);
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Clean, repaired, bad and large files, which differ from those of any other `round`.
    fn files(round: usize) -> Vec<(String, String)> {
        let file = |number| {
            let content = match number % 10 {
                0 => format!("{{\"id\":\"{round}-{number}"),
                1 | 2 => format!("{{'id':'{round}-{number}'}}"),
                3 if number % 100 == 3 => lines(300_000, &format!("{round}-")).replace('"', "'"),
                _ => format!("{{\"id\":\"{round}-{number}\"}}"),
            };
            (format!("{}/{number}.json", number % 7), content)
        };
        (0..300).map(file).collect()
    }

    fn fill(&self, round: usize) {
        Self::files(round).iter().for_each(|(name, content)| self.write(&format!("raw/{name}"), content));
    }

    /// The same files in two archives. The first round has more members, which the second must retire.
    fn fill_with_archives(&self, round: usize) {
        let mut files = Self::files(round);
        files.extend((round..1).flat_map(|_| 0..20).map(|id| (format!("gone/{id}.json"), format!("{{\"id\":{id}}}"))));
        fs::create_dir_all(self.path("raw")).unwrap();
        fs::write(self.path("raw/a.zip"), zip(&files[..150])).unwrap();
        fs::write(self.path("raw/b.tar"), tar(&files[150..])).unwrap();
    }

    fn sweep(&self) -> Command {
        let mut command = support::command("silversmith");
        command.current_dir(self.0.path()).arg("sweep").stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    fn sweep_to_the_end(&self) {
        let output = self.sweep().stderr(Stdio::piped()).output().unwrap();
        assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
    }

    /// Every file, hidden ones included.
    fn tree(&self, name: &str) -> Tree {
        let root = self.path(name);
        let files = walkdir::WalkDir::new(&root).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        let read = |path: &Path| {
            let text =
                String::from_utf8(fs::read(path).unwrap()).unwrap_or_else(|binary| format!("{:?}", binary.as_bytes()));
            (path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned(), text)
        };
        files.map(|entry| read(entry.path())).collect()
    }

    /// All that users see, less what differs from run to run: the dates in reports and in the names of kept files.
    fn result(&self) -> ([Tree; 5], Vec<String>) {
        let mut trees = ["raw", "silver", "csv", "error", "parquet"].map(|name| self.tree(name));
        trees[3].iter_mut().filter(|(name, _)| name.ends_with(".error.json")).for_each(|(_, report)| report.clear());
        let mut replaced: Vec<_> = self.tree("state/replaced").into_values().collect();
        replaced.sort();
        (trees, replaced)
    }

    fn assert_same_as(&self, other: &Self) {
        let ((trees, replaced), (expected, expected_replaced)) = (self.result(), other.result());
        for (tree, expected) in trees.iter().zip(&expected) {
            assert_eq!(tree.keys().collect::<Vec<_>>(), expected.keys().collect::<Vec<_>>());
            assert!(tree == expected);
        }
        assert!(replaced == expected_replaced, "{} kept, not {}", replaced.len(), expected_replaced.len());
        assert!(trees[0].is_empty() && trees[1].len() >= 270);
    }
}

/// Lets fresh files become still, so that a sweep takes them at once.
fn settle() {
    sleep(Duration::from_millis(1_100));
}

#[test]
fn sweeps_that_are_killed_lose_nothing_and_leave_nothing() {
    assert_eq!(kill_sweeps(Project::fill).tree("silver").len(), 270);
}

#[test]
fn sweeps_that_are_killed_finish_their_archives() {
    assert_eq!(kill_sweeps(Project::fill_with_archives).tree("silver").len(), 270);
}

fn kill_sweeps(fill: fn(&Project, usize)) -> Project {
    let (calm, killed) = (Project::new(), Project::new());
    let both_formats = format!("{CONFIG}\nformat = ['csv', 'parquet']");
    [&calm, &killed].iter().for_each(|project| project.write("silversmith.toml", &both_formats));
    let mut rng = fastrand::Rng::with_seed(7);
    for round in 0..2 {
        fill(&calm, round);
        fill(&killed, round);
        settle();
        calm.sweep_to_the_end();
        // The waits grow, so kills fall into every phase on a fast machine and on a slow one.
        let mut longest = 4_000;
        while walkdir::WalkDir::new(killed.path("raw")).into_iter().flatten().any(|it| it.file_type().is_file()) {
            let mut sweep = killed.sweep().spawn().unwrap();
            sleep(Duration::from_micros(rng.u64(longest / 2..longest)));
            sweep.kill().unwrap();
            sweep.wait().unwrap();
            longest += longest / 8;
            assert!(longest < 60_000_000, "raw is never emptied");
        }
        killed.sweep_to_the_end();
        killed.assert_same_as(&calm);
        assert_eq!(killed.tree("parquet").len(), killed.tree("csv").len());
    }
    killed
}

#[test]
fn three_sweeps_at_once_leave_what_one_leaves() {
    let (alone, crowded) = (Project::new(), Project::new());
    for round in 0..2 {
        alone.fill(round);
        crowded.fill(round);
        settle();
        alone.sweep_to_the_end();
        std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(|| crowded.sweep_to_the_end()))));
        crowded.assert_same_as(&alone);
    }
}

#[test]
fn a_file_that_keeps_growing_is_taken_whole_in_the_same_run() {
    let project = Project::new();
    project.write("raw/log.jsonl", "{\"id\":0}\n");
    let mut file = File::options().append(true).open(project.path("raw/log.jsonl")).unwrap();
    let mut sweep = project.sweep().spawn().unwrap();
    for number in 1..=6 {
        // On Linux an open file is safe even through a pause that is longer than the second of stillness.
        sleep(Duration::from_millis(if number == 4 && cfg!(target_os = "linux") { 1_800 } else { 150 }));
        writeln!(file, "{{\"id\":{number}}}").unwrap();
    }
    drop(file);
    assert!(sweep.wait().unwrap().success());
    assert_eq!(project.tree("csv")["ids/log.jsonl.csv"], "id\n0\n1\n2\n3\n4\n5\n6\n");
    assert!(
        project.tree("raw").is_empty()
            && project.tree("error").is_empty()
            && project
                .tree("state")
                .keys()
                .all(|key| ["history/", "fields/", "tables.json"].iter().any(|kept| key.starts_with(kept)))
    );
}

#[test]
fn a_claimed_file_whose_name_was_taken_meanwhile_is_not_dropped() {
    let project = Project::new();
    project.write("raw/.silversmith-claim-1.2.3.4-abc/log", "{\"id\":1}");
    project.write("raw/log", "{\"id\":2}");
    project.sweep_to_the_end();
    assert!(project.tree("silver").into_values().eq(["{\"id\":2}", "{\"id\":1}"]));
}

#[test]
fn leftovers_of_a_crash_are_cleared_and_never_taken_for_data() {
    let project = Project::new();
    for folder in ["raw", "silver", "csv", "error", "state"] {
        project.write(&format!("{folder}/.silversmith-tmp-abc"), "{\"id\":\"half a fi");
    }
    // Killed just after it claimed a file that turned out to be newer than the one that it had read.
    project.write("raw/a/.silversmith-claim-1.2.3.4-abc/new.json", "{\"id\":1}");
    project.sweep_to_the_end();
    assert_eq!(project.tree("silver"), [("a/new.json".into(), "{\"id\":1}".into())].into());
    assert_eq!(project.tree("csv").len(), 1);
    assert!(
        project.tree("error").is_empty()
            && project
                .tree("state")
                .keys()
                .all(|key| ["history/", "fields/", "tables.json"].iter().any(|kept| key.starts_with(kept)))
    );
    assert_eq!(fs::read_dir(project.path("raw/a")).unwrap().count(), 0);
}

/// Runs a shell script that may mount file systems, which nobody else sees. `$0` is silversmith.
#[cfg(target_os = "linux")]
fn with_own_mounts(project: &Project, script: &str) -> String {
    let silversmith = support::command("silversmith");
    let mut shell = Command::new("unshare");
    for (name, value) in silversmith.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell.args(["--user", "--map-root-user", "--mount", "sh", "-ec", script]).arg(silversmith.get_program());
    let output = shell.current_dir(project.0.path()).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{said}");
    said
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs user namespaces"]
fn a_full_or_read_only_target_moves_nothing_to_error_and_is_survived() {
    for (options, cause) in [("size=64k", "No space left"), ("ro", "Read-only")] {
        let (project, content) = (Project::new(), lines(200_000, "a"));
        project.write("raw/big.json", &content.replace('"', "'"));
        project.write("raw/clean.json", &content);
        let script = format!(
            "mkdir silver; mount -t tmpfs -o {options} none silver
             \"$0\" sweep || echo status $?; echo silver holds [$(ls -A silver)]"
        );
        let said = with_own_mounts(&project, &script);
        assert!(said.contains("status 2") && said.contains(cause) && said.contains("silver holds []"), "{said}");
        assert!(project.tree("raw").len() == 2 && project.tree("error").is_empty() && project.tree("csv").is_empty());
        project.sweep_to_the_end();
        assert!(project.tree("silver").into_values().eq([content.clone(), content]));
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs user namespaces"]
fn a_file_system_without_extended_attributes_still_keeps_metadata() {
    let project = Project::new();
    project.write("envelope.toml", &CONFIG.replace("[datasets.all]", "[datasets.all]\nrecords = '$.data[*]'"));
    project.write("raw/k", r#"{"data":[{"id":1},{"id":2}]}"#);
    // Only the metadata says that this silver file is an envelope.
    let script = "mkdir silver; mount -t ramfs none silver; \"$0\" sweep --config envelope.toml
        rm -r csv; \"$0\" replay --from silver; echo silver holds [$(ls silver)]; cp -a silver copy";
    assert!(with_own_mounts(&project, script).contains("silver holds [k]"));
    assert_eq!(project.tree("csv")["ids/k.csv"], "id\n1\n2\n");

    // So does a copy, on a file system of either kind.
    for mount in ["mount -t ramfs none silver", "true"] {
        with_own_mounts(&project, &format!("{mount}; cp -a copy/. silver; rm -r csv; \"$0\" replay --from silver"));
        assert_eq!(project.tree("csv")["ids/k.csv"], "id\n1\n2\n");
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs strace"]
fn outputs_are_synced_before_raw_is_touched() {
    // One file is synced by itself, and many with their whole file system.
    for count in [1, 100] {
        let project = Project::new();
        (0..count).for_each(|number| project.write(&format!("raw/{number}.json"), "{'id':1}"));
        settle();
        let installed = support::services::programs().join("strace");
        let mut strace = Command::new(if installed.exists() { installed } else { "/usr/bin/strace".into() });
        strace
            .args(["-f", "-y", "-o", "trace", "-e", "trace=/^rename,linkat,fsync,syncfs"])
            .arg(support::binary("silversmith"));
        assert!(strace.arg("sweep").env_clear().current_dir(project.0.path()).output().unwrap().status.success());
        let trace = fs::read_to_string(project.path("trace")).unwrap();
        let calls: Vec<_> = trace.lines().collect();
        for number in 0..count {
            let find = |name: String| calls.iter().rposition(|call| call.contains(&name)).unwrap();
            let claimed = find(format!("/raw/{number}.json\""));
            for (root, output) in
                [("/silver", format!("/silver/{number}.json")), ("/csv", format!("/csv/ids/{number}.json.csv"))]
            {
                let between = &calls[find(format!("{output}\""))..claimed];
                let has = |call: &str, path: &str| {
                    between.iter().any(|line| line.contains(call) && line.contains(&format!("{path}>")))
                };
                assert!(has("syncfs(", root) || (has("fsync(", &output) && has("fsync(", root)), "{output}:\n{trace}");
            }
        }
    }
}
