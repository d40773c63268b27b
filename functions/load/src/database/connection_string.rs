//! The ways in which SQL Server's users write an address: ADO.NET, ODBC and JDBC strings, and settings in a URL.
//! No error made here quotes any of it.

use super::address::Parts;

/// Settings of other drivers that make no difference here, without spaces and in lower case.
const IGNORED: [&str; 19] = [
    "app",
    "applicationname",
    "appname",
    "commandtimeout",
    "connectiontimeout",
    "connectretrycount",
    "connectretryinterval",
    "connecttimeout",
    "driver",
    "hostnameincertificate",
    "logintimeout",
    "maxpoolsize",
    "minpoolsize",
    "multipleactiveresultsets",
    "multisubnetfailover",
    "persistsecurityinfo",
    "pooling",
    "timeout",
    "workstationid",
];

const ONLY_SQL_LOGINS: &str =
    "asks for Windows or Microsoft Entra authentication; only a SQL login, with a user name and a password, works";

/// `None` if the text is no list of settings, and so should be a URL.
pub fn parse(text: &str) -> Option<Result<Parts, String>> {
    let has_user_before_host =
        |rest: &str| rest.split(';').next().is_some_and(|start| start.contains('@') || !is_host(start));
    let settings = match text.trim_start_matches("jdbc:").strip_prefix("sqlserver://") {
        Some(rest) if rest.contains(';') && !has_user_before_host(rest) => format!("server={rest}"),
        _ if text.split_once('=').is_some_and(|(name, _)| !name.contains(':')) => text.to_owned(),
        _ => return None,
    };
    Some(split(&settings).and_then(|settings| {
        let mut parts = Parts::sql_server();
        apply(&mut parts, settings)?;
        Ok(parts)
    }))
}

/// Whether this is a host with or without a port, and not the start of `user:password`.
fn is_host(text: &str) -> bool {
    text.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_ok())
}

/// Splits `a=1;b="x;y";c={z}`. Inside quotes or braces, the closing sign is written twice.
fn split(mut text: &str) -> Result<Vec<(String, String)>, String> {
    const MALFORMED: &str = "is not a list such as Server=HOST,1433;Database=NAME;User ID=USER;Password=\"…\"";
    let mut settings = Vec::new();
    loop {
        text = text.trim_start_matches(|c: char| c == ';' || c.is_whitespace());
        if text.is_empty() {
            return Ok(settings);
        }
        let (name, rest) = text.split_once('=').filter(|(name, _)| !name.contains(';')).ok_or(MALFORMED)?;
        let rest = rest.trim_start();
        let value;
        (value, text) = match rest.chars().next() {
            Some(opening @ ('"' | '\'' | '{')) => {
                unquote(&rest[1..], if opening == '{' { '}' } else { opening }).ok_or(MALFORMED)?
            }
            _ => rest.split_once(';').map_or((rest.trim().into(), ""), |(value, rest)| (value.trim().into(), rest)),
        };
        settings.push((name.to_owned(), value));
    }
}

fn unquote(mut text: &str, closing: char) -> Option<(String, &str)> {
    let mut value = String::new();
    loop {
        let (piece, rest) = text.split_once(closing)?;
        value.push_str(piece);
        let Some(rest) = rest.strip_prefix(closing) else { return Some((value, rest)) };
        value.push(closing);
        text = rest;
    }
}

pub fn apply(parts: &mut Parts, settings: Vec<(String, String)>) -> Result<(), String> {
    let mut trusts_any_certificate = false;
    for (name, value) in settings {
        let word = value.to_ascii_lowercase().replace(' ', "");
        let is_on = matches!(word.as_str(), "true" | "yes" | "sspi" | "mandatory" | "strict" | "1");
        match name.to_ascii_lowercase().replace([' ', '_'], "").as_str() {
            "server" | "datasource" | "address" | "addr" | "networkaddress" => set_server(parts, &value)?,
            "database" | "databasename" | "initialcatalog" => parts.database = value,
            "userid" | "uid" | "user" | "username" => parts.user = value,
            "password" | "pwd" => parts.password = value,
            "encrypt" if is_on => parts.wants_tls = Some(true),
            "encrypt" if word == "disable" => parts.wants_tls = Some(false),
            // For other drivers this still protects the password, which no encryption at all would not.
            "encrypt" => {}
            "sslmode" if word == "disable" => parts.wants_tls = Some(false),
            "trustservercertificate" => trusts_any_certificate = is_on,
            "integratedsecurity" | "trustedconnection" if !is_on => {}
            "authentication" if word == "sqlpassword" => {}
            "integratedsecurity" | "trustedconnection" | "authentication" | "fedauth" => {
                return Err(ONLY_SQL_LOGINS.into());
            }
            "applicationintent" if word == "readwrite" => {}
            name if IGNORED.contains(&name) => {}
            _ => return Err("has a setting that is not known here; a password with ; in it needs quotes".into()),
        }
    }
    // A certificate is always checked. A server on this machine usually has a self-signed one, and needs none.
    if trusts_any_certificate && parts.wants_tls == Some(true) {
        parts.wants_tls = None;
    }
    Ok(())
}

/// Reads `tcp:HOST\INSTANCE,PORT`, or JDBC's `HOST:PORT`.
fn set_server(parts: &mut Parts, server: &str) -> Result<(), String> {
    let server = server.strip_prefix("tcp:").unwrap_or(server);
    let by_colon = || server.rsplit_once(':').filter(|(host, _)| !host.contains(':'));
    let (host, port) =
        server.rsplit_once(',').or_else(by_colon).map_or((server, None), |(host, port)| (host, Some(port)));
    parts.port = port.map(|port| port.trim().parse()).transpose().map_err(|_| "has a port that is not a number")?;
    let host = match host.split_once('\\') {
        Some(_) if port.is_none() => return Err("names an instance; add its TCP port, as in Server=HOST,1433".into()),
        Some((host, _)) => host,
        None => host,
    };
    parts.host = if matches!(host, "." | "(local)") { "localhost" } else { host.trim() }.to_owned();
    Ok(())
}
