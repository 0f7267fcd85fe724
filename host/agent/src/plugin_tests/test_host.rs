//! A real host in a scratch folder, whose model and web are scripted.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use headstall_config::{Config, Home, MediaTask};
use headstall_models::scripted::{ScriptedModel, Step};
use headstall_sandbox::plugins::{Offer, Origin};
use headstall_types::{Error, Result, TenantId};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use super::web::{Exchange, ScriptedWeb};
use crate::tools::Registered;
use crate::{Answer, Channel, Event, Host, Question, Tenant, Topic, TurnRequest, TurnResult};

/// One model for each API. A harness gets the first that it does not decline.
const MODELS: [&str; 3] = ["scripted/model", "openai/gpt-5.5", "anthropic/claude-sonnet-4-6"];

pub type Rule = Box<dyn FnMut(&Value) -> Option<Step> + Send>;

pub struct TestHost {
    pub tenant: Tenant,
    pub web: ScriptedWeb,
    /// The template for every turn's request.
    pub request: TurnRequest,
    script: Arc<Mutex<Script>>,
    _model: ScriptedModel,
    scratch: TempDir,
}

/// What a test host has apart from the plugin under test.
#[derive(Default)]
pub struct Setup {
    /// For the plugin's entry in the config.
    pub entry: Map<String, Value>,
    /// The settings of a bot, if the plugin is a connector.
    pub bot: Option<Map<String, Value>>,
    pub responses: Vec<Exchange>,
    pub model: Option<String>,
    pub other_plugins: Vec<Vec<u8>>,
    pub tools: Vec<Arc<Registered>>,
}

struct Script {
    rule: Rule,
    requests: Vec<Value>,
}

/// All that was seen of a turn.
pub struct TurnRecord {
    pub result: TurnResult,
    pub events: Vec<Event>,
    pub model_requests: Vec<Value>,
    pub http_requests: Vec<Value>,
}

struct RecordingChannel {
    events: Mutex<Vec<Event>>,
    approves: bool,
}

impl TestHost {
    /// Takes from `host` only its compiled code, its limits and where its programs are.
    pub async fn new(host: &Host, offer: &Offer, setup: Setup) -> Result<Self> {
        let Setup { mut entry, bot, responses, model, other_plugins, tools } = setup;
        let script =
            Arc::new(Mutex::new(Script { rule: Box::new(|_| None), requests: Vec::new() }));
        let followed = script.clone();
        let scripted = ScriptedModel::following(move |request| {
            let mut script = followed.lock();
            script.requests.push(request.clone());
            (script.rule)(request)
        });
        let (scripted, web) =
            tokio::try_join!(scripted, ScriptedWeb::start()).map_err(Error::internal)?;
        let scratch = tempfile::tempdir().map_err(Error::internal)?;
        std::fs::create_dir(scratch.path().join("work")).map_err(Error::internal)?;

        let (own, manifest) = (&host.config(), &offer.package.manifest);
        entry.insert("origins".into(), web.origins(responses.iter()).into());
        // Trusting the plugin is safe here: it is jailed in a scratch folder, with no real key.
        entry.insert("acceptDigest".into(), offer.package.digest().into());
        let provider = json!({ "baseUrl": scripted.base_url(), "apiKey": "scripted" });
        let programs = own
            .sections
            .programs
            .keys()
            .map(|name| (name.clone(), json!({ "command": own.program(name) })));
        let mut config = json!({
            "models": { "providers": { "scripted": provider, "openai": provider, "anthropic": provider } },
            "plugins": { "entries": { "pi": { "config": { "retryDelayMs": 1 } }, manifest.id.clone(): entry } },
            "channels": Map::from_iter(bot.map(|bot| (manifest.id.clone(), bot.into()))),
            "programs": Map::from_iter(programs),
            "tools": { "exec": { "unjailed": "deny" } },
        });
        for task in manifest.media.iter().flat_map(|own| own.tasks.keys()) {
            choose_provider(&mut config, *task, &manifest.id);
        }
        let mut config = Config::parse(&config.to_string())?;
        config.sections.limits = own.sections.limits.clone();

        let mut builder = Host::builder(Home::open(scratch.path().join("home"))?).config(config);
        builder =
            host.resources.helper.iter().fold(builder, |builder, helper| builder.helper(helper));
        builder = other_plugins.into_iter().fold(builder, |builder, code| builder.plugin(code));
        (builder.sandbox, builder.tools) = (Some(host.resources.sandbox.clone()), tools);
        let loaded = Offer { origin: Origin::Loaded, installation: None, ..offer.clone() };
        builder.offers.extend((offer.origin != Origin::Bundled).then_some(loaded));
        let tenant = builder.build().await?.tenant(TenantId::local());

        let runtime = if manifest.harness.is_some() { &manifest.id } else { "pi" };
        let request = TurnRequest::new("").runtime(runtime).workspace(scratch.path().join("work"));
        let providers = manifest.harness.iter().flat_map(|harness| &harness.providers);
        let own = Vec::from_iter(providers.map(|provider| format!("{provider}/model")));
        let mut models = [own, MODELS.map(Into::into).into()];
        // Prefer a scripted model if the harness may use one, since more can then be observed.
        models.rotate_left(manifest.grants.model.into());
        let request = with_model(
            &tenant,
            request,
            model.map_or_else(|| models.concat(), |model| vec![model]),
        )
        .await?;
        Ok(Self { tenant, web, request, script, _model: scripted, scratch })
    }

    pub fn workspace(&self) -> PathBuf {
        self.scratch.path().join("work")
    }

    pub async fn play(
        &self,
        session: &str,
        prompt: &str,
        rule: Rule,
        approves: bool,
    ) -> Result<TurnRecord> {
        self.script.lock().rule = rule;
        let request =
            TurnRequest { text: prompt.into(), ..self.request.clone() }.session(session.parse()?);
        let audience = Arc::new(RecordingChannel { events: Mutex::default(), approves });
        let result = self.tenant.run(request, audience.clone()).await;
        Ok(TurnRecord {
            result,
            events: std::mem::take(&mut audience.events.lock()),
            model_requests: std::mem::take(&mut self.script.lock().requests),
            http_requests: std::mem::take(&mut self.web.traffic.lock().requests),
        })
    }
}

/// `request`, on the first of `models` that its runtime takes.
async fn with_model(
    tenant: &Tenant,
    request: TurnRequest,
    models: Vec<String>,
) -> Result<TurnRequest> {
    let mut refusal = None;
    for model in models {
        let request = request.clone().model(model);
        match tenant.explain(&request).await {
            Ok(_) => return Ok(request),
            Err(error) => drop(refusal.get_or_insert(error)),
        }
    }
    Err(refusal.unwrap_or_else(|| Error::internal("there is no model to try")))
}

#[async_trait]
impl Channel for RecordingChannel {
    fn send(&self, event: Event) {
        self.events.lock().push(event);
    }

    async fn ask(&self, question: &Question) -> Option<Answer> {
        (self.approves && matches!(question.topic, Topic::Approval { .. }))
            .then_some(Answer::AllowOnce)
    }
}

/// Has the plugin `id` do the `task`, with its usual model.
fn choose_provider(config: &mut Value, task: MediaTask, id: &str) {
    match task {
        MediaTask::Image | MediaTask::Video | MediaTask::Music => {
            config["agents"]["defaults"]["mediaModels"][task.to_string()] = json!(id)
        }
        MediaTask::Speech => config["tts"]["provider"] = json!(id),
        MediaTask::Transcription => {
            config["tools"]["media"]["models"] = json!([{ "provider": id }])
        }
        MediaTask::Embedding => config["memory"]["search"]["provider"] = json!(id),
        MediaTask::Search => config["tools"]["web"]["search"]["provider"] = json!(id),
        MediaTask::Document => {}
    }
}
