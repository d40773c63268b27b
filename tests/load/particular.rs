//! What only one database does, and TLS, for which the servers need the tests' own authority.

use crate::database::Product;
use crate::site::{Site, assert_says, text};
use crate::values;

#[test]
#[ignore = "needs PostgreSQL and MySQL"]
fn tls_checks_the_certificate_against_a_private_ca() {
    for product in [Product::Postgres, Product::MySql] {
        let site = Site::new(product);
        site.write("ca.pem", std::fs::read(support::services::ca()).unwrap());
        site.write("other.pem", rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap().cert.pem());
        // A default, filled in by the load's own session, tells how it was connected.
        match product {
            Product::Postgres => {
                let cipher = "SELECT cipher FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
                site.db.query(&format!("CREATE FUNCTION cipher() RETURNS text LANGUAGE sql AS '{cipher}'"));
                site.db.query("CREATE TABLE t (v text, cipher text DEFAULT cipher())")
            }
            _ => {
                let cipher =
                    "SELECT VARIABLE_VALUE FROM performance_schema.session_status WHERE VARIABLE_NAME = 'Ssl_cipher'";
                site.db.query("CREATE TABLE t (v text, cipher text)");
                site.db
                    .query(&format!("CREATE TRIGGER note BEFORE INSERT ON t FOR EACH ROW SET NEW.cipher = ({cipher})"))
            }
        };
        site.configure(&["v"], "");
        site.upload("a.json", 1, r#"{"v": 1}"#);
        let required = format!("{}?sslmode=require", site.db.url);
        let output = site.command(&["check"]).env("DB", required).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert_says(&text(&output), &["certificate"]);
        site.configure(&["v"], "ca = \"other.pem\"");
        site.assert_fails(&["certificate"]);
        site.configure(&["v"], "ca = \"ca.pem\"");
        site.load();
        assert_says(&site.db.rows(&["cipher"])[0], &["TLS_"]);
    }
}

/// Whichever way other tests find the setting, they must pass.
#[test]
#[ignore = "needs MySQL"]
fn mysql_is_as_exact_with_load_data_as_without() {
    let server = Site::new(Product::MySql);
    let was = server.db.query("SELECT @@local_infile")[0][0].clone().unwrap();
    let loads = || server.db.query("SHOW GLOBAL STATUS LIKE 'Com_load'")[0][1].clone();
    for allowed in [0, 1] {
        server.db.query(&format!("SET GLOBAL local_infile = {allowed}"));
        let before = loads();
        values::awkward_text_arrives_unchanged(&Site::new(Product::MySql));
        values::a_constraint_rejects_the_file(&Site::new(Product::MySql));
        assert!(allowed == 0 || loads() != before);
    }
    server.db.query(&format!("SET GLOBAL local_infile = {was}"));
}

#[test]
#[ignore = "needs MySQL"]
fn mysql_columns_that_would_bend_a_value_refuse_it() {
    let site = Site::new(Product::MySql);
    site.db.query(
        "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, e enum('a','it''s'), old varchar(9) CHARSET utf8mb3, \
         west text CHARSET latin1, greek text CHARSET greek, small text, j json, u tinyint unsigned, stamp timestamp NULL)",
    );
    site.configure(&["id", "e", "old", "west", "greek", "small", "j", "u", "stamp"], "");
    let long = format!("\"{}\"", "é".repeat(40_000));
    let cases = [
        ("e", "\"A\""),
        ("e", "1"),
        ("old", "\"😀\""),
        ("west", "\"ā\""),
        ("greek", "\"ж\""),
        ("small", &long),
        ("j", "[12345678901234567.89]"),
        ("u", "-1"),
        ("stamp", "\"2024-01-01T00:00:00\""),
        ("stamp", "\"1950-01-01T00:00:00Z\""),
    ];
    for (second, (column, value)) in (1..).zip(cases) {
        site.upload("a.json", second, format!("[{{\"id\": 1}}, {{\"id\": 2, \"{column}\": {value}}}]"));
        site.assert_rejected(&["row 2", column]);
    }
    site.upload_and_load("a.json", 99, r#"{"id": 0, "e": "it's", "west": "é€", "j": [19.99]}"#);
    assert_eq!(site.db.rows(&["id", "e", "west", "j"]), ["0 it's é€ [19.99]"]);
}

#[test]
#[ignore = "needs MySQL"]
fn mysql_keeps_no_column_of_a_file_that_is_too_wide() {
    let site = Site::new(Product::MySql);
    site.configure(&[], "");
    site.upload_and_load("a.json", 1, r#"{"v": 1}"#);
    site.upload("b.json", 2, serde_json::Value::from_iter((0..1100).map(|n| (format!("c{n}"), n))).to_string());
    site.assert_rejected(&["1,017 columns", "`columns`"]);
    assert_eq!(site.db.columns("t"), ["v", "_file"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_arrays_and_addresses_are_as_exact_as_other_columns() {
    let site = Site::new(Product::Postgres);
    site.db.query("CREATE TABLE t (id int, tags text[], prices numeric(5,2)[], ip inet, j jsonb)");
    site.configure(&["id", "tags", "prices", "ip", "j"], "key = \"id\"");
    let tags = r#"["a,b", "NULL", null, "", " \\\"{}\n"]"#;
    // The second upload replaces the first.
    for second in [1, 2] {
        site.upload_and_load(
            "a.json",
            second,
            format!(r#"{{"id": 1, "tags": {tags}, "prices": [], "ip": "::1", "n": {second}}}"#),
        );
        let same = format!("to_jsonb(tags) = '{tags}' AND prices = '{{}}' AND ip = '::1'");
        assert_eq!(site.db.query(&format!("SELECT FROM t WHERE {same}")).len(), 1);
    }
    let cases = [
        ("prices", "[1, 1.005]", "number 2, that has 3 decimal places"),
        ("tags", r#"[["a"]]"#, "itself an array"),
        ("tags", r#""{a,b}""#, "not a JSON array"),
        ("ip", r#""010.0.0.1""#, "not an IP address"),
        ("j", r#""12""#, "not a JSON object or array"),
    ];
    for (second, (column, value, why)) in (3..).zip(cases) {
        site.upload("a.json", second, format!(r#"{{"id": 1, "{column}": {value}}}"#));
        site.assert_rejected(&[column, why]);
    }
}

#[test]
fn load_says_where_it_found_no_csv() {
    let folder = tempfile::tempdir().unwrap();
    let toml = "[datasets.d]\n[tables.t]\ndataset = \"d\"\nload = { url = { env = \"UNSET\" } }";
    std::fs::write(folder.path().join("silversmith.toml"), toml).unwrap();
    let output = support::command("silversmith").current_dir(&folder).arg("load").output().unwrap();
    assert_says(&text(&output), &["No CSV to load in data/csv"]);
}

#[test]
#[ignore = "needs MySQL"]
fn mysql_tables_that_cannot_roll_back_are_refused() {
    let site = Site::new(Product::MySql);
    site.db.query("CREATE TABLE t (v text) ENGINE = MyISAM");
    site.configure(&["v"], "");
    site.upload("a.json", 1, r#"{"v": 1}"#);
    site.assert_fails(&["MyISAM"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_domains_offsets_and_triggers_hide_nothing() {
    let site = Site::new(Product::Postgres);
    site.db.query(
        "CREATE SCHEMA \"Other\"; SET search_path = \"Other\"; \
         CREATE DOMAIN cents AS numeric(5,2); CREATE DOMAIN price AS cents; CREATE TYPE mood AS ENUM ('ok'); \
         CREATE TABLE t (p price, w timestamp, m mood, j jsonb, skip boolean); \
         CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'; \
         CREATE TRIGGER skip BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.skip) EXECUTE FUNCTION skip()",
    );
    site.configure(&["p", "w", "m", "j", "skip"], "schema = \"Other\"");
    let cases = [
        (r#"{"p": 1.005}"#, "row 2, column \"p\""),
        (r#"{"w": "2024-01-01T00:00:00+02:00"}"#, "row 2, column \"w\""),
        (r#"{"m": "OK"}"#, "row 2, column \"m\""),
        (r#"{"j": ["\u0000"]}"#, "row 2, column \"j\""),
        (r#"{"skip": true}"#, "stored 1 of 2 rows"),
    ];
    for (second, (record, why)) in (1..).zip(cases) {
        site.upload("a.json", second, format!("[{{}}, {record}]"));
        site.assert_rejected(&[why]);
    }
    site.upload_and_load("a.json", 9, r#"{"p": 1.5, "m": "ok"}"#);
    assert_eq!(site.db.rows(&["p", "m"]), ["1.50 ok"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_deadlocks_are_retried() {
    let site = Site::new(Product::Postgres);
    // A sequence is not rolled back, so only the first attempt fails.
    site.db.query(
        "CREATE TABLE t (v text); CREATE SEQUENCE attempts; CREATE FUNCTION clash() RETURNS trigger LANGUAGE plpgsql AS \
         $$BEGIN IF nextval('attempts') = 1 THEN RAISE deadlock_detected; END IF; RETURN NEW; END$$; \
         CREATE TRIGGER clash BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION clash()",
    );
    site.configure(&["v"], "");
    site.upload_and_load("a.json", 1, r#"{"v": 1}"#);
    assert_eq!(site.db.query("SELECT last_value FROM attempts")[0][0].as_deref(), Some("2"));
    assert_eq!(site.db.rows(&["v"]), ["1"]);
}

#[test]
fn ddl_for_a_named_dialect_needs_no_database() {
    let folder = tempfile::tempdir().unwrap();
    let load = r#"{ url = { env = "UNSET" }, key = ["id"], schema = "s", types = { "a]b" = "decimal(9,2)" } }"#;
    let toml = format!(
        "[datasets.d]\n[tables.t]\ndataset = \"d\"\nload = {load}\ncolumns = {{ id = \"$.id\", \"a]b\" = \"$.a\" }}"
    );
    std::fs::write(folder.path().join("silversmith.toml"), toml).unwrap();
    let mut command = support::command("silversmith");
    let output = command.current_dir(&folder).args(["load", "--print-ddl", "--dialect", "sqlserver"]).output().unwrap();
    let expected = "-- t\nCREATE TABLE [s].[t] (\n  [id] nvarchar(850) COLLATE Latin1_General_100_BIN2 NOT NULL,\n  \
                    [a]]b] decimal(9,2)\n);\nCREATE INDEX";
    assert!(text(&output).starts_with(expected), "{}", text(&output));
}
