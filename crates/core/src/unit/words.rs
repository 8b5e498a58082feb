//! Splitting lines into words, and quoting words so that they come back unchanged.

const BLANKS: [char; 4] = [' ', '\t', '\n', '\r'];

/// One word of a line.
#[derive(Debug, PartialEq)]
pub struct Word<'a> {
    /// As written, with its quotes and escapes.
    pub raw: &'a str,
    /// As systemd passes it on.
    pub text: String,
}

/// systemd splits text in two slightly different ways.
#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    /// A setting in a unit file: C's escapes are decoded, and an unclosed quote loses the rest of the line.
    UnitFile,
    /// The value of a `$NAME` in a command: a backslash only protects the next character, and a quote may stay open.
    Variable,
}

/// Splits a unit file's value. As in systemd, an unclosed quote loses the rest of the line.
pub fn split(line: &str) -> Vec<Word<'_>> {
    split_with(line, Syntax::UnitFile)
}

/// Splits a variable's value as `$NAME` does: quotes count, and a backslash only protects the next character.
pub fn split_value(value: &str) -> Vec<String> {
    split_with(value, Syntax::Variable).into_iter().map(|word| word.text).collect()
}

fn split_with(line: &str, syntax: Syntax) -> Vec<Word<'_>> {
    let mut words = Vec::new();
    let mut rest = line.trim_start_matches(BLANKS);
    while !rest.is_empty() {
        let Some(word) = first_word(rest, syntax) else { break };
        rest = rest[word.raw.len()..].trim_start_matches(BLANKS);
        words.push(word);
    }
    words
}

/// The word at the start of `line`, or none if it leaves a quote open where the syntax forbids that.
fn first_word(line: &str, syntax: Syntax) -> Option<Word<'_>> {
    // Bytes, not characters, because several `\xNN` may make up one character.
    let mut bytes = Vec::new();
    let mut open_quote = None;
    let mut rest = line;
    while let Some(c) = rest.chars().next() {
        if open_quote.is_none() && BLANKS.contains(&c) {
            break;
        }
        rest = &rest[c.len_utf8()..];
        match c {
            '\\' => rest = unescape(rest, syntax, &mut bytes),
            '"' | '\'' if open_quote.is_none() => open_quote = Some(c),
            _ if open_quote == Some(c) => open_quote = None,
            _ => push_char(&mut bytes, c),
        }
    }
    if open_quote.is_some() && syntax == Syntax::UnitFile {
        return None;
    }
    let raw = &line[..line.len() - rest.len()];
    Some(Word { raw, text: String::from_utf8_lossy(&bytes).into_owned() })
}

/// Decodes the escape at the start of `rest`, which follows a backslash, into `bytes`. Returns the text after it.
fn unescape<'a>(rest: &'a str, syntax: Syntax, bytes: &mut Vec<u8>) -> &'a str {
    let Some(c) = rest.chars().next() else { return rest };
    if syntax == Syntax::UnitFile {
        if let Some(after) = decode_c_escape(rest, bytes) {
            return after;
        }
        // An escape that systemd does not know stays as it is written.
        bytes.push(b'\\');
    }
    push_char(bytes, c);
    &rest[c.len_utf8()..]
}

/// As `unescape`, for C's escapes alone: `n` and its like, `xNN`, octal `NNN`, `uNNNN` and `UNNNNNNNN`.
fn decode_c_escape<'a>(rest: &'a str, bytes: &mut Vec<u8>) -> Option<&'a str> {
    let kind = rest.chars().next()?;
    // Where in `rest` the digits stand, and their base. An octal escape has no letter before its digits, and starts
    // with 3 at most because it must fit in a byte.
    let (digits, radix) = match kind {
        'x' => (1..3, 16),
        '0'..='3' => (0..3, 8),
        'u' => (1..5, 16),
        'U' => (1..9, 16),
        _ => {
            bytes.push(named_escape(kind)?);
            return Some(&rest[1..]);
        }
    };
    let end = digits.end;
    let number = u32::from_str_radix(rest.get(digits)?, radix).ok()?;
    if matches!(kind, 'u' | 'U') {
        push_char(bytes, char::from_u32(number)?);
    } else {
        bytes.push(number as u8);
    }
    Some(&rest[end..])
}

/// The byte that a backslash and this one character stand for.
fn named_escape(c: char) -> Option<u8> {
    match c {
        'a' => Some(0x07),
        'b' => Some(0x08),
        'f' => Some(0x0c),
        'n' => Some(b'\n'),
        'r' => Some(b'\r'),
        't' => Some(b'\t'),
        'v' => Some(0x0b),
        's' => Some(b' '),
        '\\' | '"' | '\'' => Some(c as u8),
        _ => None,
    }
}

fn push_char(bytes: &mut Vec<u8>, c: char) {
    bytes.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
}

/// Whether systemd can pass this text on. It drops NUL and Unicode's noncharacters, whatever the quoting.
pub fn can_carry(text: &str) -> bool {
    !text.chars().any(|c| c == '\0' || is_noncharacter(c))
}

/// Unicode's noncharacters are one block, and the last two code points of each plane.
fn is_noncharacter(c: char) -> bool {
    let ends_a_plane = (c as u32) & 0xfffe == 0xfffe;
    ends_a_plane || ('\u{fdd0}'..='\u{fdef}').contains(&c)
}

/// The text as one word in double quotes. A `%` is doubled, or systemd would take it for a specifier.
fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '%' => quoted += "%%",
            _ if c.is_ascii_control() => quoted += &format!("\\x{:02x}", c as u32),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

/// One argument of a command line. `expands` says whether systemd will look for variables in it.
pub fn argument(text: &str, expands: bool) -> String {
    let needs_no_quotes = |c: char| c.is_ascii_alphanumeric() || "-_=/.,:@+".contains(c);
    if !text.is_empty() && text.chars().all(needs_no_quotes) {
        return text.to_owned();
    }
    if expands { quote(&text.replace('$', "$$")) } else { quote(text) }
}

/// What follows `Environment=`.
pub fn assignment(name: &str, value: &str) -> String {
    quote(&format!("{name}={value}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(line: &str) -> Vec<String> {
        split(line).into_iter().map(|word| word.text).collect()
    }

    #[test]
    fn lines_split_as_systemd_splits_them() {
        assert_eq!(texts(r#""K=--a --b" L="x y" 'it''s' a\sb\x41\101"#), ["K=--a --b", "L=x y", "its", "a bAA"]);
        assert_eq!(texts(r#"A=1 "B=unclosed"#), ["A=1"]);
        assert_eq!(split_value(r#"--a="b c" \n 'open"#), ["--a=b c", "n", "open"]);
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn any_line_splits_into_its_own_pieces(line in r#"[a-zxuU0-9é \\"']{0,24}"#) {
            for word in split(&line) {
                assert_eq!(texts(word.raw), [word.text]);
            }
        }
    }
}
