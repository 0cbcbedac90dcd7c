//! Numbers in text.

/// How many bytes must come before a cell, so that its last eight can be loaded as one word.
pub const MARGIN: usize = 8;

/// The nearest `f64` to a cell without outer spaces, whose decimal mark is `mark`.
#[inline]
pub fn parse(cell: &[u8], mark: u8) -> Option<f64> {
    if mark == b'.' {
        return fast_float2::parse(cell).ok();
    }
    // The mark and the point change places, so that a point is refused.
    let swap = |&byte: &u8| if byte == mark || byte == b'.' { byte ^ mark ^ b'.' } else { byte };
    let mut short = [0; 32];
    let Some(swapped) = short.get_mut(..cell.len()) else {
        return fast_float2::parse(cell.iter().map(swap).collect::<Vec<_>>()).ok();
    };
    swapped.iter_mut().zip(cell).for_each(|(out, byte)| *out = swap(byte));
    fast_float2::parse(swapped).ok()
}

/// As [`parse`], for a cell after its margin that is a minus sign or none, and then at most eight
/// digits and marks. Most are, and this has no loop whose end the processor could mispredict.
#[inline(always)]
pub fn parse_short(padded: &[u8], mark: u8) -> Option<f64> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    const POWERS: [f64; 8] = [1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 1e1, 1e0];
    let negative = *padded.get(MARGIN)? == b'-';
    let len = padded.len() - MARGIN - usize::from(negative);
    if !(1..=8).contains(&len) {
        return None;
    }
    // A digit in each byte, the first in the lowest, with zeros before the cell.
    let mut digits = u64::from_le_bytes(*padded.last_chunk()?) ^ (EACH * u64::from(b'0'));
    digits &= u64::MAX << (64 - 8 * len);
    let others = (digits.wrapping_add(EACH * 0x76) | digits) & (EACH * 0x80);
    let mut divisor = 1.0;
    if others != 0 {
        let at = others.trailing_zeros() as usize / 8;
        if others & (others - 1) != 0 || (digits >> (8 * at)) as u8 != mark ^ b'0' || len == 1 {
            return None;
        }
        let before = (1 << (8 * at)) - 1;
        digits = (digits & before) << 8 | digits & !before << 8;
        divisor = POWERS[at];
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
    let whole = fours as u16 as u32 * 10_000 + (fours >> 32) as u32;
    // Both are exact, so the quotient is correctly rounded.
    let size = f64::from(whole) / divisor;
    Some(f64::from_bits(size.to_bits() | u64::from(negative) << 63))
}

/// Whether a cell is a number with a decimal comma, or with commas between its thousands.
pub fn has_commas(cell: &[u8]) -> bool {
    let Some(comma) = memchr::memchr(b',', cell) else { return false };
    let after = &cell[comma + 1..];
    let whole = after.split(|&byte| byte == b'.').next().unwrap_or(after);
    let is_grouped = whole.split(|&byte| byte == b',').all(|group| group.len() == 3);
    let is_mark = |byte: &u8| matches!(byte, b',' | b'.');
    let bare: Vec<u8> = cell.iter().copied().filter(|byte| !is_mark(byte)).collect();
    after.first().is_some_and(u8::is_ascii_digit)
        && (is_grouped || !after.iter().any(is_mark))
        && parse(&bare, b'.').is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_numbers_are_read_as_the_standard_library_reads_them() {
        let alphabet = b"0379.-/:";
        let every_four = (0..8usize.pow(4)).map(|n| [0, 3, 6, 9].map(|at| alphabet[n >> at & 7]));
        for four in every_four {
            for (before, after) in
                [("", ""), ("-1", ""), ("", "5821"), ("-9876", ""), ("12", "345")]
            {
                for len in 0..=4 {
                    let cell = format!("{before}{}{after}", str::from_utf8(&four[..len]).unwrap());
                    let fits = cell.strip_prefix('-').unwrap_or(&cell).len() <= 8;
                    let expected = cell.parse::<f64>().ok().filter(|_| fits).map(f64::to_bits);
                    let found = parse_short(format!("1.-,4567{cell}").as_bytes(), b'.');
                    assert_eq!(found.map(f64::to_bits), expected, "{cell}");
                }
            }
        }
    }

    #[test]
    fn commas_count_only_as_decimal_marks_or_between_thousands() {
        for cell in ["1,5", "-,5", "1.234,56", "1,5e-3", "1,234,567.8"] {
            assert!(has_commas(cell.as_bytes()), "{cell}");
        }
        for cell in ["1,2,3", "1,", "a,1", "1, 2", "1.5,2.5"] {
            assert!(!has_commas(cell.as_bytes()), "{cell}");
        }
    }
}
