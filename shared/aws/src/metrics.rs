//! Metrics in CloudWatch's embedded format: a line of the log that costs no request.

use std::io::Write;

use pipeline::platform::MetricsSink;
use pipeline::{Metric, Metrics, Unit};
use serde_json::{Value, json};

const NAMESPACE: &str = "silversmith";

pub struct EmbeddedMetrics {
    /// The dimension that tells one deployment from another.
    pub stack: String,
}

impl MetricsSink for EmbeddedMetrics {
    fn record(&self, metrics: &Metrics) {
        write_line(&[("Stack", &self.stack)], &metrics.totals);
        for (reason, &value) in &metrics.rejections {
            let rejections = Metric { name: "Rejections", unit: Unit::Count, value };
            write_line(&[("Stack", &self.stack), ("Reason", reason)], &[rejections]);
        }
    }
}

fn write_line(dimensions: &[(&str, &str)], metrics: &[Metric]) {
    let names: Vec<&str> = dimensions.iter().map(|(name, _)| *name).collect();
    let units: Vec<Value> = metrics.iter().map(|metric| json!({ "Name": metric.name, "Unit": metric.unit })).collect();
    let mut line = json!({
        "_aws": {
            "Timestamp": jiff::Timestamp::now().as_millisecond(),
            "CloudWatchMetrics": [{ "Namespace": NAMESPACE, "Dimensions": [names], "Metrics": units }],
        },
    });
    for &(name, value) in dimensions {
        line[name] = value.into();
    }
    for &Metric { name, value, .. } in metrics {
        line[name] = value.into();
    }
    // A lost metric must not fail work that is done.
    let _ = std::io::stdout().write_all(format!("{line}\n").as_bytes());
}
