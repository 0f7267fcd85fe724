//! Checks a harness against each line of the contract that it declares.

mod context;
mod ownership;
mod tools;

use std::path::Path;
use std::sync::Arc;

use headstall_models::scripted::Step;
use headstall_sandbox::plugins::{
    Manifest, Offer, Outline, PROBE, Package, Plugin, built_file, pack,
};
use headstall_types::{Error, Result, TenantId};
use serde::Serialize;
use serde_json::{Map, Value};

use super::test_host::{Rule, Setup, TestHost, TurnRecord};
use crate::tools::Registered;
use crate::{Contract, Host, Outcome};

const ANSWER: &str = "The mark of the answer.";

/// One check of the contract, with its result.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// A line of the contract, such as `dynamic-tools`.
    pub line: String,
    /// What the plugin declares for that line.
    pub declared: String,
    /// Whether the declaration is true.
    pub verdict: Verdict,
    /// What was seen.
    pub evidence: String,
}

/// The result of a [`Check`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The declaration was seen to be true.
    Holds,
    /// The declaration was seen to be false.
    False,
    /// The check cannot observe it.
    Untried,
}

/// A verdict, and its evidence.
type Found = (Verdict, String);

fn verdict(holds: bool, evidence: impl ToString) -> Found {
    (if holds { Verdict::Holds } else { Verdict::False }, evidence.to_string())
}

fn untried(why: impl ToString) -> Found {
    (Verdict::Untried, why.to_string())
}

struct Suite<'a> {
    host: &'a Host,
    offer: &'a Offer,
    model: Option<String>,
    /// A host with the probe plugin as its context engine, and no gate.
    stage: TestHost,
    contract: Contract,
    checks: Vec<Check>,
}

impl Host {
    /// Checks a plugin in a scratch folder, on a scripted `model` or the first that it accepts.
    /// `plugin` is its file, the folder that it was built in, or the id of one that the host has.
    pub async fn check_plugin(&self, plugin: &str, model: Option<String>) -> Result<Vec<Check>> {
        let (resources, path) = (&self.resources, Path::new(plugin));
        let crate::services::Setup { config, offers, .. } =
            self.loader.setup(&TenantId::local(), None).await?;
        let known = offers.into_iter().find(|offer| offer.id() == plugin);
        let offer = match known.filter(|_| !path.is_file() && !path.join("plugin.toml").exists()) {
            Some(known) => known,
            None => Offer::unchecked(&built_file(path)?, &config)?,
        };
        Outline::of(&offer.package.component().await?)?.check_contract()?;
        Plugin::alone(&offer, &config, &resources.sandbox, &resources.http)?.try_out().await?;
        let exports = headstall_types::text::list(&offer.package.exports);
        let loads = Check::new("exports", exports, verdict(true, "it compiles, links and starts"));
        if offer.package.manifest.harness.is_none() {
            return Ok(vec![loads]);
        }
        let stage = test_host(self, &offer, model.clone(), "").await?;
        let mut runtimes =
            stage.tenant.runtimes().await?.into_iter().filter(|one| one.id == offer.id());
        let runtime = runtimes.next().ok_or_else(|| Error::internal("the harness is gone"))?;
        let contract = runtime.contract.ok_or_else(|| {
            headstall_sandbox::plugins::invalid(runtime.unavailable.unwrap_or_default())
        })?;
        let mut suite =
            Suite { host: self, offer: &offer, model, stage, contract, checks: vec![loads] };
        if suite.check_loop().await? {
            suite.check_history().await?;
            suite.check_dynamic_tools().await?;
            suite.check_native_tools().await?;
            suite.check_context().await?;
        }
        Ok(suite.checks)
    }
}

/// `gate` is a section for the probe's manifest.
async fn test_host(
    host: &Host,
    offer: &Offer,
    model: Option<String>,
    gate: &str,
) -> Result<TestHost> {
    // An id that no plugin under test is likely to have.
    let manifest =
        Package::read(PROBE)?.manifest.text.replacen("\"probe\"", "\"plugin-check-probe\"", 1);
    let settings =
        host.config().sections.plugins.entries.get(offer.id()).map(|entry| entry.config.clone());
    let secrets = offer
        .package
        .manifest
        .secrets
        .keys()
        .map(|name| (name.clone(), "a-scripted-secret".into()));
    let setup = Setup {
        entry: Map::from_iter([
            ("config".into(), settings.unwrap_or_default().into()),
            ("secrets".into(), Map::from_iter(secrets).into()),
        ]),
        other_plugins: vec![pack(PROBE, format!("{manifest}\n{gate}").as_bytes())?],
        tools: vec![Arc::new(Registered::new(tools::Echo).always_shown("the check"))],
        model,
        ..Setup::default()
    };
    TestHost::new(host, offer, setup).await
}

impl Check {
    fn new(line: &str, declared: impl ToString, (verdict, evidence): Found) -> Self {
        Self {
            line: line.into(),
            declared: declared.to_string(),
            verdict,
            evidence: headstall_types::text::one_line(&evidence),
        }
    }
}

impl Suite<'_> {
    fn manifest(&self) -> &Manifest {
        &self.offer.package.manifest
    }

    fn report(&mut self, line: &str, declared: impl ToString, found: Found) {
        self.checks.push(Check::new(line, declared, found));
    }

    /// A host whose probe blocks calls that contain "forbidden", of these `tools` or of all.
    async fn gated(&self, tools: Option<&str>) -> Result<TestHost> {
        let tools = tools.map(|tool| format!("tools = [\"{tool}\"]")).unwrap_or_default();
        test_host(
            self.host,
            self.offer,
            self.model.clone(),
            &format!("[hooks.before_tool_call]\n{tools}"),
        )
        .await
    }
}

/// A model that only answers.
fn answering() -> Rule {
    Box::new(|_| Some(Step::Say(ANSWER.into())))
}

/// A model that calls `tool` once, as soon as it is offered, and otherwise answers.
fn calling(tool: &str, arguments: Value) -> Rule {
    let (tool, mut arguments) = (tool.to_owned(), Some(arguments));
    Box::new(move |request| {
        let is_offered = headstall_models::scripted::offered_tools(request)
            .iter()
            .any(|offered| offered.is(&tool));
        let call =
            arguments.take_if(|_| is_offered).map(|arguments| Step::Call(tool.clone(), arguments));
        call.or(Some(Step::Say(ANSWER.into())))
    })
}

impl TurnRecord {
    fn model_read(&self, mark: &str) -> bool {
        self.model_requests
            .iter()
            .any(|request| super::expectation::request_text(request).contains(mark))
    }

    fn failure(&self) -> Option<&Error> {
        if let Outcome::Failed { error } = &self.result.outcome { Some(error) } else { None }
    }
}
