//! Replaces records by their key. The CSVs are staged in a temporary table and the database does the rest, so memory
//! does not grow with them.
//!
//! In the SQL, `t` is the target, `s` the staged rows, `u` the uploads that they come from, and `w` the winners: for
//! each key, the newest staged record, unless the target has a newer one.

use std::collections::BTreeSet;

use engine::types::ColumnType;

use crate::database::{Column, Connection, Dialect, Temporary};
use crate::family::{Family, Selection};
use crate::fault::Fault;
use crate::layout::{Layout, Method, column_list, definition, index_parts};
use crate::ledger::{Stamp, count_rows, has_rows, insert_rows};
use crate::rows::{Csvs, Extra, IDENTITY_COLUMNS, Run, all_stored};
use crate::summary::Counts;
use crate::value::Kind;

/// The stamp of the upload that holds the key so far.
const HOLDER: &str = "_silversmith_holder";
/// The stamp of the winner's own upload.
const STAMP: &str = "_silversmith_stamp";

pub struct Replacement<'a> {
    pub family: &'a Family<'a>,
    /// The CSV is merged, and has neither a version nor a list of its uploads, so nothing tells a record's age.
    pub is_undated: bool,
    /// The uploads that were loaded before under other rules.
    pub remade: BTreeSet<Stamp>,
}

impl Replacement<'_> {
    /// `runs` gives for each CSV the stamps of its rows. Returns the rows in each CSV, and what became of them.
    pub async fn run(
        &self,
        db: &mut dyn Connection,
        csvs: Csvs,
        runs: &[Vec<(Stamp, u64)>],
    ) -> Result<(Vec<u64>, Counts), Fault> {
        let dialect = db.dialect();
        let [staged, uploads, winners] = self.temporary_tables(dialect);
        for table in [&staged, &uploads, &winners] {
            db.execute(&table.create).await?;
        }

        let (stamps, runs) = rank(runs);
        let ranked = stamps.iter().enumerate().map(|(rank, stamp)| format!("{rank}, {}", dialect.literal(stamp)));
        insert_rows(db, &uploads.name, ranked.collect()).await?;
        let sent = csvs.send_all(db, &staged.name, self.layout(), Extra::Identity(runs)).await?;

        analyze(db, &staged.name).await?;
        analyze(db, &uploads.name).await?;
        let distinct_keys =
            db.execute(&self.choose_winners(dialect, [&staged.name, &uploads.name, &winners.name])).await?;
        analyze(db, &winners.name).await?;
        let mut outdated = 0;
        if !self.family.root().is_empty {
            if self.is_undated && has_rows(db, &self.held_by_another_file(dialect, &winners.name, stamps[0])).await? {
                return Err(Fault::refused(
                    "one of its keys was loaded from another CSV, and this merged CSV does not tell which record is \
                     newer; set load.version, or delete the CSV so that `merge` writes it anew",
                ));
            }
            for statement in self.mark_withdrawn(dialect, &winners.name) {
                db.execute(&statement).await?;
            }
            outdated = db.execute(&self.drop_outdated(dialect, &winners.name)).await?;
        }
        let rows = self.write_rows(db, &staged.name, &winners.name).await?;
        for statement in
            self.record_holders(dialect, &winners.name).into_iter().chain([staged.drop, uploads.drop, winners.drop])
        {
            db.execute(&statement).await?;
        }
        let counts = Counts { rows, outdated, superseded: sent.records - distinct_keys, ..Counts::default() };
        Ok((sent.rows, counts))
    }

    fn layout(&self) -> &Layout {
        self.family.root().layout()
    }

    fn version(&self) -> Option<&Column> {
        self.layout().version.map(|place| &self.layout().fields[place].column)
    }

    fn deciding_columns(&self) -> impl Iterator<Item = &Column> {
        self.layout().key_columns().chain(self.version())
    }

    fn temporary_tables(&self, dialect: &dyn Dialect) -> [Temporary; 3] {
        let [digest_1, digest_2, record, upload] = IDENTITY_COLUMNS.map(|name| format!("{name} bigint NOT NULL"));
        let [holder, stamp] =
            [HOLDER, STAMP].map(|name| format!("{name} {}", dialect.declare(ColumnType::Text(None), 0)));
        let [by_record, by_upload] = [2, 3].map(|place| format!("PRIMARY KEY ({})", IDENTITY_COLUMNS[place]));
        let identity = [digest_1, digest_2, record];

        let staged = [self.layout().definitions(dialect), identity.to_vec(), vec![upload.clone()]].concat();
        let winners: Vec<_> = (self.deciding_columns().map(|column| definition(dialect, column)).chain(identity))
            .chain([holder, stamp.clone(), by_record])
            .collect();
        let index = index_parts(dialect, self.layout().key_columns().map(|key| (key.name.as_str(), key.kind.clone())));
        [
            dialect.temporary("_silversmith_staged", &staged, &[]),
            dialect.temporary("_silversmith_uploads", &[upload, stamp, by_upload], &[]),
            dialect.temporary("_silversmith_winners", &winners, &index),
        ]
    }

    /// The highest version wins, then the later upload, then the later record. A null version is the oldest. Winners
    /// are kept in the files' order, which is usually near the table's, so that few pages are in use at a time.
    fn choose_winners(&self, dialect: &dyn Dialect, [staged, uploads, winners]: [&str; 3]) -> String {
        let [digest_1, digest_2, record, upload] = IDENTITY_COLUMNS;
        let root = self.family.root();
        let [columns, values] = ["", "s."].map(|alias| column_list(dialect, alias, self.deciding_columns()));
        let by_version = self.version().map(|version| {
            let version = dialect.in_time_order(&dialect.quote(&version.name), &version.kind);
            format!("CASE WHEN {version} IS NULL THEN 1 ELSE 0 END, {version} DESC, ")
        });
        format!(
            "INSERT INTO {winners} \
             SELECT {values}, s.{digest_1}, s.{digest_2}, s.{record}, COALESCE(k.stamp, {}), u.{STAMP} \
             FROM (SELECT {columns}, {digest_1}, {digest_2}, {record}, {upload}, ROW_NUMBER() OVER \
               (PARTITION BY {digest_1}, {digest_2} ORDER BY {}{upload} DESC, {record} DESC) AS _silversmith_rank \
               FROM {staged}) s \
             JOIN {uploads} u ON u.{upload} = s.{upload} \
             LEFT JOIN {} k ON k.table_id = {} AND k.digest_1 = s.{digest_1} AND k.digest_2 = s.{digest_2} \
             WHERE s._silversmith_rank = 1 ORDER BY s.{record}",
            dialect.literal(&root.entry.baseline),
            by_version.unwrap_or_default(),
            root.ledger.keys(),
            root.ledger.table_id,
        )
    }

    /// What follows `FROM` in a search for keys that the table has from another file than the one with this stamp.
    fn held_by_another_file(&self, dialect: &dyn Dialect, winners: &str, stamp: &Stamp) -> String {
        let key_start = stamp.len() - stamp.upload_key().len() + 1;
        let holders_key = format!("SUBSTRING(w.{HOLDER}, {key_start}, 4000)");
        let is_ours = dialect.same_text(&holders_key, &dialect.literal(stamp.upload_key()));
        let held = rows_with_keys(dialect, self.layout().key_columns(), winners).sql(&self.family.root().sql);
        format!("{held} AND w.{HOLDER} <> '' AND NOT ({is_ours})")
    }

    /// Gives [`Stamp::withdrawn`] to all keys of the remade uploads, and takes it back from those that they or a later
    /// upload still have.
    fn mark_withdrawn(&self, dialect: &dyn Dialect, winners: &str) -> Vec<String> {
        if self.remade.is_empty() {
            return Vec::new();
        }
        let [digest_1, digest_2, ..] = IDENTITY_COLUMNS;
        let ledger = &self.family.root().ledger;
        let (keys, id, withdrawn) = (ledger.keys(), ledger.table_id, dialect.literal(&Stamp::withdrawn()));
        let remade = self.remade.iter().map(|stamp| dialect.literal(stamp)).collect::<Vec<_>>().join(", ");
        let stays =
            format!("w.{HOLDER} IN ({remade}) AND {} <= w.{STAMP}", dialect.in_code_order(&format!("w.{HOLDER}")));
        vec![
            format!("UPDATE {keys} SET stamp = {withdrawn} WHERE table_id = {id} AND stamp IN ({remade})"),
            dialect.delete_joined(
                &keys,
                "k",
                Some(&format!("{winners} w")),
                &format!("{} AND {stays}", self.winners_entry()),
            ),
            format!("INSERT INTO {keys} SELECT {id}, {digest_1}, {digest_2}, {HOLDER} FROM {winners} w WHERE {stays}"),
        ]
    }

    /// The condition under which `k` is the ledger's entry for the key of `w`.
    fn winners_entry(&self) -> String {
        let ([digest_1, digest_2, ..], id) = (IDENTITY_COLUMNS, self.family.root().ledger.table_id);
        format!("k.table_id = {id} AND k.digest_1 = w.{digest_1} AND k.digest_2 = w.{digest_2}")
    }

    /// The version is read from the target itself, so it also protects rows that others wrote.
    fn drop_outdated(&self, dialect: &dyn Dialect, winners: &str) -> String {
        let held_by_newer = format!("{} > w.{STAMP}", dialect.in_code_order(&format!("w.{HOLDER}")));
        let outdated = match self.version() {
            None => held_by_newer,
            Some(version) => {
                let name = dialect.quote(&version.name);
                let [t, w] = ["t", "w"].map(|alias| dialect.in_time_order(&format!("{alias}.{name}"), &version.kind));
                format!(
                    "({t} > {w} OR ({t} IS NOT NULL AND {w} IS NULL) \
                     OR (({t} = {w} OR ({t} IS NULL AND {w} IS NULL)) AND {held_by_newer}))"
                )
            }
        };
        let same_key = rows_with_keys(dialect, self.layout().key_columns(), winners).condition;
        let target = format!("{} t", self.family.root().sql);
        dialect.delete_joined(winners, "w", Some(&target), &format!("{same_key} AND {outdated}"))
    }

    async fn write_rows(&self, db: &mut dyn Connection, staged: &str, winners: &str) -> Result<u64, Fault> {
        let (dialect, root, layout) = (db.dialect(), self.family.root(), self.layout());
        let table = &root.sql;
        let replaced = [rows_with_keys(dialect, layout.key_columns(), winners)];
        let same_key = &replaced[0].condition;
        let both = format!("{staged} s, {winners} w");
        let won = format!("s.{0} = w.{0}", IDENTITY_COLUMNS[2]);
        let [columns, values] = ["", "s."].map(|alias| layout.column_list(dialect, alias));
        let insert = format!("INSERT INTO {table} ({columns}) SELECT {values} FROM {both} WHERE {won}");
        let due = count_rows(db, &format!("{both} WHERE {won}")).await?;
        let stored = if root.is_empty || root.method == Method::DeleteAndInsert {
            self.family.delete_to_replace(db, &replaced).await?;
            db.execute(&insert).await?
        } else {
            root.allow_changing(db).await?;
            self.family.delete_children(db, &replaced).await?;
            // An UPDATE has to set something, if only a key to itself.
            let is_all_key = layout.key.len() == layout.fields.len();
            let set: Vec<_> = (layout.columns().enumerate())
                .filter(|(place, _)| is_all_key || !layout.key.contains(place))
                .map(|(_, column)| dialect.quote(&column.name))
                .collect();
            let update = dialect.update_joined(table, &set, &both, &format!("{won} AND {same_key}"));
            let insert = format!("{insert} AND NOT EXISTS (SELECT 1 FROM {table} t WHERE {same_key})");
            db.execute(&update).await? + db.execute(&insert).await?
        };
        if root.has_triggers() {
            // A trigger may have deleted rows that the server counted as stored.
            all_stored(count_rows(db, &replaced[0].sql(table)).await?, due)?;
        }
        all_stored(stored, due)
    }

    fn record_holders(&self, dialect: &dyn Dialect, winners: &str) -> [String; 2] {
        let [digest_1, digest_2, ..] = IDENTITY_COLUMNS;
        let ledger = &self.family.root().ledger;
        let (keys, id) = (ledger.keys(), ledger.table_id);
        [
            dialect.delete_joined(&keys, "k", Some(&format!("{winners} w")), &self.winners_entry()),
            format!("INSERT INTO {keys} SELECT {id}, {digest_1}, {digest_2}, {STAMP} FROM {winners} ORDER BY 2, 3"),
        ]
    }
}

/// Rows carry their upload's rank, which is shorter than its stamp and sorts alike. Returns the stamps by rank.
pub fn rank(runs: &[Vec<(Stamp, u64)>]) -> (Vec<&Stamp>, Vec<Vec<Run>>) {
    let mut stamps: Vec<&Stamp> = runs.iter().flatten().map(|(stamp, _)| stamp).collect();
    stamps.sort();
    stamps.dedup();
    let run =
        |(stamp, rows): &(Stamp, u64)| Run { rank: stamps.partition_point(|other| *other < stamp) as i64, rows: *rows };
    let runs = runs.iter().map(|runs| runs.iter().map(run).collect()).collect();
    (stamps, runs)
}

/// The rows of the target whose keys are in another table, which becomes `w`.
pub fn rows_with_keys<'a>(dialect: &dyn Dialect, key: impl Iterator<Item = &'a Column>, table: &str) -> Selection {
    // The plain comparison can use an index, and the exact one keeps `aB` from `Ab`.
    let same = |column: &Column| {
        let [left, right] = ["t", "w"].map(|alias| format!("{alias}.{}", dialect.quote(&column.name)));
        match column.kind {
            Kind::Text(_) => format!("{left} = {right} AND {}", dialect.same_text(&left, &right)),
            _ => format!("{left} = {right}"),
        }
    };
    Selection { joined: Some(format!("{table} w")), condition: key.map(same).collect::<Vec<_>>().join(" AND ") }
}

pub async fn analyze(db: &mut dyn Connection, table: &str) -> Result<(), Fault> {
    let Some(statement) = db.dialect().analyze(table) else { return Ok(()) };
    db.execute(&statement).await.map(drop)
}
