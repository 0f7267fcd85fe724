//! What each key does.

use std::io;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::App;
use super::picker::{Item, Menu, Picker};
use crate::output::one_line;

pub const HELP: &str = "\
Enter                     send; during a turn, steer it
Alt-Enter, Ctrl-J         add a line
Esc, Ctrl-C               stop the turn
Up, Ctrl-R                recall or search what you have sent
Tab                       complete a /command or an @file
Ctrl-O                    show the last folded output in full
Ctrl-Z                    suspend
Ctrl-D                    leave";

impl App<'_> {
    pub(super) async fn on_input(&mut self, event: Event) -> io::Result<()> {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => {
                self.hint = None;
                self.on_key(key).await?;
            }
            Event::Paste(text) => match (&mut self.dialog, &mut self.picker) {
                (Some(dialog), _) => dialog.paste(&text),
                (None, Some(picker)) => picker.paste(&text),
                (None, None) => {
                    self.composer.paste(&text).unwrap_or_else(|error| self.transcript.error(&error))
                }
            },
            Event::Resize(..) => {
                self.screen.resize();
                self.transcript.width = self.screen.width;
            }
            _ => {}
        }
        Ok(())
    }

    /// Ctrl-C stops the turn, or else drops the line. It never ends the chat.
    pub(super) fn interrupt(&mut self) {
        if self.is_busy() {
            self.stop.cancel();
        } else if self.picker.take().is_none() {
            self.composer.set_text("");
            self.hint = Some("Ctrl-D or /exit leaves the chat.");
        }
    }

    async fn on_key(&mut self, key: KeyEvent) -> io::Result<()> {
        let control = match (key.code, key.modifiers) {
            (KeyCode::Char(letter), KeyModifiers::CONTROL) => Some(letter),
            _ => None,
        };
        let is_escape = key.code == KeyCode::Esc;
        let is_completing = !self.composer.completions.items.is_empty();
        match control {
            Some('c') => self.interrupt(),
            Some('z') => self.screen.suspend()?,
            Some('l') => self.screen.resize(),
            Some('o') => self.transcript.unfold(),
            _ if self.dialog.is_some() && is_escape => self.stop.cancel(),
            _ if self.dialog.is_some() => self.answer(key).await,
            _ if self.question.is_some() && key.code == KeyCode::Tab && !is_completing => {
                self.open_question()
            }
            _ if self.picker.is_some() && is_escape => self.picker = None,
            _ if self.picker.is_some() => self.pick(key).await,
            Some('d') if self.composer.editor.is_empty() => self.is_leaving = true,
            Some('r') => {
                let items = self.composer.history.latest_first();
                let items =
                    items.map(|text| Item { label: one_line(text, 500), ..Item::new(text, "") });
                self.picker = Some(Picker::new("Earlier messages", None, items.collect()));
            }
            _ if is_escape && is_completing => self.composer.completions = Menu::default(),
            _ if is_escape && self.is_busy() => self.stop.cancel(),
            _ => self.write(key).await,
        }
        Ok(())
    }

    async fn write(&mut self, key: KeyEvent) {
        if key.code == KeyCode::Char('@') {
            self.list_files();
        }
        if self.composer.press(key) && !self.composer.editor.text().trim().is_empty() {
            let text = self.composer.editor.text();
            self.composer.set_text("");
            if let Some(warning) = self.composer.history.add(text.trim_end()) {
                self.transcript.notice(&warning, super::text::WARNING);
            }
            self.enter(text.trim_end().into()).await;
        }
    }

    async fn pick(&mut self, key: KeyEvent) {
        let Some(picker) = self.picker.take_if(|_| key.code == KeyCode::Enter) else {
            return self.picker.iter_mut().for_each(|picker| picker.press(key));
        };
        match (picker.command, picker.chosen()) {
            (Some(command), Some(value)) => self.enter(format!("{command} {value}")).await,
            (None, Some(text)) => self.composer.set_text(&text),
            (_, None) => {}
        }
    }

    async fn answer(&mut self, key: KeyEvent) {
        // A command such as `/diff` helps to decide, so it leaves the question open.
        let is_command = |text: &str| key.code == KeyCode::Enter && self.chat.is_command(text);
        if let Some(text) = self.dialog.as_mut().and_then(|open| open.take_text_if(is_command)) {
            return self.enter(text).await;
        }
        let answer =
            self.dialog.as_mut().and_then(|dialog| dialog.press(key, &mut self.transcript));
        let Some(((answer, message), dialog)) =
            answer.and_then(|answer| Some((answer, self.dialog.take()?)))
        else {
            return;
        };
        // The turn may have stopped waiting.
        let _ = dialog.reply.send(answer);
        if let Some(text) = message {
            self.submit(text, Vec::new());
        }
    }
}
