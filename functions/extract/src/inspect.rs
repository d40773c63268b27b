//! Shows and resets an API's state, without any request.

use jiff::Timestamp;
use pipeline::Pipeline;
use serde::Serialize;
use serde_json::Value;

use crate::error::PullError;
use crate::pull::{Family, Reading, State};
use crate::{Error, delta};

#[derive(Debug, Serialize)]
pub struct ApiState {
    pub api: String,
    /// With `for_each`: the API whose records it is asked for.
    pub parent: Option<String>,
    pub watermark: Option<Value>,
    /// With `for_each`: how many parents have a watermark.
    pub parent_watermarks: usize,
    /// The delta parameter of the next pull.
    pub next_parameter: Option<Value>,
    pub last_complete_pull: Option<Timestamp>,
    /// How many records an unfinished pull has read.
    pub unfinished_records: Option<u64>,
    /// The saved state is for another request, so the next pull starts over.
    pub request_changed: bool,
}

pub async fn show(name: &str, pipeline: &Pipeline) -> Result<ApiState, Error> {
    let (family, index) = find(name, pipeline)?;
    let failed = |error| Error::about(name, &error);
    let state = State::read(&mut State::file(&pipeline.stores.state, &family), &family).await.map_err(failed)?;
    let member = &family.members[index];
    let child = state.child(member);
    let watermark = state.watermark.as_ref().filter(|_| child.is_none()).map(|watermark| watermark.value);
    let next_parameter = match member.api.delta.as_ref().filter(|_| child.is_none()) {
        Some(delta) => delta::since(delta, watermark).map_err(failed)?.map(|since| delta::parameter(delta, since)),
        None => None,
    };
    let read_alone = || Some(Reading::saved_alone(state.progress.as_ref()?)?.pager.records);
    Ok(ApiState {
        api: name.to_owned(),
        parent: member.api.parent().map(str::to_owned),
        watermark: watermark.map(Into::into),
        parent_watermarks: child.map_or(0, |child| child.watermarks.len()),
        next_parameter,
        last_complete_pull: state.finished.filter(|_| child.is_none_or(|child| child.has_all_parents)),
        unfinished_records: state.unfinished_records.or_else(read_alone).filter(|_| child.is_none()),
        request_changed: state.has_started_over,
    })
}

/// Forgets the watermarks of an API and of its children, and any unfinished pull. A pull under way is superseded.
pub async fn reset(name: &str, pipeline: &Pipeline) -> Result<(), Error> {
    let (family, index) = find(name, pipeline)?;
    let mut file = State::file(&pipeline.stores.state, &family);
    let forget = async {
        if index == 0 {
            return file.write(&State::new(&family)).await;
        }
        let mut state = State::read(&mut file, &family).await?;
        for member in family.subtree(index) {
            state.children.remove(&member.name);
        }
        state.drop_progress();
        file.write(&state).await
    };
    forget.await.map_err(|error: PullError| Error::about(name, &error))
}

/// The API's family, and its place in it.
fn find(name: &str, pipeline: &Pipeline) -> Result<(Family, usize), Error> {
    let family = Family::of(&pipeline.config, name);
    let index = family.members.iter().position(|member| member.name == name);
    Ok((family, index.ok_or_else(|| Error::UnknownApi(name.to_owned()))?))
}
