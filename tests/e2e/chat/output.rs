//! Answers, calls and the status line.

use vt100::Color;

use super::*;
use crate::codex;

const ANSWER: &str = "# Feeding\n\nGive **oats**, see [the vet](https://vet.test).\n\n\
    - hay\n- water\n\n| Horse | Kilos |\n|---|--:|\n| Bay | 2 |\n\n```rust\nlet feed = \"bran\";\n```\n";

#[test]
fn markdown_is_rendered_while_it_streams() {
    let world = World::new();
    world.model.will([stalled(&format!("{ANSWER}\nAnd *then"))]);
    let mut chat = Chat::start(&world, &["go"]);
    let shown = chat.see("And *then");
    assert_has(
        &shown,
        &[
            "› go\n\nFeeding\n\nGive oats, see the vet (https://vet.test).\n\n• hay\n• water\n\n",
            "Horse │ Kilos\n──────┼──────\nBay   │     2\n\n── rust\nlet feed = \"bran\";\n──\n",
            "Working",
        ],
    );
    assert!(chat.cell_of("oats").bold() && !chat.cell_of("Give").bold());
    let colors = ["let", "feed =", "bran"].map(|word| chat.cell_of(word).fgcolor());
    assert!(colors[0] != colors[1] && colors[1] != colors[2] && colors[2] != colors[0]);
}

#[test]
fn a_long_answer_goes_to_the_terminals_own_scrollback_once() {
    let world = World::new();
    let lines = String::from_iter((0..200).map(|number| format!("line {number}\n")));
    world.model.will([say(&format!("{lines}\n```\n{lines}```\nThe end."))]);
    let mut chat = Chat::start(&world, &["go"]);
    chat.idle_after("The end.");
    assert!(!chat.screen().alternate_screen());
    let kept = chat.leave();
    assert_eq!(kept.matches(&lines).count(), 2, "{kept}");
    assert_eq!(kept.matches("line ").count(), 400);
    for passing in [EMPTY, "Working", "local/m"] {
        assert_lacks(&kept, passing);
    }
}

#[test]
fn an_edit_is_a_diff_with_the_lines_around_it() {
    let world = World::new();
    world.write("feed.txt", "one\ntwo\nthree\nsome hay\nfive\nsix\nseven\n");
    let edit = json!({ "path": "feed.txt", "edits": [{ "oldText": "hay", "newText": "oats" }] });
    world.model.will([call("edit", edit), writing(), say("Done.")]);
    let mut chat = Chat::start(&world, &["go"]);
    assert_has(
        &chat.idle_after("Done."),
        &[
            "✓ edit feed.txt\n  feed.txt +1 -1\n  2   two\n  3   three\n  4 - some hay\n  \
             4 + some oats\n  5   five\n  6   six\n\n",
            "note (new) +1 -0\n  1 + oats\n",
        ],
    );
    let colors = ["some hay", "some oats"].map(|text| chat.cell_of(text).fgcolor());
    assert_eq!(colors, [Color::Idx(1), Color::Idx(2)]);
}

#[test]
fn codexs_commands_and_patches_show_too() {
    let world = codex::on_codex();
    world.write("feed.txt", "hay\n");
    let patch = codex::patch("*** Update File: feed.txt\n@@\n-hay\n+oats");
    world.model.will([codex::shell("echo $((6 * 7))"), patch, say("Done.")]);
    let shown = Chat::start(&world, &["go"]).idle_after("Done.");
    assert_has(
        &shown,
        &["✓ exec echo $((6 * 7))", "  42", "1 - hay\n  1 + oats\n", "codex · openai/"],
    );
}

#[test]
fn a_commands_output_is_live_and_then_folded() {
    let world = World::new();
    let start = r"printf '\033[31m%s\033[0m\n' $((6 * 7))";
    world.model.will([waiting(start, "seq 101 130"), say("Done.")]);
    let mut chat = Chat::start(&world, &["go"]);
    assert_has(&chat.see("\n  42\n"), &["Working"]);
    world.write("go", "");
    let shown = chat.idle_after("Done.");
    assert_has(&shown, &["  … 26 more lines (Ctrl-O)\n  126\n  127\n  128\n  129\n  130\n"]);
    assert_lacks(&shown, "  42\n");
    chat.press("\x0f");
    chat.see("  42\n  101\n  102\n");
}

#[test]
fn each_hooks_decision_is_in_view() {
    let world = World::new()
        .with_rules(json!([{ "command": ["rm"], "action": "deny", "reason": "no deletes" }]))
        .with_hook(
            "tamer",
            "[hooks.before_tool_call]\ntools = ['ls']\n[grants]\nrewrite = true",
            act("replace", json!({ "path": "barn" }).to_string()),
        );
    world.write("barn/stall", "");
    let remove = call("exec", json!({ "command": "rm note" }));
    world.model.will([remove, call("ls", json!({ "path": "field" })), say("Done.")]);
    assert_has(
        &Chat::start(&world, &["go"]).idle_after("Done."),
        &[
            "✗ exec rm note\n  ◆ tool-policy blocked the call: no deletes\n\n",
            "✓ ls barn\n  ◆ tamer rewrote the call\n",
        ],
    );
}

#[test]
fn reasoning_is_folded_and_a_retried_answer_is_marked() {
    let world = World::new();
    let thought = Part::Reasoning("first\nsecond\nthird\nfourth\nfifth");
    let second = Reply::Whole(vec![thought, Part::Text("Oats.".into())]);
    world.model.will([Reply::Cut(vec![Part::Text("Hay, or".into())]), second]);
    let shown = Chat::start(&world, &["go"]).idle_after("Oats.");
    let folded =
        "does not count.\n\n  first\n  second\n  third\n  … 2 more lines (Ctrl-O)\n\nOats.";
    assert_has(&shown, &["Hay, or\n\nretry 1", folded]);
}

#[test]
fn the_status_line_has_the_runtime_the_model_the_context_and_the_cost() {
    let cost = json!({ "input": 10_000, "output": 10_000 });
    let model = json!({ "id": "m", "contextWindow": 50_000, "cost": cost });
    let world = World::new().with_provider(json!({ "models": [model] }));
    let usage = json!({ "prompt_tokens": 10_000, "completion_tokens": 100 });
    let function = json!({ "name": "exec", "arguments": r#"{"command":"sleep 600"}"# });
    let calls = json!([{ "index": 0, "id": "a", "function": function }]);
    let choice = json!({ "delta": { "tool_calls": calls }, "finish_reason": "tool_calls" });
    world.model.will([Reply::events([json!({ "choices": [choice], "usage": usage })])]);
    let mut chat = Chat::start(&world, &[]);
    chat.see("context 0% of 50k");
    chat.send("go");
    let shown = chat.see("context 20% of 50k · $101.00");
    assert!(shown.lines().last().unwrap().starts_with("pi · local/m  "), "{shown}");
    assert_has(&shown, &["Working"]);
}

#[test]
fn a_resize_keeps_what_was_shown_and_what_is_typed() {
    let world = World::new();
    world.model.will([say("Short."), stalled(&"trot ".repeat(12))]);
    let mut chat = Chat::start(&world, &["go"]);
    chat.idle_after("Short.");
    chat.send("on");
    chat.press("a draft that is longer than the new width");
    chat.see_that("both", |shown| shown.contains("trot trot") && shown.contains("new width"));
    for (rows, columns) in [(24, 30), (30, 100), (24, 30)] {
        chat.resize(rows, columns);
        let rule = format!("\n{}\n", "─".repeat(columns.into()));
        let is_drawn = |shown: &str| shown.matches(&rule).count() == 2 && shown.contains("width");
        let shown = chat
            .see_that("the rules", |shown| is_drawn(shown) && shown.matches("trot").count() == 12);
        for once in ["Short.", "› on", "a draft", "Working", "local/m"] {
            assert_eq!(shown.matches(once).count(), 1, "{shown}");
        }
    }
}

#[test]
fn no_color_leaves_the_layout_and_no_color() {
    let world = World::new();
    world.model.will([writing(), say(ANSWER)]);
    let mut command = world.command(&["chat", "go"]);
    command.env("NO_COLOR", "1");
    let mut chat = Chat::of(command);
    assert_has(&chat.idle_after("bran"), &["1 + oats", "• hay"]);
    assert!(chat.cell_of("oats,").bold());
    chat.press("\x04");
    let color = regex::Regex::new(r"\x1b\[([0-9]+;)*([349][0-8]|10[0-7])[0-9;]*m").unwrap();
    assert_eq!(color.find(&chat.finish().1), None);
}

#[test]
fn no_text_can_steer_the_terminal() {
    let attack = "\x1b]0;owned\x07\u{9b}2J\u{202e}";
    let world = asking_about(World::new(), "write");
    world.write(&format!("name{attack}"), attack);
    let markdown =
        format!("{attack} &#27;[2J [a](<{attack}>)\n\n```{attack}\n{attack}\n```\nDone.");
    let question = json!([{ "question": attack, "options": [attack] }]);
    world.model.will([
        call("exec", json!({ "command": format!("cat name* # {attack}") })),
        call("ask_user", json!({ "questions": question })),
        call("write", json!({ "path": format!("name{attack}"), "content": attack.repeat(2) })),
        call(attack, json!({ attack: attack })),
        say(&markdown),
    ]);
    let mut chat = Chat::start(&world, &[attack]);
    chat.see("Your answer?");
    chat.send("1");
    chat.see("Run this?");
    chat.send("y");
    assert_has(&chat.idle_after("Done."), &[r"\u{1b}]0;owned\u{7}\u{9b}2J\u{202e} \u{1b}[2J"]);
    chat.press("@name");
    chat.see("→ name");
    chat.press("\x03\x04");
    let written = chat.finish().1;
    for sequence in ["\x1b]", "\x07", "\u{9b}", "\u{202e}", "\x1b[2J"] {
        assert_lacks(&written, sequence);
    }
}

#[test]
fn a_table_that_cannot_fit_becomes_a_list() {
    let world = World::new();
    let table = "| Horse | Breakfast | Luncheon | Supper |\n|-|-|-|-|\n| Clover | porridge | carrots | linseed |";
    world.model.will([say(table)]);
    let mut chat = Chat::start(&world, &[]);
    chat.resize(24, 24);
    chat.see("›  Type a message, / for\n─");
    chat.send("go");
    chat.see("Horse: Clover\nBreakfast: porridge\nLuncheon: carrots\nSupper: linseed");
}
