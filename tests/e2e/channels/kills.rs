//! Replicas that are killed at random while people keep writing.

use std::collections::HashSet;
use std::time::Duration;

use super::*;

const KILLS: usize = 101;
const PEOPLE: usize = 12;

/// Each message has a turn of its own.
#[test]
fn no_message_is_lost_or_runs_twice_and_no_reply_is_lost_unseen() {
    let (platform, database) = (Platform::start(Kind::Telegram), Postgres::new());
    let world =
        World::new().on(&database).with(json!({ "messages": { "queue": { "mode": "followup" } } }));
    let world = platform.bot_in(world, json!({ "allowFrom": ["*"] }));
    world
        .model
        .answers(|request| say(&format!("re: {}", last_prompt(request).lines().last().unwrap())));
    let (mut replicas, mut random) =
        (vec![world.serve(), world.serve()], fastrand::Rng::with_seed(24));
    let mut written = 0;
    for _ in 0..KILLS {
        // Each kill comes while messages flow, and so at any step of one.
        let asked = world.model.count();
        let write = |written: &mut usize| {
            platform.write(&(100 + *written % PEOPLE).to_string(), &format!("message-{written}."));
            *written += 1;
        };
        write(&mut written);
        wait_until(|| world.model.count() > asked);
        for _ in 0..3 {
            write(&mut written);
            std::thread::sleep(Duration::from_micros(random.u64(..40_000)));
        }
        drop(replicas.swap_remove(random.usize(..2)));
        replicas.push(world.serve());
    }

    let count = |statement: &str| database.run(statement)[0].parse::<usize>().unwrap();
    let open = ["updates WHERE stage <> 'done'", "submissions WHERE result IS NULL", "outbox"];
    let is_idle =
        || open.iter().all(|rows| count(&format!("SELECT count(*)::text FROM {rows}")) == 0);
    wait_until(|| platform.does("waiting", json!({})) == 0 && is_idle());
    let all = HashSet::<_>::from_iter((0..written).map(|number| format!("message-{number}.")));
    let stored = database.run(r#"SELECT substring(message FROM 'message-\d+\.') FROM entries WHERE message LIKE '{"role":"user"%'"#);
    assert_eq!((stored.len(), &HashSet::from_iter(stored)), (written, &all));
    let asked = Vec::from_iter(
        world
            .model
            .requests()
            .iter()
            .map(|one| last_prompt(one).lines().last().unwrap().to_owned()),
    );
    assert_eq!(HashSet::<_>::from_iter(&asked).len(), asked.len(), "a message has run twice");

    let texts = platform.texts();
    let answers = Vec::from_iter(texts.iter().filter(|text| text.starts_with("re: ")));
    assert_eq!(HashSet::<_>::from_iter(&answers).len(), answers.len(), "an answer has come twice");
    let recorded = count("SELECT count(*)::text FROM audit WHERE action = 'channel.undelivered'");
    let figures = format!(
        "{written} written, {} answered, {} told, {recorded} recorded",
        answers.len(),
        texts.len()
    );
    assert!(texts.len() <= written && written <= texts.len() + recorded, "{figures}");
    assert!(answers.len() < written && answers.len() > written / 2, "{figures}");
    println!("{figures}");
}
