//! Rows into columns, a square of registers at a time.

#[cfg(target_arch = "x86_64")]
use pulp::{Arch, Simd, cast, x86};

use super::{Level, prefetch};

/// Lines of numbers that start `stride` apart.
#[derive(Debug)]
pub struct Strided<T> {
    pub values: T,
    pub stride: usize,
}

impl Level {
    /// Writes `adjust(j, from[i][j])` to `to[j][i]`, for `i < lines` and `j < width`.
    #[inline]
    pub fn transpose(
        self,
        from: Strided<&[f64]>,
        to: Strided<&mut [f64]>,
        (lines, width): (usize, usize),
        adjust: impl Fn(usize, f64) -> f64,
    ) {
        let size = (lines, width);
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Arch::V4(simd) if lines.min(width) >= 8 => Simd::vectorize(
                simd,
                #[inline(always)]
                || {
                    by_squares(
                        from,
                        to,
                        size,
                        adjust,
                        #[inline(always)]
                        |square| eight(simd, square),
                    )
                },
            ),
            #[cfg(target_arch = "x86_64")]
            Arch::V4(simd) => Level(Arch::V3(*simd)).transpose(from, to, size, adjust),
            #[cfg(target_arch = "x86_64")]
            Arch::V3(simd) if lines.min(width) >= 4 => Simd::vectorize(
                simd,
                #[inline(always)]
                || {
                    by_squares(
                        from,
                        to,
                        size,
                        adjust,
                        #[inline(always)]
                        |square| four(simd, square),
                    )
                },
            ),
            _ if lines.min(width) >= 2 => {
                by_squares(from, to, size, adjust, |[[a, b], [c, d]]| [[a, c], [b, d]]);
            }
            _ => by_squares(from, to, size, adjust, |single: [[f64; 1]; 1]| single),
        }
    }
}

/// The last square in each direction overlaps its neighbour, so there are no ragged edges.
#[inline(always)]
fn by_squares<const N: usize>(
    from: Strided<&[f64]>,
    to: Strided<&mut [f64]>,
    (lines, width): (usize, usize),
    adjust: impl Fn(usize, f64) -> f64,
    transposed: impl Fn([[f64; N]; N]) -> [[f64; N]; N],
) {
    assert!(
        lines == 0 || width == 0 || {
            let read = (lines - 1).saturating_mul(from.stride).saturating_add(width);
            let written = (width - 1).saturating_mul(to.stride).saturating_add(lines);
            lines.min(width) >= N && read <= from.values.len() && written <= to.values.len()
        }
    );
    let (source, target) = (from.values.as_ptr(), to.values.as_mut_ptr());
    // Squares are not read in the order of memory, which the processor would fetch by itself.
    let ahead = if lines <= 8 { 192 } else { (N * from.stride).max(1024) };
    for top in (0..lines.div_ceil(N)).map(|index| (index * N).min(lines - N)) {
        for left in (0..width.div_ceil(N)).map(|index| (index * N).min(width - N)) {
            let mut square = [[0.0; N]; N];
            for (i, line) in square.iter_mut().enumerate() {
                let at = (top + i) * from.stride + left;
                prefetch(source.wrapping_add(at + ahead));
                // SAFETY: the assertion covers the last line. A check here would double the cost.
                *line = unsafe { source.add(at).cast::<[f64; N]>().read() };
            }
            let square = transposed(square);
            for (j, line) in square.iter().enumerate() {
                let mut line = *line;
                for value in &mut line {
                    *value = adjust(left + j, *value);
                }
                // SAFETY: as above.
                unsafe { target.add((left + j) * to.stride + top).cast::<[f64; N]>().write(line) };
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn four(simd: x86::V3, square: [[f64; 4]; 4]) -> [[f64; 4]; 4] {
    let ([a, b, c, d], avx) = (cast(square), simd.avx);
    let (ab_even, ab_odd) = (avx._mm256_unpacklo_pd(a, b), avx._mm256_unpackhi_pd(a, b));
    let (cd_even, cd_odd) = (avx._mm256_unpacklo_pd(c, d), avx._mm256_unpackhi_pd(c, d));
    cast([
        avx._mm256_permute2f128_pd::<0x20>(ab_even, cd_even),
        avx._mm256_permute2f128_pd::<0x20>(ab_odd, cd_odd),
        avx._mm256_permute2f128_pd::<0x31>(ab_even, cd_even),
        avx._mm256_permute2f128_pd::<0x31>(ab_odd, cd_odd),
    ])
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn eight(simd: x86::V4, square: [[f64; 8]; 8]) -> [[f64; 8]; 8] {
    let (mut lines, avx): ([std::arch::x86_64::__m512d; 8], _) = (cast(square), simd.avx512f);
    for i in [0, 2, 4, 6] {
        let (a, b) = (lines[i], lines[i + 1]);
        (lines[i], lines[i + 1]) = (avx._mm512_unpacklo_pd(a, b), avx._mm512_unpackhi_pd(a, b));
    }
    for (i, j) in [(0, 2), (1, 3), (4, 6), (5, 7), (0, 4), (1, 5), (2, 6), (3, 7)] {
        let (a, b) = (lines[i], lines[j]);
        lines[i] = avx._mm512_shuffle_f64x2::<0b10_00_10_00>(a, b);
        lines[j] = avx._mm512_shuffle_f64x2::<0b11_01_11_01>(a, b);
    }
    cast(lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_level_transposes_every_shape() {
        let from: Vec<f64> = (0..21 * 21).map(f64::from).collect();
        for level in Level::available() {
            for (lines, width) in (0..20).flat_map(|lines| (0..20).map(move |width| (lines, width)))
            {
                let mut to = vec![-1.0; 23 * 20];
                let source = Strided { values: &from[..], stride: 21 };
                let target = Strided { values: &mut to[..], stride: 23 };
                level.transpose(source, target, (lines, width), |j, x| x + j as f64 * 1e3);
                for (at, &value) in to.iter().enumerate() {
                    let (j, i) = (at / 23, at % 23);
                    let inside = i < lines && j < width;
                    assert_eq!(
                        value,
                        if inside { from[i * 21 + j] + j as f64 * 1e3 } else { -1.0 }
                    );
                }
            }
        }
    }
}
