//! A load deletes nothing that is not its own, and counts no row that is not there.

use crate::database::{Database, Product};
use crate::site::{Site, assert_says, text};

crate::on_every_database!(values_that_others_wrote_are_not_lost, rows_that_a_trigger_deletes_do_not_count_as_loaded);

fn values_that_others_wrote_are_not_lost(site: &Site) {
    site.configure(&["id", "v", "dropped"], "key = \"id\"");
    site.upload_and_load("a.json", 1, r#"{"id": 1, "v": 1, "dropped": 1} {"id": 2, "v": 1}"#);
    site.db.query("ALTER TABLE t ADD note varchar(9)");
    site.db.query("UPDATE t SET note = 'mine' WHERE id = '2'");
    // A column that loads no longer fill is still theirs.
    site.configure(&["id", "v"], "key = \"id\"");
    site.clear_files();
    site.upload_and_load("b.json", 2, r#"{"id": 1, "v": 2}"#);
    site.upload("c.json", 3, r#"{"id": 2, "v": 2}"#);
    site.assert_fails(&["would lose their values in the column \"note\""]);
    assert_eq!(site.db.rows(&["id", "v", "note"]), ["1 2 ∅", "2 1 mine"]);
}

fn rows_that_a_trigger_deletes_do_not_count_as_loaded(site: &Site) {
    let delete = "DELETE FROM t WHERE id = 2";
    let trigger = match site.db.product {
        Product::Sqlite => format!("CREATE TRIGGER thin AFTER INSERT ON t BEGIN {delete}; END"),
        Product::Postgres => format!(
            "CREATE FUNCTION thin() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {delete}; RETURN NULL; END'; \
             CREATE TRIGGER thin AFTER INSERT ON t EXECUTE FUNCTION thin()"
        ),
        Product::SqlServer => format!("CREATE TRIGGER thin ON t AFTER INSERT AS {delete}"),
        // The server itself refuses a trigger that changes its own table.
        Product::MySql => format!("CREATE TRIGGER thin AFTER INSERT ON t FOR EACH ROW {delete}"),
    };
    site.db.query("CREATE TABLE t (id int)");
    site.db.query(&trigger);
    for load in ["", "key = \"id\""] {
        site.configure(&["id"], load);
        site.clear_files();
        site.upload("a.json", 1, r#"{"id": 1} {"id": 2}"#);
        match site.db.product {
            Product::MySql => site.assert_fails(&["trigger"]),
            _ => site.assert_rejected(&["stored 1 of 2 rows"]),
        }
        assert_eq!(site.db.count("t"), 0);
    }
}

#[test]
#[ignore = "needs MySQL"]
fn mysql_finds_a_cascade_from_another_database_that_the_account_cannot_see() {
    let site = Site::new(Product::MySql);
    let elsewhere = Database::create(Product::MySql);
    let (ours, user) = (&site.db.url.path()[1..], support::unique("u"));
    site.db.query("CREATE TABLE t (id int PRIMARY KEY)");
    site.configure(&["id"], "");
    site.upload_and_load("a.json", 1, r#"{"id": 1}"#);
    elsewhere
        .query(&format!("CREATE TABLE child (id int, FOREIGN KEY (id) REFERENCES {ours}.t (id) ON DELETE CASCADE)"));
    elsewhere.query("INSERT INTO child VALUES (1)");
    site.db.query(&format!("CREATE USER {user} IDENTIFIED BY 'not-a-secret'; GRANT ALL ON {ours}.* TO {user}"));
    let mut limited = site.db.url.clone();
    limited.set_username(&user).unwrap();
    limited.set_password(Some("not-a-secret")).unwrap();

    site.upload("a.json", 2, r#"{"id": 1, "changed": true}"#);
    let outputs = [&site.db.url, &limited].map(|url| site.command(&["load"]).env("DB", url.as_str()).output().unwrap());
    site.db.query(&format!("DROP USER {user}"));
    for output in outputs {
        assert_eq!(output.status.code(), Some(2));
        assert_says(&text(&output), &["ON DELETE"]);
    }
    assert_eq!(elsewhere.count("child"), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_finds_a_cascade_from_a_partition() {
    let site = Site::new(Product::Postgres);
    site.db.query(
        "CREATE TABLE t (id int) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF t (UNIQUE (id)) DEFAULT; \
         CREATE TABLE child (id int REFERENCES part (id) ON DELETE CASCADE)",
    );
    site.configure(&["id"], "");
    site.upload_and_load("a.json", 1, r#"{"id": 1}"#);
    site.upload("a.json", 2, r#"{"id": 2}"#);
    site.assert_fails(&["ON DELETE"]);
}
