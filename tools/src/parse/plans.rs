//! Applies to each line what [`prose`] found in the first line of the same shape.

use std::ops::Range;

use foldhash::HashMap;

use super::{fields::Fields, json, keys::Keys, names::Meaning, prose, shape::shape, value::Level};

/// Past this many shapes the memory starts again.
const MOST_PLANS: usize = 8192;
/// Text past this length holds no more fields.
const LONGEST: usize = 8192;

/// A position that holds for every text of a shape: so many bytes after the end of a variable word.
#[derive(Clone, Copy)]
struct Anchor {
    word: u16,
    offset: u16,
}

#[derive(Clone)]
struct Plan {
    level: Option<Level>,
    fields: Vec<(Meaning, [Anchor; 2])>,
    gauges: Vec<[[Anchor; 2]; 2]>,
    object: Option<Anchor>,
}

#[derive(Clone, Default)]
pub struct Plans {
    by_shape: HashMap<u64, Plan>,
    /// The variable words of the current text, after an empty one at its start.
    words: Vec<Range<u16>>,
}

impl Plans {
    /// Adds the fields in the text to those already known, and returns the text's shape.
    #[inline]
    pub fn apply<'a>(
        &mut self,
        text: &'a [u8],
        header: bool,
        keys: &mut Keys,
        fields: &mut Fields<'a>,
    ) -> u64 {
        let head = &text[..text.len().min(LONGEST)];
        let words = &mut self.words;
        words.clear();
        words.push(0..0);
        let shape = shape(head, |start, end| words.push(start as u16..end as u16)) ^ u64::from(header);
        if self.by_shape.len() >= MOST_PLANS {
            self.by_shape.clear();
        }
        let plan =
            self.by_shape.entry(shape).or_insert_with(|| Plan::new(prose::read(head, header, keys), words));
        let position =
            |anchor: Anchor| Some(usize::from(words.get(usize::from(anchor.word))?.end + anchor.offset));
        let cut =
            |[start, end]: [Anchor; 2]| (|| text.get(position(start)?..position(end)?))().unwrap_or_default();
        for (meaning, anchors) in &plan.fields {
            fields.offer(*meaning, cut(*anchors));
        }
        fields.gauges.extend(plan.gauges.iter().map(|[name, value]| (cut(*name), cut(*value))));
        fields.level = fields.level.or(plan.level);
        if let Some(object) = plan.object.and_then(position).and_then(|start| text.get(start..)) {
            // Monolog writes a record's context, and then what its processors added.
            let rest = json::parse(object, keys, fields).and_then(|end| object[end..].strip_prefix(b" "));
            if let Some(extra) = rest.filter(|rest| rest.starts_with(b"{\"")) {
                json::parse(extra, keys, fields);
            }
        }
        shape
    }
}

impl Plan {
    #[cold]
    fn new(reading: prose::Reading, words: &[Range<u16>]) -> Self {
        // A position inside a variable word moves to its edge, since the word's length varies.
        let anchor = |position: usize, is_end: bool| {
            let word = words.partition_point(|word| usize::from(word.end) <= position) - 1;
            match words.get(word + 1).filter(|next| usize::from(next.start) < position) {
                Some(_) if is_end => Anchor { word: word as u16 + 1, offset: 0 },
                Some(next) => Anchor { word: word as u16, offset: next.start - words[word].end },
                None => Anchor { word: word as u16, offset: position as u16 - words[word].end },
            }
        };
        let both = |range: &Range<usize>| [anchor(range.start, false), anchor(range.end, true)];
        Self {
            level: reading.level,
            fields: reading.fields.iter().map(|(meaning, range)| (*meaning, both(range))).collect(),
            gauges: reading.gauges.iter().map(|(name, value)| [both(name), both(value)]).collect(),
            object: reading.object.map(|start| anchor(start, false)),
        }
    }
}
