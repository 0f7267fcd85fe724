//! Signatures, in minisign's format. One covers a plugin's whole file, and so its manifest too.

use std::fs::File;
use std::io::{Cursor, ErrorKind};
use std::path::{Path, PathBuf};

use headstall_config::Config;
use headstall_types::{Result, text};
use minisign::{PublicKey, SignatureBox};

use super::invalid;

/// Four lines, of which the comments may have about 1 KiB and 8 KiB.
pub const MAX_BYTES: usize = 16 << 10;
pub const EXTENSION: &str = "minisig";

/// Who vouches for a file.
pub enum Signer {
    Nobody,
    /// A key that the config does not list, by its id.
    Stranger(String),
    /// One of `plugins.trustedKeys`.
    Trusted(String),
}

impl Signer {
    /// Fails if the signature is wrong, or if the config requires a trusted signature and there is
    /// none.
    pub fn of(component: &[u8], signature: Option<&str>, config: &Config) -> Result<Self> {
        let signer = signature.map_or(Ok(Self::Nobody), |text| verify(component, text, config))?;
        match &signer {
            Self::Trusted(_) => Ok(signer),
            _ if !config.sections.plugins.signed_only => Ok(signer),
            Self::Nobody => Err(invalid(format!(
                "it has no signature, and plugins.signedOnly is set; its author makes the \
                 .{EXTENSION} file with `headstall plugin sign`"
            ))),
            Self::Stranger(id) => Err(invalid(format!(
                "its signature is by the key {id}, which is not in plugins.trustedKeys, and \
                 plugins.signedOnly is set"
            ))),
        }
    }
}

fn verify(component: &[u8], signature: &str, config: &Config) -> Result<Signer> {
    let lines = Vec::from_iter(signature.trim().lines()).join("\n");
    let signature = SignatureBox::from_string(&lines)
        .map_err(|cause| invalid(format!("its signature is damaged ({cause}); get it again")))?;
    for (name, text) in &config.sections.plugins.trusted_keys {
        let key = PublicKey::from_base64(text.trim()).map_err(|_| {
            let message = "this is no public key; give the line that starts with `RW`";
            config.error_at(&["plugins", "trustedKeys", name], message)
        })?;
        if key.keynum() == signature.keynum() {
            let verdict =
                minisign::verify(&key, &signature, Cursor::new(component), true, false, false);
            return verdict.map(|()| Signer::Trusted(text.trim().into())).map_err(|_| {
                invalid(format!("its signature is wrong: this is not what `{name}` signed"))
            });
        }
    }
    // Format the key's id as minisign does.
    let id = Vec::from_iter(signature.keynum().iter().rev().copied());
    Ok(Signer::Stranger(hex::encode_upper(id)))
}

#[doc(hidden)]
pub fn file_for(plugin: &Path) -> PathBuf {
    plugin.with_added_extension(EXTENSION)
}

/// The signature beside a plugin's file, if there is one.
pub fn beside(plugin: &Path) -> Result<Option<String>> {
    match File::open(file_for(plugin)).and_then(|file| text::read_at_most(file, MAX_BYTES)) {
        Ok(bytes) => Ok(Some(text::decode_lossy(&bytes.unwrap_or_default()).into())),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(invalid(format!("cannot read its signature: {cause}"))),
    }
}
