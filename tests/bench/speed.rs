//! What one turn costs.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::gateway::{Client, Gateway};
use crate::model::{Model, exchange};
use crate::process::run_once;
use crate::site::{MOST_CALLS, Site};
use crate::{floor, median, peers, report};

const COLD_RUNS: usize = 15;
/// Headstall and the floor take turns, so that a busy moment falls on both.
const WARM_ROUNDS: usize = 5;
const MESSAGES_IN_A_TURN: usize = 4;

pub async fn cold(model: &Model) -> Result<()> {
    let (ours, theirs, (prompt, answer)) =
        (Site::of_headstall(model, Value::Null)?, Site::new()?, exchange(1));
    let mut commands = [ours.headstall(&["run", &prompt]), peers::pi(&theirs, model)?];
    commands[1].args(["-p", &prompt]);
    let (wall, peak) = cold_runs(&commands[0], &answer).await?;
    let (pi_wall, pi_peak) = cold_runs(&commands[1], &answer).await?;
    let measured = format!("{wall:.1} ms; pi {pi_wall:.0} ms ({:.0}×)", pi_wall / wall);
    report("Cold `run`, one call", measured, "35× faster than pi", 35.0 * wall <= pi_wall);
    report(
        "Its peak memory",
        format!("{peak:.0} MiB; pi {pi_peak:.0} MiB"),
        "a quarter of pi's",
        4.0 * peak <= pi_peak,
    );
    Ok(())
}

/// The median wall time in milliseconds, and the median peak of memory in MiB.
pub async fn cold_runs(command: &Command, answer: &str) -> Result<(f64, f64)> {
    let mut runs = Vec::new();
    for _ in 0..=COLD_RUNS {
        runs.push(run_once(command, answer).await?);
    }
    // The first fills the caches of compiled code.
    let (walls, peaks) = runs.into_iter().skip(1).unzip();
    Ok((median(walls), median(peaks)))
}

pub async fn warm(model: &Model) -> Result<()> {
    let gateway = Gateway::of_headstall(Site::of_headstall(model, Value::Null)?).await?;
    let client = gateway.add_tenant("alice").await?;
    client.sessions(20, 1).await?;
    let floor = floor::start(model).await?;
    let mut figures = Vec::new();
    for (calls, turns) in [(1, 100), (MOST_CALLS, 20)] {
        let mut rounds = Vec::new();
        for _ in 0..WARM_ROUNDS {
            rounds.push((
                second_turn(&gateway, &client, turns, calls).await?,
                second_turn(&floor, &floor.client, turns, calls).await?,
            ));
        }
        let (ours, least) = rounds.into_iter().unzip();
        figures.push((calls, median(ours), median(least), peers::warm_pi(model, calls, 15).await?));
    }
    let openclaw = peers::openclaw(model).await?;
    for (calls, ours, least, pi) in figures {
        let theirs = second_turn(&openclaw, &openclaw.client, 5, calls).await?;
        let factor = if calls == 1 { 1.75 } else { 1.5 };
        let case =
            format!("CPU of a warm turn, {calls} {}", if calls == 1 { "call" } else { "calls" });
        report(
            case,
            format!("{ours:.2} ms; pi {pi:.1} ms; OpenClaw {theirs:.0} ms"),
            "a sixth of pi's",
            6.0 * ours <= pi,
        );
        report(
            "Against the floor",
            format!("{:.2}× its {least:.2} ms", ours / least),
            &format!("within {factor}×"),
            ours <= factor * least,
        );
    }
    Ok(())
}

pub async fn system_calls(model: &Model) -> Result<()> {
    const TURNS: usize = 200;
    let gateway = Gateway::of_headstall(Site::of_headstall(model, Value::Null)?).await?;
    let client = gateway.add_tenant("alice").await?;
    let run = async |sessions: &[String]| {
        for session in sessions {
            client.turn(session, 1).await?;
        }
        anyhow::Ok(())
    };
    let (sessions, before) = (client.sessions(2 * TURNS, 1).await?, gateway.process.sleeps());
    run(&sessions[..TURNS]).await?;
    let sleeps = (gateway.process.sleeps() - before) / TURNS as u64;
    report("Thread sleeps in a warm turn, 1 call", sleeps, "25", sleeps <= 25);
    let calls = gateway.process.system_calls_during(run(&sessions[TURNS..])).await? / TURNS as u64;
    report("Its system calls", calls, "150", calls <= 150);
    Ok(())
}

pub async fn compacted(model: &Model) -> Result<()> {
    const MESSAGES: usize = 20_000;
    const ROUNDS: usize = 10;
    // So that a turn of either session has an old trajectory to erase.
    let mut site = json!({ "limits": { "trajectoryTurns": 5 } });
    site["agents"] =
        json!({ "defaults": { "model": "mock/m", "compaction": { "keepRecentTokens": 1 } } });
    let gateway = Gateway::of_headstall(Site::of_headstall(model, site)?).await?;
    let client = gateway.add_tenant("alice").await?;
    let compact = async |session: &str| {
        let result = client.say(session, "/compact").await?;
        ensure!(result["text"].to_string().contains("Compacted"), "/compact gave {result}");
        Ok(())
    };
    for (session, turns) in [("long", MESSAGES.div_ceil(2 * MOST_CALLS + 2)), ("short", 10)] {
        for _ in 0..turns {
            client.turn(session, MOST_CALLS).await?;
            compact(session).await?;
        }
    }
    let mut rounds = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (session, samples) in ["long", "short"].into_iter().zip(&mut rounds) {
            samples.push(gateway.measure(&client, &vec![session.into(); 10], 1).await?.0);
            compact(session).await?;
        }
    }
    let [long, short] = rounds.map(median);
    report(
        "CPU of a turn after 20,000 messages were compacted away",
        format!("{long:.2} ms; after 420, {short:.2} ms"),
        "the same, within a tenth",
        long <= 1.1 * short,
    );
    Ok(())
}

pub async fn second_turn(
    gateway: &Gateway,
    client: &Client,
    turns: usize,
    calls: usize,
) -> Result<f64> {
    Ok(gateway.measure(client, &client.sessions(turns, 1).await?, calls).await?.0)
}

pub async fn history(model: &Model) -> Result<()> {
    // So that a turn of either length has an old trajectory to erase.
    let more = json!({ "limits": { "trajectoryTurns": 20 } });
    let gateway = Gateway::of_headstall(Site::of_headstall(model, more)?).await?;
    let (client, mut figures) = (gateway.add_tenant("alice").await?, Vec::new());
    let histories = [
        client.sessions(5, 200 / MESSAGES_IN_A_TURN).await?,
        client.sessions(5, 2_000 / MESSAGES_IN_A_TURN).await?,
    ];
    for sessions in histories {
        // Enough turns to take in several of SQLite's checkpoints.
        let (turns, before) = ([&sessions[..]; 10].concat(), gateway.process.bytes_written());
        let (cpu, _) = gateway.measure(&client, &turns, 1).await?;
        figures.push((
            cpu,
            (gateway.process.bytes_written() - before) as f64 / turns.len() as f64 / 1024.0,
        ));
    }
    let ((short, short_bytes), (long, long_bytes)) = (figures[0], figures[1]);
    report(
        "CPU of a turn at 2,000 messages",
        format!("{long:.1} ms; at 200, {short:.1} ms"),
        "no worse than linear",
        long <= 10.0 * short,
    );
    report(
        "What it writes",
        format!("{long_bytes:.0} KiB; at 200, {short_bytes:.0} KiB"),
        "no more, within a tenth",
        long_bytes <= 1.1 * short_bytes,
    );
    Ok(())
}
