//! Parses a message as a command, and asks the plugin that provides it, if one does.

use std::sync::Arc;

use headstall_config::QueueMode;
use headstall_sandbox::SessionAccess;
use headstall_sandbox::contract::exports::commands::Action;
use headstall_sandbox::contract::imports::types::Invocation;
use headstall_sandbox::contract::unknown_case;
use headstall_sandbox::plugins::{Origin, Plugin};
use headstall_store::Phase;
use headstall_types::ids::SessionKey;
use headstall_types::{Error, Result, text};

use super::{Command, KnownCommand, find};
use crate::event_sink::EventSink;
use crate::hooks::Hooks;
use crate::questions::{Asker, PluginQuestion};
use crate::services::Services;
use crate::session::history::{History, Masker};
use crate::session::plugin_access;
use crate::turn::CommandContext;
use crate::{Channel, File, TurnRequest};

/// A message that is a command, and so is not for the model.
pub enum ParsedCommand {
    Own(Command),
    Say(String),
    Control(Arc<Plugin>, Invocation),
    Feedback(Arc<Plugin>, String),
}

impl ParsedCommand {
    /// Returns `None` for a message to the model, and leaves the text to send in `request`.
    pub async fn of(
        services: &Services,
        key: &SessionKey,
        request: &mut TurnRequest,
        channel: &Arc<dyn Channel>,
    ) -> Result<Option<Self>> {
        let text = request.text.trim_start();
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        // Plugins cannot use the names of the first release's commands. A plugin's command
        // overrides a built-in one that was added later.
        let parsed = match provider_of(services, word) {
            Some(plugin) => {
                let (name, arguments) = (word[1..].to_lowercase(), rest.trim().into());
                let invocation = Invocation { name, arguments, is_running: false, extra: None };
                Self::ask(plugin, invocation, services, key, request, channel).await?
            }
            None if let Some(command) = Command::parse(text)? => Some(Self::Own(command)),
            None => {
                // A doubled slash escapes a command: `//status` goes to the model as `/status`.
                let escaped = word.strip_prefix('/');
                if escaped.is_some_and(|name| {
                    find(name).is_some() || provider_of(services, name).is_some()
                }) {
                    request.text.remove(request.text.len() - text.len());
                }
                None
            }
        };
        if parsed.is_some() && !request.images.is_empty() {
            return Err(Error::invalid_input("a command takes no image; send that with a message"));
        }
        Ok(parsed)
    }

    async fn ask(
        plugin: &Arc<Plugin>,
        mut invocation: Invocation,
        services: &Services,
        key: &SessionKey,
        request: &mut TurnRequest,
        channel: &Arc<dyn Channel>,
    ) -> Result<Option<Self>> {
        services.redactor.redact(&mut invocation.arguments);
        let stored = services.storage.summary(key).await?;
        invocation.is_running =
            stored.as_ref().is_some_and(|session| session.phase == Phase::InTurn);
        let agent = services.selector().agent(request.selection(stored.as_ref()))?;
        let runtime = stored.and_then(|session| session.runtime).unwrap_or_default();
        let history = History::on_demand(&services.storage, key);
        let access = plugin_access(services, history.into(), &agent.id, &runtime, None);
        let converse = async {
            let mut asked = 0;
            loop {
                let action = plugin.run_command(&access, invocation.clone()).await?;
                let Action::Other(json) = &action else { return Ok(action) };
                let Some(question) = PluginQuestion::in_json(Some(json)) else { return Ok(action) };
                let asker =
                    asker_outside_a_turn(services, &access, channel, &request.origin).await?;
                invocation.extra = Some(question.put(&asker, plugin.id(), &mut asked).await?);
            }
        };
        let action = request.unless_interrupted(Box::pin(converse)).await?;
        let is_harness = plugin.manifest().harness.is_some();
        let parsed = match action {
            Action::Say(answer) => Self::Say(text::clip_answer(&answer)),
            Action::Stop => Self::Own(Command::Stop),
            Action::Control if is_harness => Self::Control(plugin.clone(), invocation),
            Action::SendFeedback(note) if !plugin.manifest().feedback_hosts().is_empty() => {
                Self::Feedback(plugin.clone(), text::clip_message(&note))
            }
            Action::Send(message) => {
                request.text = message;
                return Ok(None);
            }
            Action::Steer(message) => {
                (request.text, request.queue_mode) = (message, Some(QueueMode::Steer));
                return Ok(None);
            }
            Action::Control | Action::SendFeedback(_) => {
                return Err(Error::invalid_request(format!(
                    "plugin `{}` needs a [harness] for that, with `feedback_hosts` for feedback",
                    plugin.id()
                )));
            }
            Action::Other(_) => return Err(unknown_case("action")),
        };
        Ok(Some(parsed))
    }

    pub fn is_one(services: &Services, text: &str) -> bool {
        let word = text.split_whitespace().next().unwrap_or_default();
        provider_of(services, word).is_some() || Command::parse(text) != Ok(None)
    }

    /// Whether anyone in a chat may use the command `text`. These change nothing, but for a stop of the
    /// sender's own turn.
    pub fn is_open_to_all(services: &Services, text: &str, is_direct: bool) -> bool {
        use Command::*;
        let word = text.split_whitespace().next().unwrap_or_default();
        provider_of(services, word).is_none()
            && match Command::parse(text) {
                Ok(Some(Help | Status | Cost | ShowQueue | Diff { .. })) => true,
                Ok(Some(Stop)) => is_direct,
                _ => false,
            }
    }

    /// The others choose what a session costs, or show how the tenant is set up.
    pub fn suits_an_end_user(&self) -> bool {
        use Command::*;
        match self {
            Self::Own(Help | Stop | Subagents | Compact { .. } | ShowQueue | Queue { .. })
            | Self::Say(_) => true,
            Self::Own(New { model: None, .. } | Diff { .. } | Undo { .. }) => true,
            Self::Own(_) | Self::Control(..) | Self::Feedback(..) => false,
        }
    }

    /// Whether the command is exempt from quotas. A tenant at its quotas must still be able to see
    /// that, and to stop a turn.
    pub fn is_free(&self) -> bool {
        matches!(self, Self::Say(_) | Self::Own(Command::Help | Command::Status | Command::Stop))
    }

    /// Returns the answer, and any file that goes with it.
    pub async fn execute(self, context: CommandContext<'_>) -> Result<(String, Option<File>)> {
        let answer = match self {
            Self::Own(own) => return own.run(context).await,
            Self::Say(answer) => answer,
            Self::Control(harness, invocation) => context.control(harness, invocation).await?,
            Self::Feedback(harness, note) => context.send_feedback(harness, note).await?,
        };
        Ok((answer, None))
    }
}

async fn asker_outside_a_turn(
    services: &Services,
    access: &Arc<SessionAccess>,
    channel: &Arc<dyn Channel>,
    origin: &headstall_types::Origin,
) -> Result<Asker> {
    let (storage, key) = (&services.storage, &access.key);
    let masker = Masker::open(storage, &key.tenant, storage.secret_answers(key).await?.as_deref())?;
    let events = EventSink::new(services, channel.clone(), None, masker);
    let events = Arc::new(events.for_origin(services, key, origin));
    let hooks = Hooks::new(services.plugins.clone(), access.clone(), events.clone());
    Ok(Asker::new(services, hooks, access.clone(), events, origin))
}

/// The plugin that provides the command `word`. If several do, the most trusted origin wins.
pub(super) fn provider_of<'a>(services: &'a Services, word: &str) -> Option<&'a Arc<Plugin>> {
    let name = word.strip_prefix('/')?;
    let has_it = |plugin: &&Arc<Plugin>| {
        plugin.manifest().commands.keys().any(|own| own.eq_ignore_ascii_case(name))
    };
    let providers = services.plugins.enabled().filter(has_it);
    providers
        .min_by_key(|plugin| (plugin.origin != Origin::Bundled, plugin.origin == Origin::Tenant))
}

/// The commands that plugins provide.
pub fn list(services: &Services) -> impl Iterator<Item = KnownCommand> {
    let commands = services.plugins.enabled().flat_map(|plugin| &plugin.manifest().commands);
    let phrase = |words: &str| text::one_line(&text::clip(words, 200));
    commands.map(move |(name, own)| KnownCommand {
        name: format!("/{name}"),
        arguments: phrase(&own.arguments),
        purpose: phrase(&own.purpose),
    })
}
