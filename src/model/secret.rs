//! Values that must not be shown, and the scrubbing of text that might echo them.

use std::fmt;

use memchr::memmem;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// A value that hides from `Debug`, and has no `Display` or `Serialize`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Secret<T = String>(T);

impl<T> Secret<T> {
    pub fn new(value: T) -> Self {
        Self(value)
    }

    pub fn expose(&self) -> &T {
        &self.0
    }
}

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

/// Every spelling of some secrets that a server might send back, longest first.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Redactor(Vec<Secret>);

/// Shorter values (`v: 2`) turn up in any text, and are no secret to anyone.
const SHORTEST_SECRET: usize = 4;

impl Redactor {
    pub fn add(&mut self, secret: &str) {
        // `Bearer abc` is echoed as `abc` too.
        let last_word = secret.rsplit(' ').next().unwrap_or(secret);
        for value in [secret, last_word] {
            let decoded = percent_decode_str(value).decode_utf8_lossy();
            let spellings = [
                value.to_owned(),
                utf8_percent_encode(&decoded, NON_ALPHANUMERIC).to_string(),
                url::form_urlencoded::byte_serialize(decoded.as_bytes()).collect(),
                decoded.replace('/', "\\/"),
                decoded.replace('&', "&amp;"),
                decoded.replace('+', " "),
                decoded.into_owned(),
            ];
            for spelling in spellings.map(Secret) {
                if spelling.0.len() >= SHORTEST_SECRET && !self.0.contains(&spelling) {
                    self.0.push(spelling);
                }
            }
        }
        self.0.sort_by_key(|spelling| std::cmp::Reverse(spelling.0.len()));
    }

    pub fn include(&mut self, other: &Redactor) {
        let new: Vec<_> = other.0.iter().filter(|spelling| !self.0.contains(spelling)).cloned().collect();
        self.0.extend(new);
        self.0.sort_by_key(|spelling| std::cmp::Reverse(spelling.0.len()));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn finds(&self, text: &str) -> bool {
        self.0.iter().any(|secret| text.contains(&secret.0))
    }

    pub fn redact(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(&secret.0, "***"))
    }

    /// Outside text made fit to show: no secrets, one line, at most `longest` characters.
    pub fn clean(&self, text: &str, longest: usize) -> String {
        super::text::printable(&self.redact(text), longest)
    }

    /// Overwrites secrets in place, so that a protobuf message keeps its lengths and still decodes.
    pub fn mask(&self, body: &[u8]) -> Vec<u8> {
        let mut masked = body.to_vec();
        for secret in &self.0 {
            for at in memmem::find_iter(body, &secret.0) {
                masked[at..at + secret.0.len()].fill(b'*');
            }
        }
        masked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_echo_is_hidden_in_any_common_encoding() {
        let mut redactor = Redactor::default();
        redactor.add("Bearer k/e+y=1");
        assert_eq!(redactor.redact(r"k/e+y=1 k%2Fe%2By%3D1 k\/e+y=1"), "*** *** ***");
        assert_eq!(redactor.mask(b"<k/e+y=1>"), b"<*******>");
        assert!(!format!("{redactor:?}").contains("y=1"));
    }
}
