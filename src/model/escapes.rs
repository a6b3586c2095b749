//! Reading text through the escapes that servers put on it: percent, JSON and HTML, one inside another.

const DEEPEST: usize = 4;

/// The byte that the start of `text` stands for, and how long its spelling is. A plus reads as a space.
pub(super) fn first_unescaped(text: &[u8]) -> Option<(u8, usize)> {
    let (mut byte, mut length) = (*text.first()?, 1);
    // `%252F` and `&amp;#47;` are a slash, escaped twice.
    for _ in 0..DEEPEST {
        let Some((inner, more)) = escape_after(byte, &text[length..]) else { break };
        byte = inner;
        length += more;
    }
    Some((if byte == b'+' { b' ' } else { byte }, length))
}

pub(super) fn opens_an_escape(byte: u8) -> bool {
    matches!(byte, b'%' | b'\\' | b'&')
}

pub(super) fn unescaped(mut text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some((byte, length)) = first_unescaped(text) {
        bytes.push(byte);
        text = &text[length..];
    }
    bytes
}

fn number(digits: &[u8], radix: u32) -> Option<u8> {
    digits.iter().all(u8::is_ascii_hexdigit).then_some(())?;
    u8::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

fn escape_after(opener: u8, rest: &[u8]) -> Option<(u8, usize)> {
    match (opener, rest) {
        (b'%' | b'\\', [b'u', ..]) => Some((number(rest.get(1..5)?, 16)?, 5)),
        (b'%', _) => Some((number(rest.get(..2)?, 16)?, 2)),
        (b'\\', [b'x', ..]) => Some((number(rest.get(1..3)?, 16)?, 3)),
        (b'\\', [next, ..]) if next.is_ascii_punctuation() && *next != b'\\' => Some((*next, 1)),
        (b'\\', [b'\\', next, ..]) if *next != b'\\' => Some((b'\\', 1)),
        (b'&', _) => {
            let name = &rest[..rest.iter().take(10).position(|byte| *byte == b';')?];
            Some((entity(name)?, name.len() + 1))
        }
        _ => None,
    }
}

fn entity(name: &[u8]) -> Option<u8> {
    match name {
        [b'#', b'x' | b'X', digits @ ..] => number(digits, 16),
        [b'#', digits @ ..] => number(digits, 10),
        b"amp" => Some(b'&'),
        b"lt" => Some(b'<'),
        b"gt" => Some(b'>'),
        b"quot" => Some(b'"'),
        b"apos" => Some(b'\''),
        b"sol" => Some(b'/'),
        b"plus" => Some(b'+'),
        b"equals" => Some(b'='),
        b"colon" => Some(b':'),
        b"period" => Some(b'.'),
        b"lowbar" => Some(b'_'),
        _ => None,
    }
}
