//! Tenants' scheduled jobs, across kills, edits and replicas.

use super::webhooks::Receiver;
use super::*;
use crate::delegation::{family, last_of, spawn};

on_both! {
    a_missed_run_is_caught_up_once_and_no_edit_or_list_skips_it,
    a_run_that_a_kill_cuts_off_starts_again_unless_it_has_called_a_tool,
    a_run_that_is_killed_while_its_child_works_has_its_cost_and_takes_no_further_turn,
    failures_back_off_alert_and_at_last_disable_the_job,
}

#[track_caller]
fn add(client: &Client, schedule: Value, delivery: Value) -> String {
    let job = json!({ "schedule": schedule, "payload": { "message": "Check the hay." }, "delivery": delivery });
    format!("/v1/cron/{}", id_of(&client.send("POST /v1/cron", job).ok()))
}

fn to_a_new_session(client: &Client) -> Value {
    client.send("POST /v1/sessions", json!({ "id": "s" })).ok();
    json!({ "to": "s" })
}

fn hourly() -> Value {
    json!({ "kind": "every", "everyMs": 3_600_000 })
}

#[track_caller]
fn runs(client: &Client, job: &str, count: usize) -> Vec<Value> {
    let all = || client.get(&format!("{job}/runs")).as_array().unwrap().clone();
    wait_until(|| all().len() >= count);
    all()
}

/// As if the one job had been due since long ago.
fn make_overdue(world: &World) {
    let mut stored: Value = world.sql("SELECT job FROM cron_jobs")[0].parse().unwrap();
    stored["job"]["nextRun"] = json!("2020-01-01T00:00:00Z");
    world.sql(&format!("UPDATE cron_jobs SET job = '{stored}'"));
    world.sql("UPDATE jobs SET due = 0 WHERE kind = 'cron'");
}

fn a_missed_run_is_caught_up_once_and_no_edit_or_list_skips_it(world: World) {
    world.model.answers(|_| say("It is dry."));
    let (gateway, [acme]) = serve(&world, ["acme"]);
    let job = add(&acme, hourly(), to_a_new_session(&acme));
    drop(gateway);
    make_overdue(&world);
    let id = job.rsplit('/').next().unwrap();
    for command in [
        &["list"][..],
        &["edit", id, "--name", "Hay"],
        &["edit", id, "--every", "2h"],
        &["enable", id],
    ] {
        world.headstall(&[&["--tenant", "acme", "cron"], command].concat()).succeeded();
    }
    let replicas = [world.serve(), world.serve()];
    let acme = replicas[1].client(&acme.token);
    assert_eq!(runs(&acme, &job, 1)[0]["text"], "It is dry.");
    wait_until(|| acme.call("GET /v1/sessions/s").text.contains("It is dry."));
    assert!(
        acme.get(&job)["nextRun"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap()
            > jiff::Timestamp::now()
    );
    assert_eq!((world.model.count(), acme.said_by("assistant").len()), (1, 1));
    assert_eq!(acme.said_by("user"), [r#"[Scheduled job] "Hay""#]);
    assert_has(&world.model.sent(), &["was due at 2020-01-01"]);

    drop(replicas);
    make_overdue(&world);
    let world = world.with(json!({ "cron": { "skipMissedJobs": true } }));
    let gateway = world.serve();
    wait_until(|| !gateway.client(&acme.token).get(&job)["nextRun"].to_string().contains("2020"));
    assert_eq!(world.model.count(), 1);
}

fn a_run_that_a_kill_cuts_off_starts_again_unless_it_has_called_a_tool(world: World) {
    let token = world.add_tenant("acme");
    let delivery = to_a_new_session(&world.serve().client(&token));
    let kill_during = |replies: Vec<Reply>| {
        let (gateway, before) = (world.serve(), world.model.count() + replies.len());
        world.model.will(replies);
        let job = add(&gateway.client(&token), json!({ "at": "0s" }), delivery.clone());
        wait_until(|| world.model.count() == before);
        job
    };
    let reminder = kill_during(vec![stalled()]);
    world.model.will([say("Feed them.")]);
    let gateway = world.serve();
    assert_eq!(column(&runs(&gateway.client(&token), &reminder, 1), "status"), json!(["ok"]));
    assert_eq!(gateway.client(&token).call(&format!("GET {reminder}")).status, 404);
    drop(gateway);

    let order = kill_during(vec![writing(), stalled()]);
    let gateway = world.serve();
    let acme = gateway.client(&token);
    assert_eq!(column(&runs(&acme, &order, 1), "status"), json!(["interrupted"]));
    wait_until(|| acme.call("GET /v1/sessions/s").text.contains("is now disabled"));
    assert_eq!(acme.said_by("assistant")[0], "Feed them.");
    assert_eq!((acme.said_by("assistant").len(), world.model.count()), (2, 4));
}

fn a_run_that_is_killed_while_its_child_works_has_its_cost_and_takes_no_further_turn(world: World) {
    let world = priced(world);
    let (gateway, [acme]) = serve(&world, ["acme"]);
    family(&world, spawn("note it"), |request| match last_of(request) {
        task if task.contains("note it") => writing(),
        _ => stalled(),
    });
    let job = add(&acme, hourly(), Value::Null);
    acme.send(&format!("PATCH {job}"), json!({ "payload": { "message": "go" } })).ok();
    acme.call(&format!("POST {job}/run")).ok();
    let session = format!("/v1/sessions/cron-{}", job.rsplit('/').next().unwrap());
    wait_until(|| world.model.count() == 4 && world.sql("SELECT session FROM leases").len() == 1);
    wait_until(|| acme.get(&format!("{session}/children"))[0]["usage"]["cost"] == 1.07);
    drop(gateway);

    let gateway = world.serve();
    let run = runs(&gateway.client(&acme.token), &job, 1).remove(0);
    assert_eq!((&run["status"], &run["usage"]["cost"]), (&json!("interrupted"), &json!(3.21)));
    wait_until(|| {
        world.sql("SELECT session FROM inbox UNION SELECT session FROM leases").is_empty()
    });
    assert_eq!(world.model.count(), 4);
}

fn failures_back_off_alert_and_at_last_disable_the_job(world: World) {
    let (world, receiver) = Receiver::start(world);
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    receiver.subscribe(&acme, json!(["cron.failed"]));
    let job = add(&acme, json!({ "everyMs": 120_000 }), to_a_new_session(&acme));
    for count in 1..=10 {
        acme.call(&format!("POST {job}/run")).ok();
        assert_eq!(runs(&acme, &job, count)[0]["status"], "error");
        if count == 5 {
            let next: jiff::Timestamp =
                acme.get(&job)["nextRun"].as_str().unwrap().parse().unwrap();
            assert!(next.duration_since(jiff::Timestamp::now()).as_mins() >= 55);
        }
    }
    assert_eq!(
        (&acme.get(&job)["enabled"], &acme.get(&job)["failures"]),
        (&json!(false), &json!(10))
    );
    assert_eq!(receiver.wait_for(2, 204).len(), 2);
    wait_until(|| acme.said_by("assistant").len() == 2);
    assert_has(&acme.said_by("assistant").concat(), &["twice in a row", "is now disabled"]);
    assert_lacks(&acme.get(&format!("{job}/runs")).to_string(), "127.0.0.1");
    assert_has(&audited(&acme), &["cron.fail"]);
}

#[test]
fn an_answer_goes_to_the_jobs_webhook_with_its_cost_unless_it_is_no_reply() {
    let (world, receiver) = Receiver::start(priced(World::new()));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let webhook = receiver.subscribe(&acme, json!(["turn.completed"]));
    let job = add(&acme, hourly(), json!({ "mode": "webhook", "to": webhook.rsplit('/').next() }));
    world.model.will([say("NO_REPLY"), say("It is damp.")]);
    for count in 1..=2 {
        acme.call(&format!("POST {job}/run")).ok();
        assert_eq!(runs(&acme, &job, count)[0]["usage"]["cost"], 1.07);
    }
    assert_has(&receiver.wait_for(1, 204)[0].to_string(), &["cron.completed", "It is damp."]);
    assert_eq!(acme.get(&format!("{webhook}/deliveries")).as_array().unwrap().len(), 1);
}

#[test]
fn a_run_that_takes_too_long_is_stopped() {
    let world = World::new();
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    world.model.will([stalled()]);
    let job = add(&acme, hourly(), Value::Null);
    acme.send(&format!("PATCH {job}"), json!({ "payload": { "timeoutSeconds": 1 } })).ok();
    acme.call(&format!("POST {job}/run")).ok();
    assert_eq!(runs(&acme, &job, 1)[0]["status"], "timeout");
}

#[test]
fn tenants_and_users_have_quotas_and_an_erased_user_has_no_jobs() {
    let world =
        World::new().with(json!({ "tenants": { "quotas": { "cronJobs": 2, "userCronJobs": 1 } } }));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let user = user_of(&acme, "first");
    let try_to = |client: &Client, schedule: Value, model: Option<&str>| {
        client.send(
            "POST /v1/cron",
            json!({ "schedule": schedule, "payload": { "message": "hi", "model": model } }),
        )
    };
    try_to(&acme, json!({ "everyMs": 1_000 }), None).assert_error(
        400,
        "invalid_input",
        &["60 s apart"],
    );
    try_to(&user, hourly(), Some("local/m")).assert_error(403, "forbidden", &["model"]);
    try_to(&user, hourly(), None).ok();
    try_to(&user, hourly(), None).assert_error(429, "quota_exceeded", &["userCronJobs"]);
    try_to(&acme, hourly(), None).ok();
    try_to(&acme, hourly(), None).assert_error(429, "quota_exceeded", &["cronJobs"]);
    assert_eq!(acme.pages("/v1/cron?limit=1").len(), 2);
    acme.call("DELETE /v1/users/first").ok();
    assert_eq!(acme.get("/v1/cron").as_array().unwrap().len(), 1);
}

/// The benchmark `cron` does the same with 10,000.
#[test]
fn jobs_that_are_due_together_run_once_each_on_two_replicas() {
    const JOBS: usize = 120;
    let world = echoing(World::new()).on(&Postgres::new());
    let (first, [acme]) = serve(&world, ["acme"]);
    for number in 0..JOBS {
        let job =
            json!({ "schedule": hourly(), "payload": { "message": format!("job {number}") } });
        acme.send("POST /v1/cron", job).ok();
    }
    let _replicas = [first, world.serve()];
    world.sql(
        r#"UPDATE cron_jobs SET job = regexp_replace(job, '"nextRun":"[0-9]+', '"nextRun":"2020')"#,
    );
    world.sql("UPDATE jobs SET due = 0 WHERE kind = 'cron'");
    wait_until(|| world.sql("SELECT count(*) FROM cron_runs") == [JOBS.to_string()]);
    assert_eq!(
        world.sql(r#"SELECT count(DISTINCT job) FROM cron_runs WHERE run LIKE '%"status":"ok"%'"#),
        [JOBS.to_string()]
    );
    assert_eq!(world.model.count(), JOBS);
}
