//! Splits a shell script into simple commands, without running or expanding anything.

use std::iter::Peekable;
use std::mem::take;
use std::str::Chars;

/// Far more nesting than any script that a person would approve.
pub const MAX_DEPTH: usize = 16;

#[derive(Debug, Default)]
pub struct Script {
    /// The words of each command, unquoted and without redirections. Commands inside
    /// substitutions and subshells are here too.
    pub commands: Vec<Vec<String>>,
    /// The bodies of here-documents and here-strings, which a command may run as a script.
    pub inputs: Vec<String>,
    /// It redirects or expands something, so its words do not tell all that it does.
    pub has_side_effects: bool,
    pub has_pipe: bool,
    /// It nests past [`MAX_DEPTH`], and the rest was not read.
    pub too_deep: bool,
}

pub fn parse(text: &str) -> Script {
    let mut script = Script::default();
    Reader {
        chars: &mut text.chars().peekable(),
        script: &mut script,
        depth: 0,
        line: Line::default(),
    }
    .commands(None);
    script
}

/// What the word being read is for.
#[derive(Default)]
enum Role {
    #[default]
    Argument,
    RedirectTarget,
    HereDelimiter,
    HereString,
}

#[derive(Default)]
struct Line {
    words: Vec<String>,
    word: Option<String>,
    role: Role,
    here_delimiters: Vec<String>,
}

struct Reader<'a, 'text> {
    chars: &'a mut Peekable<Chars<'text>>,
    script: &'a mut Script,
    depth: usize,
    line: Line,
}

impl Reader<'_, '_> {
    fn commands(mut self, closer: Option<char>) {
        while let Some(next) = self.chars.next().filter(|next| Some(*next) != closer) {
            match next {
                ' ' | '\t' => self.end_word(),
                '\n' => {
                    self.end_command();
                    self.here_documents();
                }
                '&' if self.chars.peek() == Some(&'>') => self.end_word(),
                ';' | '&' | '|' | ')' => {
                    self.script.has_pipe |= next == '|';
                    self.end_command();
                }
                '(' => {
                    // `((` is arithmetic, which expands even what is in single quotes.
                    self.script.has_side_effects = true;
                    self.end_command();
                    self.nested(')');
                }
                '<' | '>' => self.redirection(next),
                '#' if self.line.word.is_none() => {
                    while self.chars.next_if(|next| *next != '\n').is_some() {}
                }
                '\'' => {
                    let quoted = self.chars.by_ref().take_while(|next| *next != '\'');
                    self.line.word.get_or_insert_default().extend(quoted);
                }
                '"' => self.double_quoted(),
                '$' if self.chars.next_if_eq(&'\'').is_some() => self.dollar_quoted(),
                '$' if self.chars.next_if_eq(&'"').is_some() => self.double_quoted(),
                _ => self.word_character(next),
            }
        }
        self.end_command();
    }

    fn double_quoted(&mut self) {
        self.line.word.get_or_insert_default();
        while let Some(next) = self.chars.next().filter(|next| *next != '"') {
            self.word_character(next);
        }
    }

    /// `$'…'`, where a backslash protects a quote and may spell any character.
    fn dollar_quoted(&mut self) {
        self.script.has_side_effects = true;
        let word = self.line.word.get_or_insert_default();
        while let Some(next) = self.chars.next().filter(|next| *next != '\'') {
            word.extend(if next == '\\' { self.chars.next() } else { Some(next) });
        }
    }

    fn word_character(&mut self, next: char) {
        self.script.has_side_effects |= matches!(next, '$' | '`');
        match next {
            '\\' => {
                if let Some(escaped) = self.chars.next().filter(|escaped| *escaped != '\n') {
                    self.line.word.get_or_insert_default().push(escaped);
                }
            }
            '`' => self.substitution('`'),
            '$' if self.chars.next_if_eq(&'(').is_some() => self.substitution(')'),
            _ => self.line.word.get_or_insert_default().push(next),
        }
    }

    /// It starts a word, so a `#` straight after it is no comment.
    fn substitution(&mut self, closer: char) {
        self.line.word.get_or_insert_default();
        self.nested(closer);
    }

    fn nested(&mut self, closer: char) {
        if self.depth == MAX_DEPTH {
            self.script.too_deep = true;
            return self.chars.for_each(drop);
        }
        Reader {
            chars: self.chars,
            script: self.script,
            depth: self.depth + 1,
            line: Line::default(),
        }
        .commands(Some(closer));
    }

    fn redirection(&mut self, first: char) {
        // The 2 of `2>file` belongs to the operator.
        self.line.word.take_if(|word| word.bytes().all(|byte| byte.is_ascii_digit()));
        self.end_word();
        let mut operator = String::from(first);
        while let Some(next) = self.chars.next_if(|next| matches!(next, '<' | '>' | '&' | '|')) {
            operator.push(next);
        }
        self.script.has_side_effects = true;
        self.line.role = match operator.as_str() {
            "<<" => {
                self.chars.next_if_eq(&'-');
                Role::HereDelimiter
            }
            "<<<" => Role::HereString,
            _ => Role::RedirectTarget,
        };
    }

    fn here_documents(&mut self) {
        for delimiter in take(&mut self.line.here_delimiters) {
            let mut body = String::new();
            while self.chars.peek().is_some() {
                let line: String = self.chars.take_while(|next| *next != '\n').collect();
                if line.trim() == delimiter {
                    break;
                }
                body.extend([&line, "\n"]);
            }
            self.script.inputs.push(body);
        }
    }

    fn end_word(&mut self) {
        let Some(word) = self.line.word.take() else { return };
        match take(&mut self.line.role) {
            Role::Argument => self.line.words.push(word),
            Role::RedirectTarget => {}
            Role::HereDelimiter => self.line.here_delimiters.push(word),
            Role::HereString => self.script.inputs.push(word),
        }
    }

    fn end_command(&mut self) {
        self.end_word();
        self.line.role = Role::Argument;
        if !self.line.words.is_empty() {
            self.script.commands.push(take(&mut self.line.words));
        }
    }
}
