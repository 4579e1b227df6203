//! The block sizes of every kernel.
//!
//! Any positive values give right results. Some of them decide where a sum is cut, so other values
//! may round differently.

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// How work is cut to fit the caches.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// The scratch that up to 16 threads of a call may hold together. Past it, fewer threads run.
    pub threads_bytes: usize,
    /// A result this large would not stay in the cache, so some kernels write it past the cache.
    pub streamed_bytes: usize,
    /// The partial sums of all the splits of a convolution's weight gradient.
    pub splits_bytes: usize,
    /// Multiply-adds that take about as long as waking a thread.
    pub work_per_thread: f64,
    /// Of the kernel of that name.
    pub gemm: Gemm,
    /// Of the kernel of that name.
    pub channel_lanes: ChannelLanes,
    /// Of the kernel of that name.
    pub position_lanes: PositionLanes,
    /// The padded planes that a depthwise task stages.
    pub depthwise_slab_bytes: usize,
    /// The padded box of a depthwise task whose lanes hold channels.
    pub depthwise_box_bytes: usize,
    /// Of the direct weight gradients.
    pub weight_grad: WeightGrad,
    /// Of every Winograd pass.
    pub winograd: Winograd,
    /// Of row convolution.
    pub row: Row,
    /// Of the kernels that slide a window tap by tap.
    pub windows: Windows,
    /// Multiply-adds that make a task of the sparse weight gradient worth its partial sums.
    pub sparse_task_work: f64,
    /// The fewest rows in a task of a sparse pool.
    pub sparse_pool_rows: usize,
}

/// A direct convolution as a product of the weights with an unfolded panel.
#[derive(Clone, Copy, Debug)]
pub struct Gemm {
    /// Source channels times taps in a panel.
    pub panel_rows: usize,
    /// A panel: a part of L2.
    pub panel_bytes: usize,
    /// A task's sums: a part of L2.
    pub sums_bytes: usize,
    /// The most cells in a block, unless the panel is thin.
    pub most_cells: usize,
    /// A panel of fewer rows is thin: its product waits for memory, which serves longer blocks faster.
    pub thin_rows: usize,
    /// With fewer cells, too few share each weight that is fetched.
    pub fewest_cells: usize,
    /// The most rows, and about the most columns, in a tile of the weight gradient.
    pub grad_rows: usize,
    /// The most cells in a block of the weight gradient, whose transposed gradient stays in L1.
    pub grad_cells: usize,
    /// With fewer cells in a split of the weight gradient, adding the splits would dominate.
    pub fewest_split_cells: usize,
}

impl Gemm {
    /// How many times longer than usual the blocks of a panel of so many `rows` may be.
    pub(crate) fn lengthening(&self, rows: usize) -> usize {
        (self.thin_rows / rows).clamp(1, 4)
    }
}

/// A direct convolution with result channels across the lanes.
#[derive(Clone, Copy, Debug)]
pub struct ChannelLanes {
    /// The part of a weight panel that one slab meets: most of L1.
    pub panel_bytes: usize,
    /// A task's sums: a part of L2.
    pub sums_bytes: usize,
    /// A task's slab: a part of L2.
    pub slab_bytes: usize,
    /// The most cells in a block.
    pub most_cells: usize,
    /// With fewer cells, too few windows share each weight that is fetched.
    pub fewest_cells: usize,
}

/// A direct convolution with positions across the lanes.
#[derive(Clone, Copy, Debug)]
pub struct PositionLanes {
    /// A task's sums, in L2.
    pub sums_bytes: usize,
    /// A slab that stays in L1 while each tile of result channels reads it.
    pub slab_bytes: usize,
    /// The most cells in a block.
    pub most_cells: usize,
    /// The cells in a block of a 1x1 kernel. Its slab is read once for each tile of channels and
    /// not once for each tap, so a deep and narrow one is better.
    pub pointwise_cells: usize,
}

/// The weight gradient of a direct convolution.
#[derive(Clone, Copy, Debug)]
pub struct WeightGrad {
    /// One block of the output's gradient, as a panel or as one channel: most of L1.
    pub grad_bytes: usize,
    /// A task's slab: a part of L2.
    pub slab_bytes: usize,
    /// Source channels times taps in a task.
    pub task_rows: usize,
    /// Multiply-adds that make a task worth its partial sums.
    pub task_work: f64,
}

/// Winograd convolution.
#[derive(Clone, Copy, Debug)]
pub struct Winograd {
    /// The most that is transformed ahead for one group, and shared by its tasks.
    pub shared_bytes: usize,
    /// Where the weights are shared, a task's transformed image: a part of L2.
    pub image_bytes: usize,
    /// Where the weights are shared, the fewest tiles in a task.
    pub fewest_tiles: usize,
    /// The same for weights that come from L3, which fewer tiles would wait for.
    pub fewest_tiles_for_distant_weights: usize,
    /// Where the weights are shared, the most tiles in a task.
    pub most_tiles: usize,
    /// Where the image is shared, a task's sums. More tiles than fit transform the weights again.
    pub sums_bytes: usize,
    /// The transformed images of one round of the weight gradient: a part of L3.
    pub round_bytes: usize,
    /// With fewer tiles in a round, reading and writing the sums would dominate.
    pub fewest_round_tiles: usize,
    /// The weight gradient's sums. More result channels than fit transform the input again.
    pub grad_sums_bytes: usize,
}

/// Row convolution.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// Where a vector holds neighbouring steps.
    pub time_lanes: RowBlock,
    /// Where a vector holds neighbouring channels.
    pub channel_lanes: RowBlock,
    /// The recent steps and the weights of a band, in the kernel that sweeps across channels.
    pub sweep_bytes: usize,
    /// The partial sums of all the splits of the parameters' gradients.
    pub splits_bytes: usize,
}

/// What a task of a row convolution stages at once.
#[derive(Clone, Copy, Debug)]
pub struct RowBlock {
    /// The most steps, unless the kernel is longer.
    pub steps: usize,
    /// Those steps of all the channels of a band.
    pub bytes: usize,
}

/// The kernels that slide a window tap by tap.
#[derive(Clone, Copy, Debug)]
pub struct Windows {
    /// Elements in a block of an image, which every tap adds to.
    pub image_block: usize,
    /// Windows in a block, which every tap visits.
    pub window_block: usize,
}

impl Tuning {
    /// For cores with 32 KiB of L1 and 1 MiB of L2.
    pub const DEFAULT: Self = Self {
        threads_bytes: 24 * MIB,
        streamed_bytes: 16 * MIB,
        splits_bytes: 8 * MIB,
        work_per_thread: 1e6,
        gemm: Gemm {
            panel_rows: 1024,
            panel_bytes: 384 * KIB,
            sums_bytes: 256 * KIB,
            most_cells: 384,
            thin_rows: 96,
            fewest_cells: 96,
            grad_rows: 256,
            grad_cells: 192,
            fewest_split_cells: 768,
        },
        channel_lanes: ChannelLanes {
            panel_bytes: 24 * KIB,
            sums_bytes: 192 * KIB,
            slab_bytes: 128 * KIB,
            most_cells: 512,
            fewest_cells: 48,
        },
        position_lanes: PositionLanes {
            sums_bytes: 128 * KIB,
            slab_bytes: 24 * KIB,
            most_cells: 3072,
            pointwise_cells: 96,
        },
        depthwise_slab_bytes: 256 * KIB,
        depthwise_box_bytes: 96 * KIB,
        weight_grad: WeightGrad {
            grad_bytes: 20 * KIB,
            slab_bytes: 128 * KIB,
            task_rows: 448,
            task_work: 16e6,
        },
        winograd: Winograd {
            shared_bytes: 20 * MIB,
            image_bytes: 448 * KIB,
            fewest_tiles: 12,
            fewest_tiles_for_distant_weights: 36,
            most_tiles: 48,
            sums_bytes: 1536 * KIB,
            round_bytes: 5 * MIB,
            fewest_round_tiles: 32,
            grad_sums_bytes: 16 * MIB,
        },
        row: Row {
            time_lanes: RowBlock { steps: 2048, bytes: 8 * KIB },
            channel_lanes: RowBlock { steps: 64, bytes: 64 * KIB },
            sweep_bytes: 256 * KIB,
            splits_bytes: 16 * MIB,
        },
        windows: Windows { image_block: 64 << 10, window_block: 4 << 10 },
        sparse_task_work: 8e6,
        sparse_pool_rows: 512,
    };
}
