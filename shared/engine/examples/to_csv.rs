//! One JSON file to CSV: `to_csv INPUT OUTPUT [NAME=PATH]...`. With no columns, every field gets one.

use std::error::Error;
use std::path::Path;

use silversmith_engine::{Audience, InFolder, Job, Table};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [input, output, columns @ ..] = &arguments[..] else {
        return Err("usage: to_csv INPUT OUTPUT [NAME=PATH]...".into());
    };
    let columns: Option<Vec<_>> = columns.iter().map(|column| column.split_once('=')).collect();
    let mut table = match columns.ok_or("a column is written NAME=PATH, as in id=$.id")? {
        columns if columns.is_empty() => Table::new("records", None)?,
        columns => Table::from_paths("records", columns)?,
    };
    table.audience = Audience::Database;

    // The rows go to a temporary file beside the output, so a rejected input leaves nothing behind.
    let folder = InFolder(std::path::absolute(output)?.with_file_name(""));
    let mut accepted = Job::new().table(&table).run(Path::new(input), &folder)?.into_result()?;
    accepted.tables.remove(0).persist(output)?;
    println!("{} records, {} repairs", accepted.stats.records, accepted.stats.repairs.total());
    Ok(())
}
