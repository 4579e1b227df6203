//! What a backend tells of how it computes an operator.

use crate::conv::ConvGeometry;
use crate::op::Op;

/// The name of a plan, and of what runs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    /// The kernel, such as `ChannelLanes`.
    pub kernel: &'static str,
    /// An instruction set such as `avx2`, or `CubeCL`, or `generic`.
    pub processor: &'static str,
}

impl Summary {
    /// The kernel of an operator that [gives zeros](Op::gives_zeros).
    pub const ZEROS: &str = "Zeros";

    /// Says that this plan is now running `op`, in the trace log.
    pub fn report(self, op: &Op) {
        log::trace!("{op}: {} on {}", self.kernel, self.processor);
        #[cfg(feature = "testing")]
        recorder::record(op, self);
    }
}

/// The choices that a kind of processor makes from shapes alone, before there is a device.
///
/// They are made once for a layer, so that its forward and backward passes agree.
#[derive(Clone, Copy, Debug)]
pub struct Choices {
    /// The geometry with the algorithm that should be fastest.
    pub fastest_conv: fn(&ConvGeometry) -> ConvGeometry,
}

impl Choices {
    /// Of a processor that has no cost model: every convolution is direct.
    pub const DIRECT: Self = Self { fastest_conv: |geometry| *geometry };
}

/// Lets a test see which plans ran, on any thread.
#[cfg(feature = "testing")]
pub mod recorder {
    use std::sync::{Mutex, PoisonError};

    use super::{Op, Summary};

    static RECORDED: Mutex<Option<Vec<(Op, Summary)>>> = Mutex::new(None);

    pub(super) fn record(op: &Op, summary: Summary) {
        if let Some(recorded) = &mut *RECORDED.lock().unwrap_or_else(PoisonError::into_inner) {
            recorded.push((op.clone(), summary));
        }
    }

    /// Every plan that runs until `call` returns. Other tests run meanwhile, so filter by shape.
    pub fn plans_run_by(call: impl FnOnce()) -> Vec<(Op, Summary)> {
        static TURN: Mutex<()> = Mutex::new(());
        let recorded = || RECORDED.lock().unwrap_or_else(PoisonError::into_inner);
        let _turn = TURN.lock();
        *recorded() = Some(Vec::new());
        call();
        recorded().take().unwrap_or_default()
    }
}
