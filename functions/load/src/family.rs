//! A table and its child tables in the database, which change only together.

use engine::{ID_COLUMN, PARENT_ID_COLUMN};

use crate::database::Connection;
use crate::fault::Fault;
use crate::ledger::{FileEntry, Ledger, has_rows};
use crate::rows::{Csvs, Extra};
use crate::summary::Note;
use crate::table::Table;
use crate::target::Target;

pub struct Family<'a> {
    /// Parents come before their children. The first table's ledger lists the sources.
    pub tables: Vec<Table<'a>>,
}

/// Some rows of the first table, as SQL in which that table is `t`.
pub struct Selection {
    /// Another table that the condition speaks of, with its alias.
    pub joined: Option<String>,
    pub condition: String,
}

impl Selection {
    /// What follows `FROM` in a query for these rows.
    pub fn sql(&self, table: &str) -> String {
        let joined = self.joined.as_ref().map(|joined| format!(", {joined}")).unwrap_or_default();
        format!("{table} t{joined} WHERE ({})", self.condition)
    }
}

impl<'a> Family<'a> {
    /// Begins a transaction, and waits until no other load has the family.
    pub async fn lock(db: &mut dyn Connection, targets: &[Target<'a>]) -> Result<Self, Fault> {
        db.begin(Ledger::new(db.dialect(), targets[0].name_in(db.dialect())).table_id).await?;
        let mut family = Self { tables: Vec::new() };
        for target in targets {
            let mut table = Table::open(db, *target).await?;
            if !table.is_empty && family.parent_of(&table).is_some_and(|parent| parent.is_empty) {
                // Its rows have lost their parents, and would be doubled when those are loaded again.
                table.allow_deleting(db).await?;
                db.execute(&format!("DELETE FROM {}", table.sql)).await?;
                table.is_empty = true;
            }
            family.tables.push(table);
        }
        if family.tables[1..].iter().any(|child| child.has_lost_rows) {
            family.root().ledger.expire_files(db).await?;
        }
        Ok(family)
    }

    pub fn root(&self) -> &Table<'a> {
        &self.tables[0]
    }

    fn parent_of(&self, child: &Table<'_>) -> Option<&Table<'a>> {
        let name = child.target.parent_name()?;
        self.tables.iter().find(|table| table.target.table.name == name)
    }

    /// Creates and alters every table first, since MySQL commits at each such statement.
    pub async fn prepare(&mut self, db: &mut dyn Connection, csvs: &[Csvs], looks_up_rows: bool) -> Result<(), Fault> {
        for (table, csvs) in self.tables.iter_mut().zip(csvs) {
            table.prepare(db, &csvs.column_names(), looks_up_rows).await?;
        }
        Ok(())
    }

    /// Deletes the selected rows' descendants, the deepest first. Counts them.
    pub async fn delete_children(&self, db: &mut dyn Connection, selections: &[Selection]) -> Result<u64, Fault> {
        let dialect = db.dialect();
        let [id, parent_id] = [ID_COLUMN, PARENT_ID_COLUMN].map(|name| dialect.quote(name));
        let mut deleted = 0;
        for child in self.tables[1..].iter().rev().filter(|child| !child.is_empty) {
            child.allow_deleting(db).await?;
            let (mut ancestors, mut links, mut below) = (Vec::new(), Vec::new(), "c".to_owned());
            for ancestor in std::iter::successors(self.parent_of(child), |table| self.parent_of(table)) {
                let is_root = ancestor.target.parent_name().is_none();
                let alias = if is_root { "t".to_owned() } else { format!("p{}", ancestors.len()) };
                ancestors.push(format!("{} {alias}", ancestor.sql));
                links.push(format!("{below}.{parent_id} = {alias}.{id}"));
                below = alias;
            }
            for Selection { joined, condition } in selections {
                let others = ancestors.iter().chain(joined).cloned().collect::<Vec<_>>().join(", ");
                let condition = format!("{} AND ({condition})", links.join(" AND "));
                deleted += db.execute(&dialect.delete_joined(&child.sql, "c", Some(&others), &condition)).await?;
            }
        }
        Ok(deleted)
    }

    /// Deletes the selected rows with their descendants. Counts them all.
    pub async fn delete(&self, db: &mut dyn Connection, selections: &[Selection]) -> Result<u64, Fault> {
        let root = self.root();
        if root.is_empty || selections.is_empty() {
            return Ok(0);
        }
        root.allow_deleting(db).await?;
        let mut deleted = self.delete_children(db, selections).await?;
        for Selection { joined, condition } in selections {
            deleted += db.execute(&db.dialect().delete_joined(&root.sql, "t", joined.as_deref(), condition)).await?;
        }
        Ok(deleted)
    }

    /// As [`Family::delete`], for rows that come back in a newer version, which would lack what others wrote in them.
    pub async fn delete_to_replace(&self, db: &mut dyn Connection, selections: &[Selection]) -> Result<u64, Fault> {
        let root = self.root();
        for name in root.foreign_columns().into_iter().filter(|_| !root.is_empty) {
            for selection in selections {
                let filled = format!("{} AND t.{} IS NOT NULL", selection.sql(&root.sql), db.dialect().quote(name));
                if has_rows(db, &filled).await? {
                    return Err(Fault::Setup(format!(
                        "replacing rows of {} would lose their values in the column {name:?}, which no load fills; \
                         it keeps them if load.key has a unique index and no column lies under [*]. Otherwise move \
                         them to a table of their own, or drop the column",
                        root.sql
                    )));
                }
            }
        }
        self.delete(db, selections).await
    }

    /// Empties every table and the ledger. Counts the rows.
    pub async fn delete_everything(&mut self, db: &mut dyn Connection) -> Result<u64, Fault> {
        let deleted = self.delete_to_replace(db, &[Selection { joined: None, condition: "1 = 1".into() }]).await?;
        self.root().ledger.forget(db).await?;
        self.tables[0].entry.baseline = Default::default();
        self.tables.iter_mut().for_each(|table| table.is_empty = true);
        Ok(deleted)
    }

    /// Adds the child tables' rows, once the first table has its own. Unless it took all records, the rows of those
    /// that it left out are left out here too. Counts the rows.
    pub async fn add_children(
        &self,
        db: &mut dyn Connection,
        csvs: impl Iterator<Item = Csvs>,
        has_all_records: bool,
    ) -> Result<u64, Fault> {
        let dialect = db.dialect();
        let [id, parent_id] = [ID_COLUMN, PARENT_ID_COLUMN].map(|name| dialect.quote(name));
        let mut added = 0;
        for (child, csvs) in self.tables[1..].iter().zip(csvs) {
            let (table, layout) = (&child.sql, child.layout());
            if has_all_records {
                added += csvs.send_all(db, table, layout, Extra::Nothing).await?.total();
                continue;
            }
            let staged = dialect.temporary("_silversmith_children", &layout.definitions(dialect), &[]);
            db.execute(&staged.create).await?;
            csvs.send_all(db, &staged.name, layout, Extra::Nothing).await?;
            let parent = &self.parent_of(child).expect("a child has a parent").sql;
            let [columns, values] = ["", "s."].map(|alias| layout.column_list(dialect, alias));
            // An outdated record may be in the table from an earlier load of its file, with its children.
            let insert = format!(
                "INSERT INTO {table} ({columns}) SELECT {values} FROM {} s \
                 WHERE EXISTS (SELECT 1 FROM {parent} p WHERE p.{id} = s.{parent_id}) \
                 AND NOT EXISTS (SELECT 1 FROM {table} c WHERE c.{parent_id} = s.{parent_id})",
                staged.name
            );
            added += db.execute(&insert).await?;
            db.execute(&staged.drop).await?;
        }
        Ok(added)
    }

    /// Brings the ledger up to date, and hands over what there is to say about the tables.
    pub async fn finish(&mut self, db: &mut dyn Connection) -> Result<Vec<Note>, Fault> {
        for (place, table) in self.tables.iter_mut().enumerate().filter(|(_, table)| table.existing.is_some()) {
            table.save_entry(db).await?;
            // A child's ledger has one nameless entry, by which the next load can tell that somebody emptied it.
            if place > 0
                && let has_rows = has_rows(db, &table.sql).await?
                && has_rows != table.ledger.lists_rows(db).await?
            {
                let entry = FileEntry { rows: has_rows.into(), ..FileEntry::default() };
                table.ledger.set_files(db, &[(String::new(), entry)]).await?;
            }
        }
        Ok(self.tables.iter_mut().flat_map(|table| std::mem::take(&mut table.notes)).collect())
    }
}
