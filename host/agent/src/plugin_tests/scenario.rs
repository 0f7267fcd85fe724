//! Scenario files: scripted turns through the real host, with what should come of each.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};

use headstall_models::scripted::Step;
use headstall_sandbox::plugins::{Offer, built_file};
use headstall_types::{Error, Result, text};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::expectation::Expectation;
use super::steps;
use super::test_host::{Setup, TestHost};
use super::web::Exchange;
use crate::Host;

/// Far more than anyone writes by hand.
const MAX_BYTES: usize = 16 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Scenario {
    model: Option<String>,
    #[serde(default)]
    config: Map<String, Value>,
    #[serde(default)]
    secrets: BTreeMap<String, String>,
    /// The files that the workspace starts with.
    #[serde(default)]
    files: BTreeMap<PathBuf, String>,
    #[serde(default)]
    turn: Vec<Turn>,
    /// A connector has these in place of turns.
    #[serde(default)]
    step: Vec<steps::Step>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Turn {
    prompt: String,
    #[serde(default)]
    replies: Vec<Reply>,
    #[serde(default)]
    http: Vec<Exchange>,
    /// Whether the user approves the calls that a hook asks about.
    #[serde(default)]
    approve: bool,
    #[serde(default)]
    expect: Expectation,
}

#[derive(Clone, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a reply is { say = TEXT }, { call = TOOL, arguments = {…} } or { status = NUMBER }"
)]
enum Reply {
    Say {
        say: String,
    },
    Call {
        call: String,
        #[serde(default)]
        arguments: Map<String, Value>,
    },
    Fail {
        status: u16,
    },
}

/// The scenario files of the plugin in `folder`, in order.
pub fn scenarios_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let tests = folder.join("tests");
    let files = fs::read_dir(&tests).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_scenario = |file: &PathBuf| {
        file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
            && !file.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b".")
    };
    let mut files = Vec::from_iter(files.filter(is_scenario));
    files.sort();
    if files.is_empty() {
        return Err(Error::invalid_input(format!(
            "there is no .toml file in {}; write a scenario there",
            tests.display()
        )));
    }
    Ok(files)
}

impl Host {
    /// Runs the `scenario` file on a built `plugin`, in a scratch folder. Returns the differences
    /// from what it expects, if there are any.
    pub async fn test_plugin(&self, plugin: &Path, scenario: &Path) -> Result<Option<String>> {
        let named =
            |error: Error| error.map_message(|why| format!("{}: {why}", scenario.display()));
        let Scenario { model, mut config, secrets, files, turn: turns, step: steps } =
            Scenario::read(scenario).map_err(named)?;
        let offer = Offer::unchecked(&built_file(plugin)?, &self.config())?;
        if offer.package.manifest.connector.is_some() && !steps.is_empty() {
            config.extend(secrets.into_iter().map(|(name, secret)| (name, secret.into())));
            let responses = steps.iter().flat_map(|step| step.http.clone()).collect();
            let setup = Setup { bot: Some(config), responses, ..Setup::default() };
            let test_host = TestHost::new(self, &offer, setup).await.map_err(named)?;
            return steps::play(&test_host, offer.id(), steps).await.map_err(named);
        }
        if !steps.is_empty() {
            return Err(named(Error::invalid_input("only a connector has steps; write [[turn]]")));
        }
        let setup = Setup {
            entry: Map::from_iter([
                ("config".into(), config.into()),
                ("secrets".into(), json!(secrets)),
            ]),
            responses: turns.iter().flat_map(|turn| turn.http.clone()).collect(),
            model,
            ..Setup::default()
        };
        let test_host = TestHost::new(self, &offer, setup).await.map_err(named)?;
        for (path, content) in files {
            let file = test_host.workspace().join(path);
            let made = file.parent().map_or(Ok(()), std::fs::create_dir_all);
            made.and_then(|()| std::fs::write(file, content)).map_err(Error::internal)?;
        }
        for (Turn { prompt, replies, http, approve, expect }, number) in turns.into_iter().zip(1..)
        {
            test_host.web.traffic.lock().responses = http;
            let (scripted, mut steps) = (replies.len(), replies.into_iter().map(Step::from));
            let played = test_host
                .play("scenario", &prompt, Box::new(move |_| steps.next()), approve)
                .await?;
            let unused = test_host.web.traffic.lock().responses.pop();
            let unused = unused.map(|response| format!("nothing asked for {}\n", response.url));
            if let Some(diff) = expect.compare(&played, &test_host.workspace(), scripted).or(unused)
            {
                return Ok(Some(format!("turn {number}, {:?}:\n{diff}", text::clip(&prompt, 60))));
            }
        }
        Ok(None)
    }
}

impl Scenario {
    fn read(file: &Path) -> Result<Self> {
        let bytes = File::open(file).and_then(|file| text::read_at_most(file, MAX_BYTES));
        let bytes = bytes
            .map_err(Error::invalid_input)?
            .ok_or_else(|| Error::invalid_input("it is over 16 MiB"))?;
        let text = text::decode(&bytes).map_err(Error::invalid_input)?;
        // Git on Windows may have changed the line endings, and multi-line strings would keep them.
        let scenario: Self =
            toml::from_str(&text.replace("\r\n", "\n")).map_err(Error::invalid_input)?;
        let Self { turn: turns, step: steps, .. } = &scenario;
        if !turns.is_empty() && !steps.is_empty() {
            return Err(Error::invalid_input("it has both turns and steps; make it two files"));
        }
        if turns.iter().all(|turn| turn.expect.is_empty())
            && steps.iter().all(|step| step.expect.is_empty())
        {
            return Err(Error::invalid_input("it expects nothing; add [turn.expect] to a turn"));
        }
        let scripts =
            turns.iter().map(|turn| &turn.http).chain(steps.iter().map(|step| &step.http));
        let mut statuses = scripts.flatten().filter_map(|one| one.status);
        if let Some(status) = statuses.find(|status| !(200..600).contains(status)) {
            return Err(Error::invalid_input(format!("{status} is no status; use 200 to 599")));
        }
        let mut steps = scenario.files.keys().flat_map(|path| path.components());
        if !steps.all(|step| matches!(step, Component::Normal(_) | Component::CurDir)) {
            return Err(Error::invalid_input(
                "a path under [files] must stay inside the workspace",
            ));
        }
        Ok(scenario)
    }
}

impl From<Reply> for Step {
    fn from(reply: Reply) -> Self {
        match reply {
            Reply::Say { say } => Self::Say(say),
            Reply::Call { call, arguments } => Self::Call(call, arguments.into()),
            Reply::Fail { status } => Self::Fail(status),
        }
    }
}
