//! Where a store is: a folder, or a prefix in an S3 bucket or an Azure container.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::{Error, Result};

const FORMS: &str = "a location is a folder, s3://bucket/prefix, az://container/prefix, \
                     or the abfss:// or https:// URL of an Azure storage account";
const NO_QUERY: &str = "locations are printed and stored, so put what follows the ? into AZURE_STORAGE_SAS_TOKEN";
/// Azure's public, US government and Chinese clouds. Credentials are sent to no other host that a location names.
const AZURE_CLOUDS: [&str; 3] = ["core.windows.net", "core.usgovcloudapi.net", "core.chinacloudapi.cn"];
const ESCAPED_IN_URL: &AsciiSet = &CONTROLS.add(b'%').add(b'?').add(b'#');

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Folder(PathBuf),
    /// `prefix` is empty or ends in a slash.
    S3 {
        bucket: String,
        prefix: String,
    },
    /// Without a `host` such as `ACCOUNT.blob.core.windows.net`, the environment names the account.
    Azure {
        host: Option<String>,
        container: String,
        prefix: String,
    },
}

impl Location {
    /// A folder, relative to the current one, or a URL.
    pub fn parse(text: &str) -> Result<Self> {
        Self::Folder(PathBuf::new()).resolve(text)
    }

    /// The location and key of a file.
    pub fn parse_file(text: &str) -> Result<(Self, String)> {
        Self::Folder(PathBuf::new()).resolve_file(text)
    }

    /// `text` relative to this location. An absolute path or a URL stands alone.
    pub fn resolve(&self, text: &str) -> Result<Self> {
        if let Some((scheme, rest)) = text.split_once("://") {
            return Self::of_url(&scheme.to_ascii_lowercase(), rest).map_err(|why| unusable(text, why));
        }
        let mut resolved = self.clone();
        match &mut resolved {
            Self::Folder(base) => {
                let path: PathBuf = base.join(text).components().filter(|part| *part != Component::CurDir).collect();
                *base = if path.as_os_str().is_empty() { ".".into() } else { path };
            }
            _ if text.starts_with('/') => return Ok(Self::Folder(text.into())),
            Self::S3 { prefix, .. } | Self::Azure { prefix, .. } => {
                let mut segments: Vec<&str> = prefix.split_terminator('/').collect();
                for segment in text.split('/') {
                    match segment {
                        "" | "." => {}
                        ".." => drop(segments.pop().ok_or_else(|| unusable(text, "it leads out of the bucket"))?),
                        name => segments.push(name),
                    }
                }
                *prefix = segments.iter().flat_map(|segment| [segment, "/"]).collect();
            }
        }
        Ok(resolved)
    }

    fn of_url(scheme: &str, rest: &str) -> Result<Self, &'static str> {
        let split = |text: &str| {
            let (first, prefix) = text.split_once('/').unwrap_or((text, ""));
            let slash = if prefix.is_empty() || prefix.ends_with('/') { "" } else { "/" };
            (first.to_owned(), format!("{prefix}{slash}"))
        };
        let (authority, path) = split(rest);
        let (host, (container, prefix)) = match scheme {
            "s3" if is_name(&authority, b"-._") => return Ok(Self::S3 { bucket: authority, prefix: path }),
            "s3" => return Err("s3:// must be followed by the name of a bucket"),
            "az" => (None, (authority, path)),
            "abfss" | "abfs" | "wasbs" => {
                let (container, host) = authority.split_once('@').ok_or("it lacks CONTAINER@ before the host")?;
                (Some(blob_host(host)?), (container.to_owned(), path))
            }
            "https" => (Some(blob_host(&authority)?), split(&url_decoded(&path)?)),
            _ => return Err(FORMS),
        };
        if !is_name(&container, b"-$") || container.contains(char::is_uppercase) {
            return Err("it does not name a container, whose name has lower-case letters, digits and hyphens");
        }
        refuse_signature(&prefix)?;
        Ok(Self::Azure { host, container, prefix })
    }

    /// The location and key of a file named relative to this location.
    pub fn resolve_file(&self, text: &str) -> Result<(Self, String)> {
        let (folder, name) = text.split_at(text.rfind('/').map_or(0, |slash| slash + 1));
        if matches!(name, "" | "." | "..") || folder.ends_with("://") {
            return Err(unusable(text, "it does not name a file"));
        }
        let location = self.resolve(folder)?;
        if let Self::Azure { .. } = location {
            refuse_signature(text).map_err(|why| unusable(text, why))?;
        }
        let is_encoded = text.get(..8).is_some_and(|start| start.eq_ignore_ascii_case("https://"));
        let name = if is_encoded { url_decoded(name).map_err(|why| unusable(text, why))? } else { name.to_owned() };
        Ok((location, name))
    }

    /// Whether `other` is this location or lies inside it, with symbolic links followed.
    pub fn contains(&self, other: &Self) -> bool {
        self.prefix_of(other).is_some()
    }

    /// What the keys of `inner` start with when seen from here, if it lies inside this location.
    pub fn prefix_of(&self, inner: &Self) -> Option<String> {
        match (self, inner) {
            (Self::Folder(outer), Self::Folder(inner)) => {
                let inner = real_path(inner);
                let parts = inner.strip_prefix(real_path(outer)).ok()?.iter();
                Some(parts.map(|part| part.to_string_lossy() + "/").collect())
            }
            (_, Self::S3 { bucket, prefix }) => self.key_of(bucket, prefix).map(str::to_owned),
            // An account that only the environment names may be the one that the other location spells out.
            (Self::Azure { host, container, prefix }, Self::Azure { host: other, container: name, prefix: inner })
                if container == name && (host == other || host.is_none() || other.is_none()) =>
            {
                inner.strip_prefix(prefix.as_str()).map(str::to_owned)
            }
            _ => None,
        }
    }

    /// The key, relative to this location, of an object in a bucket.
    pub fn key_of<'a>(&self, bucket: &str, full_key: &'a str) -> Option<&'a str> {
        match self {
            Self::S3 { bucket: own, prefix } if own == bucket => full_key.strip_prefix(prefix.as_str()),
            _ => None,
        }
    }

    /// The folder or prefix that `name` would be inside this one.
    pub fn child(&self, name: &str) -> Self {
        let mut child = self.clone();
        match &mut child {
            Self::Folder(path) => path.push(name),
            Self::S3 { prefix, .. } | Self::Azure { prefix, .. } => prefix.extend([name, "/"]),
        }
        child
    }

    /// The path or URL of `key` for a message, with control characters escaped.
    pub fn describe(&self, key: &str) -> String {
        let mut text = self.to_string();
        if !text.ends_with('/') && !key.is_empty() {
            text.push('/');
        }
        for character in key.chars() {
            if character.is_control() {
                text.extend(character.escape_default());
            } else {
                text.push(character);
            }
        }
        text
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(formatter),
            Self::S3 { bucket, prefix } => write!(formatter, "s3://{bucket}/{prefix}"),
            Self::Azure { host: None, container, prefix } => write!(formatter, "az://{container}/{prefix}"),
            Self::Azure { host: Some(host), container, prefix } => {
                write!(formatter, "https://{host}/{container}/{}", utf8_percent_encode(prefix, ESCAPED_IN_URL))
            }
        }
    }
}

/// The query of a URL is left out, because it may hold a signature.
fn unusable(text: &str, why: &str) -> Error {
    let place = text.split_once('?').filter(|_| text.contains("://")).map_or(text, |(place, _)| place);
    Error::Unusable { place: place.to_owned(), why: why.to_owned() }
}

fn is_name(text: &str, punctuation: &[u8]) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || punctuation.contains(&byte))
}

/// A Data Lake account answers at its `blob` host too.
fn blob_host(host: &str) -> Result<String, &'static str> {
    match host.to_ascii_lowercase().splitn(3, '.').collect::<Vec<_>>()[..] {
        [account, "blob" | "dfs", cloud] if is_name(account, b"") && AZURE_CLOUDS.contains(&cloud) => {
            Ok(format!("{account}.blob.{cloud}"))
        }
        _ => Err(FORMS),
    }
}

fn url_decoded(text: &str) -> Result<String, &'static str> {
    if text.contains('?') {
        return Err(NO_QUERY);
    }
    percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| "its percent-encoding is not UTF-8")
}

fn refuse_signature(text: &str) -> Result<(), &'static str> {
    if text.split_once('?').is_some_and(|(_, query)| query.contains("sig=")) { Err(NO_QUERY) } else { Ok(()) }
}

/// Like `canonicalize`, for a path whose end may not exist yet.
fn real_path(path: &Path) -> PathBuf {
    let mut real = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).components() {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
            real = real.canonicalize().unwrap_or(real);
        }
    }
    real
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Location {
        Location::parse(text).unwrap()
    }

    #[test]
    fn resolves_against_a_base() {
        for (base, text, expected) in [
            ("conf", "data/raw", "conf/data/raw"),
            (".", "./data/raw/", "data/raw"),
            ("conf", "/srv/raw", "/srv/raw"),
            ("conf", "s3://b", "s3://b/"),
            ("s3://b/conf", "../raw", "s3://b/raw/"),
            ("s3://b/conf", "/srv/raw", "/srv/raw"),
        ] {
            assert_eq!(at(base).resolve(text).unwrap().to_string(), expected);
        }
        assert_eq!(Location::parse_file("a.toml").unwrap(), (at("."), "a.toml".to_owned()));
        assert_eq!(Location::parse_file("s3://b/c/a.toml").unwrap(), (at("s3://b/c"), "a.toml".to_owned()));
    }

    #[test]
    fn refuses_what_is_no_location() {
        for text in ["s3://", "s3:///x", "s3://a b/x", "gs://bucket/x"] {
            assert!(Location::parse(text).is_err(), "{text}");
        }
        assert!(at("s3://b/conf").resolve("../../x").is_err());
        assert!(Location::parse_file("s3://bucket").is_err());
    }

    #[test]
    fn every_spelling_of_an_azure_location_is_read_and_printed_so_that_it_reads_back() {
        for (text, expected) in [
            ("az://lake/a b", "az://lake/a b/"),
            ("abfss://lake@Acme.dfs.core.windows.net/100%", "https://acme.blob.core.windows.net/lake/100%25/"),
            ("https://acme.dfs.core.windows.net/lake/a%20b", "https://acme.blob.core.windows.net/lake/a b/"),
            ("https://acme.blob.core.chinacloudapi.cn/lake", "https://acme.blob.core.chinacloudapi.cn/lake/"),
        ] {
            assert_eq!((at(text).to_string().as_str(), at(expected)), (expected, at(text)));
        }
        assert_eq!(at("az://lake/conf").resolve("../raw").unwrap(), at("az://lake/raw"));
        assert_eq!(Location::parse_file("https://a.blob.core.windows.net/c/a%20b").unwrap().1, "a b");
        assert!(at("az://lake").contains(&at("abfss://lake@a.dfs.core.windows.net/silver")));
        assert!(!at("https://b.blob.core.windows.net/lake").contains(&at("https://a.blob.core.windows.net/lake")));
    }

    #[test]
    fn an_azure_location_has_no_foreign_host_and_no_signature() {
        for text in ["az://", "az://Lake", "https://a.blob.core.windows.net", "https://a.blob.example/c", "abfss://c/x"]
        {
            assert!(Location::parse(text).is_err(), "{text}");
        }
        for start in ["az://c", "az://c/x", "https://a.blob.core.windows.net/c", "https://a.blob.core.windows.net/c/x"]
        {
            for text in [format!("{start}?sv=1&sig=hidden"), format!("{start}?sv=1&sig=hidden/hidden")] {
                let errors = [Location::parse(&text).unwrap_err(), Location::parse_file(&text).unwrap_err()];
                assert!(errors.iter().all(|error| !error.to_string().contains("hidden")), "{errors:?}");
            }
        }
    }

    #[test]
    fn containment_goes_by_whole_segments_and_real_paths() {
        assert!(at("s3://b/raw").contains(&at("s3://b/raw/silver")));
        assert!(!at("s3://b/raw").contains(&at("s3://b/raw2")));
        assert!(!at("s3://b").contains(&at("s3://c")));
        let folder = tempfile::tempdir().unwrap();
        let inside = |name: &str| Location::Folder(folder.path().join(name));
        std::fs::create_dir(folder.path().join("raw")).unwrap();
        std::os::unix::fs::symlink("raw", folder.path().join("link")).unwrap();
        assert_eq!(inside("raw").prefix_of(&inside("link/new/silver")).as_deref(), Some("new/silver/"));
        assert!(!inside("raw").contains(&inside("raw/../silver")));
    }
}
