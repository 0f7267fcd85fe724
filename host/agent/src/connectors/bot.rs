//! One bot: its settings, checked, and its connector.

use std::collections::BTreeMap;
use std::sync::Arc;

use headstall_config::{BotConfig, BotId, ChatPolicy, Config, Routing, Secret};
use headstall_sandbox::plugins::{BotSetup, ConnectorSettings, Offer, Plugin};
use headstall_store::Storage;
use headstall_store::chats::Standing;
use headstall_types::ids::file_name;
use headstall_types::{Chat, Error, ErrorCode, Result, address, text};
use serde_json::{Value, json};
use url::Url;

use super::Allowance;
use crate::Tenant;
use crate::services::Setup;

const USUAL_MEDIA_MB: f64 = 20.0;

pub struct Bot {
    pub(super) tenant: Tenant,
    pub(super) id: BotId,
    pub(super) plugin: Plugin,
    pub(super) policy: ChatPolicy,
    pub(super) routing: Routing,
    pub(super) secrets: BTreeMap<String, String>,
    /// Its keys that have no effect.
    pub(super) ignored: Vec<String>,
    pub(super) is_confined: bool,
    pub(super) allowance: Arc<Allowance>,
    /// A hash of all that its connection depends on.
    pub(super) fingerprint: String,
}

/// A bot, or why it cannot run. `None` if the config has no such bot.
pub type Found = Option<Result<Arc<Bot>>>;

pub struct Loaded {
    version: Version,
    found: Found,
}

/// This changes with the tenant's set-up, with the operator's, and with a suspension.
#[derive(Clone, Copy, PartialEq)]
pub struct Version([Option<i64>; 2], u64, Option<bool>);

impl Tenant {
    pub(super) async fn version(&self) -> Result<Version> {
        let state = self.host.storage().tenant_state(&self.id).await?;
        Ok(Version(
            state.revisions,
            self.host.loader.generation(),
            state.row.map(|row| row.suspended),
        ))
    }

    /// An error is the machine's, and may pass. A fault of the bot's is in what is found.
    pub(crate) async fn bot(&self, id: &BotId) -> Result<Found> {
        let (version, key) = (self.version().await?, (self.id.clone(), id.clone()));
        let loaded = &self.host.resources.connectors.loaded;
        if let Some(current) = loaded.get(&key).filter(|loaded| loaded.version == version) {
            return Ok(current.found.clone());
        }
        let found = match self.setup_for_bots().await {
            Ok(setup) => Bot::find(self, &setup, id),
            Err(error) if *error.code() == ErrorCode::StorageFailed => return Err(error),
            Err(error) if *error.code() == ErrorCode::NotFound => None,
            Err(error) => Some(Err(error)),
        };
        loaded.put(key, Loaded { version, found: found.clone() });
        Ok(found)
    }

    /// Far less than its services, which an idle bot must not keep.
    pub(crate) async fn setup_for_bots(&self) -> Result<Setup> {
        let state = self.host.storage().tenant_state(&self.id).await?;
        match &state.row {
            Some(row) => row.require_active().and_then(|()| self.updated_account(row)).map(drop)?,
            None if self.id.is_local() => {}
            None => return Err(crate::tenancy::not_found(&self.id)),
        }
        self.host.loader.current_setup(&self.id, &state).await
    }
}

impl Bot {
    pub(super) fn find(tenant: &Tenant, setup: &Setup, id: &BotId) -> Found {
        let made = setup.config.bot(id)?.and_then(|config| Self::new(tenant, setup, id, config));
        Some(made.map(Arc::new))
    }

    fn new(
        tenant: &Tenant,
        Setup { config, offers, .. }: &Setup,
        id: &BotId,
        own: BotConfig,
    ) -> Result<Self> {
        let (resources, BotConfig { policy, path, mut others }) = (&tenant.host.resources, own);
        if !policy.is_enabled() {
            return Err(Error::new(ErrorCode::Cancelled, "it is disabled in the config"));
        }
        let wrong = |why: String| config.own().error_at(&path, why);
        let mut connectors = resources.on_demand.connectors_after(offers)?;
        let offer = connectors.find(|offer| offer.id() == id.channel).ok_or_else(|| {
            wrong(format!(
                "there is no connector for `{}`; install one, or remove this",
                id.channel
            ))
        })?;
        if let Some(switch) = offer.switched_off(config) {
            return Err(wrong(format!(
                "its connector is off; the operator can {}",
                switch.undoing(offer.id())
            )));
        }
        offer.fault(config).map_or(Ok(()), Err)?;

        let allowance = resources.connectors.allowance(&tenant.id, &id.channel);
        let mut setup = BotSetup { refusals: allowance.refusals.clone(), ..BotSetup::default() };
        setup.settings.insert("groups".into(), json!(policy.listed_groups()));
        let manifest = &offer.package.manifest;
        for (key, help) in manifest.connector.iter().flat_map(|own| &own.settings) {
            let given = others.shift_remove(key).filter(|value| !value.is_null() && value != "");
            add_setting(&mut setup, offer, config, key, given).map_err(|why| {
                config.own().error_at(&path.join([key]), format!("{why}. {help}"))
            })?;
        }
        let origins = offer
            .governed_by(config)
            .sections
            .plugins
            .entries
            .get(offer.id())
            .map(|own| &own.origins);
        let parts = json!([offer.package.digest(), setup.settings, setup.secrets, origins]);
        let account = config.is_confined().then(|| tenant.account());
        let (offer, secrets) = (Offer { account, ..offer.clone() }, setup.secrets.clone());
        Ok(Self {
            tenant: tenant.clone(),
            id: id.clone(),
            fingerprint: file_name(&[&parts.to_string()]),
            plugin: Plugin::for_bot(&offer, config, setup, &resources.sandbox, &resources.http)?,
            routing: config.routing()?,
            ignored: others.keys().map(|key| path.join([key])[..].join(".")).collect(),
            is_confined: config.is_confined(),
            policy,
            secrets,
            allowance,
        })
    }

    pub(crate) fn plugin(&self) -> &Plugin {
        &self.plugin
    }

    pub(super) fn storage(&self) -> &Storage {
        self.tenant.host.storage()
    }

    pub(super) fn connector(&self) -> &ConnectorSettings {
        self.plugin.manifest().connector.as_ref().expect("only a connector has bots")
    }

    pub(super) fn chat(&self, id: String, is_direct: bool) -> Chat {
        Chat::new(&self.id.channel, &self.id.account, id, is_direct)
    }

    pub(super) fn is_owner(&self, sender: &str, standing: Option<Standing>) -> bool {
        standing == Some(Standing::Owner) || self.routing.is_owner(&self.id.channel, sender)
    }

    /// `text`, with a slash in place of the platform's own start of a command.
    pub(super) fn slashed(&self, text: &str) -> String {
        let rest = self.connector().command_prefix.and_then(|prefix| text.strip_prefix(prefix));
        rest.map_or(text.into(), |rest| format!("/{rest}"))
    }

    /// For one message's files together.
    pub(super) fn media_limit(&self) -> usize {
        let bytes = self.policy.media_max_mb.unwrap_or(USUAL_MEDIA_MB) * f64::from(1 << 20);
        (bytes as usize).min(self.plugin.limits().file_mib.bytes())
    }

    /// Records that something has not reached `chat`, or may not have.
    pub(super) async fn note_undelivered(tenant: &Tenant, chat: &Chat, why: &str) -> Result<()> {
        let (storage, why) = (tenant.host.storage(), text::clip_line(why));
        storage.audit(&tenant.id, "channel.undelivered", json!({ "chat": chat, "why": why })).await;
        let bot = BotId::new(&chat.channel, &chat.account).to_string();
        storage.note_undelivered(&tenant.id, &bot, &format!("to {}: {why}", chat.id)).await
    }
}

fn add_setting(
    setup: &mut BotSetup,
    offer: &Offer,
    config: &Config,
    key: &str,
    given: Option<Value>,
) -> Result<(), String> {
    let manifest = &offer.package.manifest;
    let Some(connector) = &manifest.connector else { return Ok(()) };
    let host = connector.origins.iter().find_map(|(host, named)| (named == key).then_some(host));
    let Some(given) = given else {
        let entry = offer.governed_by(config).sections.plugins.entries.get(offer.id());
        let has_no_address = |host: &String| {
            host.ends_with(".invalid") && entry.is_none_or(|own| own.origins.is_empty())
        };
        let is_needed =
            connector.required.iter().any(|one| one == key) || host.is_some_and(has_no_address);
        return if is_needed { Err("this must be set".into()) } else { Ok(()) };
    };
    let value = match serde_json::from_value::<Secret>(given.clone()) {
        Ok(secret) => config.own().reveal(&secret).map_err(|why| why.to_string())?.into(),
        Err(_) => given,
    };
    let as_text = value.as_str().map_or_else(|| value.to_string(), String::from);
    if let Some(host) = host {
        let origin =
            Url::parse(&as_text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let origin = origin.filter(|url| !config.is_confined() || address::may_be_public(url));
        let rule = match config.is_confined() {
            true => "this must be an https:// address on the internet",
            false => "this must start with https:// or http://",
        };
        setup.origins.insert(host.clone(), origin.ok_or(rule)?);
    }
    let is_secret = manifest.is_secret_setting(key);
    setup.secrets.extend(is_secret.then(|| (key.into(), as_text)));
    setup.settings.insert(key.into(), if is_secret { true.into() } else { value });
    Ok(())
}
