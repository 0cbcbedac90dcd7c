//! Small integers that stand for strings.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::quality::{FixedState, RandomState};

use crate::linalg::simd::prefetch;

const PREFETCH_BYTES: usize = 2048;
const LONGEST_INLINE: usize = 15;
const EMPTY: u32 = u32::MAX;

/// A string with a key that is the whole of it, if it is short, and else a hash of it.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    key: u128,
    /// Empty if the key is the whole string.
    long: &'a [u8],
}

impl<'a> Text<'a> {
    #[inline(always)]
    pub fn new(text: &'a str) -> Self {
        Self::from_bytes(text.as_bytes())
    }

    #[inline(always)]
    fn from_bytes(bytes: &'a [u8]) -> Self {
        if bytes.len() <= LONGEST_INLINE {
            return Self::short(pack(bytes), bytes.len());
        }
        Self { key: u128::MAX << 64 | u128::from(hash_long(bytes)), long: bytes }
    }

    #[inline(always)]
    fn short(packed: u128, len: usize) -> Self {
        Self { key: packed | (len as u128) << 120, long: &[] }
    }

    /// Reading past the string's end, where the buffer allows, saves a branch on its length.
    #[inline(always)]
    pub(super) fn within(buffer: &'a [u8], start: usize, len: usize) -> Self {
        const MASKS: [u128; LONGEST_INLINE + 1] = {
            let (mut masks, mut len) = ([0; LONGEST_INLINE + 1], 0);
            while len <= LONGEST_INLINE {
                masks[len] = (1 << (8 * len)) - 1;
                len += 1;
            }
            masks
        };
        let window = buffer.get(start..).and_then(<[u8]>::first_chunk);
        match (window, MASKS.get(len)) {
            (Some(&window), Some(mask)) => Self::short(u128::from_le_bytes(window) & mask, len),
            _ => Self::from_bytes(&buffer[start..start + len]),
        }
    }
}

#[inline(never)]
fn hash_long(bytes: &[u8]) -> u64 {
    FixedState::default().hash_one(bytes)
}

/// Up to 15 bytes as a little-endian integer, from two loads that may overlap.
#[inline(always)]
fn pack(bytes: &[u8]) -> u128 {
    if let (Some(&head), Some(&tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let word = |bytes| u128::from(u64::from_le_bytes(bytes));
        return word(head) | word(tail) << (8 * (bytes.len() - 8));
    }
    if let (Some(&head), Some(&tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let word = |bytes| u64::from(u32::from_le_bytes(bytes));
        return u128::from(word(head) | word(tail) << (8 * (bytes.len() - 4)));
    }
    bytes.iter().rev().fold(0u32, |word, &byte| word << 8 | u32::from(byte)).into()
}

/// Some strings' lengths, and the 16 bytes from the start of each, to be hashed side by side.
#[derive(Default)]
pub(super) struct Windows {
    low: [u64; Self::COUNT],
    high: [u64; Self::COUNT],
    lens: [u64; Self::COUNT],
}

impl Windows {
    pub const COUNT: usize = 32;

    /// A string too near its buffer's end is made to match nothing.
    #[inline(always)]
    pub fn set(&mut self, at: usize, buffer: &[u8], start: usize, len: usize) {
        let Some(&window) = buffer.get(start..).and_then(<[u8]>::first_chunk) else {
            return self.lens[at] = u64::MAX;
        };
        prefetch(buffer.as_ptr().wrapping_add(start + PREFETCH_BYTES));
        let window = u128::from_le_bytes(window);
        (self.low[at], self.high[at], self.lens[at]) =
            (window as u64, (window >> 64) as u64, len as u64);
    }
}

/// Distinct strings, numbered in order of arrival.
#[derive(Debug, Clone)]
pub struct Symbols {
    slots: Vec<u32>,
    keys: Vec<u128>,
    ends: Vec<usize>,
    bytes: Vec<u8>,
    has_long: bool,
    /// Random, so that no list of strings collides in every run.
    seeds: [u64; 2],
}

impl Default for Symbols {
    fn default() -> Self {
        let (keys, ends, bytes) = Default::default();
        let seeds = [0, 1].map(|seed| RandomState::default().hash_one(seed));
        Self { slots: vec![EMPTY; 64], keys, ends, bytes, has_long: false, seeds }
    }
}

impl Symbols {
    pub fn count(&self) -> usize {
        self.keys.len()
    }

    pub fn text(&self, symbol: usize) -> Cow<'_, str> {
        String::from_utf8_lossy(self.bytes_of(symbol))
    }

    #[inline(always)]
    pub fn find(&self, text: Text<'_>) -> Option<u32> {
        let symbol = self.slots[self.hash(text.key) & (self.slots.len() - 1)];
        if text.long.is_empty() && self.keys.get(symbol as usize) == Some(&text.key) {
            return Some(symbol);
        }
        self.probe(text.key, text.long)
    }

    /// The whole search, kept apart so that the usual case is a short loop.
    #[cold]
    #[inline(never)]
    fn probe(&self, key: u128, long: &[u8]) -> Option<u32> {
        let mut slot = self.hash(key);
        loop {
            let symbol = self.slots[slot & (self.slots.len() - 1)];
            if *self.keys.get(symbol as usize)? == key
                && (long.is_empty() || self.bytes_of(symbol as usize) == long)
            {
                return Some(symbol);
            }
            slot = slot.wrapping_add(1);
        }
    }

    #[inline(always)]
    pub fn intern(&mut self, text: Text<'_>) -> u32 {
        match self.find(text) {
            Some(symbol) => symbol,
            None => self.push(text.key, text.long),
        }
    }

    /// Whether every string is short enough for [`Symbols::guess`].
    pub(super) fn all_short(&self) -> bool {
        !self.has_long
    }

    /// The symbols that short strings find at the first try, and NaN for the others.
    #[inline(always)]
    pub(super) fn guess(&self, windows: &mut Windows, out: &mut [f64]) {
        let (Windows { low, high, lens }, mut places) = (windows, [0; Windows::COUNT]);
        let (slots, keys) = (&self.slots[..], &self.keys[..]);
        let last = slots.len().checked_sub(1).expect("there are always slots");
        let first_bytes =
            |count: u64| if count < 8 { !(u64::MAX << (8 * count)) } else { u64::MAX };
        for at in 0..Windows::COUNT {
            // No key has a length of 16.
            let len = lens[at].min(16);
            low[at] &= first_bytes(len);
            high[at] = high[at] & first_bytes(len.clamp(8, 15) - 8) | len << 56;
            places[at] = self.mix(low[at], high[at]);
        }
        for (at, y) in (0..Windows::COUNT).zip(out) {
            let (symbol, key) =
                (slots[places[at] & last], u128::from(high[at]) << 64 | u128::from(low[at]));
            *y = if keys.get(symbol as usize) == Some(&key) { symbol.into() } else { f64::NAN };
        }
    }

    #[inline(always)]
    fn hash(&self, key: u128) -> usize {
        self.mix(key as u64, (key >> 64) as u64)
    }

    /// Vectors can multiply only to 64 bits, so each half is mixed on its own.
    #[inline(always)]
    fn mix(&self, low: u64, high: u64) -> usize {
        let spread = |word: u64, seed: u64| (word ^ word >> 32).wrapping_mul(seed | 1);
        let sum = spread(low, self.seeds[0]).wrapping_add(spread(high, self.seeds[1]));
        (spread(sum, 0x9E37_79B9_7F4A_7C15) >> 32) as usize
    }

    fn bytes_of(&self, symbol: usize) -> &[u8] {
        let start = symbol.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.bytes[start..self.ends[symbol]]
    }

    #[cold]
    fn push(&mut self, key: u128, long: &[u8]) -> u32 {
        let symbol = self.count();
        self.keys.push(key);
        self.has_long |= !long.is_empty();
        let short = key.to_le_bytes();
        self.bytes.extend(if long.is_empty() { &short[..short[15].into()] } else { long });
        self.ends.push(self.bytes.len());
        // A collision is a mispredicted branch, so a table that fits the cache is kept sparse.
        let slots_each = match symbol {
            0..256 => 32,
            256..4096 => 8,
            _ => 2,
        };
        if symbol * slots_each >= self.slots.len() {
            self.slots = vec![EMPTY; self.slots.len() * 4];
            (0..symbol).for_each(|earlier| self.place(earlier));
        }
        self.place(symbol);
        symbol as u32
    }

    fn place(&mut self, symbol: usize) {
        let mask = self.slots.len() - 1;
        let mut slot = self.hash(self.keys[symbol]) & mask;
        while self.slots[slot] != EMPTY {
            slot = (slot + 1) & mask;
        }
        self.slots[slot] = symbol as u32;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_does_not_depend_on_what_follows_the_string() {
        let buffer = "the quick brown fox jumps over the lazy dog";
        for len in 0..24 {
            assert_eq!(Text::within(buffer.as_bytes(), 0, len).key, Text::new(&buffer[..len]).key);
        }
    }

    #[test]
    fn strings_that_differ_only_in_length_or_late_bytes_stay_apart() {
        let padded = (0..40).map(|len| "\0".repeat(len));
        let texts: Vec<_> = padded.chain((0..20_000).map(|n| format!("{n:>0$}", n % 30))).collect();
        let mut symbols = Symbols::default();
        for (position, text) in texts.iter().enumerate().chain(texts.iter().enumerate()) {
            assert_eq!(symbols.intern(Text::new(text)) as usize, position);
            assert_eq!(symbols.text(position), *text);
        }
        assert_eq!(symbols.find(Text::new("absent")), None);
    }
}
