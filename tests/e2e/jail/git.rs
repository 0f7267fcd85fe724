//! Ordinary work with Git in the jail.

use super::*;

const COMMIT: &str = "echo new >new; git add -A; git commit -qm new";

#[test]
fn everyday_commands_work_and_draw_no_notice() {
    let world = with_repository();
    let script = "set -e; exec >/tmp/log 2>&1; trap '[ $? = 0 ] || cp /tmp/log .' EXIT
        git switch -c topic; echo two >other; git add other; git commit -m two
        echo three >>file; git stash; git switch main; git stash pop; git commit -am three
        git rebase main topic --exec 'sleep 0.1; touch tested'; git switch main; git merge topic
        git branch -d topic; git tag v1; git gc
        git worktree add inner -b inner; git -C inner commit --allow-empty -m inner
        git clone . copy; git -C copy switch inner; git -C copy remote add up https://example.com/a
        git init fresh; git -C fresh commit --allow-empty -m first; git init --bare bare
        git -c protocol.file.allow=always -C fresh submodule add ../copy lib; git push ./bare main";
    let done = world.exec(script);
    assert_eq!(done.text, "(no output)", "{:?}", world.read("log"));
    assert_eq!(world.shell("git log --format=%s; ls tested"), "two\nthree\none\ntested");

    let later = "set -e; git -C copy branch -M renamed; git -C fresh config user.name Other
                 mv copy moved; rm -r moved fresh bare; git worktree remove inner";
    assert_eq!(world.exec(later).output(), "(no output)");
}

#[test]
fn commits_carry_the_users_name_and_leave_out_what_they_ignore() {
    let world = with_repository();
    world.write("../at-work", "[user]\nemail = tester@work.example\n");
    world.write("../.config/git/ignore", "*.secret");
    world.write("a.secret", "");
    world.shell(
        "git config --global includeIf.gitdir:~/work/.path ~/at-work
         git config --global http.extraHeader 'Authorization: made-up'",
    );
    assert_lacks(world.exec(&format!("{COMMIT}; git config --list")).output(), "made-up");
    let shown = world.shell("git show --name-only --format='%an %ae'");
    assert_eq!(shown, "Tester tester@work.example\n\nnew");

    world.shell("git config user.name Local");
    assert_eq!(world.exec("git config user.name").output(), "Local\n");
}

#[test]
fn a_subfolder_commits_and_cannot_change_the_rest() {
    let world = working_in(with_repository(), "~/work/app");
    world.write("app/.keep", "");
    world.write(".env", "made-up");
    world.write(".gitignore", ".env");
    world.shell("git add -A; git commit -qm two");
    assert_eq!(world.exec(&format!("{COMMIT}; git status --short")).output(), "(no output)");
    assert_eq!(world.shell("git show --name-only --format=%an"), "Tester\n\napp/new");
    for script in
        ["echo x >../file", "cat ../.env", "touch ../.git/hooks/x", "echo >>../.git/config"]
    {
        assert!(world.exec(script).is_error, "{script}");
    }
    assert_has(world.exec("echo /tmp >../.git/commondir").output(), &["commondir.disarmed"]);
}

#[test]
fn a_linked_worktree_commits_and_sees_no_other() {
    let world = working_in(with_repository(), "~/linked");
    world.shell("git worktree add -q ~/linked; git worktree add -q ~/third");
    world.exec(&format!("set -e; {COMMIT}; git worktree prune; git gc -q")).output();
    assert_eq!(
        world.shell("git log -1 --format='%an %s' linked; git -C ~/third status -s"),
        "Tester new"
    );
    for script in
        ["cat ../work/file", "echo >.git", "echo >../work/.git/worktrees/linked/commondir"]
    {
        assert!(world.exec(script).is_error, "{script}");
    }
}

#[test]
fn a_submodule_commits() {
    let world = working_in(with_repository(), "~/work/sub");
    world.shell(
        "git clone -q . ~/lib; git -c protocol.file.allow=always submodule -q add ~/lib sub",
    );
    world.exec(COMMIT).output();
    assert_eq!(world.shell("git -C sub log -1 --format=%s"), "new");
}

#[test]
fn no_other_repository_is_opened_by_a_gitfile_or_for_being_the_home() {
    let world = working_in(with_repository(), "~/loose");
    world.write("../loose/.git", "gitdir: ../work/.git");
    world.exec("git log").assert_refused(&["not a git repository"]);
    world.shell("rm ~/loose/.git; git init -q ~");
    world.exec("git status").assert_refused(&["not a git repository"]);
}

#[test]
fn pruning_spares_the_worktrees_that_the_jail_cannot_see() {
    let world = with_repository();
    world.shell("git worktree add -q ~/early; git worktree add -q ~/gone; rm -r ~/gone");
    let prune = "set -e; git worktree prune; git -c gc.worktreePruneExpire=now gc -q";
    world.exec(prune).output();
    assert_eq!(world.shell("ls .git/worktrees"), "early");

    let running = hold(&world, &format!("{HOLD}; {prune}"));
    world.shell("git worktree add -q ~/late");
    wait_until(|| world.read(".git/worktrees/late/locked").is_some());
    world.write("go", "");
    result_of(running).output();
    assert_eq!(world.shell("ls .git/worktrees"), "early\nlate");
    world.shell("git -C ~/early status; git worktree remove ~/late");
}
