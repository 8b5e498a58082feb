//! Splitting lines into words, and quoting words so that they come back unchanged.

#[derive(Debug, PartialEq)]
pub struct Word<'a> {
    /// As written, with its quotes and escapes.
    pub raw: &'a str,
    pub text: String,
}

/// Splits a unit file's value. As in systemd, an unclosed quote loses the rest of the line.
pub fn split(line: &str) -> Vec<Word<'_>> {
    split_with(line, true)
}

/// Splits a variable's value as `$NAME` does: quotes count, and a backslash only protects the next character.
pub fn split_value(value: &str) -> Vec<String> {
    split_with(value, false).into_iter().map(|word| word.text).collect()
}

fn split_with(line: &str, c_escapes: bool) -> Vec<Word<'_>> {
    let is_space = |c: char| " \t\n\r".contains(c);
    let mut words = Vec::new();
    let mut rest = line.trim_start_matches(is_space);
    while !rest.is_empty() {
        let (start, mut text, mut quote) = (rest, Vec::new(), None);
        while let Some(c) = rest.chars().next().filter(|&c| quote.is_some() || !is_space(c)) {
            rest = &rest[c.len_utf8()..];
            match c {
                '\\' => rest = unescape(rest, c_escapes, &mut text),
                '"' | '\'' if quote.is_none() => quote = Some(c),
                _ if quote == Some(c) => quote = None,
                _ => text.extend(c.encode_utf8(&mut [0; 4]).bytes()),
            }
        }
        if quote.is_some() && c_escapes {
            break;
        }
        words.push(Word { raw: &start[..start.len() - rest.len()], text: String::from_utf8_lossy(&text).into_owned() });
        rest = rest.trim_start_matches(is_space);
    }
    words
}

/// Reads what follows a backslash into `text`, and returns the remainder.
fn unescape<'a>(rest: &'a str, c_escapes: bool, text: &mut Vec<u8>) -> &'a str {
    let Some(c) = rest.chars().next() else { return rest };
    let number = |range: std::ops::Range<usize>, radix| u32::from_str_radix(rest.get(range)?, radix).ok();
    if c_escapes {
        let (byte, wide, length) = match c {
            'x' => (number(1..3, 16), None, 3),
            '0'..='3' => (number(0..3, 8), None, 3),
            'u' => (None, number(1..5, 16), 5),
            'U' => (None, number(1..9, 16), 9),
            _ => ("abfnrtvs\\\"'".find(c).map(|index| b"\x07\x08\x0c\n\r\t\x0b \\\"'"[index].into()), None, 1),
        };
        match (byte, wide.and_then(char::from_u32)) {
            (Some(byte), _) => text.push(byte as u8),
            (_, Some(wide)) => text.extend(wide.encode_utf8(&mut [0; 4]).bytes()),
            _ => {
                text.push(b'\\');
                return unescape(rest, false, text);
            }
        }
        return &rest[length..];
    }
    text.extend(&rest.as_bytes()[..c.len_utf8()]);
    &rest[c.len_utf8()..]
}

/// Whether systemd can pass this text on. It drops NUL and Unicode's noncharacters, whatever the quoting.
pub fn can_carry(text: &str) -> bool {
    !text.chars().any(|c| c == '\0' || ('\u{fdd0}'..='\u{fdef}').contains(&c) || c as u32 & 0xfffe == 0xfffe)
}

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
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_=/.,:@+".contains(c)) {
        return text.to_owned();
    }
    quote(&if expands { text.replace('$', "$$") } else { text.to_owned() })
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
