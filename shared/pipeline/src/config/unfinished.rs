//! Keys that are hidden, or that a program uses while it is still writing. Taking one would double its rows.

use super::KeyPattern;

/// Hidden files (as rsync and azcopy write), Office's locks, and the work files of Hadoop, Hive and Spark.
const PREFIXES: [&str; 7] = [".", "~$", "_temporary", "_tmp.", "_started_", "_committed_", "__magic"];
const NAMES: &[&str] = &[
    "_SUCCESS",
    "_spark_metadata",
    "_delta_log",
    "__MACOSX",
    // A folder's own icon on macOS.
    "Icon\r",
    "Thumbs.db",
    "desktop.ini",
    "$RECYCLE.BIN",
    "#recycle",
    "@eaDir",
];
/// Browsers, SFTP clients, download managers, gsutil, Hadoop, Flume and editors. Case is ignored.
const SUFFIXES: &[&str] = &[
    ".part",
    ".partial",
    ".filepart",
    ".crdownload",
    ".crswap",
    ":zone.identifier",
    ".opdownload",
    ".download",
    ".aria2",
    ".!qb",
    ".!ut",
    ".lftp-pget-status",
    ".incomplete",
    ".gstmp",
    ".tmp",
    ".temp",
    ".inprogress",
    ".in_progress",
    ".in-progress",
    ".uploading",
    "._copying_",
    "_$folder$",
    ".swp",
    "~",
];

/// A pattern names such a key if it matches only because of that part of the name, as `**/*.part` does and `**` does
/// not. So the name is disguised, and the pattern is tried again.
pub fn is_unfinished<'a>(key: &str, patterns: impl Iterator<Item = &'a KeyPattern> + Clone) -> bool {
    let mut start = 0;
    key.split('/').any(|name| {
        let (before, after) = (&key[..start], &key[start + name.len()..]);
        start += name.len() + 1;
        disguises(name).any(|disguised| {
            let other = [before, &disguised, after].concat();
            !patterns.clone().any(|pattern| pattern.captures(key).is_some() && pattern.captures(&other).is_none())
        })
    })
}

/// For each part of `name` that marks it as unfinished, the name with a letter added there.
fn disguises(name: &str) -> impl Iterator<Item = String> {
    let has_prefix = !matches!(name, "." | "..")
        && (PREFIXES.iter().any(|prefix| name.starts_with(prefix)) || NAMES.contains(&name) || is_autosave(name));
    let ends_with = |suffix: &&str| {
        let start = name.len().checked_sub(suffix.len());
        start.is_some_and(|start| name.as_bytes()[start..].eq_ignore_ascii_case(suffix.as_bytes()))
    };
    let has_suffix = SUFFIXES.iter().any(ends_with);
    let numbered = start_of_temporary_number(name).map(|start| format!("{}x{}x", &name[..start], &name[start..]));
    [has_prefix.then(|| format!("x{name}")), has_suffix.then(|| format!("{name}x")), numbered].into_iter().flatten()
}

/// Emacs writes `#a.json#`.
fn is_autosave(name: &str) -> bool {
    name.len() > 2 && name.starts_with('#') && name.ends_with('#')
}

/// The place after the dot in `a.json.tmp-4711`, or in `a.json.1a2B3c4D`, as the AWS CLI and boto3 name a download.
/// Eight digits alone are more likely a date.
fn start_of_temporary_number(name: &str) -> Option<usize> {
    let is_hex = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_numbered = |&start: &usize| is_hex(name[start + "tmp".len()..].trim_start_matches(['.', '-', '_']));
    let is_bare = |start: &usize| name.len() == start + "tmp".len();
    let tmp = name.rfind(".tmp").map(|dot| dot + 1).filter(|start| !is_bare(start) && is_numbered(start));
    let (stem, end) = name.rsplit_once('.')?;
    let is_download = stem.contains('.') && end.len() == 8 && is_hex(end) && end.contains(char::is_alphabetic);
    tmp.or(is_download.then_some(stem.len() + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pattern_that_spells_out_the_mark_takes_the_file() {
        for (pattern, key, is_left) in [
            ("**", "a.json", false),
            ("**", "_index.json", false),
            ("**", "../a.part.json", false),
            ("**", "a/.b.json.Xy12Ab", true),
            ("**", "a.json.download/a.json", true),
            ("**", "é.json._COPYING_", true),
            ("**", "a.json.1a2B3c4D", true),
            ("**", "a.json.20310105", false),
            ("**", "a.json.tmp-4711", true),
            ("**", "a.tmp.json", false),
            ("**", "#a.json#", true),
            ("**", "C#/a.json", false),
            ("*.tmp*", "a.tmp7", false),
            ("*.*", ".git", true),
            ("*.json*", "a.json.TMP", true),
            ("{thread}/*.json", "_temporary/p.json", true),
            ("*.{json,part}", "a.part", false),
            ("*.part", ".a.part", true),
            (".exports/*.json", ".exports/a.json", false),
            (".exports/*.json", ".exports/.a.json", true),
        ] {
            assert_eq!(is_unfinished(key, [&pattern.parse().unwrap()].into_iter()), is_left, "{pattern} {key}");
        }
    }
}
