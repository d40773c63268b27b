//! Retries, waits and limits. Only lower bounds on time are checked, which a busy machine cannot break.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::project::{Project, printed, up_to};
use crate::server::{Delivery, Reply, Server, http_date};
use crate::shop::{Style, orders};

#[test]
fn passing_faults_are_retried_at_any_page() {
    let faults = [
        Reply::status(429),
        Reply::status(503),
        Reply::status(403).header("Retry-After", 0),
        Reply::text("").delivered(Delivery::HangUp),
        Reply::text("[1, 2, 3]").delivered(Delivery::HalfTheBody),
        Reply::text("not gzip").header("Content-Encoding", "gzip"),
    ];
    for (number, fault) in faults.into_iter().enumerate() {
        let server = Server::start(Style::Cursor.failing(orders(7), number % 3, fault));
        let project = Project::new(&server, &format!("retries = 1\n{}", Style::Cursor.settings()));
        assert_eq!((project.complete().retries, project.ids()), (1, up_to(7)));
    }
}

#[test]
fn retries_back_off_and_run_out_but_a_refusal_gets_none() {
    let server = Server::start(|_, _| Reply::status(502));
    let project = Project::new(&server, "retries = 2");
    project.fails("HTTP 502");
    let [_, second, third] = &server.requests()[..] else { panic!("not three requests") };
    assert!(third.arrived - second.arrived >= Duration::from_millis(500));
    server.answer(|_, _| Reply::status(400));
    project.fails("HTTP 400");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn retry_after_is_honoured_in_seconds_and_as_a_date_on_the_servers_clock() {
    let then: Timestamp = "2020-01-01T00:00:00Z".parse().unwrap();
    for wait in ["1".to_owned(), http_date(then + SignedDuration::from_secs(1))] {
        let fault = Reply { date: Some(then), ..Reply::status(429).header("Retry-After", wait) };
        let server = Server::start(Style::LinkHeader.failing(orders(1), 0, fault));
        Project::new(&server, "retries = 1").complete();
        let requests = server.requests();
        assert!(requests[1].arrived - requests[0].arrived >= Duration::from_secs(1));
    }
}

#[test]
fn a_wait_of_hours_is_not_sat_out() {
    for seconds in [7200, 1u64 << 63] {
        let server = Server::start(move |_, _| Reply::status(429).header("Retry-After", seconds));
        Project::new(&server, "retries = 5").fails(&format!("asked to wait {seconds} s"));
        assert_eq!(server.requests().len(), 1);
    }
}

#[test]
fn a_used_up_quota_is_waited_out_and_other_403s_are_not() {
    let quota = |left: u64, reset: u64| {
        let reply = Reply::status(403).dated("2020-01-01T00:00:00Z");
        reply.header("X-RateLimit-Remaining", left).header("X-RateLimit-Reset", reset)
    };
    let now = 1_577_836_800;
    let server = Server::start(Style::LinkHeader.failing(orders(4), 1, quota(0, now)));
    let project = Project::new(&server, &format!("retries = 1\n{}", Style::LinkHeader.settings()));
    assert_eq!((project.complete().retries, project.ids()), (1, up_to(4)));
    for (reply, cause) in
        [(quota(0, now + 3000), "wait 3000 s"), (quota(0, 2000), "wait 2000 s"), (quota(9, now), "check `auth`")]
    {
        server.answer(move |_, _| reply.clone());
        project.fails(cause);
    }
}

#[test]
fn githubs_secondary_limit_is_waited_out_for_a_minute() {
    for status in [403, 429] {
        let body = r#"{"message": "You have exceeded a secondary rate limit. Please wait a few minutes."}"#;
        let server = Server::start(Style::LinkHeader.failing(orders(4), 1, Reply { status, ..Reply::text(body) }));
        let project = Project::new(&server, &format!("retries = 1\n{}", Style::LinkHeader.settings()));
        // The wait would end after this deadline, so the pull pauses where it would otherwise sleep.
        let deadline = Some(std::time::Instant::now() + Duration::from_secs(59));
        let pulled = project.pull_with(&extract::Options { deadline, ..Default::default() });
        assert_eq!((pulled.status, server.requests().len()), (extract::Status::Paused, 2));
        project.complete();
        assert_eq!(project.ids(), up_to(4));
    }
}

#[test]
fn check_retries_as_a_pull_does() {
    let server = Server::start(Style::LinkHeader.failing(orders(2), 0, Reply::status(503)));
    assert!(Project::new(&server, "retries = 1").run(&["check"], 0).contains("the first page has 2 records"));
}

#[test]
fn https_checks_the_certificate() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (chain, key) = (vec![identity.cert.der().clone()], identity.signing_key.serialize_der().try_into().unwrap());
    let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    let tls = Arc::new(builder.with_no_client_auth().with_single_cert(chain, key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    let settings = format!("[apis.secure]\nurl = '{url}'\nretries = 0");
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(Arc::clone(&tls)).unwrap(), socket);
            if stream.read(&mut [0; 4096]).is_ok() {
                stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n[{}]").unwrap();
            }
        }
    });

    let server = Server::start(|_, _| Reply::text("[{}]"));
    let project = Project::new(&server, &settings);
    assert!(project.run(&["extract", "secure"], 2).contains("invalid peer certificate"));
    std::fs::write(project.path("ca.pem"), identity.cert.pem()).unwrap();
    let output = project.command(&["extract", "secure"]).env("SSL_CERT_FILE", project.path("ca.pem")).output().unwrap();
    assert!(printed(&output, 0).starts_with("secure: 1 record"));

    // Plain HTTP needs no certificates until it leads to HTTPS.
    let plain = |certificates: &str| {
        let mut command = project.command(&["extract", "shop"]);
        printed(
            &command.env("SSL_CERT_FILE", project.path(certificates)).env_remove("SSL_CERT_DIR").output().unwrap(),
            0,
        )
    };
    std::fs::write(project.path("none.pem"), "").unwrap();
    assert!(plain("none.pem").starts_with("shop: 1 record"));
    server.answer(move |_, _| Reply::status(301).header("Location", &url));
    assert!(plain("ca.pem").starts_with("shop: 1 record"));
}

#[test]
fn a_server_that_stalls_times_out() {
    let server = Server::start(|_, _| Reply::text("").delivered(Delivery::Stall));
    Project::new(&server, "timeout = '200ms'").fails("no complete answer within 200ms");
}

#[test]
fn the_rate_limit_spaces_requests() {
    let server = Server::start(Style::Cursor.serving(orders(12)));
    let project = Project::new(&server, &format!("requests_per_second = 4\n{}", Style::Cursor.settings()));
    let began = std::time::Instant::now();
    project.complete();
    assert!(server.requests()[3].arrived - began >= Duration::from_millis(750));
}

#[test]
fn a_page_over_the_cap_is_refused_also_when_gzip_hides_its_size() {
    let page = format!("[\"{}\"]", "x".repeat(1 << 20));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(page.as_bytes()).unwrap();
    for reply in [Reply::text(gzip.finish().unwrap()).header("Content-Encoding", "gzip"), Reply::text(page)] {
        let server = Server::start(move |_, _| reply.clone());
        let project = Project::new(&server, "max_page_mb = 1");
        project.fails("the page is over 1 MB");
        project.configure("max_page_mb = 2");
        assert_eq!(project.complete().records, 1);
    }
}

#[test]
fn a_refusal_gives_its_reason_in_any_usual_form() {
    for (body, shown) in [
        ("invalid_auth\n", "Request (invalid_auth)"),
        (r#"{"Message":"Bad filter"}"#, "Request (Bad filter)"),
        (")]}'\n{\"error\":\"no_scope\"}", "Request (no_scope)"),
        ("<html> Oh dear </html>", "Request"),
    ] {
        let server = Server::start(move |_, _| Reply { status: 400, ..Reply::text(body) });
        assert!(Project::new(&server, "").fails("HTTP 400").ends_with(shown), "{body}");
    }
}
