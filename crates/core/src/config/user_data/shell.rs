//! Splits a shell script into commands and words, well enough to tell what one call in user data was given.
//!
//! Nothing is run. Quotes, backslashes, comments and variables that the script itself sets are understood, and any
//! other `$` stays as it was written.

use std::collections::HashMap;
use std::iter::Peekable;
use std::str::Chars;

/// The most bytes that all the variables of a script may expand to, since each assignment can double a value.
const MOST_EXPANDED_BYTES: usize = 1024 * 1024;

/// The words of each command, in the order of the script. Redirections are left out.
pub fn commands(script: &str) -> Vec<Vec<String>> {
    let mut splitter = Splitter { chars: script.chars().peekable(), variables: HashMap::new(), expanded_bytes: 0 };
    let mut commands = Vec::new();
    while splitter.chars.peek().is_some() {
        let words = splitter.command();
        splitter.note_assignments(&words);
        commands.push(words);
    }
    commands
}

/// The name and the value, if a word has the form `NAME=value`.
pub fn assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(name, _)| !name.is_empty() && name.chars().all(is_name_character))
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

struct Splitter<'a> {
    chars: Peekable<Chars<'a>>,
    variables: HashMap<String, String>,
    expanded_bytes: usize,
}

impl Splitter<'_> {
    /// Reads up to the end of the next command.
    fn command(&mut self) -> Vec<String> {
        let mut words = Vec::new();
        // None between words. A pair of empty quotes makes an empty word.
        let mut word: Option<String> = None;
        while let Some(c) = self.chars.next() {
            match c {
                '\n' | ';' | '&' | '|' => break,
                ' ' | '\t' => words.extend(word.take()),
                '#' if word.is_none() => self.skip_rest_of_line(),
                '>' | '<' => {
                    // A digit before the sign is the number of the stream, as in `2>&1`.
                    word.take_if(|word| word.len() == 1 && word.starts_with(|c: char| c.is_ascii_digit()));
                    self.skip_rest_of_line();
                }
                '\\' => {
                    if let Some(escaped) = self.chars.next().filter(|escaped| *escaped != '\n') {
                        word.get_or_insert_default().push(escaped);
                    }
                }
                '\'' => word.get_or_insert_default().extend(self.chars.by_ref().take_while(|quoted| *quoted != '\'')),
                '"' => self.read_double_quoted(word.get_or_insert_default()),
                '$' => self.read_variable(word.get_or_insert_default()),
                _ => word.get_or_insert_default().push(c),
            }
        }
        words.extend(word);
        words
    }

    fn skip_rest_of_line(&mut self) {
        while self.chars.next_if(|c| *c != '\n').is_some() {}
    }

    /// Adds to `word` all up to the closing double quote.
    fn read_double_quoted(&mut self, word: &mut String) {
        while let Some(c) = self.chars.next() {
            match c {
                '"' => return,
                '$' => self.read_variable(word),
                '\\' => match self.chars.next_if(|next| "\"\\$`\n".contains(*next)) {
                    Some('\n') => {}
                    Some(escaped) => word.push(escaped),
                    None => word.push(c),
                },
                _ => word.push(c),
            }
        }
    }

    /// Adds to `word` the value of the variable that follows a `$`, or its spelling if the value is not known.
    fn read_variable(&mut self, word: &mut String) {
        let closing = match self.chars.peek() {
            Some('{') => Some('}'),
            Some('(') => Some(')'),
            _ => None,
        };
        let mut written = String::new();
        match closing {
            Some(closing) => {
                written.extend(self.chars.by_ref().take_while(|c| *c != closing));
                written.push(closing);
            }
            None => written.extend(std::iter::from_fn(|| self.chars.next_if(|c| is_name_character(*c)))),
        }
        match self.variables.get(written.trim_matches(['{', '}'])) {
            Some(value) if self.expanded_bytes + value.len() <= MOST_EXPANDED_BYTES => {
                self.expanded_bytes += value.len();
                word.push_str(value);
            }
            _ => {
                word.push('$');
                word.push_str(&written);
            }
        }
    }

    fn note_assignments(&mut self, words: &[String]) {
        let after_export = words.iter().skip_while(|word| *word == "export");
        for (name, value) in after_export.map_while(|word| assignment(word)) {
            self.variables.insert(name.to_owned(), value.to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_those_that_a_shell_would_pass() {
        let script =
            "export A='x y' # it's\nrun \"$A\" ${A}z \\\n  '$A' \"q\\\"\" $B '' \"$(id -u)\" 2>&1; lost\nnext && last";
        let found: Vec<String> = commands(script).iter().map(|words| words.join("|")).collect();
        assert_eq!(found, ["export|A=x y", "run|x y|x yz|$A|q\"|$B||$(id -u)", "next", "", "last"]);
    }

    #[test]
    fn doubling_a_variable_ends_at_the_limit() {
        let bytes: usize = commands(&format!("A=x\n{}", "A=$A$A\n".repeat(80))).concat().iter().map(String::len).sum();
        assert!(bytes < 2 * MOST_EXPANDED_BYTES);
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn a_word_in_single_quotes_stays_as_it_is(word in "[a$\"\\\\ #;>é\n]{0,12}") {
            assert_eq!(commands(&format!("run '{word}'")), [["run", word.as_str()]]);
        }
    }
}
