//! A database of its own for one test, reached by the drivers alone and by none of the code under test.

use std::cell::RefCell;

use mysql_async::prelude::Queryable;
use percent_encoding::percent_decode_str;
use support::services;
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio_postgres::SimpleQueryMessage;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};
use url::Url;

#[derive(Clone, Copy, PartialEq)]
pub enum Product {
    Sqlite,
    Postgres,
    MySql,
    SqlServer,
}

pub type Rows = Vec<Vec<Option<String>>>;

enum Client {
    Sqlite(rusqlite::Connection),
    Postgres(tokio_postgres::Client),
    MySql(mysql_async::Conn),
    SqlServer(Box<tiberius::Client<Compat<TcpStream>>>),
}

pub struct Database {
    pub product: Product,
    pub url: Url,
    server: Url,
    client: RefCell<Option<Client>>,
    runtime: Runtime,
    /// Holds a SQLite database.
    _folder: TempDir,
}

impl Database {
    pub fn create(product: Product) -> Self {
        let folder = TempDir::new().unwrap();
        let server = match product {
            Product::Sqlite => format!("sqlite:{}/test.db", folder.path().display()),
            Product::Postgres => services::postgres(),
            Product::MySql => services::mysql(),
            Product::SqlServer => services::sqlserver(),
        };
        let server = Url::parse(&server).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut database =
            Self { product, url: server.clone(), server, client: RefCell::new(None), runtime, _folder: folder };
        database.connect(&database.server);
        if product != Product::Sqlite {
            let name = support::unique("load");
            // As on most real servers, text sorts by the rules of a language.
            let english = database.pick(" TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'", "", "");
            database.query(&format!("CREATE DATABASE {name}{english}"));
            database.url.set_path(&name);
            database.connect(&database.url);
        }
        database
    }

    pub fn is_sqlite(&self) -> bool {
        self.product == Product::Sqlite
    }

    fn connect(&self, url: &Url) {
        self.runtime.block_on(async {
            let client = Client::connect(self.product, url).await;
            self.client.replace(Some(client));
        });
    }

    /// Of three ways to say a thing, the one for this database. SQLite mostly speaks as PostgreSQL does.
    pub fn pick<T>(&self, postgres: T, mysql: T, sql_server: T) -> T {
        match self.product {
            Product::Postgres | Product::Sqlite => postgres,
            Product::MySql => mysql,
            Product::SqlServer => sql_server,
        }
    }

    pub fn try_query(&self, sql: &str) -> Result<Rows, String> {
        self.runtime.block_on(self.client.borrow_mut().as_mut().unwrap().query(sql))
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> Rows {
        self.try_query(sql).unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    /// These columns of a table, as text and sorted. A table that does not exist has no rows.
    #[track_caller]
    pub fn cells(&self, table: &str, columns: &[&str]) -> Rows {
        if self.columns(table).is_empty() {
            return Vec::new();
        }
        let text = self.pick("text", "char", "nvarchar(max)");
        let columns: Vec<_> =
            columns.iter().map(|name| format!("CAST(\"{}\" AS {text})", name.replace('"', "\"\""))).collect();
        let mut rows = self.query(&format!("SELECT {} FROM \"{table}\"", columns.join(", ")));
        rows.sort();
        rows
    }

    /// The same of table `t`, each row on one line.
    #[track_caller]
    pub fn rows(&self, columns: &[&str]) -> Vec<String> {
        let line = |row: Vec<Option<String>>| {
            row.iter().map(|cell| cell.as_deref().unwrap_or("∅")).collect::<Vec<_>>().join(" ")
        };
        self.cells("t", columns).into_iter().map(line).collect()
    }

    pub fn count(&self, table: &str) -> usize {
        let sql = format!("SELECT CAST(COUNT(*) AS {}) FROM {table}", self.pick("text", "char", "nvarchar(20)"));
        if self.columns(table).is_empty() { 0 } else { self.query(&sql)[0][0].as_ref().unwrap().parse().unwrap() }
    }

    pub fn columns(&self, table: &str) -> Vec<String> {
        if self.is_sqlite() {
            return self
                .query(&format!("SELECT name FROM pragma_table_info('{table}')"))
                .into_iter()
                .flatten()
                .flatten()
                .collect();
        }
        let schema = self.pick("current_schema()", "DATABASE()", "SCHEMA_NAME()");
        let sql = format!(
            "SELECT COLUMN_NAME FROM INFORMATION_SCHEMA.COLUMNS WHERE TABLE_SCHEMA = {schema} AND TABLE_NAME = '{table}' \
             ORDER BY ORDINAL_POSITION"
        );
        self.query(&sql).into_iter().flatten().flatten().collect()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if self.is_sqlite() {
            return;
        }
        self.connect(&self.server);
        let force = self.pick(" WITH (FORCE)", "", "");
        let _ = self.try_query(&format!("DROP DATABASE {}{force}", &self.url.path()[1..]));
        self.runtime.block_on(async { drop(self.client.take()) });
    }
}

impl Client {
    async fn connect(product: Product, url: &Url) -> Self {
        match product {
            Product::Sqlite => Self::Sqlite(rusqlite::Connection::open(url.path()).unwrap()),
            Product::Postgres => {
                let (client, socket) = tokio_postgres::connect(url.as_str(), tokio_postgres::NoTls).await.unwrap();
                tokio::spawn(socket);
                Self::Postgres(client)
            }
            Product::MySql => {
                let options = mysql_async::OptsBuilder::from_opts(mysql_async::Opts::from_url(url.as_str()).unwrap())
                    .prefer_socket(false)
                    .init(vec!["SET NAMES utf8mb4", "SET sql_mode = CONCAT(@@sql_mode, ',ANSI_QUOTES')"]);
                Self::MySql(mysql_async::Conn::new(options).await.unwrap())
            }
            Product::SqlServer => {
                let password = percent_decode_str(url.password().unwrap()).decode_utf8().unwrap();
                let mut config = tiberius::Config::new();
                config.host(url.host_str().unwrap());
                config.port(url.port().unwrap_or(1433));
                config.database(&url.path()[1..]);
                config.authentication(tiberius::AuthMethod::sql_server(url.username(), password));
                config.trust_cert();
                let socket = TcpStream::connect(config.get_addr()).await.unwrap();
                Self::SqlServer(Box::new(tiberius::Client::connect(config, socket.compat_write()).await.unwrap()))
            }
        }
    }

    async fn query(&mut self, sql: &str) -> Result<Rows, String> {
        Ok(match self {
            Self::Sqlite(db) => {
                // Reading the catalog makes the connection notice what a load has changed in it.
                db.query_row("SELECT COUNT(*) FROM sqlite_schema", [], |_| Ok(())).unwrap();
                let mut statement = db.prepare(sql).map_err(|error| error.to_string())?;
                let width = statement.column_count();
                let rows = statement.query_map([], |row| (0..width).map(|i| row.get(i)).collect());
                rows.and_then(Iterator::collect).map_err(|error| error.to_string())?
            }
            Self::Postgres(client) => (client.simple_query(sql).await.map_err(|error| format!("{error:?}"))?.iter())
                .filter_map(|message| match message {
                    SimpleQueryMessage::Row(row) => {
                        Some((0..row.len()).map(|i| row.get(i).map(String::from)).collect())
                    }
                    _ => None,
                })
                .collect(),
            Self::MySql(conn) => {
                (conn.query::<mysql_async::Row, _>(sql).await.map_err(|error| error.to_string())?.iter())
                    .map(|row| (0..row.len()).map(|i| row.get(i).unwrap()).collect())
                    .collect()
            }
            Self::SqlServer(client) => {
                let reply = client.simple_query(sql).await.map_err(|error| error.to_string())?;
                let rows = reply.into_first_result().await.map_err(|error| error.to_string())?;
                rows.iter()
                    .map(|row| (0..row.len()).map(|i| row.get::<&str, _>(i).map(String::from)).collect())
                    .collect()
            }
        })
    }
}
