//! `generateContent`, which makes images, music and speech, and transcribes.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use headstall_sdk::Result;
use headstall_sdk::media::{File, Generation, Next, Output, Source, Task, unsupported};
use hound::{SampleFormat, WavSpec, WavWriter};
use serde_json::{Value, json};

use crate::{decoded, items, refusal};

const IMAGE_SIZES: [&str; 3] = ["1K", "2K", "4K"];
const USUAL_SAMPLE_RATE: u32 = 24_000;

pub fn request(task: &Task) -> Result<Value> {
    let (text, files, config) = match task {
        Task::Image(Generation { prompt, images, size, aspect_ratio, .. }) => {
            let size = size.as_deref().filter(|size| IMAGE_SIZES.contains(size));
            let shape = json!({ "aspectRatio": aspect_ratio, "imageSize": size });
            let config = json!({ "responseModalities": ["TEXT", "IMAGE"], "imageConfig": shape });
            (prompt.clone(), &images[..], config)
        }
        Task::Music(wanted) => {
            (song(wanted), &wanted.images[..], json!({ "responseModalities": ["AUDIO", "TEXT"] }))
        }
        Task::Speech(utterance) => {
            let voice = json!({ "voiceName": utterance.voice.as_deref().unwrap_or("Kore") });
            let speech = json!({ "voiceConfig": { "prebuiltVoiceConfig": voice } });
            let manner = utterance.instructions.iter().map(|manner| format!("{manner}:\n"));
            let config = json!({ "responseModalities": ["AUDIO"], "speechConfig": speech });
            (String::from_iter(manner) + &utterance.text, &[][..], config)
        }
        Task::Transcription(recording) => {
            let order = "Transcribe this recording word for word, and write nothing else.";
            (order.into(), std::slice::from_ref(&recording.audio), Value::Null)
        }
        _ => return Err(unsupported()),
    };
    let parts =
        Vec::from_iter([json!({ "text": text })].into_iter().chain(files.iter().map(inline)));
    Ok(json!({ "contents": [{ "role": "user", "parts": parts }], "generationConfig": config }))
}

/// Lyria takes all of its settings in words.
fn song(Generation { prompt, seconds, lyrics, is_instrumental, .. }: &Generation) -> String {
    let lines = [
        Some(prompt.clone()),
        seconds.map(|seconds| format!("About {seconds} seconds long.")),
        is_instrumental.then(|| "Instrumental only, with no vocals.".into()),
        lyrics.as_ref().map(|lyrics| format!("Lyrics:\n{lyrics}")),
    ];
    Vec::from_iter(lines.into_iter().flatten()).join("\n\n")
}

fn inline(File { media_type, data }: &File) -> Value {
    let media_type = media_type.replace("/opus", "/ogg").replace("/x-", "/");
    json!({ "inlineData": { "mimeType": media_type, "data": BASE64_STANDARD.encode(data) } })
}

pub fn read(task: &Task, body: &Value) -> Result<Next> {
    let (candidate, usage) = (&body["candidates"][0], &body["usageMetadata"]);
    let parts = || items(&candidate["content"]["parts"]).filter(|part| part["thought"] != true);
    let text = String::from_iter(parts().filter_map(|part| part["text"].as_str()));
    let files = Vec::from_iter(parts().filter_map(|part| file(&part["inlineData"])));
    let output = match task {
        Task::Transcription(_) if candidate["finishReason"] == "STOP" => Output::Text(text),
        _ if !files.is_empty() => Output::Files(files),
        _ => {
            let said = json!(Some(text).filter(|text| !text.is_empty()));
            let blocked = &body["promptFeedback"]["blockReason"];
            return Err(refusal(&[blocked, &said, &candidate["finishReason"]]));
        }
    };
    let tokens = |key: &str| usage[key].as_u64().unwrap_or(0);
    let written = tokens("candidatesTokenCount").saturating_add(tokens("thoughtsTokenCount"));
    Ok(Next::counted(output, tokens("promptTokenCount"), written))
}

fn file(inline: &Value) -> Option<Source> {
    let (data, media_type) =
        (decoded(&inline["data"])?, inline["mimeType"].as_str()?.to_lowercase());
    if !media_type.starts_with("audio/l16") && !media_type.starts_with("audio/pcm") {
        return Some(Source::Data(data));
    }
    let rate =
        media_type.split(';').find_map(|part| part.trim().strip_prefix("rate=")?.parse().ok());
    as_wav(&data, rate.unwrap_or(USUAL_SAMPLE_RATE)).ok().map(Source::Data)
}

/// Speech comes as bare samples, which no player opens. They are little-endian, whatever `L16` says.
fn as_wav(samples: &[u8], sample_rate: u32) -> hound::Result<Vec<u8>> {
    let spec =
        WavSpec { channels: 1, bits_per_sample: 16, sample_rate, sample_format: SampleFormat::Int };
    let mut wav = Cursor::new(Vec::new());
    let mut writer = WavWriter::new(&mut wav, spec)?;
    samples
        .as_chunks()
        .0
        .iter()
        .try_for_each(|pair| writer.write_sample(i16::from_le_bytes(*pair)))?;
    writer.finalize().map(|()| wav.into_inner())
}
