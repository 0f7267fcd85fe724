//! Puts a turn's questions to its user, one at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use headstall_sandbox::SessionAccess;
use headstall_store::{Storage, WebhookEvent};
use headstall_types::ids::{SessionKey, random_hex};
use headstall_types::limits::{Limits, Millis};
use headstall_types::{Error, Origin, Result, SessionId};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::oneshot;

use super::{Answer, Field, Question, SecretAnswers, Topic};
use crate::Event;
use crate::connectors::ChatTurn;
use crate::event_sink::EventSink;
use crate::hooks::Hooks;
use crate::services::Services;
use crate::webhooks::notification;

/// Keeps a deadline that is nearly due from spinning while a question is open.
const SHORTEST_SLEEP: Duration = Duration::from_millis(10);

pub struct Asker {
    hooks: Hooks,
    pub(super) access: Arc<SessionAccess>,
    pub(super) events: Arc<EventSink>,
    pub(super) storage: Storage,
    pub(super) limits: Limits,
    secret_answers: Arc<SecretAnswers>,
    has_webhooks: bool,
    /// The chat of the person for whom the turn works, whether or not that gets its answer.
    chat: Option<Arc<ChatTurn>>,
    /// The session in which that person talks, if the turn has another.
    home: Option<SessionId>,
    asking: tokio::sync::Mutex<()>,
    /// The total time of finished waits, and the start of the current wait.
    waits: Mutex<(Duration, Option<Instant>)>,
}

/// An answer, or why there is none.
pub type Response<T> = Result<T, &'static str>;

/// A guard that ends one question's wait when it is dropped.
struct Wait<'a>(&'a Asker, &'a str);

impl Asker {
    pub fn new(
        services: &Services,
        hooks: Hooks,
        access: Arc<SessionAccess>,
        events: Arc<EventSink>,
        origin: &Origin,
    ) -> Self {
        Self {
            storage: services.storage.clone(),
            limits: services.config.sections.limits.clone(),
            secret_answers: services.secret_answers.clone(),
            // A heartbeat's approvals are denied at once, in a session that is then deleted.
            has_webhooks: services.has_webhooks && *origin != Origin::Heartbeat,
            chat: events
                .chat
                .clone()
                .or_else(|| ChatTurn::of(services, &access.key, origin.person())),
            home: origin
                .rights()
                .and_then(|rights| rights.home.clone())
                .filter(|home| *home != access.key.session),
            asking: Default::default(),
            waits: Mutex::default(),
            hooks,
            access,
            events,
        }
    }

    /// How long the turn has waited for its user.
    pub fn waited(&self) -> Duration {
        let (over, current) = *self.waits.lock();
        over + current.map(|start| start.elapsed()).unwrap_or_default()
    }

    /// Returns once `limit` has passed, apart from any time spent waiting for the user.
    pub async fn sleep(&self, limit: Duration) {
        let (start, before) = (Instant::now(), self.waited());
        let allowed = || limit.saturating_add(self.waited().saturating_sub(before));
        while let Some(left) = allowed().checked_sub(start.elapsed()) {
            tokio::time::sleep(left.max(SHORTEST_SLEEP)).await;
        }
    }

    pub fn holds_secrets(&self) -> bool {
        self.events.trajectory.masker.has_met_one()
    }

    /// Asks the user to fill in `fields`. They pass `message_sending` like any message, and are
    /// left as the user saw them.
    pub async fn input(&self, fields: &mut [Field]) -> Result<Response<Vec<String>>> {
        for Field { question, options, .. } in &mut *fields {
            for text in options.iter_mut().chain([&mut *question]) {
                self.events.trajectory.masker.mask(text);
            }
            let whole = [std::slice::from_ref(question), options].concat().join("\n");
            let mut passed = whole.clone();
            self.hooks.message_sending(&mut passed, Vec::new()).await?;
            if passed != whole {
                (*question, *options) = (passed, Vec::new());
            }
        }
        let chat = self.chat.as_ref();
        if chat.is_some_and(|chat| chat.is_group()) && fields.iter().any(|field| field.secret) {
            return Ok(Err("a secret is never asked for in a group"));
        }
        // A message in a chat answers one field.
        let (at_once, mut all) = (if chat.is_some() { 1 } else { usize::MAX }, Vec::new());
        for fields in fields.chunks(at_once) {
            let topic = Topic::Input { fields: fields.to_vec() };
            match self.ask(topic, self.limits.question_timeout_ms).await? {
                Ok(Answer::Values(values)) => all.extend(values),
                Ok(_) => return Ok(Err("the user would rather not say")),
                Err(missing) => return Ok(Err(missing)),
            }
        }
        Ok(Ok(all))
    }

    pub(super) async fn ask(&self, topic: Topic, timeout: Millis) -> Result<Response<Answer>> {
        let _asking = self.asking.lock().await;
        let Self { access, events, .. } = self;
        let (id, expires) = (random_hex(), Timestamp::now() + timeout.duration());
        let SessionKey { user, session, .. } = access.key.clone();
        let (session, asker) =
            self.home.clone().map_or((session.clone(), None), |home| (home, Some(session)));
        let mut question = Question { id: id.clone(), session, asker, user, expires, topic };
        if let Topic::Approval { call, reasons, .. } = &mut question.topic {
            reasons.extend(
                question
                    .asker
                    .iter()
                    .map(|asker| format!("the agent of session {asker} wants this")),
            );
            let texts = reasons.iter_mut().chain([&mut call.arguments]);
            texts.for_each(|text| events.trajectory.masker.mask(text));
        }
        let (sender, private) = oneshot::channel();
        self.secret_answers.0.lock().insert(id.clone(), sender);
        self.waits.lock().1 = Some(Instant::now());
        let _wait = Wait(self, &id);

        let event = match question.topic {
            Topic::Input { .. } => WebhookEvent::QuestionAsked,
            _ => WebhookEvent::ApprovalRequested,
        };
        let notification =
            self.has_webhooks.then(|| notification(&access.key.owner(), event, &question));
        let posted =
            self.storage.post(&access.key, &id, json!(question).to_string(), notification).await?;
        events.send(Event::Question(question.clone()));
        if let Some(chat) = &self.chat {
            chat.put(&question).await?;
        }
        let heard = tokio::select! {
            answer = events.channel.ask(&question) => answer.ok_or("there is nobody to ask"),
            Ok(answer) = private => Ok(answer),
            outcome = posted.answered() => outcome.map(|()| Err("the answer was lost"))?,
            () = tokio::time::sleep(timeout.duration()) => Err("the user did not answer in time"),
        };
        let opened = |stored: String| match hex::decode(&stored) {
            Ok(sealed) => self.storage.unseal(&access.key.tenant, &id, &sealed),
            Err(_) => Ok(stored),
        };
        let stored =
            posted.close().await?.map(opened).transpose()?.map(|json| serde_json::from_str(&json));
        let heard = stored.transpose().map_err(Error::internal)?.map_or(heard, Ok);
        let heard = heard.and_then(|answer| {
            question.topic.check(&answer).map(|()| answer).or(Err("the answer did not fit"))
        });

        if let (Topic::Input { fields }, Ok(Answer::Values(values))) = (&question.topic, &heard) {
            let secrets = fields.iter().zip(values).filter(|(field, _)| field.secret);
            for (_, secret) in Vec::from_iter(secrets) {
                events.trajectory.masker.keep(&self.storage, &access.key, secret).await?;
            }
        }
        let step = json!({ "type": "answer", "question": id, "answer": heard.as_ref().ok(), "missing": heard.as_ref().err() });
        events.trajectory.record(step);
        Ok(heard)
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        let Self(asker, id) = self;
        asker.secret_answers.0.lock().remove(*id);
        let waited = asker.waited();
        *asker.waits.lock() = (waited, None);
    }
}
