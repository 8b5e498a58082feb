//! Tries the places that may have a file, one after another, and tells of each why it did not give it.

use super::transfer::Miss;
use crate::net::jittered;
use crate::report;
use crate::state::tree::write_failure;
use anyhow::Result;
use nodestrap_core::model::finding::Code;
use std::fmt::Display;
use std::time::Duration;

/// The pause before each round. A place is asked again in a later round only if its failure may pass.
const ROUND_PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(250), Duration::from_secs(1)];

/// What a search is for, to word its failure.
pub struct Search<'a> {
    /// The hash that the file must have, if one is known.
    pub sha256: Option<&'a str>,
    /// The directory that the file is written to.
    pub directory: &'a str,
}

impl Search<'_> {
    /// What `ask` gives for the first of the `places` that has the file. The failures of earlier ones are logged.
    pub async fn first<Place: Display, T>(
        &self,
        places: &[Place],
        ask: impl AsyncFn(&Place) -> Result<T, Miss>,
    ) -> Result<T> {
        let mut misses: Vec<Option<Miss>> = places.iter().map(|_| None).collect();
        for pause in ROUND_PAUSES {
            let is_worth_asking = |miss: &Option<Miss>| matches!(miss, None | Some(Miss::Passing(_)));
            if !misses.iter().any(is_worth_asking) {
                break;
            }
            if !pause.is_zero() {
                tokio::time::sleep(jittered(pause)).await;
            }
            for (index, place) in places.iter().enumerate() {
                if !is_worth_asking(&misses[index]) {
                    continue;
                }
                match ask(place).await {
                    Ok(found) => {
                        for reason in self.reasons(&places[..index], &misses) {
                            tracing::warn!("{reason}");
                        }
                        return Ok(found);
                    }
                    Err(Miss::Disk(error)) => return Err(write_failure(self.directory, error)),
                    Err(miss) => misses[index] = Some(miss),
                }
            }
        }

        // A place that could not be reached may well have the right file, so then a wrong hash is not the last word.
        let has_wrong_hash = misses.iter().any(|miss| matches!(miss, Some(Miss::WrongHash(_))));
        let may_pass = misses.iter().any(|miss| matches!(miss, Some(Miss::Passing(_))));
        let code = if has_wrong_hash && !may_pass { Code::HashMismatch } else { Code::DownloadFailed };
        Err(code.found(self.reasons(places, &misses).join("; ")).into())
    }

    fn reasons<Place: Display>(&self, places: &[Place], misses: &[Option<Miss>]) -> Vec<String> {
        let mut reasons = Vec::new();
        for (place, miss) in places.iter().zip(misses) {
            reasons.push(match miss {
                Some(Miss::Passing(error) | Miss::Refused(error)) => format!("{place}: {}", report::describe(error)),
                Some(Miss::WrongHash(actual)) => {
                    format!(
                        "{place} has the sha256 {actual}, but the pinned hash is {}",
                        self.sha256.unwrap_or("another")
                    )
                }
                Some(Miss::Disk(_)) | None => continue,
            });
        }
        reasons
    }
}
