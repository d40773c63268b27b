//! What a load needs from a database: a [`Dialect`] that writes its SQL, and a [`Connection`] that runs it.

mod address;
mod connection_string;
mod encoding;
#[cfg(feature = "sqlserver")]
mod mssql;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
mod spelling;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::str::FromStr;
use std::time::Duration;

use async_trait::async_trait;
use engine::types::ColumnType;
use pipeline::config::load::Load;
use pipeline::{Pipeline, built_without};
use tokio::sync::mpsc::Receiver;

use self::address::{Address, Destination};
pub use self::encoding::Encoding;
pub use self::spelling::Spelling;
use crate::fault::Fault;
use crate::value::Kind;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// How long a connection may be silent before TCP asks whether the server is still there.
const KEEPALIVE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Product {
    Sqlite,
    Postgres,
    MySql,
    MariaDb,
    SqlServer,
}

impl FromStr for Product {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "postgres" | "postgresql" => Ok(Self::Postgres),
            "sqlite" => Ok(Self::Sqlite),
            "mysql" => Ok(Self::MySql),
            "mariadb" => Ok(Self::MariaDb),
            "sqlserver" | "mssql" => Ok(Self::SqlServer),
            _ => Err("expected sqlite, postgres, mysql, mariadb or sqlserver"),
        }
    }
}

impl Product {
    pub(crate) fn dialect(self) -> Result<&'static dyn Dialect, Fault> {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite => Ok(&sqlite::Sqlite),
            #[cfg(feature = "postgres")]
            Self::Postgres => Ok(&postgres::Postgres),
            #[cfg(feature = "mysql")]
            Self::MySql => Ok(&mysql::MYSQL),
            #[cfg(feature = "mysql")]
            Self::MariaDb => Ok(&mysql::MARIADB),
            #[cfg(feature = "sqlserver")]
            Self::SqlServer => Ok(&mssql::SqlServer),
            #[allow(unreachable_patterns, reason = "a build can have every database")]
            _ => Err(self.left_out()),
        }
    }

    fn left_out(self) -> Fault {
        Fault::Setup(match self {
            Self::Sqlite => built_without("SQLite", "sqlite"),
            Self::Postgres => built_without("PostgreSQL", "postgres"),
            Self::MySql | Self::MariaDb => built_without("MySQL and MariaDB", "mysql"),
            Self::SqlServer => built_without("SQL Server", "sqlserver"),
        })
    }
}

/// Whether a connection may create a database file that is missing.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

/// The URL is read afresh each time, so that a rotated password takes effect.
pub async fn connect(pipeline: &Pipeline, load: &Load, access: Access) -> Result<Box<dyn Connection>, Fault> {
    match Destination::resolve(pipeline, load).await? {
        #[cfg(feature = "sqlite")]
        Destination::File(path) => sqlite::connect(&path, access).await,
        #[cfg(not(feature = "sqlite"))]
        Destination::File(_) => Err(Product::Sqlite.left_out()),
        Destination::Server(address) => match address.product {
            #[cfg(feature = "postgres")]
            Product::Postgres => in_time(postgres::connect(&address)).await?,
            #[cfg(feature = "mysql")]
            Product::MySql | Product::MariaDb => in_time(mysql::connect(&address)).await?,
            #[cfg(feature = "sqlserver")]
            Product::SqlServer => mssql::connect(&address).await,
            other => Err(other.left_out()),
        },
    }
}

async fn in_time<T>(connecting: impl Future<Output = T>) -> Result<T, Fault> {
    let late = |_| Fault::Outage(format!("the database did not answer within {} s", CONNECT_TIMEOUT.as_secs()));
    tokio::time::timeout(CONNECT_TIMEOUT, connecting).await.map_err(late)
}

/// Letter by letter and by way of upper case, as servers compare names: σ and ς, or i and İ, are one.
pub fn fold_case(name: &str) -> String {
    name.chars().map(|c| c.to_uppercase().next().and_then(|upper| upper.to_lowercase().next()).unwrap_or(c)).collect()
}

/// InnoDB knows its hidden columns by how their names start. On MySQL 9.6, in a table with a column `DB_ROW_ID_x`, two
/// columns that are added later silently share one value.
pub fn confuses_innodb(name: &str) -> bool {
    let starts_with = |start: &&str| name.get(..start.len()).is_some_and(|name| name.eq_ignore_ascii_case(start));
    ["DB_ROW_ID", "DB_TRX_ID", "DB_ROLL_PTR", "FTS_DOC_ID", "!hidden!"].iter().any(starts_with)
}

/// Names are unquoted, and legal for the dialect.
#[derive(Debug, Clone)]
pub struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

/// A table as the catalog describes it.
#[derive(Debug, Default)]
pub struct Existing {
    pub columns: Vec<Column>,
    pub indexes: Vec<Index>,
    /// A trigger may delete rows that the server has counted as stored.
    pub has_triggers: bool,
    /// A statement without which the server lets no row be updated or deleted.
    pub before_changing_rows: Option<String>,
    /// Why it cannot take a file in one transaction, as a phrase that follows its name.
    pub unfit: Option<String>,
}

impl Existing {
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// Whether an index starts with one of these columns.
    pub fn has_index_on(&self, columns: &[&str]) -> bool {
        self.indexes.iter().any(|index| columns.contains(&index.columns[0].as_str()))
    }
}

/// Why no row of a table may be deleted.
pub enum DeleteHazard {
    /// A foreign key would delete or change rows elsewhere.
    Cascades,
    /// The account cannot see whether one would, without this privilege.
    Unseen(&'static str),
}

impl DeleteHazard {
    pub fn fault(&self, table: &str) -> Fault {
        let how = "rows are updated in place instead if load.key has a unique index and no column lies under [*]";
        Fault::Setup(match self {
            Self::Cascades => format!(
                "replacing rows of {table} would delete or change other rows, through a foreign key's ON DELETE; {how}"
            ),
            Self::Unseen(privilege) => format!(
                "replacing rows of {table} might delete other rows through a foreign key's ON DELETE, and without \
                 {privilege} this account cannot see all foreign keys; grant that, or note that {how}"
            ),
        })
    }
}

#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    /// SQL for a type that stores and compares as this column does.
    pub declared: String,
    pub kind: Kind,
    pub nullable: bool,
    pub has_default: bool,
    /// The server makes its values, and takes none.
    pub generated: bool,
}

#[derive(Debug)]
pub struct Index {
    pub unique: bool,
    /// An expression has an empty name.
    pub columns: Vec<String>,
}

/// Encoded rows, in the order of the file.
#[derive(Default)]
pub struct Batch {
    pub bytes: Vec<u8>,
    /// Counted from 1.
    pub first_row: u64,
    pub rows: u64,
}

/// A result row, every value as text.
pub struct Record(pub Vec<Option<String>>);

impl Record {
    pub fn text(&self, index: usize) -> &str {
        self.0[index].as_deref().unwrap_or_default()
    }

    pub fn number(&self, index: usize) -> i64 {
        self.text(index).parse().unwrap_or_default()
    }

    pub fn flag(&self, index: usize) -> bool {
        matches!(self.text(index), "1" | "t")
    }
}

/// After any error, a connection is good only for [`Connection::close`].
#[async_trait]
pub trait Connection: Send {
    fn dialect(&self) -> &'static dyn Dialect;

    fn encoding(&self) -> Encoding;

    /// Runs one statement, and counts the rows that it matched.
    async fn execute(&mut self, sql: &str) -> Result<u64, Fault>;

    async fn query(&mut self, sql: &str) -> Result<Vec<Record>, Fault>;

    /// Starts a transaction, and waits until no other holds this lock.
    async fn begin(&mut self, lock: i64) -> Result<(), Fault>;

    /// Commits, then gives up the lock.
    async fn commit(&mut self) -> Result<(), Fault>;

    async fn describe(&mut self, table: &TableName) -> Result<Option<Existing>, Fault>;

    async fn delete_hazard(&mut self, table: &TableName, existing: &Existing) -> Result<Option<DeleteHazard>, Fault>;

    /// Adds every batch to a table, and counts the rows that the server stored. Names come quoted.
    async fn copy(&mut self, table: &str, columns: &[String], batches: Receiver<Batch>) -> Result<u64, Fault>;

    /// Abandons what is not committed.
    async fn close(self: Box<Self>);
}

/// Arguments are SQL, already quoted, unless they are called `name` or `text`.
pub trait Dialect: Sync {
    fn quote(&self, name: &str) -> String;

    fn literal(&self, text: &str) -> String;

    /// Whether the server takes this name, and keeps all of it.
    fn takes_name(&self, name: &str) -> bool;

    /// Two columns cannot stand in one table if this gives the same for their names.
    fn compared_name(&self, name: &str) -> String;

    fn reserves_table_name(&self, _name: &str) -> bool {
        false
    }

    fn tables_ignore_case(&self) -> bool {
        false
    }

    /// `indexed_with` is the number of columns in the index that this one is part of, or 0.
    fn declare(&self, column: ColumnType, indexed_with: usize) -> String;

    /// A condition that holds only for the very same text, whatever the collation says of case, accents and padding.
    fn same_text(&self, left: &str, right: &str) -> String;

    /// Makes text from a column that a load created sort by its characters' codes, and by no language's rules.
    fn in_code_order(&self, text: &str) -> String {
        text.to_owned()
    }

    fn spelling(&self, _column: &Column, _is_key: bool, _is_version: bool) -> Spelling {
        Spelling::Fitted
    }

    /// Makes a version column's value sort from older to newer.
    fn in_time_order(&self, value: &str, _kind: &Kind) -> String {
        value.to_owned()
    }

    /// Makes a column's value one that [`Connection::query`] can give as text.
    fn as_text(&self, value: &str) -> String {
        value.to_owned()
    }

    /// How a column appears in an index, if it can.
    fn index_part(&self, quoted: &str, _kind: &Kind) -> Option<String> {
        Some(quoted.to_owned())
    }

    /// As much as [`Dialect::index_part`] needs to know of a column that is yet to be created.
    fn indexed_kind(&self, _column: ColumnType) -> Kind {
        Kind::Unknown
    }

    fn create_table(&self, table: &str, definitions: &[String]) -> String {
        format!("CREATE TABLE {table} (\n  {}\n)", definitions.join(",\n  "))
    }

    fn add_columns(&self, table: &str, definitions: &[String]) -> String {
        format!("ALTER TABLE {table}\n  ADD {}", definitions.join(",\n  ADD "))
    }

    /// A table that only this session sees: its name, and the statements that create and drop it.
    fn temporary(&self, name: &str, definitions: &[String], index: &[String]) -> Temporary;

    /// Tells the planner about a temporary table's rows, where it would not look by itself.
    fn analyze(&self, _table: &str) -> Option<String> {
        None
    }

    fn delete_joined(&self, table: &str, alias: &str, others: Option<&str>, condition: &str) -> String {
        let others = others.map(|others| format!(", {others}")).unwrap_or_default();
        format!("DELETE {alias} FROM {table} {alias}{others} WHERE {condition}")
    }

    /// Sets each column of `table`, alias `t`, from the same column of alias `s` among the others.
    fn update_joined(&self, table: &str, columns: &[String], others: &str, condition: &str) -> String;

    fn qualify(&self, table: &TableName) -> String {
        table.schema.iter().chain([&table.name]).map(|name| self.quote(name)).collect::<Vec<_>>().join(".")
    }
}

pub struct Temporary {
    pub name: String,
    pub create: String,
    pub drop: String,
}

/// `numeric(19,2) unsigned` gives "numeric unsigned" and [19, 2].
fn split_type(declared: &str) -> (String, Vec<i64>) {
    match declared.split_once('(').and_then(|(name, rest)| Some((name, rest.split_once(')')?))) {
        Some((name, (sizes, rest))) => {
            (format!("{name}{rest}"), sizes.split(',').filter_map(|size| size.trim().parse().ok()).collect())
        }
        None => (declared.to_owned(), Vec::new()),
    }
}

/// Gathers rows of (index, is unique, column), which come ordered by index and then by place in it.
fn gather_indexes(rows: &[Record]) -> Vec<Index> {
    rows.chunk_by(|a, b| a.text(0) == b.text(0))
        .map(|parts| Index {
            unique: parts[0].flag(1),
            columns: parts.iter().map(|part| part.text(2).into()).collect(),
        })
        .collect()
}

fn assignments(prefix: &str, columns: &[String]) -> String {
    columns.iter().map(|column| format!("{prefix}{column} = s.{column}")).collect::<Vec<_>>().join(", ")
}

/// The server's own words about a batch, at the row that it names, if it names one.
fn refusal_in(batch: &Batch, row_in_batch: Option<u64>, message: &str) -> Fault {
    match row_in_batch.or((batch.rows == 1).then_some(1)) {
        Some(row) => Fault::refused_row(batch.first_row + row - 1, None, None, message),
        None => Fault::refused(format!("rows {} to {}: {message}", batch.first_row, batch.first_row + batch.rows - 1)),
    }
}
