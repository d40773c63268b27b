//! What a reading of a file shows about its automatic columns: which there are, and how empty they would be.

use super::{AutomaticColumns, ChunkRows, TableSet};
use crate::limits::Limits;

/// So many cells cost little, however empty they are.
const FREE_CELLS: u64 = 4 << 20;

/// How many records automatic columns were found for, and how many values those hold.
#[derive(Clone, Copy, Default)]
pub struct Density {
    pub rows: u64,
    pub values: u64,
}

impl Density {
    pub fn add(&mut self, other: Self) {
        (self.rows, self.values) = (self.rows + other.rows, self.values + other.values);
    }

    fn is_too_low(self, columns: &AutomaticColumns, limits: &Limits) -> bool {
        self.rows * columns.len() as u64 > FREE_CELLS.max(self.values.saturating_mul(limits.sparsity))
    }

    /// Fails if the table would be many times the size of its records, because nearly all its cells are empty.
    pub fn check(self, columns: &AutomaticColumns, limits: &Limits) -> Result<(), String> {
        if !self.is_too_low(columns, limits) {
            return Ok(());
        }
        Err(format!(
            "{} automatic columns would give more than {} cells for each value (limits.sparsity); {}",
            columns.len(),
            limits.sparsity,
            columns.advice()
        ))
    }
}

/// For each projector of a [`TableSet`], its columns if they have outgrown the set's, and their density.
pub struct Survey(pub(super) Vec<(Option<AutomaticColumns>, Density)>);

impl Survey {
    pub fn new(tables: &TableSet) -> Self {
        Self(vec![Default::default(); tables.projectors.len()])
    }

    /// Takes in the next chunk. Fails if there are too many columns now.
    pub fn add(&mut self, tables: &TableSet, rows: &ChunkRows) -> Result<(), String> {
        for (((wider, density), projector), state) in self.0.iter_mut().zip(&tables.projectors).zip(&rows.projectors) {
            density.add(state.density);
            if let (Some(found), Some(known)) = (&state.wider, &projector.automatic) {
                wider.get_or_insert_with(|| known.clone()).absorb(found, known.len(), &tables.limits)?;
            }
        }
        Ok(())
    }

    /// Whether a table that is being written lacks a column, so that its rows so far are of no use.
    pub fn outdates_rows(&self, tables: &TableSet) -> bool {
        self.0.iter().zip(&tables.projectors).any(|((wider, _), projector)| wider.is_some() && projector.is_written)
    }

    /// Whether [`Self::check_density`] would fail if the file ended here.
    pub fn looks_sparse(&self, tables: &TableSet) -> bool {
        self.automatic(tables).any(|(columns, density)| density.is_too_low(columns, &tables.limits))
    }

    pub fn check_density(&self, tables: &TableSet) -> Result<(), String> {
        self.automatic(tables).try_for_each(|(columns, density)| density.check(columns, &tables.limits))
    }

    /// That of the first projector.
    pub fn density(&self) -> Density {
        self.0.first().map_or_else(Density::default, |(_, density)| *density)
    }

    fn automatic<'a>(&'a self, tables: &'a TableSet) -> impl Iterator<Item = (&'a AutomaticColumns, Density)> {
        let all = self.0.iter().zip(&tables.projectors);
        all.filter_map(|((wider, density), projector)| {
            Some((wider.as_ref().or(projector.automatic.as_ref())?, *density))
        })
    }
}
