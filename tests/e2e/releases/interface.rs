//! What programs rely on: the flags, the routes, and the fields of events.

use super::*;

/// The text under these may change.
const PROSE: [&str; 3] = ["description", "summary", "version"];

pub fn freeze(release: &Path) {
    fs::write(release.join("interface.json"), format!("{:#}\n", todays())).unwrap();
}

pub fn assert_kept(release: &Path) {
    let mut old = read_json(release.join("interface.json"));
    spell_out_variants(&mut old["routes"]["components"]["schemas"]);
    assert_eq!(lost(&old, &todays()), None);
}

/// A variant that referred to its fields must now have each of them itself.
fn spell_out_variants(schemas: &mut Value) {
    let all = schemas.clone();
    let unions =
        schemas.as_object_mut().unwrap().values_mut().filter_map(|one| one.get_mut("oneOf"));
    for variant in unions.flat_map(|variants| variants.as_array_mut().unwrap()) {
        let Some(target) = variant.as_object_mut().unwrap().remove("$ref") else { continue };
        let target = &all[target.as_str().unwrap().rsplit('/').next().unwrap()];
        variant["properties"]
            .as_object_mut()
            .unwrap()
            .extend(target["properties"].as_object().unwrap().clone());
        variant["required"]
            .as_array_mut()
            .unwrap()
            .extend(target["required"].as_array().unwrap().clone());
    }
}

fn todays() -> Value {
    let world = World::new().with_rules(json!([{ "tool": "exec", "action": "deny" }]));
    let turn = world.play([
        Reply::status(500, "down"),
        call("exec", json!({ "command": "true" })),
        call("message", json!({ "text": "hay" })),
        Reply::Whole(vec![Part::Reasoning("Hm."), Part::Text("done".into())]),
    ]);
    let events = turn.stdout.lines().map(|line| {
        let event: Value = serde_json::from_str(line).unwrap();
        let fields = Vec::from_iter(event.as_object().unwrap().keys().cloned());
        json!({ "type": event["type"], "fields": fields })
    });
    let gateway = world.serve();
    let routes = gateway.client("").get("/openapi.json");
    json!({ "flags": flags(&world, &[]), "events": Value::from_iter(events), "routes": routes })
}

/// Those in the help of a command, and of each command under it.
fn flags(world: &World, command: &[&str]) -> Value {
    let help = world.headstall(&[command, &["-h"]].concat()).stdout;
    let options = help
        .lines()
        .flat_map(|line| line.split_whitespace().take_while(|word| word.starts_with('-')));
    let options = options.map(|flag| (flag.trim_end_matches([',', '.']), json!({})));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    let inner = names
        .filter(|name| *name != "help")
        .map(|name| (name, flags(world, &[command, &[name]].concat())));
    options.chain(inner).collect()
}

/// The path to something of `old` that `new` lacks.
fn lost(old: &Value, new: &Value) -> Option<String> {
    match (old, new) {
        (Value::Object(fields), Value::Object(_)) => {
            let mut binding = fields
                .iter()
                .filter(|(key, field)| !field.is_string() || !PROSE.contains(&key.as_str()));
            binding.find_map(|(key, field)| Some(format!(".{key}{}", lost(field, &new[key])?)))
        }
        (Value::Array(old), Value::Array(new)) => {
            let gone = old.iter().find(|old| new.iter().all(|new| lost(old, new).is_some()));
            gone.map(|item| format!(" lacks {item}"))
        }
        // A schema that said nothing of a body may come to describe it.
        (Value::Bool(true), Value::Object(_)) => None,
        _ => (old != new).then(|| format!(" is {new}, and was {old}")),
    }
}

#[test]
fn an_addition_is_no_loss_and_a_removal_is() {
    let (fewer, more) =
        (json!({ "a": [{ "b": 1 }] }), json!({ "a": [2, { "b": 1, "c": {} }], "d": 3 }));
    assert_eq!(lost(&fewer, &more), None);
    assert_eq!(lost(&more, &fewer).unwrap(), ".a lacks 2");
}
