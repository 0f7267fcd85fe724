//! The commands of a plugin's author.

use std::path::{Path, PathBuf};

use headstall::authoring::{self, Check, Kind, Language, Verdict};
use headstall::{Error, ErrorCode, Home, Result};

use crate::output::{note, print, print_json, print_table, waiting};
use crate::{FAILED, Setup};

const PASSWORD_VARIABLE: &str = "HEADSTALL_KEY_PASSWORD";

pub fn new(folder: &Path, kind: Kind, language: Language) -> Result<()> {
    authoring::create(folder, kind, language)?;
    let prepare = if language == Language::Js { "  npm install\n" } else { "" };
    // No turn uses these two until the config names them.
    let then = match kind {
        Kind::Connector | Kind::Media => "plugin install .",
        _ => "run --plugin . \"Hello\"",
    };
    note(format_args!(
        "Next:\n  cd {}\n{prepare}  headstall plugin test\n  headstall {then}",
        folder.display()
    ));
    print(folder.display())
}

pub async fn wrap(file: &Path, name: Option<&Path>) -> Result<()> {
    let folder = waiting("wrapping", authoring::wrap(file, name)).await?;
    let path = folder.display();
    note(format_args!(
        "Next:\n  headstall plugin build {path}\n  headstall chat --plugin {path}\n  headstall plugin install {path}"
    ));
    print(path)
}

pub async fn test(setup: &Setup, folder: &Path, only: Option<String>) -> Result<u8> {
    let plugin = authoring::build(folder).await?;
    let mut scenarios = authoring::scenarios_in(folder)?;
    let name = |file: &PathBuf| file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    scenarios.retain(|file| only.as_ref().is_none_or(|text| name(file).contains(text)));
    if scenarios.is_empty() {
        return Err(Error::new(
            ErrorCode::InvalidInput,
            "no scenario has such a name; leave out --only",
        ));
    }
    let (host, mut failed) = (setup.host().await?, 0);
    for scenario in &scenarios {
        let outcome = waiting(&name(scenario), host.test_plugin(&plugin, scenario)).await;
        match outcome.unwrap_or_else(|error| Some(error.to_string())) {
            None => print(format_args!("ok      {}", name(scenario)))?,
            Some(diff) => {
                failed += 1;
                print(format_args!("FAILED  {}", name(scenario)))?;
                diff.lines().try_for_each(|line| print(format_args!("  {line}")))?;
            }
        }
    }
    print(format_args!("{} passed, {failed} failed", scenarios.len() - failed))?;
    Ok(if failed == 0 { 0 } else { FAILED })
}

pub async fn check(setup: &Setup, plugin: &str, model: Option<String>, json: bool) -> Result<u8> {
    if Path::new(plugin).join("plugin.toml").exists() {
        authoring::build(Path::new(plugin)).await?;
    }
    let host = setup.host().await?;
    let checks = waiting("checking", host.check_plugin(plugin, model)).await?;
    if json {
        print_json(&checks)?;
    } else {
        print_table(checks.iter().map(|Check { line, declared, verdict, evidence, .. }| {
            [verdict.to_string(), format!("{line}: {declared}"), evidence.clone()]
        }))?;
    }
    Ok(if checks.iter().any(|check| check.verdict == Verdict::False) { FAILED } else { 0 })
}

pub fn sign(plugin: &Path, key: Option<PathBuf>) -> Result<()> {
    let key = match key {
        Some(key) => key,
        None => {
            let key = Home::from_env()?.signing_key();
            if authoring::ensure_key(&key)? {
                note(format_args!(
                    "made the key {}; keep a copy, and keep it secret",
                    key.display()
                ));
            }
            key
        }
    };
    let password = || {
        std::env::var(PASSWORD_VARIABLE)
            .or_else(|_| rpassword::prompt_password("The key's password: "))
            .map_err(|_| {
                std::io::Error::other(format!(
                    "it has a password, and there is no terminal; set {PASSWORD_VARIABLE}"
                ))
            })
    };
    let signed = authoring::sign(plugin, &key, password)?;
    note(format_args!(
        "wrote {}; operators put this key in plugins.trustedKeys:",
        signed.file.display()
    ));
    print(signed.public_key)
}
