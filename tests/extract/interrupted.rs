//! A pull of parents, children and grandchildren that is failed, paused or killed at every request in turn.

use std::process::Stdio;
use std::sync::mpsc;

use extract::{Options, Status};
use serde_json::{Value, json};

use crate::children::{NOTES, order_of};
use crate::project::Project;
use crate::server::{Delivery, Reply, Request, Server};
use crate::shop::{Style, orders};

const APIS: [&str; 3] = ["shop", "notes", "files"];

/// Four orders on two pages, newest first, so that a watermark which moved too early would hide the rest. The first
/// has two pages of notes, and each first note has a file.
fn serve(request: &Request) -> Reply {
    match order_of(request) {
        None => Style::Cursor.serve(&orders(4).into_iter().rev().collect::<Vec<_>>(), request),
        Some(_) if request.url.path().ends_with("/files") => Reply::json(json!([{ "name": "a.txt" }])),
        Some(id) => Style::LinkHeader.serve(&orders(if id == 1 { 4 } else { 1 }), request),
    }
}

/// With `retries = 1` a long `Retry-After` pauses the pull.
fn project(server: &Server, retries: u8) -> Project {
    let files = "[apis.files]\nurl = 'ORIGIN/orders/{order}/notes/{note}/files'\nretries = 0\n\
        for_each = { api = 'notes', values = { order = '$._parent.order', note = '$.id' }, where = '$.id == 1' }";
    let (parent, child) = (Style::Cursor.with_delta(), Style::LinkHeader.with_delta());
    let settings = format!("retries = 0\n{parent}\n{NOTES}\n{child}\n{files}");
    Project::new(server, &settings.replace("retries = 0", &format!("retries = {retries}")))
}

fn contents(project: &Project) -> [Vec<String>; 3] {
    APIS.map(|api| project.lines_of(api))
}

/// What an undisturbed pull writes, and its number of requests.
fn undisturbed(server: &Server) -> ([Vec<String>; 3], usize) {
    let project = project(server, 0);
    project.complete();
    assert_eq!(contents(&project).map(|lines| lines.len()), [4, 7, 4]);
    (contents(&project), server.requests().len())
}

#[test]
fn after_a_failure_at_any_request_a_rerun_has_every_record_once() {
    let server = Server::start(|request, _| serve(request));
    let (expected, requests) = undisturbed(&server);
    let faults = [
        (Reply::status(500), 0),
        (Reply::status(401), 0),
        (Reply::text("<html>"), 0),
        (Reply::text(r#"{"error":"busy"}"#), 0),
        (Reply::text("").delivered(Delivery::HangUp), 0),
        (Reply::status(429).header("Retry-After", 7200), 1),
    ];
    for (kind, (fault, retries)) in faults.into_iter().enumerate() {
        for at in 0..requests {
            let (project, fault) = (project(&server, retries), fault.clone());
            server.answer(move |request, number| if number == at { fault.clone() } else { serve(request) });
            let first = project.pull_all(&Options::default());
            assert!(first.iter().all(|api| api.status != Status::Complete), "{kind} at {at}: {first:?}");
            assert_eq!(project.watermark(), Value::Null, "{kind} at {at}");

            project.complete();
            assert_eq!(contents(&project), expected, "{kind} at {at}");
            assert!(server.requests().len() <= requests + 2, "{kind} at {at}: it did not resume");
            assert_eq!(project.watermark(), "2024-05-01T10:04:00Z");
        }
    }
}

#[test]
fn after_a_passing_404_at_any_request_a_rerun_has_every_record_once() {
    let server = Server::start(|request, _| serve(request));
    let (expected, requests) = undisturbed(&server);
    for at in 0..requests {
        let project = project(&server, 0);
        server.answer(move |request, number| if number == at { Reply::status(404) } else { serve(request) });
        project.pull();
        project.complete();
        assert_eq!(contents(&project), expected, "at {at}");
    }
}

#[test]
fn after_a_kill_at_any_request_a_rerun_has_every_record_once() {
    let server = Server::start(|request, _| serve(request));
    let (expected, requests) = undisturbed(&server);
    // The killed run is either the pull's first, or one that goes on after a pause at the second request.
    for (is_resumed, at) in (0..requests).map(|at| (false, at)).chain((0..3).map(|at| (true, at))) {
        let project = project(&server, 1);
        if is_resumed {
            let pause = Reply::status(429).header("Retry-After", 7200);
            server.answer(move |request, number| if number == 1 { pause.clone() } else { serve(request) });
            assert_eq!(project.pull().status, Status::Paused);
        }
        let (reached, wait) = mpsc::channel();
        server.answer(move |request, number| match number == at {
            true => reached.send(()).map(|()| Reply::text("").delivered(Delivery::Stall)).unwrap(),
            false => serve(request),
        });
        let mut process = project.command(&["extract"]).stdout(Stdio::null()).spawn().unwrap();
        wait.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
        process.kill().and_then(|()| process.wait()).unwrap();

        project.run(&["extract"], 0);
        assert_eq!(contents(&project), expected, "at {at}, resumed: {is_resumed}");
    }
}
