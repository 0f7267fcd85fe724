//! A word of a command, as far as it is known before the command runs.

#[derive(Clone, Debug, PartialEq)]
pub enum Word {
    Known(String),
    /// Only how it starts and ends is known.
    Unknown {
        start: String,
        end: String,
        /// It may become any number of such words, as a glob does.
        repeats: bool,
    },
}

impl Word {
    /// Any words at all, as an unquoted `$variable` may become.
    pub const ANY: Self = Self::Unknown { start: String::new(), end: String::new(), repeats: true };

    pub fn known(&self) -> Option<&str> {
        match self {
            Self::Known(text) => Some(text),
            Self::Unknown { .. } => None,
        }
    }

    pub fn repeats(&self) -> bool {
        matches!(self, Self::Unknown { repeats: true, .. })
    }

    pub fn may_be(&self, text: &str) -> bool {
        match self {
            Self::Known(known) => known == text,
            Self::Unknown { start, end, .. } => {
                text.strip_prefix(start.as_str()).is_some_and(|rest| rest.ends_with(end.as_str()))
            }
        }
    }

    pub fn may_start_with(&self, text: &str) -> bool {
        match self {
            Self::Known(known) => known.starts_with(text),
            Self::Unknown { start, .. } => {
                start.starts_with(text) || text.starts_with(start.as_str())
            }
        }
    }

    /// The word's last path component, if that is known.
    pub fn file_name(&self) -> Option<&str> {
        match self {
            Self::Known(path) => path.rsplit('/').next(),
            Self::Unknown { end, .. } => end.rsplit_once('/').map(|(_, name)| name),
        }
    }

    /// Whether it may be a path to a file called `name`.
    pub fn may_name(&self, name: &str) -> bool {
        match (self.file_name(), self) {
            (None, Self::Unknown { end, .. }) => name.ends_with(end.as_str()),
            (known, _) => known == Some(name),
        }
    }

    /// The word once a program such as `find` has put something in place of each `mark`.
    pub fn with_placeholder(&self, mark: &str) -> Self {
        let (start, end) = match self {
            Self::Known(text) if !text.contains(mark) => return self.clone(),
            Self::Known(text) => (text, text),
            Self::Unknown { start, end, .. } => (start, end),
        };
        Self::Unknown {
            start: start.split(mark).next().unwrap_or_default().into(),
            end: end.rsplit(mark).next().unwrap_or_default().into(),
            repeats: self.repeats() || self.known() == Some(mark),
        }
    }
}

/// Puts a word together from its expansions and the text between them.
#[derive(Default)]
pub struct WordBuilder {
    text: String,
    /// Where in `text` the unknown stretches are.
    gaps: Vec<usize>,
    /// Where `text` has unquoted characters that may belong to a glob or a brace expansion.
    specials: Vec<usize>,
    quoting: Quoting,
    splits: bool,
    is_doubtful: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Quoting {
    #[default]
    None,
    Single,
    Double,
    /// `$'…'`.
    Ansi,
}

impl WordBuilder {
    /// Appends source text, with its quotes removed.
    pub fn written(&mut self, text: &str) {
        use Quoting::{Ansi, Double, None, Single};
        let mut letters = text.chars().peekable();
        while let Some(letter) = letters.next() {
            match (self.quoting, letter) {
                (Single | Ansi, '\'') | (Double, '"') => self.quoting = None,
                (None, '\'') => self.quoting = Single,
                (None, '"') => self.quoting = Double,
                (None, '$') if letters.next_if_eq(&'\'').is_some() => self.quoting = Ansi,
                (None, '$') if letters.next_if_eq(&'"').is_some() => self.quoting = Double,
                // An escape may spell anything, so the rest of the string counts as unknown.
                (Ansi, '\\') => {
                    letters.next();
                    while let Some(next) = letters.next_if(|next| *next != '\'') {
                        letters.next_if(|_| next == '\\');
                    }
                    self.gaps.push(self.text.len());
                }
                (None | Double, '\\') if letters.next_if_eq(&'\n').is_some() => {}
                (None, '\\') => self.text.push(letters.next().unwrap_or('\\')),
                (Double, '\\') => {
                    let escaped = letters.next_if(|next| matches!(next, '$' | '`' | '"' | '\\'));
                    self.text.push(escaped.unwrap_or('\\'));
                }
                (None, '*' | '?' | '[' | ']' | '{' | '}') => {
                    self.specials.push(self.text.len());
                    self.text.push(letter);
                }
                (None, ' ' | '\t' | '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')')
                | (None | Double, '`') => {
                    self.is_doubtful = true;
                }
                (None | Double, '$') if starts_expansion(letters.clone()) => {
                    self.is_doubtful = true;
                }
                _ => self.text.push(letter),
            }
        }
    }

    pub fn expansion(&mut self, splits: bool) {
        self.is_doubtful |= matches!(self.quoting, Quoting::Single | Quoting::Ansi);
        self.gaps.push(self.text.len());
        self.splits |= splits;
    }

    pub fn is_quoted(&self) -> bool {
        self.quoting != Quoting::None
    }

    /// Whether bash would end the word, or find its expansions, elsewhere than the parser did.
    pub fn is_doubtful(&self) -> bool {
        self.is_doubtful || self.is_quoted()
    }

    /// The literal text of the word, without its expansions.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn finish(mut self) -> Word {
        if self.splits {
            return Word::ANY;
        }
        let specials = String::from_iter(self.specials.iter().map(|at| &self.text[*at..=*at]));
        let has_pair =
            |open, close| specials.split_once(open).is_some_and(|(_, rest)| rest.contains(close));
        let repeats = specials.contains(['*', '?'])
            || has_pair('[', ']')
            || has_pair('{', '}') && (self.text.contains(',') || self.text.contains(".."));
        if repeats {
            self.gaps.extend(self.specials.iter().flat_map(|at| [*at, at + 1]));
        }
        match self.gaps.iter().min().zip(self.gaps.iter().max()) {
            Some((first, last)) => Word::Unknown {
                start: self.text[..*first].into(),
                end: self.text[*last..].into(),
                repeats,
            },
            None => Word::Known(self.text),
        }
    }
}

/// Whether a `$` before these characters may be more than a dollar sign.
fn starts_expansion(mut rest: impl Iterator<Item = char>) -> bool {
    match rest.next() {
        Some('\\') => rest.next() == Some('\n'),
        next => {
            next.is_some_and(|next| next.is_ascii_alphanumeric() || "_({[@*#?!$-".contains(next))
        }
    }
}
