//! The mistakes in `[apis.NAME]` that involve several keys.

use engine::{Path, Step};
use indexmap::IndexMap;
use serde_json::Value;
use toml::Spanned;
use url::{Host, Url};

use super::field::{ONE_VALUE, names_one_value};
use super::{Api, Auth, ForEach, Param, Scheme, lone_placeholder, placeholders};
use crate::config::problems::Problems;
use crate::secret::MaybeSecret;

pub(in crate::config) fn check_all(apis: &IndexMap<Spanned<String>, Api>, problems: &mut Problems<'_>) {
    for (name, api) in apis {
        let mut add = |span, cause: &str| problems.add(span, format!("in the API {:?}, {cause}", name.get_ref()));
        api.problems().iter().for_each(|cause| add(name.span(), cause));
        let Some(ForEach { api: parent, .. }) = &api.for_each else { continue };
        let (span, parent) = (parent.span(), parent.get_ref().as_str());
        // The limit ends a circle further up, which is reported for the APIs that are part of it.
        let mut ancestors = std::iter::successors(Some(parent), |name| apis.get(*name)?.parent()).take(apis.len());
        if !apis.contains_key(parent) {
            add(span, &format!("`for_each` names the API {parent:?}, which does not exist"));
        } else if ancestors.any(|ancestor| ancestor == name.get_ref()) {
            add(span, &format!("`for_each` names the API {parent:?}, which leads back to this one in a circle"));
        }
    }
}

impl Api {
    /// The text that `url`, `params` or `body` put in this place.
    fn configured(&self, param: &Param) -> Option<String> {
        match param {
            Param::Query(name) => match self.params.get(name) {
                Some(MaybeSecret::Plain(text)) => Some(text.clone()),
                _ => self.url.query_pairs().find(|(key, _)| key == name).map(|(_, text)| text.into_owned()),
            },
            Param::Body(names) => {
                names.iter().fold(&self.body.as_ref()?.0, |value, name| &value[name]).as_str().map(str::to_owned)
            }
            Param::Header(_) => None,
        }
    }

    /// What is wrong across keys, or beyond what a key's type can say.
    fn problems(&self) -> Vec<String> {
        let mut problems = self.for_each.as_ref().map(|for_each| self.child_problems(for_each)).unwrap_or_default();
        let mut refuse = |wrong: bool, message: &str| problems.extend(wrong.then(|| message.to_owned()));

        // Braces are text elsewhere, as in `fields=from{name}`, and around a UUID, which has digits.
        let is_word = |name: &&str| !name.contains(|letter: char| letter.is_ascii_digit());
        if let (None, Some(name)) = (&self.for_each, placeholders(self.url.path()).find(is_word)) {
            refuse(true, &format!("the path of `url` has the placeholder {{{name}}}, but no `for_each` fills it"));
        }

        let (token_url, has_secrets) = (self.oauth().map(|oauth| &oauth.token_url), self.has_secrets());
        for url in [&self.url].into_iter().chain(token_url) {
            refuse(!matches!(url.scheme(), "http" | "https"), "a URL must start with https:// or http://");
            refuse(!url.username().is_empty() || url.password().is_some(), "put credentials in `auth`, not in a URL");
            refuse(
                has_secrets && !self.allow_http && url.scheme() == "http" && !is_loopback(url),
                "credentials would cross the network unencrypted: use https://, or set `allow_http = true`",
            );
        }
        if let Some(Auth::ApiKey { header, param, .. }) = &self.auth {
            refuse(header.is_some() == param.is_some(), "`api_key` takes exactly one of `header` and `param`");
        }

        refuse(
            self.oauth().is_some_and(|oauth| oauth.client_secret.is_none() && oauth.refresh_token.is_none()),
            "`oauth2` needs a `client_secret`, a `refresh_token` or both",
        );
        for origin in &self.origins {
            let is_bare = origin.as_str().strip_suffix('/') == Some(&origin.origin().ascii_serialization());
            refuse(!is_bare, r#"each of `origins` is a scheme, host and port alone, as in "https://cdn.example""#);
        }

        let paging_param = self.scheme().and_then(Scheme::param);
        let delta_param = self.delta.as_ref().map(|delta| &delta.param);
        let in_body = paging_param.into_iter().chain(delta_param).any(|param| matches!(param, Param::Body(_)));
        refuse(!self.posts() && (self.body.is_some() || in_body), r#"a body needs `method = "POST"`"#);
        refuse(paging_param.is_some() && paging_param == delta_param, "`paging` and `delta` set the same parameter");

        if let Some(delta) = &self.delta {
            refuse(!names_one_value(&delta.field), &format!("`delta.field` {ONE_VALUE}"));
            let template_is_blank = delta.template.as_ref().is_some_and(|template| !template.contains("{}"));
            refuse(template_is_blank, "`delta.template` needs {} where the watermark goes");
            let filters = delta.template.as_ref().zip(self.configured(&delta.param));
            refuse(
                filters.is_some_and(|(template, filter)| !template.contains(&filter)),
                "a delta would replace the filter that the request has in `delta.param`: repeat that filter in \
                 `delta.template`, as in \"(FILTER) and Modified gt {}\"",
            );
        }
        let records = self.records.as_ref().map_or(&[][..], Path::steps);
        refuse(
            records.iter().filter(|step| step.is_wildcard()).count() > 1 || records.contains(&Step::Key),
            "`records` names one list, so it takes one [*] or .* at most, and no ~",
        );
        refuse(self.timeout.0.is_zero(), "`timeout` must be more than zero");
        refuse(self.max_page_mb == 0 || self.max_page_mb > 1024, "`max_page_mb` must be from 1 to 1024");
        let rate_is_wrong = self.requests_per_second.is_some_and(|rate| !(0.001..=1e6).contains(&rate));
        refuse(rate_is_wrong, "`requests_per_second` must be from 0.001 to 1000000");
        problems.dedup();
        problems
    }

    fn child_problems(&self, for_each: &ForEach) -> Vec<String> {
        let mut problems = Vec::new();
        for (name, _) in for_each.values.iter().filter(|(_, path)| !names_one_value(path)) {
            problems.push(format!("`for_each.values.{name}` {ONE_VALUE}"));
        }

        let plain = self.params.values().chain(self.headers.values()).filter_map(|value| match value {
            MaybeSecret::Plain(text) => Some(text.as_str()),
            MaybeSecret::Secret(_) => None,
        });
        let mut used: Vec<&str> = plain.chain([self.url.as_str()]).flat_map(placeholders).collect();
        let body = self.body.as_ref().map(|body| strings_in(&body.0)).unwrap_or_default();
        used.extend(body.iter().copied().filter_map(lone_placeholder));
        // The first pull may send no delta, so a placeholder there alone does not tell the parents apart.
        let template = self.delta.iter().filter_map(|delta| delta.template.as_deref()).flat_map(placeholders);
        for name in used.iter().copied().chain(template).filter(|name| !for_each.values.contains_key(*name)) {
            problems.push(format!(
                "{{{name}}} is not among `for_each.values`. A value from further up is passed on as \
                 `{name} = \"$._parent.{name}\"`, and braces that are plain text are doubled: {{{{{name}}}}}"
            ));
        }
        // Other braces inside a body's strings are left alone, since GraphQL is full of them.
        used.extend(body.into_iter().flat_map(placeholders).filter(|name| for_each.values.contains_key(*name)));

        let checks = [
            (used.is_empty(), "no {placeholder} uses `for_each.values`, so every parent would get the same request"),
            (self.url.authority().contains('{'), "a placeholder cannot choose the host, which gets the credentials"),
            (!(1..=256).contains(&for_each.concurrency), "`for_each.concurrency` must be from 1 to 256"),
            (!for_each.gone.iter().all(|status| (400..500).contains(status)), "`for_each.gone` takes 4xx statuses"),
        ];
        problems.extend(checks.into_iter().filter(|(is_wrong, _)| *is_wrong).map(|(_, message)| message.to_owned()));
        problems
    }
}

fn strings_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings_in).collect(),
        Value::Object(members) => members.values().flat_map(strings_in).collect(),
        _ => Vec::new(),
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}
