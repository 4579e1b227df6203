//! What each kernel's plan provides.

use std::sync::Arc;

use convkit_geometry::operator::{Operands, Operator, Slots};

use crate::parallel::Sharing;
use crate::scratch::Scratch;

/// The inputs of operator `O`, as a kernel gets them.
pub(crate) type Inputs<'a, O, T> = <O as Operator>::Inputs<&'a [T], &'a [i32]>;
/// The outputs of operator `O`, as a kernel returns them.
pub(crate) type Outputs<O, T> = <O as Operator>::Outputs<Vec<T>, Vec<i32>>;

/// One way to compute one operator in type `T`, with its shapes and block sizes decided.
pub(crate) trait Kernel<T>: Send + Sync + Sized + 'static {
    type Operator: Operator;

    /// What a test forces or expects it by.
    fn name(&self) -> &'static str;

    /// The most that [`Self::run`] holds besides its operands and packed weights, on all its
    /// threads together. Tables of offsets, a few KiB for each thread, are left out.
    fn scratch_bytes(&self) -> usize;

    /// Every convolution's kernel states this, so that a test can see what a large machine would do.
    fn sharing(&self) -> Option<Sharing> {
        None
    }

    /// The weights in the order that [`Self::run`] reads them, unless it reads them as they are.
    fn pack(&self, _inputs: Inputs<'_, Self::Operator, T>) -> Option<Scratch<T>> {
        None
    }

    /// `packed` is what [`Self::pack`] gave, or is empty.
    fn run(
        &self,
        inputs: Inputs<'_, Self::Operator, T>,
        packed: &[T],
    ) -> Outputs<Self::Operator, T>;

    /// Hides which kernel and which operator this is.
    fn erased(self) -> AnyKernel<T> {
        Arc::new(self)
    }
}

pub(crate) type AnyKernel<T> = Arc<dyn Erased<T>>;

/// A [`Kernel`] whose operands are lists of names and values.
pub(crate) trait Erased<T>: Send + Sync {
    fn name(&self) -> &'static str;
    fn scratch_bytes(&self) -> usize;
    fn sharing(&self) -> Option<Sharing>;
    fn pack(&self, inputs: Operands<&[T], &[i32]>) -> Option<Scratch<T>>;
    fn run(&self, inputs: Operands<&[T], &[i32]>, packed: &[T]) -> Operands<Vec<T>, Vec<i32>>;
}

impl<T, K: Kernel<T>> Erased<T> for K {
    fn name(&self) -> &'static str {
        Kernel::name(self)
    }

    fn scratch_bytes(&self) -> usize {
        Kernel::scratch_bytes(self)
    }

    fn sharing(&self) -> Option<Sharing> {
        Kernel::sharing(self)
    }

    fn pack(&self, inputs: Operands<&[T], &[i32]>) -> Option<Scratch<T>> {
        Kernel::pack(self, Slots::from_named(inputs))
    }

    fn run(&self, inputs: Operands<&[T], &[i32]>, packed: &[T]) -> Operands<Vec<T>, Vec<i32>> {
        Kernel::run(self, Slots::from_named(inputs), packed).into_named()
    }
}
