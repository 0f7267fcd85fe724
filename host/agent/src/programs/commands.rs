//! Gives a program's commands the environment of `exec`, while the program itself keeps its own.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use headstall_config::home::replace_file;
use headstall_config::is_variable_name;
use headstall_jail::{BindMount, Job, activation};
use headstall_net::egress;

use super::child::Launch;
use super::helper::{BRIDGE_VARIABLE, PID_VARIABLE, TOKEN_VARIABLE};

/// Each `bash -c` that the program starts runs this first.
const JAILED_SCRIPT: &str = "/run/commands.sh";
/// Activates what the user has activated in the workspace.
const JAILED_ACTIVATION: &str = "/run/activate.sh";

/// The inputs that decide the environment of a program's commands.
pub struct Shell<'a> {
    pub launch: &'a Launch,
    /// The names of the operator's variables for the program, such as its key.
    pub granted: Vec<&'a str>,
    /// `tools.exec.env`.
    pub configured: &'a BTreeMap<String, String>,
}

impl Shell<'_> {
    /// The scripts are kept in `folder`, which no jail can write, because the program's hooks run
    /// them too.
    pub fn prepare(&self, job: &mut Job, folder: &Path) -> io::Result<()> {
        let scripts = [
            ("commands.sh", JAILED_SCRIPT, self.script(job.network.is_some())),
            ("activate.sh", JAILED_ACTIVATION, self.activation(job)),
        ];
        for (name, at, script) in scripts {
            let file = folder.join(name);
            if std::fs::read(&file).ok().as_deref() != Some(script.as_bytes()) {
                replace_file(&file, script.as_bytes(), 0o644)?;
            }
            job.bind_mounts.push(BindMount { file, at: at.into(), is_writable: false });
        }
        job.environment.push(("BASH_ENV".into(), JAILED_SCRIPT.into()));
        // A top-level bash whose stdin is a socket reads `.bashrc` instead of the script. The shell
        // that starts the job lowers this level by one.
        job.environment.push(("SHLVL".into(), "2".into()));
        Ok(())
    }

    /// The `BASH_ENV` script. It takes effect only once, because the program may itself be a
    /// script, and a command may set the variables for a shell of its own.
    fn script(&self, has_proxy: bool) -> String {
        let private = String::from_iter(self.private_names().map(|name| format!(" {name}")));
        let mut script = format!(
            "case $- in *c*) ;; *) return ;; esac\n\
             [[ $$ != \"${{{PID_VARIABLE}-}}\" ]] || return 0\n\
             unset BASH_ENV{private}\n"
        );
        // A program that also starts shells for its own use activates its commands by itself.
        if !self.launch.environment.iter().any(|(_, value)| value == JAILED_ACTIVATION) {
            script += &format!(". {JAILED_ACTIVATION}\n");
        }
        if has_proxy { script + &proxy_script() } else { script }
    }

    /// The variables to hide from commands. With them, a project's own tests could call the model
    /// at the user's cost, or `env` could show the model a key.
    fn private_names(&self) -> impl Iterator<Item = &str> {
        let leads_to_host =
            |value: &str| [TOKEN_VARIABLE, BRIDGE_VARIABLE].iter().any(|own| value.contains(own));
        let own = self.launch.environment.iter().filter(move |(_, value)| leads_to_host(value));
        let names = own.map(|(name, _)| &**name).chain(self.granted.iter().copied());
        names.filter(|name| is_variable_name(name))
    }

    fn activation(&self, job: &Job) -> String {
        let variables = activation::variables(job.workspace).into_iter();
        let exports = variables.filter(|(name, _)| !self.configured.contains_key(name));
        let exports = exports.map(|(name, value)| {
            // The program may have put tools of its own on the `PATH`.
            let rest = if name == "PATH" { ":\"$PATH\"" } else { "" };
            format!("export {name}='{}'{rest}\n", value.replace('\'', r"'\''"))
        });
        // Only the outermost shell activates, so a command can change the variables for a subshell.
        format!("unset BASH_ENV\n{}", String::from_iter(exports))
    }
}

/// For a program that sets its commands' variables itself.
pub fn command_variables() -> impl Iterator<Item = (String, String)> {
    egress::variables().chain([("BASH_ENV".into(), JAILED_ACTIVATION.into())])
}

/// Most programs do not let the host add to a result, so the shell itself prints what the proxy has
/// refused.
fn proxy_script() -> String {
    let exports = egress::variables().map(|(name, value)| format!("export {name}={value}\n"));
    let (exports, port, path) = (String::from_iter(exports), egress::PORT, egress::FAILURES_PATH);
    format!(
        r#"{exports}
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
