//! Streamed HTTP, for a harness whose loop runs in a service.

use super::*;

fn streaming(grant: &str) -> World {
    let rest = format!(
        "[grants]\nhosts = ['{grant}']\n[secrets.token]\nhosts = ['barn.test']\nheader = 'x-key'"
    );
    let world = World::new()
        .with_harness("stray", &rest)
        .with_defaults(json!({ "agentRuntime": { "id": "stray" } }));
    let origins = json!({ "*.test": format!("http://{}", world.site.address()) });
    world.with_entry(
        "stray",
        json!({ "origins": origins, "secrets": { "token": "a-token-for-the-barn" } }),
    )
}

#[test]
fn a_secret_is_withheld_from_a_body_that_comes_a_byte_at_a_time() {
    let world = streaming("barn.test");
    world.site.will([Reply::Raw("one\r\ntwo a-token-for-the-barn!\nthree".into())]);
    let turn = world.run("stream https://barn.test/");
    assert_eq!(
        column(&turn.events("text"), "text"),
        json!(["one", "two [key withheld]!", "three"])
    );
    assert_eq!(world.site.last_header("x-key").unwrap(), "a-token-for-the-barn");
}

#[test]
fn lines_arrive_before_the_end_and_a_cancel_drops_the_request() {
    let world = streaming("barn.test").with_limit("cancelGraceMs", 600_000);
    world.site.will([Reply::Stalled(Vec::new())]);
    let mut running = world.start("stream https://barn.test/");
    running.wait_for("text");
    assert_eq!(running.interrupt().result()["status"], "interrupted");
}

#[test]
fn a_stream_is_held_to_the_grant_and_the_limits() {
    streaming("field.test").run("stream https://barn.test/").assert_failed(
        1,
        "denied",
        &["hosts = [\"barn.test\"]"],
    );
    let world =
        streaming("barn.test").with_limit("pluginHttpMib", 1).with_limit("modelIdleMs", 500);
    world.site.will([Reply::status(200, "x".repeat(2 << 20)), Reply::Stalled(Vec::new())]);
    for limit in ["pluginHttpMib", "modelIdleMs"] {
        world.run("stream https://barn.test/").assert_failed(1, "limit_exceeded", &[limit]);
    }
}
