//! One table in the database, as a transaction sees it: its columns, and its entry in the ledger.

use crate::database::{Connection, Existing, TableName};
use crate::fault::Fault;
use crate::layout::{Layout, Method, Pairing, type_conflicts};
use crate::ledger::{FileEntry, Ledger, Stamp, TableEntry, has_rows};
use crate::names::FILE_COLUMN;
use crate::summary::Note;
use crate::target::Target;

pub struct Table<'a> {
    pub target: Target<'a>,
    name: TableName,
    /// The name as SQL.
    pub sql: String,
    pub ledger: Ledger,
    pub existing: Option<Existing>,
    /// As it was before this transaction added rows.
    pub is_empty: bool,
    /// The ledger says that it has rows, but somebody has emptied or dropped it.
    pub has_lost_rows: bool,
    pub entry: TableEntry,
    saved_entry: Option<TableEntry>,
    /// Set by [`Table::prepare`].
    layout: Option<Layout>,
    pub method: Method,
    pub notes: Vec<Note>,
}

impl<'a> Table<'a> {
    /// A table that was dropped or emptied starts afresh: otherwise its files would count as loaded for ever.
    pub async fn open(db: &mut dyn Connection, target: Target<'a>) -> Result<Self, Fault> {
        let dialect = db.dialect();
        let name = target.name_in(dialect);
        let (sql, ledger) = (dialect.qualify(&name), Ledger::new(dialect, name.clone()));
        let existing = db.describe(&name).await?;
        if let Some(why) = existing.as_ref().and_then(|existing| existing.unfit.as_ref()) {
            return Err(Fault::Setup(format!("{sql} {why}")));
        }
        let is_empty = existing.is_none() || !has_rows(db, &sql).await?;
        let saved_entry = ledger.table(db).await?;
        let has_lost_rows = is_empty && saved_entry.is_some() && ledger.lists_rows(db).await?;
        let mut table = Self {
            target,
            name,
            sql,
            ledger,
            existing,
            is_empty,
            has_lost_rows,
            entry: saved_entry.clone().unwrap_or_default(),
            saved_entry,
            layout: None,
            method: Method::DeleteAndInsert,
            notes: Vec::new(),
        };
        let is_identified_alike = table.entry.identified_by == target.identity();
        if table.is_known() && !is_identified_alike && !is_empty {
            return Err(identity_changed(&table.sql, &table.entry.identified_by, target));
        }
        if !is_identified_alike || table.existing.is_none() || has_lost_rows {
            table.start_afresh(db).await?;
        }
        if has_lost_rows {
            table.note(format!("{} was emptied or dropped, so its files are loaded again", table.sql));
        }
        for message in table.existing.iter().flat_map(|existing| type_conflicts(target, existing)).collect::<Vec<_>>() {
            table.note(message);
        }
        Ok(table)
    }

    async fn start_afresh(&mut self, db: &mut dyn Connection) -> Result<(), Fault> {
        self.ledger.forget(db).await?;
        let has_file_column = self.existing.as_ref().is_some_and(|table| table.column(FILE_COLUMN).is_some());
        let adds_lookup = self.existing.is_none() || (self.target.has_file_column() && !has_file_column);
        let earlier = std::mem::take(&mut self.entry);
        self.entry = TableEntry {
            identified_by: self.target.identity(),
            baseline: Stamp::default(),
            has_unlisted_files: has_file_column && !self.is_empty,
            may_index: adds_lookup || earlier.may_index,
            claims: if self.existing.is_some() { earlier.claims } else { Default::default() },
        };
        if self.entry.has_unlisted_files && self.target.has_file_column() {
            self.adopt_files(db).await?;
        }
        // An entry without its table would only stand in the way of a table that somebody else creates.
        if self.existing.is_some() { self.save_entry(db).await } else { Ok(()) }
    }

    /// Lists the files that the rows name, as after a table was renamed in the database, so that they can be replaced.
    async fn adopt_files(&self, db: &mut dyn Connection) -> Result<(), Fault> {
        let column = db.dialect().quote(FILE_COLUMN);
        let files = db.query(&format!("SELECT DISTINCT {column} FROM {} WHERE {column} <> ''", self.sql)).await?;
        let entries: Vec<_> =
            files.iter().map(|row| (row.text(0).to_owned(), FileEntry { rows: 1, ..FileEntry::default() })).collect();
        self.ledger.set_files(db, &entries).await
    }

    /// Whether a load has filled this table before.
    pub fn is_known(&self) -> bool {
        self.saved_entry.is_some()
    }

    pub fn note(&mut self, message: String) {
        self.notes.push(Note { table: self.target.table.name.clone(), message });
    }

    pub async fn save_entry(&mut self, db: &mut dyn Connection) -> Result<(), Fault> {
        if self.saved_entry.as_ref() != Some(&self.entry) {
            self.ledger.set_table(db, &self.entry).await?;
            self.saved_entry = Some(self.entry.clone());
        }
        Ok(())
    }

    /// Runs all DDL, before any row is touched. The index on the key or the file waits until rows are first looked
    /// up, since building it in one go is quicker than keeping it up during a first load.
    pub async fn prepare(
        &mut self,
        db: &mut dyn Connection,
        header: &[String],
        looks_up_rows: bool,
    ) -> Result<(), Fault> {
        let existing = self.existing.take();
        let pairing = Pairing::new(self.target, db.dialect(), header, existing.as_ref(), &self.entry.claims)?;
        let mut statements = pairing.additions(existing.as_ref())?;
        if self.entry.may_index {
            statements.extend(pairing.missing_indexes(existing.as_ref(), looks_up_rows && !self.is_empty));
        }
        self.save_entry(db).await?;
        for statement in &statements {
            db.execute(statement).await?;
        }
        let before = existing.as_ref().map(|existing| existing.columns.len());
        let existing = match existing {
            Some(unchanged) if statements.is_empty() => unchanged,
            _ => db.describe(&self.name).await?.unwrap_or_default(),
        };
        if let Some(added @ [_, ..]) = before.and_then(|before| existing.columns.get(before..)) {
            let names: Vec<_> = added.iter().map(|column| format!("{:?}", column.name)).collect();
            let plural = if names.len() == 1 { "" } else { "s" };
            self.note(format!("added the column{plural} {} to {}", names.join(", "), self.sql));
        }
        self.layout = Some(pairing.layout(&existing)?);
        self.method = pairing.method(&existing);
        // After the DDL, so that MySQL commits no claim of a file that it then refuses.
        self.entry.claims.extend(pairing.claims());
        self.existing = Some(existing);
        Ok(())
    }

    pub fn layout(&self) -> &Layout {
        self.layout.as_ref().expect("the table was prepared")
    }

    pub fn has_triggers(&self) -> bool {
        self.existing.as_ref().is_some_and(|existing| existing.has_triggers)
    }

    /// Fails unless rows can be deleted without harm to other tables.
    pub async fn allow_deleting(&self, db: &mut dyn Connection) -> Result<(), Fault> {
        let Some(existing) = &self.existing else { return Ok(()) };
        if let Some(hazard) = db.delete_hazard(&self.name, existing).await? {
            return Err(hazard.fault(&self.sql));
        }
        self.allow_changing(db).await
    }

    pub async fn allow_changing(&self, db: &mut dyn Connection) -> Result<(), Fault> {
        match self.existing.as_ref().and_then(|existing| existing.before_changing_rows.as_ref()) {
            Some(statement) if self.entry.may_index => db.execute(statement).await.map(drop),
            _ => Ok(()),
        }
    }

    /// The columns that no load has ever filled and that have no default: any value in them is somebody else's.
    pub fn foreign_columns(&self) -> Vec<&str> {
        // Without the ledger's history, nothing tells which columns earlier loads filled.
        let columns = self.existing.iter().filter(|_| !self.entry.has_unlisted_files).flat_map(|table| &table.columns);
        let is_ours = |name: &String| name == FILE_COLUMN || self.entry.claims.values().any(|claimed| claimed == name);
        let foreign = columns.filter(|column| !(column.has_default || column.generated || is_ours(&column.name)));
        foreign.map(|column| column.name.as_str()).collect()
    }
}

pub fn identity_changed(table: &str, identified_by: &str, target: Target) -> Fault {
    let now = target.identity();
    Fault::Setup(format!(
        "{table} was loaded with {identified_by}, and under {now} its rows could be doubled or lost; \
         restore the former setting, or empty the table to load it afresh"
    ))
}
