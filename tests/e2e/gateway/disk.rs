//! `storedMib`, and a disk that fills up.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use super::faults::{busy, messages};
use super::*;

/// A gateway whose home is a file system of its own.
struct SmallDisk {
    gateway: Gateway,
    world: World,
}

impl SmallDisk {
    fn new(world: World, mib: u32) -> Self {
        fs::create_dir(world.root().join("disk")).unwrap();
        let script = format!(
            r#"mount -t tmpfs -o size={mib}m disk "$HEADSTALL_HOME" &&
               ln -s "$HOME/home/cache" "$HEADSTALL_HOME" && exec "$@" serve --listen 0"#
        );
        let mut unshare = world.program("unshare");
        unshare.args(["--map-root-user", "--mount", "sh", "-c", &script, "sh"]);
        Self { gateway: Gateway::start(Self::then_headstall(&world, &mut unshare)), world }
    }

    fn then_headstall<'a>(world: &World, command: &'a mut Command) -> &'a mut Command {
        command.args([env!("CARGO_BIN_EXE_headstall"), "--config"]).arg(world.config_file());
        command.env("HEADSTALL_HOME", world.root().join("disk"))
    }

    /// Runs `headstall tenant VERB NAME` where the disk is mounted.
    #[track_caller]
    fn tenant(&self, verb: &str, name: &str) -> String {
        let mut nsenter = self.world.program("nsenter");
        nsenter.args(["--user", "--mount", "--preserve-credentials", "--target"]);
        nsenter.arg(self.gateway.details().file_name().unwrap());
        let command = Self::then_headstall(&self.world, &mut nsenter).args(["tenant", verb, name]);
        Finished::from(command.output().unwrap()).succeeded().into()
    }

    fn add(&self, name: &str) -> Client {
        self.gateway.client(&self.tenant("add", name))
    }

    fn path(&self) -> PathBuf {
        let root = self.world.root().strip_prefix("/").unwrap();
        self.gateway.details().join("root").join(root).join("disk")
    }

    fn used_mib(&self) -> u64 {
        let disk = rustix::fs::statvfs(self.path()).unwrap();
        ((disk.f_blocks - disk.f_bfree) * disk.f_frsize) >> 20
    }

    /// Takes all the space that is left, as another program might.
    fn fill(&self) -> File {
        let mut file = File::create(self.path().join("filler")).unwrap();
        while file.write_all(&[0; 4096]).is_ok() {}
        file
    }

    /// Runs a script that must not reach its end, and returns what the model is told.
    #[track_caller]
    fn cut_short(&self, client: &Client, script: &str) -> String {
        let command = format!("set -e; {script}; echo $((6 * 7)) written");
        let told = tool(&self.world, client, "exec", json!({ "command": command }));
        assert_lacks(&told, "42 written");
        told
    }
}

const MANY_FILES: &str = "for i in $(seq 200); do head -c 1M /dev/zero > $i; done";

#[test]
fn a_command_is_held_to_the_quota_wherever_and_however_it_writes() {
    let quotas = json!({ "tenants": { "quotas": { "storedMib": 16 } } });
    let disk = SmallDisk::new(echoing(World::new()).with(quotas), 128);
    let other = disk.add("other");
    let deleted = "for i in $(seq 200); do exec {fd}>x; rm x; head -c 1M /dev/zero >&$fd; done";
    let cases = [
        ("head -c 200M /dev/zero > big", "storedMib"),
        (MANY_FILES, "storedMib"),
        (&format!("cd ~; {MANY_FILES}"), "storedMib"),
        (&format!("cd /tmp; {MANY_FILES}"), ""),
        (deleted, "storedMib"),
        ("for i in $(seq 8); do fallocate -l 15M $i; done", "not supported"),
    ];
    for (script, says) in cases {
        assert_has(&disk.cut_short(&disk.add("acme"), script), &[says]);
        assert_eq!(other.say("go"), "re: go");
        other.call("GET /readyz").ok();
        disk.tenant("remove", "acme");
        assert!(disk.used_mib() < 16, "{script}");
    }
}

#[test]
fn package_caches_that_fill_the_quota_make_way_for_the_next_turn() {
    let world = World::new();
    let (gateway, [acme, _]) = limited(&world, "storedMib=16");
    let fill = json!({ "command": format!("cd /run/cache; {MANY_FILES}") });
    assert_has(&tool(&world, &acme, "exec", fill), &["storedMib"]);
    let shown = gateway.client(&world.operator_token()).get("/admin/tenants/acme/storage");
    assert!(shown["stored_bytes"].as_u64().unwrap() >= 16 << 20, "{shown}");
    let look = json!({ "command": "ls /run/cache/1 || touch /run/cache/new && echo usable" });
    assert_has(&tool(&world, &acme, "exec", look), &["No such file", "usable"]);
}

#[test]
fn a_tenant_whose_quota_exceeds_the_disk_is_stopped_before_the_reserve() {
    let reserve = json!({ "tenants": { "diskReserveMib": 32 } });
    let disk = SmallDisk::new(echoing(World::new()).with(reserve), 128);
    let (acme, other) = (disk.add("acme"), disk.add("other"));
    assert_has(&disk.cut_short(&acme, MANY_FILES), &["disk is nearly full"]);
    assert_eq!(other.say("go"), "re: go");
    acme.call("DELETE /v1/workspace?path=.").ok();
    assert!(disk.used_mib() < 16);
}

#[test]
fn on_a_disk_that_is_full_readyz_fails_and_data_can_still_be_deleted() {
    let disk = SmallDisk::new(echoing(World::new()), 64);
    let [acme, other] = ["acme", "other"].map(|name| disk.add(name));
    for client in [&acme, &other] {
        client.say(&"hay ".repeat(50_000));
    }
    let _filler = disk.fill();
    acme.call("GET /readyz").assert_error(503, "unavailable", &["disk is nearly full"]);
    acme.message("s", "go").assert_error(503, "unavailable", &["tenants.diskReserveMib"]);
    acme.call("DELETE /v1/sessions/s").ok();

    // Once there is room again, the gateway sets some aside for the next time.
    disk.fill().set_len(0).unwrap();
    acme.call("GET /readyz").ok();
    let filler = disk.fill();
    disk.tenant("remove", "other");
    filler.set_len(0).unwrap();
    assert_eq!((acme.say("go"), other.call("GET /v1/sessions").status), ("re: go".into(), 401));
}

#[test]
fn with_no_reserve_a_turn_on_a_full_disk_fails_by_name_and_all_that_was_answered_stays() {
    let disk =
        SmallDisk::new(busy(World::new()).with(json!({ "tenants": { "diskReserveMib": 0 } })), 8);
    let alice = disk.add("alice");
    let mut answers = vec![alice.say("first")];
    // Each round leaves room for a little more, so the disk fills at each of a turn's writes.
    for pages in (0..90).step_by(3) {
        let file = disk.fill();
        file.set_len(file.metadata().unwrap().len() - pages * 4096).unwrap();
        let result = alice.message("s", &format!("round {pages}")).json();
        match result["text"].as_str() {
            Some(answer) => answers.push(answer.into()),
            None => assert_eq!(result["error"]["code"], "storage_failed", "{result}"),
        }
        file.set_len(0).unwrap();
        answers.push(alice.say(&format!("after {pages}")));
    }
    assert_has(&disk.gateway.log(), &["disk is full"]);
    assert_valid(&messages(&alice));
    let stored = alice.said_by("assistant");
    answers.iter().for_each(|answer| assert!(stored.contains(answer), "{answer}"));
}

#[test]
fn the_hosts_own_writes_are_held_to_the_quota() {
    let world = echoing(World::new());
    let (_gateway, [acme, _]) = limited(&world, "storedMib=2");
    acme.attach(&vec![b'x'; 3 << 20]).assert_error(429, "quota_exceeded", &["storedMib"]);
    tool(&world, &acme, "exec", json!({ "command": "head -c 1900K /dev/zero > big" }));
    let write = json!({ "path": "more", "content": "hay ".repeat(25_000) });
    assert_has(&tool(&world, &acme, "write", write), &["storedMib"]);
}

/// Of the database's file and its log.
fn database_bytes(world: &World) -> u64 {
    let files = ["headstall.db", "headstall.db-wal"].map(|name| world.home().join(name).metadata());
    files.iter().flatten().map(fs::Metadata::len).sum()
}

#[test]
fn a_deleted_session_gives_its_space_back() {
    let world = World::new();
    world.model.answers(|_| say("seen"));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    for _ in 0..3 {
        acme.attach(&noisy_png(1_000)).ok();
    }
    assert!(database_bytes(&world) > 10 << 20);
    acme.call("DELETE /v1/sessions/s").ok();
    assert!(database_bytes(&world) < 1 << 20, "{}", database_bytes(&world));
}

#[test]
fn what_is_counted_as_stored_is_about_what_the_database_grows_by() {
    let world = busy(World::new());
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    // What is counted and what is used, after more turns.
    let grow = |turns: std::ops::Range<u32>| {
        turns.for_each(|turn| drop(acme.message(&format!("s{}", turn / 10), "go").ok()));
        // A deletion makes the gateway measure again.
        acme.call("DELETE /v1/workspace?path=.").ok();
        let used =
            world.sql("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size");
        (acme.get("/v1/tenant")["stored_bytes"].as_f64().unwrap(), used[0].parse::<f64>().unwrap())
    };
    // The first turns fill the pages that empty tables have.
    let (before, after) = (grow(0..30), grow(30..130));
    let share = (after.0 - before.0) / (after.1 - before.1);
    assert!((0.75..1.25).contains(&share), "{before:?} to {after:?}");
}
