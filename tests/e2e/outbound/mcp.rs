//! Remote MCP servers on the official SDK: their transports and their results.

use super::*;

pub fn with_server(world: World, server: Value) -> World {
    world.with(json!({ "mcp": { "servers": { "barn": server } } }))
}

fn start() -> (World, Service) {
    let world = World::new();
    let service = Service::start("mcp-server.js", &[], world.root());
    (world, service)
}

#[test]
fn a_url_connects_by_the_transport_that_is_named_or_by_either() {
    let (mut world, service) = start();
    let cases =
        [("/mcp", None), ("/sse", None), ("/mcp", Some("streamable-http")), ("/sse", Some("sse"))];
    for (path, transport) in cases {
        let headers = json!({ "Authorization": "rider" });
        let server =
            json!({ "url": service.url(path), "transport": transport, "headers": headers });
        world = with_server(world, server);
        assert_eq!(world.call("barn__whoami", json!({})).output(), "rider", "{path} {transport:?}");
    }
}

#[test]
fn a_server_that_speaks_neither_or_names_another_for_its_messages_is_left_out() {
    let (mut world, service) = start();
    for (path, says) in [("/none", "404"), ("/stray", "sent to another server")] {
        world = with_server(world, json!({ "url": service.url(&format!("{path}?key=oats")) }));
        let notices = world.play([say("hi")]).notices();
        assert_has(&notices, &["leaving out the tools of MCP server `barn`", says]);
        assert_lacks(&notices, "oats");
    }
}

#[test]
fn structured_content_reaches_the_model_once() {
    let (world, service) = start();
    let world = with_server(world, json!({ "url": service.url("/mcp") }));
    let rows = json!({ "rows": [{ "horse": "Ébène" }], "total": 1 });
    let cases = [
        ("1 row", &rows, 1),
        (r#"{ "total": 1, "rows": [{ "horse": "Ébène" }] }"#, &rows, 1),
        (&format!("Found:\n```json\n{rows:#}\n```"), &rows, 1),
        ("Ébène\nis here", &json!({ "result": "Ébène\nis here" }), 1),
        ("Ébène and others", &json!({ "horses": ["Ébène", "Dobbin"] }), 2),
    ];
    for (text, data, times) in cases {
        let result =
            json!({ "content": [{ "type": "text", "text": text }], "structuredContent": data });
        world.call("barn__reflect", result).output();
        let request = world.model.last_request();
        let shown = request["messages"].as_array().unwrap().last().unwrap()["content"].to_string();
        assert_eq!(shown.matches("Ébène").count(), times, "{shown}");
    }
    let failed = json!({
        "content": [{ "type": "text", "text": "no" }],
        "structuredContent": { "retryAfter": 17 },
        "isError": true,
    });
    world.call("barn__reflect", failed).assert_refused(&["no", r#"{"retryAfter":17}"#]);
}
