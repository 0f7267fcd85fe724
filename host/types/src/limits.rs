//! Every cap that the config's `limits` can change.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Error, Result};

macro_rules! limits {
    ($($(#[$reason:meta])* $name:ident: $kind:ident = $default:expr,)*) => {
        #[derive(Clone, Debug, Deserialize, JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        pub struct Limits {
            $($(#[$reason])* pub $name: $kind,)*
        }

        impl Default for Limits {
            fn default() -> Self {
                Self { $($name: $kind(const { std::num::NonZeroU32::new($default).unwrap() }),)* }
            }
        }
    };
}

limits! {
    /// A plugin's file. One written in Python takes about 20 MiB.
    plugin_file_mib: Mib = 64,
    /// The wall time of fetching it, to install it.
    download_timeout_ms: Millis = 600_000,
    /// The wall time of compiling a plugin. One written in Python takes some ten seconds.
    compile_timeout_ms: Millis = 300_000,
    /// The memory of the process that compiles it.
    compile_memory_mib: Mib = 4_096,
    /// Harnesses that run at once in one process. Hooks and tools get an eighth as many places
    /// more. Each takes about six memory maps, of which Linux allows 65,530.
    running_plugins: Count = 8_000,
    /// All the linear memories of one call together, with room for a long history.
    plugin_memory_mib: Mib = 256,
    /// The processor time of one call. pi uses milliseconds a turn.
    plugin_cpu_ms: Millis = 30_000,
    /// The call stack, at wasmtime's default.
    plugin_stack_kib: Kib = 512,
    /// All the tables of one call together. An interpreter needs some thousands.
    plugin_table_elements: Count = 100_000,
    /// Live resources and tasks. A loop holds a few for each call in flight.
    plugin_handles: Count = 10_000,
    /// What crosses to the host in one import or return value.
    plugin_transfer_mib: Mib = 32,
    /// What one call may log.
    plugin_log_kib: Kib = 256,
    /// The wall time of a hook or a claim, unless the hook's manifest sets its own.
    hook_timeout_ms: Millis = 15_000,
    /// What a plugin may keep for one session, and again for all of a tenant's.
    plugin_state_mib: Mib = 16,
    /// The wall time of one of a plugin's HTTP requests.
    plugin_http_ms: Millis = 60_000,
    /// The body of a response to a plugin.
    plugin_http_mib: Mib = 16,
    /// The streamed responses that a harness has open at once.
    plugin_http_streams: Count = 8,

    /// The wall time of a turn, without its waits for the user: long enough for unattended work.
    turn_timeout_ms: Millis = 4 * 60 * 60 * 1_000,
    /// How long a cancelled harness has to wind down.
    cancel_grace_ms: Millis = 2_000,
    /// How long a gateway that is told to stop lets its turns go on: within Kubernetes' 30 s.
    drain_ms: Millis = 25_000,
    /// How long an approval waits for its answer.
    approval_timeout_ms: Millis = 120_000,
    /// How long "allow always" holds: about one sitting.
    approval_memory_ms: Millis = 60 * 60 * 1_000,
    /// How long a question waits for its answer, as in OpenClaw.
    question_timeout_ms: Millis = 15 * 60 * 1_000,
    /// Ends a loop that would spend without end.
    turn_model_requests: Count = 1_000,
    /// Five for each model request.
    turn_tool_calls: Count = 5_000,
    /// A turn compacts a few times at most, and each time starts hooks.
    turn_compactions: Count = 100,
    /// What a harness may stream to the user in one turn.
    turn_events_mib: Mib = 64,
    /// What one turn may add to the history.
    turn_history_mib: Mib = 256,
    /// The files that one turn may deliver.
    turn_files_mib: Mib = 64,
    /// One turn's trajectory: some thousands of steps.
    turn_trajectory_kib: Kib = 2_048,
    /// The latest turns of a session whose trajectory is kept.
    trajectory_turns: Count = 200,
    /// A prompt and its images. A million tokens of text take about 4 MiB.
    prompt_mib: Mib = 16,

    /// Requests in flight in one turn.
    parallel_model_requests: Count = 8,
    /// A request's messages. Anthropic takes no more.
    model_request_mib: Mib = 32,
    /// A reply on the wire, where each token costs a few hundred bytes.
    model_reply_mib: Mib = 64,
    /// Making a connection.
    model_connect_ms: Millis = 10_000,
    /// Silence from a provider, which may think for minutes before it speaks.
    model_idle_ms: Millis = 300_000,

    /// Tools running at once in one turn.
    parallel_tool_calls: Count = 16,
    /// A call of a plugin's or an MCP server's tool.
    tool_timeout_ms: Millis = 120_000,
    /// Past this many tools from plugins and MCP servers, the model has to search for them.
    direct_tools: Count = 32,
    /// The tools of one plugin or MCP server. The largest servers have some hundreds.
    source_tools: Count = 2_000,
    /// How long a session's MCP server or program is kept between turns.
    program_idle_ms: Millis = 10 * 60 * 1_000,
    /// One line from a harness's program, with room for a prompt's images.
    program_line_mib: Mib = 24,
    /// A file that `read` or `edit` loads, or a line that `grep` does.
    file_mib: Mib = 64,
    /// Each profile file in the prompt: about 8,000 tokens.
    profile_file_kib: Kib = 32,
    /// Skills in the prompt's catalog.
    skills: Count = 200,
    /// A command that names no timeout: enough for a long build.
    exec_timeout_ms: Millis = 30 * 60 * 1_000,
    /// A command's memory, and its `/tmp`: enough for a linker.
    exec_memory_mib: Mib = 4_096,
    /// A command's processes and threads.
    exec_processes: Count = 1_024,
    /// What is saved of a command's output when the model is shown only its end.
    exec_output_mib: Mib = 16,
    /// A session's commands in the background: some servers and watchers.
    background_commands: Count = 16,
    /// How long one of them may run: a working day.
    background_timeout_ms: Millis = 8 * 60 * 60 * 1_000,

    /// The copies that are kept of one workspace for `/undo`. Its own files may take half.
    undo_mib: Mib = 1_024,
    /// A file that is copied for `/undo`: more than any source file.
    undo_file_mib: Mib = 16,
    /// The files and folders that are listed round each command: more than Linux's source has.
    undo_files: Count = 100_000,
    /// The latest turns of a session that can be taken back, among those that changed a file.
    undo_turns: Count = 50,
}

macro_rules! units {
    ($($name:ident $suffix:literal: $getter:ident -> $value:ty = $convert:expr;)*) => {$(
        #[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
        pub struct $name(pub std::num::NonZeroU32);

        impl $name {
            pub fn $getter(self) -> $value {
                $convert(self.0.get())
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(formatter, "{}{}", self.0, $suffix)
            }
        }
    )*};
}

units! {
    Count "": get -> usize = |count| count as usize;
    Kib " KiB": bytes -> usize = |kib| (kib as usize) << 10;
    Mib " MiB": bytes -> usize = |mib| (mib as usize) << 20;
    Millis " ms": duration -> Duration = |ms| Duration::from_millis(u64::from(ms));
}

/// The remaining amount of a limit.
#[derive(Debug)]
pub struct Budget {
    left: AtomicUsize,
    exceeded: Error,
}

impl Budget {
    /// `what` and `key` go into the error message, as in [`Error::limit`].
    pub fn new(total: usize, what: String, key: &str) -> Self {
        Self { left: total.into(), exceeded: Error::limit(what, key) }
    }

    pub fn spend(&self, amount: usize) -> Result<()> {
        let spend = |left: usize| left.checked_sub(amount);
        match self.left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, spend) {
            Ok(_) => Ok(()),
            Err(_) => Err(self.exceeded.clone()),
        }
    }
}
