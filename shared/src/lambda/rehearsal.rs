//! A first file is slow because its code is not paged in and the meta-schema is not compiled. A sample pays for that
//! on a spare thread, while the configuration is still on its way.

use std::io;

use crate::config::{Captures, Config, Files, Overrides};
use crate::engine::{self, Job, Outcome, Output, Sinks};

const CONFIGURATION: &[u8] = b"datasets.d.schema = 's'\ntables.t.columns.a = '$.a[0]'";
const SCHEMA: &[u8] = br#"{"type": "object", "required": ["a"], "properties": {"a": {"items": {"minimum": 0}}}}"#;
const FILE: &[u8] = b"{'a': [1], 'b': 'text'}";

struct Stage;

impl Files for Stage {
    fn read(&self, _: &str) -> io::Result<Vec<u8>> {
        Ok(SCHEMA.to_vec())
    }
}

impl Sinks for Stage {
    type Writer = io::Sink;

    fn create(&self, _: Output) -> io::Result<io::Sink> {
        Ok(io::sink())
    }
}

/// Returns whether the sample went all the way.
pub fn rehearse() -> bool {
    Config::parse("rehearsal", CONFIGURATION, &Overrides::default(), &Stage).is_ok_and(|config| {
        let outcome = engine::process(&Job::new(&config.datasets[0], &Captures::default()), FILE, &Stage);
        matches!(outcome, Ok(Outcome::Accepted(_)))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_sample_goes_all_the_way() {
        assert!(super::rehearse());
    }
}
