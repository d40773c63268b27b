//! A connection URL, taken apart. No error made here quotes any of it.

use std::net::IpAddr;

use percent_encoding::percent_decode_str;
use pipeline::Platform;
use pipeline::config::load::Load;
use pipeline::secret::{ExposeSecret, SecretString};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use url::Url;

use super::Product;
use crate::fault::{Fault, with_causes};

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

impl Address {
    pub async fn resolve(load: &Load, platform: &Platform) -> Result<Self, Fault> {
        let url = platform.secret(&load.url).await.map_err(|error| Fault::Setup(with_causes(&error)))?;
        Self::parse(url.expose_secret(), load.ca_pem.clone())
            .map_err(|why| Fault::Setup(format!("the URL in {} {why}", load.url)))
    }

    fn parse(text: &str, mut ca_pem: Option<Vec<u8>>) -> Result<Self, String> {
        const SHAPE: &str = "is not of the form postgres://USER:PASSWORD@HOST:PORT/DATABASE (or mysql://, \
                             sqlserver://), with any / ? # @ or % in the password percent-encoded";
        // A stray character in a password would move the rest of it into the host or the path, which errors show.
        let url = Url::parse(text.trim()).map_err(|_| SHAPE)?;
        if url[url::Position::BeforePath..].contains('@') || url.fragment().is_some() {
            return Err(SHAPE.into());
        }
        let decode = |part: &str| percent_decode_str(part).decode_utf8().map(String::from).map_err(|_| SHAPE);
        let host = decode(url.host_str().ok_or(SHAPE)?.trim_matches(['[', ']']))?;
        let mut wants_tls = None;
        let mut parameters = Vec::new();
        for (name, value) in url.query_pairs() {
            match &*name {
                "sslmode" | "ssl-mode" => {
                    wants_tls = match value.to_ascii_lowercase().replace('_', "-").as_str() {
                        "disable" | "disabled" => Some(false),
                        "require" | "required" | "verify-ca" | "verify-full" | "verify-identity" => Some(true),
                        "prefer" | "preferred" => None,
                        _ => return Err("has an unknown sslmode; use verify-full or disable".into()),
                    }
                }
                "sslrootcert" | "ssl-ca" => {
                    let unreadable = |error| format!("names a CA file that cannot be read: {error}");
                    ca_pem = Some(std::fs::read(&*value).map_err(unreadable)?);
                }
                // These would lead somewhere else than the host by which TLS was decided.
                "host" | "hostaddr" | "port" => return Err(SHAPE.into()),
                // Usual in URLs that were written for other tools, and what every connection uses anyway.
                "charset" if matches!(&*value, "utf8" | "utf8mb4") => {}
                _ => parameters.push((name.into_owned(), value.into_owned().into())),
            }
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
        // SQLAlchemy names its driver there, as in `postgresql+psycopg2`.
        let product = url.scheme().split('+').next().unwrap_or_default().parse().map_err(|_| SHAPE)?;
        if product != Product::Postgres && !parameters.is_empty() {
            return Err("has a parameter other than sslmode and sslrootcert".into());
        }
        Ok(Self {
            product,
            host,
            port: url.port(),
            user: decode(url.username())?,
            password: decode(url.password().unwrap_or_default())?.into(),
            database: Some(decode(url.path().trim_start_matches('/'))?).filter(|name| !name.is_empty()).ok_or(SHAPE)?,
            transport,
            parameters,
        })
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
    fn a_password_is_decoded_and_never_shown() {
        assert_eq!(Address::parse("mysql://u:a%2Fb%40@h/d", None).unwrap().password.expose_secret(), "a/b@");
        for url in ["mysql://u:12/hunter2@h/d", "mysql://u:1?hunter2@h/d", "mysql://u:#hunter2@h/d", "hunter2://u@h/d"]
        {
            assert!(!Address::parse(url, None).err().unwrap().contains("hunter2"));
        }
    }
}
