//! Searches over short byte strings. Log fields are a few bytes long, too short to repay a call into `memchr`.

use wide::u8x16;

/// The position of the first byte at or after `from` that `wanted` marks, or the length.
#[inline(always)]
pub fn find(bytes: &[u8], from: usize, wanted: impl Fn(u8x16) -> u8x16) -> usize {
    let mut at = from;
    while let Some(chunk) = bytes.get(at..).and_then(<[u8]>::first_chunk::<16>) {
        let hits = wanted(u8x16::from_array(*chunk)).to_bitmask();
        if hits != 0 {
            return at + hits.trailing_zeros() as usize;
        }
        at += 16;
    }
    if at >= bytes.len() {
        return bytes.len();
    }
    let hits = match bytes.last_chunk::<16>() {
        Some(last) => wanted(u8x16::from_array(*last)).to_bitmask() >> (at + 16 - bytes.len()),
        None => wanted(padded(&bytes[at..])).to_bitmask(),
    };
    bytes.len().min(at + hits.trailing_zeros() as usize)
}

#[inline(always)]
fn padded(short: &[u8]) -> u8x16 {
    let (mut low, mut high) = (0u64, 0u64);
    let size = short.len();
    if let (Some(first), Some(last)) = (short.first_chunk::<8>(), short.last_chunk::<8>()) {
        low = u64::from_le_bytes(*first);
        high = u64::from_le_bytes(*last).checked_shr(8 * (16 - size as u32)).unwrap_or(0);
    } else {
        for (index, byte) in short.iter().enumerate() {
            low |= u64::from(*byte) << (8 * index);
        }
    }
    u8x16::from_array((u128::from(high) << 64 | u128::from(low)).to_le_bytes())
}

#[inline(always)]
pub fn is(chunk: u8x16, byte: u8) -> u8x16 {
    chunk.simd_eq(u8x16::splat(byte))
}

#[inline(always)]
pub fn within(chunk: u8x16, low: u8, high: u8) -> u8x16 {
    let offset = chunk - u8x16::splat(low);
    offset.min(u8x16::splat(high - low)).simd_eq(offset)
}

#[inline(always)]
pub fn find_byte(bytes: &[u8], from: usize, byte: u8) -> usize {
    find(bytes, from, |chunk| is(chunk, byte))
}

/// The byte at `index`, or NUL past the end.
#[inline(always)]
pub fn at(bytes: &[u8], index: usize) -> u8 {
    bytes.get(index).copied().unwrap_or(0)
}

/// The end of the run of bytes from `from` that all satisfy `belongs`.
#[inline(always)]
pub fn run_end(bytes: &[u8], mut from: usize, belongs: impl Fn(u8) -> bool) -> usize {
    while from < bytes.len() && belongs(bytes[from]) {
        from += 1;
    }
    from
}

/// The first line without its ending, and what follows it.
#[inline(always)]
pub fn split_line(bytes: &[u8]) -> (&[u8], &[u8]) {
    let (line, rest) = match memchr::memchr(b'\n', bytes) {
        Some(end) => (&bytes[..end], &bytes[end + 1..]),
        None => (bytes, &bytes[bytes.len()..]),
    };
    (line.strip_suffix(b"\r").unwrap_or(line), rest)
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn agrees_with_a_plain_search(bytes in proptest::collection::vec(0u8..40, 0..70), from in 0usize..80, byte in 0u8..40) {
            let plain = (from..bytes.len()).find(|&at| bytes[at] == byte).unwrap_or(bytes.len());
            assert_eq!(super::find_byte(&bytes, from, byte), plain);
        }
    }
}
