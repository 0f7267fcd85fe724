//! Decides what a session's commands and MCP servers may reach: by the config, then by the user.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock, Weak};

use anyhow::ensure;
use async_trait::async_trait;
use headstall_config::{Config, Grantee, Home};
use headstall_jail::Network;
use headstall_net::egress::{Failure, Policy, Refused, Route};
use headstall_net::{Clients, Lookup, PrivateAddress};
use headstall_store::Storage;
use headstall_types::ids::SessionKey;
use headstall_types::{address, text};
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::loopback;
use crate::Answer;
use crate::event_sink::EventSink;
use crate::questions::Asker;

/// The hosts that the user has allowed for the session, each with its grantee.
const NOTE: &str = "hosts";
type Allowed = BTreeSet<(String, String)>;

/// A command that wants more hosts than this must not bury the user in questions.
const MAX_QUESTIONS: usize = 16;

const NOBODY: Refused = Refused("there is nobody to ask");

/// The answers that hold until the next command starts, by host.
type Answers = HashMap<String, Result<(), &'static str>>;

/// The network rules of a session, which apply both in its turns and between them.
#[derive(Clone)]
pub struct SessionRules {
    pub config: Arc<Config>,
    pub clients: Arc<Clients>,
    pub storage: Storage,
    pub key: SessionKey,
}

/// A turn's side of egress: asks the user about new hosts, and reports what was refused.
pub struct Egress {
    rules: SessionRules,
    home: Home,
    asker: Arc<Asker>,
    events: Arc<EventSink>,
    stop: CancellationToken,
    /// The network of the session's commands, once the turn has used it.
    commands: OnceLock<Arc<Network>>,
    /// What the user has been told already.
    reported: Mutex<BTreeSet<String>>,
}

struct HostPolicy {
    rules: SessionRules,
    grantee: Grantee,
    turn: Weak<Egress>,
    /// Locked during a question, so that parallel connections to a host share one question.
    answers: tokio::sync::Mutex<Answers>,
}

impl SessionRules {
    /// Applies the policy for `grantee` to `network`, with no user to ask.
    pub fn apply_to(&self, network: &Network, grantee: Grantee) {
        self.apply_for_turn(network, grantee, Weak::new());
    }

    fn apply_for_turn(&self, network: &Network, grantee: Grantee, turn: Weak<Egress>) {
        let policy = HostPolicy { rules: self.clone(), grantee, turn, answers: Default::default() };
        network.proxy().set_policy(Arc::new(policy));
    }
}

impl Egress {
    pub fn new(
        rules: SessionRules,
        home: Home,
        asker: Arc<Asker>,
        events: Arc<EventSink>,
        stop: CancellationToken,
    ) -> Arc<Self> {
        let (commands, reported) = Default::default();
        Arc::new(Self { rules, home, asker, events, stop, commands, reported })
    }

    /// Sends the questions of `network` to this turn. Earlier one-time answers are forgotten.
    pub fn apply_to(self: &Arc<Self>, network: &Arc<Network>, grantee: Grantee) {
        if grantee == Grantee::Commands {
            self.commands.get_or_init(|| network.clone());
        }
        self.rules.apply_for_turn(network, grantee, Arc::downgrade(self));
    }

    /// For a command that a harness's program starts by itself.
    pub fn begin_command(self: &Arc<Self>) {
        if let Some(network) = self.commands.get() {
            self.apply_to(network, Grantee::Commands);
        }
    }

    /// Tells the user what `network` has refused lately, and returns the same for the model.
    pub fn report(&self, network: &Network) -> Option<String> {
        let mut unseen = String::new();
        for Failure { message, was_shown } in network.proxy().take_failures() {
            if !was_shown {
                unseen += &format!("\n{message}");
            }
            if self.reported.lock().insert(message.clone()) {
                self.events.warn(message);
            }
        }
        Some(unseen).filter(|lines| !lines.is_empty())
    }

    pub fn report_on_commands(&self) -> Option<String> {
        self.report(self.commands.get()?)
    }

    /// Explains a failed connection to the loopback. The proxy never sees those, so this searches a
    /// command's `output`. It tells the user, and returns the same text for the model.
    pub fn explain_loopback(&self, output: &str) -> Option<String> {
        // A tenant must not learn what the operator's machine serves.
        self.commands.get().filter(|_| !self.rules.config.is_confined())?;
        let address = format!("127.0.0.1:{}", loopback::missed_port(output)?);
        let message = format!(
            "A server listens on {address} outside the jail, but the jail has a loopback of its \
             own. To let commands reach that server over HTTP, {}.",
            Grantee::Commands.remedy_by_origin(&address)
        );
        if self.reported.lock().insert(message.clone()) {
            self.events.warn(&message);
        }
        Some(format!("\n{message}"))
    }

    async fn ask(&self, grantee: &Grantee, host: &str) -> anyhow::Result<Result<(), &'static str>> {
        let heard = self.stop.run_until_cancelled(self.asker.approve_host(grantee, host)).await;
        match heard.ok_or(NOBODY)?? {
            Ok(Answer::AllowOnce) => {}
            Ok(Answer::AllowSession) => self.allow_for_session(grantee, host).await?,
            Ok(Answer::AllowAlways) => self.allow_always(grantee, host).await?,
            Ok(_) => return Ok(Err("the user denied it")),
            Err(missing) => return Ok(Err(missing)),
        }
        Ok(Ok(()))
    }

    async fn allow_for_session(
        &self,
        grantee: &Grantee,
        host: &str,
    ) -> headstall_types::Result<()> {
        let SessionRules { storage, key, .. } = &self.rules;
        let mut allowed: Allowed = storage.get_note(key, NOTE).await?;
        allowed.insert((grantee.to_string(), host.into()));
        storage.set_note(key, NOTE, &allowed).await
    }

    async fn allow_always(&self, grantee: &Grantee, host: &str) -> headstall_types::Result<()> {
        let (config, home) = (self.rules.config.clone(), self.home.clone());
        let (whose, name) = (grantee.clone(), host.to_owned());
        match tokio::task::spawn_blocking(move || config.save_host(&home, &whose, &name)).await? {
            Ok(()) => self.events.warn(format_args!("added \"{host}\" to {grantee}.hosts")),
            Err(error) => {
                self.events.warn(format_args!("{host} is allowed only in this session: {error}"));
                self.allow_for_session(grantee, host).await?;
            }
        }
        Ok(())
    }
}

impl HostPolicy {
    async fn decide(&self, host: &str) -> anyhow::Result<Route> {
        let (config, grantee) = (&self.rules.config, &self.grantee);
        let origin = config.origin_for(grantee, host);
        // No name is looked up before it is granted, because a lookup can carry data out too.
        let may_be_public = address::may_be_public(&format!("https://{host}").parse()?);
        ensure!(origin.is_some() || may_be_public, PrivateAddress);
        let granted = config.grants_of(grantee, host).iter().map(|glob| Lookup::under(glob)).min();
        if granted.is_none() {
            ensure!(!config.is_confined(), Refused("only the operator can allow it"));
            self.ask_approval(host).await?;
        }
        let public = Route::Public(granted.unwrap_or(Lookup::ByProxy));
        Ok(origin.cloned().map_or(public, Route::Origin))
    }

    async fn ask_approval(&self, host: &str) -> anyhow::Result<()> {
        let SessionRules { storage, key, .. } = &self.rules;
        let allowed: Allowed = storage.get_note(key, NOTE).await?;
        if allowed.contains(&(self.grantee.to_string(), host.into())) {
            return Ok(());
        }
        let mut answers = self.answers.lock().await;
        let turn = self.turn.upgrade().filter(|turn| !turn.stop.is_cancelled()).ok_or(NOBODY)?;
        if !answers.contains_key(host) {
            ensure!(answers.len() < MAX_QUESTIONS, Refused("it has asked for too many hosts"));
            let answer = turn.ask(&self.grantee, host).await?;
            answers.insert(host.into(), answer);
        }
        Ok(answers[host].map_err(Refused)?)
    }
}

#[async_trait]
impl Policy for HostPolicy {
    async fn route(&self, host: &str) -> anyhow::Result<Route> {
        let route = self.decide(host).await;
        if let Some(turn) = self.turn.upgrade() {
            let error = route.as_ref().err().map(ToString::to_string);
            let step = json!({ "type": "egress", "host": host, "error": error });
            turn.events.trajectory.record_traffic(step);
        }
        route
    }

    fn explain(&self, host: &str, cause: &anyhow::Error) -> String {
        let grantee = &self.grantee;
        let who = match grantee {
            Grantee::Commands => "a command".into(),
            Grantee::McpServer(name) => format!("MCP server `{name}`"),
        };
        if let Some(Refused(why)) = cause.downcast_ref() {
            let remedy = grantee.remedy(host);
            format!("Headstall kept {who} from reaching {host}, and {why}. To allow it, {remedy}.")
        } else if PrivateAddress::caused(cause) {
            format!(
                "Headstall kept {who} from reaching {host}, which is a private address. To allow \
                 it, put a name in {grantee}.hosts, and \"NAME\": \"http://{host}\" in \
                 {grantee}.origins."
            )
        } else if self.rules.config.is_confined() {
            // The cause may name the operator's proxy or origin.
            format!("Headstall could not connect {who} to {host}.")
        } else {
            let cause = text::clip_line(&format!("{cause:#}"));
            format!("Headstall could not connect {who} to {host}: {cause}.")
        }
    }

    fn clients(&self) -> &Clients {
        &self.rules.clients
    }
}
