//! Keeps compiled code on disk, so that a plugin is compiled once.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::home::create_private_dir;

pub struct CodeCache {
    engine: Engine,
    folder: PathBuf,
}

impl CodeCache {
    pub fn new(engine: Engine, folder: PathBuf) -> Self {
        Self { engine, folder }
    }

    pub fn load(&self, wasm: &[u8]) -> wasmtime::Result<Component> {
        let file = self.file_for(wasm);
        #[expect(unsafe_code, reason = "loading native code is what the cache is for")]
        // SAFETY: only `save` writes to this folder. It is private to the user and hidden from
        // agents, and a file in it is replaced by renaming, never changed while it is mapped.
        if let Ok(component) = unsafe { Component::deserialize_file(&self.engine, &file) } {
            return Ok(component);
        }
        tracing::info!("compiling a plugin of {} KiB", wasm.len() >> 10);
        let component = Component::from_binary(&self.engine, wasm)?;
        if let Err(cause) = self.save(&component, &file) {
            tracing::warn!("cannot cache compiled code in {}: {cause:#}", self.folder.display());
        }
        Ok(component)
    }

    fn file_for(&self, wasm: &[u8]) -> PathBuf {
        let mut engine = DefaultHasher::new();
        self.engine.precompile_compatibility_hash().hash(&mut engine);
        let digest = hex::encode(Sha256::digest(wasm));
        self.folder.join(format!("{digest}-{:016x}.cwasm", engine.finish()))
    }

    fn save(&self, component: &Component, file: &Path) -> anyhow::Result<()> {
        create_private_dir(&self.folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(&component.serialize()?)?;
        // Half-written code must not appear under the final name after a power cut.
        draft.as_file().sync_data()?;
        draft.persist(file)?;
        Ok(())
    }
}
