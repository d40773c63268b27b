//! SQLite, built in. Rows go through one prepared `INSERT`.
//!
//! SQLite enforces no type, so each column is held to the type that its declaration names. It has no exact decimals
//! either. A decimal column is therefore declared without affinity, which keeps SQLite from converting anything, and
//! gets each number as an integer or a float if that is exact, and otherwise as its text.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use engine::lock;
use engine::types::ColumnType;
use pipeline::store::unblock;
use rusqlite::types::ValueRef;
use rusqlite::{Error, ErrorCode, OpenFlags};
use tokio::sync::mpsc::Receiver;

use super::encoding::cells;
use super::spelling::{Exact, exact_number};
use super::{
    Access, Batch, Column, Connection, DeleteHazard, Dialect, Encoding, Existing, Index, Record, Spelling, TableName,
    Temporary,
};
use crate::fault::Fault;
use crate::value::{JsonNumbers, Kind, Length, Repertoire, Text, Zone};

pub struct Sqlite;

/// How long a statement waits for another program, such as a reader that holds up a commit.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
const LOCK_TIMEOUT: Duration = Duration::from_secs(3600);

/// "BLOB" in a type's name is what switches affinity off.
const DECIMAL: &str = "DECIMAL_BLOB";

struct Session(Arc<Mutex<rusqlite::Connection>>);

pub async fn connect(path: &Path, access: Access) -> Result<Box<dyn Connection>, Fault> {
    // With a folder in front, no name is special, as ":memory:" or "file:…" would be.
    let path = Path::new(".").join(path);
    let unusable = |why: &dyn std::fmt::Display| Fault::Setup(format!("SQLite: cannot open {}: {why}", path.display()));
    if access == Access::Write && !path.exists() {
        path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(|error| unusable(&error))?;
        // It will hold the records of any upload, however private.
        OpenOptions::new().append(true).create(true).mode(0o600).open(&path).map_err(|error| unusable(&error))?;
    }
    let opened = match path.exists() {
        true => rusqlite::Connection::open_with_flags(
            &path,
            OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
        ),
        false => rusqlite::Connection::open_in_memory(),
    };
    let db = opened.and_then(|db| db.busy_timeout(BUSY_TIMEOUT).map(|()| db)).map_err(|error| unusable(&error))?;
    let mut session = Session(Arc::new(Mutex::new(db)));
    match session.execute("PRAGMA foreign_keys = ON; PRAGMA cache_size = -16000").await {
        Err(Fault::Setup(why)) => Err(unusable(&why.trim_start_matches("SQLite: "))),
        other => other.map(|_| Box::new(session) as Box<dyn Connection>),
    }
}

fn fault(error: Error) -> Fault {
    let said = match &error {
        // Its own text would quote the whole statement.
        Error::SqlInputError { msg, .. } => msg.clone(),
        other => other.to_string(),
    };
    let message = format!("SQLite: {said}");
    match error.sqlite_error_code() {
        Some(ErrorCode::ConstraintViolation | ErrorCode::TooBig | ErrorCode::TypeMismatch) => Fault::refused(message),
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Fault::Outage(message),
        _ if said.contains("too many columns") => Fault::refused(message),
        _ => Fault::Setup(message),
    }
}

impl Session {
    fn run<T, F>(&self, work: F) -> impl Future<Output = Result<T, Fault>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&rusqlite::Connection) -> Result<T, Fault> + Send + 'static,
    {
        let db = Arc::clone(&self.0);
        unblock(move || work(&lock(&db)))
    }
}

#[async_trait]
impl Connection for Session {
    fn dialect(&self) -> &'static dyn Dialect {
        &Sqlite
    }

    fn encoding(&self) -> Encoding {
        Encoding::Lengths
    }

    async fn execute(&mut self, sql: &str) -> Result<u64, Fault> {
        let sql = sql.to_owned();
        self.run(move |db| db.execute_batch(&sql).map(|()| db.changes()).map_err(fault)).await
    }

    async fn query(&mut self, sql: &str) -> Result<Vec<Record>, Fault> {
        let sql = sql.to_owned();
        let text = |value: ValueRef<'_>| match value {
            ValueRef::Null | ValueRef::Blob(_) => None,
            ValueRef::Integer(number) => Some(number.to_string()),
            ValueRef::Real(number) => Some(number.to_string()),
            ValueRef::Text(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
        };
        self.run(move |db| {
            let mut statement = db.prepare(&sql).map_err(fault)?;
            let width = statement.column_count();
            let rows =
                statement.query_map([], |row| Ok(Record((0..width).map(|i| text(row.get_ref_unwrap(i))).collect())));
            rows.and_then(Iterator::collect).map_err(fault)
        })
        .await
    }

    /// A database has one writer at a time, so one lock serves all its tables.
    async fn begin(&mut self, _lock: i64) -> Result<(), Fault> {
        let began = Instant::now();
        loop {
            match self.execute("BEGIN IMMEDIATE").await {
                Err(Fault::Outage(_)) if began.elapsed() < LOCK_TIMEOUT => {
                    tracing::warn!("waiting for another program that is writing to the SQLite database");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                other => return other.map(drop),
            }
        }
    }

    async fn commit(&mut self) -> Result<(), Fault> {
        self.execute("COMMIT").await.map(drop)
    }

    async fn describe(&mut self, table: &TableName) -> Result<Option<Existing>, Fault> {
        let name = Sqlite.literal(&table.name);
        let found = self
            .query(&format!(
                "SELECT type = 'table' AND sql NOT LIKE 'CREATE VIRTUAL%', sql LIKE '%ON CONFLICT REPLACE%', \
                   EXISTS (SELECT 1 FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = {name} COLLATE NOCASE) \
                 FROM sqlite_schema WHERE type IN ('table', 'view') AND name = {name} COLLATE NOCASE"
            ))
            .await?;
        let Some(found) = found.first() else { return Ok(None) };
        let columns = self
            .query(&format!(
                "SELECT name, type, \"notnull\" = 0 AND pk = 0, dflt_value IS NOT NULL OR (pk > 0 AND type LIKE 'integer'), \
                   hidden > 0, pk > 0 FROM pragma_table_xinfo({name}) ORDER BY cid"
            ))
            .await?;
        let indexes = self
            .query(&format!(
                "SELECT i.name, i.\"unique\", c.name FROM pragma_index_list({name}) i, pragma_index_info(i.name) c \
                 WHERE NOT i.partial ORDER BY i.name, c.seqno"
            ))
            .await?;
        let mut indexes = super::gather_indexes(&indexes);
        // An INTEGER PRIMARY KEY is the table's own order, and is not listed as an index.
        let primary_key: Vec<_> = columns.iter().filter(|row| row.flag(5)).map(|row| row.text(0).to_owned()).collect();
        indexes.extend((!primary_key.is_empty()).then_some(Index { unique: true, columns: primary_key }));
        let column = |row: &Record| Column {
            name: row.text(0).into(),
            // In a temporary table, which is not STRICT, ANY would have numeric affinity.
            declared: if row.text(1).eq_ignore_ascii_case("any") { "BLOB".into() } else { row.text(1).into() },
            kind: kind_of(row.text(1)),
            nullable: row.flag(2),
            has_default: row.flag(3),
            generated: row.flag(4),
        };
        Ok(Some(Existing {
            columns: columns.iter().map(column).collect(),
            indexes,
            has_triggers: found.flag(2),
            before_changing_rows: None,
            unfit: match (found.flag(0), found.flag(1)) {
                (false, _) => Some("is not an ordinary table".into()),
                (_, true) => Some("has ON CONFLICT REPLACE, by which one row silently deletes another".into()),
                _ => None,
            },
        }))
    }

    async fn delete_hazard(&mut self, table: &TableName, _: &Existing) -> Result<Option<DeleteHazard>, Fault> {
        let sql = format!(
            "SELECT 1 FROM sqlite_schema s, pragma_foreign_key_list(s.name) f WHERE s.type = 'table' \
             AND f.\"table\" = {} COLLATE NOCASE AND f.on_delete NOT IN ('NO ACTION', 'RESTRICT')",
            Sqlite.literal(&table.name)
        );
        Ok((!self.query(&sql).await?.is_empty()).then_some(DeleteHazard::Cascades))
    }

    async fn copy(&mut self, table: &str, columns: &[String], mut batches: Receiver<Batch>) -> Result<u64, Fault> {
        let declared = self.query(&format!("PRAGMA table_info({table})")).await?;
        let kind = |quoted: &String| {
            declared.iter().find(|row| Sqlite.quote(row.text(1)) == *quoted).map(|row| kind_of(row.text(2)))
        };
        let kinds: Vec<_> = columns.iter().map(|quoted| kind(quoted).unwrap_or(Kind::Unknown)).collect();
        let sql =
            format!("INSERT INTO {table} ({}) VALUES ({})", columns.join(", "), vec!["?"; columns.len()].join(", "));
        self.run(move |db| {
            let mut insert = db.prepare(&sql).map_err(fault)?;
            // A parameter keeps its value, and in a wide table most stay null from one row to the next.
            let (mut stored, mut is_null) = (0, vec![true; kinds.len()]);
            while let Some(batch) = batches.blocking_recv() {
                let mut cells = cells(&batch.bytes);
                for row in 1..=batch.rows {
                    for (place, (kind, cell)) in kinds.iter().zip(&mut cells).enumerate() {
                        if !std::mem::replace(&mut is_null[place], cell.is_none()) || cell.is_some() {
                            let value = cell.map_or(ValueRef::Null, |cell| value_for(kind, cell));
                            insert.raw_bind_parameter(place + 1, value).map_err(fault)?;
                        }
                    }
                    stored += match insert.raw_execute().map_err(fault) {
                        Err(Fault::Refused(problem)) => {
                            return Err(super::refusal_in(&batch, Some(row), &problem.message));
                        }
                        result => result? as u64,
                    };
                }
            }
            Ok(stored)
        })
        .await
    }

    async fn close(self: Box<Self>) {}
}

fn value_for<'a>(kind: &Kind, cell: &'a [u8]) -> ValueRef<'a> {
    let text = || str::from_utf8(cell).unwrap_or_default();
    let number = match kind {
        Kind::Integer { .. } | Kind::Boolean | Kind::Decimal { .. } => {
            exact_number(text()).map(|number| match number {
                Exact::Integer(integer) => ValueRef::Integer(integer),
                Exact::Real(float) => ValueRef::Real(float),
            })
        }
        Kind::Float64 => text().parse().ok().map(ValueRef::Real),
        _ => None,
    };
    number.unwrap_or(ValueRef::Text(cell))
}

/// The tests on parts of the name come in the order in which SQLite decides a column's affinity.
fn kind_of(declared: &str) -> Kind {
    let (name, sizes) = super::split_type(&declared.to_ascii_lowercase());
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    let size = sizes.first().map(|&size| size as usize);
    let text = |length| Kind::Text(Text { length, repertoire: Repertoire::Unicode, padded: false });
    match (name.trim(), sizes.as_slice()) {
        ("smallint", _) => Kind::signed(16),
        _ if has(&["int"]) => Kind::signed(64),
        _ if has(&["char", "clob", "text"]) => text(size.map_or(Length::Any, Length::Characters)),
        ("decimal_blob" | "decimal" | "numeric", []) => Kind::Decimal { whole_digits: 131_072, scale: 16_383 },
        ("decimal_blob" | "decimal" | "numeric", &[precision]) => Kind::decimal(precision, 0),
        ("decimal_blob" | "decimal" | "numeric", &[precision, scale]) => Kind::decimal(precision, scale),
        ("" | "any" | "blob", _) => text(Length::Any),
        _ if has(&["real", "floa", "doub"]) => Kind::Float64,
        ("boolean" | "bool", _) => Kind::Boolean,
        ("date", _) => Kind::Date,
        ("time", _) => Kind::Time { digits: size.unwrap_or(9) },
        ("datetime", _) => Kind::Timestamp { digits: size.unwrap_or(9), zone: Zone::Absent },
        ("timestamp" | "timestamptz", _) => Kind::Timestamp { digits: size.unwrap_or(9), zone: Zone::Required },
        ("uuid", _) => Kind::Uuid,
        ("json", _) => Kind::Json(JsonNumbers::Exact),
        _ => Kind::Unknown,
    }
}

impl Dialect for Sqlite {
    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    fn literal(&self, text: &str) -> String {
        format!("'{}'", text.replace('\'', "''"))
    }

    fn takes_name(&self, name: &str) -> bool {
        !name.eq_ignore_ascii_case("_rowid_")
    }

    fn reserves_table_name(&self, name: &str) -> bool {
        name.to_ascii_lowercase().starts_with("sqlite_")
    }

    fn compared_name(&self, name: &str) -> String {
        name.to_ascii_lowercase()
    }

    fn tables_ignore_case(&self) -> bool {
        true
    }

    fn declare(&self, column: ColumnType, _indexed_with: usize) -> String {
        match column {
            ColumnType::Text(None) | ColumnType::Json => "TEXT".into(),
            ColumnType::Text(Some(length)) => format!("VARCHAR({length})"),
            ColumnType::Integer => "BIGINT".into(),
            ColumnType::Decimal { precision: Some(precision), scale } => {
                format!("{DECIMAL}({precision},{})", scale.unwrap_or(0))
            }
            ColumnType::Decimal { precision: None, .. } => DECIMAL.into(),
            ColumnType::Double => "REAL".into(),
            ColumnType::Boolean => "BOOLEAN".into(),
            ColumnType::Date => "DATE".into(),
            ColumnType::Timestamp => "TIMESTAMP".into(),
            ColumnType::DateTime => "DATETIME".into(),
        }
    }

    fn spelling(&self, column: &Column, is_key: bool, is_version: bool) -> Spelling {
        // Numeric affinity would round a number that came as text, and text sorts after every number.
        let only_exact = is_version || !column.declared.to_ascii_uppercase().starts_with(DECIMAL);
        match column.kind {
            Kind::Decimal { .. } | Kind::Timestamp { .. } | Kind::Uuid if is_key => Spelling::Canonical { only_exact },
            Kind::Decimal { .. } | Kind::Timestamp { .. } => Spelling::Written { only_exact },
            _ => Spelling::Fitted,
        }
    }

    fn same_text(&self, left: &str, right: &str) -> String {
        format!("{left} = {right} COLLATE BINARY")
    }

    /// A timestamp is text with any offset. SQLite's own functions would round it to milliseconds.
    fn in_time_order(&self, value: &str, kind: &Kind) -> String {
        let Kind::Timestamp { .. } = kind else { return value.to_owned() };
        let rest = format!("substr({value}, 20)");
        let offset = format!("ltrim({rest}, '.0123456789')");
        let fraction = format!("rtrim(substr({rest}, 1, length({rest}) - length({offset})), '.0')");
        format!("(datetime(substr({value}, 1, 19) || {offset}) || {fraction})")
    }

    fn add_columns(&self, table: &str, definitions: &[String]) -> String {
        let each = definitions.iter().map(|definition| format!("ALTER TABLE {table} ADD {definition}"));
        each.collect::<Vec<_>>().join(";\n")
    }

    fn temporary(&self, name: &str, definitions: &[String], _index: &[String]) -> Temporary {
        let create = format!("CREATE TEMPORARY TABLE {name} ({})", definitions.join(", "));
        Temporary { name: name.into(), create, drop: format!("DROP TABLE temp.{name}") }
    }

    fn delete_joined(&self, table: &str, alias: &str, others: Option<&str>, condition: &str) -> String {
        let Some(others) = others else { return format!("DELETE FROM {table} AS {alias} WHERE {condition}") };
        format!(
            "DELETE FROM {table} WHERE _rowid_ IN (SELECT {alias}._rowid_ FROM {table} {alias}, {others} WHERE {condition})"
        )
    }

    fn update_joined(&self, table: &str, columns: &[String], others: &str, condition: &str) -> String {
        format!("UPDATE {table} AS t SET {} FROM {others} WHERE {condition}", super::assignments("", columns))
    }
}
