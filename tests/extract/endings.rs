//! The ways in which a list may end, and the error pages and loops that resemble them.

use serde_json::json;

use crate::project::{Project, up_to};
use crate::server::{Delivery, Reply, Server};

const CURSOR: &str = "records = '$.items[*]'\npaging = { cursor = '$.next', param = 'c' }";

/// One record, and then this page.
fn ending_with(last: &'static str) -> Server {
    Server::start(move |request, _| match request.query("c") {
        None => Reply::text(r#"{"items":[{"id":1}],"next":"a"}"#),
        Some(_) => Reply::text(last),
    })
}

#[test]
fn a_list_may_end_null_absent_or_with_its_cursor_again() {
    for last in [
        r#"{"items":null,"next":null}"#,
        r#"{"items":null,"message":"OK","shop":"ours"}"#,
        "{}",
        r#"{"ok":true,"next":null,"meta":{"total":1,"per_page":50},"errors":[]}"#,
        r#"{"items":[],"next":"a"}"#,
        r#"{"next":"a"}"#,
        r#"{"items":[],"code":404,"message":"No more","errcode":0,"error_message":""}"#,
    ] {
        assert_eq!(Project::new(&ending_with(last), CURSOR).complete().records, 1, "{last}");
    }
}

#[test]
fn an_error_page_or_a_sign_of_more_is_no_end() {
    for (last, cause) in [
        (r#"{"ok":false}"#, "reports an error"),
        (r#"{"items":[],"errors":[{"message":"timeout"}]}"#, "(timeout)"),
        (r#"{"items":[{"id":2}],"incomplete_results":true}"#, "incomplete_results"),
        (r#"{"items":null,"code":500}"#, "no array"),
        (r#"{"meta":{"message":"Try later"}}"#, "no array"),
        (r#"{"results":[{"id":2}]}"#, "no array"),
        (r#"{"cursor":{"batch":[{"id":2}]}}"#, "no array"),
        (r#"{"items":[],"status":"OVER_LIMIT","error_message":"Quota exceeded"}"#, "(Quota exceeded)"),
        (r#"{"items":[],"code":500,"message":"Busy"}"#, "(Busy)"),
        (r#"{"items":[],"status":"FAILED"}"#, "reports an error"),
        (r#"{"items":{}}"#, "no array"),
        ("null", "no array"),
        (r#"{"items":[{"id":2}],"has_more":true}"#, "has_more"),
        (r#"{"items":[],"next":"a","hasMore":true}"#, "hasMore"),
        (r#"{"items":[{"id":2}],"isLast":false}"#, "isLast"),
        (r#"{"items":[{"id":2}],"next_page":"/3"}"#, "next_page"),
        (r#"{"items":[],"links":[{"rel":"next","href":"/3"}]}"#, "\"links\" says"),
        (r#"{"items":[{"id":2}],"total":3}"#, "a total of 3 records, but the list ended after 2"),
        (r#"{"items":[],"additional_data":{"pagination":{"more_items_in_collection":true}}}"#, "more_items"),
        (r#"{"items":[],"truncated":true}"#, "truncated"),
        (r#"{"items":[],"numFound":3}"#, "numFound"),
        (r#"{"items":[{"id":2}],"LastEvaluatedKey":{"id":{"N":"2"}}}"#, "LastEvaluatedKey"),
        (r#"{"items":[{"id":2}],"errorMessages":["Busy"]}"#, "(Busy)"),
        (r#"{"total":3}"#, "a total of 3 records"),
        (r#"{"items":[{"id":2}],"total_pages":3}"#, "a total of 3 pages"),
    ] {
        Project::new(&ending_with(last), CURSOR).fails(cause);
    }
}

#[test]
fn settings_say_what_an_api_means_differently() {
    let server = ending_with(r#"{"shop":"ours","total":99,"errors":["a note"]}"#);
    let ignoring = format!("{CURSOR}\nignore_signs = ['total', 'errors']");
    Project::new(&server, &ignoring).fails("set `records_optional = true`");
    assert_eq!(Project::new(&server, &format!("{ignoring}\nrecords_optional = true")).complete().records, 1);
    let server = ending_with(r#"{"shop":"ours","error":"down"}"#);
    Project::new(&server, &format!("{CURSOR}\nrecords_optional = true")).fails("(down)");
}

#[test]
fn a_total_on_the_first_page_alone_holds_to_the_last() {
    let server = Server::start(|_, number| {
        Reply::text([r#"{"items":[{"id":1}],"total":2}"#, r#"{"items":[],"total":0}"#][number % 2])
    });
    Project::new(&server, "records = '$.items'\npaging = { offset = 'o', recheck = false }").fails("a total of 2");
}

#[test]
fn a_total_is_not_undone_by_another_number() {
    for (first, last) in [(r#""total":9"#, r#""count":1"#), (r#""count":1"#, r#""total":9"#)] {
        let server = Server::start(move |request, _| match request.query("c") {
            None => Reply::text(format!(r#"{{"items":[{{"id":1}}],"next":"a",{first}}}"#)),
            Some(_) => Reply::text(format!(r#"{{"items":[{{"id":2}}],{last}}}"#)),
        });
        Project::new(&server, CURSOR).fails("a total of 9 records");
    }
    let server = Server::start(|request, _| match request.number("n") {
        Some(1) => Reply::text(r#"{"items":[{"id":1}],"total":9}"#),
        _ => Reply::text(r#"{"items":[],"total":0}"#),
    });
    let settings = "records = '$.items'\ntotal = '$.total'\npaging = { page = 'n', first = 1 }";
    Project::new(&server, settings).fails("a total of 9 records");
}

/// The server keeps the position, and moves it on even if its answer to request number `lost` never arrives.
fn scroll(lost: usize) -> Server {
    let mut position = 0;
    Server::start(move |request, number| {
        position = if request.query("c").is_some() { position + 1 } else { 1 };
        let items = if position <= 4 { json!([{ "id": position }]) } else { json!([]) };
        let delivery = if number == lost { Delivery::HangUp } else { Delivery::Whole };
        Reply::json(json!({ "items": items, "next": "same" })).delivered(delivery)
    })
}

#[test]
fn a_scroll_is_followed_and_starts_again_if_a_page_was_lost() {
    for lost in 0..6 {
        let project = Project::new(&scroll(lost), &format!("retries = 1\n{CURSOR}"));
        project.complete();
        assert_eq!(project.ids(), up_to(4), "{lost}");
    }
}

#[test]
fn a_cursor_that_stays_while_the_records_do_is_a_loop() {
    for is_noisy in [false, true] {
        let server = Server::start(move |_, number| {
            Reply::json(json!({ "items": [{ "id": 1, "signed": is_noisy.then_some(number) }], "next": "same" }))
        });
        Project::new(&server, CURSOR).fails("seen before");
    }
}

#[test]
fn a_filter_picks_the_next_link() {
    let settings = |rel| format!("records = '$.data'\npaging = {{ next_url = \"$.links[?@.rel == '{rel}'].href\" }}");
    let server = Server::start(|request, _| match request.query("p") {
        None => Reply::text(r#"{"data":[{"id":1}],"links":[{"rel":"self","href":"?"},{"rel":"next","href":"?p=2"}]}"#),
        Some(_) => Reply::text(r#"{"data":[{"id":2}],"links":[{"rel":"self","href":"?p=2"}]}"#),
    });
    assert_eq!(Project::new(&server, &settings("next")).complete().records, 2);
    Project::new(&server, &settings("nxt")).fails("there are more pages");
    server.answer(|_, _| Reply::text(r#"{"data":[{"id":1}],"links":[]}"#));
    assert_eq!(Project::new(&server, &settings("next")).complete().warnings, [""; 0]);
}
