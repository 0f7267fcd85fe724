//! Whether the providers of media, searches and embeddings are set up. None of them is asked.

use headstall_config::MediaTask::{Embedding, Image, Music, Search, Speech, Transcription, Video};

use super::{Area, Doctor, Severity};
use crate::media::Provider;
use crate::selection::Reference;

impl Doctor<'_> {
    pub(super) fn check_media(&mut self) {
        let (services, config) = (self.services, &self.services.config);
        for agent in config.agents() {
            for task in [Image, Video, Music, Speech, Transcription, Search, Embedding] {
                for candidate in config.candidates(agent, task) {
                    let (severity, seen) = match Provider::find(
                        services,
                        services.account(self.tenant),
                        &candidate,
                        task,
                    ) {
                        Ok(provider) => (Severity::Ok, format!("{} is set up", provider.id)),
                        Err(error) => (Severity::Warning, error.to_string()),
                    };
                    self.report(severity, Area::Tools, format!("{task}: {seen}"));
                }
            }
            let readers =
                [("imageModel", config.image_models(agent)), ("pdfModel", agent.pdf_models())];
            for (key, names) in readers {
                for name in names {
                    let chosen = services.selector().resolve(agent, &Reference::typed(name));
                    if let Err(error) = chosen.and_then(|own| own.model.endpoint().map(drop)) {
                        self.report(Severity::Warning, Area::Tools, format!("{key}: {error}"));
                    }
                }
            }
        }
    }
}
