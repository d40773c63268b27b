//! The manual's recipes, as they are written, each against a mock of what its API documents.

use std::fs;

use serde_json::{Value, json};

use crate::project::{Project, printed};
use crate::server::{Reply, Request, Server};

const PAGE: usize = 2;
/// 2024-05-01T10:00:00Z.
const MAY: u64 = 1_714_557_600;

/// Pulls on two days, and gives the project. The mock is told whether it is the second day.
fn two_days(heading: &str, mock: fn(&Request, bool) -> Reply) -> Project {
    let manual = fs::read_to_string(support::repository().join("docs/reference/api-recipes.md")).unwrap();
    let recipe = manual.split_once(&format!("## {heading}\n\n```toml\n")).unwrap().1.split_once("```").unwrap().0;
    let host = recipe.split_once("https://").unwrap().1.split_once('/').unwrap().0;
    let server = Server::start(|_, _| Reply::status(500));
    let project = Project::new(&server, "");
    fs::write(project.path("silversmith.toml"), recipe.replace(&format!("https://{host}"), &server.origin)).unwrap();

    let variable = recipe.split_once("env = \"").unwrap().1.split_once('"').unwrap().0;
    for is_later in [false, true] {
        server.answer(move |request, _| {
            match [request.header("authorization"), request.header("x-shopify-access-token")] {
                ["Bearer t0ken", _] | [_, "t0ken"] => mock(request, is_later),
                _ => Reply::status(401),
            }
        });
        let output = printed(&project.command(&["extract"]).env(variable, "t0ken").output().unwrap(), 0);
        assert!(!output.contains("warning"), "{output}");
    }
    project
}

/// One member of each record in raw, sorted.
fn pulled(project: &Project, api: &str, member: &str) -> Vec<String> {
    let text = |line: &String| serde_json::from_str::<Value>(line).unwrap()[member].as_str().unwrap().to_owned();
    let mut texts: Vec<String> = project.lines_of(api).iter().map(text).collect();
    texts.sort();
    texts
}

/// Three records, of which the first is closed. On the second day another is closed, and a fourth is added.
fn tickets(is_later: bool, since: Option<&str>, with_closed: bool) -> Vec<Value> {
    let mut list = vec![("1 closed", "01T10"), ("2 open", "01T11"), ("3 open", "01T12")];
    if is_later {
        list[1] = ("2 closed", "02T10");
        list.push(("4 open", "02T11"));
    }
    let list = list.into_iter().rev().map(|(text, time)| (text, format!("2024-05-{time}:00:00Z")));
    list.filter(|(text, time)| (with_closed || text.ends_with("open")) && since.is_none_or(|since| **time >= *since))
        .map(|(text, time)| json!({ "text": text, "updated_at": time, "Modified": time }))
        .collect()
}

const ALL_TICKETS: [&str; 5] = ["1 closed", "2 closed", "2 open", "3 open", "4 open"];

/// The page that starts at `start`, and where the next does.
fn page(list: &[Value], start: usize) -> (Vec<Value>, Option<usize>) {
    (list.iter().skip(start).take(PAGE).cloned().collect(), Some(start + PAGE).filter(|end| *end < list.len()))
}

fn with_link(reply: Reply, next: Option<String>) -> Reply {
    next.into_iter().fold(reply, |reply, next| reply.header("Link", format!("<{next}>; rel=\"next\"")))
}

#[test]
fn github_gives_closed_issues_and_edited_comments() {
    let project = two_days("GitHub", |request, is_later| {
        let with_closed = request.url.path().ends_with("/comments") || request.query("state").as_deref() == Some("all");
        let list = tickets(is_later, request.query("since").as_deref(), with_closed);
        let (records, next) = page(&list, (request.number("page").unwrap_or(1) - 1) * PAGE);
        let query = request.url.query().unwrap().split("&page=").next().unwrap();
        with_link(Reply::json(records.into()), next.map(|next| format!("?{query}&page={}", next / PAGE + 1)))
    });
    assert_eq!(pulled(&project, "issues", "text"), ALL_TICKETS);
    assert_eq!(pulled(&project, "comments", "text"), ALL_TICKETS);
}

#[test]
fn shopify_gives_closed_orders() {
    let project = two_days("Shopify", |request, is_later| {
        // `page_info` carries the first request's filters, and may not be sent with any of them.
        let filters = json!([request.query("updated_at_min"), request.query("status"), 0]);
        let (since, status, start): (Option<String>, Option<String>, usize) = match request.query("page_info") {
            Some(_) if filters != json!([null, null, 0]) => return Reply::status(400),
            Some(info) => serde_json::from_str(&info).unwrap(),
            None => serde_json::from_value(filters).unwrap(),
        };
        let (orders, next) = page(&tickets(is_later, since.as_deref(), status.as_deref() == Some("any")), start);
        let next = next.map(|next| format!("?limit=250&page_info={}", json!([since, status, next])));
        with_link(Reply::json(json!({ "orders": orders })), next)
    });
    assert_eq!(pulled(&project, "orders", "text"), ALL_TICKETS);
}

#[test]
fn stripe_gives_the_refund_of_an_old_charge() {
    let project = two_days("Stripe", |request, is_later| {
        let mut list = vec![("3 paid", MAY + 200), ("2 paid", MAY + 100), ("1 paid", MAY)];
        match (is_later, request.url.path()) {
            (true, "/v1/events") => list.insert(0, ("1 refunded", MAY + 86_400)),
            (true, _) => list[2].0 = "1 refunded",
            _ => {}
        }
        list.retain(|(_, created)| *created >= request.number("created[gte]").unwrap_or(0) as u64);
        let list: Vec<Value> = list.iter().map(|(id, created)| json!({ "id": id, "created": created })).collect();
        let after = request.query("starting_after").and_then(|id| list.iter().position(|record| record["id"] == id));
        let (data, next) = page(&list, after.map_or(0, |after| after + 1));
        Reply::json(json!({ "object": "list", "url": request.url.path(), "has_more": next.is_some(), "data": data }))
    });
    assert_eq!(pulled(&project, "events", "id"), ["1 paid", "1 refunded", "2 paid", "3 paid"]);
    assert_eq!(pulled(&project, "charges", "id"), ["1 paid", "1 refunded", "2 paid", "2 paid", "3 paid", "3 paid"]);
}

#[test]
fn slack_gives_private_channels_recent_edits_and_replies() {
    let project = two_days("Slack", |request, is_later| {
        let message = |text: &str, hour: u64, replies: u64| {
            let mut message = json!({ "text": text, "ts": format!("{}.000100", MAY + 3600 * hour) });
            if replies > 0 {
                message["reply_count"] = replies.into();
            }
            message
        };
        let thread = message("thread", 1, 1 + u64::from(is_later));
        let (name, mut list) = match (request.url.path(), request.query("channel").as_deref()) {
            ("/api/conversations.list", _) => {
                let count =
                    if request.query("types").is_some_and(|types| types.contains("private_channel")) { 3 } else { 2 };
                let channel = |id: &&str| json!({ "id": id, "is_member": *id != "other" });
                ("channels", ["general", "other", "private"].iter().take(count).map(channel).collect())
            }
            (_, Some("other")) => return Reply::json(json!({ "ok": false, "error": "not_in_channel" })),
            ("/api/conversations.history", Some("private")) => ("messages", vec![message("secret", 0, 0)]),
            ("/api/conversations.history", _) => (
                "messages",
                vec![message("last", 2, 0), thread, message(if is_later { "edited" } else { "first" }, 0, 0)],
            ),
            _ => {
                assert_eq!(request.query("ts").unwrap(), thread["ts"]);
                let late = is_later.then(|| message("late reply", 30, 0));
                ("messages", [thread, message("reply", 3, 0)].into_iter().chain(late).collect())
            }
        };
        let oldest = request.query("oldest").unwrap_or_default();
        list.retain(|record| record["ts"].as_str().is_none_or(|ts| *ts > *oldest));
        let (records, next) = page(&list, request.number("cursor").unwrap_or(0));
        let mut body = json!({ "ok": true, name: records, "has_more": next.is_some() });
        if let Some(next) = next {
            body["response_metadata"] = json!({ "next_cursor": next.to_string() });
        }
        Reply::json(body)
    });
    assert_eq!(pulled(&project, "messages", "text"), ["edited", "first", "last", "secret", "thread", "thread"]);
    assert_eq!(pulled(&project, "replies", "text"), ["late reply", "reply", "reply", "thread", "thread"]);
}

#[test]
fn odata_follows_next_links_with_its_filter() {
    let project = two_days("OData 4", |request, is_later| {
        let filter = request.query("$filter");
        let since = filter.as_ref().map(|filter| filter.strip_prefix("Modified gt ").unwrap());
        let (records, next) = page(&tickets(is_later, since, true), request.number("$skiptoken").unwrap_or(0));
        let mut body = json!({ "@odata.context": "$metadata#Accounts", "value": records });
        if let Some(next) = next {
            body["@odata.nextLink"] = format!("?{}&$skiptoken={next}", request.url.query().unwrap_or_default()).into();
        }
        Reply::json(body)
    });
    assert_eq!(pulled(&project, "accounts", "text"), ALL_TICKETS);
}
