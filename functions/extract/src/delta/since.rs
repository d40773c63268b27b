//! What a pull asks the API for, given the watermark. Wherever there is doubt, it asks for more.

use jiff::{SignedDuration, Timestamp};
use pipeline::config::api::{Delta, EpochUnit, Overlap};
use serde_json::Value;

use super::value::{DeltaValue, Kind, ONE};
use crate::error::PullError;
use crate::http::text_of;

/// How far a time is off at most if it is read in the wrong zone.
const WIDEST_OFFSET: SignedDuration = SignedDuration::from_hours(14);

/// How many of the field's own units make a second, if it is a time at all.
pub(super) fn units_per_second(delta: &Delta, like: DeltaValue) -> Option<i128> {
    match (like.kind(), delta.unit) {
        (Kind::Number, None) => None,
        (Kind::Number, Some(EpochUnit::Milliseconds)) => Some(1000),
        (Kind::Number, Some(EpochUnit::Microseconds)) => Some(1_000_000),
        _ => Some(1),
    }
}

/// The value to ask from: the watermark, less the overlap, less one step, since an API that returns only what is
/// strictly newer would never give a record that arrives later with the watermark's own value.
pub fn since(delta: &Delta, watermark: Option<DeltaValue>) -> Result<Option<DeltaValue>, PullError> {
    let start = delta.start.as_ref().map(|start| DeltaValue::try_from(start.0.clone())).transpose();
    let start = start.map_err(|cause| PullError::Setup(format!("`delta.start` is {cause}")))?;
    if delta.format.is_some() && watermark.or(start).is_some_and(|value| units_per_second(delta, value).is_none()) {
        return Err(PullError::Setup(format!(
            "`delta.format` writes a time, but {} is a number: set `delta.unit`",
            delta.field
        )));
    }
    let Some(watermark) = watermark else { return Ok(start) };
    if start.is_some_and(|start| (start.kind() == Kind::Number) != (watermark.kind() == Kind::Number)) {
        return Err(PullError::Setup(format!("one of `delta.start` and {} is a number, and one is not", delta.field)));
    }

    let per_second = units_per_second(delta, watermark);
    let overlap = match (delta.overlap, per_second) {
        (None, _) => 0,
        (Some(Overlap::Count(count)), _) => i128::from(count) * ONE,
        (Some(Overlap::Time(time)), Some(per_second)) => time.as_nanos().cast_signed() * per_second,
        (Some(Overlap::Time(_)), None) => {
            let advice = "set `delta.unit` if it counts time, or give the overlap as a number";
            return Err(PullError::Setup(format!(
                "`delta.overlap` is a duration, but {} is a number: {advice}",
                delta.field
            )));
        }
    };
    let in_units = |time: SignedDuration| time.as_nanos() * per_second.unwrap_or(0);
    // APIs often compare whole seconds, whatever they show.
    let sent_resolution = delta.format.as_ref().map_or(SignedDuration::from_secs(1), |format| format.resolution);
    let step = if delta.inclusive { 0 } else { watermark.resolution().max(in_units(sent_resolution)) };
    // If only one of the field and the format names a zone, nothing says how the API reads the other.
    let has_zone = watermark.kind() != Kind::WallClock;
    let zone_is_unknown = delta.format.as_ref().is_some_and(|format| format.names_zone() != has_zone);
    let zone_margin = if zone_is_unknown { in_units(WIDEST_OFFSET) } else { 0 };
    let since = watermark.at(watermark.value.saturating_sub(overlap + step + zone_margin));
    Ok(match start {
        Some(start) if start.value > since.value => Some(start),
        // Few APIs take a negative id, and asking for everything is as safe.
        None if since.value < 0 && watermark.value >= 0 => None,
        _ => Some(since),
    })
}

/// The parameter's value as it is sent.
pub fn parameter(delta: &Delta, since: DeltaValue) -> Value {
    let value = match delta.format.as_ref().zip(units_per_second(delta, since)) {
        Some((format, per_second)) => {
            format.write(Timestamp::from_nanosecond(since.value / per_second).unwrap_or(Timestamp::UNIX_EPOCH))
        }
        None => since.into(),
    };
    delta.template.as_ref().map(|template| template.replace("{}", &text_of(&value)).into()).unwrap_or(value)
}
