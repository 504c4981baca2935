//! A quick test of stored JSON, so that a search parses only the items that could match.

use regex_syntax::hir::{Hir, HirKind};

/// How many places are tried at once. The compiler turns that loop into vector instructions.
const LANES: usize = 64;

/// The bit by which a capital letter differs from a small one.
const SMALL: u8 = 0x20;

/// Passes whatever has one of its words, in either case. A regular expression that ignores case
/// is slower over the same text.
pub struct Sieve {
    words: Vec<String>,
}

impl Sieve {
    /// `None` if the pattern can match without any particular word.
    pub fn new(pattern: &str) -> Option<Self> {
        Some(Self { words: needed_words(&regex_syntax::parse(pattern).ok()?)? })
    }

    pub fn passes(&self, json: &[u8]) -> bool {
        self.words.iter().any(|word| contains(json, word.as_bytes()))
    }
}

fn contains(text: &[u8], word: &[u8]) -> bool {
    let is_among = |text: &[u8]| text.windows(word.len()).any(|one| one.eq_ignore_ascii_case(word));
    let span = LANES + word.len() - 1;
    let Some(last) = text.len().checked_sub(span) else { return is_among(text) };
    let probes = [0, word.len() / 2, word.len() - 1];
    let [first, middle, end] = probes.map(|at| word[at] | SMALL);
    (0..last + LANES).step_by(LANES).any(|start| {
        let stretch = &text[start.min(last)..][..span];
        let lanes = |at: usize| &stretch[at..][..LANES];
        let (a, b, c) = (lanes(probes[0]), lanes(probes[1]), lanes(probes[2]));
        let differences = (0..LANES).map(|lane| {
            ((a[lane] | SMALL) ^ first) | ((b[lane] | SMALL) ^ middle) | ((c[lane] | SMALL) ^ end)
        });
        differences.fold(u8::MAX, u8::min) == 0 && is_among(stretch)
    })
}

/// Words of which every match must contain one, made only of characters that JSON writers leave alone.
fn needed_words(hir: &Hir) -> Option<Vec<String>> {
    match hir.kind() {
        HirKind::Literal(literal) => {
            let runs = literal
                .0
                .split(|byte| !byte.is_ascii_alphanumeric() && !b" _-.,:;()".contains(byte));
            let longest = runs.max_by_key(|run| run.len()).filter(|run| !run.is_empty())?;
            Some(vec![String::from_utf8_lossy(longest).into_owned()])
        }
        HirKind::Capture(group) => needed_words(&group.sub),
        HirKind::Repetition(repeat) if repeat.min > 0 => needed_words(&repeat.sub),
        HirKind::Concat(parts) => parts
            .iter()
            .filter_map(needed_words)
            .max_by_key(|words| words.iter().map(String::len).min()),
        HirKind::Alternation(choices) => {
            Some(choices.iter().map(needed_words).collect::<Option<Vec<_>>>()?.concat())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_found_at_every_place_and_a_near_miss_at_none() {
        for len in 6..3 * LANES {
            for at in 0..=len - 6 {
                let with =
                    |word: &str| format!("{}{word}{}", ".".repeat(at), ".".repeat(len - at - 6));
                assert!(contains(with("NeeDle").as_bytes(), b"needle"));
                assert!(!contains(with("noodle").as_bytes(), b"needle"));
            }
        }
    }
}
