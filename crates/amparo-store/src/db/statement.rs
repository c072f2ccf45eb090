//! The statements in `sql/`, which SQLite and PostgreSQL share.
//!
//! `-- name: x` starts a statement, and `-- name: {x}` a piece that later ones include. `:x` is a parameter. A line that
//! ends in `-- if :x` is left out unless `x` was given.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use amparo_core::Fingerprint;
use parking_lot::Mutex;

use super::Value;

const FILES: [&str; 7] = [
    include_str!("../../sql/jobs.sql"),
    include_str!("../../sql/worker.sql"),
    include_str!("../../sql/memory.sql"),
    include_str!("../../sql/inbox.sql"),
    include_str!("../../sql/evidence.sql"),
    include_str!("../../sql/watch.sql"),
    include_str!("../../sql/outbox/relay.sql"),
];

struct Source {
    /// Each with the parameter that it depends on.
    lines: Vec<(String, Option<&'static str>)>,
    conditions: Vec<&'static str>,
    /// By the conditions that hold, as bits.
    forms: Mutex<HashMap<u32, Arc<Form>>>,
}

/// SQL with `$1`, `$2` and so on, and the names of those.
struct Form {
    sql: Arc<str>,
    parameters: Vec<String>,
}

static SOURCES: LazyLock<HashMap<&'static str, Source>> = LazyLock::new(|| {
    let (mut pieces, mut sources) = (Vec::<(&str, String)>::new(), HashMap::new());
    for section in FILES.iter().flat_map(|file| file.split("-- name: ").skip(1)) {
        let mut lines = section.lines();
        let name = lines.next().unwrap_or_default();
        let read = |line: &'static str| {
            let (sql, condition) = line.split_once(" -- if :").map_or((line, None), |(sql, name)| (sql, Some(name)));
            (pieces.iter().fold(sql.to_owned(), |sql, (piece, text)| sql.replace(piece, text)), condition)
        };
        let lines: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("--")).map(read).collect();
        if name.starts_with('{') {
            pieces.push((name, lines.into_iter().map(|(sql, _)| sql + " ").collect()));
        } else {
            let conditions = lines.iter().filter_map(|(_, condition)| *condition).collect();
            sources.insert(name, Source { lines, conditions, forms: Mutex::default() });
        }
    }
    sources
});

impl Source {
    fn form(&self, given: impl Fn(&str) -> bool) -> Arc<Form> {
        let bits = self.conditions.iter().fold(0, |bits, name| bits << 1 | u32::from(given(name)));
        let make = || {
            let kept = self.lines.iter().filter(|(_, condition)| condition.is_none_or(&given));
            let text = kept.map(|(sql, _)| sql.as_str()).collect::<Vec<_>>().join("\n");
            let mut stretches = text.split(':');
            let (mut sql, mut parameters) = (stretches.next().unwrap_or_default().to_owned(), Vec::<String>::new());
            for stretch in stretches {
                let end = stretch.find(|c: char| !c.is_ascii_lowercase() && c != '_').unwrap_or(stretch.len());
                let (name, rest) = stretch.split_at(end);
                let known = parameters.iter().position(|known| known == name);
                sql += &format!("${}{rest}", known.unwrap_or(parameters.len()) + 1);
                parameters.extend(known.is_none().then(|| name.to_owned()));
            }
            Arc::new(Form { sql: sql.into(), parameters })
        };
        self.forms.lock().entry(bits).or_insert_with(make).clone()
    }
}

/// A statement whose parameters are still being given. Those that it does not use are ignored.
#[must_use]
pub struct Query {
    name: &'static str,
    given: Vec<(&'static str, Value)>,
}

pub fn query(name: &'static str) -> Query {
    Query { name, given: Vec::with_capacity(32) }
}

impl Query {
    pub fn set(mut self, name: &'static str, value: impl Into<Value>) -> Query {
        self.given.push((name, value.into()));
        self
    }

    /// Another statement, with the parameters given so far.
    pub fn instead(self, name: &'static str) -> Query {
        Query { name, ..self }
    }

    /// For a parameter that lines depend on.
    pub fn maybe(self, name: &'static str, value: Option<impl Into<Value>>) -> Query {
        match value {
            Some(value) => self.set(name, value),
            None => self,
        }
    }

    /// `table` must be safe to put into SQL.
    pub fn on_table(self, table: &str) -> Statement {
        let statement = Statement::from(self);
        Statement { sql: statement.sql.replace("{table}", table).into(), ..statement }
    }
}

#[derive(Clone)]
pub struct Statement {
    pub sql: Arc<str>,
    pub values: Vec<Value>,
}

impl From<Query> for Statement {
    fn from(Query { name, mut given }: Query) -> Statement {
        let form = SOURCES[name].form(|wanted| given.iter().any(|(name, _)| *name == wanted));
        let take = |wanted: &String| match given.iter().position(|(name, _)| name == wanted) {
            Some(at) => given.swap_remove(at).1,
            None => panic!("the statement `{name}` needs :{wanted}"),
        };
        Statement { sql: form.sql.clone(), values: form.parameters.iter().map(take).collect() }
    }
}

/// Statements that are committed together or not at all.
#[derive(Clone, Default)]
pub struct Unit {
    /// No other unit with one of these names runs at the same time, on any node.
    pub locks: Vec<Fingerprint>,
    pub statements: Vec<Statement>,
    /// Afterwards, no file is to hold what earlier units deleted.
    pub scrub: bool,
}

impl Unit {
    /// Gives the place of the statement's output.
    pub fn push(&mut self, statement: impl Into<Statement>) -> usize {
        self.statements.push(statement.into());
        self.statements.len() - 1
    }
}

impl From<Query> for Unit {
    fn from(query: Query) -> Unit {
        Unit { statements: vec![query.into()], ..Unit::default() }
    }
}
