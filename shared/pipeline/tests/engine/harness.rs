//! Runs a configuration on some bytes, under several chunk sizes and thread counts that must all agree.

use std::io::{self, Read, Write};
use std::num::NonZero;

use engine::{Files, Job, Outcome, Output, Problem, Reason, Report, Silver, Sinks, Stats, Tuning};
use silversmith_pipeline::config::{Config, ConfigError, Overrides, Route};

pub struct Memory<'a>(pub &'a [(&'a str, &'a str)]);

impl Files for Memory<'_> {
    fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        let file = self.0.iter().find(|(name, _)| *name == path);
        file.map(|(_, text)| text.as_bytes().to_vec()).ok_or(io::ErrorKind::NotFound.into())
    }
}

pub struct Buffers;

impl Sinks for Buffers {
    type Writer = Vec<u8>;

    fn create(&self, _: Output) -> io::Result<Vec<u8>> {
        Ok(Vec::new())
    }
}

#[derive(Debug, PartialEq)]
pub struct Passed {
    /// Decompressed.
    pub silver: String,
    pub is_gzip: bool,
    pub is_copied: bool,
    pub tables: Vec<String>,
    pub stats: Stats,
    pub set_aside: Option<Report>,
    pub unfilled: Vec<Vec<String>>,
}

pub struct Setup {
    pub config: Config,
    pub key: &'static str,
}

pub fn configure(toml: &str, files: &[(&str, &str)]) -> Result<Config, ConfigError> {
    Config::parse("silversmith.toml", toml.as_bytes(), &Overrides::default(), &Memory(files))
}

pub fn tuning(chunk_bytes: usize, threads: usize) -> Tuning {
    Tuning { chunk_bytes, threads: NonZero::new(threads) }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

impl Setup {
    pub fn new(toml: &str) -> Self {
        Self::with_files(toml, &[])
    }

    pub fn with_files(toml: &str, files: &[(&str, &str)]) -> Self {
        Self { config: configure(toml, files).unwrap_or_else(|error| panic!("{error}")), key: "file.json" }
    }

    /// `settings` go into the dataset.
    pub fn with_schema(schema: &str, settings: &str) -> Self {
        Self::with_files(&format!("[datasets.d]\nschema = 's.json'\n{settings}"), &[("s.json", schema)])
    }

    pub fn run_tuned(&self, input: &[u8], tuning: Tuning) -> Result<Passed, Report> {
        let Route::Dataset(dataset, captures) = self.config.route(self.key) else { panic!("no dataset matches") };
        let accepted = match (Job { tuning, ..dataset.job(&captures) }).run(input, &Buffers).unwrap() {
            Outcome::Accepted(accepted) => accepted,
            Outcome::Rejected(report) => return Err(report),
        };
        let (bytes, is_copied) = match accepted.silver.unwrap() {
            Silver::SameAsInput => (input.to_vec(), true),
            Silver::Written(bytes) => (bytes, false),
        };
        let (mut silver, is_gzip) = (String::new(), bytes.starts_with(&[0x1f, 0x8b]));
        match (is_gzip, is_copied) {
            (true, true) => flate2::read::MultiGzDecoder::new(&bytes[..]).read_to_string(&mut silver),
            (true, false) => flate2::read::GzDecoder::new(&bytes[..]).read_to_string(&mut silver),
            _ => (&bytes[..]).read_to_string(&mut silver),
        }
        .unwrap();
        let tables = accepted.tables.into_iter().map(|csv| String::from_utf8(csv).unwrap()).collect();
        let (stats, set_aside, unfilled) = (accepted.stats, accepted.set_aside, accepted.unfilled);
        Ok(Passed { silver, is_gzip, is_copied, tables, stats, set_aside, unfilled })
    }

    pub fn run(&self, input: impl AsRef<[u8]>) -> Result<Passed, Report> {
        let input = input.as_ref();
        // The suggestion of an encoding depends on how much text is at hand, so it is left out.
        let comparable = |result: Result<Passed, Report>| {
            result.map_err(|mut report| {
                report
                    .errors
                    .iter_mut()
                    .filter(|_| report.reason == Reason::Encoding)
                    .for_each(|error| error.message.clear());
                report
            })
        };
        let expected = comparable(self.run_tuned(input, Tuning::default()));
        let scale = 1 + input.len() / 2000;
        for (chunk_bytes, threads) in [(1, 1), (13, 3), (50, 1), (170, 2)] {
            let result = comparable(self.run_tuned(input, tuning(scale * chunk_bytes, threads)));
            assert_eq!(
                result,
                expected,
                "chunks of {chunk_bytes}, {threads} threads: {}",
                String::from_utf8_lossy(input)
            );
        }
        self.run_tuned(input, Tuning::default())
    }

    #[track_caller]
    pub fn accept(&self, input: impl AsRef<[u8]>) -> Passed {
        let text = String::from_utf8_lossy(input.as_ref());
        self.run(&input).unwrap_or_else(|report| panic!("{text} was rejected: {report:?}"))
    }

    #[track_caller]
    pub fn csv(&self, input: impl AsRef<[u8]>) -> String {
        self.accept(input).tables.remove(0)
    }

    /// The first problem of a file that must be rejected for `reason`.
    #[track_caller]
    pub fn reject(&self, input: impl AsRef<[u8]>, reason: Reason) -> Problem {
        let text = String::from_utf8_lossy(input.as_ref());
        let mut report = self.run(&input).expect_err(&text);
        assert_eq!(report.reason, reason, "{text}: {report:?}");
        report.errors.remove(0)
    }
}
