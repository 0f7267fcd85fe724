//! From a provider's name in the config to its plugin, its address and its key.

use std::sync::Arc;

use headstall_config::{Candidate, Config, MediaTask, Secret};
use headstall_models::Model;
use headstall_sandbox::plugins::{MEDIA_KEY, MediaAccess, MediaSettings, Offer, Origin, Plugin};
use headstall_types::quota::Account;
use headstall_types::{Error, ErrorCode, Result};
use url::Url;

use crate::services::Services;

/// The plugin for any provider that has none of its own.
const COMMON_FORMS: &str = "openai";

pub struct Provider {
    /// `provider/model`, or the provider alone.
    pub id: String,
    pub(super) name: String,
    pub(super) model: String,
    pub(super) kind: MediaTask,
    pub(super) plugin: Plugin,
    pub(super) account: Option<Arc<Account>>,
    /// A server that takes no key sends no bill.
    pub(super) has_key: bool,
    /// Whether a tenant's own key pays.
    pub(super) is_tenants: bool,
    /// Whether its address and its replies are the operator's business, and the user is a tenant.
    pub(super) is_private: bool,
}

impl Provider {
    pub fn find(
        services: &Services,
        account: Option<Arc<Account>>,
        candidate: &Candidate,
        kind: MediaTask,
    ) -> Result<Self> {
        let (config, name) = (&services.config, &candidate.provider);
        let wrong = |why: String| Error::new(ErrorCode::InvalidConfig, why);
        let listed = services.models.reach(name);
        let has_an_address = listed.is_some() || candidate.base_url.is_some();
        let offer = match offer_of(services, name)? {
            None if has_an_address => offer_of(services, COMMON_FORMS)?,
            own => own,
        };
        let offer = offer.ok_or_else(|| {
            wrong(format!(
                "there is no provider `{name}`; add it to models.providers, or install its plugin"
            ))
        })?;
        if let Some(switch) = offer.switched_off(config) {
            return Err(wrong(format!(
                "the plugin `{}` is off; {}",
                offer.id(),
                switch.undoing(offer.id())
            )));
        }
        offer.fault(config).map_or(Ok(()), Err)?;
        let settings =
            offer.package.manifest.media.as_ref().expect("only such plugins are looked at");
        let usual = settings.tasks.get(&kind);
        let usual = usual
            .ok_or_else(|| wrong(format!("the provider `{name}` has no {kind}; choose another")))?;
        let model = candidate.model.clone().unwrap_or(usual.clone());

        let listed = listed.filter(|_| settings.provider_path.is_some());
        let access = access_to(config, candidate, offer, settings, listed.as_ref())?;
        let is_private =
            account.is_some() && !access.is_tenant_chosen && kind != MediaTask::Document;
        let is_tenants = access.is_tenant_chosen
            || candidate.api_key.is_none() && listed.is_some_and(|own| own.provider.is_tenants);
        let has_key = settings.needs_key || access.key.is_some() || !access.headers.is_empty();
        let offer = Offer { account: account.clone(), ..offer.clone() };
        Ok(Self {
            id: if model.is_empty() { name.clone() } else { format!("{name}/{model}") },
            plugin: Plugin::for_media(
                &offer,
                config,
                access,
                &services.sandbox,
                &services.client.http,
            )?,
            name: name.clone(),
            model,
            kind,
            account,
            has_key,
            is_tenants,
            is_private,
        })
    }
}

/// The operator's plugin of that id takes the place of a bundled one. A tenant's would get the operator's keys.
fn offer_of<'a>(services: &'a Services, id: &str) -> Result<Option<&'a Offer>> {
    let installed = services.offers.iter().find(|offer| {
        offer.id() == id && offer.origin != Origin::Tenant && offer.package.manifest.media.is_some()
    });
    installed.map_or_else(|| services.on_demand.provider(id), |offer| Ok(Some(offer)))
}

/// `listed` is the provider of that name under `models.providers`, or the built-in one.
fn access_to(
    config: &Config,
    candidate: &Candidate,
    offer: &Offer,
    settings: &MediaSettings,
    listed: Option<&Model>,
) -> Result<MediaAccess> {
    let (name, mut access) = (&candidate.provider, MediaAccess::default());
    let has_its_own = candidate.base_url.is_some() || candidate.api_key.is_some();
    match listed.map(Model::endpoint) {
        Some(Ok(endpoint)) => {
            let mut base = endpoint.base_for_media();
            let path =
                base.path().strip_suffix(settings.provider_path.as_deref().unwrap_or_default());
            path.map(String::from).inspect(|path| base.set_path(path));
            let (key, headers) = endpoint.credentials();
            let is_tenant_chosen = endpoint.is_tenant_chosen;
            access = MediaAccess { base_url: Some(base), is_tenant_chosen, key, headers };
        }
        Some(Err(error)) if !has_its_own => return Err(error),
        _ => {}
    }
    // A tenant's own provider has that name, and the operator's key must not go there.
    if access.is_tenant_chosen || settings.host.is_none() {
        return Ok(access);
    }
    let wrong = |code, why: &dyn std::fmt::Display| {
        Error::new(code, format!("the provider `{name}` {why}"))
    };
    let variable = |ending| MediaSettings::variable(name, ending);
    let from_variable = |ending| {
        let secret = Secret::Text(format!("${{{}}}", variable(ending)));
        config.reveal(&secret).ok().filter(|_| listed.is_none())
    };
    let given = candidate.base_url.as_ref().map(|text| config.expand(text)).transpose();
    let given = given.map_err(|why| {
        wrong(ErrorCode::InvalidConfig, &format_args!("has a `baseUrl`, and {why}"))
    })?;
    if let Some(text) = given.or_else(|| from_variable("BASE_URL")) {
        let url =
            Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let fix = "needs a `baseUrl` that starts with https:// or http://";
        access.base_url = Some(url.ok_or_else(|| wrong(ErrorCode::InvalidConfig, &fix))?);
    } else if access.base_url.is_none() {
        let built_in = headstall_config::BuiltIn::named(name).filter(|_| listed.is_some());
        let usual = built_in.and_then(|own| own.base_url);
        let usual = usual
            .map(|url| url.trim_end_matches(settings.provider_path.as_deref().unwrap_or_default()));
        access.base_url = usual.and_then(|url| Url::parse(url).ok());
    }
    let key = candidate.api_key.as_ref().map(|key| config.reveal(key)).transpose();
    let key =
        key.map_err(|why| wrong(ErrorCode::MissingKey, &format_args!("needs a key, and {why}")))?;
    access.key = key.or(access.key).or_else(|| from_variable("API_KEY"));

    let entry = config.sections.plugins.entries.get(offer.id());
    let has_key =
        access.key.is_some() || entry.is_some_and(|own| own.secrets.contains_key(MEDIA_KEY));
    if settings.needs_key && !has_key {
        return Err(wrong(
            ErrorCode::MissingKey,
            &format_args!("needs a key; set {}", variable("API_KEY")),
        ));
    }
    let has_no_usual_host = settings.host.as_ref().is_some_and(|host| host.ends_with(".invalid"));
    if (has_no_usual_host || offer.id() != name)
        && access.base_url.is_none()
        && entry.is_none_or(|own| own.origins.is_empty())
    {
        let fix = format!("needs an address; give it a `baseUrl`, or set {}", variable("BASE_URL"));
        return Err(wrong(ErrorCode::InvalidConfig, &fix));
    }
    Ok(access)
}
