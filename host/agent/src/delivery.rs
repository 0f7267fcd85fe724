//! What a turn hands to its user: its answer, its messages and its files.

use std::mem::take;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use headstall_config::VisibleReplies;
use headstall_config::home::create_private_dir;
use headstall_types::ids::{SessionKey, random_hex};
use headstall_types::limits::Budget;
use headstall_types::quota::Account;
use headstall_types::{Error, ErrorCode, Image, Result};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Event;
use crate::event_sink::{EventSink, MESSAGE_TOOL};
use crate::hooks::Hooks;
use crate::media::Media;

/// Below the limit that file systems have for a name.
const MAX_NAME_BYTES: usize = 200;
/// Charged for each file, so that empty files count against the limit too.
const FILE_OVERHEAD_BYTES: usize = 64 << 10;

/// A file that a turn has delivered. It is a copy, which lasts as long as the session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct File {
    /// Unique to it.
    pub id: String,
    /// What its sender called it.
    pub name: String,
    /// Going by its name.
    pub media_type: String,
    /// In bytes.
    pub size: u64,
    /// Where it is. This is empty for the gateway's tenants, who get it by its id.
    #[serde(default, skip_serializing_if = "is_unnamed")]
    pub path: PathBuf,
}

fn is_unnamed(path: &Path) -> bool {
    path.as_os_str().is_empty()
}

/// A file on its way to the user.
pub struct Attachment {
    name: String,
    data: Vec<u8>,
}

pub struct Delivery {
    hooks: Hooks,
    events: Arc<EventSink>,
    account: Option<Arc<Account>>,
    visible: VisibleReplies,
    folder: PathBuf,
    file_bytes: Budget,
    media: Arc<Media>,
    /// Whether answers are spoken too.
    speaks: bool,
    output: Mutex<Output>,
}

#[derive(Default)]
struct Output {
    /// The files that will be delivered with the answer.
    attached: Vec<Attachment>,
    messages: Vec<String>,
    files: Vec<File>,
    /// The model has called `tts`, so its answer is not spoken as well.
    has_spoken: bool,
}

impl Attachment {
    pub fn new(name: &str, data: Vec<u8>) -> Self {
        Self { name: Self::safe_name(name), data }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn data(&self) -> &[u8] {
        &self.data
    }

    pub fn safe_name(name: &str) -> String {
        let name = Path::new(name).file_name().unwrap_or("file".as_ref()).to_string_lossy();
        let end = &name[name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES))..];
        end.replace(char::is_control, "_")
    }

    pub fn of_image(image: &Image) -> Self {
        Self::new(&image.media_type.replace('/', "."), image.bytes())
    }

    /// This blocks.
    pub fn save_in(self, folder: &Path) -> std::io::Result<File> {
        let (Self { name, data }, id) = (self, random_hex());
        let path = folder.join(&id).join(&name);
        create_private_dir(&folder.join(&id))?;
        std::fs::write(&path, &data)?;
        File::at(id, path)
    }
}

impl File {
    /// Looks through the folder of each session in `folder`. This blocks.
    pub(crate) fn find(folder: &Path, id: String) -> Option<Self> {
        let mut sessions = std::fs::read_dir(folder)
            .ok()
            .filter(|_| headstall_types::text::is_plain_name(&id, 64))?
            .flatten();
        let file = sessions
            .find_map(|session| std::fs::read_dir(session.path().join(&id)).ok()?.next()?.ok())?;
        Self::at(id, file.path()).ok()
    }

    fn at(id: String, path: PathBuf) -> std::io::Result<Self> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into();
        let media_type = mime_guess::from_path(&path).first_or_octet_stream().to_string();
        Ok(Self { id, name, media_type, size: path.metadata()?.len(), path })
    }
}

impl Delivery {
    pub fn new(
        media: &Arc<Media>,
        key: &SessionKey,
        hooks: Hooks,
        events: Arc<EventSink>,
        visible: VisibleReplies,
        speaks: bool,
    ) -> Self {
        let (services, media) = (&media.services, media.clone());
        let limit = services.config.sections.limits.turn_files_mib;
        let file_bytes = Budget::new(
            limit.bytes(),
            format!("the turn's files are over {limit}"),
            "turnFilesMib",
        );
        let (account, folder) = (services.account(&key.tenant), services.home.files(key));
        Self {
            hooks,
            events,
            account,
            visible,
            folder,
            file_bytes,
            media,
            speaks,
            output: Mutex::default(),
        }
    }

    /// Delivers `file` with the answer, or with the next message if answers are not delivered.
    pub fn attach(&self, file: Attachment) -> Result<()> {
        self.charge(&file)?;
        self.output.lock().attached.push(file);
        Ok(())
    }

    pub fn charge(&self, file: &Attachment) -> Result<()> {
        self.file_bytes.spend(FILE_OVERHEAD_BYTES + file.data.len())
    }

    /// Delivers a message at once. The caller has already passed its files to `charge`.
    pub async fn send(&self, text: String, mut files: Vec<Attachment>) -> Result<()> {
        if self.visible == VisibleReplies::MessageTool {
            files.append(&mut self.output.lock().attached);
        }
        let (text, files) = self.pass(text, files).await?;
        if let Some(chat) = &self.events.chat {
            chat.say(&text, &files).await?;
        }
        self.output.lock().messages.push(text.clone());
        self.events.send(Event::Message { text, files });
        Ok(())
    }

    /// Delivers `text` as speech, with the answer. The hooks see its words, as they would a message's.
    pub async fn speak(&self, text: String) -> Result<()> {
        let text = self.pass_ahead(text, "speech".into()).await?;
        let files = self.media.speak(&text, self.events.chat.is_some()).await?;
        self.output.lock().has_spoken = true;
        files.into_iter().try_for_each(|file| self.attach(file))
    }

    /// Passes the hooks now with a message whose `file` has yet to be made. Returns its text.
    pub async fn pass_ahead(&self, mut text: String, file: String) -> Result<String> {
        self.events.trajectory.masker.mask(&mut text);
        self.hooks.message_sending(&mut text, vec![file]).await.map(|()| text)
    }

    /// Marks the turn as answered, without saying anything.
    pub fn stay_silent(&self) {
        self.output.lock().messages.push(String::new());
    }

    /// Whether the user gets something even if there is no answer.
    pub fn has_output(&self) -> bool {
        let output = self.output.lock();
        !(output.attached.is_empty() && output.messages.is_empty())
    }

    /// Delivers `answer` and what is attached, and returns the text of the turn's result.
    pub async fn finish(&self, answer: String) -> Result<String> {
        let attached = take(&mut self.output.lock().attached);
        if self.visible == VisibleReplies::MessageTool {
            let messages = take(&mut self.output.lock().messages);
            if !attached.is_empty() || messages.is_empty() && !answer.is_empty() {
                let lost = if attached.is_empty() { "the answer is" } else { "some files are" };
                self.events.warn(format_args!(
                    "{lost} not delivered, since the agent ended without calling `{MESSAGE_TOOL}`"
                ));
            }
            return Ok(messages.join("\n\n").trim().into());
        }
        if answer.is_empty() && attached.is_empty() {
            return Ok(answer);
        }
        match self.pass(answer, attached).await {
            Err(cancelled) if *cancelled.code() == ErrorCode::Blocked => {
                self.events.warn(format_args!("the answer is not delivered. {cancelled}"));
                Ok(String::new())
            }
            passed => Ok(passed?.0),
        }
    }

    pub fn files(&self) -> Vec<File> {
        self.output.lock().files.clone()
    }

    async fn pass(
        &self,
        mut text: String,
        mut files: Vec<Attachment>,
    ) -> Result<(String, Vec<File>)> {
        self.events.trajectory.masker.mask(&mut text);
        let names = files.iter().map(|file| file.name.clone()).collect();
        self.hooks.message_sending(&mut text, names).await?;
        if self.speaks && !text.is_empty() && !self.output.lock().has_spoken {
            match Box::pin(self.media.speak(&text, self.events.chat.is_some())).await {
                Ok(speech) => files.extend(speech),
                Err(error) => self.events.warn(format_args!("the answer is not spoken: {error}")),
            }
        }
        let saved = save_all(files, &self.folder, self.account.as_ref()).await?;
        self.output.lock().files.extend(saved.clone());
        Ok((text, saved))
    }
}

/// Saves a session's delivered files in its `folder`, within a tenant's quota.
pub async fn save_all(
    files: Vec<Attachment>,
    folder: &Path,
    account: Option<&Arc<Account>>,
) -> Result<Vec<File>> {
    if let Some(account) = account.filter(|_| !files.is_empty()) {
        account.stored.check(files.iter().map(|file| file.data.len()).sum())?;
    }
    let mut saved = Vec::new();
    for file in files {
        let own = folder.to_owned();
        let outcome = tokio::task::spawn_blocking(move || file.save_in(&own)).await?;
        let mut file = outcome.map_err(|cause| {
            let message = format!("cannot save a file in {}: {cause}", folder.display());
            Error::new(ErrorCode::StorageFailed, message)
        })?;
        if let Some(account) = account {
            account.stored.add_files(file.size);
            file.path.clear();
        }
        saved.push(file);
    }
    Ok(saved)
}
