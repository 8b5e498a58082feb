//! Whether the config can be read and planned, which takes instance metadata too, and what the plan has to say.

use super::Depth;
use crate::facts::FactGatherer;
use crate::sources::{ConfigLoader, Scope};
use crate::state::changes;
use anyhow::Result;
use nodestrap_core::apply::admission::rolled_back_generation;
use nodestrap_core::diagnose::{self, config::PlannedConfig};
use nodestrap_core::model::finding::Finding;
use nodestrap_core::plan::{self, VersionChecks};
use nodestrap_core::state::State;
use std::cell::OnceCell;

/// If the config is planned, its sandbox image is put in `planned_sandbox`.
pub async fn check(
    loader: &ConfigLoader,
    gatherer: &FactGatherer,
    state: &State,
    depth: Depth,
    planned_sandbox: &OnceCell<String>,
) -> Result<Vec<Finding>> {
    let scope = if depth == Depth::Full { Scope::WholeConfigWithFacts } else { Scope::WholeConfig };
    let mut config = loader.load(scope).await?;
    // Starting kubelet only to ask its version would take seconds from a machine that is already struggling.
    let applied_version = state.current().and_then(|generation| generation.runtime.kubelet_version);
    config.kubelet.version = config.kubelet_version().or(applied_version);

    // A plan may call the cloud's API, which a whole fleet must not do every few minutes.
    if depth == Depth::Cheap {
        plan::check_without_facts(&config, VersionChecks::LeftToPlan)?;
        return Ok(Vec::from_iter(diagnose::config::rolled_back(state, &config.hash())));
    }
    if config.origins.sources.is_empty() {
        // Without a config there is nothing to plan, but a metadata service that does not answer is still a finding.
        gatherer.instance(&config).await?;
        return Ok(Vec::new());
    }

    let (facts, plan) = gatherer.plan(&config, state).await?;
    if let Some(image) = &plan.sandbox {
        planned_sandbox.get_or_init(|| image.clone());
    }
    // This works out what `apply` would do, and changes nothing. It also shows whether the same files were applied
    // before and rolled back.
    let proposal = changes::propose(&loader.root, state, &config, &facts, &plan)?;
    let rolled_back = rolled_back_generation(state, &proposal.generation);
    Ok(diagnose::config::judge(PlannedConfig {
        notes: &proposal.notes,
        rollback_reason: rolled_back.map(|generation| generation.reason.as_deref().unwrap_or_default()),
        awaited: plan.awaited().as_ref(),
        is_in_warm_pool: facts.is_warming(),
        is_live: loader.root.is_live(),
    }))
}
