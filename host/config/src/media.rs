//! The settings for media: which models make it, read it and speak.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::agents::{AgentSection, ModelChoice};
use super::{Agent, Config, Secret};

const USUAL_PDF_MB: f64 = 10.0;
const USUAL_PDF_PAGES: usize = 20;
const USUAL_SPOKEN_LETTERS: usize = 4_096;
const USUAL_RECORDING_BYTES: usize = 20 << 20;

/// What a provider can be asked for.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Deserialize,
    serde::Serialize,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum MediaTask {
    Image,
    Video,
    Music,
    Speech,
    Transcription,
    Embedding,
    Search,
    Document,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct MediaModels {
    image: Option<ModelChoice>,
    video: Option<ModelChoice>,
    music: Option<ModelChoice>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct MediaSection {
    /// The models that transcribe recordings, in the order in which they are tried.
    models: Vec<MediaModel>,
    audio: AudioSection,
    image: ImageSection,
    /// US dollars for each unit, by `provider/model` or by `provider`. docs/media.md has the units.
    prices: BTreeMap<String, f64>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct MediaModel {
    provider: Option<String>,
    model: Option<String>,
    /// If any are listed, it transcribes only if `audio` is among them.
    capabilities: Vec<String>,
    base_url: Option<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct AudioSection {
    enabled: Option<bool>,
    /// These are tried before `tools.media.models`.
    models: Vec<MediaModel>,
    /// As in ISO 639-1. By default the model tells it.
    language: Option<String>,
    max_bytes: Option<usize>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
struct ImageSection {
    /// `false` has no image described.
    enabled: Option<bool>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct TtsSection {
    /// The one to try first.
    provider: Option<String>,
    /// Each provider's settings. All that are listed are tried in turn.
    providers: IndexMap<String, Voice>,
    /// When answers are spoken without a call of `tts`.
    auto: Option<AutoSpeech>,
    max_text_length: Option<usize>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Voice {
    model: Option<String>,
    base_url: Option<String>,
    api_key: Option<Secret>,
    pub speaker_voice: Option<String>,
    /// The older name of `speakerVoice`.
    pub voice: Option<String>,
    pub instructions: Option<String>,
    /// By default `opus` for a chat, and `mp3` elsewhere.
    pub response_format: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AutoSpeech {
    #[default]
    Off,
    Always,
    /// When the user has spoken.
    Inbound,
    /// When the model chooses to, which it does by calling `tts`.
    Tagged,
}

/// One way to have a task done.
#[derive(Clone, Default)]
pub struct Candidate {
    pub provider: String,
    /// Absent for the provider's usual one.
    pub model: Option<String>,
    /// These two are in place of the provider's own.
    pub base_url: Option<String>,
    pub api_key: Option<Secret>,
    pub voice: Voice,
}

impl Candidate {
    /// OpenClaw calls Google's provider `gemini` in places.
    pub(super) fn of(provider: &str, model: Option<&str>) -> Self {
        let provider = super::provider_id(provider);
        Self {
            provider: if provider == "gemini" { "google".into() } else { provider },
            model: model.map(|model| model.trim().into()),
            ..Self::default()
        }
    }

    fn named(reference: &str) -> Self {
        let parts = reference.split_once('/');
        Self::of(parts.map_or(reference, |parts| parts.0), parts.map(|parts| parts.1))
    }
}

impl ModelChoice {
    fn chain(&self) -> Vec<&str> {
        match self {
            Self::One(model) => vec![model],
            Self::Chain { primary, fallbacks } => {
                primary.iter().chain(fallbacks).map(|one| &**one).collect()
            }
        }
    }
}

impl Agent {
    pub fn pdf_models(&self) -> Vec<&str> {
        self.chain(|own| &own.pdf_model)
    }

    pub fn max_pdf_bytes(&self) -> usize {
        let own = self.setting(|scope| scope.settings.pdf_max_mb);
        (own.map_or(USUAL_PDF_MB, |(size, _)| size) * f64::from(1 << 20)) as usize
    }

    pub fn max_pdf_pages(&self) -> usize {
        self.setting(|scope| scope.settings.pdf_max_pages)
            .map_or(USUAL_PDF_PAGES, |(own, _)| own.get())
    }

    fn chain<'a>(&'a self, pick: fn(&'a AgentSection) -> &'a Option<ModelChoice>) -> Vec<&'a str> {
        let chosen = self.setting(|scope| pick(&scope.settings).as_ref());
        chosen.map(|(choice, _)| choice.chain()).unwrap_or_default()
    }
}

#[doc(hidden)]
impl Config {
    /// Whether the config has what one of the host's tools needs. Most need nothing.
    pub fn provides(&self, agent: &Agent, tool: &str) -> bool {
        let task = match tool {
            "image_generate" => MediaTask::Image,
            "video_generate" => MediaTask::Video,
            "music_generate" => MediaTask::Music,
            "tts" => MediaTask::Speech,
            "web_search" => MediaTask::Search,
            "web_fetch" => return self.may_fetch(agent),
            "memory_search" | "memory_get" => return self.searches_memory(agent),
            "pdf" => return self.sections.plugins.switched_off(PDF_READER).is_none(),
            _ => return true,
        };
        !self.candidates(agent, task).is_empty()
    }

    /// In the order in which they are tried.
    pub fn candidates(&self, agent: &Agent, task: MediaTask) -> Vec<Candidate> {
        let named = |chain: Vec<&str>| chain.into_iter().map(Candidate::named).collect();
        match task {
            MediaTask::Image => named(agent.chain(|own| &own.media_models.image)),
            MediaTask::Video => named(agent.chain(|own| &own.media_models.video)),
            MediaTask::Music => named(agent.chain(|own| &own.media_models.music)),
            MediaTask::Speech => self.voices(agent),
            MediaTask::Transcription => self.transcribers(agent),
            MediaTask::Embedding => Vec::from_iter(self.embedder(agent)),
            MediaTask::Search => Vec::from_iter(self.search_provider(agent)),
            MediaTask::Document => Vec::new(),
        }
    }

    /// The models that describe images to one that cannot see.
    pub fn image_models<'a>(&self, agent: &'a Agent) -> Vec<&'a str> {
        let chain = agent.chain(|own| &own.image_model);
        if chain.is_empty() || self.understands(agent, "image", |own| own.image.enabled) {
            chain
        } else {
            Vec::new()
        }
    }

    pub fn auto_speech(&self, agent: &Agent) -> AutoSpeech {
        self.tts_levels(agent).find_map(|level| level.auto).unwrap_or_default()
    }

    pub fn max_spoken_letters(&self, agent: &Agent) -> usize {
        self.tts_levels(agent)
            .find_map(|level| level.max_text_length)
            .unwrap_or(USUAL_SPOKEN_LETTERS)
    }

    pub fn max_recording_bytes(&self) -> usize {
        self.sections.tools.media.audio.max_bytes.unwrap_or(USUAL_RECORDING_BYTES)
    }

    pub fn spoken_language(&self) -> Option<String> {
        self.sections.tools.media.audio.language.clone()
    }

    /// `model` is `provider/name`, or a provider alone.
    pub fn media_price(&self, model: &str) -> Option<f64> {
        let prices = &self.sections.tools.media.prices;
        prices
            .get(model)
            .or_else(|| prices.get(model.split('/').next()?))
            .copied()
            .filter(|price| *price >= 0.0)
    }

    /// The keys that the settings for speech, search and memory have.
    pub(super) fn media_keys(&self) -> impl Iterator<Item = Secret> {
        let tasks = [MediaTask::Speech, MediaTask::Search, MediaTask::Embedding];
        let all =
            self.agents().flat_map(move |agent| tasks.map(|task| self.candidates(agent, task)));
        all.flatten().filter_map(|candidate| candidate.api_key)
    }

    fn voices(&self, agent: &Agent) -> Vec<Candidate> {
        let first = self.tts_levels(agent).find_map(|level| level.provider.as_ref());
        let listed = self.tts_levels(agent).flat_map(|level| level.providers.keys());
        let names = indexmap::IndexSet::<_>::from_iter(first.into_iter().chain(listed));
        let candidate = |name: &String| {
            let voice = self.tts_levels(agent).find_map(|level| level.providers.get(name));
            let voice = voice.cloned().unwrap_or_default();
            let (base_url, api_key) = (voice.base_url.clone(), voice.api_key.clone());
            let usual = Candidate::of(name, voice.model.as_deref());
            Candidate { base_url, api_key, voice, ..usual }
        };
        names.into_iter().map(candidate).collect()
    }

    fn transcribers(&self, agent: &Agent) -> Vec<Candidate> {
        let MediaSection { models, audio, .. } = &self.sections.tools.media;
        let hears = |one: &&MediaModel| {
            (one.capabilities.is_empty() || one.capabilities.iter().any(|kind| kind == "audio"))
                && self.understands(agent, "audio", |own| own.audio.enabled)
        };
        let candidate = |MediaModel { provider, model, base_url, .. }: &MediaModel| {
            let usual = Candidate::of(provider.as_ref()?, model.as_deref());
            Some(Candidate { base_url: base_url.clone(), ..usual })
        };
        audio.models.iter().chain(models).filter(hears).filter_map(candidate).collect()
    }

    /// OpenClaw's `scope` is not read, so with any such rule nothing of that `kind` is sent off.
    fn understands(
        &self,
        agent: &Agent,
        kind: &str,
        enabled: fn(&MediaSection) -> Option<bool>,
    ) -> bool {
        self.tool_levels(agent).all(|level| enabled(&level.media) != Some(false))
            && !self.keys.ignored.contains(&format!("tools.media.{kind}.scope"))
    }

    fn tts_levels<'a>(&'a self, agent: &'a Agent) -> impl Iterator<Item = &'a TtsSection> {
        agent.scopes.iter().map(|scope| &scope.settings.tts).chain([&self.sections.tts])
    }
}

/// The ids of the plugins that read PDFs and web pages, which are OpenClaw's too.
pub const PDF_READER: &str = "document-extract";
pub const PAGE_READER: &str = "web-readability";
