//! `/diff` and `/undo` on what Codex's own tools have done.

use super::*;
use crate::undo::{FILES, HAVOC, tree};

#[test]
fn its_shell_and_its_patches_are_undone_and_it_is_told_once() {
    let world = on_codex();
    world.shell(FILES);
    let before = tree(&world);
    let turn = world.play([shell(HAVOC), patch("*** Add File: patched\n+oats"), say("done")]);
    turn.calls()[0].output();
    assert_has(
        &world.run("/diff").answer(),
        &["-two\n+2\n", "+++ b/patched\n@@ -0,0 +1 @@\n+oats"],
    );
    assert_lacks(&world.run("/undo").answer(), "Left");
    assert_eq!(tree(&world), before);

    let first = thread(&world);
    for _ in 0..2 {
        world.play([say("noted")]).answer();
        assert_eq!(sent(&world).matches("The user ran /undo").count(), 1);
    }
    assert_eq!(thread(&world), first);
}

#[test]
fn a_command_that_goes_on_after_its_call_is_covered_and_talk_stores_nothing() {
    let world = on_codex();
    world.play([say("hi")]).answer();
    assert!(!world.home().join("undo").exists());

    let slow = "until [ -e node_modules ]; do sleep 0.01; done; touch late";
    world.model.will([uses("exec_command", json!({ "cmd": slow, "yield_time_ms": 250 }))]);
    let workspace = world.workspace();
    world.model.answers(move |_| {
        std::fs::create_dir(workspace.join("node_modules")).unwrap();
        wait_until(|| workspace.join("late").exists());
        say("done")
    });
    world.run("go").answer();
    assert!(world.run("/undo").answer().ends_with("Removed:\n  late"));
}
