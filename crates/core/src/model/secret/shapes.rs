//! Masking by shape: what tokens, keys and passwords look like in text.

use super::MASK;
use super::names::{NAME_ENDINGS, NAME_INFIX};
use regex_lite::Regex;
use std::sync::LazyLock;

/// The length of the part after the dot in a bootstrap token, `abcdef.0123456789abcdef`.
const TOKEN_SECRET_LENGTH: usize = 16;

/// Lower-case text that comes with each secret that is recognised by its own form, and not by a name before it.
const FORM_MARKERS: [&str; 9] =
    ["private key", "@", "k8s-aws-v1.", "eyj", "bearer ", "basic ", "sig=", "signature=", "hooks"];

/// One way in which a secret appears in text.
struct Shape {
    /// Text that every match holds. Looking for it is much cheaper than running the pattern.
    hint: &'static str,
    /// Group 1 is what leads up to the secret, and is kept. The rest of the match is masked.
    pattern: Regex,
    replacement: String,
}

impl Shape {
    fn new(hint: &'static str, pattern: &str) -> Self {
        let pattern = Regex::new(pattern).expect("the patterns are fixed");
        Self { hint, pattern, replacement: format!("${{1}}{MASK}") }
    }

    /// A shape for the login in a URL. The match ends with the `@` before the host, which is put back.
    fn login(pattern: &str) -> Self {
        let mut shape = Self::new("@", pattern);
        shape.replacement.push('@');
        shape
    }
}

/// Every shape, in the order in which they are applied.
static SHAPES: LazyLock<Vec<Shape>> = LazyLock::new(|| {
    let mut shapes = shapes_by_form();
    shapes.extend(shapes_by_name());
    shapes
});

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
        Shape::new("--", r#"(?i)(--[\w-]*(?:token|password|secret)"?,?\s+"?)[^\s"'\\-][^\s"'\\]*"#),
    ]
}

/// Masks whatever has the shape of a token, key or password.
pub fn redact(text: &str) -> String {
    let mut masked = text.to_owned();
    if !may_hold_secret(text) {
        return masked;
    }
    for shape in SHAPES.iter() {
        if masked.contains(shape.hint) {
            masked = shape.pattern.replace_all(&masked, shape.replacement.as_str()).into_owned();
        }
    }
    masked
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
