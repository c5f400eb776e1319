//! The portable quantities, with the vendors' counters that make each.
//!
//! The recipes follow rocprofiler-sdk's `counter_defs.yaml` and CUPTI's descriptions of its metrics.
//! AMD's derived counters have been wrong, by factors of up to eight, on some chips in some
//! releases. So ours start from the raw ones, and name the chips on which their meaning is known.

/// Something that has one name, unit and meaning on every chip.
pub(crate) struct Quantity {
    pub name: &'static str,
    pub(super) unit: &'static str,
    pub(super) description: &'static str,
    /// The first that suits a chip is the chip's.
    pub(super) recipes: &'static [Recipe],
}

/// Counters, each reduced to one value, with their weights.
pub(super) type Terms = &'static [(f64, &'static str)];

/// A weighted sum, divided by a second one unless that is empty.
pub(crate) struct Recipe {
    pub sum: Terms,
    pub over: Terms,
    /// Whether it is divided by the number of compute units too.
    pub is_per_unit: bool,
    /// How the names of the architectures start for which it is right; empty for any.
    pub(super) chips: &'static [&'static str],
}

const fn sum(sum: Terms) -> Recipe {
    ratio(sum, &[])
}

const fn ratio(sum: Terms, over: Terms) -> Recipe {
    Recipe { sum, over, is_per_unit: false, chips: &[] }
}

/// A sum for each cycle of each of an AMD chip's compute units.
const fn per_unit_and_cycle(sum: Terms) -> Recipe {
    Recipe { is_per_unit: true, ..ratio(sum, &[(1.0, "GRBM_GUI_ACTIVE")]) }
}

impl Recipe {
    const fn on(self, chips: &'static [&'static str]) -> Self {
        Self { chips, ..self }
    }
}

/// Vega, and every Instinct since.
const GFX9: &[&str] = &["gfx9"];
const VEGA_MI100_MI200: &[&str] = &["gfx900", "gfx908", "gfx90a"];
/// It has two paths to memory.
const MI50: &[&str] = &["gfx906"];
const MI300: &[&str] = &["gfx94"];
const MI350: &[&str] = &["gfx950"];
const MI300_MI350: &[&str] = &["gfx94", "gfx950"];
const FROM_MI200: &[&str] = &["gfx90a", "gfx94", "gfx950"];
const RDNA_1_TO_3: &[&str] = &["gfx10", "gfx11"];
const RDNA_2_AND_3: &[&str] = &["gfx103", "gfx11"];
const RDNA_4: &[&str] = &["gfx120"];

/// In an Instinct's compute unit.
const SIMDS: f64 = 4.0;
/// An Instinct counts a wave's cycles in units of this many.
const QUAD_CYCLE: f64 = 4.0;
/// The most waves that a compute unit holds, on the chips with a recipe for occupancy.
const WAVES_PER_UNIT: f64 = 32.0;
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
            // Each request counts as the usual size, and those of other sizes add the difference.
            sum(&[(64.0, "TCC_EA_RDREQ"), (-32.0, "TCC_EA_RDREQ_32B")]).on(VEGA_MI100_MI200),
            sum(&[
                (64.0, "TCC_EA_RDREQ"),
                (-32.0, "TCC_EA_RDREQ_32B"),
                (64.0, "TCC_EA1_RDREQ"),
                (-32.0, "TCC_EA1_RDREQ_32B"),
            ])
            .on(MI50),
            // Only on this chip is `TCC_BUBBLE` the requests of 128 bytes. ROCm 6.2 lacks it.
            sum(&[(64.0, "TCC_EA0_RDREQ"), (-32.0, "TCC_EA0_RDREQ_32B"), (64.0, "TCC_BUBBLE")])
                .on(MI300),
            sum(&[
                (32.0, "TCC_EA0_RDREQ_32B"),
                (64.0, "TCC_EA0_RDREQ_64B"),
                (128.0, "TCC_EA0_RDREQ_128B"),
            ])
            .on(MI350),
            sum(&[
                (32.0, "GL2C_EA_RDREQ_32B"),
                (64.0, "GL2C_EA_RDREQ_64B"),
                (96.0, "GL2C_EA_RDREQ_96B"),
                (128.0, "GL2C_EA_RDREQ_128B"),
            ])
            .on(RDNA_1_TO_3),
            // Most requests are of 256 bytes, for which older releases have no counter.
            sum(&[
                (256.0, "GL2C_EA_RDREQ"),
                (-224.0, "GL2C_EA_RDREQ_32B"),
                (-192.0, "GL2C_EA_RDREQ_64B"),
                (-128.0, "GL2C_EA_RDREQ_128B"),
            ])
            .on(RDNA_4),
            sum(&[(1.0, "dram__bytes_read.sum")]),
            sum(&[(1.0, "dram__bytes_op_read.sum")]),
        ],
    },
    Quantity {
        name: "dram_write_bytes",
        unit: "byte",
        description: "Bytes that the L2 cache wrote to memory",
        recipes: &[
            sum(&[(32.0, "TCC_EA_WRREQ"), (32.0, "TCC_EA_WRREQ_64B")]).on(VEGA_MI100_MI200),
            sum(&[
                (32.0, "TCC_EA_WRREQ"),
                (32.0, "TCC_EA_WRREQ_64B"),
                (32.0, "TCC_EA1_WRREQ"),
                (32.0, "TCC_EA1_WRREQ_64B"),
            ])
            .on(MI50),
            sum(&[(32.0, "TCC_EA0_WRREQ"), (32.0, "TCC_EA0_WRREQ_64B")]).on(MI300_MI350),
            sum(&[(32.0, "GL2C_MC_WRREQ"), (32.0, "GL2C_EA_WRREQ_64B")]).on(RDNA_1_TO_3),
            // The sizes of its writes are not published, so only a release that has this gives it.
            sum(&[(KIB, "WRITE_SIZE")]).on(RDNA_4),
            sum(&[(1.0, "dram__bytes_write.sum")]),
            sum(&[(1.0, "dram__bytes_op_write.sum")]),
        ],
    },
    Quantity {
        name: "l2_hit_rate",
        unit: "percent",
        description: "Share of L2 cache look-ups that hit",
        recipes: &[
            ratio(&[(100.0, "TCC_HIT_sum")], &[(1.0, "TCC_HIT_sum"), (1.0, "TCC_MISS_sum")]),
            ratio(&[(100.0, "GL2C_HIT_sum")], &[(1.0, "GL2C_HIT_sum"), (1.0, "GL2C_MISS_sum")]),
            // NVIDIA's own ratio takes two passes, and from two launches it can exceed 100.
            ratio(
                &[(100.0, "lts__t_sectors_lookup_hit.sum")],
                &[(1.0, "lts__t_sectors_lookup_hit.sum"), (1.0, "lts__t_sectors_lookup_miss.sum")],
            ),
        ],
    },
    Quantity {
        name: "instructions",
        unit: "instruction",
        description: "Instructions executed, once for each wave or warp",
        recipes: &[
            sum(&[(1.0, "SQ_INSTS")]),
            sum(&[(1.0, "SQ_WAVE32_INSTS"), (1.0, "SQ_WAVE64_INSTS")]),
            sum(&[(1.0, "smsp__inst_executed.sum")]),
        ],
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
            per_unit_and_cycle(&[(100.0 * QUAD_CYCLE / SIMDS, "SQ_ACTIVE_INST_VALU")]).on(GFX9),
            sum(&[(1.0, "smsp__issue_active.avg.pct_of_peak_sustained_elapsed")]),
        ],
    },
    Quantity {
        name: "active_lanes",
        unit: "percent",
        description: "Share of a wave's or warp's threads that are active in an instruction",
        recipes: &[
            ratio(&[(100.0, "SQ_THREAD_CYCLES_VALU")], &[(LANES, "SQ_ACTIVE_INST_VALU")]).on(GFX9),
            ratio(
                &[(100.0, "smsp__thread_inst_executed.sum")],
                &[(32.0, "smsp__inst_executed.sum")],
            ),
        ],
    },
    Quantity {
        name: "matrix_busy",
        unit: "percent",
        description: "Share of cycles in which the matrix or tensor cores worked",
        recipes: &[
            per_unit_and_cycle(&[(100.0 / SIMDS, "SQ_VALU_MFMA_BUSY_CYCLES")]).on(FROM_MI200),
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
            per_unit_and_cycle(&[(100.0 * QUAD_CYCLE / WAVES_PER_UNIT, "SQ_WAVE_CYCLES")])
                .on(FROM_MI200),
            per_unit_and_cycle(&[(100.0 / WAVES_PER_UNIT, "SQ_WAVE_CYCLES")]).on(RDNA_2_AND_3),
            sum(&[(1.0, "OccupancyPercent")]).on(RDNA_4),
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
