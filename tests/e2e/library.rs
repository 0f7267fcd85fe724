//! Many turns on one embedded host.

use std::sync::Arc;

use headstall::{
    CancellationToken, Channel, Config, Content, ErrorCode, Event, Home, Host, Outcome, Tenant,
    Tool, ToolContext, ToolError, TurnRequest, Unattended,
};

use crate::support::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Greeting {
    word: String,
}

struct Greet;

impl Tool for Greet {
    const NAME: &str = "greet";
    const DESCRIPTION: &str = "Greet the tenant.";
    type Arguments = Greeting;

    async fn call(
        &self,
        Greeting { word }: Greeting,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        assert_ne!(word, "crash");
        Ok(vec![format!("{word}, {}", context.tenant()).into()])
    }
}

/// Cancels its token at the first event that the function picks.
struct Signal(fn(&Event) -> bool, CancellationToken);

impl Channel for Signal {
    fn send(&self, event: Event) {
        if self.0(&event) {
            self.1.cancel();
        }
    }
}

async fn embed(world: &World) -> Tenant {
    let home = Home::open(world.home()).unwrap();
    let config = Config::load_from(&home).unwrap();
    Host::builder(home)
        .config(config)
        .tool(Greet)
        .build()
        .await
        .unwrap()
        .tenant("local".parse().unwrap())
}

fn request(world: &World, prompt: &str) -> TurnRequest {
    TurnRequest::new(prompt).workspace(world.workspace())
}

async fn run(tenant: &Tenant, request: TurnRequest) -> Outcome {
    tenant.run(request, Arc::new(Unattended)).await.outcome
}

fn completed(text: &str) -> Outcome {
    Outcome::Completed { text: text.into() }
}

#[tokio::test]
async fn an_embedders_tool_passes_the_schema_and_the_hooks_and_crashes_alone() {
    let world = World::new().with_rules(json!([{ "match": "rude", "action": "deny" }]));
    let calls = [json!("hello"), json!("rude"), json!(5), json!("crash")]
        .map(|word| Part::call("greet", json!({ "word": word })));
    world.model.will([Reply::Whole(calls.into()), say("done")]);
    assert_eq!(run(&embed(&world).await, request(&world, "go")).await, completed("done"));

    let sent = world.model.last_request();
    for (at, says) in (3..).zip(["hello, local", "Blocked by tool-policy", "are wrong", "crashed"])
    {
        assert_has(sent["messages"][at]["content"].as_str().unwrap(), &[says]);
    }
}

#[tokio::test]
async fn each_turn_gets_a_fresh_instance_and_a_trap_harms_no_other() {
    let world = World::new().on_test_harness();
    let tenant = embed(&world).await;
    let turn = |prompt| run(&tenant, request(&world, prompt));
    assert_eq!(turn("count turns").await, completed("1"));
    let (trapped, beside) = tokio::join!(turn("panic"), turn("count turns"));
    assert!(
        matches!(trapped, Outcome::Failed { error } if *error.code() == ErrorCode::PluginTrapped)
    );
    assert_eq!([beside, turn("count turns").await], [completed("1"), completed("1")]);
}

/// The runtime has one thread, so the second turn ends only if the spinning hook yields it.
#[tokio::test]
async fn a_spinning_hook_does_not_hold_up_other_turns() {
    let world = World::new()
        .with_hook("a", "[hooks.before_tool_call]\ntimeout_ms = 600000", json!({ "act": "spin" }))
        .with_limit("pluginCpuMs", 600_000);
    world.model.will([call("ls", json!({})), say("unbothered")]);
    let tenant = embed(&world).await;
    let (gated, stop) = (CancellationToken::new(), CancellationToken::new());
    let signal = Signal(|event| matches!(event, Event::ToolCall(_)), gated.clone());

    let spinning = tenant.run(request(&world, "go").interrupted_by(stop.clone()), Arc::new(signal));
    let (spinning, beside) = tokio::join!(spinning, async {
        gated.cancelled().await;
        let _stop = stop.drop_guard();
        run(&tenant, request(&world, "go")).await
    });
    assert_eq!([spinning.outcome, beside], [Outcome::Interrupted, completed("unbothered")]);
}

#[tokio::test]
async fn dropping_a_turn_interrupts_it_and_frees_its_session() {
    let world = World::new();
    world.model.will([Reply::Stalled(vec![Part::Text("Half".into())]), say("again")]);
    let tenant = embed(&world).await;
    let request = request(&world, "go").session("s".parse().unwrap());

    let streaming = CancellationToken::new();
    let signal = Signal(|event| matches!(event, Event::Text { .. }), streaming.clone());
    assert!(
        streaming
            .run_until_cancelled(tenant.run(request.clone(), Arc::new(signal)))
            .await
            .is_none()
    );
    assert_eq!(run(&tenant, request).await, completed("again"));
}
