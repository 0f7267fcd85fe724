//! Turns what someone asks of a job into the job, within what they may ask.

use std::path::PathBuf;
use std::time::Duration;

use headstall_config::{HeartbeatTarget, ToolPattern};
use headstall_types::ids::random_hex;
use headstall_types::{Error, ErrorCode, Result, Rights, SessionId, text};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::job::StoredJob;
use super::{CronJob, Destination, Payload, Schedule, ScheduleInput};
use crate::services::Services;
use crate::session::title_of;
use crate::{Tenant, TurnRequest};

const MAX_MESSAGE_BYTES: usize = 32 << 10;
const MOST_TOOLS: usize = 200;
/// Others' jobs run unattended on the operator's key, so they may not be too frequent.
const SHORTEST_FOR_OTHERS: Duration = Duration::from_secs(60);

// A new job, or the changes to one, in OpenClaw's shape.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct JobInput {
    pub name: Option<String>,
    pub schedule: Option<ScheduleInput>,
    pub payload: Option<Payload>,
    /// `isolated` starts each run afresh, and `session:ID` keeps a history.
    pub session_target: Option<String>,
    pub delivery: Option<DeliveryInput>,
    pub agent_id: Option<String>,
    pub enabled: Option<bool>,
    /// Every run starts a turn at once.
    #[serde(rename = "wakeMode")]
    #[schemars(skip)]
    pub _wake_mode: Option<IgnoredAny>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct DeliveryInput {
    #[serde(default)]
    #[schemars(!default, with = "Option<DeliveryMode>")]
    pub mode: DeliveryMode,
    pub channel: Option<String>,
    pub account_id: Option<String>,
    /// A chat, a session, or a webhook.
    #[serde(alias = "session")]
    pub to: Option<String>,
    /// A failed delivery never fails a run.
    #[serde(rename = "bestEffort")]
    #[schemars(skip)]
    pub _best_effort: Option<IgnoredAny>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DeliveryMode {
    #[default]
    Announce,
    Webhook,
    None,
}

/// Who makes or changes a job.
pub enum Author {
    /// The tenant, by a command or a token.
    Tenant,
    /// An end user with a token of their own, who may name these agents beside the default one.
    EndUser(Vec<String>),
    Turn(Box<AuthorTurn>),
}

pub struct AuthorTurn {
    pub rights: Rights,
    pub session: SessionId,
    pub agent: String,
    pub model: Option<String>,
    pub workspace: Option<PathBuf>,
}

/// One application of an input to a job.
pub(super) struct Edit<'a> {
    pub tenant: &'a Tenant,
    pub services: &'a Services,
    pub author: &'a Author,
}

impl Edit<'_> {
    pub async fn create(&self, mut input: JobInput) -> Result<StoredJob> {
        if input.schedule.is_none()
            || input.payload.as_ref().is_none_or(|own| own.message.is_none())
        {
            return Err(Error::invalid_input(
                "a job needs a `schedule`, and a `payload` with a `message`",
            ));
        }
        let (now, turn) = (Timestamp::now(), self.turn());
        input.delivery = input.delivery.or(turn.map(|_| DeliveryInput::default()));
        let is_operators = self.tenant.id.is_local() && self.tenant.user.is_none();
        let job = CronJob {
            id: random_hex(),
            name: String::new(),
            user: self.tenant.user.clone(),
            enabled: true,
            schedule: Schedule::At { at: Timestamp::MAX },
            payload: Payload {
                model: turn.and_then(|turn| turn.model.clone()),
                ..Payload::default()
            },
            agent_id: self.services.config.agent(turn.map(|turn| &*turn.agent))?.id.clone(),
            session: None,
            delivery: Destination::default(),
            next_run: None,
            running_since: None,
            last_run: None,
            failures: 0,
            created: now,
        };
        let shortest = if is_operators { Duration::from_secs(1) } else { SHORTEST_FOR_OTHERS };
        let mut stored = StoredJob {
            job,
            rights: Rights::default(),
            workspace: None,
            shortest,
            is_forced: false,
            attempts: 0,
            was_due: None,
        };
        self.apply(input, &mut stored).await?;
        if turn.is_none() {
            let request = TurnRequest::default().agent(&stored.job.agent_id);
            let folder = request
                .expected_workspace(self.services, &self.tenant.key(&stored.job.run_session()?))
                .await?;
            stored.workspace =
                folder.map(std::path::absolute).transpose().map_err(Error::internal)?;
        }
        Ok(stored)
    }

    pub async fn apply(&self, input: JobInput, stored: &mut StoredJob) -> Result<()> {
        let JobInput {
            name, schedule, payload, session_target, delivery, agent_id, enabled, ..
        } = input;
        let changes_the_work = payload.is_some()
            || session_target.is_some()
            || delivery.is_some()
            || agent_id.is_some();
        if let Some(turn) = self.turn().filter(|_| changes_the_work) {
            if stored.job.payload.message.is_some() && stored.rights.home != turn.rights.home {
                return Err(forbidden(
                    "only the conversation that made a job can change what it does; add a new one",
                ));
            }
            (stored.rights, stored.workspace) = (turn.rights.clone(), turn.workspace.clone());
            (stored.rights.hops, stored.job.agent_id) = (0, turn.agent.clone());
        }
        let job = &mut stored.job;
        if let Some(id) = agent_id {
            job.agent_id = self.agent(&id)?;
        }
        if let Some(payload) = payload {
            self.merge(payload, job)?;
        }
        if let Some(target) = session_target {
            job.session = self.session(target.trim(), job).await?;
        }
        if let Some(delivery) = delivery {
            job.delivery = self.destination(delivery).await?;
        }
        let names =
            [name, Some(job.name.clone()), job.payload.message.clone()].into_iter().flatten();
        job.name = names.into_iter().find_map(|text| title_of(&[text.into()])).unwrap_or_default();

        let (now, was_enabled) = (Timestamp::now(), job.enabled);
        let schedule = schedule.map(|given| given.in_place_of(&job.schedule));
        let schedule = schedule.map(|given| given.resolve(now, stored.shortest)).transpose()?;
        let schedule = schedule.filter(|new| new.differs_from(&job.schedule));
        // An edit must not skip a run of a repeating job that is due already.
        let overdue = job.next_run.filter(|next| *next <= now && job.schedule.repeats());
        job.enabled = enabled.unwrap_or(was_enabled);
        if !job.enabled {
            job.next_run = None;
        } else if schedule.is_some() || !was_enabled {
            let schedule = schedule.as_ref().unwrap_or(&job.schedule);
            job.next_run = overdue.filter(|_| schedule.repeats()).or(schedule.first(now)?);
            job.failures = 0;
        }
        job.schedule = schedule.unwrap_or(job.schedule.clone());
        Ok(())
    }

    fn turn(&self) -> Option<&AuthorTurn> {
        if let Author::Turn(turn) = self.author { Some(turn) } else { None }
    }

    fn agent(&self, id: &str) -> Result<String> {
        let id = self.services.config.agent(Some(id))?.id.clone();
        match self.author {
            Author::Turn(turn) if turn.agent != id => {
                Err(forbidden("a job runs as the agent that makes it; leave `agentId` out"))
            }
            Author::EndUser(agents) => TurnRequest::default()
                .agent(&id)
                .by_end_user(agents.clone())
                .check_choices(&self.services.config)
                .map(|()| id),
            _ => Ok(id),
        }
    }

    fn merge(&self, given: Payload, job: &mut CronJob) -> Result<()> {
        let Payload {
            mut message,
            model,
            thinking,
            timeout_seconds,
            tools_allow,
            light_context,
            ..
        } = given;
        if message
            .as_ref()
            .is_some_and(|text| text.trim().is_empty() || text.len() > MAX_MESSAGE_BYTES)
        {
            return Err(Error::invalid_input(format!(
                "a job's message must have 1 to {MAX_MESSAGE_BYTES} bytes"
            )));
        }
        message.iter_mut().for_each(|text| self.services.redactor.redact(text));
        if matches!(self.author, Author::EndUser(_)) && (model.is_some() || thinking.is_some()) {
            return Err(forbidden(
                "a user's token cannot choose a model or a thinking level; leave that out",
            ));
        }
        if let Some(model) = &model {
            self.services
                .selector()
                .resolve_chosen(self.services.config.agent(Some(&job.agent_id))?, model)?;
        }
        if tools_allow
            .as_ref()
            .is_some_and(|all| all.len() > MOST_TOOLS || all.iter().any(|name| name.len() > 100))
        {
            return Err(Error::invalid_input(format!(
                "`toolsAllow` may have {MOST_TOOLS} names of tools"
            )));
        }
        for name in tools_allow.iter().flatten() {
            let pattern = ToolPattern::try_from(name.clone()).map_err(Error::invalid_input)?;
            if let Some((typed, meant)) = pattern.likely_typo(&self.services.tools.own_names()) {
                let why = format!("there is no tool `{typed}`; did you mean `{meant}`?");
                return Err(Error::invalid_input(why));
            }
        }
        let old = std::mem::take(&mut job.payload);
        job.payload = Payload {
            message: message.or(old.message),
            model: model.or(old.model),
            thinking: thinking.or(old.thinking),
            timeout_seconds: timeout_seconds.or(old.timeout_seconds),
            tools_allow: tools_allow.or(old.tools_allow),
            light_context: light_context.or(old.light_context),
            kind: None,
        };
        Ok(())
    }

    async fn session(&self, target: &str, job: &CronJob) -> Result<Option<SessionId>> {
        let named = match (target, target.strip_prefix("session:"), self.turn()) {
            ("isolated", ..) | ("current", _, Some(_)) => return Ok(None),
            ("main", _, Some(turn)) => turn.session.clone(),
            ("main", _, None) => job.agent_id.parse()?,
            (_, Some(id), _) => id.parse()?,
            _ => {
                return Err(Error::invalid_input(
                    "`sessionTarget` may be `isolated`, `main` or `session:ID`",
                ));
            }
        };
        // A turn's job must not open a history that the turn could not read.
        if self.turn().is_some_and(|turn| turn.session != named)
            && job.session.as_ref() != Some(&named)
            && self.tenant.sessions().exists(&named).await?
        {
            return Err(forbidden("that session is another conversation; name a new one"));
        }
        Ok(Some(named))
    }

    /// Answers would otherwise pile up unseen under a mistyped name, or under a chat's id.
    async fn existing_session(&self, name: &str) -> Result<SessionId> {
        match name.parse() {
            Ok(id) if self.tenant.sessions().exists(&id).await? => Ok(id),
            _ => Err(Error::invalid_input(format!(
                "there is no session `{}` to deliver to; send it a first message to make it, or for a \
                 chat give its `channel` too",
                text::clip(name, 100)
            ))),
        }
    }

    async fn destination(
        &self,
        DeliveryInput { mode, channel, account_id, to, .. }: DeliveryInput,
    ) -> Result<Destination> {
        let in_session = |session, chat| Destination {
            session: Some(session),
            user: self.tenant.user.clone(),
            chat,
            webhook: None,
        };
        match (mode, self.turn()) {
            (DeliveryMode::None, _) => Ok(Destination::default()),
            (DeliveryMode::Webhook, _) => {
                Ok(Destination { webhook: Some(self.webhook(to).await?), ..Destination::default() })
            }
            (DeliveryMode::Announce, Some(turn)) => {
                let chat = turn.rights.by.chat();
                let is_own = channel.is_none_or(|name| {
                    name == "last" || chat.is_some_and(|chat| chat.channel == name)
                }) && to.is_none_or(|to| {
                    to == turn.session.as_str() || chat.is_some_and(|chat| chat.id == to)
                });
                let own = is_own.then(|| in_session(turn.session.clone(), chat.cloned()));
                own.ok_or_else(|| {
                    forbidden("a job delivers to this conversation; leave `channel` and `to` out")
                })
            }
            (DeliveryMode::Announce, None) => {
                let to = to.ok_or_else(|| {
                    Error::invalid_input(
                        "say where to announce: a `channel` with its `to`, or a session as `to`",
                    )
                })?;
                let Some(channel) = channel else {
                    return Ok(in_session(self.existing_session(&to).await?, None));
                };
                if self.tenant.user.is_some() {
                    return Err(forbidden(
                        "a user's job cannot write to a chat; have the agent in that chat make it",
                    ));
                }
                let to = to.trim().trim_start_matches('+').into();
                let target =
                    HeartbeatTarget { channel, account: account_id, to, is_tenants: false };
                let (key, chat) = self.tenant.find_chat(&self.services.config, &target).await?;
                self.tenant.require_bot(&chat).await?;
                Ok(Destination { user: key.user, ..in_session(key.session, Some(chat)) })
            }
        }
    }

    /// A job reaches only an address that the tenant has registered.
    async fn webhook(&self, to: Option<String>) -> Result<String> {
        let webhooks = self.tenant.webhooks().list().await?;
        let found = match to.as_deref().map(str::trim) {
            Some(to) => webhooks
                .iter()
                .find(|one| {
                    one.id == to || to.parse().is_ok_and(|url: url::Url| one.url == url.as_str())
                })
                .map(|one| &*one.id),
            None => webhooks
                .iter()
                .any(|one| one.events.contains(&crate::WebhookEvent::CronCompleted))
                .then_some("*"),
        };
        found.map(String::from).ok_or_else(|| {
            let to = to.map_or("wants `cron.completed`".into(), |to| {
                format!("is `{}`", text::clip(&to, 200))
            });
            Error::invalid_input(format!("no webhook {to}; register it first"))
        })
    }
}

fn forbidden(why: &str) -> Error {
    Error::new(ErrorCode::Forbidden, why)
}
