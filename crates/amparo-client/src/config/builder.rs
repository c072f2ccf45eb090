//! A configuration made in code. It becomes TOML, so it is checked exactly as a file is.

use std::path::Path;
use std::time::Duration;

use toml::{Table, Value};

use super::{Config, ConfigError, Files};
use crate::Verdict;

/// Collects dependencies. See [`Config::builder`].
#[derive(Clone, Default)]
#[must_use]
pub struct Builder(Settings);

/// The keys of one dependency or route. Any key of `amparo.toml` that has no method here can be [`set`](Settings::set).
#[derive(Clone, Default)]
#[must_use]
pub struct Settings {
    table: Table,
    /// The first value that was not TOML.
    flaw: Option<String>,
}

impl Config {
    /// ```
    /// use std::time::Duration;
    /// use amparo_client::{Config, Verdict};
    ///
    /// let config = Config::builder()
    ///     .dependency("carrier", "https://api.carrier.example/v1", |carrier| {
    ///         (carrier.header("Authorization", "Bearer key").attempts(2))
    ///             .cause("quota-exhausted", r#"{ status = 429, json = { "$.code" = "quota" } }"#, Verdict::Park)
    ///             .route("GET /prices/*", |prices| prices.deadline(Duration::from_secs(2)).stale(Duration::from_secs(3600)))
    ///             .set("breaker.open_for", r#""30s""#)
    ///     })
    ///     .build()?;
    /// # Ok::<(), amparo_client::ConfigError>(())
    /// ```
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Reads the text of a configuration. The files that it names are relative to the working directory.
    pub fn from_toml(text: &str) -> Result<Config, ConfigError> {
        Config::parse(text, Path::new("the configuration"), &Files::default())
    }
}

/// As it is, with no `${...}` filled in.
fn literal(text: &str) -> Value {
    text.replace("${", "$${").into()
}

fn span(duration: Duration) -> Value {
    format!("{}ms", duration.as_secs_f64() * 1000.0).into()
}

impl Builder {
    pub fn dependency(self, name: &str, url: &str, settings: impl FnOnce(Settings) -> Settings) -> Builder {
        let own = settings(Settings::default().put(&["url"], literal(url)));
        Builder(self.0.heed(own.flaw).put(&["dependencies", name], own.table.into()))
    }

    /// A key outside any dependency, such as `server.store`, as in [`Settings::set`].
    pub fn set(self, key: &str, toml: &str) -> Builder {
        Builder(self.0.set(key, toml))
    }

    pub fn build(self) -> Result<Config, ConfigError> {
        match self.0.flaw {
            Some(flaw) => Err(ConfigError::of_file("the configuration", flaw, Some("a string needs its quotes"))),
            None => Config::from_toml(&self.0.table.to_string()),
        }
    }
}

impl Settings {
    fn put(mut self, path: &[&str], value: Value) -> Settings {
        fn put(table: &mut Table, path: &[&str], value: Value) {
            match (path, path.first().and_then(|key| table.get_mut(*key))) {
                ([], _) => {}
                ([key], _) => drop(table.insert((*key).into(), value)),
                ([_, rest @ ..], Some(Value::Table(inner))) => put(inner, rest, value),
                ([key, ..], _) => {
                    table.insert((*key).into(), Table::new().into());
                    put(table, path, value);
                }
            }
        }
        put(&mut self.table, path, value);
        self
    }

    fn heed(self, flaw: Option<String>) -> Settings {
        Settings { flaw: self.flaw.or(flaw), ..self }
    }

    fn push(mut self, list: &str, item: Settings) -> Settings {
        let earlier = match self.table.remove(list) {
            Some(Value::Array(items)) => items,
            single => single.into_iter().collect(),
        };
        self.heed(item.flaw).put(&[list], earlier.into_iter().chain([item.table.into()]).collect::<Vec<_>>().into())
    }

    /// Any dotted key, with its value written as TOML.
    pub fn set(self, key: &str, toml: &str) -> Settings {
        match toml.trim().parse() {
            Ok(value) => self.put(&key.split('.').collect::<Vec<_>>(), value),
            Err(_) => self.heed(Some(format!("the value of `{key}` is not TOML"))),
        }
    }

    pub fn preset(self, name: &str) -> Settings {
        self.put(&["preset"], literal(name))
    }

    /// A header that every request gets.
    pub fn header(self, name: &str, value: &str) -> Settings {
        self.put(&["headers", name], literal(value))
    }

    /// `timeouts.response`: for one attempt.
    pub fn timeout(self, timeout: Duration) -> Settings {
        self.put(&["timeouts", "response"], span(timeout))
    }

    /// `timeouts.total`: for the whole call.
    pub fn deadline(self, deadline: Duration) -> Settings {
        self.put(&["timeouts", "total"], span(deadline))
    }

    /// `retry.attempts`, the first included.
    pub fn attempts(self, attempts: u32) -> Settings {
        self.put(&["retry", "attempts"], attempts.into())
    }

    /// `bulkhead.concurrency`.
    pub fn concurrency(self, calls: u32) -> Settings {
        self.put(&["bulkhead", "concurrency"], calls.into())
    }

    /// Declares that the provider applies a write once for each key in this header.
    pub fn idempotency(self, header: &str, lifetime: Duration) -> Settings {
        self.put(&["idempotency", "header"], literal(header)).put(&["idempotency", "lifetime"], span(lifetime))
    }

    /// Adds the fallback `stale`.
    pub fn stale(self, max_age: Duration) -> Settings {
        self.push("fallback", Settings::default().put(&["use"], "stale".into()).put(&["max_age"], span(max_age)))
    }

    /// Adds a row to a dependency's table. `when` is written as TOML.
    pub fn cause(self, name: &str, when: &str, then: Verdict) -> Settings {
        self.push(
            "causes",
            Settings::default().put(&["name"], literal(name)).set("when", when).put(&["then"], then.name().into()),
        )
    }

    /// Adds a route, such as `GET /rates/{currency}`, to a dependency.
    pub fn route(self, pattern: &str, settings: impl FnOnce(Settings) -> Settings) -> Settings {
        self.push("routes", settings(Settings::default().put(&["match"], literal(pattern))))
    }
}
