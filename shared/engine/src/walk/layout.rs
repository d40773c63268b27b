//! What a walk needs to know about the way to the records, worked out once for a file.

use super::reading::{Names, Reading};
use super::records::Records;
use crate::error::SetupError;
use crate::path::{Path, Step};

/// Depths count the open containers. The container at depth `n` is entered by the `n`th step, counted from 1.
pub struct Layout<'r> {
    pub reading: &'r Reading,
    /// Why no file that is read this way can give what is asked for.
    pub problem: Option<String>,
    pub(super) steps: &'r [Step],
    /// The depth of the container that the last wildcard goes through. Its children are the items.
    pub(super) item_depth: usize,
    /// The job's envelope paths in their order, and then those that the walk needs for itself.
    pub(super) wanted: Vec<Wanted>,
    /// Which of `wanted` is `$~`, for the records of an array that lies below the last wildcard.
    pub(super) wanted_key: Option<usize>,
    pub(super) wanted_names: Option<usize>,
    pub(super) has_header: bool,
    /// Whether any of the paths that were asked for goes through the last wildcard.
    pub(super) has_values_in_items: bool,
    /// Whether records are told their index. The cursor then counts them, so no chunk's start can be guessed.
    pub counts_records: bool,
}

/// A value outside the records that they need.
pub(super) struct Wanted {
    pub path: Path,
    /// How many steps it shares with the way to the records.
    pub fork: usize,
    /// How many steps lead through its last shared wildcard. It has a new value for each child of that wildcard.
    pub scope: usize,
}

impl Wanted {
    fn new(path: &Path, records: &[Step]) -> Self {
        let fork = path.steps().iter().zip(records).take_while(|(own, shared)| own == shared).count();
        Self { path: path.clone(), fork, scope: through_last_wildcard(&records[..fork]) }
    }

    /// The step by which it leaves the way to the records.
    pub fn turn(&self) -> Option<&Step> {
        self.path.steps().get(self.fork)
    }
}

fn through_last_wildcard(steps: &[Step]) -> usize {
    steps.iter().rposition(Step::is_wildcard).map_or(0, |at| at + 1)
}

impl<'r> Layout<'r> {
    /// `uses_key` says whether anything asks for `$~`.
    pub fn new(reading: &'r Reading, envelope: &[&Path], uses_key: bool) -> Self {
        let (records, steps) = (&reading.records, reading.records.steps());
        let mut problem = envelope.iter().find_map(|path| records.check_envelope_path(path).err()).map(String::from);
        if *records == Records::Lines && (uses_key || !envelope.is_empty()) {
            let cause = "this silver holds one record a line, without the envelope or the keys that a table asks for; \
                run the upload again";
            problem = Some(cause.to_owned());
        }
        let item_depth = through_last_wildcard(steps);
        let mut wanted: Vec<_> = envelope.iter().map(|path| Wanted::new(path, steps)).collect();
        let want = |wanted: &mut Vec<Wanted>, path: &Path| {
            wanted.push(Wanted::new(path, steps));
            wanted.len() - 1
        };
        // Silver with one record a line has the names in its records already.
        let names = reading.names.as_ref().filter(|_| *records != Records::Lines);
        let wanted_names = match names {
            Some(Names::At(path)) => {
                problem = problem.or(records.check_names_path(path).err().map(String::from));
                Some(want(&mut wanted, path))
            }
            _ => None,
        };
        let has_values_in_items = wanted.iter().any(|wanted| wanted.fork >= item_depth);
        let wanted_key = (item_depth < steps.len() && (uses_key || records.is_keyed()))
            .then(|| want(&mut wanted, &records.key_path()));
        let (has_header, counts_records) = (names == Some(&Names::First), uses_key && !records.is_keyed());
        Self {
            problem,
            reading,
            steps,
            item_depth,
            wanted,
            wanted_key,
            wanted_names,
            has_header,
            has_values_in_items,
            counts_records,
        }
    }

    /// Whether a value that records need could come after them.
    pub fn may_look_ahead(&self) -> bool {
        self.problem.is_none() && self.wanted.iter().any(|wanted| wanted.turn() != Some(&Step::Key))
    }

    /// The step that chooses among the children of the container at `depth`. An array at the path's end holds records.
    #[inline(always)]
    pub(super) fn step_in(&self, depth: usize) -> &'r Step {
        const EACH: &Step = &Step::Each;
        self.steps.get(depth - 1).unwrap_or(EACH)
    }

    /// The steps from an item to its record.
    #[inline(always)]
    pub(super) fn tail(&self) -> &'r [Step] {
        &self.steps[self.item_depth..]
    }
}

impl Records {
    /// The path from a document's root to what `$~` is for its records.
    pub fn key_path(&self) -> Path {
        Path::new([&self.steps()[..through_last_wildcard(self.steps())], &[Step::Key]].concat())
    }

    /// Checks that a path from a document's root leads to one value beside these records, which a stream can find.
    pub fn check_envelope_path(&self, path: &Path) -> Result<(), SetupError> {
        self.check_names_path(path)?;
        if path.steps()[Wanted::new(path, self.steps()).fork..].iter().any(Step::is_wildcard) {
            return Err(SetupError::Setting(format!(
                "the envelope path {path} has a wildcard that {self} does not have, so it has many values"
            )));
        }
        Ok(())
    }

    /// As [`Self::check_envelope_path`], but the path may have many values.
    pub fn check_names_path(&self, path: &Path) -> Result<(), SetupError> {
        let Self::At(records) = self else {
            return Err(SetupError::Setting(format!(
                "{path} would lie in an envelope, so `records` must say where in it the records are"
            )));
        };
        let wanted = Wanted::new(path, records.steps());
        let cause = match (wanted.turn(), records.steps().get(wanted.fork)) {
            (Some(Step::Key), _) if wanted.scope == wanted.fork && wanted.fork > 0 => return Ok(()),
            (Some(Step::Name(_) | Step::Index(0..)), Some(Step::Name(_) | Step::Index(_))) => return Ok(()),
            (Some(_), Some(Step::Name(_) | Step::Index(_))) => {
                "must leave the way to the records by a name or an index"
            }
            _ => "leads to the records or into them",
        };
        Err(SetupError::Setting(format!("the envelope path {path} {cause}, which are at {records}")))
    }
}
