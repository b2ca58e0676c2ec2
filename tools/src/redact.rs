//! Removes secrets and terminal control characters from text, before it is stored or shown.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    sync::{LazyLock, RwLock},
};

use regex::bytes::{Captures, Regex, RegexBuilder};

const MARK: &str = "[redacted]";

/// Each rule's group `s` is the secret. Rules for whole blocks come first.
const RULES: [&str; 12] = [
    r"(?s)(?P<s>-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----|\z))",
    r#"://(?P<s>[^\s/:@"]*:[^\s"]*|[\w-]{16,})@"#,
    r#"(?i)(?:authorization|cookie)\\?["']?\s?[:=]>?\s?\[?\\?["']?(?P<s>[^\r\n"'\\]{4,})"#,
    r"(?:[Bb]earer|Basic) (?P<s>[\w.~+/-]*[0-9=][\w.~+/=-]{5,}|[\w.~+/-]{16,}=*)",
    r#"(?i)(?:passw(?:or)?d|passphrase|pwd|[^a-z]pass|secret|token|(?:api|access|secret|private|signing|account|license|encryption)[_-]?key|[?&](?:key|sig|code)|credentials?|signature|session[_-]?id|cvv|cvc)(?:[_-]?(?:id|key|hash|value|base|confirmation))?\\?["'\]]?[ \t]*(?:=>|:=|[:=]|%3D)[ \t]*(?P<s>\\"[^"]*"|"(?:[^"\\\n]|\\.)*"?|'[^'\n]*'?|[^\s"'&,;\\`]+)"#,
    r#"(?i)(?:--(?:password|token|secret|api-key) |(?:password|identified by) ')(?P<s>[^\s']+)"#,
    r#"(?i)<[\w:-]*(?:password|secret|token|apikey)>(?P<s>[^<]+)"#,
    r#"(?:\b(?:mysql|mariadb)\w* [^\n]*-p|\b(?:curl|wget) [^\n]*(?:-u|--user) ["']?[^\s:]*:|\bsshpass -p ?|\bredis-cli [^\n]*-a )(?P<s>[^\s"']+)"#,
    r"\b(?P<s>eyJ[\w-]{8,}\.[\w-]{4,}\.[\w-]*|(?:AKIA|ASIA)[A-Z0-9]{16}|(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|[spr]k_(?:live|test)_|whsec_|npm_|hf_|gsk_|SG\.)[\w.-]{10,}|(?:sk-|AIza)[\w-]{20,})",
    r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<s>[\w/-]+)",
    r"(?P<s>[\w.+-]+(?:@|%40)(?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,})\b",
    r"(?:^|[^\w.-])(?P<s>[2-6]\d{3}(?:[ -]?\d{4}){3}|3[47]\d{2}[ -]?\d{6}[ -]?\d{5})\b",
];
const CARD_RULE: usize = RULES.len() - 1;

static COMPILED: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    RULES.iter().map(|rule| RegexBuilder::new(rule).unicode(false).build().expect("a valid rule")).collect()
});

/// The credentials that this process has read.
static KNOWN: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

/// Has this very text redacted from now on, unless it is so short that it would match by chance.
pub fn hide(secret: &str) {
    if secret.len() >= 10 {
        KNOWN.write().expect("no holder panics").insert(secret.into());
    }
}

/// Compiles the rules ahead of their first use.
pub fn prepare() {
    LazyLock::force(&COMPILED);
}

/// The text without tokens, passwords, keys, credentials in URLs, card numbers and e-mail addresses.
pub fn redact(text: &str) -> String {
    let mut text = Cow::Borrowed(text);
    for secret in KNOWN.read().expect("no holder panics").iter().rev() {
        if text.contains(secret) {
            text = text.replace(secret, MARK).into();
        }
    }
    let mut clean = Cow::Borrowed(text.as_bytes());
    for (index, rule) in COMPILED.iter().enumerate() {
        let hide = |found: &Captures| {
            let (whole, secret) = (found.get(0).expect("the match"), found.name("s").expect("the group"));
            let (start, end) = (secret.start() - whole.start(), secret.end() - whole.start());
            let done = secret.as_bytes().starts_with(&MARK.as_bytes()[1..])
                || secret.as_bytes().starts_with(MARK.as_bytes());
            if done || (index == CARD_RULE && !passes_luhn(secret.as_bytes())) {
                return whole.as_bytes().to_vec();
            }
            [&whole.as_bytes()[..start], MARK.as_bytes(), &whole.as_bytes()[end..]].concat()
        };
        // Asking first is several times cheaper, and nearly always the answer is no.
        if rule.is_match(&clean)
            && let Cow::Owned(changed) = rule.replace_all(&clean, hide)
        {
            clean = Cow::Owned(changed);
        }
    }
    let harmless = |c: &char| {
        matches!(c, '\n' | '\t')
            || !(c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'))
    };
    String::from_utf8_lossy(&clean).chars().filter(harmless).collect()
}

/// Redacts, then shortens: the other order could cut a secret in half and let that half through.
pub fn excerpt(text: &str, most_chars: usize) -> String {
    clip(&redact(&text[..text.floor_char_boundary(most_chars * 4 + 1024)]), most_chars)
}

pub fn clip(text: &str, most_chars: usize) -> String {
    match text.char_indices().nth(most_chars) {
        Some((end, _)) => format!("{}…", text[..end].trim_end()),
        None => text.to_owned(),
    }
}

fn passes_luhn(number: &[u8]) -> bool {
    let digits = number.iter().rev().filter(|byte| byte.is_ascii_digit()).map(|byte| u32::from(byte - b'0'));
    let weigh =
        |(place, digit): (usize, u32)| if place % 2 == 0 { digit } else { digit * 2 / 10 + digit * 2 % 10 };
    digits.enumerate().map(weigh).sum::<u32>() % 10 == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_their_surroundings_stay() {
        for (text, clean) in [
            ("login password=hunter2 ok", "login password=[redacted] ok"),
            (r#"{"api_key": "a b\"c", "n": 1}"#, r#"{"api_key": [redacted], "n": 1}"#),
            (r#"{"log":"{\"token\":\"abc\"}"}"#, r#"{"log":"{\"token\":[redacted]}"}"#),
            ("postgres://app:s3cr@t@db:5432/x", "postgres://[redacted]@db:5432/x"),
            ("Authorization: Bearer abc.def", "Authorization: [redacted]"),
            ("GET /a?oauth_token=abc&b=1", "GET /a?oauth_token=[redacted]&b=1"),
            ("mail to ann.lee@example.org failed", "mail to [redacted] failed"),
            ("card 4111 1111 1111 1111 declined", "card [redacted] declined"),
            ("ran mysql -uroot -phunter2 shop", "ran mysql -uroot -p[redacted] shop"),
            ("curl -u ann:hunter2 x", "curl -u ann:[redacted] x"),
            ("<password>hunter2</password>", "<password>[redacted]</password>"),
            ("[password] => hunter2", "[password] => [redacted]"),
            ("key AKIAABCDEFGHIJKLMNOP", "key [redacted]"),
            ("-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY----- x", "[redacted] x"),
            ("\u{1b}]0;title\u{7}", "]0;title"),
        ] {
            assert_eq!(redact(text), clean);
            assert_eq!(redact(clean), clean, "redacting twice changes nothing");
        }
    }

    #[test]
    fn hashes_times_and_modules_stay() {
        let text = "4929c8a3ff2fadd289b100796ef6e7c38a4db860 at 1772618402000000 in pkg@v1.2.0/x.go 4111111111111112";
        assert_eq!(redact(text), text);
    }
}
