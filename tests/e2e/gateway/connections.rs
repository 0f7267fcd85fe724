//! Clients that send too much, and more clients than the process has descriptors for.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::*;

/// Sends a whole request before it reads, as Python's `urllib` does. Returns the response.
fn post(gateway: &Gateway, token: &str, body: &[u8]) -> String {
    let mut stream = connect(gateway);
    let head = format!(
        "POST /v1/sessions/s/messages HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\
         authorization: Bearer {token}\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

fn connect(gateway: &Gateway) -> TcpStream {
    TcpStream::connect(gateway.url.strip_prefix("http://").unwrap()).unwrap()
}

#[test]
fn a_client_that_sends_a_refused_body_to_its_end_gets_the_refusal() {
    let world = World::new().with_limit("promptMib", 1);
    let (token, gateway, body) = (world.add_tenant("acme"), world.serve(), vec![b' '; 25 << 20]);
    assert_has(&post(&gateway, &token, &body), &["HTTP/1.1 413", "send less"]);
    assert_has(&post(&gateway, "wrong", &body), &["HTTP/1.1 401"]);
}

#[test]
fn at_the_descriptor_limit_a_new_client_is_told_to_retry_and_the_others_are_served() {
    let world = World::new();
    let token = world.add_tenant("acme");
    let mut serve = world.program("prlimit");
    serve.args(["--nofile=256:256", env!("CARGO_BIN_EXE_headstall"), "serve", "--listen", "0"]);
    let gateway = Gateway::start(serve.env("HEADSTALL_HOME", world.home()));
    let connected = gateway.client(&token);
    world.model.answers(|_| say("served"));
    assert_eq!(connected.say("hello"), "served");

    let idle = Vec::from_iter((0..64).map(|_| connect(&gateway)));
    assert_has(&post(&gateway, &token, br#"{"text":"hi"}"#), &["HTTP/1.1 503", "retry-after"]);
    assert_eq!(connected.say("hello"), "served");
    drop(idle);
    wait_until(|| post(&gateway, &token, br#"{"text":"hi"}"#).contains("served"));
}

#[test]
fn a_tenant_that_is_erased_and_added_again_works_in_a_new_folder() {
    let world = World::new();
    let gateway = world.serve();
    for (name, lacks) in [("first", "second"), ("second", "first")] {
        let client = gateway.client(&world.add_tenant("acme"));
        let write = call("write", json!({ "path": name, "content": "" }));
        world.model.will([write, call("ls", json!({})), say("done")]);
        client.say("go");
        let listing = world.model.last_request()["messages"][5].to_string();
        assert_has(&listing, &[name]);
        assert_lacks(&listing, lacks);
        world.headstall(&["tenant", "remove", "acme"]).succeeded();
    }
}
