//! A client of the gateway. A route is written as `GET /v1/sessions`.

use std::io::{BufRead, BufReader, Lines};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::blocking::{RequestBuilder, Response};
use reqwest::header::HeaderMap;

use super::{Value, assert_has, json, wait_until};

/// It only ends a test that would hang.
const DEADLINE: Duration = Duration::from_secs(90);

#[derive(Clone)]
pub struct Client {
    pub token: String,
    url: String,
    http: reqwest::blocking::Client,
    headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Answered {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

pub struct Events {
    lines: Lines<BufReader<Response>>,
    pub last_id: Option<String>,
}

impl Client {
    pub fn new(url: &str, token: &str) -> Self {
        #[expect(deprecated, reason = "it is the provider that the host has")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]);
        let http = http.timeout(DEADLINE).build().unwrap();
        Self { token: token.into(), url: url.into(), http, headers: Vec::new() }
    }

    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name, value.into()));
        client
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.into(), ..self.clone() }
    }

    /// Each page of the list at `path`, which has a query.
    #[track_caller]
    pub fn pages(&self, path: &str) -> Vec<Value> {
        let (route, query) = path.split_once('?').unwrap();
        let (mut next, mut pages) = (Some(query.to_owned()), Vec::new());
        while let Some(query) = next {
            let page = self.call(&format!("GET {route}?{query}"));
            let link = page.headers.get("link").map(|link| link.to_str().unwrap());
            next = link.map(|link| link[2..link.find('>').unwrap()].into());
            pages.push(page.ok());
        }
        pages
    }

    fn request(&self, route: &str) -> RequestBuilder {
        let (method, path) = route.split_once(' ').unwrap();
        let request = self.http.request(method.parse().unwrap(), format!("{}{path}", self.url));
        let request =
            if self.token.is_empty() { request } else { request.bearer_auth(&self.token) };
        self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value))
    }

    pub fn upload(&self, route: &str, body: impl Into<Vec<u8>>) -> Answered {
        let response = self.request(route).body(body.into()).send().unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        // That stream never ends. It starts with the sessions and the questions.
        let text = match status == 200 && route.starts_with("GET /v1/events") {
            true => {
                let events = Events { lines: BufReader::new(response).lines(), last_id: None };
                Value::from_iter(events.take(2)).to_string()
            }
            false => response.text().unwrap(),
        };
        Answered { status, headers, text }
    }

    /// The body of the response, which need not be text.
    pub fn download(&self, route: &str, body: impl Into<Vec<u8>>) -> Vec<u8> {
        let response =
            self.request(route).header("content-type", "application/json").body(body.into()).send();
        response.unwrap().error_for_status().unwrap().bytes().unwrap().into()
    }

    pub fn send(&self, route: &str, body: Value) -> Answered {
        self.upload(route, body.to_string())
    }

    pub fn call(&self, route: &str) -> Answered {
        self.upload(route, [])
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call(&format!("GET {path}")).ok()
    }

    pub fn message(&self, session: &str, text: &str) -> Answered {
        self.send(&format!("POST /v1/sessions/{session}/messages"), json!({ "text": text }))
    }

    /// Runs a turn in session `s`, and returns its answer.
    #[track_caller]
    pub fn say(&self, text: &str) -> String {
        let result = self.message("s", text).ok();
        assert_eq!(result["status"], "completed", "{result:#}");
        result["text"].as_str().unwrap().into()
    }

    /// Starts a turn in session `s`.
    pub fn start(&self, text: &str) -> Events {
        self.start_in("s", json!({ "text": text }))
    }

    pub fn start_in(&self, session: &str, message: Value) -> Events {
        Events::of(self.streamed_message(session, message))
    }

    /// The events of a turn that arrive before its gateway is killed.
    pub fn events_until_killed(&self, session: &str, text: &str) -> Vec<Value> {
        let response = self.streamed_message(session, json!({ "text": text })).send();
        let lines =
            response.into_iter().flat_map(|one| BufReader::new(one).lines().map_while(Result::ok));
        lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok()).collect()
    }

    fn streamed_message(&self, session: &str, message: Value) -> RequestBuilder {
        let request = self.request(&format!("POST /v1/sessions/{session}/messages"));
        request.header("accept", "text/event-stream").body(message.to_string())
    }

    /// Sends a file to session `s`.
    pub fn attach(&self, file: &[u8]) -> Answered {
        let attachments = json!([{ "data": BASE64_STANDARD.encode(file) }]);
        self.send(
            "POST /v1/sessions/s/messages",
            json!({ "text": "look", "attachments": attachments }),
        )
    }

    pub fn follow(&self) -> Events {
        Events::of(self.request("GET /v1/sessions/s/events"))
    }

    pub fn follow_all(&self) -> Events {
        Events::of(self.request("GET /v1/events"))
    }

    /// Waits until the list at `path` holds something, and returns the first.
    pub fn first_of(&self, path: &str) -> Value {
        wait_until(|| !self.get(path)[0].is_null());
        self.get(path)[0].clone()
    }

    /// The text of each entry of session `s` that has this role.
    pub fn said_by(&self, role: &str) -> Vec<String> {
        let session = self.get("/v1/sessions/s");
        let entries =
            session["messages"].as_array().unwrap().iter().filter(|entry| entry["role"] == role);
        entries.filter_map(|entry| Some(entry["content"][0]["text"].as_str()?.into())).collect()
    }

    /// The field `key` of each row of its ledger.
    pub fn billed(&self, key: &str) -> Value {
        super::column(self.get("/v1/usage")["requests"].as_array().unwrap(), key)
    }
}

impl Answered {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!(self.status < 300, "{self:#?}");
        self.json()
    }

    #[track_caller]
    pub fn assert_error(&self, status: u16, code: &str, says: &[&str]) {
        let error = &self.json()["error"];
        assert_eq!((self.status, &error["code"]), (status, &json!(code)), "{}", self.text);
        assert_has(error["message"].as_str().unwrap(), says);
        assert_eq!(self.headers.contains_key("retry-after"), matches!(status, 429 | 503));
    }
}

impl Events {
    fn of(request: RequestBuilder) -> Self {
        let response = request.send().unwrap();
        assert!(response.status() == 200, "{}", response.text().unwrap());
        Self { lines: BufReader::new(response).lines(), last_id: None }
    }

    #[track_caller]
    pub fn wait_for(&mut self, kind: &str) -> Value {
        let mut passed = Vec::new();
        let found =
            self.inspect(|event| passed.push(event.clone())).find(|event| event["type"] == kind);
        found.unwrap_or_else(|| panic!("no {kind} came after {passed:#?}"))
    }
}

impl Iterator for Events {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        let start = Instant::now();
        loop {
            // The comments that keep a stream open would also keep the client's timeout away.
            assert!(start.elapsed() < DEADLINE, "no further event came");
            match self.lines.next()?.unwrap().split_once(": ") {
                Some(("id", id)) => self.last_id = Some(id.into()),
                Some(("data", data)) => return Some(serde_json::from_str(data).unwrap()),
                _ => {}
            }
        }
    }
}
