//! Resolves what a user calls a model: an alias, a bare name or an old name.

use std::collections::BTreeSet;

use headstall_config::{Agent, KeyPath, ModelEntry, provider_id};
use headstall_models::Model;
use headstall_types::{Error, ErrorCode, Result, text};
use wildmatch::WildMatch;

use super::{Origin, Rule, SelectionRequest, Selector};

/// Far above any real name, even a cloud resource's.
const MAX_REFERENCE_BYTES: usize = 1_024;

/// A model as someone wrote it, with its path in the config if it came from there.
pub struct Reference<'a> {
    pub text: &'a str,
    pub path: Option<KeyPath>,
}

pub struct Choice {
    pub model: Model,
    /// `provider/name` as written, so an outdated provider name is kept.
    pub reference: String,
    /// The runtime that an outdated provider name implies.
    pub implied: Option<Rule>,
    /// Nothing named a model, so this is the usual one of a provider that has its key.
    pub is_picked_by_key: bool,
}

impl<'a> Reference<'a> {
    pub fn typed(text: &'a str) -> Self {
        Self { text, path: None }
    }

    pub fn configured((path, text): (KeyPath, &'a str)) -> Self {
        Self { text, path: Some(path) }
    }
}

impl Selector<'_> {
    /// The turn's model, and its fallbacks. A model that the user chose has none.
    pub(super) fn choose_model<'a>(
        &self,
        agent: &'a Agent,
        wanted: SelectionRequest,
    ) -> Result<(Choice, Vec<Reference<'a>>)> {
        if let Some(chosen) = wanted.chosen_model() {
            let choice = self.resolve_chosen(agent, chosen)?;
            if let Some(session) =
                wanted.session.filter(|own| own.chosen_model.as_ref() != Some(&choice.reference))
            {
                session.require_free_model()?;
            }
            return Ok((choice, Vec::new()));
        }
        let last = wanted.session.and_then(|session| session.model.as_deref());
        let primary = agent.primary_model().map(Reference::configured);
        let Some(primary) = primary.or(last.map(Reference::typed)) else {
            if self.config.is_confined() {
                let why =
                    "no model is chosen; name one, or set agents.defaults.model in your config";
                return Err(Error::new(ErrorCode::InvalidConfig, why));
            }
            let usual =
                self.models.usual_models().find_map(|id| self.resolve_chosen(agent, &id).ok());
            let why = format!(
                "no model is chosen, and no provider's key is set; run `headstall init`, pass \
                 --model provider/model, or set agents.defaults.model in {}",
                self.config.name()
            );
            let usual = usual.ok_or_else(|| Error::new(ErrorCode::InvalidConfig, why))?;
            return Ok((Choice { is_picked_by_key: true, ..usual }, Vec::new()));
        };
        let fallbacks = agent.fallback_models().into_iter().map(Reference::configured);
        Ok((self.resolve(agent, &primary)?, fallbacks.collect()))
    }

    /// Resolves a user's own choice, which `modelPolicy` may forbid.
    pub fn resolve_chosen(&self, agent: &Agent, text: &str) -> Result<Choice> {
        self.within_policy(agent, self.resolve_freely(agent, &Reference::typed(text))?)
    }

    /// A model that a tenant's config names is subject to `modelPolicy`, like a user's own choice.
    pub fn resolve(&self, agent: &Agent, reference: &Reference) -> Result<Choice> {
        let choice = self.resolve_freely(agent, reference)?;
        match reference.path.as_ref().is_some_and(KeyPath::is_tenants) {
            true => self.within_policy(agent, choice),
            false => Ok(choice),
        }
    }

    /// Fails if a tenant's config names a model that it cannot have.
    pub fn check_tenants_models(&self) -> Result<()> {
        for agent in self.config.agents() {
            let named = agent.scopes.iter().flat_map(|scope| scope.named_models());
            for reference in named.filter(|(path, _)| path.is_tenants()) {
                self.resolve(agent, &Reference::configured(reference))?;
            }
        }
        Ok(())
    }

    fn within_policy(&self, agent: &Agent, choice: Choice) -> Result<Choice> {
        // The policy only restricts the use of the operator's keys.
        if choice.model.provider.is_tenants
            || self.config.is_confined() && choice.model.provider.owner.is_some()
        {
            return Ok(choice);
        }
        let allows = |pattern: &String| {
            let pattern = self.expand(agent, pattern).and_then(|full| self.current_name(&full));
            pattern.is_some_and(|pattern| WildMatch::new(&pattern).matches(&choice.model.id))
        };
        match agent.setting(|scope| scope.settings.model_policy.as_ref()) {
            Some((policy, scope))
                if !policy.allow.is_empty() && !policy.allow.iter().any(allows) =>
            {
                let (id, allowed) = (&choice.model.id, text::list(&policy.allow));
                let place = self.config.source.locate(&scope.path.join(["modelPolicy", "allow"]));
                let or_add =
                    (!self.config.is_confined()).then(|| format!(", or add it at {place}"));
                Err(Error::invalid_input(format!(
                    "{id} is not allowed; choose one of {allowed}{}",
                    or_add.unwrap_or_default()
                )))
            }
            _ => Ok(choice),
        }
    }

    fn resolve_freely(&self, agent: &Agent, reference: &Reference) -> Result<Choice> {
        let placed = |error: Error| match &reference.path {
            Some(path) => error
                .map_message(|message| format!("{}: {message}", self.config.source.locate(path))),
            None => error,
        };
        let text = match &reference.path {
            Some(path) => {
                self.config.expand(reference.text).map_err(|why| self.config.error_at(path, why))?
            }
            None => reference.text.into(),
        };
        let full = self.expand(agent, &text);
        let Some((provider, name)) = full.as_deref().and_then(split) else {
            let message = format!(
                "`{}` is not a model: write an alias, or provider/model, where the provider is \
                 one of {}",
                text::clip(&text, 100),
                self.models.provider_list()
            );
            return Err(placed(Error::new(ErrorCode::UnknownModel, message)));
        };
        let written = format!("{provider}/{name}");
        let (provider, implied) = match self.successor(&provider) {
            Some((current, runtime)) => {
                let origin = Origin::OldRef(written.clone(), reference.path.clone());
                (current, Some(Rule::new(runtime, origin)))
            }
            None => (&*provider, None),
        };
        let mut model = self.models.model(provider, name).map_err(placed)?;
        let own = agent.scopes.first().filter(|scope| !scope.is_defaults());
        model.thinking = (own.and_then(|scope| scope.settings.thinking_default))
            .or(entries_for(agent, &written, &model).find_map(|(_, entry)| entry.params.thinking()))
            .or(agent.setting(|scope| scope.settings.thinking_default).map(|(level, _)| level))
            .unwrap_or_default();
        model.compaction = agent.setting(|scope| scope.settings.compaction).map(|(own, _)| own);
        Ok(Choice { model, reference: written, implied, is_picked_by_key: false })
    }

    /// What the agent's config names, as `provider/name` with any alias.
    pub fn known_models<'a>(&self, agent: &'a Agent) -> Vec<(String, Option<&'a str>)> {
        let mut seen = BTreeSet::new();
        let own =
            entries(agent).filter_map(|(_, key, entry)| Some((tidy(key)?, entry.alias.as_deref())));
        own.chain(self.models.listed().map(|id| (id, None)))
            .filter(|(id, alias)| {
                !id.ends_with("/*") && (seen.insert(id.clone()) || alias.is_some())
            })
            .collect()
    }

    /// `provider/name` under today's provider, if `reference` has an old one.
    pub fn renamed(&self, reference: &str) -> Option<(String, &str)> {
        let (provider, name) = split(reference)?;
        let (current, runtime) = self.successor(&provider)?;
        Some((format!("{current}/{name}"), runtime))
    }

    fn current_name(&self, reference: &str) -> Option<String> {
        self.renamed(reference).map(|(current, _)| current).or_else(|| tidy(reference))
    }

    /// The provider and runtime that an outdated provider name stands for, unless the config
    /// defines a real provider of that name.
    fn successor(&self, provider: &str) -> Option<(&str, &str)> {
        // The operator's `modelPolicy` is resolved through this, so tenants' harnesses are ignored.
        let mut harnesses = self.plugins.harnesses().filter(|harness| {
            harness.origin != headstall_sandbox::plugins::Origin::Tenant
                && !self.models.is_usable(provider)
        });
        harnesses.find_map(|harness| Some((harness.manifest().successor(provider)?, harness.id())))
    }

    /// Turns an alias, or a name that the config has once or the catalog knows, into `provider/name`.
    fn expand(&self, agent: &Agent, reference: &str) -> Option<String> {
        let reference = Some(reference.trim()).filter(|text| text.len() <= MAX_REFERENCE_BYTES)?;
        let is_it = |alias: &str| alias.trim().to_lowercase() == reference.to_lowercase();
        let aliased = entries(agent).find(|(.., entry)| entry.alias.as_deref().is_some_and(is_it));
        if let Some((_, key, _)) = aliased {
            return tidy(key);
        }
        tidy(reference).or_else(|| {
            let known = self.known_models(agent).into_iter().map(|(id, _)| id);
            let mut named: BTreeSet<_> =
                known.filter(|id| split(id).is_some_and(|(_, name)| name == reference)).collect();
            match named.pop_first() {
                Some(first) => named.is_empty().then_some(first),
                None => Some(format!("{}/{reference}", self.models.provider_of(reference)?)),
            }
        })
    }
}

/// The agent's `models` entries that match the model, as `written` or resolved, the narrowest
/// first.
pub(super) fn entries_for<'a>(
    agent: &'a Agent,
    written: &str,
    model: &Model,
) -> impl Iterator<Item = (KeyPath, &'a ModelEntry)> + use<'a> {
    let keys = [written.to_owned(), model.id.clone(), format!("{}/*", model.provider.id)];
    keys.into_iter().flat_map(move |wanted| {
        let found = entries(agent).filter(move |(_, key, _)| tidy(key).as_ref() == Some(&wanted));
        found.map(|(path, key, entry)| (path.join(["models", key]), entry))
    })
}

fn entries(agent: &Agent) -> impl Iterator<Item = (&KeyPath, &str, &ModelEntry)> {
    agent.scopes.iter().flat_map(|scope| {
        scope.settings.models.iter().map(|(key, entry)| (&scope.path, &**key, entry))
    })
}

/// Splits at the first slash, since a model's name may hold more.
fn split(reference: &str) -> Option<(String, &str)> {
    let (provider, name) = reference.split_once('/')?;
    Some((provider_id(provider), name.trim())).filter(|(_, name)| !name.is_empty())
}

pub fn tidy(reference: &str) -> Option<String> {
    split(reference).map(|(provider, name)| format!("{provider}/{name}"))
}
