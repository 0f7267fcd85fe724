//! `ask_user`, and the one record that a terminal or the API answers.

use std::sync::Arc;

use headstall::{Answer, Channel, Config, Event, Home, Host, Question, TenantId, TurnRequest};

use crate::support::*;

const SECRET: &str = "hu\"nter-2";

fn asking(fields: Value) -> World {
    let world = World::new();
    world.model.will([call("ask_user", json!({ "questions": fields })), say("thanks")]);
    world
}

fn about_feed() -> World {
    asking(
        json!([{ "question": "Which feed?", "options": ["oats", "hay"] }, { "question": "How much?" }]),
    )
}

fn for_a_secret() -> World {
    asking(json!([{ "question": "Password?", "secret": true }]))
}

fn told(world: &World) -> String {
    world.model.requests()[1]["messages"][3]["content"].as_str().unwrap().into()
}

#[test]
fn a_terminal_takes_an_options_number_or_any_text() {
    let world = about_feed();
    let mut terminal = Terminal::start(world.command(&["run", "go"]));
    for (shown, typed) in [("2. hay", "2\n"), ("The agent asks: How much?", " 3 scoops\n")] {
        terminal.wait_for(shown);
        terminal.press(typed);
    }
    assert_eq!(terminal.finish().0, Some(0));
    assert_eq!(told(&world), "Which feed?\nAnswer: hay\n\nHow much?\nAnswer: 3 scoops");
}

#[test]
fn with_nobody_to_ask_the_turn_goes_on() {
    assert_has(about_feed().run("go").calls()[0].output(), &["no answer", "nobody to ask"]);
}

#[test]
fn another_process_of_the_tenant_answers_the_same_record_once() {
    let world = about_feed();
    let mut terminal = Terminal::start(world.command(&["run", "go"]));
    terminal.wait_for("2. hay");
    let open = world.ask(&["questions", "list"]);
    let id = open[0]["id"].as_str().unwrap();
    let answer = |more: &[&str]| world.headstall(&[&["questions", "answer", id], more].concat());
    assert_eq!(world.ask(&["questions", "list", "--tenant", "other"]), json!([]));
    assert_has(&answer(&["a", "b", "--tenant", "other"]).stderr, &["no such question"]);
    assert_has(&answer(&["oats"]).stderr, &["each of its 2 fields"]);
    assert_eq!([(); 2].map(|()| answer(&["oats", "a lot"]).status), [Some(0), Some(1)]);
    assert_eq!(terminal.finish().0, Some(0));
    assert_has(&told(&world), &["Answer: a lot"]);
}

#[test]
fn a_dead_turns_question_is_not_open() {
    let world = about_feed();
    let mut running = Running::start(world.turn("go").arg("--await-answers"));
    running.wait_for("question");
    running.kill();
    assert_eq!(world.ask(&["questions", "list"]), json!([]));
}

#[test]
fn a_secret_is_masked_and_never_stored_even_when_the_model_repeats_it() {
    let world = for_a_secret();
    let ask =
        call("ask_user", json!({ "questions": [{ "question": "Password?", "secret": true }] }));
    world.model.will([
        ask,
        call("write", json!({ "path": "netrc", "content": SECRET })),
        call("exec", json!({ "command": "cat netrc; seq 5000" })),
        call("exec", json!({ "command": "ls ~ >saved" })),
        call("ask_user", json!({ "questions": [{ "question": format!("{SECRET}, sure?") }] })),
        say(&format!("saved {SECRET}")),
    ]);
    let mut terminal = Terminal::start(world.command(&["run", "--session", "s", "go"]));
    terminal.wait_for("hidden");
    let open = world.ask(&["questions", "list"]);
    let elsewhere =
        world.headstall(&["questions", "answer", open[0]["id"].as_str().unwrap(), SECRET]);
    assert_has(&elsewhere.stderr, &["where the turn is running"]);
    terminal.press(&format!("{SECRET}\n"));
    terminal.wait_for("asks: [secret answer], sure?");
    terminal.press("yes\n");
    assert_lacks(&terminal.finish().1, "nter-2");
    assert_eq!(world.read("saved").unwrap(), "");
    assert!(terminal.echoes());
    assert_has(&told(&world), &[SECRET]);
    assert_eq!(world.read("netrc").unwrap(), SECRET);
    assert!(!world.has_stored("nter-2"));
}

#[test]
fn a_session_whose_secret_cannot_be_masked_runs_no_turn_until_its_key_is_back() {
    let world = for_a_secret();
    let mut terminal = Terminal::start(world.command(&["run", "--session", "s", "go"]));
    terminal.wait_for("hidden");
    terminal.press(&format!("{SECRET}\n"));
    assert_eq!(terminal.finish().0, Some(0));
    world.headstall(&["sessions", "fork", "s", "copy"]).succeeded();

    let with_another_key = |session: &str, prompt: &str| -> Finished {
        let mut command = world.command(&["run", "--session", session, prompt]);
        command.env("HEADSTALL_SECRET_KEYS", "k".repeat(32)).output().unwrap().into()
    };
    world.model.will([say(&format!("it is {SECRET}")), say("afresh")]);
    assert_has(&with_another_key("s", "again").stderr, &["put the key back", "/new"]);
    let again = world.headstall(&["run", "--session", "s", "again"]);
    assert_eq!(again.succeeded(), "it is [secret answer]");
    with_another_key("copy", "/new").succeeded();
    assert_eq!(with_another_key("copy", "go").succeeded(), "afresh");
}

struct Forward(tokio::sync::mpsc::UnboundedSender<String>);

#[async_trait::async_trait]
impl Channel for Forward {
    fn send(&self, _: Event) {}

    async fn ask(&self, question: &Question) -> Option<Answer> {
        self.0.send(question.id.clone()).unwrap();
        std::future::pending().await
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_library_hands_a_secret_to_its_own_turn_without_storing_it() {
    let world = for_a_secret();
    let config = Config::load(world.config_file()).unwrap();
    let host =
        Host::builder(Home::open(world.home()).unwrap()).config(config).build().await.unwrap();
    let (tenant, (forward, mut asked)) =
        (host.tenant(TenantId::local()), tokio::sync::mpsc::unbounded_channel());
    let turn =
        tenant.run(TurnRequest::new("go").workspace(world.workspace()), Arc::new(Forward(forward)));
    let answer = async {
        let id = asked.recv().await.unwrap();
        tenant.questions().answer(&id, Answer::Values(vec![SECRET.into()])).await.unwrap();
    };
    let _ = tokio::join!(turn, answer);
    assert_has(&told(&world), &[SECRET]);
    assert!(!world.has_stored("nter-2"));
}
