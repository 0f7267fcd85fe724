//! One provider, and how its models are built from the catalog's rows and the config's.

use std::num::NonZeroU32;
use std::sync::Arc;

use headstall_config::{Api, BuiltIn, Compat, ModelRow, Price, Quirks, provider_id};
use headstall_types::secret::Redactor;
use headstall_types::thinking::Thinking;
use headstall_types::{Error, ErrorCode};

use super::Rows;
use super::quirks::{self, Subject};
use crate::Model;
use crate::endpoint::{Route, Setup, Tenancy};

/// Ollama loads a model with the window that a request names, and its own default is too small for
/// an agent's prompt.
const OLLAMA_WINDOW: u32 = 32_768;

pub struct Provider {
    pub id: String,
    pub(super) route: Arc<Route>,
    /// The config's rows.
    rows: Vec<(ModelRow, Arc<Route>)>,
    /// Whether only the models in `rows` can be used.
    is_closed: bool,
    /// The built-in provider that this one matches, by its address or its name.
    pub(super) built_in: Option<&'static BuiltIn>,
    compat: Compat,
    max_tokens: Option<NonZeroU32>,
    /// Whether a tenant's own key pays for requests.
    pub is_tenants: bool,
    /// Whether its address and its key are the operator's business, and the user is a tenant.
    pub is_private: bool,
    /// The harness that supplies this provider, if any.
    pub owner: Option<String>,
}

impl Provider {
    pub(super) fn new(setup: Setup, redactor: &mut Redactor) -> Self {
        let section = setup.section;
        let mut route_of = |row| Arc::new(Setup { row, ..setup.clone() }.route(redactor));
        let route = route_of(None);
        let rows = section.models.iter().enumerate().map(|(index, row)| {
            let is_apart = row.api.is_some() || row.base_url.is_some();
            (row.clone(), if is_apart { route_of(Some((index, row))) } else { route.clone() })
        });
        let rows = Vec::from_iter(rows);
        let is_tenants = match setup.tenancy {
            Tenancy::Operators | Tenancy::Withheld => false,
            // A server that takes any key would let a tenant claim to pay, and so choose any model.
            Tenancy::Key(..) => section.checks_keys || setup.is_at_a_hosted_provider(),
            Tenancy::Whole => true,
        };
        Self {
            id: provider_id(setup.name),
            is_closed: !rows.is_empty() && setup.is_custom(),
            built_in: setup.identity(),
            compat: section.compat.clone(),
            max_tokens: section.max_tokens,
            owner: None,
            route,
            rows,
            is_tenants,
            is_private: setup.config.is_confined() && !matches!(setup.tenancy, Tenancy::Whole),
        }
    }

    /// A provider whose models only `harness` can call.
    pub(super) fn of(harness: &str, id: &str) -> Self {
        let message =
            format!("only runtime `{harness}` can ask the models of `{id}`, and by itself");
        let endpoint = Err(Error::new(ErrorCode::Unsupported, message));
        Self {
            id: id.into(),
            route: Route { api: None, endpoint, login: None }.into(),
            rows: Vec::new(),
            is_closed: false,
            built_in: None,
            compat: Compat::default(),
            max_tokens: None,
            is_tenants: false,
            is_private: false,
            owner: Some(harness.into()),
        }
    }

    /// Whether requests can be sent with the current config and keys.
    pub(super) fn is_ready(&self) -> bool {
        self.route.endpoint.is_ok()
    }

    /// Whether the provider is ready, or lacks only its key.
    pub(super) fn is_usable(&self) -> bool {
        self.route
            .endpoint
            .as_ref()
            .err()
            .is_none_or(|error| *error.code() == ErrorCode::MissingKey)
    }

    /// The names of the models that the config lists.
    pub(super) fn listed(&self) -> impl Iterator<Item = &str> {
        self.rows.iter().map(|(row, _)| row.id.trim())
    }

    pub(super) fn offers(&self, name: &str) -> bool {
        !self.is_closed || self.row(name).is_some()
    }

    pub(super) fn route_of(&self, name: &str) -> Arc<Route> {
        self.row(name).map_or(&self.route, |(_, route)| route).clone()
    }

    /// Whether the catalog covers this provider, but neither the catalog nor the config has the
    /// model `name`.
    pub fn lacks(&self, name: &str) -> bool {
        let is_missing = |own: &BuiltIn| !own.is_local && Rows::of(own).nearest(name).is_none();
        self.built_in.is_some_and(is_missing) && self.row(name).is_none()
    }

    /// Whether the catalog or the config lists this provider's models, and `name` is not among them.
    pub fn lists_only_others(&self, name: &str) -> bool {
        let lists_own = self.built_in.is_none() && !self.rows.is_empty();
        self.lacks(name) || lists_own && self.row(name).is_none()
    }

    /// Where the user sets its key.
    pub fn key_setting(&self) -> String {
        let setting = format!("models.providers.{}.apiKey", self.id);
        match BuiltIn::named(&self.id) {
            Some(built_in) => format!("{}, or {setting}", built_in.key_variables[0]),
            None => setting,
        }
    }

    /// What the config says of the model overrides what the catalog knows.
    pub fn model(self: &Arc<Self>, name: &str, route: Arc<Route>) -> Model {
        let unlisted = ModelRow::default();
        let own = self.row(name).map_or(&unlisted, |(row, _)| row);
        let known =
            self.built_in.and_then(|built_in| Rows::of(built_in).nearest(name)).unwrap_or_default();
        let (api, is_on_login) = (route.api.and_then(|api| api.spoken()), route.login.is_some());

        let provider = self.built_in.map(|built_in| built_in.id);
        let rows = quirks::built_in(&Subject { api, provider, model: name, is_on_login });
        let mut quirks =
            Quirks::of(rows.into_iter().chain([&known.compat, &self.compat, &own.compat]));
        let max_tokens = own.max_tokens.or(self.max_tokens);
        quirks.default_max_tokens = max_tokens.or(quirks.default_max_tokens);
        quirks.reports_cost &= own.cost.is_empty();

        let window = own.context_window.or(known.context_window).map(u32::from);
        let used = window.into_iter().chain(own.context_tokens.map(u32::from)).min();
        Model {
            id: format!("{}/{name}", self.id),
            provider: self.clone(),
            full_window: window,
            context_window: used.or((api == Some(Api::Ollama)).then_some(OLLAMA_WINDOW)),
            max_output_tokens: own.max_tokens.or(known.max_tokens).or(max_tokens).map(u32::from),
            input: own.input.clone().or(known.input),
            reasons: own.reasoning.or(known.reasoning),
            level_names: own.thinking_level_map.clone(),
            // A subscription is not billed by the token.
            price: if is_on_login { Price::default() } else { own.cost.over(known.cost) },
            quirks: quirks.into(),
            thinking: Thinking::Off,
            compaction: None,
            route,
        }
    }

    fn row(&self, name: &str) -> Option<&(ModelRow, Arc<Route>)> {
        self.rows.iter().find(|(row, _)| row.id.trim() == name)
    }
}
