//! Runs `headstall` at a pseudo-terminal, as a person would.

use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

/// It only ends a test that would hang.
const DEADLINE: Duration = Duration::from_secs(90);
const ROWS: u16 = 24;
const COLUMNS: u16 = 80;

pub struct Terminal {
    child: Child,
    keyboard: File,
    /// All that the program has written.
    output: Vec<u8>,
    emulator: vt100::Parser,
}

impl Terminal {
    pub fn start(mut command: Command) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let keyboard = pty::openpt(flags).unwrap();
        pty::grantpt(&keyboard).and_then(|()| pty::unlockpt(&keyboard)).unwrap();
        tcsetwinsize(&keyboard, size(ROWS, COLUMNS)).unwrap();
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
        let (child, emulator) =
            (command.spawn().unwrap(), vt100::Parser::new(cells(ROWS), cells(COLUMNS), 10_000));
        Self { child, keyboard: keyboard.into(), output: Vec::new(), emulator }
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        self.wait_for_nth(1, text);
    }

    /// Waits until `text` has been written this many times.
    #[track_caller]
    pub fn wait_for_nth(&mut self, count: usize, text: &str) {
        self.wait(text, |terminal| terminal.written().matches(text).count() >= count);
    }

    /// Waits until `text` is on the screen or in the scrollback, and returns both of those.
    #[track_caller]
    pub fn see(&mut self, text: &str) -> String {
        self.see_that(text, |shown| shown.contains(text))
    }

    /// It looks only between frames, as a terminal with synchronized output does.
    #[track_caller]
    pub fn see_that(&mut self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        self.wait(what, |terminal| {
            let last = |mark: &[u8]| terminal.output.windows(mark.len()).rposition(|at| at == mark);
            last(b"\x1b[?2026h") <= last(b"\x1b[?2026l") && holds(&terminal.rendered())
        });
        self.rendered()
    }

    /// The scrollback and then the screen, a row on each line.
    pub fn rendered(&mut self) -> String {
        let screen = self.emulator.screen_mut();
        let (mut rows, columns) = (Vec::new(), screen.size().1.get());
        screen.set_scrollback(usize::MAX);
        for offset in (1..=screen.scrollback()).rev() {
            screen.set_scrollback(offset);
            rows.extend(screen.rows(0, columns).next());
        }
        screen.set_scrollback(0);
        rows.extend(screen.rows(0, columns));
        Vec::from_iter(rows.iter().map(|row| row.trim_end())).join("\n").trim_end().into()
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.emulator.screen()
    }

    /// The cell at which `text` last starts on the screen.
    #[track_caller]
    pub fn cell_of(&self, text: &str) -> vt100::Cell {
        let screen = self.screen();
        let rows = (0..).zip(screen.rows(0, screen.size().1.get()));
        let places =
            rows.filter_map(|(row, line)| Some((row, line[..line.find(text)?].chars().count())));
        let (row, column) =
            places.last().unwrap_or_else(|| panic!("no {text:?} in:\n{}", screen.contents()));
        screen.cell(row, column.try_into().unwrap()).unwrap().clone()
    }

    pub fn resize(&mut self, rows: u16, columns: u16) {
        self.emulator.screen_mut().set_size(cells(rows), cells(columns));
        tcsetwinsize(&self.keyboard, size(rows, columns)).unwrap();
    }

    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    pub fn kill(self) {
        drop(self);
    }

    /// Whether the terminal shows what is typed, as a shell expects to find it.
    pub fn echoes(&self) -> bool {
        tcgetattr(&self.keyboard).unwrap().local_modes.contains(LocalModes::ECHO)
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// The exit status, and all that was written.
    #[track_caller]
    pub fn finish(&mut self) -> (Option<i32>, String) {
        let start = Instant::now();
        while self.read(start, "the end") {}
        (self.child.wait().unwrap().code(), self.written())
    }

    #[track_caller]
    fn wait(&mut self, what: &str, mut holds: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !holds(self) {
            assert!(self.read(start, what), "it ended before {what:?}, with:\n{}", self.rendered());
        }
    }

    /// False once the program has closed the terminal, which Linux reports as an error.
    #[track_caller]
    fn read(&mut self, start: Instant, what: &str) -> bool {
        let left = DEADLINE.saturating_sub(start.elapsed());
        let mut keyboard = [PollFd::new(&self.keyboard, PollFlags::IN)];
        if left.is_zero() || poll(&mut keyboard, Some(&left.try_into().unwrap())) == Ok(0) {
            panic!("{what:?} never came, after:\n{}", self.rendered());
        }
        let mut chunk = [0; 4096];
        let count = self.keyboard.read(&mut chunk).unwrap_or(0);
        self.output.extend(&chunk[..count]);
        self.emulator.process(&chunk[..count]);
        count > 0
    }

    fn written(&self) -> String {
        String::from_utf8_lossy(&self.output).replace("\r\n", "\n")
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn size(ws_row: u16, ws_col: u16) -> Winsize {
    Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }
}

fn cells(count: u16) -> NonZeroU16 {
    count.try_into().unwrap()
}
