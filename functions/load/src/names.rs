//! The database's name for each column. It depends only on the CSV's name, on what the table already has and on the
//! ledger's claims, so every file finds the same column again.

use std::collections::{BTreeMap, HashSet};

use sha2::{Digest, Sha256};

use crate::database::{Column, Dialect, confuses_innodb, fold_case};

/// In a table without a key, the CSV that each row came from.
pub const FILE_COLUMN: &str = "_file";

/// A name's first 128 bits of SHA-256, as numbers that every database indexes well. Ledgers store these.
pub fn digest(bytes: &[u8]) -> [i64; 2] {
    let hash = Sha256::digest(bytes);
    [0, 8].map(|start| i64::from_be_bytes(hash[start..start + 8].try_into().expect("8 bytes")))
}

/// [`digest`] in hexadecimal.
pub fn hex_digest(text: &str) -> String {
    digest(text.as_bytes()).map(|half| format!("{half:016x}")).concat()
}

/// A name that every database takes, for one that some do not: the start of the name, and a hash of all of it.
pub fn hashed(name: &str) -> String {
    let plain: String = name.chars().map(|c| if c.is_control() || c >= '\u{FFFE}' { '_' } else { c }).collect();
    let guard = if confuses_innodb(name) { "_" } else { "" };
    format!("{guard}{}_{:08x}", &plain[..plain.floor_char_boundary(48)], digest(name.as_bytes())[0] as u64 >> 32)
}

/// The name itself if the database takes it as it is.
pub fn legal(dialect: &dyn Dialect, name: &str) -> String {
    let is_taken = !name.is_empty() && !name.contains(char::is_control) && dialect.takes_name(name);
    if is_taken && !is_reserved(name) { name.to_owned() } else { hashed(name) }
}

fn is_reserved(name: &str) -> bool {
    let name = fold_case(name);
    name == FILE_COLUMN || name.starts_with("_silversmith_")
}

/// The database column that each CSV column has filled so far, by the CSV column's name. If `OrderID` has filled
/// `orderid`, a later file's own field `orderid` gets another column.
pub type Claims = BTreeMap<String, String>;

/// One column name for each wanted name, or the wanted name that cannot be kept apart from another.
pub fn assign<'a>(
    dialect: &dyn Dialect,
    wanted: &'a [String],
    existing: &[Column],
    claims: &Claims,
) -> Result<Vec<String>, &'a str> {
    let has = |name: &String| existing.iter().any(|column| column.name == *name);
    let mut assigned: Vec<String> = Vec::with_capacity(wanted.len());
    let as_compared = |name: &str| dialect.compared_name(name);
    let mut in_use: HashSet<_> = existing.iter().map(|column| as_compared(&column.name)).collect();
    let claimed: HashSet<_> = claims.values().collect();
    for name in wanted {
        let in_other_case = || {
            let folded = fold_case(name);
            let alike: Vec<_> = existing.iter().filter(|column| fold_case(&column.name) == folded).collect();
            let is_alone = || wanted.iter().filter(|other| fold_case(other) == folded).count() == 1;
            (alike.len() == 1 && is_alone() && !is_reserved(name)).then(|| alike[0].name.clone())
        };
        let column = (claims.get(name).cloned())
            .or_else(|| Some(name.clone()).filter(|name| has(name) && !is_reserved(name) && !claimed.contains(name)))
            .or_else(|| Some(hashed(name)).filter(has))
            .or_else(|| in_other_case().filter(|column| !claimed.contains(column)))
            .or_else(|| [legal(dialect, name), hashed(name)].into_iter().find(|new| in_use.insert(as_compared(new))));
        assigned.push(column.filter(|column| !assigned.contains(column)).ok_or(name.as_str())?);
    }
    Ok(assigned)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ledgers and column names in users' databases depend on it. SHA-256("abc") is from FIPS 180.
    #[test]
    fn the_hash_never_changes() {
        assert_eq!(digest(b"abc").map(|half| half as u64), [0xba78_16bf_8f01_cfea, 0x4141_40de_5dae_2223]);
        assert_eq!(hashed("abc"), "abc_ba7816bf");
    }
}
