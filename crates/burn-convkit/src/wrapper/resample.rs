//! Average pools and interpolation, and their gradients.

use burn::tensor::TensorMetadata;
use burn::tensor::ops::{FloatTensor, InterpolateMode as BurnsMode, InterpolateOptions};
use convkit_geometry::operator::Input;
use convkit_geometry::resample::{
    self, InterpolateMode, Line, Resample, ResampleGeometry, ResizeRequest, Target,
};

use super::inner::Inner;
use super::operators::run;
use super::windows::Pool;

/// Each function here gives the result for `x`, or the gradient of `x` if it is given the result's.
type Grad<'a, B> = Option<&'a FloatTensor<B>>;

pub(super) fn average<B: Inner>(
    x: &FloatTensor<B>,
    grad: Grad<B>,
    pool: Pool,
    counts_padding: bool,
) -> Option<FloatTensor<B>> {
    pool.geometry(&x.shape())?;
    apply::<B>(x, grad, resample::average(&pool.0, counts_padding, &x.shape()).ok()?)
}

pub(super) fn adaptive_average<B: Inner>(
    x: &FloatTensor<B>,
    grad: Grad<B>,
    size: &[usize],
) -> Option<FloatTensor<B>> {
    apply::<B>(x, grad, resample::adaptive_average(size, &x.shape()).ok()?)
}

pub(super) fn interpolate<B: Inner>(
    x: &FloatTensor<B>,
    grad: Grad<B>,
    size: [usize; 2],
    options: &InterpolateOptions,
) -> Option<FloatTensor<B>> {
    let mode = match options.mode {
        BurnsMode::Nearest => InterpolateMode::Nearest,
        BurnsMode::Bilinear => InterpolateMode::Linear,
        BurnsMode::Bicubic | BurnsMode::Lanczos3 => return None,
    };
    let target = Target::Size(size.to_vec());
    let request = ResizeRequest { target, mode, align_corners: options.align_corners };
    let geometry = request.geometry(&x.shape()).ok()?;
    let is_burns =
        mode == InterpolateMode::Linear || geometry.lines().iter().all(has_burns_nearest);
    apply::<B>(x, grad, is_burns.then_some(geometry)?)
}

/// Burn multiplies by a rounded ratio, which at some sizes falls just short of the entry that we read.
fn has_burns_nearest(&Line { input, output, .. }: &Line) -> bool {
    let ratio = input as f64 / output as f64;
    (0..output as u64).all(|at| (at as f64 * ratio) as u64 == at * input as u64 / output as u64)
}

fn apply<B: Inner>(
    x: &FloatTensor<B>,
    grad: Grad<B>,
    geometry: ResampleGeometry,
) -> Option<FloatTensor<B>> {
    let input = Some(grad.unwrap_or(x)).filter(|input| input.dtype() == x.dtype())?;
    Some(run::<B, _>(Resample { geometry, transposed: grad.is_some() }, Input { input })?.output)
}
