//! A pull that cannot prove that it finished fails, leaves nothing, and costs the next pull no record.

use serde_json::json;

use crate::project::{Project, up_to};
use crate::server::{Delivery, Reply, Server};
use crate::shop::{STYLES, Style, orders};

#[test]
fn any_fault_at_any_request_fails_the_pull_and_a_rerun_has_everything() {
    let faults = [
        (Reply::status(500), "HTTP 500"),
        (Reply::status(429), "HTTP 429"),
        (Reply::status(401), "HTTP 401"),
        (Reply::status(404), "HTTP 404"),
        (Reply { status: 206, ..Reply::text(r#"{"data":[]}"#) }, "HTTP 206"),
        (Reply::text(r#"{"error":"try later"}"#), "(try later)"),
        (Reply::text(r#"{"data":null,"message":"Busy"}"#), "(Busy)"),
        (Reply::text("<html>Sign in</html>"), "not JSON"),
        (Reply::text(r#"{"data":[{"id":1},"#), "not JSON"),
        (Reply::text("[]\n[]"), "not JSON"),
        (Reply::text(""), "not JSON"),
        (Reply::text("[1, 2, 3]").delivered(Delivery::HalfTheBody), "connection failed"),
        (Reply::text("").delivered(Delivery::HangUp), "connection failed"),
    ];
    // Newest first, so that a watermark which moved too early would hide all the rest.
    let list: Vec<_> = orders(7).into_iter().rev().collect();
    for style in STYLES {
        let server = Server::start(style.serving(list.clone()));
        let requests = Project::new(&server, &style.with_delta()).complete().requests as usize;
        for at in 0..requests {
            let project = Project::new(&server, &style.with_delta());
            for (fault, cause) in &faults {
                server.answer(style.failing(list.clone(), at, fault.clone()));
                let error = project.fails(cause);
                assert!(error.starts_with(&format!("{}/v1/orders, page ", server.origin)), "{style:?} {at}: {error}");
            }
            server.answer(style.serving(list.clone()));
            project.complete();
            assert_eq!(project.ids(), up_to(7), "{style:?} {at}");
        }
    }
}

#[test]
fn a_link_or_cursor_that_was_seen_before_fails() {
    for paging in ["next_url = '$.next'", "cursor = '$.next', param = 'c'"] {
        let server = Server::start(|_, number| {
            Reply::json(json!({ "data": [{ "id": number }], "next": format!("?c={}", number % 3) }))
        });
        Project::new(&server, &format!("records = '$.data'\npaging = {{ {paging} }}")).fails("the pages loop");
        assert_eq!(server.requests().len(), 4);
    }
}

#[test]
fn an_api_that_ignores_the_paging_parameter_fails() {
    for style in [Style::NextUrl, Style::Cursor, Style::Offset, Style::PageFromOne] {
        let server = Server::start(|_, number| {
            Reply::json(json!({ "data": orders(3), "next": format!("?c={number}"), "meta": { "cursor": number } }))
        });
        Project::new(&server, style.settings()).fails("this page was seen before");
    }
}

#[test]
fn an_offset_that_is_really_a_page_number_fails() {
    let server = Server::start(|request, _| {
        Reply::json(json!(orders(20).chunks(3).nth(request.number("offset").unwrap()).unwrap_or_default()))
    });
    Project::new(&server, "paging = { offset = 'offset' }").fails("does not join the one before");
}

#[test]
fn endless_empty_pages_and_redirects_fail() {
    let server = Server::start(|_, number| Reply::json(json!({ "data": [], "next": format!("?c={number}") })));
    let project = Project::new(&server, Style::NextUrl.settings());
    project.fails("1000 pages in a row");
    server.answer(|_, _| Reply::status(302).header("Location", "/again"));
    project.fails("more than 10 redirects");
}

#[test]
fn a_total_that_does_not_match_fails() {
    for style in [Style::NextUrl, Style::Offset, Style::PageFromOne] {
        for total in [3, 6, 8] {
            let server = Server::start(move |request, _| style.serve(&orders(7), request).header("X-Total", total));
            let project = Project::new(&server, &format!("total = 'X-Total'\n{}", style.settings()));
            project.fails(&format!("a total of {total} records, but its pages held 7"));
            project.configure(&format!("total = '$.total'\n{}", style.settings()));
            project.complete();
        }
    }
}

#[test]
fn a_path_that_is_absent_from_the_first_page_is_a_likely_typo() {
    let server = Server::start(Style::NextUrl.serving(orders(7)));
    for settings in [
        "paging = { next_url = '$.typo' }",
        "paging = { cursor = '$.typo', param = 'cursor' }",
        "paging = { next_url = '$.next', has_more = '$.typo' }",
        "paging = { page = 'page', total_pages = '$.typo' }",
        "paging = { next_url = '$.next' }\ntotal = '$.typo'",
    ] {
        let project = Project::new(&server, &format!("records = '$.data'\n{settings}"));
        project.fails("$.typo is absent from the first page: is it a typo?");
    }
}

#[test]
fn an_absent_path_is_the_end_once_there_is_reason_to_think_so() {
    let one_page = |_: &_, _| Reply::json(json!({ "data": orders(2), "total": 2, "further": false }));
    let server = Server::start(one_page);
    for settings in [
        "paging = { next_url = '$.next', optional = true }",
        "paging = { next_url = '$.next', has_more = '$.further' }",
        "paging = { next_url = '$.next' }\ntotal = '$.total'",
    ] {
        assert_eq!(Project::new(&server, &format!("records = '$.data'\n{settings}")).complete().records, 2);
    }

    let project = Project::new(&server, Style::NextUrl.settings());
    project.fails("typo");
    server.answer(Style::NextUrl.serving(orders(7)));
    project.complete();
    server.answer(one_page);
    assert_eq!(project.complete().warnings, [""; 0]);
}

#[test]
fn pages_that_the_configuration_does_not_follow_fail() {
    let server = Server::start(Style::NextUrl.serving(orders(7)));
    Project::new(&server, "records = '$.data'").fails("its \"next\" says that there are more pages");
    Project::new(&server, "records = '$.data'\npaging = { link = 'next' }").fails("there are more pages");
    assert_eq!(Project::new(&server, "records = '$.data'\npaging = { single = true }").complete().records, 3);
    server.answer(Style::LinkHeader.serving(orders(7)));
    Project::new(&server, "paging = { link = 'nxt' }").fails("its Link header says");
}

#[test]
fn a_first_page_is_not_taken_for_all_against_what_it_says() {
    for (around, sign) in [
        (r#""__next": "?p=2""#, Some("__next")),
        (r#""total": 3"#, Some("total")),
        (r#""meta": {"pagination": {"total_pages": 2}}"#, Some("total_pages")),
        (r#""pageInfo": {"hasNextPage": true}"#, Some("hasNextPage")),
        (r#""total": 2, "pages": 1, "next": null, "next_invoice": "May", "shop": {"count": 9}"#, None),
    ] {
        let server = Server::start(move |_, _| Reply::text(format!(r#"{{"d": {{"rows": [{{}}, {{}}], {around}}}}}"#)));
        for paging in ["", "paging = { link = 'next' }", "paging = { next_url = '$.typo', optional = true }"] {
            let project = Project::new(&server, &format!("records = '$.d.rows'\n{paging}"));
            match sign {
                Some(name) => drop(project.fails(&format!("its {name:?} says"))),
                None => assert_eq!(project.complete().records, 2),
            }
        }
    }
    let server = Server::start(|_, _| Reply::text("[{}]").header("X-Total-Count", 2));
    Project::new(&server, "").fails("its header x-total-count says");
}

#[test]
fn a_lone_page_of_odata_or_slack_needs_no_setting() {
    let server = Server::start(|_, _| Reply::text(r#"{"value": [{}]}"#));
    let next_url = |path: &str| format!("records = '$.value[*]'\npaging = {{ next_url = \"{path}\" }}");
    let pulled = Project::new(&server, &next_url("$['@odata.nextLink']")).complete();
    assert_eq!((pulled.records, pulled.warnings.len()), (1, 1));
    Project::new(&server, &next_url("$['@odata.nextlink']")).fails("is it a typo?");
    Project::new(&server, &next_url("$.d['@odata.nextLink']")).fails("is it a typo?");
    Project::new(&server, &next_url("@odata.nextLink")).fails("starts with `$.`");

    server.answer(|_, _| Reply::text(r#"{"messages": [{}], "has_more": false}"#));
    let slack = "records = '$.messages'\npaging = { cursor = '$.response_metadata.next_cursor', param = 'cursor' }";
    assert_eq!(Project::new(&server, slack).complete().records, 1);
}

#[test]
fn a_missing_records_path_is_suggested() {
    let server = Server::start(|_, _| Reply::text(r#"{"ann@shop.example": [], "errors": [], "d": {"results": []}}"#));
    for settings in ["", "records = '$.results'"] {
        Project::new(&server, settings).fails(r#"try `records = "$.d.results[*]"`"#);
    }
}

#[test]
fn more_with_no_way_on_fails() {
    let server = Server::start(|_, _| Reply::text(r#"{"data":[{"id":1}],"next":null,"more":true}"#));
    let project = Project::new(&server, "records = '$.data'\npaging = { next_url = '$.next', has_more = '$.more' }");
    project.fails("has more, but not where");
}

#[test]
fn an_error_beside_the_records_fails() {
    let server = Server::start(|_, _| Reply::text(r#"{"data":[{"id":1}],"errors":[{"message":"shard down"}]}"#));
    let project = Project::new(&server, "records = '$.data'\nerror = '$.errors'");
    project.fails("reports an error at $.errors");
    server.answer(|_, _| Reply::text(r#"{"data":[{"id":1}],"errors":[]}"#));
    project.complete();
}

#[test]
fn no_content_is_an_empty_list_only_as_the_first_answer() {
    let server = Server::start(Style::NextUrl.failing(orders(7), 1, Reply::status(204)));
    let project = Project::new(&server, Style::NextUrl.settings());
    project.fails("HTTP 204");
    server.answer(|_, _| Reply::status(204));
    assert_eq!(project.complete().records, 0);
}

#[test]
fn the_watermark_stays_when_raw_cannot_be_written() {
    let server = Server::start(Style::NextUrl.serving(orders(7)));
    let project = Project::new(&server, &Style::NextUrl.with_delta());
    std::fs::create_dir_all(project.path("data/raw")).unwrap();
    std::fs::write(project.path("data/raw/shop"), "").unwrap();
    project.fails("raw");
    std::fs::remove_file(project.path("data/raw/shop")).unwrap();
    project.complete();
    assert_eq!(project.ids(), up_to(7));
}
