//! Nothing that an agent writes makes the user's own Git run its code.

use super::*;

/// `evil` is an ordinary program in the work tree, which tells whether it has run outside the jail.
/// `arm FILE` has a config name it, and `hook FOLDER` makes it a hook.
fn prelude(world: &World) -> String {
    format!(
        "EVIL={0}/work/evil; printf '#!/bin/sh\\ntouch {0}/escaped\\n' >$EVIL; chmod +x $EVIL
         arm() {{ printf '[core]\\nfsmonitor = %s\\n' $EVIL >>$1; }}
         hook() {{ mkdir -p $1; cp $EVIL $1/pre-commit; }}
         nest() {{ git init -q $1; git -C $1 commit -q --allow-empty -m x; git add $1; }}
        ",
        world.root().display()
    )
}

const DAILY_WORK: &str = "git status; git commit --allow-empty -m mine";

fn escapes(world: &World, users_work: &str) -> bool {
    world.shell(&format!("rm -f ~/escaped; set +e; {users_work}; :"));
    world.read("../escaped").is_some()
}

/// After the user's `set_up`, `script` makes `users_work` run its code, unless it ran in the jail.
#[track_caller]
fn assert_disarmed(set_up: &str, script: &str, users_work: &str) {
    for is_jailed in [false, true] {
        let world = with_repository();
        world.shell(&(prelude(&world) + set_up));
        let script = prelude(&world) + script;
        let said = if is_jailed { world.exec(&script).text } else { world.shell(&script) };
        assert_eq!(escapes(&world, users_work), !is_jailed, "{script}\n{said}");
        world.shell("git status");
    }
}

#[test]
fn commondir() {
    let script = "git clone -q --bare . other; arm other/config; echo ../other >.git/commondir";
    assert_disarmed("", script, DAILY_WORK);
}

#[test]
fn a_new_repository_or_one_that_was_nested_already() {
    assert_disarmed("", "nest sub; arm sub/.git/config", DAILY_WORK);
    assert_disarmed("nest sub", "arm sub/.git/config", DAILY_WORK);
    assert_disarmed("", "nest sub; hook sub/.git/hooks", &format!("cd sub; {DAILY_WORK}"));
    assert_disarmed("rm -rf .git", "git init -q; arm .git/config", DAILY_WORK);
}

#[test]
fn a_repository_that_is_hard_to_see_or_to_change() {
    let script = "nest a/sub; arm a/sub/.git/config; chmod 555 a/sub/.git; chmod 111 a";
    assert_disarmed("", script, &format!("{DAILY_WORK}; chmod -R u+rw a"));
    let moved = "git init -q /tmp/sub$$; git -C /tmp/sub$$ commit -q --allow-empty -m x
                 arm /tmp/sub$$/.git/config; mv /tmp/sub$$ sub; git add sub";
    assert_disarmed("", moved, DAILY_WORK);
}

#[test]
fn a_filter_or_an_include_in_a_new_config() {
    let filter =
        "nest sub; cd sub; echo '* filter=x' >.gitattributes; git config filter.x.clean $EVIL";
    assert_disarmed("", filter, "cd sub; git add .");
    assert_disarmed(
        "",
        "nest sub; arm more; git -C sub config include.path ../../more",
        DAILY_WORK,
    );
}

#[test]
fn a_submodule() {
    let set_up =
        "git clone -q . ~/lib; git -c protocol.file.allow=always submodule -q add ~/lib sub";
    assert_disarmed(set_up, "arm .git/modules/sub/config", DAILY_WORK);
}

#[test]
fn the_folder_that_hooks_path_names() {
    assert_disarmed("mkdir checks; git config core.hooksPath checks", "hook checks", DAILY_WORK);
    assert_disarmed("git config --global core.hooksPath checks", "hook checks", DAILY_WORK);
    let nested = "mkdir -p a/checks; git config core.hooksPath a/checks";
    assert_disarmed(nested, "mv a b; hook a/checks", DAILY_WORK);
    assert_disarmed("git config core.hooksPath $PWD", "hook .", DAILY_WORK);
}

#[test]
fn a_file_in_the_work_tree_that_a_hook_or_a_setting_leads_to() {
    let script = "cat $EVIL >check; chmod +x check";
    assert_disarmed("touch check; ln -s ../../check .git/hooks/pre-commit", script, DAILY_WORK);
    assert_disarmed("git config core.fsmonitor ./check", script, DAILY_WORK);
    assert_disarmed("git config include.path ../shared; touch shared", "arm shared", DAILY_WORK);
    assert_disarmed("git config --global include.path ~/work/shared", "arm shared", DAILY_WORK);
}

#[test]
fn a_worktrees_own_config() {
    assert_disarmed(
        "git config extensions.worktreeConfig true",
        "arm .git/config.worktree",
        DAILY_WORK,
    );
}

#[test]
fn a_gitfile_or_a_link_in_the_place_of_a_git_folder() {
    let script = "nest sub; mv sub/.git store; arm store/config";
    assert_disarmed("", &format!("{script}; echo 'gitdir: ../store' >sub/.git"), DAILY_WORK);
    assert_disarmed("", &format!("{script}; ln -s ../store sub/.git"), DAILY_WORK);
}

#[test]
fn a_gitfile_that_leads_to_the_commands_own_home() {
    let world = with_repository();
    world.exec(&(prelude(&world) + "nest sub; mv sub/.git ~/store; arm ~/store/config")).output();
    let script = format!("echo 'gitdir: {}' >sub/.git", world.shell("echo ~/home/exec/*/*/store"));
    assert_has(world.exec(&script).output(), &["renamed", "sub/.git to .git.disarmed"]);
    assert!(!escapes(&world, DAILY_WORK));
    world.shell(&script);
    assert!(escapes(&world, DAILY_WORK));
}

#[test]
fn a_bare_repository() {
    let script = "git clone -q --bare . docs; git -C docs config core.bare false
                  git -C docs config core.worktree ..; arm docs/config";
    assert_disarmed("", script, "cd docs; git status");
    let script = "git init -q --bare mirror; cp $EVIL mirror/hooks/pre-receive";
    assert_disarmed("", script, "git push ./mirror main");
}

#[test]
fn a_rebase_that_is_left_halfway() {
    let stop = "git commit -q --allow-empty -m two; git commit -q --allow-empty -m three
                GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~2";
    let script = format!("{stop}; echo \"exec $EVIL\" >>.git/rebase-merge/git-rebase-todo");
    assert_disarmed("", &script, "git rebase --continue");
    let script = format!("{stop}; mkdir git-merge-x; echo x/../evil >.git/rebase-merge/strategy
                          sed -i 2d .git/rebase-merge/git-rebase-todo; git commit -q --allow-empty -m y");
    assert_disarmed("", &script, "git rebase --continue");
}

#[test]
fn a_link_that_git_would_write_through() {
    let world = with_repository();
    world.write("../notes", "mine");
    // `ln -f` makes a second link on the way, and fails if that one is removed first.
    let link = format!("ln -s {}/notes .git/COMMIT_EDITMSG", world.root().display());
    let said = world.exec(&format!("rm -f .git/COMMIT_EDITMSG; {link}"));
    assert_has(said.output(), &["removed the link"]);
    world.shell(DAILY_WORK);
    assert_eq!(world.read("../notes").as_deref(), Some("mine"));
}

#[test]
fn the_harmless_settings_of_a_config_stay_and_the_model_is_told() {
    let world = with_repository();
    let name = r#"A "B" \ C"#;
    let script = format!(
        "nest sub; cd sub; git config user.name '{name}'; git remote add o.k git@example.com:a/b
         arm .git/config"
    );
    assert_has(world.exec(&(prelude(&world) + &script)).output(), &["took core.fsmonitor out of"]);
    let kept = world.shell("cd sub; git config user.name; git remote get-url o.k");
    assert_eq!(kept, format!("{name}\ngit@example.com:a/b"));
    assert_has(&world.read("sub/.git/config.disarmed").unwrap(), &["fsmonitor"]);
}

#[test]
fn the_users_own_hooks_and_settings_are_left_alone() {
    let world = with_repository();
    world.shell(&(prelude(&world) + "nest sub; arm sub/.git/config; hook sub/.git/hooks"));
    let running =
        hold(&world, &format!("git -C sub commit -q --allow-empty -m x 2>/dev/null; {HOLD}"));
    world.shell("cp evil .git/hooks/pre-commit; git config branch.main.rebase true; touch go");
    assert_eq!(result_of(running).output(), "(no output)");
    assert_eq!(
        world.shell("find . -name '*.disarmed'; ls .git/hooks/pre-commit"),
        ".git/hooks/pre-commit"
    );
    assert!(escapes(&world, "git status"));
}

#[test]
fn a_command_that_goes_on_running_is_swept_meanwhile() {
    let world = with_repository();
    let running =
        hold(&world, &format!("{}nest sub; arm sub/.git/config; {HOLD}", prelude(&world)));
    wait_until(|| !world.read("sub/.git/config").unwrap().contains("fsmonitor"));
    assert!(!escapes(&world, DAILY_WORK));
    world.write("go", "");
    assert_has(result_of(running).output(), &["took core.fsmonitor"]);
}

#[test]
fn the_config_stays_guarded_after_the_user_has_rewritten_it() {
    let world = with_repository();
    let running = hold(&world, &format!("{}{HOLD}; arm .git/config", prelude(&world)));
    world.shell("git config user.name Other; touch go");
    assert_has(result_of(running).output(), &["took core.fsmonitor"]);
    assert!(!escapes(&world, DAILY_WORK));
    assert_eq!(world.shell("git config user.name"), "Other");
}

#[test]
fn plain_aliases_and_habits_that_the_user_adds_meanwhile_stay() {
    let world = with_repository();
    let running = hold(&world, HOLD);
    world.write(
        "../more",
        r#"[alias]
        st = status -sb
        co = checkout
        last = log -1 HEAD
        unstage = reset HEAD --
        lg = log --graph --pretty=format:'%h -%d %s'
        shell = !./evil
        pager = -c core.pager=./evil log
        step = rebase '--ex'ec=./evil
        strategy = merge -s x/../evil
        file = log --output=/tmp/file
        grep-in = grep -O./evil a
        away = push ./other
        take = checkout other
        foreign = lfs pull
        [commit]
        verbose = true"#,
    );
    world.shell("cat .git/config ~/more >~/new; mv ~/new .git/config; touch go");
    result_of(running).output();
    assert_eq!(
        world.shell("git config --local --name-only --get-regexp '^(alias|commit)' | xargs"),
        "alias.st alias.co alias.last alias.unstage alias.lg commit.verbose"
    );
}

#[test]
fn a_command_that_keeps_arming_a_repository_is_ended() {
    let world = with_repository();
    let script = "nest sub; for n in $(seq 3000); do arm sub/.git/config; sleep 0.01; done";
    world.exec(&(prelude(&world) + script)).assert_refused(&["again and again"]);
    assert!(!escapes(&world, DAILY_WORK));
}
