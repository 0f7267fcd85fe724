//! One tenant's many rows, beside another tenant's turns.

use std::thread::scope;

use super::*;

on_both! {
    totals_agree_with_the_requests_of_any_period,
    sessions_come_in_pages,
    status_and_turns_read_nothing_that_was_compacted_away,
    a_long_session_is_archived_and_deleted_whole,
    a_deletion_that_a_crash_cut_off_is_finished,
    event_ids_say_nothing_about_other_tenants,
}

/// The table `n`, with a column `i` from 1 to `count`.
fn numbers(count: u32) -> String {
    format!("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})")
}

/// Runs a turn in session `s`, and repeats its two entries until there are `count`.
fn long_session(world: &World, client: &Client, count: u32) {
    client.say("go");
    world.sql(&format!(
        "{} INSERT INTO entries (tenant, session, id, at, reported, message)
         SELECT tenant, session, id + 2 * i, at, reported, message FROM entries, n",
        numbers(count / 2 - 1)
    ));
}

fn totals_agree_with_the_requests_of_any_period(world: World) {
    let (_gateway, [acme, _]) = serve(&world, ["acme", "other"]);
    world.sql("UPDATE tenants SET created = 0");
    // A request every five hours from 1970, of each tenant. Some are then corrected.
    world.sql(&format!(
        "{} INSERT INTO ledger (at, id, tenant, session, model, payer, purpose, input, output, cache_read, cache_write)
         SELECT i * 18000000000, id || i, id, 's', 'm', 'operator', 'turn', i, 1, 0, 0 FROM tenants, n",
        numbers(100)
    ));
    world.sql("UPDATE ledger SET input = 7 * input WHERE input % 3 = 0");
    let periods = [
        "",
        "from=1970-01-03&to=1970-01-09",
        "from=1970-01-03T09:00:00Z&to=1970-01-09T16:00:00Z",
        "from=1970-01-03T09:00:00Z&to=1970-01-03T22:00:00Z",
        "from=1970-01-03T00:30:00Z&to=1970-01-03T13:00:00Z",
        "from=1970-01-03T16:00:00Z&to=1970-01-04T09:00:00Z",
    ];
    for period in periods {
        let usage = acme.get(&format!("/v1/usage?{period}"));
        let inputs = usage["requests"].as_array().unwrap().iter().map(|row| row["input"].as_u64());
        let expected = (json!([inputs.len()]), json!([inputs.sum::<Option<u64>>()]));
        let totals = usage["totals"].as_array().unwrap();
        assert_eq!((column(totals, "requests"), column(totals, "input")), expected, "{period}");
    }
}

fn sessions_come_in_pages(world: World) {
    let world = echoing(world);
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    for session in ["a", "b", "c", "d", "e"] {
        acme.message(session, "go").ok();
    }
    world.sql("UPDATE sessions SET updated = 1 WHERE id IN ('a', 'b', 'c')");
    let (mut pages, mut next) = (Vec::new(), Some("?limit=2".to_owned()));
    while let Some(query) = next {
        let page = acme.call(&format!("GET /v1/sessions{query}"));
        pages.push(column(page.ok().as_array().unwrap(), "id"));
        let link = page.headers.get("link").map(|link| link.to_str().unwrap());
        next = link.map(|link| link[1..].split_once('>').unwrap().0.into());
    }
    assert_eq!(json!(pages), json!([["e", "d"], ["a", "b"], ["c"]]));
    acme.call("GET /v1/sessions?limit=2&after=x").assert_error(400, "invalid_input", &["Link"]);
}

fn status_and_turns_read_nothing_that_was_compacted_away(world: World) {
    let world = world.with_settings("pi", json!({ "keepRecentTokens": 1 }));
    world.model.answers(|_| say("the gist"));
    let (gateway, [acme]) = serve(&world, ["acme"]);
    long_session(&world, &acme, 2_000);
    assert_has(&acme.say("/compact"), &["Compacted"]);
    drop(gateway);
    world.sql(r#"UPDATE entries SET message = '{"role":"assistant" damaged' WHERE id < 1000"#);

    let gateway = world.serve();
    let acme = gateway.client(&acme.token);
    assert_has(&acme.say("/status"), &["local/m"]);
    assert_eq!(acme.say("go"), "the gist");
    assert_eq!(acme.call("GET /v1/sessions/s").json()["error"]["code"], "storage_failed");
}

fn a_long_session_is_archived_and_deleted_whole(world: World) {
    let world = echoing(world);
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    long_session(&world, &acme, 2_000);
    acme.say("/new");
    let [archive] = &world.sql("SELECT DISTINCT session FROM entries")[..] else { panic!() };
    let route = format!("/v1/sessions/{archive}");
    assert_eq!(acme.get(&route)["messages"].as_array().unwrap().len(), 2_000);
    acme.call(&format!("DELETE {route}")).ok();
    for table in ["entries", "events", "trajectory"] {
        assert_eq!(world.sql(&format!("SELECT count(*) FROM {table}")), ["0"]);
    }
}

fn a_deletion_that_a_crash_cut_off_is_finished(world: World) {
    let world = echoing(world);
    let (gateway, [acme]) = serve(&world, ["acme"]);
    long_session(&world, &acme, 2_000);
    drop(gateway);
    world.sql("UPDATE sessions SET moves_to = ''");
    world.sql("DELETE FROM entries WHERE id < 700");

    let gateway = world.serve();
    let acme = gateway.client(&acme.token);
    assert_eq!(acme.get("/v1/sessions"), json!([]));
    acme.say("afresh");
    assert_eq!(acme.said_by("user"), ["afresh"]);
}

fn event_ids_say_nothing_about_other_tenants(world: World) {
    let world = echoing(world);
    let (_gateway, [acme, other]) = serve(&world, ["acme", "other"]);
    let first_id = |session: &str| {
        let mut events = acme.start_in(session, json!({ "text": "go" }));
        events.wait_for("started");
        let id = events.last_id.clone().unwrap();
        events.wait_for("result");
        id
    };
    let alone = [first_id("a"), first_id("a")];
    let beside_another = [(); 2].map(|()| {
        other.say("go");
        first_id("b")
    });
    assert_eq!(alone, beside_another);
    assert_ne!(alone[0], alone[1]);
}

#[test]
fn a_session_and_a_tenant_are_removed_in_small_steps() {
    let world = echoing(World::new().on(&Postgres::new()));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    world.sql(
        "CREATE FUNCTION refuse_many() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             ASSERT (SELECT count(*) FROM gone) <= 500; RETURN NULL; END $$;
         CREATE TRIGGER few_deleted AFTER DELETE ON entries REFERENCING OLD TABLE AS gone
             EXECUTE FUNCTION refuse_many();
         CREATE TRIGGER few_moved AFTER UPDATE ON entries REFERENCING OLD TABLE AS gone
             EXECUTE FUNCTION refuse_many()",
    );
    long_session(&world, &acme, 2_000);
    acme.call("DELETE /v1/sessions/s").ok();
    long_session(&world, &acme, 2_000);
    acme.say("/new");
    world.headstall(&["tenant", "remove", "acme"]).succeeded();
    assert_eq!(world.sql("SELECT count(*) FROM entries"), ["0"]);
}

#[test]
fn reads_do_not_wait_for_sqlites_writer() {
    let world = echoing(World::new());
    let (_gateway, [acme, other]) = serve(&world, ["acme", "other"]);
    other.say("go");
    let writer = rusqlite::Connection::open(world.home().join("headstall.db")).unwrap();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    scope(|threads| {
        let turn = threads.spawn(|| acme.say("go"));
        wait_until(|| other.call("GET /metrics").text.contains("headstall_turns_running 1"));
        for path in ["sessions", "sessions/s", "usage", "audit", "tenant"].repeat(10) {
            other.get(&format!("/v1/{path}"));
        }
        assert!(!turn.is_finished());
        writer.execute_batch("COMMIT").unwrap();
    });
}

#[test]
fn a_tenants_slow_reports_take_one_of_postgresqls_connections() {
    let world = echoing(World::new().on(&Postgres::new()));
    let (_gateway, [acme, other]) = serve(&world, ["acme", "other"]);
    let locks = |state: &str| {
        world.sql(&format!(
            "SELECT count(*) FROM pg_locks JOIN pg_database ON database = oid
             WHERE datname = current_database() AND relation = 'audit'::regclass AND {state}"
        ))
    };
    // The audit log cannot be read until the other tenant has had its turns.
    let block = "BEGIN; LOCK audit; DO $$ BEGIN FOR i IN 1..6000 LOOP
                     EXIT WHEN EXISTS (SELECT 1 FROM sessions WHERE id = 'last');
                     PERFORM pg_sleep(0.01);
                 END LOOP; END $$; COMMIT";
    scope(|threads| {
        threads.spawn(|| world.sql(block));
        wait_until(|| locks("granted") == ["1"]);
        for _ in 0..64 {
            threads.spawn(|| acme.get("/v1/audit"));
        }
        wait_until(|| locks("NOT granted") != ["0"]);
        for _ in 0..10 {
            other.say("go");
            other.get("/v1/usage");
        }
        assert_eq!(locks("NOT granted"), ["1"]);
        other.message("last", "go").ok();
    });
}
