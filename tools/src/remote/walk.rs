//! Steps through a page of JSON, copying out only the log lines. JSON libraries take three to five times as long
//! over a line that is itself JSON, and some refuse a whole page for one bad character.

use crate::{
    bytes::{at, run_end},
    parse::json::{skip_nested, skip_space},
    quoted::{closing_quote, unquote},
};

/// Each step takes one value, and gives nothing where the text holds something else.
#[derive(Clone)]
pub(super) struct Walk<'a> {
    text: &'a [u8],
    next: usize,
}

impl<'a> Walk<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, next: 0 }
    }

    /// The first byte of the next value.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        self.next = skip_space(self.text, self.next);
        at(self.text, self.next)
    }

    #[inline(always)]
    pub fn pass(&mut self, byte: u8) -> Option<()> {
        (self.peek() == byte).then(|| self.next += 1)
    }

    pub fn pass_text(&mut self, text: &[u8]) -> Option<()> {
        self.text[self.next..].starts_with(text).then(|| self.next += text.len())
    }

    /// What has been passed since it stood there.
    pub fn since(&self, earlier: &Self) -> &'a [u8] {
        &self.text[earlier.next..self.next]
    }

    /// `each` gets a member's name, and must take its value.
    pub fn object(&mut self, mut each: impl FnMut(&mut Self, &'a [u8]) -> Option<()>) -> Option<()> {
        self.list(*b"{}", |walk| {
            let name = walk.escaped()?;
            walk.pass(b':')?;
            each(walk, name)
        })
    }

    pub fn array(&mut self, each: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.list(*b"[]", each)
    }

    /// Null counts as empty, which is how Go writes an empty one.
    fn list(&mut self, [open, close]: [u8; 2], mut each: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        if self.pass(open).is_none() {
            return (self.raw()? == b"null").then_some(());
        }
        while self.peek() != close {
            each(self)?;
            if self.pass(b',').is_none() {
                break;
            }
        }
        self.pass(close)
    }

    /// A string's content as it was written.
    #[inline(always)]
    pub fn escaped(&mut self) -> Option<&'a [u8]> {
        self.pass(b'"')?;
        let content = &self.text[self.next..closing_quote(self.text, self.next)];
        self.next += content.len();
        self.pass(b'"').map(|()| content)
    }

    /// Appends a string's content.
    pub fn string(&mut self, out: &mut Vec<u8>) -> Option<()> {
        self.pass(b'"')?;
        self.next = self.text.len() - unquote(&self.text[self.next..], out)?.len();
        Some(())
    }

    pub fn skip(&mut self) -> Option<()> {
        self.next = match self.peek() {
            b'"' => return self.escaped().map(drop),
            b'{' | b'[' => skip_nested(self.text, self.next)?,
            _ => {
                Some(run_end(self.text, self.next, |byte| byte > b' ' && !matches!(byte, b',' | b']' | b'}')))
                    .filter(|end| *end > self.next)?
            }
        };
        Some(())
    }

    /// The text of the value that `take` steps over.
    pub fn taken(&mut self, take: impl FnOnce(&mut Self) -> Option<()>) -> Option<&'a [u8]> {
        let start = skip_space(self.text, self.next);
        take(self).map(|()| &self.text[start..self.next])
    }

    pub fn raw(&mut self) -> Option<&'a [u8]> {
        self.taken(Self::skip)
    }

    /// For the small parts of a page.
    pub fn parse<T: serde::de::DeserializeOwned>(&mut self, into: &mut T) -> Option<()> {
        serde_json::from_slice(self.raw()?).map(|value| *into = value).ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;
    use crate::bytes::text;

    fn rebuilt(walk: &mut Walk) -> Option<Value> {
        let (mut members, mut items, mut content, mut other) =
            (serde_json::Map::new(), Vec::new(), Vec::new(), Value::Null);
        match walk.peek() {
            b'{' => walk
                .object(|walk, name| rebuilt(walk).map(|value| drop(members.insert(text(name), value))))
                .map(|()| members.into()),
            b'[' => walk.array(|walk| rebuilt(walk).map(|item| items.push(item))).map(|()| items.into()),
            b'"' => walk.string(&mut content).map(|()| text(&content).into()),
            _ => walk.parse(&mut other).map(|()| other),
        }
    }

    fn documents() -> impl Strategy<Value = Value> {
        let leaves = prop_oneof![
            any::<Option<i64>>().prop_map(Value::from),
            "[\"\\\\{}\\[\\],: aé\n]{0,50}".prop_map(Value::from)
        ];
        let nested = leaves.prop_recursive(4, 30, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::btree_map("[a-c{\\]]{0,3}", inner, 0..4).prop_map(Value::from_iter)
            ]
        });
        nested.prop_map(|value| Value::from([value]))
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn reads_a_whole_document_and_no_part_of_one(document in documents(), cut in 0.0..1.0) {
            for written in [format!("{document}"), format!("{document:#}")] {
                let (whole, part) = (written.as_bytes(), &written.as_bytes()[..(written.len() as f64 * cut) as usize]);
                assert_eq!(rebuilt(&mut Walk::new(whole)).as_ref(), Some(&document));
                assert_eq!(Walk::new(whole).raw(), Some(whole));
                assert_eq!((rebuilt(&mut Walk::new(part)), Walk::new(part).raw()), (None, None));
            }
        }
    }
}
