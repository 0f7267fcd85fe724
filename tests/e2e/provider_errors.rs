//! A provider that refuses, breaks or is not there.

use crate::support::*;

fn impatient() -> World {
    World::new().with_settings("pi", json!({ "retries": 0 }))
}

#[test]
fn an_unreachable_provider_fails_at_once_with_its_address() {
    // Bound and not listening, the port refuses connections and no other test can take it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    let turn = World::new()
        .with_provider(json!({ "baseUrl": format!("http://me:hunter2@{address}/v1") }))
        .run("go");
    turn.assert_failed(
        1,
        "provider_unreachable",
        &[&format!("running at http://{address}/v1"), "baseUrl"],
    );
    assert!(turn.events("retry").is_empty());
    assert_lacks(&turn.stderr, "hunter2");
}

#[test]
fn a_lasting_refusal_gets_its_code_and_fix_and_no_retry() {
    let error = |status, error: Value| Reply::status(status, json!({ "error": error }));
    let cases = [
        (error(401, json!({ "message": "bad key" })), "auth_failed", "apiKey"),
        (error(404, json!({ "code": "model_not_found" })), "model_not_found", "the model's name"),
        (error(429, json!({ "code": "insufficient_quota" })), "quota_exhausted", "add credit"),
        (
            error(400, json!({ "code": "context_length_exceeded" })),
            "context_overflow",
            "new session",
        ),
        (
            error(400, json!({ "message": "prompt is too long: 9 > 8" })),
            "context_overflow",
            "9 > 8",
        ),
        (error(400, json!({ "message": "no such field" })), "provider_rejected", "no such field"),
        (Reply::status(200, "model is not loaded"), "bad_response", "not loaded"),
        (Reply::events([json!("{broken")]), "bad_response", "not JSON"),
    ];
    for (reply, code, says) in cases {
        let world = World::new();
        world.play([reply, say("hi")]).assert_failed(1, code, &["local/m ", says]);
        assert_eq!(world.model.requests().len(), 1);
    }
}

#[test]
fn an_error_inside_a_stream_is_read_in_each_api() {
    let overloaded = json!({ "type": "overloaded_error", "message": "Overloaded" });
    for (api, event) in APIS.into_iter().zip([
        json!({ "error": overloaded }),
        json!({ "type": "response.failed", "response": { "error": overloaded } }),
        json!({ "type": "error", "error": overloaded }),
    ]) {
        impatient().with_api(api).play([Reply::events([event])]).assert_failed(
            1,
            "provider_unavailable",
            &["Overloaded"],
        );
    }
}

#[test]
fn a_huge_error_is_clipped() {
    let turn = impatient().play([Reply::status(500, "long ".repeat(1 << 20))]);
    turn.assert_failed(1, "provider_unavailable", &["…"]);
    assert!(turn.stdout.len() < 3_000);
}

#[test]
fn a_silent_provider_is_given_up_on() {
    let turn = impatient().with_limit("modelIdleMs", 100).play([Reply::Stalled(Vec::new())]);
    turn.assert_failed(1, "provider_unavailable", &["limits.modelIdleMs"]);
}
