//! What is still in force as a log goes by: how each program's last run ended, and which causes have not cleared.
//!
//! A program's new start does not prove that its fault is gone, as the log may end before the fault comes again. So a
//! start only sets a fault aside, and it is forgotten once the program shows that it works.

use super::event::{Event, Level, Program};
use super::repeats::Repeats;
use super::rules::{Mark, RULES, Reading};
use std::collections::BTreeMap;

pub const SECONDS_PER_DAY: i64 = 86_400;

/// The line with which a program gave up.
#[derive(Default)]
pub struct Exit {
    /// The place of its rule, if there is one.
    pub cause: Option<usize>,
    pub message: String,
    /// systemd's report of the exit, if the program gave no fatal line and `message` is merely its last.
    pub reported_by_systemd: Option<String>,
    pub is_set_aside: bool,
    pid: Option<u32>,
    /// Whether systemd has seen the run end, so that a later fatal line belongs to another run.
    has_run_ended: bool,
}

/// What the log shows of kubelet or of the container runtime.
#[derive(Default)]
pub struct Run {
    pub exit: Option<Exit>,
    /// Whether it has shown that it works since it last started.
    pub works: bool,
    /// Its latest line, unless a failure has been recorded or an exit seen since. Empty if there is none.
    last_output: String,
    pub unknown_errors: Repeats,
}

/// A cause whose signs have been logged and that has not cleared.
#[derive(Default)]
pub struct Sighting {
    pub count: u32,
    pub last_seen: i64,
    pub message: String,
    pub is_set_aside: bool,
    /// Whether it comes in a line that a healthy node logs too, only less often.
    pub is_also_harmless: bool,
    pub has_several_pods: bool,
    /// The first pod that it was logged for. Empty if there is none.
    first_pod: String,
    /// The program whose next start may put an end to it.
    subject: Program,
    /// Whether systemd or the kernel logged it. Then it is about a run that has ended or never began.
    is_from_outside: bool,
}

pub struct History {
    pub kubelet: Run,
    pub runtime: Run,
    /// By the place of the cause's rule.
    pub sightings: BTreeMap<usize, Sighting>,
    /// Seconds since the first line that has a time.
    pub now: i64,
    /// Whether any line was kubelet's or the runtime's, or was about them.
    pub is_about_a_node: bool,
    last_second_of_day: Option<u32>,
    last_date: Option<u16>,
    /// The program that the latest line was put down to, if that line does not show whose it is. Such a line may explain
    /// the exit of either program.
    guessed_author: Option<Program>,
    boot: u32,
    reading: Reading,
}

impl History {
    pub fn new() -> Self {
        Self {
            kubelet: Run::default(),
            runtime: Run::default(),
            sightings: BTreeMap::new(),
            now: 0,
            is_about_a_node: false,
            last_second_of_day: None,
            last_date: None,
            guessed_author: None,
            boot: 0,
            reading: Reading::new(),
        }
    }

    pub fn record(&mut self, event: &Event) {
        self.advance_clock(event.origin.second_of_day, event.origin.date);
        if event.origin.boot != self.boot {
            self.boot = event.origin.boot;
            self.set_aside(Program::Kubelet);
            self.set_aside(Program::Runtime);
        }
        if event.origin.program == Program::Other {
            return;
        }
        self.reading.read(&event.message);
        let Some(subject) = self.subject_of(event) else { return };
        self.is_about_a_node |= event.origin.is_marked || event.origin.program == Program::Systemd;
        if self.reading.has(Mark::Ignored) {
            return;
        }
        for cause in &self.reading.clears {
            self.sightings.remove(cause);
        }

        let is_own_line = event.origin.program == subject;
        if is_own_line {
            self.guessed_author = (!event.origin.is_marked).then_some(subject);
        }
        if event.level == Level::Fatal || self.reading.has(Mark::Fatal) {
            self.record_fatal_line(subject, event);
            return;
        }
        if is_own_line && self.reading.has(Mark::Started) {
            self.set_aside(subject);
        } else if is_own_line && self.reading.has(Mark::Works) {
            self.record_that_it_works(subject);
        } else if self.reading.has(Mark::Exited) {
            self.record_exit(subject, event);
        } else if is_own_line {
            event.message.clone_into(&mut self.run_of(subject).last_output);
        } else if self.reading.has(Mark::Replaced) {
            self.run_of(subject).works = false;
        }
        self.record_symptom(subject, event);
    }

    /// Most lines tell only a time of day, so a step is taken to be the shorter way round the clock: logs that were put
    /// one after another do go back. Where kubelet's own `date` has moved on, the step goes forward.
    pub fn advance_clock(&mut self, second_of_day: Option<u32>, date: Option<u16>) {
        let Some(second) = second_of_day else { return };
        let is_later_day = self.last_date.zip(date).is_some_and(|(before, now)| now > before);
        self.last_date = date.or(self.last_date);
        let Some(before) = self.last_second_of_day.replace(second) else { return };
        let forward = (i64::from(second) - i64::from(before)).rem_euclid(SECONDS_PER_DAY);
        let goes_back = forward > SECONDS_PER_DAY / 2 && !is_later_day;
        self.now += if goes_back { forward - SECONDS_PER_DAY } else { forward };
    }

    /// Whether an event is about kubelet or about the runtime. Most lines of systemd and the kernel are about neither.
    fn subject_of(&self, event: &Event) -> Option<Program> {
        match event.origin.program {
            Program::Kubelet | Program::Runtime => Some(event.origin.program),
            _ if self.reading.has(Mark::AboutKubelet) => Some(Program::Kubelet),
            _ if self.reading.has(Mark::AboutRuntime) => Some(Program::Runtime),
            _ => None,
        }
    }

    fn run_of(&mut self, program: Program) -> &mut Run {
        if program == Program::Runtime { &mut self.runtime } else { &mut self.kubelet }
    }

    fn record_fatal_line(&mut self, subject: Program, event: &Event) {
        let cause = self.reading.shows.first().copied();
        self.is_about_a_node |= cause.is_some();
        let run = self.run_of(subject);
        run.works = false;
        run.last_output.clear();
        // A program often names its reason in one line, and then gives up with a general one.
        let is_explained_already = run.exit.as_ref().is_some_and(|earlier| {
            let is_same_run = !earlier.has_run_ended && !earlier.is_set_aside && earlier.pid == event.origin.pid;
            is_same_run && earlier.cause.is_some()
        });
        if cause.is_none() && is_explained_already {
            return;
        }
        run.exit = Some(Exit { cause, message: event.message.clone(), pid: event.origin.pid, ..Exit::default() });
    }

    /// Takes note that systemd saw a program's process end with an error.
    fn record_exit(&mut self, subject: Program, event: &Event) {
        let was_told_to_stop = self.reading.has(Mark::Harmless);
        let author = self.guessed_author.take().unwrap_or(subject);
        let last_output = std::mem::take(&mut self.run_of(author).last_output);
        let run = self.run_of(subject);
        if was_told_to_stop {
            return;
        }
        run.works = false;
        match &mut run.exit {
            Some(exit) if !exit.is_set_aside => exit.has_run_ended = true,
            // If the program gave no line that is known to be fatal, its last one is the best explanation there is.
            _ if !last_output.is_empty() => {
                let reported_by_systemd = Some(event.message.clone());
                let exit = Exit { message: last_output, reported_by_systemd, has_run_ended: true, ..Exit::default() };
                run.exit = Some(exit);
            }
            _ => {}
        }
    }

    fn set_aside(&mut self, program: Program) {
        let run = self.run_of(program);
        run.works = false;
        run.unknown_errors.clear();
        if let Some(exit) = &mut run.exit {
            exit.is_set_aside = true;
        }
        for sighting in self.sightings.values_mut().filter(|sighting| sighting.subject == program) {
            sighting.is_set_aside = true;
        }
    }

    fn record_that_it_works(&mut self, program: Program) {
        let run = self.run_of(program);
        run.works = true;
        run.unknown_errors.clear();
        // containerd goes on to serve without a CRI plugin that failed to load, so only a start ends its failure.
        run.exit.take_if(|exit| exit.is_set_aside || program == Program::Kubelet);
        let is_of_earlier_run = |sighting: &Sighting| sighting.is_set_aside || sighting.is_from_outside;
        self.sightings.retain(|_, sighting| sighting.subject != program || !is_of_earlier_run(sighting));
        if program == Program::Kubelet {
            // kubelet gets this far only with a runtime, though the log may lack the runtime's lines.
            self.runtime.exit.take_if(|exit| exit.is_set_aside || exit.has_run_ended);
        }
    }

    /// Counts a line that does not end a run, for the first cause that can show in such a line.
    fn record_symptom(&mut self, subject: Program, event: &Event) {
        let now = self.now;
        let cause = self.reading.shows.iter().copied().find(|&cause| RULES.causes[cause].times.is_some());
        let Some(cause) = cause else {
            // kubelet logs some failures at lower levels, and then only their field `err` tells them apart.
            let is_error = event.level == Level::Error || self.reading.has(Mark::Failure);
            if is_error && !self.reading.has(Mark::Harmless) {
                self.run_of(subject).unknown_errors.count(&event.message, now);
            }
            return;
        };
        self.is_about_a_node = true;
        let sighting = self.sightings.entry(cause).or_default();
        if sighting.is_over(cause, now) {
            *sighting = Sighting::default();
        }
        if RULES.causes[cause].several_pods
            && let Some(pod) = event.pod()
        {
            if sighting.first_pod.is_empty() {
                pod.clone_into(&mut sighting.first_pod);
            }
            sighting.has_several_pods |= sighting.first_pod != pod;
        }
        sighting.is_also_harmless = self.reading.has(Mark::Harmless);
        sighting.count += 1;
        sighting.last_seen = now;
        sighting.is_set_aside = false;
        sighting.subject = subject;
        sighting.is_from_outside = event.origin.program != subject;
        event.message.clone_into(&mut sighting.message);
    }
}

impl Sighting {
    /// Whether the log has gone on for so long without this cause that it would have shown again. Programs seldom log
    /// that something works once more.
    pub fn is_over(&self, cause: usize, now: i64) -> bool {
        RULES.causes[cause].over_after.is_some_and(|seconds| now - self.last_seen > seconds)
    }
}
