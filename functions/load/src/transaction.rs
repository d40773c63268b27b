//! One file, in one transaction, under its table's lock.
//!
//! The CSV is looked up only once the lock is held. An event therefore says no more than "look at this key": however
//! late or often it comes, what is read is at least as new as whatever was loaded from that key before.

use pipeline::Provenance;
use pipeline::store::{Object, Store};

use crate::database::{Connection, Existing};
use crate::fault::Fault;
use crate::layout::{Layout, Method, Pairing};
use crate::ledger::{FileEntry, Ledger, TableEntry, has_rows};
use crate::names::FILE_COLUMN;
use crate::replace::Replacement;
use crate::rows::{Csv, Extra, Sent};
use crate::target::Target;
use crate::value::{Kind, Text};

/// How records may enter an empty table that has a key.
#[derive(Clone, Copy, PartialEq)]
pub enum FirstFile {
    /// At the speed of a plain bulk load, in the hope that no key repeats.
    Direct,
    Staged,
}

pub enum Ending {
    Loaded {
        rows: u64,
    },
    Unchanged,
    /// Nothing was committed: close the connection, and try again with [`FirstFile::Staged`].
    NeedsStaging,
}

/// A transaction that holds its table's lock.
pub struct Transaction<'a> {
    db: &'a mut dyn Connection,
    target: Target<'a>,
    ledger: Ledger,
    table: String,
}

/// The table and its entry in the ledger, brought into agreement.
struct State {
    existing: Option<Existing>,
    is_empty: bool,
    entry: TableEntry,
    saved_entry: Option<TableEntry>,
}

impl<'a> Transaction<'a> {
    pub async fn begin(db: &'a mut dyn Connection, target: Target<'a>) -> Result<Self, Fault> {
        let name = target.name_in(db.dialect());
        let table = db.dialect().qualify(&name);
        let ledger = Ledger::new(db.dialect(), name);
        db.begin(ledger.table_id).await?;
        Ok(Self { db, target, ledger, table })
    }

    pub async fn commit(self) -> Result<(), Fault> {
        self.db.commit().await
    }

    pub async fn load(
        mut self,
        store: &dyn Store,
        object: &Object,
        provenance: &Provenance,
        first_file: FirstFile,
    ) -> Result<Ending, Fault> {
        let mut state = self.state().await?;
        let earlier = self.ledger.file(self.db, &object.key).await?;
        // Equal bytes have equal versions on S3, yet a new upload of them is newer than what came in between.
        let version = format!("{} {}", object.version, provenance.uploaded);
        if earlier.as_ref().is_some_and(|earlier| earlier.version == version) {
            return self.commit().await.map(|()| Ending::Unchanged);
        }
        // Stamps sort by upload time, then by key. A file's stamp never falls, so it always beats its own past.
        let stamp = format!("{:.9} {}", provenance.uploaded, provenance.key);
        let stamp = earlier.iter().map(|earlier| earlier.stamp.clone()).fold(stamp, String::max);
        let earlier_rows = earlier.map_or(0, |earlier| earlier.rows);

        if provenance.form.as_ref().is_some_and(|form| *form != self.target.table.form()) {
            return Err(Fault::refused(
                "the CSV was written before the table's `load` or CSV options were set as they are now, so its cells \
                 would be misread; `silversmith replay --from silver` writes it again",
            ));
        }
        let csv = Csv::open(self.target, store, object).await?;
        let is_keyed = self.target.is_keyed();
        let replaces = !state.is_empty && (is_keyed || earlier_rows > 0 || state.entry.has_unlisted_files);
        let (existing, layout, method) = self.prepare_table(&mut state, &csv.header, replaces).await?;

        let sent = if !is_keyed {
            self.replace_file(csv, &object.key, &existing, &layout, replaces).await?
        } else if state.is_empty && first_file == FirstFile::Direct {
            self.ledger.set_table(self.db, &TableEntry { baseline: stamp.clone(), ..state.entry }).await?;
            csv.send(self.db, &self.table, &layout, Extra::Nothing).await?
        } else {
            let (table, ledger, baseline) = (&self.table, &self.ledger, &state.entry.baseline);
            let is_undated = self.target.table.merge.is_some() && layout.version.is_none();
            let replacement =
                Replacement { table, layout: &layout, ledger, method, stamp: &stamp, baseline, is_undated };
            Sent::Rows(replacement.run(self.db, csv).await?)
        };
        let Sent::Rows(rows) = sent else { return Ok(Ending::NeedsStaging) };

        // Under a key, what a file loaded before stays unless it is replaced.
        let listed = if is_keyed { rows.max(earlier_rows) } else { rows };
        self.ledger.set_file(self.db, &object.key, &FileEntry { version, stamp, rows: listed }).await?;
        self.commit().await.map(|()| Ending::Loaded { rows })
    }

    /// A table that was dropped or emptied starts afresh: otherwise its files would count as loaded for ever.
    async fn state(&mut self) -> Result<State, Fault> {
        let existing = self.db.describe(&self.target.name_in(self.db.dialect())).await?;
        let is_empty = existing.is_none() || !has_rows(self.db, &self.table).await?;
        let saved_entry = self.ledger.table(self.db).await?;
        let identified_by = self.target.identity();
        let is_valid = match &saved_entry {
            None => false,
            Some(saved) if saved.identified_by != identified_by && !is_empty => {
                return Err(identity_changed(&self.table, &saved.identified_by));
            }
            Some(saved) if saved.identified_by != identified_by => false,
            Some(_) => existing.is_some() && !(is_empty && self.ledger.lists_rows(self.db).await?),
        };
        let entry = match saved_entry.clone() {
            Some(saved) if is_valid => saved,
            saved => {
                self.ledger.forget(self.db).await?;
                let has_file_column = existing.as_ref().is_some_and(|table| table.column(FILE_COLUMN).is_some());
                let adds_lookup = existing.is_none() || !(self.target.is_keyed() || has_file_column);
                TableEntry {
                    identified_by,
                    baseline: String::new(),
                    has_unlisted_files: has_file_column && !is_empty,
                    may_index: adds_lookup || saved.as_ref().is_some_and(|saved| saved.may_index),
                    claims: saved.filter(|_| existing.is_some()).map(|saved| saved.claims).unwrap_or_default(),
                }
            }
        };
        Ok(State { existing, is_empty, entry, saved_entry })
    }

    /// Runs all DDL, before any row is touched. The index waits until rows are first looked up, since building it in
    /// one go is quicker than keeping it up during a first load.
    async fn prepare_table(
        &mut self,
        state: &mut State,
        header: &[String],
        looks_up_rows: bool,
    ) -> Result<(Existing, Layout, Method), Fault> {
        let dialect = self.db.dialect();
        let existing = state.existing.take();
        let pairing = Pairing::new(self.target, dialect, header, existing.as_ref(), &state.entry.claims)?;
        let mut statements = pairing.additions(existing.as_ref())?;
        if looks_up_rows && state.entry.may_index && existing.as_ref().is_some_and(|table| !pairing.is_indexed(table)) {
            statements.extend(pairing.index(existing.as_ref()));
        }
        if state.saved_entry.as_ref() != Some(&state.entry) {
            self.ledger.set_table(self.db, &state.entry).await?;
        }
        for statement in &statements {
            self.db.execute(statement).await?;
        }
        let existing = match existing {
            Some(unchanged) if statements.is_empty() => unchanged,
            _ => self.db.describe(&self.target.name_in(dialect)).await?.unwrap_or_default(),
        };
        let layout = pairing.layout(header, &existing)?;
        // After the DDL, so that MySQL commits no claim of a file that it then refuses.
        if let Some(claims) = pairing.claims().filter(|claims| *claims != state.entry.claims) {
            state.entry.claims = claims;
            self.ledger.set_table(self.db, &state.entry).await?;
        }
        let method = if looks_up_rows { pairing.method(&existing)? } else { Method::DeleteAndInsert };
        Ok((existing, layout, method))
    }

    async fn replace_file(
        &mut self,
        csv: Csv,
        key: &str,
        existing: &Existing,
        layout: &Layout,
        has_rows_to_replace: bool,
    ) -> Result<Sent, Fault> {
        let dialect = self.db.dialect();
        let unfit = |why: String| Fault::refused(format!("column {FILE_COLUMN:?}: the CSV's key {why}"));
        let column = (existing.column(FILE_COLUMN))
            .filter(|column| matches!(column.kind, Kind::Text(Text { padded: false, .. })))
            .ok_or_else(|| Fault::Setup(format!("{FILE_COLUMN} of {} must be text of varying length", self.table)))?;
        column.kind.fit(key, &mut String::new()).map_err(unfit)?;
        if has_rows_to_replace {
            let (column, key) = (dialect.quote(FILE_COLUMN), dialect.literal(key));
            let exactly = dialect.same_text(&column, &key);
            self.db.execute(&format!("DELETE FROM {} WHERE {column} = {key} AND {exactly}", self.table)).await?;
        }
        csv.send(self.db, &self.table, layout, Extra::File(key.to_owned())).await
    }
}

pub fn identity_changed(table: &str, identified_by: &str) -> Fault {
    Fault::Setup(format!(
        "{table} was loaded with {identified_by}, and under another setting its rows could be doubled or lost; \
         restore that setting, or empty the table to load it afresh"
    ))
}
