//! PostgreSQL, through `COPY`. Its DDL is transactional, so a refused file leaves no trace at all.

use std::pin::pin;

use async_trait::async_trait;
use bytes::Bytes;
use engine::types::ColumnType;
use futures::SinkExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use pipeline::secret::ExposeSecret;
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;
use tokio::sync::mpsc::Receiver;
use tokio::task::JoinHandle;
use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::Transport;
use super::{
    Address, Batch, Column, Connection, DeleteHazard, Dialect, Encoding, Existing, Record, TableName, Temporary,
};
use crate::fault::{Fault, with_causes};
use crate::value::{JsonNumbers, Kind, Length, Repertoire, Text, Zone};

pub struct Postgres;

struct Session {
    client: Client,
    socket: JoinHandle<Result<(), tokio_postgres::Error>>,
}

/// Closes the socket at once. Otherwise it would stay open, and hold the lock, until the running statement ends.
impl Drop for Session {
    fn drop(&mut self) {
        self.socket.abort();
    }
}

pub async fn connect(address: &Address) -> Result<Box<dyn Connection>, Fault> {
    let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
    let parameters: Vec<_> = address
        .parameters
        .iter()
        .map(|(name, value)| format!("{}={}", encode(name), encode(value.expose_secret())))
        .collect();
    let mut config: Config = format!("postgres://?application_name=silversmith&{}", parameters.join("&"))
        .parse()
        .map_err(|error| Fault::Setup(with_causes(&error)))?;
    config.host(&address.host).port(address.port.unwrap_or(5432)).dbname(&address.database);
    if !address.user.is_empty() {
        config.user(&address.user).password(address.password.expose_secret());
    }
    config.keepalives_idle(super::KEEPALIVE);
    config.ssl_mode(if address.transport == Transport::Plain { SslMode::Disable } else { SslMode::Require });

    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(match &address.transport {
        Transport::Plain => Vec::new(),
        Transport::Verified { ca_pem: Some(pem) } => CertificateDer::pem_slice_iter(pem).flatten().collect(),
        Transport::Verified { ca_pem: None } => rustls_native_certs::load_native_certs().certs,
    });
    let tls = rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .expect("the provider has TLS 1.2 and 1.3")
        .with_root_certificates(roots)
        .with_no_client_auth();
    let (client, socket) = config.connect(MakeRustlsConnect::new(tls)).await.map_err(fault)?;
    Ok(Box::new(Session { client, socket: tokio::spawn(socket) }))
}

fn fault(error: tokio_postgres::Error) -> Fault {
    let Some(said) = error.as_db_error() else { return Fault::Outage(format!("PostgreSQL: {}", with_causes(&error))) };
    let message = format!("PostgreSQL: {}", said.message());
    match said.code().code().get(..2).unwrap_or_default() {
        // Data, a constraint, a size limit, a trigger's exception.
        "22" | "23" | "54" | "P0" => {
            let message = said.detail().map_or(message.clone(), |detail| format!("{message}. {detail}"));
            match said.where_().and_then(place_in_copy) {
                Some((row, column)) => Fault::refused_row(row, None, column.or(said.column()), &message),
                None => Fault::refused(message),
            }
        }
        // Mostly a published table that has no replica identity. The hint says what to do.
        _ if said.code().code() == "55000" => {
            Fault::Setup(said.hint().map_or(message.clone(), |hint| format!("{message}. {hint}")))
        }
        // The connection, a standby, a deadlock, resources, a lock, a shutdown, the disk.
        "08" | "25" | "40" | "53" | "55" | "57" | "58" | "XX" => Fault::Outage(message),
        _ => Fault::Setup(message),
    }
}

/// Reads `COPY orders, line 3, column total: "x"`. A row is one line in the text format.
fn place_in_copy(context: &str) -> Option<(u64, Option<&str>)> {
    let (_, rest) = context.lines().find(|line| line.starts_with("COPY "))?.split_once(", line ")?;
    let (row, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    let column = rest.strip_prefix(", column ").and_then(|rest| rest.split_once(": ")).map(|(column, _)| column);
    Some((row.parse().ok()?, column))
}

#[async_trait]
impl Connection for Session {
    fn dialect(&self) -> &'static dyn Dialect {
        &Postgres
    }

    fn encoding(&self) -> Encoding {
        Encoding::Tabs
    }

    async fn execute(&mut self, sql: &str) -> Result<u64, Fault> {
        Ok(match self.client.simple_query(sql).await.map_err(fault)?.last() {
            Some(SimpleQueryMessage::CommandComplete(rows)) => *rows,
            _ => 0,
        })
    }

    async fn query(&mut self, sql: &str) -> Result<Vec<Record>, Fault> {
        let messages = self.client.simple_query(sql).await.map_err(fault)?;
        let record = |message| match message {
            SimpleQueryMessage::Row(row) => {
                Some(Record((0..row.len()).map(|i| row.get(i).map(String::from)).collect()))
            }
            _ => None,
        };
        Ok(messages.into_iter().filter_map(record).collect())
    }

    async fn begin(&mut self, lock: i64) -> Result<(), Fault> {
        // - Every setting ends with the transaction, so a connection pooler may stand in between.
        // - A stricter isolation level would take its snapshot before the lock is won.
        // - Row security would hide rows that have to be replaced. When it is off, a policy raises an error instead.
        // - A role's limits on time would cut off a large file, or the wait for the lock.
        // - The idle timeout frees the lock of a load that vanished.
        let sql = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL row_security = off; \
             SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0; SET LOCAL DateStyle = ISO; \
             SELECT CASE WHEN current_setting('transaction_timeout', true) <> '0' \
               THEN set_config('transaction_timeout', '0', true) END; \
             SET LOCAL idle_in_transaction_session_timeout = '10min'; SELECT pg_advisory_xact_lock({lock})"
        );
        self.execute(&sql).await.map(drop)
    }

    async fn commit(&mut self) -> Result<(), Fault> {
        self.execute("COMMIT").await.map(drop)
    }

    async fn describe(&mut self, table: &TableName) -> Result<Option<Existing>, Fault> {
        // to_regclass could answer from a cache, and miss a table that was created while we waited for the lock.
        let found = self
            .query(&format!(
                "SELECT c.oid, c.relkind IN ('r', 'p'), \
                   EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal) OR c.relhasrules, \
                   c.relreplident = 'd' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary) \
                     AND EXISTS (SELECT FROM pg_publication_tables WHERE schemaname = n.nspname AND tablename = c.relname) \
                 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, \
                   unnest({}) WITH ORDINALITY AS path(name, place) \
                 WHERE c.relname = {} AND n.nspname = path.name ORDER BY path.place LIMIT 1",
                table
                    .schema
                    .as_ref()
                    .map_or("current_schemas(false)".into(), |s| format!("ARRAY[{}]", Postgres.literal(s))),
                Postgres.literal(&table.name)
            ))
            .await?;
        let Some(found) = found.first() else { return Ok(None) };
        let oid = found.number(0);
        // A domain is followed down to its base type, which is what rounds and cuts.
        let columns = self
            .query(&format!(
                "WITH RECURSIVE base(place, type, size) AS ( \
                   SELECT attnum, atttypid, atttypmod FROM pg_attribute \
                   WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped \
                   UNION ALL SELECT place, typbasetype, typtypmod FROM base JOIN pg_type t ON t.oid = type \
                   WHERE typtype = 'd') \
                 SELECT attname, format_type(type, size), typtype = 'e' OR typname = 'citext', NOT attnotnull, \
                   atthasdef OR attidentity <> '', attgenerated <> '' OR attidentity = 'a' \
                 FROM base JOIN pg_type t ON t.oid = type AND typtype <> 'd' \
                 JOIN pg_attribute ON attrelid = {oid} AND attnum = place ORDER BY place"
            ))
            .await?;
        let indexes = self
            .query(&format!(
                "SELECT indexrelid, indisunique, attname \
                 FROM pg_index CROSS JOIN unnest(indkey::int2[]) WITH ORDINALITY AS part(number, place) \
                 LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number \
                 WHERE indrelid = {oid} AND indisvalid AND indpred IS NULL AND place <= indnkeyatts \
                 ORDER BY indexrelid, place"
            ))
            .await?;
        let column = |row: &Record| Column {
            name: row.text(0).into(),
            declared: row.text(1).into(),
            kind: kind_of(if row.flag(2) { "text" } else { row.text(1) }),
            nullable: row.flag(3),
            has_default: row.flag(4),
            generated: row.flag(5),
        };
        Ok(Some(Existing {
            columns: columns.iter().map(column).collect(),
            indexes: super::gather_indexes(&indexes),
            has_triggers: found.flag(2),
            before_changing_rows: (found.flag(3))
                .then(|| format!("ALTER TABLE {} REPLICA IDENTITY FULL", Postgres.qualify(table))),
            unfit: (!found.flag(1)).then(|| "is not an ordinary table".into()),
        }))
    }

    async fn delete_hazard(&mut self, table: &TableName, _: &Existing) -> Result<Option<DeleteHazard>, Fault> {
        // A DELETE also reaches the table's partitions, and the tables that inherit from it.
        let sql = format!(
            "WITH RECURSIVE reached(id) AS (SELECT {}::regclass::oid \
               UNION SELECT inhrelid FROM pg_inherits JOIN reached ON inhparent = id) \
             SELECT 1 FROM pg_constraint JOIN reached ON confrelid = id WHERE confdeltype IN ('c', 'n', 'd')",
            Postgres.literal(&Postgres.qualify(table))
        );
        Ok((!self.query(&sql).await?.is_empty()).then_some(DeleteHazard::Cascades))
    }

    async fn copy(&mut self, table: &str, columns: &[String], mut batches: Receiver<Batch>) -> Result<u64, Fault> {
        let sql = format!("COPY {table} ({}) FROM STDIN", columns.join(", "));
        let mut sink = pin!(self.client.copy_in::<_, Bytes>(&sql).await.map_err(fault)?);
        while let Some(batch) = batches.recv().await {
            sink.send(batch.bytes.into()).await.map_err(fault)?;
        }
        sink.finish().await.map_err(fault)
    }

    async fn close(self: Box<Self>) {}
}

fn kind_of(declared: &str) -> Kind {
    if let Some(element) = declared.strip_suffix("[]") {
        return match kind_of(element) {
            Kind::Json(_) | Kind::Unknown => Kind::Unknown,
            element => Kind::Array(Box::new(element)),
        };
    }
    let (name, sizes) = super::split_type(declared);
    let size = sizes.first().map(|&size| size as usize);
    let length = size.map_or(Length::Any, Length::Characters);
    let text = |padded| Kind::Text(Text { length, repertoire: Repertoire::WithoutNul, padded });
    let digits = size.unwrap_or(6);
    match (name.as_str(), sizes.as_slice()) {
        ("text" | "character varying", _) => text(false),
        ("character" | "bpchar", _) => text(true),
        ("smallint", _) => Kind::signed(16),
        ("integer", _) => Kind::signed(32),
        ("bigint", _) => Kind::signed(64),
        ("numeric", &[precision, scale]) => Kind::decimal(precision, scale),
        ("numeric", []) => Kind::Decimal { whole_digits: 131_072, scale: 16_383 },
        ("real", _) => Kind::Float32,
        ("double precision", _) => Kind::Float64,
        ("boolean", _) => Kind::Boolean,
        ("date", _) => Kind::Date,
        ("time without time zone", _) => Kind::Time { digits },
        ("timestamp without time zone", _) => Kind::Timestamp { digits, zone: Zone::Absent },
        ("timestamp with time zone", _) => Kind::Timestamp { digits, zone: Zone::Required },
        ("uuid", _) => Kind::Uuid,
        ("inet", _) => Kind::IpAddress,
        ("json" | "jsonb", _) => Kind::Json(JsonNumbers::Exact),
        _ => Kind::Unknown,
    }
}

impl Dialect for Postgres {
    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    fn literal(&self, text: &str) -> String {
        format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
    }

    fn takes_name(&self, name: &str) -> bool {
        name.len() <= 63 && !["tableoid", "ctid", "xmin", "xmax", "cmin", "cmax"].contains(&name)
    }

    fn compared_name(&self, name: &str) -> String {
        name.to_owned()
    }

    fn declare(&self, column: ColumnType, _indexed_with: usize) -> String {
        match column {
            ColumnType::Text(None) => "text".into(),
            ColumnType::Text(Some(length)) => format!("varchar({length})"),
            ColumnType::Integer => "bigint".into(),
            ColumnType::Decimal { precision: Some(precision), scale } => {
                format!("numeric({precision},{})", scale.unwrap_or(0))
            }
            ColumnType::Decimal { precision: None, .. } => "numeric".into(),
            ColumnType::Double => "double precision".into(),
            ColumnType::Boolean => "boolean".into(),
            ColumnType::Date => "date".into(),
            ColumnType::Timestamp => "timestamptz".into(),
            ColumnType::DateTime => "timestamp".into(),
            // jsonb would reorder keys, and refuses \u0000.
            ColumnType::Json => "json".into(),
        }
    }

    fn same_text(&self, left: &str, right: &str) -> String {
        format!("{left}::text COLLATE \"C\" = {right}::text COLLATE \"C\"")
    }

    fn in_code_order(&self, text: &str) -> String {
        format!("{text} COLLATE \"C\"")
    }

    fn temporary(&self, name: &str, definitions: &[String], _index: &[String]) -> Temporary {
        let name = format!("pg_temp.{name}");
        let create = format!("CREATE TEMPORARY TABLE {name} ({})", definitions.join(", "));
        Temporary { create, drop: format!("DROP TABLE {name}"), name }
    }

    fn analyze(&self, table: &str) -> Option<String> {
        Some(format!("ANALYZE {table}"))
    }

    fn delete_joined(&self, table: &str, alias: &str, others: Option<&str>, condition: &str) -> String {
        let others = others.map(|others| format!(" USING {others}")).unwrap_or_default();
        format!("DELETE FROM {table} {alias}{others} WHERE {condition}")
    }

    fn update_joined(&self, table: &str, columns: &[String], others: &str, condition: &str) -> String {
        format!("UPDATE {table} t SET {} FROM {others} WHERE {condition}", super::assignments("", columns))
    }
}
