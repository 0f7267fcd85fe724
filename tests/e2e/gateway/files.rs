//! `/v1/workspace`.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::*;

fn names(client: &Client, query: &str) -> Value {
    column(client.get(&format!("/v1/workspace{query}")).as_array().unwrap(), "name")
}

/// Starts an upload of no stated length, and sends its first chunk.
fn start_upload(gateway: &Gateway, client: &Client, path: &str, first: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(gateway.url.trim_start_matches("http://")).unwrap();
    write!(
        socket,
        "PUT /v1/workspace?path={path} HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer {}\r\n\
         Transfer-Encoding: chunked\r\nConnection: close\r\n\r\n",
        client.token
    )
    .unwrap();
    send_chunk(&mut socket, first);
    socket
}

/// The gateway may have answered and closed already.
fn send_chunk(socket: &mut TcpStream, chunk: &[u8]) {
    let _ =
        socket.write_all(&[format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
}

fn status_after_the_last_chunk(mut socket: TcpStream) -> String {
    send_chunk(&mut socket, b"");
    let mut line = [0; 12];
    socket.read_exact(&mut line).unwrap();
    String::from_utf8_lossy(&line[9..]).into()
}

#[test]
fn an_agent_reads_what_was_uploaded_and_what_it_writes_is_downloaded() {
    let world = World::new();
    let (_gateway, [acme, other]) = serve(&world, ["acme", "other"]);
    let orders = "id,süm\r\n7,12\r\n".repeat(100_000);
    acme.upload("PUT /v1/workspace?path=in/März%20%26%20April.csv", orders.clone()).ok();
    tool(&world, &acme, "exec", json!({ "command": "cp in/* copy.html; ln -s copy.html link" }));

    let copy = acme.call("GET /v1/workspace?path=link");
    assert!(copy.text == orders);
    assert_eq!(copy.headers["content-type"], "application/octet-stream");
    assert_eq!(copy.headers["content-security-policy"], "sandbox");
    let listed = acme.get("/v1/workspace");
    assert_eq!(column(listed.as_array().unwrap(), "type"), json!(["file", "folder", "link"]));
    assert_eq!(listed[0]["size"], orders.len());
    assert_eq!(names(&acme, "?path=in"), json!(["März & April.csv"]));
    assert_eq!(names(&other, ""), json!([]));
    other.call("GET /v1/workspace?path=copy.html").assert_error(404, "not_found", &[]);
}

#[test]
fn a_folder_comes_in_pages() {
    let world = World::new();
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    for name in ["c", "a%26", "e", "b%0A", "d"] {
        acme.upload(&format!("PUT /v1/workspace?path=x%20y/{name}"), "").ok();
    }
    let (mut pages, mut query) = (Vec::new(), Some("?path=x%20y&limit=2".to_owned()));
    while let Some(next) = query {
        let link = acme.call(&format!("GET /v1/workspace{next}")).headers.get("link").cloned();
        query = link.map(|link| link.to_str().unwrap().split(['<', '>']).nth(1).unwrap().into());
        pages.push(names(&acme, &next));
    }
    assert_eq!(json!(pages), json!([["a&", "b\n"], ["c", "d"], ["e"]]));
}

#[test]
fn no_path_leads_out_of_the_workspace_or_into_a_pipe() {
    let world = World::new();
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let outside = world.root().join("outside");
    std::fs::write(&outside, "kept").unwrap();
    let plant = format!("ln -s {} link; ln -s ../.. up; mkfifo pipe", outside.display());
    tool(&world, &acme, "exec", json!({ "command": plant }));
    for path in ["link", "up/headstall.db", "../x", outside.to_str().unwrap(), "pipe", "", "a%00"] {
        for method in ["GET", "PUT"] {
            let route = format!("{method} /v1/workspace?path={path}");
            acme.upload(&route, "new").assert_error(400, "invalid_input", &[]);
        }
    }
    assert_eq!(std::fs::read_to_string(outside).unwrap(), "kept");
    acme.upload("PUT /v1/workspace?path=~/note", "mine").ok();
    assert_eq!(names(&acme, "?path=~"), json!(["note"]));
}

#[test]
fn an_upload_that_breaks_off_or_outgrows_the_quota_leaves_the_old_file() {
    let world = World::new();
    let (gateway, [acme, _]) = limited(&world, "storedMib=4");
    acme.upload("PUT /v1/workspace?path=f", "old").ok();
    let entries = || names(&acme, "").as_array().unwrap().len();

    let broken = start_upload(&gateway, &acme, "f", &vec![1; 1 << 20]);
    wait_until(|| entries() == 2);
    drop(broken);
    wait_until(|| entries() == 1);
    let endless = start_upload(&gateway, &acme, "f", &vec![1; 5 << 20]);
    assert_eq!(status_after_the_last_chunk(endless), "429");
    let stated = acme.upload("PUT /v1/workspace?path=f", vec![1; 5 << 20]);
    stated.assert_error(429, "quota_exceeded", &["storedMib"]);

    assert_eq!((entries(), acme.call("GET /v1/workspace?path=f").text), (1, "old".into()));
    acme.upload("PUT /v1/workspace?path=f", vec![1; 3 << 20]).ok();
}

#[test]
fn an_upload_cannot_go_on_in_a_deleted_file_where_nothing_counts_it() {
    let world = World::new();
    let (gateway, [acme]) = serve(&world, ["acme"]);
    let mut upload = start_upload(&gateway, &acme, "f", b"first");
    wait_until(|| names(&acme, "") != json!([]));
    acme.call("DELETE /v1/workspace?path=.").ok();
    send_chunk(&mut upload, b"second");
    assert_eq!(status_after_the_last_chunk(upload), "400");
}

#[test]
fn a_tenant_that_is_over_its_quota_can_see_what_to_delete() {
    let world = World::new();
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    acme.upload("PUT /v1/workspace?path=big", vec![1; 2 << 20]).ok();
    world.headstall(&["tenant", "quota", "acme", "storedMib=1"]).succeeded();
    wait_until(|| acme.message("s", "go").status == 429);
    assert_eq!(acme.get("/v1/workspace")[0]["size"], 2 << 20);
}
