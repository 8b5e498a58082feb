//! Turns the lines of a log, in any of the forms in which people send one, into events.

use super::json::{self, Entry};
use super::lines::append_up_to;
use super::prefix;

/// What a message has beyond this many bytes is dropped. kubelet puts the reason for a failed Event after a dump of it.
const LONGEST_MESSAGE: usize = 8000;
/// A shorter line, such as a lone bracket, can be a sign of nothing.
const SHORTEST_LINE: usize = 4;

/// Parts of the names under which kubelet logs: its own, and those of the programs that have it built in or start it.
const KUBELET_NAMES: [&str; 11] = [
    "kubelet",
    "kubelite",
    "hyperkube",
    "localkube",
    "kubenswrapper",
    "k3s",
    "k0s",
    "rke2",
    "origin-node",
    "openshift-node",
    "rkt",
];
/// Container engines. Only a line in kubelet's own form is that of a kubelet which they run.
const ENGINES: [&str; 2] = ["podman", "docker"];
/// Parts of the names of containerd and of the runtimes that take its place.
const RUNTIME_NAMES: [&str; 4] = ["containerd", "docker", "crio", "cri-o"];

/// Who logged an event.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Program {
    Kubelet,
    /// containerd, or another container runtime.
    Runtime,
    Systemd,
    Kernel,
    /// Any other program. A whole syslog is full of their errors, which say nothing about the node.
    #[default]
    Other,
}

impl Program {
    /// The program that logs under a name, or that the name or description of a unit stands for.
    pub fn named(name: &str) -> Self {
        if RUNTIME_NAMES.iter().any(|part| name.contains(part)) {
            Self::Runtime
        } else if KUBELET_NAMES.iter().any(|part| name.contains(part)) {
            Self::Kubelet
        } else if matches!(name, "systemd" | "init.scope") {
            Self::Systemd
        } else if name == "kernel" {
            Self::Kernel
        } else {
            Self::Other
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Level {
    /// The line has no level, as those of systemd and of a program that has not set up its logger.
    #[default]
    Unstated,
    Info,
    Warning,
    Error,
    Fatal,
}

impl Level {
    /// The level that containerd's logger, logrus, calls so. Only the start of `name` is read.
    pub fn named(name: &str) -> Self {
        match name.as_bytes().first() {
            Some(b'f' | b'p') => Self::Fatal,
            Some(b'e') => Self::Error,
            Some(b'w') => Self::Warning,
            _ => Self::Info,
        }
    }

    fn of_klog(letter: u8) -> Self {
        match letter {
            b'F' => Self::Fatal,
            b'E' => Self::Error,
            b'W' => Self::Warning,
            _ => Self::Info,
        }
    }
}

/// Where an event comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Origin {
    pub program: Program,
    /// Counts the boots that the log shows.
    pub boot: u32,
    /// Tells one run of the program from the next.
    pub pid: Option<u32>,
    pub second_of_day: Option<u32>,
    /// The month and the day, as the number MMDD. Only klog gives it in one form everywhere.
    pub date: Option<u16>,
    /// Whether the line has a sender or a logger's header. One without may as well be prose.
    pub is_marked: bool,
}

/// One message of one program, with the lines that continue it.
#[derive(Debug, Default, PartialEq)]
pub struct Event {
    pub origin: Origin,
    pub level: Level,
    /// The text and its fields, without time, sender or header.
    pub message: String,
}

impl Event {
    /// The name of the pod that the message is about, from kubelet's `pod="NAMESPACE/NAME"`, from an older kubelet's
    /// `pod "NAME_NAMESPACE(UID)"`, or from containerd's `Name:NAME,`.
    pub fn pod(&self) -> Option<&str> {
        let after = |label: &str| Some(self.message.split_once(label)?.1);
        let from_field = after(" pod=\"").and_then(|pod| Some(pod.split_once('/')?.1));
        let name_and_rest = from_field.or_else(|| after("pod \"")).or_else(|| after("Metadata{Name:"))?;
        name_and_rest.split(['"', '_', ',']).next()
    }
}

/// Reads lines and gives out events, each when the next begins, since a later line may continue it.
pub struct EventReader {
    /// The program to which a line is put down that does not show whose it is.
    usual_program: Program,
    /// The event that is being read. Its message is empty before the first.
    current: Event,
    boot: u32,
    boot_id: String,
    /// A name that is not known as kubelet's, but under which a line from kubelet's source has come.
    renamed_kubelet: String,
}

/// What a line's prefix, or the journal's entry around it, says about its sender.
#[derive(Default)]
struct Envelope<'a> {
    name: Option<&'a str>,
    pid: Option<u32>,
    second_of_day: Option<u32>,
}

impl EventReader {
    pub fn new(usual_program: Program) -> Self {
        Self {
            usual_program,
            current: Event::default(),
            boot: 0,
            boot_id: String::new(),
            renamed_kubelet: String::new(),
        }
    }

    pub fn read(&mut self, line: &str, take: impl FnMut(&Event)) {
        let line = prefix::skip_address(line);
        let trimmed = line.trim_ascii();
        if trimmed.len() < SHORTEST_LINE {
            return;
        }
        // journalctl's own remarks, such as "-- No entries --", and the explanations that `-x` adds.
        if let Some(remark) = trimmed.strip_prefix("-- ").or_else(|| trimmed.strip_prefix("░░")) {
            if remark.starts_with("Boot ") || remark.starts_with("Reboot") {
                self.boot += 1;
            }
            return;
        }

        if let Some(mut entry) = Entry::parse(trimmed)
            && let Some(wrapped) = entry.take_wrapped_line()
        {
            self.note_boot(entry.boot);
            let envelope = Envelope { name: entry.sender.as_deref(), pid: None, second_of_day: entry.second_of_day() };
            self.read_text(envelope, &wrapped, take);
        } else if let Some(message) = json::message_field(trimmed) {
            self.read_text(Envelope::default(), &message, take);
        } else if json::is_field(trimmed) {
            // The other fields of an entry come before or after its message, so they cannot be told from the next one's.
        } else if prefix::split_klog(trimmed).is_none()
            && let Some((sender, text)) = prefix::split_sender(line)
        {
            let envelope = Envelope { name: Some(sender.name), pid: sender.pid, second_of_day: sender.second_of_day };
            self.read_text(envelope, text, take);
        } else {
            self.read_text(Envelope::default(), line, take);
        }
    }

    /// Gives out the last event.
    pub fn finish(&mut self, mut take: impl FnMut(&Event)) {
        if !self.current.message.is_empty() {
            take(&self.current);
            self.current.message.clear();
        }
    }

    fn note_boot(&mut self, id: Option<&str>) {
        if let Some(id) = id
            && id != self.boot_id
        {
            self.boot += 1;
            id.clone_into(&mut self.boot_id);
        }
    }

    /// Reads what a program wrote: klog, logrus, JSON or plain text.
    fn read_text(&mut self, envelope: Envelope<'_>, text: &str, take: impl FnMut(&Event)) {
        let own_text = prefix::skip_unknown(text);
        let named = envelope.name.map(|name| self.program_named(name));
        let mut origin = Origin {
            program: Program::Other,
            boot: self.boot,
            pid: envelope.pid,
            second_of_day: envelope.second_of_day,
            date: None,
            is_marked: true,
        };
        if let Some((header, message)) = prefix::split_klog(own_text) {
            if header.is_kubelet_s && named == Some(Program::Other) {
                envelope.name.unwrap_or_default().clone_into(&mut self.renamed_kubelet);
            }
            let is_run_by_engine = envelope.name.is_some_and(|name| ENGINES.contains(&name));
            origin.program = match named {
                Some(program) if !header.is_kubelet_s && !is_run_by_engine => program,
                _ => Program::Kubelet,
            };
            origin.date = header.date;
            origin.pid = origin.pid.or(header.pid);
            origin.second_of_day = origin.second_of_day.or(header.second_of_day);
            self.begin(origin, Level::of_klog(header.level), message, take);
        } else if let Some((level, message)) = split_logrus(own_text) {
            origin.program = named.unwrap_or(Program::Runtime);
            self.begin(origin, level, message, take);
        } else if let Some(entry) = Entry::parse(own_text)
            && let Some((level, message)) = entry.message(own_text)
        {
            let by_form = if entry.is_containerd_s() { Program::Runtime } else { Program::Kubelet };
            origin.program = named.unwrap_or(by_form);
            origin.second_of_day = origin.second_of_day.or(entry.second_of_day());
            self.begin(origin, level, &message, take);
        } else if is_continuation(text) && !self.current.message.is_empty() {
            append_up_to(&mut self.current.message, " ", LONGEST_MESSAGE);
            append_up_to(&mut self.current.message, text.trim_ascii(), LONGEST_MESSAGE);
        } else {
            origin.program = sender_of_plain_text(text.trim_ascii(), named).unwrap_or(self.usual_program);
            origin.is_marked = named.is_some();
            self.begin(origin, Level::Unstated, text, take);
        }
    }

    fn program_named(&self, name: &str) -> Program {
        if name == self.renamed_kubelet { Program::Kubelet } else { Program::named(name) }
    }

    fn begin(&mut self, origin: Origin, level: Level, message: &str, take: impl FnMut(&Event)) {
        self.finish(take);
        self.current.origin = origin;
        self.current.level = level;
        append_up_to(&mut self.current.message, message.trim_ascii(), LONGEST_MESSAGE);
    }
}

/// Splits logrus's `time="…" level=error msg="…" error="…"` into the level and all from the message on.
fn split_logrus(text: &str) -> Option<(Level, &str)> {
    let (_time, after_time) = text.strip_prefix("time=\"")?.split_once('"')?;
    let (level, rest) = after_time.strip_prefix(" level=")?.split_once(' ')?;
    Some((Level::named(level), rest.strip_prefix("msg=").unwrap_or(rest)))
}

/// Whether a line goes on with the message before it. The AWS SDK starts each further cause on a line of its own.
fn is_continuation(text: &str) -> bool {
    text.starts_with([' ', '\t']) || text.starts_with("caused by: ")
}

/// Who wrote a line that has no logger's header. `named` is the program that its prefix names.
fn sender_of_plain_text(text: &str, named: Option<Program>) -> Option<Program> {
    // `systemctl status` starts with a dot. A unit's process logs systemd's last words to it under the unit's name.
    let first_word = text.trim_start_matches(['●', '○', '×', '*', ' ']).split(' ').next().unwrap_or_default();
    if first_word.trim_end_matches(':').ends_with(".service") {
        return Some(Program::Systemd);
    }
    named.or(match first_word {
        "Starting" | "Started" | "Stopping" | "Stopped" | "Dependency" | "Job" | "Unit" => Some(Program::Systemd),
        "containerd:" => Some(Program::Runtime),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn events(log: &str) -> Vec<(Program, Level, String)> {
        let mut events = Vec::new();
        let mut keep = |event: &Event| events.push((event.origin.program, event.level, event.message.clone()));
        let mut reader = EventReader::new(Program::Kubelet);
        log.lines().for_each(|line| reader.read(line, &mut keep));
        reader.finish(&mut keep);
        events
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn every_format_gives_the_same_event(message in "[A-Za-z][ -~é]{0,40}[a-z]") {
            let line = format!("E0102 03:04:05.678901       7 a.go:8] {message}");
            let entry = json!({"MESSAGE": line, "SYSLOG_IDENTIFIER": "kubelet", "_PID": "7"});
            let forms = [
                line.clone(),
                format!("    {line}"),
                format!("Jan 02 03:04:05 n1 kubelet[7]: {line}"),
                format!("1月 02 03:04:05 n1 kubelet: {line}"),
                format!("2030-01-02T03:04:05+00:00 n1 kubelet[7]: {line}"),
                format!("Wed 2030-01-02 03:04:05 UTC n1 kubelet.service[7]: {line}"),
                format!("[   12.345678] n1 kubelet[7]: {line}"),
                format!("n1 kubelet[7]: {line}"),
                format!("192.0.2.1: {line}"),
                format!("2030-01-02T03:04:05.6Z stderr F {line}"),
                format!("Wed 2030-01-02 03:04:05.6 UTC [s=1;i=2]\n    _PID=7\n    MESSAGE={line}\n    PRIORITY=6"),
                format!("{{\n\t\"_PID\" : \"7\",\n\t\"MESSAGE\" : {},\n\t\"PRIORITY\" : \"6\"\n}}", json!(line)),
                entry.to_string(),
                format!("\u{1e}{entry}"),
                format!("data: {entry}"),
                json!({"MESSAGE": line.as_bytes()}).to_string(),
                json!({"log": format!("{line}\n"), "stream": "stderr"}).to_string(),
            ];
            for form in forms {
                assert_eq!(events(&form), [(Program::Kubelet, Level::Error, message.clone())], "{form}");
            }
        }

        #[test]
        fn any_text_can_be_read(log in r#"(E0102 |time="|\{"|MESSAGE=|kubelet\[7\]: |03:04:05|[ -~é月\n]){0,60}"#) {
            assert!(events(&log).len() <= log.lines().count());
        }
    }
}
