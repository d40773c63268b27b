//! Where a store is: a folder, or a prefix in an S3 bucket.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use super::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Folder(PathBuf),
    /// `prefix` is empty or ends in a slash.
    S3 {
        bucket: String,
        prefix: String,
    },
}

impl Location {
    /// A folder, relative to the current one, or `s3://bucket/prefix`.
    pub fn parse(text: &str) -> Result<Self> {
        Self::Folder(PathBuf::new()).resolve(text)
    }

    /// The location and key of a file.
    pub fn parse_file(text: &str) -> Result<(Self, String)> {
        Self::Folder(PathBuf::new()).resolve_file(text)
    }

    /// `text` relative to this location. An absolute path or an `s3://` URL stands alone.
    pub fn resolve(&self, text: &str) -> Result<Self> {
        let unusable = |why: &str| Error::Unusable { place: text.to_owned(), why: why.to_owned() };
        if let Some((scheme, rest)) = text.split_once("://") {
            if !scheme.eq_ignore_ascii_case("s3") {
                return Err(unusable("a location is a folder or s3://bucket/prefix"));
            }
            let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
            if bucket.is_empty() || !bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
                return Err(unusable("s3:// must be followed by the name of a bucket"));
            }
            let slash = if prefix.is_empty() || prefix.ends_with('/') { "" } else { "/" };
            return Ok(Self::S3 { bucket: bucket.to_owned(), prefix: format!("{prefix}{slash}") });
        }
        match self {
            Self::S3 { bucket, prefix } if !text.starts_with('/') => {
                let mut segments: Vec<&str> = prefix.split_terminator('/').collect();
                for segment in text.split('/') {
                    match segment {
                        "" | "." => {}
                        ".." => drop(segments.pop().ok_or_else(|| unusable("it leads out of the bucket"))?),
                        name => segments.push(name),
                    }
                }
                let prefix = segments.iter().flat_map(|segment| [segment, "/"]).collect();
                Ok(Self::S3 { bucket: bucket.clone(), prefix })
            }
            Self::S3 { .. } => Ok(Self::Folder(text.into())),
            Self::Folder(base) => {
                let path: PathBuf = base.join(text).components().filter(|part| *part != Component::CurDir).collect();
                Ok(Self::Folder(if path.as_os_str().is_empty() { ".".into() } else { path }))
            }
        }
    }

    /// The location and key of a file named relative to this location.
    pub fn resolve_file(&self, text: &str) -> Result<(Self, String)> {
        let (folder, name) = text.split_at(text.rfind('/').map_or(0, |slash| slash + 1));
        if matches!(name, "" | "." | "..") || folder.ends_with("://") {
            return Err(Error::Unusable { place: text.to_owned(), why: "it does not name a file".to_owned() });
        }
        Ok((self.resolve(folder)?, name.to_owned()))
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
            (Self::S3 { .. }, Self::Folder(_)) => None,
        }
    }

    /// The key, relative to this location, of an object in a bucket.
    pub fn key_of<'a>(&self, bucket: &str, full_key: &'a str) -> Option<&'a str> {
        match self {
            Self::S3 { bucket: own, prefix } if own == bucket => full_key.strip_prefix(prefix.as_str()),
            _ => None,
        }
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
        }
    }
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
