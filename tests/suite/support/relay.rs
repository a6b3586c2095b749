//! A stretch of network on loopback, which a test can cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Line {
    #[default]
    Open,
    /// Connections are hung up on.
    Cut,
    /// What is sent is lost, and a connection that has lost anything stays silent for good.
    Silent,
}

#[derive(Clone)]
pub struct Relay {
    pub port: u16,
    line: Arc<Mutex<Line>>,
}

impl Relay {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), line: Arc::default() };
        let shared = relay.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten().filter(|_| shared.line() != Line::Cut) {
                let Ok(far) = TcpStream::connect(("127.0.0.1", target)) else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (relay, from, to) =
                        (shared.clone(), from.try_clone().unwrap(), to.try_clone().unwrap());
                    std::thread::spawn(move || relay.pump(from, to));
                }
            }
        });
        relay
    }

    fn line(&self) -> Line {
        *self.line.lock().unwrap()
    }

    pub fn set(&self, line: Line) {
        *self.line.lock().unwrap() = line;
    }

    fn pump(&self, mut from: TcpStream, mut to: TcpStream) {
        let (mut buffer, mut is_lost) = (vec![0; 1 << 16], false);
        to.set_nodelay(true).ok();
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            is_lost |= self.line() == Line::Silent;
            if self.line() == Line::Cut || (!is_lost && to.write_all(&buffer[..length]).is_err()) {
                break;
            }
        }
        if !is_lost {
            to.shutdown(Shutdown::Both).ok();
        }
    }
}
