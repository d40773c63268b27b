//! JSON Schema ignores a keyword or format that its draft does not know. This finds them, so that users can be told.

use std::fmt;

use jsonschema::{Draft, ValidationOptions};
use serde_json::{Value, json};

use super::Tape;
use super::documents::pointer_token;
use super::rewrite::is_openapi;

/// Keywords whose value is a schema, or a list of them.
const NESTING: &str = "additionalItems additionalProperties allOf anyOf contains contentSchema else if items not oneOf \
    prefixItems propertyNames then unevaluatedItems unevaluatedProperties";
/// Keywords whose value maps names to schemas.
pub(super) const NAMING: &str = "$defs definitions dependencies dependentSchemas patternProperties properties";
const PLAIN: &str = "$anchor $comment $dynamicAnchor $dynamicRef $id $recursiveAnchor $recursiveRef $ref $schema $vocabulary \
    const contentEncoding contentMediaType default dependentRequired deprecated description enum example examples \
    exclusiveMaximum exclusiveMinimum format id maxContains maximum maxItems maxLength maxProperties minContains minimum \
    minItems minLength minProperties multipleOf pattern readOnly required title type uniqueItems writeOnly";
const FORMATS: &str = "date date-time duration email hostname idn-email idn-hostname ipv4 ipv6 iri iri-reference \
    json-pointer regex relative-json-pointer time uri uri-reference uri-template uuid";

/// Keywords that only some drafts check: the first and last of those drafts, and what to do in the others.
const DRAFT_KEYWORDS: [(&str, Draft, Draft, &str); 6] = [
    ("const contains propertyNames", Draft::Draft6, Draft::Draft202012, "name draft 6 or later in $schema"),
    ("if", Draft::Draft7, Draft::Draft202012, "name draft 7 or later in $schema"),
    (
        "dependentRequired dependentSchemas maxContains minContains unevaluatedItems unevaluatedProperties",
        Draft::Draft201909,
        Draft::Draft202012,
        "name draft 2019-09 or later in $schema",
    ),
    ("prefixItems $dynamicRef", Draft::Draft202012, Draft::Draft202012, "name draft 2020-12 in $schema"),
    ("$recursiveRef", Draft::Draft201909, Draft::Draft201909, "use $ref or $dynamicRef"),
    ("additionalItems", Draft::Draft4, Draft::Draft201909, "use prefixItems with items"),
];
/// Keywords that describe a value or hold definitions, and so lose nothing by being ignored.
const ANNOTATIONS: &str = "$anchor $comment $defs $dynamicAnchor $id $recursiveAnchor $ref $schema $vocabulary \
    contentEncoding contentMediaType default definitions deprecated description example examples id readOnly title writeOnly";

/// A keyword or format in a schema that checks nothing, though its author probably meant it to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SuspiciousKeyword {
    /// A JSON Pointer to the subschema that has it.
    pub pointer: String,
    /// A keyword, or the name of a format.
    pub keyword: String,
    /// Why it checks nothing, and what to do.
    pub advice: String,
}

impl fmt::Display for SuspiciousKeyword {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pointer, keyword, advice } = self;
        write!(f, "{keyword:?} at #{pointer} {advice}")
    }
}

pub(super) type Options<'a> = ValidationOptions<'a, std::sync::Arc<dyn jsonschema::Retrieve>, Tape>;

/// People use `uuid` and other later formats under draft 7 and before, and mean them.
pub(super) fn with_all_formats<'a>(options: Options<'a>, schema: &Value) -> Options<'a> {
    let draft = Draft::default().detect(schema);
    let unknown: Vec<_> = FORMATS.split(' ').filter(|format| !options.is_known_format(draft, format)).collect();
    unknown.into_iter().fold(options, |options, format| {
        let latest = jsonschema::options().should_validate_formats(true).build(&json!({"format": format}));
        let latest = latest.expect("a lone format is a valid schema");
        options.with_format(format, move |text| latest.is_valid(&text.into()))
    })
}

/// What is wrong with a root that has keys and checks nothing: it has a typo, or is a sample of the data.
pub(super) fn why_no_schema(root: &Value) -> Option<String> {
    if is_openapi(root) {
        let place = if root.get("swagger").is_some() { "/definitions" } else { "/components/schemas" };
        let names = root.pointer(place).and_then(Value::as_object);
        let example =
            names.and_then(|names| names.keys().next()).map_or("Order".to_owned(), |name| pointer_token(name));
        return Some(format!(
            "it is an OpenAPI document; point at one of its schemas by adding #{place}/{example} to its path"
        ));
    }
    // Records often have fields by these names.
    let mut keys = root.as_object()?.keys().filter(|key| !is_among("id title description default", key)).peekable();
    if keys.peek().is_none() || keys.any(|key| is_keyword(key)) {
        return None;
    }
    let mut typos = Vec::new();
    find(root, "", Draft::default(), &mut typos);
    let advice = typos.first().map_or("`silversmith init` makes a schema from samples".to_owned(), ToString::to_string);
    Some(format!("it has no keyword that checks anything; {advice}"))
}

fn is_keyword(word: &str) -> bool {
    [NESTING, NAMING, PLAIN].iter().any(|words| is_among(words, word))
}

pub(super) fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// Adds the suspicious keywords in `schema` to `found`. `draft` holds unless the schema names its own.
pub(super) fn find(schema: &Value, pointer: &str, draft: Draft, found: &mut Vec<SuspiciousKeyword>) {
    let inside = |pointer: &str, key: &str| format!("{pointer}/{}", pointer_token(key));
    let draft = draft.detect(schema);
    for (index, schema) in schema.as_array().into_iter().flatten().enumerate() {
        find(schema, &format!("{pointer}/{index}"), draft, found);
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let (word, vocabulary) = match value.as_str() {
            Some(format) if keyword == "format" => (format, &[FORMATS][..]),
            _ => (keyword.as_str(), &[NESTING, NAMING, PLAIN][..]),
        };
        let typo = || Some(format!("checks nothing; did you mean {:?}?", near_miss(word, vocabulary)?));
        if let Some(advice) = why_ignored(keyword, schema, draft).or_else(typo) {
            found.push(SuspiciousKeyword { pointer: pointer.to_owned(), keyword: word.to_owned(), advice });
        } else if is_among(NESTING, keyword) {
            find(value, &inside(pointer, keyword), draft, found);
        } else if is_among(NAMING, keyword) {
            for (name, schema) in value.as_object().into_iter().flatten() {
                find(schema, &inside(&inside(pointer, keyword), name), draft, found);
            }
        }
    }
}

/// Why `draft` passes over a keyword of `schema` that has a meaning elsewhere.
fn why_ignored(keyword: &str, schema: &Value, draft: Draft) -> Option<String> {
    let is_unknown = |first, last| draft < first || draft > last && draft <= Draft::Draft202012;
    let limited =
        DRAFT_KEYWORDS.iter().find(|(words, first, last, _)| is_among(words, keyword) && is_unknown(*first, *last));
    let is_beside_reference = draft <= Draft::Draft7 && schema["$ref"].is_string() && is_keyword(keyword);
    Some(match limited {
        Some((.., advice)) => format!("checks nothing, because this schema's draft does not have it; {advice}"),
        None if keyword == "nullable" && schema[keyword] == true => {
            "has no effect outside OpenAPI 3.0; add \"null\" to the type, as in [\"string\", \"null\"]".to_owned()
        }
        None if is_among("disallow divisibleBy extends", keyword) => {
            "checks nothing, because only draft 3 has it".to_owned()
        }
        None if is_beside_reference && !is_among(ANNOTATIONS, keyword) => {
            "checks nothing, because up to draft 7 all beside a $ref is ignored; put the $ref into an allOf".to_owned()
        }
        None => return None,
    })
}

fn near_miss(word: &str, vocabulary: &[&'static str]) -> Option<&'static str> {
    if vocabulary.iter().any(|words| is_among(words, word)) {
        return None;
    }
    let distance =
        |known: &str| (strsim::damerau_levenshtein(&word.to_lowercase(), &known.to_lowercase()), known != word);
    let nearest = vocabulary.iter().flat_map(|words| words.split(' ')).min_by_key(|known| distance(known))?;
    (distance(nearest).0 <= if word.len() < 7 { 1 } else { 2 }).then_some(nearest)
}
