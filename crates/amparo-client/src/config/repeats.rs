//! Reading the keys that look inside a request: `verify`, `parts` and `secrets`.

use amparo_core::content::json::JsonPath;
use amparo_core::content::xml::XmlPath;
use amparo_core::parts::{List, Parts};
use amparo_core::route::{climbs, parse_method};
use amparo_core::secrets::{Secret, SecretPlace};
use amparo_core::table::{Condition, Test, When};
use amparo_core::template::{Template, find_hole};
use amparo_core::verify::Verify;
use http::Method;
use http::uri::PathAndQuery;

use super::conditions::{Subject, json_path, part_conditions, when};
use super::fallback::status;
use super::node::{Node, Result};
use super::policy::{header_value, settable};

fn path(node: &Node) -> Result<JsonPath> {
    node.parsed(json_path)
}

pub(super) fn verify(node: &Node, old: Option<Verify>) -> Result<Verify> {
    let old = old.as_ref();
    let verify = node.fields(|f| {
        let inherited = old.map(|old| (old.method.clone(), old.target.clone()));
        let (method, target) =
            f.need("request", inherited, "\"GET /payments/{json:$.reference}\"", |n| n.parsed(request_line))?;
        let header = |entry: &Node| Ok((entry.parsed_key(settable)?, entry.parsed(Template::parse)?));
        let headers = f.get("headers", |n| n.entries()?.iter().map(header).collect())?;
        Ok(Verify {
            method,
            target,
            headers: headers.or(old.map(|old| old.headers.clone())).unwrap_or_default(),
            body: f.get("body", |n| n.parsed(Template::parse))?.or(old.and_then(|old| old.body.clone())),
            after: f.need("after", old.map(|old| old.after), "\"2s\"", Node::duration)?,
            applied: f.need("applied", old.map(|old| old.applied.clone()), "{ status = 200 }", templated)?,
            absent: f.need("absent", old.map(|old| old.absent.clone()), "{ status = 404 }", templated)?,
            answer: f.get("answer", path)?.or(old.and_then(|old| old.answer.clone())),
        })
    })?;
    if verify.applied.to_string() == verify.absent.to_string() {
        return Err(node.flaw("`applied` and `absent` are the same, so a probe can tell nothing"));
    }
    Ok(verify)
}

fn request_line(text: &str) -> std::result::Result<(Method, Template), String> {
    let text = text.trim();
    let (method, target) = match text.split_once(char::is_whitespace).filter(|_| !text.starts_with('/')) {
        Some((method, target)) => (parse_method(method)?, target.trim_start()),
        None => (Method::GET, text),
    };
    let template = Template::parse(target)?;
    let literal = template.literal();
    if !literal.starts_with('/')
        || literal.contains(['#', '{', '}'])
        || climbs(&literal)
        || literal.parse::<PathAndQuery>().is_err()
    {
        return Err("the probe must be a method and a path below the dependency's URL, such as `GET /payments/{json:$.reference}`; \
                    a template is `{path:name}`, `{query:name}`, `{header:name}`, `{form:name}`, `{json:PATH}` or `{xml:PATH}`".into());
    }
    Ok((method, template))
}

fn templated(node: &Node) -> Result<When> {
    let when = when(node, Subject::Answer)?;
    for test in when.conditions().iter().filter_map(Condition::test) {
        if matches!(test, Test::Regex(regex) if find_hole(regex.as_str()).is_some()) {
            return Err(node
                .flaw("a template cannot stand in a regular expression")
                .help("use a value, `prefix`, `suffix` or `contains`"));
        }
        test.values()
            .iter()
            .try_for_each(|value| Template::parse(value).map(drop).map_err(|reason| node.flaw(reason)))?;
    }
    Ok(when)
}

pub(super) fn parts(node: &Node, old: Option<Parts>) -> Result<Parts> {
    let old = old.as_ref();
    let list = |text: &str| match text.trim().strip_prefix("query:") {
        Some(name) => Ok(List::Query(name.trim().into())),
        None if text.trim().eq_ignore_ascii_case("bulk") => Ok(List::Bulk),
        None => json_path(text).map(List::Json).map_err(|reason| format!("{reason}, nor `query:NAME` or `bulk`")),
    };
    let mut parts = node.fields(|f| {
        Ok(Parts {
            request: f.need("request", old.map(|old| old.request.clone()), "\"$.items\"", |n| n.parsed(list))?,
            results: f.need("results", old.map(|old| old.results.clone()), "\"$.results\"", path)?,
            id: f.get("id", path)?.or(old.and_then(|old| old.id.clone())),
            request_id: f.get("request_id", path)?.or(old.and_then(|old| old.request_id.clone())),
            ok: f.need("ok", old.map(|old| old.ok.clone()), "{ \"$.status\" = \"ok\" }", part_conditions)?,
            status: f.get("status", status)?.or(old.and_then(|old| old.status)),
            flag: f.get("flag", path)?.or(old.and_then(|old| old.flag.clone())),
        })
    })?;
    if matches!(parts.request, List::Bulk) && parts.flag.is_none() {
        parts.flag = JsonPath::parse("$.errors").ok();
    }
    Ok(parts)
}

pub(super) fn secret(node: Node) -> Result<Secret> {
    let (places, value) = node.fields(|f| {
        let places = [
            f.get("header", |n| n.parsed(settable))?.map(SecretPlace::Header),
            f.get("query", Node::string)?.map(SecretPlace::Query),
            f.get("json", path)?.map(SecretPlace::Json),
            f.get("xml", |n| n.parsed(XmlPath::parse))?.map(SecretPlace::Xml),
        ];
        Ok((places.into_iter().flatten().collect::<Vec<_>>(), f.take("value")))
    })?;
    let [place] =
        places.try_into().map_err(|_| node.flaw("a secret has exactly one of `header`, `query`, `json` and `xml`"))?;
    if let (SecretPlace::Header(_), Some(value)) = (&place, &value) {
        header_value(value)?;
    }
    Ok(Secret { place, value: value.as_ref().map(Node::scalar).transpose()? })
}
