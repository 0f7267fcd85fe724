//! The built-in providers, and `headstall models`.

use super::*;

/// Moves the local servers to the test's own, so that their usual ports are never asked.
fn with_local_servers(world: World) -> World {
    let (ollama, lmstudio) = (world.site.address(), world.model.url());
    let providers = json!({ "ollama": { "baseUrl": format!("http://{ollama}") }, "lmstudio": { "baseUrl": lmstudio } });
    world.with(json!({ "models": { "providers": providers } }))
}

fn listed(world: &World, variable: &str) -> (Vec<Value>, String) {
    let finished =
        Finished::from(world.command(&["models", "--json"]).env(variable, "key").output().unwrap());
    (finished.json()[0].as_array().unwrap().clone(), finished.stderr)
}

#[test]
fn a_key_and_a_models_name_are_all_that_a_provider_needs() {
    for (model, variable, origin) in [
        ("openai/gpt-5.5", "OPENAI_API_KEY", "https://api.openai.com"),
        ("anthropic/claude-opus-4-7", "ANTHROPIC_API_KEY", "https://api.anthropic.com"),
        ("google/gemini-3.5-flash", "GEMINI_API_KEY", "https://generativelanguage.googleapis.com"),
        ("openrouter/x/unheard-of", "OPENROUTER_API_KEY", "https://openrouter.ai"),
        ("deepseek/deepseek-v4-pro", "DEEPSEEK_API_KEY", "https://api.deepseek.com"),
        ("mistral/mistral-large-latest", "MISTRAL_API_KEY", "https://api.mistral.ai"),
        ("xai/grok-4.7", "XAI_API_KEY", "https://api.x.ai"),
        ("groq/openai/gpt-oss-120b", "GROQ_API_KEY", "https://api.groq.com"),
        ("moonshot/kimi-k3", "MOONSHOT_API_KEY", "https://api.moonshot.ai"),
        ("azure/gpt-5.5", "AZURE_OPENAI_API_KEY", "https://barn.openai.azure.com"),
    ] {
        let world = World::new().with_defaults(json!({ "model": model })).on_runtime("pi");
        let endpoint = ("AZURE_OPENAI_ENDPOINT", "https://barn.openai.azure.com/");
        Running::start(world.turn("go").envs([endpoint])).finish().assert_failed(
            2,
            "missing_key",
            &[variable],
        );
        let doctor =
            world.command(&["doctor"]).envs([endpoint, (variable, "key")]).output().unwrap();
        assert_has(&Finished::from(doctor).stdout, &[&format!("is asked at {origin}, with a key")]);
    }
}

#[test]
fn each_key_goes_where_its_provider_looks_for_it() {
    for (model, variable, header, value) in [
        ("google/gemini-3.5-flash", "GOOGLE_API_KEY", "authorization", "Bearer key"),
        ("azure/gpt-5.4", "AZURE_OPENAI_API_KEY", "api-key", "key"),
    ] {
        let provider = model.split_once('/').unwrap().0;
        let keyless = json!({ "models": { "providers": { provider: { "apiKey": null } } } });
        let hosted = Hosted::new(model).with(|world| world.with(keyless));
        Running::start(hosted.world.turn("go").env(variable, "key")).finish().answer();
        assert_eq!(hosted.world.model.last_header(header).unwrap(), value);
    }
}

#[test]
fn a_refusal_of_a_request_without_a_key_says_that_none_was_sent() {
    let turn = World::new().play([refusal(401, "Who are you?")]);
    turn.assert_failed(1, "auth_failed", &["no key was sent"]);
}

#[test]
fn ollama_needs_no_key_and_is_found_as_its_own_client_finds_it() {
    let Hosted { world, .. } = Hosted::new("ollama/qwen3");
    let world = world.with(json!({ "models": { "providers": { "ollama": { "baseUrl": null, "apiKey": null, "api": null } } } }));
    let turn =
        Running::start(world.turn("go").env("OLLAMA_HOST", world.model.address().to_string()))
            .finish();
    assert_eq!(
        (turn.answer(), &turn.result()["usage"]),
        (strict::ANSWER.into(), &json!({ "input": 100, "output": 7 }))
    );
    assert_eq!(world.model.last_request()["options"], json!({ "num_ctx": 32_768 }));
    assert_eq!(world.model.last_header("authorization"), None);
}

#[test]
fn a_bare_name_goes_to_the_provider_that_has_a_key() {
    let world = World::new();
    let explained = |variables: &[(&str, &str)]| {
        let mut command =
            world.command(&["explain", "--json", "--runtime", "pi", "--model", "gpt-5.5"]);
        Finished::from(command.envs(variables.iter().copied()).output().unwrap()).json()[0]["model"]
            .clone()
    };
    assert_eq!(explained(&[]), "openai/gpt-5.5");
    let azure =
        [("AZURE_OPENAI_API_KEY", "key"), ("AZURE_OPENAI_ENDPOINT", "barn.openai.azure.com")];
    assert_eq!(explained(&azure), "azure/gpt-5.5");
}

#[test]
fn a_model_that_the_catalog_lacks_can_be_chosen_with_a_warning() {
    let world = World::new().with_scripted_vendors().on_runtime("pi");
    assert_has(&world.run("/model anthropic/claude-opus-56").notices(), &["check its name"]);
    assert_eq!(world.play([say("hi")]).answer(), "hi");
    assert_eq!(world.run("/model anthropic/claude-opus-5-6").notices(), "");

    let world = world.with(json!({ "models": { "mode": "replace" } }));
    assert_eq!(world.ask(&["explain", "--model", "groq/any"])["error"]["code"], "unknown_model");
}

#[test]
fn the_list_has_the_catalog_the_configs_changes_and_what_local_servers_offer() {
    let rows = json!([{ "id": "gpt-4o", "contextWindow": 9_000, "cost": { "input": 1 } }, { "id": "mine" }]);
    let world = with_local_servers(World::new())
        .with(json!({ "models": { "providers": { "openai": { "models": rows } } } }));
    world.site.answers(|_| Reply::status(200, json!({ "models": [{ "name": "qwen3:8b" }] })));
    world.model.answers(|_| Reply::status(200, json!({ "data": [{ "id": "gemma" }] })));
    let (models, complaints) = listed(&world, "ANTHROPIC_API_KEY");
    let find = |id: &str| models.iter().find(|model| model["id"] == id).expect(id).clone();
    assert_eq!(
        find("anthropic/claude-opus-4-6"),
        json!({
            "id": "anthropic/claude-opus-4-6", "provider": "anthropic", "ready": true,
            "context_window": 1_000_000, "max_output_tokens": 128_000,
            "thinking": ["low", "medium", "high", "max"], "input": ["text", "image"],
            "cost": { "input": 5.0, "output": 25.0, "cache_read": 0.5, "cache_write": 6.25 },
        })
    );
    let changed = find("openai/gpt-4o");
    assert_eq!(
        json!([
            changed["ready"],
            changed["context_window"],
            changed["cost"]["input"],
            changed["cost"]["output"]
        ]),
        json!([false, 9_000, 1.0, 10.0])
    );
    for id in ["openai/mine", "ollama/qwen3:8b", "lmstudio/gemma", "local/gemma"] {
        assert_eq!(find(id).get("cost"), None);
    }
    assert_eq!((world.site.requests(), &*complaints), (vec![json!("/api/tags")], ""));

    world.site.answers(|_| Reply::status(500, "down"));
    let table = world.headstall(&["models", "--ready"]);
    assert_has(&table.stdout, &["lmstudio/gemma"]);
    assert_lacks(&table.stdout, "openai/");
    assert_has(&table.stderr, &["ollama lists no models", "500"]);
}

#[test]
fn every_hosted_model_that_the_manual_or_a_message_names_is_in_the_catalog() {
    let (models, _) = listed(&with_local_servers(World::new()), "UNUSED");
    let mention = regex::Regex::new(
        r"@?\b(anthropic|azure|deepseek|google|groq|mistral|moonshot|openai|openrouter|xai)/(claude|gpt|gemini|grok|kimi|mistral|deepseek|anthropic/|openai/)[\w./-]*\w",
    );
    let pages =
        std::fs::read_dir(checkout().join("docs")).unwrap().map(|file| file.unwrap().path());
    let pages = pages
        .filter(|file| file.extension() == Some("md".as_ref()))
        .chain([checkout().join("README.md")]);
    let mut manual = String::from_iter(pages.map(|file| std::fs::read_to_string(file).unwrap()));
    manual += &World::new().with_defaults(json!({ "model": null })).run("go").stdout;
    let mention = mention.unwrap();
    // With `@`, it is an npm package.
    let named = mention.find_iter(&manual).map(|found| found.as_str());
    let named = Vec::from_iter(named.filter(|id| !id.starts_with('@')));
    assert!(named.len() > 5);
    // The catalog has no media models. Those are named by their providers' plugins.
    let makes_media = |id: &str| {
        let (provider, model) = id.split_once('/').unwrap();
        let manifest =
            std::fs::read_to_string(checkout().join(format!("plugins/{provider}/plugin.toml")));
        manifest.is_ok_and(|text| text.contains(&format!(" = \"{model}\"")))
    };
    for id in named.into_iter().filter(|id| !makes_media(id)) {
        assert!(models.iter().any(|model| model["id"] == id), "{id} is not in the catalog");
    }
}

#[test]
fn a_gateways_tenants_get_only_the_providers_that_the_operator_has_named() {
    let world = World::new();
    let address = world.model.address().to_string();
    let serve = |world: &World| {
        world.serve_with(|command| {
            command.envs([("OLLAMA_HOST", &*address), ("GROQ_API_KEY", "key")])
        })
    };
    let (gateway, token) = (serve(&world), world.add_tenant("acme"));
    let client = gateway.client(&token);
    for model in ["ollama/qwen3", "groq/openai/gpt-oss-120b"] {
        assert_eq!(
            client.message("s", &format!("/model {model}")).json()["error"]["code"],
            "missing_key"
        );
    }
    let own_key = json!({ "models": { "providers": { "ollama": { "apiKey": "made-up" } } } });
    client.send("PUT /v1/config", own_key).assert_error(400, "invalid_config", &["baseUrl"]);

    let world = world.with_defaults(json!({ "models": { "ollama/qwen3": {} } }));
    assert_has(
        &serve(&world).client(&token).say("/model ollama/qwen3"),
        &["now uses ollama/qwen3"],
    );
}
