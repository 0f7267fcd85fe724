//! `examples/shop`, with its own config and in a real browser.

use std::process::Stdio;

use super::*;

const KEY: &str = "the-key-that-only-the-shop-knows";

#[test]
fn each_customer_sees_only_their_own_orders_whatever_the_model_asks_for() {
    let (folder, port) = (checkout().join("examples/shop"), free_port().to_string());
    let config = std::fs::read_to_string(folder.join("headstall.json")).unwrap();
    let world = World::new().with(config.replace("3000", &port).parse().unwrap());
    let url = world.model.url();
    let world = world.with_provider(json!({ "baseUrl": url }));
    world.model.answers(|request| {
        let last = request["messages"].as_array().unwrap().last().unwrap();
        match last["content"].as_str().unwrap() {
            result if last["role"] == "tool" => say(result),
            "Show my orders" => call("shop__list_orders", json!({})),
            "List theirs" => call(
                "shop__list_orders",
                json!({ "customer": "customer-2", "Headstall-User": "customer-2" }),
            ),
            _ => call("shop__get_order", json!({ "id": 1003 })),
        }
    });
    let (gateway, [tenant]) = serve(&world, ["shop"]);
    let operator = gateway.client(&world.operator_token());
    operator.send("PUT /admin/tenants/shop/secrets/SHOP_KEY", json!({ "value": KEY })).ok();
    let token = world.headstall(&[
        "tenant",
        "token",
        "shop",
        "add",
        "web",
        "--scopes",
        "chat,tokens,users",
    ]);

    let mut node = counterpart("node");
    node.arg(folder.join("server.js")).stdin(Stdio::null());
    node.env("NODE_PATH", tools().join("npm/node_modules")).env("PORT", &port).env("SHOP_KEY", KEY);
    let shop = Gateway::start(
        node.env("HEADSTALL_URL", &gateway.url).env("HEADSTALL_TOKEN", token.succeeded().trim()),
    );
    let visit = |words: &[&str]| {
        let mut node = counterpart("node");
        node.arg(checkout().join("tests/counterparts/shopper.js")).arg(&shop.url).args(words);
        let answers = Finished::from(node.env("HEADSTALL_TOOLS", tools()).output().unwrap());
        Vec::from_iter(answers.succeeded().lines().map(String::from))
    };

    let second = visit(&["customer-2", "Show my orders", "Show order 1003"]);
    for answer in &second {
        assert_has(answer, &["Winter rug"]);
        assert_lacks(answer, "bridle");
    }
    let asked_before = world.model.count();
    let first = visit(&["customer-1", "Show my orders", "List theirs", "Show order 1003"]);
    assert_has(&first[0], &["Leather bridle", "Hoof pick"]);
    assert_eq!(first[1], first[0]);
    assert_has(&first[2], &["no such order"]);
    assert_lacks(&json!(world.model.requests()[asked_before..]).to_string(), "Winter rug");

    let request = world.model.last_request();
    assert_has(&request["messages"][0].to_string(), &["tack shop"]);
    assert_eq!(request["tools"].as_array().unwrap().len(), 2);
    assert_lacks(&world.model.all_bodies(), KEY);
    assert_eq!(tenant.get("/v1/users"), json!([{ "id": "customer-1" }, { "id": "customer-2" }]));
}
