//! The `Link` header (RFC 8288).

use reqwest::header::{HeaderMap, LINK};

/// The target of the first link with this relation.
pub fn find(headers: &HeaderMap, relation: &str) -> Option<String> {
    headers.get_all(LINK).iter().find_map(|header| find_in(&String::from_utf8_lossy(header.as_bytes()), relation))
}

fn find_in(mut header: &str, relation: &str) -> Option<String> {
    loop {
        let (target, rest) = header.split_once('<')?.1.split_once('>')?;
        let (parameters, rest) = split_unquoted(rest, ',');
        if has_relation(parameters, relation) {
            return Some(target.trim().to_owned());
        }
        header = rest;
    }
}

fn has_relation(mut parameters: &str, relation: &str) -> bool {
    while !parameters.is_empty() {
        let (parameter, rest) = split_unquoted(parameters, ';');
        if let Some((name, value)) = parameter.split_once('=')
            && name.trim().eq_ignore_ascii_case("rel")
        {
            return value.split(['"', '\'', ' ', '\t']).any(|name| name.eq_ignore_ascii_case(relation));
        }
        parameters = rest;
    }
    false
}

fn split_unquoted(text: &str, separator: char) -> (&str, &str) {
    let (mut quoted, mut escaped) = (false, false);
    for (at, character) in text.char_indices() {
        match character {
            _ if escaped => escaped = false,
            '\\' => escaped = quoted,
            '"' => quoted = !quoted,
            _ if character == separator && !quoted => return (&text[..at], &text[at + 1..]),
            _ => {}
        }
    }
    (text, "")
}

#[cfg(test)]
mod tests {
    use super::find_in;

    #[test]
    fn finds_the_relation_among_others() {
        for (header, expected) in [
            (r#"<a>; rel="prev", <b>; rel="next""#, Some("b")),
            ("<a?ids=1,2;3>;rel=NEXT", Some("a?ids=1,2;3")),
            (r#"<a>; title="x, <c>; rel=next \" "; rel="last", <b>; rel="last next""#, Some("b")),
            (r#"<a>; rel="next-archive", <b?rel=next>; rel="last""#, None),
            ("", None),
        ] {
            assert_eq!(find_in(header, "next").as_deref(), expected, "{header}");
        }
    }
}
