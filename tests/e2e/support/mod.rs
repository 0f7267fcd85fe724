//! What the tests share.

mod client;
mod gateway;
mod guests;
mod issuer;
mod model;
mod postgres;
mod registry;
mod replies;
mod resident;
mod terminal;
mod turn;
mod user;
mod world;

use std::time::{Duration, Instant};

pub use serde_json::{Value, json};

pub use self::client::{Answered, Client};
pub use self::gateway::Gateway;
pub use self::guests::{
    build_plugin, checkout, counterpart, full_search_path, npm_program, repack, search_path, tools,
    wat_hook,
};
pub use self::issuer::{FAR_FUTURE, Issuer, chatgpt_token};
pub use self::model::Model;
pub use self::postgres::{Postgres, PostgresServer};
pub use self::registry::Registry;
pub use self::replies::{APIS, Api, Part, Reply, call, say};
pub use self::resident::Resident;
pub use self::terminal::Terminal;
pub use self::turn::{Called, Finished, Running};
pub use self::world::World;

/// A picture of one pixel.
pub const GIF: &[u8] =
    b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

/// A square picture that takes three bytes for each pixel.
pub fn noisy_png(side: u32) -> Vec<u8> {
    let (mut pixels, mut file) = (image::RgbImage::new(side, side), Vec::new());
    fastrand::Rng::with_seed(1).fill(&mut pixels);
    pixels.write_to(&mut std::io::Cursor::new(&mut file), image::ImageFormat::Png).unwrap();
    file
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}

/// Asserts that in a session's `messages` each call is followed by its one result.
#[track_caller]
pub fn assert_valid(messages: &[Value]) {
    let mut awaited = std::collections::VecDeque::new();
    for message in messages {
        assert_eq!(message.get("call_id"), awaited.pop_front(), "{messages:#?}");
        let parts = message["content"].as_array().into_iter().flatten();
        awaited.extend(parts.filter(|part| part["type"] == "tool_call").map(|call| &call["id"]));
    }
    assert!(awaited.is_empty(), "{messages:#?}");
}

/// What the test hook should do.
pub fn act(act: &str, with: impl Into<Value>) -> Value {
    json!({ "act": act, "with": with.into() })
}

/// The field `key` of each of `items`.
pub fn column<'a>(items: impl IntoIterator<Item = &'a Value>, key: &str) -> Value {
    items.into_iter().map(|item| item[key].clone()).collect()
}

/// A port of loopback that was free a moment ago.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Waits for another process. The deadline only ends a test that would hang.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed().as_secs() < 60, "it never happened");
        // It backs off, since a condition that asks the gateway counts against a quota on requests.
        let (least, most) = (Duration::from_millis(5), Duration::from_millis(200));
        std::thread::sleep((start.elapsed() / 10).clamp(least, most));
    }
}
