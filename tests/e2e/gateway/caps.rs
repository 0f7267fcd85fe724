//! Caps on spending, and exports of what was spent.

use super::webhooks::Receiver;
use super::*;

on_both! {
    a_user_is_warned_and_then_stopped_and_no_other_is,
    usage_is_exported_by_user_and_day,
}

fn warnings(client: &Client) -> Vec<Value> {
    Vec::from_iter(client.start("go").filter(|event| event["type"] == "cap_warning"))
}

fn a_user_is_warned_and_then_stopped_and_no_other_is(world: World) {
    let (world, receiver) = Receiver::start(priced(echoing(world)));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    receiver.subscribe(&acme, json!(["cap.warning", "cap.reached"]));
    acme.send("PATCH /v1/tenant", json!({ "user_caps": { "dollarsPerDay": 2.5 } })).ok();
    let [first, second] = ["first", "second"].map(|id| user_of(&acme, id));
    assert_eq!(warnings(&first), [""; 0]);
    let warning =
        json!({ "type": "cap_warning", "of": "user", "period": "day", "cap": 2.5, "spent": 2.14 });
    assert_eq!(warnings(&first), [warning]);

    // The cap holds within a turn too.
    world.model.will([writing()]);
    assert_eq!(first.message("s", "go").ok()["error"]["code"], "quota_exceeded");
    let asked = world.model.count();
    for client in [&first, &first.with_header("prefer", "respond-async")] {
        client.message("t", "go").assert_error(
            429,
            "quota_exceeded",
            &["this user's cap of $2.50", "day"],
        );
    }
    assert_eq!((asked, world.model.count()), (3, 3));
    assert_eq!([second.say("go"), acme.say("go")], ["re: go", "re: go"]);
    let alerts = column(&receiver.wait_for(2, 204), "body");
    assert_eq!(column(alerts.as_array().unwrap(), "type"), json!(["cap.warning", "cap.reached"]));
    assert_eq!(alerts[0]["user"], "first");

    let raised =
        acme.send("PATCH /v1/users/first", json!({ "caps": { "dollarsPerDay": 100 } })).ok();
    assert_eq!(raised["spent"], json!({ "today": 3.21, "this_month": 3.21 }));
    assert_eq!(first.say("more"), "re: more");
    assert_eq!(audited(&acme).matches("cap.").count(), 2);
}

#[test]
fn a_tenants_cap_counts_its_users_and_is_not_shown_to_them() {
    let world = priced(echoing(World::new()))
        .with(json!({ "tenants": { "caps": { "dollarsPerMonth": 2.5 } } }));
    let (_gateway, [acme, other]) = serve(&world, ["acme", "other"]);
    let user = user_of(&acme, "first");
    assert_eq!([warnings(&user), warnings(&user)].concat(), [""; 0]);
    assert_eq!(warnings(&acme)[0]["period"], "month");
    acme.message("s", "go").assert_error(429, "quota_exceeded", &["tenant's cap of $2.50"]);
    user.message("s", "go").assert_error(429, "quota_exceeded", &["tenant's cap on"]);
    assert_eq!(other.say("go"), "re: go");
    acme.send("PATCH /v1/tenant", json!({ "caps": {} })).assert_error(400, "invalid_input", &[]);

    let shown = world.headstall(&["tenant", "caps", "acme", "dollarsPerMonth=$50"]);
    assert_has(shown.succeeded(), &["$50.00"]);
    assert_eq!(user.say("go"), "re: go");
    world.headstall(&["tenant", "caps", "acme", "dollarsPerDay=-1"]).assert_refused(2, &["from 0"]);
}

#[test]
fn a_model_with_no_price_cannot_slip_past_a_cap() {
    let fallback = json!({ "model": { "primary": "local/m", "fallbacks": ["local/unpriced"] } });
    let world = priced(echoing(World::new())).with_defaults(fallback);
    let (_gateway, [acme, other]) = serve(&world, ["acme", "other"]);
    world.headstall(&["tenant", "caps", "acme", "dollarsPerDay=100"]).succeeded();
    let unpriced = json!({ "text": "go", "model": "local/unpriced" });
    acme.send("POST /v1/sessions/s/messages", unpriced.clone()).assert_error(
        400,
        "invalid_config",
        &["no price"],
    );

    world.model.will([Reply::status(404, json!({ "error": { "code": "model_not_found" } }))]);
    assert_has(&acme.message("s", "go").ok()["error"].to_string(), &["no price"]);
    assert_lacks(&world.model.all_bodies(), "unpriced");
    assert_eq!(other.send("POST /v1/sessions/s/messages", unpriced).ok()["text"], "re: go");
}

fn usage_is_exported_by_user_and_day(world: World) {
    let world = priced(echoing(world));
    let (gateway, [acme, other]) = serve(&world, ["acme", "other"]);
    let [first, second] = ["first", "=second"].map(|id| user_of(&acme, id));
    for client in [&first, &first, &second, &acme, &user_of(&other, "first")] {
        client.say("go");
    }
    let rows = acme.get("/v1/usage")["requests"].clone();
    let (start, day) = (rows[0]["at"].as_str().unwrap(), &rows[0]["at"].as_str().unwrap()[..10]);
    // Whole days come from their sums, and the rest of a span from the ledger.
    for span in [String::new(), format!("&from={start}&to={day}T23:59:59.999999Z")] {
        let totals = acme.get(&format!("/v1/usage?format=totals&by=user{span}"))["totals"].clone();
        let mut pairs = Vec::from_iter(
            totals.as_array().unwrap().iter().map(|one| format!("{} {}", one["user"], one["cost"])),
        );
        pairs.sort();
        assert_eq!(pairs, ["\"=second\" 1.07", "\"first\" 2.14", "null 1.07"]);
    }
    assert_eq!(first.billed("user"), json!(["first", "first"]));
    assert_eq!(first.get("/v1/usage")["totals"][0]["requests"], 2);

    let operator = gateway.client(&world.operator_token());
    let csv = operator.call("GET /admin/usage?format=csv&by=tenant,user,model,day").text;
    assert_has(
        &csv,
        &[
            "tenant,user,day,model",
            &format!("acme,'=second,{day},local/m,operator,1,0,100,7,30,0,1.07\n"),
            "other,first,",
        ],
    );
    assert_eq!(world.headstall(&["usage", "--by", "user,day", "--csv"]).stdout, csv);
    acme.call("GET /v1/usage?by=colour").assert_error(400, "invalid_input", &["user"]);
}
