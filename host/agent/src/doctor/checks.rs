//! The checks that change nothing.

use std::collections::BTreeSet;

use headstall_config::{Agent, Secret, Unjailed, is_variable_name};
use headstall_models::Model;
use headstall_types::ids::Owner;
use headstall_types::{SessionId, text};

use super::{Area, Doctor, Severity};
use crate::programs::Payer;
use crate::selection::SelectionRequest;

/// More would bury the other plugins' findings.
const MAX_FINDINGS_OF_A_PLUGIN: usize = 50;

impl Doctor<'_> {
    pub(super) fn check_config(&mut self) {
        let config = &self.services.config;
        match config.files().next() {
            Some(_) => self.report(Severity::Ok, Area::Config, format!("{} loads", config.name())),
            None => {
                let message = format!(
                    "there is no {}; write one, or bring OpenClaw's with `headstall import`",
                    config.name()
                );
                self.report(Severity::Warning, Area::Config, message);
            }
        }
        if let Some(warning) = config.default_agent_warning() {
            self.report(Severity::Warning, Area::Config, warning);
        }
        for warning in config.ineffective_grants() {
            self.report(Severity::Warning, Area::Config, warning);
        }
        if let Some(warning) = config.warning() {
            self.report(
                Severity::Warning,
                Area::Config,
                format!("{warning}; these can be removed"),
            );
        }
    }

    /// Checks each agent, and returns the runtimes that the agents would use.
    pub(super) async fn check_agents(&mut self) -> BTreeSet<String> {
        let (selector, mut runtimes) = (self.services.selector(), BTreeSet::new());
        for agent in self.services.config.agents() {
            self.check_workspace(agent).await;
            let about = |what: &dyn std::fmt::Display| format!("{}: {what}", agent.id);
            let selection = match selector
                .select(SelectionRequest { agent: Some(&agent.id), ..SelectionRequest::default() })
                .await
            {
                Ok(selection) => selection,
                Err(error) => {
                    // `--model` can make up for a model that is missing, but not for a wrong one.
                    let has_model = agent.primary_model().is_some();
                    let severity = if has_model { Severity::Error } else { Severity::Warning };
                    self.report(severity, Area::Agents, about(&error));
                    continue;
                }
            };
            let (model, runtime) = (&selection.models[0], selection.harness.id());
            let choice =
                format!("{} on {runtime} ({})", model.id, selector.describe(&selection.reason));
            self.report(Severity::Ok, Area::Agents, about(&choice));
            for notice in &selection.notices {
                self.report(Severity::Warning, Area::Agents, about(notice));
            }
            for (model, place) in selection.models.iter().zip(0..) {
                let severity = if place == 0 { Severity::Error } else { Severity::Warning };
                match self.services.payers.choose(self.tenant, &agent.id, &selection.harness, model)
                {
                    Ok(Payer::Key | Payer::Harness) => self.check_key(model),
                    Ok(Payer::Login(_)) => self.report(
                        Severity::Ok,
                        Area::Keys,
                        about(&format_args!("a login pays for {}", model.id)),
                    ),
                    Err(error) => self.report(severity, Area::Keys, error),
                }
            }
            runtimes.insert(runtime.to_owned());
        }
        runtimes
    }

    fn check_key(&mut self, model: &Model) {
        let (config, id) = (&self.services.config, &model.provider.id);
        if let Some((key, provider)) = config.provider(id)
            && let Some(Secret::Text(text)) = &provider.api_key
            && is_variable_name(text.trim())
            && text.contains('_')
        {
            let message = "this looks like a variable's name, and is sent as the key itself; \
                           to read the variable, write \"${NAME}\"";
            let error = config.error_at(&["models", "providers", key, "apiKey"], message);
            return self.report(Severity::Warning, Area::Keys, error);
        }
        if let Ok(endpoint) = model.endpoint() {
            let key = if endpoint.has_key { "a key" } else { "no key" };
            let origin = endpoint.url.origin().ascii_serialization();
            self.report(Severity::Ok, Area::Keys, format!("{id} is asked at {origin}, with {key}"));
        }
    }

    async fn check_workspace(&mut self, agent: &Agent) {
        let workspace = match self.services.workspaces.open(&self.tenant.into(), agent, None).await
        {
            Ok(workspace) => workspace,
            Err(error) => {
                return self.report(
                    Severity::Error,
                    Area::Agents,
                    format!("{}: {error}", agent.id),
                );
            }
        };
        match self.services.jail.bwrap(&workspace).await {
            Ok(bwrap) => {
                let mut text = format!("{} works", bwrap.display());
                let missing = self.services.jail.missing_from_path(&workspace);
                if !missing.is_empty() && !workspace.is_confined() {
                    let names = Vec::from_iter(missing.iter().map(|path| path.to_string_lossy()));
                    text += &format!(
                        "; of your PATH it leaves out {}, unless you add that to \
                         tools.exec.readOnlyPaths",
                        names.join(", ")
                    );
                }
                self.report(Severity::Ok, Area::Jail, text)
            }
            Err(why) => {
                let effect = match self.services.config.sections.tools.exec.unjailed {
                    Unjailed::Ask => "each command needs approval, and runs outside the jail",
                    Unjailed::Allow => "commands run outside the jail",
                    Unjailed::Deny => "no command can run",
                };
                self.report(Severity::Warning, Area::Jail, format!("{effect}, because {why}"));
            }
        }
    }

    /// Starts the MCP servers, and returns the names of all the tools that some agent has.
    pub(super) async fn check_tools(&mut self) -> Vec<String> {
        let (services, mut names) = (self.services, BTreeSet::new());
        let key = Owner::from(self.tenant).key(SessionId::random());
        for agent in services.config.agents() {
            let Ok(workspace) = services.workspaces.open(&self.tenant.into(), agent, None).await
            else {
                continue;
            };
            let (tools, warnings) =
                services.tools.gather(&services.rules(&key), agent, &workspace).await;
            for mut warning in warnings {
                services.redactor.redact(&mut warning);
                self.report(Severity::Warning, Area::Tools, warning);
            }
            self.report(
                Severity::Ok,
                Area::Tools,
                format!("{} has {} tools", agent.id, tools.len()),
            );
            names.extend(tools.into_keys());
        }
        services.tools.servers.forget(&key).await;
        // The folder exists only if a server was started.
        let _ = headstall_config::home::remove_folder(services.home.program_state(&key)).await;
        names.into_iter().collect()
    }

    pub(super) async fn check_plugins(&mut self, tools: Vec<String>) {
        let services = self.services;
        for warning in &services.plugins.warnings {
            self.report(Severity::Warning, Area::Plugins, warning);
        }
        for plugin in services.plugins.enabled() {
            match plugin.check(tools.clone()).await {
                Ok(findings) if findings.is_empty() => {
                    let message = format!("{} {} loads", plugin.id(), plugin.manifest().version);
                    self.report(Severity::Ok, Area::Plugins, message);
                }
                Ok(findings) => {
                    for finding in findings.iter().take(MAX_FINDINGS_OF_A_PLUGIN) {
                        let severity =
                            if finding.is_error { Severity::Error } else { Severity::Warning };
                        let message = text::clip_line(&finding.message);
                        self.report(severity, Area::Plugins, format!("{}: {message}", plugin.id()));
                    }
                }
                Err(error) => self.report(Severity::Error, Area::Plugins, error),
            }
        }
    }

    pub(super) async fn check_storage(&mut self) {
        let storage = &self.services.storage;
        match storage
            .check()
            .await
            .and(storage.list(&Owner::from(self.tenant).into(), None, usize::MAX).await)
        {
            Ok(sessions) => {
                let message = format!("{} is whole; sessions: {}", storage.name(), sessions.len());
                self.report(Severity::Ok, Area::Storage, message);
                self.check_pins(sessions).await;
            }
            Err(error) => self.report(Severity::Error, Area::Storage, error),
        }
    }
}
