//! What `[apis.NAME]` accepts and refuses before any request is made.

use engine::Files;
use pipeline::config::api::Api;
use pipeline::config::{Config, Overrides};
use pipeline::secret::MaybeSecret;

struct NoFiles;

impl Files for NoFiles {
    fn read(&self, _: &str) -> std::io::Result<Vec<u8>> {
        Err(std::io::ErrorKind::NotFound.into())
    }
}

fn api_at(url: &str, settings: &str) -> Result<Api, String> {
    let text = format!("[apis.shop]\nurl = '{url}'\n{settings}");
    let config = Config::parse("test.toml", text.as_bytes(), &Overrides::default(), &NoFiles);
    config.map(|config| config.apis["shop"].clone()).map_err(|error| error.to_string())
}

fn api(settings: &str) -> Result<Api, String> {
    api_at("https://shop.example/?q=open", settings)
}

#[test]
fn credentials_need_https_unless_they_stay_on_this_machine() {
    let bearer = "auth.bearer = { env = 'X' }";
    let oauth = "auth.oauth2 = { token_url = 'http://id.example', client_id = 'a', client_secret = { env = 'X' } }";
    for (url, rest, is_refused) in [
        ("http://shop.example", bearer, true),
        ("http://shop.example", "headers.X-Key = { env = 'X' }", true),
        ("https://shop.example", oauth, true),
        ("https://ann:word@shop.example", "", true),
        ("https://shop.example", bearer, false),
        ("http://127.0.0.1:8642", bearer, false),
        ("http://shop.example", "", false),
        ("http://shop.example", "allow_http = true\nauth.bearer = { env = 'X' }", false),
    ] {
        assert_eq!(api_at(url, rest).is_err(), is_refused, "{url} {rest}");
    }
}

#[test]
fn a_delta_may_not_drop_the_filter_of_the_first_pull() {
    for (param, template, is_refused) in [
        ("$filter", "at gt {}", true),
        ("q", "at gt {}", true),
        ("$.where", "at gt {}", true),
        ("$filter", "(open) and at gt {}", false),
        ("other", "at gt {}", false),
    ] {
        let delta = format!("delta = {{ field = '$.at', param = '{param}', template = '{template}' }}");
        let error = api(&format!("params = {{ '$filter' = 'open' }}\nbody = {{ where = 'open' }}\n{delta}")).err();
        assert_eq!(error.map(|error| error.contains("repeat that filter")), is_refused.then_some(true), "{delta}");
    }
}

#[test]
fn a_date_is_a_parameter_and_what_is_none_gets_advice() {
    assert_eq!(api("params = { from = 2024-01-31 }").unwrap().params["from"], MaybeSecret::Plain("2024-01-31".into()));
    for (settings, advice) in [
        ("params = { min = 1.50 }", "in quotes"),
        ("params = { id = [1, 2] }", "repeat a parameter in `url`"),
        ("paging = 'link'", "a table such as"),
        ("delta = { field = '$.at', param = 'since', format = 'yyyy-MM-dd' }", "strftime"),
        ("delta = { field = '$.at', param = 'since', format = '%Y-%m' }", "at least the day"),
        ("delta = { field = '$.at', param = 'since', format = '%F %' }", "strftime"),
    ] {
        let error = api(settings).unwrap_err();
        assert!(error.contains(advice), "{error}");
    }
}

#[test]
fn a_parent_that_is_missing_or_in_a_circle_is_shown_at_its_line() {
    let child = |name: &str, parent: &str| {
        format!(
            "[apis.{name}]\nurl = 'https://a.example/{{id}}'\nfor_each = {{ api = '{parent}', values.id = '$.id' }}\n"
        )
    };
    for (settings, cause) in [
        (child("a", "shoq"), "does not exist"),
        (child("a", "a"), "in a circle"),
        (child("a", "b") + &child("b", "a") + &child("c", "b"), "in a circle"),
    ] {
        let error = api(&settings).unwrap_err();
        assert!(error.contains(cause) && error.contains("test.toml:5:") && !error.contains(r#"API "c""#), "{error}");
    }
}
