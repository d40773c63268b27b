//! What has been loaded, kept beside the data so that one transaction commits both.

use std::collections::HashMap;
use std::ops::Deref;

use engine::types::ColumnType::{Integer, Text};

use tokio::sync::mpsc;

use crate::database::{Batch, Connection, Dialect, TableName};
use crate::fault::Fault;
use crate::names::{Claims, digest};
use crate::origin::Origin;

const FORMAT: i64 = 1;

/// Held while the ledger's own tables are created.
const CREATION_LOCK: i64 = 0x5349_4c56_4552;

const TABLES: &str = "_silversmith_tables";
const FILES: &str = "_silversmith_files";
const KEYS: &str = "_silversmith_keys";

/// In the column `csv_version`, this stands before the listing's digest and the origin. The first release stored neither.
const DIGEST_MARK: &str = " @";

/// SQL Server takes 1,000 rows after `VALUES`.
const ROWS_PER_STATEMENT: usize = 500;

const KEYS_PER_BATCH: usize = 4000;

/// One target table's part of the ledger in its schema.
pub struct Ledger {
    dialect: &'static dyn Dialect,
    target: TableName,
    /// Also the number of the table's lock.
    pub table_id: i64,
}

/// An upload's place in time, a space, and its key. Of two uploads, the newer has the greater stamp. The empty stamp
/// is older than all.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp(String);

impl Stamp {
    pub fn new(order: &str, upload_key: &str) -> Self {
        // A file name that is not UTF-8 gives a key with NUL in it, which SQL cannot hold.
        Self(format!("{order} {}", upload_key.replace('\0', "\u{FFFD}")))
    }

    /// Holds, within one transaction, the keys that their upload no longer gives the table.
    pub fn withdrawn() -> Self {
        Self("!".to_owned())
    }

    pub fn with_upload_key(&self, upload_key: &str) -> Self {
        Self::new(self.0.split(' ').next().unwrap_or_default(), upload_key)
    }

    pub fn upload_key(&self) -> &str {
        self.0.split_once(' ').map_or("", |(_, key)| key)
    }
}

impl Deref for Stamp {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableEntry {
    /// The setting that decides which rows a file replaces.
    pub identified_by: String,
    /// The stamp of every record that has no entry among the keys. The first file into an empty table sets it, and so
    /// needs no entries at all. It is empty for rows that were there before any load.
    pub baseline: Stamp,
    /// The table had loaded rows before the ledger knew it, as after it was renamed.
    pub has_unlisted_files: bool,
    /// A load created the columns that rows are looked up by, so a load may index them.
    pub may_index: bool,
    pub claims: Claims,
}

#[derive(Default)]
pub struct FileEntry {
    pub version: String,
    /// While a listing gives the same, the file has not changed, and need not be looked at.
    pub listing_digest: String,
    pub origin: Origin,
    pub stamp: Stamp,
    pub rows: u64,
}

impl Ledger {
    pub fn new(dialect: &'static dyn Dialect, target: TableName) -> Self {
        Self { dialect, table_id: digest(target.name.as_bytes())[0], target }
    }

    fn beside(&self, name: &str) -> TableName {
        TableName { schema: self.target.schema.clone(), name: name.into() }
    }

    fn sql(&self, name: &str) -> String {
        self.dialect.qualify(&self.beside(name))
    }

    /// For each record key, by its digest, the stamp of the file that holds it.
    pub fn keys(&self) -> String {
        self.sql(KEYS)
    }

    /// The statements that create the ledger's tables; given a connection, only the missing ones.
    pub async fn additions(&self, mut db: Option<&mut (dyn Connection + '_)>) -> Result<Vec<String>, Fault> {
        let (number, text) = (Integer, Text(None));
        let tables: [(_, &[_], _); 3] = [
            (
                TABLES,
                &[
                    ("table_name", text),
                    ("format_version", number),
                    ("identified_by", text),
                    ("baseline", text),
                    ("has_unlisted_files", number),
                    ("may_index", number),
                    ("claims", text),
                ],
                "table_id",
            ),
            (
                FILES,
                &[
                    ("digest_1", number),
                    ("digest_2", number),
                    ("csv_key", text),
                    ("csv_version", text),
                    ("stamp", text),
                    ("row_count", number),
                ],
                "table_id, digest_1, digest_2",
            ),
            (KEYS, &[("digest_1", number), ("digest_2", number), ("stamp", text)], "table_id, digest_1, digest_2"),
        ];
        let mut statements = Vec::new();
        for (name, columns, primary_key) in tables {
            if let Some(db) = &mut db
                && db.describe(&self.beside(name)).await?.is_some()
            {
                continue;
            }
            let definitions: Vec<_> = ([("table_id", number)].iter().chain(columns))
                .map(|(name, kind)| format!("{name} {} NOT NULL", self.dialect.declare(*kind, 0)))
                .chain([format!("PRIMARY KEY ({primary_key})")])
                .collect();
            statements.push(self.dialect.create_table(&self.sql(name), &definitions));
        }
        Ok(statements)
    }

    pub async fn create(&self, db: &mut dyn Connection) -> Result<(), Fault> {
        db.begin(CREATION_LOCK).await?;
        for statement in self.additions(Some(db)).await? {
            db.execute(&statement).await?;
        }
        db.commit().await
    }

    pub async fn table(&self, db: &mut dyn Connection) -> Result<Option<TableEntry>, Fault> {
        let sql = format!(
            "SELECT format_version, identified_by, baseline, has_unlisted_files, may_index, claims \
             FROM {} WHERE table_id = {}",
            self.sql(TABLES),
            self.table_id
        );
        let Some(row) = db.query(&sql).await?.pop() else { return Ok(None) };
        if row.number(0) != FORMAT {
            let format = row.number(0);
            return Err(Fault::Setup(format!(
                "{TABLES} is in format {format}, and this version reads format {FORMAT}: upgrade silversmith"
            )));
        }
        Ok(Some(TableEntry {
            identified_by: row.text(1).into(),
            baseline: Stamp(row.text(2).into()),
            has_unlisted_files: row.flag(3),
            may_index: row.flag(4),
            claims: serde_json::from_str(row.text(5))
                .map_err(|error| Fault::Setup(format!("the claims in {TABLES} are damaged: {error}")))?,
        }))
    }

    /// The same, where no load may have created the ledger yet.
    pub async fn table_if_any(&self, db: &mut dyn Connection) -> Result<Option<TableEntry>, Fault> {
        if db.describe(&self.beside(TABLES)).await?.is_some() { self.table(db).await } else { Ok(None) }
    }

    pub async fn set_table(&self, db: &mut dyn Connection, entry: &TableEntry) -> Result<(), Fault> {
        let (tables, id) = (self.sql(TABLES), self.table_id);
        let claims = serde_json::json!(entry.claims).to_string();
        let [name, key, baseline, claims] =
            [&self.target.name, &entry.identified_by, &entry.baseline.0, &claims].map(|t| self.dialect.literal(t));
        let [unlisted, may_index] = [entry.has_unlisted_files, entry.may_index].map(u8::from);
        db.execute(&format!("DELETE FROM {tables} WHERE table_id = {id}")).await?;
        let sql = format!(
            "INSERT INTO {tables} VALUES ({id}, {name}, {FORMAT}, {key}, {baseline}, {unlisted}, {may_index}, {claims})"
        );
        db.execute(&sql).await.map(drop)
    }

    /// What follows `FROM` in a query for this target's rows in one of the ledger's tables.
    fn rows_in(&self, table: &str) -> String {
        format!("{} WHERE table_id = {}", self.sql(table), self.table_id)
    }

    /// The same for the entries of some files.
    fn rows_of_files<'a>(&self, keys: impl Iterator<Item = &'a String>) -> String {
        let (first, second): (Vec<_>, Vec<_>) =
            keys.map(|key| digest(key.as_bytes()).map(|half| half.to_string()).into()).unzip();
        // With a list for the second half too, servers would search the index for every pair.
        format!(
            "{} AND digest_1 IN ({}) AND digest_2 + 0 IN ({})",
            self.rows_in(FILES),
            first.join(", "),
            second.join(", ")
        )
    }

    async fn read_files(&self, db: &mut dyn Connection, from: &str) -> Result<HashMap<String, FileEntry>, Fault> {
        let rows = db.query(&format!("SELECT csv_key, csv_version, stamp, row_count FROM {from}")).await?;
        let entries = rows.iter().map(|row| {
            let (version, rest) = row.text(1).rsplit_once(DIGEST_MARK).unwrap_or((row.text(1), ""));
            let (digest, origin) = rest.split_once(' ').unwrap_or((rest, ""));
            let entry = FileEntry {
                version: version.into(),
                listing_digest: digest.into(),
                origin: Origin::parse(origin),
                stamp: Stamp(row.text(2).into()),
                rows: row.number(3) as u64,
            };
            (row.text(0).to_owned(), entry)
        });
        Ok(entries.collect())
    }

    pub async fn all_files(&self, db: &mut dyn Connection) -> Result<HashMap<String, FileEntry>, Fault> {
        self.read_files(db, &self.rows_in(FILES)).await
    }

    pub async fn files(&self, db: &mut dyn Connection, keys: &[String]) -> Result<HashMap<String, FileEntry>, Fault> {
        let mut entries = HashMap::new();
        for keys in keys.chunks(ROWS_PER_STATEMENT) {
            entries.extend(self.read_files(db, &self.rows_of_files(keys.iter())).await?);
        }
        Ok(entries)
    }

    /// The files that have rows, and whose keys start with none of these prefixes.
    pub async fn files_outside(
        &self,
        db: &mut dyn Connection,
        prefixes: &[String],
    ) -> Result<Vec<(String, FileEntry)>, Fault> {
        let mut from = format!("{} AND row_count > 0", self.rows_in(FILES));
        for prefix in prefixes {
            let start = format!("SUBSTRING(csv_key, 1, {})", prefix.chars().count());
            from += &format!(" AND NOT ({})", self.dialect.same_text(&start, &self.dialect.literal(prefix)));
        }
        // SQL Server counts some characters twice, and so lets more through.
        let is_outside = |key: &String| !prefixes.iter().any(|prefix| key.starts_with(prefix));
        Ok(self.read_files(db, &from).await?.into_iter().filter(|(key, _)| is_outside(key)).collect())
    }

    pub async fn set_files(&self, db: &mut dyn Connection, entries: &[(String, FileEntry)]) -> Result<(), Fault> {
        self.remove_files(db, &entries.iter().map(|(key, _)| key.clone()).collect::<Vec<_>>()).await?;
        let row = |(key, entry): &(String, FileEntry)| {
            let [first, second] = digest(key.as_bytes());
            let version = format!("{}{DIGEST_MARK}{} {}", entry.version, entry.listing_digest, entry.origin);
            let texts = [key, &version, &entry.stamp.0].map(|text| self.dialect.literal(text)).join(", ");
            format!("{}, {first}, {second}, {texts}, {}", self.table_id, entry.rows)
        };
        insert_rows(db, &self.sql(FILES), entries.iter().map(row).collect()).await
    }

    pub async fn remove_files(&self, db: &mut dyn Connection, keys: &[String]) -> Result<(), Fault> {
        for keys in keys.chunks(ROWS_PER_STATEMENT) {
            db.execute(&format!("DELETE FROM {}", self.rows_of_files(keys.iter()))).await?;
        }
        Ok(())
    }

    /// Makes every file count as changed. Each keeps its origin and its stamp, and so its place among the others.
    pub async fn expire_files(&self, db: &mut dyn Connection) -> Result<(), Fault> {
        // A question mark on each side of the mark spoils both the version and the digest.
        let spoilt = format!(
            "CASE WHEN csv_version LIKE '%{DIGEST_MARK}%' \
             THEN REPLACE(csv_version, '{DIGEST_MARK}', '?{DIGEST_MARK}?') ELSE '' END"
        );
        let sql = format!("UPDATE {} SET csv_version = {spoilt} WHERE table_id = {}", self.sql(FILES), self.table_id);
        db.execute(&sql).await.map(drop)
    }

    pub async fn lists_rows(&self, db: &mut dyn Connection) -> Result<bool, Fault> {
        has_rows(db, &format!("{} AND row_count > 0", self.rows_in(FILES))).await
    }

    /// Replaces all keys with these: each a digest, and the place of its holder among `stamps`.
    pub async fn set_keys(
        &self,
        db: &mut dyn Connection,
        keys: &mut [([i64; 2], i64)],
        stamps: &[&Stamp],
    ) -> Result<(), Fault> {
        db.execute(&format!("DELETE FROM {}", self.rows_in(KEYS))).await?;
        // In the order of the primary key, each of its pages is written once.
        keys.sort_unstable();
        let (encoding, (batches, queue)) = (db.encoding(), mpsc::channel(2));
        let encode = async move {
            for keys in keys.chunks(KEYS_PER_BATCH) {
                let mut bytes = Vec::new();
                for &([first, second], holder) in keys {
                    encoding.start_row(&mut bytes);
                    for number in [self.table_id, first, second] {
                        encoding.cell(Some(itoa::Buffer::new().format(number)), &mut bytes);
                    }
                    encoding.cell(Some(stamps[holder as usize]), &mut bytes);
                    encoding.end_row(&mut bytes);
                }
                if batches.send(Batch { bytes, first_row: 1, rows: keys.len() as u64 }).await.is_err() {
                    break;
                }
            }
        };
        let (table, columns) =
            (self.keys(), ["table_id", "digest_1", "digest_2", "stamp"].map(|name| self.dialect.quote(name)));
        tokio::join!(db.copy(&table, &columns, queue), encode).0.map(drop)
    }

    pub async fn has_keys_of(&self, db: &mut dyn Connection, stamp: &Stamp) -> Result<bool, Fault> {
        has_rows(db, &format!("{} AND stamp = {}", self.rows_in(KEYS), self.dialect.literal(stamp))).await
    }

    /// The stamps of the uploads that hold keys, apart from the baseline.
    pub async fn stamps(&self, db: &mut dyn Connection) -> Result<Vec<Stamp>, Fault> {
        let rows = db.query(&format!("SELECT DISTINCT stamp FROM {}", self.rows_in(KEYS))).await?;
        Ok(rows.iter().map(|row| Stamp(row.text(0).into())).collect())
    }

    /// Lets any upload take the keys that are held under these stamps.
    pub async fn release_keys(
        &self,
        db: &mut dyn Connection,
        entry: &mut TableEntry,
        stamps: &[Stamp],
    ) -> Result<(), Fault> {
        if stamps.contains(&entry.baseline) {
            entry.baseline = Stamp::default();
        }
        for stamps in stamps.chunks(ROWS_PER_STATEMENT) {
            let stamps = stamps.iter().map(|stamp| self.dialect.literal(stamp)).collect::<Vec<_>>().join(", ");
            let (keys, id) = (self.keys(), self.table_id);
            db.execute(&format!("UPDATE {keys} SET stamp = '' WHERE table_id = {id} AND stamp IN ({stamps})")).await?;
        }
        Ok(())
    }

    /// Hands the keys that are held under one stamp over to another.
    pub async fn move_keys(
        &self,
        db: &mut dyn Connection,
        entry: &mut TableEntry,
        from: &Stamp,
        to: Stamp,
    ) -> Result<(), Fault> {
        let is_held = self.dialect.same_text("stamp", &self.dialect.literal(from));
        let (keys, id, holder) = (self.keys(), self.table_id, self.dialect.literal(&to));
        db.execute(&format!("UPDATE {keys} SET stamp = {holder} WHERE table_id = {id} AND {is_held}")).await?;
        if entry.baseline == *from {
            entry.baseline = to;
        }
        Ok(())
    }

    /// Makes every file new again.
    pub async fn forget(&self, db: &mut dyn Connection) -> Result<(), Fault> {
        for table in [FILES, KEYS] {
            db.execute(&format!("DELETE FROM {}", self.rows_in(table))).await?;
        }
        Ok(())
    }
}

pub async fn has_rows(db: &mut dyn Connection, from: &str) -> Result<bool, Fault> {
    let answer = db.query(&format!("SELECT CASE WHEN EXISTS (SELECT 1 FROM {from}) THEN 1 ELSE 0 END")).await?;
    Ok(answer.first().is_some_and(|row| row.flag(0)))
}

pub async fn count_rows(db: &mut dyn Connection, from: &str) -> Result<u64, Fault> {
    Ok(db.query(&format!("SELECT COUNT(*) FROM {from}")).await?.first().map_or(0, |row| row.number(0) as u64))
}

/// Each row is SQL for its values, with commas between them.
pub async fn insert_rows(db: &mut dyn Connection, table: &str, rows: Vec<String>) -> Result<(), Fault> {
    for rows in rows.chunks(ROWS_PER_STATEMENT) {
        db.execute(&format!("INSERT INTO {table} VALUES ({})", rows.join("), ("))).await?;
    }
    Ok(())
}
