//! Starts a plugin from a template. The templates, the SDK and the WIT are all in the binary.

use std::path::Path;
use std::{fs, io};

use headstall_sandbox::plugins::Manifest;
use headstall_types::{Error, Result, text};
use include_dir::{Dir, include_dir};
use serde_json::{Value, json};

// `embedded` holds links, which `cargo package` follows. A path out of the crate would not build there.
static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded/templates");
static SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded/sdk");
static JS_SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded/sdk-js");
static PYTHON_SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded/sdk-python");
static WIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded/wit");
const SDK_MANIFEST: &str = include_str!("../embedded/sdk.toml");

/// The subfolder of a plugin's folder that Headstall regenerates for each build.
pub const SUPPLIED: &str = ".headstall";
const NAME_IN_TEMPLATES: &str = "my-plugin";

/// What a new plugin is.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// A gate on tool calls.
    Hook,
    /// A tool for the model.
    Tool,
    /// A model loop.
    Harness,
    /// A context engine, in Rust.
    Context,
    /// A harness for a remote HTTP agent service, in Rust.
    Remote,
    /// A connector for a chat platform, in Rust.
    Connector,
    /// A provider of media, searches or embeddings, in Rust.
    Media,
    /// A harness on Vercel's `ai`, in TypeScript.
    Ai,
    /// A harness on pi-agent-core, in TypeScript.
    PiAgent,
}

impl Kind {
    /// The language of a plugin of this kind for which none is chosen.
    pub fn usual_language(self) -> Language {
        if matches!(self, Self::Ai | Self::PiAgent) { Language::Js } else { Language::Rust }
    }
}

/// What a plugin is written in.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Language {
    /// Built by cargo.
    Rust,
    /// Built by componentize-py.
    #[value(alias = "py")]
    Python,
    /// JavaScript or TypeScript, built by jco.
    #[value(aliases = ["javascript", "ts", "typescript"])]
    Js,
}

impl Language {
    /// The shared template files that this language uses, each with its name in the new plugin.
    fn shared_files(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Rust => &[("Cargo.toml.in", "Cargo.toml")],
            Self::Python => &[("pyproject.toml", "pyproject.toml")],
            Self::Js => &[("package.json", "package.json"), ("tsconfig.json", "tsconfig.json")],
        }
    }

    /// Writes the WIT, and any SDK, into a plugin's `folder`.
    pub(super) fn supply(self, folder: &Path) -> io::Result<()> {
        let supplied = folder.join(SUPPLIED);
        if self != Self::Rust {
            let sdk = if self == Self::Js { &JS_SDK } else { &PYTHON_SDK };
            copy(sdk, &supplied.join("sdk"), &|text| text.into())?;
            return copy(&WIT, &supplied.join("wit"), &|text| text.into());
        }
        write(&supplied.join("sdk/Cargo.toml"), SDK_MANIFEST)?;
        copy(&WIT, &supplied.join("sdk/wit"), &|text| text.into())?;
        copy(&SDK, &supplied.join("sdk/src"), &|text| text.into())
    }
}

/// Makes a plugin in `folder`, whose name becomes its id.
pub fn create(folder: &Path, kind: Kind, language: Language) -> Result<()> {
    let id = claim(folder)?;
    let role = if kind.usual_language() == Language::Js { Kind::Harness } else { kind };
    let parts =
        [format!("kinds/{role}"), format!("{language}/{kind}")].map(|path| TEMPLATES.get_dir(path));
    let [Some(manifest), Some(code)] = parts else {
        let only = if role == kind { "Rust" } else { "TypeScript" };
        return Err(Error::invalid_input(format!(
            "there is a `{kind}` template only in {only}; leave out --lang"
        )));
    };
    let named = |text: &str| text.replace(NAME_IN_TEMPLATES, &id);
    let write_all = || {
        copy(manifest, folder, &named)?;
        copy(code, folder, &named)?;
        let packages = TEMPLATES.get_file(format!("dependencies/{kind}.json"));
        let packages = packages.map(|file| serde_json::from_slice(file.contents())).transpose()?;
        write_shared(folder, language, &id, &packages.unwrap_or(json!({})))
    };
    write_all().map_err(|cause| {
        Error::invalid_input(format!("cannot write to {}: {cause}", folder.display()))
    })
}

/// The id of a new plugin in `folder`, if one can be made there.
pub fn claim(folder: &Path) -> Result<String> {
    let whole = std::path::absolute(folder).unwrap_or_default();
    let id = whole.file_name().unwrap_or_default().to_string_lossy();
    Manifest::check_id(&id).map_err(|rule| {
        let plain = text::plain_name(&id).to_lowercase();
        let plain =
            Some(plain.trim_matches(['-', '_'])).filter(|name| Manifest::check_id(name).is_ok());
        let other = plain.unwrap_or(NAME_IN_TEMPLATES);
        Error::invalid_input(format!("a plugin's name {rule}; for `{id}`, try `{other}`"))
    })?;
    if headstall_sandbox::plugins::Offer::bundled()?.iter().any(|bundled| bundled.id() == id) {
        return Err(Error::invalid_input(format!(
            "`{id}` is a bundled plugin; choose another name"
        )));
    }
    if fs::read_dir(folder).is_ok_and(|mut files| files.next().is_some()) {
        return Err(Error::invalid_input(format!(
            "{} has files already; choose another name",
            folder.display()
        )));
    }
    Ok(id.into())
}

/// Writes what every plugin in `language` has. `packages` are those that it needs from npm.
pub fn write_shared(
    folder: &Path,
    language: Language,
    id: &str,
    packages: &Value,
) -> io::Result<()> {
    for (source, name) in [("README.md", "README.md"), ("gitignore", ".gitignore")]
        .iter()
        .chain(language.shared_files())
    {
        let text =
            TEMPLATES.get_file(format!("shared/{source}")).and_then(|file| file.contents_utf8());
        let mut text = text.ok_or(io::ErrorKind::NotFound)?.replace(NAME_IN_TEMPLATES, id);
        if *name == "package.json" {
            let mut package: Value = serde_json::from_str(&text)?;
            package["dependencies"] = packages.clone();
            text = format!("{package:#}\n");
        }
        write(&folder.join(name), &text)?;
    }
    language.supply(folder)
}

fn copy(source: &Dir, folder: &Path, change: &dyn Fn(&str) -> String) -> io::Result<()> {
    let at = |path: &Path| folder.join(path.file_name().unwrap_or_default());
    source.dirs().try_for_each(|inner| copy(inner, &at(inner.path()), change))?;
    source.files().try_for_each(|file| {
        write(&at(file.path()), &change(file.contents_utf8().unwrap_or_default()))
    })
}

/// Writes the file only if its content differs, to avoid a needless rebuild.
pub fn write(file: &Path, text: &str) -> io::Result<()> {
    if fs::read(file).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    file.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(file, text)
}
