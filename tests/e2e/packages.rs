//! The packages of `scripts/package`, installed where there is no Rust.

use std::process::Command;

use crate::support::*;

const INSTALLS: [(&str, &str); 3] = [
    ("local", "mkdir local && tar -xf dist/*.tar.gz --strip-components 1 -C local"),
    ("venv", "$PYTHON -m venv venv && venv/bin/pip install --quiet --no-index dist/*.whl"),
    ("root/usr", "dpkg-deb --extract dist/*.deb root"),
];

#[test]
fn each_package_installs_and_runs_the_demo_and_a_turn() {
    let world = World::new();
    let mut package = Command::new(checkout().join("scripts/package"));
    package.arg(world.root().join("dist")).env("HEADSTALL", env!("CARGO_BIN_EXE_headstall"));
    assert_eq!(Finished::from(package.output().unwrap()).succeeded().lines().count(), 3);

    let python = tools().join("python/bin/python3").canonicalize().unwrap();
    let shell = |script: &str| {
        let mut bash = world.program("/bin/bash");
        bash.args(["-ec", script]).env("PYTHON", &python);
        bash.current_dir(world.root())
            .env("PATH", "/usr/bin:/bin")
            .env("HEADSTALL_HOME", world.home());
        Finished::from(bash.output().unwrap())
    };
    shell("cd dist && sha256sum --check SHA256SUMS").succeeded();
    for (prefix, install) in INSTALLS {
        shell(install).succeeded();
        assert_has(
            &shell(&format!("{prefix}/bin/headstall demo 2>&1")).stdout,
            &["Blocked by tool-policy"],
        );
        world.model.will([call("exec", json!({ "command": "echo $((6 * 7))" })), say("Done.")]);
        let turn = shell(&format!(
            "{prefix}/bin/headstall run --workspace {} go",
            world.workspace().display()
        ));
        assert_eq!(turn.succeeded(), "Done.");
        assert_has(&turn.stderr, &["< exec: 42"]);

        let page = shell(&format!("zcat --force {prefix}/share/man/man1/headstall-chat.1*"));
        assert_has(page.succeeded(), &[".SH OPTIONS", r"\-\-continue"]);
        let completes = format!(
            ". {prefix}/share/bash-completion/completions/headstall
             COMP_WORDS=(headstall ac) COMP_CWORD=1; _headstall headstall ac headstall; echo $COMPREPLY"
        );
        assert_eq!(shell(&completes).succeeded(), "acp");
    }
}
