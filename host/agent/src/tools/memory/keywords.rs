//! Ranks passages by a query's words, with BM25. It has no stemmer, so that it suits any language: words
//! that start alike count as forms of one.

use std::ops::{Range, RangeInclusive};

use aho_corasick::AhoCorasick;
use indexmap::IndexSet;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::best_first;

/// BM25's usual constants, for how soon repeats stop counting and how much length does.
const K1: f32 = 1.2;
const B: f32 = 0.75;
const MOST_WORDS: usize = 64;
/// How many letters an ending may have, and how many must be left without it.
const LONGEST_ENDING: usize = 4;
const LEAST_STEM: usize = 3;
/// A word this long is also found inside a compound.
const LEAST_PART: usize = 7;
const HAN: RangeInclusive<char> = '\u{3400}'..='\u{9fff}';
/// Models ask mostly in English, and a few notes are too few to show that these words are common.
const FILLERS: &str = "a about am an and are at be did do does for from had has have how i in is it me much my \
    of on or our s that the this to was we were what when where which who why will with you your";

/// The forms to look for, each with the word of the query that it stands for.
pub struct Keywords {
    forms: Vec<Form>,
    words: usize,
}

struct Form {
    text: String,
    word: usize,
    place: Place,
    weight: f32,
}

/// Where a form must stand in a note's word.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Whole,
    Start,
    Anywhere,
}

impl Keywords {
    /// Takes the words of `query`. In a script without spaces, those are each pair of letters.
    pub fn of(query: &str) -> Self {
        let mut words = words_of(&folded(query));
        let is_filler = |word: &String| FILLERS.split(' ').any(|filler| filler == word);
        if !words.iter().all(is_filler) {
            words.retain(|word| !is_filler(word));
        }
        words.truncate(MOST_WORDS);
        Self { forms: words.iter().enumerate().flat_map(forms_of).collect(), words: words.len() }
    }

    /// The indices of the passages that have any word, the best first. Each is a path and a text.
    pub fn rank<'a>(&self, passages: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<usize> {
        let Ok(finder) = AhoCorasick::new(self.forms.iter().map(|form| &form.text)) else {
            return Vec::new();
        };
        let (mut matching, mut holders) = (Vec::new(), vec![0.0_f32; self.words]);
        let (mut count, mut bytes) = (0.0, 0.0);
        for (index, (path, text)) in passages.enumerate() {
            let (text, mut repeats) = (folded(&format!("{path}\n{text}")), vec![0.0; self.words]);
            for found in finder.find_overlapping_iter(&text) {
                let Form { word, place, weight, .. } = &self.forms[found.pattern()];
                if place.fits(&text, found.range()) {
                    holders[*word] += f32::from(repeats[*word] == 0.0);
                    repeats[*word] += weight;
                }
            }
            (count, bytes) = (count + 1.0, bytes + text.len() as f32);
            matching.extend(repeats.iter().any(|seen| *seen > 0.0).then_some((
                index,
                text.len(),
                repeats,
            )));
        }
        let rarity = Vec::from_iter(
            holders.iter().map(|some| ((count - some + 0.5) / (some + 0.5)).ln_1p()),
        );
        let scores = matching.into_iter().map(|(index, length, repeats)| {
            let damping = K1 * (1.0 - B + B * length as f32 * count / bytes);
            let words = repeats.into_iter().zip(&rarity);
            (index, words.map(|(seen, rarity): (f32, _)| rarity * seen / (seen + damping)).sum())
        });
        best_first(scores.collect())
    }
}

impl Place {
    /// This holds only for Latin letters. Other scripts may join an article to a word's start.
    fn fits(self, text: &str, found: Range<usize>) -> bool {
        let is_letter = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_alphanumeric);
        let starts = !is_letter(found.start.wrapping_sub(1));
        match self {
            _ if !is_letter(found.start) => true,
            Self::Whole => starts && !is_letter(found.end),
            Self::Start => starts,
            Self::Anywhere => true,
        }
    }
}

fn words_of(query: &str) -> IndexSet<String> {
    let is_apart = |letter: char| !(letter.is_alphanumeric() || is_combining_mark(letter));
    let mut words = IndexSet::new();
    // "Wi-Fi" may be written as one word, too.
    for word in query.split(is_apart).chain(query.replace('-', "").split(is_apart)) {
        let letters = Vec::from_iter(word.chars());
        for run in letters.chunk_by(|one, other| has_no_spaces(*one) == has_no_spaces(*other)) {
            if !has_no_spaces(run[0]) {
                words.insert(String::from_iter(run));
                continue;
            }
            // One Han character is often a word.
            words.extend(
                run.iter().filter(|one| run.len() == 1 || HAN.contains(*one)).map(char::to_string),
            );
            words.extend(run.windows(2).map(String::from_iter));
        }
    }
    words
}

/// The word itself, the word with another ending, and the word without its ending.
fn forms_of((word, text): (usize, &String)) -> Vec<Form> {
    let letters = Vec::from_iter(text.chars());
    let form = |length: usize, place, weight| Form {
        text: String::from_iter(&letters[..length]),
        word,
        place,
        weight,
    };
    let (length, mut forms) = (letters.len(), vec![form(letters.len(), Place::Whole, 1.0)]);
    if length < LEAST_STEM || letters.iter().any(|letter| letter.is_numeric()) {
        return forms;
    }
    let stem = length.saturating_sub(LONGEST_ENDING - 1).max(LEAST_STEM + 1).min(length);
    forms.push(form(stem, if length < LEAST_PART { Place::Start } else { Place::Anywhere }, 0.3));
    if length >= LEAST_PART && stem < LEAST_PART {
        forms[1].place = Place::Start;
        forms.push(form(length, Place::Anywhere, 0.3));
    }
    // In other scripts so short a form would match anywhere.
    let shorter = length.saturating_sub(LONGEST_ENDING).max(LEAST_STEM).max(length / 2 + 1)..stem;
    forms.extend(shorter.filter(|_| text.is_ascii()).map(|length| form(length, Place::Whole, 0.5)));
    forms
}

/// Thai, Lao, Myanmar, Khmer, Japanese and Chinese have none, and Korean joins particles to its words.
fn has_no_spaces(letter: char) -> bool {
    matches!(letter, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// Without case, width, and the accents and vowel signs that people leave out when they type.
fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let is_optional = |mark: &char| matches!(mark, '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5bd}' | '\u{64b}'..='\u{65f}');
    let plain = String::from_iter(
        text.nfkd().filter(|mark| !is_optional(mark)).nfc().flat_map(char::to_lowercase),
    );
    plain.replace('ß', "ss").replace('ς', "σ").replace('ı', "i")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_found_in_its_other_forms_and_before_a_filler() {
        let chatter = "What a day. I do not know what is wrong with my party. How much is it?";
        for (query, note) in [
            ("cats", "the cat"),
            ("cat", "two cats"),
            ("taxes", "Tax is due"),
            ("deployment", "we deploy"),
            ("battery", "new batteries"),
            ("Wi-Fi", "the wifi"),
            ("Versicherung", "Haftpflichtversicherung"),
            ("what is my art called", "Art: Dawn"),
        ] {
            assert_eq!(
                Keywords::of(query).rank([("", chatter), ("", note)].into_iter()),
                [1],
                "{query}"
            );
        }
    }
}
