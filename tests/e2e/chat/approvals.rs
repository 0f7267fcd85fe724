//! Approvals and questions.

use super::*;
use crate::codex;

#[test]
fn an_approval_shows_the_diff_and_how_long_always_lasts() {
    let world = asking_about(World::new(), "write").with_limit("approvalMemoryMs", 1_800_000);
    world.write("note", "hay\n");
    world.model.will([writing(), writing(), say("Noted.")]);
    let mut chat = Chat::start(&world, &["go"]);
    assert_has(
        &chat.see("Run this?"),
        &[
            "? write note\n  note +1 -1\n  1 - hay\n  1 + oats\n  tool-policy: mind the gate",
            "Always  this very call, in this session, for 30 minutes",
            "→ n  No",
        ],
    );
    assert_eq!(world.read("note").unwrap(), "hay\n");
    chat.press(UP);
    chat.send("");
    assert_eq!(chat.idle_after("Noted.").matches("? write").count(), 1);
    assert_eq!(world.read("note").unwrap(), "oats\n");
}

#[test]
fn a_command_is_shown_whole_and_a_reason_reaches_the_model() {
    let world = asking_about(World::new(), "exec");
    let command = format!("{}touch ran", "true\n".repeat(60));
    let run = || call("exec", json!({ "command": command, "timeout": 9 }));
    world.model.will([run(), say("Very well."), run(), say("So be it.")]);
    let mut chat = Chat::start(&world, &["go"]);
    let shown = chat.see("Run this?");
    assert_eq!(shown.matches("true\n").count(), 60);
    assert_has(&shown, &["touch ran timeout=9"]);
    chat.send("yes, but use the blue bucket");
    chat.idle_after("Very well.");
    assert_has(
        &told(&world),
        &["the user denied it", "The user says: yes, but use the blue bucket"],
    );
    assert_lacks(&world.headstall(&["audit", "--json"]).stdout, "bucket");

    chat.send("again");
    chat.see("Run this?");
    chat.send("");
    chat.idle_after("So be it.");
    assert_lacks(&told(&world), "The user says");
    assert_eq!(world.read("ran"), None);
}

#[test]
fn a_reason_reaches_codex_whether_a_hook_asks_or_codex_does() {
    let escalated = json!({ "cmd": "touch ran", "sandbox_permissions": "require_escalated", "justification": "why not" });
    let by_codex = codex::with_policy(
        codex::on_codex(),
        json!({ "approvalPolicy": "on-request", "sandbox": "read-only" }),
    );
    let by_a_hook = asking_about(codex::on_codex(), "exec");
    for (world, reply) in
        [(by_a_hook, codex::shell("touch ran")), (by_codex, codex::uses("exec_command", escalated))]
    {
        world.model.will([reply]);
        world.model.answers(|request| {
            say(if request.to_string().contains("blue bucket") { "Heard." } else { "Hm." })
        });
        let mut chat = Chat::start(&world, &["go"]);
        assert_has(&chat.see("Run this?"), &["touch ran"]);
        chat.send("use the blue bucket");
        chat.idle_after("Heard.");
        assert_eq!(world.read("ran"), None);
    }
}

#[test]
fn a_draft_is_no_answer_and_outlasts_the_question() {
    let world = asking_about(World::new(), "write");
    world.model.will([waiting("", ""), writing(), say("Done.")]);
    let mut chat = Chat::start(&world, &["go"]);
    chat.press("y");
    chat.see("› y\n");
    world.write("go", "");
    chat.see("Tab shows the question");
    chat.press("es");
    assert_lacks(&chat.see("› yes\n"), "Run this?");
    chat.press("\t");
    chat.see("Run this?");
    chat.send("");
    assert_has(&chat.idle_after("Done."), &["› yes\n"]);
    assert_eq!(world.read("note"), None);
}

#[test]
fn the_changes_so_far_can_be_read_before_an_answer() {
    let world = asking_about(World::new(), "exec");
    world.model.will([writing(), call("exec", json!({ "command": "touch ran" })), say("Done.")]);
    let mut chat = Chat::start(&world, &["go"]);
    chat.see("Run this?");
    chat.send("/diff");
    assert_has(&chat.see("+oats"), &["Run this?"]);
    chat.send("y");
    chat.idle_after("Done.");
    assert_eq!(world.read("ran").unwrap(), "");
}

#[test]
fn a_low_window_shows_the_command_with_the_choices() {
    let world = asking_about(World::new(), "exec");
    world.model.will([call("exec", json!({ "command": "touch ran" }))]);
    let mut chat = Chat::start(&world, &[]);
    chat.resize(8, 60);
    chat.see(&format!("files\n{}\npi", "─".repeat(60)));
    chat.send("go");
    chat.see("→ n  No");
    assert_has(&chat.screen().contents(), &["? exec touch ran", "Run this?", "y  Yes"]);
}

#[test]
fn a_question_that_is_answered_elsewhere_closes() {
    let world = asking_about(World::new(), "write");
    world.model.will([writing(), say("Done.")]);
    let mut chat = Chat::start(&world, &["go"]);
    chat.see("Run this?");
    let open = world.ask(&["questions", "list"]);
    world.headstall(&["questions", "answer", open[0]["id"].as_str().unwrap(), "y"]).succeeded();
    assert_lacks(&chat.idle_after("Done."), "Run this?");
}

#[test]
fn a_host_can_be_allowed_for_the_session() {
    let world = World::new();
    let origins = json!({ "barn.test": format!("http://{}", world.site.address()) });
    let world = world.with(json!({ "tools": { "exec": { "origins": origins } } }));
    world.site.answers(|_| Reply::Raw("oats".into()));
    let fetch = || call("exec", json!({ "command": "curl -s http://barn.test/" }));
    world.model.will([fetch(), fetch(), say("Done.")]);
    let mut chat = Chat::start(&world, &["go"]);
    assert_has(
        &chat.see("Allow it?"),
        &[
            "exec curl -s http://barn.test/",
            "wants to reach barn.test.",
            "adds it to tools.exec.hosts",
        ],
    );
    chat.send("s");
    assert_eq!(chat.idle_after("Done.").matches("\n  oats\n").count(), 2);
}

#[test]
fn a_question_takes_an_option_any_text_or_a_secret() {
    let world = World::new();
    let questions = json!([
        { "question": "Which feed?", "options": ["oats", "hay"] },
        { "question": "How much?", "options": ["a scoop"] },
        { "question": "Password?", "secret": true },
    ]);
    let save = call("write", json!({ "path": "netrc", "content": "hunter-2\n" }));
    world.model.will([call("ask_user", json!({ "questions": questions })), save, say("Done.")]);
    let mut chat = Chat::start(&world, &["go"]);
    for (question, keys) in [("2  hay", DOWN), ("How much?", "3 scoops"), ("hidden", "hunter-2")] {
        chat.see(question);
        chat.send(keys);
    }
    assert_has(&chat.idle_after("Done."), &["1 + [secret answer]"]);
    chat.press("\x04");
    assert_lacks(&chat.finish().1, "hunter");
    let answers = world.model.requests()[1].to_string();
    assert_has(&answers, &["Answer: hay", "Answer: 3 scoops", "hunter-2"]);
    assert!(!world.has_stored("hunter"));
}

#[test]
fn codexs_patch_is_a_diff_unless_it_deletes_a_file() {
    let world = asking_about(codex::on_codex(), "apply_patch");
    world.write("feed.txt", "water\nhay\n");
    let update = codex::patch("*** Update File: feed.txt\n@@\n-hay\n+oats");
    world.model.will([update, codex::patch("*** Delete File: feed.txt"), say("Done.")]);
    let mut chat = Chat::start(&world, &["go"]);
    assert_has(
        &chat.see("Run this?"),
        &["? apply_patch feed.txt", "1   water\n  2 - hay\n  2 + oats"],
    );
    chat.send("y");
    chat.see_that("a question", |shown| {
        shown.contains("Delete File: feed.txt") && shown.contains("Run this?")
    });
    chat.send("n");
    chat.idle_after("Done.");
    assert_eq!(world.read("feed.txt").unwrap(), "water\noats\n");
}
