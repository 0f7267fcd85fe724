//! The harnesses that a host has, and what each declares about itself.

use headstall_sandbox::contract::imports::compatibility::{
    CompactionFact, Compatibility, ContextStage, Execution, NativeHooks, Owner,
};
use headstall_sandbox::plugins::Plugin;
use headstall_types::text;
use serde::Serialize;

/// Bounds on what a harness declares, far above what fits in a table.
const MAX_ITEMS: usize = 32;
const MAX_PHRASE_BYTES: usize = 200;

/// A harness.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Runtime {
    /// Its plugin's id.
    pub id: String,
    /// Its plugin's version.
    pub version: String,
    /// What its manifest says that it is.
    pub description: Option<String>,
    /// Globs of the models that it may claim.
    pub claims: Vec<String>,
    /// Absent if it is unavailable.
    pub contract: Option<Contract>,
    /// Why it is unavailable, and the fix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
}

/// What a runtime declares about itself. A harness may use values beyond those listed here.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Contract {
    /// Where the loop runs: `embedded`, `program`, `cli-backend` or `remote`.
    pub execution: String,
    /// Who owns the loop: `host`, `harness` or `backend`.
    pub loop_owner: String,
    /// Whose history the model sees: `host`, `harness` or `backend`.
    pub history_owner: String,
    /// The model is offered the host's tools.
    pub dynamic_tools: bool,
    /// Calls of those tools pass the hooks.
    pub dynamic_tool_hooks: bool,
    /// What hooks can do about its own tools: `no-native-tools`, `gate`, `observe` or `unseen`.
    pub native_tool_hooks: String,
    /// A context engine's stages that take effect: `ingest`, `assemble`, `after-turn`, `compact`.
    pub context_engine: Vec<String>,
    /// What its compaction reports hold: `trigger`, `outcome`, `summary`, `entries`, `tokens`.
    pub compaction: Vec<String>,
    /// What it leaves out on purpose.
    pub unsupported: Vec<String>,
}

impl Runtime {
    pub(crate) async fn of(harness: &Plugin) -> Self {
        let manifest = harness.manifest();
        let contract = match harness.switched_off() {
            Some(switch) => Err(format!("it is disabled; {}", switch.undoing(harness.id()))),
            None => harness.contract().await.map(Contract::new).map_err(|error| error.to_string()),
        };
        Self {
            id: manifest.id.clone(),
            version: manifest.version.to_string(),
            description: manifest.description.as_deref().map(phrase),
            claims: manifest.harness.iter().flat_map(|own| own.claims.clone()).collect(),
            unavailable: contract.as_ref().err().cloned(),
            contract: contract.ok(),
        }
    }
}

impl Contract {
    pub(crate) fn new(declared: Compatibility) -> Self {
        Self {
            execution: phrase(match &declared.execution {
                Execution::Embedded => "embedded",
                Execution::Program => "program",
                Execution::CliBackend => "cli-backend",
                Execution::Remote => "remote",
                Execution::Other(word) => word,
            }),
            loop_owner: owner(&declared.loop_owner),
            history_owner: owner(&declared.history_owner),
            dynamic_tools: declared.dynamic_tools,
            dynamic_tool_hooks: declared.dynamic_tool_hooks,
            native_tool_hooks: phrase(match &declared.native_tool_hooks {
                NativeHooks::NoNativeTools => "no-native-tools",
                NativeHooks::Gate => "gate",
                NativeHooks::Observe => "observe",
                NativeHooks::Unseen => "unseen",
                NativeHooks::Other(word) => word,
            }),
            context_engine: phrases(&declared.context_engine, |stage| match stage {
                ContextStage::Ingest => "ingest",
                ContextStage::Assemble => "assemble",
                ContextStage::AfterTurn => "after-turn",
                ContextStage::Compact => "compact",
                ContextStage::Other(word) => word,
            }),
            compaction: phrases(&declared.compaction, |fact| match fact {
                CompactionFact::Trigger => "trigger",
                CompactionFact::Outcome => "outcome",
                CompactionFact::Summary => "summary",
                CompactionFact::Entries => "entries",
                CompactionFact::Tokens => "tokens",
                CompactionFact::Other(word) => word,
            }),
            unsupported: phrases(&declared.unsupported, String::as_str),
        }
    }
}

fn owner(owner: &Owner) -> String {
    phrase(match owner {
        Owner::Host => "host",
        Owner::Harness => "harness",
        Owner::Backend => "backend",
        Owner::Other(word) => word,
    })
}

fn phrases<T>(items: &[T], word: impl Fn(&T) -> &str) -> Vec<String> {
    items.iter().take(MAX_ITEMS).map(word).map(phrase).collect()
}

fn phrase(text: &str) -> String {
    text::one_line(&text::clip(text, MAX_PHRASE_BYTES))
}
