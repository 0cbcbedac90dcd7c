//! Vector kernels, compiled for every instruction set and chosen at run time.
//!
//! Elementwise loops are written as plain Rust inside [`Level::run`], where the compiler
//! vectorises them. Sums, which it may not reorder, are written out in [`linear`].

mod aligned;
pub mod linear;
pub mod math;
mod matrices;
mod transpose;

use std::sync::LazyLock;

use pulp::Arch;

pub use aligned::Aligned;
pub use transpose::Strided;

/// An instruction set that this machine can run.
#[derive(Debug, Clone, Copy)]
pub struct Level(Arch);

/// Evaluates the body with the `pulp::Simd` of a level, compiled for its instructions.
macro_rules! with_simd {
    ($level:expr, |$simd:pat_param| $body:expr) => {
        with_simd!(@arms $level, $simd, $body, V4 "x86_64", V3 "x86_64", Neon "aarch64")
    };
    (@arms $level:expr, $simd:pat_param, $body:expr, $($set:ident $target:literal),*) => {
        match $level.0 {
            $(#[cfg(target_arch = $target)]
            pulp::Arch::$set(set) => pulp::Simd::vectorize(set, $crate::linalg::simd::once(#[inline(always)] || {
                let $simd = set;
                $body
            })),)*
            _ => {
                let $simd = pulp::Scalar;
                $body
            }
        }
    };
}
use with_simd;

/// Makes a closure `FnOnce` itself. Any other kind is called through a shim, which the compiler
/// may decline to inline, and the body then loses its instruction set.
#[inline(always)]
fn once<T, F: FnOnce() -> T>(body: F) -> F {
    body
}

impl Level {
    /// The best level, or the one that `FASTLOGIT_SIMD` names.
    #[inline]
    pub fn current() -> Self {
        static CURRENT: LazyLock<Level> = LazyLock::new(|| {
            let (levels, wanted) = (Level::available(), std::env::var("FASTLOGIT_SIMD"));
            *levels.iter().find(|level| wanted.as_deref() == Ok(level.name())).unwrap_or(&levels[0])
        });
        *CURRENT
    }

    /// Best first.
    pub fn available() -> Vec<Self> {
        let levels = [
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V4::try_new().map(Arch::V4),
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V3::try_new().map(Arch::V3),
            #[cfg(target_arch = "aarch64")]
            pulp::aarch64::Neon::try_new().map(Arch::Neon),
            Some(Arch::Scalar),
        ];
        levels.into_iter().flatten().map(Level).collect()
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Arch::V4(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Arch::V3(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Arch::Neon(_) => "neon",
            _ => "portable",
        }
    }

    /// Runs `body` compiled for this level. Only code that is inlined gains, so mark the closure
    /// and what it calls `#[inline(always)]`.
    #[inline(always)]
    pub fn run<T>(self, body: impl FnOnce() -> T) -> T {
        with_simd!(self, |_| body())
    }
}

/// [`Level::run`] at the current level, with the body inlined.
macro_rules! vectorized {
    ($body:expr) => {
        $crate::linalg::simd::Level::current().run(
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use vectorized;

/// Asks for the cache line of `address`, which need not be valid, ahead of its use.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that never faults, and every x86-64 processor has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
