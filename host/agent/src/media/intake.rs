//! Puts into words what a message has that its model cannot take: recordings, and perhaps images.
//!
//! The words join the message's text, so the gates, the queue and every runtime get them.

use std::sync::Arc;

use headstall_config::MediaTask;
use headstall_sandbox::contract::exports::media::{File, Output, Recording, Task};
use headstall_store::SessionSummary;
use headstall_types::ids::SessionKey;
use headstall_types::{Content, Error, Result, text};

use super::{Made, Media, recognised, wrong_output};
use crate::TurnRequest;
use crate::services::Services;

const VOICE_NOTE: &str = "[Voice note, transcribed]";
const MOST_RECORDINGS: usize = 5;
/// Hours of speech.
const MAX_TRANSCRIPT_BYTES: usize = 256 << 10;

pub fn has_voice_note(input: &[Content]) -> bool {
    input.iter().filter_map(Content::text).any(|text| text.contains(VOICE_NOTE))
}

impl TurnRequest {
    /// A failure goes into the text, so that the message is not lost and the model can say what is wrong.
    pub(crate) async fn understand(
        &mut self,
        services: &Arc<Services>,
        key: &SessionKey,
    ) -> Result<()> {
        let stored = services.storage.summary(key).await?;
        let (selector, wanted) = (services.selector(), || self.selection(stored.as_ref()));
        let media =
            Media::new(services.clone(), selector.agent(wanted())?, key.clone(), self.caps.clone());
        let told = |error: Error| match self.origin.may_see_the_set_up() {
            true => text::clip_message(&error.to_string()),
            false => {
                tracing::warn!("cannot put an attachment into words: {error}");
                error.code().to_string()
            }
        };
        // A session's cost is what the ledger has had since it was made.
        let make_session = async || {
            let session = SessionSummary::new(&key.session).with_agent(media.agent.id.clone());
            match stored {
                Some(_) => Ok(()),
                None => services.storage.create_session(key, &session).await.map(drop),
            }
        };
        let mut words = Vec::new();
        if !media.candidates(MediaTask::Transcription).is_empty() {
            let recordings = self.files.iter().filter_map(|(name, data)| recording(name, data));
            for audio in Vec::from_iter(recordings.take(MOST_RECORDINGS)) {
                make_session().await?;
                words.push(match media.transcribe(audio).await {
                    Ok(said) if said.is_empty() => format!("{VOICE_NOTE} (no speech)"),
                    Ok(said) => format!("{VOICE_NOTE} {said}"),
                    Err(error) => {
                        format!("[A voice note could not be transcribed: {}]", told(error))
                    }
                });
            }
        }
        if !self.images.is_empty()
            && media.can_describe()
            && !selector.select(wanted()).await?.models[0].sees_images()
        {
            make_session().await?;
            words.push(media.describe(&self.images, &self.text).await.unwrap_or_else(|error| {
                format!("[The images could not be described: {}]", told(error))
            }));
        }
        self.spent = media.spent();
        let own = Some(std::mem::take(&mut self.text)).filter(|text| !text.is_empty());
        self.text = Vec::from_iter(own.into_iter().chain(words)).join("\n");
        Ok(())
    }
}

impl Media {
    async fn transcribe(&self, audio: File) -> Result<String> {
        let (limit, language) =
            (self.services.config.max_recording_bytes(), self.services.config.spoken_language());
        if audio.data.len() > limit {
            return Err(Error::invalid_input(format!(
                "it is over the {limit} bytes of tools.media.audio.maxBytes"
            )));
        }
        let task = Task::Transcription(Recording { audio, language });
        match self.run(MediaTask::Transcription, 1.0, |_| task.clone()).await? {
            Made::Other(Output::Text(said)) => {
                Ok(text::clip(said.trim(), MAX_TRANSCRIPT_BYTES).into())
            }
            _ => Err(wrong_output()),
        }
    }
}

/// A file is a recording if its first bytes or its name say so.
fn recording(name: &str, data: &[u8]) -> Option<File> {
    let named = mime_guess::from_path(name).first_raw().filter(|kind| kind.starts_with("audio/"));
    let found = infer::get(data).map(|kind| kind.mime_type());
    let is_recording = named.is_some() || found.is_some_and(|kind| kind.starts_with("audio/"));
    let by_name = || Some(File { media_type: named?.into(), data: data.into() });
    is_recording.then(|| recognised(data.into()).or_else(by_name))?
}
