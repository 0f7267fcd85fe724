//! Steering, interrupts, and what outlasts a turn.

use super::*;

pub fn hold(world: &World) -> Running {
    let wait = json!({ "cmd": "touch held; until [ -e go ]; do sleep 0.01; done", "yield_time_ms": 30_000 });
    world.model.will([uses("exec_command", wait)]);
    world.model.answers(|_| say("done"));
    let running = world.start("first");
    wait_until(|| world.read("held").is_some());
    running
}

#[test]
fn a_message_steers_the_running_turn() {
    let world = on_codex();
    let (mut first, second) = (hold(&world), world.start("and carrots"));
    first.wait_for("steered");
    world.write("go", "");
    let [first, second] = [first, second].map(|sender| sender.finish().result());
    assert_eq!(first["turn_id"], second["turn_id"]);
    assert_eq!(sent(&world).matches("and carrots").count(), 1);
    assert_eq!(world.prompts(), ["first", "and carrots"]);
}

#[test]
fn steering_reaches_the_model_once_even_if_its_turn_is_interrupted() {
    for is_interrupted in [true, false] {
        let world = on_codex();
        let (mut first, second) = (hold(&world), world.start("and carrots"));
        first.wait_for("steered");
        if is_interrupted {
            first.interrupt();
        } else {
            world.write("go", "");
            first.finish();
        }
        second.finish();
        world.run("again").answer();
        assert_eq!(sent(&world).matches("and carrots").count(), 1);
    }
}

#[test]
fn a_message_that_codex_refuses_starts_the_next_turn() {
    let script = r#"sed -u '/turn.steer/{s/"expectedTurnId":"/&x/;w refused
}' | "$CODEX" "$@""#;
    let world = faults::through(on_codex(), script);
    let (first, second) = (hold(&world), world.start("and carrots"));
    wait_until(|| world.read("refused").is_some_and(|line| !line.is_empty()));
    world.write("go", "");
    let [first, second] = [first, second].map(|sender| sender.finish().result());
    assert_ne!(first["turn_id"], second["turn_id"]);
    assert_eq!(sent(&world).matches("and carrots").count(), 1);
}

#[test]
fn an_interrupt_or_the_hosts_death_leaves_no_process_and_the_session_goes_on() {
    for (end, status) in [(Running::interrupt as fn(_) -> _, Some(130)), (Running::kill, None)] {
        let world = on_codex();
        assert_eq!(end(hold(&world)).status, status);
        wait_until(|| world.processes() == 0);
        assert_eq!(world.run("again").answer(), "done");
        assert_has(&sent(&world), &["touch held"]);
        assert_eq!(world.history()[2]["is_error"], true);
    }
}

#[test]
fn commands_end_with_their_turn_though_codex_stays() {
    let resident = resident(on_codex());
    let world = &resident.world;
    resident.play("zero", [say("hi")]);
    let idle = world.processes();
    let sleep =
        || uses("exec_command", json!({ "cmd": "touch held; sleep 600", "yield_time_ms": 300 }));
    std::thread::scope(|scope| {
        let turn = scope.spawn(|| resident.play("one", [sleep(), Reply::Stalled(Vec::new())]));
        wait_until(|| world.read("held").is_some());
        world.run("/stop").answer();
        assert_eq!(turn.join().unwrap()["status"], "interrupted");
    });
    wait_until(|| world.processes() <= idle);
    assert_eq!(resident.play("two", [sleep(), say("done")])["text"], "done");
    wait_until(|| world.processes() <= idle);
}

#[test]
fn a_turn_leaves_nothing_of_codexs_in_the_workspace() {
    let world = on_codex();
    step(&world, uses("exec_command", json!({ "cmd": "sleep 600", "yield_time_ms": 300 })));
    assert_eq!(
        Vec::from_iter(
            world.workspace().read_dir().unwrap().flatten().map(|entry| entry.file_name())
        ),
        [""; 0]
    );
}
