//! Finds what would make a turn fail or surprise its user, and fixes what it can.

mod checks;
mod media;
mod pins;
mod programs;
mod rewrite;

use std::fmt::Display;

use headstall_types::{Error, ErrorCode, TenantId};
use serde::Serialize;

use crate::services::Services;

/// One thing that the doctor saw.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// How much it matters.
    pub severity: Severity,
    /// What it is about.
    pub area: Area,
    /// What was seen and, if that is a problem, its fix.
    pub message: String,
}

/// How much a [`Finding`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// All is well.
    Ok,
    /// It was wrong, and has just been fixed.
    Fixed,
    /// Turns run, but perhaps not as meant.
    Warning,
    /// Some turn would fail.
    Error,
}

/// What a [`Finding`] is about.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Area {
    /// The config's text.
    Config,
    /// An agent's model, runtime and workspace.
    Agents,
    /// Providers' keys and addresses.
    Keys,
    /// The programs that harnesses need.
    Programs,
    /// Bubblewrap.
    Jail,
    /// Plugins and their settings.
    Plugins,
    /// The tools of plugins and MCP servers.
    Tools,
    /// The database and its sessions.
    Storage,
    /// The bots in chat apps.
    Channels,
}

/// For an error that keeps a host from being built.
impl From<Error> for Finding {
    fn from(error: Error) -> Self {
        let area = match error.code() {
            ErrorCode::StorageFailed => Area::Storage,
            ErrorCode::PluginInvalid => Area::Plugins,
            _ => Area::Config,
        };
        Self { severity: Severity::Error, area, message: error.to_string() }
    }
}

struct Doctor<'a> {
    services: &'a Services,
    tenant: &'a TenantId,
    may_fix: bool,
    findings: Vec<Finding>,
}

pub async fn examine(services: &Services, tenant: &TenantId, may_fix: bool) -> Vec<Finding> {
    let mut doctor = Doctor { services, tenant, may_fix, findings: Vec::new() };
    doctor.check_config();
    doctor.check_old_forms();
    let runtimes_in_use = doctor.check_agents().await;
    doctor.check_programs(&runtimes_in_use).await;
    let tools = doctor.check_tools().await;
    doctor.check_media();
    doctor.check_plugins(tools).await;
    doctor.check_storage().await;
    doctor.findings.sort_by_key(|finding| finding.area);
    doctor.findings
}

impl Doctor<'_> {
    /// Agents share most settings, so a finding may come up more than once.
    fn report(&mut self, severity: Severity, area: Area, message: impl Display) {
        let finding = Finding { severity, area, message: message.to_string() };
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }
}
