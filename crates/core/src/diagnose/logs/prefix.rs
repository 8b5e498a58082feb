//! What stands before a message: the sender that journalctl or syslog names, and the header of kubelet's logger, klog.

/// A time, a host name and a program's name together are shorter than this.
const LONGEST_PREFIX: usize = 400;
/// A klog header's date, time, process and source file together are shorter than this.
const LONGEST_HEADER: usize = 120;

/// The `TIME HOST name[pid]: ` of syslog and of journalctl's short formats. All but the name may be missing.
#[derive(Debug, PartialEq)]
pub struct Sender<'a> {
    pub name: &'a str,
    pub pid: Option<u32>,
    pub second_of_day: Option<u32>,
}

/// Splits a line into its sender and its message, if it starts with a sender.
pub fn split_sender(line: &str) -> Option<(Sender<'_>, &str)> {
    let start = &line.as_bytes()[..line.len().min(LONGEST_PREFIX)];
    let colon =
        memchr::memchr_iter(b':', start).find(|&at| matches!(line.as_bytes().get(at + 1), None | Some(b' ')))?;
    let prefix = line[..colon].trim_start();
    // A message may hold a colon too, but mostly after a quote or `=`.
    if memchr::memchr2(b'"', b'=', prefix.as_bytes()).is_some() {
        return None;
    }
    let (time_and_host, program) = prefix.rsplit_once(' ').unwrap_or(("", prefix));
    let (name, pid) = split_pid(program);
    let second_of_day = find_time_of_day(time_and_host);
    // A bare `containerd: ` stays with its message, because containerd's fatal line begins so.
    let is_known_alone = time_and_host.is_empty() && matches!(name, "systemd" | "kubelet" | "kernel");
    if pid.is_none() && second_of_day.is_none() && !is_known_alone {
        return None;
    }
    let message = line.get(colon + 2..).unwrap_or_default();
    Some((Sender { name, pid, second_of_day }, message))
}

/// The line without the `192.0.2.1: ` with which `talosctl logs` names the node.
pub fn skip_address(line: &str) -> &str {
    if !line.starts_with(|c: char| c.is_ascii_digit()) {
        return line;
    }
    match line.split_once(": ") {
        Some((address, rest)) if address.parse::<std::net::Ipv4Addr>().is_ok() => rest,
        _ => line,
    }
}

/// Takes `name[7]` apart.
fn split_pid(program: &str) -> (&str, Option<u32>) {
    let parts = program.strip_suffix(']').and_then(|rest| rest.rsplit_once('['));
    match parts {
        Some((name, digits)) => (name, digits.parse().ok()),
        None => (program, None),
    }
}

/// The first `03:04:05` in the text, as seconds since midnight. Dates are not read, since they come in every language.
pub fn find_time_of_day(text: &str) -> Option<u32> {
    let bytes = text.as_bytes();
    memchr::memchr_iter(b':', bytes).find_map(|colon| {
        let &[h1, h2, b':', m1, m2, b':', s1, s2] = bytes.get(colon.checked_sub(2)?..colon + 6)? else { return None };
        let two_digits =
            |tens: u8, ones: u8| Some(char::from(tens).to_digit(10)? * 10 + char::from(ones).to_digit(10)?);
        Some(two_digits(h1, h2)? * 3600 + two_digits(m1, m2)? * 60 + two_digits(s1, s2)?)
    })
}

/// The `E0102 03:04:05.678901    7 file.go:8] ` with which klog starts a line.
#[derive(Debug, PartialEq)]
pub struct KlogHeader {
    /// `I`, `W`, `E` or `F`.
    pub level: u8,
    /// Whether the source file is one of `kubelet*.go`, which no other program has.
    pub is_kubelet_s: bool,
    /// The month and the day, as the number MMDD.
    pub date: Option<u16>,
    pub pid: Option<u32>,
    pub second_of_day: Option<u32>,
}

/// Splits text that starts with a klog header into that and the message.
pub fn split_klog(text: &str) -> Option<(KlogHeader, &str)> {
    let bytes = text.as_bytes();
    if !starts_as_klog(bytes) {
        return None;
    }
    let end = memchr::memchr(b']', &bytes[..bytes.len().min(LONGEST_HEADER)])?;
    let header = &text[..end];
    let pid = header.split_ascii_whitespace().nth(2).and_then(|digits| digits.parse().ok());
    let is_kubelet_s = header.rsplit(' ').next().is_some_and(|file| file.starts_with("kubelet"));
    let date = text[1..5].parse().ok();
    let message = text[end + 1..].trim_start();
    Some((KlogHeader { level: bytes[0], is_kubelet_s, date, pid, second_of_day: find_time_of_day(header) }, message))
}

/// Whether the bytes start with a level's letter, the month and the day, as in `F0102 `.
fn starts_as_klog(bytes: &[u8]) -> bool {
    matches!(bytes, [b'I' | b'W' | b'E' | b'F', b'0' | b'1', b'0'..=b'9', b'0'..=b'3', b'0'..=b'9', b' ', ..])
}

/// The line from where a program's own text begins: a klog header, logrus's `time="`, or a JSON object. This drops
/// prefixes that have no fixed form, such as those of `docker compose logs` and of a pod's log file.
pub fn skip_unknown(line: &str) -> &str {
    let bytes = line.as_bytes();
    let start = &bytes[..bytes.len().min(LONGEST_HEADER)];
    // Past a quote, the text is a message already, which may quote another program's line.
    let unquoted = &start[..memchr::memchr(b'"', start).unwrap_or(start.len())];
    let starts_own_text = |at: &usize| {
        let rest = &bytes[*at..];
        starts_as_klog(rest) || rest.starts_with(b"time=\"") || rest.starts_with(b"{\"")
    };
    let later_words = memchr::memchr2_iter(b' ', b'\t', unquoted).map(|space| space + 1);
    let found = std::iter::once(0).chain(later_words).find(starts_own_text);
    found.map_or(line, |at| &line[at..])
}
