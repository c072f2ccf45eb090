//! Taking a request apart, and putting a smaller one together from some of its parts.

use std::ops::Range;

use percent_encoding::percent_decode_str;

use crate::Request;
use crate::content::json::{self, JsonPath};
use crate::content::{Document, splice};
use crate::secrets::is_parameter;

/// Where a request lists its parts.
#[derive(Clone, Debug)]
pub enum List {
    Json(JsonPath),
    /// A parameter that is repeated, or holds values separated by commas.
    Query(String),
    /// Lines of JSON: an action, then its document unless the action is `delete`.
    Bulk,
}

/// A request's parts, each as the caller wrote it.
pub(super) struct Split {
    pub items: Vec<String>,
    frame: Frame,
}

enum Frame {
    /// The body, and where the array stands in it.
    Json(String, Range<usize>),
    /// The parameter's name, and what goes between two values.
    Query(String, String),
    Bulk,
}

impl Split {
    pub fn of(list: &List, request: &Request, limit: usize) -> Result<Split, String> {
        let text = || request.text(limit).ok_or("the body cannot be decoded");
        match list {
            List::Json(path) => {
                let text = text()?;
                let document = Document::new(&text);
                let wrong = || format!("the body has no JSON array at {path}");
                let array = path.raw(&document).ok_or_else(wrong)?;
                let items = json::items(array).ok_or_else(wrong)?.into_iter().map(String::from).collect();
                Ok(Split { items, frame: Frame::Json(document.text().into(), json::span(document.text(), array)) })
            }
            List::Query(name) => Split::of_query(name, request.query()),
            List::Bulk => Split::of_bulk(Document::new(&text()?).text()),
        }
    }

    fn of_query(name: &str, query: &str) -> Result<Split, String> {
        let pairs = query.split('&').filter(|pair| is_parameter(pair, name));
        let (separator, items) =
            match pairs.map(|pair| pair.split_once('=').unwrap_or((pair, ""))).collect::<Vec<_>>()[..] {
                [] => return Err(format!("the query has no parameter `{name}`")),
                [(_, list)] => {
                    let comma = [",", "%2C", "%2c"].into_iter().find(|comma| list.contains(comma)).unwrap_or(",");
                    (comma.into(), list.split(comma).collect::<Vec<_>>())
                }
                ref repeated => (format!("&{}=", repeated[0].0), repeated.iter().map(|(_, value)| *value).collect()),
            };
        let items = items.into_iter().filter(|item| !item.is_empty()).map(String::from).collect();
        Ok(Split { items, frame: Frame::Query(name.into(), separator) })
    }

    fn of_bulk(text: &str) -> Result<Split, String> {
        let (mut lines, mut items) = (text.lines().zip(1..), Vec::new());
        while let Some((action, number)) = lines.find(|(line, _)| !line.trim().is_empty()) {
            let members: serde_json::Map<_, _> =
                serde_json::from_str(action).map_err(|_| format!("line {number} of the body is not a bulk action"))?;
            items.push(if members.contains_key("delete") {
                format!("{action}\n")
            } else {
                let (document, _) =
                    lines.next().ok_or_else(|| format!("the action on line {number} has no document"))?;
                format!("{action}\n{document}\n")
            });
        }
        Ok(Split { items, frame: Frame::Bulk })
    }

    /// What names an item: its value at `path`, or the item itself if it is a plain value.
    pub fn id(&self, item: &str, path: Option<&JsonPath>) -> Option<String> {
        match (&self.frame, path) {
            (Frame::Query(..), _) => Some(percent_decode_str(&item.replace('+', " ")).decode_utf8_lossy().into()),
            (Frame::Json(..), _) if !item.starts_with(['{', '[']) => json::raw_scalar(item),
            (Frame::Json(..), Some(path)) => json::raw_scalar(path.raw(&Document::new(item))?),
            (Frame::Bulk, Some(path)) => json::raw_scalar(path.raw(&Document::new(item.lines().next()?))?),
            (_, None) => None,
        }
    }

    /// Makes `request` ask for the `wanted` items only.
    pub fn narrow(&self, request: &mut Request, wanted: &[usize]) {
        let items: Vec<&str> = wanted.iter().map(|index| self.items[*index].as_str()).collect();
        match &self.frame {
            Frame::Json(body, array) => {
                request.set_body(splice(body, vec![(array.clone(), format!("[{}]", items.join(",")))]))
            }
            Frame::Bulk => request.set_body(items.concat()),
            Frame::Query(name, separator) => {
                let mut values = Some(items.join(separator));
                let rewrite = |pair: &str| match is_parameter(pair, name) {
                    true => Some(format!("{}={}", pair.split('=').next()?, values.take()?)),
                    false => Some(pair.to_owned()),
                };
                let query = request.query().split('&').filter_map(rewrite).collect::<Vec<_>>().join("&");
                request.target = format!("{}?{query}", request.path());
            }
        }
    }
}
