//! What is peculiar to journald's JSON.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::{fields::Fields, names::Role};
use crate::quoted::closing_quote;

/// Unless a unit sets its own, the identifier of its lines is the name of the program that it starts.
const LAUNCHERS: [&str; 29] = [
    "python", "java", "node", "npm", "yarn", "pnpm", "bun", "deno", "ruby", "bundle", "puma", "rails", "php",
    "perl", "dotnet", "gunicorn", "uvicorn", "uwsgi", "celery", "uv", "poetry", "sh", "bash", "env", "start",
    "run", "server", "app", "main",
];

/// Takes the service from the unit, where the identifier names only an interpreter.
pub(super) fn name_by_unit<'a>(line: &'a [u8], fields: &mut Fields<'a>) {
    static KEY: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#""_SYSTEMD_UNIT":""#));
    let program = fields.bytes(Role::Service).split(|byte| *byte == b'.' || byte.is_ascii_digit()).next();
    if LAUNCHERS.iter().any(|name| Some(name.as_bytes()) == program)
        && let Some(start) = KEY.find(line).map(|key| key + KEY.needle().len())
        && let Some(unit) = line[start..closing_quote(line, start)].strip_suffix(b".service")
    {
        fields.replace(Role::Service, unit);
    }
}

/// A message with a colour code, or with a byte that is not UTF-8, is written as a list of bytes.
pub(super) fn listed_bytes(message: &[u8]) -> Option<Vec<u8>> {
    message.ends_with(b"]").then(|| serde_json::from_slice(message).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_interpreter_gives_way_to_its_unit() {
        for (identifier, service) in
            [("python3.11", "shop"), ("node", "shop"), ("billing", "billing"), ("systemd", "systemd")]
        {
            let mut fields = Fields::default();
            fields.infer(Role::Service, identifier.as_bytes());
            name_by_unit(br#"{"_SYSTEMD_UNIT":"shop.service"}"#, &mut fields);
            assert_eq!(fields.bytes(Role::Service), service.as_bytes());
        }
    }
}
