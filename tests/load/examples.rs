//! The examples, from their JSON to rows in a database.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::database::Rows;
use crate::site::{Site, text};

crate::on_every_database!(the_slack_export_goes_into_a_database, the_orders_api_goes_into_a_database_with_a_delta);

fn the_slack_export_goes_into_a_database(site: &Site) {
    support::copy_folder(support::repository().join("examples/slack"), site.path(""));
    let mut command = site.command(&["run", "raw", "--config", "with-database.toml", "--load"]);
    let output = command.env("SLACK_DB", site.db.url.as_str()).output().unwrap();
    assert!(output.status.success(), "{}", text(&output));

    let cell =
        |value: &Value| (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), String::from));
    let mut expected = Vec::new();
    for day in walkdir::WalkDir::new(site.path("raw")).min_depth(2).into_iter().map(Result::unwrap) {
        let thread = day.path().parent().unwrap().file_name().unwrap().to_str().map(String::from);
        for message in serde_json::from_slice::<Vec<Value>>(&fs::read(day.path()).unwrap()).unwrap() {
            let fields = ["ts", "user", "text", "reply_count", "files"].map(|name| cell(&message[name]));
            expected.push([std::slice::from_ref(&thread), &fields].concat());
        }
    }
    expected.sort();
    assert!(expected.len() > 3);
    let mut loaded = site.db.cells("messages", &["thread", "ts", "user_id", "text", "reply_count", "files"]);
    // A nested value keeps the escapes that it was written with, and the expected one has serde_json's.
    for files in loaded.iter_mut().flat_map(|row| &mut row[5]) {
        *files = serde_json::from_str::<Value>(files).unwrap().to_string();
    }
    assert_eq!(loaded, expected);

    // 1549312452.000200 as a time, which only a real timestamp column compares with this text.
    let sent = site.db.pick("2019-02-04T20:34:12.000200Z", "2019-02-04 20:34:12.0002", "2019-02-04T20:34:12.0002Z");
    let author = format!("SELECT u.name FROM messages m JOIN users u ON u.id = m.user_id WHERE m.sent = '{sent}'");
    assert_eq!((site.db.query(&author), site.db.count("users")), (vec![vec![Some("user-a".into())]], 3));
}

struct Shop(Child);

impl Drop for Shop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn the_orders_api_goes_into_a_database_with_a_delta(site: &Site) {
    support::copy_folder(support::repository().join("examples/orders"), site.path(""));
    let mut api = Command::new("python3");
    let mut shop = Shop(
        api.arg(site.path("api.py"))
            .args(["--port", "0"])
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    let mut first_line = String::new();
    BufReader::new(shop.0.stdout.as_mut().unwrap()).read_line(&mut first_line).unwrap();
    let address = format!("127.0.0.1:{}", url::Url::parse(first_line.trim()).unwrap().port().unwrap());
    let toml = fs::read_to_string(site.path("with-database.toml")).unwrap();
    site.write("silversmith.toml", toml.replace("127.0.0.1:8642", &address));

    let pull = |days: &[&str]| {
        for step in ["extract", "sweep", "load"] {
            let mut command = site.command(&[step]);
            let output =
                command.env("SHOP_TOKEN", "example-token").env("ORDERS_DB", site.db.url.as_str()).output().unwrap();
            assert!(output.status.success(), "{step}: {}", text(&output));
        }
        let mut orders = std::collections::BTreeMap::new();
        for day in days {
            for line in fs::read_to_string(site.path(format!("samples/orders/{day}.jsonl"))).unwrap().lines() {
                let order: Value = serde_json::from_str(line).unwrap();
                orders.insert(order["id"].to_string(), order);
            }
        }
        let (mut expected, mut discounts) = (Vec::new(), 0);
        for (id, order) in &orders {
            let lines = order["lines"].as_array().filter(|lines| !lines.is_empty());
            for line in lines.map_or(&[Value::Null][..], Vec::as_slice) {
                let [status, sku] = [&order["status"], &line["sku"]].map(|value| value.as_str().map(String::from));
                expected.push(vec![Some(id.clone()), status, sku, line["price"].as_number().map(ToString::to_string)]);
                discounts += line["discounts"].as_array().map_or(0, Vec::len);
            }
        }
        let joined =
            "SELECT o.id, o.status, l.sku, l.price FROM orders o LEFT JOIN orders__lines l ON l._parent_id = o._id";
        site.db.query(&format!("CREATE VIEW joined AS {joined}"));
        let flat = site.db.cells("order_lines", &["order_id", "status", "sku", "price"]);
        // Databases pad a price with zeros, or drop them.
        let plain = |mut rows: Rows| {
            rows.iter_mut()
                .flat_map(|row| &mut row[3])
                .for_each(|price| *price = price.parse::<f64>().unwrap().to_string());
            rows.sort();
            rows
        };
        assert_eq!(plain(flat), plain(expected.clone()));
        assert_eq!(plain(site.db.cells("joined", &["id", "status", "sku", "price"])), plain(expected.clone()));
        site.db.query("DROP VIEW joined");
        let with_lines =
            site.db.query("SELECT d.code FROM orders__lines__discounts d JOIN orders__lines l ON l._id = d._parent_id");
        assert_eq!([with_lines.len(), site.db.count("orders__lines__discounts")], [discounts; 2]);
        assert_eq!(site.db.count("orders__lines"), expected.iter().filter(|row| row[2].is_some()).count());
        expected.iter().filter(|row| row[0].as_deref() == Some("1002")).count()
    };

    let lines_before = pull(&["day-1"]);
    let mut next_day = TcpStream::connect(&address).unwrap();
    write!(next_day, "POST /next-day HTTP/1.0\r\nAuthorization: Bearer example-token\r\nContent-Length: 0\r\n\r\n")
        .unwrap();
    next_day.read_to_end(&mut Vec::new()).unwrap();
    assert_eq!(pull(&["day-1", "day-2"]), lines_before - 1);
}
