//! What has been loaded, kept beside the data so that one transaction commits both.

use pipeline::config::load::ColumnType::{Integer, Text};

use crate::database::{Connection, Dialect, TableName};
use crate::fault::Fault;
use crate::names::{Claims, digest};

const FORMAT: i64 = 1;

/// Held while the ledger's own tables are created.
const CREATION_LOCK: i64 = 0x5349_4c56_4552;

const TABLES: &str = "_silversmith_tables";
const FILES: &str = "_silversmith_files";
const KEYS: &str = "_silversmith_keys";

/// One target table's part of the ledger in its schema.
pub struct Ledger {
    dialect: &'static dyn Dialect,
    target: TableName,
    /// Also the number of the table's lock.
    pub table_id: i64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableEntry {
    /// The setting that decides which rows a file replaces.
    pub identified_by: String,
    /// The stamp of every record that has no entry among the keys. The first file into an empty table sets it, and so
    /// needs no entries at all. It is empty, older than any file, for rows that were there before.
    pub baseline: String,
    /// Rows may name a file that the ledger does not know, as after the table was renamed.
    pub has_unlisted_files: bool,
    /// A load created the columns that rows are looked up by, so a load may index them.
    pub may_index: bool,
    pub claims: Claims,
}

pub struct FileEntry {
    pub version: String,
    pub stamp: String,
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
            baseline: row.text(2).into(),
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
            [&self.target.name, &entry.identified_by, &entry.baseline, &claims].map(|t| self.dialect.literal(t));
        let [unlisted, may_index] = [entry.has_unlisted_files, entry.may_index].map(u8::from);
        db.execute(&format!("DELETE FROM {tables} WHERE table_id = {id}")).await?;
        let sql = format!(
            "INSERT INTO {tables} VALUES ({id}, {name}, {FORMAT}, {key}, {baseline}, {unlisted}, {may_index}, {claims})"
        );
        db.execute(&sql).await.map(drop)
    }

    fn this_file(&self, key: &str) -> String {
        let [first, second] = digest(key.as_bytes());
        format!("{} WHERE table_id = {} AND digest_1 = {first} AND digest_2 = {second}", self.sql(FILES), self.table_id)
    }

    pub async fn file(&self, db: &mut dyn Connection, key: &str) -> Result<Option<FileEntry>, Fault> {
        let row = db.query(&format!("SELECT csv_version, stamp, row_count FROM {}", self.this_file(key))).await?.pop();
        Ok(row.map(|row| FileEntry {
            version: row.text(0).into(),
            stamp: row.text(1).into(),
            rows: row.number(2) as u64,
        }))
    }

    pub async fn set_file(&self, db: &mut dyn Connection, key: &str, entry: &FileEntry) -> Result<(), Fault> {
        let [first, second] = digest(key.as_bytes());
        db.execute(&format!("DELETE FROM {}", self.this_file(key))).await?;
        let texts = [key, &entry.version, &entry.stamp].map(|text| self.dialect.literal(text)).join(", ");
        let (files, id, rows) = (self.sql(FILES), self.table_id, entry.rows);
        db.execute(&format!("INSERT INTO {files} VALUES ({id}, {first}, {second}, {texts}, {rows})")).await.map(drop)
    }

    pub async fn lists_rows(&self, db: &mut dyn Connection) -> Result<bool, Fault> {
        has_rows(db, &format!("{} WHERE table_id = {} AND row_count > 0", self.sql(FILES), self.table_id)).await
    }

    /// Makes every file new again.
    pub async fn forget(&self, db: &mut dyn Connection) -> Result<(), Fault> {
        for table in [FILES, KEYS] {
            db.execute(&format!("DELETE FROM {} WHERE table_id = {}", self.sql(table), self.table_id)).await?;
        }
        Ok(())
    }
}

pub async fn has_rows(db: &mut dyn Connection, from: &str) -> Result<bool, Fault> {
    let answer = db.query(&format!("SELECT CASE WHEN EXISTS (SELECT 1 FROM {from}) THEN 1 ELSE 0 END")).await?;
    Ok(answer.first().is_some_and(|row| row.flag(0)))
}
