//! The message that is being written: its editor, history, completion and images.

use std::path::{Path, PathBuf};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use headstall::{Image, KnownCommand, Result};
use ratatui_textarea::CursorMove;

use super::editor::Editor;
use super::history::History;
use super::picker::{Item, Menu};
use crate::options::read_image;

const IMAGE_EXTENSIONS: [&str; 5] = ["gif", "jpeg", "jpg", "png", "webp"];

pub struct Composer {
    pub editor: Editor,
    pub history: History,
    /// What the word at the cursor may become.
    pub completions: Menu,
    commands: Vec<Item>,
    files: Vec<Item>,
    /// Each with the mark that stands for it in the text.
    pasted_images: Vec<(String, Image)>,
}

impl Composer {
    pub fn new(history: History, commands: impl Iterator<Item = KnownCommand>) -> Self {
        let commands = commands.map(|KnownCommand { name, arguments, purpose }| Item {
            label: format!("{name} {arguments}"),
            value: name,
            detail: purpose,
        });
        let editor = Editor::new("Type a message, / for commands or @ for files");
        let (completions, files, pasted_images) = Default::default();
        Self { editor, history, completions, commands: commands.collect(), files, pasted_images }
    }

    pub fn set_files(&mut self, files: Vec<Item>) {
        self.files = files;
        if self.editor.word().starts_with('@') {
            self.complete();
        }
    }

    pub fn set_text(&mut self, text: &str) {
        self.editor.set_text(text);
        self.completions = Menu::default();
    }

    /// Returns true if the key sends the message.
    pub fn press(&mut self, key: KeyEvent) -> bool {
        let is_enter = (key.code, key.modifiers) == (KeyCode::Enter, KeyModifiers::NONE);
        if let Some(item) =
            self.completions.chosen().filter(|_| is_enter || key.code == KeyCode::Tab)
        {
            return self.accept(item.value.clone(), is_enter);
        }
        if !self.completions.items.is_empty() && self.completions.press(key) {
            return false;
        }
        match (key.code, key.modifiers) {
            _ if is_enter => return true,
            (KeyCode::Up, KeyModifiers::NONE) | (KeyCode::Char('p'), KeyModifiers::CONTROL) => {
                if !self.editor.step(CursorMove::Up)
                    && let Some(text) = self.history.earlier(self.editor.text())
                {
                    self.set_text(&text);
                }
            }
            (KeyCode::Down, KeyModifiers::NONE) | (KeyCode::Char('n'), KeyModifiers::CONTROL) => {
                if !self.editor.step(CursorMove::Down)
                    && let Some(text) = self.history.later()
                {
                    self.set_text(&text);
                }
            }
            _ => {
                self.editor.press(key);
                self.complete();
            }
        }
        false
    }

    /// A terminal pastes the path of a file that is dropped on it, and an image is then attached.
    pub fn paste(&mut self, text: &str) -> Result<()> {
        self.completions = Menu::default();
        let Some(files) = dropped_images(text) else {
            self.editor.insert(text);
            return Ok(());
        };
        for file in files {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let mark = format!("[image {}: {name}]", self.pasted_images.len() + 1);
            self.pasted_images.push((mark.clone(), read_image(&file)?));
            self.editor.insert(&(mark + " "));
        }
        Ok(())
    }

    /// Those whose marks are still in `text`, and those that it names with `@`.
    pub fn images_of(&self, text: &str, folder: &Path) -> Result<Vec<Image>> {
        let pasted = self.pasted_images.iter().filter(|(mark, _)| text.contains(mark));
        let named = text.match_indices('@').filter_map(|(at, _)| {
            text[..at].chars().next_back().is_none_or(char::is_whitespace).then_some(())?;
            let path = match text[at + 1..].strip_prefix('"') {
                Some(quoted) => quoted.split('"').next()?,
                None => text[at + 1..].split(char::is_whitespace).next()?,
            };
            Some(folder.join(path.trim_end_matches(['.', ',', ':', ';', '?', '!', ')'])))
        });
        let named = named.filter(|file| is_image(file)).map(|file| read_image(&file));
        pasted.map(|(_, image)| Ok(image.clone())).chain(named).collect()
    }

    fn complete(&mut self) {
        let word = self.editor.word();
        self.completions = match word.strip_prefix('@') {
            Some(query) => Menu::matching(&self.files, query),
            None if word.starts_with('/') && word == self.editor.text() => {
                let typed = word.to_lowercase();
                let mut fitting = self.commands.clone();
                fitting.retain(|command| command.value.starts_with(&typed));
                fitting.sort_by_key(|command| command.value != typed);
                Menu::of(fitting)
            }
            None => Menu::default(),
        };
    }

    /// Enter also sends a command, and a message whose last word needed no completing.
    fn accept(&mut self, value: String, is_enter: bool) -> bool {
        let word = self.editor.word();
        let Some(typed) = word.strip_prefix('@') else {
            self.set_text(&(value + if is_enter { "" } else { " " }));
            return is_enter;
        };
        if is_enter && typed == value {
            return true;
        }
        self.editor.replace_word(&match value {
            path if path.contains(char::is_whitespace) => format!("@\"{path}\" "),
            folder if folder.ends_with('/') => format!("@{folder}"),
            file => format!("@{file} "),
        });
        self.complete();
        false
    }
}

/// `None` unless `text` is only the paths of images, plain, quoted for a shell, or as URLs.
fn dropped_images(text: &str) -> Option<Vec<PathBuf>> {
    let file = |word: &str| {
        let from_url = url::Url::parse(word).ok().and_then(|url| url.to_file_path().ok());
        Some(from_url.unwrap_or(word.into())).filter(|path| path.is_absolute() && is_image(path))
    };
    let several = || shell_words::split(text).ok()?.iter().map(|word| file(word)).collect();
    file(text.trim()).map(|path| vec![path]).or_else(several).filter(|files| !files.is_empty())
}

fn is_image(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default();
    IMAGE_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) && file.is_file()
}
