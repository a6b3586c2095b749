//! Running the real binary.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Instant;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::*;

/// Waits until `probe` gives something. The limit only turns a hang into a failure.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// A folder to run in.
pub struct Scratch {
    folder: tempfile::TempDir,
    variables: Vec<(String, String)>,
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("no JSON: {}{}", self.stdout, self.stderr))
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self
    }

    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Scratch {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), variables: Vec::new() }
    }

    pub fn with_variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.folder.path())
            .envs(self.variables.iter().cloned())
            .env_remove("RUST_LOG")
            .env("NO_PROXY", "*");
        command
    }

    pub fn run_with(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.command(env!("CARGO_BIN_EXE_feedwatch")).args(arguments))
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.run_with(&arguments.split_whitespace().collect::<Vec<_>>())
    }

    /// The mail in data/outbox, oldest first within the second.
    pub fn mail(&self) -> Vec<Mail> {
        Mail::in_folder(&self.path("data/outbox"))
    }
}

/// Timings under which an incident opens and closes within a second or two.
pub const BRISK: &str = "
web: { listen: '127.0.0.1:0' }
mail: { group_wait: 0s }
defaults: { interval: 300ms, escalated_interval: 100ms, open_after: 200ms, close_after: 200ms, timeout: 10s }
";

/// `feedwatch run`, killed when dropped.
pub struct Robot {
    child: Child,
    log: PathBuf,
    pub port: u16,
}

pub struct Page {
    pub status: u16,
    pub head: String,
    pub bytes: Vec<u8>,
    pub text: String,
}

impl Page {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }
}

impl Robot {
    pub fn start(scratch: &Scratch) -> Self {
        Self::start_with(scratch, scratch.command(env!("CARGO_BIN_EXE_feedwatch")).arg("run"))
    }

    pub fn start_with(scratch: &Scratch, command: &mut Command) -> Self {
        let log = scratch.path(&format!("{}.log", feedwatch::model::random_token()));
        let mut robot = Self {
            child: command.stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap(),
            log,
            port: 0,
        };
        robot.port = eventually("the robot to listen", || {
            assert!(robot.child.try_wait().unwrap().is_none(), "the robot stopped: {}", robot.log());
            robot
                .log()
                .split_once("dashboard on http://")?
                .1
                .split_once(['\n', '"'])?
                .0
                .rsplit(':')
                .next()?
                .parse()
                .ok()
        });
        robot
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn await_log(&self, part: &str) {
        eventually(&format!("`{part}` in the log"), || self.log().contains(part).then_some(()));
    }

    pub fn peak_mebibytes(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap()
            / 1024
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    /// Returns its exit code.
    pub fn stop(mut self, signal: Signal) -> Option<i32> {
        self.signal(signal);
        self.child.wait().unwrap().code()
    }

    /// `headers` are whole lines, and replace the Host if they have one.
    pub fn request(&self, method: &str, path: &str, headers: &[&str], body: &str) -> Page {
        let host = if headers.iter().any(|it| it.starts_with("Host:")) {
            String::new()
        } else {
            format!("Host: 127.0.0.1:{}\r\n", self.port)
        };
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        let mut stream = std::net::TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let request = format!(
            "{method} {path} HTTP/1.0\r\n{host}{headers}Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = Vec::new();
        stream.read_to_end(&mut response).ok();
        let end = response.windows(4).position(|it| it == b"\r\n\r\n").unwrap();
        let (head, bytes) =
            (String::from_utf8_lossy(&response[..end]).into_owned(), response[end + 4..].to_vec());
        Page {
            status: head[9..12].parse().unwrap(),
            head,
            text: String::from_utf8_lossy(&bytes).into_owned(),
            bytes,
        }
    }

    /// With the password that tests configure, where they do.
    pub fn get(&self, path: &str) -> Page {
        self.request("GET", path, &["Authorization: Bearer open-sesame"], "")
    }

    pub fn incidents(&self) -> Vec<Value> {
        self.get("/api/v1/incidents").json()["incidents"].as_array().cloned().unwrap_or_default()
    }

    /// The newest incident, once there is one.
    #[track_caller]
    pub fn await_incident(&self) -> Value {
        eventually("an incident", || self.incidents().into_iter().next())
    }

    pub fn post(&self, path: &str, form: &str) -> Page {
        self.request("POST", path, &["Content-Type: application/x-www-form-urlencoded"], form)
    }

    pub fn leads(&self) -> bool {
        self.get("/healthz").text.contains("leading")
    }

    /// Waits until every feed has passed, which is when contacts can be written to.
    pub fn await_passing(&self) {
        let all_pass = |feeds: &Vec<Value>| feeds.iter().all(|feed| feed["status"] == "pass");
        eventually("every feed to pass", || {
            self.get("/api/v1/feeds").json()["feeds"].as_array().is_some_and(all_pass).then_some(())
        });
    }
}

impl Drop for Robot {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            eprintln!("the robot's log:\n{}", std::fs::read_to_string(&self.log).unwrap_or_default());
        }
    }
}

#[derive(Clone, Debug)]
pub struct Mail {
    pub raw: String,
    pub to: String,
    pub subject: String,
    pub text: String,
    pub html: String,
}

impl Mail {
    pub fn parse(bytes: &[u8]) -> Self {
        let message = mail_parser::MessageParser::default().parse(bytes).unwrap();
        Self {
            raw: String::from_utf8_lossy(bytes).into_owned(),
            to: message.to().unwrap().first().unwrap().address().unwrap().to_owned(),
            subject: message.subject().unwrap().to_owned(),
            text: message.body_text(0).unwrap().into_owned(),
            html: message.body_html(0).unwrap().into_owned(),
        }
    }

    pub fn in_folder(folder: &Path) -> Vec<Self> {
        let files = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut files: Vec<_> =
            files.filter(|path| path.extension().is_none_or(|it| it != "part" && it != "html")).collect();
        files.sort_by_key(|path| (path.metadata().unwrap().modified().unwrap(), path.clone()));
        files.iter().map(|path| Self::parse(&std::fs::read(path).unwrap())).collect()
    }

    /// Unfolded.
    pub fn header(&self, name: &str) -> String {
        let head = self.raw.replace("\r\n", "\n").split("\n\n").next().unwrap().replace("\n ", " ");
        head.lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
            .unwrap_or_default()
            .trim()
            .to_owned()
    }

    /// The paths of its token links.
    pub fn links(&self) -> Vec<String> {
        self.text.split_whitespace().filter_map(|word| Some(word[word.find("/t/")?..].to_owned())).collect()
    }

    pub fn link(&self, action: &str) -> String {
        self.links()
            .into_iter()
            .find(|link| link.starts_with(&format!("/t/{action}/")))
            .unwrap_or_else(|| panic!("no {action} link in {}", self.text))
    }
}
