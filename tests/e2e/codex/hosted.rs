//! Codex, for a gateway's tenants.

use super::*;

#[test]
fn a_tenants_codex_sees_no_other_tenant_and_no_gateway() {
    let world = with_policy(
        on_codex(),
        json!({ "sandbox": "danger-full-access", "approvalPolicy": "never" }),
    );
    let gateway = world.serve();
    let [acme, other] = ["acme", "other"].map(|name| gateway.client(&world.add_tenant(name)));
    let run = |client: &Client, command: &str| {
        world.model.will([shell(command), say("done")]);
        assert_eq!(client.say("go"), "done");
        last_output(&world.model.last_request())
    };
    assert_has(&run(&acme, "echo thistle > note; cat note"), &["thistle"]);
    let (home, port) = (world.home(), gateway.url.rsplit(':').next().unwrap());
    let search =
        format!("grep -rs 'th[i]stle' . {}/workspaces; ls {0}/headstall.db", home.display());
    let found = run(&other, &search);
    assert_has(&found, &["No such file"]);
    assert_lacks(&found, "thistle");
    assert_has(&run(&other, &format!("bash -c 'echo > /dev/tcp/127.0.0.1/{port}'")), &["refused"]);
    assert_eq!(acme.billed("output"), json!([7, 7]));
}

#[test]
fn one_replicas_idle_child_does_not_block_anothers_resume() {
    let world = on_codex().on(&Postgres::new());
    let (token, gateways) = (world.add_tenant("acme"), [world.serve(), world.serve()]);
    world.model.answers(|_| say("noted"));
    let threads =
        ["oats", "hay", "bran"].iter().zip(gateways.iter().cycle()).map(|(text, gateway)| {
            gateway.client(&token).say(text);
            thread(&world)
        });
    assert_eq!(std::collections::HashSet::<String>::from_iter(threads).len(), 1);
    assert_has(&sent(&world), &["oats", "hay", "bran"]);
}
