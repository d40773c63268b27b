//! The watermark: what is asked for, how far it moves, and that nothing falls between two pulls.

use serde_json::{Value, json};

use crate::project::{Project, up_to};
use crate::server::{Reply, Request, Server};
use crate::shop::{DELTA, STYLES, Style, order, orders};

fn delta(settings: &str) -> String {
    format!("delta = {{ field = '$.at', param = 'since', {settings} }}").replace(",  }", " }")
}

fn last_since(server: &Server) -> Option<String> {
    server.requests().last().unwrap().query("since")
}

#[test]
fn a_second_pull_writes_only_what_is_new_even_at_the_watermark_itself() {
    for style in STYLES {
        for newest_first in [false, true] {
            let sorted = |mut list: Vec<Value>| {
                if newest_first {
                    list.reverse();
                }
                list
            };
            let server = Server::start(style.serving(sorted(orders(7))));
            let project = Project::new(&server, &style.with_delta());
            project.complete();
            assert_eq!(project.watermark(), "2024-05-01T10:07:00Z");

            let again = project.complete();
            assert_eq!((again.records, again.unchanged, project.files().len()), (0, 1, 1), "{style:?}");

            let later = [order(8, "2024-05-01T10:07:00Z"), order(9, "2024-05-01T11:00:00Z")];
            server.answer(style.serving(sorted([orders(7), later.to_vec()].concat())));
            assert_eq!(project.complete().records, 2, "{style:?}");
            assert_eq!((project.ids(), project.watermark()), (up_to(9), json!("2024-05-01T11:00:00Z")));
        }
    }
}

#[test]
fn the_next_pull_asks_in_the_apis_own_form() {
    for (values, settings, since) in [
        (r#""2024-05-01T12:00:00+02:00", "2024-05-01T11:00:00Z""#, "", Some("2024-05-01T10:59:59Z")),
        (r#""2024-05-01T12:00:00.250+02:00""#, "", Some("2024-05-01T11:59:59.250+02:00")),
        (r#""2024-05-01 12:00:00""#, "overlap = '1h'", Some("2024-05-01 10:59:59")),
        (r#""2024-03-01""#, "", Some("2024-02-29")),
        (r#""2024-05-01T12:00:00Z""#, "inclusive = true, overlap = '2d'", Some("2024-04-29T12:00:00Z")),
        (r#""2024-05-01T12:00:00Z""#, "start = 2024-05-01, overlap = '2d'", Some("2024-05-01")),
        (r#""2024-05-01T12:00:00Z""#, "template = 'at gt {}'", Some("at gt 2024-05-01T11:59:59Z")),
        (r#""9", "10""#, "", Some("9")),
        ("9007199254740992, 9007199254740995", "inclusive = true", Some("9007199254740995")),
        ("100", "overlap = 10", Some("89")),
        (r#""1549312452.000200""#, "", Some("1549312452.000199")),
        ("1714564800000", "unit = 'milliseconds', overlap = '1m'", Some("1714564739000")),
        ("0", "", None),
        (r#""Wed, 01 May 2024 12:00:00 GMT""#, "", Some("2024-05-01T11:59:59Z")),
        (r#""/Date(1714564800000)/", "\/Date(1714564800250+0000)\/""#, "", Some("2024-05-01T11:59:59.25Z")),
        (r#""2024-05-01 12:00:00 UTC""#, "", Some("2024-05-01 11:59:59Z")),
        (r#""2024-05-01T14:00:00+02:00""#, "format = '%s'", Some("1714564799")),
        (r#""2024-05-01T14:00:00.5+02:00""#, "format = '%FT%TZ'", Some("2024-05-01T11:59:59Z")),
        ("1714564800000", "unit = 'milliseconds', format = '%FT%T%:z'", Some("2024-05-01T11:59:59+00:00")),
        (r#""2024-05-01T12:00:00""#, "format = '%d.%m.%Y'", Some("30.04.2024")),
        // The zone is open, so these go 14 hours further back.
        (r#""2024-05-01T12:00:30Z""#, "format = '%F %H:%M'", Some("2024-04-30 21:59")),
        (r#""2024-05-01T12:00:00""#, "format = '%s'", Some("1714514399")),
    ] {
        let values: Vec<Value> = serde_json::from_str(&format!("[{values}]")).unwrap();
        let server = Server::start(move |_, _| Reply::json(values.iter().map(|at| json!({ "at": at })).collect()));
        let project = Project::new(&server, &delta(settings));
        project.complete();
        project.complete();
        assert_eq!(last_since(&server).as_deref(), since, "{settings}");
    }
}

#[test]
fn the_first_pull_asks_from_the_start_or_for_everything() {
    let server = Server::start(|_, _| Reply::text("[]"));
    Project::new(&server, &delta("")).complete();
    assert_eq!(last_since(&server), None);
    Project::new(&server, &delta("start = 2024-01-01T00:00:00+01:00")).complete();
    assert_eq!(last_since(&server).unwrap(), "2024-01-01T00:00:00+01:00");
    Project::new(&server, "method = 'POST'\ndelta = { field = '$.id', param = '$.filter.after', start = 7 }")
        .complete();
    assert_eq!(server.requests()[2].body, r#"{"filter":{"after":7}}"#);
}

#[test]
fn the_watermark_never_passes_the_start_of_the_pull_on_the_servers_clock() {
    // The limit is a minute before 12:00 UTC, less the time that the request took.
    for (future, settings, age, earliest, latest) in [
        (json!("2999-01-01T00:00:00Z"), "", 0, "2020-06-01T11:58:00Z", "2020-06-01T11:59:00Z"),
        (json!("2999-01-01T00:00:00Z"), "", 3600, "2020-06-01T10:58:00Z", "2020-06-01T10:59:00Z"),
        (json!("2999-01-01 00:00:00"), "", 0, "2020-05-31 23:58:00", "2020-05-31 23:59:00"),
        (json!("2999-01-01 00:00:00"), "utc_offset = '+02:00'", 0, "2020-06-01 13:58:00", "2020-06-01 13:59:00"),
        (json!("9999999999"), "unit = 'seconds'", 0, "1591012680", "1591012740"),
    ] {
        let reply = Reply::json(json!([{ "at": future }])).dated("2020-06-01T12:00:00Z").header("Age", age);
        let server = Server::start(move |_, _| reply.clone());
        let project = Project::new(&server, &delta(settings));
        let watermark = project.complete().watermark.unwrap();
        assert!((earliest..=latest).contains(&watermark.as_str().unwrap()), "{watermark} with {settings}");
        assert_eq!(project.complete().records, 0);
    }
}

#[test]
fn with_no_date_header_the_watermark_keeps_well_behind_our_clock() {
    let server = Server::start(|_, _| Reply { date: None, ..Reply::text(r#"[{"at":"2999-01-01T00:00:00Z"}]"#) });
    let watermark = Project::new(&server, &delta("")).complete().watermark.unwrap();
    let behind = jiff::Timestamp::now().duration_since(watermark.as_str().unwrap().parse().unwrap());
    assert!((16..60).contains(&behind.as_mins()), "{watermark}");
}

#[test]
fn a_change_to_a_page_already_read_comes_with_the_next_pull() {
    let mut list = orders(7);
    let server = Server::start(move |request, number| {
        if number == 1 {
            list[0] = order(1, "2024-06-01T12:05:00Z");
            list[6] = order(7, "2024-06-01T12:10:00Z");
        }
        Style::Cursor.serve(&list, request).dated(if number == 0 {
            "2024-06-01T12:00:00Z"
        } else {
            "2024-06-01T13:00:00Z"
        })
    });
    let project = Project::new(&server, &Style::Cursor.with_delta());
    project.complete();
    assert_eq!(project.complete().records, 1);
    assert_eq!(project.records()[7], order(1, "2024-06-01T12:05:00Z"));
}

#[test]
fn a_number_that_changes_on_a_page_already_read_comes_with_the_next_pull() {
    let mut versions = [4, 2, 3, 1];
    let server = Server::start(move |request: &Request, number| {
        if number == 1 {
            (versions[0], versions[3]) = (5, 7);
        }
        let (since, from) = (request.number("since").unwrap_or(0), request.number("c").unwrap_or(0));
        let rows =
            (from..from + 2).filter(|id| versions[*id] > since).map(|id| json!({ "id": id, "at": versions[id] }));
        Reply::json(json!({ "data": rows.collect::<Vec<_>>(), "c": (from == 0).then_some(2) }))
    });
    let project = Project::new(
        &server,
        &format!("records = '$.data'\npaging = {{ cursor = '$.c', param = 'c' }}\n{}", delta("")),
    );
    assert_eq!(project.complete().watermark.unwrap(), 4);
    assert_eq!(project.complete().watermark.unwrap(), 7);
    assert_eq!(project.records()[4..], [json!({ "id": 0, "at": 5 })]);
}

#[test]
fn numbers_that_merely_happen_to_ascend_skip_no_update() {
    // Listed by id. While the second page is asked for, the first record changes, and then the last.
    let api = || {
        let mut versions = [1, 2, 3, 4];
        move |request: &Request, number| {
            if number == 1 {
                (versions[0], versions[3]) = (5, 7);
            }
            let (since, from) = (request.number("since").unwrap_or(0), request.number("c").unwrap_or(0));
            let rows = (from..from + 2).filter(|id| versions[*id] > since);
            let rows: Vec<Value> = rows.map(|id| json!({ "id": id, "at": versions[id] })).collect();
            Reply::json(json!({ "data": rows, "c": (from == 0).then_some(2) }))
        }
    };
    let settings = |more| format!("records = '$.data'\npaging = {{ cursor = '$.c', param = 'c' }}\n{}", delta(more));
    let server = Server::start(api());
    let project = Project::new(&server, &settings(""));
    assert_eq!(project.complete().watermark.unwrap(), 2);
    assert_eq!(project.complete().watermark.unwrap(), 7);
    assert_eq!(project.records()[4..], [json!({ "id": 0, "at": 5 })]);

    server.answer(api());
    assert_eq!(Project::new(&server, &settings("sorted = true")).complete().watermark.unwrap(), 7);
    server.answer(|_, number| {
        Reply::json(json!({ "data": [{ "at": ([3, 9, 4][number]) }], "c": (number < 2).then_some(number) }))
    });
    let pulled = Project::new(&server, &settings("sorted = true")).complete();
    assert!(pulled.watermark.unwrap() == 3 && pulled.warnings[0].contains("did not ascend"));
}

#[test]
fn the_overlap_brings_late_records_and_no_repeats() {
    let server = Server::start(Style::Cursor.serving(orders(7)));
    let project = Project::new(&server, &Style::Cursor.with_delta().replace("'since'", "'since', overlap = '5m'"));
    project.complete();
    server.answer(Style::Cursor.serving([orders(7), vec![order(8, "2024-05-01T10:03:30Z")]].concat()));
    project.complete();
    assert_eq!((project.ids(), project.watermark()), (up_to(8), json!("2024-05-01T10:07:00Z")));
}

#[test]
fn a_record_that_changes_and_keeps_its_timestamp_is_written_each_time() {
    let server = Server::start(|_, number| Reply::json(json!([{ "id": 1, "at": 5, "paid": number == 1 }])));
    let project = Project::new(&server, &delta(""));
    assert_eq!([(); 4].map(|()| project.complete().records), [1, 1, 1, 0]);
}

#[test]
fn values_that_cannot_be_ordered_fail_and_missing_ones_are_kept() {
    for (body, cause) in [
        (r#"[{"updated":1}]"#, "is `delta.field` a typo?"),
        (r#"[{"at":1},{"at":"last week"}]"#, "in record 2, $.at is neither"),
        (r#"[{"at":1},{"at":"2024-01-01T00:00:00Z"}]"#, "no common order"),
    ] {
        let server = Server::start(move |_, _| Reply::text(body));
        Project::new(&server, &delta("")).fails(cause);
    }
    let server = Server::start(|_, _| Reply::text(r#"[{"at":1},{"at":null}]"#));
    Project::new(&server, &delta("overlap = '5m'")).fails("set `delta.unit`");
    Project::new(&server, &delta("format = '%F'")).fails("set `delta.unit`");
    Project::new(&server, &delta("start = 'soon'")).fails("`delta.start` is neither");
    let pulled = Project::new(&server, &delta("")).complete();
    assert_eq!(pulled.records, 2);
    assert!(pulled.warnings[0].contains("no $.at"), "{pulled:?}");
}

#[test]
fn an_api_that_returns_more_than_was_asked_for_causes_no_repeats() {
    // One that compares only dates is within its rights. One that ignores the parameter is pointed out.
    for (oldest, warnings) in [("2024-05-01T00:00:00Z", 0), ("2024-04-01T00:00:00Z", 1)] {
        let server = Server::start(move |_, _| Reply::json(json!([orders(3), vec![order(4, oldest)]].concat())));
        let project = Project::new(&server, DELTA);
        project.complete();
        for _ in 0..2 {
            let pulled = project.complete();
            assert_eq!((project.ids(), pulled.warnings.len()), (up_to(4), warnings));
            assert!(pulled.warnings.iter().all(|warning| warning.contains("does the API take `delta.param`?")));
        }
    }
}

#[test]
fn a_changed_request_starts_over_but_a_changed_timeout_does_not() {
    let server = Server::start(Style::LinkHeader.serving(orders(2)));
    let project = Project::new(&server, &format!("params = {{ status = 'open' }}\n{DELTA}"));
    project.complete();
    project.configure(&format!("timeout = 90\nparams = {{ status = 'open' }}\n{DELTA}"));
    assert_eq!(project.complete().records, 0);
    project.configure(&format!("params = {{ status = 'any' }}\n{DELTA}"));
    let pulled = project.complete();
    assert_eq!((pulled.records, last_since(&server)), (2, None));
    assert!(pulled.warnings[0].contains("starts over"));
}
