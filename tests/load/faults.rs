//! Broken connections and wrong passwords.

use crate::proxy::{Cut, Proxy};
use crate::site::{Site, assert_says, numbered, text};

crate::on_every_server!(
    a_connection_cut_in_mid_load_leaves_nothing_and_is_retried,
    a_commit_whose_answer_is_lost_counts_once,
    a_password_never_shows,
);

const COLUMNS: [&str; 3] = ["id", "v", "filler"];

#[track_caller]
fn load_through(site: &Site, proxy: &Proxy, status: i32) {
    let output = site.command(&["load"]).env("DB", proxy.url.as_str()).output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{}", text(&output));
}

fn a_connection_cut_in_mid_load_leaves_nothing_and_is_retried(site: &Site) {
    site.configure(&COLUMNS, "");
    site.upload_and_load("a.json", 1, numbered(0..2, "old"));
    site.upload("a.json", 2, numbered(0..8000, "new"));

    load_through(site, &Proxy::start(&site.db.url, Cut::After(1_200_000), usize::MAX), 2);
    assert_eq!(site.db.rows(&["id", "v"]), ["0 old", "1 old"]);
    assert!(site.reports().is_empty());

    let proxy = Proxy::start(&site.db.url, Cut::After(1_200_000), 2);
    load_through(site, &proxy, 0);
    assert_eq!((proxy.cuts(), site.db.count("t")), (2, 8000));
}

fn a_commit_whose_answer_is_lost_counts_once(site: &Site) {
    site.configure(&COLUMNS, "");
    site.upload("a.json", 1, numbered(0..3, "v"));
    let proxy = Proxy::start(&site.db.url, Cut::AtCommit, 1);
    load_through(site, &proxy, 0);
    assert_eq!((proxy.cuts(), site.db.count("t")), (1, 3));
}

fn a_password_never_shows(site: &Site) {
    site.configure(&["v"], "");
    site.upload("a.json", 1, r#"{"v": 1}"#);
    let mut wrong = site.db.url.clone();
    wrong.set_password(Some("hunter2")).unwrap();
    let unescaped = wrong.as_str().replace("hunter2", "1/hunter2");
    for (url, cause) in [(wrong.as_str(), site.db.url.username()), (&unescaped, "percent-encoded")] {
        for command in ["load", "check"] {
            let output = site.command(&[command, "--verbose"]).env("DB", url).output().unwrap();
            assert_eq!(output.status.code(), Some(2));
            assert_says(&text(&output), &[cause]);
            assert!(!text(&output).contains("hunter2"), "{}", text(&output));
        }
    }
    assert!(site.reports().is_empty());
}
