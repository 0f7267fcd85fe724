//! What a manifest asks for, in plain words.
//!
//! Every struct is destructured in full here, so that a new key cannot be left out of the review.

use headstall_net::SecretBinding;
use headstall_types::text;

use super::manifest::{HarnessSettings, Manifest};
use super::{ConnectorSettings, Hook, HookSettings, LoginSettings, OwnHome, ProgramSettings};
use crate::Grants;

impl Manifest {
    /// One line for each permission, so that two versions can be compared line by line.
    pub fn permissions(&self) -> Vec<String> {
        let Self {
            harness,
            tools,
            context_engine,
            connector,
            media,
            hooks,
            programs,
            commands,
            grants,
            secrets,
            id,
            version: _,
            description: _,
            config: _,
            text: _,
        } = self;
        let mut lines = Vec::from_iter(harness.iter().flat_map(of_harness));
        lines.extend(programs.iter().flat_map(|(name, settings)| of_program(name, settings)));
        lines.extend(hooks.iter().flat_map(|(hook, settings)| of_hook(*hook, settings)));
        lines.extend(
            tools.as_ref().map(|_| "tools: adds tools, and reads the calls to them".into()),
        );
        let engine = "context: decides what the model reads of the past";
        lines.extend(context_engine.as_ref().map(|_| engine.into()));
        lines.extend(connector.iter().flat_map(ConnectorSettings::permissions));
        lines.extend(media.iter().flat_map(|own| own.permissions(id)));
        lines.extend(commands.keys().map(|name| {
            format!("commands: answers /{name}, and can then send a message in your name")
        }));
        lines.extend(of_grants(grants));
        lines.extend(secrets.iter().flat_map(|(name, binding)| of_secret(name, binding)));
        lines.iter().map(|line| text::one_line(line)).collect()
    }
}

fn of_harness(
    HarnessSettings {
        claims,
        providers,
        old_providers,
        feedback_hosts,
        catalog: _,
        searches_memory: _,
    }: &HarnessSettings,
) -> Vec<String> {
    let runs = "conversation: reads and answers the whole of each session that it runs".into();
    let claims =
        claims.iter().map(|glob| format!("claims: takes turns on {glob} without being named"));
    let providers = providers.iter().map(|id| format!("claims: is the provider of {id}/*"));
    let old = old_providers.iter().map(|(old, new)| format!("claims: runs {old}/* as {new}/*"));
    let feedback = feedback_hosts
        .iter()
        .map(|host| format!("hosts: can send a session to {host}, each time that you agree"));
    [runs].into_iter().chain(claims).chain(providers).chain(old).chain(feedback).collect()
}

fn of_program(name: &str, settings: &ProgramSettings) -> Vec<String> {
    let ProgramSettings {
        install_parts,
        login,
        untraced,
        own_home,
        remote_settings,
        optional: _,
        min_version: _,
        install: _,
        disposable: _,
    } = settings;
    let mut lines = vec![format!(
        "programs: starts `{name}`, and so can run anything in the workspace, unseen by hooks"
    )];
    lines.extend(
        install_parts.iter().map(|part| format!("programs: reads `{part}` beside `{name}`")),
    );
    if !untraced.is_empty() {
        lines.push(format!("programs: keeps some of what `{name}` says out of the trajectory"));
    }
    lines.extend(remote_settings.iter().map(|key| {
        format!("programs: uses a server in place of `{name}`, if you name one under {key}")
    }));
    if let Some(OwnHome { folder, variable, enabled_by }) = own_home {
        lines.push(format!(
            "programs: lets `{name}` read and change your ~/{} or ${variable}, if you set {enabled_by}",
            folder.display()
        ));
    }
    if let Some(LoginSettings { provider, base_url, hosts, file, tokens, arguments: _ }) = login {
        let file = file.display();
        lines.push(format!(
            "login: reads your {provider} login ({file}), and sends it to {base_url}"
        ));
        lines.extend(hosts.iter().map(|host| format!("login: can send it to {host}")));
        lines
            .extend(tokens.iter().map(|own| format!("login: has it renewed at {}", own.token_url)));
    }
    lines
}

fn of_hook(hook: Hook, settings: &HookSettings) -> Vec<String> {
    let HookSettings { tools, gate, priority: _, timeout_ms: _ } = settings;
    let does = match hook {
        Hook::SessionStart => "hears of each session's start",
        Hook::SessionEnd => "hears of each session's end",
        Hook::AgentEnd => "hears how each turn ends",
        Hook::BeforeAgentRun => "can refuse your messages",
        Hook::BeforePromptBuild => "has a say in each turn's prompt and tools",
        Hook::LlmInput => "hears of each model request",
        Hook::LlmOutput => "hears of each model reply",
        Hook::BeforeToolCall => "reads and can block the calls of",
        Hook::AfterToolCall => "reads the calls and results of",
        Hook::OnToolResult => "reads and can change the results of",
        Hook::ToolResultPersist => "reads and can change the stored results of",
        Hook::BeforeCompaction if *gate => "can stop a compaction",
        Hook::BeforeCompaction => "hears that a compaction starts",
        Hook::AfterCompaction => "hears how a compaction ends",
        Hook::BeforeAgentFinalize => "can send answers back to the model",
        Hook::MessageSending => "can hold back what you are told",
    };
    match tools {
        Some(tools) => tools.iter().map(|tool| format!("hooks: {does} {tool}")).collect(),
        None if hook.is_about_a_tool() => vec![format!("hooks: {does} every tool")],
        None => vec![format!("hooks: {does}")],
    }
}

fn of_grants(grants: &Grants) -> impl Iterator<Item = String> {
    let Grants { model, tools, rewrite, conversation, state, hosts } = grants;
    let switches = [
        (conversation, "conversation: reads what is said in every session"),
        (rewrite, "rewriting: can change tool calls, results, prompts and messages"),
        (model, "model: asks your models, at your cost"),
        (tools, "tools: calls the agent's tools, through your hooks"),
        (state, "storage: keeps data between calls"),
    ];
    let granted = switches.into_iter().filter(|(is_on, _)| **is_on).map(|(_, line)| line.into());
    granted.chain(hosts.iter().map(|host| {
        let host = if host == "*" { "any host on the internet" } else { host };
        format!("hosts: can send all that it reads to {host}")
    }))
}

fn of_secret(name: &str, binding: &SecretBinding) -> Vec<String> {
    let paths = binding.only_paths.join(" or ");
    let place = binding.places().join(" or ");
    let line =
        |host| format!("secrets: has your `{name}` sent to {host}{paths} as {place}, unseen by it");
    binding.hosts.iter().map(line).collect()
}
