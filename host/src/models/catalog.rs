//! The providers and models that `provider/model` can name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::endpoint::{BUILT_IN, Endpoint, Setup};
use crate::config::{Api, ModelRow, ProviderSection};
use crate::contract::imports::types::ModelInfo;
use crate::secret::Redactor;
use crate::{Config, Error, ErrorCode, Result, text};

pub struct Catalog {
    providers: BTreeMap<String, Arc<Provider>>,
    config_name: String,
    /// Knows every provider's key.
    pub redactor: Redactor,
}

pub struct Provider {
    pub id: String,
    pub api: Api,
    /// A provider that is set up wrongly fails only the turns that use it.
    endpoint: Result<Endpoint>,
    models: Vec<ModelRow>,
    is_built_in: bool,
}

#[derive(Clone)]
pub struct Model {
    /// `provider/name`.
    pub id: String,
    pub provider: Arc<Provider>,
    pub row: ModelRow,
}

impl Catalog {
    pub fn new(config: &Config) -> Self {
        let mut catalog = Self {
            providers: BTreeMap::new(),
            config_name: config.name().into(),
            redactor: Redactor::default(),
        };
        let unset = ProviderSection::default();
        let built_in = BUILT_IN.iter().map(|provider| (provider.id, &unset));
        let configured =
            config.sections.models.providers.iter().map(|(id, section)| (id.as_str(), section));
        for (name, section) in built_in.chain(configured) {
            let id = name.trim().to_lowercase();
            let built_in = BUILT_IN.iter().find(|provider| provider.id == id);
            let api = section
                .api
                .or(built_in.map(|provider| provider.api))
                .unwrap_or(Api::OpenaiCompletions);
            let endpoint =
                Setup { config, name, section, built_in, api }.endpoint(&mut catalog.redactor);
            let provider = Provider {
                id: id.clone(),
                api,
                endpoint,
                models: section.models.clone(),
                is_built_in: built_in.is_some(),
            };
            catalog.providers.insert(id, Arc::new(provider));
        }
        catalog
    }

    pub fn resolve(&self, reference: &str) -> Result<Model> {
        let unknown = |message: String| Error::new(ErrorCode::UnknownModel, message);
        let providers = || text::list(self.providers.keys());
        let parts =
            reference.split_once('/').map(|(provider, name)| (provider.trim(), name.trim()));
        let Some((provider, name)) = parts.filter(|(_, name)| !name.is_empty()) else {
            return Err(unknown(format!(
                "`{reference}` is not a model: write provider/model, \
                 where the provider is one of {}",
                providers()
            )));
        };
        let Some(provider) = self.providers.get(&provider.to_lowercase()) else {
            return Err(unknown(format!(
                "there is no provider `{provider}`; choose one of {}, \
                 or add it to models.providers in {}",
                providers(),
                self.config_name
            )));
        };
        let row = match provider.models.iter().find(|row| row.id.trim() == name) {
            Some(row) => row.clone(),
            None if provider.is_built_in || provider.models.is_empty() => ModelRow::default(),
            None => {
                return Err(unknown(format!(
                    "provider `{id}` has no model `{name}`; choose one of {}, or add it to \
                     models.providers.{id}.models in {}",
                    text::list(provider.models.iter().map(|row| &row.id)),
                    self.config_name,
                    id = provider.id,
                )));
            }
        };
        Ok(Model { id: format!("{}/{name}", provider.id), provider: provider.clone(), row })
    }
}

impl Model {
    /// What the provider calls it.
    pub fn name(&self) -> &str {
        &self.id[self.provider.id.len() + 1..]
    }

    pub fn endpoint(&self) -> Result<&Endpoint> {
        self.provider.endpoint.as_ref().map_err(Clone::clone)
    }

    pub fn sees_images(&self) -> bool {
        self.row.input.as_ref().is_none_or(|kinds| kinds.iter().any(|kind| kind == "image"))
    }

    pub fn info(&self) -> ModelInfo {
        ModelInfo {
            id: self.id.clone(),
            provider: self.provider.id.clone(),
            name: self.name().into(),
            api: self.provider.api.to_string(),
            context_window: self.row.context_window.map(Into::into),
            max_output_tokens: self.row.max_tokens.map(Into::into),
            extra: None,
        }
    }
}

impl Provider {
    /// Where the user sets this provider's key.
    pub fn key_setting(&self) -> String {
        let setting = format!("models.providers.{}.apiKey", self.id);
        match self.is_built_in {
            true => format!("{}_API_KEY, or {setting}", self.id.to_uppercase()),
            false => setting,
        }
    }
}
