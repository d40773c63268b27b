//! What a name says about an archive or one of its members.

const ENDINGS: [&str; 12] = [
    ".zip",
    ".tar",
    ".tar.gz",
    ".tgz",
    ".tar.zst",
    ".tar.zstd",
    ".tzst",
    ".tar.bz2",
    ".tbz2",
    ".tbz",
    ".tar.xz",
    ".txz",
];

/// Archives go by their names, since many files that are zips inside, such as spreadsheets, are not folders to anyone.
pub fn is_archive_name(key: &str) -> bool {
    ENDINGS.iter().any(|ending| {
        let start = key.len().checked_sub(ending.len());
        start.is_some_and(|start| key.as_bytes()[start..].eq_ignore_ascii_case(ending.as_bytes()))
    })
}

/// The keys of the archives that `key` could be a member of.
pub fn enclosing_archives(key: &str) -> impl Iterator<Item = &str> {
    key.match_indices('/').map(|(end, _)| &key[..end]).filter(|folder| is_archive_name(folder))
}

/// Whether an archiver or a file manager added the member by itself, so that nobody would miss it.
pub fn is_litter(key: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key);
    name.starts_with("._") || matches!(name, ".DS_Store" | "Thumbs.db" | "desktop.ini" | "Icon\r")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_segments_enclose_a_key() {
        let found: Vec<_> = enclosing_archives("a.zipped/B.TAR.GZ/é/c.zip/d.zip").collect();
        assert_eq!(found, ["a.zipped/B.TAR.GZ", "a.zipped/B.TAR.GZ/é/c.zip"]);
    }
}
