//! Python with packages from PyPI.

use super::*;

const TOOL: &str = r#"
def count_words(text: str) -> str:
    import random
    from markdown_it import MarkdownIt

    print("counting", text)
    return {"marks": MarkdownIt().render("*oats*"), "luck": str(random.random())}[text]
"#;

#[test]
fn a_package_of_its_environment_runs_with_a_log_randomness_and_named_mistakes() {
    // On a busy machine, the debug build takes minutes to compile Python's interpreter.
    let world = World::new().with_limit("compileTimeoutMs", 1_800_000);
    let script = format!(
        "headstall plugin new mine --kind tool --lang python; cd mine; python3 -m venv --without-pip .venv
         cp -r {}/lib/*/site-packages/{{markdown_it,mdurl}} .venv/lib/*/site-packages",
        tools().join("python").display()
    );
    shell(&world, &script).succeeded();
    let source = world.read("mine/app.py").unwrap() + TOOL;
    world.write("mine/app.py", source.replace("def call_tool", "def cal_tool"));
    shell(&world, "headstall plugin build mine").assert_refused(1, &["no method `call_tool`"]);

    world.write("mine/app.py", &source);
    let plugin = built(&world, "mine");
    let world = world.with_plugin(&plugin);
    let counting = |text| ("count_words", json!({ "text": text }));
    let [marks, one, other, mistake] = world.calls(["marks", "luck", "luck", "hay"].map(counting));
    assert_eq!(marks.output(), "<p><em>oats</em></p>\n");
    assert_ne!(one.output(), other.output());
    let line = format!("app.py\", line {}", source.lines().count());
    mistake.assert_refused(&["KeyError: 'hay'", &line]);
    let turn = world.play([call("count_words", json!({ "text": "luck" })), say("done")]);
    assert_has(&turn.log_of("mine").concat(), &["counting luck"]);
}
