//! Lists that change while they are read by position.

use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::project::Project;
use crate::server::Server;
use crate::shop::{Style, order, orders};

const BY_POSITION: [Style; 4] = [Style::Offset, Style::PageFromOne, Style::PageFromZero, Style::RelativeUrl];

#[test]
fn no_record_that_stays_is_missed_whenever_others_leave_or_come() {
    let changes: [fn(&mut Vec<Value>); 5] = [
        |list| drop(list.remove(0)),
        |list| drop(list.drain(..2)),
        |list| drop(list.drain(..7)),
        |list| drop(list.splice(..0, (20..23).map(|id| order(id, "2024-05-02T00:00:00Z")))),
        // The total stays the same.
        |list| {
            list.remove(0);
            list.push(order(20, "2024-05-02T00:00:00Z"));
        },
    ];
    for style in BY_POSITION {
        for (kind, change) in changes.into_iter().enumerate() {
            for at in 1..7 {
                let mut list = orders(14);
                let server = Server::start(move |request, number| {
                    if number == at {
                        change(&mut list);
                    }
                    style.serve(&list, request)
                });
                let project = Project::new(&server, &format!("total = '$.total'\n{}", style.with_delta()));
                project.complete();
                let (records, mut after) = (project.records(), orders(14));
                change(&mut after);
                for stayed in orders(14).iter().filter(|order| after.contains(order)) {
                    let copies = records.iter().filter(|record| *record == stayed).count();
                    assert_eq!(copies, 1, "{stayed} with {style:?}, change {kind} at request {at}");
                }
            }
        }
    }
}

#[test]
fn without_the_recheck_a_total_notices_the_same_change() {
    let leaving = |request: &_, number: usize| Style::Offset.serve(&orders(7)[number.min(1)..], request);
    let server = Server::start(leaving);
    let settings = "records = '$.data'\npaging = { offset = 'offset', recheck = false }";
    Project::new(&server, settings).fails("a total of 7 records, but the list ended after 6");

    server.answer(leaving);
    Project::new(&server, &format!("total = '$.total'\n{settings}"))
        .fails("a total of 7 records, but its pages held 6");
    server.answer(leaving);
    assert_eq!(Project::new(&server, Style::Offset.settings()).complete().shifts, 1);
}

#[test]
fn links_with_page_numbers_are_rechecked_without_a_delta_too() {
    let server = Server::start(|request, number| Style::RelativeUrl.serve(&orders(7)[number.min(1)..], request));
    let project = Project::new(&server, Style::RelativeUrl.settings());
    project.complete();
    assert_eq!(project.ids(), [1, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn records_that_never_look_the_same_twice_fail_with_advice() {
    let server = Server::start(|request, number| {
        Style::Offset.serve(&(0..9).map(|id| json!({ "id": id, "nonce": number })).collect::<Vec<_>>(), request)
    });
    Project::new(&server, Style::Offset.settings()).fails("set `recheck = false`");
}

struct World {
    random: fastrand::Rng,
    now: Timestamp,
    orders: Vec<Value>,
    next_id: u64,
    is_busy: bool,
    trace: String,
}

impl World {
    fn change(&mut self) {
        self.now += SignedDuration::from_secs(self.random.i64(0..2) * 100);
        let at = self.random.usize(..self.orders.len());
        self.next_id += 1;
        let stamped = |id: &Value| json!({ "id": id, "updated_at": self.now, "revision": self.next_id });
        match self.random.u8(..3) {
            0 if self.orders.len() > 1 => drop(self.orders.remove(at)),
            1 => self.orders[at] = stamped(&self.orders[at]["id"]),
            _ => self.orders.push(stamped(&self.next_id.into())),
        }
    }
}

#[test]
fn after_random_changes_and_faults_raw_has_the_latest_of_every_record() {
    // For example SILVERSMITH_TEST_SEEDS=0..5000.
    let seeds = std::env::var("SILVERSMITH_TEST_SEEDS").unwrap_or("0..64".into());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse::<u64>().unwrap() {
        let (style, by_time, newest_first) = (BY_POSITION[seed as usize % 4], seed & 4 == 0, seed & 8 == 0);
        let (random, now) = (fastrand::Rng::with_seed(seed), "2024-06-01T00:00:00Z".parse().unwrap());
        let world = Arc::new(Mutex::new(World {
            random,
            now,
            orders: orders(20),
            next_id: 20,
            is_busy: true,
            trace: String::new(),
        }));
        let shared = Arc::clone(&world);
        // Page numbers cannot show changes that undo each other from one request to the next.
        let (gap, mut quiet_until) = (if style == Style::Offset { 1 } else { 3 }, 0);
        let server = Server::start(move |request, number| {
            let mut world = shared.lock().unwrap();
            if world.is_busy && number >= quiet_until && world.random.bool() {
                world.change();
                quiet_until = number + gap;
            }
            let mut list = world.orders.clone();
            if by_time {
                list.sort_by_key(|order| order["updated_at"].to_string());
            }
            if newest_first {
                list.reverse();
            }
            let mut reply = style.serve(&list, request).dated(&world.now.to_string());
            match world.random.u8(..25) {
                0 if world.is_busy => reply.status = 404,
                1 | 2 if world.is_busy => reply = crate::server::Reply::status(429).header("Retry-After", 7200),
                _ => {}
            }
            // Shown if the test fails.
            let ids: Vec<String> = list.iter().map(|order| order["id"].to_string()).collect();
            world.trace += &format!("{} {} {}\n", reply.status, request.url.query().unwrap_or("-"), ids.join(","));
            reply
        });
        let project = Project::new(&server, &format!("retries = 1\n{}", style.with_delta()));
        for _ in 0..4 {
            project.pull();
        }
        world.lock().unwrap().is_busy = false;
        // The first may only finish a pull that was paused.
        project.pull();
        project.complete();

        let (records, world) = (project.records(), world.lock().unwrap());
        for order in &world.orders {
            let latest = records.iter().rfind(|record| record["id"] == order["id"]);
            assert_eq!(latest, Some(order), "seed {seed}, {style:?}:\n{}", world.trace);
        }
    }
}
