//! Ranks passages by a query's words, with BM25. It knows no language, so it has no list of stop words,
//! and takes a word's start for its stem.

use aho_corasick::AhoCorasick;
use indexmap::IndexSet;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::best_first;

/// BM25's usual constants, for how soon repeats stop counting and how much length does.
const K1: f32 = 1.2;
const B: f32 = 0.75;
const MOST_TERMS: usize = 64;
/// A shorter word must match as a whole.
const LEAST_STEM: usize = 4;

/// The terms to look for.
pub struct Keywords(Vec<String>);

impl Keywords {
    /// Each word and its stem. In a script without spaces, each pair of letters.
    pub fn of(query: &str) -> Self {
        let (query, mut terms) = (folded(query), IndexSet::new());
        for word in
            query.split(|letter: char| !(letter.is_alphanumeric() || is_combining_mark(letter)))
        {
            let letters = Vec::from_iter(word.chars());
            for run in letters.chunk_by(|one, other| has_no_spaces(*one) == has_no_spaces(*other)) {
                if has_no_spaces(run[0]) {
                    // One Han character is often a word.
                    terms.extend(
                        run.iter()
                            .filter(|one| run.len() == 1 || HAN.contains(*one))
                            .map(char::to_string),
                    );
                    terms.extend(run.windows(2).map(String::from_iter));
                } else {
                    let is_number = run.iter().any(|letter| letter.is_numeric());
                    let stem = run
                        .len()
                        .saturating_sub(if is_number { 0 } else { 3 })
                        .max(LEAST_STEM)
                        .min(run.len());
                    terms.extend([run, &run[..stem]].map(String::from_iter));
                }
            }
        }
        Self(terms.into_iter().take(MOST_TERMS).collect())
    }

    /// The indices of the passages that have any term, the best first. Each is a path and a text.
    pub fn rank<'a>(&self, passages: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<usize> {
        let Ok(finder) = AhoCorasick::new(&self.0) else { return Vec::new() };
        let (mut matching, mut holders) = (Vec::new(), vec![0.0_f32; self.0.len()]);
        let (mut count, mut bytes) = (0.0, 0.0);
        for (index, (path, text)) in passages.enumerate() {
            let (text, mut repeats) =
                (folded(&format!("{path}\n{text}")), vec![0_u8; self.0.len()]);
            for found in
                finder.find_overlapping_iter(&text).filter(|found| is_word(&text, found.range()))
            {
                let seen = &mut repeats[found.pattern()];
                holders[found.pattern()] += f32::from(*seen == 0);
                *seen = seen.saturating_add(1);
            }
            (count, bytes) = (count + 1.0, bytes + text.len() as f32);
            matching.extend(repeats.iter().any(|seen| *seen > 0).then_some((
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
            let terms = repeats.into_iter().map(f32::from).zip(&rarity);
            (index, terms.map(|(seen, rarity)| rarity * seen / (seen + damping)).sum())
        });
        best_first(scores.collect())
    }
}

const HAN: std::ops::RangeInclusive<char> = '\u{3400}'..='\u{9fff}';

/// Thai, Lao, Myanmar, Khmer, Japanese and Chinese have none, and Korean joins particles to its words.
fn has_no_spaces(letter: char) -> bool {
    matches!(letter, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// In Latin letters, a match must start a word, and a short one must end it too. Other scripts may
/// join an article or a preposition to a word's start.
fn is_word(text: &str, found: std::ops::Range<usize>) -> bool {
    let is_letter = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_alphanumeric);
    let must_end = found.len() < LEAST_STEM || text.as_bytes()[found.end - 1].is_ascii_digit();
    let is_inside = is_letter(found.start.wrapping_sub(1)) || must_end && is_letter(found.end);
    !(is_letter(found.start) && is_inside)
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
