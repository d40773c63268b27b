//! `auth`: how requests to an API are signed.

use indexmap::IndexMap;
use serde::Deserialize;
use url::Url;

use crate::secret::{MaybeSecret, SecretRef};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub enum Auth {
    Bearer(SecretRef),
    Basic { username: MaybeSecret, password: MaybeSecret },
    ApiKey { header: Option<String>, param: Option<String>, value: SecretRef },
    Oauth2(Box<OAuth2>),
}

/// The refresh token grant if there is a `refresh_token`, and otherwise the client credentials grant.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OAuth2 {
    pub token_url: Url,
    pub client_id: MaybeSecret,
    /// A public client has none.
    pub client_secret: Option<SecretRef>,
    pub refresh_token: Option<SecretRef>,
    pub scope: Option<String>,
    /// More form fields for the token request, such as `audience`.
    #[serde(default)]
    pub params: IndexMap<String, String>,
}
