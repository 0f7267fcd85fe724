//! The threads that the operator has with a harness's program outside Headstall, here and on paired
//! nodes. The harness's own commands do the work, and its manifest names them.

mod nodes;
mod reporter;

use std::sync::Arc;

use async_trait::async_trait;
use headstall_sandbox::plugins::{CatalogCommands, Plugin};
use headstall_types::{Error, ErrorCode, Result, SessionId, TenantId, text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::nodes::{Greeting, Node, NodeState, Nodes};
pub use self::reporter::Reporter;
use crate::{Answer, Channel, Event, Host, Outcome, Question, Tenant, TurnRequest, Unattended};

const MOST_THREADS: usize = 100;
const MOST_CATALOGS: usize = 8;
const MAX_FIELD_BYTES: usize = 200;

/// One runtime's threads on one machine.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ThreadCatalog")]
pub struct Catalog {
    pub runtime: String,
    /// The latest first, and none that is archived.
    pub threads: Vec<Thread>,
    /// Why there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// All that is known of a thread from outside it.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "NativeThread")]
pub struct Thread {
    pub id: String,
    pub title: String,
    pub model: String,
    pub folder: String,
    /// In seconds since 1970.
    pub updated: u64,
}

pub struct Supervision(Tenant);

/// Agrees to what its user has confirmed beforehand.
struct Confirmed;

#[doc(hidden)]
impl Host {
    pub fn supervision(&self) -> Supervision {
        Supervision(self.tenant(TenantId::local()))
    }
}

impl Supervision {
    /// A runtime that fails spoils only its own catalog.
    pub async fn catalogs(&self, search: &str) -> Result<Vec<Catalog>> {
        let (services, mut all) = (self.0.services().await?, Vec::new());
        for (harness, commands) in
            services.plugins.harnesses().filter_map(|one| Some((one, commands_of(one)?)))
        {
            let request =
                TurnRequest::new(format!("/{} {}", commands.list, text::clip_line(search)))
                    .discarded();
            let listed = self.run(harness, request, Arc::new(Unattended)).await;
            let threads =
                listed.and_then(|json| serde_json::from_str(&json).map_err(Error::internal));
            let error = threads.as_ref().err().map(ToString::to_string);
            all.push(Catalog {
                runtime: harness.id().into(),
                threads: threads.unwrap_or_default(),
                error,
            });
        }
        Ok(bounded(all))
    }

    /// Makes a session that goes on from the thread, and returns it with what the harness says.
    pub async fn branch(&self, runtime: &str, thread: &str) -> Result<(SessionId, String)> {
        let (harness, session) = (self.harness(runtime, thread).await?, SessionId::random());
        let command = commands_of(&harness)
            .map(|own| format!("/{} {thread}", own.branch))
            .unwrap_or_default();
        let said = self
            .run(&harness, TurnRequest::new(command).session(session.clone()), Arc::new(Unattended))
            .await?;
        // The folder of the gateway is not the one that the user will go on in.
        self.0.services().await?.workspaces.forget(&self.0.key(&session)).await?;
        Ok((session, said))
    }

    /// The caller must have had the user confirm that no other program is using the thread.
    pub async fn archive(&self, runtime: &str, thread: &str) -> Result<String> {
        let harness = self.harness(runtime, thread).await?;
        let command = commands_of(&harness)
            .map(|own| format!("/{} {thread}", own.archive))
            .unwrap_or_default();
        self.run(&harness, TurnRequest::new(command).discarded(), Arc::new(Confirmed)).await
    }

    async fn harness(&self, runtime: &str, thread: &str) -> Result<Arc<Plugin>> {
        let services = self.0.services().await?;
        let found = services
            .plugins
            .harnesses()
            .find(|one| one.id() == runtime && commands_of(one).is_some());
        let found = found.filter(|_| text::is_plain_name(thread, MAX_FIELD_BYTES)).cloned();
        found.ok_or_else(|| Error::new(ErrorCode::NotFound, "no runtime has such a thread"))
    }

    async fn run(
        &self,
        harness: &Plugin,
        request: TurnRequest,
        channel: Arc<dyn Channel>,
    ) -> Result<String> {
        let folder = self.0.host.home().workspace(&self.0.owner());
        headstall_config::home::create_private_dir(&folder).map_err(Error::internal)?;
        let mut request = request.workspace(folder).only_turn();
        // No model is asked, but a turn has one, and a node may have none set up.
        if self.0.services().await?.config.agent(None)?.primary_model().is_none() {
            let claims = harness.manifest().harness.iter().flat_map(|own| &own.claims);
            request.model = claims.map(|claim| claim.replace('*', "any")).next();
        }
        match self.0.run(request, channel).await.outcome {
            Outcome::Completed { text } => Ok(text),
            Outcome::Failed { error } => Err(error),
            Outcome::Interrupted => Err(Error::cancelled()),
        }
    }
}

/// A command that the plugin does not provide would go to a model as a message.
pub(crate) fn commands_of(harness: &Plugin) -> Option<&CatalogCommands> {
    let manifest = harness.manifest();
    let is_own = |command: &String| {
        manifest.commands.contains_key(command.split(' ').next().unwrap_or_default())
    };
    manifest
        .harness
        .as_ref()?
        .catalog
        .as_ref()
        .filter(|own| [&own.list, &own.branch, &own.archive].into_iter().all(is_own))
}

/// What a plugin or a node says, cut to size.
fn bounded(mut catalogs: Vec<Catalog>) -> Vec<Catalog> {
    let tidy = |field: &mut String| {
        *field = text::one_line(&text::clip(field, MAX_FIELD_BYTES).replace(char::is_control, " "))
    };
    catalogs.truncate(MOST_CATALOGS);
    for Catalog { runtime, threads, error } in &mut catalogs {
        threads.truncate(MOST_THREADS);
        let fields = threads
            .iter_mut()
            .flat_map(|Thread { id, title, model, folder, .. }| [id, title, model, folder]);
        fields.chain([runtime]).for_each(tidy);
        *error = error.as_deref().map(text::clip_line);
    }
    catalogs
}

#[async_trait]
impl Channel for Confirmed {
    fn send(&self, _: Event) {}

    async fn ask(&self, _: &Question) -> Option<Answer> {
        Some(Answer::AllowOnce)
    }
}
