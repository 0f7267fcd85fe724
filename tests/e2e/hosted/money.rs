//! What turns cost, wherever that is shown.

use super::*;

/// Each scripted reply has 70 new tokens in, 30 from a cache, and 7 out.
const ONE_REPLY: f64 = 0.000_324;

fn row(id: &str) -> Value {
    json!({ "id": id, "cost": { "input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 3.75 } })
}

fn priced() -> World {
    World::new().with_provider(json!({ "models": [row("m"), { "id": "unpriced" }] }))
}

fn cost(turn: &Finished) -> Option<f64> {
    turn.answer();
    turn.result()["usage"].get("cost").map(|cost| cost.as_f64().unwrap())
}

#[test]
fn the_result_the_status_the_command_and_the_ledger_agree() {
    for database in [None, Some(Postgres::new())] {
        let world = database.iter().fold(priced(), World::on);
        assert_eq!(cost(&world.play([call("ls", json!({})), say("done")])), Some(0.000_648));
        assert_eq!(cost(&world.play([refusal(503, "busy"), say("done")])), Some(ONE_REPLY));
        assert_eq!(world.ask(&["status"])["usage"]["cost"], 0.000_972);
        assert_has(&world.headstall(&["status"]).stdout, &["cost       $0.000972"]);
        assert_has(&world.run("/cost").answer(), &["has cost $0.000972.", "local/m: 4 requests"]);
        assert_eq!(world.ask(&["usage"])[0]["cost"], 0.000_972);
        let ledger = world.headstall(&["usage", "--csv"]).stdout;
        let costs = Vec::from_iter(ledger.lines().map(|line| line.rsplit(',').nth(2).unwrap()));
        assert_eq!(costs, ["cost", "0.000324", "0.000324", "0", "0.000324"]);

        world.run("/new").answer();
        assert_has(&world.run("/cost").answer(), &["has cost $0.00."]);
    }
}

#[test]
fn an_unknown_price_is_absent_and_so_is_a_sum_with_one_in_it() {
    let world = priced();
    world.play([say("hi")]).answer();
    world.run("/model local/unpriced").answer();
    assert_eq!(cost(&world.play([say("hi")])), None);
    assert_eq!(world.ask(&["status"])["usage"].get("cost"), None);
    assert_has(
        &world.run("/cost").answer(),
        &["at least $0.000324", "local/unpriced: 1 request,", "no price is known"],
    );
    let totals = world.ask(&["usage"]);
    assert_eq!((&totals[0]["cost"], totals[1].get("cost")), (&json!(ONE_REPLY), None));
    assert!(world.headstall(&["usage", "--csv"]).stdout.ends_with(",30,0,,false,\n"));
}

#[test]
fn the_catalog_prices_reads_and_writes_of_the_cache_apart() {
    // 50 new at $5, 30 read at $0.50, 20 written at $6.25 and 7 out at $25.
    assert_eq!(cost(&Hosted::new("anthropic/claude-opus-4-6").complete([])), Some(0.000_565));
}

#[test]
fn each_providers_own_way_of_counting_is_priced_right() {
    let chat = |usage: Value| {
        let choice = json!({ "delta": { "content": "hi" }, "finish_reason": "stop" });
        Reply::events([json!({ "choices": [choice], "usage": usage })])
    };
    let responses = |tokens: u64, tier: &str| {
        let message =
            json!({ "type": "message", "content": [{ "type": "output_text", "text": "hi" }] });
        let usage = json!({ "input_tokens": tokens, "output_tokens": 1_000 });
        let response = json!({ "usage": usage, "output": [message], "service_tier": tier });
        Reply::events([json!({ "type": "response.completed", "response": response })])
    };
    let hour = json!({ "input_tokens": 0, "cache_creation_input_tokens": 1_000, "cache_creation": { "ephemeral_1h_input_tokens": 400 } });
    let anthropic = Reply::events([
        json!({ "type": "message_start", "message": { "usage": hour } }),
        json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "hi" } }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": { "output_tokens": 10 } }),
    ]);
    let counts = |more: Value| {
        let mut usage = json!({ "prompt_tokens": 1_000, "completion_tokens": 100 });
        usage.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        chat(usage)
    };
    for (model, reply, expected) in [
        ("openai/gpt-5.5", responses(272_000, "default"), Some(1.39)),
        ("openai/gpt-5.5", responses(300_000, "default"), Some(3.045)),
        ("openai/gpt-5.5", responses(1_000, "priority"), None),
        ("anthropic/claude-opus-4-6", anthropic, Some(0.008)),
        ("google/gemini-3.5-flash", counts(json!({ "total_tokens": 2_000 })), Some(0.0105)),
        (
            "deepseek/deepseek-v4-pro",
            counts(json!({ "prompt_cache_hit_tokens": 1_000 })),
            Some(0.00044),
        ),
        ("openrouter/auto", counts(json!({ "cost": 0.25 })), Some(0.25)),
        ("openrouter/auto", counts(json!({})), None),
        ("new/one", counts(json!({ "cost": 0.25 })), None),
    ] {
        let Hosted { world, .. } = Hosted::new(model);
        assert_eq!(cost(&world.play([reply])), expected, "{model}");
    }
}

#[test]
fn every_runtime_has_a_cost() {
    let rows = |id| json!({ "models": [row(id)] });
    let providers = json!({ "openai": rows("gpt-5.5"), "anthropic": rows("claude-sonnet-4-6"), "local": rows("m") });
    for (runtime, model) in [
        ("codex", "openai/gpt-5.5"),
        ("claude-cli", "anthropic/claude-sonnet-4-6"),
        ("acp", "local/m"),
    ] {
        let world = World::new()
            .with_vendor_harnesses()
            .with_scripted_vendors()
            .with(json!({ "models": { "providers": providers } }))
            .with_defaults(json!({ "model": model, "agentId": "opencode" }))
            .on_runtime(runtime);
        world.model.answers(|_| say("hi"));
        let spent = cost(&world.run("go")).unwrap();
        assert_eq!((spent / ONE_REPLY).round() as usize, world.model.requests().len(), "{runtime}");
        assert_eq!(world.ask(&["usage"])[0]["cost"], spent);
    }
}

#[test]
fn a_tenant_and_the_operator_see_the_cost_in_their_routes() {
    let world = priced();
    let gateway = world.serve();
    let client = gateway.client(&world.add_tenant("acme"));
    world.model.will([say("hi")]);
    assert_eq!(client.message("s", "go").ok()["usage"]["cost"], ONE_REPLY);
    assert_eq!(client.billed("cost"), json!([ONE_REPLY]));
    assert_eq!(client.get("/v1/usage?format=totals")["totals"][0]["cost"], ONE_REPLY);
    let operator = gateway.client(&world.operator_token());
    assert_eq!(operator.get("/admin/usage?format=totals")["totals"][0]["cost"], ONE_REPLY);
}

#[test]
fn a_plugins_own_command_of_that_name_still_runs() {
    let sections = "[commands.cost]\npurpose = 'count the oats'";
    let world = World::new().with_hook("own", sections, json!({ "act": "pass" }));
    let help = world.run("/help").answer();
    assert_eq!((help.matches("/cost").count(), help.contains("count the oats")), (1, true));
    assert_lacks(&world.run("/cost").stdout, "This session");
}
