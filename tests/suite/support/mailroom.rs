//! A loopback SMTP server whose replies a test can choose, or hold back.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use super::{Mail, eventually};

/// Is given the command (`RCPT`, or `.` for the end of the content) and the recipient. It may sleep.
type Script = Arc<dyn Fn(&str, &str) -> Option<&'static str> + Send + Sync>;

#[derive(Clone)]
pub struct Mailroom {
    pub port: u16,
    script: Arc<Mutex<Script>>,
    /// Every message whose content arrived, with whether it was accepted.
    offered: Arc<Mutex<Vec<(Mail, bool)>>>,
    greetings: Arc<Mutex<Vec<String>>>,
}

impl Mailroom {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let script: Script = Arc::new(|_, _| None);
        let room = Self {
            port: listener.local_addr().unwrap().port(),
            script: Arc::new(Mutex::new(script)),
            offered: Arc::default(),
            greetings: Arc::default(),
        };
        let shared = room.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let room = shared.clone();
                std::thread::spawn(move || room.talk(stream));
            }
        });
        room
    }

    fn talk(&self, mut stream: TcpStream) -> std::io::Result<()> {
        let (mut lines, mut to) = (BufReader::new(stream.try_clone()?).lines(), String::new());
        let reply = |command: &str, to: &str| {
            let script = Arc::clone(&self.script.lock().unwrap());
            script(command, to)
        };
        stream.write_all(b"220 mailroom\r\n")?;
        while let Some(line) = lines.next().transpose()? {
            match &line[..4] {
                "EHLO" => self.greetings.lock().unwrap().push(line[5..].to_owned()),
                "RCPT" => to = line.split(['<', '>']).nth(1).unwrap().to_owned(),
                _ => {}
            }
            let mut answer = reply(&line[..4], &to);
            if line == "DATA" {
                stream.write_all(b"354 go on\r\n")?;
                let content = lines.by_ref().map_while(Result::ok).take_while(|line| line != ".");
                let mail = Mail::parse(content.collect::<Vec<_>>().join("\r\n").as_bytes());
                let mut offered = self.offered.lock().unwrap();
                let position = offered.len();
                offered.push((mail, false));
                drop(offered);
                answer = reply(".", &to);
                self.offered.lock().unwrap()[position].1 = answer.is_none();
            }
            stream.write_all(format!("{}\r\n", answer.unwrap_or("250 ok")).as_bytes())?;
        }
        Ok(())
    }

    pub fn answer(&self, script: impl Fn(&str, &str) -> Option<&'static str> + Send + Sync + 'static) {
        *self.script.lock().unwrap() = Arc::new(script);
    }

    pub fn accept_all(&self) {
        self.answer(|_, _| None);
    }

    /// `more` goes on in the map.
    pub fn setting(&self, more: &str) -> String {
        format!(
            "mail: {{ smtp: 'smtp://127.0.0.1:{}', from: robot@app.example, group_wait: 0s, {more} }}",
            self.port
        )
    }

    pub fn greetings(&self) -> Vec<String> {
        self.greetings.lock().unwrap().clone()
    }

    pub fn offered_to(&self, address: &str) -> usize {
        self.offered.lock().unwrap().iter().filter(|(mail, _)| mail.to == address).count()
    }

    pub fn mail_to(&self, address: &str) -> Vec<Mail> {
        let offered = self.offered.lock().unwrap();
        offered
            .iter()
            .filter(|(mail, is_accepted)| *is_accepted && mail.to == address)
            .map(|it| it.0.clone())
            .collect()
    }

    #[track_caller]
    pub fn await_mail(&self, address: &str, subject: &str) -> Mail {
        eventually(&format!("mail to {address} about `{subject}`"), || {
            self.mail_to(address).into_iter().find(|mail| mail.subject.contains(subject))
        })
    }
}
