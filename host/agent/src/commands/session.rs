//! The commands that change what a session runs on.

use std::io::ErrorKind;
use std::sync::Arc;

use headstall_sandbox::contract::exports::lifecycle_hooks::EndCause;
use headstall_store::{Lease, Phase, SessionSummary};
use headstall_types::ids::SessionKey;
use headstall_types::thinking::Thinking;
use headstall_types::{Error, Result, SessionId, text};

use crate::selection::{Selection, SelectionRequest};
use crate::services::Services;
use crate::session::ActiveSession;
use crate::session::orphans::dismiss_orphans;
use crate::{Channel, Event, TurnRequest};

/// Given in place of a model, this clears the session's choice, so that the config decides.
const DEFAULT: &str = "default";

pub struct Session<'a> {
    pub services: &'a Arc<Services>,
    pub key: &'a SessionKey,
    pub request: &'a TurnRequest,
    pub channel: &'a Arc<dyn Channel>,
}

impl Session<'_> {
    pub async fn list_models(&self) -> Result<String> {
        let (selector, session) = (self.services.selector(), self.stored().await?);
        let mut lines = vec![match selector.select(self.request.selection(Some(&session))).await {
            Ok(selection) => format!("This session uses {}.", describe(&selection)),
            Err(error) => format!("This session cannot run: {error}."),
        }];
        let catalog = (!self.services.config.is_confined())
            .then_some(" `headstall models` lists the catalog.");
        lines.push(format!(
            "`/model MODEL` chooses another, as provider/model or an alias.{}",
            catalog.unwrap_or_default()
        ));
        let known = selector.known_models(self.services.config.agent(Some(&session.agent))?);
        lines.extend(known.into_iter().map(|(id, alias)| match alias {
            Some(alias) => format!("  {id} ({alias})"),
            None => format!("  {id}"),
        }));
        Ok(lines.join("\n"))
    }

    pub async fn choose_model(&self, model: &str) -> Result<String> {
        let active = self.acquire().await?;
        let mut session = self.stored().await?;
        let selection = self.switch(&mut session, model).await?;
        active.lease().configure(session).await?;
        Ok(format!("This session now uses {}.", describe(&selection)))
    }

    /// Sets the `level` if there is one, and says which holds.
    pub async fn think(&self, level: Option<String>) -> Result<String> {
        let chosen = |level: String| match level.eq_ignore_ascii_case(DEFAULT) {
            true => Ok(None),
            false => Thinking::try_from(level).map(|level| Some(level.to_string())),
        };
        let chosen = level.map(chosen).transpose();
        if let Some(chosen) =
            chosen.map_err(|fix| Error::invalid_input(format!("for /think, {fix}")))?
        {
            let active = self.acquire().await?;
            let mut session = self.stored().await?;
            session.chosen_thinking = chosen;
            active.lease().configure(session).await?;
        }
        let (selector, session) = (self.services.selector(), self.stored().await?);
        let selection = selector.select(self.request.selection(Some(&session))).await?;
        let model = &selection.models[0];
        Ok(match Vec::from_iter(model.levels()) {
            levels if levels.is_empty() => format!("{} has no thinking levels.", model.id),
            levels => format!(
                "This session's thinking is {}. {} has {}.",
                model.level().unwrap_or_default(),
                model.id,
                text::list(levels.iter().map(Thinking::to_string))
            ),
        })
    }

    pub async fn renew(&self, carry: bool, model: Option<&str>) -> Result<String> {
        let mut active = self.acquire().await?;
        let mut session = self.stored().await?.unpinned();
        session.phase = Phase::New;
        if std::mem::take(&mut session.is_model_locked) {
            session.chosen_model = None;
        }
        let selection = match model {
            Some(model) => Ok(self.switch(&mut session, model).await?),
            None => self.services.selector().select(self.request.selection(Some(&session))).await,
        };
        // Pin the runtime now, since the next turn may come without the `--runtime` flag.
        if let (Some(_), Ok(selection)) = (&self.request.runtime, &selection) {
            session.runtime = Some(selection.harness.id().into());
        }
        let queue_mode = self.services.queue_modes.chosen(self.key).await?;
        let workspace = self.services.workspaces.kept(self.key).await?;
        active.end(EndCause::Reset).await?;
        self.services.queue_modes.choose(self.key, queue_mode).await?;
        if !carry && let count @ 1.. = dismiss_orphans(&self.services.storage, self.key).await? {
            let message =
                format!("dropping waiting messages that no sender is waiting for: {count}");
            self.channel.send(Event::Notice { message });
        }
        let past = if carry {
            self.services.workspaces.keep(self.key, workspace.as_ref()).await?;
            "The history is carried over.".into()
        } else if !active.has_entries() {
            "This is a new session.".into()
        } else {
            let kept =
                SessionKey { session: self.set_aside(active.lease()).await?, ..self.key.clone() };
            self.services.workspaces.keep(&kept, workspace.as_ref()).await?;
            format!("This is a new session; the last is kept as {}.", kept.session)
        };
        active.lease().configure(session).await?;
        Ok(match selection {
            Ok(selection) => format!("{past} The next turn uses {}.", describe(&selection)),
            Err(error) => format!("{past} The next turn cannot run yet: {error}."),
        })
    }

    pub async fn describe_queue(&self) -> Result<String> {
        let mode = self.services.queue_modes.effective(self.key, self.channel.name()).await?;
        Ok(format!("This session's queue mode is {mode}."))
    }

    /// Sets `model` in `session`. Fails if the next turn could not run on that model.
    async fn switch(&self, session: &mut SessionSummary, model: &str) -> Result<Selection> {
        session.require_free_model()?;
        let selector = self.services.selector();
        let agent = self.services.config.agent(Some(&session.agent))?;
        session.chosen_model = match model.eq_ignore_ascii_case(DEFAULT) {
            true => None,
            false => Some(selector.resolve_chosen(agent, model)?.reference),
        };
        let selection = selector
            .select(SelectionRequest { model: None, ..self.request.selection(Some(session)) })
            .await?;
        self.services.payers.choose(
            &self.key.tenant,
            &agent.id,
            &selection.harness,
            &selection.models[0],
        )?;
        let model = &selection.models[0];
        let unknown = model.provider.lacks(model.name()).then(|| {
            format!(
                "the catalog lacks {}, so its price and window are not known; check its name",
                model.id
            )
        });
        for message in selection.notices.iter().cloned().chain(unknown) {
            self.channel.send(Event::Notice { message });
        }
        Ok(selection)
    }

    /// Archives the history and the session's folders under a new id.
    async fn set_aside(&self, lease: &Lease) -> Result<SessionId> {
        let kept = SessionKey { session: self.key.session.sibling(), ..self.key.clone() };
        let home = &self.services.home;
        for (old, new) in home.folders_of(self.key).into_iter().zip(home.folders_of(&kept)) {
            match tokio::fs::rename(old, new).await {
                Err(cause) if cause.kind() != ErrorKind::NotFound => {
                    return Err(Error::internal(cause));
                }
                _ => {}
            }
        }
        lease.rename(kept.session.clone()).await?;
        Ok(kept.session)
    }

    pub async fn acquire(&self) -> Result<ActiveSession> {
        let session = ActiveSession::acquire(self.services, self.key, self.channel);
        self.request.unless_interrupted(session).await
    }

    /// The stored session, or the defaults of a new one, with the request's agent.
    async fn stored(&self) -> Result<SessionSummary> {
        let stored = self.services.storage.summary(self.key).await?;
        let agent = self.request.agent.as_deref().or(stored.as_ref().map(|known| &*known.agent));
        let agent = self.services.config.agent(agent)?.id.clone();
        Ok(stored.unwrap_or_else(|| SessionSummary::new(&self.key.session)).with_agent(agent))
    }
}

fn describe(selection: &Selection) -> String {
    format!("{} on {}", selection.models[0].id, selection.harness.id())
}
