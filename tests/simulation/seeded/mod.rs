//! The real handlers on stores that fail, stall and crash, with every choice drawn from one seed.
//!
//! `SILVERSMITH_SEEDS=1234` replays one seed and prints its history. `SILVERSMITH_SEEDS=0..1000000` sets the range.

mod archives;
mod faults;
mod promises;
mod uploads;
mod world;

use std::ops::Range;

use faults::Sabotage;
use uploads::Settings;
use world::Simulator;

fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("SILVERSMITH_SEEDS") else { return default };
    let number = |text: &str| text.parse::<u64>().expect("SILVERSMITH_SEEDS is N or FROM..TO");
    text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(from, to)| number(from)..number(to))
}

fn check(seeds: Range<u64>, settings: Settings) {
    let simulator = Simulator::new(settings);
    let (mut requests, mut faults) = (0, 0);
    for seed in seeds.clone() {
        let run = simulator.run(seed, None, seeds.end - seeds.start == 1);
        if let Err(broken) = run.verdict {
            let history = simulator.run(seed, None, true).history;
            panic!("{}\n\nseed {seed}: {broken}\nreplay it with SILVERSMITH_SEEDS={seed}", history.join("\n"));
        }
        run.history.iter().for_each(|line| println!("{line}"));
        (requests, faults) = (requests + run.requests, faults + run.faults);
    }
    println!("seeds {seeds:?}: {requests} requests, {faults} faults, no promise broken");
}

#[test]
fn no_upload_is_lost_and_the_newest_wins() {
    check(seeds(0..3_000), Settings::default());
}

#[test]
fn an_upload_that_is_overwritten_between_two_attempts_is_saved() {
    check(79_379..79_380, Settings::default());
}

#[test]
fn an_original_that_a_stalled_replay_deleted_is_put_back() {
    check(89_746..89_747, Settings { archives: true, ..Settings::default() });
}

#[test]
fn kept_uploads_are_taken_once() {
    check(seeds(0..1_000), Settings { keep_raw: true, ..Settings::default() });
}

#[test]
fn every_upload_of_a_reused_key_is_added() {
    check(seeds(0..1_000), Settings { adds: true, ..Settings::default() });
}

#[test]
fn parquet_matches_silver_under_faults() {
    check(seeds(0..500), Settings { parquet: true, ..Settings::default() });
}

#[test]
fn kept_uploads_of_a_reused_key_are_added_once() {
    check(seeds(0..500), Settings { keep_raw: true, adds: true, ..Settings::default() });
}

#[test]
fn the_members_of_the_newest_archive_win() {
    check(seeds(0..1_000), Settings { archives: true, ..Settings::default() });
}

#[test]
fn the_members_of_the_newest_kept_archive_win() {
    check(seeds(0..500), Settings { archives: true, keep_raw: true, ..Settings::default() });
}

#[test]
#[ignore = "takes minutes, in a release build"]
fn long_run() {
    check(seeds(0..1_000_000), Settings::default());
    for (keep_raw, adds) in [(true, false), (false, true), (true, true)] {
        check(seeds(0..100_000), Settings { keep_raw, adds, ..Settings::default() });
    }
    check(seeds(0..100_000), Settings { parquet: true, ..Settings::default() });
    for keep_raw in [false, true] {
        check(seeds(0..100_000), Settings { archives: true, keep_raw, ..Settings::default() });
    }
}

#[test]
fn a_seed_always_gives_the_same_history() {
    let simulator = Simulator::new(Settings::default());
    for seed in 0..50 {
        let history = simulator.run(seed, None, true).history;
        assert!(!history.is_empty());
        assert_eq!(history, Simulator::new(Settings::default()).run(seed, None, true).history, "seed {seed}");
    }
}

#[test]
fn each_safeguard_is_missed_when_it_is_taken_away() {
    let simulator = Simulator::new(Settings::default());
    for sabotage in Sabotage::ALL {
        let caught = (0..5_000).find(|&seed| simulator.run(seed, Some(sabotage), false).verdict.is_err());
        let seed = caught.unwrap_or_else(|| panic!("{sabotage:?} went unnoticed"));
        assert_eq!(simulator.run(seed, None, false).verdict, Ok(()), "seed {seed} fails without sabotage too");
        println!("{sabotage:?} is caught by seed {seed}");
    }
}
