//! Makes a plugin's folder for an extension of pi's, or for a plugin of OpenClaw's.

use std::fs;
use std::path::{Path, PathBuf};

use headstall_types::{Error, Result, text};
use serde_json::json;

use super::scaffold::{Language, claim, write_shared};
use super::toolchains::javascript;

/// pi and OpenClaw supply this to their extensions.
const TYPEBOX: (&str, &str) = ("typebox", "^1.3.27");
/// These say nothing of what an extension is.
const GENERIC_NAMES: [&str; 5] = ["dist", "index", "lib", "plugin", "src"];

/// Makes a plugin that imports `file`, and returns its folder. That is `folder`, or else one in the
/// current folder that is named after the file. What cannot be served is named on stderr.
pub async fn wrap(file: &Path, folder: Option<&Path>) -> Result<PathBuf> {
    let file = file.canonicalize().ok().filter(|file| file.is_file()).ok_or_else(|| {
        Error::invalid_input(format!(
            "{} is no file; name the extension's .ts or .js file",
            file.display()
        ))
    })?;
    let folder = folder.map_or_else(|| name_of(&file).into(), Path::to_owned);
    let id = claim(&folder)?;
    let make = async {
        write_shared(&folder, Language::Js, &id, &json!({ TYPEBOX.0: TYPEBOX.1 }))?;
        let folder = folder.canonicalize()?;
        javascript::install(&folder).await?;
        javascript::run_script(&folder, "wrap", json!({ "file": file, "id": id })).await
    };
    make.await.map(|()| folder.clone()).map_err(|cause: anyhow::Error| {
        // It was empty, and half a plugin must not be mistaken for one.
        let _ = fs::remove_dir_all(&folder);
        Error::invalid_input(format!("cannot wrap {}: {cause:#}", file.display()))
    })
}

fn name_of(file: &Path) -> String {
    let mut names = file.ancestors().filter_map(|path| path.file_stem()?.to_str());
    let name = names.find(|name| !GENERIC_NAMES.contains(name)).unwrap_or("extension");
    let name = text::plain_name(name).to_lowercase();
    // The extension's own folder may be right here.
    if Path::new(&name).exists() { format!("{name}-plugin") } else { name }
}
