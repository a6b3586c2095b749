//! The real servers that ignored tests start for themselves, from programs that .ci/run installs.

use std::process::{Child, Command, Stdio};

use super::authority::{Authority, named};
use super::process::Mail;
use super::server::free_port;
use super::*;

/// The value of a variable that .ci/run sets.
pub fn provided(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; see .ci/run"))
}

pub fn await_port(port: u16) {
    eventually("a server to listen", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
}

/// Killed when dropped.
pub struct Daemon(pub Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

const HANDLER: &str = r#"
from aiosmtpd.handlers import Mailbox

class Picky(Mailbox):
    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 5.1.1 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"
"#;

/// Takes mail only over TLS, and after a login as robot with the password p@ss word.
const GUARDED: &str = r#"
import ssl, sys, threading
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from picky import Picky

port, way, certificate, key = sys.argv[1:]
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(certificate, key)

def knows(server, session, envelope, mechanism, login):
    return AuthResult(success=(login.login, login.password) == (b"robot", b"p@ss word"), handled=False)

tls = {"smtp": dict(tls_context=context, require_starttls=True), "smtps": dict(ssl_context=context, auth_require_tls=False)}
Controller(Picky("maildir"), "127.0.0.1", int(port), authenticator=knows, auth_required=True, **tls[way]).start()
threading.Event().wait()
"#;

/// aiosmtpd, which keeps what it gets in a maildir, and refuses nobody@.
pub struct Smtp {
    pub port: u16,
    scratch: Scratch,
    daemon: Option<Daemon>,
}

impl Smtp {
    pub fn stopped() -> Self {
        let scratch = Scratch::new();
        scratch.write("picky.py", HANDLER);
        Self { port: free_port(), scratch, daemon: None }
    }

    pub fn start() -> Self {
        let mut smtp = Self::stopped();
        smtp.resume();
        smtp
    }

    /// `scheme` is `smtp` for STARTTLS, or `smtps`.
    pub fn guarded(scheme: &str, authority: &Authority) -> Self {
        let mut smtp = Self::stopped();
        smtp.scratch
            .write("guarded.py", GUARDED)
            .write("certificate.pem", authority.sign(named("127.0.0.1")).pem());
        let mut command = smtp.scratch.command(&provided("FEEDWATCH_TEST_PYTHON"));
        command.args(["guarded.py", &smtp.port.to_string(), scheme, "certificate.pem"]);
        smtp.daemon = Some(Daemon(
            command.arg(authority.scratch.path("key.pem")).stderr(Stdio::null()).spawn().unwrap(),
        ));
        await_port(smtp.port);
        smtp
    }

    pub fn resume(&mut self) {
        let mut command = self.scratch.command(&provided("FEEDWATCH_TEST_PYTHON"));
        command.args([
            "-m",
            "aiosmtpd",
            "-n",
            "-l",
            &format!("127.0.0.1:{}", self.port),
            "-c",
            "picky.Picky",
            "maildir",
        ]);
        self.daemon = Some(Daemon(command.spawn().unwrap()));
        await_port(self.port);
    }

    pub fn mail_to(&self, address: &str) -> Vec<Mail> {
        Mail::in_folder(&self.scratch.path("maildir/new"))
            .into_iter()
            .filter(|mail| mail.to == address)
            .collect()
    }

    #[track_caller]
    pub fn await_mail(&self, address: &str, subject: &str) -> Mail {
        eventually(&format!("mail about `{subject}`"), || {
            self.mail_to(address).into_iter().find(|mail| mail.subject.contains(subject))
        })
    }
}

/// A PostgreSQL cluster of its own.
pub struct Postgres {
    scratch: Scratch,
    pub port: u16,
}

impl Postgres {
    pub fn start() -> Self {
        let postgres = Self { scratch: Scratch::new(), port: free_port() };
        std::fs::set_permissions(
            postgres.scratch.path(""),
            std::os::unix::fs::PermissionsExt::from_mode(0o777),
        )
        .unwrap();
        postgres
            .call("initdb", &["-D", "cluster", "-A", "trust", "-U", "feedwatch", "-E", "UTF8", "--no-sync"]);
        postgres.control("start");
        postgres
    }

    fn call(&self, program: &str, arguments: &[&str]) {
        let program = format!("{}/{program}", provided("FEEDWATCH_TEST_POSTGRES_BIN"));
        // PostgreSQL will not run as root.
        let is_root = Ran::of(Command::new("id").arg("-u")).stdout.trim() == "0";
        let mut command = self.scratch.command(if is_root { "runuser" } else { &program });
        if is_root {
            command.args(["-u", "postgres", "--", &program]);
        }
        assert!(
            command.args(arguments).stdout(Stdio::null()).status().unwrap().success()
                || std::thread::panicking()
        );
    }

    /// `start`, `stop` or `restart`.
    pub fn control(&self, action: &str) {
        let options = format!("-p {} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''", self.port);
        self.call("pg_ctl", &["-D", "cluster", "-l", "log", "-m", "fast", "-w", "-o", &options, action]);
    }

    pub fn url(&self) -> String {
        format!("postgres://feedwatch@127.0.0.1:{}/postgres", self.port)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.control("stop");
    }
}
