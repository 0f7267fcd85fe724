//! One model: what it can do, what it costs, and how it is reached.

use std::collections::BTreeMap;
use std::sync::Arc;

use headstall_config::{Api, CompactionSection, Price, Quirks};
use headstall_types::Result;
use headstall_types::thinking::Thinking;
use reqwest::header::HeaderMap;
use url::Url;

use super::catalog::Provider;
use super::endpoint::{Endpoint, LoginRoute, Route};

#[derive(Clone)]
pub struct Model {
    /// `provider/name`.
    pub id: String,
    pub provider: Arc<Provider>,
    /// How much of its window to use, in tokens.
    pub context_window: Option<u32>,
    pub(super) full_window: Option<u32>,
    pub max_output_tokens: Option<u32>,
    /// The kinds of input that it takes, if they are known.
    pub(super) input: Option<Vec<String>>,
    /// Whether it can think, if that is known.
    pub(super) reasons: Option<bool>,
    /// The config's name for a level, or `None` for one that the model lacks.
    pub(super) level_names: BTreeMap<Thinking, Option<String>>,
    pub price: Price,
    pub(super) quirks: Arc<Quirks>,
    /// The level that the agent asks for, which the model may not have.
    pub thinking: Thinking,
    pub compaction: Option<CompactionSection>,
    pub(super) route: Arc<Route>,
}

impl Model {
    /// What the provider calls it.
    pub fn name(&self) -> &str {
        &self.id[self.provider.id.len() + 1..]
    }

    /// Another model that is reached in the same way.
    pub fn renamed(&self, name: &str) -> Self {
        self.with(name, self.route.clone())
    }

    /// The same model, reached at a subscription's `base_url` with its `headers`.
    pub fn on_login(&self, base_url: &Url, headers: HeaderMap, login: LoginRoute) -> Self {
        let api = self.route.api.and_then(|api| api.spoken()).unwrap_or(Api::OpenaiResponses);
        let mut url = base_url.clone();
        url.set_path(&format!("{}{}", base_url.path().trim_end_matches('/'), api.route()));
        let endpoint =
            Endpoint { api, url, headers, has_key: true, is_tenant_chosen: false, timeout: None };
        let route = Route { api: self.route.api, endpoint: Ok(endpoint), login: Some(login) };
        self.with(self.name(), route.into())
    }

    /// Present if a subscription pays for it.
    pub fn login(&self) -> Option<&LoginRoute> {
        self.route.login.as_ref()
    }

    /// Whether the model belongs to `harness`. `None` for a model that the host can call itself.
    pub fn belongs_to(&self, harness: &str) -> Option<bool> {
        self.provider.owner.as_ref().map(|owner| owner == harness)
    }

    pub fn endpoint(&self) -> Result<&Endpoint> {
        self.route.endpoint.as_ref().map_err(Clone::clone)
    }

    pub fn sees_images(&self) -> bool {
        self.input.as_ref().is_none_or(|kinds| kinds.iter().any(|kind| kind == "image"))
            && !self.quirks.requires_string_content
    }

    /// The thinking levels that the model has, the lowest first.
    pub fn levels(&self) -> impl Iterator<Item = Thinking> {
        let Quirks { supported_reasoning_efforts, reasoning_effort_map, .. } = &*self.quirks;
        Thinking::LEVELS.into_iter().filter(move |level| match self.level_names.get(level) {
            _ if self.reasons == Some(false) => false,
            Some(name) => name.is_some(),
            None => {
                let name = level.to_string();
                reasoning_effort_map.contains_key(&name)
                    || supported_reasoning_efforts.as_ref().is_none_or(|all| all.contains(&name))
            }
        })
    }

    /// The model's thinking level that is nearest to the agent's. A tie goes to the lower, cheaper
    /// one.
    pub fn level(&self) -> Option<Thinking> {
        let wanted = Some(self.thinking).filter(|wanted| *wanted != Thinking::Off)?;
        self.levels().min_by_key(|level| (*level as u8).abs_diff(wanted as u8))
    }

    /// The provider's name for the thinking level in use. `off` is sent only if the config has a
    /// name for it.
    pub(super) fn effort(&self) -> Option<String> {
        let level = self.level().unwrap_or(Thinking::Off);
        let named = self.level_names.get(&level).cloned().flatten();
        named
            .or_else(|| self.quirks.reasoning_effort_map.get(&level.to_string()).cloned())
            .or_else(|| (level != Thinking::Off).then(|| level.to_string()))
            .filter(|_| self.quirks.supports_reasoning_effort && self.reasons != Some(false))
    }

    /// The API's name as plugins know it, or `None` if only a harness can reach the model.
    pub fn api_name(&self) -> Option<String> {
        let api = self.route.api?;
        Some(api.spoken().map_or_else(|| api.to_string(), |spoken| spoken.to_string()))
    }

    fn with(&self, name: &str, route: Arc<Route>) -> Self {
        let Self { thinking, compaction, .. } = *self;
        Self { thinking, compaction, ..self.provider.model(name, route) }
    }
}
