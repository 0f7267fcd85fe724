//! Random sessions through the strict providers. Whatever has happened, the next turn completes.

use std::io::Cursor;

use fastrand::Rng;
use headstall::{
    CancellationToken, Channel, Config, Content, Event, Home, Host, Image, Outcome, Tenant,
    TenantId, Tool, ToolContext, ToolError, TurnRequest, TurnResult, Unattended,
};
use tokio::sync::Notify;

use super::strict::{ANSWER, MODELS};
use super::*;

/// `HEADSTALL_TEST_SESSIONS` asks for more.
const SESSIONS: u64 = 12;
const STEPS: usize = 25;
const WINDOW_BYTES: usize = 60_000;

/// Its schema has a choice at the root, a reference, a constant and an array with no items.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[schemars(extend(
    "$defs" = { "label": { "type": "string", "minLength": 1 } },
    "anyOf" = [
        { "properties": { "label": { "$ref": "#/$defs/label" } }, "required": ["label"] },
        { "properties": { "kind": { "const": "any" }, "list": { "type": "array" } }, "required": ["kind"] },
    ],
))]
struct Arguments {}

/// Waits in the middle of a turn, so that the test can steer or stop it.
#[derive(Clone, Default)]
struct Pause {
    reached: Arc<Notify>,
    released: Arc<Notify>,
}

impl Tool for Pause {
    const NAME: &str = "pause";
    const DESCRIPTION: &str = "Wait.";
    type Arguments = Arguments;

    async fn call(&self, _: Arguments, _: &ToolContext) -> Result<Vec<Content>, ToolError> {
        let released = self.released.notified();
        self.reached.notify_one();
        released.await;
        Ok(vec!["Resumed.".into()])
    }
}

/// A message that waits for the running turn lets that go on.
impl Channel for Pause {
    fn send(&self, event: Event) {
        if matches!(event, Event::Waiting { .. }) {
            self.released.notify_waiters();
        }
    }
}

struct Session {
    hosted: Hosted,
    tenant: Tenant,
    pause: Pause,
    random: Rng,
    /// What has happened, for a failure's message.
    story: Vec<String>,
}

fn png() -> Vec<u8> {
    let mut file = Vec::new();
    image::RgbImage::new(2, 2)
        .write_to(&mut Cursor::new(&mut file), image::ImageFormat::Png)
        .unwrap();
    file
}

impl Session {
    async fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let model = MODELS[seed as usize * 5 % MODELS.len()].id;
        let level = *random.choice(&["off", "minimal", "medium", "xhigh", "max"]).unwrap();
        let mut settings = json!({ "requireTool": random.u8(..3) == 0, "retries": 1 });
        if random.bool() {
            settings["temperature"] = json!(random.choice([0.2, 1.8]));
        }
        let story = vec![format!("seed {seed}: {model}, thinking {level}, {settings}")];
        let hosted = Hosted::new(model).thinking(level).with(|world| {
            world
                .with_settings("pi", settings)
                .with(json!({ "messages": { "queue": { "debounceMs": 0 } } }))
        });
        hosted.server.lock().window = Some(WINDOW_BYTES);
        for (name, content) in
            [("dot.gif", GIF.into()), ("dot.png", png()), ("long", b"oats and hay\n".repeat(900))]
        {
            hosted.world.write(name, content);
        }
        let (home, pause) = (Home::open(hosted.world.home()).unwrap(), Pause::default());
        let config = Config::load_from(&home).unwrap();
        let host = Host::builder(home).config(config).tool(pause.clone()).build().await.unwrap();
        Self { hosted, tenant: host.tenant(TenantId::local()), pause, random, story }
    }

    fn request(&self, text: &str) -> TurnRequest {
        TurnRequest::new(text)
            .session("s".parse().unwrap())
            .workspace(self.hosted.world.workspace())
    }

    async fn run(&self, request: TurnRequest) -> TurnResult {
        self.tenant.run(request, Arc::new(Unattended)).await
    }

    /// Has the model make up to two rounds of calls, and then do what is `last`.
    fn plan(&mut self, last: Option<Intent>) {
        let random = &mut self.random;
        let rounds = Vec::from_iter((0..random.u8(..3)).map(|_| {
            let calls = (0..random.u8(1..4)).map(|_| match random.u8(..7) {
                0 => ("no_such_tool", json!({})),
                1 => ("ls", json!("no object")),
                2 => ("ls", json!({})),
                file => ("read", json!({ "path": (["dot.gif", "dot.png", "long", "missing"][usize::from(file) - 3]) })),
            });
            Intent::Call(calls.collect())
        }));
        self.hosted.server.lock().intents = rounds.into_iter().chain(last).collect();
    }

    #[track_caller]
    fn assert_completed(&self, result: &TurnResult) {
        let story = self.story.join("\n");
        assert_eq!(self.hosted.server.lock().refusals, [""; 0], "{story}");
        assert_eq!(result.outcome, Outcome::Completed { text: ANSWER.into() }, "{story}");
    }

    /// Does one random thing.
    async fn disturb(&mut self) {
        let pause = Intent::Call(vec![("pause", json!({ "label": "a" }))]);
        let what = match self.random.u8(..10) {
            0..=2 => {
                let command = format!("/model {}", self.random.choice(&MODELS).unwrap().id);
                assert!(matches!(
                    self.run(self.request(&command)).await.outcome,
                    Outcome::Completed { .. }
                ));
                command
            }
            3 => {
                self.hosted
                    .world
                    .write("MEMORY.md", format!("The gate's code is {}.", self.random.u8(..3)));
                "a new memory".into()
            }
            4 => format!("/compact: {:?}", self.run(self.request("/compact")).await.outcome),
            5 => {
                let failures =
                    [refusal(401, "no"), refusal(503, "busy"), Reply::events([json!({})])];
                let failure = Intent::Fail(self.random.choice(failures).unwrap());
                self.plan(Some(failure.clone()));
                self.hosted.server.lock().intents.push_back(failure);
                let result = self.run(self.request("This will fail.")).await;
                assert!(matches!(result.outcome, Outcome::Failed { .. }), "{result:?}");
                "a failed turn".into()
            }
            6 => {
                self.plan(Some(pause));
                let token = CancellationToken::new();
                let stop = async {
                    self.pause.reached.notified().await;
                    token.cancel();
                    std::future::pending().await
                };
                let turn = self.run(self.request("Stop me.").interrupted_by(token.clone()));
                let result = tokio::select! { result = turn => result, never = stop => never };
                assert_eq!(result.outcome, Outcome::Interrupted, "{}", self.story.join("\n"));
                "a stopped turn".into()
            }
            7 => {
                self.plan(Some(pause));
                let steer = async {
                    self.pause.reached.notified().await;
                    self.tenant
                        .run(self.request("And another thing."), Arc::new(self.pause.clone()))
                        .await
                };
                let turn = async {
                    let result = self.run(self.request("Steer me.")).await;
                    self.assert_completed(&result);
                };
                let ((), steered) = tokio::join!(turn, steer);
                self.assert_completed(&steered);
                "a steered turn".into()
            }
            _ => {
                self.plan(None);
                let image =
                    Image::new(&if self.random.bool() { png() } else { GIF.into() }).unwrap();
                let result = self.run(self.request("Look.").image(image)).await;
                // A model of which nothing is known may refuse the very image that the turn is about.
                if result.model.as_deref() != Some("new/two") {
                    self.assert_completed(&result);
                }
                "an image".into()
            }
        };
        self.story.push(what);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn whatever_has_happened_the_next_turn_completes_and_no_known_rule_is_broken() {
    let sessions =
        std::env::var("HEADSTALL_TEST_SESSIONS").map_or(SESSIONS, |count| count.parse().unwrap());
    let mut asked = std::collections::BTreeSet::new();
    for seed in 0..sessions {
        let mut session = Session::new(seed).await;
        for _ in 0..STEPS {
            session.disturb().await;
            // Two things in a row leave other histories than each does alone.
            if session.random.u8(..3) > 0 {
                session.plan(None);
                let result = session.run(session.request("Go on.")).await;
                session.assert_completed(&result);
                session.story.push("a turn".into());
                asked.extend(result.model);
            }
        }
    }
    assert_eq!(asked.len(), MODELS.len(), "{asked:?}");
}
