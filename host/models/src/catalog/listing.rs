//! Every model that can be named: the catalog's, the config's, and those of local servers.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::join_all;
use headstall_config::{Api, Rates};
use headstall_types::address;
use serde::Serialize;
use serde_json::Value;

use super::Rows;
use super::{Catalog, Provider};
use crate::{Client, Model};

/// A server on this machine answers at once, if it runs at all.
const TIMEOUT: Duration = Duration::from_secs(2);

/// The models that a tenant can name.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ModelList {
    /// In order of their ids.
    pub models: Vec<ListedModel>,
    /// For each local server that did not list its models, why.
    pub notices: Vec<String>,
}

/// What is known of a model.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ListedModel {
    /// `provider/name`.
    pub id: String,
    /// The provider's id, which is the first part of `id`.
    pub provider: String,
    /// Whether its provider has an address, and a key if it needs one.
    pub ready: bool,
    /// The context window, in tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_window: Option<u32>,
    /// The most that one reply can hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u32>,
    /// Its thinking levels, the lowest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<Vec<String>>,
    /// The kinds of input that it takes, such as `text` and `image`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Vec<String>>,
    /// The rates for a prompt that is shorter than `other_cost_from`, if that is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Rates>,
    /// The prompt size, in tokens, from which other rates apply to the whole request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_cost_from: Option<u64>,
}

impl Catalog {
    /// Lists the models. Local servers are queried concurrently.
    pub async fn list(&self, client: &Client) -> ModelList {
        let providers = self.provider_ids().into_iter().filter_map(|id| self.provider(id));
        let offers = providers.map(async |provider| (served_by(&provider, client).await, provider));
        let mut list = ModelList { models: Vec::new(), notices: Vec::new() };
        for (served, provider) in join_all(offers).await {
            let served = served.unwrap_or_else(|why| {
                list.notices.push(format!("{} lists no models: {why}", provider.id));
                Vec::new()
            });
            let known =
                provider.built_in.into_iter().flat_map(|own| Rows::of(own).all().map(|row| row.id));
            let names = known.chain(provider.listed().map(String::from)).chain(served);
            let names = BTreeSet::from_iter(names.filter(|name| provider.offers(name)));
            let models = names.iter().map(|name| provider.model(name, provider.route_of(name)));
            list.models.extend(models.map(ListedModel::from));
        }
        list
    }
}

/// The names that a local server offers. No other provider is asked.
async fn served_by(provider: &Arc<Provider>, client: &Client) -> Result<Vec<String>, String> {
    let is_local =
        |url| address::is_loopback(url) || provider.built_in.is_some_and(|own| own.is_local);
    let endpoint = provider.route.endpoint.as_ref().ok();
    let Some(endpoint) = endpoint.filter(|own| !own.is_tenant_chosen && is_local(&own.url)) else {
        return Ok(Vec::new());
    };
    let (route, list, name) = match endpoint.api {
        Api::Ollama => ("/api/tags", "models", "name"),
        Api::AnthropicMessages => ("/v1/models", "data", "id"),
        Api::OpenaiCompletions | Api::OpenaiResponses => ("/models", "data", "id"),
    };
    let url = endpoint.beside(route);
    let fetch = async {
        let request = client.http.unguarded(&url)?.get(url.clone()).timeout(TIMEOUT);
        let response = request.headers(endpoint.headers.clone()).send().await;
        let response =
            response.and_then(|own| own.error_for_status()).map_err(|own| own.without_url())?;
        let body = client
            .chunks(response, &crate::Tally::default())
            .map_ok(Vec::from)
            .try_concat()
            .await?;
        anyhow::Ok(serde_json::from_slice::<Value>(&body)?)
    };
    let origin = url.origin().ascii_serialization();
    let reply = fetch.await.map_err(|cause| format!("{origin}: {}", cause.root_cause()))?;
    let names = reply[list].as_array().into_iter().flatten().filter_map(|one| one[name].as_str());
    Ok(names.filter(|name| !name.contains(char::is_control)).map(String::from).collect())
}

impl From<Model> for ListedModel {
    fn from(model: Model) -> Self {
        Self {
            provider: model.provider.id.clone(),
            ready: model.endpoint().is_ok(),
            context_window: model.context_window,
            max_output_tokens: model.max_output_tokens,
            thinking: model
                .reasons
                .map(|_| model.levels().map(|level| level.to_string()).collect()),
            cost: model.price.rates(0),
            other_cost_from: model.price.next_tier(),
            input: model.input,
            id: model.id,
        }
    }
}
