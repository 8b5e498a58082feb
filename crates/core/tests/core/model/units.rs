//! Units, drop-ins and environment files, read as systemd reads them.

use nodestrap_core::unit::service::{Files, Service};
use nodestrap_core::unit::{self, env_file, words};

const UNIT: &str = "/etc/systemd/system/k.service";
const DROP_IN: &str = "/etc/systemd/system/k.service.d/10-a.conf";

fn files(texts: &[(&str, &str)]) -> Files {
    texts.iter().map(|(path, text)| (path.to_string(), text.to_string())).collect()
}

fn service(settings: &str) -> Service {
    Service::merge("k.service", &files(&[(UNIT, &format!("[Service]\n{settings}"))]))
}

fn arguments(service: &Service) -> Vec<String> {
    service.arguments().into_iter().map(|argument| argument.value).collect()
}

#[test]
fn only_an_odd_backslash_continues_a_line_and_only_one_section_counts() {
    let found = unit::assignments("[Unit]\nA=0\n[Service]\n B = 1\\\\\n;C=0\nD=2\\\n3\\", "Service");
    assert_eq!(found, [("B".to_owned(), "1\\\\".to_owned()), ("D".to_owned(), "2 3".to_owned())]);
}

#[test]
fn the_first_unit_file_wins_and_an_empty_one_masks() {
    let masked = Service::merge("k.service", &files(&[(UNIT, ""), ("/lib/systemd/system/k.service", "[Service]")]));
    assert!(masked.exists && masked.masked);
    assert!(!service("").masked);
    let missing = Service::merge("k.service", &files(&[(DROP_IN, "")]));
    assert!(!missing.exists && !missing.masked);
}

#[test]
fn drop_ins_are_conf_files_and_can_be_left_out() {
    let shared = "/etc/systemd/system/service.d/20-b.conf";
    let all = files(&[(UNIT, "#"), (DROP_IN, ""), (shared, ""), ("/etc/systemd/system/k.service.d/a.bak", "")]);
    assert_eq!(Service::merge("k.service", &all).files, [UNIT, DROP_IN, shared]);
    assert_eq!(Service::merge_while("k.service", &all, |path| path != DROP_IN).files, [UNIT, shared]);
}

#[test]
fn an_empty_value_resets_a_setting() {
    let reset =
        service("ExecStart=/a\nExecStart=\nEnvironment=A=1\nEnvironment=\nEnvironmentFile=/e\nEnvironmentFile=");
    assert_eq!(reset.program(), None);
    assert_eq!(reset.commands, ["/a"]);
    assert!(reset.arguments().is_empty() && reset.variables().is_empty() && reset.environment_files.is_empty());
}

#[test]
fn prefixes_and_wrappers_decide_which_words_are_arguments() {
    let of = |command: &str| arguments(&service(&format!("Environment=A=1%% 2B=no\nExecStart={command}")));
    assert_eq!(of("/k $A $UNSET ${2B} $$A"), ["1%", "", "$A"]);
    assert_eq!(of("-@/k name $A"), ["1%"]);
    assert_eq!(of(":/k $A"), ["$A"]);
    assert_eq!(of("/nice --log=/kubelet /bin/kubelet --v=2"), ["--v=2"]);
    assert_eq!(of("/kubelet --root-dir /lib/kubelet"), ["--root-dir", "/lib/kubelet"]);
    assert_eq!(service("ExecStart=-/k --v 2").program().unwrap(), "/k");
    assert_eq!(service("ExecStart=-/k --v 2").args().last("v"), Some("2"));
}

#[test]
fn the_host_s_name_is_filled_in_except_in_environment_files() {
    let text = "[Service]\nEnvironment=A=%l\nEnvironmentFile=-/e/*.env\nExecStart=/k %H %%H $A $B";
    let all = files(&[(UNIT, text), ("/e/a.env", "B=%H"), ("/e/below/b.env", "B=no")]);
    let service = Service::merge_on_host("k.service", &all, "n.test");
    assert_eq!(arguments(&service), ["n.test", "%H", "n", "%H"]);
    assert_eq!(service.arguments()[3].file, "/e/a.env");
}

#[test]
fn specifiers_are_filled_in_as_systemd_unit_5_lists_them() {
    let text = "[Service]\nEnvironment=A=%S/%N\nEnvironmentFile=%E/%p/%l.env\n\
                ExecStart=%t/bin/%j $A $B %n %f %h%i %C %L %T %V %u:%G %d %%E 5% %m";
    let service = Service::merge_on_host("k.service", &files(&[(UNIT, text), ("/etc/k/n.env", "B=%E")]), "n.test");
    assert_eq!(service.program().unwrap(), "/run/bin/k");
    let expected = "/var/lib/k %E k.service /k /root /var/cache /var/log /tmp /var/tmp root:0 \
                    /run/credentials/k.service %E 5% %m";
    assert_eq!(arguments(&service).join(" "), expected);
}

#[test]
fn escapes_are_decoded_or_kept_as_written() {
    let text = |line: &str| words::split(line).remove(0).text;
    assert_eq!(text(r"\a\b\f\n\r\t\v\'"), "\x07\x08\x0c\n\r\t\x0b'");
    assert_eq!(text(r"\xc3\xa9\u00e9\U0001f600"), "éé😀");
    assert_eq!(text(r"\q\400\xg\ud800"), r"\q\400\xg\ud800");
}

#[test]
fn words_are_quoted_only_where_they_need_it() {
    assert_eq!(words::argument("--a=/b,c:d", true), "--a=/b,c:d");
    assert_eq!(words::argument("$a", true), "\"$$a\"");
    assert_eq!(words::argument("$a", false), "\"$a\"");
    assert_eq!(words::assignment("A", "1% \"\n"), r#""A=1%% \"\x0a""#);
    assert_eq!(env_file::line("A", "$`'"), "A=\"\\$\\`'\"\n");
}

#[test]
fn systemd_carries_neither_nul_nor_noncharacters() {
    assert!(words::can_carry("\u{1}\u{fdcf}\u{fdf0}\u{fffd}"));
    for text in ["\0", "\u{fdd0}", "\u{fdef}", "\u{fffe}", "\u{1ffff}"] {
        assert!(!words::can_carry(text), "{text:?}");
    }
}
