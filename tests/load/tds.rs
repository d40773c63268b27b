//! The SQL Server driver against a script that speaks just enough of its protocol, TDS, to log in and answer once.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Output;

use crate::site::{assert_says, text};

/// Waits for a whole request, and answers in one packet.
fn answer(socket: &mut TcpStream, reply: &[u8]) {
    let mut header = [0; 8];
    while header[1] & 1 == 0 {
        socket.read_exact(&mut header).unwrap();
        socket.read_exact(&mut vec![0; usize::from(u16::from_be_bytes([header[2], header[3]])) - 8]).unwrap();
    }
    let [high, low] = (reply.len() as u16 + 8).to_be_bytes();
    socket.write_all(&[&[4, 1, high, low, 0, 0, 1, 0], reply].concat()).unwrap();
}

fn error_token(code: u32, message: &str) -> Vec<u8> {
    let words: Vec<_> = message.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (state_and_class, no_server_procedure_or_line) = ([1, 14], [0; 6]);
    let length = (message.len() as u16).to_le_bytes();
    let body = [&code.to_le_bytes()[..], &state_and_class, &length, &words, &no_server_procedure_or_line].concat();
    [&[0xAA][..], &(body.len() as u16).to_le_bytes(), &body].concat()
}

/// A result of one row, with a text and a number.
fn row_token(text: &str, number: u32) -> Vec<u8> {
    let (no_user_type_or_flags, no_name) = ([0; 6], [0]);
    let (nvarchar_4000, int) = ([0xE7, 0x40, 0x1F, 9, 4, 0xD0, 0, 0x34], [0x38]);
    let columns =
        [&[0x81, 2, 0][..], &no_user_type_or_flags, &nvarchar_4000, &no_name, &no_user_type_or_flags, &int, &no_name];
    let words: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [&columns.concat()[..], &[0xD1], &(words.len() as u16).to_le_bytes(), &words, &number.to_le_bytes()].concat()
}

/// Runs a command against a server that gives each connection its replies, from the login's on.
fn run_against(connections: Vec<Vec<Vec<u8>>>, args: &[&str]) -> Output {
    const NO_ENCRYPTION: [u8; 7] = [1, 0, 6, 0, 1, 0xFF, 2];
    const DONE: [u8; 13] = [0xFD, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let url = format!("Server=tcp:127.0.0.1,{port};Initial Catalog=shop;User ID=user;Password=password");
    std::thread::spawn(move || {
        for replies in connections {
            let (mut socket, _) = listener.accept().unwrap();
            answer(&mut socket, &NO_ENCRYPTION);
            replies.iter().for_each(|reply| answer(&mut socket, &[&reply[..], &DONE].concat()));
        }
    });

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("silversmith.toml"), "[tables.t]\nload = { url = { env = 'DB' } }").unwrap();
    fs::create_dir_all(folder.path().join("data/csv/t")).unwrap();
    fs::write(folder.path().join("data/csv/t/a.csv"), "v\n1\n").unwrap();
    support::command("silversmith").current_dir(&folder).env("DB", url).args(args).output().unwrap()
}

const LOGGED_IN: Vec<u8> = Vec::new();

#[test]
fn a_value_that_the_server_quotes_is_not_logged() {
    let error = error_token(2627, "The duplicate key value is (confidential).");
    let output = run_against(vec![vec![LOGGED_IN, error]], &["check", "--verbose"]);
    // The person who asked is told; the log, on standard error, is not.
    assert_says(&String::from_utf8_lossy(&output.stdout), &["confidential"]);
    assert!(!String::from_utf8_lossy(&output.stderr).contains("confidential"), "{}", text(&output));
}

#[test]
fn an_error_during_set_up_is_shown_in_the_servers_words() {
    let replies = vec![LOGGED_IN, row_token("Microsoft SQL Server 2022", 1), error_token(50_000, "No tables today.")];
    assert_says(&text(&run_against(vec![replies], &["load"])), &["SQL Server: No tables today."]);
}

#[test]
fn a_paused_database_is_given_time_to_wake() {
    let paused = vec![error_token(40_613, "Database 'shop' is not currently available.")];
    let awake = vec![LOGGED_IN, error_token(229, "Awake at last.")];
    // Unlike a load, `check` has no retries of its own.
    assert_says(&text(&run_against(vec![paused, awake], &["check"])), &["Awake at last."]);
}

#[test]
fn babelfish_and_an_account_that_cannot_see_the_catalog_are_refused() {
    for (version, may_see, why) in
        [("Babelfish for PostgreSQL", 1, "is Babelfish"), ("Microsoft SQL Azure", 0, "GRANT VIEW DEFINITION")]
    {
        let output = run_against(vec![vec![LOGGED_IN, row_token(version, may_see)]], &["load"]);
        assert_eq!(output.status.code(), Some(2));
        assert_says(&text(&output), &[why]);
    }
}
