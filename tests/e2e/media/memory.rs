use super::*;

fn search(world: &World, query: &str) -> String {
    world.call("memory_search", json!({ "query": query })).output().into()
}

#[test]
fn keywords_find_the_note_in_any_language_with_its_lines() {
    let world = World::new();
    let notes = [
        ("The farrier's meeting is on Friday.", "when are the meetings with the FARRIER?"),
        ("Die Größe der Box ist geändert.", "grosse"),
        ("来週、馬の蹄鉄を交換します。", "蹄鉄はいつ交換"),
        ("Сено привезут в среду.", "когда привезли СЕНО"),
        ("ม้าชอบกินแครอทมาก", "แครอท"),
        ("수의사가 월요일에 옵니다.", "수의사는 언제"),
        ("سعر الشعير مرتفع", "شعير"),
        ("Ticket 4711 is about art.", "art"),
    ];
    world.write(".gitignore", "memory/\n");
    world.write(
        "memory/party.md",
        "The party is in the barn, with ticket 47110. When are we there?",
    );
    for (index, (note, _)) in notes.iter().enumerate() {
        world.write(
            &format!("memory/2026/{index}.md"),
            format!("\u{feff}{}\r\n\r\n# Later\r\n{note}\r\n", "Filler. ".repeat(20)),
        );
    }
    let found = world.calls(notes.map(|(_, query)| ("memory_search", json!({ "query": query }))));
    for (index, ((note, _), found)) in notes.iter().zip(&found).enumerate() {
        assert!(
            found
                .output()
                .starts_with(&format!("memory/2026/{index}.md, lines 3-4:\n# Later\n{note}")),
            "{found:?}"
        );
    }
    assert_lacks(&search(&world, "4711"), "party");
    assert_eq!(
        world
            .call("memory_get", json!({ "path": "memory/2026/0.md", "from": 4, "lines": 1 }))
            .output()
            .trim(),
        notes[0].0
    );
}

#[test]
fn a_search_follows_an_edit_at_once_and_reaches_only_notes() {
    let world = World::new();
    world.write("MEMORY.md", "The gate's code is 1234.");
    world.write("diary.md", "Another code.");
    world.write("../outside.md", "A code outside.");
    world.write("memory/empty.md", "");
    world.link("memory/linked.md", world.root().join("outside.md"));
    let (find, edit) = (
        json!({ "query": "code" }),
        json!({ "path": "MEMORY.md", "content": "The gate's code is 9876." }),
    );
    let [before, _, after] =
        world.calls([("memory_search", find.clone()), ("write", edit), ("memory_search", find)]);
    assert_eq!(before.output(), "MEMORY.md, lines 1-1:\nThe gate's code is 1234.");
    assert_eq!(after.output(), "MEMORY.md, lines 1-1:\nThe gate's code is 9876.");
    for path in ["diary.md", "memory/../diary.md"] {
        world.call("memory_get", json!({ "path": path })).assert_refused(&["only MEMORY.md"]);
    }
    world.call("memory_get", json!({ "path": "memory/linked.md" })).assert_refused(&["workspace"]);
}

#[test]
fn embeddings_find_by_meaning_and_each_passage_is_sent_once() {
    for (provider, route, field) in
        [("images", "embeddings", "input"), ("gemini", "batchEmbedContents", "requests")]
    {
        let (world, services) = Services::start(World::new());
        (0..120).for_each(|day| {
            world.write(&format!("memory/{day}.md"), format!("Day {day} was dry."))
        });
        world.write("memory/clover.md", "Our stallion is called Clover.");
        assert_eq!(search(&world, "horse"), "No note matches.");
        let world = world.with(json!({ "memory": { "search": { "provider": provider } } }));
        let sent = || {
            services
                .asked(route)
                .iter()
                .map(|one| one[field].as_array().unwrap().len())
                .sum::<usize>()
        };
        assert!(search(&world, "horse").starts_with("memory/clover.md"));
        world.write("memory/7.md", "The vet came.");
        assert!(search(&world, "doctor").starts_with("memory/7.md"));
        assert_eq!(sent(), 121 + 1 + 2);
        assert_has(&search(&world, "forbidden Clover"), &["memory/clover.md", "keywords alone"]);
    }
}

#[test]
fn codex_gets_a_pointer_to_memory_if_it_has_the_tools() {
    let world = World::new().on_codex();
    world.write("MEMORY.md", "The gate's code is 1234.");
    let turn = world.play([
        crate::codex::uses("headstall.memory_search", json!({ "query": "gate" })),
        say("done"),
    ]);
    assert_has(turn.calls()[0].output(), &["1234"]);
    let first = world.model.requests()[0].to_string();
    assert_has(&first, &["Your memory is in MEMORY.md"]);
    assert_lacks(&first, "1234");

    let world = World::new().on_codex().with(json!({ "tools": { "deny": ["group:memory"] } }));
    world.write("MEMORY.md", "The gate's code is 1234.");
    world.play([say("hi")]).answer();
    assert_has(&world.model.last_body(), &["code is 1234"]);
}
