//! Starts a plugin from a template. The templates, the SDK and the WIT are all in the binary.

use std::path::Path;
use std::{fs, io};

use headstall_sandbox::plugins::Manifest;
use headstall_types::{Error, Result, text};
use include_dir::{Dir, include_dir};

// `embedded` holds links, which `cargo package` follows. A path out of the crate would not build there.
static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded/templates");
static SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded/sdk");
static WIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded/wit");
const SDK_MANIFEST: &str = include_str!("../embedded/sdk.toml");

/// The subfolder of a plugin's folder that Headstall regenerates for each build.
pub const SUPPLIED: &str = ".headstall";
const NAME_IN_TEMPLATES: &str = "my-plugin";

/// What a new plugin is.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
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

    /// Writes the WIT, and for Rust the SDK, into a plugin's `folder`.
    pub(super) fn supply(self, folder: &Path) -> io::Result<()> {
        let supplied = folder.join(SUPPLIED);
        if self != Self::Rust {
            return copy(&WIT, &supplied.join("wit"), &|text| text.into());
        }
        write(&supplied.join("sdk/Cargo.toml"), SDK_MANIFEST)?;
        copy(&WIT, &supplied.join("sdk/wit"), &|text| text.into())?;
        copy(&SDK, &supplied.join("sdk/src"), &|text| text.into())
    }
}

/// Makes a plugin in `folder`, whose name becomes its id.
pub fn create(folder: &Path, kind: Kind, language: Language) -> Result<()> {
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
    let parts =
        [format!("kinds/{kind}"), format!("{language}/{kind}")].map(|path| TEMPLATES.get_dir(path));
    let [Some(manifest), Some(code)] = parts else {
        return Err(Error::invalid_input(format!(
            "there is a `{kind}` template only in Rust; leave out --lang"
        )));
    };
    if fs::read_dir(folder).is_ok_and(|mut files| files.next().is_some()) {
        return Err(Error::invalid_input(format!(
            "{} has files already; choose another name",
            folder.display()
        )));
    }
    let named = |text: &str| text.replace(NAME_IN_TEMPLATES, &id);
    let write_all = || {
        copy(manifest, folder, &named)?;
        copy(code, folder, &named)?;
        for (source, name) in [("README.md", "README.md"), ("gitignore", ".gitignore")]
            .iter()
            .chain(language.shared_files())
        {
            let text = TEMPLATES
                .get_file(format!("shared/{source}"))
                .and_then(|file| file.contents_utf8());
            write(&folder.join(name), &named(text.ok_or(io::ErrorKind::NotFound)?))?;
        }
        language.supply(folder)
    };
    write_all().map_err(|cause| {
        Error::invalid_input(format!("cannot write to {}: {cause}", folder.display()))
    })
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
