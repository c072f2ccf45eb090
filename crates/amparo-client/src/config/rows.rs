//! Reading `causes`, and the settings that a whole table shares.

use amparo_core::content::xml::XmlPath;
use amparo_core::engine::Refusal;
use amparo_core::route::Route;
use amparo_core::table::{Condition, Origin, Place, Row, Table, Test, Unit, Verdict, Wait, When};

use super::conditions::{Subject, json_path, when};
use super::node::{Fields, Node, Result, suggest};

/// Lays the rows and settings of a dependency or a preset over `table`.
pub(super) fn overlay(fields: &mut Fields, table: &mut Table, origin: Origin, routes: &[Route]) -> Result<()> {
    fields.set("wait", &mut table.wait, |node| node.list(wait))?;
    fields.set("error_key", &mut table.error_key, |node| node.list(error_key))?;
    fields.set("partial_when", &mut table.partial_when, |node| node.list(|item| when(&item, Subject::Answer)))?;
    let mut rows: Vec<Row> = Vec::new();
    for node in fields.take("causes").iter().flat_map(Node::items) {
        let row = node.fields(|fields| row(fields, table, &rows, origin, routes))?;
        rows.push(row);
    }
    table.overlay(rows);
    Ok(())
}

/// Names stand in headers, URNs and metric labels as they are.
pub(super) fn name(text: &str) -> std::result::Result<String, String> {
    let text = text.trim();
    let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if plain && text.len() <= 64 && text.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return Ok(text.into());
    }
    Err(format!(
        "`{text}` cannot be a name: use up to 64 letters, digits, `-`, `_` and `.`, starting with a letter or digit"
    ))
}

fn row(fields: &mut Fields, below: &Table, earlier: &[Row], origin: Origin, routes: &[Route]) -> Result<Row> {
    let name = fields.need("name", None, "\"quota-exhausted\"", |node| {
        let name = node.parsed(name)?;
        if name == Verdict::Unclassified.name() || Refusal::ALL.iter().any(|refusal| refusal.describe().0 == name) {
            return Err(node.flaw(format!("`{name}` is one of Amparo's own causes")).help("choose another name"));
        }
        if earlier.iter().any(|row| row.name == name) {
            return Err(node
                .flaw(format!("there is already a row named `{name}`"))
                .help("give one row alternatives: `when = [{ ... }, { ... }]`"));
        }
        Ok(name)
    })?;
    let replaced = below.rows().find(|row| row.name == name);
    let alternatives = fields.need("when", replaced.map(|_| Vec::new()), "{ status = 429 }", |node| {
        node.nonempty_list(|item| check_routes(&item, when(&item, Subject::Attempt)?, routes))
    })?;
    let in_force = replaced.filter(|_| alternatives.is_empty()).map_or(&alternatives, |row| &row.when);
    let then = fields.need("then", None, "\"retry\"", |node| {
        match node.choice(&Verdict::ALL.map(|verdict| (verdict.name(), verdict)))? {
            Verdict::Ok if in_force.iter().any(When::is_for_transport) => Err(node
                .flaw("an attempt without an answer cannot be `ok`")
                .help("answer for it with a `static` fallback")),
            verdict => Ok(verdict),
        }
    })?;
    let mut row = Row::new(&name, alternatives, then, origin);
    // A row that keeps the old conditions is an edit of the old row, so what it leaves unsaid stays too.
    if let Some(old) = replaced.filter(|old| row.when.is_empty() && old.then == then) {
        row = Row { when: Vec::new(), origin, ..old.clone() };
    }
    fields.set("note", &mut row.note, |node| node.string().map(Some))?;
    if matches!(then, Verdict::Ok | Verdict::Unclassified) {
        return Ok(row);
    }
    fields.set("action", &mut row.action, |node| node.string().map(Some))?;
    fields.set("wait", &mut row.wait, |node| node.list(wait))?;
    fields.set("breaker", &mut row.breaker, Node::boolean)?;
    if then == Verdict::Retry {
        fields.set("running", &mut row.running, Node::boolean)?;
    }
    if matches!(then, Verdict::Park | Verdict::Close) {
        fields.set("doubt", &mut row.doubt, Node::boolean)?;
    }
    fields.set("pause", &mut row.pause, Node::boolean)?;
    Ok(row)
}

fn check_routes(node: &Node, when: When, routes: &[Route]) -> Result<When> {
    let known: Vec<&str> = routes.iter().map(|route| route.name.as_str()).collect();
    for condition in when.conditions() {
        if let Condition::Route(Test::AnyOf(names)) = condition
            && let Some(name) =
                names.iter().find(|name| !routes.iter().any(|route| route.name == **name || route.text == **name))
        {
            return Err(node
                .flaw(format!("no route has the name or the `match` \"{name}\""))
                .help(suggest(name, &known)));
        }
    }
    Ok(when)
}

fn place(fields: &mut Fields) -> Result<Option<Place>> {
    let places = [
        fields.get("header", Node::header_name)?.map(Place::Header),
        fields.get("json", |node| node.parsed(json_path))?.map(Place::Json),
        fields.get("xml", |node| node.parsed(XmlPath::parse))?.map(Place::Xml),
        fields.get("part", |node| node.parsed(json_path))?.map(Place::Part),
    ];
    let mut places = places.into_iter().flatten();
    match (places.next(), places.next()) {
        (first, None) => Ok(first),
        _ => Err(fields
            .node
            .flaw("name one place in each entry")
            .help("list several entries; the first that is present wins")),
    }
}

fn wait(node: Node) -> Result<Wait> {
    if !node.is_table() {
        return node.duration().map(Wait::Constant);
    }
    let found = node.fields(|fields| {
        if let Some(place) = place(fields)? {
            return Ok(Some(Wait::At(place, fields.need("unit", None, "\"s\"", |node| node.choice(&Unit::NAMES))?)));
        }
        let Some(needed) = fields.get("needed", |node| node.parsed(json_path))? else { return Ok(None) };
        let mut path = |key| fields.need(key, None, "\"$.path\"", |node| node.parsed(json_path));
        Ok(Some(Wait::Refill { needed, available: path("available")?, rate: path("rate")? }))
    })?;
    found.ok_or_else(|| node.expected("a duration, a place with its `unit`, or `needed`, `available` and `rate`"))
}

fn error_key(node: Node) -> Result<Place> {
    if node.is_table() {
        return node.fields(place)?.ok_or_else(|| node.expected("a place such as `{ json = \"$.error.code\" }`"));
    }
    node.parsed(|text| {
        if text.starts_with('/') { XmlPath::parse(text).map(Place::Xml) } else { json_path(text).map(Place::Json) }
    })
}
