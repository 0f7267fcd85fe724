//! Finds a session's secret answers in text, so that nothing which is stored or shown has them.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind};
use headstall_store::Storage;
use headstall_types::ids::{SessionKey, random_hex};
use headstall_types::{Error, Result, TenantId};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MASK: &str = "[secret answer]";
/// What the vault seals them under. It has no session's id, since a fork takes them along.
const LABEL: &str = "secret answers";
/// Past this, the oldest answers are forgotten. It is four of the longest.
const MAX_KEPT_BYTES: usize = 256 << 10;
/// A shorter line of a longer answer, such as `{`, is no secret by itself.
const SHORTEST_LINE: usize = 8;
/// How many characters on each side decide whether a short answer stands alone.
const CONTEXT: usize = 2;

#[derive(Default)]
pub struct Masker {
    known: Mutex<Option<Arc<Known>>>,
    has_met_one: AtomicBool,
}

/// The JSON form is the storage format.
#[derive(Clone, Serialize, Deserialize)]
struct Kept {
    answers: Vec<String>,
    salt: String,
}

struct Known {
    kept: Kept,
    forms: AhoCorasick,
}

/// Text that comes in pieces. Its end is held back, since an answer may start there.
#[derive(Default)]
pub struct Pieces {
    text: String,
    /// How much of `text` has been passed on, and is only context now.
    passed: usize,
}

impl Masker {
    /// `sealed` is what [`Self::keep`] has stored.
    pub fn open(storage: &Storage, tenant: &TenantId, sealed: Option<&str>) -> Result<Self> {
        let known = sealed.map(|sealed| {
            let sealed = hex::decode(sealed).map_err(Error::internal)?;
            let json = storage.unseal(tenant, LABEL, &sealed).map_err(|error| {
                error.map_message(|why| {
                    format!(
                        "{why}. They could not be masked, so put the key back, or start afresh \
                         with /new"
                    )
                })
            })?;
            Known::of(serde_json::from_str(&json).map_err(Error::internal)?)
        });
        Ok(Self { known: known.transpose()?.into(), has_met_one: false.into() })
    }

    /// Masks `answer` from now on, in later turns too.
    pub async fn keep(&self, storage: &Storage, key: &SessionKey, answer: &str) -> Result<()> {
        let json = serde_json::to_string(&self.add(answer)?).map_err(Error::internal)?;
        storage.set_secret_answers(key, hex::encode(storage.seal(&key.tenant, LABEL, &json)?)).await
    }

    fn add(&self, answer: &str) -> Result<Kept> {
        let earlier = self.known().map(|known| known.kept.clone());
        let mut kept = earlier.unwrap_or_else(|| Kept { answers: Vec::new(), salt: random_hex() });
        kept.answers.retain(|other| other != answer);
        kept.answers.push(answer.into());
        while kept.answers.iter().map(String::len).sum::<usize>() > MAX_KEPT_BYTES {
            kept.answers.remove(0);
        }
        *self.known.lock() = Some(Known::of(kept.clone())?);
        self.has_met_one.store(true, Ordering::Relaxed);
        Ok(kept)
    }

    /// Whether the session has had a secret answer.
    pub fn has_any(&self) -> bool {
        self.known.lock().is_some()
    }

    /// Whether this turn has been given one, or has come across one.
    pub fn has_met_one(&self) -> bool {
        self.has_met_one.load(Ordering::Relaxed)
    }

    /// What to add to `text` before hashing it, so that no answer in it can be guessed.
    pub fn salt_for(&self, text: &str) -> String {
        let known = self.known().filter(|known| known.forms.is_match(text));
        known.map(|known| known.kept.salt.clone()).unwrap_or_default()
    }

    pub fn mask(&self, text: &mut String) {
        if let Some(known) = self.known() {
            *text = self.mask_part(&known, text, 0..text.len()).0;
        }
    }

    pub fn mask_error(&self, error: Error) -> Error {
        error.map_message(|mut message| {
            self.mask(&mut message);
            message
        })
    }

    /// Adds `piece`, and returns the text that is now safe to show.
    pub fn push(&self, pieces: &mut Pieces, piece: String) -> String {
        let Some(known) = self.known() else { return piece };
        let Pieces { text, passed } = pieces;
        *text += &piece;
        let held = known.forms.max_pattern_len() + CONTEXT;
        let end = text.floor_char_boundary(text.len().saturating_sub(held));
        // Waiting for a share of what is held keeps the searches linear in the text.
        if end <= *passed + held / 8 {
            return String::new();
        }
        let (safe, end) = self.mask_part(&known, text, *passed..end);
        let context = text[..end].char_indices().nth_back(CONTEXT - 1).map_or(0, |(at, _)| at);
        text.drain(..context);
        *passed = end - context;
        safe
    }

    /// The text that was held back.
    pub fn finish(&self, Pieces { text, passed }: Pieces) -> String {
        let rest = self.known().map(|known| self.mask_part(&known, &text, passed..text.len()).0);
        rest.unwrap_or_default()
    }

    /// The same for a text that broke off, without an end that could be the start of an answer.
    pub fn finish_cut(&self, Pieces { text, passed }: Pieces) -> String {
        let Some(known) = self.known() else { return String::new() };
        let forms = BTreeSet::from_iter(known.kept.answers.iter().flat_map(|one| forms_of(one)));
        let starts_one = |end: &str| {
            let next = forms.range::<str, _>((Excluded(end), Unbounded)).next();
            next.is_some_and(|form| form.starts_with(end))
        };
        let mut places = text[passed..].char_indices().map(|(at, _)| passed + at);
        let end = places.find(|at| starts_one(&text[*at..])).unwrap_or(text.len());
        self.mask_part(&known, &text, passed..end).0
    }

    /// Masks the answers that start in `part` of `text`. Also returns where the result ends.
    fn mask_part(&self, known: &Known, text: &str, part: Range<usize>) -> (String, usize) {
        let found = known.forms.find_iter(Input::new(text).range(part.start..));
        let found = found.map(|found| found.range()).take_while(|found| found.start < part.end);
        let (mut masked, mut done) = (String::new(), part.start);
        for found in found.filter(|found| stands_alone(text, found)) {
            masked.extend([&text[done..found.start], MASK]);
            done = found.end;
            self.has_met_one.store(true, Ordering::Relaxed);
        }
        let end = part.end.max(done);
        (masked + &text[done..end], end)
    }

    fn known(&self) -> Option<Arc<Known>> {
        self.known.lock().clone()
    }
}

impl Known {
    fn of(kept: Kept) -> Result<Arc<Self>> {
        let forms = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .kind(Some(AhoCorasickKind::NoncontiguousNFA))
            .build(kept.answers.iter().flat_map(|answer| forms_of(answer)));
        Ok(Self { forms: forms.map_err(Error::internal)?, kept }.into())
    }
}

/// The ways in which `answer` may come back: without what pasting added, by the line, and in JSON.
fn forms_of(answer: &str) -> Vec<String> {
    let is_padding =
        |mark: char| mark.is_whitespace() || matches!(mark, '\u{200b}'..='\u{200f}' | '\u{feff}');
    let whole = answer.trim_matches(is_padding);
    let unquoted = whole.trim_matches(['"', '\'', '`', '“', '”']).trim_matches(is_padding);
    let lines = whole.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
    let with_plain_newlines = whole.replace("\r\n", "\n");
    let forms = [whole, unquoted, &with_plain_newlines].into_iter().chain(lines);
    let with_json = forms.filter(|form| !form.is_empty()).flat_map(|form| {
        let json = Value::from(form).to_string();
        [form.to_owned(), json[1..json.len() - 1].to_owned()]
    });
    with_json.collect()
}

/// A short answer may be in other text by chance, as `12` is in `120`. There it is left alone.
fn stands_alone(text: &str, found: &Range<usize>) -> bool {
    let answer = &text[found.clone()];
    let length = answer.chars().take(6).count();
    let joins = |edge: Option<char>, [next, beyond]: [Option<char>; CONTEXT]| {
        let (Some(edge), Some(next)) = (edge.filter(|edge| edge.is_ascii_alphanumeric()), next)
        else {
            return false;
        };
        match length {
            6.. => false,
            4.. => next.is_ascii_alphanumeric() && next.is_ascii_digit() == edge.is_ascii_digit(),
            _ if ".,:-/".contains(next) => {
                edge.is_ascii_digit() && beyond.is_some_and(|beyond| beyond.is_ascii_digit())
            }
            _ => next.is_ascii_alphanumeric() || next == '_',
        }
    };
    let (mut before, mut after) = (text[..found.start].chars().rev(), text[found.end..].chars());
    let (before, after) = ([before.next(), before.next()], [after.next(), after.next()]);
    // The `n` of a `\n` in JSON is no letter.
    let follows_an_escape = before[1] == Some('\\');
    (follows_an_escape || !joins(answer.chars().next(), before))
        && !joins(answer.chars().next_back(), after)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn knowing(answer: &str) -> Masker {
        let masker = Masker::default();
        masker.add(answer).unwrap();
        masker
    }

    /// An answer, a text, and that text with `#` for each mask.
    const CASES: &[[&str; 3]] = &[
        ["hunter2 ", "use hunter2.", "use #."],
        ["\u{feff}hunter2\r\n", "mysql -phunter2x", "mysql -p#x"],
        ["\"hunter2\"", "it is hunter2", "it is #"],
        [
            "12",
            "120 of 312, a12, 3.12 on 2026-12-31, call_12",
            "120 of 312, a12, 3.12 on 2026-12-31, call_12",
        ],
        ["12", r#"It is 12. {"pin":"a\n12"}"#, r##"It is #. {"pin":"a\n#"}"##],
        ["4711", "pin4711 and 47110", "pin# and 47110"],
        ["é日", "ééé日日", "éé#日"],
        ["a\"b\\c", r#"a"b\c is "a\"b\\c""#, r##"# is "#""##],
        ["first line\r\n{\r\nlast line", "first line\n{\nlast line, { and last line", "#, { and #"],
        [" ", "a b", "a b"],
    ];

    #[test]
    fn an_answer_is_masked_however_it_was_pasted_and_other_text_stays_whole() {
        for [answer, text, expected] in CASES {
            let mut text = text.to_string();
            knowing(answer).mask(&mut text);
            assert_eq!(text.replace(MASK, "#"), *expected);
        }
    }

    #[test]
    fn text_that_breaks_off_loses_only_what_may_start_an_answer() {
        for [text, expected] in
            [["it is now", "it is now"], ["it is swordf", "it is "], ["a swordfish", "a #"]]
        {
            let (masker, mut pieces) = (knowing("swordfish"), Pieces::default());
            let shown = masker.push(&mut pieces, text.into()) + &masker.finish_cut(pieces);
            assert_eq!(shown.replace(MASK, "#"), expected);
        }
    }

    #[test]
    fn text_in_pieces_of_any_size_gives_the_same() {
        for [answer, text, expected] in CASES {
            let letters = Vec::from_iter([*text; 9].join(" ").chars());
            for size in 1..40 {
                let (masker, mut pieces) = (knowing(answer), Pieces::default());
                let early = letters.chunks(size).map(String::from_iter);
                let early = String::from_iter(early.map(|piece| masker.push(&mut pieces, piece)));
                assert!(!early.is_empty());
                let whole = early + &masker.finish(pieces);
                assert_eq!(whole.replace(MASK, "#"), [*expected; 9].join(" "));
            }
        }
    }
}
