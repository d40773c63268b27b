//! SQL Server 2016 and later. Each batch is one JSON parameter to an ordinary `INSERT`, since the bulk protocol skips
//! constraints and triggers, and puts defaults in the place of nulls.
//!
//! All else is sent as a plain batch: the driver runs a statement with parameters through `sp_executesql`, at whose
//! end temporary tables and settings are gone, and in which a transaction may not begin or end.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use engine::types::ColumnType;
use icu_normalizer::ComposingNormalizerBorrowed;
use pipeline::secret::ExposeSecret;
use tiberius::error::Error;
use tiberius::{AuthMethod, Client, ColumnData, Config, EncryptionLevel, Row};
use tokio::net::TcpStream;
use tokio::sync::mpsc::Receiver;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::address::Transport;
use super::{
    Address, Batch, Column, Connection, DeleteHazard, Dialect, Encoding, Existing, Record, TableName, Temporary,
};
use crate::fault::{Fault, with_causes};
use crate::value::{Kind, Length, Repertoire, Text, Zone};

pub struct SqlServer;

/// Compares code units, but like every collation it ignores final spaces.
const BINARY: &str = "Latin1_General_100_BIN2";

/// Without ANSI_WARNINGS, text is cut and an overflow becomes null. Without XACT_ABORT, an error ends one statement.
const SESSION: &str = "SET ANSI_WARNINGS, ANSI_PADDING, ANSI_NULLS, ANSI_NULL_DFLT_ON, ARITHABORT, \
    CONCAT_NULL_YIELDS_NULL, QUOTED_IDENTIFIER, XACT_ABORT, NOCOUNT ON; \
    SET NUMERIC_ROUNDABORT, IMPLICIT_TRANSACTIONS OFF; SET TEXTSIZE 2147483647; \
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED";

/// A serverless Azure SQL database that was paused refuses logins for about a minute, with this error.
const WAKING: u32 = 40_613;
const LONGEST_WAKING: Duration = Duration::from_secs(150);
const PAUSE_WHILE_WAKING: Duration = Duration::from_secs(2);

struct Session(Client<Compat<TcpStream>>);

pub async fn connect(address: &Address) -> Result<Box<dyn Connection>, Fault> {
    let began = Instant::now();
    let client = loop {
        match super::in_time(log_in_by_gateway(address)).await? {
            Err(Error::Server(said)) if said.code() == WAKING && began.elapsed() < LONGEST_WAKING => {
                tracing::info!("waiting for the database to wake");
                tokio::time::sleep(PAUSE_WHILE_WAKING).await;
            }
            other => break other.map_err(login_fault)?,
        }
    };
    let mut session = Session(client);
    // To HAS_PERMS_BY_NAME, NULL is the current database.
    let about = "SELECT @@VERSION, HAS_PERMS_BY_NAME(NULL, 'DATABASE', 'VIEW DEFINITION')";
    match super::in_time(session.query(about)).await??.first() {
        Some(server) if server.text(0).contains("Babelfish") => Err(Fault::Setup(
            "this server is Babelfish, whose OPENJSON would change text; load through its PostgreSQL port instead"
                .into(),
        )),
        Some(server) if server.flag(1) => {
            session.query(SESSION).await.map(|_| Box::new(session) as Box<dyn Connection>)
        }
        // The catalog hides what the account has no permission on.
        _ => Err(Fault::Setup(
            "SQL Server: this account cannot see the foreign keys and row filters that could delete or hide rows; \
             run GRANT VIEW DEFINITION TO its user in this database"
                .into(),
        )),
    }
}

/// Azure's gateway, and a listener of an availability group, send the client on to the real server.
async fn log_in_by_gateway(address: &Address) -> Result<Client<Compat<TcpStream>>, Error> {
    match log_in(address, &address.host, address.port.unwrap_or(1433)).await {
        Err(Error::Routing { host, port }) => log_in(address, host.split('\\').next().unwrap_or(&host), port).await,
        other => other,
    }
}

/// For a bad certificate, the driver advises calls that only a Rust program could make.
fn login_fault(error: Error) -> Fault {
    let Error::Tls(said) = &error else { return fault(error) };
    let Some((_, cause)) = said.split_once("rejected during the TLS handshake: ") else { return fault(error) };
    let cause = cause.split(" To connect anyway").next().unwrap_or_default();
    Fault::Setup(format!(
        "SQL Server: its certificate is not trusted: {cause} Connect by the name in the certificate, and set load.ca to a \
         PEM file of the authority that signed it. TrustServerCertificate is not heeded; on a network that you \
         trust, sslmode=disable connects without encryption"
    ))
}

async fn log_in(address: &Address, host: &str, port: u16) -> Result<Client<Compat<TcpStream>>, Error> {
    let mut config = Config::new();
    config.host(host);
    config.port(port);
    config.database(&address.database);
    config.application_name("silversmith");
    config.authentication(AuthMethod::sql_server(&address.user, address.password.expose_secret()));
    // The default of 30 s is less than a large file, or the wait for one, may take.
    config.command_timeout(None);
    match &address.transport {
        Transport::Plain => config.encryption(EncryptionLevel::NotSupported),
        Transport::Verified { ca_pem } => {
            config.encryption(EncryptionLevel::Required);
            if let Some(pem) = ca_pem {
                config.trust_cert_ca_bundle(pem.clone());
            }
        }
    }
    let socket = TcpStream::connect((host, port)).await?;
    socket.set_nodelay(true)?;
    // With no limit on a statement's time, nothing else would notice a server that has vanished.
    let keepalive = socket2::TcpKeepalive::new().with_time(super::KEEPALIVE);
    socket2::SockRef::from(&socket).set_tcp_keepalive(&keepalive)?;
    Client::connect(config, socket.compat_write()).await
}

fn fault(error: Error) -> Fault {
    let Error::Server(said) = error else { return Fault::Outage(format!("SQL Server: {}", with_causes(&error))) };
    let message = format!("SQL Server: {}", said.message());
    match said.code() {
        // A conversion, an overflow, a null, a constraint, a size limit, a duplicate, text too long, a trigger.
        220
        | 232..=237
        | 241..=245
        | 248
        | 292..=294
        | 511
        | 515
        | 547
        | 1701
        | 1702
        | 1946
        | 2601
        | 2627
        | 2628
        | 3609 => Fault::refused(message),
        8114 | 8115 | 8152 | 8169 | 9813 | 50_000.. => Fault::refused(message),
        // A deadlock, a lock, a standby, and what Azure names as passing.
        1205 | 1222 | 3906 | 4060 | 4221 | 10_928 | 10_929 | 40_197 | 40_501 | 40_613 | 49_918..=49_920 => {
            Fault::Outage(message)
        }
        // Severities above 16 are about the server, not about the request.
        _ if said.class() > 16 => Fault::Outage(message),
        _ => Fault::Setup(message),
    }
}

fn record(row: Row) -> Record {
    let text = |value| match value {
        ColumnData::String(text) => text.map(String::from),
        ColumnData::Bit(bit) => bit.map(|bit| u8::from(bit).to_string()),
        ColumnData::U8(number) => number.map(|number| number.to_string()),
        ColumnData::I16(number) => number.map(|number| number.to_string()),
        ColumnData::I32(number) => number.map(|number| number.to_string()),
        ColumnData::I64(number) => number.map(|number| number.to_string()),
        _ => None,
    };
    Record(row.into_iter().map(text).collect())
}

/// The driver tells of an error only at the end of a reply, so all of it is read. A trigger's results come first.
async fn last_result<'a>(
    reply: impl Future<Output = Result<tiberius::QueryStream<'a>, Error>>,
) -> Result<Vec<Record>, Fault> {
    // The driver logs the text of every error, in which the server quotes values.
    let unlogged = async { reply.await?.into_results().await }.with_subscriber(NoSubscriber::new());
    let mut results = unlogged.await.map_err(fault)?;
    Ok(results.pop().unwrap_or_default().into_iter().map(record).collect())
}

fn row_count(result: &[Record]) -> u64 {
    result.first().map_or(0, |row| row.number(0) as u64)
}

#[async_trait]
impl Connection for Session {
    fn dialect(&self) -> &'static dyn Dialect {
        &SqlServer
    }

    fn encoding(&self) -> Encoding {
        Encoding::Json
    }

    async fn execute(&mut self, sql: &str) -> Result<u64, Fault> {
        Ok(row_count(&self.query(&format!("{sql}; SELECT ROWCOUNT_BIG()")).await?))
    }

    async fn query(&mut self, sql: &str) -> Result<Vec<Record>, Fault> {
        last_result(self.0.simple_query(sql)).await
    }

    async fn begin(&mut self, lock: i64) -> Result<(), Fault> {
        let sql = format!(
            "BEGIN TRANSACTION; DECLARE @status int; EXEC @status = sp_getapplock @Resource = N'silversmith {lock}', \
             @LockMode = 'Exclusive', @LockOwner = 'Transaction', @LockTimeout = 3600000; SELECT @status"
        );
        // A lock that was not won is a negative status, not an error.
        match self.query(&sql).await?.first() {
            Some(status) if matches!(status.text(0), "0" | "1") => Ok(()),
            _ => Err(Fault::Outage("SQL Server: another load holds the table".into())),
        }
    }

    async fn commit(&mut self) -> Result<(), Fault> {
        self.query("COMMIT TRANSACTION").await.map(drop)
    }

    async fn describe(&mut self, table: &TableName) -> Result<Option<Existing>, Fault> {
        let found = self
            .query(&format!(
                "SELECT o.object_id, CASE WHEN o.type = 'U' THEN 1 ELSE 0 END, \
                   (SELECT MAX(1 + CONVERT(int, is_instead_of_trigger)) FROM sys.triggers \
                     WHERE parent_id = o.object_id AND is_disabled = 0), \
                   (SELECT COUNT(*) FROM sys.security_predicates f JOIN sys.security_policies p \
                     ON p.object_id = f.object_id \
                     WHERE f.target_object_id = o.object_id AND f.predicate_type = 0 AND p.is_enabled = 1) \
                 FROM sys.objects o WHERE o.object_id = OBJECT_ID({})",
                SqlServer.literal(&SqlServer.qualify(table))
            ))
            .await?;
        let Some(found) = found.first() else { return Ok(None) };
        let id = found.number(0);
        // The system type sees through an alias. A CLR type has none, and so no name.
        let columns = self
            .query(&format!(
                "SELECT name, TYPE_NAME(system_type_id), max_length, [precision], scale, collation_name, \
                   CONVERT(int, COLLATIONPROPERTY(collation_name, 'CodePage')), is_ansi_padded, is_nullable, \
                   CASE WHEN default_object_id <> 0 THEN 1 ELSE 0 END, \
                   CASE WHEN is_identity = 1 OR is_computed = 1 OR generated_always_type <> 0 OR system_type_id = 189 \
                     THEN 1 ELSE 0 END \
                 FROM sys.columns WHERE object_id = {id} ORDER BY column_id"
            ))
            .await?;
        let indexes = self
            .query(&format!(
                "SELECT i.index_id, i.is_unique, COL_NAME(i.object_id, c.column_id) FROM sys.indexes i \
                 JOIN sys.index_columns c ON c.object_id = i.object_id AND c.index_id = i.index_id \
                 WHERE i.object_id = {id} AND i.has_filter = 0 AND i.is_disabled = 0 AND c.key_ordinal > 0 \
                 ORDER BY i.index_id, c.key_ordinal"
            ))
            .await?;
        Ok(Some(Existing {
            columns: columns.iter().map(column).collect(),
            indexes: super::gather_indexes(&indexes),
            has_triggers: found.number(2) > 0,
            before_changing_rows: None,
            unfit: match (found.flag(1), found.number(2), found.number(3)) {
                (false, ..) => Some("is not an ordinary table".into()),
                (_, 2, _) => Some("has an INSTEAD OF trigger, so nothing tells which rows it stores".into()),
                (_, _, 1..) => Some("has a row filter, which may hide rows that a load has to replace".into()),
                _ => None,
            },
        }))
    }

    async fn delete_hazard(&mut self, table: &TableName, _: &Existing) -> Result<Option<DeleteHazard>, Fault> {
        let id = format!("OBJECT_ID({})", SqlServer.literal(&SqlServer.qualify(table)));
        let sql = format!(
            "SELECT MAX(delete_referential_action), OBJECTPROPERTY({id}, 'TableHasForeignRef') \
             FROM sys.foreign_keys WHERE referenced_object_id = {id}"
        );
        Ok(match self.query(&sql).await?.first() {
            Some(found) if found.number(0) > 0 => Some(DeleteHazard::Cascades),
            // Something refers to the table, and a DENY hides what.
            Some(found) if found.0[0].is_none() && found.flag(1) => {
                Some(DeleteHazard::Unseen("VIEW DEFINITION on every table"))
            }
            _ => None,
        })
    }

    async fn copy(&mut self, table: &str, columns: &[String], mut batches: Receiver<Batch>) -> Result<u64, Fault> {
        let sql = insert_from_json(table, columns);
        let mut stored = 0;
        while let Some(batch) = batches.recv().await {
            let json = format!("[{}]", str::from_utf8(&batch.bytes).expect("JSON is UTF-8"));
            stored += match last_result(self.0.query(&sql, &[&json])).await {
                Err(Fault::Refused(problem)) => return Err(super::refusal_in(&batch, None, &problem.message)),
                result => row_count(&result?),
            };
        }
        Ok(stored)
    }

    async fn close(self: Box<Self>) {
        // However the connection ends, the server rolls back.
        let _ = self.0.close().await;
    }
}

/// Every cell is read as nvarchar(max): given a shorter type, OPENJSON would cut it without a word.
fn insert_from_json(table: &str, columns: &[String]) -> String {
    let each = |word: fn(usize) -> String| (0..columns.len()).map(word).collect::<Vec<_>>().join(", ");
    format!(
        "INSERT INTO {table} ({}) SELECT {} FROM OPENJSON(@P1) WITH ({}); SELECT ROWCOUNT_BIG()",
        columns.join(", "),
        each(|place| format!("c{place}")),
        each(|place| format!("c{place} nvarchar(max) '$[{place}]'")),
    )
}

/// Reads a row of the query on sys.columns.
fn column(row: &Record) -> Column {
    let (name, precision, scale, code_page) = (row.text(1), row.number(3), row.number(4), row.number(6));
    let is_wide = matches!(name, "nchar" | "nvarchar");
    // The catalog counts bytes, and says -1 for max.
    let size = usize::try_from(row.number(2)).ok().map(|bytes| if is_wide { bytes / 2 } else { bytes });
    let digits = scale as usize;
    let kind = match name {
        "nchar" | "nvarchar" | "char" | "varchar" => {
            // Into a narrow column, the server puts a look-alike or "?" for what the code page lacks.
            let page = encoding_rs::Encoding::for_label(format!("windows-{code_page}").as_bytes());
            let (length, repertoire): (fn(usize) -> Length, _) = match page {
                _ if is_wide => (Length::Utf16Units, Repertoire::Unicode),
                _ if code_page == 65001 => (Length::Bytes, Repertoire::Unicode),
                Some(page) if page.is_single_byte() => (Length::Characters, Repertoire::CodePage(page)),
                _ => (Length::Bytes, Repertoire::Ascii),
            };
            let padded = matches!(name, "nchar" | "char") || (name == "varchar" && !row.flag(7));
            Kind::Text(Text { length: size.map_or(Length::Any, length), repertoire, padded })
        }
        "bit" => Kind::Boolean,
        "tinyint" => Kind::unsigned(8),
        "smallint" => Kind::signed(16),
        "int" => Kind::signed(32),
        "bigint" => Kind::signed(64),
        "decimal" | "numeric" | "money" | "smallmoney" => Kind::decimal(precision, scale),
        "real" => Kind::Float32,
        "float" => Kind::Float64,
        "date" => Kind::Date,
        "time" => Kind::Time { digits },
        // It counts in 300ths of a second, so only hundredths are exact.
        "datetime" => Kind::Timestamp { digits: 2, zone: Zone::Absent },
        "datetime2" => Kind::Timestamp { digits, zone: Zone::Absent },
        "datetimeoffset" => Kind::Timestamp { digits, zone: Zone::Required },
        "uniqueidentifier" => Kind::Uuid,
        _ => Kind::Unknown,
    };
    let declared = match name {
        "nchar" | "nvarchar" | "char" | "varchar" => {
            format!("{name}({}) COLLATE {}", size.map_or("max".into(), |size| size.to_string()), row.text(5))
        }
        "decimal" | "numeric" => format!("{name}({precision},{scale})"),
        "time" | "datetime2" | "datetimeoffset" => format!("{name}({scale})"),
        _ => name.into(),
    };
    Column {
        name: row.text(0).into(),
        declared,
        kind,
        nullable: row.flag(8),
        has_default: row.flag(9),
        generated: row.flag(10),
    }
}

impl Dialect for SqlServer {
    fn quote(&self, name: &str) -> String {
        format!("[{}]", name.replace(']', "]]"))
    }

    /// In hexadecimal, because a quoted literal loses a backslash that comes before a line break.
    fn literal(&self, text: &str) -> String {
        let hex: String = text.encode_utf16().map(|unit| format!("{:04X}", unit.swap_bytes())).collect();
        format!("CONVERT(nvarchar({}), 0x{hex})", if text.len() > 4000 { "max" } else { "4000" })
    }

    fn takes_name(&self, name: &str) -> bool {
        // Older collations give no weight to characters beyond the basic plane, so such names would all be one.
        name.chars().count() <= 128 && !name.ends_with(' ') && name.chars().all(|c| c < '\u{FFFE}')
    }

    /// The usual collations ignore case, width and kana, spell out some letters, and give invisible ones no weight.
    fn compared_name(&self, name: &str) -> String {
        let folded = super::fold_case(&ComposingNormalizerBorrowed::new_nfkc().normalize(&name.replace('ß', "ss")));
        let is_invisible = |c: &char| matches!(c, '\u{AD}' | '\u{200B}'..='\u{200F}' | '\u{2060}' | '\u{FE00}'..='\u{FE0F}' | '\u{FEFF}');
        let as_hiragana = |c| if let 'ァ'..='ヶ' = c { char::from_u32(c as u32 - 0x60).unwrap_or(c) } else { c };
        let letters: String = folded.chars().filter(|c| !is_invisible(c)).map(as_hiragana).collect();
        letters.replace('æ', "ae").replace('œ', "oe").replace('þ', "th")
    }

    fn tables_ignore_case(&self) -> bool {
        true
    }

    fn as_text(&self, value: &str) -> String {
        format!("CONVERT(nvarchar(4000), {value}, 126)")
    }

    fn declare(&self, column: ColumnType, indexed_with: usize) -> String {
        match column {
            // An index takes 1,700 bytes, and no column of any length.
            ColumnType::Text(None) if indexed_with > 0 => format!("nvarchar({}) COLLATE {BINARY}", 850 / indexed_with),
            ColumnType::Text(Some(length @ ..=4000)) => format!("nvarchar({length}) COLLATE {BINARY}"),
            ColumnType::Text(_) | ColumnType::Json => format!("nvarchar(max) COLLATE {BINARY}"),
            ColumnType::Integer => "bigint".into(),
            ColumnType::Decimal { precision: Some(precision), scale } => {
                format!("decimal({precision},{})", scale.unwrap_or(0))
            }
            ColumnType::Decimal { precision: None, scale } => format!("decimal(38,{})", scale.unwrap_or(18).min(18)),
            ColumnType::Double => "float".into(),
            ColumnType::Boolean => "bit".into(),
            ColumnType::Date => "date".into(),
            ColumnType::Timestamp => "datetimeoffset(7)".into(),
            ColumnType::DateTime => "datetime2(7)".into(),
        }
    }

    fn same_text(&self, left: &str, right: &str) -> String {
        let [left, right] = [left, right].map(|text| format!("CONVERT(nvarchar(max), {text})"));
        format!("{left} COLLATE {BINARY} = {right} COLLATE {BINARY} AND DATALENGTH({left}) = DATALENGTH({right})")
    }

    fn index_part(&self, quoted: &str, kind: &Kind) -> Option<String> {
        (!matches!(kind, Kind::Text(Text { length: Length::Any, .. }))).then(|| quoted.to_owned())
    }

    fn add_columns(&self, table: &str, definitions: &[String]) -> String {
        format!("ALTER TABLE {table} ADD\n  {}", definitions.join(",\n  "))
    }

    fn temporary(&self, name: &str, definitions: &[String], _index: &[String]) -> Temporary {
        let name = format!("#{name}");
        Temporary {
            create: format!("CREATE TABLE {name} ({})", definitions.join(", ")),
            drop: format!("DROP TABLE {name}"),
            name,
        }
    }

    fn update_joined(&self, table: &str, columns: &[String], others: &str, condition: &str) -> String {
        format!("UPDATE t SET {} FROM {table} t, {others} WHERE {condition}", super::assignments("", columns))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn catalog(row: &str) -> Column {
        column(&Record(row.split(',').map(|value| Some(value.to_owned())).collect()))
    }

    #[test]
    fn a_column_is_read_from_the_catalog() {
        let wide = catalog("c,nvarchar,20,0,0,Latin1_General_CI_AS,1252,1,1,0,0");
        assert_eq!(wide.declared, "nvarchar(10) COLLATE Latin1_General_CI_AS");
        assert_eq!(wide.kind.fit("ā😀", &mut String::new()), Ok("ā😀"));
        let narrow = catalog("c,varchar,-1,0,0,Latin1_General_CI_AS,1252,1,1,0,0");
        assert_eq!(narrow.declared, "varchar(max) COLLATE Latin1_General_CI_AS");
        assert!(narrow.kind.fit("ā", &mut String::new()).is_err());
        assert_eq!(catalog("c,money,8,19,4,,,0,1,0,0").kind, Kind::decimal(19, 4));
    }

    #[test]
    fn names_that_a_default_collation_equates_collide() {
        for (one, other) in
            [("ID", "ｉｄ"), ("かな", "ｶﾅ"), ("straße", "STRASSE"), ("é", "e\u{301}"), ("ab", "a\u{200B}b")]
        {
            assert_eq!(SqlServer.compared_name(one), SqlServer.compared_name(other));
        }
        assert_ne!(SqlServer.compared_name("e"), SqlServer.compared_name("é"));
    }

    #[test]
    fn a_bad_certificate_gets_advice_that_a_user_can_follow() {
        let said = "the server's certificate was rejected during the TLS handshake: UnknownIssuer. To connect anyway \
                    you can: (1) trust a specific CA certificate with `Config::trust_cert_ca(path)`";
        let Fault::Setup(advice) = login_fault(Error::Tls(said.into())) else { panic!("it would be retried") };
        assert!(advice.contains("UnknownIssuer") && advice.contains("load.ca") && !advice.contains("Config::"));
    }

    #[test]
    fn text_is_sent_as_little_endian_utf16() {
        assert_eq!(SqlServer.literal("a'😀"), "CONVERT(nvarchar(4000), 0x610027003DD800DE)");
    }
}
