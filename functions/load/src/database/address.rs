//! A connection URL, taken apart. No error made here quotes any of it.

use std::net::IpAddr;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use pipeline::Pipeline;
use pipeline::config::load::{DatabaseUrl, Load, sqlite_path};
use pipeline::secret::{ExposeSecret, SecretString};
use pipeline::store::Location;
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;
use url::Url;

use super::{Product, connection_string};
use crate::fault::{Fault, with_causes};

pub enum Destination {
    File(PathBuf),
    Server(Address),
}

pub struct Address {
    pub product: Product,
    pub host: String,
    pub port: Option<u16>,
    pub user: String,
    pub password: SecretString,
    pub database: String,
    pub transport: Transport,
    /// The parameters that are left for the driver.
    pub parameters: Vec<(String, SecretString)>,
}

/// There is no way to encrypt without checking: that would only look safe.
#[derive(Debug, PartialEq)]
pub enum Transport {
    Plain,
    /// TLS, with the host's name checked against these authorities, or else against the public ones.
    Verified {
        ca_pem: Option<Vec<u8>>,
    },
}

impl Destination {
    pub async fn resolve(pipeline: &Pipeline, load: &Load) -> Result<Self, Fault> {
        let reference = match &load.url {
            DatabaseUrl::Sqlite(path) => return Self::file(pipeline, load, path),
            DatabaseUrl::Secret(reference) => reference,
        };
        let url = pipeline.platform.secret(reference).await.map_err(|error| Fault::Setup(with_causes(&error)))?;
        let url = url.expose_secret().trim();
        let unusable = |why| Fault::Setup(format!("the URL in {reference} {why}"));
        match sqlite_path(url) {
            Some(path) => Self::file(pipeline, load, path.map_err(|why| unusable(why.to_owned()))?),
            None => Address::parse(url, load.ca_pem.clone()).map(Self::Server).map_err(unusable),
        }
    }

    fn file(pipeline: &Pipeline, load: &Load, path: &str) -> Result<Self, Fault> {
        if load.schema.is_some() {
            return Err(Fault::Setup("SQLite has no schemas: leave out load.schema".into()));
        }
        match pipeline.config.folder.resolve_file(path) {
            Ok((Location::Folder(folder), name)) => Ok(Self::File(folder.join(name))),
            _ => {
                Err(Fault::Setup(format!("a SQLite database is a file on this machine, which {path:?} does not name")))
            }
        }
    }
}

const SHAPE: &str = "is not of the form postgres://USER:PASSWORD@HOST:PORT/DATABASE (or mysql://, sqlserver://), \
                     with any / ? # @ or % in the password percent-encoded";

/// What a URL or a connection string says, before it is checked.
#[derive(Default)]
pub(super) struct Parts {
    product: Option<Product>,
    pub host: String,
    pub port: Option<u16>,
    pub user: String,
    pub password: String,
    pub database: String,
    pub wants_tls: Option<bool>,
    ca_file: Option<String>,
    parameters: Vec<(String, String)>,
}

impl Parts {
    pub fn sql_server() -> Self {
        Self { product: Some(Product::SqlServer), ..Self::default() }
    }

    fn of_url(text: &str) -> Result<Self, String> {
        // A stray character in a password would move the rest of it into the host or the path, which errors show.
        let url = Url::parse(text).map_err(|_| SHAPE)?;
        if url[url::Position::BeforePath..].contains('@') || url.fragment().is_some() {
            return Err(SHAPE.into());
        }
        let decode = |part: &str| percent_decode_str(part).decode_utf8().map(String::from).map_err(|_| SHAPE);
        let mut parts = Self {
            // SQLAlchemy names its driver there, as in `postgresql+psycopg2`.
            product: url.scheme().split('+').next().and_then(|name| name.parse().ok()),
            host: decode(url.host_str().ok_or(SHAPE)?.trim_matches(['[', ']']))?,
            port: url.port(),
            user: decode(url.username())?,
            password: decode(url.password().unwrap_or_default())?,
            database: decode(url.path().trim_start_matches('/'))?,
            ..Self::default()
        };
        for (name, value) in url.query_pairs() {
            match &*name {
                "sslmode" | "ssl-mode" => {
                    parts.wants_tls = match value.to_ascii_lowercase().replace('_', "-").as_str() {
                        "disable" | "disabled" => Some(false),
                        "require" | "required" | "verify-ca" | "verify-full" | "verify-identity" => Some(true),
                        "prefer" | "preferred" => None,
                        _ => return Err("has an unknown sslmode; use verify-full or disable".into()),
                    }
                }
                "sslrootcert" | "ssl-ca" => parts.ca_file = Some(value.into_owned()),
                // These would lead somewhere else than the host by which TLS was decided.
                "host" | "hostaddr" | "port" => return Err(SHAPE.into()),
                // Usual in URLs that were written for other tools, and what every connection uses anyway.
                "charset" if matches!(&*value, "utf8" | "utf8mb4") => {}
                _ => parts.parameters.push((name.into_owned(), value.into_owned())),
            }
        }
        if parts.product == Some(Product::SqlServer) {
            let (path, settings) = (parts.database.clone(), std::mem::take(&mut parts.parameters));
            connection_string::apply(&mut parts, settings)?;
            // Beside `?database=`, the path is an instance's name.
            if !path.is_empty() && path != parts.database && parts.port.is_none() {
                return Err("names an instance; add its TCP port after the host".into());
            }
        }
        Ok(parts)
    }
}

impl Address {
    fn parse(text: &str, mut ca_pem: Option<Vec<u8>>) -> Result<Self, String> {
        let Parts { product, host, port, user, password, database, wants_tls, ca_file, parameters } =
            connection_string::parse(text).unwrap_or_else(|| Parts::of_url(text))?;
        let product = product.filter(|product| *product != Product::Sqlite).ok_or(SHAPE)?;
        if host.is_empty() || database.is_empty() {
            return Err("must name a host and a database".into());
        }
        if product != Product::Postgres && !parameters.is_empty() {
            return Err("has a parameter other than sslmode and sslrootcert".into());
        }
        if let Some(path) = ca_file {
            ca_pem =
                Some(std::fs::read(path).map_err(|error| format!("names a CA file that cannot be read: {error}"))?);
        }
        if ca_pem.as_deref().is_some_and(|pem| !matches!(CertificateDer::pem_slice_iter(pem).next(), Some(Ok(_)))) {
            return Err("comes with a CA file that holds no PEM certificate".into());
        }
        let is_local =
            host == "localhost" || host.starts_with('/') || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let transport = match wants_tls.unwrap_or(ca_pem.is_some() || !is_local) {
            true => Transport::Verified { ca_pem },
            false => Transport::Plain,
        };
        let parameters = parameters.into_iter().map(|(name, value)| (name, value.into())).collect();
        Ok(Self { product, host, port, user, password: password.into(), database, transport, parameters })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_goes_without_tls_unless_asked() {
        let transport = |url| Address::parse(url, None).unwrap().transport;
        let verified = Transport::Verified { ca_pem: None };
        assert_eq!(transport("mysql://u@db.example/d"), verified);
        assert_eq!(transport("postgres://u@db.example/d?sslmode=prefer"), verified);
        assert_eq!(transport("postgres://u@127.0.0.1/d?sslmode=require"), verified);
        assert_eq!(transport("sqlserver://u@db.example/d?sslmode=disable"), Transport::Plain);
        assert_eq!(transport("postgres://u@[::1]:5432/d"), Transport::Plain);
    }

    #[test]
    fn a_url_written_for_sqlalchemy_is_understood() {
        assert_eq!(Address::parse("mysql+pymysql://u@h/d?charset=utf8mb4", None).unwrap().product, Product::MySql);
    }

    #[test]
    fn sql_server_takes_the_strings_that_its_users_have() {
        for text in [
            "Server=tcp:db.example,1433;Initial Catalog=shop;Persist Security Info=False;User ID=app;\
             Password=\"a;b}\";MultipleActiveResultSets=False;Encrypt=True;TrustServerCertificate=False;Connection Timeout=30;",
            "Driver={ODBC Driver 18 for SQL Server};Server=db.example\\one,1433;Database=shop;Uid=app;Pwd={a;b}}};Encrypt=no",
            "jdbc:sqlserver://db.example:1433;databaseName=shop;user=app;password={a;b}}};trustServerCertificate=true",
            "sqlserver://app:a;b%7D@db.example:1433?database=shop&encrypt=true",
            "mssql+pyodbc://app:a%3Bb%7D@db.example:1433/shop?driver=ODBC+Driver+18+for+SQL+Server",
        ] {
            let Address { product, host, port, user, password, database, transport, .. } =
                Address::parse(text, None).unwrap();
            assert_eq!(
                (product, port, transport),
                (Product::SqlServer, Some(1433), Transport::Verified { ca_pem: None })
            );
            assert_eq!([&host, &user, password.expose_secret(), &database], ["db.example", "app", "a;b}", "shop"]);
        }
    }

    #[test]
    fn a_sql_server_string_that_cannot_work_says_why_and_shows_no_password() {
        for (text, why) in [
            ("Server=h;Database=d;Integrated Security=SSPI", "only a SQL login"),
            ("Server=h;Database=d;Authentication=Active Directory Default", "only a SQL login"),
            ("Server=h\\SQLEXPRESS;Database=d;Password=hunter2", "TCP port"),
            ("sqlserver://u:hunter2@h/SQLEXPRESS?database=d", "TCP port"),
            ("Server=h;Database=d;Password=a;hunter2=b", "needs quotes"),
            ("Server=h;Database=d;Password=\"hunter2", "not a list"),
        ] {
            let error = Address::parse(text, None).err().unwrap();
            assert!(error.contains(why) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_password_is_decoded_and_never_shown() {
        assert_eq!(Address::parse("mysql://u:a%2Fb%40@h/d", None).unwrap().password.expose_secret(), "a/b@");
        for url in ["mysql://u:12/hunter2@h/d", "mysql://u:1?hunter2@h/d", "mysql://u:#hunter2@h/d", "hunter2://u@h/d"]
        {
            assert!(!Address::parse(url, None).err().unwrap().contains("hunter2"));
        }
    }
}
