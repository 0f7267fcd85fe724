//! Messages that the host or a plugin answers, such as `/status`.

mod cost;
mod diagnostics;
mod provided;
mod session;
mod undo;

use headstall_config::{QueueMode, is_near_miss};
use headstall_types::{Error, Result};
use schemars::JsonSchema;
use serde::Serialize;

pub use self::cost::totals_of;
pub use self::provided::ParsedCommand;
use self::provided::provider_of;
use crate::delegation::describe_tree;
use crate::services::Services;
use crate::turn::CommandContext;
use crate::{File, Status};

/// A command, as `/help` lists it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CommandHelp {
    /// With its slash.
    pub name: &'static str,
    /// What may follow the name.
    pub arguments: &'static str,
    /// What it does.
    pub purpose: &'static str,
}

/// A command of the host's or of a plugin's.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[doc(hidden)]
pub struct KnownCommand {
    pub name: String,
    pub arguments: String,
    pub purpose: String,
}

/// A message to the host, and not to the model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's line covers its fields")]
pub enum Command {
    /// `/help`.
    Help,
    /// `/status`.
    Status,
    /// `/cost`.
    Cost,
    /// `/model`, which shows the model or chooses one.
    #[non_exhaustive]
    Model { model: Option<String> },
    /// `/think`, which shows the thinking level or chooses one.
    #[non_exhaustive]
    Think { level: Option<String> },
    /// `/new` or `/reset`, after which the next turn selects its runtime afresh.
    #[non_exhaustive]
    New { carry: bool, model: Option<String> },
    /// `/compact`, perhaps with what the summary should keep.
    #[non_exhaustive]
    Compact { focus: Option<String> },
    /// `/queue` alone, which shows the session's mode.
    ShowQueue,
    /// `/queue` with a mode, or with `default` to clear the session's own mode.
    #[non_exhaustive]
    Queue { mode: Option<QueueMode> },
    /// `/diff`, which shows what the latest turns did to files.
    #[non_exhaustive]
    Diff { turns: u32 },
    /// `/undo`, which reverts the latest turns' changes to files.
    #[non_exhaustive]
    Undo { turns: u32 },
    /// `/subagents`, which shows the session's children.
    Subagents,
    /// `/stop`.
    Stop,
    /// `/diagnostics`, perhaps with a note on what went wrong.
    #[non_exhaustive]
    Diagnostics { note: String },
}

const fn help(name: &'static str, arguments: &'static str, purpose: &'static str) -> CommandHelp {
    CommandHelp { name, arguments, purpose }
}

impl Command {
    /// Every command.
    pub const ALL: &[CommandHelp] = &[
        help("/status", "", "show the model, the runtime and the tokens used"),
        help("/cost", "", "show what this session has cost, by model"),
        help("/model", "[MODEL|default]", "show the models, or choose one for this session"),
        help("/think", "[LEVEL|default]", "show or choose how hard the model thinks"),
        help("/new", "[--carry] [MODEL]", "start afresh; --carry takes the history along"),
        help("/reset", "[--carry] [MODEL]", "do the same as /new"),
        help("/compact", "[FOCUS]", "summarize the older part of the conversation"),
        help("/diff", "[TURNS]", "show the changes to files of the last turn, or of several"),
        help("/undo", "[TURNS]", "take those changes back"),
        help("/queue", "[MODE|default]", "show or choose: steer, followup, collect or interrupt"),
        help("/subagents", "", "show this session's children, with their progress and cost"),
        help("/stop", "", "stop the running turn, and the session's children"),
        help("/diagnostics", "[NOTE]", "write a report for a bug, with no secrets in it"),
        help("/help", "", "show this"),
    ];

    /// `None` for a message to the model. Such a message may start with a slash too, as a path
    /// does.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        // One word more than any command takes.
        let words: Vec<_> = text.split_whitespace().take(4).collect();
        let Some((name, arguments)) = words.split_first().filter(|(name, _)| name.starts_with('/'))
        else {
            return Ok(None);
        };
        let Some(known) = find(name) else {
            let meant = Self::ALL.iter().find(|known| is_near_miss(name, known.name));
            return match meant.filter(|_| arguments.is_empty() && !name.starts_with("//")) {
                Some(meant) => Err(Error::invalid_input(format!(
                    "there is no command {name}; did you mean {}?",
                    meant.name
                ))),
                None => Ok(None),
            };
        };
        let rest = text.trim_start()[name.len()..].trim();
        match known.name {
            "/compact" => {
                return Ok(Some(Self::Compact { focus: (!rest.is_empty()).then(|| rest.into()) }));
            }
            "/diagnostics" => return Ok(Some(Self::Diagnostics { note: rest.into() })),
            _ => {}
        }
        let (flags, models): (Vec<_>, Vec<_>) =
            arguments.iter().copied().partition(|word| word.starts_with('-'));
        let model = models.first().map(ToString::to_string);
        let turns = models.first().map_or(Some(1), |word| word.parse().ok().filter(|n| *n > 0));
        Ok(Some(match (known.name, &flags[..], models.len()) {
            ("/help", [], 0) => Self::Help,
            ("/status", [], 0) => Self::Status,
            ("/cost", [], 0) => Self::Cost,
            ("/subagents", [], 0) => Self::Subagents,
            ("/stop", [], 0) => Self::Stop,
            ("/diff", [], 0..=1) if let Some(turns) = turns => Self::Diff { turns },
            ("/undo", [], 0..=1) if let Some(turns) = turns => Self::Undo { turns },
            ("/queue", [], 0) => Self::ShowQueue,
            ("/queue", [], 1) if let Ok(mode) = models[0].parse() => {
                Self::Queue { mode: Some(mode) }
            }
            ("/queue", [], 1) if models[0].eq_ignore_ascii_case("default") => {
                Self::Queue { mode: None }
            }
            ("/model", [], 0..=1) => Self::Model { model },
            ("/think", [], 0..=1) => Self::Think { level: model },
            ("/new" | "/reset", [] | ["--carry"], 0..=1) => {
                Self::New { carry: !flags.is_empty(), model }
            }
            _ => {
                return Err(Error::invalid_input(format!(
                    "write `{}`, to {}; to say {name} to the model, start with two slashes",
                    usage(known.name, known.arguments),
                    known.purpose,
                )));
            }
        }))
    }

    /// Returns the answer, and any file that goes with it.
    pub(crate) async fn run(self, context: CommandContext<'_>) -> Result<(String, Option<File>)> {
        let CommandContext { services, key, request, channel } = &context;
        let session = session::Session { services, key, request, channel };
        let answer = match self {
            Self::Help => {
                let lines = KnownCommand::all(services).into_iter().map(|known| {
                    format!("{:25} {}", usage(&known.name, &known.arguments), known.purpose)
                });
                Vec::from_iter(lines).join("\n")
            }
            Self::Status => {
                let name = request.origin.chat().map_or(channel.name(), |chat| &chat.channel);
                let status = Status::of(services, &key.owner(), Some(key), request, name).await?;
                match request.origin.may_see_the_set_up() {
                    true => status.to_string(),
                    false => status.brief(),
                }
            }
            Self::Cost => cost::report(services, key).await?,
            Self::Model { model: None } => session.list_models().await?,
            Self::Model { model: Some(model) } => session.choose_model(&model).await?,
            Self::Think { level } => session.think(level).await?,
            Self::New { carry, model } => session.renew(carry, model.as_deref()).await?,
            Self::Compact { focus } => context.compact(focus).await?,
            Self::Diff { turns } => session.diff(turns).await?,
            Self::Undo { turns } => session.undo(turns).await?,
            Self::ShowQueue => session.describe_queue().await?,
            Self::Queue { mode } => {
                services.queue_modes.choose(key, mode).await?;
                session.describe_queue().await?
            }
            Self::Subagents => describe_tree(services.storage.descendants(key).await?),
            Self::Stop => {
                let children = services.storage.stop_children(key, None).await?;
                let was_running =
                    request.unless_interrupted(services.storage.stop_turn(key, None)).await?;
                match (was_running, children) {
                    (false, 0) => "No turn is running.",
                    (true, 0) => "Stopped the turn.",
                    (false, _) => "Stopped the session's children.",
                    (true, _) => "Stopped the turn and the session's children.",
                }
                .into()
            }
            Self::Diagnostics { note } => return diagnostics::report(context, note).await,
        };
        Ok((answer, None))
    }
}

impl KnownCommand {
    pub(crate) fn all(services: &Services) -> Vec<Self> {
        let own = Command::ALL.iter().filter(|own| provider_of(services, own.name).is_none());
        let own = own.map(|own| Self {
            name: own.name.into(),
            arguments: own.arguments.into(),
            purpose: own.purpose.into(),
        });
        own.chain(provided::list(services)).collect()
    }
}

fn usage(name: &str, arguments: &str) -> String {
    format!("{name} {arguments}").trim_end().into()
}

fn find(name: &str) -> Option<&'static CommandHelp> {
    Command::ALL.iter().find(|known| known.name.eq_ignore_ascii_case(name))
}
