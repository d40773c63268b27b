//! Finds the records in a response, and tells a page that has none from an error page.

use std::borrow::Cow;

use engine::{Kind, Path, Step, Value};
use pipeline::config::api::Api;

use super::signs::{Envelope, is_among};

/// A record, with its name if the list is an object that is keyed by id.
pub type Item<'a> = (Option<Cow<'a, str>>, Value<'a>);

/// None if the page leaves its list out, as some APIs do with an empty one.
pub fn find<'a>(api: &Api, root: Value<'a>, envelope: &Envelope<'_>) -> Result<Option<Vec<Item<'a>>>, String> {
    let steps = api.records.as_ref().map_or(&[][..], Path::steps);
    let (way, inside) = steps.split_at(steps.iter().position(Step::is_wildcard).unwrap_or(steps.len()));
    let follow = |steps: &[Step]| Path::new(steps.to_vec()).first(root);
    let is_keyed = inside.first() == Some(&Step::Members);

    let items: Vec<Item<'a>> = match follow(way).map(|list| (list, list.kind())) {
        Some((list, Kind::Array)) if !is_keyed => list.elements().map(|record| (None, record)).collect(),
        Some((list, Kind::Object)) if is_keyed => list.members().map(|(name, record)| (Some(name), record)).collect(),
        Some((record, Kind::Object)) if is_one_record(api, root) => vec![(None, record)],
        Some((_, Kind::Null)) if api.records_optional || !envelope.explains_missing_list() => Vec::new(),
        None if api.records_optional && root.kind() == Kind::Object => return Ok(None),
        None if envelope.holds_only_paging_fields() && root.kind() == Kind::Object => {
            // GraphQL, for one, puts null further out when it could not answer.
            let is_cut_off = (1..way.len()).filter_map(|end| follow(&way[..end])).any(|it| it.kind() != Kind::Object);
            return if is_cut_off { Err(no_list(api, root)) } else { Ok(None) };
        }
        _ => return Err(no_list(api, root)),
    };
    let [_, rest @ ..] = inside else { return Ok(Some(items)) };
    let rest = Path::new(rest.to_vec());
    let records = items.into_iter().enumerate().map(|(index, (name, item))| {
        let lacking = || format!("item {} of the list has no {rest}, where `records` leads", index + 1);
        Ok((name, rest.first(item).ok_or_else(lacking)?))
    });
    records.collect::<Result<_, _>>().map(Some)
}

/// Whether a child's `records` names one object in this response, as with `/issues/{number}`.
pub fn is_one_record(api: &Api, root: Value<'_>) -> bool {
    let path = api.records.as_ref().filter(|path| !path.steps().iter().any(Step::is_wildcard));
    let is_object = path.and_then(|path| path.first(root)).is_some_and(|found| found.kind() == Kind::Object);
    api.for_each.is_some() && api.paging.is_none() && is_object
}

fn no_list(api: &Api, root: Value<'_>) -> String {
    let cause = match &api.records {
        Some(path) => format!("the response has no array at {path}"),
        None => "the response is not an array, and no `records` path says where to find one".to_owned(),
    };
    let advice = match array_in(root) {
        Some(found) => format!(r#"try `records = "${found}"`"#),
        None if api.records.is_some() => "and the API leaves out an empty list, set `records_optional = true`".into(),
        None if api.for_each.is_some() => r#"but the record itself, set `records = "$"`"#.to_owned(),
        None => return cause,
    };
    format!("{cause}. If it is no error page, {advice}")
}

/// The path of an array in the response, after its `$`. A name with digits or signs may be data, so it is not shown.
fn array_in(value: Value<'_>) -> Option<String> {
    let is_word = |name: &str| {
        (1..=32).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
    };
    match value.kind() {
        Kind::Array => Some("[*]".to_owned()),
        Kind::Object => value
            .members()
            .filter(|(name, _)| is_word(name) && !is_among(name, "error errors warnings links"))
            .find_map(|(name, inner)| Some(format!(".{name}{}", array_in(inner)?))),
        _ => None,
    }
}
