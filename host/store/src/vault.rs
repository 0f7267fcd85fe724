//! Encrypts (seals) secrets for the database, with ChaCha20-Poly1305.

use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use headstall_config::home::replace_file;
use headstall_types::ids::random_bytes;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use sha2::{Digest, Sha256};

/// The environment variable that replaces the key file. It has the same format.
pub const VARIABLE: &str = "HEADSTALL_SECRET_KEYS";
/// The length of what `openssl rand -hex 16` prints.
const MIN_KEY_LETTERS: usize = 32;

/// The keys are read at each use, so a rotation reaches every process at once. The first key
/// encrypts, and any key may decrypt. All methods block.
pub struct Vault {
    pub file: PathBuf,
}

impl Vault {
    pub fn is_from_outside() -> bool {
        std::env::var(VARIABLE).is_ok_and(|keys| !keys.trim().is_empty())
    }

    /// The result decrypts only with the same `label`, so it cannot be moved to another tenant or
    /// name.
    pub fn seal(&self, label: &str, secret: &str) -> anyhow::Result<Vec<u8>> {
        if self.keys()?.is_empty() {
            self.make_first_key()?;
        }
        let (nonce, mut body) = (random_bytes::<NONCE_LEN>(), secret.as_bytes().to_vec());
        let key = cipher(self.keys()?.first().context("there is no key")?)?;
        key.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::from(label),
            &mut body,
        )
        .map_err(|_| anyhow!("it is too long"))?;
        Ok([&nonce[..], &body].concat())
    }

    pub fn open(&self, label: &str, sealed: &[u8]) -> anyhow::Result<String> {
        let (nonce, body) = sealed.split_first_chunk().context("it is damaged")?;
        let opened = self.keys()?.iter().find_map(|key| {
            let (nonce, mut body) = (Nonce::assume_unique_for_key(*nonce), body.to_vec());
            String::from_utf8(
                cipher(key).ok()?.open_in_place(nonce, Aad::from(label), &mut body).ok()?.to_vec(),
            )
            .ok()
        });
        opened
            .with_context(|| format!("the key that sealed it is not in {VARIABLE} or the key file"))
    }

    /// Puts a new key first. The old ones stay, since backups may need them.
    pub fn add_key(&self) -> anyhow::Result<()> {
        let keys = Vec::from_iter([new_key()].into_iter().chain(self.keys()?));
        Ok(replace_file(&self.file, (keys.join("\n") + "\n").as_bytes(), 0o600)?)
    }

    fn make_first_key(&self) -> anyhow::Result<()> {
        let draft =
            tempfile::NamedTempFile::new_in(self.file.parent().context("it has no folder")?)?;
        std::fs::write(&draft, new_key() + "\n")?;
        draft.as_file().sync_all()?;
        // Another process may have been first.
        match draft.persist_noclobber(&self.file) {
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => {
                Err(failure.error.into())
            }
            _ => Ok(()),
        }
    }

    fn keys(&self) -> anyhow::Result<Vec<String>> {
        let text = match Self::is_from_outside() {
            true => std::env::var(VARIABLE)?,
            false => match std::fs::read(&self.file) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => String::new(),
                read => headstall_types::text::decode(&read.context("cannot read the key file")?)
                    .with_context(|| format!("cannot read {}", self.file.display()))?,
            },
        };
        let keys = Vec::from_iter(text.replace(',', " ").split_whitespace().map(String::from));
        ensure!(
            keys.iter().all(|key| key.len() >= MIN_KEY_LETTERS),
            "a key in {VARIABLE} or the key file is too short; make one with `openssl rand -hex 32`"
        );
        Ok(keys)
    }
}

fn new_key() -> String {
    hex::encode(random_bytes::<32>())
}

fn cipher(key: &str) -> anyhow::Result<LessSafeKey> {
    Ok(LessSafeKey::new(
        UnboundKey::new(&CHACHA20_POLY1305, &Sha256::digest(key))
            .map_err(|_| anyhow!("the key does not fit"))?,
    ))
}
