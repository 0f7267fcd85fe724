//! `/diff` and `/undo`.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;

use crate::background::in_background;
use crate::support::*;

/// Every kind of file, and a command that changes each in some way.
pub const FILES: &str = "mkdir -p src/deep gone empty tools; printf 'one\ntwo\n' >src/a.txt; echo b >src/deep/b
    echo c >gone/c; chmod 600 gone/c; printf '\\0\\1\\377' >picture; echo run >tools/run; ln -s src/a.txt link
    echo file >swap; echo odd >$'odd\\nname\\xff'; echo moved >old-name; echo fixed >fixed; chmod 444 fixed";
pub const HAVOC: &str = "sed -i s/two/2/ src/a.txt; rm -r gone empty swap odd*; printf '\\0\\2' >picture
    chmod +x tools/run; ln -sfn /etc/passwd link; mkdir -p swap/in new/er; echo x >swap/in/x; echo y >new/er/y
    mv old-name new-name; rm fixed; echo z >src/deep/b; chmod 555 src/deep";

/// The kind, mode, target and content of all that is outside `.git`.
pub fn tree(world: &World) -> String {
    world.shell(
        "find . -name .git -prune -o -printf '%y %m %p %l\\n' -type f -exec cksum {} + | sort | cat -v",
    )
}

fn stores(world: &World) -> Vec<PathBuf> {
    let inside =
        |folder: PathBuf| folder.read_dir().into_iter().flatten().map(|one| one.unwrap().path());
    inside(world.home().join("undo")).flat_map(inside).collect()
}

fn stored(world: &World) -> Vec<u8> {
    stores(world).iter().flat_map(|store| fs::read(store.join("undo.db")).unwrap()).collect()
}

fn has_copy_of(world: &World, text: &str) -> bool {
    String::from_utf8_lossy(&stored(world)).contains(text)
}

#[test]
fn a_command_is_shown_and_taken_back_in_a_plain_folder() {
    let world = World::unprivileged();
    world.shell(FILES);
    let before = tree(&world);
    world.exec(HAVOC).output();
    assert_has(
        &world.run("/diff").answer(),
        &[
            "--- a/src/a.txt\n+++ b/src/a.txt\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n",
            "diff --git a/gone/c b/gone/c\ndeleted file mode 100600\n",
            "--- /dev/null\n+++ b/new/er/y\n@@ -0,0 +1 @@\n+y\n",
            "Binary files a/picture and b/picture differ",
            "old mode 100644\nnew mode 100755",
            "+/etc/passwd",
            "Folder removed: empty",
            r#""a/odd\nname\xFF""#,
        ],
    );
    let report = world.run("/undo").answer();
    assert_has(
        &report,
        &["Restored:\n", "  src/a.txt\n", "Removed:\n", "  new/, with 2 entries\n"],
    );
    assert_lacks(&report, "Left");
    assert_eq!(tree(&world), before);
    assert_has(&world.run("/undo").answer(), &["no recorded changes"]);

    world.play([say("noted")]).answer();
    assert_has(&world.model.sent(), &["The user ran /undo", "src/a.txt"]);
}

#[test]
fn git_is_neither_run_nor_touched() {
    let world = World::unprivileged();
    world.shell(
        "git init -q; git config user.name A; git config user.email a@example.com
        echo one >a; echo one >b; echo '* filter=spy diff=spy' >.gitattributes; git add .; git commit -qm first
        echo stashed >a; git stash -q; echo staged >a; git add a; echo unstaged >>a
        for key in core.fsmonitor filter.spy.clean filter.spy.smudge diff.spy.textconv diff.external; do
            git config $key 'touch ~/ran; cat'
        done",
    );
    world.exec("echo two >a; rm b").output();
    let repository = || world.shell("find .git -type f -exec cksum {} + | sort");
    let before = repository();
    assert_has(&world.run("/diff").answer(), &["-staged\n-unstaged\n+two"]);
    world.run("/undo").answer();
    assert_eq!(world.shell("cat a b"), "staged\nunstaged\none");
    assert_eq!(repository(), before);
    assert!(!world.root().join("ran").exists());
}

#[test]
fn a_repository_that_the_turn_made_goes_and_no_history_is_lost() {
    let world = World::unprivileged();
    let commit = "git -c user.name=A -c user.email=a@example.com commit -qm first";
    world.shell(&format!(
        "mkdir plain used; touch plain/a used/a; git init -q old; cd old; touch a .a; git add .; {commit}; sleep 0.1"
    ));
    world
        .exec(&format!(
            "git clone -q old copy; git init -q new; git init -q plain; mv old moved
            cd used; git init -q; git add a; {commit}"
        ))
        .output();
    let report = world.run("/undo").answer();
    assert_has(&report, &["this session:\n  copy/.git\n", "history:\n  used/.git"]);
    assert_eq!(world.shell("ls; ls -d */.git"), "moved\nold\nplain\nused\nmoved/.git\nused/.git");
    let place = report.split("Moved to ").nth(1).unwrap().split(',').next().unwrap();
    assert_eq!(world.shell(&format!("git --git-dir {place} log --format=%s")), "first");
    world.run("/new").answer();
    assert_eq!(stores(&world), [] as [PathBuf; 0]);
}

#[test]
fn a_virtual_environment_is_left_out_unless_it_shares_its_folder_with_a_project() {
    let world = World::new();
    let venv = "mkdir -p {env,app}/{bin,lib}; touch {env,app}/{pyvenv.cfg,lib/six.py} app/main.py";
    world.exec(venv).output();
    let patch = world.run("/diff").answer();
    assert_has(&patch, &["app/main.py"]);
    assert_lacks(&patch, " a/env/");
}

/// Runs these commands one after another in a turn, and counts its listings of the workspace.
fn listings(world: &World, commands: &[&str]) -> usize {
    // A file's stamp is trusted only once it is older than the clock's tick.
    world.shell("sleep 0.1");
    let calls = commands.iter().map(|command| call("exec", json!({ "command": command })));
    world.model.will(calls.chain([say("done")]));
    let turn = Running::start(world.turn("go").env("HEADSTALL_LOG", "debug")).finish();
    turn.answer();
    turn.stderr.matches("listing the workspace").count()
}

#[test]
fn commands_that_change_nothing_share_one_listing_and_hide_no_later_change() {
    let world = World::new();
    world.shell("mkdir -p src/deep build; echo old | tee src/deep/{a,b}; echo build >.gitignore");
    assert_eq!(listings(&world, &["true", "cat src/deep/a", "touch build/out"]), 1);
    let before = tree(&world);
    for change in [
        "touch -r src/deep/a /tmp/time; echo new >src/deep/a; touch -r /tmp/time src/deep/a",
        "ln src/deep/a build/link; echo new >build/link; rm build/link",
        "rm src/deep/b",
        "touch src/deep/c",
        "touch top",
        "chmod 700 src",
    ] {
        listings(&world, &["true", change]);
        assert_has(&world.run("/undo").answer(), &["Took back"]);
        assert_eq!(tree(&world), before, "{change}");
    }
}

#[test]
fn with_no_session_it_says_how_to_name_one() {
    for command in ["/undo", "/diff 2"] {
        let refused = World::new().headstall(&["run", command]);
        refused.assert_refused(2, &["--session", "headstall sessions list"]);
    }
}

#[test]
fn what_the_user_changed_since_is_left_and_named() {
    let world = World::new();
    world.shell("echo old | tee edited kept deleted revived >/dev/null");
    world
        .exec("echo new | tee edited kept deleted made; rm revived; mkdir dir; touch dir/x")
        .output();
    world.shell("echo mine | tee edited made revived dir/mine; rm deleted");
    assert_has(
        &world.run("/undo").answer(),
        &[
            "Restored:\n  kept\nRemoved:\n  dir/x\n",
            "changed since:\n  deleted\n  edited\n  made\n  revived\n",
            "holds other files:\n  dir",
        ],
    );
    assert_eq!(world.shell("cat edited made revived dir/mine kept"), "mine\nmine\nmine\nmine\nold");
    assert_eq!(world.read("deleted"), None);
}

#[test]
fn what_the_user_changes_while_the_model_thinks_is_not_the_turns() {
    let world = World::new();
    world.shell("echo old >shared; echo old >theirs");
    let (workspace, mut step) = (world.workspace(), 0);
    world.model.answers(move |_| {
        step += 1;
        if step == 2 {
            fs::write(workspace.join("shared"), "mine\n").unwrap();
            fs::write(workspace.join("theirs"), "mine\n").unwrap();
        }
        let append = json!({ "command": "echo more >>shared" });
        if step < 3 { call("exec", append) } else { say("done") }
    });
    world.run("go").answer();
    assert_lacks(&world.run("/diff").answer(), "theirs");
    assert_has(&world.run("/undo").answer(), &["somebody else's change:\n  shared"]);
    assert_eq!(world.shell("cat shared theirs"), "mine\nmine");
}

#[test]
fn several_turns_go_back_one_by_one_or_together_up_to_the_limit() {
    let world = World::new().with_limit("undoTurns", 4);
    for number in 1..=5 {
        world.call("write", json!({ "path": "a/count", "content": number.to_string() })).output();
        world.exec("cat a/count").output();
    }
    world.run("/undo").answer();
    assert_eq!(world.read("a/count").unwrap(), "4");
    assert_has(&world.run("/diff 2").answer(), &["-2\n", "+4\n"]);
    // From another folder, too.
    Running::start(world.turn("/undo 2").current_dir("/")).finish().answer();
    assert_eq!(world.read("a/count").unwrap(), "2");
    world.run("/undo 9").answer();
    assert_eq!(world.read("a/count").unwrap(), "1");
    world.run("/undo 0").assert_failed(2, "invalid_input", &["/undo [TURNS]"]);
}

#[test]
fn a_chat_shows_and_undoes() {
    let world = World::new();
    world.write("a", "hay\n");
    let edit = json!({ "path": "a", "edits": [{ "oldText": "hay", "newText": "oats" }] });
    world.model.will([call("edit", edit), say("done")]);
    let mut chat = world.command(&["chat"]);
    let mut chat = chat.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    chat.stdin.take().unwrap().write_all(b"feed them\n/diff\n/undo\n").unwrap();
    let shown = Finished::from(chat.wait_with_output().unwrap());
    assert_has(shown.succeeded(), &["the turn \"feed them\"", "-hay\n+oats", "Restored:\n  a"]);
    assert_eq!(world.read("a").unwrap(), "hay\n");
}

#[test]
fn no_link_leads_it_out_of_the_workspace() {
    let world = World::new();
    world.shell("mkdir d e ../out; echo old | tee d/f e/f; echo 'dear diary' >../out/diary; echo new >../out/f");
    world
        .exec("rm -r d; ln -s ../out d; ln -s ../out/diary peek; echo new | tee e/f e/diary")
        .output();
    world.shell("rm -r e; ln -s ../out e");
    assert_lacks(&world.run("/diff").answer(), "dear diary");
    assert_has(&world.run("/undo").answer(), &["changed since:\n  e/f"]);
    assert_eq!(world.shell("cat d/f ../out/f ../out/diary; ls"), "old\nnew\ndear diary\nd\ne");
    assert!(!has_copy_of(&world, "dear diary"));
}

#[test]
fn what_has_no_copy_is_never_removed() {
    let world = World::new().with_limit("undoFileMib", 1);
    world.shell(
        "printf '.env\ndata/\nbuild\n' >.gitignore; echo KEY=hush >.env; mkdir data; echo rows >data/only
        head -c 2000000 /dev/zero >big; sleep 0.1",
    );
    world.exec("touch build").output();
    assert!(!has_copy_of(&world, "hush"));
    world.exec("rm .gitignore; mv data/only found; mv big bigger").output();
    let report = world.run("/undo").answer();
    assert_has(&report, &["Restored:\n  .gitignore\n", "ignored place:\n  big\n  bigger\n  found"]);
    assert_eq!(world.shell("cat .env found; ls"), "KEY=hush\nrows\nbigger\nbuild\ndata\nfound");
}

#[test]
fn a_file_that_a_command_has_ignored_or_a_tool_has_written_is_covered() {
    let world = World::new();
    world.shell("echo old >a; echo old >.env; echo .env >.gitignore");
    let write = json!({ "path": ".env", "content": "new" });
    let command = json!({ "command": "echo a >>.gitignore; echo new >a" });
    world.calls([("exec", command), ("write", write)]);
    world.run("/undo").answer();
    assert_eq!(world.shell("cat a .env .gitignore"), "old\nold\n.env");
}

#[test]
fn a_workspace_past_the_limits_says_so_and_its_file_tools_are_still_covered() {
    for (limit, fill) in
        [("undoFiles", "touch {1..5}"), ("undoMib", "head -c 2000000 /dev/zero >big")]
    {
        let world = World::new().with_limit(limit, 3);
        world.shell(fill);
        let write = json!({ "path": "written", "content": "x" });
        world.calls([("exec", json!({ "command": "touch made" })), ("write", write)]);
        let report = world.run("/undo").answer();
        assert_has(&report, &["not have been recorded", limit, "Removed:\n  written"]);
        assert_eq!((world.read("made").is_some(), world.read("written")), (true, None));
    }
}

#[test]
fn old_turns_make_way_when_room_is_short() {
    let world = World::new().with_limit("undoMib", 2);
    for _ in 0..8 {
        world.exec("cp noise last 2>/dev/null; head -c 300000 /dev/urandom >noise").output();
        assert!(stored(&world).len() <= 3 << 19);
    }
    let last = fs::read(world.workspace().join("last")).unwrap();
    world.run("/undo").answer();
    assert!(fs::read(world.workspace().join("noise")).unwrap() == last);
}

#[test]
fn a_turn_that_only_reads_stores_nothing_and_the_copies_go_with_the_last_session() {
    let world = World::new();
    world.write("a", "first draft");
    world.calls([("read", json!({ "path": "a" })), ("ls", json!({}))]);
    assert_has(&world.run("/diff").answer(), &["no recorded changes"]);
    assert!(!world.home().join("undo").exists());

    world.exec("echo second >a").output();
    world.model.will([call("exec", json!({ "command": "touch b" })), say("done")]);
    world.headstall(&["run", "--session", "other", "go"]).succeeded();
    assert_eq!(stores(&world).len(), 1);
    assert!(has_copy_of(&world, "first draft"));
    world.headstall(&["sessions", "delete", "s"]).succeeded();
    assert!(!has_copy_of(&world, "first draft"));
    world.headstall(&["run", "--session", "other", "/new"]).succeeded();
    assert_eq!(stores(&world), [] as [PathBuf; 0]);
}

#[test]
fn a_damaged_store_fails_no_turn_and_goes_with_a_session() {
    let world = World::new();
    world.exec("touch a").output();
    fs::write(stores(&world)[0].join("undo.db"), "x".repeat(8_192)).unwrap();
    world.exec("touch b").output();
    assert_has(&world.run("/undo").stdout, &["storage_failed", "cannot use the copies"]);
    world.run("/new").answer();
    assert_eq!(stores(&world), [] as [PathBuf; 0]);
}

#[test]
fn an_interrupted_command_and_a_background_one_are_covered() {
    let world = World::new();
    world.model.will([call("exec", json!({ "command": "touch made; sleep 600" }))]);
    let running = world.start("go");
    wait_until(|| world.read("made").is_some());
    running.interrupt();
    assert_has(&world.run("/undo").answer(), &["Removed:\n  made"]);

    let (workspace, mut is_first) = (world.workspace(), true);
    world.model.answers(move |_| {
        if std::mem::take(&mut is_first) {
            return call(
                "exec",
                in_background("until [ -e node_modules ]; do sleep 0.01; done; touch late"),
            );
        }
        fs::create_dir(workspace.join("node_modules")).unwrap();
        wait_until(|| workspace.join("late").exists());
        say("done")
    });
    world.run("go").answer();
    assert_has(&world.run("/undo").answer(), &["Removed:\n  late"]);
}

#[test]
fn credentials_and_headstalls_own_files_are_neither_copied_nor_shown() {
    let key = "sk-a-key-that-lies-in-the-workspace";
    let world = World::new().with_defaults(json!({ "workspace": "~" }));
    let world = world.with_provider(json!({ "apiKey": key }));
    world.shell("mkdir ~/.ssh; echo 'a private key' >~/.ssh/id; ln -s dotfiles/bashrc ~/.bashrc");
    world.exec("true").output();
    for private in [key, "a private key", "dotfiles/bashrc"] {
        assert!(!has_copy_of(&world, private), "{private}");
    }
    world.write("notes", format!("{key}\n"));
    world.exec("rm work/notes").output();
    let patch = world.run("/diff").answer();
    assert_has(&patch, &["-[key withheld]"]);
    assert_lacks(&patch, "headstall.db");
}

#[test]
fn a_tenant_undoes_its_own_session_and_its_copies_count_and_are_erased() {
    let world = World::new();
    let gateway = world.serve();
    let [acme, other] = ["acme", "other"].map(|name| gateway.client(&world.add_tenant(name)));
    let exec = |session, command: &str| {
        world.model.will([call("exec", json!({ "command": command })), say("done")]);
        acme.message(session, "go")
    };
    exec("s", "echo one >a").ok();
    exec("t", "echo two >b").ok();
    assert_has(&other.say("/undo"), &["no recorded changes"]);
    assert_has(&acme.say("/diff"), &["+one"]);
    assert!(acme.say("/undo").ends_with("Removed:\n  a"));

    // The file and its copy are together over the quota, and the file alone is not.
    world.headstall(&["tenant", "quota", "acme", "storedMib=16"]).succeeded();
    exec("t", "head -c 1900000 /dev/urandom >noise").ok();
    world.headstall(&["tenant", "quota", "acme", "storedMib=3"]).succeeded();
    acme.call("DELETE /v1/workspace?path=b").ok();
    exec("t", "true").assert_error(429, "quota_exceeded", &["storedMib"]);
    world.headstall(&["tenant", "remove", "acme"]).succeeded();
    assert_eq!(stores(&world), [] as [PathBuf; 0]);
}

#[test]
fn the_own_tools_of_claude_code_and_opencode_are_undone_and_they_are_told() {
    let claude = World::new().on_claude_code();
    let opencode = World::new().on_opencode();
    let tools = [["Bash", "Write", "file_path"], ["bash", "write", "filePath"]];
    for (world, [shell, write, path]) in [claude, opencode].into_iter().zip(tools) {
        world.write("a", "old");
        let before = tree(&world);
        let turn = world.play([
            call(shell, json!({ "command": "echo new >a" })),
            call(write, json!({ path: world.workspace().join("b"), "content": "new" })),
            say("done"),
        ]);
        turn.answer();
        assert_has(&world.run("/undo").answer(), &["Restored:\n  a\nRemoved:\n  b"]);
        assert_eq!(tree(&world), before);
        world.play([say("noted")]).answer();
        assert_has(&world.model.sent(), &["The user ran /undo"]);
    }
}
