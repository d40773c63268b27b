//! Sixteen bytes at a time: SSE2 on x86_64 and NEON on Arm, from this one source.

use wide::u8x16;

pub const WIDTH: usize = 16;

/// NUL bytes after a text. They let a scan load a whole block anywhere in it, and they stop every scan.
pub const PADDING: usize = 4 * WIDTH;

/// Most spans are no longer than this, and a copy of fixed size needs no call.
pub const SHORT: usize = 2 * WIDTH;

/// Times a byte, this repeats it throughout a word.
pub const EACH_BYTE: u64 = u64::MAX / 0xff;

#[derive(Clone, Copy)]
pub struct Block(u8x16);

impl Block {
    #[inline(always)]
    pub fn at(bytes: &[u8], start: usize) -> Self {
        Self(u8x16::from_array(window(bytes, start)))
    }

    /// One bit for each byte that is among `wanted`, the first byte's being the lowest.
    #[inline(always)]
    pub fn matches<const N: usize>(self, wanted: [u8; N]) -> u32 {
        self.lanes(wanted).to_bitmask()
    }

    /// As [`Self::matches`], and control characters too.
    #[inline(always)]
    pub fn matches_or_control<const N: usize>(self, wanted: [u8; N]) -> u32 {
        (self.lanes(wanted) | self.0.min(u8x16::splat(0x1f)).simd_eq(self.0)).to_bitmask()
    }

    /// One bit for each byte that equals its counterpart in `other`.
    #[inline(always)]
    pub fn agrees(self, other: Self) -> u32 {
        self.0.simd_eq(other.0).to_bitmask()
    }

    #[inline(always)]
    fn lanes<const N: usize>(self, wanted: [u8; N]) -> u8x16 {
        wanted.into_iter().fold(u8x16::splat(0), |found, byte| found | self.0.simd_eq(u8x16::splat(byte)))
    }

    #[inline(always)]
    pub fn bytes(self) -> [u8; WIDTH] {
        self.0.to_array()
    }
}

#[inline(always)]
pub fn window<const N: usize>(bytes: &[u8], start: usize) -> [u8; N] {
    // Texts are shorter than 4 GiB. Saying so spares the check that the sum overflows.
    let start = start as u32 as usize;
    *bytes[start..start + N].first_chunk().expect("the slice has N bytes")
}

/// The first position from `start` whose bit `mask` sets.
#[inline(always)]
pub fn find(bytes: &[u8], mut start: usize, mask: impl Fn(Block) -> u32) -> usize {
    loop {
        let found = mask(Block::at(bytes, start));
        if found != 0 {
            return start + found.trailing_zeros() as usize;
        }
        start += WIDTH;
    }
}

/// Finds bytes that lie close together, such as escapes. One scan answers for all of them in 64 bytes, where [`find`]
/// would start a new one after each.
pub struct Finder<'a, F> {
    bytes: &'a [u8],
    mask: F,
    /// A bit for each byte from `start` on that `mask` sets.
    found: u64,
    start: usize,
}

impl<'a, F: Fn(Block) -> u32> Finder<'a, F> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8], start: usize, mask: F) -> Self {
        let mut finder = Self { bytes, mask, found: 0, start };
        finder.scan(start);
        finder
    }

    #[inline(always)]
    fn scan(&mut self, start: usize) {
        let text = window::<PADDING>(self.bytes, start);
        let bits = |at| u64::from((self.mask)(Block::at(&text, at))) << at;
        (self.found, self.start) = (bits(0) | bits(WIDTH) | bits(2 * WIDTH) | bits(3 * WIDTH), start);
    }

    /// The first wanted position from `from`, which must not go back. One at or past `end` means that there is none.
    #[inline(always)]
    pub fn find(&mut self, mut from: usize, end: usize) -> usize {
        loop {
            let ahead = self.found.unbounded_shr((from - self.start) as u32);
            if ahead != 0 {
                return from + ahead.trailing_zeros() as usize;
            }
            from = from.max(self.start + PADDING);
            if from >= end {
                return from;
            }
            self.scan(from);
        }
    }
}

/// The first position from `start` that holds no digit. Numbers are short, and a word answers sooner than a block.
#[inline(always)]
pub fn skip_digits(bytes: &[u8], mut start: usize) -> usize {
    loop {
        let word = u64::from_le_bytes(window(bytes, start));
        // A byte overflows only if it is no digit, and disturbs only later ones.
        let others = (word.wrapping_add(0x46 * EACH_BYTE) | word.wrapping_sub(0x30 * EACH_BYTE)) & (0x80 * EACH_BYTE);
        if others != 0 {
            return start + others.trailing_zeros() as usize / 8;
        }
        start += 8;
    }
}

/// Appends a span of padded text.
#[inline(always)]
pub fn append(out: &mut Vec<u8>, padded: &[u8], start: usize, end: usize) {
    if end - start <= SHORT {
        let length = out.len() + end - start;
        out.extend_from_slice(&window::<SHORT>(padded, start));
        out.truncate(length);
    } else {
        out.extend_from_slice(&padded[start..end]);
    }
}
