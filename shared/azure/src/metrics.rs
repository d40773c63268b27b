//! Metrics as a line of the log, which Application Insights keeps in `traces` for the alerts to query.

use std::io::Write;

use pipeline::Metrics;
use pipeline::platform::MetricsSink;
use serde_json::{Map, json};

pub struct LogMetrics;

impl MetricsSink for LogMetrics {
    fn record(&self, metrics: &Metrics) {
        let totals: Map<_, _> = metrics.totals.iter().map(|metric| (metric.name.into(), metric.value.into())).collect();
        let line = json!({ "metrics": totals, "rejections": metrics.rejections });
        // A lost metric must not fail work that is done.
        let _ = std::io::stdout().write_all(format!("{line}\n").as_bytes());
    }
}
