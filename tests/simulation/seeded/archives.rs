//! One archive is uploaded again and again, whole or cut off, with members that come, change and go.

use std::collections::BTreeMap;

use bytes::Bytes;
use pipeline::store::{Condition, Metadata, Store};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::promises::{Files, cells, check_newest, check_nothing_is_lost, files_of, require};
use super::uploads::{Kind, Sent, invent, tables_of};
use super::world::{Function, Scene, World};
use crate::archives::tar;

const KEY: &str = "whole/day.tar";
const MEMBERS: [&str; 3] = ["a", "b", "x/c"];

/// The newest upload.
#[derive(Default)]
pub struct Archive {
    members: BTreeMap<&'static str, Sent>,
    /// Its bytes, if it was cut off.
    damaged: Option<Bytes>,
}

pub async fn storm(scene: &Scene) -> Archive {
    let (world, mut running, mut newest) = (&scene.world, JoinSet::new(), Archive::default());
    let steps = world.state().rng.u32(2..9);
    for step in 0..steps {
        let (choice, copies) = {
            let rng = &mut world.state().rng;
            (if step == 0 { 0 } else { rng.u8(..8) }, [0, 1, 1, 1, 2, 3][rng.usize(..6)])
        };
        if choice < 5 {
            let bytes = next_upload(world, &mut newest, step);
            world.stores[0].put(KEY, bytes, Metadata::new(), Condition::Any).await.unwrap();
            (0..copies).for_each(|_| drop(running.spawn(scene.clone().deliver(Function::Ingest(KEY)))));
        } else {
            let (scene, function) = (scene.clone(), if choice < 7 { Function::Sweep } else { Function::Replay });
            running.spawn(async move { drop(scene.invoke(function).await) });
        }
        sleep(world.pause()).await;
    }
    running.join_all().await;
    newest
}

fn next_upload(world: &World, archive: &mut Archive, step: u32) -> Bytes {
    let state = &mut *world.state();
    for (number, name) in (3 * step..).zip(MEMBERS) {
        match state.rng.u8(..4) {
            // One member is always new, so that no two uploads have equal bytes.
            0 if number % 3 != step % 3 => drop(archive.members.remove(name)),
            1 if number % 3 != step % 3 => {}
            _ => drop(archive.members.insert(name, invent(&mut state.rng, KEY, number))),
        }
    }
    let members: Vec<_> = archive.members.iter().map(|(name, sent)| (name, &sent.bytes)).collect();
    let mut bytes = Bytes::from(tar(&members));
    let is_damaged = state.rng.u8(..5) == 0;
    state.record(|| format!("user uploads {KEY}, damaged: {is_damaged}, {members:?}"));
    let sent = state.sent.entry(KEY).or_default();
    sent.extend(archive.members.values().cloned());
    if is_damaged {
        bytes.truncate(bytes.len() - 1024);
        sent.push(Sent { kind: Kind::Bad, bytes: bytes.clone(), raced_a_replay: false, raced: false });
    }
    archive.damaged = is_damaged.then(|| bytes.clone());
    bytes
}

pub fn check(world: &World, newest: &Archive) -> Result<(), String> {
    let [raw, silver, error, csv, ..] = files_of(world);
    check_nothing_is_lost(world)?;
    require!(raw.len() == usize::from(world.settings.keep_raw), "raw holds {:?}", raw.keys());
    let error_of = |key: &str| (error.get(key), error.get(&format!("{key}.error.json")));
    let (original, report) = error_of(KEY);
    require!(
        original == newest.damaged.as_ref() && report.is_some() == original.is_some(),
        "error has {:?}",
        error.keys()
    );

    let mut expected_csv = Files::new();
    for name in MEMBERS {
        let key = format!("{KEY}/{name}");
        let ((original, report), silver) = (error_of(&key), silver.get(&key));
        require!(original.is_some() == report.is_some(), "{key} has half an error");
        match newest.members.get(name) {
            // What earlier uploads left stands, as it does when a single file is rejected.
            _ if newest.damaged.is_some() => {}
            Some(sent) => check_newest(&key, sent, silver, original, report, |_| false)?,
            None => require!(silver.is_none() && original.is_none(), "{key} has left the archive, but has outputs"),
        }
        for ((table, column), silver) in tables_of(&key).iter().zip(silver.into_iter().cycle()) {
            expected_csv.insert(format!("{table}/{key}.csv"), format!("{column}\n{}", cells(silver, column)).into());
        }
    }
    let per_file: Files = csv.into_iter().filter(|(key, _)| !key.starts_with("merged/")).collect();
    require!(per_file == expected_csv, "csv holds {per_file:?}, but silver gives {expected_csv:?}");
    Ok(())
}
