//! The peaks that a kernel is measured against, and which of them bounds it.

use rocinstr_core::format::card::{Arithmetic, Peaks};

/// With only one of its amounts stated, a kernel is known to be bound by that from this share on.
const SURELY_BOUND: f64 = 0.5;

/// Words in a name that give away its type of number. Libraries' kernels have them.
const OF_F8: &[&str] = &["e4m3", "e5m2", "fp8", "_f8", "_qq"];
const OF_F16: &[&str] =
    &["f16", "fp16", "half", "bfloat", "hgemm", "_hhs", "_hss", "_bbs", "_bss", "flash", "fmha"];
const OF_TF32: &[&str] = &["tf32", "xf32", "_sss"];
const OF_F64: &[&str] = &["f64", "fp64", "double", "dgemm", "zgemm", "d884", "d1688", "_db_"];
/// Words that say that it uses the matrix units, whatever its type.
const MATRIX_UNITS: &[&str] = &["tensorop", "wmma", "gmma", "mfma", "nvjet", "cijk_"];
/// Words for a product of matrices, which uses those units for any type but plain `f32`.
const PRODUCT: &[&str] =
    &["gemm", "matmul", "conv2d", "fprop", "dgrad", "wgrad", "attention", "flash", "fmha"];

#[derive(Clone, Copy, Default)]
pub struct Roof {
    pub bytes_per_second: Option<f64>,
    pub flops_per_second: Option<f64>,
    /// What that is the peak of, unless it was typed in.
    pub arithmetic: Option<Arithmetic>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Bound {
    Memory,
    Compute,
}

impl Bound {
    pub fn key(self) -> &'static str {
        if self == Self::Memory { "memory" } else { "compute" }
    }

    /// From the shares of the two peaks that a kernel reaches.
    pub fn of(bandwidth: Option<f64>, compute: Option<f64>) -> Option<Self> {
        match (bandwidth, compute) {
            (Some(bandwidth), Some(compute)) if bandwidth >= compute => Some(Self::Memory),
            (Some(_), Some(_)) => Some(Self::Compute),
            (Some(share), None) => (share >= SURELY_BOUND).then_some(Self::Memory),
            (None, share) => (share? >= SURELY_BOUND).then_some(Self::Compute),
        }
    }
}

impl Roof {
    /// An annotation does not state its arithmetic, so that is inferred from `names`: the kernel's
    /// and its own. A peak that the kernel is quicker than cannot be the one.
    pub fn of(peaks: Peaks, names: &str, flops_per_second: Option<f64>) -> Self {
        let with_peak = |it: Arithmetic| Some((it, peaks.flops_per_second[it as usize]?));
        let is_possible = |(_, peak): &(_, f64)| flops_per_second.unwrap_or(0.0) <= *peak;
        let named = named_by(&names.to_lowercase()).into_iter().filter_map(with_peak);
        let mut all = Vec::from_iter(Arithmetic::ALL.into_iter().filter_map(with_peak));
        all.sort_by(|a, b| a.1.total_cmp(&b.1));
        let quickest = all.last().copied();
        let (arithmetic, flops_per_second) =
            named.chain(all).find(is_possible).or(quickest).unzip();
        Self { bytes_per_second: peaks.bytes_per_second, flops_per_second, arithmetic }
    }
}

/// The likeliest arithmetic, and what a device that lacks it would use.
fn named_by(names: &str) -> [Arithmetic; 2] {
    use Arithmetic::{F32, F64, MatrixF8, MatrixF16, MatrixF32, MatrixF64};
    let has = |words: &[&str]| words.iter().any(|word| names.contains(word));
    let is_matrix = has(MATRIX_UNITS) || has(PRODUCT);
    match is_matrix {
        true if has(OF_F8) => [MatrixF8, MatrixF16],
        true if has(OF_TF32) => [MatrixF32, F32],
        true if has(OF_F16) || has(&["nvjet"]) => [MatrixF16, F32],
        true if has(OF_F64) => [MatrixF64, F64],
        true if has(MATRIX_UNITS) => [MatrixF32, F32],
        _ if has(OF_F64) => [F64; 2],
        _ => [F32; 2],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arithmetic_comes_from_the_names_unless_the_rate_rules_it_out() {
        let flops_per_second = [33.0, 67.0, 67.0, 535.0, 1070.0, 2141.0].map(Some);
        let peaks = Peaks { bytes_per_second: None, flops_per_second };
        for (names, rate, expected) in [
            ("sm80_xmma_gemm_f32f32_f32f32_f32_nn_n_ffma", 44.0, "f32"),
            ("sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n", 44.0, "matrix_f32"),
            ("nvjet_sm90_tst_320x128_64x3_1x2_h_bz_coopB_NNT", 20.0, "matrix_f16"),
            ("Cijk_Ailk_Bljk_BBS_BH_MT128x128x32_MI16x16x16x1", 20.0, "matrix_f16"),
            ("gemm<double>(double*, int)", 20.0, "matrix_f64"),
            ("stencil(double*, int)", 20.0, "f64"),
            ("vectorized_elementwise_kernel<add<c10::BFloat16>>", 1.0, "f32"),
            ("my_kernel", 700.0, "matrix_f16"),
            ("my_kernel", 9000.0, "matrix_f8"),
        ] {
            let roof = Roof::of(peaks, names, Some(rate));
            assert_eq!(roof.arithmetic.map(Arithmetic::name), Some(expected), "{names}");
        }
    }
}
