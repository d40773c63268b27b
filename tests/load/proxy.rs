//! A relay on loopback in front of a database, which breaks connections on cue.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use url::Url;

#[derive(Clone, Copy)]
pub enum Cut {
    /// Once the client has sent this many bytes.
    After(usize),
    /// The server gets a load's COMMIT, and the client never hears of it.
    AtCommit,
    /// No cut: this text from the client reaches the server as that one, which is as long.
    Rewrite(&'static str, &'static str),
}

pub struct Proxy {
    pub url: Url,
    cuts: Arc<AtomicUsize>,
}

impl Proxy {
    pub fn start(database: &Url, cut: Cut, most_cuts: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = database.socket_addrs(|| Some(1433)).unwrap();
        let mut url = database.clone();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        url.set_query(None);
        let cuts = Arc::new(AtomicUsize::new(0));
        let counter = cuts.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, cuts) = (TcpStream::connect(&server[..]).unwrap(), counter.clone());
                let cut = (cuts.load(SeqCst) < most_cuts).then_some(cut);
                thread::spawn(move || relay(client, server, cut, &cuts));
            }
        });
        Self { url, cuts }
    }

    pub fn cuts(&self) -> usize {
        self.cuts.load(SeqCst)
    }
}

fn relay(mut client: TcpStream, mut server: TcpStream, cut: Option<Cut>, cuts: &AtomicUsize) {
    let (mut from_server, mut to_client) = (server.try_clone().unwrap(), client.try_clone().unwrap());
    let replies = thread::spawn(move || std::io::copy(&mut from_server, &mut to_client));
    let mut buffer = [0; 16 << 10];
    let (mut total, mut has_noted_file) = (0, false);
    while let Ok(read @ 1..) = client.read(&mut buffer) {
        total += read;
        // Without its zeros, SQL Server's UTF-16 reads like the others' text.
        let said = String::from_utf8_lossy(&buffer[..read]).replace('\0', "");
        has_noted_file |= said.contains("INSERT INTO") && said.contains("_silversmith_files");
        let is_due = match cut {
            Some(Cut::After(bytes)) => total > bytes,
            Some(Cut::AtCommit) => has_noted_file && said.contains("COMMIT"),
            Some(Cut::Rewrite(..)) | None => false,
        };
        if let Some(Cut::Rewrite(from, to)) = cut
            && let Some(start) = buffer[..read].windows(from.len()).position(|bytes| bytes == from.as_bytes())
        {
            buffer[start..start + from.len()].copy_from_slice(to.as_bytes());
        }
        if is_due {
            cuts.fetch_add(1, SeqCst);
            let _ = client.shutdown(Shutdown::Both);
        }
        if server.write_all(&buffer[..read]).is_err() || is_due {
            break;
        }
    }
    let _ = server.shutdown(Shutdown::Write);
    let _ = replies.join();
}
