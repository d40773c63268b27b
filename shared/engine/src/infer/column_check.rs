//! Finds the named columns that no record fills, and what their paths were probably meant to be.

use super::Shapes;
use crate::path::Path;
use crate::table::{Column, ColumnSource, Table, Unfilled};

/// Tests tables' named columns against the records of any number of files.
#[derive(Debug)]
pub struct ColumnCheck<'a> {
    tables: Vec<&'a Table>,
    unfilled: Unfilled,
    shapes: Shapes,
}

/// A column whose path has led to nothing.
#[derive(Clone, Debug)]
pub struct EmptyColumn<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its path.
    pub path: &'a Path,
    /// A path that the records do have, and that differs only by typing mistakes.
    pub likely_meant: Option<Path>,
}

impl<'a> ColumnCheck<'a> {
    /// Tables with automatic columns have nothing to test, and are left out.
    pub fn new(tables: impl IntoIterator<Item = &'a Table>) -> Self {
        let tables = tables.into_iter().filter(|table| table.columns.is_some()).collect();
        Self { tables, unfilled: Unfilled::default(), shapes: Shapes::default() }
    }

    /// The tables that each file's job must have, in this order.
    pub fn tables(&self) -> &[&'a Table] {
        &self.tables
    }

    /// Takes in `unfilled` and `shapes` of a file that was accepted under [`Observe::Fields`](super::Observe::Fields).
    pub fn add(&mut self, unfilled: &[Vec<String>], shapes: Shapes) {
        if shapes.count() > 0 {
            self.tables.iter().zip(unfilled).for_each(|(table, columns)| self.unfilled.add(&table.name, columns));
            self.shapes.absorb(&shapes);
        }
    }

    /// How many records have been taken in.
    pub fn records(&self) -> u64 {
        self.shapes.count()
    }

    /// Whether more files could change nothing, since every column has been filled.
    pub fn is_complete(&self) -> bool {
        self.tables.is_empty() || self.records() > 0 && self.unfilled.iter().next().is_none()
    }

    /// The columns of one of the tables that no record has filled so far.
    pub fn empty_columns(&self, table: &'a Table) -> Vec<EmptyColumn<'a>> {
        let names = self.unfilled.iter().find(|(name, _)| *name == table.name).map_or(&[][..], |(_, names)| names);
        let describe = |Column { name, source, .. }: &'a Column| match source {
            ColumnSource::Path(path) => {
                Some(EmptyColumn { name, path, likely_meant: self.shapes.records.likely_meant(path) })
            }
            ColumnSource::Envelope(path) => Some(EmptyColumn { name, path, likely_meant: None }),
            _ => None,
        };
        table.columns.iter().flatten().filter(|column| names.contains(&column.name)).filter_map(describe).collect()
    }
}
