//! Boot, admission, failure and rollback, decided on made-up histories.
