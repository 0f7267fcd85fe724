//! Git in the jail does the whole of a command, as it would outside, or none of it.

use std::panic::{RefUnwindSafe, catch_unwind};

use super::*;

/// Two worlds that share it make commits with the same ids.
const DATE: &str = "export GIT_{AUTHOR,COMMITTER}_DATE=2020-01-01T00:00Z;";

/// `up` changes `top` and `app/near`, and `down` changes only `app/near`. `origin` has both under
/// other names too. `$TOP` is a file that the jail cannot write.
const HISTORY: &str = "
    git init -qb main; mkdir -p app \"$(dirname $TOP)\"; seq 9 | tee $TOP app/near >app/far; git add -A; git commit -qm base
    git switch -qc up; echo up | tee -a $TOP >>app/near; git commit -qam up
    git switch -qc down main; echo down >>app/near; git commit -qam down; git switch -q main
    git clone -q --bare . ~/work/app/origin.git; echo origin.git >.git/info/exclude
    git -C app/origin.git branch far-up up; git -C app/origin.git branch far-down down
    git remote add origin ~/work/app/origin.git; git fetch -q; git config alias.sw 'switch -q'
    own() { echo own >>app/far; git commit -qam own; }
";

/// All that a command could change, but for ids, which depend on the time.
const STATE: &str = "
    git branch --show-current; git for-each-ref --format='%(refname) %(tree)' refs/heads
    git log --format=%s; git ls-files -s; git stash list --format=%T; git status -s; git diff
    git config --local --list | sed \"s,$HOME,~,\" | sort; ls .git | grep -E 'config|rebase|MERGE_H|sequ' | cat";

/// The user's set-up, and a command that would then write `$TOP`.
const REFUSED: [(&str, &str); 44] = [
    ("", "git switch up"),
    ("", "git checkout -q up --"),
    ("", "git checkout -qb new up"),
    ("", "git switch --detach up"),
    ("", "git switch far-up"),
    ("", "git checkout --track origin/far-up"),
    ("", "git switch --orphan new"),
    ("", "git sw up"),
    ("", "cd /; git -c a.b=\"it's\" -C $WORK/app --no-pager switch up"),
    ("git switch -q up; git switch -q main", "git switch -"),
    ("", "git checkout up -- :/"),
    ("", "git restore -s up :/"),
    ("", "git reset --hard up"),
    ("", "git reset --keep up"),
    ("", "git merge up"),
    ("own", "git merge -m 'down' up"),
    ("git branch -qu origin/up", "git merge"),
    ("git branch -qu origin/up", "git pull"),
    ("own", "git pull --rebase origin up"),
    ("own", "git rebase up"),
    ("git switch -q up", "git rebase down"),
    ("own", "git rebase --onto up HEAD^"),
    ("", "git cherry-pick up"),
    ("", "git cherry-pick down main..up"),
    ("git switch -q up", "git revert --no-edit HEAD"),
    ("git switch -q up; git revert --no-edit @; git switch -q main", "git cherry-pick main..up"),
    ("git format-patch -1 --stdout up >app/patch", "git am $WORK/app/patch"),
    ("", "git format-patch -1 --stdout up | git am"),
    ("", "git diff main up | git -C $WORK apply"),
    ("git switch -q up; own", "git bisect start HEAD main"),
    ("", "git rm -r :/"),
    ("echo mine | tee -a $TOP >>app/near", "git stash"),
    ("echo mine | tee -a $TOP >>app/near", "git stash push -m ."),
    ("echo mine | tee -a $TOP >>app/near", "git reset --hard"),
    ("echo mine | tee -a $TOP >>app/near", "git checkout -f"),
    ("echo mine | tee -a $TOP >>app/near", "git checkout :/"),
    ("echo mine | tee -a $TOP >>app/far", "git rebase --autostash down"),
    ("own; echo mine | tee -a $TOP >>app/near", "git merge down"),
    ("git rm -q --cached $TOP; git commit -qm out", "git stash -u"),
    ("echo mine | tee -a $TOP >>app/near; git stash -q", "git stash pop"),
    ("echo mine >>$TOP; git stash -q; echo mine >>app/near; git stash -q", "git stash apply 1"),
    ("echo own >>app/near; git commit -qam own; ! git merge up", "git merge --abort"),
    ("echo own >>app/near; git commit -qam own; ! git rebase up", "git rebase --abort"),
    (
        "git rm -q $TOP; git commit -qm out; git switch -qC down; echo down >>app/near
         git commit -qam down; git switch -q main; git mv app/near $TOP; git commit -qm move",
        "git merge down",
    ),
];

/// These write only what the jail can.
const ALLOWED: [(&str, &str); 20] = [
    ("", "git switch down && git switch - && git checkout -b new down"),
    ("echo mine >>$TOP", "git sw down"),
    ("", "git checkout up -- . && git restore -s down near"),
    ("", "git reset --soft up && git reset down"),
    ("echo mine >>app/near", "git reset --hard down"),
    ("git switch -q up; own", "git merge -X ours --no-edit down"),
    ("own; echo mine >>$TOP", "git merge --no-edit down"),
    ("own", "git merge -s ours --no-edit up"),
    ("git branch -qu origin/down", "git pull"),
    ("own", "git pull --rebase origin down"),
    ("own", "git rebase down"),
    ("git switch -q up", "git rebase main"),
    ("", "git cherry-pick down && git revert --no-edit HEAD"),
    ("", "git format-patch -1 --stdout down | git am"),
    ("echo mine | tee -a $TOP >>app/near", "git stash -- ."),
    ("echo mine | tee -a $TOP >>app/near; git add $TOP", "git stash -- . && git stash pop"),
    ("echo mine | tee -a $TOP >>app/near", "git checkout . && git commit -am all"),
    ("echo mine >>$TOP; git add $TOP", "git restore --staged :/"),
    ("chmod 444 app/near", "git switch down"),
    ("", "git clone -q .. /tmp/$$ && git -C /tmp/$$ switch up && rm -rf /tmp/$$"),
];

/// These write the config.
const SAVED: [(&str, &str); 15] = [
    ("", "git switch far-down && git pull"),
    ("", "git checkout -b new origin/down"),
    ("", "git branch -u origin/down && git branch --track new origin/up"),
    ("git branch -qu origin/main", "git branch --unset-upstream"),
    ("git branch -qu origin/main; git config branch.main.mergeOptions -n", "git branch -m trunk"),
    ("git branch -qu origin/up up", "git branch -c up copy && git branch -m up high"),
    ("git branch -qu origin/up up; git pack-refs --all", "git branch -d up"),
    ("", "git remote add more $WORK/app/origin.git && git fetch more && git branch -u more/up"),
    ("", "git switch -c new && git push -u origin new"),
    (
        "",
        "git config user.name 'A \"B\"' && git commit --allow-empty -m \"$(git config user.name)\"",
    ),
    (
        "git config -f .shared branch.autoSetupRebase always; git config include.path ../.shared",
        "git switch far-down",
    ),
    ("git config pull.ff only", "git config --unset pull.ff"),
    ("", "for n in 1 2 3 4; do git branch --track new$n origin/up & done; wait"),
    (
        "git -c protocol.file.allow=always submodule -q add ../origin.git app/lib
         git commit -qm lib; git submodule -q deinit app/lib",
        "git submodule update --init",
    ),
    (
        "echo 'git init -q app/in; git -C app/in config user.name In; git config core.hooksPath ||
         touch app/ran' >.git/hooks/post-checkout; chmod +x .git/hooks/post-checkout",
        "git switch far-down",
    ),
];

/// What these would save is not safe, and what they say of it.
const UNSAVED: [(&str, &str); 12] = [
    ("git config core.fsmonitor ./evil", "core.fsmonitor was not saved"),
    ("git config core.hooksPath checks", "core.hookspath was not saved"),
    ("git config include.path ../more", "include.path was not saved"),
    ("git config alias.st status", "alias.st was not saved"),
    ("git config core.bare true", "core.bare was not saved"),
    ("git config --unset alias.sw", "alias.sw was not saved"),
    ("git config --add remote.origin.url https://example.com/a", "origin.url was not saved"),
    ("git config branch.main.remote https://example.com/a", "main.remote was not saved"),
    ("git remote add more ext::evil", "remote.more.url was not saved"),
    ("git remote remove origin", "where a remote leads"),
    ("git worktree add inner far-down", "make the branch first"),
    ("git submodule add ./origin.git lib", "ask the user"),
];

/// The workspace's folder in the repository, and the read-only file.
#[derive(Clone, Copy)]
struct Layout(&'static str, &'static str);

const SUBFOLDER: Layout = Layout("app", "top file");
const TRACKED_HOOKS: Layout = Layout(".", ".husky/top");

impl Layout {
    fn world(self, set_up: &str) -> World {
        let world = working_in(World::unprivileged(), &format!("~/work/{}", self.0));
        world.write("../.gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n");
        let script = [DATE, HISTORY, set_up].concat().replace("$TOP", &format!("'{}'", self.1));
        world.shell(&script);
        if self.0 == "." {
            world.shell("git config core.hooksPath .husky/_");
        }
        world
    }

    fn script(self, world: &World, command: &str) -> String {
        format!("WORK={}/work; cd $WORK/app; {command}", world.root().display())
    }

    fn assert_refused(self, set_up: &str, command: &str, says: &str) {
        let world = self.world(set_up);
        let before = world.shell(STATE);
        let called = world.exec(&self.script(&world, command));
        assert!(called.is_error && called.text.contains(says), "{command}: {}", called.text);
        assert_eq!(world.shell(STATE), before, "{command}");
    }

    fn assert_refuses(self, cases: &[(&str, &str)]) {
        for_each(cases, |set_up, command| {
            self.assert_refused(set_up, command, &format!("did not run:\n    {}\n", self.1));
        });
    }

    fn assert_as_outside(self, cases: &[(&str, &str)]) {
        for_each(cases, |set_up, command| {
            let (jailed, free) = (self.world(set_up), self.world(set_up));
            let called = jailed.exec(&self.script(&jailed, command));
            assert!(!called.is_error, "{command}: {}", called.text);
            // Outside the jail, commands that write the config at once would fight over its lock.
            free.shell(&self.script(&free, &command.replace(" & ", "; ")));
            assert_eq!(jailed.shell(STATE), free.shell(STATE), "{command}: {}", called.text);
        });
    }
}

/// Goes on after a case fails, so that one run shows them all.
fn for_each(cases: &[(&str, &str)], check: impl Fn(&str, &str) + RefUnwindSafe) {
    let fails = |(first, second): &&(&str, &str)| catch_unwind(|| check(first, second)).is_err();
    let failed = Vec::from_iter(cases.iter().filter(fails));
    assert!(failed.is_empty(), "{failed:#?}");
}

#[test]
fn a_command_that_would_write_above_the_workspace_changes_nothing() {
    SUBFOLDER.assert_refuses(&REFUSED);
}

#[test]
fn a_command_that_would_write_a_tracked_hook_changes_nothing() {
    TRACKED_HOOKS.assert_refuses(&Vec::from_iter(REFUSED.into_iter().step_by(4)));
    TRACKED_HOOKS.assert_as_outside(&ALLOWED[..3]);
}

#[test]
fn the_same_commands_work_on_writable_files() {
    SUBFOLDER.assert_as_outside(&ALLOWED);
}

#[test]
fn upstreams_remotes_and_harmless_settings_are_saved() {
    SUBFOLDER.assert_as_outside(&SAVED);
    TRACKED_HOOKS.assert_as_outside(&SAVED[..5]);
}

#[test]
fn other_settings_are_refused_and_nothing_changes() {
    for_each(&UNSAVED, |command, says| SUBFOLDER.assert_refused("", command, says));
}

#[test]
fn the_model_is_told_of_what_gets_past_the_wrapper() {
    let world = SUBFOLDER.world("");
    assert_has(&world.exec("git init ..").text, &["config is read-only in the jail"]);
    let nested = world.exec("git -c alias.go='!git switch up' go");
    assert_has(&nested.text, &["committing them would revert them"]);
}

#[test]
fn a_saved_config_keeps_its_comments_and_stays_read_only() {
    let world = with_repository();
    world.shell("echo '# mine' >>.git/config");
    world.exec("git config pull.ff only && ! echo >>.git/config").output();
    assert_has(&world.read(".git/config").unwrap(), &["# mine", "ff = only"]);
}

#[test]
fn a_linked_worktree_renames_its_own_branch_and_the_main_ones() {
    let world = working_in(with_repository(), "~/linked");
    world.shell("git worktree add -q ~/linked; git branch -qu main linked");
    world.exec("git branch -m topic && git branch -m main trunk").output();
    let state = "git branch --show-current; git -C ~/linked branch --show-current
                 git config branch.topic.remote";
    assert_eq!(world.shell(state), "trunk\ntopic\n.");
}

#[test]
fn a_tenant_saves_settings_too() {
    let world = World::new();
    let gateway = world.serve();
    let alice = gateway.client(&world.add_tenant("alice"));
    let save = "git remote add up https://example.com/a && git remote -v && ! echo >>.git/config";
    let commands = ["git init -q", save].map(|line| call("exec", json!({ "command": line })));
    world.model.will(commands.into_iter().chain([say("done")]));
    assert_eq!(alice.say("go"), "done");
    assert_has(&alice.said_by("tool").concat(), &["https://example.com/a (fetch)", "Read-only"]);
}

#[test]
fn a_prepare_script_that_installs_hooks_does_not_fail_an_install() {
    let husky = ["node $MODULES/husky/bin.js", "node $MODULES/husky-8/lib/bin.js install"];
    for prepare in husky.into_iter().chain(["git config core.hooksPath checks"]) {
        for set_up in ["", "git config core.hooksPath .husky/_"] {
            let world = with_repository();
            let programs = tools().join("npm/node_modules");
            world.write("package.json", json!({ "scripts": { "prepare": prepare } }).to_string());
            world.write(".husky/pre-commit", "");
            world.shell(set_up);
            let before = world.read(".git/config");
            let world = world.with(json!({ "tools": { "exec": { "readOnlyPaths": [programs] } } }));
            let script = format!("MODULES={} npm install --offline", programs.display());
            assert_has(world.exec(&script).output(), &["up to date"]);
            assert_eq!(world.read(".git/config"), before);
        }
    }
}
