//! Unix sockets in the workspace.

use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use super::*;

fn connect(path: &str) -> String {
    format!(
        "/usr/bin/python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{path}\")'"
    )
}

/// A socket that the test serves, and that any user may connect to.
fn listen(world: &World, path: &str) -> UnixListener {
    let path = world.workspace().join(path);
    let listener = UnixListener::bind(&path).unwrap();
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o777)).unwrap();
    listener.set_nonblocking(true).unwrap();
    listener
}

#[track_caller]
fn assert_no_caller(listener: &UnixListener) {
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn one_that_is_served_outside_cannot_be_reached() {
    let world = World::unprivileged();
    world.write("deep/er/.keep", "");
    let listener = listen(&world, "deep/er/control");
    for before in ["", "ln deep/er/control twin;", "mv deep moved;", ""] {
        let tries = ["deep/er/control", "twin", "moved/er/control"].map(connect).join(" || ");
        assert!(world.exec(&format!("{before} {tries}")).is_error);
    }
    assert_no_caller(&listener);
    world.shell(&connect("moved/er/control"));
    listener.accept().unwrap();
}

#[test]
fn nor_can_one_in_a_folder_that_is_only_to_be_read() {
    let world =
        World::unprivileged().with(json!({ "tools": { "exec": { "readOnlyPaths": ["~/kit"] } } }));
    world.write("../kit/.keep", "");
    let listener = listen(&world, "../kit/control");
    assert!(world.exec(&connect("../kit/control")).is_error);
    assert_no_caller(&listener);
}

#[test]
fn a_command_is_ended_when_one_appears_beside_it() {
    let world = World::unprivileged();
    let running = hold(&world, &format!("{HOLD}; {}", connect("control")));
    let listener = listen(&world, "control");
    result_of(running).assert_refused(&["began to listen on"]);
    assert_no_caller(&listener);
}

#[test]
fn a_commands_own_sockets_work_and_so_does_a_file_that_one_left() {
    let world = World::unprivileged();
    let script = "rm -f own; TMPDIR=$PWD /usr/bin/python3 -c '
import multiprocessing, socket, time
server = socket.socket(socket.AF_UNIX); server.bind(\"own\"); server.listen(); time.sleep(0.1)
socket.socket(socket.AF_UNIX).connect(\"own\")
print(multiprocessing.Manager().list([7]))'";
    for _ in 0..2 {
        assert_eq!(world.exec(script).output(), "[7]\n");
    }
}

#[test]
fn a_background_commands_socket_is_open_to_the_next_command() {
    let world = World::unprivileged();
    let serve = "node -e 'net.createServer(peer => peer.end()).listen(`own`, () => fs.writeFileSync(`up`, ``))'";
    let turn = world.play([
        call("exec", json!({ "command": serve, "background": true })),
        call("exec", json!({ "command": "until [ -e up ]; do sleep 0.01; done" })),
        call("exec", json!({ "command": connect("own") })),
        say("done"),
    ]);
    turn.calls()[2].output();
}
