//! Telling hosts on the public internet from those nearer home.

use std::net::IpAddr;

use url::{Host, Url};

/// A host's name, which may start with `*.` and end with a port.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct HostPattern(String);

impl std::str::FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        let name = text.strip_prefix("*.").unwrap_or(&text);
        let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_.[]:".contains(character);
        if name.is_empty() || !name.chars().all(is_plain) {
            return Err("expected a host alone, such as rt.example.org or *.example.org".to_owned());
        }
        Ok(Self(text))
    }
}

impl std::fmt::Display for HostPattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.0)
    }
}

impl HostPattern {
    /// `host` is `name:port`.
    pub fn matches(&self, host: &str) -> bool {
        let name = host.rsplit_once(':').map_or(host, |(name, _)| name);
        [host, name]
            .iter()
            .any(|it| self.0.strip_prefix('*').map_or(**it == self.0, |ending| it.ends_with(ending)))
    }
}

/// `name:port`, of an address as it is shown. Nothing for a path, or where a variable holds the host.
pub fn shown_host(address: &str) -> Option<String> {
    let url = Url::parse(address).ok()?;
    Some(format!("{}:{}", url.host_str().filter(|name| !name.contains('$'))?, url.port_or_known_default()?))
}

/// Anything that is not a host on the public internet.
pub fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(ip) => {
            let is_reserved = matches!(
                ip.octets(),
                [0 | 224.., ..] | [100, 64..=127, ..] | [198, 18 | 19, ..] | [192, 0, 0, _]
            );
            ip.is_private() || ip.is_loopback() || ip.is_link_local() || is_reserved
        }
        IpAddr::V6(ip) => match ip.segments() {
            [0x64, 0xff9b, .., high, low] | [0x2002, high, low, ..] => {
                is_private(IpAddr::from((u32::from(high) << 16 | u32::from(low)).to_be_bytes()))
            }
            [first, ..] => first & 0xe000 != 0x2000,
        },
    }
}

fn literal_address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(ip) => Some(ip.into()),
        Host::Ipv6(ip) => Some(ip.into()),
        Host::Domain(name) => {
            let name = name.trim_end_matches('.');
            (name == "localhost" || name.ends_with(".localhost")).then_some([127, 0, 0, 1].into())
        }
    }
}

/// Whether the URL itself shows a private address. Names are checked when they are looked up.
pub fn is_private_host(url: &Url) -> bool {
    literal_address(url).is_some_and(is_private)
}

pub fn is_loopback_host(url: &Url) -> bool {
    literal_address(url).is_some_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_ranges_end_where_they_should() {
        let private = |text: &str| is_private(text.parse().unwrap());
        assert!(
            [
                "10.0.0.1",
                "172.31.0.1",
                "169.254.0.1",
                "100.64.0.1",
                "0.0.0.0",
                "fd00::1",
                "fe80::1",
                "64:ff9b::a00:1"
            ]
            .into_iter()
            .all(private)
        );
        assert!(!["172.32.0.1", "100.128.0.1", "203.0.113.1", "2001:db8::1"].into_iter().any(private));
    }
}
