//! Masking by shape: what tokens, keys and passwords look like in text.

use super::MASK;
use super::names::{NAME_ENDINGS, NAME_INFIX, is_switch};
use regex_lite::{Captures, Regex};
use std::ops::Range;
use std::sync::LazyLock;

/// The length of the part after the dot in a bootstrap token, `abcdef.0123456789abcdef`.
const TOKEN_SECRET_LENGTH: usize = 16;

/// Lower-case text that comes with each secret that is recognised by its own form, and not by a name before it.
const FORM_MARKERS: [&str; 9] =
    ["private key", "@", "k8s-aws-v1.", "eyj", "bearer ", "basic ", "sig=", "signature=", "hooks"];

const LABEL_FLAGS: [&str; 2] = ["--node-labels=", "--register-with-taints="];

/// One way in which a secret appears in text.
struct Shape {
    /// Text that every match holds. Looking for it is much cheaper than running the pattern.
    hint: &'static str,
    /// Group 1 is what leads up to the secret, and is kept. The rest of the match is masked.
    pattern: Regex,
    /// The end of the match that is no part of the secret, and is put back.
    ending: &'static str,
}

impl Shape {
    fn new(hint: &'static str, pattern: &str) -> Self {
        Self { hint, pattern: Regex::new(pattern).expect("the patterns are fixed"), ending: "" }
    }

    /// A shape for the login in a URL. The match ends with the `@` before the host.
    fn login(pattern: &str) -> Self {
        Self { ending: "@", ..Self::new("@", pattern) }
    }

    /// Masks each secret of this shape in `text`.
    fn mask(&self, text: String) -> String {
        if !text.contains(self.hint) {
            return text;
        }
        let mask_match = |found: &Captures| {
            let whole = &found[0];
            let lead = &found[1];
            if is_no_secret(&whole[lead.len()..]) { whole.to_owned() } else { format!("{lead}{MASK}{}", self.ending) }
        };
        self.pattern.replace_all(&text, mask_match).into_owned()
    }
}

/// Whether what follows a secret's name is plainly none: nothing, a switch such as `false`, or the sign that YAML's
/// value comes on the next lines.
fn is_no_secret(value: &str) -> bool {
    // A match may run on to the end of its line, over further flags or a comment.
    let mut words = value.split_whitespace();
    let Some(first) = words.next() else { return true };
    let is_alone = words.next().is_none_or(|next| next.starts_with(['-', '#', '\\', '$']));
    let word = first.trim_end_matches([',', ']', '}', ')', ';']);
    is_alone && (is_switch(word) || ["|", "|-", "|+", ">", ">-", ">+"].contains(&word))
}

static BY_FORM: LazyLock<Vec<Shape>> = LazyLock::new(shapes_by_form);
static BY_NAME: LazyLock<Vec<Shape>> = LazyLock::new(shapes_by_name);

/// Secrets that can be recognised by themselves.
fn shapes_by_form() -> Vec<Shape> {
    vec![
        // A PEM private key, also one whose end is cut off.
        Shape::new("PRIVATE KEY", r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)"),
        // scheme://user:password@host
        Shape::login(r#"(://[^/\s:@"]*:)[^\s"]*@"#),
        // scheme://token@host, where a long user name is taken for a token.
        Shape::login(r#"(://)[^/\s:@"]{16,}@"#),
        // HTTPS_PROXY=user:password@host, since a proxy may be written without a scheme.
        Shape::login(r#"(?i)(proxy\\?"?\s*[=:]\s*\\?"?[^/\s:@"]+:)[^/\s"]*@"#),
        // HTTPS_PROXY=http://user:two words@host. Digits alone after the colon are a port, and not a password's start.
        Shape::login(r#"(?i)(proxy\\?"?\s*[=:]\s*\\?["']?(?:\w+://)?[\w.%-]+:)\d*[^\d\s"'/@,][^"'\n@=]* [^"'\n@=]*@"#),
        // A bootstrap token. The ID before the dot is public.
        Shape::new(".", r"(\b[a-z0-9]{6}\.)[a-z0-9]{16}\b"),
        // A token for EKS.
        Shape::new("k8s-aws-v1.", r"(k8s-aws-v1\.)[\w-]+"),
        // A JSON Web Token, such as a service account's.
        Shape::new("eyJ", r"()\beyJ[\w-]{8,}\.[\w-]*\.[\w-]+"),
        // An Authorization header's value. It must hold a digit or a capital, so that "bearer credentials" stays.
        Shape::new(" ", r"(\b(?:[Bb]earer|Basic) )[\w.~+/-]*[0-9A-Z][\w.~+/-]{6,}=*"),
        // The signature of a presigned URL.
        Shape::new("=", r#"(?i)([?&](?:x-amz-signature|signature|sig)=)[^\s&"]+"#),
        // A chat service's webhook, whose path is its password.
        Shape::new("hooks", r#"(://hooks\.[\w.]+/|/api/webhooks/)[^\s"]+"#),
    ]
}

/// Secrets that are recognised by the name of the key, variable or flag before them.
fn shapes_by_name() -> Vec<Shape> {
    let endings = NAME_ENDINGS.join("|");
    let key = format!(r"(?:{endings}|{NAME_INFIX}\w*)");
    vec![
        // "NAME=several words", as in a unit.
        Shape::new("=", &format!(r#"(?i)("[\w.-]*{key}=)(?:[^"\\\n]|\\.)+"#)),
        // name = "text" and "name": "text".
        Shape::new("\"", &format!(r#"(?i)({key}"?[ \t]*[=:][ \t]*(?:\[\s*)?")(?:[^"\\\n]|\\.)+"#)),
        // \"name\": \"text\", as in JSON that is quoted inside JSON.
        Shape::new("\\\"", &format!(r#"(?i)({key}(?:\\")?[ \t]*[=:][ \t]*\\")[^"\\\n]+"#)),
        // name: 'text'
        Shape::new("'", &format!(r#"(?i)({key}"?[ \t]*[=:][ \t]*\[?')[^'\n]+"#)),
        // A container's variable: the name on one line and the value on the next.
        Shape::new("value", &format!(r#"(?i)(name"?:\s*"?[\w.-]*{key}"?,?\s*"?value"?:\s*"?)[^\n"]+"#)),
        // NAME=text and name: text on lines of their own, also in a diff.
        Shape::new("", &format!(r#"(?im)(^[ \t+-]*[\w.-]*{key}(?:=|:[ \t]+))[^\s"'{{\[].*"#)),
        // name=text anywhere.
        Shape::new("=", &format!(r#"(?i)({key}=)[^\s"'\\&]+"#)),
        // --name text anywhere.
        Shape::new("--", r#"(?i)(--[\w-]*(?:token|password|secret|creds)"?,?\s+"?)[^\s"'\\-][^\s"'\\]*"#),
    ]
}

/// Masks whatever has the shape of a token, key or password.
pub fn redact(text: &str) -> String {
    if !may_hold_secret(text) {
        return text.to_owned();
    }
    let masked_by_form = BY_FORM.iter().fold(text.to_owned(), |masked, shape| shape.mask(masked));

    let mut masked = String::new();
    let mut rest = masked_by_form.as_str();
    while let Some(labels) = find_label_flag(rest) {
        masked += &mask_by_name(&rest[..labels.start]);
        masked += &rest[labels.clone()];
        rest = &rest[labels.end..];
    }
    masked + &mask_by_name(rest)
}

fn mask_by_name(text: &str) -> String {
    BY_NAME.iter().fold(text.to_owned(), |masked, shape| shape.mask(masked))
}

/// Where the first of kubelet's flags for labels and taints stands, with its value. A label such as `auth=ldap` has the
/// shape of a secret, but every reader of the cluster sees it.
fn find_label_flag(text: &str) -> Option<Range<usize>> {
    let is_label_flag = |start: &usize| LABEL_FLAGS.iter().any(|flag| text[*start..].starts_with(flag));
    let start = text.match_indices("--").map(|(start, _)| start).find(is_label_flag)?;
    let is_part_of_list = |c: char| c.is_ascii_alphanumeric() || "-_./=:,".contains(c);
    let length = text[start..].find(|c| !is_part_of_list(c)).unwrap_or(text.len() - start);
    Some(start..start + length)
}

/// A cheap test that most text fails, which spares it the compiling and running of the patterns.
fn may_hold_secret(text: &str) -> bool {
    let lower_case = text.to_lowercase();
    lower_case.contains(NAME_INFIX)
        || NAME_ENDINGS.iter().any(|ending| lower_case.contains(ending))
        || FORM_MARKERS.iter().any(|marker| lower_case.contains(marker))
        || may_hold_bootstrap_token(text)
}

fn may_hold_bootstrap_token(text: &str) -> bool {
    let mut after_dots = text.split('.').skip(1);
    after_dots.any(|rest| rest.bytes().take_while(u8::is_ascii_alphanumeric).count() == TOKEN_SECRET_LENGTH)
}
