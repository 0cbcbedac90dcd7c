//! Arrow's strings, read straight from their buffers.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{
    Array, GenericStringArray, LargeStringArray, OffsetSizeTrait, StringArray, StringViewArray,
};

use super::arrow::hide_nulls;
use super::symbols::Windows;
use super::{Chunk, Column, Kind, Symbols, Text, all_finite, prefetch_after};
use crate::{Error, Result, vectorized};

pub(crate) enum Strings {
    Small(StringArray),
    Large(LargeStringArray),
    Views(StringViewArray),
}

impl Strings {
    pub fn array(&self) -> &dyn Array {
        match self {
            Self::Small(array) => array,
            Self::Large(array) => array,
            Self::Views(array) => array,
        }
    }

    /// Arrays come unvalidated from other libraries, so their bytes are never taken for a `str`.
    pub fn get(&self, row: usize) -> Option<&str> {
        let (buffer, start, len) = match self {
            _ if self.array().is_null(row) => None,
            Self::Small(array) => offset_places(array, row..row + 1).next(),
            Self::Large(array) => offset_places(array, row..row + 1).next(),
            Self::Views(array) => view_places(array, row..row + 1).next(),
        }?;
        Some(str::from_utf8(&buffer[start..start + len]).unwrap_or("\u{FFFD}"))
    }

    /// Fills `out` with what `convert` makes of each string from `start` on, or with `missing`.
    #[inline(always)]
    pub fn map<T: Copy>(
        &self,
        start: usize,
        out: &mut [T],
        missing: T,
        mut convert: impl FnMut(Text<'_>) -> T,
    ) {
        let rows = start..start + out.len();
        let nulls = self.array().nulls().filter(|nulls| nulls.null_count() > 0);
        macro_rules! fill {
            ($places:expr) => {
                match nulls {
                    None => {
                        for (x, (buffer, start, len)) in out.iter_mut().zip($places) {
                            *x = convert(Text::within(buffer, start, len));
                        }
                    }
                    Some(nulls) => {
                        for ((row, x), (buffer, start, len)) in rows.clone().zip(out).zip($places) {
                            *x = match nulls.is_null(row) {
                                true => missing,
                                false => convert(Text::within(buffer, start, len)),
                            };
                        }
                    }
                }
            };
        }
        match self {
            Self::Small(array) => fill!(offset_places(array, rows.clone())),
            Self::Large(array) => fill!(offset_places(array, rows.clone())),
            Self::Views(array) => fill!(view_places(array, rows.clone())),
        }
    }

    /// Fills `out` with the symbol of each string from `start` on, or else the count of symbols.
    pub fn look_up(&self, symbols: &Symbols, start: usize, out: &mut [f64]) {
        let other = symbols.count() as u32;
        if !symbols.all_short() {
            return self.map(
                start,
                out,
                f64::NAN,
                #[inline(always)]
                |text| symbols.find(text).unwrap_or(other).into(),
            );
        }
        let mut windows = Windows::default();
        macro_rules! guess {
            ($places:ident, $array:expr) => {
                vectorized!(for (group, out) in out.chunks_mut(Windows::COUNT).enumerate() {
                    let first = start + group * Windows::COUNT;
                    let places = $places($array, first..first + out.len());
                    for (at, (buffer, start, len)) in (0..Windows::COUNT).zip(places) {
                        windows.set(at, buffer, start, len);
                    }
                    symbols.guess(&mut windows, out);
                })
            };
        }
        match self {
            Self::Small(array) => guess!(offset_places, array),
            Self::Large(array) => guess!(offset_places, array),
            Self::Views(array) => guess!(view_places, array),
        }
        for (group, out) in out.chunks_mut(64).enumerate().filter(|(_, out)| !all_finite(out)) {
            for (row, y) in (start + 64 * group..).zip(out).filter(|(_, y)| y.is_nan()) {
                let find = |text| symbols.find(Text::new(text)).unwrap_or(other).into();
                *y = self.get(row).map_or(f64::NAN, find);
            }
        }
        hide_nulls(self.array(), start, out);
    }

    /// At most [`Coder::MOST_ROWS`] of the strings as codes.
    pub fn code(&self, rows: Range<usize>) -> Result<Chunk> {
        let mut coder = Coder::default();
        let mut codes = vec![0; rows.len()];
        self.map(
            rows.start,
            &mut codes,
            Coder::MISSING,
            #[inline(always)]
            |text| coder.code(text),
        );
        // Only bytes that are not UTF-8 need a copy, in which they are replaced.
        let mut texts = (0..coder.0.count()).map(|symbol| coder.0.text(symbol));
        if let Some(text) = texts.find(|text| matches!(text, Cow::Owned(_))) {
            return Err(Error::Data(format!(
                "the text '{text}' is not valid UTF-8. Read the data again in its own encoding."
            )));
        }
        Ok(coder.chunk(codes))
    }
}

/// A buffer, and a string's start and length in it.
type Place<'a> = (&'a [u8], usize, usize);

#[inline(always)]
fn offset_places<O: OffsetSizeTrait>(
    array: &GenericStringArray<O>,
    rows: Range<usize>,
) -> impl Iterator<Item = Place<'_>> {
    let buffer = array.value_data();
    let ends = &array.value_offsets()[rows.start..=rows.end];
    prefetch_after(ends);
    ends.windows(2).map(
        #[inline(always)]
        move |ends| (buffer, ends[0].as_usize(), (ends[1] - ends[0]).as_usize()),
    )
}

#[inline(always)]
fn view_places(array: &StringViewArray, rows: Range<usize>) -> impl Iterator<Item = Place<'_>> {
    const LONGEST_IN_VIEW: usize = 12;
    let (views, buffers) = (&array.views()[rows.clone()], &array.data_buffers()[..]);
    let inline = array.views().inner().as_slice();
    views.iter().zip(rows).map(
        #[inline(always)]
        move |(view, row)| {
            let field = |shift: u32| (view >> shift) as u32 as usize;
            let (len, buffer, start) = (field(0), field(64), field(96));
            match len <= LONGEST_IN_VIEW {
                true => (inline, 16 * row + 4, len),
                // A null's view may point anywhere.
                false => {
                    (buffers.get(buffer).map_or(&[][..], |buffer| buffer.as_slice()), start, len)
                }
            }
        },
    )
}

/// Codes one piece of a text column. Each piece has a dictionary of its own, so pieces are coded
/// side by side, in two bytes a row, and are never renumbered.
#[derive(Default)]
pub struct Coder(Symbols);

impl Coder {
    pub const MOST_ROWS: usize = u16::MAX as usize;
    pub const MISSING: u16 = u16::MAX;

    #[inline(always)]
    pub fn code(&mut self, text: Text<'_>) -> u16 {
        self.0.intern(text) as u16
    }

    pub fn finish(self, codes: Vec<u16>) -> Column {
        Column::new(Kind::Text, vec![self.chunk(codes)])
    }

    fn chunk(self, codes: Vec<u16>) -> Chunk {
        let texts = (0..self.0.count()).map(|symbol| self.0.text(symbol));
        let values = Chunk::Strings(Strings::Large(LargeStringArray::from_iter_values(texts)));
        let complete = codes.iter().fold(true, |all, &code| all & (code != Self::MISSING));
        let values = Arc::new(Column::new(Kind::Text, vec![values]));
        Chunk::Coded { codes: Box::new(codes), values, complete }
    }
}
