//! Pulls that span several runs, and runs that overlap.

use std::sync::{Arc, Barrier};
use std::thread;

use extract::{Options, Status};
use serde_json::{Value, json};

use crate::project::{Project, up_to};
use crate::server::{Reply, Server};
use crate::shop::{STYLES, Style, order, orders};

/// A wait that outlasts any run.
fn come_back_later() -> Reply {
    Reply::status(429).header("Retry-After", 7200)
}

fn newest_first(count: u64) -> Vec<Value> {
    orders(count).into_iter().rev().collect()
}

fn paused_at(style: Style, request: usize) -> (Server, Project) {
    let server = Server::start(style.failing(newest_first(8), request, come_back_later()));
    let project = Project::new(&server, &format!("retries = 1\n{}", style.with_delta()));
    assert_eq!(project.pull().status, Status::Paused, "{style:?} {request}");
    assert_eq!(project.watermark(), Value::Null);
    (server, project)
}

#[test]
fn a_pull_paused_at_any_request_goes_on_with_no_gap_and_no_repeat() {
    for style in STYLES {
        let server = Server::start(style.serving(newest_first(8)));
        for at in 1..Project::new(&server, &style.with_delta()).complete().requests as usize {
            let (_server, project) = paused_at(style, at);
            project.complete();
            assert_eq!(project.records(), newest_first(8), "{style:?} {at}");
            assert_eq!(project.watermark(), "2024-05-01T10:08:00Z");
        }
    }
}

#[test]
fn an_expired_cursor_starts_the_pull_again_however_the_api_says_it() {
    let nothing = Reply::json(json!({ "data": [], "meta": { "cursor": null } }));
    for expired in [Reply::status(410), Reply::text(r#"{"error":"expired"}"#), nothing] {
        for at in [1, 2] {
            let (server, project) = paused_at(Style::Cursor, at);
            let (expired, mut is_fresh) = (expired.clone(), false);
            server.answer(move |request, _| {
                is_fresh |= request.query("cursor").is_none();
                if is_fresh { Style::Cursor.serve(&newest_first(8), request) } else { expired.clone() }
            });
            project.complete();
            let mut ids = project.ids();
            ids.dedup();
            assert_eq!(ids, up_to(8));
        }
    }
}

#[test]
fn an_outage_keeps_the_saved_place() {
    let (server, project) = paused_at(Style::Cursor, 2);
    server.answer(|_, _| Reply::status(401));
    project.fails("HTTP 401");
    server.answer(Style::Cursor.serving(newest_first(8)));
    assert_eq!((project.complete().requests, project.ids()), (1, up_to(8)));
}

#[test]
fn a_place_from_which_the_proof_fails_is_given_up() {
    let (server, project) = paused_at(Style::Cursor, 1);
    server.answer(Style::Cursor.failing(newest_first(8), 1, Reply::text("<html>")));
    project.fails("not JSON");
    server.answer(Style::Cursor.serving(newest_first(8)));
    assert_eq!(project.complete().records, 8);
}

#[test]
fn only_a_complete_pull_is_listed_with_the_files_of_all_its_runs() {
    let server = Server::start(Style::Cursor.failing(orders(7), 1, come_back_later()));
    let project = Project::new(&server, &format!("retries = 1\n{}", Style::Cursor.settings()));
    let paused = project.pull();
    assert_eq!((paused.status, project.complete_pulls("shop")), (Status::Paused, vec![]));
    let keys = [paused.files, project.complete().files].concat();
    server.answer(Style::Cursor.serving(Vec::new()));
    project.complete();

    let [empty, whole] = &project.complete_pulls("shop")[..] else { panic!("not two pulls") };
    let files: Vec<_> = whole.files.iter().map(|file| (&file.key, file.records)).collect();
    assert_eq!((files, whole.is_delta, empty.files.len()), (vec![(&keys[0], 3), (&keys[1], 4)], false, 0));
    project.configure(&Style::Cursor.with_delta());
    project.complete();
    assert!(project.complete_pulls("shop")[0].is_delta);
}

/// Pulls, but lets `meanwhile` happen once the first page is read.
fn overtaken(project: &Project, meanwhile: impl FnOnce()) -> Status {
    let barrier = Arc::new(Barrier::new(2));
    let waiting = Arc::clone(&barrier);
    let progress = Arc::new(move |_| {
        waiting.wait();
        waiting.wait();
    });
    thread::scope(|scope| {
        let slow = scope.spawn(|| project.pull_with(&Options { progress: Some(progress), ..Options::default() }));
        barrier.wait();
        meanwhile();
        barrier.wait();
        slow.join().unwrap().status
    })
}

#[test]
fn a_slow_run_puts_no_old_records_on_top_of_a_newer_runs() {
    let style = Style::Cursor;
    let server = Server::start(style.serving(orders(1)));
    let project = Project::new(&server, &style.with_delta());
    let newer = order(1, "2024-06-01T00:00:00Z");
    let status = overtaken(&project, || {
        server.answer(style.serving(vec![newer.clone()]));
        project.complete();
    });
    assert_eq!(status, Status::Superseded);
    assert_eq!((project.watermark(), project.records()), (newer["updated_at"].clone(), vec![newer]));
}

#[test]
fn a_reset_is_not_undone_by_a_run_under_way() {
    let server = Server::start(Style::Cursor.serving(orders(1)));
    let project = Project::new(&server, &Style::Cursor.with_delta());
    project.complete();
    let status = overtaken(&project, || drop(project.run(&["extract", "--reset"], 0)));
    assert_eq!((status, project.watermark()), (Status::Superseded, Value::Null));
}

#[test]
fn processes_started_together_all_succeed_and_miss_nothing() {
    let server = Server::start(Style::Cursor.serving(orders(50)));
    let project = Project::new(&server, &Style::Cursor.with_delta());
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| project.run(&["extract"], 0));
        }
    });
    assert_eq!(project.records().len() % 50, 0);
    assert_eq!(project.records()[..50], orders(50));
    assert_eq!(project.watermark(), "2024-05-01T10:50:00Z");
}

#[test]
fn state_that_is_damaged_or_from_a_newer_version_stops_the_pull() {
    let server = Server::start(Style::Cursor.serving(orders(1)));
    let project = Project::new(&server, &Style::Cursor.with_delta());
    project.complete();
    for (state, cause) in [(r#"{"format":2}"#, "upgrade it"), (r#"{"format":1,"#, "is damaged")] {
        std::fs::write(project.path("data/state/extract/shop.json"), state).unwrap();
        project.fails(cause);
    }
    project.run(&["extract", "--reset"], 0);
    assert_eq!(project.complete().records, 1);
}
