//! Words and identifiers in code and messages.

use std::sync::LazyLock;

use foldhash::HashSet;

/// The lower-case words of any text: `maxPool_size2` is `max`, `pool`, `size2`.
pub fn split(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for run in text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|run| !run.is_empty()) {
        let (bytes, mut start) = (run.as_bytes(), 0);
        for index in 1..bytes.len() {
            let ends_acronym = bytes.get(index + 1).is_some_and(u8::is_ascii_lowercase) && index > start + 1;
            if bytes[index].is_ascii_uppercase() && (bytes[index - 1].is_ascii_lowercase() || ends_acronym) {
                words.push(run[start..index].to_ascii_lowercase());
                start = index;
            }
        }
        words.push(run[start..].to_ascii_lowercase());
    }
    words
}

/// Enough of a stem to match `orders` with `order`, and `categories` with `category`.
pub fn singular(word: &str) -> &str {
    ["ies", "es", "s", "e", "y"]
        .iter()
        .find_map(|ending| word.strip_suffix(ending))
        .filter(|stem| stem.len() > 2)
        .unwrap_or(word)
}

pub fn is_identifier_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Each identifier, and where it starts.
pub fn identifiers(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let words = text
        .split(|c| !is_identifier_char(c))
        .filter(|word| word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_'));
    words.map(move |word| (word.as_ptr() as usize - text.as_ptr() as usize, word))
}

const COMMON: &str = "self this return none null nil true false undefined else elif for while not and the def end func function const \
    let var new int str string void public private protected static final import from class try catch except raise throw throws \
    async await with err error errors exception value values object type name key data result get set len list dict map has \
    can cannot could args kwargs ctx context fmt log logger java lang util runtime invalid memory address pointer dereference \
    panic attribute method property properties read reading call called invoke because nonetype nilclass instance does exist \
    failed found unknown index out range unwrap option main thread panicked src super use pub mut some was are but \
    exports require module math objects tostring trim strip length size format all any min max sum round";

/// Whether the word is in too much code, or too many errors, to single anything out.
pub fn is_common(lower: &str) -> bool {
    static SET: LazyLock<HashSet<&str>> = LazyLock::new(|| COMMON.split(' ').collect());
    lower.len() < 3 || SET.contains(lower)
}

pub fn mentions(text: &str, phrases: &[impl AsRef<str>]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase.as_ref()))
}
