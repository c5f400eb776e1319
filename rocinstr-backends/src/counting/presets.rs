//! Portable quantities, with the vendors' counters that make each, and the presets that group them.
//!
//! The recipes follow rocprofiler-sdk's `counter_defs.yaml` and CUPTI's descriptions of its metrics.

use super::chip::Chip;
use super::{Counter, Reduce, lookup};

/// Each preset and its quantities. A chip gives those that it has a recipe for.
pub const PRESETS: [(&str, &[&str]); 4] = [
    ("memory", &["dram_read_bytes", "dram_write_bytes", "l2_hit_rate"]),
    (
        "compute",
        &["instructions", "vector_instructions", "alu_busy", "active_lanes", "matrix_busy"],
    ),
    ("occupancy", &["waves", "achieved_occupancy", "gpu_cycles"]),
    (
        "roofline",
        &["dram_read_bytes", "dram_write_bytes", "fp32_flops", "fp64_flops", "matrix16_flops"],
    ),
];

/// Something that has one name, unit and meaning on every chip.
pub(crate) struct Quantity {
    pub name: &'static str,
    unit: &'static str,
    description: &'static str,
    /// The first whose counters a chip has is the chip's.
    recipes: &'static [Recipe],
}

/// Counters, each reduced to one value, with their weights.
pub(super) type Terms = &'static [(f64, &'static str)];

/// A weighted sum, divided by a second one unless that is empty.
pub(crate) struct Recipe {
    pub sum: Terms,
    pub over: Terms,
}

const fn sum(sum: Terms) -> Recipe {
    Recipe { sum, over: &[] }
}

const KIB: f64 = 1024.0;
/// AMD counts an instruction once for a wave of this many lanes.
const LANES: f64 = 64.0;
/// AMD counts matrix operations in units of this many.
const MFMA_UNIT: f64 = 512.0;

pub(crate) const QUANTITIES: &[Quantity] = &[
    Quantity {
        name: "dram_read_bytes",
        unit: "byte",
        description: "Bytes that the L2 cache read from memory",
        recipes: &[
            sum(&[(KIB, "FETCH_SIZE")]),
            sum(&[(1.0, "dram__bytes_read.sum")]),
            sum(&[(1.0, "dram__bytes_op_read.sum")]),
        ],
    },
    Quantity {
        name: "dram_write_bytes",
        unit: "byte",
        description: "Bytes that the L2 cache wrote to memory",
        recipes: &[
            sum(&[(KIB, "WRITE_SIZE")]),
            sum(&[(1.0, "dram__bytes_write.sum")]),
            sum(&[(1.0, "dram__bytes_op_write.sum")]),
        ],
    },
    Quantity {
        name: "l2_hit_rate",
        unit: "percent",
        description: "Share of L2 cache look-ups that hit",
        recipes: &[
            Recipe {
                sum: &[(100.0, "TCC_HIT_sum")],
                over: &[(1.0, "TCC_HIT_sum"), (1.0, "TCC_MISS_sum")],
            },
            Recipe {
                sum: &[(100.0, "GL2C_HIT_sum")],
                over: &[(1.0, "GL2C_HIT_sum"), (1.0, "GL2C_MISS_sum")],
            },
            // NVIDIA's own ratio takes two passes, and from two launches it can exceed 100.
            Recipe {
                sum: &[(100.0, "lts__t_sectors_lookup_hit.sum")],
                over: &[
                    (1.0, "lts__t_sectors_lookup_hit.sum"),
                    (1.0, "lts__t_sectors_lookup_miss.sum"),
                ],
            },
        ],
    },
    Quantity {
        name: "instructions",
        unit: "instruction",
        description: "Instructions executed, once for each wave or warp",
        recipes: &[sum(&[(1.0, "SQ_INSTS")]), sum(&[(1.0, "smsp__inst_executed.sum")])],
    },
    Quantity {
        name: "vector_instructions",
        unit: "instruction",
        description: "Vector ALU instructions issued, once for each wave",
        recipes: &[sum(&[(1.0, "SQ_INSTS_VALU")])],
    },
    Quantity {
        name: "alu_busy",
        unit: "percent",
        description: "Share of cycles in which a SIMD worked on a vector instruction (AMD) or a \
                      scheduler issued an instruction (NVIDIA)",
        recipes: &[
            sum(&[(1.0, "VALUBusy")]),
            sum(&[(1.0, "smsp__issue_active.avg.pct_of_peak_sustained_elapsed")]),
        ],
    },
    Quantity {
        name: "active_lanes",
        unit: "percent",
        description: "Share of a wave's or warp's threads that are active in an instruction",
        recipes: &[
            sum(&[(1.0, "VALUUtilization")]),
            Recipe {
                sum: &[(100.0, "smsp__thread_inst_executed.sum")],
                over: &[(32.0, "smsp__inst_executed.sum")],
            },
        ],
    },
    Quantity {
        name: "matrix_busy",
        unit: "percent",
        description: "Share of cycles in which the matrix or tensor cores worked",
        recipes: &[
            sum(&[(1.0, "MfmaUtil")]),
            sum(&[(1.0, "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed")]),
        ],
    },
    Quantity {
        name: "waves",
        unit: "wave",
        description: "Waves or warps launched",
        recipes: &[sum(&[(1.0, "SQ_WAVES")]), sum(&[(1.0, "sm__warps_launched.sum")])],
    },
    Quantity {
        name: "achieved_occupancy",
        unit: "percent",
        description: "Resident waves or warps as a share of the device's most, over the kernel",
        recipes: &[
            sum(&[(1.0, "OccupancyPercent")]),
            sum(&[(1.0, "sm__warps_active.avg.pct_of_peak_sustained_elapsed")]),
        ],
    },
    Quantity {
        name: "gpu_cycles",
        unit: "cycle",
        description: "Clock cycles that the kernel took",
        recipes: &[sum(&[(1.0, "GRBM_GUI_ACTIVE")]), sum(&[(1.0, "gpc__cycles_elapsed.max")])],
    },
    Quantity {
        name: "fp32_flops",
        unit: "flop",
        description: "32-bit additions and multiplications outside the matrix cores; an FMA is two",
        recipes: &[
            sum(&[
                (LANES, "SQ_INSTS_VALU_ADD_F32"),
                (LANES, "SQ_INSTS_VALU_MUL_F32"),
                (2.0 * LANES, "SQ_INSTS_VALU_FMA_F32"),
            ]),
            sum(&[
                (1.0, "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum"),
                (1.0, "smsp__sass_thread_inst_executed_op_fmul_pred_on.sum"),
                (2.0, "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum"),
            ]),
        ],
    },
    Quantity {
        name: "fp64_flops",
        unit: "flop",
        description: "64-bit additions and multiplications outside the matrix cores; an FMA is two",
        recipes: &[
            sum(&[
                (LANES, "SQ_INSTS_VALU_ADD_F64"),
                (LANES, "SQ_INSTS_VALU_MUL_F64"),
                (2.0 * LANES, "SQ_INSTS_VALU_FMA_F64"),
            ]),
            sum(&[
                (1.0, "smsp__sass_thread_inst_executed_op_dadd_pred_on.sum"),
                (1.0, "smsp__sass_thread_inst_executed_op_dmul_pred_on.sum"),
                (2.0, "smsp__sass_thread_inst_executed_op_dfma_pred_on.sum"),
            ]),
        ],
    },
    Quantity {
        name: "matrix16_flops",
        unit: "flop",
        description: "FP16 and BF16 operations in the matrix or tensor cores",
        recipes: &[
            sum(&[
                (MFMA_UNIT, "SQ_INSTS_VALU_MFMA_MOPS_F16"),
                (MFMA_UNIT, "SQ_INSTS_VALU_MFMA_MOPS_BF16"),
            ]),
            sum(&[
                (1.0, "sm__ops_path_tensor_src_fp16.sum"),
                (1.0, "sm__ops_path_tensor_src_bf16_dst_fp32.sum"),
            ]),
            sum(&[
                (1.0, "sm__ops_path_tensor_src_fp16_dst_fp16.sum"),
                (1.0, "sm__ops_path_tensor_src_fp16_dst_fp32.sum"),
                (1.0, "sm__ops_path_tensor_src_bf16_dst_fp32.sum"),
            ]),
        ],
    },
];

impl Recipe {
    fn counters(&self) -> impl Iterator<Item = &'static str> {
        self.sum.iter().chain(self.over).map(|(_, name)| *name)
    }
}

impl Quantity {
    /// How `chip` counts this, if it can.
    pub fn recipe(&self, chip: &dyn Chip) -> Option<&'static Recipe> {
        let has = |name| matches!(lookup::spelling(chip, name), Ok(Some(_)));
        self.recipes.iter().find(|recipe| recipe.counters().all(has))
    }

    /// This as a counter, whose description ends with what it is made from.
    pub fn counter(&self, recipe: &Recipe) -> Counter {
        let mut sources: Vec<_> = recipe.counters().collect();
        sources.dedup();
        Counter {
            name: self.name.into(),
            description: format!("{}. From {}", self.description, sources.join(", ")),
            unit: self.unit.into(),
            reduce: if self.unit == "percent" { Reduce::Mean } else { Reduce::Sum },
            dimensions: Vec::new(),
        }
    }
}

/// The quantities of a preset, or the one quantity of that name.
pub(super) fn named(typed: &str) -> Vec<&'static Quantity> {
    let is_typed = |name: &str| name.eq_ignore_ascii_case(typed);
    match PRESETS.iter().find(|(preset, _)| is_typed(preset)) {
        Some((_, members)) => members.iter().flat_map(|member| named(member)).collect(),
        None => QUANTITIES.iter().filter(|quantity| is_typed(quantity.name)).collect(),
    }
}

/// The presets and quantities that `chip` can count.
pub(super) fn available<'a>(chip: &dyn Chip) -> impl Iterator<Item = &'a str> {
    let names = PRESETS.iter().map(|(name, _)| *name).chain(QUANTITIES.iter().map(|q| q.name));
    names.filter(|name| named(name).iter().any(|quantity| quantity.recipe(chip).is_some()))
}

/// The quantity that some chip reads from the counter `typed` alone.
pub(super) fn quantity_read_from(typed: &str) -> Option<&'static Quantity> {
    let is_it = |recipe: &Recipe| recipe.counters().all(|name| name.eq_ignore_ascii_case(typed));
    QUANTITIES.iter().find(|quantity| quantity.recipes.iter().any(is_it))
}
