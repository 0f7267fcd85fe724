//! The report of `/status`.

use std::fmt::{self, Display};

use futures_util::future::OptionFuture;
use headstall_store::Phase;
use headstall_types::ids::{Owner, SessionKey};
use headstall_types::message::Repair;
use headstall_types::{Dollars, Entry, Message, Result, Usage};
use jiff::Timestamp;
use serde::Serialize;

use crate::commands::totals_of;
use crate::programs::{Payer, server_for};
use crate::runtimes::Contract;
use crate::services::Services;
use crate::session::history::context;
use crate::{RuntimeSource, TurnRequest};

/// Enough to reach past replies that report no tokens, and those of a fallback model.
const RECENT_ENTRIES: usize = 8;

/// What a session's next turn would run on, and what its turns have used.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Absent for a session that has no id yet.
    pub session: Option<String>,
    /// Whose settings apply.
    pub agent: String,
    /// `provider/model`.
    pub model: String,
    /// The model's thinking level.
    pub thinking: String,
    /// The levels that the model has, the lowest first.
    #[serde(skip)]
    #[doc(hidden)]
    pub thinking_levels: Vec<String>,
    /// The folder that it works in. Absent for the gateway's tenants.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<String>,
    /// What the provider bills: `key`, a tenant's `own key`, `login` or `nothing`.
    pub pays: String,
    /// The harness's id.
    pub runtime: String,
    /// The kind of rule that chose it.
    pub source: RuntimeSource,
    /// That rule, in words.
    pub rule: String,
    /// Where its loop runs, as in [`Contract::execution`].
    pub execution: String,
    /// Whether programs and commands run under bubblewrap.
    pub jailed: bool,
    /// Why they do not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unjailed_because: Option<String>,
    /// How the user is talking to the agent.
    pub channel: String,
    /// The tokens of its turns that have ended, and the cost so far.
    pub usage: Usage,
    /// What its children have cost besides, in dollars.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub children_cost: Option<f64>,
    /// The size of its context at the last reply or compaction, if that is known.
    pub context_tokens: Option<u64>,
    /// The model's window, if it is known.
    pub context_window: Option<u32>,
    /// What the next turn would warn of, or fail on.
    pub notices: Vec<String>,
}

impl Status {
    pub(crate) async fn of(
        services: &Services,
        owner: &Owner,
        key: Option<&SessionKey>,
        request: &TurnRequest,
        channel: &str,
    ) -> Result<Self> {
        let (stored, entries) = match key {
            Some(key) => {
                let latest = services.storage.recent_entries(
                    key,
                    ["assistant", "compaction"],
                    RECENT_ENTRIES,
                );
                (services.storage.summary(key).await?, latest.await?)
            }
            None => (None, Vec::new()),
        };
        let selector = services.selector();
        let mut selection = selector.select(request.selection(stored.as_ref())).await?;
        let (harness, model) = (&selection.harness, &selection.models[0]);
        let payer = services.payers.choose(&owner.tenant, &selection.agent.id, harness, model);
        let pays = match &payer {
            Ok(Payer::Login(_)) => "login",
            Ok(Payer::Key) if model.provider.is_tenants => "own key",
            Ok(Payer::Key) if model.endpoint()?.has_key => "key",
            _ => "nothing",
        };
        let server = harness.manifest().programs.keys().find_map(|name| {
            server_for(harness, name, (owner, &request.origin), &services.config).transpose()
        });
        let (server, fault) =
            server.transpose().map_or_else(|error| (None, Some(error)), |found| (found, None));
        let obstacles = [harness.require_programs(&services.config).err(), payer.err(), fault];
        selection.notices.extend(obstacles.iter().flatten().map(ToString::to_string));
        let repairs = context::repairs_for(&entries, &model.id).unwrap_or_default();
        if !repairs.is_empty() {
            let repairs = Repair::list(&repairs);
            selection.notices.push(format!("since a refusal, {} is asked {repairs}", model.id));
        }
        if let (Some(key), None) = (key, &stored) {
            selection.notices.push(format!("there is no session `{}` yet", key.session));
        }
        let mut folder = request.workspace.clone();
        if let Some(key) = key {
            match services.workspaces.choose(key, &selection.agent, folder.clone(), false).await {
                Ok(choice) => folder = choice.folder,
                Err(error) => selection.notices.push(error.to_string()),
            }
        }
        let workspace = services.workspaces.open(owner, &selection.agent, folder).await?;
        let is_unused =
            stored.as_ref().is_none_or(|session| session.phase == Phase::New) && entries.is_empty();
        let context_tokens = context_tokens(&entries).unwrap_or(is_unused.then_some(0));
        let mut usage = stored.as_ref().map(|session| session.usage).unwrap_or_default();
        if let Some((key, session)) = key.zip(stored.filter(|one| one.phase == Phase::InTurn)) {
            // A session's own figure grows only when a turn ends.
            let totals = totals_of(services, key, &session).await?;
            let so_far = totals.iter().map(|total| total.cost).sum::<Option<f64>>();
            usage.cost = so_far.filter(|cost| *cost > usage.cost.unwrap_or(0.0)).or(usage.cost);
        }
        let children = OptionFuture::from(
            key.map(|key| services.storage.usage_of_descendants(key, Timestamp::UNIX_EPOCH)),
        );
        let children_cost = children.await.transpose()?.and_then(|usage| usage.cost);
        let unjailed_because = match &server {
            Some(server) => Some(format!("its commands run on the server at {}", server.place())),
            None => services.jail.bwrap(&workspace).await.err(),
        };
        Ok(Self {
            session: key.map(|key| key.session.to_string()),
            agent: selection.agent.id.clone(),
            model: model.id.clone(),
            thinking: model.level().unwrap_or_default().to_string(),
            thinking_levels: model.levels().map(|level| level.to_string()).collect(),
            workspace: (!services.config.is_confined()).then(|| {
                let there = server.and_then(|server| server.workspace);
                there.unwrap_or_else(|| workspace.path().to_string_lossy().into())
            }),
            pays: pays.into(),
            runtime: harness.id().into(),
            source: selection.reason.source(),
            rule: selector.describe(&selection.reason),
            execution: Contract::new(harness.contract().await?).execution,
            jailed: unjailed_because.is_none(),
            unjailed_because,
            channel: channel.into(),
            usage,
            children_cost: children_cost.filter(|cost| *cost > 0.0),
            context_tokens,
            context_window: model.context_window,
            notices: selection.notices,
        })
    }
}

/// `None` if no entry says, and `Some(None)` if the latest that would say does not know.
fn context_tokens(entries: &[Entry]) -> Option<Option<u64>> {
    entries.iter().rev().find_map(|entry| match &*entry.message {
        Message::Assistant(reply) => {
            let Usage { input, output, .. } = reply.usage?;
            // A provider that counts nothing reports zeros.
            Some((input > 0).then(|| input.saturating_add(output)))
        }
        Message::Compaction(done) if done.failure.is_none() => Some(done.tokens_after),
        _ => None,
    })
}

impl Status {
    /// With nothing of how the host is set up.
    pub(crate) fn brief(&self) -> String {
        format!("model      {}\n{}", self.model, fmt::from_fn(|out| self.write_usage(out)))
    }

    fn write_usage(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let usage = &self.usage;
        let Usage { input, output, cache_read, .. } = usage;
        writeln!(out, "usage      {input} tokens in ({cache_read} from a cache), {output} out")?;
        match usage.cost {
            Some(cost) => writeln!(out, "cost       {}", Dollars(cost))?,
            None if usage.is_unpriced() => writeln!(out, "cost       not known; `/cost` says why")?,
            None => {}
        }
        if let Some(cost) = self.children_cost {
            writeln!(out, "children   {} more", Dollars(cost))?;
        }
        write!(out, "context    ")?;
        match (self.context_tokens, self.context_window) {
            (Some(used), Some(window)) => {
                let percent = used.saturating_mul(100) / u64::from(window);
                write!(out, "{used} of {window} tokens ({percent}%)")?;
            }
            (Some(used), None) => {
                write!(out, "{used} tokens; set the model's contextWindow to see its fill")?;
            }
            (None, _) => write!(out, "not known until a reply reports its tokens")?,
        }
        Ok(())
    }
}

impl Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { agent, model, thinking, runtime, rule, execution, channel, .. } = self;
        writeln!(out, "session    {}, agent {agent}", self.session.as_deref().unwrap_or("new"))?;
        self.workspace.iter().try_for_each(|folder| writeln!(out, "workspace  {folder}"))?;
        writeln!(out, "model      {model}, thinking {thinking}")?;
        match &*self.pays {
            // A server that takes no key may still have a price in the config.
            "nothing" => writeln!(out, "pays       no key or login")?,
            payer => writeln!(out, "pays       {payer}")?,
        }
        writeln!(out, "runtime    {runtime} ({rule})")?;
        match &self.unjailed_because {
            None => writeln!(out, "execution  {execution}; programs and commands are jailed")?,
            Some(why) => writeln!(out, "execution  {execution}; not jailed, because {why}")?,
        }
        writeln!(out, "channel    {channel}")?;
        self.write_usage(out)?;
        self.notices.iter().try_for_each(|notice| write!(out, "\nwarning    {notice}"))
    }
}
