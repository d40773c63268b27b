//! OAuth2 refresh tokens, against a server that takes each one once and revokes them all if it sees one twice.

use std::thread;

use serde_json::json;
use url::form_urlencoded::parse;

use crate::project::{Project, SECRET, files, printed};
use crate::server::{Reply, Request, Server};

const REFRESH: &str = "auth.oauth2 = { token_url = 'ORIGIN/token', client_id = 'app', \
                       refresh_token = { env = 'SHOP_SECRET' } }";

fn rotating(expires_in: u64) -> Server {
    let (mut issued, mut valid) = (0, Some(SECRET.to_owned()));
    Server::start(move |request, _| {
        if request.url.path() != "/token" {
            let is_signed = valid.is_some() && request.header("authorization").starts_with("Bearer s3cret-access");
            return if is_signed { Reply::text(r#"[{"id":1}]"#) } else { Reply::status(401) };
        }
        assert_eq!(field(request, "grant_type").unwrap(), "refresh_token");
        assert_eq!(field(request, "client_id").unwrap(), "app");
        issued += 1;
        valid = (field(request, "refresh_token") == valid).then(|| format!("s3cret-refresh-{issued}"));
        match &valid {
            Some(refresh) => Reply::json(json!({
                "access_token": format!("s3cret-access-{issued}"), "refresh_token": refresh, "expires_in": expires_in,
            })),
            None => Reply { status: 400, ..Reply::json(json!({ "error": "invalid_grant" })) },
        }
    })
}

fn field(request: &Request, name: &str) -> Option<String> {
    parse(request.body.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

fn grants(server: &Server) -> usize {
    server.requests().iter().filter(|request| request.url.path() == "/token").count()
}

#[test]
fn a_rotated_token_outlives_checks_dry_runs_and_resets_and_is_not_stored_readable() {
    let server = rotating(0);
    let project = Project::new(&server, REFRESH);
    let mut seen = String::new();
    for arguments in [&["check"][..], &["extract", "--dry-run"], &["extract"], &["extract", "--reset"], &["extract"]] {
        seen += &project.run(&[arguments, &["--verbose"]].concat(), 0);
    }
    assert_eq!((grants(&server), project.ids()), (4, vec![1, 1]));
    seen.extend(files(project.path("data/state")).iter().map(|file| std::fs::read_to_string(file).unwrap()));
    assert!(!seen.contains("s3cret") && !seen.contains("czNjcmV0"), "{seen}");

    // A newly configured token is used, and not the one that descends from the old.
    printed(&project.command(&["extract"]).env("SHOP_SECRET", "other").output().unwrap(), 2);
    assert_eq!(field(server.requests().last().unwrap(), "refresh_token").unwrap(), "other");
}

#[test]
fn overlapping_runs_and_apis_never_spend_a_token_twice() {
    for (expires_in, most_grants) in [(3600, 1), (0, 8)] {
        let server = rotating(expires_in);
        let project = Project::new(&server, &format!("{REFRESH}\n[apis.stock]\nurl = 'ORIGIN/stock'\n{REFRESH}"));
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| project.run(&["extract"], 0));
            }
        });
        assert!((1..=most_grants).contains(&grants(&server)));
        project.run(&["extract"], 0);
    }
}

#[test]
fn no_token_is_spent_if_the_next_could_not_be_stored() {
    let server = rotating(0);
    let project = Project::new(&server, REFRESH);
    std::fs::create_dir_all(project.path("data/state/extract")).unwrap();
    std::fs::write(project.path("data/state/extract/tokens"), "in the way").unwrap();
    project.run(&["extract"], 2);
    assert_eq!(grants(&server), 0);
}

#[test]
fn a_lock_that_a_dead_run_left_is_taken_over() {
    let server = rotating(0);
    let project = Project::new(&server, REFRESH);
    project.run(&["extract"], 0);
    let file = &files(project.path("data/state/extract/tokens"))[0];
    let unlocked = std::fs::read_to_string(file).unwrap();
    assert!(unlocked.contains(r#""is_locked": false"#));
    std::fs::write(file, unlocked.replace(r#""is_locked": false"#, r#""is_locked": true"#)).unwrap();
    project.run(&["extract"], 0);
    assert_eq!(grants(&server), 2);
}

#[test]
fn the_first_refusal_is_kept_when_the_second_attempt_fails_too() {
    let server = Server::start(|_, number| {
        let (status, error) = [(400, "invalid_scope"), (401, "invalid_client")][number];
        Reply { status, ..Reply::json(json!({ "error": error })) }
    });
    let output = Project::new(&server, &REFRESH.replace("refresh_token", "client_secret")).run(&["extract"], 2);
    assert!(output.contains("invalid_scope; then, with the client in the form: HTTP 401"), "{output}");
}
