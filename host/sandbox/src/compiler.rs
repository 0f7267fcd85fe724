//! Compiles an untrusted plugin in a child process, since wasmtime cannot bound that work.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::Stdio;

use headstall_types::limits::Limits;
use headstall_types::{Error, ErrorCode, Result, text};
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use wasmtime::Engine;

/// The compiler runs at a low priority, so that it does not slow down turns.
const NICENESS: i32 = 10;

/// Returns the machine code.
pub async fn compile(helper: &Path, component: &[u8], limits: &Limits) -> Result<Vec<u8>> {
    let (time, memory) = (limits.compile_timeout_ms, limits.compile_memory_mib);
    let exchange = async {
        let mut child = Command::new(helper)
            .args(["helper", "compile", &memory.bytes().to_string()])
            .arg((time.duration().as_secs() + 1).to_string())
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // A separate process group leaves Ctrl-C for the parent to handle.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            // If the child stops reading, its exit status says why.
            let _ = stdin.write_all(component).await;
        }
        child.wait_with_output().await
    };
    let output = tokio::time::timeout(time.duration(), exchange)
        .await
        .map_err(|_| Error::limit(format!("compiling it took over {time}"), "compileTimeoutMs"))?
        .map_err(|cause| Error::internal(format!("cannot run {}: {cause}", helper.display())))?;
    let said = text::clip_message(&String::from_utf8_lossy(&output.stderr));
    match output.status.code() {
        Some(0) => Ok(output.stdout),
        Some(1) => Err(Error::new(ErrorCode::PluginInvalid, said)),
        // Rust aborts or panics when it is refused memory.
        _ => Err(Error::limit(
            format!("the compiler died, most likely for want of more than {memory}"),
            "compileMemoryMib",
        )),
    }
}

/// The child's side: a component on stdin, and its machine code on stdout.
pub fn serve(memory_bytes: u64, seconds: u64) -> anyhow::Result<()> {
    let cores = std::thread::available_parallelism().map_or(1, |count| count.get() as u64);
    // The CPU limit matters only if the parent is killed, since the parent has its own timeout.
    for (resource, limit) in
        [(Resource::Data, memory_bytes), (Resource::Cpu, seconds * cores), (Resource::Core, 0)]
    {
        // This fails if the limit is already lower, which is fine.
        let _ = setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
    }
    let _ = rustix::process::nice(NICENESS);
    let mut component = Vec::new();
    io::stdin().read_to_end(&mut component)?;
    match Engine::new(&super::engine_config())?.precompile_component(&component) {
        Ok(code) => Ok(io::stdout().write_all(&code)?),
        Err(cause) => {
            eprint!("{cause:#}");
            std::process::exit(1)
        }
    }
}
