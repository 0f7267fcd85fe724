//! What `headstall helper` does, mostly inside a jail. It knows no program's protocol.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures_util::TryStreamExt;
use headstall_jail::{receive_handle, send_handle};
use headstall_net::Clients;
use headstall_sandbox::compiler;
use tokio::io::Interest;
use tokio::net::UnixStream;
use tokio_util::codec::{FramedRead, LinesCodec};

pub(crate) const TOKEN_VARIABLE: &str = "HEADSTALL_TOKEN";
pub(crate) const TOKEN_HEADER: &str = "x-headstall-token";
/// The user name for the bridge's tunnels. The token is the password.
pub(super) const PROXY_USER: &str = "headstall";
pub(crate) const BRIDGE_VARIABLE: &str = "HEADSTALL_BRIDGE";
/// Tells a program that is itself a shell apart from its commands.
pub(super) const PID_VARIABLE: &str = "HEADSTALL_PID";

/// Half of the bridge's connections, so that the model proxy can always be reached.
const LINES_AT_ONCE: usize = 32;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// Runs `headstall helper` with the arguments that follow `helper`. A program that forwards those
/// arguments here can be its own [helper](crate::HostBuilder::helper).
pub fn run(words: &[OsString]) -> anyhow::Result<()> {
    match words {
        [task, program, arguments @ ..] if task == "launch" => match launch(program, arguments)? {},
        [task] if task == "relay" => runtime()?.block_on(async {
            let answer = Relay::new().await?.pass(io::read_to_string(io::stdin())?).await?;
            Ok(io::stdout().write_all(answer.as_bytes())?)
        }),
        [task] if task == "relay-lines" => runtime()?.block_on(relay_lines()),
        [task, memory, seconds] if task == "compile" => {
            let number = |word: &OsString| word.to_string_lossy().parse();
            compiler::serve(number(memory)?, number(seconds)?)
        }
        _ => bail!("only Headstall itself has a use for this command"),
    }
}

/// Hands the host a listener on the jail's loopback, over stdin, and then execs the program. So no
/// process has to stay behind to copy bytes, and there is no socket file to guard.
fn launch(program: &OsString, arguments: &[OsString]) -> anyhow::Result<Infallible> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    send_handle(io::stdin(), &listener)?;

    let bridge = format!("http://{}", listener.local_addr()?);
    let token = std::env::var(TOKEN_VARIABLE)?;
    let filled = std::env::vars_os().filter_map(|(name, value)| {
        let value = value.to_str()?.replace(&format!("${{{BRIDGE_VARIABLE}}}"), &bridge);
        Some((name, value.replace(&format!("${{{TOKEN_VARIABLE}}}"), &token)))
    });
    let proxy = format!("http://{PROXY_USER}:{token}@{}", listener.local_addr()?);
    let pid = std::process::id().to_string();
    let variables = [(BRIDGE_VARIABLE, &*bridge), ("HTTPS_PROXY", &proxy), (PID_VARIABLE, &pid)];
    let cause = Command::new(program).args(arguments).envs(filled).envs(variables).exec();
    Err(cause).with_context(|| format!("cannot run {}", program.display()))
}

/// The host's end of [`launch`].
pub(super) async fn listener_from(stdin: &UnixStream) -> io::Result<TcpListener> {
    Ok(stdin.async_io(Interest::READABLE, || receive_handle(stdin)).await?.into())
}

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// A client that relays input to the harness. Only the harness's answers ever go to stdout.
struct Relay {
    client: reqwest::Client,
    url: url::Url,
    token: String,
}

impl Relay {
    async fn new() -> anyhow::Result<Self> {
        let url = format!("{}/relay", std::env::var(BRIDGE_VARIABLE)?).parse()?;
        let client = Clients::new(CONNECT_TIMEOUT).unguarded(&url)?;
        Ok(Self { client, url, token: std::env::var(TOKEN_VARIABLE)? })
    }

    async fn pass(&self, input: String) -> anyhow::Result<String> {
        let post = self.client.post(self.url.clone()).header(TOKEN_HEADER, &self.token);
        let response = post.body(input).send().await?;
        let (status, answer) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "Headstall refused the call: {answer}");
        Ok(answer)
    }
}

/// Relays each line of stdin. It runs across turns, so a refusal between turns must not end it.
async fn relay_lines() -> anyhow::Result<()> {
    let relay = &Relay::new().await?;
    let lines = FramedRead::new(tokio::io::stdin(), LinesCodec::new()).err_into();
    let pass = async |line| match relay.pass(line).await {
        Ok(answer) if answer.is_empty() => Ok(()),
        Ok(answer) => Ok(writeln!(io::stdout(), "{answer}")?),
        Err(refusal) => Ok(writeln!(io::stderr(), "{refusal}")?),
    };
    lines.try_for_each_concurrent(LINES_AT_ONCE, pass).await
}
