//! The providers and models that `provider/model` can name.

mod listing;
mod provider;
mod quirks;
mod rows;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use headstall_config::{BUILT_IN, BuiltIn, CatalogUse, Config, ProviderSection, provider_id};
use headstall_types::secret::Redactor;
use headstall_types::{Error, ErrorCode, Result, text};

pub use self::listing::{ListedModel, ModelList};
pub use self::provider::Provider;
use self::rows::Rows;
use super::Model;
use super::endpoint::{Setup, Tenancy, from_variable};

pub struct Catalog {
    /// The configured providers. Other built-in providers are created on demand, since every tenant
    /// has a catalog.
    providers: BTreeMap<String, Arc<Provider>>,
    config: Arc<Config>,
}

impl Catalog {
    /// Builds the catalog, and adds every provider's key to `redactor`.
    pub fn new(config: &Arc<Config>, redactor: &mut Redactor) -> Self {
        let variables = BUILT_IN.iter().flat_map(|provider| provider.key_variables);
        for key in variables.filter_map(|name| config.reveal(&from_variable(name)).ok()) {
            redactor.add(&key);
        }
        let unset = ProviderSection::default();
        let operators = |id| config.provider(id).unwrap_or((id, &unset));
        let mut providers = BTreeMap::new();
        let mut add = |config, (name, section), tenancy| {
            let provider = Provider::new(Setup::new(config, name, section, tenancy), redactor);
            providers.insert(provider.id.clone(), Arc::new(provider));
        };
        for (name, section) in &config.sections.models.providers {
            add(config, (name, section), Tenancy::Operators);
        }

        if config.is_confined() {
            let own = config.own();
            for provider in BUILT_IN.iter().filter(|provider| provider.is_hosted()) {
                if let Some(name) = provider.key_variables.iter().find(|name| own.has_secret(name))
                {
                    add(config, operators(provider.id), Tenancy::Key(own, from_variable(name)));
                }
            }
            for (name, section) in &own.sections.models.providers {
                let theirs = config.provider(&provider_id(name));
                match (&section.base_url, &section.api_key) {
                    (None, Some(key)) => {
                        add(
                            config,
                            theirs.unwrap_or((name, &unset)),
                            Tenancy::Key(own, key.clone()),
                        );
                    }
                    _ => add(own, (name, section), Tenancy::Whole),
                }
            }
        }
        Self { providers, config: config.clone() }
    }

    /// Adds a harness's own provider, unless that name is taken.
    pub fn add_own(&mut self, id: &str, harness: &str) {
        if !is_reserved(id) {
            self.providers.entry(id.into()).or_insert_with(|| Provider::of(harness, id).into());
        }
    }

    /// Whether the name means a provider whose address and protocol Headstall can use, regardless
    /// of what a harness means by that name.
    pub fn is_usable(&self, provider: &str) -> bool {
        self.providers.get(provider).map_or(is_reserved(provider), |own| own.is_usable())
    }

    /// `provider/name` for each model that the config lists.
    pub fn listed(&self) -> impl Iterator<Item = String> {
        self.providers
            .values()
            .flat_map(|provider| provider.listed().map(|name| format!("{}/{name}", provider.id)))
    }

    pub fn provider_list(&self) -> String {
        let usual = |id: &&str| self.providers.contains_key(*id) || is_reserved(id);
        let usual = text::list(self.provider_ids().into_iter().filter(usual));
        format!("{usual}, or another that `headstall models` lists")
    }

    /// The built-in provider for a bare model name. Of the providers that offer the model, it is
    /// the first that has a key, or else the first.
    pub fn provider_of(&self, name: &str) -> Option<&'static str> {
        let offering =
            BUILT_IN.iter().filter(|own| Rows::of(own).get(name).is_some()).map(|own| own.id);
        offering.min_by_key(|id| !self.provider(id).is_some_and(|provider| provider.is_ready()))
    }

    /// `provider/name` for the usual model of each hosted provider that has its key.
    pub fn usual_models(&self) -> impl Iterator<Item = String> {
        BUILT_IN.iter().filter_map(|own| {
            let (name, provider) = (own.usual_model?, self.provider(own.id)?);
            // A provider of the user's own may have this name, and need no key.
            let is_that_one = own.is_reserved || !self.providers.contains_key(own.id);
            (is_that_one && provider.is_ready()).then(|| format!("{}/{name}", own.id))
        })
    }

    pub fn model(&self, provider: &str, name: &str) -> Result<Model> {
        let unknown = |message: String| Error::new(ErrorCode::UnknownModel, message);
        let Some(provider) = self.provider(provider) else {
            return Err(unknown(format!(
                "there is no provider `{provider}`; choose one of {}; \
                 or add it to models.providers in {}",
                self.provider_list(),
                self.config.name()
            )));
        };
        if name.contains(char::is_control) {
            return Err(unknown("a model's name cannot hold a control character".into()));
        }
        if !provider.offers(name) {
            return Err(unknown(format!(
                "provider `{id}` has no model `{name}`; choose one of {}, or add it to \
                 models.providers.{id}.models in {}",
                text::list(provider.listed()),
                self.config.name(),
                id = provider.id,
            )));
        }
        Ok(provider.model(name, provider.route_of(name)))
    }

    /// A model with no name, which tells only how `provider` is reached and who pays.
    pub fn reach(&self, provider: &str) -> Option<Model> {
        self.provider(provider).map(|own| own.model("", own.route.clone()))
    }

    fn provider_ids(&self) -> BTreeSet<&str> {
        self.providers.keys().map(String::as_str).chain(BUILT_IN.iter().map(|own| own.id)).collect()
    }

    fn provider(&self, id: &str) -> Option<Arc<Provider>> {
        self.providers.get(id).cloned().or_else(|| {
            let (built_in, config) = (BUILT_IN.iter().find(|own| own.id == id)?, &self.config);
            if config.sections.models.mode == CatalogUse::Replace && !built_in.is_reserved {
                return None;
            }
            // Tenants do not get every built-in provider: a key in the gateway's environment, or a
            // server on its machine, may be meant for other uses.
            let is_shared =
                !config.is_confined() || built_in.is_reserved || config.names_provider(id);
            let tenancy = if is_shared { Tenancy::Operators } else { Tenancy::Withheld };
            let section = ProviderSection::default();
            let setup = Setup::new(config, id, &section, tenancy);
            Some(Provider::new(setup, &mut Redactor::default()).into())
        })
    }
}

fn is_reserved(provider: &str) -> bool {
    BuiltIn::named(provider).is_some_and(|own| own.is_reserved)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_usual_model_is_in_the_catalog() {
        for (provider, name) in BUILT_IN.iter().filter_map(|own| Some((own, own.usual_model?))) {
            assert!(Rows::of(provider).get(name).is_some(), "{}/{name}", provider.id);
        }
    }
}
