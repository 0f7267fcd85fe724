//! Ranks passages by their meaning. Their embeddings are kept in one file for each owner and workspace,
//! by a hash of the model and the text, so only what has changed is sent again.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use headstall_config::MediaTask;
use headstall_config::home::{create_private_dir, replace_file};
use headstall_sandbox::contract::exports::media::{Output, Task};
use headstall_types::message::BYTES_IN_A_TOKEN;
use headstall_types::text;
use sha2::{Digest, Sha256};

use super::best_first;
use super::notes::Notes;
use crate::media::{Made, wrong_output};
use crate::tools::{ToolContext, ToolError};

/// The most that Google takes in one request.
const BATCH: usize = 100;
/// One search embeds new notes for this long, and later ones do the rest.
const PATIENCE: Duration = Duration::from_secs(20);
const MOST_DIMENSIONS: usize = 8_192;
const MAX_FILE_BYTES: usize = 512 << 20;

type Key = [u8; 16];
/// One signed byte for each dimension, which is exact enough to rank by.
type Vectors = HashMap<Key, Vec<u8>>;

/// The indices of the passages that have an embedding, the nearest first.
pub async fn rank(
    query: &str,
    notes: &mut Notes,
    context: &ToolContext,
) -> Result<Vec<usize>, ToolError> {
    let (media, start) = (&context.media, Instant::now());
    let file = media.services.home.embeddings(&context.access.key.owner(), context.workspace());
    let models = media.candidates(MediaTask::Embedding).into_iter();
    let model = String::from_iter(
        models.map(|one| format!("{}/{:?} {:?}\n", one.provider, one.model, one.base_url)),
    );
    let wanted = embed(vec![query.into()], context).await?.remove(0);
    // The dimensions count too, since a server may have another model under the same name.
    let hasher = Sha256::new_with_prefix(format!("{model}{}\n", wanted.len()));
    let size = notes.passages.len() * (size_of::<Key>() + wanted.len());
    notes.memory.grow(2 * size)?;
    let texts = Vec::from_iter(notes.passages.iter().map(|passage| passage.text.clone()));
    let (path, dimensions) = (file.clone(), wanted.len());
    let loaded = context.file_job(true, move |_, _| {
        let key = |text: &String| {
            hasher.clone().chain_update(text).finalize().first_chunk().copied().unwrap_or_default()
        };
        Ok((Vec::from_iter(texts.iter().map(key)), load(&path, dimensions)))
    });
    let (keys, mut stored): (Vec<Key>, Vectors) = loaded.await?;

    let (before, mut known, mut missing) = (stored.len(), Vectors::new(), Vec::new());
    for (key, passage) in keys.iter().zip(&notes.passages) {
        match stored.remove(key) {
            Some(vector) => drop(known.insert(*key, vector)),
            None if !known.contains_key(key) => missing.push((*key, &passage.text)),
            None => {}
        }
    }
    let (mut left, mut cause) = (missing.len(), "the next search goes on with them".to_owned());
    for batch in missing.chunks(BATCH).take_while(|_| start.elapsed() < PATIENCE) {
        match embed(batch.iter().map(|(_, text)| (*text).clone()).collect(), context).await {
            Ok(made) => known.extend(
                batch
                    .iter()
                    .map(|(key, _)| *key)
                    .zip(made)
                    .filter(|(_, one)| one.len() == dimensions),
            ),
            Err(ToolError(why)) => {
                cause = why;
                break;
            }
        }
        left -= batch.len();
    }
    let has_changed = left < missing.len() || known.len() != before;
    notes.remarks.extend(
        (left > 0).then(|| format!("{left} passages were searched by keywords alone: {cause}")),
    );
    if has_changed {
        context.require_room(size.saturating_sub(before * dimensions)).await?;
    }
    let ranked = context.file_job(true, move |workspace, _| {
        if has_changed {
            save(&file, &known)?;
            let grown = known.len().saturating_sub(before) * dimensions;
            workspace.account.iter().for_each(|account| account.stored.add_files(grown as u64));
        }
        let scores = keys
            .iter()
            .enumerate()
            .filter_map(|(at, key)| Some((at, similarity(&wanted, known.get(key)?))));
        Ok(best_first(scores.collect()))
    });
    ranked.await
}

async fn embed(texts: Vec<String>, context: &ToolContext) -> Result<Vec<Vec<u8>>, ToolError> {
    let (count, tokens) =
        (texts.len(), texts.iter().map(String::len).sum::<usize>() / BYTES_IN_A_TOKEN);
    let masked = texts.into_iter().map(|mut text| {
        context.media.services.redactor.redact(&mut text);
        text
    });
    let task = Task::Embedding(masked.collect());
    let made = context.media.run(MediaTask::Embedding, tokens as f64 / 1e6, |_| task.clone()).await;
    let is_usable = |vector: &Vec<f32>| (1..=MOST_DIMENSIONS).contains(&vector.len());
    match context.told(made)? {
        Made::Other(Output::Vectors(all)) if all.len() == count && all.iter().all(is_usable) => {
            Ok(all.iter().map(|vector| quantized(vector)).collect())
        }
        _ => Err(wrong_output().into()),
    }
}

fn quantized(vector: &[f32]) -> Vec<u8> {
    let largest = vector.iter().fold(f32::MIN_POSITIVE, |largest, one| largest.max(one.abs()));
    vector.iter().map(|one| ((one / largest * 127.0).round() as i8).cast_unsigned()).collect()
}

/// The cosine, but for the length of `wanted`, which is the same for all.
fn similarity(wanted: &[u8], other: &[u8]) -> f32 {
    let dot = |one: &[u8]| {
        let products = one
            .iter()
            .zip(other)
            .map(|(a, b)| i32::from(a.cast_signed()) * i32::from(b.cast_signed()));
        products.sum::<i32>() as f32
    };
    dot(wanted) / dot(other).sqrt().max(1.0)
}

/// The file is a row of keys, each followed by its vector. One of another model matches no key.
fn load(path: &Path, dimensions: usize) -> Vectors {
    let bytes = File::open(path).and_then(|file| text::read_at_most(file, MAX_FILE_BYTES));
    let bytes = bytes.ok().flatten().unwrap_or_default();
    let records =
        bytes.chunks_exact(size_of::<Key>() + dimensions).filter_map(<[u8]>::split_first_chunk);
    records.map(|(key, vector)| (*key, vector.into())).collect()
}

fn save(path: &Path, vectors: &Vectors) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), create_private_dir)?;
    replace_file(
        path,
        &Vec::from_iter(vectors.iter().flat_map(|(key, vector)| [&key[..], vector])).concat(),
        0o600,
    )
}
