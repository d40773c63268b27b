//! Every kind of paging reaches every record, once, with its text unchanged.

use std::io::Write;

use serde_json::json;

use crate::project::{Project, files, up_to};
use crate::server::{Reply, Server};
use crate::shop::{STYLES, Style, orders};

#[test]
fn each_kind_gives_each_record_once_and_in_order() {
    for style in STYLES {
        for count in [0, 1, 3, 4, 6, 8] {
            let server = Server::start(style.serving(orders(count)));
            let project = Project::new(&server, &style.with_delta());
            assert_eq!(project.complete().records, count, "{style:?}");
            assert_eq!(project.records(), orders(count), "{style:?}");
            assert_eq!(project.files().len(), usize::from(count > 0), "{style:?}");
        }
    }
}

#[test]
fn has_more_and_total_pages_end_a_pull_without_an_empty_page() {
    for (style, paging, requests) in [
        (Style::Offset, "offset = 'offset', has_more = '$.meta.more'", 4),
        (Style::PageFromOne, "page = 'page', first = 1, total_pages = '$.meta.pages', recheck = false", 3),
        (Style::PageFromZero, "page = 'page', first = 0, total_pages = '$.meta.pages', recheck = false", 3),
        (Style::PageFromOne, "page = 'page', total_pages = '$.meta.pages', recheck = false", 4),
        (Style::PageFromZero, "page = 'page', has_more = '$.meta.more', recheck = false", 3),
    ] {
        let server = Server::start(style.serving(orders(8)));
        let project = Project::new(&server, &format!("records = '$.data'\npaging = {{ {paging} }}"));
        assert_eq!((project.complete().requests, project.ids()), (requests, up_to(8)), "{paging}");
    }
}

#[test]
fn the_cursor_can_be_the_last_id() {
    let server = Server::start(|request, _| {
        let after = request.number("starting_after").unwrap_or(0);
        Reply::json(json!({ "data": orders(5)[after..(after + 2).min(5)], "has_more": after + 2 < 5 }))
    });
    let paging = "paging = { cursor = '$.data[-1].id', param = 'starting_after', has_more = '$.has_more' }";
    let project = Project::new(&server, &format!("records = '$.data'\n{paging}"));
    project.complete();
    assert_eq!(project.ids(), up_to(5));
}

#[test]
fn a_cursor_and_a_total_can_come_in_headers() {
    let server = Server::start(|request, _| match request.query("c").as_deref() {
        None => Reply::text(r#"[{"id":1}]"#).header("X-Next", "a+b/c= &d").header("X-Total-Count", 2),
        Some("a+b/c= &d") => Reply::text(r#"[{"id":2}]"#),
        Some(_) => Reply::status(400),
    });
    let project = Project::new(&server, "total = 'X-Total-Count'\npaging = { cursor = 'X-Next', param = 'c' }");
    project.complete();
    assert_eq!(project.ids(), [1, 2]);
}

#[test]
fn a_cursor_can_be_sent_in_a_header() {
    let server = Server::start(|request, _| match request.header("x-continuation") {
        "" => Reply::text(r#"[{"id":1}]"#).header("X-Continuation", r#"{"token":"a b"}"#),
        r#"{"token":"a b"}"# => Reply::text(r#"[{"id":2}]"#).header("X-Continuation", "c"),
        _ => Reply::text(r#"[{"id":3}]"#),
    });
    let project = Project::new(&server, "paging = { cursor = 'X-Continuation', header = 'X-Continuation' }");
    project.complete();
    assert_eq!(project.ids(), up_to(3));
}

#[test]
fn records_can_lie_inside_their_list_or_be_keyed_by_id() {
    let server =
        Server::start(|_, _| Reply::text(r#"{"edges":[{"node":{"id":1}}],"stock":{"a":{"n":1},"b":2,"c":{}}}"#));
    let project = Project::new(&server, "records = '$.edges[*].node'");
    project.complete();
    assert_eq!(project.raw(), "{\"id\":1}\n");
    Project::new(&server, "records = '$.edges[*].nod'").fails("item 1 of the list has no $.nod");
    let project = Project::new(&server, "records = '$.stock.*'");
    project.complete();
    assert_eq!(project.lines_of("shop"), [r#"{"_key":"c"}"#, r#"{"n":1,"_key":"a"}"#, r#"{"value":2,"_key":"b"}"#]);
}

#[test]
fn short_and_empty_pages_on_the_way_are_not_the_end() {
    let server = Server::start(|request, _| {
        let pages = [json!([{ "id": 1 }, { "id": 2 }]), json!([]), json!([{ "id": 3 }]), json!([{ "id": 4 }])];
        let at = request.number("c").unwrap_or(0);
        Reply::json(json!({ "data": pages[at], "next": if at < 3 { format!("?c={}", at + 1) } else { String::new() } }))
    });
    let project = Project::new(&server, Style::NextUrl.settings());
    project.complete();
    assert_eq!(project.ids(), up_to(4));
}

#[test]
fn an_offset_follows_the_size_of_the_pages_that_really_come() {
    for sizes in [[1, 1, 1], [4, 1, 2], [2, 2, 2]] {
        let server = Server::start(move |request, _| {
            let offset = request.number("offset").unwrap();
            Reply::json(orders(9).into_iter().skip(offset).take(sizes[offset % 3]).collect())
        });
        let project = Project::new(&server, "params = { limit = 100 }\npaging = { offset = 'offset' }");
        project.complete();
        assert_eq!(project.ids(), up_to(9), "{sizes:?}");
    }
}

#[test]
fn past_the_total_a_404_or_the_last_page_again_is_the_end() {
    for clamps in [false, true] {
        let server = Server::start(move |request, _| match request.number("page").unwrap() {
            3.. if !clamps => Reply::status(404),
            page => Reply::json(json!({ "data": orders(4).chunks(2).nth(page.min(2) - 1), "total": 4 })),
        });
        let settings = "records = '$.data'\npaging = { page = 'page', first = 1 }";
        let project = Project::new(&server, settings);
        project.fails(if clamps { "seen before" } else { "set `total`" });
        project.configure(&format!("total = '$.total'\n{settings}"));
        project.complete();
        assert_eq!(project.ids(), up_to(4));
    }
}

#[test]
fn equal_records_are_separate_records() {
    let list = [7, 7, 1, 1, 1, 2, 7, 3].map(|id| json!({ "id": id })).to_vec();
    for style in STYLES {
        let server = Server::start(style.serving(list.clone()));
        let project = Project::new(&server, style.settings());
        project.complete();
        assert_eq!(project.records(), list, "{style:?}");
    }
}

#[test]
fn every_digit_and_key_survives_gzip_and_pretty_printing() {
    let record = r#"{"z":12345678901234567.890,"a":[1E400,-0,123456789012345678901234567890],"text":"né \"x\"\n😀"}"#;
    let server = Server::start(move |request, _| {
        assert!(request.header("accept-encoding").contains("gzip"));
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        write!(gzip, "\u{feff}[\r\n  {}\n]", record.replace(',', ",\n    ")).unwrap();
        Reply::text(gzip.finish().unwrap()).header("Content-Encoding", "gzip")
    });
    let project = Project::new(&server, "");
    project.complete();
    assert_eq!(project.raw(), format!("{record}\n"));
}

#[test]
fn records_that_are_arrays_or_scalars_stay_one_record_each() {
    let server = Server::start(|_, _| Reply::text(r#"[[1,2],"x",3]"#));
    let project = Project::new(&server, "");
    project.complete();
    project.run(&["sweep"], 0);
    let csv = std::fs::read_to_string(&files(project.path("data/csv"))[0]).unwrap();
    assert_eq!(csv, "value\n\"[1,2]\"\nx\n3\n");
}

#[test]
fn parameters_headers_and_a_body_are_sent_as_written() {
    let server = Server::start(|_, _| Reply::text("[]"));
    let settings = r#"params = { q = "a b&c=é+", limit = 50, all = true }
        headers = { X-Version = "2024-01", Accept = "application/vnd.shop+json" }
        body = '{"min": 0.10, "tag": null}'"#;
    Project::new(&server, settings).complete();
    let request = &server.requests()[0];
    assert_eq!(request.url.query(), Some("q=a%20b%26c%3D%C3%A9%2B&limit=50&all=true"));
    assert_eq!((request.header("x-version"), request.header("accept")), ("2024-01", "application/vnd.shop+json"));
    assert_eq!((&*request.method, request.header("content-type")), ("POST", "application/json"));
    assert_eq!(request.body, r#"{"min":0.10,"tag":null}"#);
}

#[test]
fn a_relative_link_resolves_against_where_a_redirect_led() {
    let server = Server::start(|request, _| match request.url.path() {
        "/v1/orders" => Reply::status(301).header("Location", "/v2/orders/"),
        "/v2/orders/" => Reply::text(r#"{"data":[{"id":1}],"next":"more"}"#),
        "/v2/orders/more" => Reply::text(r#"{"data":[{"id":2}]}"#),
        _ => Reply::status(404),
    });
    let project = Project::new(&server, Style::NextUrl.settings());
    project.complete();
    assert_eq!(project.ids(), [1, 2]);
}
