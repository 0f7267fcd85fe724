//! Runs `headstall` at a pseudo-terminal, as a person would.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{LocalModes, tcgetattr};

pub struct Terminal {
    child: Child,
    keyboard: File,
    screen: Vec<u8>,
}

impl Terminal {
    pub fn start(mut command: Command) -> Self {
        let keyboard = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        pty::grantpt(&keyboard).and_then(|()| pty::unlockpt(&keyboard)).unwrap();
        let name = pty::ptsname(&keyboard, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let device = rustix::fs::open(name, flags, Mode::empty()).unwrap();
        let copy = || device.try_clone().unwrap();
        command.stdin(copy()).stdout(copy()).stderr(copy());
        #[expect(
            unsafe_code,
            reason = "std has no other way to give a child a controlling terminal"
        )]
        // SAFETY: the closure makes two system calls, and neither allocates nor locks.
        unsafe {
            command.pre_exec(move || {
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(&device)?)
            });
        }
        Self { child: command.spawn().unwrap(), keyboard: keyboard.into(), screen: Vec::new() }
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        self.wait_for_nth(1, text);
    }

    /// Waits until `text` has shown this many times.
    #[track_caller]
    pub fn wait_for_nth(&mut self, count: usize, text: &str) {
        while self.screen().matches(text).count() < count {
            assert!(self.read(), "{text:?} did not show {count} times in:\n{}", self.screen());
        }
    }

    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    pub fn kill(mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    /// Whether the terminal shows what is typed, as a shell expects to find it.
    pub fn echoes(&self) -> bool {
        tcgetattr(&self.keyboard).unwrap().local_modes.contains(LocalModes::ECHO)
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// The exit status, and all that was shown.
    pub fn finish(&mut self) -> (Option<i32>, String) {
        while self.read() {}
        (self.child.wait().unwrap().code(), self.screen())
    }

    /// False once the program has closed the terminal, which Linux reports as an error.
    fn read(&mut self) -> bool {
        let mut chunk = [0; 4096];
        let count = self.keyboard.read(&mut chunk).unwrap_or(0);
        self.screen.extend(&chunk[..count]);
        count > 0
    }

    fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen).replace("\r\n", "\n")
    }
}
