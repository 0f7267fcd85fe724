//! Keeps compiled code on disk, so that a plugin is compiled once. Everything here blocks.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};

use headstall_config::home::create_private_dir;
use wasmtime::Engine;
use wasmtime::component::Component;

pub struct CodeCache {
    pub engine: Engine,
    folder: PathBuf,
}

impl CodeCache {
    pub fn new(engine: Engine, folder: PathBuf) -> Self {
        Self { engine, folder }
    }

    /// The same files, for an engine that compiles the same way.
    pub fn for_engine(&self, engine: Engine) -> Self {
        Self::new(engine, self.folder.clone())
    }

    #[expect(unsafe_code, reason = "loading native code is what the cache is for")]
    pub fn get(&self, digest: &str) -> Option<Component> {
        // SAFETY: only `save` writes to this folder. It is private to the user and hidden from
        // agents, and a file in it is replaced by renaming, never changed while it is mapped.
        unsafe { Component::deserialize_file(&self.engine, self.file_for(digest)) }.ok()
    }

    /// `code` must come from Headstall's own compiler.
    #[expect(unsafe_code, reason = "as above")]
    pub fn put(&self, digest: &str, code: &[u8]) -> wasmtime::Result<Component> {
        if let Err(cause) = self.save(code, &self.file_for(digest)) {
            tracing::warn!("cannot cache compiled code in {}: {cause:#}", self.folder.display());
        }
        // SAFETY: wasmtime made it, in this process or in the helper.
        self.get(digest).map_or_else(|| unsafe { Component::deserialize(&self.engine, code) }, Ok)
    }

    pub fn remove(&self, digest: &str) {
        let _ = std::fs::remove_file(self.file_for(digest));
    }

    fn file_for(&self, digest: &str) -> PathBuf {
        let mut engine = DefaultHasher::new();
        self.engine.precompile_compatibility_hash().hash(&mut engine);
        let digest = headstall_types::text::plain_name(digest);
        self.folder.join(format!("{digest}-{:016x}.cwasm", engine.finish()))
    }

    fn save(&self, code: &[u8], file: &Path) -> anyhow::Result<()> {
        create_private_dir(&self.folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(code)?;
        // Half-written code must not appear under the final name after a power cut.
        draft.as_file().sync_data()?;
        draft.persist(file)?;
        Ok(())
    }
}
