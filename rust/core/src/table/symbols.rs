//! Small integers that stand for strings.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::quality::{FixedState, RandomState};

const LONGEST_INLINE: usize = 15;
const EMPTY: u32 = u32::MAX;

/// A string with a key that is the whole of it, if it is short, and else a hash of it.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    key: u128,
    bytes: &'a [u8],
}

impl<'a> Text<'a> {
    #[inline(always)]
    pub fn new(text: &'a str) -> Self {
        Self::within(text.as_bytes(), 0, text.len())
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
        let bytes = &buffer[start..start + len];
        if len > LONGEST_INLINE {
            let hash = FixedState::default().hash_one(bytes);
            return Self { key: u128::MAX << 64 | u128::from(hash), bytes };
        }
        let packed = match buffer[start..].first_chunk() {
            Some(&window) => u128::from_le_bytes(window) & MASKS[len],
            None => pack(bytes),
        };
        Self { key: packed | (len as u128) << 120, bytes }
    }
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

/// Distinct strings, numbered in order of arrival.
#[derive(Debug, Clone)]
pub struct Symbols {
    slots: Vec<u32>,
    keys: Vec<u128>,
    ends: Vec<usize>,
    bytes: Vec<u8>,
    /// Random, so that no list of strings collides in every run.
    seeds: [u64; 2],
}

impl Default for Symbols {
    fn default() -> Self {
        let (keys, ends, bytes) = Default::default();
        let seeds = [0, 1].map(|seed| RandomState::default().hash_one(seed));
        Self { slots: vec![EMPTY; 64], keys, ends, bytes, seeds }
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
        let mut slot = self.hash(text.key);
        loop {
            let symbol = self.slots[slot & (self.slots.len() - 1)];
            if *self.keys.get(symbol as usize)? == text.key
                && (text.bytes.len() <= LONGEST_INLINE
                    || self.bytes_of(symbol as usize) == text.bytes)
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
            None => self.push(text.key, text.bytes),
        }
    }

    #[inline(always)]
    fn hash(&self, key: u128) -> usize {
        let (low, high) = (key as u64 ^ self.seeds[0], (key >> 64) as u64 ^ self.seeds[1]);
        let product = u128::from(low) * u128::from(high);
        let folded = product as u64 ^ (product >> 64) as u64;
        (folded.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as usize
    }

    fn bytes_of(&self, symbol: usize) -> &[u8] {
        let start = symbol.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.bytes[start..self.ends[symbol]]
    }

    #[cold]
    fn push(&mut self, key: u128, bytes: &[u8]) -> u32 {
        let symbol = self.count();
        self.keys.push(key);
        self.bytes.extend_from_slice(bytes);
        self.ends.push(self.bytes.len());
        // A collision is a mispredicted branch, so a table that fits the cache is kept sparse.
        let slots_each = if symbol < 4096 { 8 } else { 2 };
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
