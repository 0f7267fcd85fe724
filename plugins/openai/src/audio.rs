//! `/audio/speech` and `/audio/transcriptions`.

use std::error::Error as StdError;
use std::io::Cursor;
use std::slice;

use headstall_sdk::http::{Request, Response};
use headstall_sdk::media::{File, Next, Output, Recording, Source, Utterance, checked};
use headstall_sdk::{Error, Result, code};
use hound::{SampleFormat, WavSpec, WavWriter};
use opus_decoder::OpusDecoder;
use serde_json::{Value, json};

use crate::{bad_response, counted, post, upload};

/// What Whisper's models take.
const SAMPLES_A_SECOND: u32 = 16_000;
/// As WAV, that is 27 MiB.
const LONGEST_MINUTES: u32 = 15;

pub fn speech(model: &str, utterance: &Utterance) -> Result<Request> {
    let Utterance { text, voice, instructions, format } = utterance;
    let fields = json!({
        "model": model,
        "input": text,
        "voice": voice.as_deref().unwrap_or("coral"),
        "instructions": instructions,
        "response_format": format,
    });
    post("audio/speech", fields)
}

pub fn read_speech(response: Response) -> Result<Next> {
    Ok(Next::done(Output::Files(vec![Source::Data(checked(response)?.body)])))
}

pub fn transcription(model: &str, Recording { audio, language }: &Recording) -> Request {
    let fields = json!({ "model": model, "language": language, "response_format": "json" });
    upload("audio/transcriptions", &fields, "file", slice::from_ref(audio))
}

/// whisper.cpp cannot read Opus, which all voice notes are, and says so with the status 200 or 400.
/// So such a recording is sent once more, as WAV.
pub fn read_transcript(model: &str, recording: Recording, response: Response) -> Result<Next> {
    let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    if let Some(text) = body["text"].as_str() {
        return Ok(counted(Output::Text(text.into()), &body["usage"]));
    }
    let is_first_try = response.extra.is_none();
    if is_first_try
        && matches!(response.status, 200 | 400)
        && recording.audio.media_type == "audio/opus"
    {
        let data = as_wav(&recording.audio.data).map_err(|cause| {
            Error::new(code::INVALID_INPUT, format!("the recording cannot be decoded: {cause}"))
        })?;
        let audio = File { media_type: "audio/wav".into(), data };
        let again = transcription(model, &Recording { audio, ..recording });
        return Ok(Next::Send(Request { extra: Some(json!("as WAV").to_string()), ..again }));
    }
    checked(response)?;
    Err(bad_response(body["error"].as_str().unwrap_or("its answer has no `text`")))
}

fn as_wav(ogg: &[u8]) -> Result<Vec<u8>, Box<dyn StdError>> {
    let (mut packets, mut wav) =
        (ogg::PacketReader::new(Cursor::new(ogg)), Cursor::new(Vec::new()));
    let (sample_rate, sample_format) = (SAMPLES_A_SECOND, SampleFormat::Int);
    let spec = WavSpec { channels: 1, bits_per_sample: 16, sample_rate, sample_format };
    let (mut writer, mut decoder) =
        (WavWriter::new(&mut wav, spec)?, OpusDecoder::new(sample_rate, 1)?);
    let mut frame = vec![0; decoder.max_frame_size_per_channel()];
    for _header_and_tags in 0..2 {
        packets.read_packet_expected()?;
    }
    while let Some(packet) = packets.read_packet()? {
        let length = decoder.decode(&packet.data, &mut frame, false)?;
        frame[..length].iter().try_for_each(|sample: &i16| writer.write_sample(*sample))?;
        if writer.len() > LONGEST_MINUTES * 60 * sample_rate {
            return Err(format!("it is over {LONGEST_MINUTES} minutes long").into());
        }
    }
    writer.finalize()?;
    Ok(wav.into_inner())
}
