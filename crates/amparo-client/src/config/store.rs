//! Reading `server.store` and `[[outbox]]`.

use std::path::{Path, PathBuf};

use url::Url;

use super::node::{Node, Result};

/// Where a database is. It has no `Debug`, as a URL may hold a password.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub enum Database {
    Sqlite(PathBuf),
    /// With the folder that files named in the URL are relative to.
    Postgres(Url, PathBuf),
    Mysql(Url),
}

impl Database {
    pub(super) fn below(self, folder: &Path) -> Database {
        match self {
            Database::Sqlite(path) => Database::Sqlite(folder.join(path)),
            Database::Postgres(url, _) => Database::Postgres(url, folder.into()),
            other => other,
        }
    }
}

/// Without a user, a password or options.
impl std::fmt::Display for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Database::Sqlite(path) => path.display().fmt(f),
            Database::Postgres(url, _) | Database::Mysql(url) => {
                write!(f, "{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath])
            }
        }
    }
}

/// A table in an application's database whose rows become jobs.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct OutboxConfig {
    pub database: Database,
    /// Safe to put into SQL as it is.
    pub table: String,
}

impl OutboxConfig {
    pub const TABLE: &str = "amparo_outbox";

    /// A table's name, with or without its schema, that needs no quotes.
    pub fn table_name(text: &str) -> std::result::Result<String, String> {
        let name = text.trim();
        let plain = |part: &str| {
            part.starts_with(|c: char| !c.is_ascii_digit())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let fit = name.len() <= 128 && name.split('.').count() <= 2 && name.split('.').all(plain);
        fit.then(|| name.into()).ok_or_else(|| {
            format!("`{name}` cannot be a table's name: use letters, digits and `_`, and `.` after a schema")
        })
    }
}

/// Never quotes the text. `None` for text without a scheme.
fn database(node: &Node) -> Result<Option<Database>> {
    let text = node.string()?;
    let Some((scheme, rest)) = text.trim().split_once(':') else { return Ok(None) };
    let url = || {
        let parsed = Url::parse(text.trim()).ok().filter(|url| rest.starts_with("//") && url.fragment().is_none());
        // A `/` or `?` in a password ends the host early, and the password would then be shown as part of the path.
        let mut url = parsed.filter(|url| !url.path().contains('@')).ok_or_else(|| {
            node.flaw(format!("`{}` is not a URL", node.key)).help(format!(
                "write it like \"{scheme}://user:password@host/database\", with the password percent-encoded"
            ))
        })?;
        let _ = url.set_scheme(if scheme.to_lowercase().starts_with("postgres") { "postgres" } else { "mysql" });
        Ok(url)
    };
    Ok(Some(match scheme.to_lowercase().as_str() {
        "sqlite" => Database::Sqlite(file(node, rest.strip_prefix("//").unwrap_or(rest))?),
        "postgres" | "postgresql" => Database::Postgres(url()?, PathBuf::new()),
        "mysql" | "mariadb" => Database::Mysql(url()?),
        _ => return Ok(None),
    }))
}

fn file(node: &Node, path: &str) -> Result<PathBuf> {
    match path.trim() {
        "" | ":memory:" => Err(node.expected("the path of a file")),
        path => Ok(path.into()),
    }
}

pub(super) fn store(node: &Node) -> Result<Database> {
    match database(node)? {
        Some(database @ (Database::Sqlite(_) | Database::Postgres(..))) => Ok(database),
        None if !node.string()?.contains("://") => Ok(Database::Sqlite(file(node, &node.string()?)?)),
        _ => Err(node.expected("the path of a SQLite file, or a postgres:// URL")),
    }
}

pub(super) fn outbox(node: Node) -> Result<OutboxConfig> {
    node.fields(|fields| {
        let database = fields.need("url", None, "\"postgres://user:password@host/shop\"", |node| {
            database(node)?.ok_or_else(|| node.expected("a postgres:// or mysql:// URL, or sqlite:PATH"))
        })?;
        let table = fields.get("table", |node| node.parsed(OutboxConfig::table_name))?;
        Ok(OutboxConfig {
            database: database.below(node.context.folder),
            table: table.unwrap_or(OutboxConfig::TABLE.into()),
        })
    })
}
