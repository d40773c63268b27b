//! An API and all that depend on it through `for_each`. They are pulled together, and share one state.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use pipeline::Platform;
use pipeline::config::Config;
use pipeline::config::api::{Api, Auth, Scheme, lineage};
use pipeline::secret::MaybeSecret;
use serde_json::json;

use crate::digest::Digest;
use crate::error::PullError;
use crate::http::{Client, Grants, RateLimit, Request, Transport};

/// Parents come before their children, so the first member is the one without a parent.
pub struct Family {
    pub members: Vec<Member>,
}

pub struct Member {
    pub name: String,
    /// With what it inherits from its parent.
    pub api: Api,
    pub children: Vec<usize>,
    pub selection: Digest,
    /// One of its ancestors has a delta, so a pull meets only some of its parents.
    pub is_under_delta: bool,
}

impl Family {
    /// The family to which the API `name` belongs. Empty if there is no such API.
    pub fn of(config: &Config, name: &str) -> Self {
        let root = lineage(&config.apis, name).last();
        let mut members: Vec<Member> = root.iter().map(|(name, api)| Member::root(name, api)).collect();
        let mut index = 0;
        while let Some(parent) = members.get(index) {
            let children = config.apis.iter().filter(|(_, api)| api.parent() == Some(&parent.name));
            let children: Vec<Member> = children.map(|(name, api)| parent.child(name, api)).collect();
            members[index].children = (members.len()..members.len() + children.len()).collect();
            members.extend(children);
            index += 1;
        }
        Self { members }
    }

    pub fn root(&self) -> &Member {
        &self.members[0]
    }

    pub fn has_children(&self) -> bool {
        self.members.len() > 1
    }

    /// A member and all that depend on it.
    pub fn subtree(&self, index: usize) -> Vec<&Member> {
        let member = &self.members[index];
        [member].into_iter().chain(member.children.iter().flat_map(|child| self.subtree(*child))).collect()
    }

    /// Progress that was saved for another set of members cannot be taken up.
    pub fn digest(&self) -> Digest {
        Digest::of_json(&self.members.iter().map(|member| (&member.name, member.selection)).collect::<Vec<_>>())
    }

    /// A client for each member. Members on one origin share a rate limit: the lowest that any of them sets.
    pub async fn clients(
        &self,
        platform: &Platform,
        grants: &Grants,
        deadline: Option<Instant>,
    ) -> Result<Vec<Client>, PullError> {
        let (mut limits, mut clients) = (HashMap::new(), Vec::new());
        for Member { api, .. } in &self.members {
            let limit = limits.entry(api.url.origin()).or_insert_with_key(|origin| {
                let neighbours = self.members.iter().filter(|other| other.api.url.origin() == *origin);
                Arc::new(RateLimit::new(neighbours.filter_map(|other| other.api.requests_per_second).reduce(f64::min)))
            });
            let transport = Transport::new(api, Arc::clone(limit), deadline);
            clients.push(Client::new(api, platform, grants, transport).await?);
        }
        Ok(clients)
    }
}

impl Member {
    fn root(name: &str, api: &Api) -> Self {
        let (name, selection) = (name.to_owned(), selection(api));
        Self { name, api: api.clone(), children: Vec::new(), selection, is_under_delta: false }
    }

    fn child(&self, name: &str, api: &Api) -> Self {
        let mut api = api.clone();
        if api.url.origin() == self.api.url.origin() {
            api.auth = api.auth.or_else(|| self.api.auth.clone());
            // A child's own parent fills the placeholders, so headers that have one are not passed on.
            let is_fixed = |value: &MaybeSecret| {
                self.api.for_each.is_none() || !matches!(value, MaybeSecret::Plain(text) if text.contains('{'))
            };
            let is_set = |name: &str| api.headers.keys().any(|own| own.eq_ignore_ascii_case(name));
            let inherited = self.api.headers.iter().filter(|(name, value)| is_fixed(value) && !is_set(name));
            let inherited: Vec<_> = inherited.map(|(name, value)| (name.clone(), value.clone())).collect();
            api.headers.extend(inherited);
        }
        let for_each = api.for_each.as_ref().map(|for_each| (&for_each.values, &for_each.condition, &for_each.under));
        let selection = Digest::of_json(&(self.selection, selection(&api), account(&api), for_each));
        let is_under_delta = self.is_under_delta || self.api.delta.is_some();
        Self { name: name.to_owned(), api, children: Vec::new(), selection, is_under_delta }
    }

    /// How many of its lists are read at once.
    pub fn concurrency(&self) -> usize {
        self.api.for_each.as_ref().map_or(1, |for_each| for_each.concurrency)
    }
}

/// Identifies who asks, as far as the configuration says so openly. Another account may see other records.
pub fn account(api: &Api) -> Option<Digest> {
    let name = match api.auth.as_ref()? {
        Auth::Basic { username, .. } => username,
        Auth::Oauth2(oauth) => &oauth.client_id,
        Auth::Bearer(_) | Auth::ApiKey { .. } => return None,
    };
    match name {
        MaybeSecret::Plain(name) => Some(Digest::of(name.as_bytes())),
        MaybeSecret::Secret(_) => None,
    }
}

/// Identifies which records the settings select, since a watermark says nothing about those that others left out.
/// Stored states hold this digest, so a change to its ingredients makes every API start over.
fn selection(api: &Api) -> Digest {
    let settings = api.headers.iter().chain(&api.params).map(|(name, value)| match value {
        MaybeSecret::Plain(text) => format!("{name}={text}"),
        MaybeSecret::Secret(_) => name.clone(),
    });
    let mut settings: Vec<String> = settings.collect();
    settings.sort();
    let paging = api.paging.as_ref().map(|paging| {
        let scheme = match &paging.scheme {
            Scheme::Single => json!(["single"]),
            Scheme::NextUrl(from) => json!(["next_url", from.to_string()]),
            Scheme::Link(relation) => json!(["link", relation]),
            Scheme::Cursor { from, param } => json!(["cursor", from.to_string(), param]),
            Scheme::Offset { param, first } => json!(["offset", param, first]),
            Scheme::Page { param, first, total_pages } => {
                json!(["page", param, first, total_pages.as_ref().map(ToString::to_string)])
            }
        };
        json!([scheme, paging.has_more.as_ref().map(ToString::to_string)])
    });
    let delta = api.delta.as_ref().map(|delta| {
        let start = delta.start.as_ref().map(|start| &start.0);
        let format = delta.format.as_ref().map(|format| &format.pattern);
        let offset = delta.utc_offset.map(|zone| zone.0.seconds());
        json!([delta.field.to_string(), delta.param, start, delta.template, delta.unit, offset, format])
    });
    let records = api.records.as_ref().map(ToString::to_string);
    Digest::of(json!([api.url, Request::new(api).body, settings, records, paging, delta]).to_string().as_bytes())
}
