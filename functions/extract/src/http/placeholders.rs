//! Puts a parent record's values into a child's request, each escaped for its place.

use pipeline::config::api::{Api, fill_placeholders, lone_placeholder};
use pipeline::secret::MaybeSecret;
use serde_json::{Map, Value};

use super::request::{Request, encode, set_query, text_of};

/// What `for_each.values` found in one parent record, by name.
pub type ParentValues = Map<String, Value>;

/// Why no request can be made for a parent.
pub enum Unusable {
    /// The value of this name is null or absent.
    Missing(String),
    /// The value of this name is an array or object outside a body, or is text that its place cannot hold.
    Unfit(String),
}

impl Request {
    /// The configured request for one parent.
    pub fn for_parent(api: &Api, values: &ParentValues) -> Result<Self, Unusable> {
        let mut request = Self::new(api);
        // The template is sent only once there is a watermark, but a parent that cannot fill it is unusable already.
        if let Some(template) = api.delta.as_ref().and_then(|delta| delta.template.as_ref()) {
            fill_text(template, values)?;
        }
        // As a segment, these would be read as another path, even when they are percent-encoded.
        let segment = |text: &str| (!matches!(text, "" | "." | "..")).then(|| encode(text));
        request.url.set_path(&fill(api.url.path(), values, segment)?);
        let query = api
            .url
            .query()
            .map(|query| fill(query, values, |text| (!text.is_empty()).then(|| encode(text))))
            .transpose()?;
        request.url.set_query(query.as_deref());
        for (name, value) in &api.params {
            if let MaybeSecret::Plain(template) = value {
                set_query(&mut request.url, name, &fill_text(template, values)?);
            }
        }
        for (name, value) in &api.headers {
            if let MaybeSecret::Plain(template) = value
                && template.contains('{')
            {
                let line = |text: &str| (!text.contains(char::is_control)).then(|| text.to_owned());
                request.headers.insert(name.clone(), fill(template, values, line)?);
            }
        }
        request.body.iter_mut().try_for_each(|body| fill_body(body, values))?;
        Ok(request)
    }
}

/// For a parameter, which is escaped as a whole afterwards. Many servers take an empty one for no filter at all, and
/// would list the children of every parent.
pub fn fill_text(template: &str, values: &ParentValues) -> Result<String, Unusable> {
    fill(template, values, |text| (!text.is_empty()).then(|| text.to_owned()))
}

/// `escape` gives None for text that cannot stand in this place.
fn fill(template: &str, values: &ParentValues, escape: impl Fn(&str) -> Option<String>) -> Result<String, Unusable> {
    let mut problem = None;
    let filled = fill_placeholders(template, |name| {
        let text = match values.get(name)? {
            Value::Null => Err(Unusable::Missing(name.to_owned())),
            Value::Array(_) | Value::Object(_) => Err(Unusable::Unfit(name.to_owned())),
            scalar => escape(&text_of(scalar)).ok_or_else(|| Unusable::Unfit(name.to_owned())),
        };
        text.map_err(|unusable| problem = Some(unusable)).ok()
    });
    problem.map_or(Ok(filled), Err)
}

/// A string that is one placeholder and nothing else becomes the value itself, so a number stays a number.
fn fill_body(body: &mut Value, values: &ParentValues) -> Result<(), Unusable> {
    match body {
        Value::String(template) => {
            *body = match lone_placeholder(template).and_then(|name| values.get(name)).filter(|value| !value.is_null())
            {
                Some(value) => value.clone(),
                None => fill(template, values, |text| Some(text.to_owned()))?.into(),
            };
            Ok(())
        }
        Value::Array(items) => items.iter_mut().try_for_each(|item| fill_body(item, values)),
        Value::Object(members) => members.values_mut().try_for_each(|member| fill_body(member, values)),
        _ => Ok(()),
    }
}
