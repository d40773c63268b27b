//! JSON Schema ignores a keyword or format that it does not know. This keeps that from passing unnoticed.

use std::fmt;

use jsonschema::{Draft, ValidationOptions};
use serde_json::{Value, json};

use super::Tape;
use super::documents::pointer_token;

/// Keywords whose value is a schema, or a list of them.
const NESTING: &str = "additionalItems additionalProperties allOf anyOf contains contentSchema else if items not oneOf \
    prefixItems propertyNames then unevaluatedItems unevaluatedProperties";
/// Keywords whose value maps names to schemas.
const NAMING: &str = "$defs definitions dependencies dependentSchemas patternProperties properties";
const PLAIN: &str = "$anchor $comment $dynamicAnchor $dynamicRef $id $recursiveAnchor $recursiveRef $ref $schema $vocabulary \
    const contentEncoding contentMediaType default dependentRequired deprecated description enum example examples \
    exclusiveMaximum exclusiveMinimum format id maxContains maximum maxItems maxLength maxProperties minContains minimum \
    minItems minLength minProperties multipleOf pattern readOnly required title type uniqueItems writeOnly";
const FORMATS: &str = "date date-time duration email hostname idn-email idn-hostname ipv4 ipv6 iri iri-reference \
    json-pointer regex relative-json-pointer time uri uri-reference uri-template uuid";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SuspiciousKeyword {
    /// A JSON Pointer to the subschema that has it.
    pub pointer: String,
    /// A keyword, or the name of a format.
    pub keyword: String,
    pub suggestion: &'static str,
}

impl fmt::Display for SuspiciousKeyword {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pointer, keyword, suggestion } = self;
        write!(f, "{keyword:?} at #{pointer} is unknown and checks nothing; did you mean {suggestion:?}?")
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
    let is_keyword = |key: &str| [NESTING, NAMING, PLAIN].iter().any(|words| is_among(words, key));
    // Records often have fields by these names.
    let mut keys = root.as_object()?.keys().filter(|key| !is_among("id title description default", key)).peekable();
    if keys.peek().is_none() || keys.any(|key| is_keyword(key)) {
        return None;
    }
    let mut typos = Vec::new();
    find(root, "", &mut typos);
    let advice = typos.first().map_or("`silversmith init` makes a schema from samples".to_owned(), ToString::to_string);
    Some(format!("it has no keyword that checks anything; {advice}"))
}

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

pub(super) fn find(schema: &Value, pointer: &str, found: &mut Vec<SuspiciousKeyword>) {
    let inside = |pointer: &str, key: &str| format!("{pointer}/{}", pointer_token(key));
    for (index, schema) in schema.as_array().into_iter().flatten().enumerate() {
        find(schema, &format!("{pointer}/{index}"), found);
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let (word, vocabulary) = match value.as_str() {
            Some(format) if keyword == "format" => (format, &[FORMATS][..]),
            _ => (keyword.as_str(), &[NESTING, NAMING, PLAIN][..]),
        };
        if is_among(NESTING, keyword) {
            find(value, &inside(pointer, keyword), found);
        } else if is_among(NAMING, keyword) {
            for (name, schema) in value.as_object().into_iter().flatten() {
                find(schema, &inside(&inside(pointer, keyword), name), found);
            }
        } else if let Some(suggestion) = near_miss(word, vocabulary) {
            found.push(SuspiciousKeyword { pointer: pointer.to_owned(), keyword: word.to_owned(), suggestion });
        }
    }
}

fn near_miss(word: &str, vocabulary: &[&'static str]) -> Option<&'static str> {
    let distance =
        |known: &str| (strsim::damerau_levenshtein(&word.to_lowercase(), &known.to_lowercase()), known != word);
    let nearest = vocabulary.iter().flat_map(|words| words.split(' ')).min_by_key(|known| distance(known))?;
    (nearest != word && distance(nearest).0 <= if word.len() < 7 { 1 } else { 2 }).then_some(nearest)
}
