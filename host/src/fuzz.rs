//! A fuzz target for each of the host's own parsers. None may panic, and some check an invariant.

use std::io::ErrorKind;
use std::path::Path;

use headstall_agent::cron::ScheduleInput;
use headstall_agent::parsers::{
    FrontMatter, Keywords, PluginSource, apply_edits, page_numbers, split_markdown,
};
use headstall_agent::{Command, Period};
use headstall_config::{Api, Config, File, Quirks, SchemaProfile, Source, StoredSecrets};
use headstall_jail::workspace;
use headstall_models::adapt::schema as dialects;
use headstall_models::draft::Draft;
use headstall_models::{Outline, failure, vetting, wire};
use headstall_sandbox::plugins::{self, Manifest, Package};
use headstall_types::ids::SessionKey;
use headstall_types::secret::Redactor;
use headstall_types::{TenantId, schema};
use serde_json::{Map, Value, json};

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// Valid inputs to start from.
    pub seeds: &'static [&'static [u8]],
}

pub const TARGETS: [Target; 26] = [
    Target {
        name: "command",
        run: command,
        seeds: &[b"/new --carry a/b", b" /compact keep it", b"/queue steer"],
    },
    Target { name: "component", run: component, seeds: &[plugins::PROBE] },
    Target { name: "config", run: config, seeds: &[CONFIG.as_bytes()] },
    Target {
        name: "database",
        run: database,
        seeds: &[
            b"postgres://a:b?@c:1/d?sslmode=verify-full&sslrootcert=%2Fe&connect_timeout=1",
            b"host=a sslrootcert = 'b\\' c' sslmode=verify-ca",
        ],
    },
    Target { name: "edit", run: edit, seeds: &[b"one\r\ntwo\r\nthree\0one\ntwo\0four"] },
    Target {
        name: "git-alias",
        run: workspace::fuzz::alias,
        seeds: &[b"log -1 --pretty=format:'%h -%d' \"a b\"", b"rebase --exec=a"],
    },
    Target {
        name: "git-config",
        run: workspace::fuzz::config,
        seeds: &[b"[a]\nb\nc = \" d\\n\\\"#\"\n[e \"f.\\\\g\"]\nh = i\\\nj\n[k.l]m="],
    },
    Target { name: "git-pointer", run: workspace::fuzz::pointer, seeds: &[b"gitdir: ../a b\r\n"] },
    Target {
        name: "git-todo",
        run: workspace::fuzz::todo,
        seeds: &[b"pick 1234 a\r\n\texec b\nx c\n# exec d"],
    },
    Target {
        name: "include",
        run: include,
        seeds: &[b"{ $include: ['1', '2'], a: { b: 1 } }\0{ a: { $include: '2' } }\0{ a: [2] }"],
    },
    Target { name: "json-values", run: json_values, seeds: &[br#"{"a":[1,"\",",{}],"b":null}"#] },
    Target { name: "manifest", run: manifest, seeds: &[MANIFEST.as_bytes()] },
    Target { name: "markdown", run: markdown, seeds: &[b"a\n\n```rust\nb\n```\n~~~~\nc"] },
    Target { name: "period", run: period, seeds: &[b"2026-01-31T12:00:00Z\x009999-12-31"] },
    Target { name: "proxy", run: proxy, seeds: &[b"http://a@B.test.:81/c?d", b"[::1]:443"] },
    Target {
        name: "redaction",
        run: redaction,
        seeds: &[b"sk-a-key-of-some-twenty-letters\0say sk-a-key-of-some-twenty-letters"],
    },
    Target {
        name: "keywords",
        run: keywords,
        seeds: &["Straße 蹄鉄 ม้า 2027-03\0memory/a.md".as_bytes()],
    },
    Target { name: "pages", run: pages, seeds: &[b"1-3, 7,9-"] },
    Target { name: "request", run: request, seeds: &[REQUEST.as_bytes()] },
    Target {
        name: "schedule",
        run: schedule,
        seeds: &[b"*/5 9-17 L * 1#2\0Europe/Berlin", b"2027-03-28T02:30\0UTC", b"in 20m"],
    },
    Target { name: "session-id", run: session_id, seeds: &[b"a user\x1fs1", b" s1"] },
    Target { name: "schema", run: schema, seeds: &[SCHEMA.as_bytes()] },
    Target {
        name: "skill",
        run: skill,
        seeds: &[b"---\nname: a\ndescription: Use when: b\n---\n"],
    },
    Target {
        name: "sockets",
        run: workspace::fuzz::sockets,
        seeds: &[b"Num\n0: 2 0 10000 1 01   17 /a b\n0: 2 0 0 1 01 18 @c\n0: 3 0 0 1 03 19\n"],
    },
    Target {
        name: "source",
        run: source,
        seeds: &[b"oci://example.com/a/b:1", b"https://example.com/a.wasm", b"~/a.wasm"],
    },
    Target { name: "stream", run: stream, seeds: &[STREAM.as_bytes()] },
];

const CONFIG: &str = r#"{ // a comment
  models: { providers: { a: { baseUrl: "https://example.com/v1", apiKey: "${KEY}", models: [{ id: 'm' }] } } },
  agents: { defaults: { model: { primary: "a/m", fallbacks: ["a/n"] }, heartbeat: { every: "1h 5m" } }, list: [{ id: "b" },] },
  tools: { deny: ["exec"] }, plugins: { entries: { c: { config: { d: [1, null] } } } },
}"#;
const MANIFEST: &str = "id = 'a'\nversion = '1.0.0'\n[harness]\nclaims = ['a/*']\n[commands.b]\npurpose = 'c'\n\
    [hooks.before_tool_call]\ntools = ['group:fs']\n[programs.d]\n[grants]\nhosts = ['e.example']\n[config]\ntype = 'object'";
const REQUEST: &str = r#"{"stream":true,"system":[{"text":"a"}],"tools":[{"type":"function","name":"b"}],
    "messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:,"}}]}],"input":[{"role":"user","content":"c"}]}"#;
const SCHEMA: &str = r##"{"type":"object","properties":{"a":{"$ref":"#/$defs/b"}},"required":["a"],
    "$defs":{"b":{"anyOf":[{"$ref":"#/$defs/c"},{"items":{"$ref":"#/$defs/c"}}]},"c":{"pattern":"^a+$"}}}"##;
/// An event a line, from all three APIs.
const STREAM: &str = r#"{"choices":[{"delta":{"content":"a","tool_calls":[{"index":0,"id":"b","function":{"name":"c","arguments":"{"}}]}}]}
{"type":"response.output_item.added","item":{"type":"function_call","id":"a","name":"b"}}
{"type":"response.function_call_arguments.delta","item_id":"a","delta":"{}"}
{"type":"response.output_item.done","item":{"type":"message","content":[{"type":"output_text","text":"a"}]}}
{"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"a","name":"b","input":{}}}
{"type":"content_block_delta","index":0,"delta":{"partial_json":"{}","signature":"a"}}
{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":1,"output_tokens":2}}
{"type":"response.completed","response":{"usage":{"input_tokens":1}},"choices":[{"finish_reason":"stop"}]}
[DONE]"#;

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

fn command(bytes: &[u8]) {
    let _ = Command::parse(&text(bytes));
}

fn component(bytes: &[u8]) {
    let _ = plugins::Outline::of(bytes).and_then(|outline| outline.check_contract());
    let _ = Package::read(bytes.to_vec());
}

/// A setting that is written into a config is there afterwards, and one that is removed is not.
fn config(bytes: &[u8]) {
    let text = text(bytes);
    // An include would read files.
    if text.contains("include") {
        return;
    }
    let _ = Config::default().for_tenant(&text, StoredSecrets::new());
    let Ok(config) = Config::parse(&text) else { return };
    let _ = config.expand(&text);
    let edit = config.source.set(&["limits".into(), "skills".into()], json!(7));
    let edited = config.with(&[edit]).map(|edited| edited.sections.limits.skills.get());
    assert_eq!(edited, Ok(7));
    let path = ["agents".into()];
    for edit in config.source.remove(&path).into_iter().chain(config.source.rename(&path, "a b")) {
        let edited = config.source.with(&[edit]).map(|edited| edited.value()["agents"].take());
        assert_eq!(edited, Ok(Value::Null));
    }
}

fn edit(bytes: &[u8]) {
    let text = text(bytes);
    let pieces = Vec::from_iter(text.split('\0'));
    let edits = pieces[1..].chunks_exact(2).filter(|pair| !pair[0].is_empty());
    let edits =
        Value::from_iter(edits.map(|pair| json!({ "oldText": pair[0], "newText": pair[1] })));
    let _ = serde_json::from_value::<Vec<_>>(edits).map(|edits| apply_edits(pieces[0], &edits));
}

/// Each piece is a file, whose name is its number.
fn include(bytes: &[u8]) {
    let text = text(bytes);
    let read = |path: &Path| {
        let number = path.to_str().and_then(|name| name.parse().ok());
        let piece = number.and_then(|number| text.split('\0').nth(number));
        let piece = piece.ok_or(ErrorKind::NotFound)?;
        Ok(File { path: Some(path.into()), ..File::unsaved(path.display(), piece) })
    };
    let _ = read("0".as_ref()).map(|root| Source::load_with(root, &read).map(|all| all.value()));
}

fn manifest(bytes: &[u8]) {
    let _ = Manifest::parse(bytes);
}

fn json_values(bytes: &[u8]) {
    fn count(value: &Value) -> usize {
        let items = value.as_array().into_iter().flatten().map(count);
        let fields = value.as_object().into_iter().flatten().map(|(_, field)| 1 + count(field));
        1 + items.chain(fields).sum::<usize>()
    }
    let parsed = serde_json::from_slice(bytes).map_or(0, |value| count(&value));
    assert!(headstall_types::json::count_values(bytes) >= parsed);
}

fn markdown(data: &[u8]) {
    let pieces = split_markdown(&String::from_utf8_lossy(data).repeat(8), 200);
    assert!(pieces.iter().all(|piece| piece.encode_utf16().count() <= 200));
}

fn period(bytes: &[u8]) {
    let text = text(bytes);
    let mut ends = text.split('\0');
    let _ = Period::parse(ends.next(), ends.next());
}

/// A query is followed by a note.
fn keywords(bytes: &[u8]) {
    let text = text(bytes);
    let (query, note) = text.split_once('\0').unwrap_or((&text, &text));
    assert!(Keywords::of(query).rank([("", note)].into_iter()).len() <= 1);
}

fn pages(bytes: &[u8]) {
    if let Ok(numbers) = page_numbers(&text(bytes), 20) {
        assert!((1..=20).contains(&numbers.len()) && numbers.is_sorted() && numbers[0] > 0);
    }
}

/// A schedule that is accepted moves on.
fn schedule(bytes: &[u8]) {
    let (text, now) = (text(bytes), "2027-01-01T00:00:00Z".parse().unwrap_or_default());
    let (when, tz) = text.split_once('\0').map_or((&*text, None), |(when, tz)| (when, Some(tz)));
    for key in ["at", "expr"] {
        let input: ScheduleInput =
            serde_json::from_value(json!({ key: when, "tz": tz })).unwrap_or_default();
        if let Ok(schedule) = input.resolve(now, std::time::Duration::from_secs(1)) {
            assert!(schedule.next(now).is_ok_and(|next| next.is_none_or(|next| next > now)));
        }
    }
}

/// A stored id is read as one session of one user, which is stored under an id that reads the same.
fn session_id(bytes: &[u8]) {
    let read = |stored: &str| SessionKey::from_stored(&TenantId::local(), stored);
    if let Ok(key) = read(&text(bytes)) {
        assert_eq!(read(&key.stored_id()), Ok(key));
    }
}

/// Redaction leaves no key, unless the key overlaps the placeholder that replaces it.
fn redaction(bytes: &[u8]) {
    let text = text(bytes);
    let Some((key, said)) = text.split_once('\0') else { return };
    let (mut redactor, mut said) = (Redactor::default(), said.to_owned());
    redactor.add(key);
    redactor.redact(&mut said);
    assert!(key.len() < 12 || key.contains(['[', ']', ' ']) || !said.contains(key));
}

/// A request that has passed the vetting passes it again.
fn request(bytes: &[u8]) {
    Outline::of(bytes);
    for api in Api::PROXIED {
        let Ok(mut body) = serde_json::from_slice::<Map<_, _>>(bytes) else { return };
        if vetting::vet_request(api, &mut body, &[]).is_ok() {
            assert!(vetting::vet_request(api, &mut body, &[]).is_ok());
        }
    }
}

fn schema(bytes: &[u8]) {
    let Ok(schema) = serde_json::from_slice(bytes) else { return };
    let _ = schema::validator(&schema).map(|validator| validator.is_valid(&schema));
    let portable = dialects::portable(&schema).unwrap_or(schema);
    assert_eq!(dialects::portable(&portable), None);
    let quirks = Quirks { tool_schema_profile: Some(SchemaProfile::Basic), ..Quirks::default() };
    dialects::in_dialect(&portable, &quirks);
}

fn skill(bytes: &[u8]) {
    let _ = FrontMatter::parse(&text(bytes));
}

fn database(bytes: &[u8]) {
    headstall_store::Postgres::describe(&text(bytes));
}

/// The user may grant the host that is parsed, so it must never be a glob.
fn proxy(bytes: &[u8]) {
    let Ok(uri) = text(bytes).parse() else { return };
    for method in [reqwest::Method::CONNECT, reqwest::Method::GET] {
        if let Ok((_, host)) = headstall_net::egress::target_of(&method, &uri) {
            assert!(!host.contains(['*', '?']), "{host}");
        }
    }
}

fn source(bytes: &[u8]) {
    let _ = PluginSource::parse(&text(bytes));
}

fn stream(bytes: &[u8]) {
    let text = text(bytes);
    failure::from_response(reqwest::StatusCode::BAD_REQUEST, &Default::default(), &text);
    for api in Api::PROXIED.into_iter().chain([Api::Ollama]) {
        let (mut decoder, mut draft) = (wire::decoder(api), Draft::default());
        for data in text.lines() {
            let _ = wire::decode(decoder.as_mut(), data, &mut draft);
        }
        let _ = draft.finish();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_target_outlasts_damage_to_its_seeds() {
        let mut random = fastrand::Rng::with_seed(6);
        for Target { run, seeds, .. } in TARGETS {
            for seed in seeds.iter().cycle().take(300) {
                let mut bytes = seed.to_vec();
                for _ in 0..random.u8(..4) {
                    let (at, from) = (random.usize(..=bytes.len()), random.usize(..seed.len()));
                    let piece = seed[from..].iter().take(random.usize(..12)).copied();
                    bytes.splice(at..bytes.len().min(at + random.usize(..8)), piece);
                }
                run(&bytes);
            }
        }
    }
}
