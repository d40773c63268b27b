//! A table's `format` and `compress`: the kinds of file that it is written as.

use engine::{Format, Template};
use serde::Deserialize;

use super::file;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FormatName {
    Csv,
    Parquet,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = r#"expected "csv", "parquet" or ["csv", "parquet"]"#)]
pub enum FormatSetting {
    One(FormatName),
    Several(Vec<FormatName>),
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compress {
    Gzip,
}

/// CSV comes before Parquet. An error follows "in the table X, ".
pub fn formats(section: &file::Table) -> Result<Vec<Format>, &'static str> {
    let has = |name| match &section.format {
        None => name == FormatName::Csv,
        Some(FormatSetting::One(only)) => name == *only,
        Some(FormatSetting::Several(names)) => names.contains(&name),
    };
    let csv = has(FormatName::Csv).then_some(section.compress.map_or(Format::Csv, |_| Format::CsvGzip));
    let parquet = has(FormatName::Parquet).then_some(Format::Parquet);
    let punctuates = section.delimiter.is_some() || section.null.is_some() || section.header.is_some();
    let has_csv_settings = punctuates || section.crlf || section.bom || section.audience.is_some();
    let merges_into =
        |format: Format| section.merge.as_ref().is_some_and(|key| key.get_ref().ends_with(format.extension()));
    match (csv, parquet) {
        (None, None) => Err("format is empty"),
        (None, _) if section.load.is_some() => Err(r#"load reads CSV: set format = ["csv", "parquet"]"#),
        (None, _) if section.compress.is_some() => Err("compress is for CSV: Parquet always uses zstd"),
        (None, _) if has_csv_settings => Err("delimiter, null, header, crlf, bom and for do nothing in Parquet"),
        (Some(Format::CsvGzip), _) if section.load.is_some() => {
            Err("load reads plain CSV, so it cannot go with compress")
        }
        (_, None) if merges_into(Format::Parquet) => Err(r#"merge names a Parquet file: set format = "parquet""#),
        _ => Ok(csv.into_iter().chain(parquet).collect()),
    }
}

/// The key of a merged table in one of its formats. A plain CSV may have any name.
pub fn merge_key_in(format: Format, key: &Template) -> Template {
    let written = key.to_string();
    let known = [Format::CsvGzip, Format::Csv, Format::Parquet].into_iter();
    let stem = known.filter_map(|known| written.strip_suffix(known.extension())).next();
    let key = match (format, stem) {
        (Format::Csv, _) if !written.ends_with(Format::Parquet.extension()) => written.clone(),
        (Format::CsvGzip, None) => format!("{}.gz", written.strip_suffix(".gz").unwrap_or(&written)),
        (_, stem) => [stem.unwrap_or(&written), format.extension()].concat(),
    };
    key.parse().expect("an extension has no braces")
}
