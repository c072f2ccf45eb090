//! Making the proposed changes in a TOML document, whichever way it writes its tables.

use amparo_core::evidence::Kind;
use amparo_core::review::{Change, NewRow, Proposal};
use amparo_core::table::Verdict;
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, TableLike, Value, value};

const ACTION: &str = "Retrying does not help. Find the cause with the provider, then release.";

pub fn apply(text: &str, proposals: &[Proposal]) -> Result<String, String> {
    let mut document: DocumentMut = text.parse().map_err(|_| "it is not valid TOML")?;
    for Proposal { dependency: name, why, change } in proposals {
        let missing = || format!("its dependency `{name}` is not the one that the gateway is running");
        let dependency = document
            .get_mut("dependencies")
            .and_then(|all| all.as_table_like_mut()?.get_mut(name))
            .ok_or_else(missing)?;
        let done = match change {
            Change::Row(row) => put_row(dependency, row, why),
            Change::Setting { route, key, field, value } => {
                let new = value.as_i64().map_or_else(|| quoted(value.as_str().unwrap_or_default()), Value::from);
                let holder = match route {
                    Some(route) => list(dependency, "routes").into_iter().nth(*route),
                    None => Holder::of(dependency),
                };
                holder.and_then(|mut holder| holder.set_field(key, field, new, why))
            }
        };
        done.ok_or_else(missing)?;
    }
    Ok(document.to_string())
}

/// A string that reads back as `text` and as nothing else: not as a `${...}`, and not as a command to a terminal.
fn quoted(text: &str) -> Value {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.to_string(),
        _ => format!("\\U{:08X}", c as u32),
    };
    format!("\"{}\"", text.replace("${", "$${").chars().map(escape).collect::<String>())
        .parse()
        .expect("all is escaped")
}

/// A table, and whether its keys have lines of their own, which can take a comment.
struct Holder<'a>(&'a mut dyn TableLike, bool);

impl<'a> Holder<'a> {
    fn of(item: &'a mut Item) -> Option<Holder<'a>> {
        let lines = item.as_table().is_some_and(|table| !table.is_dotted());
        Some(Holder(item.as_table_like_mut()?, lines))
    }

    fn text(&self, key: &str) -> String {
        self.0.get(key).and_then(Item::as_str).unwrap_or_default().trim().into()
    }

    /// Keeps what stands around the old value. `false` if that was the same.
    fn set(&mut self, key: &str, mut new: Value) -> bool {
        match self.0.get_mut(key).and_then(Item::as_value_mut) {
            Some(old)
                if (old.as_str(), old.as_integer(), old.as_bool())
                    == (new.as_str(), new.as_integer(), new.as_bool()) =>
            {
                return false;
            }
            Some(old) => {
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
            None => {
                self.0.insert(key, value(new));
                if !self.1 && !self.0.is_dotted() {
                    self.0.fmt();
                }
            }
        }
        true
    }

    fn explain(&mut self, key: &str, why: &str) {
        let is_value = self.0.get(key).is_some_and(Item::is_value);
        if let Some(mut key) = self.0.key_mut(key).filter(|_| self.1 && is_value) {
            let above = key.leaf_decor().prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default().to_owned();
            let indent = above.rsplit('\n').next().unwrap_or_default();
            key.leaf_decor_mut().set_prefix(format!("{above}# {}\n{indent}", why.replace(char::is_control, " ")));
        }
    }

    fn set_field(&mut self, key: &str, field: &str, new: Value, why: &str) -> Option<()> {
        if Holder::of(self.0.entry(key).or_insert(value(InlineTable::new())))?.set(field, new) {
            self.explain(key, why);
        }
        Some(())
    }
}

fn list<'a>(dependency: &'a mut Item, key: &str) -> Vec<Holder<'a>> {
    match dependency.as_table_like_mut().and_then(|table| table.get_mut(key)) {
        Some(Item::ArrayOfTables(tables)) => tables.iter_mut().map(|table| Holder(table, true)).collect(),
        Some(Item::Value(Value::Array(all))) => {
            all.iter_mut().filter_map(|own| Some(Holder(own.as_inline_table_mut()?, false))).collect()
        }
        single => single.and_then(Holder::of).into_iter().collect(),
    }
}

fn conditions(kind: &Kind) -> InlineTable {
    let mut when = InlineTable::from_iter(kind.status.map(|status| ("status", i64::from(status))));
    if let Some(key) = &kind.key {
        let test = quoted(&key.value);
        when.insert(
            &key.condition,
            if key.place.is_empty() { test } else { InlineTable::from_iter([(&key.place, test)]).into() },
        );
    }
    when
}

fn fill(holder: &mut Holder, row: &NewRow, why: &str) {
    holder.set("then", quoted(row.then.name()));
    holder.explain("then", why);
    holder.0.remove("running");
    if row.doubt {
        holder.set("doubt", true.into());
    } else {
        holder.0.remove("doubt");
    }
    if row.spares_breaker {
        holder.set("breaker", false.into());
    }
    if row.then == Verdict::Park && !holder.0.contains_key("action") {
        holder.set("action", quoted(ACTION));
    }
}

fn put_row(dependency: &mut Item, row: &NewRow, why: &str) -> Option<()> {
    let mut rows = list(dependency, "causes");
    if let Some(own) = rows.iter_mut().find(|own| own.text("name") == row.name) {
        fill(own, row, why);
        return Some(());
    }
    // A new row must come before the wider row that takes it now.
    let wider = row.when.as_ref().and_then(|kind| {
        rows.iter().position(|own| own.text("name") == kind.cause || own.text("then") == Verdict::Unclassified.name())
    });
    let (at, mut new) = (wider.unwrap_or(rows.len()), Table::new());
    new["name"] = value(quoted(&row.name));
    new.extend(row.when.as_ref().map(|kind| ("when", value(conditions(kind)))));
    fill(&mut Holder(&mut new, true), row, why);
    let none = if dependency.is_table() { Item::ArrayOfTables(ArrayOfTables::new()) } else { value(Array::new()) };
    let causes = dependency.as_table_like_mut()?.entry("causes").or_insert(none);
    *causes = match std::mem::take(causes) {
        Item::ArrayOfTables(tables) => insert_table(tables.into_iter().collect(), at, new),
        Item::Table(mut table) => {
            table.set_dotted(false);
            insert_table(vec![table], at, new)
        }
        Item::Value(Value::Array(all)) => insert_inline(all, at, new),
        single => insert_inline(single.into_value().into_iter().collect(), at, new),
    };
    Some(())
}

fn insert_table(mut tables: Vec<Table>, at: usize, mut new: Table) -> Item {
    new.set_position(tables.get(at).and_then(Table::position));
    tables.insert(at, new);
    Item::ArrayOfTables(tables.into_iter().collect())
}

fn insert_inline(mut all: Array, at: usize, new: Table) -> Item {
    let mut new = Value::from(new.into_inline_table());
    let neighbour = all.iter().last().and_then(|last| last.decor().prefix()?.as_str()?.rsplit_once('\n'));
    if let Some((_, indent)) = neighbour {
        let indent = indent.to_owned();
        // What follows the last row's comma is that row's comment.
        let after = all.trailing().as_str().filter(|_| at == all.len()).and_then(|after| after.split_once('\n'));
        let (comment, rest) = after.map(|(comment, rest)| (comment.to_owned(), format!("\n{rest}"))).unzip();
        rest.into_iter().for_each(|rest| all.set_trailing(rest));
        new.decor_mut().set_prefix(format!("{}\n{indent}", comment.unwrap_or_default()));
    }
    all.insert_formatted(at, new);
    value(all)
}
