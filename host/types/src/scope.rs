//! What a token may do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A group of routes that a token opens.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(rename = "TokenScope")]
#[non_exhaustive]
pub enum Scope {
    /// Sessions, their messages and delivered files, and the agent's questions.
    Chat,
    /// Allowing and denying the calls that wait for approval.
    Approvals,
    /// The workspace.
    Files,
    /// The usage ledger.
    Usage,
    /// The audit log, and sessions' trajectories.
    Audit,
    /// The tenant's quotas, config, secrets and plugins.
    Settings,
    /// Making, listing and revoking tokens.
    Tokens,
    /// Acting for any of the tenant's users, capping what they spend, and erasing them.
    Users,
    /// Webhooks and their deliveries.
    Webhooks,
    /// Scheduled jobs and their runs. A job can ask of the agent all that a message can.
    Cron,
}

#[doc(hidden)]
impl Scope {
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;
    /// The routes of the others concern the whole tenant.
    pub const FOR_A_USER: [Self; 5] =
        [Self::Chat, Self::Approvals, Self::Files, Self::Usage, Self::Cron];

    pub fn suits_a_user(self) -> bool {
        Self::FOR_A_USER.contains(&self)
    }
}
