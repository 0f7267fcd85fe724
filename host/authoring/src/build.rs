//! Builds the plugin in a folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use headstall_config::Config;
use headstall_config::home::replace_file;
use headstall_net::Clients;
use headstall_sandbox::Sandbox;
use headstall_sandbox::plugins::{
    Manifest, Offer, Origin, Outline, Package, Plugin, invalid, pack, signature,
};
use headstall_types::Result;

use super::toolchains;

/// Compiles the Rust, Python or JavaScript in `folder`, embeds its `plugin.toml`, and returns the
/// path of the plugin's file. The toolchain's messages go to stderr.
pub async fn build(folder: &Path) -> Result<PathBuf> {
    let manifest = Manifest::in_folder(folder)?;
    let built = try_build(folder, &manifest).await;
    built.map_err(|cause| invalid(format!("cannot build {}: {cause:#}", folder.display())))
}

async fn try_build(folder: &Path, manifest: &Manifest) -> anyhow::Result<PathBuf> {
    let folder = folder.canonicalize()?;
    let mut component =
        pack(&toolchains::compile(&folder, manifest).await?, manifest.text.as_bytes())?;
    Outline::of(&component)?.check_contract()?;
    let package = Package::read(component.clone())?;
    if package.exports("config-schema") {
        ensure!(
            manifest.config.is_none(),
            "its code derives the schema of its settings; remove [config] from plugin.toml"
        );
        let schema = toml::Value::String(derived_schema(package).await?);
        component = pack(&component, format!("config = {schema}\n{}", manifest.text).as_bytes())?;
    }
    let file = manifest.file_in(&folder);
    if !fs::read(&file).is_ok_and(|old| old == component) {
        fs::create_dir_all(file.parent().context("it has no folder")?)?;
        // Any existing signature is for the previous build.
        let _ = fs::remove_file(signature::file_for(&file));
        replace_file(&file, &component, 0o644)?;
    }
    // Its time tells whether the sources have changed since.
    fs::File::open(&file)?.set_modified(SystemTime::now())?;
    Ok(file)
}

async fn derived_schema(package: Package) -> anyhow::Result<String> {
    let (cache, config) = (tempfile::tempdir()?, Config::default());
    let sandbox = Arc::new(Sandbox::new(cache.path().into(), None, &config.sections.limits)?);
    let (offer, clients) =
        (Offer::new(package, Origin::Loaded), Clients::new(Duration::ZERO).into());
    Ok(Plugin::alone(&offer, &config, &sandbox, &clients)?.config_schema().await?)
}
