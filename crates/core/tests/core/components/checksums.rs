//! The publishers' checksum files.

use super::HASH;
use nodestrap_core::components::{Component, checksums};
use proptest::prelude::*;

#[test]
fn each_publishers_form_is_read_however_it_was_saved() {
    let other = "f".repeat(64);
    for text in [
        HASH.to_owned(),
        format!("\u{feff}{}\r\n", HASH.to_uppercase()),
        format!("{HASH}  runc.arm64\n"),
        format!("{HASH} *./dist/runc.arm64\n"),
        format!(
            "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n{other}  runc.arm64.asc\n{HASH}  runc.arm64\n{other}  runc.armel\n"
        ),
    ] {
        assert_eq!(checksums::hash_in(text.as_bytes(), "runc.arm64").unwrap(), HASH, "{text}");
    }
}

#[test]
fn the_hash_of_another_file_is_never_taken() {
    let refusal = |text: &str| checksums::hash_in(text.as_bytes(), "runc.arm64").unwrap_err().to_string();
    assert_eq!(refusal(&format!("{HASH}  runc.amd64\n")), "it lists no hash for runc.arm64");
    assert!(refusal("<html>Sign in</html>").contains("<html>Sign in"));
    assert!(refusal(&HASH.repeat(2)).contains("holds no SHA-256"));
}

#[test]
fn the_checksum_file_lies_where_the_publisher_puts_it() {
    let url = "https://a.test/v1/file".parse().unwrap();
    let path = |component| checksums::url_for(component, &url).path().to_owned();
    assert_eq!(path(Component::Kubelet), "/v1/file.sha256");
    assert_eq!(path(Component::Containerd), "/v1/file.sha256sum");
    assert_eq!(path(Component::Runc), "/v1/runc.sha256sum");
}

proptest! {
    #![proptest_config(crate::apply::seeded())]
    #[test]
    fn lines_around_a_files_own_make_no_difference(before in "[a-f0-9 *\n-]{0,200}", after in "\\PC{0,80}") {
        let text = format!("{before}\n{HASH}  runc.arm64\n{after}");
        prop_assert_eq!(checksums::hash_in(text.as_bytes(), "runc.arm64").unwrap(), HASH);
    }
}
