//! Values that must not be shown, and the scrubbing of text that might echo them.

use std::fmt;

use std::ops::Range;

use base64::Engine;
use itertools::Itertools;

use super::escapes::{first_unescaped, opens_an_escape, unescaped};
use super::text::{lossy, printable};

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

/// Some secrets, with their escapes undone, to be found however a server spells them.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Redactor(Vec<Secret<Vec<u8>>>);

/// Shorter values (`v: 2`) turn up in any text, and are no secret to anyone.
const SHORTEST_SECRET: usize = 4;
/// A secret this long is also looked for in base64 and in any case.
const UNMISTAKABLE: usize = 12;
/// This much of a secret counts where the text has been cut short.
const TELLING_START: usize = 6;

/// The length of the spelling of `secret` that `text` starts with.
fn spelling(secret: &[u8], text: &[u8]) -> Option<usize> {
    let mut length = 0;
    for (matched, wanted) in secret.iter().enumerate() {
        let rest = &text[length..];
        let is_it =
            |byte: u8| byte == *wanted || (secret.len() >= UNMISTAKABLE && byte.eq_ignore_ascii_case(wanted));
        match first_unescaped(rest) {
            Some((byte, more)) if is_it(byte) => length += more,
            // It only looked like an escape, together with what follows the secret.
            _ if rest.first() == Some(wanted) => length += 1,
            _ => return (matched >= TELLING_START && rest.starts_with("…".as_bytes())).then_some(length),
        }
    }
    Some(length)
}

impl Redactor {
    pub fn add(&mut self, secret: &str) {
        // `Bearer abc` is echoed as `abc` too.
        let last_word = secret.rsplit(' ').next().unwrap_or(secret);
        let plain = percent_encoding::percent_decode_str(last_word).collect_vec();
        let mut forms = vec![unescaped(secret.as_bytes()), unescaped(last_word.as_bytes())];
        if plain.len() >= UNMISTAKABLE {
            // Inside longer text, it can start at any of three places in a group.
            let groups = (0..3).map(|skipped| &plain[skipped..skipped + (plain.len() - skipped) / 3 * 3]);
            forms.extend(groups.map(|it| unescaped(base64::prelude::BASE64_STANDARD.encode(it).as_bytes())));
        }
        self.include(&Self(forms.into_iter().filter(|it| it.len() >= SHORTEST_SECRET).map(Secret).collect()));
    }

    pub fn include(&mut self, other: &Redactor) {
        for secret in &other.0 {
            if !self.0.contains(secret) {
                self.0.push(secret.clone());
            }
        }
    }

    /// Changes when the secrets do, and is too short to give them away.
    pub fn mark(&self) -> String {
        super::short_hash(self.0.iter().map(|secret| secret.0.as_slice()).sorted().collect_vec().concat(), 4)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In order, and apart from each other.
    fn places(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut places: Vec<Range<usize>> = Vec::new();
        if self.is_empty() {
            return places;
        }
        let mut may_start = [false; 256];
        for first in self.0.iter().map(|secret| secret.0[0]) {
            for byte in [first.to_ascii_lowercase(), first.to_ascii_uppercase(), b'+'] {
                may_start[usize::from(byte)] = true;
            }
        }
        let starts = text.iter().positions(|byte| may_start[usize::from(*byte)] || opens_an_escape(*byte));
        for start in starts {
            let longest = self.0.iter().filter_map(|secret| spelling(&secret.0, &text[start..])).max();
            match (longest, places.last_mut()) {
                (Some(length), Some(last)) if start < last.end => last.end = last.end.max(start + length),
                (Some(length), _) => places.push(start..start + length),
                (None, _) => {}
            }
        }
        places
    }

    pub fn finds(&self, text: impl AsRef<[u8]>) -> bool {
        !self.places(text.as_ref()).is_empty()
    }

    pub fn redact(&self, text: &str) -> String {
        let (text, mut bytes, mut from) = (text.as_bytes(), Vec::new(), 0);
        for place in self.places(text) {
            bytes.extend_from_slice(&text[from..place.start]);
            bytes.extend_from_slice(b"***");
            from = place.end;
        }
        bytes.extend_from_slice(&text[from..]);
        lossy(&bytes).into_owned()
    }

    /// Outside text made fit to show: no secrets, one line, at most `longest` characters.
    pub fn clean(&self, text: &str, longest: usize) -> String {
        printable(&self.redact(text), longest)
    }

    /// The start of a server's own page or message. One that has seen a secret may repeat it in any encoding,
    /// so only its plain words are shown.
    pub fn excerpt(&self, page: &[u8], longest: usize) -> String {
        let text = self.redact(&lossy(&page[..page.len().min(8192)]));
        if self.is_empty() {
            return printable(&text.split_whitespace().join(" "), longest);
        }
        let words = text.split(|it: char| it.is_whitespace() || "\"'<>{}[](),:".contains(it));
        let shown =
            words.filter(|word| !word.is_empty()).map(|word| if self.is_plain(word) { word } else { "***" });
        printable(&shown.dedup().join(" "), longest)
    }

    fn is_plain(&self, word: &str) -> bool {
        let word = word.trim_end_matches(['.', '!', '?']).trim_start_matches('/');
        let is_status = word.len() == 3 && word.parse().is_ok_and(|code: u16| (400..600).contains(&code));
        let is_one_case =
            word.chars().skip(1).all(char::is_lowercase) || word.chars().all(char::is_uppercase);
        let is_word = (2..=14).contains(&word.len()) && word.chars().all(char::is_alphabetic) && is_one_case;
        let is_in = |secret: &Secret<Vec<u8>>| {
            secret.0.windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
        };
        word == "a" || is_status || (is_word && (word.len() < SHORTEST_SECRET || !self.0.iter().any(is_in)))
    }

    /// Overwrites secrets in place, so that a protobuf message keeps its lengths and still decodes.
    pub fn mask(&self, body: &[u8]) -> Vec<u8> {
        let mut masked = body.to_vec();
        for place in self.places(body) {
            masked[place].fill(b'*');
        }
        masked
    }

    /// Whether a secret is anywhere in what `reader` gives.
    pub fn finds_in(&self, mut reader: impl std::io::Read) -> std::io::Result<bool> {
        use std::io::Read;
        // Room for a secret whose every byte is escaped twice.
        let overlap = self.0.iter().map(|secret| secret.0.len() * 12).max().unwrap_or(0);
        let mut window = Vec::new();
        while (&mut reader).take(1 << 20).read_to_end(&mut window)? > 0 {
            if self.finds(&window) {
                return Ok(true);
            }
            window.drain(..window.len().saturating_sub(overlap));
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hiding(secret: &str) -> Redactor {
        let mut redactor = Redactor::default();
        redactor.add(secret);
        redactor
    }

    #[test]
    fn an_echo_is_hidden_through_any_mix_of_escapes() {
        let redactor = hiding("Bearer k/e+y=1");
        let spellings = [
            "k/e+y=1",
            "k%2Fe%2By%3D1",
            "k%2fe%2by=1",
            "k%252Fe%252By%253D1",
            r"k\/e\u002By\u003d1",
            "k&#47;e&#x2B;y&equals;1",
            "k&amp;#47;e y=1",
            "%6b/e+y=1",
        ];
        for spelling in spellings {
            assert_eq!(redactor.redact(&format!("<{spelling}>")), "<***>", "{spelling}");
        }
        assert_eq!(redactor.mask(b"<k/e+y=1>"), b"<*******>");
        assert_eq!(redactor.redact("k/e+y=2"), "k/e+y=2");
        assert!(!format!("{redactor:?}").contains("y=1"));
    }

    #[test]
    fn a_long_secret_is_hidden_in_capitals_in_base64_and_when_cut_short() {
        let redactor = hiding("f00dfeed77c0ffee42");
        assert_eq!(redactor.redact("F00DFEED77C0FFEE42, f00dfeed7…"), "***, ***…");
        for before in ["", "k", "k="] {
            assert!(
                redactor
                    .finds(base64::prelude::BASE64_STANDARD.encode(format!("{before}f00dfeed77c0ffee42&")))
            );
        }
    }

    #[test]
    fn only_the_plain_words_of_a_page_are_shown_once_its_server_has_seen_a_secret() {
        let page = br#"{"error": "Invalid key", "status": 403, "hex": "6f70656e2d736573", "start": "open"}"#;
        assert_eq!(
            hiding("open-sesame").excerpt(page, 200),
            "error Invalid key status 403 hex *** start ***"
        );
        assert_eq!(Redactor::default().excerpt(b"no  trip\n12", 200), "no trip 12");
    }

    #[test]
    fn a_secret_is_found_across_the_reads_of_a_long_file() {
        let text = [&vec![b'.'; (1 << 20) - 4], b"open-sesame".as_slice()].concat();
        assert!(hiding("open-sesame").finds_in(text.as_slice()).unwrap());
        assert!(!hiding("open-sesamE2").finds_in(text.as_slice()).unwrap());
    }
}
