//! What the host loads and parses for a tenant, and the cap on all tenants together.

use super::*;

fn counted_bytes(client: &Client) -> u64 {
    let metrics = client.call("GET /metrics").text;
    let line = metrics.lines().find_map(|line| line.strip_prefix("headstall_tenant_memory_bytes "));
    line.unwrap().parse().unwrap()
}

#[test]
fn a_history_counts_while_a_turn_has_it_and_compacted_images_do_not() {
    let world = World::new().with_settings("pi", json!({ "keepRecentTokens": 1 }));
    world.model.answers(|_| say("seen"));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    for _ in 0..4 {
        acme.attach(&noisy_png(1_000)).ok();
    }
    acme.say("that is all");
    let set_quota = |mib: u32| {
        world.headstall(&["tenant", "quota", "acme", &format!("guestMemoryMib={mib}")]).succeeded();
    };
    set_quota(8);
    acme.message("s", "go").assert_error(429, "quota_exceeded", &["guestMemoryMib"]);
    set_quota(1_024);
    acme.say("/compact");
    set_quota(8);
    assert_eq!(acme.say("go"), "seen");
    wait_until(|| counted_bytes(&acme) == 0);
}

#[test]
fn arguments_count_as_what_they_take_once_parsed_and_too_many_values_are_never_parsed() {
    let world = World::new().with_rules(json!([{ "match": "nettles", "action": "deny" }]));
    let (gateway, [acme, other]) = limited(&world, "guestMemoryMib=16");
    let told = |client: &Client, objects: usize| {
        let arguments = format!(r#"{{"path":[{}0]}}"#, r#"{"a":0},"#.repeat(objects));
        let call = Part::Call { name: "read".into(), arguments };
        world.model.will([Reply::Whole(vec![call]), say("done")]);
        client.message("s", "go");
        client.said_by("tool").pop().unwrap()
    };
    assert_has(&told(&acme, 50_000), &["guestMemoryMib"]);
    assert_has(&told(&other, (15 << 20) / 8), &["over 250000 values"]);
    let peak = gateway.peak_memory_mib();
    assert!(peak < 450, "{peak} MiB");
}

#[test]
fn past_the_cap_on_all_tenants_a_new_turn_is_told_to_retry() {
    let world = World::new().with(json!({ "tenants": { "memoryMib": 16 } }));
    world.model.answers(|_| stalled());
    let (_gateway, [late, tenants @ ..]) = serve(&world, ["late", "a", "b", "c", "d", "e"]);
    let has_room = |_: &_| late.call("GET /readyz").status == 200;
    let start = |(client, index): (&'_ Client, u32)| {
        client.start_in(&format!("s{index}"), json!({ "text": "go" })).wait_for("text");
        (client.clone(), index)
    };
    let running = Vec::from_iter(tenants.iter().cycle().zip(0..20).take_while(has_room).map(start));
    assert!(counted_bytes(&late) >= 16 << 20);
    late.message("s", "go").assert_error(503, "unavailable", &["tenants.memoryMib"]);

    for (client, index) in running {
        client.call(&format!("POST /v1/sessions/s{index}/interrupt")).ok();
    }
    wait_until(|| counted_bytes(&late) == 0);
    world.model.will([say("room again")]);
    assert_eq!(late.say("go"), "room again");
}

#[test]
fn a_session_with_an_image_in_each_turn_does_not_compact_in_each() {
    // Eight of these images fit in a request.
    let (world, image) = (World::new().with_limit("modelRequestMib", 1), noisy_png(175));
    world.model.answers(|_| say("seen"));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    for _ in 0..24 {
        assert_eq!(acme.attach(&image).ok()["text"], "seen");
    }
    let compactions = acme.billed("purpose").to_string().matches("compaction").count();
    assert!((1..=3).contains(&compactions), "{compactions}");
}
