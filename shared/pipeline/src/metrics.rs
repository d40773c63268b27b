//! What one invocation measured. The platform's sink decides where it goes.

use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Unit {
    Count,
    Bytes,
    Milliseconds,
}

#[derive(Clone, Copy, Debug)]
pub struct Metric {
    pub name: &'static str,
    pub unit: Unit,
    pub value: u64,
}

#[derive(Debug, Default)]
#[must_use = "nothing is recorded before `Platform::emit`"]
pub struct Metrics {
    pub totals: Vec<Metric>,
    /// Rejected files, by reason.
    pub rejections: BTreeMap<String, u64>,
}

impl Metrics {
    pub fn measure(mut self, name: &'static str, unit: Unit, value: u64) -> Self {
        self.totals.push(Metric { name, unit, value });
        self
    }

    pub fn count(self, name: &'static str, value: u64) -> Self {
        self.measure(name, Unit::Count, value)
    }

    pub fn rejections(mut self, reason: &str, files: u64) -> Self {
        if files > 0 {
            self.rejections.insert(reason.to_owned(), files);
        }
        self
    }
}
