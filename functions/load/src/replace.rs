//! Replaces records by their key. The file is staged in a temporary table and the database does the rest, so memory
//! does not grow with the file.
//!
//! In the SQL, `t` is the target, `s` the staged rows, and `w` the winners: for each key, the file's newest record,
//! unless the target has a newer one.

use pipeline::config::load::ColumnType;

use crate::database::{Column, Connection, Dialect};
use crate::fault::Fault;
use crate::layout::{Layout, Method, index_parts};
use crate::ledger::{Ledger, has_rows};
use crate::rows::{Csv, Extra, IDENTITY_COLUMNS, all_stored};
use crate::value::Kind;

/// The stamp of the file that holds the key so far.
const HOLDER: &str = "_silversmith_holder";

pub struct Replacement<'a> {
    pub table: &'a str,
    pub layout: &'a Layout,
    pub ledger: &'a Ledger,
    pub method: Method,
    pub stamp: &'a str,
    pub baseline: &'a str,
    /// The CSV is merged and has no version, so its stamp says nothing of any one record's age.
    pub is_undated: bool,
}

impl Replacement<'_> {
    /// Counts the rows that went into the table.
    pub async fn run(&self, db: &mut dyn Connection, csv: Csv) -> Result<u64, Fault> {
        let dialect = db.dialect();
        let define = |column: &Column| format!("{} {}", dialect.quote(&column.name), column.declared);
        let identity = IDENTITY_COLUMNS.map(|name| format!("{name} bigint NOT NULL"));
        let [.., record] = IDENTITY_COLUMNS;

        let definitions: Vec<_> = self.layout.columns().map(define).chain(identity.clone()).collect();
        let staged = dialect.temporary("_silversmith_staged", &definitions, &[]);
        let holder = format!("{HOLDER} {}", dialect.declare(ColumnType::Text(None), 0));
        let definitions: Vec<_> = (self.deciding_columns().map(define).chain(identity))
            .chain([holder, format!("PRIMARY KEY ({record})")])
            .collect();
        let index = index_parts(dialect, self.layout.key_columns().map(|key| (key.name.as_str(), key.kind.clone())));
        let winners = dialect.temporary("_silversmith_winners", &definitions, &index);

        db.execute(&staged.create).await?;
        db.execute(&winners.create).await?;
        csv.send(db, &staged.name, self.layout, Extra::Identity).await?;
        let choosing = (dialect.analyze(&staged.name).into_iter())
            .chain([self.choose_winners(dialect, &staged.name, &winners.name)])
            .chain(dialect.analyze(&winners.name));
        for statement in choosing.collect::<Vec<_>>() {
            db.execute(&statement).await?;
        }
        if self.is_undated && has_rows(db, &self.held_by_another_file(dialect, &winners.name)).await? {
            return Err(Fault::refused(
                "one of its keys was loaded from another CSV, and a merged CSV does not tell which record is newer; \
                 set load.version, or load from a table without `merge`",
            ));
        }
        db.execute(&self.drop_outdated(dialect, &winners.name)).await?;
        let rows = self.write_rows(db, &staged.name, &winners.name).await?;
        for statement in self.record_holder(dialect, &winners.name).into_iter().chain([staged.drop, winners.drop]) {
            db.execute(&statement).await?;
        }
        Ok(rows)
    }

    fn version(&self) -> Option<&Column> {
        self.layout.version.map(|place| &self.layout.fields[place].column)
    }

    fn deciding_columns(&self) -> impl Iterator<Item = &Column> {
        self.layout.key_columns().chain(self.version())
    }

    /// The plain comparison can use an index, and the exact one keeps `aB` from `Ab`.
    fn same_key(&self, dialect: &dyn Dialect) -> String {
        let same = |column: &Column| {
            let [left, right] = ["t", "w"].map(|alias| format!("{alias}.{}", dialect.quote(&column.name)));
            match column.kind {
                Kind::Text(_) => format!("{left} = {right} AND {}", dialect.same_text(&left, &right)),
                _ => format!("{left} = {right}"),
            }
        };
        self.layout.key_columns().map(same).collect::<Vec<_>>().join(" AND ")
    }

    /// The highest version wins within the file, and then the last record. A null version is the oldest. Winners are
    /// kept in the file's order, which is usually near the table's, so that few pages are in use at a time.
    fn choose_winners(&self, dialect: &dyn Dialect, staged: &str, winners: &str) -> String {
        let [digest_1, digest_2, record] = IDENTITY_COLUMNS;
        let columns = list(dialect, "", self.deciding_columns());
        let by_version = self.version().map(|version| {
            format!("CASE WHEN {0} IS NULL THEN 1 ELSE 0 END, {0} DESC, ", dialect.quote(&version.name))
        });
        format!(
            "INSERT INTO {winners} SELECT {}, s.{digest_1}, s.{digest_2}, s.{record}, k.stamp \
             FROM (SELECT {columns}, {digest_1}, {digest_2}, {record}, ROW_NUMBER() OVER \
               (PARTITION BY {digest_1}, {digest_2} ORDER BY {}{record} DESC) AS _silversmith_rank FROM {staged}) s \
             LEFT JOIN {} k ON k.table_id = {} AND k.digest_1 = s.{digest_1} AND k.digest_2 = s.{digest_2} \
             WHERE s._silversmith_rank = 1 ORDER BY s.{record}",
            list(dialect, "s.", self.deciding_columns()),
            by_version.unwrap_or_default(),
            self.ledger.keys(),
            self.ledger.table_id,
        )
    }

    /// What follows `FROM` in a search for keys that the table has from another file.
    fn held_by_another_file(&self, dialect: &dyn Dialect, winners: &str) -> String {
        // A stamp is a time of fixed width, a space, and the file's key.
        let start = self.stamp.find(' ').unwrap_or_default() + 2;
        let file = |stamp: &str| format!("SUBSTRING({stamp}, {start}, 4000)");
        let holder = format!("COALESCE(w.{HOLDER}, {})", dialect.literal(self.baseline));
        let is_ours = dialect.same_text(&file(&holder), &file(&dialect.literal(self.stamp)));
        format!("{winners} w, {} t WHERE {} AND {holder} <> '' AND NOT ({is_ours})", self.table, self.same_key(dialect))
    }

    /// The version is read from the target itself, so it also protects rows that others wrote.
    fn drop_outdated(&self, dialect: &dyn Dialect, winners: &str) -> String {
        let without_entry = if self.baseline > self.stamp { format!(" OR w.{HOLDER} IS NULL") } else { String::new() };
        let held_by_newer = format!(
            "({} > {}{without_entry})",
            dialect.in_code_order(&format!("w.{HOLDER}")),
            dialect.literal(self.stamp)
        );
        let outdated = match self.version().map(|version| dialect.quote(&version.name)) {
            None => held_by_newer,
            Some(v) => format!(
                "(t.{v} > w.{v} OR (t.{v} IS NOT NULL AND w.{v} IS NULL) \
                 OR ((t.{v} = w.{v} OR (t.{v} IS NULL AND w.{v} IS NULL)) AND {held_by_newer}))"
            ),
        };
        let condition = format!("{} AND {outdated}", self.same_key(dialect));
        dialect.delete_joined(winners, "w", &format!("{} t", self.table), &condition)
    }

    async fn write_rows(&self, db: &mut dyn Connection, staged: &str, winners: &str) -> Result<u64, Fault> {
        let (dialect, table) = (db.dialect(), self.table);
        let same_key = self.same_key(dialect);
        let both = format!("{staged} s, {winners} w");
        let [.., record] = IDENTITY_COLUMNS;
        let won = format!("s.{record} = w.{record}");
        let [columns, values] = ["", "s."].map(|alias| list(dialect, alias, self.layout.columns()));
        let insert = format!("INSERT INTO {table} ({columns}) SELECT {values} FROM {both} WHERE {won}");
        let due = db.query(&format!("SELECT COUNT(*) FROM {both} WHERE {won}")).await?[0].number(0) as u64;
        let stored = match self.method {
            Method::DeleteAndInsert => {
                db.execute(&dialect.delete_joined(table, "t", &format!("{winners} w"), &same_key)).await?;
                db.execute(&insert).await?
            }
            Method::UpdateInPlace => {
                // An UPDATE has to set something, if only a key to itself.
                let is_all_key = self.layout.key.len() == self.layout.fields.len();
                let set: Vec<_> = (self.layout.columns().enumerate())
                    .filter(|(place, _)| is_all_key || !self.layout.key.contains(place))
                    .map(|(_, column)| dialect.quote(&column.name))
                    .collect();
                let update = dialect.update_joined(table, &set, &both, &format!("{won} AND {same_key}"));
                let insert = format!("{insert} AND NOT EXISTS (SELECT 1 FROM {table} t WHERE {same_key})");
                db.execute(&update).await? + db.execute(&insert).await?
            }
        };
        all_stored(stored, due)
    }

    fn record_holder(&self, dialect: &dyn Dialect, winners: &str) -> [String; 2] {
        let [digest_1, digest_2, _] = IDENTITY_COLUMNS;
        let (keys, id) = (self.ledger.keys(), self.ledger.table_id);
        let held = format!("k.table_id = {id} AND k.digest_1 = w.{digest_1} AND k.digest_2 = w.{digest_2}");
        let stamp = dialect.literal(self.stamp);
        [
            dialect.delete_joined(&keys, "k", &format!("{winners} w"), &held),
            format!("INSERT INTO {keys} SELECT {id}, {digest_1}, {digest_2}, {stamp} FROM {winners} ORDER BY 2, 3"),
        ]
    }
}

fn list<'a>(dialect: &dyn Dialect, prefix: &str, columns: impl Iterator<Item = &'a Column>) -> String {
    columns.map(|column| format!("{prefix}{}", dialect.quote(&column.name))).collect::<Vec<_>>().join(", ")
}
