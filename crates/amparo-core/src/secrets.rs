//! Secrets inside a request: filled in when it is sent, masked when it is shown.

use http::{HeaderName, HeaderValue};

use crate::Request;
use crate::content::json::{self, JsonPath};
use crate::content::xml::XmlPath;
use crate::content::{Document, splice};
use crate::policy::Policy;
use crate::template::percent_encode;

pub const MASK: &str = "***";

/// One entry of `secrets`. It has no `Debug`.
#[derive(Clone)]
pub struct Secret {
    pub place: SecretPlace,
    pub value: Option<String>,
}

#[derive(Clone, Debug)]
pub enum SecretPlace {
    Header(HeaderName),
    /// A parameter of the query. A form field of that name is masked too.
    Query(String),
    Json(JsonPath),
    Xml(XmlPath),
}

/// Puts each secret's value in its place. A header or a parameter is added if it is missing; a body
/// is only changed where it has the place, and every other byte of it stays.
pub fn fill(secrets: &[Secret], request: &mut Request, limit: usize) {
    let valued = || secrets.iter().filter_map(|secret| Some((&secret.place, secret.value.as_deref()?)));
    for (place, value) in valued() {
        match place {
            SecretPlace::Header(name) => {
                if let Ok(mut value) = HeaderValue::try_from(value) {
                    value.set_sensitive(true);
                    request.headers.insert(name, value);
                }
            }
            SecretPlace::Query(name) => {
                request.target = format!("{}?{}", request.path(), with_parameter(request.query(), name, value));
            }
            SecretPlace::Json(_) | SecretPlace::Xml(_) => {}
        }
    }
    if request.body.is_empty()
        || !valued().any(|(place, _)| matches!(place, SecretPlace::Json(_) | SecretPlace::Xml(_)))
    {
        return;
    }
    if request.headers.contains_key(http::header::CONTENT_ENCODING) || str::from_utf8(&request.body).is_ok() {
        if let Some(text) = request.text(limit).and_then(|text| rewrite(&text, valued())) {
            request.set_body(text);
        }
    } else if let Some(text) = rewrite(&request.body.iter().copied().map(char::from).collect::<String>(), valued()) {
        // A single-byte encoding such as ISO-8859-1: one character for each byte keeps all the others as they were.
        let bytes =
            |c: char| u8::try_from(c).map_or_else(|_| format!("&#{};", u32::from(c)).into_bytes(), |byte| vec![byte]);
        request.body = text.chars().flat_map(bytes).collect();
        request.headers.insert(http::header::CONTENT_LENGTH, request.body.len().into());
    }
}

/// Takes out of `request` all that the configuration puts in when it is sent, so that it can be stored.
pub fn blank(policy: &Policy, request: &mut Request) {
    let valued = policy.secrets.iter().filter(|secret| secret.value.is_some());
    let blanks: Vec<_> = valued.map(|secret| Secret { value: Some(String::new()), ..secret.clone() }).collect();
    fill(&blanks, request, policy.limits.request_body);
    for secret in &blanks {
        if let SecretPlace::Header(name) = &secret.place {
            request.headers.remove(name);
        }
    }
    for name in policy.headers.keys() {
        request.headers.remove(name);
    }
}

/// A JSON or XML body with every secret masked.
pub fn mask_body(secrets: &[Secret], text: &str) -> String {
    let masked = rewrite(text, secrets.iter().map(|secret| (&secret.place, MASK)));
    masked.unwrap_or_else(|| Document::new(text).text().into())
}

/// Whether the form field `name` is a secret: by a `query` entry, or by a JSONPath that selects it in the form as an object.
pub fn is_secret_field(secrets: &[Secret], name: &str) -> bool {
    // `card[number]` is how forms write `$.card.number`.
    let steps = name.split(['[', ']']).filter(|step| !step.is_empty()).take(16).collect::<Vec<_>>();
    let nested = steps.iter().rev().fold(serde_json::json!(true), |inner, step| match step.parse::<u8>() {
        Ok(index) => serde_json::Value::Array((0..index).map(|_| serde_json::Value::Null).chain([inner]).collect()),
        Err(_) => serde_json::json!({ *step: inner }),
    });
    secrets.iter().any(|secret| match &secret.place {
        SecretPlace::Query(own) => own == name,
        SecretPlace::Json(path) => path.select(&nested).iter().any(|found| !found.is_null()),
        SecretPlace::Header(_) | SecretPlace::Xml(_) => false,
    })
}

fn rewrite<'a>(text: &str, values: impl Iterator<Item = (&'a SecretPlace, &'a str)>) -> Option<String> {
    let document = Document::new(text);
    let mut edits = Vec::new();
    for (place, value) in values {
        match place {
            SecretPlace::Json(path) => {
                edits.extend(path.spans(&document).into_iter().map(|span| (span, json::quote(value))))
            }
            SecretPlace::Xml(path) => edits.extend(path.edits(&document, value)),
            SecretPlace::Header(_) | SecretPlace::Query(_) => {}
        }
    }
    (!edits.is_empty()).then(|| splice(document.text(), edits))
}

pub(crate) fn is_parameter(pair: &str, name: &str) -> bool {
    form_urlencoded::parse(pair.as_bytes()).next().is_some_and(|(key, _)| key == name)
}

fn with_parameter(query: &str, name: &str, value: &str) -> String {
    let filled = format!("{}={}", percent_encode(name), percent_encode(value));
    let mut pairs: Vec<&str> = query.split('&').filter(|_| !query.is_empty()).collect();
    let at = pairs.iter().position(|pair| is_parameter(pair, name)).unwrap_or(pairs.len());
    pairs.retain(|pair| !is_parameter(pair, name));
    pairs.insert(at, &filled);
    pairs.join("&")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(place: SecretPlace, target: &str, body: &[u8]) -> Request {
        let mut request = Request { target: target.into(), body: body.to_vec().into(), ..Request::default() };
        fill(&[Secret { place, value: Some("a&\"b".into()) }], &mut request, 1 << 20);
        request
    }

    #[test]
    fn a_parameter_is_replaced_in_place_or_added() {
        let key = || SecretPlace::Query("key".into());
        assert_eq!(filled(key(), "/a?x=%20+&key=old&y&key=2", b"").target, "/a?x=%20+&key=a%26%22b&y");
        assert_eq!(filled(key(), "/a", b"").target, "/a?key=a%26%22b");
    }

    #[test]
    fn only_the_secret_changes_in_a_body() {
        let json = SecretPlace::Json(JsonPath::parse("$.auth.token").unwrap());
        assert_eq!(
            filled(json, "/", br#"{ "n": 1.50, "auth": {"token": null} }"#).body,
            r#"{ "n": 1.50, "auth": {"token": "a&\"b"} }"#
        );
        let xml = || SecretPlace::Xml(XmlPath::parse("//Token").unwrap());
        assert_eq!(
            filled(xml(), "/", br#"<a xmlns:n="n"><n:Token/><Token k=">"><![CDATA[x]]></Token></a>"#).body,
            r#"<a xmlns:n="n"><n:Token>a&amp;&quot;b</n:Token><Token k=">">a&amp;&quot;b</Token></a>"#
        );
        assert_eq!(
            filled(xml(), "/", b"<a>Pe\xf1a<Token></Token></a>").body,
            &b"<a>Pe\xf1a<Token>a&amp;&quot;b</Token></a>"[..]
        );
    }

    #[test]
    fn masks_cover_json_and_the_same_field_of_a_form() {
        let secrets = [Secret { place: SecretPlace::Json(JsonPath::parse("$.card.number").unwrap()), value: None }];
        assert_eq!(
            mask_body(&secrets, r#"{"card":{"number":4242,"name":"A"}}"#),
            r#"{"card":{"number":"***","name":"A"}}"#
        );
        assert!(is_secret_field(&secrets, "card[number]"));
        let listed = [Secret { place: SecretPlace::Json(JsonPath::parse("$.cards[1].number").unwrap()), value: None }];
        assert!(is_secret_field(&listed, "cards[1][number]") && !is_secret_field(&listed, "cards[2][number]"));
        assert!(!is_secret_field(&secrets, "card[name]"));
    }
}
