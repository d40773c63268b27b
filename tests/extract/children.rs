//! `for_each`: an API that is asked once for each record of another.

use std::time::{Duration, Instant};

use extract::{Options, Pulled, Status};
use serde_json::{Value, json};

use crate::project::Project;
use crate::server::{Delivery, Reply, Request, Server};
use crate::shop::{Style, order, orders};

pub const NOTES: &str = "[apis.notes]\nurl = 'ORIGIN/orders/{order}/notes'\nretries = 0\n\
                         for_each = { api = 'shop', values = { order = '$.id' } }";

/// The id in `/orders/ID/…`.
pub fn order_of(request: &Request) -> Option<u64> {
    request.url.path().strip_prefix("/orders/")?.split('/').next()?.parse().ok()
}

/// Lists the orders, and answers for one order's notes with `notes`.
fn shop(
    list: Vec<Value>,
    notes: impl Fn(u64, &Request) -> Reply + Send,
) -> impl FnMut(&Request, usize) -> Reply + Send {
    move |request, _| order_of(request).map_or_else(|| Style::Cursor.serve(&list, request), |id| notes(id, request))
}

fn one_note(order: u64, _: &Request) -> Reply {
    Reply::json(json!([{ "n": order }]))
}

fn notes_of(orders: impl IntoIterator<Item = u64>) -> Vec<String> {
    orders.into_iter().map(|id| format!(r#"{{"n":{id},"_parent":{{"order":{id}}}}}"#)).collect()
}

fn family(server: &Server) -> Project {
    Project::new(server, &format!("{}\n{NOTES}", Style::Cursor.with_delta()))
}

#[track_caller]
fn pull(project: &Project, status: Status) -> Vec<Pulled> {
    let pulled = project.pull_all(&Options::default());
    assert!(pulled.iter().all(|api| api.status == status), "{pulled:?}");
    pulled
}

#[test]
fn children_are_fetched_for_the_parents_that_a_delta_lists_and_written_once() {
    let server = Server::start(shop(orders(7), one_note));
    let project = family(&server);
    assert!(project.run(&["check"], 0).contains("3 records for the first 3 parents"));
    assert_eq!(pull(&project, Status::Complete)[1].parents, 7);
    assert_eq!(pull(&project, Status::Complete)[1].records, 0);
    assert_eq!(project.lines_of("notes"), notes_of(1..=7));

    // A note that came in the watermark's own second, without a change to its order.
    let late = |id, _: &_| Reply::json(if id == 7 { json!([{ "n": 7 }, { "n": 70 }]) } else { json!([{ "n": id }]) });
    server.answer(shop([orders(7), vec![order(8, "2024-05-01T11:00:00Z")]].concat(), late));
    // Naming the child pulls its parent too.
    assert!(project.run(&["extract", "notes"], 0).contains("notes: 2 records"));
    assert_eq!(server.requests().iter().filter_map(order_of).count(), 2);
}

#[test]
fn values_are_escaped_for_their_place() {
    let name = "a/b c?#&={id}%2F\"é";
    let server = Server::start(move |_, number| match number {
        0 => Reply::text(format!(
            r#"[{{"name":{},"id":12345678901234567890123}},{{"name":"..","id":1}},{{}}]"#,
            json!(name)
        )),
        _ => Reply::text(r#"["x"]"#),
    });
    let child = "[apis.c]\nurl = 'ORIGIN/c/{name}/x?in={name}'\nparams = { q = 'is:{name}' }\nheaders.X-Id = '#{id}'\n\
                 body = { query = '{ a { b } }', id = '{id}', text = '<{name}>' }\n\
                 for_each = { api = 'shop', values = { name = '$.name', id = '$.id' } }";
    let project = Project::new(&server, child);
    let child = pull(&project, Status::Complete).remove(1);
    assert_eq!((child.parents, child.skipped, child.warnings.len()), (1, 2, 2));

    let request = &server.requests()[1];
    assert_eq!(request.url.path(), "/c/a%2Fb%20c%3F%23%26%3D%7Bid%7D%252F%22%C3%A9/x");
    assert_eq!((request.query("in").unwrap(), request.query("q").unwrap()), (name.to_owned(), format!("is:{name}")));
    assert_eq!(request.header("x-id"), "#12345678901234567890123");
    let text = json!(format!("<{name}>"));
    assert_eq!(request.body, format!(r#"{{"query":"{{ a {{ b }} }}","id":12345678901234567890123,"text":{text}}}"#));
    assert!(project.lines_of("c")[0].starts_with(r#"{"value":"x","_parent":{"name":"#));
}

#[test]
fn a_grandchild_gets_values_from_further_up_and_everyone_the_parents_credentials() {
    let server = Server::start(|request, _| match request.url.path() {
        _ if request.header("authorization").is_empty() || request.header("x-version") != "2" => Reply::status(401),
        "/v1/orders" => Reply::text(r#"[{"id":1},{"id":1}]"#),
        "/orders/1/notes" => Reply::text(r#"[{"n":5,"files":true},{"n":6,"files":false}]"#),
        "/orders/1/notes/5" => Reply::text(r#"{"size":3,"total":9}"#),
        _ => Reply::status(500),
    });
    let grandchild = "[apis.files]\nurl = 'ORIGIN/orders/{order}/notes/{n}'\nrecords = '$'\n\
        for_each = { api = 'notes', values = { order = '$._parent.order', n = '$.n' }, where = '$.files == true' }";
    let signed = "auth.bearer = { env = 'SHOP_SECRET' }\nheaders.X-Version = '2'";
    let project = Project::new(&server, &format!("{signed}\n{NOTES}\n{grandchild}"));
    project.run(&["extract"], 0);
    assert_eq!(project.lines_of("files"), [r#"{"size":3,"total":9,"_parent":{"order":1,"n":5}}"#]);
    assert_eq!(server.requests().len(), 3, "two parents with equal values are asked for once");
    assert_eq!(project.complete_pulls("files")[0].files[0].records, 1);
}

#[test]
fn children_run_side_by_side_within_one_rate_limit() {
    // No answer ever comes, so one after the other only the first would have been asked.
    let server = Server::start(shop(orders(3), |_, _| Reply::text("").delivered(Delivery::Stall)));
    let deadline = Some(Instant::now() + Duration::from_secs(3));
    let pulled = family(&server).pull_all(&Options { deadline, ..Options::default() });
    assert_eq!((pulled[1].status, server.requests().len()), (Status::Paused, 4));

    server.answer(shop(orders(3), one_note));
    let project = Project::new(&server, &format!("requests_per_second = 5\n{}\n{NOTES}", Style::Cursor.settings()));
    let began = Instant::now();
    pull(&project, Status::Complete);
    assert!(server.requests()[3].arrived - began >= Duration::from_millis(600));
}

#[test]
fn a_child_keeps_a_watermark_for_each_parent() {
    let history = |last: u64| {
        shop(orders(2), move |id, request| Style::LinkHeader.serve(&orders(if id == 1 { 2 } else { last }), request))
    };
    let server = Server::start(history(5));
    let settings = format!("{}\n{NOTES}\n{}", Style::Cursor.settings(), Style::LinkHeader.with_delta());
    let project = Project::new(&server, &settings);
    assert_eq!(pull(&project, Status::Complete)[1].records, 7);
    server.answer(history(6));
    assert_eq!(pull(&project, Status::Complete)[1].records, 1);
    let mut asked: Vec<_> = server.requests().iter().filter_map(|it| order_of(it).zip(it.query("since"))).collect();
    asked.sort();
    assert_eq!(asked, [(1, "2024-05-01T10:01:59Z".to_owned()), (2, "2024-05-01T10:04:59Z".to_owned())]);
    assert!(project.run(&["extract", "--show"], 0).contains("notes: for each of shop, 2 watermarks"));
}

#[test]
fn a_child_that_is_new_or_reset_gets_every_parent_and_nothing_else_is_written_twice() {
    let server = Server::start(shop(orders(4), one_note));
    let project = family(&server);
    pull(&project, Status::Complete);
    project.configure(&format!("{}\n{NOTES}\n{}", Style::Cursor.with_delta(), NOTES.replace("notes", "tags")));
    let records = |pulled: Vec<Pulled>| pulled.iter().map(|api| api.records).collect::<Vec<_>>();
    assert_eq!(records(pull(&project, Status::Complete)), [0, 0, 4]);
    project.run(&["extract", "notes", "--reset"], 0);
    assert_eq!(records(pull(&project, Status::Complete)), [0, 4, 0]);
    assert_eq!(records(pull(&project, Status::Complete)), [0, 0, 0]);
}

#[test]
fn a_parent_that_is_gone_is_named_and_asked_for_once_more() {
    let without = |gone: &'static [u64]| {
        shop(orders(5), move |id, request| match gone.contains(&id) {
            true => Reply::status(if id == 2 { 404 } else { 410 }),
            false => one_note(id, request),
        })
    };
    let server = Server::start(without(&[2, 3]));
    let project = family(&server);
    let output = project.run(&["extract"], 0);
    assert!(output.contains("2 parents gone") && output.contains(r#"{"order":2}"#), "{output}");
    assert_eq!(project.lines_of("notes"), notes_of([1, 4, 5]));
    server.answer(without(&[3]));
    assert_eq!(pull(&project, Status::Complete)[1].gone_parents, [json!({ "order": 3 })]);
    assert_eq!(pull(&project, Status::Complete)[1].gone, 0);
    assert_eq!(project.lines_of("notes"), notes_of([1, 2, 4, 5]));

    server.answer(without(&[1, 2, 3, 4, 5]));
    assert!(family(&server).run(&["extract"], 2).contains("all 5 parents seem to be gone: is `url` right"));
}

#[test]
fn a_parent_that_fails_holds_the_watermark_back_and_stops_no_other() {
    let refusing = |list| shop(list, |id, request| if id == 2 { Reply::status(403) } else { one_note(id, request) });
    let server = Server::start(refusing(orders(5)));
    let project = family(&server);
    let pulled = pull(&project, Status::Failed);
    assert!(pulled[1].error.as_ref().unwrap().contains(r#"/notes for {"order":2}, page 1: HTTP 403"#), "{pulled:?}");
    assert_eq!((project.lines_of("notes"), project.watermark()), (notes_of([1, 3, 4, 5]), Value::Null));
    assert_eq!(project.complete_pulls("notes"), []);

    // Two runs try only that parent. The third starts a new pull, so that newer orders still arrive.
    server.answer(refusing(orders(6)));
    let requests = [(); 3].map(|()| pull(&project, Status::Failed).iter().map(|api| api.requests).sum::<u64>());
    assert_eq!(requests, [1, 1, 8]);
    server.answer(shop(orders(6), one_note));
    pull(&project, Status::Complete);
    assert_eq!((server.requests().len(), project.watermark()), (1, json!("2024-05-01T10:06:00Z")));
}

#[test]
fn mistakes_are_explained() {
    let server = Server::start(shop(orders(2), |_, _| Reply::text(r#"[{"_parent":1}]"#)));
    for (right, wrong, message) in [
        ("retries = 0", "body.a = '{ordr}'", "{ordr} is not among `for_each.values`"),
        ("retries = 0", "delta = { field = '$.at', param = 'f', template = '{ordr} {}' }", "{ordr} is not among"),
        ("{order}", "{id}", "{id} is not among `for_each.values`"),
        ("{order}", "1", "every parent would get the same request"),
        ("$.id", "$.ids[*]", "names one value"),
        ("$.id", "$.typo", "is `for_each.values` a typo?"),
        ("", "", "already has a member \"_parent\""),
    ] {
        let project = Project::new(&server, &format!("{}\n{}", Style::Cursor.settings(), NOTES.replace(right, wrong)));
        let output = project.run(&["extract"], 2);
        assert!(output.contains(message), "{output}");
    }
}

#[test]
fn a_delta_template_takes_placeholders_and_doubled_braces_are_text() {
    let server = Server::start(shop(orders(1), |_, _| Reply::text(r#"[{"at":"2024-01-01T00:00:00Z"}]"#)));
    let child = "params = { f = 'order eq {order}', fields = 'by{to{{name}}}' }\n\
                 delta = { field = '$.at', param = 'f', template = 'order eq {order} and at gt {}' }";
    let project = Project::new(&server, &format!("{}\n{NOTES}\n{child}", Style::Cursor.settings()));
    pull(&project, Status::Complete);
    pull(&project, Status::Complete);
    let request = server.requests().pop().unwrap();
    assert_eq!(request.query("f").unwrap(), "order eq 1 and at gt 2023-12-31T23:59:59Z");
    assert_eq!(request.query("fields").unwrap(), "by{to{name}}");
}

#[test]
fn a_childs_delta_field_and_condition_do_not_miss_in_silence() {
    let server = Server::start(shop(orders(2), one_note));
    let project = |child: String| Project::new(&server, &format!("{}\n{child}", Style::Cursor.settings()));
    let output = project(format!("{NOTES}\ndelta = {{ field = '$.typo', param = 'since' }}")).run(&["extract"], 2);
    assert!(output.contains("is `delta.field` a typo?"), "{output}");
    let output = project(NOTES.replace("api = ", "where = '$.typo > 0', api = ")).run(&["extract"], 0);
    assert!(output.contains("2 parents left out by `for_each.where`"), "{output}");
}

#[test]
fn throttling_is_waited_out_for_as_long_as_any_request_gets_through() {
    let settings = format!("{}\n{}", Style::Cursor.settings(), NOTES.replace("retries = 0", "retries = 2"));
    // Only two requests in any 200 ms are answered. If all came back together, most would use up their retries.
    let (mut answer, mut answered) = (shop(orders(9), one_note), Vec::<Instant>::new());
    let server = Server::start(move |request, number| {
        answered.retain(|moment| moment.elapsed() < Duration::from_millis(200));
        if order_of(request).is_some() && answered.len() >= 2 {
            return Reply::status(429);
        }
        answered.extend(order_of(request).map(|_| Instant::now()));
        answer(request, number)
    });
    let project = Project::new(&server, &settings);
    pull(&project, Status::Complete);
    assert_eq!(project.lines_of("notes"), notes_of(1..=9));

    server.answer(shop(orders(3), |_, _| Reply::status(429)));
    assert!(pull(&project, Status::Failed)[1].error.as_ref().unwrap().contains("HTTP 429"));
}

#[test]
fn an_empty_string_fills_no_query() {
    let server = Server::start(|request, _| match request.url.path() {
        "/c" => Reply::text(r#"[{"n":1}]"#),
        _ => Reply::text(r#"[{"name":""},{"name":"a"}]"#),
    });
    for place in ["url = 'ORIGIN/c?p={name}'", "url = 'ORIGIN/c'\nparams.p = '{name}'"] {
        let child = format!("[apis.c]\n{place}\nfor_each = {{ api = 'shop', values.name = '$.name' }}");
        let child = pull(&Project::new(&server, &child), Status::Complete).remove(1);
        assert_eq!((child.parents, child.skipped, child.warnings.len()), (1, 1, 1), "{place}");
    }
}

#[test]
fn a_placeholder_in_a_path_needs_for_each_and_other_braces_are_text() {
    let server = Server::start(|_, _| Reply::text(r#"[{"n":1}]"#));
    let extract =
        |url: &str, status| Project::new(&server, &format!("[apis.c]\nurl = '{url}'")).run(&["extract"], status);
    assert!(extract("ORIGIN/orders/{id}/notes", 2).contains("{id}, but no `for_each` fills it"));
    extract("ORIGIN/teams/{ab12-cd34}?fields=from{name}", 0);
}
