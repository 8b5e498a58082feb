//! The few pieces of roff that the manual's pages are made of.

use crate::MADE_BY;

/// Plain text as one line of roff. What stands between backticks becomes bold.
pub fn escape(text: &str) -> String {
    let text = text.replace('\\', "\\e").replace('-', "\\-").replace('\n', " ").replace('…', "...");
    let mut line = String::new();
    for (index, part) in text.split('`').enumerate() {
        let is_between_backticks = index % 2 == 1;
        if is_between_backticks {
            line += &format!("\\fB{part}\\fR");
        } else {
            line += part;
        }
    }
    // roff takes a line that starts with one of these for a request, unless a character of no width comes first.
    if line.starts_with(['.', '\'']) { format!("\\&{line}") } else { line }
}

/// The start of a page, up to and including its NAME section. It turns hyphenation and justification off.
pub fn head(name: &str, section: u8, purpose: &str) -> String {
    let title = name.to_uppercase();
    let version = env!("CARGO_PKG_VERSION");
    format!(
        ".\\\" {MADE_BY}\n.TH {title} {section} \"\" \"nodestrap {version}\"\n.nh\n.ad l\n.SH NAME\n{name} \\- {purpose}\n"
    )
}

/// Plain texts, each as a paragraph.
pub fn paragraphs(texts: &[&str]) -> String {
    let escaped: Vec<String> = texts.iter().map(|text| escape(text)).collect();
    escaped.join("\n.PP\n") + "\n"
}

/// Lines that are shown as they are, indented.
pub fn example(text: &str) -> String {
    let lines: Vec<String> = text.lines().map(escape).collect();
    format!(".PP\n.RS 4\n.EX\n{}\n.EE\n.RE\n", lines.join("\n"))
}

/// A subsection's heading and first paragraph.
pub fn subsection(heading: &str, text: &str) -> String {
    format!(".SS \"{}\"\n{}\n", escape(heading), escape(text))
}

/// A term in bold, with its text indented below it.
pub fn entry(term: &str, text: &str) -> String {
    format!(".TP\n\\fB{}\\fR\n{}\n", escape(term), escape(text))
}

/// An `entry` for each pair of a term and its text.
pub fn entries(pairs: &[(&str, &str)]) -> String {
    pairs.iter().map(|(term, text)| entry(term, text)).collect()
}
