//! OpenAI's routes for media and embeddings, which many other servers speak too.

mod audio;
mod images;
mod videos;

use headstall_sdk::http::{FormFile, Request, Response};
use headstall_sdk::media::{File, Job, Next, Output, Task, checked, unsupported};
use headstall_sdk::{Error, Media, Result};
use serde_json::{Value, json};

struct OpenAi;

impl Media for OpenAi {
    fn start(Job { model, task, .. }: Job) -> Result<Next> {
        Ok(Next::Send(match task {
            Task::Image(wanted) => images::request(&model, &wanted)?,
            Task::Video(wanted) => videos::request(&model, &wanted),
            Task::Speech(utterance) => audio::speech(&model, &utterance)?,
            Task::Transcription(recording) => audio::transcription(&model, &recording),
            Task::Embedding(texts) => post(
                "embeddings",
                json!({ "model": model, "input": texts, "encoding_format": "float" }),
            )?,
            _ => return Err(unsupported()),
        }))
    }

    fn read(Job { model, task, .. }: Job, response: Response) -> Result<Next> {
        match task {
            Task::Image(_) => images::read(&checked(response)?.json()?),
            Task::Video(_) => videos::read(&checked(response)?.json()?),
            Task::Speech(_) => audio::read_speech(response),
            Task::Transcription(recording) => audio::read_transcript(&model, recording, response),
            Task::Embedding(_) => read_vectors(checked(response)?.json()?),
            _ => Err(unsupported()),
        }
    }
}

headstall_sdk::export!(OpenAi: Media);

fn read_vectors(mut body: Value) -> Result<Next> {
    let mut rows: Vec<Value> = serde_json::from_value(body["data"].take())?;
    rows.sort_by_key(|row| row["index"].as_u64());
    let vectors = rows.into_iter().map(|mut row| serde_json::from_value(row["embedding"].take()));
    let tokens = body["usage"]["prompt_tokens"].as_u64().unwrap_or(0);
    Ok(Next::counted(Output::Vectors(vectors.collect::<Result<_, _>>()?), tokens, 0))
}

/// The host puts the provider's base address, with its `/v1`, in place of this host.
fn url(route: &str) -> String {
    format!("https://api.openai.com/{route}")
}

/// Fields that are null are left out, since other servers refuse them.
fn post(route: &str, mut fields: Value) -> Result<Request> {
    fields.as_object_mut().into_iter().for_each(|all| all.retain(|_, field| !field.is_null()));
    Request::post(url(route), &fields)
}

/// Like `post`, as a form with `files` under the name `field`.
fn upload(route: &str, fields: &Value, field: &str, files: &[File]) -> Request {
    let fields = fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let fields = Vec::from_iter(fields.map(|(name, value)| (&**name, as_text(value))));
    // OpenAI tells a file's format by its name.
    let names = Vec::from_iter(files.iter().map(|File { media_type, .. }| {
        match media_type.rsplit(['/', '-']).next().unwrap_or_default() {
            "opus" => "file.ogg".into(),
            "mpeg" => "file.mp3".into(),
            ending => format!("file.{ending}"),
        }
    }));
    let files = files.iter().zip(&names);
    let files =
        files.map(|(File { media_type, data }, name)| FormFile { field, name, media_type, data });
    Request::form(url(route), &fields, &Vec::from_iter(files))
}

fn counted(output: Output, usage: &Value) -> Next {
    let tokens = |key: &str| usage[key].as_u64().unwrap_or(0);
    Next::counted(output, tokens("input_tokens"), tokens("output_tokens"))
}

fn bad_response(what: impl Into<String>) -> Error {
    Error::new("bad_response", what)
}
