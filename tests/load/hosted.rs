//! Settings that hosted databases come with.

use serde_json::Value;

use crate::database::Product;
use crate::proxy::{Cut, Proxy};
use crate::site::{Site, text};

#[test]
#[ignore = "needs MySQL"]
fn mysql_may_demand_a_primary_key_of_every_table() {
    let site = Site::new(Product::MySql);
    // The setting is slipped into the load's own session, since other tests share the server.
    let proxy = Proxy::start(
        &site.db.url,
        Cut::Rewrite("sql_notes = 1, sql_safe_updates = 0", "sql_require_primary_key = 1        "),
        usize::MAX,
    );
    for (table, key) in [("plain", "[]"), ("keyed", "['id']")] {
        site.clear_files();
        site.configure(&["id", "v"], &format!("table = '{table}', key = {key}"));
        for v in [1, 2] {
            site.upload("a.json", v, format!(r#"{{"id": 1, "v": {v}}}"#));
            let output = site.command(&["load"]).env("DB", proxy.url.as_str()).output().unwrap();
            assert!(output.status.success(), "{}", text(&output));
        }
        assert!(site.db.columns(table).contains(&"_silversmith_row".to_owned()));
        let rows = site.db.query(&format!("SELECT * FROM {table}"));
        assert_eq!(
            rows.iter().map(|row| &row[..2]).collect::<Vec<_>>(),
            [[Some("1".to_owned()), Some("2".to_owned())]]
        );
    }
}

#[test]
#[ignore = "needs MySQL"]
fn mysql_takes_hundreds_of_sparse_text_columns() {
    let site = Site::new(Product::MySql);
    site.configure(&[], "key = 'id'");
    for (second, columns) in [(1, 0..400), (2, 300..900)] {
        let record = |n| Value::from_iter([("id".to_owned(), n / 10), (format!("c{n}"), n)]);
        let merged = columns
            .collect::<Vec<_>>()
            .chunks(10)
            .map(|ten| Value::from_iter(ten.iter().flat_map(|&n| record(n).as_object().unwrap().clone())).to_string())
            .collect::<String>();
        site.upload_and_load(&format!("{second}.json"), second, merged);
    }
    assert_eq!((site.db.count("t"), site.db.columns("t").len()), (90, 901));
    assert_eq!(site.db.query("SELECT id FROM t WHERE c899 = '899' OR c0 = '0'").len(), 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_may_publish_every_table() {
    let site = Site::new(Product::Postgres);
    site.db.query("CREATE PUBLICATION everything FOR ALL TABLES");
    site.configure(&["id", "v"], "key = 'id'");
    site.upload_and_load("a.json", 1, r#"{"id": 1, "v": 1}"#);
    site.upload_and_load("b.json", 2, r#"{"id": 1, "v": 2}"#);
    assert_eq!(site.db.rows(&["v"]), ["2"]);

    // A table that a load did not create is for its owner to alter.
    site.db.query("CREATE TABLE theirs (id text, v text); INSERT INTO theirs VALUES ('1', '0')");
    site.configure(&["id", "v"], "key = 'id', table = 'theirs'");
    site.assert_fails(&["REPLICA IDENTITY"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_may_limit_a_roles_statements() {
    let site = Site::new(Product::Postgres);
    site.db.query(&format!(
        "CREATE TABLE t (v text, timeout text DEFAULT current_setting('statement_timeout')); \
         ALTER ROLE CURRENT_USER IN DATABASE {} SET statement_timeout = '20s'",
        &site.db.url.path()[1..]
    ));
    site.configure(&["v"], "");
    site.upload_and_load("a.json", 1, r#"{"v": 1}"#);
    assert_eq!(site.db.rows(&["timeout"]), ["0"]);
}
