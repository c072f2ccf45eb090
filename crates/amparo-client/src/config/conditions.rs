//! Reading conditions and their tests.

use std::ops::RangeInclusive;

use amparo_core::content::json::JsonPath;
use amparo_core::content::xml::XmlPath;
use amparo_core::route::parse_method;
use amparo_core::table::{Condition, Test, Transport, When};
use amparo_core::template::find_hole;

use super::node::{Fields, Node, Result, header_name};

/// What conditions are asked about, which decides the keys that they may use.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subject {
    /// A route's `when`.
    Request,
    /// `expect`, `applied` and `absent`.
    Answer,
    /// A row's `when`.
    Attempt,
}

pub(super) fn when(node: &Node, subject: Subject) -> Result<When> {
    let conditions = node.fields(|fields| {
        let mut all = Vec::new();
        if subject == Subject::Request {
            all.extend(keyed(fields, "query", |name| Ok(name.to_owned()), Condition::Query)?);
        } else {
            all.extend(fields.get("status", statuses)?.map(Condition::Status));
            all.extend(fields.get("type", test)?.map(Condition::Type));
        }
        all.extend(keyed(fields, "header", header_name, Condition::Header)?);
        all.extend(keyed(fields, "json", json_path, Condition::Json)?);
        all.extend(keyed(fields, "xml", XmlPath::parse, Condition::Xml)?);
        all.extend(fields.get("text", test)?.map(Condition::Text));
        if subject == Subject::Attempt {
            all.extend(keyed(fields, "part", json_path, Condition::Part)?);
            let transports = Transport::ALL.map(|kind| (kind.name(), kind));
            if let Some(node) = fields.take("transport") {
                if !all.is_empty() {
                    return Err(node
                        .flaw(
                            "`transport` means that no answer came, so conditions on the answer can never hold with it",
                        )
                        .help("list alternatives instead: `when = [{ transport = ... }, { status = ... }]`"));
                }
                all.push(Condition::Transport(node.nonempty_list(|item| item.choice(&transports))?));
            }
            all.extend(
                fields
                    .get("method", |node| node.nonempty_list(|item| item.parsed(parse_method)))?
                    .map(Condition::Method),
            );
            all.extend(fields.get("route", test)?.map(Condition::Route));
        }
        Ok(all)
    })?;
    nonempty(node, conditions)
}

/// `{ JSONPath = test }` on one part.
pub(super) fn part_conditions(node: &Node) -> Result<When> {
    nonempty(node, tests(node, json_path, Condition::Part)?)
}

fn nonempty(node: &Node, conditions: Vec<Condition>) -> Result<When> {
    if conditions.is_empty() {
        return Err(node.flaw(format!("`{}` has no condition, so it would match everything", node.key)));
    }
    Ok(When::new(conditions))
}

pub(super) fn json_path(text: &str) -> std::result::Result<JsonPath, String> {
    // It would parse, as a string in a filter, and then match nothing: an applied write would read as absent.
    if find_hole(text).is_some() {
        return Err("a template can stand in a value, but not in a JSONPath".into());
    }
    JsonPath::parse(text)
}

type ParseKey<K> = fn(&str) -> std::result::Result<K, String>;

fn keyed<K>(
    fields: &mut Fields,
    key: &'static str,
    parse: ParseKey<K>,
    make: fn(K, Test) -> Condition,
) -> Result<Vec<Condition>> {
    Ok(fields.get(key, |node| tests(node, parse, make))?.unwrap_or_default())
}

fn tests<K>(node: &Node, parse: ParseKey<K>, make: fn(K, Test) -> Condition) -> Result<Vec<Condition>> {
    node.entries()?.iter().map(|entry| Ok(make(entry.parsed_key(parse)?, test(entry)?))).collect()
}

fn test(node: &Node) -> Result<Test> {
    let values = |node: &Node| node.nonempty_list(|item| item.scalar());
    if !node.is_table() {
        return values(node).map(Test::AnyOf);
    }
    let negate =
        |inner| if let Test::Exists(wanted) = inner { Test::Exists(!wanted) } else { Test::Not(Box::new(inner)) };
    let found = node.fields(|fields| {
        Ok([
            fields.get("exists", Node::boolean)?.map(Test::Exists),
            fields.get("not", test)?.map(negate),
            fields.get("prefix", values)?.map(Test::Prefix),
            fields.get("suffix", values)?.map(Test::Suffix),
            fields.get("contains", values)?.map(Test::Contains),
            fields.get("regex", |node| node.parsed(Test::regex))?,
        ])
    })?;
    let found: Vec<Test> = found.into_iter().flatten().collect();
    let wrong =
        |_| node.flaw("a test takes exactly one of `exists`, `not`, `prefix`, `suffix`, `contains` and `regex`");
    <[Test; 1]>::try_from(found).map(|[only]| only).map_err(wrong)
}

fn statuses(node: &Node) -> Result<Vec<RangeInclusive<u16>>> {
    if node.is_table() {
        let excluded = node.fields(|fields| fields.need("not", None, "200", statuses))?;
        let mut ranges: Vec<RangeInclusive<u16>> = Vec::new();
        for status in (100..=999).filter(|status| !excluded.iter().any(|range| range.contains(status))) {
            let start = ranges.pop_if(|last| *last.end() + 1 == status).map_or(status, |last| *last.start());
            ranges.push(start..=status);
        }
        return Ok(ranges);
    }
    node.nonempty_list(|item| {
        let text = item.scalar()?.trim().to_lowercase();
        let range = match text.strip_suffix("xx") {
            Some(class) => class.parse::<u8>().ok().map(|class| u16::from(class) * 100..=u16::from(class) * 100 + 99),
            None => text.parse().ok().map(|status| status..=status),
        };
        range
            .filter(|range| (100..=999).contains(range.start()))
            .ok_or_else(|| item.expected("a status such as 429, or a class such as \"5xx\""))
    })
}
