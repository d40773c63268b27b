//! From a CSV to a table. One thread reads, checks and encodes, while the server stores the batch before.

use std::collections::HashSet;

use engine::RECORD_COLUMN;
use pipeline::store::{Object, Store};
use tokio::sync::mpsc::{self, Sender};
use tokio::task::spawn_blocking;

use crate::csv::{Reader, Row};
use crate::database::{Batch, Connection, Encoding};
use crate::fault::Fault;
use crate::layout::{Field, Layout};
use crate::names::{FILE_COLUMN, digest};
use crate::target::Target;

const BATCH_BYTES: usize = 512 << 10;

/// A PostgreSQL index takes entries of about 2,700 bytes.
const MAX_KEY_BYTES: usize = 2000;

/// At 8 bytes each. A first file with more records is staged.
const MAX_REMEMBERED_KEYS: usize = 3_000_000;

/// What [`Extra::Identity`] adds to a row: its key's digest, and its record's place in the file.
pub const IDENTITY_COLUMNS: [&str; 3] = ["_silversmith_digest_1", "_silversmith_digest_2", "_silversmith_record"];

/// A CSV whose header has been read.
pub struct Csv {
    reader: Reader,
    pub header: Vec<String>,
}

/// What goes with the CSV's own cells.
pub enum Extra {
    /// The CSV's key, for [`FILE_COLUMN`].
    File(String),
    /// Nothing, which is right only as long as no record's key occurs twice.
    Nothing,
    Identity,
}

pub enum Sent {
    Rows(u64),
    /// Under [`Extra::Nothing`], a key may have occurred twice. The transaction must be abandoned.
    KeyMayRepeat,
}

impl Csv {
    pub async fn open(target: Target<'_>, store: &dyn Store, object: &Object) -> Result<Self, Fault> {
        let dialect = &target.table.dialect;
        let mut reader = Reader::new(store.open(object).map_err(Fault::storage)?, dialect.delimiter, &dialect.null);
        let mut header = target.named_columns();
        header.extend(target.is_keyed().then(|| RECORD_COLUMN.to_owned()));
        let has_header = dialect.header;
        let read = move || {
            reader.skip_bom()?;
            if has_header {
                let row = reader.next_row()?.filter(|row| !row.is_blank());
                header = row.iter().flat_map(|row| (0..row.width()).map(|index| row.text(index).into())).collect();
            }
            if header.iter().collect::<HashSet<_>>().len() < header.len() {
                return Err(Fault::refused("the CSV's header names a column twice"));
            }
            Ok(Self { reader, header })
        };
        spawn_blocking(read).await.map_err(Fault::storage)?
    }

    /// Adds all rows to `table`, and sees to it that the server stored as many as were sent.
    pub async fn send(
        self,
        db: &mut dyn Connection,
        table: &str,
        layout: &Layout,
        extra: Extra,
    ) -> Result<Sent, Fault> {
        let extra_columns: &[&str] = match extra {
            Extra::File(_) => &[FILE_COLUMN],
            Extra::Nothing => &[],
            Extra::Identity => &IDENTITY_COLUMNS,
        };
        let names = layout.columns().map(|column| column.name.as_str()).chain(extra_columns.iter().copied());
        let columns: Vec<_> = names.map(|name| db.dialect().quote(name)).collect();
        let (batches, queue) = mpsc::channel(2);
        let (layout, encoding) = (layout.clone(), db.encoding());
        let encoder = spawn_blocking(move || self.encode(&layout, &extra, encoding, &batches));
        let stored = db.copy(table, &columns, queue).await;
        match encoder.await.map_err(Fault::storage)?? {
            Sent::KeyMayRepeat => Ok(Sent::KeyMayRepeat),
            Sent::Rows(sent) => all_stored(stored?, sent).map(Sent::Rows),
        }
    }

    fn encode(
        mut self,
        layout: &Layout,
        extra: &Extra,
        encoding: Encoding,
        batches: &Sender<Batch>,
    ) -> Result<Sent, Fault> {
        let new_batch = |first_row| Batch { bytes: Vec::with_capacity(BATCH_BYTES + (16 << 10)), first_row, rows: 0 };
        let mut batch = new_batch(1);
        let mut records = Records::new(&self.header);
        let mut seen = SeenKeys::default();
        let mut scratch = String::new();
        let mut count = 0;
        while let Some(row) = self.reader.next_row()? {
            count += 1;
            let refuse = |column: Option<&str>, why: &str| Fault::refused_row(count, Some(row.line), column, why);
            if row.width() != self.header.len() && !(self.header.is_empty() && row.is_blank()) {
                return Err(refuse(None, &format!("it has {} fields, not {}", row.width(), self.header.len())));
            }
            encoding.start_row(&mut batch.bytes);
            for field in &layout.fields {
                let cell = fit(field, &row, &mut scratch).map_err(|why| refuse(Some(&field.name), &why))?;
                encoding.cell(cell, &mut batch.bytes);
            }
            if let Extra::File(key) = extra {
                encoding.cell(Some(key), &mut batch.bytes);
            } else {
                let is_new_record = records.advance(layout, &row).map_err(|(column, why)| refuse(column, &why))?;
                let [first, second] = records.digest;
                if let Extra::Identity = extra {
                    for number in [first, second, records.count] {
                        encoding.cell(Some(itoa::Buffer::new().format(number)), &mut batch.bytes);
                    }
                } else if is_new_record && !seen.add(first) {
                    return Ok(Sent::KeyMayRepeat);
                }
            }
            encoding.end_row(&mut batch.bytes);
            batch.rows += 1;
            if batch.bytes.len() >= BATCH_BYTES
                && batches.blocking_send(std::mem::replace(&mut batch, new_batch(count + 1))).is_err()
            {
                // The copy has failed and tells why, unless a repeated key is what the server refused.
                break;
            }
        }
        if batch.rows > 0 {
            let _ = batches.blocking_send(batch);
        }
        Ok(if seen.are_distinct() { Sent::Rows(count) } else { Sent::KeyMayRepeat })
    }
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

fn fit<'a>(field: &Field, row: &Row<'a>, scratch: &'a mut String) -> Result<Option<&'a str>, String> {
    match field.cell.and_then(|cell| row.cell(cell)) {
        Some(text) => field.column.kind.fit(text, scratch).map(Some).map_err(|why| {
            let shown = &text[..text.floor_char_boundary(60)];
            format!("{shown:?}{} {why}", if shown.len() < text.len() { "…" } else { "" })
        }),
        // Some servers would put a default, a serial number or the time of day in its place.
        None if !field.column.nullable => Err("the value is null, and the column is NOT NULL".into()),
        None => Ok(None),
    }
}

/// Follows which record each row belongs to.
#[derive(Default)]
struct Records {
    number_cell: Option<usize>,
    /// The current record's number in the CSV, and its key with each part's length before it.
    number: String,
    key: Vec<u8>,
    next_key: Vec<u8>,
    scratch: [String; 2],
    digest: [i64; 2],
    count: i64,
}

impl Records {
    fn new(header: &[String]) -> Self {
        Self { number_cell: header.iter().position(|name| name == RECORD_COLUMN), ..Self::default() }
    }

    /// Whether this row starts a record. An error names its column, if it has one.
    fn advance<'a>(&mut self, layout: &'a Layout, row: &Row<'_>) -> Result<bool, (Option<&'a str>, String)> {
        self.next_key.clear();
        let [fitted, spelled] = &mut self.scratch;
        for field in layout.key.iter().map(|&place| &layout.fields[place]) {
            let part = fit(field, row, fitted).and_then(|part| part.ok_or_else(|| "the key is null".into()));
            let part = field.column.kind.identity(part.map_err(|why| (Some(field.name.as_str()), why))?, spelled);
            self.next_key.extend((part.len() as u32).to_be_bytes());
            self.next_key.extend(part.as_bytes());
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
        self.count += 1;
        Ok(true)
    }
}
