//! Sends what the user has entered, and shows what comes of it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use headstall::{Command, Image, Outcome, Result, TurnRequest, TurnResult};
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::messages::Message;
use super::picker::{Item, Picker};
use super::text::{DIM, PLAIN, WARNING, line};
use super::{App, OwnCommand, catalogs, keys};
use crate::models::{Offer, offered, thinking_choices};

/// How much of an earlier session is shown.
const REPLAYED_ENTRIES: usize = 100;

pub struct Submission {
    number: u64,
    pub text: String,
    is_command: bool,
    /// Whether a turn has taken it.
    is_taken: bool,
    /// Whether it is in the transcript. During a turn it waits below, until it is taken.
    pub is_shown: bool,
}

impl App<'_> {
    pub(super) async fn enter(&mut self, text: String) {
        if let Err(error) = self.obey(&text).await {
            self.transcript.error(&error);
            if self.chat.own_command(&text).is_none() {
                self.give_back(&text);
            }
        }
    }

    async fn obey(&mut self, text: &str) -> Result<()> {
        match (self.chat.own_command(text), Command::parse(text)) {
            (Some(OwnCommand::Exit), _) => self.is_leaving = true,
            (Some(OwnCommand::Resume(_)), _) if self.is_busy() => {
                self.hint = Some("Stop the turn first, with Esc.")
            }
            (Some(OwnCommand::Resume(id)), _) => self.resume(id).await?,
            (_, Ok(Some(Command::Model { model: None, .. }))) => self.offer_models(),
            (_, Ok(Some(Command::Think { level: None, .. }))) if self.offer_levels() => {}
            _ if self.chat.is_command(text) => self.submit(text.into(), Vec::new()),
            _ => self.submit(text.into(), self.composer.images_of(text, &self.folder())?),
        }
        Ok(())
    }

    pub(super) fn submit(&mut self, text: String, images: Vec<Image>) {
        let is_shown = !self.is_busy();
        if is_shown {
            self.busy_since = Instant::now();
            self.transcript.user(&text);
        }
        if self.stop.is_cancelled() {
            self.stop = self.chat.terminated.child_token();
        }
        self.submitted += 1;
        let request =
            images.into_iter().fold(self.chat.request(&text, &self.stop), TurnRequest::image);
        let (number, is_command) = (self.submitted, self.chat.is_command(&text));
        self.submissions.push(Submission { number, text, is_command, is_taken: false, is_shown });
        let (tenant, channel) = (self.chat.tenant.clone(), Arc::new(self.sender.clone()));
        self.sender.spawn(async move {
            Message::Ended(number, tenant.run(request, channel).await.into())
        });
    }

    /// A turn takes messages in the order in which they were sent.
    pub(super) fn mark_taken(&mut self, count: usize) {
        let waiting = self.submissions.iter_mut().filter(|one| !one.is_taken && !one.is_command);
        for one in waiting.take(count) {
            one.is_taken = true;
            if !std::mem::replace(&mut one.is_shown, true) {
                self.transcript.user(&one.text);
            }
        }
    }

    pub(super) fn conclude(&mut self, number: u64, result: &TurnResult) {
        let Some(ended) = self.submissions.extract_if(.., |one| one.number == number).next() else {
            return;
        };
        let Submission { text, is_command, is_taken, is_shown, .. } = ended;
        let (is_news, command) = (self.chat.conclude(&text, result), Command::parse(&text));
        self.refresh_status();
        if !is_shown && result.outcome == Outcome::Interrupted {
            return self.give_back(&text);
        }
        if !is_shown {
            self.transcript.user(&text);
        }
        match result.turn_id {
            _ if !is_news => {}
            Some(_) => self.transcript.end_turn(result),
            // A message that had joined a turn has nothing to add to that turn's end.
            None if is_taken && !is_command && result.outcome == Outcome::Interrupted => {}
            None => {
                let is_patch = matches!(command, Ok(Some(Command::Diff { .. })));
                self.transcript.end_command(result, is_patch)
            }
        }
        if command == Ok(Some(Command::Help)) {
            self.transcript.notice(&format!("{}\n\n{}", OwnCommand::help(), keys::HELP), PLAIN);
        }
    }

    /// Shows where the session stands, and the end of its history.
    pub(super) async fn show_session(&mut self) {
        if let Err(error) = self.replay().await {
            self.transcript.error(&error);
        }
        // A selection that cannot run is only a warning, since `/model` or `/new` may fix it.
        match self.chat.tenant.status(&self.chat.options.request(""), &self.sender).await {
            Ok(status) => self.status = Some(status.into()),
            Err(error) => self.transcript.notice(&format!("warning: {error}"), WARNING),
        }
    }

    pub(super) fn refresh_status(&mut self) {
        if let Some(is_wanted_again) = &mut self.refresh {
            *is_wanted_again = true;
            return;
        }
        self.refresh = Some(false);
        let (tenant, request) = (self.chat.tenant.clone(), self.chat.options.request(""));
        let channel = self.sender.clone();
        self.sender.spawn(async move {
            Message::Status(tenant.status(&request, &channel).await.map(Box::new))
        });
    }

    pub(super) fn list_files(&self) {
        let folder = self.folder();
        let files = spawn_blocking(move || catalogs::files(&folder));
        self.sender.spawn(async { Message::Files(files.await.unwrap_or_default()) });
    }

    fn folder(&self) -> PathBuf {
        let workspace = self.status.as_ref().and_then(|status| status.workspace.as_deref());
        Path::new(workspace.unwrap_or(".")).into()
    }

    /// Puts a message that was not sent back in the editor.
    fn give_back(&mut self, text: &str) {
        let both = format!("{}\n{text}", self.composer.editor.text());
        self.composer.set_text(both.trim_start());
    }

    async fn replay(&mut self) -> Result<()> {
        let (sessions, id) = (self.chat.tenant.sessions(), &self.chat.session);
        if !sessions.exists(id).await? {
            return Ok(());
        }
        let skipped = sessions.last_entry_id(id).await?.saturating_sub(REPLAYED_ENTRIES as u64);
        let end = sessions.part(id, skipped, REPLAYED_ENTRIES, &mut Default::default()).await?;
        let mut heading = format!("Session {id}");
        if skipped > 0 {
            heading += &format!(", without its first {skipped} entries");
        }
        self.transcript.add([line(heading, DIM)]);
        self.transcript.replay(&end.messages);
        Ok(())
    }

    async fn resume(&mut self, id: Option<String>) -> Result<()> {
        match id {
            Some(id) => {
                self.chat.resume(&id).await?;
                self.show_session().await;
            }
            None => {
                let items = self.chat.recent_sessions().await?.into_iter().map(catalogs::session);
                self.picker =
                    Some(Picker::new("Sessions of this folder", Some("/resume"), items.collect()));
            }
        }
        Ok(())
    }

    fn offer_models(&self) {
        let tenant = self.chat.tenant.clone();
        let current = self.status.as_ref().map(|status| status.model.clone()).unwrap_or_default();
        let picker = move |offers: Vec<Offer>| {
            let items = offers.into_iter().map(catalogs::model).collect();
            Picker::new("Models", Some("/model"), items).select(&current).into()
        };
        self.sender.spawn(async move { Message::Picker(offered(&tenant).await.map(picker)) });
    }

    /// Returns false if the model has none.
    fn offer_levels(&mut self) -> bool {
        let status = self.status.as_ref().filter(|status| !status.thinking_levels.is_empty());
        self.picker = status.map(|status| {
            let items = thinking_choices(status).into_iter().map(|level| Item::new(level, ""));
            Picker::new("Thinking", Some("/think"), items.collect()).select(&status.thinking)
        });
        self.picker.is_some()
    }
}
