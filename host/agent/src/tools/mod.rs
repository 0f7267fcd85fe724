//! The dynamic tools: those built in, an embedder's, plugins' and MCP servers'.

mod ask_user;
mod background;
mod catalog;
mod client;
mod cron;
pub mod edit;
mod egress;
mod exec;
mod extent;
mod file_job;
mod files;
mod find;
mod generate;
mod grep;
mod heartbeat;
mod hints;
mod inherited;
mod listing;
pub mod live_output;
mod loopback;
mod ls;
pub mod mcp;
mod memory;
mod message;
mod near;
mod pdf;
mod preview;
mod process;
mod provided;
mod read;
mod registered;
mod repair;
mod search;
mod sessions;
mod tail;
mod toolbox;
mod web;
mod write;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use headstall_jail::workspace::Workspace;
use headstall_sandbox::SessionAccess;
use headstall_types::Origin;
use headstall_types::{Content, Error, SessionId, TenantId, UserId};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

pub use self::background::{Processes, SessionProcesses};
pub use self::catalog::Catalog;
pub use self::client::add_client_tools;
pub use self::egress::{Egress, SessionRules};
pub use self::extent::Extent;
pub use self::heartbeat::fit_for_heartbeat;
pub use self::inherited::{Inherited, withhold_delegation};
pub use self::memory::{Keywords, MemoryGet, MemorySearch, has_notes};
pub use self::pdf::page_numbers;
pub use self::preview::FileChange;
pub use self::process::{Arguments as ProcessArguments, ProcessTool};
pub use self::registered::{Output, Registered, check_spec, refuse_huge_arguments};
pub use self::sessions::Spawn;
pub use self::toolbox::Toolbox;
use crate::delegation::Caller;
use crate::delivery::{Attachment, Delivery};
use crate::media::Media;
use crate::questions::Asker;
use crate::session::history::History;
use crate::tenancy::Space;

/// The most that a built-in tool shows the model at once, as in pi.
const MAX_OUTPUT_BYTES: usize = 50 << 10;
const MAX_OUTPUT_LINES: usize = 2_000;
/// The most texts, images and files in one result from a plugin or a server.
const MAX_PIECES: usize = 256;

/// Something that a model can call. Every call passes the schema of [`Self::Arguments`] and the
/// hooks before it gets here.
pub trait Tool: Send + Sync + 'static {
    /// Up to 64 letters, digits, `_` and `-`.
    const NAME: &str;

    /// Tells the model what the tool is for.
    const DESCRIPTION: &str;

    /// Whether a call waits for earlier calls to end, and holds back later ones.
    const RUNS_ALONE: bool = false;

    /// Doc comments on its fields reach the model.
    type Arguments: DeserializeOwned + JsonSchema + Send;

    /// Does the work. The future is dropped if the turn is cancelled.
    fn call(
        &self,
        arguments: Self::Arguments,
        context: &ToolContext,
    ) -> impl Future<Output = Result<Vec<Content>, ToolError>> + Send;

    /// A reason to ask the user before each call, if the tool has one of its own.
    fn needs_approval(&self, context: &ToolContext) -> impl Future<Output = Option<String>> + Send {
        let _ = context;
        async { None }
    }
}

/// What the model is told when a tool fails. Any error converts to it with `?`.
#[derive(Debug)]
pub struct ToolError(pub(crate) String);

impl ToolError {
    /// Say what went wrong, and what the model could do about it.
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }

    fn too_many_pieces() -> Self {
        Self::new(format!("The result has over {MAX_PIECES} pieces. Ask for less."))
    }
}

impl<E: std::error::Error> From<E> for ToolError {
    fn from(cause: E) -> Self {
        Self::new(cause)
    }
}

/// Whom a tool is running for, and where.
pub struct ToolContext {
    pub(crate) access: Arc<SessionAccess>,
    pub(crate) origin: Origin,
    pub(crate) caller: Option<Caller>,
    pub(crate) workspace: Arc<Workspace>,
    pub(crate) space: Arc<Space>,
    pub(crate) exec_state: PathBuf,
    pub(crate) processes: SessionProcesses,
    pub(crate) tools: Toolbox,
    pub(crate) delivery: Delivery,
    pub(crate) asker: Arc<Asker>,
    pub(crate) egress: Arc<Egress>,
    pub(crate) media: Arc<Media>,
    pub(crate) history: Arc<History>,
}

impl ToolContext {
    /// Who started the turn.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The tenant of the turn.
    pub fn tenant(&self) -> &TenantId {
        &self.access.key.tenant
    }

    /// The end user whose session it is, if it is not the tenant's own.
    pub fn user(&self) -> Option<&UserId> {
        self.access.key.user.as_ref()
    }

    /// The session of the turn.
    pub fn session(&self) -> &SessionId {
        &self.access.key.session
    }

    /// The workspace's folder. A tool that opens files there must confine paths itself.
    pub fn workspace(&self) -> &Path {
        self.workspace.path()
    }

    pub(crate) fn caller(&self) -> Result<&Caller, ToolError> {
        self.caller.as_ref().ok_or_else(|| ToolError::new("This turn can start no other."))
    }

    /// The folder that another turn must choose to work here too. A gateway's tenant has no choice.
    pub(crate) fn chosen_workspace(&self) -> Option<PathBuf> {
        self.access.account.is_none().then(|| self.workspace().into())
    }

    /// `outcome`, with an error as the model may read it.
    pub(crate) fn told<T>(&self, outcome: Result<T, Error>) -> Result<T, ToolError> {
        Ok(outcome.map_err(|error| self.for_the_model(error))?)
    }

    /// The file at `path` in the workspace.
    pub(crate) async fn attachment(
        &self,
        path: String,
        limit: usize,
    ) -> Result<Attachment, ToolError> {
        let workspace = self.workspace.clone();
        let read = move || {
            let data = workspace.resolve(&path).and_then(|place| place.read(limit));
            Ok(Attachment::new(&path, data.map_err(files::cannot("send", &path, &workspace))?))
        };
        tokio::task::spawn_blocking(read).await?
    }

    /// Fails unless the tenant has room for `bytes` more, measured afresh if the estimate says no.
    async fn require_room(&self, bytes: usize) -> Result<(), ToolError> {
        self.told(self.space.require_room(self.tenant(), bytes).await)
    }

    /// A result is shown to the user, so a tenant's must not have the operator's details.
    pub(crate) fn for_the_model(&self, error: Error) -> Error {
        if self.access.account.is_some() { error.for_a_tenant() } else { error }
    }
}
