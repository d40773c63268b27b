//! Which storage account a location means, and how to sign in to it, by the variables that the Azure CLI reads.

use std::collections::HashMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use pipeline::secret::{ExposeSecret, SecretString, is_unresolved_reference};
use url::{Host, Url};

use super::shared_key::SharedKey;

const CONNECTION_STRING: &str = "AZURE_STORAGE_CONNECTION_STRING";
const ACCOUNT: &str = "AZURE_STORAGE_ACCOUNT";
const KEY: &str = "AZURE_STORAGE_KEY";
const SAS: &str = "AZURE_STORAGE_SAS_TOKEN";
const ENDPOINT: &str = "AZURE_STORAGE_SERVICE_ENDPOINT";
const UNFINISHED_SECONDS: &str = "SILVERSMITH_UNFINISHED_SECONDS";

/// A Data Lake upload can take hours, and a log's append blob is often written for a day.
const UNFINISHED_FOR: Duration = Duration::from_secs(24 * 3600);
/// What `UseDevelopmentStorage=true` stands for. Microsoft publishes this key, and only emulators take it.
const EMULATOR: &str = "AccountName=devstoreaccount1;BlobEndpoint=http://127.0.0.1:10000/devstoreaccount1;\
    AccountKey=Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";

/// Environment variables, by name. An empty one counts as unset.
#[derive(Default)]
pub struct Settings(HashMap<String, SecretString>);

/// How requests prove who sends them.
pub enum SignIn {
    Key(SharedKey),
    Sas(SecretString),
    AzureCli,
    ManagedIdentity { client_id: Option<String> },
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Settings {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(variables: I) -> Self {
        Self(variables.into_iter().map(|(name, value)| (name.into(), value.into().into())).collect())
    }
}

impl Settings {
    pub fn from_environment() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        std::env::vars_os().filter_map(text).collect()
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.expose_secret().trim()).filter(|value| !value.is_empty())
    }

    /// How long after its last change an empty blob or an append blob may still be written to.
    pub(crate) fn unfinished_for(&self) -> Result<Duration, String> {
        let seconds = self.get(UNFINISHED_SECONDS).map(|text| text.parse().map(Duration::from_secs));
        seconds.unwrap_or(Ok(UNFINISHED_FOR)).map_err(|_| format!("{UNFINISHED_SECONDS} must be a whole number"))
    }

    /// The endpoint and sign-in for the account at `host`, or for the configured account. No error quotes a value.
    pub(crate) fn resolve(&self, host: Option<&str>) -> Result<(Url, SignIn), String> {
        let mut fields = self.fields()?;
        let named = host.and_then(|host| host.split('.').next());
        let configured = fields.account_name();
        if named.zip(configured.as_deref()).is_some_and(|(named, configured)| named != configured) {
            // One account's key or signature is never sent to another.
            fields = Fields::default();
        }
        let name = named.or(configured.as_deref());
        let endpoint = match (fields.endpoint, host, name) {
            (Some(endpoint), ..) => endpoint.to_owned(),
            (None, Some(host), _) => format!("https://{host}"),
            (None, None, Some(name)) if name.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                format!("https://{name}.blob.{}", fields.suffix.unwrap_or("core.windows.net"))
            }
            (None, None, Some(_)) => return Err("a storage account's name has only letters and digits".to_owned()),
            (None, None, None) => {
                return Err(format!("no storage account is named: set {ACCOUNT} or {CONNECTION_STRING}"));
            }
        };
        let endpoint = Url::parse(&endpoint)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none())
            .ok_or("the blob endpoint must be an http:// or https:// URL with no query")?;
        let sign_in = match (fields.key, fields.sas) {
            (Some(key), _) => {
                let key = BASE64_STANDARD.decode(key).map_err(|_| "the account's key is not Base64")?;
                SignIn::Key(SharedKey::new(name.ok_or("a key needs the account's name too")?, &key))
            }
            (None, Some(sas)) => SignIn::Sas(sas.trim_start_matches('?').into()),
            (None, None) if endpoint.scheme() != "https" && !is_loopback(&endpoint) => {
                return Err("a token is not sent over http://; use https://, a key or a SAS".to_owned());
            }
            (None, None) => self.token_source(),
        };
        Ok((endpoint, sign_in))
    }

    /// A virtual machine's identity is never tried unasked: elsewhere, the request to its metadata address hangs.
    fn token_source(&self) -> SignIn {
        let is_hosted = self.get("IDENTITY_ENDPOINT").and(self.get("IDENTITY_HEADER")).is_some();
        let is_asked_for = |name: &str| name.eq_ignore_ascii_case("ManagedIdentityCredential");
        if self.get("AZURE_TOKEN_CREDENTIALS").map_or(is_hosted, is_asked_for) {
            SignIn::ManagedIdentity { client_id: self.get("AZURE_CLIENT_ID").map(str::to_owned) }
        } else {
            SignIn::AzureCli
        }
    }

    fn fields(&self) -> Result<Fields<'_>, String> {
        let is_unresolved = |name: &&str| self.get(name).is_some_and(is_unresolved_reference);
        if let Some(name) = [CONNECTION_STRING, KEY, SAS].into_iter().find(is_unresolved) {
            return Err(format!("{name} is a Key Vault reference that Azure has not resolved"));
        }
        let [account, key, sas, endpoint] = [ACCOUNT, KEY, SAS, ENDPOINT].map(|name| self.get(name));
        self.get(CONNECTION_STRING).map_or(Ok(Fields { account, key, sas, endpoint, suffix: None }), Fields::parse)
    }
}

#[derive(Default)]
struct Fields<'a> {
    account: Option<&'a str>,
    key: Option<&'a str>,
    sas: Option<&'a str>,
    endpoint: Option<&'a str>,
    suffix: Option<&'a str>,
}

impl<'a> Fields<'a> {
    fn parse(connection_string: &'a str) -> Result<Self, String> {
        let mut fields = Self::default();
        for pair in connection_string.split(';').map(str::trim).filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').ok_or(format!("{CONNECTION_STRING} is not NAME=VALUE;…"))?;
            match name.to_ascii_lowercase().as_str() {
                "usedevelopmentstorage" if value.eq_ignore_ascii_case("true") => return Self::parse(EMULATOR),
                "accountname" => fields.account = Some(value),
                "accountkey" => fields.key = Some(value),
                "sharedaccesssignature" => fields.sas = Some(value),
                "blobendpoint" => fields.endpoint = Some(value),
                "endpointsuffix" => fields.suffix = Some(value),
                _ => {}
            }
        }
        Ok(fields)
    }

    /// A connection string with a SAS names only the endpoint. An emulator's has the account as its path.
    fn account_name(&self) -> Option<String> {
        self.account.map(str::to_ascii_lowercase).or_else(|| {
            let endpoint = Url::parse(self.endpoint?).ok()?;
            let in_path = endpoint.path_segments()?.next().filter(|segment| !segment.is_empty());
            Some(in_path.or(endpoint.host_str()?.split('.').next())?.to_owned())
        })
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ACME: Option<&str> = Some("acme.blob.core.windows.net");

    /// Builds no client, so nothing is contacted.
    fn resolve(variables: &[(&str, &str)], host: Option<&str>) -> Result<String, String> {
        let (endpoint, sign_in) = variables.iter().copied().collect::<Settings>().resolve(host)?;
        let sign_in = match sign_in {
            SignIn::Key(_) => "key".to_owned(),
            SignIn::Sas(sas) => sas.expose_secret().to_owned(),
            SignIn::AzureCli => "cli".to_owned(),
            SignIn::ManagedIdentity { .. } => "identity".to_owned(),
        };
        Ok(format!("{endpoint} {sign_in}"))
    }

    #[test]
    fn connection_strings_are_read_as_the_portal_writes_them() {
        for (text, expected) in [
            (
                "DefaultEndpointsProtocol=https;AccountName=acme;AccountKey=a2V5;EndpointSuffix=core.chinacloudapi.cn",
                "https://acme.blob.core.chinacloudapi.cn/ key",
            ),
            (
                "BlobEndpoint=https://acme.blob.core.windows.net/;SharedAccessSignature=sv=1&sig=x;",
                "https://acme.blob.core.windows.net/ sv=1&sig=x",
            ),
            ("UseDevelopmentStorage=true", "http://127.0.0.1:10000/devstoreaccount1 key"),
        ] {
            assert_eq!(resolve(&[(CONNECTION_STRING, text), (ACCOUNT, "other")], None).unwrap(), expected);
        }
    }

    #[test]
    fn a_secret_goes_only_to_its_own_account() {
        let for_other = "BlobEndpoint=https://other.blob.core.windows.net;SharedAccessSignature=sig=x";
        for (variables, expected) in [
            (&[(ACCOUNT, "acme"), (SAS, "?sig=x")][..], "sig=x"),
            (&[(SAS, "sig=x")], "sig=x"),
            (&[(ACCOUNT, "other"), (KEY, "a2V5")], "cli"),
            (&[(CONNECTION_STRING, for_other)], "cli"),
        ] {
            assert_eq!(resolve(variables, ACME).unwrap(), format!("https://acme.blob.core.windows.net/ {expected}"));
        }
    }

    #[test]
    fn a_managed_identity_is_used_only_where_the_host_offers_one_or_the_user_asks() {
        let hosted = [("IDENTITY_ENDPOINT", "http://127.0.0.1:0"), ("IDENTITY_HEADER", "x")];
        for (variables, expected) in [
            (&[][..], " cli"),
            (&[("AZURE_CLIENT_ID", "x")], " cli"),
            (&hosted[..1], " cli"),
            (&hosted, " identity"),
            (&[("AZURE_TOKEN_CREDENTIALS", "ManagedIdentityCredential")], " identity"),
        ] {
            assert!(resolve(variables, ACME).unwrap().ends_with(expected), "{variables:?}");
        }
    }

    #[test]
    fn mistakes_are_named_and_never_quoted() {
        for (variables, expected) in [
            (&[][..], "set AZURE_STORAGE_ACCOUNT"),
            (&[(CONNECTION_STRING, "hidden")], "NAME=VALUE"),
            (&[(ACCOUNT, "acme"), (KEY, "hidden!")], "not Base64"),
            (&[(ACCOUNT, "hidden.example/")], "letters and digits"),
            (&[(ACCOUNT, "acme"), (KEY, "@Microsoft.KeyVault(SecretUri=hidden)")], "not resolved"),
            (&[(ENDPOINT, "http://storage.example/acme")], "not sent over http"),
        ] {
            let error = resolve(variables, None).unwrap_err();
            assert!(error.contains(expected) && !error.contains("hidden"), "{error}");
        }
    }
}
