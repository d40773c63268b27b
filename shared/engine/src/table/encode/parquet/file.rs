//! Gathers rows into row groups, has them encoded side by side, and writes them in order.

use std::any::Any;
use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, ZstdLevel};
use parquet::column::writer::{ColumnCloseResult, get_column_writer};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::types::Type;

use super::column::Column;
use super::{ParquetBatch, ParquetType};
use crate::table::encode::background::Background;
use crate::table::encode::{Batch, FileEncoder, Heading, RecordsBefore};
use crate::table::naming::VALUE_COLUMN;

/// The tables of one file share this many bytes for the row groups that they are gathering.
const GATHERED_BYTES: usize = 16 << 20;
const LARGEST_GROUP: usize = 8 << 20;
/// Below this, a column's part of a group is too small to compress well or to be worth a reader's request.
const SMALLEST_COLUMN: usize = 8 << 10;
/// A column with more different values than fit into this is smaller with zstd alone.
const LARGEST_DICTIONARY: usize = 64 << 10;
/// About what the library keeps for the footer, for each column of each group.
const FOOTER_ENTRY: usize = 1 << 10;

/// Each column's pages, and what the footer says about them.
type EncodedGroup = Vec<(Bytes, ColumnCloseResult)>;

pub struct ParquetFile {
    /// Its buffer is emptied into the output after each row group.
    writer: SerializedFileWriter<Vec<u8>>,
    gathered: Vec<Column>,
    gathered_rows: u32,
    gathered_bytes: usize,
    /// The size of all groups before the one that is being gathered.
    earlier_bytes: usize,
    group_bytes: usize,
    encoding: Background<Result<EncodedGroup>>,
}

impl ParquetFile {
    /// `tables` is the number of Parquet files that are written at once.
    pub fn new(headings: &[Heading], tables: usize) -> Result<Self> {
        let mut columns: Vec<_> = headings.iter().map(|heading| (&*heading.name, heading.parquet_type)).collect();
        // Readers refuse a file with no column.
        columns.extend(columns.is_empty().then_some((VALUE_COLUMN, ParquetType::String)));
        let fields = columns.iter().map(|(name, stored_as)| stored_as.field(name).map(Arc::new));
        let schema = Type::group_type_builder("schema").with_fields(fields.collect::<Result<_>>()?).build()?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_dictionary_page_size_limit(LARGEST_DICTIONARY);
        Ok(Self {
            writer: SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties.build()))?,
            gathered: vec![Column::default(); columns.len()],
            gathered_rows: 0,
            gathered_bytes: 0,
            earlier_bytes: 0,
            group_bytes: (GATHERED_BYTES / tables).max(SMALLEST_COLUMN * columns.len()).min(LARGEST_GROUP),
            encoding: Background::new(),
        })
    }

    /// Takes the rows that were gathered, and returns the work of encoding them.
    fn take_group(&mut self) -> impl FnOnce() -> Result<EncodedGroup> + use<> {
        let columns: Vec<_> = self.gathered.iter_mut().map(std::mem::take).collect();
        let rows = std::mem::take(&mut self.gathered_rows);
        self.earlier_bytes += std::mem::take(&mut self.gathered_bytes);
        // Small groups save memory now and cost it in the footer, so a busy table among many gets ever larger ones.
        let balanced = 2 * (self.earlier_bytes.saturating_mul(FOOTER_ENTRY * columns.len())).isqrt();
        self.group_bytes = self.group_bytes.max(balanced).min(LARGEST_GROUP);
        let (descriptors, properties) =
            (self.writer.schema_descr().columns().to_vec(), self.writer.properties().clone());
        move || {
            let encode = |(column, descriptor): (Column, _)| {
                let mut pages = TrackedWrite::new(Vec::new());
                let sink = Box::new(SerializedPageWriter::new(&mut pages));
                let mut writer = get_column_writer(descriptor, properties.clone(), sink);
                column.write(rows, &mut writer)?;
                let summary = writer.close()?;
                Ok((pages.into_inner()?.into(), summary))
            };
            columns.into_iter().zip(descriptors).map(encode).collect()
        }
    }

    fn write_group(&mut self, group: EncodedGroup, out: &mut dyn Write) -> io::Result<()> {
        let mut row_group = self.writer.next_row_group()?;
        for (pages, summary) in group {
            row_group.append_column(&pages, summary)?;
        }
        row_group.close()?;
        self.pass_on(out)
    }

    fn pass_on(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.writer.flush()?;
        out.write_all(&std::mem::take(self.writer.inner_mut()))
    }
}

impl FileEncoder for ParquetFile {
    /// A group ends at the row that fills it, wherever the chunks were cut. So equal rows give equal bytes.
    fn append(&mut self, batch: &mut dyn Batch, before: RecordsBefore, out: &mut dyn Write) -> io::Result<()> {
        let batch: &mut ParquetBatch = (batch as &mut dyn Any).downcast_mut().expect("the table has one format");
        batch.fill_gaps(before);
        let (mut taken_rows, mut taken_bytes) = (0, 0);
        while batch.row_ends.last().is_some_and(|&end| end > taken_bytes) {
            let full_at = taken_bytes + self.group_bytes - self.gathered_bytes;
            let last = batch.row_ends.partition_point(|&end| end < full_at).min(batch.row_ends.len() - 1);
            let rows = std::mem::replace(&mut taken_rows, last as u32 + 1)..taken_rows;
            for (column, values) in self.gathered.iter_mut().zip(&batch.columns) {
                column.append(values, rows.clone(), self.gathered_rows);
            }
            self.gathered_rows += rows.end - rows.start;
            self.gathered_bytes += batch.row_ends[last] - taken_bytes;
            taken_bytes = batch.row_ends[last];
            if self.gathered_bytes >= self.group_bytes {
                let encode = self.take_group();
                self.encoding.start(encode)?;
            }
        }
        while let Some(group) = self.encoding.next_if_done() {
            self.write_group(group?, out)?;
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let last = (self.gathered_bytes > 0).then(|| self.take_group()()).transpose()?;
        while let Some(group) = self.encoding.wait_for_next() {
            self.write_group(group?, out)?;
        }
        last.map_or(Ok(()), |group| self.write_group(group, out))?;
        self.writer.finish()?;
        self.pass_on(out)
    }
}
