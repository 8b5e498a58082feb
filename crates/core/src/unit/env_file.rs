//! The syntax of `EnvironmentFile=`: no expansion, no `export`, and quotes much as in a shell.

use super::is_variable_name;

pub fn parse(text: &str) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    let mut rest = text.trim_ascii_start();
    while !rest.is_empty() {
        let line_end = rest.find('\n').unwrap_or(rest.len());
        match rest[..line_end].split_once('=').filter(|_| !rest.starts_with(['#', ';'])) {
            Some((name, _)) => {
                let value;
                (value, rest) = value_of(&rest[name.len() + 1..]);
                if is_variable_name(name.trim_ascii_end()) {
                    variables.push((name.trim_ascii_end().to_owned(), value));
                }
            }
            None => rest = &rest[line_end..],
        }
        rest = rest.trim_ascii_start();
    }
    variables
}

fn value_of(text: &str) -> (String, &str) {
    // `kept` is how much of the value survives the trimming of trailing blanks.
    let (mut value, mut kept, mut quote, mut bare) = (String::new(), 0, None, false);
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (None, '\n') => break,
            (None, ' ' | '\t' | '\r') => {
                value.extend(bare.then_some(c));
                continue;
            }
            (None, '"' | '\'') if !bare => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            (None | Some('"'), '\\') => match chars.next() {
                Some('\n') | None => {}
                Some(next) if quote.is_none() || "\"\\$`".contains(next) => value.push(next),
                Some(next) => value.extend([c, next]),
            },
            _ => value.push(c),
        }
        bare |= quote.is_none() && !matches!(c, '"' | '\'');
        kept = value.len();
    }
    value.truncate(kept);
    (value, chars.as_str())
}

pub fn line(name: &str, value: &str) -> String {
    let escaped: String =
        value.chars().flat_map(|c| "\"\\$`".contains(c).then_some('\\').into_iter().chain([c])).collect();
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
