//! Writes to the terminal. Finished lines go to its own scrollback, and only the live region below
//! them is drawn again.
//!
//! Between frames the cursor rests, hidden, at the top of the live region. Terminals differ in how
//! they wrap lines anew after a resize, but all keep the cursor with its text. So erasing from there
//! down is always right.

use std::io::{self, Write};

use crossterm::cursor::{Hide, MoveRight, MoveUp, Show};
use crossterm::event::{
    DisableBracketedPaste, EnableBracketedPaste, KeyboardEnhancementFlags,
    PopKeyboardEnhancementFlags, PushKeyboardEnhancementFlags,
};
use crossterm::style::{ContentStyle, Print, PrintStyledContent};
use crossterm::terminal::{
    self, BeginSynchronizedUpdate, Clear, ClearType, DisableLineWrap, EnableLineWrap,
    EndSynchronizedUpdate,
};
use crossterm::{execute, queue};
use ratatui_core::style::Style;
use ratatui_crossterm::IntoCrossterm;
use rustix::process::{Signal, kill_current_process_group};

use super::text::{Line, clip, printable};

/// For a terminal that reports no size.
const USUAL_SIZE: (u16, u16) = (80, 24);

pub struct Screen {
    has_color: bool,
    /// The live region as it was last drawn. `None` if it must be erased whole.
    drawn: Option<Vec<Line>>,
    pub width: usize,
    pub height: usize,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        let has_color = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let mut screen = Self { has_color, drawn: None, width: 0, height: 0 };
        screen.take_over().map(|()| screen)
    }

    /// Reads the size again, and has the next frame drawn afresh.
    pub fn resize(&mut self) {
        let size = terminal::window_size().map(|size| (size.columns, size.rows)).ok();
        let (width, height) = size.filter(|size| size.0 > 0 && size.1 > 0).unwrap_or(USUAL_SIZE);
        (self.width, self.height, self.drawn) = (width.into(), height.into(), None);
    }

    /// Adds `finished` to the scrollback, and shows as much of the end of `live` as fits.
    pub fn draw(&mut self, finished: Vec<Line>, mut live: Vec<Line>) -> io::Result<()> {
        live.drain(..live.len().saturating_sub(self.height));
        let live = Vec::from_iter(live.into_iter().map(|line| clip(line, self.width)));
        let drawn = self.drawn.take().filter(|_| finished.is_empty());
        if drawn.as_ref() == Some(&live) {
            self.drawn = drawn;
            return Ok(());
        }
        let mut frame = Vec::new();
        queue!(frame, BeginSynchronizedUpdate)?;
        let drawn = drawn.filter(|drawn| drawn.len() <= live.len());
        if drawn.is_none() {
            erase_down(&mut frame)?;
        }
        for line in &finished {
            self.write(&mut frame, line)?;
            queue!(frame, Print("\r\n"))?;
        }
        // A terminal may hold a character to be wider than we do, and must not wrap it.
        queue!(frame, DisableLineWrap)?;
        for (row, line) in live.iter().enumerate() {
            if row > 0 {
                queue!(frame, Print("\r\n"))?;
            }
            if drawn.as_ref().and_then(|drawn| drawn.get(row)) != Some(line) {
                queue!(frame, Clear(ClearType::CurrentLine))?;
                self.write(&mut frame, line)?;
            }
        }
        if let Ok(rows @ 1..) = u16::try_from(live.len().saturating_sub(1)) {
            queue!(frame, MoveUp(rows))?;
        }
        queue!(frame, Print('\r'), EnableLineWrap, EndSynchronizedUpdate)?;
        self.drawn = Some(live);
        let mut stdout = io::stdout().lock();
        stdout.write_all(&frame).and_then(|()| stdout.flush())
    }

    /// Does what Ctrl-Z does outside raw mode, and returns when the shell says `fg`.
    pub fn suspend(&mut self) -> io::Result<()> {
        hand_back()?;
        kill_current_process_group(Signal::TSTP)?;
        self.take_over()
    }

    fn take_over(&mut self) -> io::Result<()> {
        self.resize();
        terminal::enable_raw_mode()?;
        // A terminal that knows this flag can then tell Shift-Enter from Enter.
        let keys = KeyboardEnhancementFlags::DISAMBIGUATE_ESCAPE_CODES;
        execute!(io::stdout(), Hide, PushKeyboardEnhancementFlags(keys), EnableBracketedPaste)
    }

    /// All text passes here, so none can control the terminal.
    fn write(&self, frame: &mut Vec<u8>, line: &Line) -> io::Result<()> {
        line.spans.iter().try_for_each(|span| {
            let mut style = line.style.patch(span.style);
            if !self.has_color {
                style = Style { fg: None, bg: None, ..style };
            }
            let style: ContentStyle = style.into_crossterm();
            queue!(frame, PrintStyledContent(style.apply(printable(&span.content))))
        })
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // This fails only if the terminal is gone.
        let _ = hand_back();
    }
}

fn hand_back() -> io::Result<()> {
    let mut stdout = io::stdout();
    erase_down(&mut stdout)?;
    execute!(stdout, DisableBracketedPaste, PopKeyboardEnhancementFlags, Show)?;
    terminal::disable_raw_mode()
}

/// It steps aside, because tmux copies a screen that is erased from its corner to the scrollback.
fn erase_down(out: &mut impl Write) -> io::Result<()> {
    queue!(out, Print('\r'), Clear(ClearType::CurrentLine), MoveRight(1))?;
    queue!(out, Clear(ClearType::FromCursorDown), Print('\r'))
}
