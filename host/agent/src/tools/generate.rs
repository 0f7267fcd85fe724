//! `image_generate`, `video_generate`, `music_generate` and `tts`. What they make goes to the user,
//! and the model is told only its name.

use headstall_config::MediaTask;
use headstall_sandbox::contract::exports::media::{File, Generation, Task};
use headstall_types::ids::random_hex;
use headstall_types::{Content, Image, Message, text};
use schemars::JsonSchema;
use serde::Deserialize;

use super::files::cannot;
use super::{Tool, ToolContext, ToolError};
use crate::delivery::Attachment;
use crate::media::{Recipient, Started, recognised};

const MOST_IMAGES: u32 = 4;
const MOST_INPUTS: usize = 5;
/// They pass through the provider together, perhaps in base64.
const MAX_INPUT_BYTES: usize = 20 << 20;
const USUAL_VIDEO_SECONDS: u32 = 8;
const LONGEST_SECONDS: u32 = 600;
/// Stands for the images of the user's latest message that has any.
const ATTACHED: &str = "attached";

pub struct ImageGenerate;
pub struct VideoGenerate;
pub struct MusicGenerate;
pub struct Tts;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageArguments {
    prompt: String,
    /// To edit: paths in the workspace, or `attached` for what the user last sent.
    #[serde(default)]
    images: Vec<String>,
    #[schemars(skip)]
    image: Option<String>,
    /// Such as `1024x1536`.
    size: Option<String>,
    /// Such as `16:9`.
    aspect_ratio: Option<String>,
    /// `low`, `medium` or `high`.
    quality: Option<String>,
    /// Up to 4.
    count: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VideoArguments {
    prompt: String,
    /// To start from: a path in the workspace, or `attached`.
    image: Option<String>,
    duration_seconds: Option<u32>,
    /// Such as `720p`.
    resolution: Option<String>,
    aspect_ratio: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MusicArguments {
    prompt: String,
    lyrics: Option<String>,
    #[serde(default)]
    instrumental: bool,
    duration_seconds: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
pub struct TtsArguments {
    text: String,
}

impl Tool for ImageGenerate {
    const NAME: &str = "image_generate";
    const DESCRIPTION: &str = "Make or edit an image, and deliver it to the user.";
    type Arguments = ImageArguments;

    async fn call(
        &self,
        given: ImageArguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        let ImageArguments { prompt, mut images, image, size, aspect_ratio, quality, count } =
            given;
        images.extend(image);
        let count = count.unwrap_or(1).clamp(1, MOST_IMAGES);
        let wanted = Generation {
            size,
            aspect_ratio,
            quality,
            count,
            ..generation(prompt, images, context).await?
        };
        generate(MediaTask::Image, count, Task::Image(wanted), context).await
    }
}

impl Tool for VideoGenerate {
    const NAME: &str = "video_generate";
    const DESCRIPTION: &str = "Make a short video, and deliver it to the user.";
    type Arguments = VideoArguments;

    async fn call(
        &self,
        given: VideoArguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        let VideoArguments { prompt, image, duration_seconds, resolution: size, aspect_ratio } =
            given;
        let seconds = duration_seconds.unwrap_or(USUAL_VIDEO_SECONDS).clamp(1, LONGEST_SECONDS);
        let usual = generation(prompt, Vec::from_iter(image), context).await?;
        let wanted = Generation { size, aspect_ratio, seconds: Some(seconds), ..usual };
        generate(MediaTask::Video, seconds, Task::Video(wanted), context).await
    }
}

impl Tool for MusicGenerate {
    const NAME: &str = "music_generate";
    const DESCRIPTION: &str = "Make a piece of music, and deliver it to the user.";
    type Arguments = MusicArguments;

    async fn call(
        &self,
        given: MusicArguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        let MusicArguments { prompt, lyrics, instrumental: is_instrumental, duration_seconds } =
            given;
        let seconds = duration_seconds.map(|seconds| seconds.min(LONGEST_SECONDS));
        let wanted = Generation {
            lyrics,
            is_instrumental,
            seconds,
            ..generation(prompt, Vec::new(), context).await?
        };
        generate(MediaTask::Music, 1, Task::Music(wanted), context).await
    }
}

impl Tool for Tts {
    const NAME: &str = "tts";
    const DESCRIPTION: &str = "Say a text aloud to the user, as a voice note.";
    type Arguments = TtsArguments;

    async fn call(
        &self,
        given: TtsArguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        context.told(context.delivery.speak(given.text).await)?;
        Ok(vec!["It goes to the user with your answer.".into()])
    }
}

async fn generation(
    prompt: String,
    inputs: Vec<String>,
    context: &ToolContext,
) -> Result<Generation, ToolError> {
    if prompt.trim().is_empty() || inputs.len() > MOST_INPUTS {
        return Err(ToolError::new(format!("Give a `prompt`, and at most {MOST_INPUTS} images.")));
    }
    let (mut images, mut room) = (Vec::new(), MAX_INPUT_BYTES);
    for name in inputs {
        for image in images_named(name, room, context).await? {
            room = room.saturating_sub(image.data.len());
            images.push(image);
        }
    }
    images.truncate(MOST_INPUTS);
    let (size, aspect_ratio, quality, seconds, lyrics) = Default::default();
    Ok(Generation {
        prompt,
        images,
        count: 1,
        size,
        aspect_ratio,
        quality,
        seconds,
        lyrics,
        is_instrumental: false,
    })
}

async fn images_named(
    name: String,
    limit: usize,
    context: &ToolContext,
) -> Result<Vec<File>, ToolError> {
    if name == ATTACHED {
        let sent = context.history.read(|entries| {
            let mut prompts = entries.iter().rev().map(|entry| &*entry.message);
            let latest =
                prompts.find(|one| matches!(one, Message::User { .. }) && one.has_images())?;
            Some(Vec::from_iter(
                latest.content().iter().filter_map(Content::image).map(Image::bytes),
            ))
        });
        let sent = sent.ok_or_else(|| ToolError::new("The user has attached no image."))?;
        return Ok(sent.into_iter().filter_map(recognised).collect());
    }
    let read = context.file_job(false, move |workspace, job| {
        let data = workspace.resolve_to_read(&name).and_then(|place| job.read(&place, limit));
        let data = data.map_err(cannot("read", &name, workspace))?;
        let image = Image::format_of(&data).ok().and_then(|_| recognised(data));
        image.ok_or_else(|| ToolError::new(format!("{name} is no PNG, JPEG, GIF or WebP image.")))
    });
    Ok(vec![read.await?])
}

async fn generate(
    kind: MediaTask,
    units: u32,
    task: Task,
    context: &ToolContext,
) -> Result<Vec<Content>, ToolError> {
    let (media, may_go_on) =
        (&context.media, context.caller.as_ref().is_some_and(|own| own.family.outlasts_its_turn()));
    if may_go_on {
        context.told(media.require_room_for_a_generation().await)?;
    }
    let made = match context.told(media.start(kind, units.into(), |_| task.clone()).await)? {
        Started::Polling(provider, poll) if may_go_on => {
            let text = context
                .delivery
                .pass_ahead(format!("Here is the {kind}."), kind.to_string())
                .await?;
            let to = Recipient { chat: context.origin.chat().cloned(), text };
            let id = context.told(media.leave_to_a_job(&provider, poll, to).await)?;
            let said = format!(
                "The {kind} is being made, as task {id}. The user gets it when it is ready. Do not wait, or ask for it again."
            );
            return Ok(vec![said.into()]);
        }
        started => started.wait().await,
    };
    let mut names = Vec::new();
    for file in context.told(made.and_then(|made| made.files()))? {
        names.push(match kind {
            MediaTask::Image => keep(&file, context).await,
            _ => file.name().into(),
        });
        context.delivery.attach(file)?;
    }
    Ok(vec![format!("This goes to the user with your answer: {}.", text::list(names)).into()])
}

/// Saves an image in the workspace too, where the agent can use or edit it. Returns what to call it.
async fn keep(image: &Attachment, context: &ToolContext) -> String {
    let (path, data) =
        (format!("generated/{}/{}", random_hex(), image.name()), image.data().to_vec());
    let saved = context.file_job(false, move |workspace, _| {
        workspace
            .resolve(&path)
            .and_then(|place| place.write(&data))
            .map_err(cannot("write", &path, workspace))?;
        Ok(path)
    });
    saved.await.unwrap_or_else(|ToolError(why)| format!("{} ({why})", image.name()))
}
