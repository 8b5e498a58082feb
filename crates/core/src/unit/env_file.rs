//! The syntax of `EnvironmentFile=`: no expansion, no `export`, and quotes much as in a shell.

use super::is_variable_name;

/// The characters that a backslash escapes between double quotes.
const ESCAPED_IN_DOUBLE_QUOTES: [char; 4] = ['"', '\\', '$', '`'];

/// The names and values in a file, in order. As in systemd, a line that is no valid assignment is passed over.
pub fn parse(text: &str) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    let mut rest = text.trim_ascii_start();
    while !rest.is_empty() {
        let line_end = rest.find('\n').unwrap_or(rest.len());
        let line = &rest[..line_end];
        let is_comment = line.starts_with(['#', ';']);
        if !is_comment && let Some(equals) = line.find('=') {
            let name = line[..equals].trim_ascii_end();
            // The value is read from the whole text, since it may go on past this line.
            let (value, after_value) = read_value(&rest[equals + 1..]);
            if is_variable_name(name) {
                variables.push((name.to_owned(), value));
            }
            rest = after_value;
        } else {
            rest = &rest[line_end..];
        }
        rest = rest.trim_ascii_start();
    }
    variables
}

/// Reads the value at the start of `text`, up to a line end that is neither quoted nor escaped. Returns the value and
/// the text after it.
fn read_value(text: &str) -> (String, &str) {
    let mut value = String::new();
    // Unquoted blanks at the end are no part of the value, so it is cut back to this length.
    let mut length_without_blanks = 0;
    let mut open_quote = None;
    // Once unquoted text has begun, blanks count and quotes are ordinary characters.
    let mut has_unquoted_text = false;
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (open_quote, c) {
            (None, '\n') => break,
            (None, ' ' | '\t' | '\r') => {
                if has_unquoted_text {
                    value.push(c);
                }
                continue;
            }
            (None, '"' | '\'') if !has_unquoted_text => open_quote = Some(c),
            (Some(quote), _) if quote == c => open_quote = None,
            // Between single quotes a backslash is an ordinary character.
            (None | Some('"'), '\\') => match chars.next() {
                // A backslash before a line end joins the two lines.
                Some('\n') | None => {}
                Some(next) if open_quote.is_none() || ESCAPED_IN_DOUBLE_QUOTES.contains(&next) => value.push(next),
                Some(next) => value.extend(['\\', next]),
            },
            _ => value.push(c),
        }
        if open_quote.is_none() && !matches!(c, '"' | '\'') {
            has_unquoted_text = true;
        }
        length_without_blanks = value.len();
    }
    value.truncate(length_without_blanks);
    (value, chars.as_str())
}

/// An assignment, with its line end, from which systemd reads exactly this value.
pub fn line(name: &str, value: &str) -> String {
    let mut escaped = String::new();
    for c in value.chars() {
        if ESCAPED_IN_DOUBLE_QUOTES.contains(&c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    format!("{name}=\"{escaped}\"\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_read_as_systemd_reads_them() {
        let text = "# A=no\nA=x  y \t\n B = \"q \\\" \\n\"\nC='a\nb'\nexport D=1\nE=a\\\nb \"c\"\nF=";
        let found: Vec<String> = parse(text).iter().map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(found, ["A=x  y", "B=q \" \\n", "C=a\nb", "E=ab \"c\"", "F="]);
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn any_value_comes_back(value in "[a é\n\t\"'\\\\$`#=]{0,20}") {
            assert_eq!(parse(&line("K", &value)), [("K".to_owned(), value)]);
        }
    }
}
