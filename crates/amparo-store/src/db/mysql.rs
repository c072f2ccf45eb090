//! MySQL and MariaDB, which can hold an outbox but not the store.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, OptsBuilder, TxOpts};
use url::Url;

use super::{Cell, Connection, Error, Fault, Output, Result, Row, Statement, Unit, Value};

const PATIENCE: Duration = Duration::from_secs(10);

pub struct Mysql(Conn);

async fn within<T>(work: impl Future<Output = mysql_async::Result<T>>) -> Result<T> {
    let result = tokio::time::timeout(PATIENCE, work).await.map_err(|_| Error::new(Fault::Down, "no answer in 10s"))?;
    result.map_err(|error| match error {
        mysql_async::Error::Server(refusal) => Error::new(Fault::Down, refusal.message),
        other => Error::new(Fault::Down, other),
    })
}

impl Mysql {
    pub async fn connect(url: &Url) -> Result<Mysql> {
        let options = Opts::from_url(url.as_str()).map_err(|error| Error::new(Fault::Unfit, error))?;
        let options =
            OptsBuilder::from_opts(options).prefer_socket(false).init(vec!["SET autocommit = 1, time_zone = '+00:00'"]);
        Ok(Mysql(within(Conn::new(options)).await?))
    }
}

/// It holds for statements that use each parameter once.
fn positional(statement: &Statement) -> (String, Vec<mysql_async::Value>) {
    let places = (1..=statement.values.len()).rev();
    let value = |value: &Value| match value {
        Value::Int(number) => (*number).into(),
        Value::Text(text) => text.clone().into(),
        Value::Bytes(bytes) => bytes.as_deref().into(),
    };
    let sql = places.fold(statement.sql.to_string(), |sql, place| sql.replace(&format!("${place}"), "?"));
    (sql, statement.values.iter().map(value).collect())
}

impl Connection for Mysql {
    fn read(&mut self, statement: Statement) -> BoxFuture<'_, Result<Vec<Row>>> {
        let cell = |value| match value {
            mysql_async::Value::Int(number) => Cell::Int(number),
            mysql_async::Value::UInt(number) => Cell::Int(number as i64),
            mysql_async::Value::Bytes(bytes) => Cell::Bytes(bytes.into()),
            _ => Cell::Null,
        };
        let (sql, values) = positional(&statement);
        let row = move |row: mysql_async::Row| Row(row.unwrap().into_iter().map(cell).collect());
        Box::pin(within(self.0.exec_map(sql, values, row)))
    }

    fn write(&mut self, units: Arc<[Unit]>) -> BoxFuture<'_, Result<Vec<Output>>> {
        Box::pin(within(async move {
            let mut options = TxOpts::new();
            // Deleting a row that another relay has deleted would otherwise lock the gap that the application inserts into.
            options.with_isolation_level(mysql_async::IsolationLevel::ReadCommitted);
            let (mut transaction, mut outputs) = (self.0.start_transaction(options).await?, Vec::new());
            let statements: Vec<_> = units.iter().flat_map(|unit| &unit.statements).map(positional).collect();
            for (sql, values) in statements {
                transaction.exec_drop(sql, values).await?;
                outputs.push(Output { rows: Vec::new(), changed: transaction.affected_rows() });
            }
            transaction.commit().await.map(|()| outputs)
        }))
    }
}
