//! `/images/generations` and `/images/edits`.

use base64::prelude::{BASE64_STANDARD, Engine};
use headstall_sdk::Result;
use headstall_sdk::http::Request;
use headstall_sdk::media::{Generation, Next, Output, Source};
use serde_json::{Value, json};

use crate::{bad_response, counted, post, upload};

pub fn request(model: &str, wanted: &Generation) -> Result<Request> {
    let Generation { prompt, images, count, quality, .. } = wanted;
    // OpenAI's own models refuse this field, and other servers give an address without it.
    let format = (!model.contains("gpt-image")).then_some("b64_json");
    let size = size(wanted, ["1024x1536", "1024x1024", "1536x1024"]);
    let fields = json!({
        "model": model,
        "prompt": prompt,
        "n": count,
        "size": size,
        "quality": quality,
        "response_format": format,
    });
    match images.len() {
        0 => post("images/generations", fields),
        1 => Ok(upload("images/edits", &fields, "image", images)),
        _ => Ok(upload("images/edits", &fields, "image[]", images)),
    }
}

/// The size in pixels that is asked for. For a ratio, it is the upright, square or wide one of `usual`.
pub fn size<'a>(wanted: &'a Generation, usual: [&'a str; 3]) -> Option<&'a str> {
    wanted.size.as_deref().filter(|size| size.contains('x')).or_else(|| {
        let (width, height) = wanted.aspect_ratio.as_ref()?.split_once(':')?;
        let order = width.parse::<f32>().ok()?.partial_cmp(&height.parse().ok()?)?;
        Some(usual[(order as isize + 1) as usize])
    })
}

pub fn read(body: &Value) -> Result<Next> {
    let images = body["data"].as_array().into_iter().flatten().map(|image| {
        let data = image["b64_json"].as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
        data.map(Source::Data).ok_or_else(|| bad_response("it has not given the image in base64"))
    });
    Ok(counted(Output::Files(images.collect::<Result<_>>()?), &body["usage"]))
}
