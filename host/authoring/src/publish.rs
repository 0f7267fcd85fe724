//! Signing a built plugin, and pushing it to a registry.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use headstall_agent::OciRegistry;
use headstall_config::home::replace_file;
use headstall_sandbox::plugins::{Package, built_file, read_file, signature};
use headstall_types::limits::Limits;
use headstall_types::{Error, Result, text};
use minisign::{KeyPair, PublicKey, SecretKey, SecretKeyBox};

/// What [`sign`] has made.
#[derive(Debug)]
#[non_exhaustive]
pub struct Signed {
    /// The signature's file, beside the plugin's.
    pub file: PathBuf,
    /// What an operator puts in `plugins.trustedKeys`.
    pub public_key: String,
}

/// Signs a plugin's file, or the one built in a folder, with the minisign key in `key_file`.
/// `password` is called if the key has one.
pub fn sign(
    plugin: &Path,
    key_file: &Path,
    password: impl FnOnce() -> io::Result<String>,
) -> Result<Signed> {
    let (file, component, package) = read(plugin)?;
    let sign = || {
        let key = load_key(key_file, password)?;
        let comment =
            format!("{} {} {}", package.manifest.id, package.manifest.version, package.digest());
        let signature = minisign::sign(None, &key, &component[..], Some(&comment), None)?;
        let file = signature::file_for(&file);
        replace_file(&file, signature.into_string().as_bytes(), 0o644)?;
        anyhow::Ok(Signed { file, public_key: PublicKey::from_secret_key(&key)?.to_base64() })
    };
    sign().map_err(|cause| {
        Error::invalid_input(format!("cannot sign with {}: {cause}", key_file.display()))
    })
}

/// Creates a key with no password, unless `key_file` exists. Returns whether it created one.
pub fn ensure_key(key_file: &Path) -> Result<bool> {
    let make = || match key_file.symlink_metadata() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            let key = KeyPair::generate_unencrypted_keypair()?.sk.to_box(None)?.into_string();
            anyhow::Ok(replace_file(key_file, key.as_bytes(), 0o600).map(|()| true)?)
        }
        _ => Ok(false),
    };
    make().map_err(|cause| {
        Error::invalid_input(format!("cannot make {}: {cause}", key_file.display()))
    })
}

fn load_key(
    file: &Path,
    password: impl FnOnce() -> io::Result<String>,
) -> anyhow::Result<SecretKey> {
    let text = text::decode_lossy(&std::fs::read(file)?).into_owned();
    // minisign 0.11 writes no checksum for a key with no password, and `SecretKeyBox` requires one.
    let bytes = BASE64_STANDARD.decode(text.lines().nth(1).unwrap_or_default().trim());
    let key = SecretKey::from_bytes(&bytes.unwrap_or_default())
        .map_err(|_| anyhow::anyhow!("it is no secret key of minisign's; give the .key file"))?;
    if !key.is_encrypted() {
        return Ok(key);
    }
    Ok(SecretKeyBox::from_string(&text)?.into_secret_key(Some(password()?))?)
}

/// Pushes a plugin, with any signature beside it, to an OCI `reference`. If `reference` has no tag,
/// the plugin is tagged with its version and `latest`. Returns the references that now name it.
pub async fn publish(plugin: &Path, reference: &str) -> Result<Vec<String>> {
    let (file, component, package) = read(plugin)?;
    let (signature, registry) = (signature::beside(&file)?, OciRegistry::of(reference).await?);
    // There is no public key to verify with, so detect a stale signature by the comment that `sign`
    // writes.
    if signature
        .as_ref()
        .is_some_and(|text| text.contains(" sha256:") && !text.contains(package.digest()))
    {
        return Err(Error::invalid_input(format!(
            "{} is for an earlier build; run `headstall plugin sign` again, or remove it",
            signature::file_for(&file).display()
        )));
    }
    let pushed = registry.push(component, &package.manifest, signature).await;
    pushed.map_err(|error| error.map_message(|why| format!("cannot publish to {reference}: {why}")))
}

fn read(plugin: &Path) -> Result<(PathBuf, Vec<u8>, Package)> {
    let file = built_file(plugin)?;
    let read = || {
        let component = read_file(&file, Limits::default().plugin_file_mib)?;
        Ok((file.clone(), component.clone(), Package::read(component)?))
    };
    read().map_err(|error: Error| error.map_message(|why| format!("{}: {why}", file.display())))
}
