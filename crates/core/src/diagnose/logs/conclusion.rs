//! Words what a log's history leaves in force as findings.

use super::history::{Exit, History, Run, Sighting};
use super::rules::{Cause, RULES};
use crate::model::finding::{Code, Finding, Severity, rank};
use crate::model::secret::redact;
use crate::model::text::excerpt;
use regex_lite::Regex;

/// The most characters of a log message that a finding's summary quotes.
const QUOTE_LIMIT: usize = 700;
/// An error that no rule knows is shown once it has come this often.
const LEAST_REPEATS: u32 = 3;
/// Such an error is over once the log has gone on for this many seconds without it.
const REPEATS_OVER_AFTER: i64 = 120;
/// The most such errors that are shown for one program.
const MOST_REPEATS_SHOWN: usize = 3;

/// How firmly the log shows a cause. Only the causes of the firmest kind that the log has are reported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    InForce,
    /// The program has started again since, and has not yet shown that it works.
    SetAside,
    /// It was logged too seldom to be told from a race at start-up.
    Unconfirmed,
}

struct Candidate {
    finding: Finding,
    standing: Standing,
    explains: &'static [Code],
}

/// Only the errors that ended containerd's and kubelet's last runs, in that order.
pub fn last_exits(history: &History) -> Vec<Finding> {
    let in_force = exits(history).filter(|exit| exit.standing == Standing::InForce);
    in_force.map(|exit| exit.finding).collect()
}

/// The causes that are in force and did not end a run, but for those that are better seen on the machine itself.
pub fn lasting_symptoms(history: &History) -> Vec<Finding> {
    let mut candidates = Vec::new();
    for (cause, sighting) in lasting_sightings(history) {
        if cause.only_in_log || !RULES.checked_directly.contains(&cause.code) {
            candidates.extend(of_sighting(cause, sighting).filter(|candidate| candidate.standing == Standing::InForce));
        }
    }
    without_explained(candidates)
}

/// All that the log shows, root cause first. It is nothing only if kubelet has shown that it works.
pub fn findings(history: &History) -> Vec<Finding> {
    let symptoms = lasting_sightings(history).filter_map(|(cause, sighting)| of_sighting(cause, sighting));
    let mut candidates: Vec<Candidate> = exits(history).chain(symptoms).collect();

    // A general finding, such as that kubelet keeps exiting, must not hide a named cause that is less firm.
    let named = candidates.iter().filter(|candidate| !is_general(candidate.finding.code));
    if let Some(firmest) = named.map(|candidate| candidate.standing).min() {
        candidates.retain(|candidate| candidate.standing <= firmest);
    }
    let mut findings = without_explained(candidates);
    if findings.iter().any(|finding| finding.is_error() && finding.code < Code::UnitCrashLoop) {
        // These say only that a unit is down, and one of the other findings says why.
        findings.retain(|finding| !matches!(finding.code, Code::UnitCrashLoop | Code::KubeletStopped));
    }
    if !findings.iter().any(Finding::is_error) {
        findings.extend(repeated_errors("containerd", &history.runtime, history.now));
        findings.extend(repeated_errors("kubelet", &history.kubelet, history.now));
    }
    if findings.is_empty() && !history.kubelet.works {
        findings.push(lack_of_evidence());
    }
    findings.sort_by_key(|finding| (finding.severity, is_general(finding.code)));
    findings
}

/// The findings that are not mere symptoms of another, root cause first.
fn without_explained(candidates: Vec<Candidate>) -> Vec<Finding> {
    let explained: Vec<Code> = candidates.iter().flat_map(|candidate| candidate.explains).copied().collect();
    let mut findings: Vec<Finding> = candidates.into_iter().map(|candidate| candidate.finding).collect();
    findings.retain(|finding| !explained.contains(&finding.code));
    rank(&mut findings);
    // Several rules may share a code, and one finding for each is enough.
    findings.dedup_by_key(|finding| finding.code);
    findings
}

fn lasting_sightings(history: &History) -> impl Iterator<Item = (&'static Cause, &Sighting)> {
    let lasting = history.sightings.iter().filter(|(cause, sighting)| !sighting.is_over(**cause, history.now));
    lasting.map(|(cause, sighting)| (&RULES.causes[*cause], sighting))
}

/// Whether a code says that something is wrong without naming a cause.
fn is_general(code: Code) -> bool {
    matches!(
        code,
        Code::UnitFatal | Code::UnitCrashLoop | Code::KubeletStopped | Code::NodeNotReady | Code::ErrorsRepeat
    )
}

fn exits(history: &History) -> impl Iterator<Item = Candidate> {
    let runs = [("containerd", &history.runtime), ("kubelet", &history.kubelet)];
    runs.into_iter().filter_map(|(program, run)| Some(of_exit(program, run.exit.as_ref()?)))
}

fn of_exit(program: &str, exit: &Exit) -> Candidate {
    let cause = exit.cause.map(|place| &RULES.causes[place]);
    let verb = if exit.reported_by_systemd.is_some() { "exits after" } else { "fails with" };
    let headline = format!("{program} {verb}");
    let mut finding = match cause {
        Some(cause) => of_cause(cause, &headline, &exit.message),
        None => quoting(Code::UnitFatal, &headline, &exit.message),
    };
    if let Some(report) = &exit.reported_by_systemd {
        finding = finding.evidence(report);
    }
    Candidate {
        // Whatever it is otherwise, a cause that ends a run is an error.
        finding: finding.severity(Severity::Error),
        standing: if exit.is_set_aside { Standing::SetAside } else { Standing::InForce },
        explains: cause.map_or(&[], |cause| &cause.explains),
    }
}

fn of_sighting(cause: &'static Cause, sighting: &Sighting) -> Option<Candidate> {
    let says = cause.says.as_deref().unwrap_or_default();
    let explains = &cause.explains;
    let doubt = if Some(sighting.count) < cause.times {
        "too seldom to be sure"
    } else if cause.several_pods && !sighting.has_several_pods {
        "for one pod only"
    } else {
        let standing = if sighting.is_set_aside { Standing::SetAside } else { Standing::InForce };
        return Some(Candidate { finding: of_cause(cause, says, &sighting.message), standing, explains });
    };
    if sighting.is_also_harmless {
        return None;
    }
    let headline = format!("{says}, though the log shows it {doubt}");
    let finding = of_cause(cause, &headline, &sighting.message).severity(Severity::Warning);
    Some(Candidate { finding, standing: Standing::Unconfirmed, explains })
}

fn of_cause(cause: &Cause, headline: &str, message: &str) -> Finding {
    let finding = if cause.unquoted { cause.code.found(headline) } else { quoting(cause.code, headline, message) };
    match remedy_for(cause, message) {
        Some(remedy) => finding.remedy(remedy),
        None => finding,
    }
}

/// The cause's own remedy, with the values that it takes from the message. There is none if the message lacks them, as
/// when a pager has cut it.
fn remedy_for(cause: &Cause, message: &str) -> Option<String> {
    let template = cause.remedy.as_ref()?;
    let Some(pattern) = &cause.values else { return Some(template.clone()) };
    let values = Regex::new(pattern).ok()?.captures(message)?;
    let mut remedy = String::new();
    values.expand(template, &mut remedy);
    Some(remedy)
}

fn quoting(code: Code, headline: &str, message: &str) -> Finding {
    // Masking comes first, because a secret that the limit has cut in two no longer has its shape.
    let quote = excerpt(&redact(message), QUOTE_LIMIT);
    code.found(format!("{headline}: {quote}")).evidence(message)
}

fn repeated_errors(program: &str, run: &Run, now: i64) -> Vec<Finding> {
    let mut repeats = run.unknown_errors.ranked();
    repeats.retain(|repeat| repeat.count >= LEAST_REPEATS && now - repeat.last_seen <= REPEATS_OVER_AFTER);
    repeats.truncate(MOST_REPEATS_SHOWN);
    let headline = |count: u32| format!("{program} has logged this error {count} times, and it does not clear");
    repeats.iter().map(|repeat| quoting(Code::ErrorsRepeat, &headline(repeat.count), &repeat.message)).collect()
}

fn lack_of_evidence() -> Finding {
    Code::CheckIncomplete
        .found("the log shows no fault, but neither does it show that kubelet has registered its Node since it last started")
        .remedy("Give the log from kubelet's start on, as `journalctl -b -u kubelet -u containerd` prints it.")
}
