//! A process under measurement, and what `/proc` says of it and its descendants.

use std::collections::HashMap;
use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::millis;

/// `/proc` counts in hundredths of a second, whatever the kernel's own tick.
const TICK_NANOS: u64 = 10_000_000;

/// Killed with its group when dropped.
pub struct Process {
    child: Child,
    id: u32,
    lines: Lines<BufReader<ChildStdout>>,
}

/// Nanoseconds on a processor so far: of each thread, and of each process's dead children.
pub struct Clocks(HashMap<String, u64>);

impl Process {
    pub fn start(command: &mut Command) -> Result<Self> {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let lines = BufReader::new(child.stdout.take().context("no stdout")?).lines();
        Ok(Self { id: child.id().context("it has ended")?, child, lines })
    }

    pub async fn send(&mut self, line: impl ToString) -> Result<()> {
        Ok(self
            .child
            .stdin
            .as_mut()
            .context("no stdin")?
            .write_all((line.to_string() + "\n").as_bytes())
            .await?)
    }

    pub async fn line(&mut self) -> Result<String> {
        self.lines.next_line().await?.context("the process has ended")
    }

    /// Itself and its descendants.
    pub fn family(&self) -> Vec<u32> {
        let (mut family, mut next) = (vec![self.id], 0);
        while let Some(&id) = family.get(next) {
            let children = entries(&format!("{id}/task"))
                .into_iter()
                .map(|task| read(&format!("{id}/task/{task}/children")));
            family.extend(
                String::from_iter(children)
                    .split_whitespace()
                    .filter_map(|child| child.parse::<u32>().ok()),
            );
            next += 1;
        }
        family
    }

    pub fn clocks(&self) -> Clocks {
        let mut clocks = HashMap::new();
        for id in self.family() {
            for task in entries(&format!("{id}/task")) {
                let nanos = numbers(&read(&format!("{id}/task/{task}/schedstat"))).next();
                clocks.insert(task, nanos.unwrap_or_default());
            }
            let stat = read(&format!("{id}/stat"));
            let of_children =
                stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(13).take(2);
            clocks.insert(
                format!("children of {id}"),
                TICK_NANOS * of_children.flat_map(numbers).sum::<u64>(),
            );
        }
        Clocks(clocks)
    }

    /// In milliseconds.
    pub fn cpu_since(&self, Clocks(before): &Clocks) -> f64 {
        let spent = self
            .clocks()
            .0
            .into_iter()
            .map(|(key, now)| now.saturating_sub(*before.get(&key).unwrap_or(&0)));
        millis(Duration::from_nanos(spent.sum()))
    }

    /// How often its threads have gone to sleep so far.
    pub fn sleeps(&self) -> u64 {
        let of = |task| {
            let status = read(&format!("{}/task/{task}/status", self.id));
            numbers(status.split_once("\nvoluntary_ctxt_switches:")?.1).next()
        };
        entries(&format!("{}/task", self.id)).into_iter().filter_map(of).sum()
    }

    /// How many system calls its threads make during `work`, as `strace` counts them.
    pub async fn system_calls_during(&self, work: impl Future<Output = Result<()>>) -> Result<u64> {
        let mut strace = Command::new("strace");
        strace.args(["-f", "-c", "-U", "calls,name", "-p", &self.id.to_string()]);
        let mut strace = strace.stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
        let mut lines = BufReader::new(strace.stderr.take().context("no stderr")?).lines();
        let first = lines.next_line().await?.unwrap_or_default();
        ensure!(first.contains("attached"), "strace said: {first}");
        work.await?;
        let id = strace.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        kill_process(id.context("strace has ended")?, Signal::INT)?;
        while let Some(line) = lines.next_line().await? {
            if line.ends_with(" total") {
                return numbers(&line).next().context(line.clone());
            }
        }
        bail!("strace gave no total")
    }

    /// The resident memory of the whole family, in MiB.
    pub fn memory(&self) -> u64 {
        self.sum("status", "VmRSS:") >> 10
    }

    pub fn peak_memory(&self) -> u64 {
        self.sum("status", "VmHWM:") >> 10
    }

    pub fn bytes_written(&self) -> u64 {
        self.sum("io", "write_bytes:")
    }

    pub fn descriptors(&self) -> usize {
        entries(&format!("{}/fd", self.id)).len()
    }

    fn sum(&self, file: &str, key: &str) -> u64 {
        let of = |id| numbers(read(&format!("{id}/{file}")).split_once(key)?.1).next();
        self.family().into_iter().filter_map(of).sum()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(group) = i32::try_from(self.id).ok().and_then(Pid::from_raw) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// Runs `command` to its end, and returns its wall time in milliseconds and its peak memory in MiB.
pub async fn run_once(command: &Command, answer: &str) -> Result<(f64, f64)> {
    // A child's peak starts from its parent's, so a small parent must stand between.
    let (command, mut timed) = (command.as_std(), Command::new("/usr/bin/time"));
    timed
        .args(["--format", "%M"])
        .arg(command.get_program())
        .args(command.get_args())
        .stdin(Stdio::null());
    timed.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    timed.current_dir(command.get_current_dir().context("no folder")?);
    let start = Instant::now();
    let output = timed.output().await?;
    let (took, [said, complaints]) =
        (start.elapsed(), [output.stdout, output.stderr].map(String::from_utf8));
    let (said, complaints) = (said?, complaints?);
    ensure!(said.contains(answer), "{command:?} said: {said}{complaints}");
    Ok((millis(took), complaints.lines().last().unwrap_or_default().parse::<f64>()? / 1024.0))
}

fn read(path: &str) -> String {
    fs::read_to_string(format!("/proc/{path}")).unwrap_or_default()
}

fn entries(path: &str) -> Vec<String> {
    let entries = fs::read_dir(format!("/proc/{path}")).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into()).collect()
}

fn numbers(text: &str) -> impl Iterator<Item = u64> {
    text.split_whitespace().map_while(|word| word.parse().ok())
}
