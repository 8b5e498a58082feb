use super::{code, kubernetes};
use jiff::Timestamp;
use nodestrap_core::diagnose::api::{certificate_validity, unauthorized, version_skew};
use nodestrap_core::model::{cert::Cert, finding::Code, kubeconfig::Kubeconfig};
use serde_json::{Value, json};

fn code_for_401(user: Value) -> Code {
    let file = json!({"clusters": [{"cluster": {"server": "https://api.example.test"}}], "users": [{"user": user}]});
    let finding = unauthorized(&Kubeconfig::parse(&file.to_string(), "").unwrap());
    assert!(finding.summary.starts_with("https://api.example.test does not accept"), "{}", finding.summary);
    finding.code
}

#[test]
fn a_401_blames_the_kind_of_credentials_in_use() {
    let plugin = |args: Value| json!({"exec": {"apiVersion": "v1", "command": "plugin", "args": args}});
    assert_eq!(code_for_401(plugin(json!(["token", "--cluster-name=c"]))), Code::EksRoleNotAdmitted);
    assert_eq!(code_for_401(plugin(json!(["token"]))), Code::ClientCertRejected);
    assert_eq!(code_for_401(json!({"token": "not-shown"})), Code::TokenRejected);
    assert_eq!(code_for_401(json!({"client-certificate": "/a.crt"})), Code::ClientCertRejected);
}

#[test]
fn a_certificate_is_judged_by_the_clock() {
    let at = |second| Timestamp::from_second(second).unwrap();
    let cert = Cert {
        der: Vec::<u8>::new().into(),
        common_name: String::new(),
        not_before: at(1000),
        not_after: at(3000),
        pin: String::new(),
    };
    let cases = [
        (999, Some(Code::ClockWrong)),
        (1000, None),
        (2900, None),
        (2901, Some(Code::CertExpiring)),
        (3000, Some(Code::CertExpiring)),
        (3001, Some(Code::ClientCertExpired)),
    ];
    for (now, expected) in cases {
        assert_eq!(code(certificate_validity(&cert, at(now))), expected, "at {now}");
    }
}

#[test]
fn kubelet_may_lag_by_two_minor_versions_and_from_1_25_by_three() {
    for (kubelet, server) in [(34, 34), (31, 34), (25, 28), (24, 26)] {
        assert_eq!(version_skew(kubernetes(kubelet), kubernetes(server)), None, "{kubelet} with {server}");
    }
    for (kubelet, server) in [(35, 34), (30, 34), (25, 29), (24, 27)] {
        let finding = version_skew(kubernetes(kubelet), kubernetes(server)).unwrap();
        assert_eq!(finding.code, Code::VersionSkew);
        assert_eq!(finding.summary, format!("kubelet is 1.{kubelet}.0 and the API server is 1.{server}.0"));
    }
}
