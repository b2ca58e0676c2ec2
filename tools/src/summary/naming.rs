//! The names that records are grouped under: normalised routes and message templates.

use crate::{
    bytes::{find, is, within},
    frames::Trace,
    parse::shape::{is_error_status, is_word_byte},
    redact::excerpt,
};

pub const ANY_ID: &str = "{id}";
pub const ANY_WORD: &str = "<*>";
const MOST_WORDS: usize = 32;

/// Passes on the parts of a path that name the route, with `{id}` for each segment that is an id.
#[inline(always)]
pub fn route_parts(path: &[u8], mut part: impl FnMut(&[u8])) {
    let (mut literal, mut from) = (0, 0);
    loop {
        let found = find(path, from, |chunk| within(chunk, b'0', b'9') | is(chunk, b'?') | is(chunk, b'@'));
        if path.get(found).is_none_or(|byte| *byte == b'?') {
            return part(&path[literal..found]);
        }
        let mut start = found;
        while start > from && path[start - 1] != b'/' {
            start -= 1;
        }
        from = find(path, found + 1, |chunk| is(chunk, b'/') | is(chunk, b'?'));
        // One digit in a word is part of a name: `v2`, `oauth2`, `s3`.
        let named = start < found
            && from - start < 40
            && path[found] != b'@'
            && !path[found + 1..from].iter().any(u8::is_ascii_digit)
            && path[found - 1].is_ascii_lowercase();
        if !named && !path[..start].ends_with(b"//") {
            part(&path[literal..start]);
            part(ANY_ID.as_bytes());
            literal = from;
        }
    }
}

/// `/orders/81?x=1`, `/orders/:id` and `/orders/<int:order_id>` are all `/orders/{id}`.
pub fn route(path: &[u8]) -> String {
    let mut joined = Vec::new();
    route_parts(path, |part| joined.extend_from_slice(part));
    let joined = String::from_utf8_lossy(&joined).replace("\\/", "/");
    let local = joined
        .split_once("://")
        .map_or(&*joined, |(_, rest)| rest.find('/').map_or("/", |slash| &rest[slash..]));
    let placeholder = |segment: &str| {
        segment.starts_with([':', '{', '<', '['])
            || segment.contains("%40")
            || (segment.len() >= 32 && !segment.contains(['-', '_', '.']))
    };
    let local = local.strip_suffix("(.:format)").unwrap_or(local);
    let segments: Vec<&str> =
        local.split('/').map(|segment| if placeholder(segment) { ANY_ID } else { segment }).collect();
    let route = segments.join("/");
    excerpt(route.strip_suffix('/').filter(|bare| !bare.is_empty()).unwrap_or(&route), 160)
}

/// The first line of the text with its variable words masked. Secrets go first, while they can still be recognised.
pub fn template(text: &str) -> String {
    let line = excerpt(text.trim_start().lines().next().unwrap_or_default(), 400);
    let mut masked = String::with_capacity(line.len());
    for word in line.split_whitespace().take(MOST_WORDS) {
        let start = masked.len();
        let mut rest = word;
        while let Some(digit) = rest.find(|c: char| c.is_ascii_digit()) {
            let from = rest[..digit].bytes().rposition(|byte| !is_word_byte(byte)).map_or(0, |at| at + 1);
            let to = rest[digit..]
                .bytes()
                .position(|byte| !is_word_byte(byte))
                .map_or(rest.len(), |at| digit + at);
            let offset = rest.as_ptr() as usize - line.as_ptr() as usize;
            let is_status = is_error_status(line.as_bytes(), offset + from, offset + to);
            masked.extend([&rest[..from], if is_status { &rest[from..to] } else { ANY_WORD }]);
            rest = &rest[to..];
        }
        masked.extend([rest, " "]);
        // Lists of any length are one template.
        if start > 0 && masked[start..].starts_with(ANY_WORD) && masked[..start].ends_with("<*>, ") {
            masked.replace_range(start - 5..start, "");
        }
    }
    masked.trim_end().to_owned()
}

/// An error is the same one if its type, its wording and the function that raised it are.
pub fn error_template(trace: &Trace, message: &str) -> String {
    let headline = template(trace.headline().unwrap_or(message));
    match trace.frames.iter().find(|frame| !frame.is_library()) {
        Some(frame) if frame.function.is_empty() => {
            format!("{headline} in {}", frame.file.rsplit('/').next().unwrap_or_default())
        }
        Some(frame) => format!("{headline} in {}", frame.function),
        None => headline,
    }
}

/// A statement with its literals masked, on one line.
pub fn statement(sql: &str) -> String {
    let unquoted: Vec<&str> =
        sql.split('\'').enumerate().map(|(place, part)| if place % 2 == 1 { "0" } else { part }).collect();
    let flat = unquoted.concat().split_whitespace().collect::<Vec<_>>().join(" ");
    // Column lists can be long, and the tables and conditions after them matter more.
    let flat = match flat.find(" FROM ").filter(|from| *from > 80) {
        Some(from) => format!("SELECT …{}", &flat[from..]),
        None => flat,
    };
    template(&flat).replace("$<*>", "?").replace(ANY_WORD, "?")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routes_lose_their_ids() {
        for (path, expected) in [
            ("/orders/81", "/orders/{id}"),
            ("/v2/users/0b28201590ae3244/oauth2/?page=3", "/v2/users/{id}/oauth2"),
            ("/skus/AB-12/x", "/skus/{id}/x"),
            ("/users/ann@example.org", "/users/{id}"),
            ("/orders/<int:order_id>/items/:item", "/orders/{id}/items/{id}"),
            ("https://host1.example:443/a/1", "/a/{id}"),
        ] {
            assert_eq!(route(path.as_bytes()), expected);
        }
    }

    #[test]
    fn templates_lose_their_values() {
        assert_eq!(template("user 81 waited 2.5s for 3, 4, 5"), "user <*> waited <*> for <*>");
        assert_eq!(template("order 404 got status: 503"), "order <*> got status: 503");
        assert_eq!(
            statement("SELECT a\n FROM t WHERE b = 'x y' AND c = $1"),
            "SELECT a FROM t WHERE b = ? AND c = ?"
        );
    }
}
