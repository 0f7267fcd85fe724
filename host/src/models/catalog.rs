//! The providers and models that `provider/model` can name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::endpoint::{BUILT_IN, BuiltIn, Endpoint, Route, Setup, Tenancy};
use crate::config::{ModelRow, ProviderSection, Secret, Thinking, provider_id};
use crate::contract::imports::types::ModelInfo;
use crate::secret::Redactor;
use crate::{Config, Error, ErrorCode, Result, text};

pub struct Catalog {
    providers: BTreeMap<String, Arc<Provider>>,
    config_name: String,
}

pub struct Provider {
    pub id: String,
    route: Arc<Route>,
    models: Vec<(ModelRow, Arc<Route>)>,
    is_built_in: bool,
    /// It is asked with a tenant's own key.
    pub is_tenants: bool,
    /// The harness whose own provider this is.
    pub owner: Option<String>,
}

#[derive(Clone)]
pub struct Model {
    /// `provider/name`.
    pub id: String,
    pub provider: Arc<Provider>,
    pub row: ModelRow,
    pub thinking: Thinking,
    route: Arc<Route>,
}

impl Catalog {
    /// Tells `redactor` every provider's key.
    pub fn new(config: &Config, redactor: &mut Redactor) -> Self {
        let unset = ProviderSection::default();
        let built_in = BUILT_IN.iter().map(|provider| (provider.id, &unset));
        let configured =
            config.sections.models.providers.iter().map(|(id, section)| (id.as_str(), section));
        let operators = BTreeMap::from_iter(
            built_in.chain(configured).map(|(name, section)| (provider_id(name), (name, section))),
        );
        let mut providers = BTreeMap::new();
        let mut add = |config, (name, section), tenancy| {
            let provider = Provider::new(
                Setup { config, name, section, tenancy, built_in: None, row: None },
                redactor,
            );
            providers.insert(provider.id.clone(), Arc::new(provider));
        };
        operators.values().for_each(|provider| add(config, *provider, Tenancy::Operators));

        if config.is_hosted() {
            let own = config.own();
            for BuiltIn { id, key_variable, .. } in
                BUILT_IN.iter().filter(|provider| own.has_secret(provider.key_variable))
            {
                add(
                    config,
                    operators[*id],
                    Tenancy::Key(own, Secret::Text(format!("${{{key_variable}}}"))),
                );
            }
            for (name, section) in &own.sections.models.providers {
                match (&section.base_url, &section.api_key, operators.get(&provider_id(name))) {
                    (None, Some(key), Some(theirs)) => {
                        add(config, *theirs, Tenancy::Key(own, key.clone()))
                    }
                    _ => add(own, (name, section), Tenancy::Whole),
                }
            }
        }
        Self { providers, config_name: config.name().into() }
    }

    /// Adds a harness's own provider, unless that name is taken.
    pub fn add_own(&mut self, id: &str, harness: &str) {
        let message =
            format!("only runtime `{harness}` can ask the models of `{id}`, and by itself");
        let route = Route { api: None, endpoint: Err(Error::new(ErrorCode::Unsupported, message)) };
        self.providers.entry(id.into()).or_insert_with(|| {
            let (id, owner) = (id.into(), Some(harness.into()));
            Provider {
                id,
                route: route.into(),
                models: Vec::new(),
                is_built_in: false,
                is_tenants: false,
                owner,
            }
            .into()
        });
    }

    /// Whether the provider has an address and a protocol that Headstall can use.
    pub fn is_usable(&self, provider: &str) -> bool {
        let endpoint = self.providers.get(provider).map(|provider| &provider.route.endpoint);
        endpoint.is_some_and(|endpoint| {
            endpoint.as_ref().err().is_none_or(|error| *error.code() == ErrorCode::MissingKey)
        })
    }

    /// `provider/name` for each model that a provider lists.
    pub fn listed(&self) -> impl Iterator<Item = String> {
        self.providers.values().flat_map(|provider| {
            provider.models.iter().map(|(row, _)| format!("{}/{}", provider.id, row.id.trim()))
        })
    }

    pub fn provider_list(&self) -> String {
        text::list(self.providers.keys())
    }

    pub fn model(&self, provider: &str, name: &str) -> Result<Model> {
        let unknown = |message: String| Error::new(ErrorCode::UnknownModel, message);
        let Some(provider) = self.providers.get(provider) else {
            return Err(unknown(format!(
                "there is no provider `{provider}`; choose one of {}, \
                 or add it to models.providers in {}",
                self.provider_list(),
                self.config_name
            )));
        };
        if name.contains(char::is_control) {
            return Err(unknown("a model's name cannot hold a control character".into()));
        }
        let (row, route) = match provider.models.iter().find(|(row, _)| row.id.trim() == name) {
            Some(listed) => listed.clone(),
            None if provider.is_built_in || provider.models.is_empty() => {
                (ModelRow::default(), provider.route.clone())
            }
            None => {
                return Err(unknown(format!(
                    "provider `{id}` has no model `{name}`; choose one of {}, or add it to \
                     models.providers.{id}.models in {}",
                    text::list(provider.models.iter().map(|(row, _)| &row.id)),
                    self.config_name,
                    id = provider.id,
                )));
            }
        };
        let id = format!("{}/{name}", provider.id);
        Ok(Model { id, provider: provider.clone(), row, thinking: Thinking::Off, route })
    }
}

impl Model {
    /// What the provider calls it.
    pub fn name(&self) -> &str {
        &self.id[self.provider.id.len() + 1..]
    }

    /// Another model that is reached in the same way.
    pub fn renamed(&self, name: &str) -> Self {
        Self { id: format!("{}/{name}", self.provider.id), ..self.clone() }
    }

    /// Whether it is `harness`'s own; `None` for a model that the host can ask.
    pub fn belongs_to(&self, harness: &str) -> Option<bool> {
        self.provider.owner.as_ref().map(|owner| owner == harness)
    }

    pub fn endpoint(&self) -> Result<&Endpoint> {
        self.route.endpoint.as_ref().map_err(Clone::clone)
    }

    pub fn sees_images(&self) -> bool {
        self.row.input.as_ref().is_none_or(|kinds| kinds.iter().any(|kind| kind == "image"))
    }

    pub fn info(&self) -> ModelInfo {
        ModelInfo {
            id: self.id.clone(),
            provider: self.provider.id.clone(),
            name: self.name().into(),
            api: self.route.api.map_or("harness".into(), |api| api.to_string()),
            context_window: self.row.context_window(),
            max_output_tokens: self.row.max_tokens.map(Into::into),
            thinking: super::wire::thinking(self).map(|level| level.to_string()),
            extra: None,
        }
    }
}

impl Provider {
    fn new(mut setup: Setup, redactor: &mut Redactor) -> Self {
        let id = provider_id(setup.name);
        setup.built_in = BUILT_IN.iter().find(|provider| provider.id == id);
        let mut route_of = |row| Arc::new(Setup { row, ..setup.clone() }.route(redactor));
        let route = route_of(None);
        let models = setup.section.models.iter().enumerate().map(|(index, row)| {
            let is_apart = row.api.is_some() || row.base_url.is_some();
            (row.clone(), if is_apart { route_of(Some((index, row))) } else { route.clone() })
        });
        let (models, is_built_in) = (models.collect(), setup.built_in.is_some());
        let is_tenants = !matches!(setup.tenancy, Tenancy::Operators);
        Self { id, route, models, is_built_in, is_tenants, owner: None }
    }

    /// Where the user sets this provider's key.
    pub fn key_setting(&self) -> String {
        let setting = format!("models.providers.{}.apiKey", self.id);
        match self.is_built_in {
            true => format!("{}_API_KEY, or {setting}", self.id.to_uppercase()),
            false => setting,
        }
    }
}

pub fn is_built_in(provider: &str) -> bool {
    BUILT_IN.iter().any(|own| own.id == provider_id(provider))
}
