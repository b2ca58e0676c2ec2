//! The fields of one record, borrowed from its text.

use super::{
    names::{Meaning, ROLES, Role},
    value::{Level, Unit},
};

#[derive(Clone, Default)]
pub struct Fields<'a> {
    values: [&'a [u8]; ROLES],
    /// Zero where the role is absent, so that clearing leaves the values alone.
    ranks: [u8; ROLES],
    /// The unit that the latency's name or format implies.
    pub unit: Option<Unit>,
    /// A level that the text shows without a field for it.
    pub level: Option<Level>,
    /// Whether the values still hold JSON escapes.
    pub escaped: bool,
    /// Numeric readings, by name.
    pub gauges: Vec<(&'a [u8], &'a [u8])>,
}

impl<'a> Fields<'a> {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.ranks = [0; ROLES];
        self.unit = None;
        self.level = None;
        self.gauges.clear();
    }

    /// Takes the value unless it is blank or a better-named field holds the role.
    #[inline(always)]
    pub fn offer(&mut self, meaning: Meaning, value: &'a [u8]) {
        let slot = meaning.role as usize;
        if meaning.rank > self.ranks[slot] && !matches!(value, [] | [b'-']) {
            self.values[slot] = value;
            self.ranks[slot] = meaning.rank;
            if meaning.role == Role::Latency {
                self.unit = meaning.unit;
            }
        }
    }

    #[inline(always)]
    pub fn offer_named(&mut self, meaning: Meaning, name: impl FnOnce() -> &'a [u8], value: &'a [u8]) {
        if meaning.role == Role::Gauge {
            self.gauges.push((name(), value));
        } else {
            self.offer(meaning, value);
        }
    }

    #[inline(always)]
    pub fn infer(&mut self, role: Role, value: &'a [u8]) {
        self.offer(Meaning::inferred(role), value);
    }

    #[inline(always)]
    pub fn replace(&mut self, role: Role, value: &'a [u8]) {
        self.remove(role);
        self.infer(role, value);
    }

    #[inline(always)]
    pub fn remove(&mut self, role: Role) {
        self.ranks[role as usize] = 0;
    }

    #[inline(always)]
    pub fn has(&self, role: Role) -> bool {
        self.ranks[role as usize] != 0
    }

    #[inline(always)]
    pub fn get(&self, role: Role) -> Option<&'a [u8]> {
        self.has(role).then_some(self.values[role as usize])
    }

    /// The value, or nothing where the role is absent.
    #[inline(always)]
    pub fn bytes(&self, role: Role) -> &'a [u8] {
        self.get(role).unwrap_or_default()
    }

    /// Takes the method and path from `GET /path HTTP/1.1`.
    #[inline(always)]
    pub fn infer_request(&mut self, request: &'a [u8]) {
        let space = crate::bytes::find_byte(request, 0, b' ');
        if space < request.len().min(10) {
            self.infer(Role::Method, &request[..space]);
            self.infer(Role::Path, &request[space + 1..crate::bytes::find_byte(request, space + 1, b' ')]);
        }
    }
}
