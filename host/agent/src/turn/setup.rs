//! What the parts of a turn are built from. Each keeps only the handles that it uses.

use std::sync::Arc;

use headstall_config::Agent;
use headstall_models::Model;
use headstall_sandbox::SessionAccess;
use headstall_sandbox::plugins::Plugin;
use headstall_types::limits::Limits;

use super::client::ClientTurn;
use super::plan::Purpose;
use super::tasks::Tasks;
use crate::delegation::Family;
use crate::event_sink::EventSink;
use crate::hooks::Hooks;
use crate::services::Services;
use crate::session::history::{History, Transcript};
use crate::tenancy::SpendingCaps;

pub struct TurnSetup {
    pub id: String,
    pub media: Arc<crate::media::Media>,
    pub purpose: Purpose,
    pub services: Arc<Services>,
    pub agent: Arc<Agent>,
    pub harness: Arc<Plugin>,
    /// The turn's model, and then its fallbacks.
    pub models: Arc<[Model]>,
    pub access: Arc<SessionAccess>,
    pub hooks: Hooks,
    pub events: Arc<EventSink>,
    pub history: Arc<History>,
    pub transcript: Arc<Transcript>,
    pub tasks: Arc<Tasks>,
    pub family: Option<Arc<Family>>,
    pub caps: Option<Arc<SpendingCaps>>,
    /// Present if a client of OpenAI's API has asked for more than an answer.
    pub client: Option<Arc<ClientTurn>>,
    /// The id of the turn's first prompt.
    pub first_entry: u64,
}

impl TurnSetup {
    pub fn limits(&self) -> &Limits {
        &self.services.config.sections.limits
    }
}
