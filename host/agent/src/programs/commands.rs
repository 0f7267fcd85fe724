//! Sends a program's commands to the egress proxy, while the program itself keeps to its bridge.

use std::io;
use std::path::Path;

use headstall_config::home::replace_file;
use headstall_jail::{Job, Loan};
use headstall_net::egress;

const JAILED_SCRIPT: &str = "/run/commands.sh";

/// Has each `bash -c` that the program starts set the proxy's variables. The script is kept in
/// `folder`, which no jail can write, because the program's hooks run it too.
pub fn use_egress_proxy(job: &mut Job, folder: &Path) -> io::Result<()> {
    let script = script();
    let file = folder.join("commands.sh");
    if std::fs::read(&file).ok().as_deref() != Some(script.as_bytes()) {
        replace_file(&file, script.as_bytes(), 0o644)?;
    }
    job.loans.push(Loan { file, at: JAILED_SCRIPT.into(), is_writable: false });
    job.environment.push(("BASH_ENV".into(), JAILED_SCRIPT.into()));
    // A first-level bash with a socket for its stdin reads `.bashrc` in place of the script. The
    // shell that starts the job takes one off this count.
    job.environment.push(("SHLVL".into(), "2".into()));
    Ok(())
}

/// It acts once, because the program may itself be a script, and a command may set the variables
/// for a shell of its own. Most programs let no host add to a result, so the shell itself prints
/// what the proxy has refused.
fn script() -> String {
    let exports = egress::variables().map(|(name, value)| format!("export {name}={value}\n"));
    let (exports, port, path) = (String::from_iter(exports), egress::PORT, egress::FAILURES_PATH);
    format!(
        r#"case $- in *c*) ;; *) return ;; esac
unset BASH_ENV
{exports}
__show_proxy_failures() {{
    local line
    printf 'GET {path} HTTP/1.0\r\n\r\n' >&0
    while read -r line && [[ $line != $'\r' ]]; do :; done
    while read -r line; do printf '%s\n' "$line"; done
}}
trap '{{ __show_proxy_failures <>/dev/tcp/127.0.0.1/{port} || :; }} >&2 2>/dev/null' EXIT
"#
    )
}
