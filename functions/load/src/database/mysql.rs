//! MySQL and MariaDB, through `LOAD DATA LOCAL` where the server allows it, and many-row `INSERT`s where it does not.
//!
//! DDL commits here, so a load runs all of its own before it touches a row.

use async_trait::async_trait;
use engine::types::ColumnType;
use futures::StreamExt;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, Error, OptsBuilder, Row, SslOpts, Value};
use pipeline::secret::ExposeSecret;
use tokio::sync::mpsc::Receiver;

use super::address::Transport;
use super::{
    Address, Batch, Column, Connection, DeleteHazard, Dialect, Encoding, Existing, Record, TableName, Temporary,
    confuses_innodb,
};
use crate::fault::{Fault, with_causes};
use crate::value::{JsonNumbers, Kind, Length, Repertoire, Text, Zone};

pub struct MySql {
    /// Tells apart case, accents and final spaces, as the default does not.
    collation: &'static str,
    /// The server creates no table without one, not even a temporary table.
    needs_primary_key: bool,
}

pub static MYSQL: MySql = MySql { collation: "utf8mb4_0900_bin", needs_primary_key: false };
pub static MARIADB: MySql = MySql { collation: "utf8mb4_nopad_bin", needs_primary_key: false };
static MYSQL_WITH_KEYS: MySql = MySql { needs_primary_key: true, ..MYSQL };
static MARIADB_WITH_KEYS: MySql = MySql { needs_primary_key: true, ..MARIADB };

/// `SELECT *` leaves it out, on the servers that know `INVISIBLE`.
const ROW_NUMBER: &str =
    "_silversmith_row BIGINT NOT NULL AUTO_INCREMENT /*!80023 INVISIBLE */ /*M!100303 INVISIBLE */ PRIMARY KEY";

/// Nothing is left to the server's settings. `wait_timeout` frees the lock of a load that vanished, and READ
/// COMMITTED takes no gap locks, on which the loads of different tables would meet in the ledger.
const SESSION: [&str; 3] = [
    "SET NAMES utf8mb4",
    "SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION', time_zone = '+00:00', \
     autocommit = 0, completion_type = 0, sql_notes = 1, sql_safe_updates = 0, sql_select_limit = 18446744073709551615, \
     sql_auto_is_null = 0, unique_checks = 1, foreign_key_checks = 1, wait_timeout = 600, net_read_timeout = 600",
    "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
];

struct Session {
    conn: Conn,
    dialect: &'static MySql,
    is_mariadb: bool,
    allows_load_data: bool,
    /// SQL for the name of the lock that is held.
    lock: String,
}

pub async fn connect(address: &Address) -> Result<Box<dyn Connection>, Fault> {
    let tls = match &address.transport {
        Transport::Plain => None,
        Transport::Verified { ca_pem: None } => Some(SslOpts::default()),
        Transport::Verified { ca_pem: Some(pem) } => {
            Some(SslOpts::default().with_root_certs(vec![pem.clone().into()]).with_disable_built_in_roots(true))
        }
    };
    let options = OptsBuilder::default()
        .ip_or_hostname(&address.host)
        .tcp_port(address.port.unwrap_or(3306))
        .user(Some(&address.user))
        .pass(Some(address.password.expose_secret()))
        .db_name(Some(&address.database))
        .ssl_opts(tls)
        // By default the driver moves to whatever local socket the server names, and leaves TLS behind.
        .prefer_socket(false)
        .tcp_keepalive(Some(super::KEEPALIVE))
        .client_found_rows(true)
        .init(SESSION.to_vec());
    let mut conn = Conn::new(options).await.map_err(fault)?;
    let server: Option<(String, bool)> = conn.query_first("SELECT VERSION(), @@local_infile").await.map_err(fault)?;
    let (version, allows_load_data) = server.unwrap_or_default();
    let is_mariadb = version.contains("MariaDB");
    let demand = if is_mariadb { "SELECT @@innodb_force_primary_key" } else { "SELECT @@sql_require_primary_key" };
    let dialect = match (is_mariadb, conn.query_first(demand).await.map_err(fault)?.unwrap_or(false)) {
        (false, false) => &MYSQL,
        (false, true) => &MYSQL_WITH_KEYS,
        (true, false) => &MARIADB,
        (true, true) => &MARIADB_WITH_KEYS,
    };
    // In strict mode InnoDB refuses a table whose fullest possible row would not fit a page, however sparse its rows
    // are. Without it, only a row that really is too large is refused. Not every account may change it.
    match conn.query_drop("SET SESSION innodb_strict_mode = OFF").await {
        Ok(()) | Err(Error::Server(_)) => {}
        Err(error) => return Err(fault(error)),
    }
    Ok(Box::new(Session { conn, dialect, is_mariadb, allows_load_data, lock: String::new() }))
}

fn fault(error: Error) -> Fault {
    let too_large = || Fault::refused("MySQL: a row is larger than the server's max_allowed_packet");
    let said = match error {
        Error::Server(said) => said,
        Error::Driver(DriverError::PacketTooLarge) => return too_large(),
        Error::Io(error) if error.to_string().contains("max_allowed_packet") => return too_large(),
        other => return Fault::Outage(format!("MySQL: {}", with_causes(&other))),
    };
    let message = format!("MySQL: {}", said.message);
    match (said.code, said.state.get(..2).unwrap_or_default()) {
        (1153, _) => too_large(),
        // The server's own advice is to use TEXT, which these columns already are.
        (1117 | 1118, _) => Fault::refused(
            "MySQL: the table or a row would be too wide. InnoDB holds 1,017 columns and about 8,000 bytes of short \
             values in a row, but only about 190 text columns unless the account has SESSION_VARIABLES_ADMIN or \
             innodb_strict_mode is off; name fewer `columns`, or give numbers, dates and short text their `types`",
        ),
        // Data, a constraint, a trigger's signal; a value that is missing, cut or wrong, no partition, a CHECK, JSON
        // too deep.
        (_, "22" | "23" | "45") | (1265 | 1300 | 1364 | 1366 | 1526 | 1644 | 3819 | 3157, _) => Fault::refused(message),
        // A syntax error quotes the statement, which holds records.
        (1064, _) => Fault::Setup("MySQL: error 1064, a statement was not understood; MySQL 8 is needed".into()),
        // LOAD DATA LOCAL was switched off, which the next connection will see.
        (1148 | 3948, _) => Fault::Outage(message),
        (3750, _) | (_, "28" | "3D" | "42") => Fault::Setup(message),
        _ => Fault::Outage(message),
    }
}

#[async_trait]
impl Connection for Session {
    fn dialect(&self) -> &'static dyn Dialect {
        self.dialect
    }

    fn encoding(&self) -> Encoding {
        if self.allows_load_data { Encoding::Tabs } else { Encoding::Values }
    }

    async fn execute(&mut self, sql: &str) -> Result<u64, Fault> {
        self.conn.query_drop(sql).await.map_err(fault)?;
        Ok(self.conn.affected_rows())
    }

    async fn query(&mut self, sql: &str) -> Result<Vec<Record>, Fault> {
        let rows: Vec<Row> = self.conn.query(sql).await.map_err(fault)?;
        let text = |value| match value {
            Value::Bytes(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
            _ => None,
        };
        Ok(rows.into_iter().map(|row| Record(row.unwrap().into_iter().map(text).collect())).collect())
    }

    async fn begin(&mut self, lock: i64) -> Result<(), Fault> {
        // With autocommit off, a transaction is always open. Lock names are shared by the server's databases.
        self.lock = format!("CONCAT('silversmith {lock} ', CRC32(DATABASE()))");
        match self.query(&format!("SELECT GET_LOCK({}, 3600)", self.lock)).await?.first() {
            Some(won) if won.flag(0) => Ok(()),
            _ => Err(Fault::Outage("MySQL: another load has held the table for an hour".into())),
        }
    }

    async fn commit(&mut self) -> Result<(), Fault> {
        self.execute("COMMIT").await?;
        self.execute(&format!("DO RELEASE_LOCK({})", self.lock)).await.map(drop)
    }

    async fn describe(&mut self, table: &TableName) -> Result<Option<Existing>, Fault> {
        let schema = table.schema.as_ref().map_or("DATABASE()".into(), |schema| self.dialect.literal(schema));
        let name = self.dialect.literal(&table.name);
        let this = format!("TABLE_SCHEMA = {schema} AND TABLE_NAME = {name}");
        let found = self
            .query(&format!(
                "SELECT t.ENGINE, (SELECT TRANSACTIONS FROM information_schema.ENGINES e WHERE e.ENGINE = t.ENGINE) \
                 FROM information_schema.TABLES t WHERE {this}"
            ))
            .await?;
        let Some(found) = found.first() else { return Ok(None) };
        let columns = self
            .query(&format!(
                "SELECT COLUMN_NAME, COLUMN_TYPE, CHARACTER_SET_NAME, COLLATION_NAME, CHARACTER_OCTET_LENGTH, \
                   IS_NULLABLE = 'YES', COLUMN_DEFAULT IS NOT NULL OR EXTRA LIKE '%auto_increment%', \
                   COALESCE(GENERATION_EXPRESSION, '') <> '' \
                 FROM information_schema.COLUMNS WHERE {this} ORDER BY ORDINAL_POSITION"
            ))
            .await?;
        let indexes = self
            .query(&format!(
                "SELECT INDEX_NAME, NON_UNIQUE = 0, COLUMN_NAME FROM information_schema.STATISTICS WHERE {this} \
                 ORDER BY INDEX_NAME, SEQ_IN_INDEX"
            ))
            .await?;
        let column = |row: &Record| Column {
            name: row.text(0).into(),
            declared: match row.text(2) {
                "" => row.text(1).into(),
                charset => format!("{} CHARACTER SET {charset} COLLATE {}", row.text(1), row.text(3)),
            },
            kind: kind_of(row.text(1), row.text(2), row.number(4) as usize),
            nullable: row.flag(5),
            has_default: row.flag(6),
            generated: row.flag(7),
        };
        Ok(Some(Existing {
            columns: columns.iter().map(column).collect(),
            indexes: super::gather_indexes(&indexes),
            // Here a trigger can neither drop a row nor change its own table.
            has_triggers: false,
            before_changing_rows: None,
            unfit: match (found.text(0), found.text(1)) {
                (_, "YES") => (columns.iter().map(|row| row.text(0)).find(|name| confuses_innodb(name)))
                    .map(|name| format!("has a column {name:?}, which InnoDB takes for one of its own; rename it")),
                ("", _) => Some("is not an ordinary table".into()),
                (engine, _) => Some(format!("uses {engine}, which cannot roll back; change it to InnoDB")),
            },
        }))
    }

    /// `REFERENTIAL_CONSTRAINTS` would show only the children that the account has a grant on. InnoDB's own list has all.
    async fn delete_hazard(&mut self, table: &TableName, _: &Existing) -> Result<Option<DeleteHazard>, Fault> {
        let schema = table.schema.as_ref().map_or("DATABASE()".into(), |schema| self.dialect.literal(schema));
        let name = self.dialect.literal(&table.name);
        // A foreign key refers to whole columns at the start of an index.
        let whole_index = format!(
            "SELECT 1 FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = {schema} AND TABLE_NAME = {name} \
             AND SEQ_IN_INDEX = 1 AND SUB_PART IS NULL"
        );
        if self.query(&whole_index).await?.is_empty() {
            return Ok(None);
        }
        let (list, [schema, name]) = match self.is_mariadb {
            true => (
                "INNODB_SYS_FOREIGN",
                [schema, name].map(|part| format!("CAST(CONVERT({part} USING filename) AS BINARY)")),
            ),
            false => ("INNODB_FOREIGN", [schema, name]),
        };
        let [listed, ours] = ["REF_NAME".into(), format!("CONCAT({schema}, '/', {name})")]
            .map(|text: String| format!("CAST(LOWER(CONVERT({text} USING utf8mb4)) AS BINARY)"));
        // The lowest two bits of TYPE stand for ON DELETE CASCADE and ON DELETE SET NULL.
        let sql = format!("SELECT 1 FROM information_schema.{list} WHERE TYPE & 3 AND {listed} = {ours}");
        match self.conn.query_first::<u8, _>(sql).await {
            Ok(found) => Ok(found.map(|_| DeleteHazard::Cascades)),
            Err(Error::Server(said)) if said.state.starts_with("42") => Ok(Some(DeleteHazard::Unseen("PROCESS"))),
            Err(error) => Err(fault(error)),
        }
    }

    async fn copy(&mut self, table: &str, columns: &[String], mut batches: Receiver<Batch>) -> Result<u64, Fault> {
        let columns = columns.join(", ");
        let mut stored = 0;
        while let Some(mut batch) = batches.recv().await {
            let bytes = std::mem::take(&mut batch.bytes);
            let statement = if self.allows_load_data {
                // The handler serves this batch and nothing else, whichever file the server asks for.
                self.conn.set_infile_handler(async { Ok(futures::stream::iter([Ok(bytes.into())]).boxed()) });
                format!("LOAD DATA LOCAL INFILE 'rows' INTO TABLE {table} CHARACTER SET utf8mb4 ({columns})")
                    .into_bytes()
            } else {
                [format!("INSERT INTO {table} ({columns}) VALUES ").as_bytes(), &bytes].concat()
            };
            let complaint = match self.conn.query_drop(statement).await.map_err(fault) {
                Err(Fault::Refused(problem)) => problem.message,
                Err(other) => return Err(other),
                // LOAD DATA LOCAL turns errors into warnings and carries on, even in strict mode.
                Ok(()) if self.conn.get_warnings() > 0 => {
                    let warnings = self.query("SHOW WARNINGS LIMIT 1").await?;
                    format!("MySQL: {}", warnings.first().map_or("a warning", |warning| warning.text(2)))
                }
                Ok(()) => {
                    stored += self.conn.affected_rows();
                    continue;
                }
            };
            return Err(
                match complaint.rsplit_once(" at row ").and_then(|(why, row)| Some((why, row.parse().ok()?))) {
                    Some((why, row)) => super::refusal_in(&batch, Some(row), why),
                    None => super::refusal_in(&batch, None, &complaint),
                },
            );
        }
        Ok(stored)
    }

    async fn close(self: Box<Self>) {
        // However the connection ends, the server rolls back.
        let _ = self.conn.disconnect().await;
    }
}

fn kind_of(declared: &str, charset: &str, bytes: usize) -> Kind {
    if let Some(labels) = declared.strip_prefix("enum('").and_then(|rest| rest.strip_suffix("')")) {
        return Kind::Choice(labels.split("','").map(|label| label.replace("''", "'").replace("\\\\", "\\")).collect());
    }
    let (words, sizes) = super::split_type(declared);
    let size = sizes.first().map_or(0, |&size| size as usize);
    let integer = |bits| if words.contains("unsigned") { Kind::unsigned(bits) } else { Kind::signed(bits) };
    let repertoire = match charset {
        "utf8mb3" | "utf8" | "ucs2" => Repertoire::BasicPlane,
        "latin1" => Repertoire::CodePage(encoding_rs::WINDOWS_1252),
        "ascii" => Repertoire::Ascii,
        // The server complains of what any other character set lacks.
        _ => Repertoire::Unicode,
    };
    let text = |length, padded| Kind::Text(Text { length, repertoire, padded });
    match (words.split(' ').next().unwrap_or_default(), sizes.as_slice()) {
        ("char", _) => text(Length::Characters(size), true),
        ("varchar", _) => text(Length::Characters(size), false),
        ("tinytext" | "text" | "mediumtext" | "longtext", _) if charset == "latin1" => {
            text(Length::Characters(bytes), false)
        }
        ("tinytext" | "text" | "mediumtext" | "longtext", _) => text(Length::Bytes(bytes), false),
        ("varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob", _) => text(Length::Bytes(bytes), false),
        ("tinyint", [1]) if words == "tinyint" => Kind::Flag,
        ("tinyint", _) => integer(8),
        ("smallint", _) => integer(16),
        ("mediumint", _) => integer(24),
        ("int", _) => integer(32),
        ("bigint", _) => integer(64),
        ("decimal", &[precision, scale]) => Kind::decimal(precision, scale),
        // With sizes, these two round to a number of decimal places.
        ("float", []) => Kind::Float32,
        ("double", []) => Kind::Float64,
        ("date", _) => Kind::Date,
        ("time", _) => Kind::Time { digits: size },
        ("datetime", _) => Kind::Timestamp { digits: size, zone: Zone::Utc },
        ("timestamp", _) => Kind::Timestamp { digits: size, zone: Zone::RequiredAsUtc },
        ("uuid", _) => Kind::Uuid,
        ("json", _) => Kind::Json(JsonNumbers::Doubles),
        _ => Kind::Unknown,
    }
}

impl MySql {
    fn with_primary_key(&self, definitions: &[String]) -> Vec<String> {
        let lacks_one = self.needs_primary_key && !definitions.iter().any(|line| line.starts_with("PRIMARY KEY"));
        definitions.iter().cloned().chain(lacks_one.then(|| ROW_NUMBER.to_owned())).collect()
    }
}

impl Dialect for MySql {
    fn quote(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    fn literal(&self, text: &str) -> String {
        format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
    }

    fn takes_name(&self, name: &str) -> bool {
        name.chars().count() <= 64
            && !name.ends_with(' ')
            && name.chars().all(|c| c.len_utf8() < 4)
            && !confuses_innodb(name)
    }

    fn compared_name(&self, name: &str) -> String {
        super::fold_case(name)
    }

    fn declare(&self, column: ColumnType, _indexed_with: usize) -> String {
        let text = |name: &str| format!("{name} CHARACTER SET utf8mb4 COLLATE {}", self.collation);
        match column {
            // TEXT stops at 64 KB, and JSON would make doubles of numbers.
            ColumnType::Text(None) | ColumnType::Json => text("LONGTEXT"),
            ColumnType::Text(Some(length)) => text(&format!("VARCHAR({length})")),
            ColumnType::Integer => "BIGINT".into(),
            ColumnType::Decimal { precision: Some(precision), scale } => {
                format!("DECIMAL({precision},{})", scale.unwrap_or(0))
            }
            ColumnType::Decimal { precision: None, scale } => format!("DECIMAL(65,{})", scale.unwrap_or(30).min(30)),
            ColumnType::Double => "DOUBLE".into(),
            ColumnType::Boolean => "BOOLEAN".into(),
            ColumnType::Date => "DATE".into(),
            ColumnType::Timestamp | ColumnType::DateTime => "DATETIME(6)".into(),
        }
    }

    fn same_text(&self, left: &str, right: &str) -> String {
        [left, right].map(|text| format!("CAST(CONVERT({text} USING utf8mb4) AS BINARY)")).join(" = ")
    }

    fn index_part(&self, quoted: &str, kind: &Kind) -> Option<String> {
        // Long text is indexed by its start. Four such parts fit in an index.
        Some(match kind {
            Kind::Text(Text { length: Length::Characters(most), .. }) if *most > 191 => format!("{quoted}(191)"),
            Kind::Text(Text { length: Length::Bytes(most), .. }) => format!("{quoted}({})", (most / 4).clamp(1, 191)),
            _ => quoted.to_owned(),
        })
    }

    fn indexed_kind(&self, column: ColumnType) -> Kind {
        kind_of(&self.declare(column, 1).to_ascii_lowercase(), "utf8mb4", u32::MAX as usize)
    }

    fn create_table(&self, table: &str, definitions: &[String]) -> String {
        format!("CREATE TABLE {table} (\n  {}\n) ENGINE = InnoDB", self.with_primary_key(definitions).join(",\n  "))
    }

    fn temporary(&self, name: &str, definitions: &[String], index: &[String]) -> Temporary {
        // A DELETE joins only by nested loops, so one side needs an index; adding it later would commit.
        let index = if index.is_empty() { String::new() } else { format!(", INDEX ({})", index.join(", ")) };
        let create = format!(
            "CREATE TEMPORARY TABLE {name} ({}{index}) ENGINE = InnoDB",
            self.with_primary_key(definitions).join(", ")
        );
        Temporary { name: name.into(), create, drop: format!("DROP TEMPORARY TABLE {name}") }
    }

    fn update_joined(&self, table: &str, columns: &[String], others: &str, condition: &str) -> String {
        format!("UPDATE {table} t, {others} SET {} WHERE {condition}", super::assignments("t.", columns))
    }
}
