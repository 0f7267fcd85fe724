//! What OpenAI's two APIs take beyond text. `clients` has the official clients' own tasks.

use super::*;

fn respond(client: &Client, mut request: Value) -> Answered {
    request["model"] = "headstall".into();
    client.send("POST /v1/responses", request)
}

fn weather() -> Value {
    let parameters = json!({ "type": "object", "properties": { "city": { "type": "string" } }, "required": ["city"] });
    json!([{ "type": "function", "name": "weather", "parameters": parameters }])
}

fn output_for(asked: &Value, text: &str) -> Value {
    let call = asked["output"].as_array().unwrap().last().unwrap();
    let input =
        json!([{ "type": "function_call_output", "call_id": call["call_id"], "output": text }]);
    json!({ "previous_response_id": asked["id"], "input": input, "tools": weather() })
}

fn text_of(response: &Value) -> &str {
    response["output"][0]["content"][0]["text"].as_str().unwrap()
}

#[test]
fn a_clients_call_passes_the_hooks_and_its_result_may_come_after_a_restart() {
    let world = World::new()
        .with_example("examples/plugins/redactor")
        .with_settings("redactor", json!({ "patterns": [r"barn-\d+"] }));
    let world = echoing(
        world.with_rules(json!([{ "tool": "weather", "match": "Troy", "action": "deny" }])),
    );
    let (gateway, [acme]) = serve(&world, ["acme"]);
    let of = |city: Value| Part::call("weather", json!({ "city": city }));
    let own = Part::call("exec", json!({ "command": "echo from-the-agent" }));
    world.model.will([
        Reply::Whole(vec![of("Troy".into()), of(json!([]))]),
        Reply::Whole(vec![of("Oslo".into()), own]),
    ]);
    let asked = respond(&acme, json!({ "input": "go", "tools": weather() })).ok();
    assert_eq!(
        column(asked["output"].as_array().unwrap(), "arguments"),
        json!([r#"{"city":"Oslo"}"#])
    );
    assert_eq!(world.model.count(), 2);
    drop(gateway);

    let gateway = world.serve();
    let acme = gateway.client(&acme.token);
    respond(&acme, output_for(&asked, "sleet at barn-7")).ok();
    let sent = world.model.last_request()["messages"].as_array().unwrap().clone();
    assert_eq!(column(&sent[sent.len() - 3..], "role"), json!(["assistant", "tool", "tool"]));
    assert_eq!(
        column(&sent[sent.len() - 2..], "content"),
        json!(["sleet at [redacted]", "from-the-agent\n"])
    );
    assert!(!world.has_stored("barn-7"));
    let session = acme.get(&format!("/v1/sessions/{}", id_of(&acme.get("/v1/sessions")[0])));
    assert_valid(session["messages"].as_array().unwrap());
}

#[test]
fn a_clients_tool_works_on_codex_and_what_cannot_is_refused() {
    let world = crate::codex::on_codex();
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    world.model.will([
        crate::codex::uses("headstall_direct.weather", json!({ "city": "Oslo" })),
        say("Take a coat."),
    ]);
    let asked = respond(&acme, json!({ "input": "go", "tools": weather() })).ok();
    assert_eq!(asked["output"][0]["name"], "weather");
    assert_eq!(text_of(&respond(&acme, output_for(&asked, "sleet")).ok()), "Take a coat.");
    assert_has(&world.model.last_body(), &["sleet"]);
    respond(&acme, json!({ "input": "go", "temperature": 0.2 })).assert_error(
        400,
        "unsupported",
        &["codex", "temperature"],
    );
}

#[test]
fn going_on_from_an_earlier_response_forks_its_session() {
    let world = echoing(World::new());
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let user = user_of(&acme, "first");
    let first = respond(&user, json!({ "input": "one" })).ok();
    for (text, store) in [("two", true), ("three", true), ("four", false)] {
        respond(
            &user,
            json!({ "input": text, "previous_response_id": first["id"], "store": store }),
        )
        .ok();
        let sent =
            column(&world.model.last_request()["messages"].as_array().unwrap()[1..], "content");
        assert_eq!(sent, json!(["one", "re: one", text]));
    }
    assert_eq!(user.get("/v1/sessions").as_array().unwrap().len(), 2);
    let stolen = json!({ "input": "a", "previous_response_id": first["id"] });
    respond(&user_of(&acme, "second"), stolen).assert_error(404, "not_found", &[]);
}

#[test]
fn settings_reach_the_model() {
    let world = echoing(World::new());
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let settings = json!({ "input": "go", "instructions": "Rhyme.", "temperature": 0.25, "top_p": 0.5, "max_output_tokens": 77 });
    respond(&acme, settings.clone()).ok();
    let sent = world.model.last_request();
    assert_eq!([&sent["temperature"], &sent["top_p"]], [0.25, 0.5]);
    assert_has(&sent.to_string(), &["tokens\":77"]);
    assert_has(&sent["messages"][0].to_string(), &["Rhyme."]);
    respond(&user_of(&acme, "first"), settings).ok();
    assert_eq!(
        world.model.last_request()["messages"][1]["content"],
        "[instructions]\nRhyme.\n\n[user]\ngo"
    );

    let of = |city| Part::call("weather", json!({ "city": city }));
    world.model.will([Reply::Whole(vec![of("Oslo"), of("Bern")])]);
    let forced = json!({ "input": "go", "tools": weather(), "tool_choice": "required", "parallel_tool_calls": false });
    assert_eq!(respond(&acme, forced).ok()["output"].as_array().unwrap().len(), 1);
    let sent = world.model.last_request();
    assert_eq!(
        (&sent["tool_choice"], sent["tools"].as_array().unwrap().len()),
        (&json!("required"), 1)
    );

    let cut =
        json!({ "choices": [{ "delta": { "content": "Once upon" }, "finish_reason": "length" }] });
    world.model.will([Reply::events([cut, "[DONE]".into()])]);
    let response = respond(&acme, json!({ "input": "go", "max_output_tokens": 2 })).ok();
    assert_eq!(
        [&response["status"], &response["incomplete_details"]["reason"]],
        ["incomplete", "max_output_tokens"]
    );
}

#[test]
fn an_answer_that_never_fits_its_schema_is_a_failure() {
    let world = World::new();
    world.model.answers(|_| say(r#"{"degrees": "four"}"#));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let schema = json!({ "type": "object", "properties": { "degrees": { "type": "integer" } } });
    let format = json!({ "type": "json_schema", "name": "forecast", "schema": schema });
    respond(&acme, json!({ "input": "go", "text": { "format": format } })).assert_error(
        502,
        "bad_response",
        &["/degrees"],
    );
    assert_eq!(world.model.count(), 4);
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    let world = echoing(World::new());
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let part = |part: Value| json!([{ "role": "user", "content": [part] }]);
    for (key, value, name) in [
        ("background", json!(true), "`background`"),
        ("include", json!(["file_search_call.results"]), "`include`"),
        ("made_up", json!(1), "`made_up`"),
        ("reasoning", json!({ "summary": "auto" }), "`reasoning.summary`"),
        ("text", json!({ "verbosity": "low" }), "`text.verbosity`"),
        ("text", json!({ "format": { "type": "grammar" } }), "`grammar`"),
        ("tools", json!([{ "type": "file_search" }]), "`file_search`"),
        ("tool_choice", json!({ "type": "allowed_tools" }), "`allowed_tools`"),
        ("input", json!([{ "type": "item_reference", "id": "a" }]), "`item_reference`"),
        ("input", part(json!({ "type": "input_audio" })), "`input_audio`"),
        ("input", part(json!({ "type": "input_image", "file_id": "a" })), "`input_image`"),
    ] {
        let mut request = json!({ "input": "go" });
        request[key] = value;
        respond(&acme, request).assert_error(400, "unsupported", &[name]);
    }
    let chat = |key: &str, value: Value| {
        let mut request =
            json!({ "model": "headstall", "messages": [{ "role": "user", "content": "go" }] });
        request[key] = value;
        acme.send("POST /v1/chat/completions", request)
    };
    for (key, value) in
        [("stop", json!(["a"])), ("seed", json!(0)), ("logprobs", json!(true)), ("n", json!(2))]
    {
        chat(key, value).assert_error(400, "unsupported", &[&format!("`{key}`")]);
    }
    assert_eq!(world.model.count(), 0);
    for (key, value) in
        [("stop", Value::Null), ("frequency_penalty", json!(0)), ("store", json!(false))]
    {
        chat(key, value).ok();
    }
    let taken = json!({ "input": "go", "tools": [{ "type": "function", "name": "exec" }] });
    respond(&acme, taken).assert_error(400, "invalid_input", &["`exec`"]);
}
