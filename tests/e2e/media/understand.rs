use super::*;

#[test]
fn a_model_that_cannot_see_gets_a_description_once() {
    let world = blind(World::new());
    world.write("barn.png", noisy_png(8));
    world.site.answers(|_| say("A red barn."));
    world.call("read", json!({ "path": "barn.png" })).output();
    assert_eq!(world.site.count(), 0);

    let world = world.with_defaults(
        json!({ "imageModel": { "primary": "openai/gpt-5.5", "fallbacks": ["eyes/m"] } }),
    );
    assert_has(world.call("read", json!({ "path": "barn.png" })).output(), &["A red barn."]);
    world.model.will([say("It is red.")]);
    Running::start(world.turn("Which colour?").args(["--image", "barn.png"])).finish().answer();
    assert_has(world.prompts().last().unwrap(), &["Which colour?", "A red barn."]);
    assert_has(&world.site.last_body(), &["Which colour?", "data:image/png"]);
    world.play([say("hi")]).answer();
    assert_lacks(&world.model.all_bodies(), "data:image");
    assert_eq!(world.sql("SELECT model FROM ledger WHERE purpose = 'aside'"), ["eyes/m", "eyes/m"]);

    let world =
        world.with_provider(json!({ "models": [{ "id": "m", "input": ["text", "image"] }] }));
    world.call("read", json!({ "path": "barn.png" })).output();
    assert_eq!(world.site.count(), 2);
}
