//! `silversmith catalog`: the statements that make the Parquet tables known to Athena, Hive or Spark.

use engine::{Column, ColumnSource, Format, ParquetType, RECORD_COLUMN};
use pipeline::config::{Dataset, Overrides, Table};
use pipeline::store::Location;
use serde::Serialize;

use crate::context::{Context, to_standard_error};
use crate::exit::{Failure, Status};
use crate::flags::Out;
use crate::remembered::LastSchema;
use crate::summary;

pub const EXAMPLES: &str = "Examples:
  silversmith catalog          Every table that has format = \"parquet\"
  silversmith catalog orders";

/// Print CREATE EXTERNAL TABLE for the Parquet tables, for Athena, Hive or Spark
#[derive(clap::Args)]
pub struct Args {
    /// Only these tables
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    #[command(flatten)]
    out: Out,
}

#[derive(Default, Serialize)]
struct Catalog {
    statements: Vec<String>,
    warnings: Vec<String>,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, Failure> {
    let (pipeline, _) = context.resume(&args.out, Overrides::default(), LastSchema::Needed).await?;
    let parquet = pipeline.stores.parquet.as_ref().ok_or("no table in the configuration has format = \"parquet\"")?;
    let tables: Vec<_> = pipeline.config.tables().filter(|(_, table)| table.format == Format::Parquet).collect();
    if let Some(unknown) = args.tables.iter().find(|name| tables.iter().all(|(_, table)| table.name != **name)) {
        return Err(format!("the configuration has no Parquet table {unknown:?}").into());
    }
    let all: Vec<&Table> = tables.iter().map(|&(_, table)| &**table).collect();
    let mut catalog = Catalog::default();
    for &(dataset, table) in &tables {
        if args.tables.is_empty() || args.tables.contains(&table.name) {
            let added = catalog.add(dataset, table, &all, parquet.location());
            added.map_err(|why| format!("the table {:?} {why}", table.name))?;
        }
    }
    context.print(&catalog, |out| writeln!(out, "{}", catalog.statements.join("\n\n")))?;
    if !context.json {
        to_standard_error(|out| summary::write_warnings(out, &catalog.warnings))?;
    }
    Ok(Status::Accepted)
}

impl Catalog {
    fn add(&mut self, dataset: &Dataset, table: &Table, all: &[&Table], parquet: &Location) -> Result<(), String> {
        let columns = table.columns.as_ref().ok_or("has other columns in each file: give its dataset a schema")?;
        let (folder, partitions) = folder_and_partitions(dataset, table)?;
        if let Some(other) = all.iter().find(|other| other.name != table.name && top_folder(other).starts_with(&folder))
        {
            return Err(format!(
                "has the files of {:?} in its folder {folder}, and readers would mix their rows: give each merge a \
                 folder of its own",
                other.name
            ));
        }
        let is_hidden = |column: &&Column| {
            !matches!(column.source, ColumnSource::Text(_))
                && partitions.iter().any(|partition| partition.eq_ignore_ascii_case(&column.name))
        };
        for column in columns.iter().filter(is_hidden) {
            self.warnings.push(format!(
                "in {:?}, readers take {:?} from the folder's name, and not from the column of that name: rename one \
                 of them if they can differ",
                table.name, column.name
            ));
        }
        let mut columns: Vec<_> = (columns.iter())
            .map(|column| (column.name.as_str(), table.parquet_type(column).unwrap_or(ParquetType::String)))
            .chain(table.numbers_records().then_some((RECORD_COLUMN, ParquetType::Integer)))
            .collect();
        // A table cannot have one name twice.
        columns.retain(|(name, _)| !partitions.iter().any(|partition| partition.eq_ignore_ascii_case(name)));
        let is_repeated = |name: &str| columns.iter().filter(|(other, _)| other.eq_ignore_ascii_case(name)).count() > 1;
        if let Some((name, _)) = columns.iter().find(|(name, _)| name.contains(['.', ',', ':']) || is_repeated(name)) {
            self.warnings.push(format!(
                "Athena takes no column with a dot, comma or colon, nor two that differ only in case, and {:?} has \
                 {name:?}: set separator = \"__\", or name the columns",
                table.name
            ));
        }

        let definitions: Vec<_> = columns.iter().map(|(name, kind)| format!("  {} {kind}", quoted(name))).collect();
        let name = quoted(&table.name);
        let mut statement = format!("CREATE EXTERNAL TABLE IF NOT EXISTS {name} (\n{}\n)\n", definitions.join(",\n"));
        if !partitions.is_empty() {
            let partitions: Vec<_> = partitions.iter().map(|name| format!("{} string", quoted(name))).collect();
            statement += &format!("PARTITIONED BY ({})\n", partitions.join(", "));
        }
        let place = match parquet {
            Location::Folder(path) => Location::Folder(std::path::absolute(path).unwrap_or_else(|_| path.clone())),
            other => other.clone(),
        };
        let place = place.describe(&folder).replace('\\', "\\\\").replace('\'', "\\'");
        self.statements.push(format!("{statement}STORED AS PARQUET\nLOCATION '{place}';"));
        self.statements.extend((!partitions.is_empty()).then(|| format!("MSCK REPAIR TABLE {name};")));
        Ok(())
    }
}

/// The folder that holds the table and nothing else, and the names of the `name={capture}` folders right below it.
fn folder_and_partitions(dataset: &Dataset, table: &Table) -> Result<(String, Vec<String>), &'static str> {
    let key = match &table.merge {
        Some(_) if table.merged_folder().is_empty() => {
            return Err("shares its folder with others: give its merge one of its own, as in \"orders/all.parquet\"");
        }
        Some(merge) => merge.to_string(),
        None => format!("{}/{}", table.name, dataset.pattern),
    };
    let folders: Vec<_> = key.rsplit_once('/').map_or("", |(folders, _)| folders).split('/').collect();
    let literal = folders.iter().take_while(|folder| !folder.contains(['{', '*', '?', '['])).count();
    let partition = |folder: &&str| Some(folder.strip_suffix('}')?.split_once("={")?.0.to_owned());
    let partitions: Vec<_> = folders[literal..].iter().map_while(partition).collect();
    // Without partitions, a file with an odd key lies at the top of the table's folder.
    let depth = if table.merge.is_none() && partitions.is_empty() { 1 } else { literal };
    Ok((folders[..depth].iter().flat_map(|folder| [folder, "/"]).collect(), partitions))
}

/// The folder that all the table's files are below.
fn top_folder(table: &Table) -> String {
    if table.merge.is_some() { table.merged_folder() } else { format!("{}/", table.name) }
}

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}
