//! Our own proxy, from HTTP_PROXY and the like: where it is used, and what it hides from us.

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use url::Url;

use crate::model::address::{is_loopback_host, is_private, is_private_host};
use crate::model::{Failure, FailureKind};

pub(super) struct Proxies(Matcher);

impl Proxies {
    pub fn of_system() -> Self {
        Self(Matcher::from_system())
    }

    /// A proxy cannot reach our loopback.
    pub fn for_url(&self, url: &Url) -> Option<Intercept> {
        if is_loopback_host(url) {
            return None;
        }
        self.0.intercept(&url.origin().ascii_serialization().parse().ok()?)
    }
}

/// Whether a host that the proxy would look up is a private one, as far as can be told from here.
pub(super) async fn leads_inside(url: &Url) -> bool {
    let Some(name) = url.domain().map(|name| name.trim_end_matches('.')) else { return is_private_host(url) };
    let endings = [".localhost", ".local", ".internal", ".lan", ".corp", ".home.arpa", ".svc"];
    if !name.contains('.') || endings.iter().any(|ending| name.ends_with(ending)) {
        return true;
    }
    // RFC 6761 says not to look these up.
    if name.ends_with(".invalid") {
        return false;
    }
    // Behind a proxy there is often no name server for the outside, and asking may hang.
    let lookup = tokio::time::timeout(std::time::Duration::from_secs(2), tokio::net::lookup_host((name, 0)));
    matches!(lookup.await.map(|found| found.map(|mut all| all.any(|it| is_private(it.ip())))), Ok(Ok(true)))
}

/// The HTTP library does not say with which status a tunnel was refused, so this asks once more.
pub(super) async fn refused_tunnel(proxy: &Intercept, url: &Url) -> Failure {
    match tunnel_status(proxy, url).await {
        Some(status @ (200 | 500..)) => FailureKind::Connection.because(match status {
            200 => "the connection failed: a proxy on the way could not reach the server".to_owned(),
            _ => format!("the connection failed: a proxy on the way cannot reach the server (HTTP {status})"),
        }),
        Some(status) => FailureKind::Local
            .because(format!("our proxy refuses this host with HTTP {status}; allow the host there")),
        None => FailureKind::Local.because("our proxy refuses to connect to this host"),
    }
}

async fn tunnel_status(proxy: &Intercept, url: &Url) -> Option<u16> {
    let uri = proxy.uri();
    if uri.scheme_str() != Some("http") {
        return None;
    }
    let target = format!("{}:{}", url.host_str()?, url.port_or_known_default()?);
    let mut request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n");
    if let Some(login) = proxy.basic_auth() {
        request += &format!("Proxy-Authorization: {}\r\n", login.to_str().ok()?);
    }
    let address = format!("{}:{}", uri.host()?, uri.port_u16().unwrap_or(80));
    let mut stream = TcpStream::connect(address).await.ok()?;
    stream.write_all((request + "\r\n").as_bytes()).await.ok()?;
    let mut line = String::new();
    BufReader::new(stream.take(1024)).read_line(&mut line).await.ok()?;
    line.split_whitespace().nth(1)?.parse().ok()
}
