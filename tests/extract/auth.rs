//! Each kind of authentication, and where credentials must not go. The real binary reads them from its environment.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use url::form_urlencoded::{byte_serialize, parse};

use crate::project::{Project, SECRET, printed, up_to};
use crate::server::{Delivery, Reply, Request, Server};
use crate::shop::{Style, orders};

const OAUTH: &str = "auth.oauth2 = { token_url = 'ORIGIN/token', client_id = 'app', \
                     client_secret = { env = 'SHOP_SECRET' }, scope = 'orders:read' }";

type IsSigned = fn(&Request) -> bool;

const KINDS: [(&str, IsSigned); 7] = [
    ("auth = { bearer = { env = 'SHOP_SECRET' } }", |request| {
        request.header("authorization") == format!("Bearer {SECRET}")
    }),
    ("auth.basic = { username = 'ann', password = { env = 'SHOP_SECRET' } }", |request| {
        request.header("authorization") == basic("ann", SECRET)
    }),
    ("auth.api_key = { header = 'X-Key', value = { env = 'SHOP_SECRET' } }", |request| {
        request.header("x-key") == SECRET
    }),
    ("auth.api_key = { param = 'key', value = { env = 'SHOP_SECRET' } }", has_key_once),
    ("headers = { X-Key = { env = 'SHOP_SECRET' } }", |request| request.header("x-key") == SECRET),
    ("params = { key = { env = 'SHOP_SECRET' } }", has_key_once),
    (OAUTH, |request| request.header("authorization") == "Bearer s3cret-token"),
];

fn has_key_once(request: &Request) -> bool {
    request.url.query_pairs().filter(|(name, _)| name == "key").map(|(_, value)| value).eq([SECRET])
}

fn basic(username: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}")))
}

fn encoded() -> String {
    byte_serialize(SECRET.as_bytes()).collect()
}

/// Grants tokens, and lets only signed requests through to `handler`, which it numbers.
fn guarded(
    is_signed: IsSigned,
    mut handler: impl FnMut(&Request, usize) -> Reply + Send,
) -> impl FnMut(&Request, usize) -> Reply + Send {
    let mut numbers = 0..;
    move |request, _| match request.url.path() {
        "/token" => Reply::json(json!({ "access_token": "s3cret-token", "expires_in": 3600 })),
        _ if is_signed(request) => handler(request, numbers.next().unwrap()),
        _ => Reply::status(401),
    }
}

#[track_caller]
fn assert_hidden(text: &str) {
    assert!(!text.contains("s3cret") && !text.contains(&basic("ann", SECRET)[6..]), "{text}");
}

#[test]
fn each_kind_signs_every_page_and_shows_in_no_failure() {
    let faults = [
        Reply { status: 400, ..Reply::text(format!("bad key {SECRET}")) },
        Reply::text(format!("{SECRET} is not JSON")),
        Reply::text("").delivered(Delivery::HangUp),
    ];
    for (settings, is_signed) in KINDS {
        let server = Server::start(|_, _| Reply::status(500));
        let project = Project::new(&server, &format!("{settings}\n{}", Style::NextUrl.with_delta()));
        for (at, fault) in faults.iter().enumerate() {
            server.answer(guarded(is_signed, Style::NextUrl.failing(orders(7), at, fault.clone())));
            assert_hidden(&project.run(&["extract", "--verbose"], 2));
        }
        server.answer(guarded(is_signed, Style::NextUrl.serving(orders(7))));
        assert_hidden(&project.run(&["extract", "--verbose", "--json"], 0));
        assert_eq!(project.ids(), up_to(7), "{settings}");
    }
}

#[test]
fn credentials_follow_no_link_or_redirect_to_a_listed_origin() {
    for (settings, is_signed) in KINDS {
        for redirects in [false, true] {
            let other = Server::start(|_, _| Reply::text(r#"{"data":[{"id":2}],"next":null}"#));
            let origin = other.origin.clone();
            let server = Server::start(guarded(is_signed, move |request, _| {
                let link = format!("{origin}/rest?{}", request.url.query().unwrap_or_default());
                match redirects {
                    true => Reply::status(307).header("Location", link),
                    false => Reply::json(json!({ "data": [{ "id": 1 }], "next": link })),
                }
            }));
            let listed = format!("origins = ['{}']", other.origin);
            let project = Project::new(&server, &format!("{settings}\n{listed}\n{}", Style::NextUrl.settings()));
            project.run(&["extract"], 0);
            let [request] = &other.requests()[..] else { panic!("not one request") };
            assert_hidden(&format!("{request:?}"));
            assert_eq!(request.header("authorization"), "");
        }
    }
}

/// The secret as servers echo it, none of which a search for its text would find.
fn disguises() -> [String; 3] {
    let twice = byte_serialize(encoded().as_bytes()).collect();
    [
        twice,
        BASE64_STANDARD.encode(SECRET).replace('=', ""),
        SECRET.bytes().map(|byte| format!("%{byte:02x}")).collect(),
    ]
}

#[test]
fn an_origin_that_is_not_listed_gets_neither_a_link_nor_a_body() {
    let other = Server::start(|_, _| Reply::text(r#"{"data":[]}"#));
    for settings in [KINDS[3].0, "body = { password = 'plain' }"] {
        for disguise in disguises() {
            let link = format!("{}/{disguise}?back={disguise}", other.origin);
            for reply in
                [Reply::status(307).header("Location", &link), Reply::json(json!({ "data": [], "next": link }))]
            {
                let server = Server::start(move |_, _| reply.clone());
                let project = Project::new(&server, &format!("{settings}\n{}", Style::NextUrl.settings()));
                let output = project.run(&["extract", "--verbose"], 2);
                assert!(output.contains(&format!("not followed to {},", other.origin)), "{output}");
                assert!(output.contains("list it in `origins`") && !output.contains(&disguise), "{output}");
            }
        }
    }
    assert!(other.requests().is_empty());
}

#[test]
fn a_link_is_neither_shown_nor_stored_readable_however_it_hides_a_secret() {
    for disguise in disguises() {
        let (link, quoted) = (format!("/rest/{disguise}?back={disguise}"), format!("no such key: {disguise}"));
        let server = Server::start(move |_, number| match number {
            0 => Reply::json(json!({ "data": [{ "id": 1 }], "next": link })),
            1 => Reply::status(429).header("Retry-After", 7200),
            _ => Reply { status: 400, ..Reply::json(json!({ "message": quoted })) },
        });
        let project = Project::new(&server, &format!("retries = 1\n{}\n{}", KINDS[3].0, Style::NextUrl.settings()));
        let seen = project.run(&["extract", "--verbose"], 2) + &project.state() + &project.run(&["extract", "-v"], 2);
        assert!(seen.contains("paused") && seen.contains("no such key: …"), "{seen}");
        assert!(!seen.contains(&disguise) && !seen.contains("/rest"), "{seen}");
        assert_eq!(server.requests()[2].url.path(), server.requests()[1].url.path(), "the link was saved");
    }
}

#[test]
fn a_failure_gives_the_apis_own_reason() {
    for (status, body, reason) in [
        (200, json!({ "ok": false, "error": "invalid_auth" }), "(invalid_auth)"),
        (401, json!({ "message": "Bad credentials" }), "HTTP 401 Unauthorized (Bad credentials): check `auth`"),
        (503, json!({ "error": { "code": "overloaded" } }), "HTTP 503 Service Unavailable (overloaded)"),
        (400, json!({ "error": { "message": format!("Invalid key: {SECRET}") } }), "(Invalid key: …)"),
    ] {
        let server = Server::start(move |_, _| Reply { status, ..Reply::json(body.clone()) });
        let output = Project::new(&server, KINDS[0].0).run(&["extract"], 2);
        assert!(output.contains(reason), "{output}");
    }
}

#[test]
fn another_account_starts_over() {
    let server = Server::start(Style::Cursor.serving(orders(2)));
    let settings = format!("{}\n{}", KINDS[1].0, Style::Cursor.with_delta());
    let project = Project::new(&server, &settings);
    project.run(&["extract"], 0);
    project.configure(&settings.replace("ann", "bo"));
    assert!(project.run(&["extract"], 0).contains("starts over"));
    assert_eq!(project.ids(), [1, 1, 2, 2]);
}

#[test]
fn a_secret_that_a_link_echoes_stays_out_of_the_saved_place_and_is_sent_again() {
    let server = Server::start(|request, number| match (number, request.query("access_token")) {
        (0, _) => Reply::json(json!({ "data": [{ "id": 1 }], "next": format!("?c=2&access_token={}", encoded()) })),
        (1, _) => Reply::status(429).header("Retry-After", 7200),
        (_, Some(token)) if token == SECRET => Reply::text(r#"{"data":[{"id":2}]}"#),
        _ => Reply::status(401),
    });
    let project = Project::new(&server, &format!("retries = 1\n{}\n{}", KINDS[0].0, Style::NextUrl.settings()));
    assert!(project.run(&["extract"], 2).contains("paused"));
    assert_hidden(&project.state());
    project.run(&["extract"], 0);
    assert_eq!(project.ids(), [1, 2]);
}

#[test]
fn a_token_is_renewed_when_it_expires_or_is_refused() {
    // A token that lasts, one that has run out by the next request, and one that is revoked after each use.
    for (expires_in, revokes, grants) in [(json!(3600), false, 1), (json!("0"), false, 3), (json!(null), true, 3)] {
        let (mut issued, mut valid) = (0, String::new());
        let server = Server::start(move |request, _| {
            if request.url.path() == "/token" {
                assert_eq!(request.header("authorization"), basic("app", &encoded()));
                assert_eq!(request.body, "grant_type=client_credentials&scope=orders%3Aread");
                issued += 1;
                valid = format!("Bearer token-{issued}");
                return Reply::json(json!({ "access_token": format!("token-{issued}"), "expires_in": expires_in }));
            }
            if request.header("authorization") != valid {
                return Reply::status(401);
            }
            valid.truncate(if revokes { 0 } else { valid.len() });
            Style::Cursor.serve(&orders(7), request)
        });
        let project = Project::new(&server, &format!("{OAUTH}\n{}", Style::Cursor.settings()));
        project.run(&["extract"], 0);
        assert_eq!(project.ids(), up_to(7));
        assert_eq!(server.requests().iter().filter(|request| request.url.path() == "/token").count(), grants);
    }
}

#[test]
fn a_token_endpoint_may_want_the_credentials_in_the_body() {
    let server = Server::start(|request, _| match request.url.path() {
        "/token" if parse(request.body.as_bytes()).any(|(name, value)| name == "client_secret" && value == SECRET) => {
            Reply::json(json!({ "access_token": "granted" }))
        }
        "/token" => Reply { status: 401, ..Reply::json(json!({ "error": "invalid_client", "was": request.body })) },
        _ => Reply::text(r#"[{"id":1}]"#),
    });
    let project = Project::new(&server, OAUTH);
    project.run(&["extract"], 0);
    let output = printed(&project.command(&["extract"]).env("SHOP_SECRET", "s3cret-but-wrong").output().unwrap(), 2);
    assert!(output.contains("no access token was granted (HTTP 401 Unauthorized, invalid_client)"), "{output}");
    assert_hidden(&output);
}

#[test]
fn a_missing_or_unusable_secret_is_named_and_nothing_is_sent() {
    let server = Server::start(|_, _| Reply::text("[]"));
    let project = Project::new(&server, KINDS[0].0);
    let output = printed(&project.command(&["extract"]).env_remove("SHOP_SECRET").output().unwrap(), 2);
    assert!(output.contains("the environment variable SHOP_SECRET is not set"), "{output}");
    let output = printed(&project.command(&["extract"]).env("SHOP_SECRET", "s3cret\nX-Other: 1").output().unwrap(), 2);
    assert!(output.contains("holds a line break"), "{output}");
    assert_hidden(&output);
    assert!(server.requests().is_empty());
}
