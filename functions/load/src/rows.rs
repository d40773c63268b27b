//! From CSVs to a table. One thread reads, checks and encodes, while the server stores the batch before.

use std::collections::HashSet;
use std::io::{Cursor, Read};

use engine::RECORD_COLUMN;
use merge::Part;
use pipeline::store::Input;
use tokio::sync::mpsc::{self, Sender};
use tokio::task::spawn_blocking;

use crate::csv::{Reader, Row};
use crate::database::{Batch, Connection, Encoding};
use crate::fault::Fault;
use crate::layout::{Field, Layout};
use crate::names::{FILE_COLUMN, digest};
use crate::source::Source;
use crate::target::Target;
use crate::value::Kind;

const BATCH_BYTES: usize = 512 << 10;

/// A PostgreSQL index takes entries of about 2,700 bytes.
const MAX_KEY_BYTES: usize = 2000;

/// At 8 bytes each. A first file with more records is staged.
const MAX_REMEMBERED_KEYS: usize = 3_000_000;

/// At 24 bytes each. A first batch with more records is staged.
const MAX_LISTED_KEYS: usize = 500_000;

/// What [`Extra::Identity`] adds to a row: its key's digest, its record's number, and its upload's rank.
pub const IDENTITY_COLUMNS: [&str; 4] =
    ["_silversmith_digest_1", "_silversmith_digest_2", "_silversmith_record", "_silversmith_upload"];

/// One table's CSVs whose headers have been read. They travel to the server as one stream of rows.
pub struct Csvs {
    files: Vec<Csv>,
    format: Format,
    /// Its reports go under the key of the parent's CSV, so their messages name the child's.
    is_child: bool,
}

struct Csv {
    input: Input,
    header: Vec<String>,
    parts: Vec<Part>,
}

struct Format {
    dialect: engine::Dialect,
    /// The columns of a CSV that has no header.
    columns: Vec<String>,
}

/// What goes with the CSV's own cells.
pub enum Extra {
    Nothing,
    /// The CSV's key, for [`FILE_COLUMN`].
    File,
    /// Nothing, but the rows are sent only as long as no record's key occurs twice.
    DistinctKeys,
    /// The same, and [`Sent::keys`] is filled. For each CSV, the uploads that its rows come from.
    ListedKeys(Vec<Vec<Run>>),
    /// [`IDENTITY_COLUMNS`]. For each CSV, the uploads that its rows come from.
    Identity(Vec<Vec<Run>>),
}

/// Rows that follow each other in a CSV, and come from one upload.
pub struct Run {
    pub rank: i64,
    pub rows: u64,
}

#[derive(Default)]
pub struct Sent {
    /// For each CSV.
    pub rows: Vec<u64>,
    /// Only counted under a key.
    pub records: u64,
    /// Each key's digest with its upload's rank, under [`Extra::ListedKeys`].
    pub keys: Vec<([i64; 2], i64)>,
}

impl Sent {
    pub fn total(&self) -> u64 {
        self.rows.iter().sum()
    }
}

impl Format {
    /// The header, and a reader at the first row. It blocks.
    fn open(&self, input: &Input) -> Result<(Vec<String>, Reader), Fault> {
        let bytes: Box<dyn Read + Send> = match input.bytes() {
            Some(bytes) => Box::new(Cursor::new(bytes.clone())),
            None => input.store().open(&input.object).map_err(Fault::storage)?,
        };
        let mut reader = Reader::new(bytes, input.object.size, self.dialect.delimiter, &self.dialect.null);
        reader.skip_bom()?;
        if !self.dialect.header {
            return Ok((self.columns.clone(), reader));
        }
        let row = reader.next_row()?.filter(|row| !row.is_blank());
        let header = row.iter().flat_map(|row| (0..row.width()).map(|index| row.text(index).into())).collect();
        Ok((header, reader))
    }
}

impl Csvs {
    /// The CSVs of the table at this place in the sources' family.
    pub async fn open(target: Target<'_>, sources: &[&Source], place: usize) -> Result<Self, Fault> {
        let form = target.table.form();
        if sources.iter().any(|source| source.provenance.form.as_ref().is_some_and(|written| *written != form)) {
            return Err(Fault::refused(
                "the CSV was written before the table's `load` or CSV options were set as they are now, so its cells \
                 would be misread; `silversmith replay --from silver` writes it again",
            ));
        }
        let file = |source: &&Source| (source.csvs[place].clone(), source.parts[place].clone().unwrap_or_default());
        Self::read_headers(target, sources.iter().map(file).collect()).await
    }

    pub async fn read_headers(target: Target<'_>, files: Vec<(Input, Vec<Part>)>) -> Result<Self, Fault> {
        let mut columns = target.named_columns();
        columns.extend(target.is_keyed().then(|| RECORD_COLUMN.to_owned()));
        let format = Format { dialect: target.table.dialect.clone(), columns };
        let is_child = target.parent_name().is_some();
        let read = move || {
            let csv = |(input, parts)| {
                let (header, _) = format.open(&input)?;
                if header.iter().collect::<HashSet<_>>().len() < header.len() {
                    return Err(Fault::refused("the CSV's header names a column twice"));
                }
                Ok(Csv { input, header, parts })
            };
            let files = files.into_iter().map(csv).collect::<Result<_, _>>()?;
            Ok(Self { files, format, is_child })
        };
        spawn_blocking(read).await.map_err(Fault::storage)?
    }

    pub fn keys(&self) -> Vec<String> {
        self.files.iter().map(|csv| csv.input.object.key.clone()).collect()
    }

    /// Every name in any of the headers.
    pub fn column_names(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        self.files.iter().flat_map(|csv| &csv.header).filter(|name| seen.insert(*name)).cloned().collect()
    }

    /// Adds all rows to `table`, and makes sure that the server stored as many as were sent.
    pub async fn send_all(
        self,
        db: &mut dyn Connection,
        table: &str,
        layout: &Layout,
        extra: Extra,
    ) -> Result<Sent, Fault> {
        Ok(self.send(db, table, layout, extra).await?.expect("these extras take any keys"))
    }

    /// `None` if keys have to be distinct, and one may have occurred twice. The transaction must then be abandoned.
    pub async fn send(
        self,
        db: &mut dyn Connection,
        table: &str,
        layout: &Layout,
        extra: Extra,
    ) -> Result<Option<Sent>, Fault> {
        let extra_columns: &[&str] = match extra {
            Extra::File => &[FILE_COLUMN],
            Extra::Nothing | Extra::DistinctKeys | Extra::ListedKeys(_) => &[],
            Extra::Identity(_) => &IDENTITY_COLUMNS,
        };
        let names = layout.columns().map(|column| column.name.as_str()).chain(extra_columns.iter().copied());
        let columns: Vec<_> = names.map(|name| db.dialect().quote(name)).collect();
        let (batches, queue) = mpsc::channel(2);
        let mut encoder = Encoder::new(layout.clone(), extra, db.encoding(), batches);
        let encoding = spawn_blocking(move || {
            let ending = encoder.encode_all(&self);
            (self, encoder.sent, ending)
        });
        let stored = db.copy(table, &columns, queue).await;
        let (csvs, sent, ending) = encoding.await.map_err(Fault::storage)?;
        let trace = |fault| csvs.trace(fault, &sent.rows);
        if !ending.map_err(trace)? {
            return Ok(None);
        }
        all_stored(stored.map_err(trace)?, sent.total())?;
        Ok(Some(sent))
    }

    /// Turns a refused row's place in the stream into its place in its CSV, and in a merged CSV also in its upload.
    fn trace(&self, fault: Fault, rows_read: &[u64]) -> Fault {
        let Fault::Refused(mut problem) = fault else { return fault };
        let mut csv = self.files.first().filter(|_| self.files.len() == 1);
        if let Some(in_stream) = problem.record
            && let Some((file, row)) = locate(in_stream, rows_read.iter().copied())
        {
            let Csv { parts, .. } = csv.insert(&self.files[file]);
            problem.record = Some(row);
            problem.message = problem.message.replacen(&format!("row {in_stream}"), &format!("row {row}"), 1);
            if let Some((part, row)) = locate(row, parts.iter().map(|part| part.rows)) {
                problem.message += &format!("; it is row {row} of the upload {}", parts[part].key);
            }
        }
        if let Some(csv) = csv.filter(|_| self.is_child || self.files.len() > 1) {
            problem.message = format!("{}: {}", csv.input.object.key, problem.message);
        }
        Fault::Refused(problem)
    }
}

/// Which of some runs of rows a row is in, and its number there. Rows are counted from 1.
fn locate(mut row: u64, runs: impl Iterator<Item = u64>) -> Option<(usize, u64)> {
    for (place, rows) in runs.enumerate() {
        if row <= rows {
            return Some((place, row));
        }
        row -= rows;
    }
    None
}

struct Encoder {
    layout: Layout,
    extra: Extra,
    encoding: Encoding,
    batches: Sender<Batch>,
    batch: Batch,
    seen: SeenKeys,
    sent: Sent,
}

/// Whether to go on to the next CSV.
enum Flow {
    Continue,
    /// The server has stopped taking rows, and will say why.
    ServerFailed,
    KeyMayRepeat,
}

impl Encoder {
    fn new(layout: Layout, extra: Extra, encoding: Encoding, batches: Sender<Batch>) -> Self {
        Self { layout, extra, encoding, batches, batch: new_batch(1), seen: SeenKeys::default(), sent: Sent::default() }
    }

    /// False if a key may have occurred twice.
    fn encode_all(&mut self, csvs: &Csvs) -> Result<bool, Fault> {
        for (place, csv) in csvs.files.iter().enumerate() {
            match self.encode(place, csv, csvs.format.open(&csv.input)?.1)? {
                Flow::Continue => {}
                Flow::ServerFailed => break,
                Flow::KeyMayRepeat => return Ok(false),
            }
        }
        if self.batch.rows > 0 {
            let _ = self.batches.blocking_send(std::mem::take(&mut self.batch));
        }
        // If the server refused a repeated key, staging is the cure.
        Ok(self.seen.are_distinct())
    }

    fn encode(&mut self, place: usize, csv: &Csv, mut reader: Reader) -> Result<Flow, Fault> {
        let (layout, extra, encoding, batch) = (&self.layout, &self.extra, self.encoding, &mut self.batch);
        let cell_of = |field: &Field| csv.header.iter().position(|name| *name == field.name);
        let cells: Vec<_> = layout.fields.iter().map(cell_of).collect();
        let mut records = Records::new(&csv.header);
        let mut runs =
            if let Extra::Identity(runs) | Extra::ListedKeys(runs) = extra { runs[place].iter() } else { [].iter() };
        let mut run = Run { rank: 0, rows: 0 };
        let mut scratch = String::new();
        self.sent.rows.push(0);
        while let Some(row) = reader.next_row()? {
            self.sent.rows[place] += 1;
            let number = batch.first_row + batch.rows;
            let refuse = |column: Option<&str>, why: &str| Fault::refused_row(number, Some(row.line), column, why);
            if row.width() != csv.header.len() && !(csv.header.is_empty() && row.is_blank()) {
                return Err(refuse(None, &format!("it has {} fields, not {}", row.width(), csv.header.len())));
            }
            encoding.start_row(&mut batch.bytes);
            for (field, cell) in layout.fields.iter().zip(&cells) {
                let text = cell.and_then(|cell| row.cell(cell));
                let cell = field.spell(text, &mut scratch).map_err(|why| refuse(Some(&field.name), &why))?;
                encoding.cell(cell, &mut batch.bytes);
            }
            if let Extra::File = extra {
                encoding.cell(Some(&csv.input.object.key), &mut batch.bytes);
            } else if !layout.key.is_empty() {
                let is_new_record =
                    records.advance(layout, &cells, &row).map_err(|(column, why)| refuse(column, &why))?;
                self.sent.records += u64::from(is_new_record);
                let [first, second] = records.digest;
                if !matches!(extra, Extra::DistinctKeys) {
                    while run.rows == 0 {
                        let next = runs.next().ok_or_else(|| refuse(None, "the CSV has more rows than were merged"))?;
                        run = Run { ..*next };
                    }
                    run.rows -= 1;
                }
                if let Extra::Identity(_) = extra {
                    for number in [first, second, self.sent.records as i64, run.rank] {
                        encoding.cell(Some(itoa::Buffer::new().format(number)), &mut batch.bytes);
                    }
                } else if is_new_record {
                    if let Extra::ListedKeys(_) = extra {
                        self.sent.keys.push((records.digest, run.rank));
                    }
                    if !self.seen.add(first) || self.sent.keys.len() > MAX_LISTED_KEYS {
                        return Ok(Flow::KeyMayRepeat);
                    }
                }
            }
            encoding.end_row(&mut batch.bytes);
            batch.rows += 1;
            if batch.bytes.len() >= BATCH_BYTES
                && self.batches.blocking_send(std::mem::replace(batch, new_batch(number + 1))).is_err()
            {
                return Ok(Flow::ServerFailed);
            }
        }
        Ok(Flow::Continue)
    }
}

fn new_batch(first_row: u64) -> Batch {
    Batch { bytes: Vec::with_capacity(BATCH_BYTES + (16 << 10)), first_row, rows: 0 }
}

/// Half of each key's digest. A list that is sorted now and then takes a third of a hash table's memory.
#[derive(Default)]
struct SeenKeys(Vec<i64>);

impl SeenKeys {
    /// False if it is already clear that the keys cannot be shown to be distinct.
    fn add(&mut self, digest: i64) -> bool {
        self.0.push(digest);
        self.0.len() <= MAX_REMEMBERED_KEYS && (!self.0.len().is_power_of_two() || self.are_distinct())
    }

    fn are_distinct(&mut self) -> bool {
        self.0.sort_unstable();
        self.0.windows(2).all(|pair| pair[0] != pair[1])
    }
}

pub fn all_stored(stored: u64, sent: u64) -> Result<u64, Fault> {
    if stored != sent {
        let why = "a trigger or an index of the table may be dropping rows";
        return Err(Fault::refused(format!("the database stored {stored} of {sent} rows; {why}")));
    }
    Ok(stored)
}

/// Adds one column's value to the bytes that a key's digest is made from. Ledgers depend on this layout.
pub fn add_key_part(kind: &Kind, fitted: &str, scratch: &mut String, key: &mut Vec<u8>) {
    let part = kind.identity(fitted, scratch);
    key.extend((part.len() as u32).to_be_bytes());
    key.extend(part.as_bytes());
}

/// Follows which record each row of a CSV belongs to.
#[derive(Default)]
struct Records {
    number_cell: Option<usize>,
    /// The current record's number in the CSV, and its key.
    number: String,
    key: Vec<u8>,
    next_key: Vec<u8>,
    scratch: [String; 2],
    digest: [i64; 2],
}

impl Records {
    fn new(header: &[String]) -> Self {
        Self { number_cell: header.iter().position(|name| name == RECORD_COLUMN), ..Self::default() }
    }

    /// Whether this row starts a record. An error names its column, if it has one.
    fn advance<'a>(
        &mut self,
        layout: &'a Layout,
        cells: &[Option<usize>],
        row: &Row<'_>,
    ) -> Result<bool, (Option<&'a str>, String)> {
        self.next_key.clear();
        let [fitted, spelled] = &mut self.scratch;
        for &place in &layout.key {
            let Field { name, column, .. } = &layout.fields[place];
            let text = cells[place].and_then(|cell| row.cell(cell)).ok_or_else(|| "the key is null".to_owned());
            let part = text.and_then(|text| column.kind.fit(text, fitted)).map_err(|why| (Some(name.as_str()), why))?;
            add_key_part(&column.kind, part, spelled, &mut self.next_key);
        }
        if self.next_key.len() - 4 * layout.key.len() > MAX_KEY_BYTES {
            return Err((None, format!("its key is longer than {MAX_KEY_BYTES} bytes")));
        }
        let Some(number) = self.number_cell.and_then(|cell| row.cell(cell)) else {
            let remedy = "if the CSV is older than load.key, `silversmith replay --from silver` writes it again";
            return Err((None, format!("it has no {RECORD_COLUMN}; {remedy}")));
        };
        if number == self.number && self.next_key == self.key {
            return Ok(false);
        }
        number.clone_into(&mut self.number);
        std::mem::swap(&mut self.key, &mut self.next_key);
        self.digest = digest(&self.key);
        Ok(true)
    }
}
