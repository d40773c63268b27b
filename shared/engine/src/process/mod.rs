//! One streaming pass over a file: decode, parse and repair, validate, and write silver and every table.
//!
//! The file is cut into chunks at guessed record boundaries. Workers take them on all cores, each from a guessed
//! [`Cursor`](crate::walk::Cursor), and the sequencer confirms each guess against the end of the chunk before, or
//! does the chunk again. So a guess can cost time, and never changes a result.
//!
//! The first chunk decides whether silver needs rewriting, and which automatic columns there are. If a later one
//! proves that wrong, the file is read again.

mod boundary;
mod builder;
mod chunk;
mod excerpt;
mod locate;
mod merger;
mod ordered;
mod outputs;
mod pass;
mod sequencer;
mod sinks;
mod tally;
mod worker;

use std::io::{self, Read, Write};
use std::num::NonZero;
use std::sync::LazyLock;

pub use excerpt::{Excerpt, excerpt};
pub use locate::locate_records;
pub use merger::Merger;
pub use sinks::{Discard, InFolder, InMemory};

use crate::decode::{Decoder, Encodings, FileEncoding};
use crate::infer::{Observe, Shapes};
use crate::parse::Value;
use crate::report::{Position, Report};
use crate::stats::{Repair, Stats};
use crate::table::{Captures, Table};
use crate::validate::Schema;
use crate::walk::{Reading, Reject, SilverForm};
use outputs::Outputs;
use pass::{End, Plan};

/// Each decision about a file (lines, late envelope values, silver, automatic columns) is revised once at most, and
/// the first resets the others.
const MOST_PASSES: usize = 6;

/// A file that can be read from its start, again if need be.
pub trait Source: Sync {
    /// A reader from the file's first byte. Every call must give the same bytes.
    fn open(&self) -> io::Result<Box<dyn Read + Send + '_>>;
}

impl Source for [u8] {
    fn open(&self) -> io::Result<Box<dyn Read + Send + '_>> {
        Ok(Box::new(self))
    }
}

impl Source for std::path::Path {
    fn open(&self) -> io::Result<Box<dyn Read + Send + '_>> {
        Ok(Box::new(std::fs::File::open(self)?))
    }
}

/// Which of a job's outputs a writer is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Output {
    /// The accepted records as strict JSON.
    Silver,
    /// The table at this place in [`Job::tables`].
    Table(usize),
}

/// Makes the outputs. A writer that is dropped must leave nothing behind, and its output may be created again.
pub trait Sinks {
    /// Takes one output, in large pieces, so it needs no buffer.
    type Writer: Write + Send;

    /// A new, empty writer. Those of an accepted file come back in [`Accepted`], and all others are dropped.
    fn create(&self, output: Output) -> io::Result<Self::Writer>;
}

/// Affects speed and memory, never a result.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// About how much text a thread takes at a time.
    pub chunk_bytes: usize,
    /// With none, one for each core.
    pub threads: Option<NonZero<usize>>,
}

impl Default for Tuning {
    fn default() -> Self {
        // A chunk, its tape and its outputs stay in a core's own cache.
        Self { chunk_bytes: 256 << 10, threads: None }
    }
}

impl Tuning {
    fn thread_count(&self) -> usize {
        // Reading and writing are serial, so more workers than this would only wait.
        const MOST: usize = 16;
        static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
        self.threads.map_or_else(|| CORES.min(MOST), NonZero::get)
    }
}

/// What to make of a file. Start from [`Job::new`], and end with [`Job::run`]; one job can run on many files.
pub struct Job<'a> {
    /// How the file is read.
    pub reading: &'a Reading,
    /// What each record must meet.
    pub schema: Option<&'a Schema>,
    /// The form in which the accepted records are written as strict JSON, if they are.
    pub silver: Option<SilverForm>,
    /// The tables that are written.
    pub tables: Vec<&'a Table>,
    /// Tables that are written later, from silver. A record that one of them could not take is rejected now.
    pub deferred_tables: Vec<&'a Table>,
    /// The file's key, and the values taken from it.
    pub captures: &'a Captures,
    /// What is learnt about the accepted records.
    pub observe: Observe<'a>,
    /// How the work is shared among threads.
    pub tuning: Tuning,
}

/// The verdict on a file. `W` is the writer of the job's [`Sinks`].
#[expect(clippy::large_enum_variant, reason = "one for each file, and it is taken apart at once")]
pub enum Outcome<W> {
    /// The outputs are complete.
    Accepted(Accepted<W>),
    /// Nothing was written, and trying again would not change that.
    Rejected(Report),
}

impl<W> Outcome<W> {
    /// For a caller to whom a rejection is an error like any other.
    pub fn into_result(self) -> Result<Accepted<W>, Report> {
        match self {
            Self::Accepted(accepted) => Ok(accepted),
            Self::Rejected(report) => Err(report),
        }
    }
}

/// The outputs of an accepted file, and what was counted on the way.
pub struct Accepted<W> {
    /// The strict JSON, if the job asked for it.
    pub silver: Option<Silver<W>>,
    /// A writer for each of the job's tables, in their order.
    pub tables: Vec<W>,
    /// What was read, repaired and written.
    pub stats: Stats,
    /// What [`Job::observe`] asked to learn of the accepted records.
    pub shapes: Shapes,
    /// With [`Reject::Record`], the records that did not go on.
    pub set_aside: Option<Report>,
    /// For each table, the named columns that no record had.
    pub unfilled: Vec<Vec<String>>,
}

/// A file's accepted records as strict JSON in UTF-8.
pub enum Silver<W> {
    /// The input is already what silver would be, so its store can copy it.
    SameAsInput,
    /// The input had to be repaired, transcoded or rearranged.
    Written(W),
}

fn process<S: Sinks>(job: &Job, source: &(impl Source + ?Sized), sinks: &S) -> io::Result<Outcome<S::Writer>> {
    let mut plan = Plan::new(job);
    for _ in 0..MOST_PASSES {
        match pass::run(&mut plan, source, |plan| Outputs::create(plan, sinks).map(Some), None)? {
            End::Again => {}
            End::Rejected(report) => return Ok(Outcome::Rejected(report)),
            End::Read(outputs, mut tally) => {
                let (silver, tables) =
                    outputs.expect("a pass that loses its outputs asks for another").finish(&plan, &mut tally.stats)?;
                let silver = job.silver.map(|_| silver.map_or(Silver::SameAsInput, Silver::Written));
                let unfilled =
                    job.tables.iter().zip(&tally.filled).map(|(table, filled)| table.unfilled(filled)).collect();
                return Ok(Outcome::Accepted(Accepted {
                    silver,
                    tables,
                    stats: tally.stats,
                    shapes: std::mem::take(&mut tally.shapes),
                    unfilled,
                    set_aside: tally.into_report(),
                }));
            }
        }
    }
    Err(changed_meanwhile())
}

/// Shows `visit` each record in order, on this thread. Whatever `reject` says, a syntax error rejects the file.
pub fn for_each_record(
    reading: &Reading,
    source: &(impl Source + ?Sized),
    mut visit: impl FnMut(Value<'_>),
) -> io::Result<Result<Stats, Report>> {
    let (reading, captures) = (Reading { reject: Reject::File, ..reading.clone() }, Captures::default());
    let job = Job::new().reading(&reading).captures(&captures);
    let end = pass::run_once::<io::Sink>(&mut Plan::new(&job), source, None, Some(&mut visit))?;
    Ok(end.map(|tally| tally.stats))
}

/// The first `most` repairs that reading the file takes, in order. A file that cannot be read has none.
pub fn locate_repairs(
    reading: &Reading,
    source: &(impl Source + ?Sized),
    most: usize,
) -> io::Result<Vec<(Repair, Position)>> {
    let captures = Captures::default();
    let job = Job::new().reading(reading).captures(&captures);
    let mut plan = Plan::new(&job);
    for _ in 0..MOST_PASSES {
        plan.most_located_repairs = most;
        match pass::run::<io::Sink>(&mut plan, source, |_| Ok(None), None)? {
            End::Again => {}
            End::Rejected(_) => return Ok(Vec::new()),
            End::Read(_, tally) => return Ok(tally.located_repairs),
        }
    }
    Err(changed_meanwhile())
}

/// The encoding in which `reading` reads this file.
fn file_encoding(reading: &Reading, source: &(impl Source + ?Sized)) -> io::Result<FileEncoding> {
    let choose = |encodings: &Encodings| encodings.choose(|| source.open(), &reading.limits);
    reading.encoding.as_ref().map_or(Ok(FileEncoding::Undeclared), choose)
}

/// The file's text, from its start.
fn open_text<'s>(reading: &Reading, source: &'s (impl Source + ?Sized)) -> io::Result<Decoder<'s>> {
    let encoding = file_encoding(reading, source)?;
    Decoder::open(source.open()?, encoding, &reading.limits)
}

fn changed_meanwhile() -> io::Error {
    io::Error::other("the file changed while it was being read")
}
