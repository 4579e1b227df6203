//! What each kernel's plan provides.

use std::marker::PhantomData;
use std::sync::Arc;

use convkit_geometry::operator::{Operands, Operator, Slots};

use crate::parallel::Sharing;
use crate::scratch::Scratch;
use crate::storage::{Stored, Values};

/// How a kernel gets its floats, and returns them.
pub(crate) trait Access: 'static {
    type Input<'a, T: 'a>;
    type Output<T>;

    fn input<T>(values: Values<'_, T>) -> Self::Input<'_, T>;
    fn output<T>(output: Self::Output<T>) -> Stored<T>;
}

/// In the type that it computes in.
pub(crate) struct FullOnly;

impl Access for FullOnly {
    type Input<'a, T: 'a> = &'a [T];
    type Output<T> = Vec<T>;

    fn input<T>(values: Values<'_, T>) -> &[T] {
        values.full()
    }

    fn output<T>(output: Vec<T>) -> Stored<T> {
        Stored::Full(output)
    }
}

/// As they are stored, for a kernel that converts half types by itself.
pub(crate) struct AsStored;

impl Access for AsStored {
    type Input<'a, T: 'a> = Values<'a, T>;
    type Output<T> = Stored<T>;

    fn input<T>(values: Values<'_, T>) -> Values<'_, T> {
        values
    }

    fn output<T>(output: Stored<T>) -> Stored<T> {
        output
    }
}

/// The inputs of operator `O`, as a kernel gets them.
pub(crate) type Inputs<'a, O, T, A = FullOnly> =
    <O as Operator>::Inputs<<A as Access>::Input<'a, T>, &'a [i32]>;
/// The outputs of operator `O`, as a kernel returns them.
pub(crate) type Outputs<O, T, A = FullOnly> =
    <O as Operator>::Outputs<<A as Access>::Output<T>, Vec<i32>>;

/// One way to compute one operator in type `T`, with its shapes and block sizes decided.
pub(crate) trait Kernel<T, A: Access = FullOnly>: Send + Sync + Sized + 'static {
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
    fn pack(&self, _inputs: Inputs<'_, Self::Operator, T, A>) -> Option<Scratch<T>> {
        None
    }

    /// `packed` is what [`Self::pack`] gave, or is empty.
    fn run(
        &self,
        inputs: Inputs<'_, Self::Operator, T, A>,
        packed: &[T],
    ) -> Outputs<Self::Operator, T, A>;

    /// Hides which kernel and which operator this is.
    fn erased(self) -> AnyKernel<T> {
        Arc::new(WithAccess::<Self, A>(self, PhantomData))
    }
}

pub(crate) type AnyKernel<T> = Arc<dyn Erased<T>>;

/// A [`Kernel`] whose operands are lists of names and values.
pub(crate) trait Erased<T>: Send + Sync {
    fn name(&self) -> &'static str;
    fn scratch_bytes(&self) -> usize;
    fn sharing(&self) -> Option<Sharing>;
    fn pack(&self, inputs: Operands<Values<T>, &[i32]>) -> Option<Scratch<T>>;
    fn run(
        &self,
        inputs: Operands<Values<T>, &[i32]>,
        packed: &[T],
    ) -> Operands<Stored<T>, Vec<i32>>;
}

struct WithAccess<K, A>(K, PhantomData<fn() -> A>);

impl<T, A: Access, K: Kernel<T, A>> Erased<T> for WithAccess<K, A> {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn scratch_bytes(&self) -> usize {
        self.0.scratch_bytes()
    }

    fn sharing(&self) -> Option<Sharing> {
        self.0.sharing()
    }

    fn pack(&self, inputs: Operands<Values<T>, &[i32]>) -> Option<Scratch<T>> {
        self.0.pack(Slots::from_named(inputs.map_floats(A::input)))
    }

    fn run(
        &self,
        inputs: Operands<Values<T>, &[i32]>,
        packed: &[T],
    ) -> Operands<Stored<T>, Vec<i32>> {
        let outputs = self.0.run(Slots::from_named(inputs.map_floats(A::input)), packed);
        outputs.into_named().map_floats(A::output)
    }
}
