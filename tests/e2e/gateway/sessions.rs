//! Titles, metadata, searching, forking, and lists in pages.

use super::*;

on_both! {
    sessions_are_found_by_their_words_and_their_metadata,
    a_fork_has_the_history_up_to_its_entry_and_then_goes_its_own_way,
    every_list_comes_in_pages_that_add_up_to_it,
}

fn sessions_are_found_by_their_words_and_their_metadata(world: World) {
    let world = echoing(world);
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let made = json!({ "id": "a", "metadata": { "plan": "gold", "x,\"plan": "iron" } });
    assert_eq!(acme.send("POST /v1/sessions", made.clone()).status, 201);
    acme.send("POST /v1/sessions", made).assert_error(409, "conflict", &[]);
    acme.message("a", "\n  Über  100%\tof oats\nand hay").ok();
    acme.message("b", "oats").ok();
    world.model.will([call("exec", json!({ "command": "echo straw" })), say("a Pony")]);
    acme.message("c", "first").ok();
    let renamed = acme.send("PATCH /v1/sessions/b", json!({ "title": "Feed list" })).ok();
    assert_eq!(
        [&renamed["title"], &acme.get("/v1/sessions/a")["title"]],
        ["Feed list", "Über 100% of oats"]
    );

    for (query, found) in [
        ("q=oats", json!(["b", "a"])),
        ("q=HAY+u%CC%88ber", json!(["a"])),
        ("q=feed+oats", json!(["b"])),
        ("q=pony+first", json!(["c"])),
        ("q=%25", json!(["a"])),
        ("q=straw", json!([])),
        ("q=assistant", json!([])),
        ("metadata=plan:gold", json!(["a"])),
        ("metadata=plan:Gold", json!([])),
        ("metadata=plan:iron", json!([])),
        ("metadata=plan:gold&q=pony", json!([])),
    ] {
        assert_eq!(
            column(acme.get(&format!("/v1/sessions?{query}")).as_array().unwrap(), "id"),
            found,
            "{query}"
        );
    }
    assert_eq!(acme.pages("/v1/sessions?q=oats&limit=1").len(), 2);
    acme.send("PATCH /v1/sessions/a", json!({ "metadata": { "k": "v".repeat(513) } }))
        .assert_error(400, "invalid_input", &["512"]);
    acme.send("PATCH /v1/sessions/z", json!({ "title": "a" })).assert_error(
        404,
        "session_not_found",
        &[],
    );
    let listed = world.headstall(&["--tenant", "acme", "sessions", "list", "--search", "feed"]);
    assert_has(listed.succeeded(), &["Feed list"]);
}

fn a_fork_has_the_history_up_to_its_entry_and_then_goes_its_own_way(world: World) {
    let world = echoing(world);
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let user = user_of(&acme, "first");
    // These take several steps to copy.
    let long = "hay ".repeat(100_000);
    for text in ["one", &long, "three", "/compact"] {
        user.say(text);
    }
    let before = user.get("/v1/sessions/s");
    let whole = user.call("POST /v1/sessions/s/fork").ok();
    assert_eq!(
        user.get(&format!("/v1/sessions/{}", id_of(&whole)))["messages"],
        before["messages"]
    );
    assert_eq!([&whole["title"], &whole["usage"]["input"]], [&json!("one"), &json!(0)]);

    user.send("POST /v1/sessions/s/fork", json!({ "id": "t", "through": 2 })).ok();
    user.message("t", "other").ok();
    let sent = column(&world.model.last_request()["messages"].as_array().unwrap()[1..], "content");
    assert_eq!(sent, json!(["one", "re: one", "other"]));
    assert_eq!(user.get("/v1/sessions/s"), before);
    user.send("POST /v1/sessions/s/fork", json!({ "id": "t" })).assert_error(409, "conflict", &[]);
    user.send("POST /v1/sessions/s/fork", json!({ "through": 99 })).assert_error(
        400,
        "invalid_input",
        &["last entry"],
    );
}

fn every_list_comes_in_pages_that_add_up_to_it(world: World) {
    let world = echoing(world);
    let (gateway, [acme, ..]) = serve(&world, ["acme", "b", "c"]);
    for name in ["A", "B", "C"] {
        acme.send(&format!("PUT /v1/secrets/{name}"), json!({ "value": "v" })).ok();
        acme.send(
            "POST /v1/webhooks",
            json!({ "url": "https://hook.example", "events": ["cap.reached"] }),
        )
        .ok();
        minted(&acme, json!({ "scopes": ["chat"] }));
        user_of(&acme, name).say("hello");
        acme.say("hello");
    }
    let operator = gateway.client(&world.operator_token());
    for (client, path, within) in [
        (&acme, "/v1/sessions", ""),
        (&acme, "/v1/sessions/s", "/messages"),
        (&acme, "/v1/sessions/s/trajectory", ""),
        (&acme, "/v1/secrets", ""),
        (&acme, "/v1/plugins", ""),
        (&acme, "/v1/tokens", ""),
        (&acme, "/v1/users", ""),
        (&acme, "/v1/webhooks", ""),
        (&acme, "/v1/usage", "/requests"),
        (&acme, "/v1/audit", "/entries"),
        (&operator, "/admin/tenants", ""),
        (&operator, "/admin/usage", "/requests"),
    ] {
        let items = |page: &Value| page.pointer(within).unwrap().as_array().unwrap().clone();
        let pages = Vec::from_iter(client.pages(&format!("{path}?limit=2")).iter().map(items));
        assert!(
            pages.len() > 1 && pages.iter().all(|page| (1..=2).contains(&page.len())),
            "{path}"
        );
        let [mut paged, mut whole] = [pages.concat(), items(&client.get(path))];
        paged.sort_by_key(Value::to_string);
        whole.sort_by_key(Value::to_string);
        assert_eq!(paged, whole, "{path}");
    }
}
